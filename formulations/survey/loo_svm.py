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


def price(Q0: Array) -> float:
    """Nothing, unless some point is all but out of its class's reach: alpha would then grow past double precision."""
    support = Q0.max(axis=1)
    return 1e-6 * bool(((support > 0) & (support < 1e-9)).any())


@classifier(
    source="Weston (1999)",
    equations=range(113, 117),
    cone="LP",
    standing="Reconstructed from the survey's prose. What its (116) holds is a guess.",
)
def loo_svm(space: Space, X: Points, y: Labels) -> Stages:
    """Minimise a bound on the leave-one-out error: each point must be classified by the others.

    It has no parameter but the kernel, and no intercept. Of the optimal alpha, that whose largest influences on other
    points sum to least is returned. If the kernel is so narrow that a point's best support is under 1e-9 of its
    supporter's largest influence, the paper's alpha is beyond double precision. The objective then gains that sum
    times `price_`, which is 1e-6, and otherwise 0. A kernel that is nearly so narrow may not certify.
    """
    Q0, sizes = influence(space, X, y)
    alpha = cp.Variable(len(y), name="alpha")
    xi, margins = hinge(Q0 @ alpha)
    rate = price(Q0)
    cost = cp.sum(xi) + rate * cp.sum(alpha) if rate else cp.sum(xi)
    best = yield Program(name="bound", minimize=cost, subject_to={**margins, "sign": alpha >= 0})
    values = np.maximum(best[alpha], 0)
    used = (values > 0) | (best.multipliers["sign"] < 1e-7)  # every other alpha is zero at every optimum
    is_unique = used.sum() <= (abs(best.multipliers["margin"] - 0.5) < 0.5 - 1e-7).sum()  # those margins are all 1
    # Past 1e6, rounding blurs the optimal set.
    if best.diagnostics.certified and not is_unique and not rate and 0 < values.max() < 1e6:
        alpha = cp.Variable(int(used.sum()), name="alpha")
        xi, margins = hinge(Q0[:, used] @ alpha)
        constraints = {**margins, "sign": alpha >= 0, "optimal": cp.sum(xi) <= best.objective}
        least = yield Program(name="least sum", minimize=cp.sum(alpha), subject_to=constraints)
        values[used] = np.maximum(least[alpha], 0)
    return Outcome(space.fixed(X, y * values / sizes), [best], attributes={"price": rate})


@loo_svm.dual
def loo_svm_dual(space: Space, X: Points, y: Labels) -> Stages:
    Q0, _ = influence(space, X, y)
    lam = cp.Variable(len(y), name="lambda")
    limits = {"alpha": Q0.T @ lam <= price(Q0), "lower": lam >= 0, "upper": lam <= 1}
    yield Program(maximize=cp.sum(lam), subject_to=limits)
