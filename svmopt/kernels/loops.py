"""The compiled loops under every kernel evaluation, in single or double precision.

A tile is a few left rows against one packed block of right rows, small enough to stay in cache. It is made, turned
into kernel values, and then either stored or multiplied by coefficients, so that K itself is never held.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from svmopt.arrays import Array
from svmopt.jit import compiled, reinterpret, vectorised

# How a tile's raw entry t becomes a kernel value; the offsets are each row's and each column's own.
POWER = 0  # t = x.z, value (t + offsets) ** degree
EXP_DOT = 1  # t = x.z, value 2 ** (t + offsets)
EXP_SQUARES = 2  # t = -|x - z|^2 / 2, value 2 ** t
EXP_ABSOLUTE = 3  # t = -|x - z|_1, value 2 ** t

PANEL_BYTES = 256  # four AVX-512 registers, or eight of AVX2


def exp2(t: Any) -> Any:
    """2 ** t for t <= 0. Compiled code gets a form with no branches, since libm's does not vectorise."""
    return 2.0**t


def _exp2_for(t: Any) -> Any:
    """Adding 1.5 times a large power of two rounds t, and leaves that whole number in the lowest bits."""
    c0, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12 = (math.log(2) ** k / math.factorial(k) for k in range(13))

    def single(t: Any) -> Any:
        f = np.float32
        t = t if t > f(-60) else f(-60)  # far from the denormals, which are slow
        shifted = t + f(1.5 * 2**23)
        r = t - (shifted - f(1.5 * 2**23))
        q = r * r
        series = f(c0) + r * f(c1) + q * (f(c2) + r * f(c3) + q * (f(c4) + r * f(c5) + q * f(c6)))
        return reinterpret(np.int32(reinterpret(series) + np.int32(reinterpret(shifted) << np.int32(23))))

    def double(t: Any) -> Any:
        t = t if t > -500.0 else -500.0
        shifted = t + 1.5 * 2.0**52
        r = t - (shifted - 1.5 * 2.0**52)
        q = r * r
        even = c2 + q * (c4 + q * (c6 + q * (c8 + q * (c10 + q * c12))))
        odd = c1 + q * (c3 + q * (c5 + q * (c7 + q * (c9 + q * c11))))
        return reinterpret(reinterpret(c0 + r * (odd + r * even)) + (reinterpret(shifted) << 52))

    return single if t == types.float32 else double


overload(exp2, jit_options={"fastmath": {"contract"}})(_exp2_for)


@vectorised
def _finish(
    tile: Array, offsets: Array, right_offsets: Array, form: int, degree: int, weights: Array, out: Array, column: int
) -> None:
    """Turn raw entries into values. Store them in `out` from `column` on or, given weights, add K weights' to it."""
    height, width = len(tile), len(right_offsets)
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
        elif len(weights) == 1:  # the hottest case, in one pass
            only, total = weights[0], tile.dtype.type(0)
            for j in range(width):
                total += only[j] * exp2(row[j] + (offset + right_offsets[j]))
            out[i, 0] += total
            continue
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
        sums = np.dot(np.ascontiguousarray(tile[:, :width]), weights.T)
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
    """Evaluate left[rows] against `right`, which holds a point per row or, for differences, a feature per row."""
    features, width = left.shape[1], len(right_offsets)
    height = min(len(rows), 64 if features < 128 else 256)  # wide data must pay for BLAS's repacking less often
    gathered = np.empty((height, features), left.dtype)
    scratch = _aligned(height * width, left).reshape(height, width)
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
            np.dot(gathered[:count], right.T, tile)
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
    """As dense_tiles, for a CSR left side. `right` holds panels of a few columns, with a row for each slot."""
    panels, depth, lanes = right.shape
    height = 64
    scratch, own = _aligned(height * panels * lanes, values).reshape(height, -1), np.empty(height, values.dtype)
    ends, entries, places = np.zeros(height + 1, np.int64), np.empty(0, values.dtype), np.empty(0, np.int64)
    for start in range(0, len(rows), height):
        count, total = min(height, len(rows) - start), 0
        for row in rows[start : start + count]:
            total += starts[row + 1] - starts[row]
        if total > len(entries):
            entries, places = np.empty(2 * total, values.dtype), np.empty(2 * total, np.int64)
        for i, row in enumerate(rows[start : start + count]):
            own[i], at = offsets[row], ends[i]
            for p in range(starts[row], starts[row + 1]):
                entries[at], places[at] = values[p], slots[indices[p]] * lanes
                at += places[at] > 0  # slot 0 is for the features that the block does not use
            ends[i + 1] = at
        for panel in range(panels):
            for i in range(count):
                target = (i * panels + panel) * lanes
                _combine(scratch, target, right, panel * depth * lanes, entries, places, ends[i], ends[i + 1])
        _finish(scratch[:count], own, right_offsets, form, degree, weights, out[start : start + count], column)


def _combine_in_registers(
    _: Any, out: Any, target: Any, right: Any, panel: Any, entries: Any, places: Any, start: Any, stop: Any
) -> Any:
    """out[target:] = the sum over p of entries[p] * right[panel + places[p]:], a panel wide, by flat indices.

    Written in LLVM's vectors because numba would keep the sum in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(argument: int, index: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            return builder.gep(array.data, [index])

        lanes = 8 * PANEL_BYTES // out.dtype.bitwidth
        vector, zeros = ir.VectorType(context.get_value_type(out.dtype), lanes), ir.VectorType(ir.IntType(32), lanes)
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, arguments[7], start=arguments[6]) as loop:
            first = builder.insert_element(vector(None), builder.load(address(4, loop.index)), ir.IntType(32)(0))
            row = address(2, builder.add(arguments[3], builder.load(address(5, loop.index))))
            loaded = builder.load(builder.bitcast(row, vector.as_pointer()), align=4)
            term = builder.fmul(builder.shuffle_vector(first, first, zeros(None)), loaded, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), builder.bitcast(address(0, arguments[1]), vector.as_pointer()), align=4)

    return types.void(out, types.intp, right, types.intp, entries, places, types.intp, types.intp), generate


_combine = intrinsic(_combine_in_registers)


@compiled
def _aligned(size: int, like: Array) -> Array:
    """Zeros that start on a cache line: a vector that straddles two costs double."""
    spare = np.zeros(size + 16, like.dtype)
    first = (64 - np.int64(spare.ctypes.data) % 64) // like.itemsize
    return spare[first : first + size]


@compiled
def pack_sparse(values: Array, indices: Array, starts: Array, rows: Array, features: int) -> tuple[Array, Array]:
    """The given CSR rows as dense panels, over only the features that they use, with each feature's slot."""
    slots, used = np.zeros(features, np.int32), 0
    for row in rows:
        for p in range(starts[row], starts[row + 1]):
            if slots[indices[p]] == 0:
                used += 1
                slots[indices[p]] = used
    lanes = PANEL_BYTES // values.itemsize
    panels = (len(rows) + lanes - 1) // lanes
    packed = _aligned(panels * (used + 1) * lanes, values).reshape(panels, used + 1, lanes)
    for j, row in enumerate(rows):
        for p in range(starts[row], starts[row + 1]):
            packed[j // lanes, slots[indices[p]], j % lanes] += values[p]
    return packed, slots
