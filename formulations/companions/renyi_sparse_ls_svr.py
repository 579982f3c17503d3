"""A sparse least-squares regressor, on a working set grown by Rényi entropy."""

import itertools
from collections.abc import Iterator

import numpy as np

from svmopt import (
    Array,
    Count,
    NonNegative,
    Outcome,
    Points,
    Positive,
    Program,
    Space,
    Stages,
    Targets,
    number,
    regressor,
    require_memory,
)

from .ls_svr import DISSERTATION, least_squares, least_squares_dual


def by_entropy(space: Space, X: Points) -> Iterator[tuple[int, Array]]:
    """Each row with its column of K: the most central first, then whichever makes -log(mean of K_SS) largest."""
    diagonal = space.diagonal(X)
    crowding = diagonal - diagonal.min()  # what a row would add to the sum of K_SS, less a constant
    row = int(space.operator(X).times(np.ones(len(X))).argmax())
    for _ in range(len(X)):
        column = space.gram(X, X[row])[:, 0]
        yield row, column
        crowding += 2 * column
        crowding[row] = np.inf
        row = int(crowding.argmin())


def growing_fits(columns: Iterator[tuple[int, Array]], y: Targets, C: float) -> Iterator[tuple[int, Array]]:
    """Each row with the predictions, at every point, of ls_svr on the rows so far.

    A step borders the Cholesky factor L of K_SS + I / C, which is stabler than bordering its inverse.
    """
    V = np.empty((0, len(y)))  # inv(L) K_SX
    missed = np.stack([y - y.mean(), np.ones(len(y))])  # what fits with no intercept leave of y, and of a constant
    products = np.zeros(2)  # those two against the constant, under inv(K_SS + I / C)
    for size, (row, column) in enumerate(columns):
        if size == len(V):
            advice = "Lower max_size, or raise stop_tol."
            require_memory(32 * (size + 16) * len(y), f"A working set of {size:,} among {len(y):,} rows", advice)
            V = np.vstack([V, np.empty((size + 16, len(y)))])
        new = column - V[:size, row] @ V[:size]
        pivot = np.sqrt(max(new[row], 0.0) + 1 / C)
        V[size], step = new / pivot, missed[:, row] / pivot
        missed -= np.outer(step, V[size])
        products += step * step[1]
        intercept = products[0] / products[1]
        yield row, y - (missed[0] - intercept * missed[1])


def working_set(
    space: Space, X: Points, y: Targets, C: float, stop_tol: float, patience: int, max_size: int | None
) -> Array:
    rows, kept, least, gain = [], 0, np.inf, number(stop_tol) * y.var()
    for row, predictions in itertools.islice(growing_fits(by_entropy(space, X), y, number(C)), max_size):
        rows.append(row)
        error = np.mean((y - predictions) ** 2)
        if error < least - gain:
            kept, least = len(rows), error
        elif len(rows) - kept >= patience:
            break
    return np.array(rows[:kept])


@regressor(
    source=DISSERTATION,
    cone="QP",
    standing="The entropy agrees with LS-SVMlab. Reconstructed: the loop and its stopping rule are our reading.",
)
def renyi_sparse_ls_svr(
    space: Space,
    X: Points,
    y: Targets,
    *,
    C: Positive = 100.0,
    stop_tol: NonNegative = 1e-3,
    patience: Count = 10,
    max_size: Count | None = None,
) -> Stages:
    """Fit ls_svr to a few well-spread rows, `working_set_`, and ignore the rest. It is meant for the RBF kernel.

    The set grows until `patience` additions in a row fail to lower the mean squared error on all rows by stop_tol
    times the variance of y. Entropy favours outliers, and the rows left out do not average the noise away, so this
    suits smooth targets with little noise. For noisy ones, use ls_svr with `rank`.
    """
    S, f = working_set(space, X, y, C, stop_tol, patience, max_size), space.function()
    yield least_squares(f, X[S], y[S], C)
    return Outcome(f, optimal=False, attributes={"working_set": X[S].ids})


@renyi_sparse_ls_svr.dual
def renyi_sparse_ls_svr_dual(
    space: Space, X: Points, y: Targets, *, C: float, stop_tol: float, patience: int, max_size: int | None
) -> Program:
    S = working_set(space, X, y, C, stop_tol, patience, max_size)
    return least_squares_dual(space, X[S], y[S], C)
