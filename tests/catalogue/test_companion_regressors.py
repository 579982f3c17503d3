"""Identities of the tube regressors and the twin regressors."""

import numpy as np
import pytest
from catalogue_support import KERNELS, SIDES, fit, held_out, noisy_curve
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.svm import SVR, NuSVR

import svmopt

X, y = noisy_curve(53, seed=4)
NEW = np.random.default_rng(9).normal(size=(15, 2))


def assert_same_predictions(model, other, atol=1e-5):
    assert_allclose(model.predict(NEW), other.predict(NEW), rtol=0, atol=atol)


@pytest.mark.parametrize("kernel", KERNELS)
def test_epsilon_svr_is_svr_and_rests_on_points_outside_the_tube(kernel):
    model = fit("epsilon_svr", X, y, C=2, epsilon=0.15, **kernel)
    assert_same_predictions(model, SVR(C=2, epsilon=0.15, tol=1e-9, **kernel).fit(X, y), atol=1e-4)
    multipliers = model.diagnostics_.multipliers
    assert not (multipliers["above"] * multipliers["below"]).any()
    assert (abs(y - model.predict(X))[model.support_] > 0.15 - 1e-6).all()


def test_a_tube_wider_than_the_targets_warns():
    with pytest.warns(svmopt.DegenerateWarning):
        fit("epsilon_svr", X, y, epsilon=np.ptp(y))


@pytest.mark.parametrize("kernel", KERNELS)
def test_nu_svr_is_nusvr_and_an_epsilon_svr_and_bounds_its_shares(kernel):
    model = fit("nu_svr", X, y, C=2, nu=0.4, **kernel)
    assert_same_predictions(model, NuSVR(C=2, nu=0.4, tol=1e-9, **kernel).fit(X, y), atol=1e-4)
    assert_same_predictions(model, fit("epsilon_svr", X, y, C=2, epsilon=model.epsilon_, **kernel))
    assert np.mean(abs(y - model.predict(X)) > model.epsilon_ + 1e-6) <= 0.4 <= len(model.support_) / len(y)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("unbound", [{"C1": 0, "C2": 0}, {"epsilon1": 50, "epsilon2": 50}])
def test_npsvr_without_its_bounds_is_epsilon_svr(kernel, unbound):
    model = fit("epsilon_npsvr", X, y, C_tube1=2, C_tube2=2, **unbound, **kernel)
    expected = fit("epsilon_svr", X, y, C=2, **kernel).predict(NEW)
    assert_allclose(model.function_values(NEW), np.column_stack([expected, expected]), atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_negating_the_target_swaps_the_npsvr_functions(kernel):
    model, mirrored = (fit("epsilon_npsvr", X, target, C1=1.3, C2=1.3, **kernel) for target in (y, -y))
    assert_allclose(mirrored.function_values(NEW), -model.function_values(NEW)[:, ::-1], atol=1e-5)
    lower, upper = model.function_values(X).mean(axis=0)
    assert lower < upper
    for program in model.diagnostics_.programs:
        assert not (program.multipliers["above"] * program.multipliers["below"]).any()


@pytest.mark.parametrize("side", SIDES)
def test_the_twin_regressors_coincide_without_a_ridge(side):
    def model(name, **params):
        return fit(name, X, y, C1=0.7, C2=1.3, kernel="linear", side=side, **params)

    def shao(tube):  # its ridges must be positive
        return model("epsilon_twin_svr", epsilon1=tube, epsilon2=tube, C3=1e-7, C4=1e-7)

    peng = model("twin_svr", epsilon1=0.2, epsilon2=0.2, ridge=0)
    as_peng = model("twsvr", epsilon=0.2, delta1=0.4, delta2=0.4, ridge=0)
    assert_allclose(as_peng.function_values(NEW), peng.function_values(NEW), atol=1e-5)
    assert_same_predictions(model("twsvr", epsilon=0.2, delta1=0.1, delta2=0.1, ridge=0), shao(0.3))
    assert_same_predictions(peng, shao(0))
    assert_same_predictions(peng, model("twin_svr", epsilon1=0.9, epsilon2=0.9, ridge=0))


@pytest.mark.parametrize("name", ["twin_svr", "twsvr"])
def test_a_kernel_surface_needs_a_ridge(name):
    with pytest.raises(svmopt.InputError, match="ridge=0"):
        fit(name, X, y, ridge=0)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "name",
    ["epsilon_svr", "nu_svr", "epsilon_npsvr", "twin_svr", "epsilon_twin_svr", "twsvr", "ls_svr", "tuned_ls_svr"],
)
def test_defaults_predict_held_out_diabetes(name, kernel):
    rows, target = load_diabetes(return_X_y=True)
    train, test, y_train, y_test = held_out(rows, (target - 150) / 75, share=0.6, stratify=False)
    model = svmopt.make(name, kernel=kernel).fit(train, y_train)
    assert model.diagnostics_.certified
    assert model.score(test, y_test) > 0.3
