"""The leave-one-out support vector machine."""

import cvxpy as cp
import numpy as np

from svmopt import Array, Labels, Outcome, Points, Program, Space, Stages, classifier, require_memory

from ..blocks import hinge


def influence(space: Space, X: Points, y: Labels) -> tuple[Array, Array]:
    """Q0, which is y_i y_j K_ij with a zero diagonal so that no point votes for itself; and its columns' sizes.

    Each column is divided by its size, since a narrow kernel's entries would pass for zeros in a solver.
    """
    n = len(y)
    require_memory(400 * n**2, f"A dense linear program on {n:,} rows", "Use a sample of the rows, or c_svm.")
    Q0 = np.outer(y, y) * space.gram(X) * (1 - np.eye(n))
    sizes = np.maximum(abs(Q0).max(axis=0), 1e-100)
    return Q0 / sizes, sizes


@classifier(
    source="Weston (1999)",
    equations=range(113, 117),
    cone="LP",
    standing="Reconstructed from the survey's prose. What its (116) holds is a guess.",
)
def loo_svm(space: Space, X: Points, y: Labels) -> Stages:
    """Minimise a bound on the leave-one-out error: each point must be classified by the others.

    It has no parameter but the kernel, and no intercept. Of the optimal alpha, that whose largest influences on other
    points sum to least is returned. Nothing limits alpha: a very narrow kernel makes it too large to certify.
    """
    Q0, sizes = influence(space, X, y)
    alpha = cp.Variable(len(y), name="alpha")
    xi, margins = hinge(Q0 @ alpha)
    constraints = {**margins, "sign": alpha >= 0}
    best = least = yield Program(name="bound", minimize=cp.sum(xi), subject_to=constraints)
    if best.diagnostics.certified and best[alpha].max() < 1e6:  # beyond that, rounding blurs the optimal set
        optimal = cp.sum(xi) <= best.objective
        least = yield Program(name="least sum", minimize=cp.sum(alpha), subject_to={**constraints, "optimal": optimal})
    return Outcome(space.fixed(X, y * np.maximum(least[alpha], 0) / sizes), [best])


@loo_svm.dual
def loo_svm_dual(space: Space, X: Points, y: Labels) -> Stages:
    Q0, _ = influence(space, X, y)
    lam = cp.Variable(len(y), name="lambda")
    yield Program(maximize=cp.sum(lam), subject_to={"alpha": Q0.T @ lam <= 0, "lower": lam >= 0, "upper": lam <= 1})
