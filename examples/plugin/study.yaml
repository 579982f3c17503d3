# pip install ./examples/plugin && svmopt run examples/plugin/study.yaml --out results/plugin
datasets: [builtin:breast_cancer]
models:
  - c_svm
  - {formulation: huber_svm, grid: {delta: [0.1, 1]}}
evaluation: {folds: 3, inner_folds: 2}
