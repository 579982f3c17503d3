"""Chance constraints, on points and on whole classes."""

import numpy as np
import pytest
import scipy.stats
from catalogue_support import SIDES, assert_objective, assert_same_scores, fit, objective, stored, two_classes
from numpy.testing import assert_allclose

import svmopt

X, y = two_classes(30, seed=8, shift=1.0)
SINGULAR = 0.05 * np.outer([1, 2, 0], [1, 2, 0])


def chance(covariances, points=X, **params):
    return fit("chance_constrained_svm", points, y, {"covariances": covariances}, **params)


@pytest.mark.parametrize(("covariances", "eta"), [(np.zeros((3, 3)), 0.7), (SINGULAR, 0)])
def test_no_noise_or_no_promise_is_the_c_svm(covariances, eta):
    assert_same_scores(chance(covariances, eta=eta), fit("c_svm", X, y, kernel="linear"), X)


def test_a_stronger_promise_never_costs_less():
    assert np.diff([objective(chance(SINGULAR, eta=eta)) for eta in (0.1, 0.4, 0.7, 0.9)]).min() > 0


@pytest.mark.parametrize("side", SIDES)
def test_spheres_are_the_robust_svm(side):
    radius = np.linspace(0, 0.5, 30)
    model = chance(radius[:, None, None] ** 2 * np.eye(3), side=side)
    assert_same_scores(model, fit("robust_svm", X, y, {"radius": radius}, kernel="linear"), X)


def test_one_covariance_may_be_given_three_ways():
    assert_objective([objective(chance(S)) for S in (0.1 * np.eye(3), [0.1 * np.eye(3)] * 30)], objective(chance(0.1)))


def test_gaussian_noise_keeps_its_promise_exactly():
    model = chance(SINGULAR, eta=0.9, noise="gaussian")
    w, alpha = model.coef_[0], model.diagnostics_.multipliers["margin"]
    free = (alpha > 1e-4) & (alpha < 1 - 1e-4)
    chances = scipy.stats.norm.cdf((y * model.decision_function(X) - 1)[free] / np.sqrt(w @ SINGULAR @ w))
    assert free.any()
    assert_allclose(chances, 0.9, atol=1e-5)
    assert abs(w - (y * alpha) @ X).max() > 0.1  # w is no expansion in the points
    with pytest.raises(svmopt.InputError, match="not convex"):
        chance(SINGULAR, eta=0.4, noise="gaussian")


def test_large_ellipsoids_collapse_with_a_warning():
    with pytest.warns(svmopt.DegenerateWarning):
        chance(100.0)


@pytest.mark.parametrize(
    ("covariances", "message"),
    [(np.eye(2), "3 x 3"), (-1.0, "eigenvalue is -1"), (np.tri(3), "symmetric"), (np.nan, "finite"), ("a", "numbers")],
)
def test_bad_covariances_are_named(covariances, message):
    with pytest.raises(svmopt.InputError, match=message):
        chance(covariances)


@pytest.mark.parametrize("side", SIDES)
def test_each_class_gets_its_guaranteed_accuracy(side):
    model = fit("moment_socp_svm", X, y, eta1=0.7, eta2=0.4, side=side)
    margins = y * model.decision_function(X)
    for label, eta in [(1, 0.7), (-1, 0.4)]:
        own = margins[y == label]
        assert np.mean(own >= 1) >= eta
        assert own.mean() - 1 == pytest.approx(np.sqrt(eta / (1 - eta)) * own.std(), rel=1e-5)


@pytest.mark.parametrize("side", SIDES)
def test_ellipsoids_that_meet_say_to_lower_eta(side):
    with pytest.raises(svmopt.InfeasibleError, match="Lower eta"):
        fit(
            "moment_socp_svm",
            stored("X", "companions"),
            stored("y_binary", "companions"),
            eta1=0.9,
            eta2=0.9,
            side=side,
        )
