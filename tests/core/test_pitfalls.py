"""Hand-solved cases of the faults that SVM software is known for, on every route."""

import importlib.util

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.metrics.pairwise import rbf_kernel

import svmopt
from svmopt import Program

ROUTES = [{}, {"side": "primal"}, {"side": "dual"}, {"solver": "clarabel"}, {"solver": "scs"}, {"solver": "highs"}]
ROUTES += [{"solver": "ecos"}] * bool(importlib.util.find_spec("ecos"))


@pytest.fixture(params=ROUTES, ids=lambda route: "-".join(route.values()) or "auto")
def svm(request):
    return lambda name="c_svm", **params: svmopt.make(name, **{"kernel": "linear"} | request.param | params)


def assert_line(model, w, b):
    assert model.diagnostics_.certified
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [w, b], rtol=1e-5)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_pair(svm, pair, order):
    X, y = (part[order] for part in pair)

    model = svm(C=10).fit(X, y)

    diagnostics = model.diagnostics_
    assert_line(model, 1, -1)
    assert_allclose([diagnostics.objective, diagnostics.dual_objective], 0.5, rtol=1e-6)
    assert_allclose([diagnostics.multipliers["margin"], diagnostics.multipliers["slack"]], [[0.5] * 2, [9.5] * 2], 1e-6)
    assert_allclose(X @ X[model.support_].T @ model.dual_coef_[0] + model.intercept_, y, atol=1e-6)


@pytest.mark.parametrize("labels", [[0, 1], ["cat", "dog"], [False, True], [-7.0, 3.0]])
def test_any_labels(svm, pair, labels):
    model = svm(C=10).fit(pair[0], labels)

    assert_line(model, 1, -1)
    assert model.predict([[-1], [3]]).tolist() == labels


def test_labels_as_a_column(svm, pair):
    with pytest.warns(DataConversionWarning):
        assert_line(svm(C=10).fit(pair[0], pair[1][:, None]), 1, -1)


def test_a_zero_weight_drops_its_row(svm):
    model = svm(C=10).fit([[-5], [0], [2], [7]], [-1, -1, 1, 1], sample_weight=[0, 1, 1, 1])

    assert_line(model, 1, -1)
    assert model.support_.tolist() == [1, 2]


def test_the_intercept_is_free(svm):
    assert_line(svm().fit([[100], [102]], [-1, 1]), 1, -101)


def test_with_no_free_vector_the_intercept_is_the_midpoint(svm, pair):
    model = svm(C=0.1).fit(*pair)

    assert_line(model, 0.2, -0.2)
    assert "b is not unique: any value in [-1, 0.6]" in model.diagnostics_.notes[0]
    assert model.diagnostics_.points["status"].tolist() == ["bound", "bound"]


def test_support_vectors_are_exact(svm):
    model = svm(C=1).fit([[0], [0.1], [2], [2.1], [7], [-1]], [-1, -1, 1, 1, 1, 1])

    points = model.diagnostics_.points
    assert 4 not in model.support_
    assert (points["status"][4], points["status"][5]) == ("inactive", "bound")
    assert_allclose(points["slack"], np.maximum(0, 1 - points["margin"]), atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "cone", "clarabel"])
def test_a_tiny_objective_is_judged_relatively(solver):
    assert_line(svmopt.make("c_svm", C=10, kernel="linear", solver=solver).fit([[0], [200_000]], [-1, 1]), 1e-5, -1)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_a_nonnegative_variable_keeps_its_multipliers(pair, solver):
    @svmopt.classifier(linear=True)
    def declared(space, X, y):
        f, xi = space.function(), cp.Variable(len(y), nonneg=True, name="xi")
        return Program(
            minimize=f.squared_norm / 2 + 10 * cp.sum(xi), subject_to=[cp.multiply(y, f(X)) >= 1 - xi], predict=f
        )

    assert_allclose(declared(solver=solver).fit(*pair).diagnostics_.multipliers["xi >= 0"], 9.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_dual_equality_may_face_either_way(pinball, pair, sign):
    @pinball.dual
    def dual(space, X, y, *, C, tau):
        alpha = cp.Variable(len(y))
        f = space.expansion(X, cp.multiply(y, alpha))
        box = [sign * y @ alpha == 0, alpha >= -tau * C, alpha <= C]
        return Program(maximize=cp.sum(alpha) - f.squared_norm / 2, subject_to=box, predict=f)

    assert_line(pinball(C=10, kernel="linear", side="dual").fit(*pair), 1, -1)


def test_rounding_is_not_indefiniteness(svm, blobs):
    x = np.array([[10_000.0], [20_000.0], [30_000.0]])
    assert svmopt.make("c_svm", kernel="precomputed").fit(x @ x.T, [0, 0, 1]).predict(x @ x.T).tolist() == [0, 0, 1]

    X, y = blobs(120)
    X[60:] = X[:60]
    exact = svmopt.make("c_svm", gamma=0.05).fit(X, y).diagnostics_.objective
    rounded = svm(kernel="precomputed", tol=1e-5).fit(rbf_kernel(X.astype(np.float32), gamma=0.05), y)
    assert rounded.diagnostics_.objective == pytest.approx(exact, rel=2e-5)


def test_an_indefinite_kernel_is_refused(svm):
    with pytest.raises(svmopt.InputError, match="eigenvalue -1"):
        svm(kernel="precomputed").fit([[1, 2], [2, 1]], [0, 1])


def test_nearly_equal_rows_end_in_bounded_time():
    X, y = np.array([[0, 100_000.0], [1, 100_000.0]]), [0, 1]

    try:
        model = svmopt.make("c_svm", kernel="poly", degree=2, gamma=1.0).fit(X, y)
    except (svmopt.SolverError, ConvergenceWarning) as trouble:
        assert "scale" in str(trouble).lower()
    else:
        assert_allclose(model.decision_function(X), [-1, 1], atol=1e-4)


def test_wildly_different_scales(blobs):
    X, y = blobs(150)

    model = svmopt.make("c_svm", C=100, kernel="linear").fit(X * np.logspace(-3, 3, 6), y)

    assert model.diagnostics_.certified


def test_an_impossible_nu_is_refused_with_its_limit(svm):
    with pytest.raises(svmopt.InputError, match=r"at most 2 \* 1 / 10 = 0\.2"):
        svm("nu_svm", nu=0.5).fit(np.arange(10.0)[:, None], [0] * 9 + [1])


def test_inseparable_classes(svm):
    with pytest.raises(svmopt.InfeasibleError, match="separa"):
        svm("hard_margin_svm").fit([[0], [1], [2]], [-1, 1, -1])


def test_a_collapse_is_said(svm):
    with pytest.warns(svmopt.DegenerateWarning, match="w = 0"):
        model = svm().fit([[0], [1], [2]], [-1, 1, -1])

    assert model.predict([[0], [1], [2]]).tolist() == [-1, -1, -1]


def test_scores_lost_in_rounding_are_said(blobs):
    X, y = blobs(100)

    with pytest.warns(svmopt.DegenerateWarning, match="scale the features"):
        svmopt.make("c_svm", kernel="linear").fit(X * 1e-7, y)


@pytest.mark.parametrize(("classes", "label"), [([1, 2], 1), (["no", "yes"], "no"), (["no", "yes"], -1)])
def test_knowledge_names_its_class_as_y_does(pair, classes, label):
    """The rule pushes the first class out to x = 1, so the margin lies between 1 and 2."""
    rule = {"Q": [[1.0]], "d": [1.0], "label": label}

    for knowledge in ([rule], rule):
        assert_line(svmopt.make("knowledge_svm", C=100, C_k=100).fit(pair[0], classes, knowledge=knowledge), 2, -3)


@pytest.mark.parametrize(("one", "other"), [(0, 1), (4567, 8123)])
def test_a_large_inseparable_fit_ends(blobs, one, other):
    X, y = blobs(10_000)
    X[one], y[one] = X[other], -y[other]

    with pytest.raises(svmopt.SvmoptError, match="infeasible"):
        svmopt.make("hard_margin_svm").fit(X, y)
