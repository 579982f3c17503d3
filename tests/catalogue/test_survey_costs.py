"""Models that change what each point costs: fuzzy, cost-sensitive, bilateral and C-ascending."""

import numpy as np
import pandas as pd
import pytest
from catalogue_support import (
    KERNELS,
    SIDES,
    assert_objective,
    assert_same_scores,
    fit,
    many_classes,
    noisy_curve,
    objective,
    optima,
    stored,
    two_classes,
)
from numpy.testing import assert_allclose
from sklearn.svm import SVC, SVR

import svmopt

X, y = two_classes(positive=0.35)
PROBES = two_classes(10, seed=9)[0]
S = np.random.default_rng(1).uniform(0.1, 1, len(y))


def test_fuzzy_svm_is_libsvm_with_weights():
    reference = SVC(C=3.0, tol=1e-9).fit(X, y, sample_weight=S)
    assert_same_scores(fit("fuzzy_svm", X, y, {"membership": S}, C=3.0), reference, PROBES)
    assert_same_scores(fit("fuzzy_svm", X, y, {"membership": S / 4}, C=12.0), reference, PROBES)


@pytest.mark.parametrize("name", ["fuzzy_svm", "bilateral_fuzzy_svm"])
@pytest.mark.parametrize("side", SIDES)
def test_full_membership_is_c_svm(name, side):
    assert_same_scores(fit(name, X, y, {"membership": 1}, side=side), fit("c_svm", X, y), PROBES)


def test_zero_membership_drops_the_point():
    kept = np.arange(len(y)) % 4 > 0
    model = fit("fuzzy_svm", X, y, {"membership": kept * 1.0}, gamma=0.5)
    assert_same_scores(model, fit("c_svm", X[kept], y[kept], gamma=0.5), PROBES)
    assert kept[model.support_].all()


def test_class_centre_reference_memberships():
    expected = optima("survey")["extras"]["centre_membership"]
    assert_allclose(
        fit("fuzzy_svm", stored("X"), stored("y"), **expected["params"]).membership_, expected["s"], atol=1e-6
    )


def test_class_centre_is_taken_in_feature_space():
    """The kernel (x.z)^2 has the features x_i x_j."""
    products = np.einsum("ni,nj->nij", X, X).reshape(len(X), -1)
    found = fit("fuzzy_svm", X, y, kernel="poly", degree=2, gamma=1.0, delta=0.3).membership_
    for own in (y > 0, y < 0):
        distance = np.linalg.norm(products[own] - products[own].mean(axis=0), axis=1)
        assert_allclose(found[own], 1 - distance / (distance.max() + 0.3))


@pytest.mark.parametrize(
    ("rule", "time", "expected"),
    [
        ("time", None, [0.2, 0.4, 0.6, 0.8, 1.0]),
        ("time_quadratic", None, [0.2, 0.25, 0.4, 0.65, 1.0]),
        ("time", [2008, 2000, 2001, 2004, 2004], [1.0, 0.2, 0.3, 0.6, 0.6]),
        ("time", pd.to_datetime([f"2020-01-0{day}" for day in (9, 1, 2, 5, 5)]), [1.0, 0.2, 0.3, 0.6, 0.6]),
        ("time", [7, 7, 7, 7, 7], [1.0] * 5),
    ],
)
def test_time_memberships(rule, time, expected):
    assert_allclose(
        fit("fuzzy_svm", X[:5], [0, 1, 0, 1, 1], {"time": time}, membership_rule=rule, s0=0.2).membership_, expected
    )


@pytest.mark.parametrize(
    ("data", "params", "message"),
    [
        ({"membership": 100 * S}, {}, r"must lie in \[0, 1\]"),
        ({"membership": -S}, {}, r"must lie in \[0, 1\]"),
        ({"membership": S[:, None]}, {}, "one number for each row"),
        ({"membership": S * (y > 0)}, {}, "in one class is 0"),
        ({"time": np.arange(len(y))}, {}, "time would go unused"),
        ({"time": ["May"] * len(y)}, {"membership_rule": "time"}, "to_datetime"),
        ({}, {"delta": 0.0}, "delta=0.0"),
    ],
)
def test_fuzzy_svm_refuses(data, params, message):
    with pytest.raises(svmopt.InputError, match=message):
        fit("fuzzy_svm", X, y, data, **params)


def test_memberships_follow_their_rows_into_pairs_of_classes():
    X, y = many_classes(len(S))
    model, reference = fit("fuzzy_svm", X, y, {"membership": S}), SVC(tol=1e-9).fit(X, y, sample_weight=S)
    assert_same_scores(model, reference, X)


@pytest.mark.parametrize("kernel", KERNELS)
def test_cost_sensitive_svm_is_libsvm_with_class_weights(kernel):
    model = fit("cost_sensitive_svm", X, y, C_pos=2.0, C_neg=0.5, **kernel)
    assert_same_scores(model, SVC(class_weight={1: 2.0, -1: 0.5}, tol=1e-9, **kernel).fit(X, y), PROBES)
    assert_same_scores(model, fit("fuzzy_svm", X, y, {"membership": np.where(y > 0, 1, 0.25)}, C=2.0, **kernel), PROBES)
    balanced = SVC(class_weight="balanced", tol=1e-9, **kernel).fit(X, y)
    assert_same_scores(fit("cost_sensitive_svm", X, y, **kernel), balanced, PROBES)


def test_doubling_c_pos_repeats_the_class_that_sorts_last():
    names, rows = np.where(y > 0, "yes", "no"), np.r_[np.arange(len(y)), np.flatnonzero(y > 0)]
    doubled = fit("cost_sensitive_svm", X, names, C_pos=2.0, C_neg=1.0, gamma=0.5)
    assert_same_scores(doubled, fit("c_svm", X[rows], names[rows], gamma=0.5), PROBES)


@pytest.mark.parametrize("side", SIDES)
def test_balanced_costs_with_no_free_vector_take_the_midpoint(side):
    model = fit("cost_sensitive_svm", X / 100, y, kernel="linear", side=side)
    scores = X / 100 @ model.coef_[0]
    assert model.intercept_[0] == pytest.approx(-(scores[y > 0].max() + scores[y < 0].min()) / 2, abs=1e-6)


def test_bilateral_is_libsvm_on_the_doubled_data():
    m = (1 + S) / 2
    model = fit("bilateral_fuzzy_svm", X, y, {"membership": m}, C=2.0, gamma=0.5)
    doubled = np.vstack([X, X]), np.r_[y, -y]
    assert_same_scores(model, SVC(C=2.0, gamma=0.5, tol=1e-9).fit(*doubled, sample_weight=np.r_[m, 1 - m]), PROBES)
    assert_objective(
        objective(model), objective(fit("fuzzy_svm", *doubled, {"membership": np.r_[m, 1 - m]}, C=2.0, gamma=0.5))
    )
    assert (model.diagnostics_.variables["xi"] + model.diagnostics_.variables["eta"] >= 2 - 1e-9).all()


def test_bilateral_membership_is_in_the_rows_own_class():
    flip = np.arange(len(y)) % 3 == 0
    flipped = fit("bilateral_fuzzy_svm", X, np.where(flip, -y, y), {"membership": np.where(flip, 1 - S, S)})
    assert_same_scores(flipped, fit("bilateral_fuzzy_svm", X, y, {"membership": S}), PROBES)


def test_bilateral_with_even_memberships_learns_nothing():
    with pytest.warns(svmopt.DegenerateWarning, match="w = 0"):
        model = fit("bilateral_fuzzy_svm", X, y, {"membership": 0.5}, C=0.7)
    assert_objective(objective(model), 0.7 * len(y))
    assert_allclose(model.decision_function(PROBES), 0, atol=1e-6)


STEPS = np.arange(1, 41)


@pytest.mark.parametrize(
    ("params", "weights"),
    [
        ({"a": 0.0}, np.ones(40)),
        ({"a": 3.0}, 2 / (1 + np.exp(3 - 6 * STEPS / 40))),
        ({"schedule": "linear"}, STEPS / (40 * 41 / 2)),
        ({"a": 1e5}, np.sign(STEPS - 20) + 1.0),  # only the newer half, at twice the cost
    ],
)
def test_c_ascending_svr_is_libsvm_with_weights(params, weights):
    X, y = noisy_curve(40)
    model, used = fit("c_ascending_svr", X, y, C=5.0, gamma=0.5, **params), weights > 0
    reference = SVR(C=5.0, gamma=0.5, tol=1e-9).fit(X[used], y[used], sample_weight=weights[used])
    assert_allclose(model.predict(X), reference.predict(X), atol=1e-4)
    assert_allclose(model.diagnostics_.multipliers["above"] * model.diagnostics_.multipliers["below"], 0, atol=1e-9)


def test_c_ascending_svr_in_a_wide_tube_predicts_the_midrange():
    X, y = noisy_curve()
    with pytest.warns(svmopt.DegenerateWarning):
        model = fit("c_ascending_svr", X, y, epsilon=10.0)
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2, atol=1e-6)
