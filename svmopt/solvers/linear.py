"""The box QP of a linear kernel with few features: an interior-point method on the rows near the margin.

A quarter of the rows gives a rough model. Variables that it puts firmly on a bound are merged into one, and the rest
are solved exactly. Any that turn out to be on the wrong bound are put back, until none is.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmopt.arrays import Array
from svmopt.kernels import Linear, rows_of
from svmopt.solvers.box import Answer, BoxQP, KernelTerm
from svmopt.solvers.clock import Clock
from svmopt.solvers.finishing import finish
from svmopt.solvers.interior import interior_point
from svmopt.solvers.systems import LowRank


def solve_linear(qp: BoxQP, tol: float, clock: Clock) -> Iterator[Answer]:
    yield _screened(qp, min(tol / 10, 1e-7), clock, exact=True)
    yield _solve_part(qp, np.ones(qp.size, bool), np.zeros(qp.size), 1e-15, clock, exact=True)
    yield _solve_part(qp, np.ones(qp.size, bool), np.zeros(qp.size), 1e-15, clock, exact=False)


def _screened(qp: BoxQP, tol: float, clock: Clock, exact: bool) -> Answer:
    width = sum(term.gram.features().shape[1] for term in qp.terms)
    keep = int(max(20 * width, 4 * np.sqrt(qp.size * width), 500))
    mergeable = (qp.lower <= 0) & (qp.upper >= 0) & (np.isfinite(qp.lower) | np.isfinite(qp.upper))
    if mergeable.sum() <= 2 * keep or qp.has_groups:
        return _solve_part(qp, np.ones(qp.size, bool), np.zeros(qp.size), tol, clock, exact)

    reduced = _pull_at_zero(qp, _screened(_sample(qp), 1e-3, clock, exact=False))
    held = np.where(reduced > 0, qp.lower, qp.upper)
    can_hold = mergeable & np.isfinite(held)
    held, side = np.where(can_hold, held, 0.0), np.sign(reduced)
    firmness = np.where(can_hold, side * (reduced + qp.D * held), 0.0)
    unsure = int(np.count_nonzero(firmness <= 0))
    count = min(unsure + keep, qp.size - 1)
    near = firmness <= np.partition(firmness, count)[count]
    while True:
        answer = _solve_part(qp, near, held * ~near, tol, clock, exact)
        firmness = side * (_pull_at_zero(qp, answer) + qp.D * held)
        crossed = ~near & (firmness < 0)
        if np.count_nonzero(crossed) <= (0 if exact else keep / 50) or clock.expired:
            return answer
        # A badly wrong model crosses too many to learn from: those nearest their turn matter most.
        near |= (
            crossed if crossed.sum() <= keep else abs(firmness) <= np.quantile(abs(firmness), min(2 * near.mean(), 1))
        )


def _sample(qp: BoxQP) -> BoxQP:
    """A quarter of the points' variables at four times the weight, and all those that belong to no point."""
    has_points = np.any([np.diff(term.S.indptr) for term in qp.terms], axis=0)
    drawn = np.random.default_rng(0).random(qp.size) < 0.25
    rows = np.flatnonzero(drawn | ~has_points)
    part, weight = qp.subset(rows), np.where(has_points[rows], 4.0, 1.0)
    return replace(part, lower=part.lower * weight, upper=part.upper * weight, D=part.D / weight)


def _pull_at_zero(qp: BoxQP, answer: Answer) -> Array:
    zero = np.zeros(qp.size)
    return qp.reduced(zero, qp.gradient(zero, answer.weights), answer.shifts)


def _solve_part(qp: BoxQP, near: Array, held: Array, tol: float, clock: Clock, exact: bool) -> Answer:
    """Solve for the near variables, and for one that scales all of `held` from zero up to its full size."""
    part = qp if near.all() else qp.subset(np.flatnonzero(near))
    G = part.features([rows_of(term.gram.features(), term.points) for term in part.terms])
    if total := abs(held).sum():
        mean = held / total
        row = np.hstack([-np.sqrt(t.curvature) * t.expansion(mean) @ t.gram.features() for t in qp.terms])
        G = sp.vstack([G, sp.csr_array(row[None])], format="csr") if sp.issparse(G) else np.vstack([G, row])
        p, D, lower, upper = np.array([[qp.p @ mean], [qp.D @ mean**2], [0.0], [total]])
        part = replace(part, terms=[]).extended(p, D, lower, upper, qp.E @ mean[:, None])
    rows = np.arange(part.size)
    part = replace(part, terms=[KernelTerm(Linear().gram(G, rows), sp.eye_array(part.size, format="csr"), rows, 1.0)])

    inside = interior_point(part, LowRank(part, G), tol, clock)
    answer = Answer(inside.a, inside.shifts, [inside.weights])
    answer = (finish(part, answer) if exact and not clock.expired else None) or answer
    assert answer.weights is not None
    a = held * (answer.a[-1] / total) if total else held.copy()
    a[near] = answer.a[: np.count_nonzero(near)]
    weights = np.split(answer.weights[0], np.cumsum([term.gram.features().shape[1] for term in qp.terms])[:-1])
    return Answer(a, answer.shifts, [w / np.sqrt(term.curvature) for w, term in zip(weights, qp.terms, strict=True)])
