# yaml-language-server: $schema=../../svmopt/experiments/config.schema.json
# svmopt run configs/extensions/one_class.yaml --out results/one_class
title: Outlier detection

datasets:
  - {name: breast cancer, path: "builtin:breast_cancer", inliers: [benign]}
  - {name: digits, path: "builtin:digits", inliers: [8], scale: minmax}

models:
  - {name: One-class SVM, formulation: one_class_svm, grid: &shares {nu: [0.05, 0.2]}}
  - {name: SVDD linear, formulation: svdd, params: {kernel: linear}, grid: *shares}

evaluation: {folds: 3, inner_folds: 2, metrics: [roc_auc, balanced_accuracy]}
