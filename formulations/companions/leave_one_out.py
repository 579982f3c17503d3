"""Exact leave-one-out for least-squares machines, without refitting."""

import numpy as np
import scipy.linalg

from svmopt import (
    Array,
    Count,
    Labels,
    Outcome,
    PerRow,
    Points,
    Positive,
    Program,
    Space,
    Stages,
    Targets,
    classifier,
    dense,
    number,
    problem,
    regressor,
    require,
    require_memory,
)

from .ls_svr import least_squares, least_squares_dual

SOURCE = "Cawley and Talbot (2004)"
STANDING = "Reconstructed: the textbook formula. Confirmed numerically against refitting without each row."


def held_out_residuals(space: Space, X: Points, y: Targets, Cs: Array) -> Array:
    """y_i less the prediction of the fit without row i, a column for each C, from one factorisation.

    The multipliers are alpha = Q y, and the residual is alpha_i / Q_ii. The free intercept makes Q the inverse of
    K + I / C among the vectors that sum to zero.
    """
    n = len(y)
    require(n > 1, "Leave-one-out needs at least two rows, and X has only 1 sample.")
    few_features = (space.is_linear or space.rank is not None) and space.dimension < n - 1
    width = space.dimension if few_features else n
    require_memory(40 * n * (width + len(Cs)), f"Leave-one-out on {n:,} rows", "Use fewer rows, or rank=500.")
    y = y - y.mean()
    if few_features:  # Q / C is the identity less the hat matrix
        F = dense(space.factor(X))
        U, s, _ = np.linalg.svd(F - F.mean(axis=0), full_matrices=False)
        kept = s[:, None] ** 2 / (s[:, None] ** 2 + 1 / Cs)
        return np.asarray((y[:, None] - U @ (kept * (y @ U)[:, None])) / (1 - 1 / n - U**2 @ kept))
    K = space.gram(X)
    if len(Cs) == 1 and Cs[0] * np.trace(K) < 1e9:  # one well-conditioned C needs only a Cholesky factor
        L, failed = scipy.linalg.lapack.dpotrf(K + np.eye(n) / Cs[0], lower=True, overwrite_a=True)
        if not failed:
            root = scipy.linalg.lapack.dtrtri(L, lower=True, overwrite_c=True)[0]
            ones = root.sum(axis=1)
            root -= np.outer(ones, ones @ root / (ones @ ones))  # now Q = root' root
            return np.asarray(root @ y @ root / (root**2).sum(axis=0))[:, None]
    K = K - K.mean(axis=0)
    # Lifting the constant vector's eigenvalue keeps it apart from the other zeros, so that it can be dropped.
    K += 2 * np.trace(K) / n + 1 - K.mean(axis=1, keepdims=True)
    eigenvalues, U = np.linalg.eigh(K)
    inverses, U = 1 / (np.maximum(eigenvalues[:-1, None], 0) + 1 / Cs), U[:, :-1]
    return np.asarray(U @ (inverses * (y @ U)[:, None]) / (U**2 @ inverses))


@problem(source=SOURCE, cone="QP", standing=STANDING)
def ls_svm_loo(space: Space, X: Points, y: PerRow, *, C: Positive = 1.0) -> Stages:
    """Fit ls_svr, and give each row's error as it would be had the row been left out.

    `residuals` are those errors and `press` is the sum of their squares. If y holds only -1 and +1, `margins` are
    the held-out margins of ls_svm, and `errors` counts those that are not positive.
    """
    require(
        y.ndim == 1 and y.dtype.kind in "fiu", "y must hold one number for each row. Code two classes as -1 and +1."
    )
    y = y.astype(float)
    residuals = held_out_residuals(space, X, y, np.array([number(C)]))[:, 0]
    yield least_squares(space.function(), X, y, C)
    found = {"residuals": residuals, "press": float(residuals @ residuals)}
    if np.isin(y, (-1, 1)).all():
        found |= {"margins": 1 - y * residuals, "errors": int((y * residuals >= 1).sum())}
    return Outcome(attributes=found)


@ls_svm_loo.dual
def ls_svm_loo_dual(space: Space, X: Points, y: PerRow, *, C: float) -> Program:
    return least_squares_dual(space, X, y.astype(float), C)


def search(space: Space, X: Points, y: Targets, C_min: float, C_max: float, steps: int) -> dict[str, Array]:
    require(C_min <= C_max, f"C_min={C_min:g} is above C_max={C_max:g}. Swap them.")
    Cs = np.geomspace(number(C_min), number(C_max), steps)
    residuals = held_out_residuals(space, X, y, Cs)
    press = (residuals**2).sum(axis=0)
    return {"C": Cs[press.argmin()], "Cs": Cs, "press": press, "loo_residuals": residuals[:, press.argmin()].copy()}


def tuned(space: Space, X: Points, y: Targets, C_min: float, C_max: float, steps: int) -> Stages:
    found, f = search(space, X, y, C_min, C_max, steps), space.function()
    yield least_squares(f, X, y, float(found["C"]))
    return Outcome(f, attributes=found)


@regressor(source=SOURCE, cone="QP", standing=STANDING)
def tuned_ls_svr(
    space: Space, X: Points, y: Targets, *, C_min: Positive = 1e-3, C_max: Positive = 1e4, steps: Count = 29
) -> Stages:
    """ls_svr at the C with the least squared leave-one-out error. One eigendecomposition serves every C.

    `Cs_` holds the `steps` values tried, evenly spaced in the logarithm; `press_` their errors; `C_` the best; and
    `loo_residuals_` its residuals.
    """
    return tuned(space, X, y, C_min, C_max, steps)


@classifier(source=SOURCE, cone="QP", standing=STANDING)
def tuned_ls_svm(
    space: Space, X: Points, y: Labels, *, C_min: Positive = 1e-3, C_max: Positive = 1e4, steps: Count = 29
) -> Stages:
    """ls_svm at the C with the least squared leave-one-out error. Its parameters and attributes are tuned_ls_svr's."""
    return tuned(space, X, y, C_min, C_max, steps)


@tuned_ls_svr.dual
@tuned_ls_svm.dual
def tuned_dual(space: Space, X: Points, y: Targets, *, C_min: float, C_max: float, steps: int) -> Program:
    return least_squares_dual(space, X, y, float(search(space, X, y, C_min, C_max, steps)["C"]))
