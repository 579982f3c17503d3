"""Sparse expansions, learnt kernels and local machines."""

import numpy as np
import pytest
import scipy.optimize
from catalogue_support import KERNELS, assert_objective, assert_same_scores, fit, many_classes, objective, two_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel, sigmoid_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import svmopt

X, y = two_classes(30, seed=3)
PROBES = two_classes(12, seed=4)[0]
THREE = ["linear", {"name": "rbf", "gamma": 0.5}, {"name": "rbf", "gamma": 3.0}]
GRAMS = [X @ X.T, rbf_kernel(X, gamma=0.5), rbf_kernel(X, gamma=3.0)]
SCALED = [K / K.diagonal().mean() for K in GRAMS]


def indefinite(A, B):
    return sigmoid_kernel(A, B, gamma=1.0, coef0=-1.0)


@pytest.mark.parametrize(("kernel", "G"), [("linear", X), (THREE[1], GRAMS[1]), (indefinite, indefinite(X, X))])
def test_linear_programming_svm_equals_linprog(kernel, G):
    n, d = G.shape
    rows = y[:, None] * np.column_stack([G, -G, np.ones(n), -np.ones(n)])
    costs = np.concatenate([np.ones(2 * d), [0, 0], np.full(n, 2.0)])
    reference = scipy.optimize.linprog(costs, -np.hstack([rows, np.eye(n)]), -np.ones(n))

    model = fit("linear_programming_svm", X, y, C=2.0, kernel=kernel)

    assert_objective(objective(model), reference.fun)
    u, theta = model.diagnostics_.variables["w"], y * model.diagnostics_.multipliers["margin"]
    assert_allclose(model.decision_function(X), G @ u + model.intercept_, atol=1e-9)
    assert not u[abs(G.T @ theta) < 1 - 1e-6].any()


def test_the_indefinite_kernel_is_one():
    assert np.linalg.eigvalsh(indefinite(X, X))[0] < -1


def test_the_expansion_is_not_the_margin_points():
    model = fit("linear_programming_svm", X, y, C=2.0, gamma=0.5)
    assert_array_equal(np.sort(model.support_), np.flatnonzero(model.diagnostics_.variables["w"]))
    assert len(model.support_) < np.count_nonzero(model.diagnostics_.multipliers["margin"] > 1e-9)


@pytest.mark.parametrize("name", ["multiple_kernel_svm", "kernel_learning_sdp"])
def test_one_kernel_is_the_c_svm_on_it_scaled(name):
    model, reference = fit(name, X, y, kernels=["linear"]), fit("c_svm", SCALED[0], y, kernel="precomputed")
    assert_objective(objective(model), objective(reference))
    expected = reference.decision_function(PROBES @ X.T / GRAMS[0].diagonal().mean())
    assert_allclose(model.decision_function(PROBES), expected, atol=1e-4)


def test_learnt_kernel_beats_each_one_and_is_no_plain_sum():
    model = fit("multiple_kernel_svm", X, y, kernels=THREE)
    weights, theta = model.kernel_weights_, y * model.diagnostics_.multipliers["margin"]
    assert all(objective(model) < objective(fit("c_svm", K, y, kernel="precomputed")) for K in SCALED)
    assert objective(model) > objective(fit("c_svm", sum(SCALED), y, kernel="precomputed")) + 0.1
    assert_objective(
        objective(model), objective(fit("c_svm", np.tensordot(weights, SCALED, 1), y, kernel="precomputed"))
    )
    strengths = np.array([theta @ K @ theta for K in SCALED])
    slack = strengths < 0.999 * strengths.max()
    assert slack.any() and weights[slack].max() < 1e-6 and weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("kernels", [[lambda A, B: 1e4 * A @ B.T, *THREE[1:]], [*THREE, THREE[2]]])
def test_a_larger_or_repeated_kernel_changes_nothing(kernels):
    model, reference = (fit("multiple_kernel_svm", X, y, kernels=given) for given in (kernels, THREE))
    assert_same_scores(model, reference, PROBES)


def test_semidefinite_program_against_the_cone_program():
    cone = fit("multiple_kernel_svm", X, y, kernels=THREE)
    signed, free = (fit("kernel_learning_sdp", X, y, kernels=THREE, nonnegative=flag) for flag in (True, False))
    assert_objective(objective(signed), objective(cone))
    assert_same_scores(signed, cone, PROBES)
    assert objective(free) < objective(cone) - 1e-3 and free.kernel_weights_.min() < 0
    assert np.linalg.eigvalsh(np.tensordot(free.kernel_weights_, SCALED, 1))[0] > -1e-6
    shortfalls = np.maximum(1 - y * free.decision_function(X), 0)
    assert_allclose(shortfalls, free.diagnostics_.variables["xi"], atol=1e-4)


def test_kernel_lists_and_sizes_that_are_refused():
    with pytest.raises(svmopt.TooLargeError, match="multiple_kernel_svm"):
        fit("kernel_learning_sdp", *two_classes(101))
    for kernels, message in [([], "not a list"), (["rfb"], "rbf"), (["precomputed"], "by name"), ("rbf", "not a list")]:
        with pytest.raises(svmopt.InputError, match=message):
            fit("multiple_kernel_svm", X, y, kernels=kernels)


@pytest.mark.parametrize("kernel", KERNELS)
def test_all_neighbours_make_the_c_svm(kernel):
    assert_same_scores(fit("localized_svm", X, y, k=len(y), **kernel), fit("c_svm", X, y, **kernel), PROBES)


@pytest.mark.parametrize("kernel", KERNELS)
def test_two_neighbours_make_the_nearest_neighbour_rule(kernel):
    model = fit("localized_svm", X, y, k=2, **kernel)
    assert_array_equal(model.predict(PROBES), KNeighborsClassifier(1).fit(X, y).predict(PROBES))
    agreed = KNeighborsClassifier(2).fit(X, y).predict_proba(PROBES).max(axis=1) == 1
    assert 0 < agreed.sum() < len(PROBES)
    assert_array_equal(abs(model.decision_function(PROBES[agreed])), 1)


def test_polynomial_neighbours_are_found_in_feature_space():
    settings = {"degree": 2, "gamma": 1.0, "coef0": 0.0}
    K, cross = polynomial_kernel(X, **settings), polynomial_kernel(PROBES, X, **settings)
    expected = []
    for row in cross:
        near = np.argsort(K.diagonal() - 2 * row)[:12]
        local = SVC(kernel="precomputed", tol=1e-9).fit(K[np.ix_(near, near)], y[near])
        expected.append(local.decision_function(row[None, near])[0])
    assert_allclose(
        fit("localized_svm", X, y, k=12, kernel="poly", **settings).decision_function(PROBES), expected, atol=1e-3
    )
    assert_allclose(
        fit("localized_svm", K, y, k=12, kernel="precomputed").decision_function(cross), expected, atol=1e-3
    )


def test_local_fits_use_the_users_solver(capsys):
    model = fit("localized_svm", X, y, k=20, solver="clarabel", verbose=True)
    assert not model.diagnostics_.programs and not model.diagnostics_.certified
    model.predict(PROBES[:1])
    assert "clarabel" in capsys.readouterr().err


def test_local_machine_with_many_classes_is_saved(tmp_path):
    points, classes = many_classes(spread=4)
    model = fit("localized_svm", points, classes, k=10)
    model.save(tmp_path / "local.svm")
    assert_same_scores(svmopt.load(tmp_path / "local.svm"), model, points[:6], atol=0)
    assert_array_equal(model.predict(points[:6]), classes[:6])
