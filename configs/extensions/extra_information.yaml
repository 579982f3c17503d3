# yaml-language-server: $schema=../../svmopt/experiments/config.schema.json
# svmopt run configs/extensions/extra_information.yaml --out results/extra_information
# Each cell measurement comes as a mean, an error and a worst value. X holds the means.
title: Privileged features, a second view and unlabelled points

datasets:
  - name: breast cancer
    path: builtin:breast_cancer
    labeled: 60
    data:
      X_star: [worst *]
      X_b: ["* error"]

models:
  - {name: C-SVM, formulation: c_svm, grid: {C: [1, 10]}}
  - {name: SVM+, formulation: svm_plus, grid: {C: [1, 10], gamma_plus: [0.01, 1]}}
  - {name: SVM-2K, formulation: svm_2k, grid: {D: [0.01, 0.1]}}
  - {name: Laplacian, formulation: laplacian_svm, params: {C: 10}, grid: {smoothness: [0.001, 0.01, 0.1]}}

evaluation: {folds: 3, inner_folds: 2, metrics: [accuracy, roc_auc]}
