"""Every registered formulation at two sizes, beside its written dual in plain cvxpy."""

import time
import warnings

import cvxpy as cp
import numpy as np
from timing import best_time, figure, header, ratio, row

import svmopt
from svmopt.compiler import Settings
from svmopt.compiler.driver import solve
from svmopt.modeling.examples import example
from svmopt.modeling.tracing import bind

CONE_SOLVERS = {"clarabel", "scs", "highs", "piqp", "ecos"}
# Rows, small and large. Where the work explodes, or one fit is a whole search, large is less than 2,000.
SIZES = {"SDP": (20, 40), "MILP": (20, 40), "MIQP": (20, 40), "LP": (100, 500), "EXP": (100, 500)}
OWN_SIZES = {
    "gepsvm": (100, 500),
    "auc_svm": (40, 300),
    "auc_svm_kmeans": (40, 300),
    "ga_svm": (40, 200),
    "bilevel_svm": (40, 200),
    "structured_svm": (40, 200),
    "localized_svm": (40, 200),
}
# Plain cvxpy takes up to a minute and a half for one entry, so it gets a sample.
SAMPLE = """c_svm epsilon_svr ls_svm twin_bounded_svm twin_svm laplacian_svm srm_svm robust_svm multiple_kernel_svm
    l1_svm loo_svm smooth_svm chance_constrained_svm tsvm_sdp""".split()  # noqa: SIM905


def plain_cvxpy(formulation, X, y, data, solver):
    """The seconds that cvxpy takes to build and solve the written dual's programs, and their optima."""
    call = bind(formulation, X, y, data, {})
    primal, dual, solution, seconds, optima = call.stages(), call.stages(dual=True), None, 0.0, []
    while True:
        try:
            program = primal.send(solution)
            start = time.perf_counter()
            written = dual.send(solution)
        except StopIteration:
            return seconds, optima
        goal = (cp.Minimize if written.sense > 0 else cp.Maximize)(written.objective)
        value = cp.Problem(goal, list(written.constraints.values())).solve(solver)
        seconds += time.perf_counter() - start
        solution = solve(program, Settings())
        optima.append(abs(value - solution.objective) / max(abs(solution.objective), 1e-12))


def fit(formulation, X, y, data):
    if formulation.task == "problem":
        return formulation.solve(*[X] * formulation.has_space, **data).diagnostics
    model = formulation().fit(X, y, **data)
    if not model.diagnostics_.programs:  # it solves when it predicts
        model.predict(X)
    return model.diagnostics_


def entries():
    names = [name for name in svmopt.names() if svmopt.get(name).primal.__module__.startswith("svmopt_formulations")]
    return [svmopt.get(name) for name in names]


def measured(formulation, size):
    """The instance, the solver and our seconds, at the small size (0) or the large (1)."""
    rows = OWN_SIZES.get(formulation.name, SIZES.get(formulation.cone, (300, 2000)))[size]
    instance = example(formulation, rows=rows, features=10)
    diagnostics, seconds = best_time(lambda: fit(formulation, *instance), seconds=0.5, most=5)
    return rows, instance, diagnostics.solver, seconds


def every_formulation():
    header("Every formulation", "Formulation", "Rows", "ms", "Rows", "ms", "Solver, at the larger size")
    for formulation in entries():
        (few, _, _, small), (many, _, solver, large) = (measured(formulation, size) for size in (0, 1))
        row(formulation.name, few, figure(1000 * small), f"{many:,}", figure(1000 * large), solver)


def beside_cvxpy(names=SAMPLE):
    header("Beside plain cvxpy", "Formulation", "Solver", "Rows", "ms", "cvxpy / ours (its error)")
    for name in names:
        rows, instance, solver, seconds = measured(svmopt.get(name), 1)
        same = solver.upper() if solver in CONE_SOLVERS else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            runs = [plain_cvxpy(svmopt.get(name), *instance, same)]
            runs += [plain_cvxpy(svmopt.get(name), *instance, same) for _ in range(2 * (runs[0][0] < 0.3))]
        took, errors = min(runs)
        row(name, solver, f"{rows:,}", figure(1000 * seconds), f"{ratio(took / seconds)} ({np.max(errors):.0e})")
