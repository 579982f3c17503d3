# yaml-language-server: $schema=../../svmopt/experiments/config.schema.json
# svmopt run configs/extensions/kernels.yaml --out results/kernels
title: Sparse, learnt and local kernels

datasets:
  - {name: breast cancer, path: "builtin:breast_cancer", sample: 120}   # few rows, for the semidefinite program

models:
  - {name: C-SVM, formulation: c_svm, grid: &costs {C: [1, 10]}}
  - {name: LP, formulation: linear_programming_svm, grid: *costs}
  - name: Multiple kernels
    formulation: multiple_kernel_svm
    params: &kernels
      kernels: [linear, {name: rbf, gamma: 0.01}, {name: rbf, gamma: 0.1}]
    grid: *costs
  - {name: Kernel SDP, formulation: kernel_learning_sdp, params: *kernels}
  - {name: Localized, formulation: localized_svm, grid: {k: [10, 30]}}

evaluation: {folds: 3, inner_folds: 2, metrics: [accuracy]}
