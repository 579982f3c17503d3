"""Strong duality, on data that the derivation never saw: the emitted dual has the primal's optimum."""

import inspect
import shutil
import subprocess

import cvxpy as cp
import numpy as np
import pytest
from explain.derivation_variants import VARIANTS

import svmopt
from svmopt.explain.derivation.reading import OutOfReachError
from svmopt.explain.derivation.runtime import Primal
from svmopt.explain.trials import accepted_trial, real_hyperparameters, solved
from svmopt.modeling.programs import Program

# The optima are compared here, so a solve that stops a little short of 1e-7 need not fail by itself.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PROMISED = {"srm_svm", "robust_svm", "twin_bounded_svm"}
LOOPS = {"loop_over_features", "reweighted"}  # their form changes with the data, so it is derived anew


@pytest.fixture
def typeset(tmp_path):
    def run(derivation):
        if shutil.which("pdflatex") is None:
            pytest.skip("the optimum is right, but pdflatex is not installed to try the LaTeX")
        (tmp_path / "dual.tex").write_text(derivation.latex_page, encoding="utf-8")
        command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "dual.tex"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert result.returncode == 0, result.stdout[-1000:]

    return run


def other_trial(formulation, seed=31, rows=18, features=6, **params):
    vary = dict.fromkeys(set(real_hyperparameters(formulation, params)) - set(params), (1.05, 1.3))
    return accepted_trial(formulation, params, seed, rows, features, vary)


def assert_same_optima(formulation, dual, trial):
    """Program by program. The primal is solved by the compiler, which knows nothing of the derivation."""
    primals, duals = trial.call(formulation).stages(), dual(**trial.arguments(formulation))
    duals = iter([duals]) if isinstance(duals, Program) else duals
    solution = None
    for _ in range(8):
        try:
            primal = primals.send(solution)
        except StopIteration:
            break
        written = next(duals) if solution is None else duals.send(solution)
        solution = solved(primal)
        assert written.sense == -primal.sense
        assert solved(written).objective == pytest.approx(solution.objective, rel=1e-5, abs=1e-7)
    assert solution is not None


def derived(name):
    """The derivation of a registered formulation. Only what is not promised may be out of reach."""
    formulation = svmopt.get(name)
    try:
        return svmopt.derive(name)
    except svmopt.FormulationError as error:
        program = next(other_trial(formulation).call(formulation).stages(), None)
        assert name not in PROMISED
        assert program is None or isinstance(error, OutOfReachError)
        if program is not None and not inspect.isgeneratorfunction(formulation.primal):
            assert solved(program).diagnostics.cone not in ("LP", "QP")
        return None


@pytest.mark.parametrize("name", svmopt.names())
def test_a_registered_formulation_has_its_optimum_and_its_latex_compiles(name, typeset):
    derivation = derived(name)
    if derivation is None:
        pytest.skip("not a linear or quadratic program, and out of reach")
    module = {}
    exec(derivation.python, module)
    assert_same_optima(svmopt.get(name), module["dual"], other_trial(svmopt.get(name)))
    typeset(derivation)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_new_variant_has_its_optimum_and_its_latex_compiles(name, typeset, monkeypatch):
    formulation = VARIANTS[name]
    derivation = svmopt.derive(formulation)
    if name not in LOOPS:
        monkeypatch.delattr(Primal, "derived_dual")  # the lines that were written out must do the work
    assert_same_optima(formulation, derivation.dual, other_trial(formulation))
    typeset(derivation)


@pytest.mark.parametrize(
    "name",
    [
        "pinball_slacks",
        "subsets_of_points",
        "largest_weight",
        "sparse_surface",
        "rising_weights",
        "mahalanobis",
        "uncertain_points",
        "worst_rival",
        "two_planes",
    ],
)
def test_fitting_from_the_derived_dual_gives_the_primal_model(name, monkeypatch):
    formulation = VARIANTS[name]
    monkeypatch.setattr(formulation, "written_dual", svmopt.derive(formulation).dual)
    trial = other_trial(formulation)
    primal, dual = (formulation(side=side, solver="cone").fit(trial.X, trial.y) for side in ("primal", "dual"))

    assert "the scale and intercept from the primal" in dual.diagnostics_.reason
    np.testing.assert_allclose(dual.decision_function(trial.X), primal.decision_function(trial.X), atol=5e-3)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("worst_few", {"k": 9}),
        ("smooth_in_time", {"kappa": 0.0}),
        ("elastic_net", {"mix": 1.0}),
        ("graph_smoothed", {"smoothness": 0.0}),
        ("ball", {"kernel": "poly"}),
        ("pinball_atoms", {"tau": -0.5, "kernel": "linear"}),
    ],
)
def test_the_dual_holds_for_other_choices_and_where_a_square_vanishes(name, params):
    formulation = VARIANTS[name]
    assert_same_optima(formulation, svmopt.derive(formulation).dual, other_trial(formulation, **params))


def test_the_dual_holds_when_a_weight_is_zero():
    formulation = VARIANTS["weighted_squared_hinge"]
    trial = other_trial(formulation)
    trial.data["sample_weight"][:3] = 0
    assert_same_optima(formulation, svmopt.derive(formulation).dual, trial)


def test_the_dual_follows_a_branch_that_small_data_never_take():
    def loss(gap, rows):
        return cp.sum_squares(gap) if rows > 30 else cp.sum(cp.pos(gap))

    def by_size(space, X, y):
        f = space.function()
        return Program(minimize=f.squared_norm + loss(1 - cp.multiply(y, f(X)), len(y)), predict=f)

    formulation = svmopt.Formulation(by_size, "classifier")
    assert_same_optima(formulation, svmopt.derive(formulation).dual, other_trial(formulation, rows=40))


def test_arrays_that_were_equal_in_the_example_need_not_be():
    formulation = VARIANTS["between_walls"]
    trial = other_trial(formulation)
    trial.data["walls"] = list(np.random.default_rng(0).normal(size=(2, 2, trial.X.shape[1])))
    assert_same_optima(formulation, svmopt.derive(formulation).dual, trial)


@pytest.mark.parametrize("name", ["ranks", "worst_rival", "weight_matrix"])
def test_the_dual_holds_for_more_classes(name):
    formulation = VARIANTS[name]
    trial = other_trial(formulation)
    trial.y[:] = np.arange(len(trial.y)) % 5
    assert_same_optima(formulation, svmopt.derive(formulation).dual, trial)


def test_a_function_whose_source_cannot_be_read_derives_too():
    typed = {}
    exec(
        "import cvxpy as cp, numpy as np, svmopt\n"
        "def typed_in(space, X, y, *, C=1.0):\n"
        "    f, far = space.function(), 1 + np.abs(X.array).sum(axis=1)\n"
        "    loss = cp.pos(far - cp.multiply(y, f(X)))\n"
        "    return svmopt.Program(minimize=f.squared_norm + C * cp.sum(loss[y > 0]) + cp.mean(loss), predict=f)\n",
        typed,
    )
    formulation = svmopt.Formulation(typed["typed_in"], "classifier")
    derivation = svmopt.derive(formulation)

    assert "far'alpha" in derivation.text
    assert_same_optima(formulation, derivation.dual, other_trial(formulation))


def test_awkward_names_stay_text(typeset):
    def awkward(space, points, labels, *, λ=1.0, C_1_star=2.0, lambda_=0.5):
        f = space.function(name="my plane")
        alpha, named = cp.Variable(len(labels), name="alpha"), cp.Variable(name='ρ* 50% "of" $x_{1}')  # noqa: RUF001
        constraints = {'a "b" & \\c^~ #{ 余': alpha >= 1 + named - cp.multiply(labels, f(points)), "_": alpha >= 0}
        objective = λ * f.squared_norm + C_1_star * cp.sum(alpha) + lambda_ * cp.square(named)
        return Program(minimize=objective, subject_to=constraints, predict=f)

    formulation = svmopt.Formulation(awkward, "classifier")
    derivation = svmopt.derive(formulation)
    assert_same_optima(formulation, derivation.dual, other_trial(formulation))
    typeset(derivation)
