"""Each public table loads as it is, with the shape and labels that its source states."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.io import arff
from sklearn.datasets import load_svmlight_file
from support import shared_file

from svmopt.data import Preprocessor, read_dataset, read_like, read_table

REGRESSION = {"task": "regressor"}
FILES = {
    "heart_scale": ({}, 270, 13, {1: 120}),
    "svmguide1": ({}, 3089, 4, {1: 2000}),
    "svmguide1.t": ({}, 4000, 4, {1: 2000}),
    "adult.trn.bz2": ({}, 32561, 123, {1: 7841}),
    "adult.tst.bz2": ({}, 16281, 123, {1: 3846}),
    "reuters.trn.bz2": ({}, 7770, 8315, {1: 538}),
    "reuters.tst.bz2": ({}, 3299, 8315, {1: 179}),
    "australian.dat": ({"target": "class"}, 690, 14, {1: 307}),
    "german.data-numeric": ({"target": "Target"}, 1000, 24, {2: 300}),
    "credit.g.arff": ({}, 1000, 20, {"bad": 300}),
    "heart.statlog.arff": ({}, 270, 13, {"present": 120}),
    "ionosphere.arff": ({}, 351, 34, {"g": 225}),
    "sonar.arff": ({}, 208, 60, {"Mine": 111}),
    "diabetes.arff": ({}, 768, 8, {"tested_positive": 268}),
    "autompg.arff": (REGRESSION, 398, 7, {}),
    "wpbc.data": ({"target": 2, "drop": [1, 3]}, 198, 32, {"R": 47}),
    "bupa.dat": ({}, 345, 6, {1: 145}),
    "abalone9-18.dat": ({}, 731, 8, {"positive": 42}),
    "quake.dat": (REGRESSION, 2178, 3, {}),
    "musk1.data": ({"data": {"bags": 1}, "drop": 2}, 476, 166, {1: 207}),
    "colon.csv": ({}, 62, 2000, {"t": 40}),
    "ERA.csv": ({}, 1000, 4, {}),
    "ESL.csv": ({}, 488, 4, {1: 2}),
    "emotions-train.arff": ({"target": "-6:", "task": "multilabel"}, 391, 72, {}),
    "emotions-test.arff": ({"target": "73:78", "task": "multilabel"}, 202, 72, {}),
    "medical.arff": ({"target": "Class-*", "task": "multilabel"}, 978, 1449, {}),
    "polish-bankruptcy-5year.arff": ({}, 5910, 64, {1: 410}),
    "sp500.csv.gz": ({"target": "Adj Close", **REGRESSION}, 5031, 5, {}),
}


@pytest.mark.parametrize("name", FILES)
def test_loads_as_it_is(name):
    roles, rows, features, labels = FILES[name]
    data = read_dataset(shared_file(name), **roles)
    X = Preprocessor.fit(data.X).transform(data.X)

    assert (len(data), len(data.X.names), len(data.y)) == (rows, features, rows)
    assert {label: (data.y == label).sum() for label in labels} == labels
    assert sp.issparse(X) == name.startswith(("adult", "reuters", "medical"))
    assert np.isfinite(X.sum())


def test_json_lines():
    table = read_table(shared_file("inspec-500.jsonl"))
    assert (len(table), table.names) == (500, ["id", "title", "abstract", "keywords"])


def test_arff_values_agree_with_scipy():
    path = shared_file("diabetes.arff")
    records, meta = arff.loadarff(path)
    X = read_dataset(path).X
    assert_array_equal(X.numbers(X.names), np.column_stack([records[name] for name in meta.names()[:-1]]))


def test_libsvm_test_file_agrees_with_scikit_learn():
    train = read_dataset(shared_file("adult.trn.bz2"))
    test = read_like(shared_file("adult.tst.bz2"), train.layout)
    X, y = load_svmlight_file(shared_file("adult.tst.bz2"), zero_based=True)
    assert (Preprocessor.fit(train.X, "none").transform(test.X) != X).nnz == 0
    assert_array_equal(test.y, y)
