"""The p-norm machines, and the leave-one-out machine."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse as sp
from catalogue_support import (
    SIDES,
    assert_objective,
    assert_same_scores,
    cases,
    fit,
    held_out,
    objective,
    optima,
    stored,
    two_classes,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import shared_file

import svmopt
from svmopt import InputError, TooLargeError


def hinge_loss(model, X, y):
    return np.maximum(1 - y * model.decision_function(X), 0).sum()


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("case", cases("l1_svm", "l2_svm", "linf_svm", "f_inf_svm", "loo_svm"))
def test_reference_optima(case, side):
    groups = {"groups": case.inputs["groups"].tolist()} if "groups" in case.inputs else {}
    model = fit(case.name, case.inputs["X"], case.inputs["y"], side=side, **case.params, **groups)
    assert model.diagnostics_.certified
    assert_objective(objective(model), case["objective"])
    assert_allclose(model.decision_function(case.inputs["probes"]), case["decision"], atol=1e-4)


def test_l2_is_the_c_svm_at_half_the_cost():
    X, y = two_classes()
    model, reference = fit("l2_svm", X, y, C=3), fit("c_svm", X, y, C=1.5, kernel="linear")
    assert_same_scores(model, reference, X)
    assert_objective(objective(model), 2 * objective(reference))


@pytest.mark.parametrize(
    ("groups", "name"), [(None, "l1_svm"), ([[2], [0]], "l1_svm"), (np.array([[3, 1, 0, 2]]), "linf_svm")]
)
def test_extreme_groupings(groups, name):
    X, y = two_classes(features=4)
    model, reference = fit("f_inf_svm", X, y, C=0.4, groups=groups), fit(name, X, y, C=0.4)
    assert_objective(objective(model), objective(reference))
    assert_same_scores(model, reference, X)


def test_groups_are_dropped_whole_and_bad_ones_are_refused():
    X, y = two_classes(80, 6, shift=1.0)
    model = fit("f_inf_svm", X, y, C=0.04, groups=[[0, 1], [2, 3], [4, 5]])
    assert_array_equal(model.coef_[0] != 0, [1, 1, 0, 0, 0, 0])
    for groups, message in [([[0, 1], [1]], "column 1 more than once"), ([[6]], "columns 0 to 5"), ([[-1]], "from 0")]:
        with pytest.raises(InputError, match=message):
            fit("f_inf_svm", X, y, groups=groups)


@pytest.mark.parametrize("side", SIDES)
def test_l1_weights_live_where_the_correlation_is_tight(side):
    X, y = two_classes(40, 12)
    model = fit("l1_svm", X, y, C=0.2, side=side)
    w, z = model.coef_[0], (model.diagnostics_.multipliers["margin"] * y) @ X
    assert 0 < np.count_nonzero(w) < 12
    assert (w[abs(z) < 1 - 1e-6] == 0).all()
    assert_allclose(z[w != 0], np.sign(w[w != 0]), atol=1e-6)
    assert np.count_nonzero(fit("linf_svm", X, y, C=0.2).coef_) == 12


@pytest.mark.parametrize("name", ["l1_svm", "f_inf_svm", "lp_svm", "l0_svm"])
def test_select_from_model_finds_the_informative_features(name):
    X, y = two_classes(200, 6, shift=1.0, seed=2)
    selector = SelectFromModel(
        svmopt.make(name, C=0.03 if name in ("l1_svm", "f_inf_svm") else 0.08), threshold=1e-9
    ).fit(X, y)
    assert_array_equal(selector.get_support(indices=True), [0, 1])


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_the_stored_lower_bound(layout):
    extra = optima("survey")["extras"]["lp_lower_bound"]
    X = np.column_stack([stored("X4"), np.full(16, 3.0), np.arange(16) == 2])
    model = fit("lp_svm", layout(X), stored("y"), **extra["params"])
    assert_allclose(model.lower_bound_, [*extra["bound"], np.inf, 1], atol=1e-6)
    assert model.coef_[0, 4] == 0


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize("p", [0.2, 0.5, 0.8])
def test_lp_descends_to_a_sparser_point_that_meets_its_bound(p, solver):
    X, y = two_classes(40, 15, seed=1)
    model = fit("lp_svm", X, y, C=0.5, p=p, solver=solver, tol=1e-8)
    w = abs(model.coef_[0])
    assert 0 < np.count_nonzero(w) < np.count_nonzero(fit("l1_svm", X, y, C=0.5).coef_)
    assert (np.diff(model.objectives_) <= 1e-6).all() and model.n_iter_ < 50
    assert ((w == 0) | (w + 1e-6 >= model.lower_bound_)).all()
    assert_objective(objective(model), (w**p).sum() + 0.5 * hinge_loss(model, X, y))
    assert not model.diagnostics_.certified


@pytest.mark.parametrize("case", cases("l0_svm"))
def test_l0_reference_optimum(case):
    model = fit("l0_svm", case.inputs["X"], case.inputs["y"], **case.params)
    assert_objective(objective(model), case["objective"])
    assert_array_equal(model.selected_, case["support"])
    assert_array_equal(np.flatnonzero(model.coef_), case["support"])


@pytest.mark.parametrize("big_m", [0.5, 100, 1e4])
def test_l0_is_the_best_of_all_subsets(big_m):
    X, y = two_classes(30, 4, seed=3)
    margins, costs = -np.column_stack([y[:, None] * X, y, np.eye(30)]), np.r_[np.zeros(5), np.full(30, 0.6)]

    def value(subset):
        bounds = [(-big_m * used, big_m * used) for used in subset] + [(None, None)] + [(0, None)] * 30
        return sum(subset) + scipy.optimize.linprog(costs, margins, -np.ones(30), bounds=bounds).fun

    model = fit("l0_svm", X, y, C=0.6, big_m=big_m, tol=1e-6)
    assert_objective(objective(model), min(map(value, itertools.product([0, 1], repeat=4))))
    assert_objective(objective(model), np.count_nonzero(model.coef_) + 0.6 * hinge_loss(model, X, y))


def test_l0_returns_the_least_of_its_many_optimal_weights_and_refuses_wide_data():
    assert_allclose(fit("l0_svm", [[0.0], [2.0]], [0, 1], C=10).coef_, [[1]])
    with pytest.raises(TooLargeError, match=r"2\^500 subsets.*l1_svm"):
        fit("l0_svm", *two_classes(20, 500))


@pytest.mark.parametrize("gamma", [0.01, 0.1, 0.5, 1.5])
def test_loo_objective_is_the_loss_with_each_point_left_out_of_its_own_score(gamma):
    X, y = two_classes(30)
    model = fit("loo_svm", X, y, gamma=gamma, tol=1e-6)
    beta = np.zeros(30)
    beta[model.support_] = model.dual_coef_[0]
    margins = y * ((rbf_kernel(X, gamma=gamma) - np.eye(30)) @ beta)
    assert (y * beta >= 0).all() and model.intercept_ == 0
    assert_objective(objective(model), np.maximum(1 - margins, 0).sum(), 1e-5)
    assert 0 < (margins <= 0).sum() <= objective(model) + 1e-6 <= 30


@pytest.mark.parametrize("factor", [1e-12, 7.0, 1e9])
def test_loo_ignores_the_scale_of_the_kernel(factor):
    X, y = two_classes(30)
    K = rbf_kernel(X, gamma=0.5)
    plain, scaled = (fit("loo_svm", k * K, y, kernel="precomputed") for k in (1, factor))
    assert_objective(objective(scaled), objective(plain))
    assert_allclose(scaled.decision_function(factor * K), plain.decision_function(K), atol=1e-4)


def test_loo_on_held_out_tumours():
    X, X_test, y, y_test = held_out(*load_breast_cancer(return_X_y=True), share=0.6)
    assert svmopt.make("loo_svm").fit(X, y).score(X_test, y_test) > 0.9


@pytest.mark.parametrize("name", ["l1_svm", "l2_svm", "linf_svm", "f_inf_svm", "lp_svm", "l0_svm"])
def test_colon_tissue_held_out(name):
    table = pd.read_csv(shared_file("colon.csv"))
    X, y = np.log(table.drop(columns="tissue").to_numpy()), table["tissue"]
    X = X[:, np.argsort(-X.var(axis=0))[:300]]  # the most variable genes, for speed; labels play no part
    params = {"groups": np.arange(300).reshape(-1, 4).tolist()} if name == "f_inf_svm" else {}
    narrow = [SelectFromModel(svmopt.make("l1_svm"), max_features=8)] if name == "l0_svm" else []
    pipeline = make_pipeline(StandardScaler(), *narrow, svmopt.make(name, **params))
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    assert cross_val_score(pipeline, X, y, cv=folds, error_score="raise").mean() > 40 / 62
