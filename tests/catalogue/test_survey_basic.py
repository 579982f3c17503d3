"""The C-SVM, its norm-ball form, the least-squares SVM and the twin bounded SVM."""

import numpy as np
import pytest
from catalogue_support import (
    KERNELS,
    SIDES,
    assert_objective,
    assert_same_scores,
    case,
    cases,
    fit,
    many_classes,
    objective,
    two_classes,
)
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import svmopt
from svmopt_formulations.survey.srm_svm import psi, psi_inverse

X, y = two_classes()
PROBES = two_classes(10, seed=9)[0]
EXTRA_DATA = {"s": "membership", "m": "membership", "r": "radius", "U": "X_universum", "sets": "knowledge"}
ONE_FUNCTION = (
    "c_svm srm_svm ls_svm fuzzy_svm cost_sensitive_svm bilateral_fuzzy_svm universum_svm robust_svm knowledge_svm"
)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("case", cases(*ONE_FUNCTION.split(), "c_ascending_svr"))
def test_reference_optimum(case, side):
    data = {name: case.inputs[key] for key, name in EXTRA_DATA.items() if key in case.inputs}
    model = fit(case.name, case.inputs["X"], case.inputs["y"], data, side=side, **case.params)
    assert_objective([objective(model), model.diagnostics_.dual_objective], case["objective"])
    values = getattr(model, "decision_function", model.predict)(case.inputs["probes"])
    assert_allclose(values, case["decision" if "decision" in case else "decision_at_midpoint"], atol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_c_svm_is_libsvm(kernel):
    assert_same_scores(fit("c_svm", X, y, C=2.0, **kernel), SVC(C=2.0, tol=1e-9, **kernel).fit(X, y), PROBES)


def test_c_svm_optimality_conditions():
    model = fit("c_svm", X, y, C=2.0, kernel="linear")
    alpha, xi = model.diagnostics_.multipliers["margin"], model.diagnostics_.variables["xi"]
    assert (model.coef_**2).sum() == pytest.approx(alpha.sum() - 2.0 * xi.sum())
    assert (xi > 1e-6).any()
    assert_allclose(alpha[xi > 1e-6], 2.0)
    assert (alpha == 0).any()
    assert_allclose(fit("c_svm", X[alpha > 0], y[alpha > 0], C=2.0, kernel="linear").coef_, model.coef_, atol=1e-6)


def test_c_svm_flipped_labels_negate_the_scores():
    flipped = fit("c_svm", X, -y).decision_function(PROBES)
    assert_allclose(flipped, -fit("c_svm", X, y).decision_function(PROBES), atol=1e-5)


def test_c_svm_refuses_one_class():
    with pytest.raises(svmopt.InputError, match="one class"):
        fit("c_svm", X, np.ones(len(X)))


@pytest.mark.parametrize("side", SIDES)
def test_c_svm_without_a_free_vector_takes_the_midpoint(side):
    reference = case("c_svm/no_free_sv")
    model = fit("c_svm", reference.inputs["X"], reference.inputs["y"], side=side, **reference.params)
    assert model.intercept_[0] == pytest.approx(np.mean(reference["b_interval"]), abs=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("C", [0.2, 3.0])
def test_psi_maps_c_svm_to_srm_svm_and_back(C, kernel):
    t, original = psi(C, X, y, **kernel), fit("c_svm", X, y, C=C, **kernel)
    assert_same_scores(fit("srm_svm", X, y, t=t, **kernel), original, PROBES, atol=1e-3)
    assert_same_scores(fit("c_svm", X, y, C=psi_inverse(t, X, y, **kernel), **kernel), original, PROBES, atol=1e-3)


def test_psi_on_two_points():
    """With x = 0 and 2, |w| = min(2 C, 1)."""
    pair = [[0.0], [2.0]], ["no", "yes"]
    assert_allclose([psi(C, *pair, kernel="linear") for C in (0.1, 0.4, 0.5, 7.0)], [0.2, 0.8, 1.0, 1.0], atol=1e-6)
    assert psi_inverse(0.2, *pair, kernel="linear") == pytest.approx(0.1)
    assert psi_inverse(3.0, *pair, kernel="linear") == np.inf


def test_psi_is_monotone_and_the_loss_is_convex_in_t():
    assert (np.diff([psi(C, X, y) for C in np.logspace(-2, 2, 7)]) > -1e-7).all()
    losses = [objective(fit("srm_svm", X, y, t=t)) for t in np.linspace(0.5, 5, 7)]
    assert (np.diff(losses) < 1e-7).all() and (np.diff(losses, 2) > -1e-7).all()


def test_psi_refuses_many_classes():
    with pytest.raises(svmopt.InputError, match="3 classes"):
        psi(1.0, *many_classes())


@pytest.mark.parametrize("side", SIDES)
def test_srm_svm_with_a_slack_ball_still_has_a_model(side):
    model = fit("srm_svm", X, y, t=100.0, kernel="linear", side=side, tol=1e-8)
    assert model.diagnostics_.multipliers["ball"] == pytest.approx(0, abs=1e-6)
    assert np.maximum(1 - y * model.decision_function(X), 0).sum() == pytest.approx(objective(model))
    assert_objective(objective(model), objective(fit("c_svm", X, y, C=1e7, kernel="linear", tol=1e-7)) / 1e7)


@pytest.mark.parametrize("side", SIDES)
def test_ls_svm_multipliers(side):
    record = fit("ls_svm", X, y, C=3.0, side=side).diagnostics_
    assert_allclose(record.multipliers["margin"], 3.0 * record.variables["eta"], atol=1e-5)
    assert record.objective == pytest.approx(record.multipliers["margin"].sum() / 2)


def test_linear_ls_svm_is_ridge_regression():
    scores = fit("ls_svm", X, y, C=4.0, kernel="linear").decision_function(X)
    assert_allclose(scores, Ridge(alpha=1 / 4).fit(X, y).predict(X), atol=1e-8)


def test_ls_svm_leave_one_out_residuals():
    n, params = len(y), {"C": 2.0, "gamma": 0.5}
    A = np.block([[rbf_kernel(X, gamma=0.5) + np.eye(n) / 2, np.ones((n, 1))], [np.ones(n), 0]])
    beta = fit("ls_svm", X, y, **params).diagnostics_.points["coefficient"].to_numpy()
    for i in (0, 7, 21):
        without = fit("ls_svm", np.delete(X, i, axis=0), np.delete(y, i), **params)
        assert y[i] - without.decision_function(X[[i]])[0] == pytest.approx(beta[i] / np.linalg.inv(A)[i, i])


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("case", cases("twin_bounded_svm"))
def test_twin_reference_optimum(case, side):
    model, probes = fit(case.name, case.inputs["X"], case.inputs["y"], side=side, **case.params), case.inputs["probes"]
    assert_objective(objective(model), case["objective"])
    assert_objective([program.objective for program in model.diagnostics_.programs], case["objective_parts"])
    assert_allclose(model.decision_function(probes), case["distance_difference"], atol=1e-4)
    assert_allclose(model.function_values(probes).T[::-1], case["planes"], atol=1e-4)  # the negative plane is first


def test_twin_rkhs_form_is_the_linear_model_and_the_rectangular_is_not():
    linear = fit("twin_bounded_svm", X, y, kernel="linear")
    assert_same_scores(fit("twin_bounded_svm", X, y, kernel="poly", degree=1, gamma=1.0), linear, PROBES)
    assert (
        abs(objective(fit("twin_bounded_svm", X, y, kernel="linear", kernel_form="rectangular")) - objective(linear))
        > 1e-3
    )


@pytest.mark.parametrize("form", ["rkhs", "rectangular"])
def test_twin_exchanged_classes_negate_the_scores(form):
    model = fit("twin_bounded_svm", X, y, C1=2.0, C2=0.5, C3=0.1, C4=0.3, kernel_form=form)
    exchanged = fit("twin_bounded_svm", X, -y, C1=0.5, C2=2.0, C3=0.3, C4=0.1, kernel_form=form)
    assert_allclose(exchanged.decision_function(PROBES), -model.decision_function(PROBES), atol=1e-5)


def test_twin_penalises_its_intercepts():
    assert (
        objective(fit("twin_bounded_svm", X + 10, y, kernel="linear"))
        > objective(fit("twin_bounded_svm", X, y, kernel="linear")) + 0.1
    )


def test_twin_planes_with_no_slope_give_finite_scores():
    with pytest.warns(svmopt.DegenerateWarning):
        model = fit("twin_bounded_svm", np.zeros((6, 2)), [0, 1] * 3, kernel="linear")
    assert np.isfinite(model.decision_function(np.ones((1, 2)))).all()


def test_rectangular_twin_of_low_rank_keeps_only_its_landmarks():
    assert len(fit("twin_bounded_svm", X, y, kernel_form="rectangular", rank=8).support_) == 8
    whole = fit("twin_bounded_svm", X, y, kernel_form="rectangular", rank=len(y))
    assert_same_scores(whole, fit("twin_bounded_svm", X, y, kernel_form="rectangular"), PROBES)
