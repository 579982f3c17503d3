"""Models given more than labelled points: a Universum, radii of uncertainty, or rules."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from catalogue_support import (
    KERNELS,
    SIDES,
    assert_objective,
    assert_same_scores,
    fit,
    many_classes,
    objective,
    two_classes,
)
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import svmopt

X, y = two_classes(30, 2)
PROBES = two_classes(10, 2, seed=9)[0]
U = np.random.default_rng(3).normal(size=(10, 2))
R = np.random.default_rng(4).uniform(0, 0.4, len(y))
THREE_RANKS = np.vstack([X, U]), np.r_[y, np.zeros(len(U))]


def plain_optimum(goal, constraints):
    return cp.Problem(goal, constraints).solve(solver="CLARABEL")


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(("universum", "params"), [(U, {"C_u": 0.0}), (U, {"epsilon": 100.0}), (None, {}), (U[:0], {})])
def test_an_idle_universum_gives_c_svm(universum, params, side):
    model = fit("universum_svm", X, y, {"X_universum": universum}, side=side, **params)
    assert_same_scores(model, fit("c_svm", X, y), PROBES)


def test_a_universum_point_presses_on_one_side_of_the_tube():
    multipliers = fit("universum_svm", X, y, {"X_universum": U}).diagnostics_.multipliers
    assert multipliers["above"].any() and multipliers["below"].any()
    assert_allclose(multipliers["above"] * multipliers["below"], 0, atol=1e-9)


@pytest.mark.parametrize("side", SIDES)
def test_a_dear_universum_with_no_tube_flattens_the_model(side):
    with pytest.warns(svmopt.DegenerateWarning):
        model = fit("universum_svm", X, y, {"X_universum": U}, C_u=100.0, epsilon=0.0, kernel="linear", side=side)
    assert_objective(objective(model), len(y))


def test_universum_svm_is_ordinal_regression_with_a_fixed_gap():
    C, epsilon = 0.8, 0.2
    k, w, b = 2 / (1 - epsilon), cp.Variable(2), cp.Variable(2)
    ranks = [X[y < 0] @ w, U @ w, X[y > 0] @ w]
    loss = sum(cp.sum(cp.pos(1 + ranks[r] - b[r])) + cp.sum(cp.pos(1 - ranks[r + 1] + b[r])) for r in (0, 1))
    optimum = plain_optimum(cp.Minimize(cp.sum_squares(w) / 2 + k * C * loss), [b[1] - b[0] == k * (1 + epsilon)])
    model = fit("universum_svm", X, y, {"X_universum": U}, C=C, C_u=C, epsilon=epsilon, kernel="linear")
    assert_objective(k**2 * objective(model), optimum)
    assert_allclose(model.decision_function(PROBES), (PROBES @ w.value - b.value.mean()) / k, atol=1e-4)


def test_ordinal_regression_on_three_ranks_is_a_universum_svm():
    apart, between = X + 2 * y[:, None], 0.6 * U
    ordinal = fit("svor", np.vstack([apart, between]), THREE_RANKS[1], C=5.0, kernel="linear")
    h = np.diff(ordinal.thresholds_)[0] / 2
    assert h > 1
    params = {"C": 5 / (1 + h), "C_u": 5 / (1 + h), "epsilon": (h - 1) / (h + 1), "kernel": "linear"}
    model = fit("universum_svm", apart, y, {"X_universum": between}, **params)
    assert_objective((1 + h) ** 2 * objective(model), objective(ordinal))
    assert_allclose((1 + h) * model.coef_, ordinal.coef_, atol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_robust_svm_starts_at_c_svm_and_costs_more_with_the_radius(kernel):
    models = [fit("robust_svm", X, y, {"radius": scale * R}, **kernel) for scale in (0, 0.3, 0.6, 1)]
    assert_same_scores(models[0], fit("c_svm", X, y, **kernel), PROBES)
    assert (np.diff([objective(model) for model in models]) > 0).all()


@pytest.mark.parametrize("side", SIDES)
def test_robust_slack_is_the_hinge_at_the_worst_point(side):
    model = fit("robust_svm", X, y, {"radius": R}, kernel="linear", side=side)
    w, alpha = model.coef_[0], model.diagnostics_.multipliers["margin"]
    worst, z = X - np.outer(y * R, w) / np.linalg.norm(w), (alpha * y) @ X
    assert_allclose(
        model.diagnostics_.variables["xi"], np.maximum(1 - y * model.decision_function(worst), 0), atol=1e-6
    )
    assert_allclose(w, (1 - R @ alpha / np.linalg.norm(z)) * z, atol=1e-4)


def test_robust_svm_has_the_optimum_of_the_surveys_cone_programs():
    found = objective(fit("robust_svm", X, y, {"radius": R}, C=2.0, kernel="linear"))
    w, xi, alpha = cp.Variable(2), cp.Variable(len(y), nonneg=True), cp.Variable(len(y), nonneg=True)
    b, t, u, v, kappa, theta, z_u, z_v = (cp.Variable() for _ in range(8))
    primal = [cp.multiply(y, X @ w + b) - R * t >= 1 - xi, u + v == 1, cp.norm(cp.hstack([t, v])) <= u, cp.norm(w) <= t]
    assert_objective(found, plain_optimum(cp.Minimize((u - v) / 2 + 2 * cp.sum(xi)), primal))
    dual = [theta <= R @ alpha - cp.norm(X.T @ cp.multiply(y, alpha)), kappa + z_u == 0.5, kappa + z_v == -0.5]
    dual += [y @ alpha == 0, alpha <= 2, cp.norm(cp.hstack([theta, z_v])) <= z_u]
    assert_objective(found, plain_optimum(cp.Maximize(kappa + cp.sum(alpha)), dual))


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_large_radii_give_no_slope(kernel, side):
    with pytest.warns(svmopt.DegenerateWarning):
        model = fit("robust_svm", X, y, {"radius": 10}, C=1.5, side=side, **kernel)
    assert_objective(objective(model), 2 * 1.5 * min((y > 0).sum(), (y < 0).sum()))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_kernel_slack_covers_the_whole_ball(kernel):
    model = fit("robust_svm", X, y, {"radius": R / 4}, C=5.0, kernel=kernel, gamma=0.3)
    assert np.ptp(model.decision_function(X)) > 1
    for angle in np.linspace(0, 2 * np.pi, 17):
        moved = X + np.outer(R / 4, [np.cos(angle), np.sin(angle)])
        assert (1 - y * model.decision_function(moved) <= model.diagnostics_.variables["xi"] + 1e-7).all()


def test_other_kernels_need_radii_in_feature_space():
    params = {"kernel": "poly", "degree": 1, "gamma": 1.0}
    with pytest.raises(svmopt.InputError, match="radius_in='features'"):
        fit("robust_svm", X, y, **params)
    model = fit("robust_svm", X, y, {"radius": R}, radius_in="features", **params)
    assert_same_scores(model, fit("robust_svm", X, y, {"radius": R}, kernel="linear"), PROBES)


@pytest.mark.parametrize(("radius", "message"), [(-R, "negative"), (abs(X), "one for each row")])
def test_robust_svm_refuses_bad_radii(radius, message):
    with pytest.raises(svmopt.InputError, match=message):
        fit("robust_svm", X, y, {"radius": radius})


def test_radii_follow_their_rows_into_pairs_of_classes():
    X, y = many_classes(len(R))
    model = fit("robust_svm", X, y, {"radius": R}, gamma=0.5)
    pairs = [np.isin(y, pair) for pair in itertools.combinations(range(3), 2)]
    parts = [objective(fit("robust_svm", X[rows], y[rows], {"radius": R[rows]}, gamma=0.5)) for rows in pairs]
    assert_objective([program.objective for program in model.diagnostics_.programs], parts)
    assert model.score(X, y) > 0.8


def box(low, high, label):
    return {"Q": np.vstack([np.eye(2), -np.eye(2)]), "d": np.r_[high, np.negative(low)], "label": label}


def knowing(*sets, **params):
    return fit("knowledge_svm", X, y, {"knowledge": list(sets)}, **params)


def with_points(points, label, cost):
    weights = np.r_[np.ones(len(y)), np.full(len(points), cost)]
    return fit(
        "c_svm", np.vstack([X, points]), np.r_[y, [label] * len(points)], {"sample_weight": weights}, kernel="linear"
    )


def test_no_knowledge_gives_c_svm():
    assert_same_scores(knowing(), fit("c_svm", X, y, kernel="linear"), PROBES)


@pytest.mark.parametrize("side", SIDES)
def test_a_firm_box_is_its_vertices(side):
    rule = box([-2, 1], [-1, 2], +1)
    model = knowing(rule, C_k=1e3, side=side)
    assert_same_scores(model, with_points(list(itertools.product([-2, -1], [1, 2])), +1, 1e3), PROBES)
    least = linprog(model.coef_[0], rule["Q"], rule["d"], bounds=(None, None)).fun + model.intercept_[0]
    assert least == pytest.approx(1, abs=1e-6)


def test_scaling_a_face_changes_nothing():
    rule, scales = box([1, -2], [2, -1], -1), np.array([0.01, 3, 50, 1])
    assert_same_scores(
        knowing(rule | {"Q": scales[:, None] * rule["Q"], "d": scales * rule["d"]}), knowing(rule), PROBES
    )


def test_a_one_point_set_is_a_point_only_near_the_origin():
    near, far = [0.6, 0.9], [8.0, 9.0]
    assert_objective(objective(knowing(box(near, near, -1))), objective(with_points([near], -1, 1.0)))
    assert objective(knowing(box(far, far, -1))) < objective(with_points([far], -1, 1.0)) - 1


def test_a_firm_half_plane_fixes_the_direction():
    model = knowing({"Q": [[-1, 0]], "d": [-1], "label": 1}, C_k=1e3)
    assert model.coef_[0, 0] > 0.1 and model.coef_[0, 1] == pytest.approx(0, abs=1e-7)


def test_an_empty_set_is_refused():
    with pytest.raises(svmopt.InfeasibleError, match="set is empty") as error:
        knowing(box([0, 0], [1, 1], 1), box([1, 1], [0, 2], -1))
    assert "knowledge[1]" in str(error.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": 0}, "the label 0"),
        ({"Q": np.eye(3), "d": [1, 1, 1]}, "each of the 2 features"),
        ({"d": [1, 2]}, "d has 2 entries"),
        ({"d": [1, 1, 1, np.nan]}, "finite"),
        ({"Q": [[1, 0], [1]]}, "must be"),
        ({"lable": 1}, "must be"),
    ],
)
def test_a_malformed_set_is_refused(change, message):
    with pytest.raises(svmopt.InputError, match=message):
        knowing(box([0, 0], [1, 1], 1) | change)


@pytest.mark.parametrize("side", SIDES)
def test_rules_alone_give_the_plane_between_them(side):
    """x_1 >= 3 against x_1 <= 1, and then against the single point (1, 0)."""
    right, left = {"Q": [[-1, 0]], "d": [-3], "label": 1}, {"Q": [[1, 0]], "d": [1], "label": -1}
    solve, params = svmopt.get("knowledge_plane").solve, {"C": 10, "C_k": 10, "tol": 1e-9, "side": side}
    for plane in (solve([right, left], **params), solve([right], [[1, 0]], [-1], **params)):
        assert_allclose([*plane.coef, plane.intercept, plane.objective], [1, 0, -2, 0.5], atol=1e-5)
    with pytest.raises(svmopt.InputError, match="each must occur"):
        solve([right])


@pytest.mark.parametrize("side", SIDES)
def test_knowledge_with_no_free_vector_takes_the_midpoint(side):
    """Every term is short of its margin, so w = 0.01 (2 + 0.5 + 0.7). Then b may run from 0.7 w - 1 to 1 - 2 w."""
    sets = [{"Q": [[1], [-1]], "d": [x, -x], "label": label} for x, label in [(0.5, 1), (-0.7, -1)]]
    points, params = ([[0.0], [2.0]], [-1, 1]), {"C": 0.01, "C_k": 0.01, "side": side}
    model = fit("knowledge_svm", *points, {"knowledge": sets}, **params)
    plane = svmopt.get("knowledge_plane").solve(sets, *points, tol=1e-9, **params)
    w = 0.032
    assert_allclose([model.coef_[0, 0], plane.coef[0]], w, atol=1e-6)
    assert_allclose([model.intercept_[0], plane.intercept], ((0.7 * w - 1) + (1 - 2 * w)) / 2, atol=1e-5)


@pytest.mark.parametrize("side", SIDES)
def test_a_firm_box_around_the_origin_is_its_vertices(side):
    model = knowing(box([-0.3, -0.3], [0.3, 0.3], -1), C_k=1e3, side=side)
    assert_same_scores(model, with_points(list(itertools.product([-0.3, 0.3], repeat=2)), -1, 1e3), PROBES)
