"""What a derivation says, and what it refuses."""

import runpy

import cvxpy as cp
import numpy as np
import pytest
from explain.derivation_variants import VARIANTS, shortfall

import svmopt
from svmopt import Formulation, Program
from svmopt.cli.app import main

FILE = """
import cvxpy as cp
import svmopt

def spread(X):
    return 1 + X.array.std(axis=1)

@svmopt.classifier
def margin_by_spread(space, X, y, *, C=1.0):
    f = space.function()
    loss = cp.sum(cp.pos(spread(X) - cp.multiply(y, f(X))))
    return svmopt.Program(minimize=f.squared_norm / 2 + C * loss, predict=f)
"""


@pytest.fixture(scope="module")
def c_svm():
    return svmopt.derive("c_svm")


@pytest.fixture
def file_variant(tmp_path, monkeypatch):
    monkeypatch.setattr(svmopt.registry, "_registered", {})
    (tmp_path / "variant.py").write_text(FILE)
    return f"{tmp_path / 'variant.py'}:margin_by_spread"


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    return stop.value.code, capsys.readouterr().out


@pytest.mark.parametrize(
    "line",
    [
        "minimise    1/2 ||w||^2 + C sum(xi)",
        "y*f(X) >= 1 - xi",
        "L = 1/2 ||w||^2 + C sum(xi) - alpha'(y*f(X) + xi - 1) - mu'xi",
        "w = sum_i y_i alpha_i phi(x_i)",
        "C - alpha - mu = 0",
        "mu*xi = 0",
        "maximise    sum(alpha) - 1/2 (y*alpha)' K (y*alpha)",
        "y'alpha = 0",
        "0 <= alpha <= C ",
        "f(x) = sum_i y_i alpha_i k(x_i, x) + b",
    ],
)
def test_the_c_svm_reads_like_the_textbook(c_svm, line):
    assert line in c_svm.text


def test_so_does_its_latex(c_svm):
    assert (
        r"\sum_i \alpha_{i} - \frac{1}{2} \sum_{i,j} y_{i} y_{j} \alpha_{i} \alpha_{j} \, k(x_{i}, x_{j})"
        in c_svm.latex
    )
    assert r"0 \le \alpha_{i} \le C" in c_svm.latex
    assert r"\begin{aligned}" in c_svm._repr_markdown_()


def test_weights_are_in_the_python_alone(c_svm):
    assert "sample" not in c_svm.text + c_svm.latex
    assert "alpha <= C * sample_weight" in c_svm.python
    assert "Primal" not in c_svm.python


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("pinball_slacks", ["xi >= -tau (1 - y*f(X))", "alpha + beta = C", "y_i (alpha_i - tau beta_i) k(x_i, x)"]),
        ("squared_hinge_atoms", ["sum(alpha) - 1/(4 C) ||alpha||^2 - 1/2 (y*alpha)' K (y*alpha)"]),
        ("huberised_hinge", ["0 <= alpha <= 2 C delta"]),
        ("quantile_regression", ["0 <= alpha <= C tau", "0 <= beta <= C (1 - tau)"]),
        ("largest_weight", ["||X'(y*alpha)||_1 <= 1"]),
        ("uncertain_points", ["1/2 (||g|| - radius'alpha)_+^2", "||g||^2 = (y*alpha)' K (y*alpha)"]),
        ("ball", ["c'alpha - alpha' K alpha", "0 <= alpha <= 1/(n nu)", "c is space.diagonal(X)"]),
        ("weighted_squared_hinge", ["C/2 ||xi||^2"]),
        ("worst_few", ["sum(beta) = C k"]),
        ("two_planes", ["Program 2", "A is X[y > 0]"]),
    ],
)
def test_the_papers_duals_come_out_in_the_authors_names(name, lines):
    text = svmopt.derive(VARIANTS[name]).text
    for line in lines:
        assert line in text


def test_a_choice_selects_the_form():
    text = svmopt.derive("twin_bounded_svm", kernel_form="rectangular").text
    assert "kernel_form='rectangular'" in text
    with pytest.raises(svmopt.InputError, match="Did you mean 'kernel_form'"):
        svmopt.derive("twin_bounded_svm", kernelform="rkhs")


@pytest.mark.parametrize(
    ("loss", "term"),
    [
        (lambda gap: cp.sum(cp.power(cp.pos(gap), 3)), "cp.power with the exponent 3 in the objective"),
        (cp.log_sum_exp, "cp.log_sum_exp in the objective"),
        (lambda gap: cp.sum(cp.pos(gap - cp.Variable(gap.shape, boolean=True, name="z"))), "the boolean variable z"),
    ],
)
def test_it_names_the_term_that_it_cannot_handle(loss, term):
    def variant(space, X, y):
        f = space.function()
        return Program(minimize=f.squared_norm + loss(shortfall(f, X, y)), predict=f)

    with pytest.raises(svmopt.FormulationError, match=f"cannot handle {term}"):
        svmopt.derive(Formulation(variant, "classifier"))


def test_a_primal_that_is_not_convex_has_no_dual():
    def variant(space, X, y):
        f = space.function()
        return Program(minimize=cp.sum(cp.pos(shortfall(f, X, y))) - f.squared_norm, predict=f)

    with pytest.raises(svmopt.FormulationError, match="must be convex"):
        svmopt.derive(Formulation(variant, "classifier"))


def test_a_dual_that_cannot_be_confirmed_is_not_handed_back():
    rng = np.random.default_rng(0)

    def variant(space, X, y):
        f = space.function()
        return Program(minimize=f.squared_norm + rng.uniform(size=len(y)) @ cp.pos(shortfall(f, X, y)), predict=f)

    with pytest.raises(svmopt.FormulationError, match="could not confirm"):
        svmopt.derive(Formulation(variant, "classifier"))


def test_the_printed_module_runs_as_a_file_and_passes_check(file_variant, tmp_path, capsys):
    status, module = command(capsys, "derive", file_variant, "--python")
    (tmp_path / "dual.py").write_text(module)
    formulation = svmopt.get(file_variant)
    formulation.dual(runpy.run_path(str(tmp_path / "dual.py"))["dual"])

    assert status == 0
    assert svmopt.check(formulation).ok


def test_the_commands_print_and_set_the_status(file_variant, tmp_path, capsys, c_svm):
    assert command(capsys, "derive", "c_svm") == (0, c_svm.text)
    assert command(capsys, "derive", "c_svm", "--latex") == (0, c_svm.latex_page)
    assert command(capsys, "check", file_variant, "-p", "C=2")[0] == 0

    (tmp_path / "variant.py").write_text(FILE.replace("cp.pos", ""))
    status, printed = command(capsys, "check", file_variant)
    assert status == 1 and "unbounded" in printed
