"""Structured outputs, by cutting planes."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmopt import (
    Array,
    Count,
    Outcome,
    Points,
    Positive,
    Program,
    Solution,
    Space,
    Stages,
    number,
    require,
    rules,
    structured_predictor,
    structures,
)

CHAINS = {"chain": structures.LabelChain(), "chain_with_intercepts": structures.LabelChain(intercept=True)}


def restricted(D: Any, losses: Array, owners: Any, C: float) -> Program:
    """Row r of D is Psi(x_i, y_i) - Psi(x_i, other) for one wrong output, and row r of `owners` marks its i."""
    w, xi = cp.Variable(D.shape[1], name="w"), cp.Variable(owners.shape[1], name="xi")
    return Program(
        minimize=cp.sum_squares(w) / 2 + C * cp.sum(xi),
        subject_to={"margin": D @ w >= losses - owners @ xi, "slack": xi >= 0},
    )


def restricted_dual(D: Any, losses: Array, owners: Any, C: float) -> Program:
    alpha = cp.Variable(len(losses), name="alpha")
    return Program(
        maximize=losses @ alpha - cp.sum_squares(D.T @ alpha) / 2,
        subject_to={"lower": alpha >= 0, "budget": owners.T @ alpha <= C},
    )


def cutting_planes(
    program: Callable[..., Program], X: Any, y: Array, structure: Any, C: float, stop_tol: float, max_iter: int
) -> Stages:
    """Add each example's most violated output and solve again, until none exceeds its slack by stop_tol."""
    structure = CHAINS.get(structure, structure) if isinstance(structure, str) else structure
    require(
        isinstance(structure, structures.Structure),
        f"structure={structure!r} is not valid: it must be {' or '.join(map(repr, CHAINS))}, or an object with the "
        "methods features, loss, best and most_violated.",
    )
    truths = joint_features(structure, X, y)
    require(not any(structure.loss(output, output) for output in y), "structure.loss(y, y) must be 0 for every y.")
    w, xi, cuts = np.zeros(truths.shape[1]), np.zeros(len(y)), []
    last: list[Solution] = []
    for rounds in range(max_iter + 1):
        others = [structure.most_violated(w, x, output) for x, output in zip(X, y, strict=True)]
        D = truths - joint_features(structure, X, others)
        losses = np.array([structure.loss(*pair) for pair in zip(y, others, strict=True)], dtype=float)
        new = np.flatnonzero(losses - D @ w - xi > number(stop_tol))
        if not len(new) or rounds == max_iter:
            break
        cuts.append((D[new], losses[new], sp.eye_array(len(y), format="csr")[new]))
        rows, costs, owners = zip(*cuts, strict=True)
        solution = yield program(sp.vstack(rows), np.concatenate(costs), sp.vstack(owners), C)
        if last and solution.timed_out:
            break
        last, w, xi = [solution], solution.diagnostics.variables["w"], solution.diagnostics.variables["xi"]
    bound = w @ w / 2 + number(C) * np.maximum(losses - D @ w, 0).sum()
    attributes = {"coef": w, "n_iter": rounds, "upper_bound": bound}
    return Outcome(rules.search(structure, w), last, optimal=not len(new), attributes=attributes)


def joint_features(structure: Any, X: Any, outputs: Any) -> Any:
    """A sparse row Psi(x, y) for each pair."""
    rows = [
        sp.coo_array(np.atleast_2d(structure.features(*pair)), dtype=float) for pair in zip(X, outputs, strict=True)
    ]
    shapes = sorted({row.shape for row in rows})
    require(
        len(shapes) == shapes[0][0] == 1,
        f"structure.features must give flat vectors of one length, but gave the shapes {shapes[:3]}.",
    )
    return sp.vstack(rows, format="csr")


@structured_predictor(
    linear=True,
    source="Tsochantaridis, Joachims, Hofmann and Altun (2005)",
    cone="QP",
    standing="Reconstructed from the textbook form, with margin rescaling. The paper's C is n times ours.",
    example=lambda rng, X, y: {
        "y": (X[:, [0, -1]] @ [[1, 1, 0], [0, 1, 1]] > rng.normal(size=(len(X), 3))).astype(int)
    },
)
def structured_svm(
    space: Space,
    X: Points,
    y: Array,
    *,
    structure: Any = "chain",
    C: Positive = 1.0,
    stop_tol: Positive = 1e-3,
    max_iter: Count = 100,
) -> Stages:
    """Predict a whole output, such as a sequence of tags, as the one with the largest w.Psi(x, y).

    `structure` has the methods features, loss, best and most_violated of svmopt.structures.Structure. For rows of
    0/1 labels, "chain" and "chain_with_intercepts" are built in. X is a table, or a list of any inputs.

    The objective and its certificate are those of the outputs found so far. If the search is exact, the optimum over
    all outputs lies between that objective and `upper_bound_`, which differ by at most C n stop_tol.
    """
    return (yield from cutting_planes(restricted, X.array, y, structure, C, stop_tol, max_iter))


@structured_svm.dual
def structured_svm_dual(
    space: Space, X: Points, y: Array, *, structure: Any, C: float, stop_tol: float, max_iter: int
) -> Stages:
    yield from cutting_planes(restricted_dual, X.array, y, structure, C, stop_tol, max_iter)
