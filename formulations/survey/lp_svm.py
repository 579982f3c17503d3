"""The p-norm support vector machine, for p < 1."""

from typing import Annotated

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmopt import Array, Count, Interval, Labels, Outcome, Points, Positive, Program, Space, Stages, classifier, number

from ..blocks import hinge


def lower_bound(X: Points, C: float, p: float) -> Array:
    """The least size of each weight that is not zero at a local optimum; infinite for a constant feature.

    There p |w_j|^(p - 1) = |sum of alpha_i y_i (x_ij - m_j)| for any m_j, and alpha <= C. The median is the best m_j.
    """
    x = X.array
    spread = abs(x).sum(axis=0) if sp.issparse(x) else abs(x - np.median(x, axis=0)).sum(axis=0)
    if sp.issparse(x):  # the median is zero but in the columns that are at least half full
        full = np.flatnonzero(2 * (x != 0).sum(axis=0) >= len(X))
        columns = x[:, full].toarray()
        spread[full] = abs(columns - np.median(columns, axis=0)).sum(axis=0)
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray((p / (C * spread)) ** (1 / (1 - p)))


@classifier(
    linear=True,
    source="Chen and Tian (2010); Tian et al. (2010); Bradley et al. (1998)",
    equations=range(105, 113),
    cone="LP",
    standing="Reconstructed from the survey's prose, in which (111) and (112) survive. The lower bound is our own.",
)
def lp_svm(
    space: Space,
    X: Points,
    y: Labels,
    *,
    C: Positive = 1.0,
    p: Annotated[float, Interval(gt=0, lt=1)] = 0.5,
    eps: Positive = 1e-6,
    max_iter: Count = 50,
) -> Stages:
    """Select fewer features than l1_svm, by the concave penalty sum |w_j|^p. Standardise the features first.

    A local method: it starts at l1_svm, and each further LP replaces the penalty by its tangent at |w| + eps.
    Every weight is zero or has |w_j| + eps >= `lower_bound_`. `objectives_` is the smoothed objective after each LP.
    """
    cost, power, smoothing = number(C), number(p), number(eps)
    slopes, w = np.ones(space.dimension), np.full(space.dimension, np.inf)
    objectives: list[float] = []
    for _ in range(max_iter):
        g = space.function()
        xi, margins = hinge(cp.multiply(y, g(X)))
        step = yield Program(minimize=slopes @ cp.abs(g.weights) + C * cp.sum(xi), subject_to=margins)
        if step.timed_out and objectives:
            break
        f, solution = g, step
        previous, w, loss = w, np.abs(np.asarray(solution[f.weights])), cost * np.asarray(solution[xi]).sum()
        objectives.append(((w + smoothing) ** power).sum() + loss)
        if abs(w - previous).max() <= 1e-7 * w.max():
            break
        slopes = power * (w + smoothing) ** (power - 1)

    # An interior-point solver leaves dust for zeros, and the power would magnify it.
    kept = w > 1e-7 * w.max()
    plane = f if kept[w > 0].all() else space.plane(kept * solution[f.weights], solution[f].intercept)
    attributes = {"lower_bound": lower_bound(X, cost, power), "objectives": np.array(objectives)}
    objective = (w[kept] ** power).sum() + loss
    return Outcome(plane, [solution], False, objective, attributes | {"n_iter": len(objectives)})
