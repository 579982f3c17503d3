"""Working-set decomposition for the box QP, which never holds K.

Each round solves a dense block of the most violating variables, then updates every gradient by one tiled kernel
product, in single precision where that is safe. Variables stuck at a bound are shrunk away. A stage of rounds gains
a few digits; the next starts from the exact gradient, so that rounding never accumulates. When rounds, at their present
pace, would cost more than an interior-point solve of what is left, that takes over.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svmopt.arrays import Array
from svmopt.solvers.box import Answer, BoxQP, Diverged
from svmopt.solvers.clock import Clock
from svmopt.solvers.finishing import finish
from svmopt.solvers.interior import interior_point
from svmopt.solvers.newton import newton_step
from svmopt.solvers.pairs import minimise_block
from svmopt.solvers.systems import factor_flops, system_for
from svmopt.solvers.working_sets import may_move, violations, working_set

WHOLE = 800  # up to this size, the problem is one block


@dataclass
class _State:
    a: Array
    shifts: Array
    goal: float
    stiffness: float = 0.0
    single: bool = True
    rounds: int = 0
    last_digit: tuple[float, float] = (1.0, 0.0)  # the gap and the effort when the gap last fell tenfold
    last_newton: float = 0.0
    patience: float = 1.0  # rounds must have cost this many Newton steps before the next
    effort: float = 0.0  # nanoseconds by a cost model, since a clock would make results vary from run to run


def decompose(qp: BoxQP, tol: float, clock: Clock, start: Answer | None = None) -> Iterator[Answer]:
    """Yield ever better answers, from the first that should meet tol."""
    units = abs(qp.E).max(axis=1, initial=0.0)
    units[units == 0] = 1.0
    qp = replace(qp, E=qp.E / units[:, None], e=qp.e / units)
    state = _State(qp.start(), np.zeros(len(qp.E)), tol, single=qp.size > WHOLE)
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
        # In a small problem further digits cost next to nothing; in single precision only four are to be had.
        target = max(tol * (0.1 if qp.size <= WHOLE else 0.7), 1e-4 * min(gap, 1.0) * state.single)
        _Stage(qp, state, gradient, dual).run(target, clock)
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


class _Stage:
    """Rounds on a shrinking set of variables. `qp`, `a` and `gradient` cover only those that are still active."""

    def __init__(self, qp: BoxQP, state: _State, gradient: Array, dual: float) -> None:
        self.qp, self.state, self.gradient, self.dual = qp, state, gradient, dual
        self.a, self.active, self.classes = state.a.copy(), np.arange(qp.size), qp.classes
        self.ages = np.full(qp.size, -1)  # the round in which each variable last joined a block
        self.missed = qp.E @ self.a - qp.e
        self._whole: tuple[Array, Array] | None = None  # a small problem's one block, with its penalty

    def run(self, target: float, clock: Clock) -> None:
        state, idle = self.state, 0
        for number in itertools.count():
            reduced = self.qp.reduced(self.a, self.gradient, state.shifts)
            gap = clock.report("decomposition", state.rounds, self.dual, self.qp.gap(self.a, reduced))
            violation, level = violations(self.a, reduced, self.qp.lower, self.qp.upper)
            if (gap <= target and number) or violation == 0 or idle > 8 or clock.expired:
                break
            if self.qp.size > WHOLE and number % 2 == 0 and state.rounds:
                reduced = self._shrink(reduced, violation + 0.03 * level)
            if self._rounds_cost_more(gap):
                self._solve_directly(target, clock)
                break
            if gap < 0.01 and self._newton_round():
                continue
            gain = self._block_round(reduced, violation, level, number)
            idle = idle + 1 if abs(gain) <= 1e-17 * abs(self.dual) and violation < 1e-12 * level else 0
        state.a[self.active] = self.a

    def _shrink(self, reduced: Array, margin: float) -> Array:
        keep = may_move(self.qp, self.a, reduced, margin)
        if not 0 < len(keep) < 0.85 * self.qp.size:
            return reduced
        self.state.a[self.active] = self.a
        self.qp, self.a, self.gradient = self.qp.subset(keep), self.a[keep], self.gradient[keep]
        self.active, self.classes, self.ages = self.active[keep], self.classes[keep], self.ages[keep]
        return np.asarray(reduced[keep])

    def _rounds_cost_more(self, gap: float) -> bool:
        state = self.state
        if gap < state.last_digit[0] / 10:
            state.last_digit = (gap, state.effort)
        digits_left = max(float(np.log10(max(gap, 1e-16) / state.goal)), 1.0)
        direct = 2e7 + 0.6 * factor_flops(self.qp) + 4e3 * self.qp.size
        return (state.effort - state.last_digit[1]) * digits_left > direct

    def _block_round(self, reduced: Array, violation: float, level: float, number: int) -> float:
        """Solve one block roughly, since the others will move. Returns the gain in the objective."""
        qp, state, is_whole = self.qp, self.state, self.qp.size <= WHOLE
        work = np.arange(qp.size) if is_whole else working_set(qp, self.a, reduced, self.classes, self.ages, number)
        block = qp if is_whole else qp.subset(work)
        if self._whole is None:
            Q = block.matrix(state.single and not is_whole)
            state.stiffness = state.stiffness or _first_stiffness(block, Q, level)
            stiffness = np.array([0.0, state.stiffness])
            self._whole = (Q, stiffness) if is_whole else None
        else:
            Q, stiffness = self._whole
        before = self.gradient[work]
        a, local = self.a[work], before - np.dot(state.shifts, block.E)
        self.dual -= state.shifts @ self.missed
        limits = (violation * (0.03 if is_whole else 0.06), 2 * (violation + abs(before).mean()), 10 * len(work))
        box = (block.E, block.group, block.lower, block.upper)
        steps = minimise_block(Q, *box, a, local, state.shifts, self.missed, stiffness, *limits)

        change, after = a - self.a[work], local + np.dot(state.shifts, block.E)
        gain = -float(change @ (before + after)) / 2
        self.dual += gain + state.shifts @ self.missed
        # Past this size, rounding in the gradient swamps the margins.
        runaway = abs(a) * np.isinf(block.upper - block.lower) * Q.diagonal() > 1e14 * (abs(qp.p).max() or np.inf)
        if runaway.any() or not np.isfinite(self.dual):
            raise Diverged("the dual appears to be unbounded")
        if not is_whole:
            self.gradient += qp.response(block, change, state.single)
            state.effort += 3e5 + np.count_nonzero(change) * qp.size * 0.5
        self.a[work], self.gradient[work] = a, after
        state.rounds += 1
        state.effort += 5e4 + steps * len(work) * (2.5 if qp.has_groups else 1.0)
        return gain

    def _newton_round(self) -> bool:
        """Step on the free variables, if rounds have cost as much since the last try. Returns whether it helped."""
        qp, state = self.qp, self.state
        free = np.flatnonzero((self.a > qp.lower) & (self.a < qp.upper))
        cost = 3e5 + 6 * len(free) ** 2 + len(free) ** 3 / 250
        if not 0 < len(free) < 7000 or state.effort - state.last_newton <= state.patience * cost:
            return False
        part, before, state.last_newton = qp.subset(free), self.gradient[free], state.effort
        better = newton_step(part, self.a[free], before - np.dot(state.shifts, part.E), self.missed)
        state.patience *= 1.2 if better else 2
        if better is None:
            return False
        change = better[0] - self.a[free]
        self.gradient += qp.response(part, change, state.single)
        self.gradient[free] += part.D * change
        self.dual -= change @ (before + self.gradient[free]) / 2 + state.shifts @ self.missed
        self.a[free], state.shifts, self.missed = better[0], state.shifts + better[1], self.missed + part.E @ change
        return True

    def _solve_directly(self, target: float, clock: Clock) -> None:
        """Solve for the active variables by the interior-point method, with the others held where they are."""
        system, scale = system_for(self.qp), abs(self.dual)
        p = self.gradient - system.times(self.a, system.drift(self.a, np.zeros(system.width)))
        constant = scale + self.a @ (self.gradient + p) / 2  # keeps the gap relative to the whole problem's value
        part = replace(self.qp, p=p, e=self.qp.E @ self.a - self.missed, constant=constant)
        inside = interior_point(part, system, min(target * 1e-3, 1e-10), clock)
        near = Answer(inside.a, inside.shifts)
        if clock.expired and inside.gap > 1e-3:  # an early interior point is worse than where the rounds had got to
            return
        answer = (None if clock.expired else finish(part, near)) or near
        self.a, self.state.shifts, self.state.single = answer.a, answer.shifts, False


def _first_stiffness(block: BoxQP, Q: Array, level: float) -> float:
    """Stiff beside the curvature, and enough that one variable's range can move a shift by a typical gradient."""
    widths = (block.upper - block.lower)[block.upper > block.lower]
    pairs_suffice = len(block.E) <= 1 and not block.has_groups
    curvature = float(Q.diagonal().mean()) * (100.0 if pairs_suffice else 1.0)
    return max(curvature, level / float(np.median(widths)) if len(widths) else 0.0) or 1.0
