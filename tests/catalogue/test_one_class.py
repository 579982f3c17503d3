"""The two outlier detectors."""

import numpy as np
import pytest
from catalogue_support import assert_objective, fit, objective
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

import svmopt

X, PROBES = np.split(np.random.default_rng(4).normal(size=(70, 2)), [55])


def test_one_class_svm_equals_scikit_learn():
    model, reference = fit("one_class_svm", X, nu=0.3, gamma=0.4), OneClassSVM(nu=0.3, gamma=0.4, tol=1e-9).fit(X)
    for method in ("decision_function", "score_samples"):
        assert_allclose(0.3 * len(X) * getattr(model, method)(PROBES), getattr(reference, method)(PROBES), atol=1e-4)
    rebuilt = rbf_kernel(PROBES, X[model.support_], gamma=0.4) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(PROBES), rebuilt, atol=1e-12)


@pytest.mark.parametrize("name", ["one_class_svm", "svdd"])
@pytest.mark.parametrize("nu", [0.01, 0.25, 0.7, 1.0])
def test_nu_lies_between_the_outliers_and_the_support(name, nu):
    model = fit(name, X, nu=nu)
    assert np.mean(model.decision_function(X) < -1e-7) <= nu <= len(model.support_) / len(X)


def test_the_ball_is_the_half_space_under_rbf():
    ball, half = fit("svdd", X, nu=0.3), fit("one_class_svm", X, nu=0.3)
    assert_objective(objective(ball), 1 + 2 * objective(half))
    assert_allclose(ball.decision_function(PROBES), 2 * half.decision_function(PROBES), atol=1e-5)


def test_the_ball_around_a_right_triangle():
    model = fit("svdd", np.array([[0.0, 0], [6, 0], [0, 8], [2, 2]]), nu=0.01, kernel="linear")
    assert model.radius_ == pytest.approx(5)
    assert_allclose(model.decision_function([[3, 4], [3, 10]]), [25, -11], atol=1e-3)


def test_a_low_rank_ball_scores_as_it_was_fitted():
    model = fit("svdd", X, nu=0.3, rank=8)
    outside = np.maximum(-model.decision_function(X), 0)
    assert_objective(objective(model), model.radius_**2 + outside.mean() / 0.3)


def test_centred_data_collapse_the_linear_half_space():
    with pytest.warns(svmopt.DegenerateWarning):
        fit("one_class_svm", X - X.mean(axis=0), kernel="linear", tol=1e-6)


def test_the_ball_cannot_predict_from_a_precomputed_kernel():
    with pytest.raises(svmopt.InputError, match=r"k\(x, x\)"):
        fit("svdd", X @ X.T, kernel="precomputed").predict(PROBES @ X.T)
