"""Leave-one-out bounds, against leaving each point out."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from catalogue_support import KERNELS, fit, held_out, many_classes, noisy_curve, optima, stored, two_classes
from numpy.testing import assert_allclose
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_breast_cancer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import svmopt
from svmopt import InputError, Program, TooLargeError, loo_bounds, loo_search
from svmopt.registry import Formulation


def anonymous(loss, intercept=True, ridge=False, task="classifier"):
    """A machine that is in no registry, so that only its optimum can tell what it is."""

    def machine(space, X, y, *, C=1.0):
        f = space.function(intercept)
        residual = 1 - cp.multiply(y, f(X)) if task == "classifier" else y - f(X)
        penalty = f.squared_norm + f.intercept**2 if ridge else f.squared_norm
        return Program(minimize=penalty / 2 + C * cp.sum(loss(residual)), predict=f)

    return Formulation(machine, task)


hinge, no_intercept, ridge = anonymous(cp.pos), anonymous(cp.pos, False), anonymous(cp.pos, ridge=True)
squared_hinge = anonymous(lambda residual: cp.square(cp.pos(residual)) / 2)
kernel_ridge = anonymous(lambda residual: cp.square(residual) / 2, task="regressor")


def by_refitting(model, X, y, **per_row):
    total = 0
    for i, rest in enumerate(~np.eye(len(y), dtype=bool)):
        refit = clone(model).fit(X[rest], y[rest], **{name: values[rest] for name, values in per_row.items()})
        answer = refit.predict(X[[i]])[0]
        total += abs(answer - y[i]) if is_regressor(model) else answer != y[i]
    return total


def test_the_stored_counts():
    extra, X, y = optima("survey")["extras"]["loo_counts"], stored("X"), stored("y")
    models = [machine(tol=1e-9, **extra["params"]).fit(X, y) for machine in (hinge, no_intercept, squared_hinge)]
    standard, offsetless, squared = (loo_bounds(model, X, y) for model in models)
    expected = {"support_vectors": extra["n_sv"], "xi_alpha": extra["xi_alpha"], "span_bound": extra["span_bound"]}
    assert expected.items() < standard.bounds.items() and standard.estimates == {"span": extra["span"]}
    assert_allclose(standard.radius**2, 0.77461508, rtol=1e-5)
    assert offsetless.bounds["jaakkola_haussler"] == extra["jaakkola_haussler"]
    assert_allclose(squared.bounds["radius_margin"], extra["radius_margin"], rtol=1e-5)
    assert [by_refitting(m, X, y) for m in models] == [
        extra[k] for k in ("loo", "loo_no_intercept", "loo_squared_hinge")
    ]

    assert {"jaakkola_haussler", "radius_margin", "exact"} == standard.not_applicable.keys()
    assert {
        "xi_alpha",
        "span_bound",
        "span",
        "duality",
    } < offsetless.not_applicable.keys() & squared.not_applicable.keys()
    assert "hinge loss, C = 1\n" in repr(standard)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("C", [0.01, 0.3, 10])
@pytest.mark.parametrize("seed", range(3))
def test_no_bound_falls_below_the_errors_of_libsvms_refits(kernel, C, seed):
    X, y = two_classes(30, seed=seed, positive=0.5)
    found = loo_bounds(fit("c_svm", X, y, C=C, **kernel), X, y)
    assert by_refitting(SVC(C=C, tol=1e-8, **kernel), X, y) <= min(found.bounds.values())


def test_with_no_free_vector_only_the_duality_bound_is_left():
    X, y = two_classes(20, positive=0.5)
    found = loo_bounds(fit("c_svm", X, y, C=0.001, kernel="linear"), X, y)
    assert found.bounds == {"duality": 20} and not found.estimates  # leaving a point out tips the balance against it


def test_xi_alpha_is_only_an_estimate_where_a_refit_loses_its_free_vectors():
    X, y = two_classes(19, 2, seed=0, positive=10 / 19)
    found = loo_bounds(fit("c_svm", X, y, C=0.03, gamma=2.4), X, y)
    assert (
        found.estimates["xi_alpha"] < by_refitting(SVC(C=0.03, gamma=2.4, tol=1e-9), X, y) <= min(found.bounds.values())
    )


def test_the_duality_bound_is_close():
    X, y = two_classes(150)
    found, errors = loo_bounds(fit("c_svm", X, y, gamma=0.5), X, y), by_refitting(SVC(gamma=0.5, tol=1e-8), X, y)
    assert errors <= found.bounds["duality"] <= errors + 4 < found.bounds["span_bound"]


@pytest.mark.parametrize("machine", [no_intercept, ridge, squared_hinge], ids=["none", "penalised", "squared"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_other_machines_get_their_own_bounds(machine, kernel):
    X, y = two_classes(16, seed=4)
    model = machine(C=2, **kernel).fit(X, y)
    found = loo_bounds(model, X, y)
    assert found.bounds.keys() == {
        "support_vectors",
        "radius_margin" if machine is squared_hinge else "jaakkola_haussler",
    }
    assert by_refitting(model, X, y) <= min(found.bounds.values())


def test_the_hard_margin_by_hand():
    X, y = np.array([[-3.0], [0], [2], [7]]), np.array([0, 0, 1, 1])
    found = loo_bounds(fit("c_svm", X, y, C=100, kernel="linear"), X, y)
    assert found.machine == "hard margin"
    assert_allclose([found.radius, found.bounds["radius_margin"]], [5, 100], rtol=1e-5)
    assert found.bounds["support_vectors"] == 2


def test_least_squares_is_exact():
    for model, (X, y) in [
        (svmopt.make("ls_svm", C=3, gamma=1), two_classes(20)),
        (kernel_ridge(C=3, gamma=1), noisy_curve(20)),
    ]:
        found = loo_bounds(model.fit(X, y), X, y)
        assert_allclose(found.bounds["exact"], by_refitting(model, X, y), rtol=1e-6)


def test_the_two_squares_are_told_apart_where_they_share_an_optimum():
    X, y = two_classes(20)
    both, one = (machine(C=0.2, gamma=1).fit(X, y) for machine in (svmopt.get("ls_svm"), squared_hinge))
    assert_allclose(both.decision_function(X), one.decision_function(X), atol=1e-4)
    assert "exact" in loo_bounds(both, X, y).bounds.keys() & loo_bounds(one, X, y).not_applicable.keys()


def test_weights_and_costs_by_class():
    X, y = two_classes(40)
    weights, options = np.random.default_rng(0).uniform(0.2, 2, 40), {"gamma": 0.5, "class_weight": {1: 0.5, -1: 2}}
    model = fit("c_svm", X, y, {"sample_weight": weights}, **options)
    found = loo_bounds(model, X, y, weights)
    assert "C = 2 and 0.5 by class" in found.machine and "xi_alpha" in found.not_applicable
    assert by_refitting(SVC(tol=1e-8, **options), X, y, sample_weight=weights) <= found.bounds["duality"] < 25
    with pytest.raises(InputError, match="sample_weight that it was fitted on"):
        loo_bounds(model, X, y)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("C", "epsilon"), [(0.002, 0.1), (0.3, 0.0), (1, 0.1), (10, 0.4)])
def test_regression_is_bounded_and_closely(kernel, C, epsilon):
    X, y = noisy_curve(40)
    found = loo_bounds(fit("epsilon_svr", X, y, C=C, epsilon=epsilon, **kernel), X, y)
    errors = by_refitting(SVR(C=C, epsilon=epsilon, tol=1e-8, **kernel), X, y)
    assert errors - 1e-4 <= found.bounds["duality"] <= 1.5 * errors


@pytest.mark.filterwarnings("ignore:The thresholds")
@pytest.mark.parametrize("ordering", ["none", "explicit", "implicit"])
@pytest.mark.parametrize(("C", "kernel"), [(0.05, "linear"), (3, "linear"), (3, "rbf")])
def test_ranks_are_bounded(ordering, C, kernel):
    X, target = noisy_curve(24, noise=0.3)
    y = np.searchsorted(np.quantile(target, [0.3, 0.45, 0.75]), target)
    model = fit("svor", X, y, C=C, kernel=kernel, gamma=0.3, ordering=ordering)
    errors = by_refitting(model, X, y)
    tied = ordering == "explicit" and C < 1  # the bound is loose where thresholds tie
    assert errors <= loo_bounds(model, X, y).bounds["duality"] <= (24 if tied else errors + 8)


def test_the_form_of_the_data_does_not_matter():
    X, y = two_classes(40)
    Z, labels = StandardScaler().fit_transform(X), np.where(y > 0, "yes", "no")
    expected = loo_bounds(fit("c_svm", Z, y, gamma=0.5), Z, y).bounds
    pipeline = make_pipeline(StandardScaler(), svmopt.make("c_svm", gamma=0.5))
    for model, data in [
        (pipeline, pd.DataFrame(X, columns=list("abc"))),
        (svmopt.make("c_svm", gamma=0.5, solver="clarabel"), sp.csr_array(Z)),
        (svmopt.make("c_svm", kernel="precomputed"), rbf_kernel(Z, gamma=0.5)),
    ]:
        assert loo_bounds(model.fit(data, labels), data, labels).bounds == expected


@pytest.mark.parametrize("name", ["l1_svm", "nu_svm", "twin_bounded_svm", "loo_svm"])
def test_other_machines_get_no_bound(name):
    X, y = two_classes()
    with pytest.raises(InputError, match="cross-validation"):
        loo_bounds(svmopt.make(name).fit(X, y), X, y)


def test_other_data_and_many_classes_and_huge_sets_are_refused():
    X, y = two_classes()
    model = fit("c_svm", X, y)
    for other in [two_classes(seed=1), (X[:20], y[:20]), (X, -y), (X, y + 1)]:
        with pytest.raises(InputError, match="that it was fitted on"):
            loo_bounds(model, *other)
    with pytest.raises(InputError, match="two classes"):
        loo_bounds(fit("c_svm", *many_classes()), *many_classes())
    with pytest.raises(TooLargeError, match="cross-validation"):
        loo_bounds(model, *two_classes(100_000))


@pytest.mark.parametrize("by", ["tightest", "span", "xi_alpha"])
def test_a_bound_chooses_good_parameters(by):
    X, X_test, y, y_test = held_out(*load_breast_cancer(return_X_y=True), share=0.6)
    search = loo_search(svmopt.make("c_svm"), {"C": [0.01, 1, 100], "gamma": [3, 0.01]}, X, y, by=by)
    assert search.best_params_["gamma"] == 0.01 and search.best_estimator_.score(X_test, y_test) > 0.94
    assert len(search.results_) == 6 and search.best_rate_ == search.results_[by].min()


@pytest.mark.filterwarnings("ignore::svmopt.DegenerateWarning")
def test_a_search_passes_over_settings_with_no_bound():
    search = loo_search(svmopt.make("epsilon_svr"), {"epsilon": [100, 1, 0.1]}, *noisy_curve())
    assert search.best_params_ == {"epsilon": 0.1}
    assert search.results_["tightest"].isna().tolist() == [True, False, False]
    with pytest.raises(InputError, match="cross-validation"):
        loo_search(svmopt.make("l1_svm"), {"C": [1, 2]}, *two_classes())


def test_a_search_by_a_bound_that_never_applies_is_refused():
    with pytest.raises(InputError, match="holds for the hinge loss with no free intercept"):
        loo_search(svmopt.make("c_svm"), {"C": [1, 2]}, *two_classes(), by="jaakkola_haussler")
