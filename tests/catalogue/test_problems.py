"""The entries that are not estimators: the ball, the sigmoid and the rules."""

import itertools

import numpy as np
import pytest
from catalogue_support import SIDES, assert_objective, case, cases, two_classes
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import svmopt
from svmopt import DegenerateWarning, InputError, TooLargeError


def solve(name, *data, **params):
    return svmopt.get(name).solve(*data, **{"tol": 1e-9} | params)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("case", cases("enclosing_ball", "platt_scaling", "rule_volume"))
def test_reference_optima(case, side):
    data = {name: value for name, value in case.inputs.items() if name != "probes"}
    found = solve(case.name, side=side, **data, **case.params)
    assert found.diagnostics.certified
    assert_objective(found.objective, case["objective"])
    for name in {"coefficients", "vertex"} & case.record.keys():
        assert_allclose(getattr(found, name), case[name], atol=1e-4)


@pytest.mark.parametrize("shift", [0, 1000])
def test_the_ball_of_an_obtuse_triangle_stands_on_its_longest_side(shift):
    X = np.array([[0, 0], [6, 8], [3, 5]]) + shift
    ball = solve("enclosing_ball", X, kernel="linear")
    assert_allclose([ball.radius, *ball.weights], [5, 0.5, 0.5, 0], atol=1e-5)


def test_the_ball_of_one_point_is_that_point():
    assert solve("enclosing_ball", [[1.0, 2.0]] * 3).radius < 1e-6


def test_the_sigmoid_meets_its_conditions_and_is_scikit_learns():
    X, y = two_classes(80, positive=0.3)
    machine = SVC(kernel="linear").fit(X[:30], y[:30])
    g, y = machine.decision_function(X[30:]), y[30:]
    c1, c2 = solve("platt_scaling", g, y).coefficients
    p, t = expit(-c1 * g - c2), np.where(y > 0, 1 - 1 / ((y > 0).sum() + 2), 1 / ((y < 0).sum() + 2))
    assert_allclose([(p - t) @ g, (p - t).sum()], 0, atol=1e-4)
    reference = CalibratedClassifierCV(FrozenEstimator(machine)).fit(X[30:], y)
    assert_allclose(p, reference.predict_proba(X[30:])[:, 1], atol=1e-4)
    assert_allclose(solve("platt_scaling", 1e5 * g, y).coefficients, [c1 / 1e5, c2], rtol=1e-4)

    plain = LogisticRegression(C=1e12, tol=1e-10).fit(g[:, None], y)
    hard = solve("platt_scaling", g, np.where(y > 0, "yes", "no"), targets="hard")
    assert_allclose(-hard.coefficients, [plain.coef_.item(), plain.intercept_.item()], atol=1e-4)


def test_the_sigmoids_traps():
    g, y = [-2, -1, 1, 2], [0, 0, 1, 1]
    assert solve("platt_scaling", g, y).coefficients[0] < 0
    with pytest.raises(InputError, match="separate the classes"):
        solve("platt_scaling", g, y, targets="hard")
    with pytest.raises(InputError, match="slope undetermined"):
        solve("platt_scaling", [1, 1, 1, 1], y)
    with pytest.warns(DegenerateWarning, match="not negative"):
        solve("platt_scaling", g[::-1], y)


@pytest.mark.parametrize(
    ("a", "vertex"),
    [([1, 2, 4], [1 / 3, 1 / 6, 1 / 12]), ([0.2, 2], [1, 0.4]), ([0, 2], [1, 0.5]), ([0.3, 0.3], [1, 1])],
)
def test_largest_boxes_by_hand(a, vertex):
    assert_allclose(solve("rule_volume", a).vertex, vertex, atol=1e-4)


def test_coverage_reference_optimum():
    stored = case("rule_coverage")
    a, Z = stored.inputs["a"], stored.inputs["Z"]
    found = solve("rule_coverage", a, Z)
    assert_objective(found.objective, stored["objective"])
    assert (found.vertex >= Z).all(axis=1).sum() == 4 and a @ found.vertex <= 1 + 1e-8


@pytest.mark.parametrize("seed", range(3))
def test_coverage_is_the_best_of_all_vertices(seed):
    rng = np.random.default_rng(seed)
    a, Z = rng.uniform(0.3, 0.9, 3), rng.uniform(size=(12, 3))
    best = max((z >= Z).all(axis=1).sum() for z in map(np.array, itertools.product(*Z.T)) if a @ z <= 1)
    assert_objective(solve("rule_coverage", a, Z).objective, best)


def test_a_flat_cover_is_enlarged_and_bad_input_is_refused():
    assert_allclose(solve("rule_coverage", [1, 1], [[0.8, 0], [0.1, 0]]).vertex, [0.8, 0.2], atol=1e-4)
    with pytest.raises(InputError, match="numbers >= 0"):
        solve("rule_volume", [1, -1])
    with pytest.raises(InputError, match="unit cube"):
        solve("rule_coverage", [1, 1], [[2, 0]])
    with pytest.raises(TooLargeError, match="linear_rules"):
        solve("rule_coverage", [1, 1], np.zeros((1000, 2)))
