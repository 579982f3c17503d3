# yaml-language-server: $schema=../../svmopt/experiments/config.schema.json
# svmopt run configs/extensions/uncertain.yaml --out results/uncertain
title: Uncertain inputs

datasets:
  - name: digits 3 and 8
    path: builtin:digits
    classes: [3, 8]
    scale: none   # the variance is in grey levels squared
    noise: {features: 0.5}
    data: {covariances: {value: 4}}

models:
  - {name: C-SVM, formulation: c_svm, params: {kernel: linear}, grid: {C: [0.001, 0.1]}}
  - {name: Chance, formulation: chance_constrained_svm, params: {C: 0.1}, grid: {eta: [0.3, 0.7]}}
  - {name: Moments, formulation: moment_socp_svm, grid: {eta1: [0.5, 0.8]}, tie: {eta2: eta1}}

evaluation: {folds: 3, inner_folds: 2, metrics: [accuracy]}
