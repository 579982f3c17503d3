"""Which variables of a box QP are worth solving for next, and which can be set aside."""

import numpy as np

from svmopt.arrays import Array
from svmopt.jit import compiled, reinterpret, vectorised
from svmopt.solvers.box import BoxQP

BLOCK = 768


def may_move(qp: BoxQP, a: Array, reduced: Array, margin: float) -> Array:
    """The variables that are not pressed against a bound by more than `margin`."""
    stuck = ((a == qp.lower) & (reduced > margin)) | ((a == qp.upper) & (reduced < -margin)) | (qp.lower == qp.upper)
    if qp.has_groups:
        stuck |= (np.bincount(qp.group + 1, ~stuck) < 2)[qp.group + 1] & (qp.group >= 0)
    return np.flatnonzero(~stuck)


def working_set(qp: BoxQP, a: Array, reduced: Array, classes: Array, ages: Array, number: int) -> Array:
    """The keenest to rise and to fall in each class, and, against zigzagging, the last round's free newcomers."""
    kinds, size = int(classes.max()) + 1, min(BLOCK, 2 * qp.size // 3)
    chosen = _choose(a, reduced, qp.lower, qp.upper, qp.group, classes, kinds, ages, number, size)
    if qp.has_groups:
        touched = np.bincount(qp.group + 1, chosen)[qp.group + 1] > 0
        partners = np.flatnonzero(touched & (qp.group >= 0) & ((a > 0) | (reduced == 0)) & ~chosen)
        chosen[partners[: 4 * BLOCK]] = True
    return np.flatnonzero(chosen)


@compiled
def _choose(
    a: Array,
    reduced: Array,
    lower: Array,
    upper: Array,
    group: Array,
    classes: Array,
    kinds: int,
    ages: Array,
    number: int,
    size: int,
) -> Array:
    chosen, kept = np.zeros(len(a), np.bool_), 0
    for i in range(len(a)):
        if number > 0 and ages[i] == number - 1 and lower[i] < a[i] < upper[i] and kept < size // 3:
            chosen[i] = True
            kept += 1
    # One min-heap per class and direction; a class too small to fill its heap gives up the room to the others.
    buckets = 2 * min(kinds, 32)
    counts = np.zeros(buckets, np.int64)
    for i in range(len(a)):
        counts[2 * (classes[i] % 32)] += a[i] < upper[i] and group[i] < 0
        counts[2 * (classes[i] % 32) + 1] += a[i] > lower[i]
    wanted = (2 * size // 3) // (2 if group.max() >= 0 else 1)
    quota = max(wanted // max((counts > wanted // buckets).sum(), 1), 1)
    scores, members = np.full((buckets, quota), -np.inf), np.full((buckets, quota), -1)
    for i in range(len(a)):
        bucket = 2 * (classes[i] % 32)
        if a[i] < upper[i] and group[i] < 0 and -reduced[i] > scores[bucket, 0]:
            _replace_least(scores[bucket], members[bucket], -reduced[i], i)
        if a[i] > lower[i] and reduced[i] > scores[bucket + 1, 0]:
            _replace_least(scores[bucket + 1], members[bucket + 1], reduced[i], i)
    for i in members.ravel():
        if i >= 0:
            chosen[i], ages[i] = True, number
    return chosen


@compiled
def _replace_least(scores: Array, members: Array, score: float, member: int) -> None:
    at = 0
    while 2 * at + 1 < len(scores):
        child = 2 * at + 1
        if child + 1 < len(scores) and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        scores[at], members[at] = scores[child], members[child]
        at = child
    scores[at], members[at] = score, member


@vectorised
def violations(a: Array, reduced: Array, lower: Array, upper: Array) -> tuple[float, float]:
    """The strongest pull on a variable that can follow it, and the mean pull."""
    worst, total = 0, 0.0
    for i in range(len(a)):
        total += abs(reduced[i])
        follows = ((a[i] > lower[i]) & (reduced[i] > 0)) | ((a[i] < upper[i]) & (reduced[i] < 0))
        worst = max(worst, reinterpret(abs(reduced[i]) * follows))  # as integers, whose maximum vectorises
    return reinterpret(worst), total / max(len(a), 1)
