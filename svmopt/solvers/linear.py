"""The box QP of a linear kernel with few features: an interior-point method whose steps cost rows x features^2."""

from collections.abc import Iterator

import numpy as np

from svmopt.solvers.box import Answer, BoxQP
from svmopt.solvers.clock import Clock
from svmopt.solvers.finishing import finish
from svmopt.solvers.interior import interior_point
from svmopt.solvers.systems import LowRank


def solve_linear(qp: BoxQP, tol: float, clock: Clock) -> Iterator[Answer]:
    for target in (min(tol / 100, 1e-8), 1e-15):
        near = _solve_all(qp, target, clock)
        if not clock.expired and (exact := finish(qp, near)):
            yield exact
        if target == 1e-15 or clock.expired:
            yield near
            return


def _solve_all(qp: BoxQP, tol: float, clock: Clock) -> Answer:
    parts = [term.gram.features()[term.points] for term in qp.terms]
    inside = interior_point(qp, LowRank(qp, qp.features(parts)), tol, clock)
    weights = np.split(inside.weights, np.cumsum([part.shape[1] for part in parts])[:-1])
    return Answer(inside.a, inside.shifts, [w / np.sqrt(t.curvature) for w, t in zip(weights, qp.terms, strict=True)])
