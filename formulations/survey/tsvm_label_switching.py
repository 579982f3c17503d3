"""The transductive machine, by Joachims's local search."""

from typing import Annotated, Literal

import numpy as np

from svmopt import Array, Count, Interval, Labels, Outcome, Points, Positive, Space, Stages, classifier, number

from ..blocks import soft_margin
from ..transduction import label_by_rank, pooled, positives_among


def exchangeable(z: Labels, scores: Array) -> Array:
    """Pairs of opposite labels whose exchange lowers the objective, a row each, those with most slack first."""
    slack = 1 - z * scores
    sides = [np.flatnonzero(side)[np.argsort(-slack[side], kind="stable")] for side in (z > 0, z < 0)]
    pairs = np.column_stack([side[: min(map(len, sides))] for side in sides])
    return np.asarray(pairs[(slack[pairs] > 1e-6).all(axis=1) & (slack[pairs].sum(axis=1) > 2 + 1e-6)])


@classifier(
    source="Joachims (1999)",
    equations=range(53, 59),
    cone="QP",
    standing="The start, exchanges and doubling agree with a public implementation; the first costs are unchecked.",
)
def tsvm_label_switching(
    space: Space,
    X: Points,
    y: Labels,
    X_unlabeled: Points | None = None,
    *,
    C: Positive = 1.0,
    C_star: Positive | None = None,
    n_pos: Annotated[int, Interval(ge=0)] | Literal["auto"] = "auto",
    switches: Count | None = 1,
    max_iter: Count = 1000,
) -> Stages:
    """Label the unlabelled points by the supervised machine, then exchange labels while their cost rises to C_star.

    A local method, for the problem of tsvm_exact. The labels are `transduction_`. `switches` pairs are exchanged
    between fits; None takes all that qualify, which is much faster on large sets. max_iter limits the fits at one cost.
    """
    everything, q = pooled(X, X_unlabeled)
    n, U, final = len(y), everything[len(y) :], number(C if C_star is None else C_star)
    positives = positives_among(q, y, n_pos)
    program = soft_margin(space, X, y, C * np.ones(n))
    solution = yield program
    z, fits = label_by_rank(solution[program.predict](U), positives) if q else np.zeros(0), 1

    plus, minus = (1e-5 * positives / (q - positives), 1e-5) if positives and positives < q else (final, final)
    while q:
        for remaining in reversed(range(max_iter)):
            costs = np.concatenate([np.full(n, number(C)), np.minimum(np.where(z > 0, plus, minus), final)])
            trial = soft_margin(space, everything, np.concatenate([y, z]), costs)
            if (step := (yield trial)).timed_out:
                return Outcome(program.predict, [solution], False, attributes={"transduction": z, "n_iter": fits})
            program, solution, fits = trial, step, fits + 1
            pairs = exchangeable(z, solution[program.predict](U))
            if not (len(pairs) and remaining):
                break
            z[pairs[:switches]] *= -1
        if min(plus, minus) >= final:
            break
        plus, minus = 2 * plus, 2 * minus
    return Outcome(program.predict, [solution], optimal=q == 0, attributes={"transduction": z, "n_iter": fits})
