# yaml-language-server: $schema=../svmopt/experiments/config.schema.json
# svmopt run configs/quickstart.yaml --out results/quickstart
title: Quick start

datasets:
  - builtin:breast_cancer
  - {name: iris, path: "builtin:iris", classes: [versicolor, virginica]}
  - builtin:moons
  - builtin:circles

scale: standard

models:
  - name: C-SVM
    formulation: c_svm
    grid: &rbf {C: {log10: [-1, 2]}, gamma: {log2: [-7, 1, 2]}}
  - name: LS-SVM
    formulation: ls_svm
    grid: *rbf
  - name: Logistic
    estimator: sklearn.linear_model.LogisticRegression
    params: {max_iter: 1000}
    grid: {C: {log10: [-2, 2]}}

evaluation: {folds: 5, inner_folds: 3, seed: 0, metrics: [accuracy, roc_auc]}
