"""Solve one dense block of a box QP, two variables at a time.

The equalities enter through an augmented Lagrangian, so there may be any number of them. Each step takes the
variable that most wants to move and the partner that helps it most, and minimises over the two exactly. With one
equality and a stiff penalty this is second-order SMO. Sums within groups are kept exactly.
"""

import numpy as np

from svmopt.arrays import Array
from svmopt.jit import reinterpret, vectorised

LARGEST_BLOCK = 4096
# A score's bits with its index in the lowest of them: one integer maximum, which vectorises, finds both.
_INDEX = LARGEST_BLOCK - 1


@vectorised
def minimise_block(
    Q: Array,
    E: Array,
    group: Array,
    lower: Array,
    upper: Array,
    a: Array,
    reduced: Array,
    shifts: Array,
    missed: Array,
    stiffness: Array,
    target: float,
    reach: float,
    most_steps: int,
) -> int:
    """Step until no variable's violation exceeds `target`. Returns the number of steps.

    Updates in place: a; the shifts; reduced, the gradient less E' shifts; and missed, which is E a - e.
    `stiffness` holds the penalty that Q includes so far, and the penalty wanted, which may be raised.
    The shifts move about `reach` at most: if the block cannot meet an equality, the next will hold those that can.
    """
    size, grouped = len(a), group.max() >= 0
    rising, falling, diagonal = np.empty(size), np.empty(size), np.empty(size)
    for k in range(size):
        _mark(k, a, lower, upper, group, rising, falling)
    steps, last_miss, travelled = 0, np.inf, 0.0
    for _ in range(60):
        if stiffness[1] != stiffness[0]:
            _add_penalty(Q, E, stiffness[1] - stiffness[0])
            stiffness[0] = stiffness[1]
        for k in range(size):
            diagonal[k] = max(Q[k, k], 1e-300)
        _push(reduced, E, missed, stiffness[0])
        i, j, move_i, move_j = 0, 0, 0.0, 0.0
        while True:
            row_i, row_j, best = Q[i], Q[j], 0
            for k in range(size):
                g = reduced[k] + move_i * row_i[k] + move_j * row_j[k]
                reduced[k] = g
                best = max(best, (reinterpret(abs(g) * (rising[k] if g < 0 else falling[k])) & ~_INDEX) | k)
            i, violation = best & _INDEX, reinterpret(best & ~_INDEX)
            giver, taker, spread = _worst_group(reduced, a, group) if grouped else (0, 0, 0.0)
            if not max(violation, spread) > target or steps >= most_steps:
                break
            steps += 1
            if spread > violation:
                i, j = giver, taker
                move = min(spread / max(diagonal[i] + diagonal[j] - 2 * Q[i, j], 1e-300), a[i])
                new_i, new_j = a[i] - move, min(a[j] + move, upper[j])
            else:
                j = _partner(i, Q[i], diagonal, reduced, rising, falling)
                new_i, new_j = _best_pair(i, j, Q[i, j], diagonal, reduced, a, lower, upper)
            move_i, move_j = new_i - a[i], new_j - a[j]
            a[j] = new_j
            a[i] = new_i
            _mark(i, a, lower, upper, group, rising, falling)
            _mark(j, a, lower, upper, group, rising, falling)
            for row in range(len(E)):
                missed[row] += move_i * E[row, i] + move_j * E[row, j]
        miss = 0.0
        for row in range(len(E)):
            shifts[row] -= stiffness[0] * missed[row]
            miss = max(miss, abs(missed[row]))
        travelled += stiffness[0] * miss
        if stiffness[0] * miss <= target or steps >= most_steps or travelled > reach:
            break
        if miss > last_miss / 2:
            stiffness[1] *= 4
        last_miss = miss
    return steps


@vectorised
def _mark(k: int, a: Array, lower: Array, upper: Array, group: Array, rising: Array, falling: Array) -> None:
    rising[k] = a[k] < upper[k] and group[k] < 0
    falling[k] = a[k] > lower[k] and group[k] < 0


@vectorised
def _add_penalty(Q: Array, E: Array, amount: float) -> None:
    for equality in range(len(E)):
        entries = E[equality]
        for i in range(len(Q)):
            row, factor = Q[i], amount * entries[i]
            if factor != 0:
                for j in range(len(Q)):
                    row[j] += factor * entries[j]


@vectorised
def _push(reduced: Array, E: Array, missed: Array, stiffness: float) -> None:
    for row in range(len(E)):
        for k in range(len(reduced)):
            reduced[k] += stiffness * missed[row] * E[row, k]


@vectorised
def _partner(i: int, row: Array, diagonal: Array, reduced: Array, rising: Array, falling: Array) -> int:
    """The variable that gains most once i is kept at its best; i itself if none gains."""
    inverse, best = 1 / diagonal[i], 0
    own = reduced[i] * inverse
    for k in range(len(row)):
        pull = reduced[k] - row[k] * own
        curvature, floor = diagonal[k] - row[k] * row[k] * inverse, 1e-11 * diagonal[k]
        gain = pull * pull * (rising[k] if pull < 0 else falling[k]) / (curvature if curvature > floor else floor)
        best = max(best, (reinterpret(gain) & ~_INDEX) | k)
    return best & _INDEX if best > _INDEX else i


@vectorised
def _best_pair(
    i: int, j: int, cross: float, diagonal: Array, reduced: Array, a: Array, lower: Array, upper: Array
) -> tuple[float, float]:
    """The minimum over two variables' boxes. If the free minimum lies outside, it is on an edge that is crossed."""
    g_i, g_j, q_i, q_j = reduced[i], reduced[j], diagonal[i], diagonal[j]
    best_i, best_j = min(max(a[i] - g_i / q_i, lower[i]), upper[i]), a[j]
    if i == j:
        return best_i, a[j]
    least = (best_i - a[i]) * (g_i + q_i * (best_i - a[i]) / 2)
    step_j = -(g_j - cross * g_i / q_i) / max(q_j - cross * cross / q_i, 1e-11 * q_j)
    step_i = -(g_i + cross * step_j) / q_i
    for edge in range(2):
        if edge == 0:
            new_j = min(max(a[j] + step_j, lower[j]), upper[j])
            new_i = min(max(a[i] - (g_i + cross * (new_j - a[j])) / q_i, lower[i]), upper[i])
        else:
            new_i = min(max(a[i] + step_i, lower[i]), upper[i])
            new_j = min(max(a[j] - (g_j + cross * (new_i - a[i])) / q_j, lower[j]), upper[j])
        d_i, d_j = new_i - a[i], new_j - a[j]
        change = d_i * (g_i + q_i * d_i / 2) + d_j * (g_j + q_j * d_j / 2) + cross * d_i * d_j
        if change < least:
            best_i, best_j, least = new_i, new_j, change
    return best_i, best_j


@vectorised
def _worst_group(reduced: Array, a: Array, group: Array) -> tuple[int, int, float]:
    """Within one group, the member that should give, the one that should take, and how far their gradients differ."""
    giver, taker, spread = 0, 0, 0.0
    high, low, highest, lowest = 0, 0, -np.inf, np.inf
    for k in range(len(a)):
        if group[k] < 0:
            continue
        if k == 0 or group[k] != group[k - 1]:
            highest, lowest = -np.inf, np.inf
        if reduced[k] < lowest:
            low, lowest = k, reduced[k]
        if a[k] > 0 and reduced[k] > highest:
            high, highest = k, reduced[k]
        if highest - lowest > spread:
            giver, taker, spread = high, low, highest - lowest
    return giver, taker, spread
