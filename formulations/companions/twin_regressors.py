"""Three twin regressors. Each averages two least-squares fits, one held under a limit and one over another."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svmopt import Expression, NonNegative, Points, Positive, Program, Space, Stages, Targets, regressor, require, rules

from ..twins import surfaces, with_ones


class Bound(NamedTuple):
    """Fit `target`, and pay C a unit for passing `limit`."""

    target: Expression
    limit: Expression
    C: float
    ridge: float


def between(space: Space, X: Points, lower: Bound, upper: Bound) -> Stages:
    if not space.is_linear:
        require(
            lower.ridge >= 1e-300, "ridge=0 lets a kernel surface pass through every point. Give it a value above 0."
        )
    space, functions = surfaces(space, X), []
    for name, side, (target, limit, C, ridge) in [("lower", +1, lower), ("upper", -1, upper)]:
        f, xi = space.function(name=name), cp.Variable(len(X), name="xi")
        yield Program(
            name=name,
            minimize=cp.sum_squares(target - f(X)) / 2 + ridge / 2 * (f.squared_norm + f.intercept**2) + C * cp.sum(xi),
            subject_to={"bound": side * (f(X) - limit) <= xi, "slack": xi >= 0},
        )
        functions.append(f)
    return rules.mean(*functions)


def between_dual(space: Space, X: Points, lower: Bound, upper: Bound) -> Stages:
    """z = inv(G'G + ridge I) G' (target - side alpha), by the singular values of G, so that ridge may be 0."""
    U, s, Vt = np.linalg.svd(with_ones(surfaces(space, X), X), full_matrices=False)
    U, s, Vt = (part[s > 1e-12 * s[0]] for part in (U.T, s, Vt))
    for side, (target, limit, C, ridge) in [(+1, lower), (-1, upper)]:
        alpha = cp.Variable(len(X), name="alpha")
        projected = U @ (target - side * alpha)
        explained = cp.sum_squares(cp.multiply(s / np.sqrt(s**2 + ridge), projected))
        z = Vt.T @ cp.multiply(s / (s**2 + ridge), projected)
        yield Program(
            maximize=target @ target / 2 - explained / 2 - side * (limit @ alpha),
            subject_to={"lower": alpha >= 0, "upper": alpha <= C},
            predict=z[:-1],
        )


@regressor(source="Peng (2010)", cone="QP", standing="Agrees with the R package manysvms. The ridge is in the primal.")
def twin_svr(
    space: Space,
    X: Points,
    y: Targets,
    *,
    C1: Positive = 1.0,
    C2: Positive = 1.0,
    epsilon1: NonNegative = 0.1,
    epsilon2: NonNegative = 0.1,
    ridge: NonNegative = 1.0,
) -> Stages:
    """Fit y - epsilon1 from below and y + epsilon2 from above, and average. Centre y: the ridge covers the intercept.

    With ridge = 0, an epsilon common to both sides changes no prediction, and otherwise it acts only through the
    ridge, so tuning it is wasted. Tune the ridge: the paper's tiny one makes a kernel surface follow the noise.
    """
    low, high = y - epsilon1, y + epsilon2
    return between(space, X, Bound(low, low, C1, ridge), Bound(high, high, C2, ridge))


@twin_svr.dual
def twin_svr_dual(
    space: Space, X: Points, y: Targets, *, C1: float, C2: float, epsilon1: float, epsilon2: float, ridge: float
) -> Stages:
    low, high = y - epsilon1, y + epsilon2
    return between_dual(space, X, Bound(low, low, C1, ridge), Bound(high, high, C2, ridge))


@regressor(source="Shao, Zhang, Yang, Jing and Deng (2013)", cone="QP", standing="Agrees with the R package manysvms.")
def epsilon_twin_svr(
    space: Space,
    X: Points,
    y: Targets,
    *,
    C1: Positive = 1.0,
    C2: Positive = 1.0,
    C3: Positive = 1.0,
    C4: Positive = 1.0,
    epsilon1: NonNegative = 0.1,
    epsilon2: NonNegative = 0.1,
) -> Stages:
    """Fit y twice, held under y + epsilon1 and over y - epsilon2, and average.

    C1 and C3 are the lower function's cost and ridge, and C2 and C4 the upper's. Centre y: the ridge covers the
    intercept.
    """
    return between(space, X, Bound(y, y + epsilon1, C1, C3), Bound(y, y - epsilon2, C2, C4))


@epsilon_twin_svr.dual
def epsilon_twin_svr_dual(
    space: Space, X: Points, y: Targets, *, C1: float, C2: float, C3: float, C4: float, epsilon1: float, epsilon2: float
) -> Stages:
    return between_dual(space, X, Bound(y, y + epsilon1, C1, C3), Bound(y, y - epsilon2, C2, C4))


@regressor(
    source="Khemchandani, Goyal and Chandra (2016)",
    cone="QP",
    standing="Reconstructed: our reading, derived from twin_svm. The authors' model and names may differ.",
)
def twsvr(
    space: Space,
    X: Points,
    y: Targets,
    *,
    C1: Positive = 1.0,
    C2: Positive = 1.0,
    epsilon: NonNegative = 0.1,
    delta1: NonNegative = 0.1,
    delta2: NonNegative = 0.1,
    ridge: NonNegative = 1.0,
) -> Stages:
    """Separate the points moved down by epsilon from those moved up, as twin_svm would, and average its two planes.

    Each delta is the margin that a plane keeps from the far copy. With ridge = 0 only 2 epsilon - delta changes a
    prediction, so tune one of them. Centre y: the ridge covers the intercept.
    """
    low, high = y - epsilon, y + epsilon
    return between(space, X, Bound(low, high - delta1, C1, ridge), Bound(high, low + delta2, C2, ridge))


@twsvr.dual
def twsvr_dual(
    space: Space,
    X: Points,
    y: Targets,
    *,
    C1: float,
    C2: float,
    epsilon: float,
    delta1: float,
    delta2: float,
    ridge: float,
) -> Stages:
    low, high = y - epsilon, y + epsilon
    return between_dual(space, X, Bound(low, high - delta1, C1, ridge), Bound(high, low + delta2, C2, ridge))
