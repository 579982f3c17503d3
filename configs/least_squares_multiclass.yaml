# yaml-language-server: $schema=../svmopt/experiments/config.schema.json
# svmopt run configs/least_squares_multiclass.yaml --out results/multiclass
#
# One regression on class codes, beside the usual ways to handle many classes. The one-step model is reconstructed, and
# its scores depend on the order of the class names.
title: Least-squares machines for many classes

datasets:
  - builtin:iris
  - builtin:wine
  - {name: digits, path: "builtin:digits", sample: 600}
  - {name: blobs, path: "builtin:blobs", args: {centers: 6}}

scale: standard

models: # all with the RBF kernel; the first is the control
  - {name: one step, formulation: one_step_multiclass_ls_svm, grid: &rbf {C: [1, 10, 100], gamma: [0.01, 0.1, 1]}}
  - {name: one against one, formulation: ls_svm, params: {multiclass: ovo}, grid: *rbf}
  - {name: one against rest, formulation: ls_svm, params: {multiclass: ovr}, grid: *rbf}

evaluation: {folds: 5, inner_folds: 3, seed: 0, metrics: [accuracy, fit_seconds]}
