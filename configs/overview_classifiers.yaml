# yaml-language-server: $schema=../svmopt/experiments/config.schema.json
# svmopt run configs/overview_classifiers.yaml --out results/overview
#
# The overview of support vector classification ends with iris and breast cancer. Wine is added for the rank tests.
# The hard margin has the RBF kernel, since no plane separates versicolor from virginica.
title: Support vector classification

datasets:
  - {name: iris, path: "builtin:iris", classes: [versicolor, virginica]}
  - builtin:breast_cancer
  - builtin:wine

scale: standard

models:
  - {formulation: c_svm, grid: {C: [0.1, 1, 10, 100], gamma: &gamma {log2: [-7, -1, 2]}}}
  - {formulation: hard_margin_svm, grid: {gamma: {log2: [-5, -1, 2]}}}
  - {formulation: nu_svm, grid: {nu: [0.1, 0.2, 0.4], gamma: *gamma}}
  - {formulation: reduced_convex_hull_svm, grid: {mu: [0.05, 0.1, 0.2], gamma: *gamma}}
  - {formulation: quadratic_surface_svm, grid: {C: {log10: [1, 3]}}}

evaluation: {folds: 5, inner_folds: 3, seed: 0, metrics: [accuracy]}
