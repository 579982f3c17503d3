import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from svmopt import InfeasibleError, Program, make
from svmopt.registry import Formulation


def failure(estimator, X, y):
    with pytest.raises(InfeasibleError) as caught:
        estimator.fit(X, y)
    return caught.value


@pytest.mark.parametrize(
    "options", [{}, {"side": "dual"}, *({"solver": name} for name in ("clarabel", "scs", "piqp", "highs"))]
)
def test_the_middle_of_three_points_is_in_both_hulls(options):
    error = failure(make("hard_margin_svm", kernel="linear", **options), [[0.0], [1.0], [2.0]], [-1, 1, -1])

    assert error.overlap.point == pytest.approx((1,))
    assert error.overlap.positive == {1: 1} and error.overlap.negative == pytest.approx({0: 0.5, 2: 0.5})
    assert "The point (1) lies in the convex hulls" in str(error) and "0.5 X[0] + 0.5 X[2]" in str(error)
    assert pickle.loads(pickle.dumps(error)).overlap == error.overlap


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_point_needs_few_rows_in_any_units(form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 4)) * [1, 100, 0.01, 1] + [0, 0, 0, 50], rng.integers(0, 2, 200)

    overlap = failure(make("hard_margin_svm", kernel="linear"), form(X), y).overlap

    assert len(overlap.positive) + len(overlap.negative) <= 4 + 2  # Kirchberger's theorem
    for side, label in [(overlap.positive, 1), (overlap.negative, 0)]:
        weights = np.array(list(side.values()))
        assert (y[list(side)] == label).all() and weights.min() > 0 and weights.sum() == pytest.approx(1)
        assert_allclose(weights @ X[list(side)], overlap.point, rtol=1e-8)


def test_a_kernel_gives_the_two_combinations():
    x = np.arange(4.0)
    error = failure(make("hard_margin_svm", kernel="poly", degree=2, coef0=1), x[:, None], [0, 1, 0, 1])

    # The third difference 1, -3, 3, -1 annuls every parabola.
    assert error.overlap.point is None and "phi(X[1])" in str(error)
    assert error.overlap.positive == pytest.approx({1: 0.75, 3: 0.25})
    assert error.overlap.negative == pytest.approx({0: 0.25, 2: 0.75})


def test_rows_are_the_callers_when_classes_are_paired():
    error = failure(make("hard_margin_svm"), [[9.0], [0.0], [5.0], [1.0], [5.0]], list("abbcc"))

    assert str(error).startswith("For c against b")
    assert (error.overlap.positive, error.overlap.negative) == ({4: 1}, {2: 1})


def test_any_spelling_of_a_hard_margin_is_recognised():
    def sparse_plane(space, X, y):
        f = space.function()
        sides = {"up": 3 * f(X[y > 0]) >= 1, "down": f(X[y < 0]) <= 0}
        return Program(minimize=cp.norm1(f.weights), subject_to=sides, predict=f)

    xor = [[0, 0], [2, 2], [0, 2], [2, 0]]
    error = failure(Formulation(sparse_plane, "classifier", linear=True)(), xor, [0, 0, 1, 1])

    assert error.overlap.point == pytest.approx((1, 1)) and "'up', 'down'" in str(error)


def test_other_contradictions_name_their_constraints_and_claim_no_overlap():
    def short(space, X, y):
        f = space.function()
        limits = {"margin": cp.multiply(y, f(X)) >= 1, "short": f.norm <= 0.1, "idle": cp.Variable() <= 100}
        return Program(minimize=f.squared_norm, subject_to=limits, predict=f)

    error = failure(Formulation(short, "classifier")(kernel="linear"), [[0.0], [2.0]], [0, 1])

    assert error.overlap is None and list(error.multipliers) == ["margin", "short"]
