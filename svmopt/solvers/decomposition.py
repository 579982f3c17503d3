"""Working-set decomposition for the box QP, which never holds K.

Each round solves a dense block of the most violating variables, then updates every gradient by one tiled kernel
product, in single precision where that is safe. Variables stuck at a bound are shrunk away. A stage of rounds gains
a few digits; the next starts from the exact gradient, so that rounding never accumulates. When rounds have cost more
than an interior-point solve of what is left would, that takes over, which bounds the cost of bad conditioning.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svmopt.arrays import Array
from svmopt.jit import compiled, reinterpret, vectorised
from svmopt.solvers.box import Answer, BoxQP, Stuck
from svmopt.solvers.clock import Clock
from svmopt.solvers.finishing import finish
from svmopt.solvers.interior import interior_point
from svmopt.solvers.newton import newton_step
from svmopt.solvers.pairs import minimise_block
from svmopt.solvers.systems import factor_flops, system_for

BLOCK = 768
WHOLE = 800  # up to this size, the problem is one block


@dataclass
class _State:
    a: Array
    shifts: Array
    stiffness: float = 0.0
    single: bool = True
    rounds: int = 0
    last_newton: float = 0.0
    patience: float = 1.0  # rounds must have cost this many Newton steps before the next
    effort: float = 0.0  # nanoseconds by a cost model, since a clock would make results vary from run to run


def decompose(qp: BoxQP, tol: float, clock: Clock, start: Answer | None = None) -> Iterator[Answer]:
    """Yield ever better answers, from the first that should meet tol."""
    units = abs(qp.E).max(axis=1, initial=0.0)
    units[units == 0] = 1.0
    qp = replace(qp, E=qp.E / units[:, None], e=qp.e / units)
    state = _State(qp.start(), np.zeros(len(qp.E)), single=qp.size > WHOLE)
    if start is not None and (warm := _along_ray(qp, start.a)) is not None:
        state.a, state.shifts = warm, start.shifts * units
    least, setbacks = np.inf, 0
    while True:
        gradient = qp.gradient(state.a)
        dual = qp.dual_value(state.a, gradient, state.shifts)
        absolute = qp.gap(state.a, qp.reduced(state.a, gradient, state.shifts))
        gap = clock.report("decomposition", state.rounds, dual, absolute)
        if not absolute < least / 2:
            state.single, setbacks = False, setbacks + 1
        least = min(least, absolute)
        hopeless = setbacks > 4 or clock.expired
        if gap <= tol or hopeless or setbacks > 1:
            yield Answer(state.a.copy(), state.shifts / units)
            tol = min(tol, gap) / 10 if gap <= tol else tol
            if not clock.expired and (exact := finish(qp, Answer(state.a, state.shifts))):
                yield Answer(exact.a, exact.shifts / units)
            if hopeless:
                return
        _stage(qp, state, gradient, dual, max(0.7 * tol, 1e-4 * min(gap, 1.0) if state.single else 0.0), clock)
        state.a = qp.restore_equalities(state.a)


def _along_ray(qp: BoxQP, a: Array) -> Array | None:
    """The best feasible multiple of another problem's solution, if any is feasible."""
    if qp.has_groups or not a.any():
        return None
    longest = np.min(np.where(a > 0, qp.upper, qp.lower)[a != 0] / a[a != 0])
    bend = a @ (qp.gradient(a) - qp.p)
    length = min(max(-(qp.p @ a) / bend, 0.0), longest) if bend > 0 and not qp.e.any() else 1.0
    a = qp.restore_equalities(np.clip(length * a, qp.lower, qp.upper))
    return a if (abs(qp.E @ a - qp.e) <= 1e-12 * (abs(qp.E) @ abs(a))).all() else None


def _stage(whole: BoxQP, state: _State, gradient: Array, dual: float, target: float, clock: Clock) -> None:
    """Rounds on a shrinking set of variables, until their gap is under `target`. Updates the state."""
    qp, active, a, classes = whole, np.arange(whole.size), state.a.copy(), whole.classes
    missed = qp.E @ a - qp.e
    ages = np.full(qp.size, -1)  # the round in which each variable last joined a block
    block, Q, stiffness, idle = qp, None, np.zeros(2), 0
    for number in range(1_000_000):
        reduced = qp.reduced(a, gradient, state.shifts)
        gap = clock.report("decomposition", state.rounds, dual, qp.gap(a, reduced))
        violation, level = _violation(a, reduced, qp.lower, qp.upper)
        if (gap <= target and number) or violation == 0 or idle > 8 or clock.expired:
            break
        if qp.size > WHOLE and number % 2 == 0 and (number or state.rounds):
            keep = _may_move(qp, a, reduced, violation + 0.03 * level)
            if len(keep) < 0.85 * qp.size:
                state.a[active] = a
                qp = qp.subset(keep)
                active, a, gradient, reduced, classes, ages = (
                    x[keep] for x in (active, a, gradient, reduced, classes, ages)
                )
        # A gap that is still wide after so much work says that rounds would need far more.
        if state.effort > 1e7 + factor_flops(qp) * (0.12 if gap > 0.1 else 0.5) + 4e3 * qp.size:
            a, state.shifts = _solve_directly(qp, a, gradient, missed, abs(dual), target, clock)
            state.single = False
            break

        free = np.flatnonzero((a > qp.lower) & (a < qp.upper)) if gap < 0.01 else np.arange(0)
        if 0 < len(free) < 7000 and state.effort - state.last_newton > state.patience * _newton_cost(len(free)):
            part, state.last_newton = qp.subset(free), state.effort
            better = newton_step(part, a[free], gradient[free] - np.dot(state.shifts, part.E), missed)
            state.patience *= 1.2 if better else 2
            if better is not None:
                change, before = better[0] - a[free], gradient[free]
                gradient += qp.response(part, change, state.single)
                gradient[free] += part.D * change
                dual -= change @ (before + gradient[free]) / 2 + state.shifts @ missed
                a[free], state.shifts, missed = better[0], state.shifts + better[1], missed + part.E @ change
                continue

        is_whole = qp.size <= WHOLE
        work = np.arange(qp.size) if is_whole else _working_set(qp, a, reduced, classes, ages, number)
        if Q is None or not is_whole or block.size != qp.size:
            block = qp if is_whole else qp.subset(work)
            Q = block.matrix(state.single and not is_whole)
            state.stiffness = state.stiffness or _first_stiffness(block, Q, level)
            stiffness = np.array([0.0, state.stiffness])
        moved, local = a[work], gradient[work] - np.dot(state.shifts, block.E)
        dual -= state.shifts @ missed
        reach = 2 * (violation + np.mean(abs(gradient[work])))
        box, enough = (block.E, block.group, block.lower, block.upper), violation * (0.03 if is_whole else 0.06)
        steps = minimise_block(Q, *box, moved, local, state.shifts, missed, stiffness, enough, reach, 10 * len(work))
        change, local = moved - a[work], local + np.dot(state.shifts, block.E)
        gain = -(change @ (gradient[work] + local)) / 2
        dual += gain + state.shifts @ missed
        if not np.isfinite(dual):
            raise Stuck("the dual appears to be unbounded")
        idle = idle + 1 if abs(gain) <= 1e-17 * abs(dual) and violation < 1e-12 * level else 0
        if not is_whole:
            gradient += qp.response(block, change, state.single)
            state.effort += 3e5 + np.count_nonzero(change) * qp.size * 0.5
        a[work], gradient[work] = moved, local
        state.rounds += 1
        state.effort += 5e4 + steps * len(work) * (2.5 if qp.has_groups else 1.0)
    state.a[active] = a


def _newton_cost(size: int) -> float:
    return 3e5 + 6 * size**2 + size**3 / 250


def _first_stiffness(block: BoxQP, Q: Array, level: float) -> float:
    """Stiff beside the curvature, and enough that one variable's range can move a shift by a typical gradient."""
    widths = (block.upper - block.lower)[block.upper > block.lower]
    pairs_suffice = len(block.E) <= 1 and not block.has_groups
    curvature = float(Q.diagonal().mean()) * (100.0 if pairs_suffice else 1.0)
    return max(curvature, level / float(np.median(widths)) if len(widths) else 0.0) or 1.0


def _may_move(qp: BoxQP, a: Array, reduced: Array, margin: float) -> Array:
    stuck = ((a == qp.lower) & (reduced > margin)) | ((a == qp.upper) & (reduced < -margin)) | (qp.lower == qp.upper)
    if qp.has_groups:
        stuck |= (np.bincount(qp.group + 1, ~stuck) < 2)[qp.group + 1] & (qp.group >= 0)
    return np.flatnonzero(~stuck)


def _working_set(qp: BoxQP, a: Array, reduced: Array, classes: Array, ages: Array, number: int) -> Array:
    """The keenest to rise and to fall in each class, and, against zigzagging, the last round's free newcomers."""
    kinds = int(classes.max()) + 1
    chosen = _choose(
        a, reduced, qp.lower, qp.upper, qp.group, classes, kinds, ages, number, min(BLOCK, 2 * qp.size // 3)
    )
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
def _violation(a: Array, reduced: Array, lower: Array, upper: Array) -> tuple[float, float]:
    """The strongest pull on a variable that can follow it, and the mean pull."""
    worst, total = 0, 0.0
    for i in range(len(a)):
        total += abs(reduced[i])
        follows = ((a[i] > lower[i]) & (reduced[i] > 0)) | ((a[i] < upper[i]) & (reduced[i] < 0))
        worst = max(worst, reinterpret(abs(reduced[i]) * follows))  # as integers, whose maximum vectorises
    return reinterpret(worst), total / max(len(a), 1)


def _solve_directly(
    qp: BoxQP, a: Array, gradient: Array, missed: Array, scale: float, tol: float, clock: Clock
) -> tuple[Array, Array]:
    """Solve for these variables by the interior-point method, with the others held where they are."""
    system = system_for(qp)
    own = system.times(a, system.drift(a, np.zeros(system.width)))
    upper = qp.upper
    if qp.has_groups:  # shrunk members hold nothing, but make sure of the sums
        upper = np.where(qp.group >= 0, (qp.sums() @ a) @ qp.sums(), upper)
    part = replace(qp, p=gradient - own, e=qp.E @ a - missed, upper=upper)
    part = replace(part, constant=scale + a @ (gradient + part.p) / 2)
    inside = interior_point(part, system, min(tol * 1e-3, 1e-10), clock)
    near = Answer(inside.a, inside.shifts)
    answer = finish(part, near) or near
    return answer.a, answer.shifts
