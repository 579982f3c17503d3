"""If-then rules from linear models and from black boxes."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from catalogue_support import many_classes, noisy_curve, two_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import svmopt
from svmopt import InputError, TooLargeError, linear_rules, surrogate_rules
from svmopt.explain.rules.rulesets import meets
from svmopt.explain.rules.vertices import largest_vertex, most_covered


class Plane:
    classes_ = np.array(["no", "yes"])

    def __init__(self, w, b=0.0):
        self.w, self.b = np.array(w), b

    def decision_function(self, X):
        return np.asarray(X) @ self.w + self.b

    def predict(self, X):
        return self.classes_[(self.decision_function(X) > 0).astype(int)]


def limits(rule, low, high, names):
    ends = dict(zip(names, zip(low, high, strict=True), strict=True))
    for test in rule.conditions:
        ends[test.feature] = (max(test.low, ends[test.feature][0]), min(test.high, ends[test.feature][1]))
    return np.array(list(ends.values()))


def as_printed(rules, table):
    """The answers that a reader gets from the text alone."""
    answers = np.full(len(table), None)
    for line in repr(rules).splitlines()[: len(rules)]:
        tests, answer = line.removeprefix("if ").split("  (")[0].split(" then ")
        answers[table.eval(tests, engine="python").to_numpy()] = answer.strip("'")
    return answers


def patients():
    X, y = two_classes(200, 3)
    table = pd.DataFrame(X * [10, 0.002, 3e4] + [50, -0.01, 1e6], columns=["age", "dose", "count"])
    return table, np.where(y > 0, "sick", "well")


@pytest.mark.parametrize("seed", range(4))
def test_vertices_are_those_of_the_catalogues_problems(seed):
    rng = np.random.default_rng(seed)
    a, Z = rng.uniform(0.05, 1.0, 4), rng.uniform(size=(20, 4))
    assert_allclose(largest_vertex(a, np.zeros(4)), svmopt.get("rule_volume").solve(a, tol=1e-9).vertex, atol=1e-4)
    entry = svmopt.get("rule_coverage").solve(a, Z, tol=1e-8)
    assert most_covered(a, Z).sum() == len(entry.covered)
    assert_allclose(largest_vertex(a, Z[entry.covered].max(axis=0)), entry.vertex, atol=1e-3)


def test_the_greedy_cover_is_feasible_and_near_the_best():
    a, Z = np.array([0.7, 0.5, 0.6]), np.random.default_rng(0).uniform(size=(150, 3))
    covered = most_covered(a, Z)
    assert a @ Z[covered].max(axis=0) <= 1
    assert covered.sum() >= 0.75 * svmopt.get("rule_coverage").solve(a, Z).objective


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_the_staircase_under_a_diagonal(depth):
    rules = linear_rules(Plane([1, -1]), [[0, 0], [1, 1]], criterion="volume", max_depth=depth, min_points=0)
    for label in ("yes", "no"):
        boxes = [limits(rule, [0, 0], [1, 1], rules.features) for rule in rules.rules if rule.prediction == label]
        assert len(boxes) == 2**depth - 1
        # Each cut is rounded inward by at most half a per cent.
        assert_allclose(sum(np.diff(box).prod() for box in boxes), (1 - 2.0**-depth) / 2, rtol=0.01)


@pytest.mark.parametrize("criterion", ["coverage", "volume"])
@pytest.mark.parametrize(
    "steps",
    [
        lambda: [StandardScaler(), svmopt.make("c_svm", kernel="linear")],
        lambda: [MinMaxScaler(), svmopt.make("l1_svm")],
        lambda: [StandardScaler(), svmopt.make("l2_svm", class_weight={"sick": 6}, probability=True)],
        lambda: [StandardScaler(), PCA(2), LogisticRegression()],
    ],
    ids=["standard", "minmax", "calibrated", "foreign"],
)
def test_rules_are_sound_disjoint_and_in_the_users_units(steps, criterion):
    X, y = patients()
    model = make_pipeline(*steps()).fit(X, y)
    rules = linear_rules(model, X, criterion=criterion)
    for rule in rules.rules:
        corners = pd.DataFrame(itertools.product(*limits(rule, X.min(), X.max(), X.columns)), columns=X.columns)
        assert set(model.predict(corners)) == {rule.prediction}
    probes = pd.DataFrame(np.random.default_rng(0).uniform(X.min(), X.max(), (2000, 3)), columns=X.columns)
    probes = pd.concat([X, probes], ignore_index=True)
    assert sum(meets(rule.conditions, probes).astype(int) for rule in rules.rules).max() == 1
    assert_array_equal(as_printed(rules, probes), rules.predict(probes))
    assert rules.measured.coverage == sum(rule.rows for rule in rules.rules) / 200
    assert rules.measured.coverage > (0.7 if criterion == "coverage" else 0.5)  # volume ignores where the rows lie


def test_rules_abstain_outside_their_range_and_ignore_idle_features():
    X = np.array([[0, 5, 1], [4, 9, 1], [6, 7, 1], [10, 8, 1]])
    rules = linear_rules(Plane([1, 0, 0], -5), X, feature_names=["size", "idle", "constant"])
    assert {test.feature for rule in rules.rules for test in rule.conditions} == {"size"}
    probes = [[1, 99, 0], [9, 7, 1], [5, 7, 1], [11, 7, 1], [np.nan, 7, 1]]
    assert rules.predict(probes, abstain="?").tolist() == ["no", "yes", "?", "?", "?"]
    assert linear_rules(Plane([1, 0, 0], -5), X, box=(0, 20)).predict([[11, 7, 1]]) == ["yes"]
    assert [str(rule) for rule in linear_rules(Plane([1, 0, 0], 1), X).rules] == ["if anything then 'yes'  (4 rows)"]


def test_columns_are_matched_by_name():
    X, y = patients()
    rules = linear_rules(make_pipeline(StandardScaler(), svmopt.make("l2_svm")).fit(X, y), X)
    assert_array_equal(rules.predict(X[["count", "age", "dose"]].assign(extra=1)), rules.predict(X.to_numpy()))
    with pytest.raises(InputError, match="no column 'dose'"):
        rules.predict(X.drop(columns="dose"))


def test_sparse_data_give_the_same_rules():
    X, y = two_classes()
    model = svmopt.make("l1_svm").fit(X, y)
    assert_array_equal(linear_rules(model, sp.csr_array(X)).predict(sp.csr_array(X)), linear_rules(model, X).predict(X))


def test_what_is_not_a_plane_is_refused():
    X, y = two_classes()
    for model, data in [
        (svmopt.make("c_svm").fit(X, y), X),
        (svmopt.make("twin_bounded_svm", kernel="linear").fit(X, y), X),
        (svmopt.make("l2_svm").fit(*many_classes(features=3)), X),
        (Plane([1, 1, 1]), pd.DataFrame(X).assign(text="a")),
    ]:
        with pytest.raises(InputError, match="surrogate_rules"):
            linear_rules(model, data)
    with pytest.raises(InputError, match="lowest, highest"):
        linear_rules(Plane([1, 1, 1]), X, box=(1, 0))
    with pytest.raises(TooLargeError, match="Lower max_depth"):
        linear_rules(Plane([1, 1, 1]), X, criterion="volume", max_depth=12, min_points=0)


def test_rules_for_held_out_tumours():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    model = make_pipeline(StandardScaler(), svmopt.make("l1_svm", C=0.02)).fit(X[::2], y[::2])
    exact = linear_rules(model, X[::2]).agreement(model, X[1::2])
    assert exact.fidelity == 1 and exact.coverage > 0.75

    model = make_pipeline(StandardScaler(), svmopt.make("c_svm")).fit(X[::2], y[::2])
    rules = surrogate_rules(model, X[::2])
    assert rules.agreement(model, X[1::2]).fidelity > 0.9


def test_a_black_box_that_is_a_rule_is_recovered_even_beyond_single_precision():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"time": 1.7e9 + rng.integers(0, 10, 300), "age": rng.integers(20, 30, 300)})
    rules = surrogate_rules(lambda X: np.where((X["time"] > 1.7e9 + 4) & (X["age"] <= 26), "yes", "no"), X)
    (positive,) = [rule for rule in rules.rules if rule.prediction == "yes"]
    assert sorted(map(str, positive.conditions)) == ["age <= 26", "time > 1700000004"]
    assert (len(rules), rules.measured.fidelity, rules.measured.coverage) == (3, 1, 1)
    assert_array_equal(as_printed(rules, X), rules.predict(X))


def test_fidelity_is_measured_on_rows_that_the_rules_never_saw():
    X = np.random.default_rng(0).normal(size=(300, 3))
    rules = surrogate_rules(lambda X: (1e6 * X[:, 0]).astype(int) % 2, X, max_rules=300)
    assert rules.measured.rows == 90 and rules.measured.fidelity < 0.65


def test_abstaining_buys_fidelity():
    X, y = many_classes(900)
    model = svmopt.make("c_svm").fit(X[:150], y[:150])
    everywhere, choosy = (surrogate_rules(model, X, max_rules=6, min_fidelity=least).measured for least in (0, 0.95))
    assert everywhere.coverage == 1 > choosy.coverage > 0.5
    assert choosy.fidelity > everywhere.fidelity > 0.9


def test_text_columns_and_gaps():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"city": rng.choice(["Oslo", "Rome", "Lima"], 200), "age": rng.uniform(20, 60, 200)})
    encode = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["age"]))
    model = make_pipeline(encode, svmopt.make("c_svm", C=100)).fit(X, (X["city"] == "Rome") & (X["age"] > 35))
    rules = surrogate_rules(model, X)
    assert "city is 'Rome'" in repr(rules) and rules.measured.fidelity > 0.95
    probes = pd.DataFrame({"city": ["Rome", "Oslo", "Bern", None, "Rome"], "age": [50, 50, 50, 50, np.nan]})
    assert rules.predict(probes).tolist() == [True, False, None, None, None]


def test_regressors_and_several_labels():
    X, y = noisy_curve(400)
    rules = surrogate_rules(svmopt.make("epsilon_svr").fit(X, y), X, max_rules=16)
    assert 0.8 < rules.measured.fidelity < 1 and rules.predict(X).dtype == float and "R^2" in repr(rules)
    rules = surrogate_rules(lambda X: (X > 0).astype(int), X)
    assert rules.predict([[1, -1]])[0] == (1, 0) and rules.measured.fidelity > 0.95
    with pytest.raises(InputError, match="needs 10"):
        surrogate_rules(lambda X: X[:, 0] > 0, X[:5])


def test_a_model_that_carries_its_own_preprocessing(tmp_path):
    X, y = patients()
    X.assign(state=y).to_csv(tmp_path / "patients.csv", index=False)
    command = ["fit", "l2_svm", tmp_path / "patients.csv", "-p", "probability=true", "--save", tmp_path / "model.svm"]
    subprocess.run([sys.executable, "-m", "svmopt", *command], check=True, capture_output=True)
    model = svmopt.load(tmp_path / "model.svm")
    assert linear_rules(model, X).agreement(model, X).fidelity == 1
    assert surrogate_rules(model, X).measured.fidelity > 0.8
