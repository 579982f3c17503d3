"""Students' duals, each with one known mistake, and primals that are at fault themselves."""

import cvxpy as cp
import pytest
from explain.derivation_variants import VARIANTS, shortfall

import svmopt
from svmopt import Formulation, Program


def hinge_with(objective=None, predict=None, name="alpha", **changes):
    """The C-SVM and its dual, with the named constraints replaced, or left out for None."""
    formulation = Formulation(VARIANTS["hinge_atom"].primal, "classifier")

    @formulation.dual
    def dual(space, X, y, *, C):
        a = cp.Variable(len(y), name=name)
        f = space.expansion(X, cp.multiply(y, a))
        constraints = {"balance": y @ a == 0, "lower": a >= 0, "upper": a <= C}
        constraints |= {key: change and change(a, y, C) for key, change in changes.items()}
        return Program(
            **(objective(a, f, C) if objective else {"maximize": cp.sum(a) - f.squared_norm / 2}),
            subject_to={key: constraint for key, constraint in constraints.items() if constraint is not None},
            predict=space.expansion(X, predict(a)) if predict else f,
        )

    return formulation


def primal(function):
    return Formulation(function, "classifier")


def test_the_right_dual_passes():
    report = svmopt.check(hinge_with())
    assert report.ok and report and report.reason == "" and report.counterexample is None
    assert report.trials == 6


def test_a_forgotten_upper_bound_is_reported_as_a_missing_bound():
    report = svmopt.check(hinge_with(upper=None))
    assert not report.ok and not report
    assert "A bound is missing: alpha <= C." in str(report)


def test_the_counterexample_is_tiny_and_shows_the_fault():
    formulation = hinge_with(upper=None)
    found = svmopt.check(formulation).counterexample

    assert len(found.X) <= 6
    assert svmopt.make("c_svm", **found.params).fit(found.X, found.y).diagnostics_.objective == pytest.approx(
        found.primal, rel=1e-5
    )
    assert found.dual is None or found.dual > found.primal * 1.001
    with pytest.raises(svmopt.FormulationError, match="written dual is wrong"):
        formulation(side="dual", **found.params).fit(found.X, found.y)


@pytest.mark.parametrize(
    ("mistake", "diagnosis"),
    [
        ({"lower": None}, "A bound is missing: alpha >= 0."),
        ({"upper": None, "lower": None}, "Bounds are missing: alpha >= 0 and alpha <= C."),
        ({"upper": None, "name": "a"}, "Here alpha is your a."),
        ({"balance": None}, "A constraint is missing: y'alpha = 0. That comes from stationarity in b."),
        ({"balance": lambda a, y, C: cp.sum(a) == 1}, "'balance' is wrong. It should be y'alpha = 0."),
        ({"upper": lambda a, y, C: a >= C}, "A sign is wrong: the inequality 'upper' points the wrong way."),
        ({"upper": lambda a, y, C: a <= 1}, "the limit in 'upper' should be multiplied by C."),
        ({"upper": lambda a, y, C: a <= C / len(y)}, "'upper' should be multiplied by the number of rows."),
        ({"upper": lambda a, y, C: a <= C / 3}, "'upper' is wrong. It should be alpha <= C."),
        ({"budget": lambda a, y, C: cp.sum(a) <= 1}, "'budget' does not belong"),
        (
            {"objective": lambda a, f, C: {"maximize": cp.sum(a) - f.squared_norm}},
            "A constant is wrong: term 2 of the objective, a quadratic one, should be divided by 2.",
        ),
        (
            {"objective": lambda a, f, C: {"maximize": -cp.sum(a) - f.squared_norm / 2}},
            "A sign is wrong: term 1 of the objective, a linear one, should be negated.",
        ),
        ({"objective": lambda a, f, C: {"minimize": f.squared_norm / 2 - cp.sum(a)}}, "the primal's negated"),
        ({"objective": lambda a, f, C: {"maximize": 2 * cp.sum(a) - f.squared_norm}}, "always 2 times the primal's"),
        ({"objective": lambda a, f, C: {"maximize": cp.sum(a) - f.squared_norm / 2 + 3}}, "adding -3"),
        (
            {"objective": lambda a, f, C: {"maximize": cp.sum(a) - cp.sum_squares(a) / 2}},
            "It should be sum(alpha) - 1/2 (y*alpha)' K (y*alpha).",
        ),
        ({"objective": lambda a, f, C: {"maximize": cp.sum(a) + f.squared_norm / 2}}, "must be concave"),
        ({"predict": lambda a: a}, "does not point along the primal's solution"),
        ({"upper": lambda a, y, C: a <= C / 3, "balance": lambda a, y, C: a[0] == 0}, "No single change mends it"),
    ],
)
def test_it_says_what_differs(mistake, diagnosis):
    report = svmopt.check(hinge_with(**mistake))
    assert not report.ok
    assert diagnosis in report.reason


def test_it_names_the_program_of_a_twin_whose_dual_is_wrong():
    formulation = primal(VARIANTS["two_planes"].primal)

    @formulation.dual
    def dual(space, X, y, *, C):
        for side in (1, -1):
            own, far = X[y == side], X[y != side]
            alpha, u = cp.Variable(len(far), name="alpha"), cp.Variable(len(own), name="u")
            f = space.expansion(svmopt.Points.stack(own, far), cp.hstack([u, alpha]))
            constraints = [cp.sum(u) + cp.sum(alpha) == 0, cp.abs(u) <= 1, alpha >= 0] + [alpha <= C] * (side > 0)
            yield Program(maximize=cp.sum(alpha) - f.squared_norm / 4, subject_to=constraints)

    assert "dual of program 2 is wrong. A bound is missing: alpha <= C." in svmopt.check(formulation).reason


def test_slacks_with_no_lower_bound_are_unbounded():
    def free_slacks(space, X, y, *, C=1.0):
        f, xi = space.function(), cp.Variable(len(y), name="xi")
        return Program(minimize=f.squared_norm + C * cp.sum(xi), subject_to=[xi >= shortfall(f, X, y)], predict=f)

    assert "unbounded" in svmopt.check(primal(free_slacks)).reason


def test_a_margin_of_zero_is_degenerate():
    def perceptron(space, X, y, *, C=1.0):
        f = space.function()
        return Program(minimize=f.squared_norm + C * cp.sum(cp.pos(-cp.multiply(y, f(X)))), predict=f)

    assert "degenerate" in svmopt.check(primal(perceptron)).reason


def test_a_norm_pushed_up_is_not_convex():
    def on_the_sphere(space, X, y):
        f = space.function()
        return Program(minimize=cp.sum(cp.pos(shortfall(f, X, y))), subject_to={"sphere": f.norm >= 1}, predict=f)

    assert "'sphere' is not convex" in svmopt.check(primal(on_the_sphere)).reason


def test_a_problem_that_is_never_feasible_fails():
    def impossible(space, X, y):
        f = space.function()
        return Program(minimize=f.squared_norm, subject_to=[f(X) >= 1, f(X) <= 0], predict=f)

    assert "infeasible" in svmopt.check(primal(impossible)).reason


def test_a_formulation_with_no_model_fails():
    assert "no model to predict with" in svmopt.check(VARIANTS["gram_matrix_lp"]).reason


def test_a_hard_margin_passes_though_some_trials_cannot_be_separated():
    def hard(space, X, y):
        f = space.function()
        return Program(minimize=f.squared_norm / 2, subject_to=[shortfall(f, X, y) <= 0], predict=f)

    report = svmopt.check(primal(hard))
    assert report.ok and report.trials < 6
    assert "was left out" in str(report)


def test_a_respelt_c_svm_is_equivalent_to_it_and_the_pinball_only_at_zero():
    assert "c_svm" in svmopt.check(VARIANTS["hinge_atom"]).equivalents
    assert "c_svm" in svmopt.check(VARIANTS["pinball_slacks"], tau=0).equivalents
    assert svmopt.check(VARIANTS["pinball_slacks"]).equivalents == []


def test_a_scaled_objective_is_the_same_model():
    def doubled(space, X, y, *, C=1.0):
        f = space.function()
        return Program(minimize=f.squared_norm + C * cp.sum_squares(shortfall(f, X, y)), predict=f)

    assert "equivalent to ls_svm: the same decision values." in str(svmopt.check(primal(doubled)))


@pytest.mark.parametrize("name", ["c_svm", "l1_svm", "srm_svm", "nu_svm", "twin_bounded_svm", "epsilon_svr"])
def test_the_papers_duals_pass(name):
    report = svmopt.check(name)
    assert report.ok, report
    assert "written dual has the primal's optimum" in str(report)
