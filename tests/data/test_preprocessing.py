import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, StandardScaler

from svmopt import storage
from svmopt.data import Preprocessor, Table
from svmopt.errors import InputError


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    colours = rng.choice(["red", "green", "blue"], 60)
    complete = pd.DataFrame({"a": rng.normal(5, 2, 60), "colour": colours, "b": rng.exponential(9, 60)})
    return complete.mask(rng.random(complete.shape) < 0.15)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler()), ("minmax", MinMaxScaler((-1, 1))), ("none", None)]
)
def test_agrees_with_a_scikit_learn_pipeline_on_new_rows(frame, scale, scaler):
    train, test = frame[:40], frame[40:].replace({"blue": "unseen"})
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    reference = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), scaler), ["a", "b"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), encoder), ["colour"]),
    ).fit(train)

    steps = Preprocessor.fit(train, scale)

    assert_allclose(steps.transform(test[["colour", "b", "a"]]), reference.transform(test), atol=1e-12)
    assert steps.feature_names == ["a", "b", "colour=blue", "colour=green", "colour=red"]


def test_says_what_it_did():
    steps = Preprocessor.fit(pd.DataFrame({"x": [1, None, 3], "city": ["a", "b", None], "void": np.nan}))
    assert steps.notes == (
        "Left out 'void', blank in every row.",
        "Filled 1 gap with the training median, in 'x'.",
        "Filled 1 gap with the commonest category, in 'city'.",
        "One-hot encoded 1 text column as 2: 'city'.",
    )
    (note,) = steps.notes_on(Table.of(pd.DataFrame({"x": [1, 2], "city": ["A", "c"]})))
    assert "has 'c', not seen" in note


def test_a_fold_learns_no_category_from_other_rows():
    table = Table.of(pd.DataFrame({"city": ["a", "b", "c"]}))
    assert Preprocessor.fit(table.take([0, 1])).feature_names == ["city=a", "city=b"]


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler(with_mean=False)), ("minmax", MaxAbsScaler())]
)
def test_sparse_data_stays_sparse_and_uncentred(scale, scaler):
    X = sp.random_array((50, 400), density=0.02, format="csr", rng=0)
    before = X.copy()
    result = Preprocessor.fit(X, scale).transform(X)
    assert result.nnz == X.nnz
    assert_allclose(result.toarray(), scaler.fit_transform(X).toarray())
    assert (before != X).nnz == 0


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_a_constant_column_becomes_zero(scale):
    X = np.full((7, 1), 0.1)
    assert_allclose(Preprocessor.fit(X, scale).transform(X), 0, atol=1e-15)


def test_a_large_one_hot_code_is_sparse():
    frame = pd.DataFrame({"shop": [f"s{row % 3000}" for row in range(9000)], "x": np.arange(9000.0)})
    X = Preprocessor.fit(frame).transform(frame)
    assert (X.shape, X.nnz) == ((9000, 3001), 18000)


def test_target_scaling_is_undone():
    steps = Preprocessor.fit([[0], [1]], target=np.array([10.0, 30.0]))
    assert steps.transform_target([10, 30]).tolist() == [-1, 1]
    assert steps.restore_target([0, 2]).tolist() == [20, 40]


def test_survives_pickle_and_the_model_file(frame, tmp_path):
    steps = Preprocessor.fit(frame)
    storage.write(tmp_path / "steps", steps)
    for copy in (pickle.loads(pickle.dumps(steps)), storage.read(tmp_path / "steps")):
        assert_array_equal(copy.transform(frame), steps.transform(frame))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [1, np.inf]}, "'x' is infinite in data row 2"),
        ({"x": ["low"]}, "must hold numbers"),
        ({"z": [1]}, "lacks"),
    ],
)
def test_unfit_rows_are_refused(new, message):
    with pytest.raises(InputError, match=message):
        Preprocessor.fit(pd.DataFrame({"x": [1, 2]})).transform(pd.DataFrame(new))
