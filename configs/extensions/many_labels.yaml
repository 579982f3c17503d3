# yaml-language-server: $schema=../../svmopt/experiments/config.schema.json
# svmopt run configs/extensions/many_labels.yaml --out results/many_labels
# The files are in https://github.com/tsoumakas/mulan. Set SVMOPT_DATA to their folder.
title: Many labels

datasets:
  - {name: emotions, path: "${SVMOPT_DATA}/emotions-train.arff", test: "${SVMOPT_DATA}/emotions-test.arff", target: "-6:"}
  - {name: medical, path: "${SVMOPT_DATA}/medical.arff", target: Class-*, scale: none}

models:
  - {name: Rank-SVM linear, formulation: multilabel_rank_svm, params: {kernel: linear}, grid: {C: [0.1, 10]}}
  - {name: Rank-SVM RBF, formulation: multilabel_rank_svm, params: {C: 10}}

evaluation: {folds: 2, inner_folds: 2, metrics: [ranking_average_precision, neg_hamming_loss, f1_micro]}
