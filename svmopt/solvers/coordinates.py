"""Dual coordinate descent, for a linear kernel on wide or sparse data. A sweep costs one pass over the non-zeros.

The equalities enter through an augmented Lagrangian whose multipliers move after every sweep, so that the intercept
is truly free.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from svmopt.arrays import Array
from svmopt.jit import vectorised
from svmopt.solvers.box import Answer, BoxQP, Stuck
from svmopt.solvers.clock import Clock


def descend(qp: BoxQP, tol: float, clock: Clock) -> Iterator[Answer]:
    """Needs no groups. Gives up, for decomposition to take over, once it has cost what that would."""
    G = sp.csr_array(qp.features([term.gram.features() for term in qp.terms]))
    rows = (G.data, G.indices.astype(np.uint32), G.indptr.astype(np.uint64))
    squares = sp.csr_array((G.data**2, G.indices, G.indptr), shape=G.shape) @ np.ones(G.shape[1])
    a, shifts = qp.start(), np.zeros(len(qp.E))
    stiffness = 0.1 * (squares.mean() or 1.0) / np.maximum((qp.E**2).max(axis=1), 1e-300)
    E = np.ascontiguousarray(qp.E.T)
    curvatures = np.maximum(squares + qp.D + E**2 @ stiffness, 1e-300)
    enough, budget = 1e-3 * (abs(qp.p).mean() or abs(G @ (a @ G)).mean()), 300 * qp.size + 2_000_000
    for stage in range(20):
        weights, missed = -(a @ G), qp.E @ a - qp.e
        box = (qp.p, qp.D, qp.lower, qp.upper, curvatures)
        budget -= _sweeps(*rows, E, *box, stiffness, a, weights, shifts, missed, enough, min(budget, 2 * 10**7))
        a = qp.restore_equalities(a)
        gradient = qp.gradient(a)
        absolute = qp.gap(a, qp.reduced(a, gradient, shifts))
        gap = clock.report("coordinate descent", stage, qp.dual_value(a, gradient, shifts), absolute)
        if gap <= tol or clock.expired:
            yield Answer(a.copy(), shifts.copy())
        if budget <= 0 or not np.isfinite(gap):
            break
        enough *= np.clip(0.5 * tol / gap, 1e-4, 0.3) if gap > tol else 0.1
    raise Stuck("converges too slowly on this problem")


@vectorised
def _sweeps(
    values: Array,
    indices: Array,
    starts: Array,
    E: Array,
    p: Array,
    D: Array,
    lower: Array,
    upper: Array,
    curvatures: Array,
    stiffness: Array,
    a: Array,
    weights: Array,
    shifts: Array,
    missed: Array,
    enough: float,
    most_visits: int,
) -> int:
    """Sweep in random order, shrinking, until no violation exceeds `enough`. Updates the last four arrays in place."""
    order, size, visits, margin, seed = np.arange(len(a)), len(a), 0, np.inf, np.uint64(88172645463325252)
    goal = np.inf
    while visits < most_visits:
        for k in range(size - 1, 0, -1):
            seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64((seed >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32))
            order[k], order[other] = order[other], order[k]
        worst, kept, was_whole = 0.0, 0, size == len(a)
        for k in range(size):
            i = order[k]
            g = p[i] + D[i] * a[i]
            for entry in range(starts[i], starts[i + 1]):
                g -= values[entry] * weights[indices[entry]]
            for row in range(len(shifts)):
                g -= E[i, row] * (shifts[row] - stiffness[row] * missed[row])
            new = min(max(a[i] - g / curvatures[i], lower[i]), upper[i])
            move = new - a[i]
            if move != 0:
                worst, a[i] = max(worst, abs(g)), new
                for entry in range(starts[i], starts[i + 1]):
                    weights[indices[entry]] -= move * values[entry]
                for row in range(len(shifts)):
                    missed[row] += move * E[i, row]
            if move != 0 or abs(g) <= margin:
                order[k], order[kept] = order[kept], i
                kept += 1
        visits += size
        for row in range(len(shifts)):
            shifts[row] -= stiffness[row] * missed[row]
            worst = max(worst, abs(stiffness[row] * missed[row]))
        if was_whole:
            if worst <= enough:
                break
            goal = max(enough, worst / 100)  # look at everything again before polishing the wrong set
        size, margin = len(a) if worst <= goal else kept, worst
    return visits
