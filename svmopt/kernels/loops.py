"""The compiled loops under every kernel evaluation, in single or double precision.

A tile is a few left rows against one packed block of right rows, small enough to stay in cache. It is made, turned
into kernel values, and then either stored or multiplied by coefficients, so that K itself is never held.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from svmopt.arrays import Array
from svmopt.jit import compiled, reinterpret, vectorised

# How a tile's raw entry t becomes a kernel value; the offsets are each row's and each column's own.
POWER = 0  # t = x.z, value (t + offsets) ** degree
EXP_DOT = 1  # t = x.z, value 2 ** (t + offsets)
EXP_SQUARES = 2  # t = -|x - z|^2 / 2, value 2 ** t
EXP_ABSOLUTE = 3  # t = -|x - z|_1, value 2 ** t

_LN2 = 0.6931471805599453


def exp2(t: Any) -> Any:
    """2 ** t for t <= 0. Compiled code gets a form with no branches, since libm's does not vectorise."""
    return 2.0**t


def _exp2_for(t: Any) -> Any:
    def single(t: Any) -> Any:
        f = np.float32
        t = t if t > f(-60) else f(-60)  # far from the denormals, which are slow
        t = t if t < f(0) else f(0)
        whole = np.rint(t)
        r = (t - whole) * f(_LN2)
        series = f(1 / 6) + r * (f(1 / 24) + r * (f(1 / 120) + r * f(1 / 720)))
        series = f(1) + r * (f(1) + r * (f(1 / 2) + r * series))
        return series * reinterpret(np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)))

    def double(t: Any) -> Any:
        t = t if t > -500.0 else -500.0
        t = t if t < 0.0 else 0.0
        whole = np.rint(t)
        r = (t - whole) * _LN2
        series = 1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600)))
        series = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * series)))
        series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * series))))
        return series * reinterpret((np.int64(np.int32(whole)) + 1023) << 52)

    return single if t == types.float32 else double


overload(exp2, jit_options={"fastmath": {"contract"}})(_exp2_for)


@vectorised
def _finish(
    tile: Array, offsets: Array, right_offsets: Array, form: int, degree: int, weights: Array, out: Array, column: int
) -> None:
    """Turn raw entries into values. Store them in `out` from `column` on or, given weights, add K weights' to it."""
    height, width = tile.shape
    for i in range(height):
        row, offset = tile[i], offsets[i]
        if form == POWER:
            for j in range(width):
                row[j] += offset + right_offsets[j]
            if degree != 1:
                base = row.copy()
                row[:] = 1
                for _ in range(degree):
                    for j in range(width):
                        row[j] *= base[j]
        else:
            for j in range(width):
                row[j] = exp2(row[j] + offset + right_offsets[j])
        if len(weights) == 0:
            target = out[i, column : column + width]
            for j in range(width):
                target[j] = row[j]
        elif len(weights) == 1:
            only, total = weights[0], tile.dtype.type(0)
            for j in range(width):
                total += row[j] * only[j]
            out[i, 0] += total
    if len(weights) > 1:
        sums = np.dot(tile, weights.T)
        for i in range(height):
            for k in range(len(weights)):
                out[i, k] += sums[i, k]


@vectorised
def dense_tiles(
    left: Array,
    rows: Array,
    offsets: Array,
    right: Array,
    right_offsets: Array,
    form: int,
    degree: int,
    weights: Array,
    out: Array,
    column: int,
) -> None:
    """Evaluate left[rows] against `right`, which holds a feature per row."""
    features, width = right.shape
    height = min(len(rows), 64 if features < 128 else 256)  # wide data must pay for BLAS's repacking less often
    gathered, scratch = np.empty((height, features), left.dtype), np.empty((height, width), left.dtype)
    own = np.empty(height, left.dtype)
    for start in range(0, len(rows), height):
        count = min(height, len(rows) - start)
        tile = scratch[:count]
        for i in range(count):
            own[i] = offsets[rows[start + i]]
            source, target = left[rows[start + i]], gathered[i]
            for k in range(features):
                target[k] = source[k]
        if form <= EXP_DOT:
            np.dot(gathered[:count], right, tile)
        else:
            half = left.dtype.type(0.5)
            for i in range(count):
                row = tile[i]
                row[:] = 0
                for k in range(features):
                    x, others = gathered[i, k], right[k]
                    if form == EXP_SQUARES:
                        for j in range(width):
                            row[j] -= half * (x - others[j]) * (x - others[j])
                    else:
                        for j in range(width):
                            row[j] -= abs(x - others[j])
        _finish(tile, own, right_offsets, form, degree, weights, out[start : start + count], column)


@vectorised
def sparse_tiles(
    values: Array,
    indices: Array,
    starts: Array,
    slots: Array,
    rows: Array,
    offsets: Array,
    right: Array,
    right_offsets: Array,
    form: int,
    degree: int,
    weights: Array,
    out: Array,
    column: int,
) -> None:
    """As dense_tiles, for a CSR left side. `slots` gives each feature's row of `right`; row 0 is all zeros."""
    width = right.shape[1]
    height = 32 if len(weights) > 1 else 4
    scratch, own = np.empty((height, width), values.dtype), np.empty(height, values.dtype)
    zero = values.dtype.type(0)
    for start in range(0, len(rows), height):
        count = min(height, len(rows) - start)
        for i in range(count):
            own[i] = offsets[rows[start + i]]
            row = scratch[i]
            for j in range(width):
                row[j] = 0
            stop = starts[rows[start + i] + 1]
            for p in range(starts[rows[start + i]], stop, 4):  # four features a pass, to store less often
                x0, r0 = values[p], right[slots[indices[p]]]
                x1, r1 = (values[p + 1], right[slots[indices[p + 1]]]) if p + 1 < stop else (zero, right[0])
                x2, r2 = (values[p + 2], right[slots[indices[p + 2]]]) if p + 2 < stop else (zero, right[0])
                x3, r3 = (values[p + 3], right[slots[indices[p + 3]]]) if p + 3 < stop else (zero, right[0])
                for j in range(width):
                    row[j] += x0 * r0[j] + x1 * r1[j] + x2 * r2[j] + x3 * r3[j]
        _finish(scratch[:count], own, right_offsets, form, degree, weights, out[start : start + count], column)


@compiled
def pack_sparse(values: Array, indices: Array, starts: Array, rows: Array, features: int) -> tuple[Array, Array]:
    """The given CSR rows as dense columns, over only the features that they use, with each feature's slot."""
    slots, used = np.zeros(features, np.int32), 0
    for row in rows:
        for p in range(starts[row], starts[row + 1]):
            if slots[indices[p]] == 0:
                used += 1
                slots[indices[p]] = used
    packed = np.zeros((used + 1, len(rows)), values.dtype)
    for j, row in enumerate(rows):
        for p in range(starts[row], starts[row + 1]):
            packed[slots[indices[p]], j] += values[p]
    return packed, slots
