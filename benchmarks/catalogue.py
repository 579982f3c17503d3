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
        if written is None:
            return None, optima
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


def cells(formulation, rows, with_peer):
    X, y, data = example(formulation, rows=rows, features=10)
    diagnostics, seconds = best_time(lambda: fit(formulation, X, y, data), seconds=0.5, most=5)
    comparison = ""
    if with_peer and formulation.written_dual and len(diagnostics.programs) <= 3:
        solver = diagnostics.solver.upper() if diagnostics.solver in CONE_SOLVERS else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            runs = [plain_cvxpy(formulation, X, y, data, solver)]
            if runs[0][0] and runs[0][0] < 0.3:
                runs += [plain_cvxpy(formulation, X, y, data, solver) for _ in range(2)]
        took, errors = min(runs, key=lambda run: run[0] or 0)
        comparison = f"{ratio(took / seconds)} ({np.max(errors):.0e})" if took else ""
    return diagnostics.solver, f"{rows:,}", figure(1000 * seconds), comparison


def every_formulation(names=(), with_peer=True):
    columns = ["Rows", "ms", "cvxpy / ours (its error)"]
    header("Every formulation, at its defaults, on 10 features", "Formulation", "Solver", *columns, *columns)
    for name in names or svmopt.names():
        formulation = svmopt.get(name)
        if formulation.primal.__module__.startswith("svmopt_formulations"):
            sizes = OWN_SIZES.get(name, SIZES.get(formulation.cone, (300, 2000)))
            try:
                small, large = (cells(formulation, rows, with_peer) for rows in sizes)
            except (svmopt.SvmoptError, cp.SolverError) as error:
                row(name, f"failed: {str(error)[:100]}")
                continue
            row(name, large[0], *small[1:], *large[1:])
