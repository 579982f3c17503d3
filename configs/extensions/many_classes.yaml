# yaml-language-server: $schema=../../svmopt/experiments/config.schema.json
# svmopt run configs/extensions/many_classes.yaml --out results/many_classes
title: Many classes in one model

datasets:
  - builtin:digits

scale: minmax

models:
  - {name: One against one, formulation: c_svm, grid: &costs {C: [1, 10]}}
  - {name: Crammer-Singer, formulation: crammer_singer_svm, grid: *costs}
  - {name: Weston-Watkins, formulation: weston_watkins_svm, grid: *costs}
  - {name: K-SVCR, formulation: k_svcr, params: {C1: 10, C2: 1}}

evaluation: {folds: 3, inner_folds: 2, metrics: [accuracy]}
