"""Evaluate a kernel between two sets of points tile by tile, on several cores."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from svmopt.arrays import Array, Matrix
from svmopt.kernels import loops
from svmopt.threads import for_each, serial_blas

_BLOCK = 512
_TASK_FLOPS = (1e7, 1e9)  # enough to repay a thread's waking; little enough for Ctrl-C


class Pairing(Protocol):
    """A kernel bound to left and right points. `single` permits single precision."""

    def matrix(self, rows: Array, columns: Array, single: bool = False) -> Array:
        """K[rows, columns]."""

    def product(self, rows: Array, columns: Array, coefficients: Array, single: bool = False) -> Array:
        """K[rows, columns] @ coefficients, for 2-D coefficients."""


@dataclass(frozen=True)
class Operand:
    """Points scaled as their form needs, with the offset that each adds to its raw entries."""

    points: Matrix
    offsets: Array

    def single(self) -> "Operand":
        return Operand(self.points.astype(np.float32), self.offsets.astype(np.float32))


@dataclass(frozen=True)
class Tiles:
    """The pairing of the built-in kernels. Both operands are dense, or both are CSR."""

    left: Operand
    right: Operand
    form: int
    degree: int = 1
    single_is_safe: bool = False

    @property
    def features(self) -> float:
        """The multiplications that one entry takes."""
        points = self.left.points
        return float(points.nnz / max(points.shape[0], 1) if sp.issparse(points) else points.shape[1])

    @cached_property
    def _single(self) -> "Tiles":
        left = self.left.single()
        return replace(self, left=left, right=left if self.right is self.left else self.right.single())

    def matrix(self, rows: Array, columns: Array, single: bool = False, out: Array | None = None) -> Array:
        tiles = self._single if single and self.single_is_safe else self
        filled = np.empty((len(rows), len(columns))) if out is None else out
        starts = range(0, len(columns), _BLOCK)

        def fill(start: int, threaded: bool) -> None:
            tiles._sweep(rows, columns[start : start + _BLOCK], np.empty((0, 0)), filled, start, threaded)

        if len(rows) <= 2 * _BLOCK and len(starts) > 3:  # too few rows to share, so each thread packs its own block
            for_each(partial(fill, threaded=False), starts)
        else:
            for start in starts:
                fill(start, threaded=True)
        return filled

    def product(self, rows: Array, columns: Array, coefficients: Array, single: bool = False) -> Array:
        tiles = self._single if single and self.single_is_safe else self
        out = np.zeros((len(rows), coefficients.shape[1]))
        with serial_blas():
            for start in range(0, len(columns), _BLOCK):
                block, weights = columns[start : start + _BLOCK], coefficients[start : start + _BLOCK].T
                used = np.flatnonzero(weights.any(axis=1))
                if len(used) == len(weights):
                    tiles._sweep(rows, block, weights, out, 0)
                elif len(used):  # in a many-class model, a block of points serves only a few functions
                    part = np.zeros((len(rows), len(used)))
                    tiles._sweep(rows, block, weights[used], part, 0)
                    out[:, used] += part
        return out

    def _sweep(self, rows: Array, block: Array, weights: Array, out: Array, column: int, threaded: bool = True) -> None:
        """All the given rows against one block of columns."""
        left, right = self.left.points, self.right.points
        if sp.issparse(left):
            packed, slots = loops.pack_sparse(right.data, right.indices, right.indptr, block, right.shape[1])
            loop = partial(loops.sparse_tiles, left.data, left.indices, left.indptr, slots)
        else:
            packed = right[block] if self.form <= loops.EXP_DOT else np.ascontiguousarray(right[block].T)
            loop = partial(loops.dense_tiles, left)
        weights = np.ascontiguousarray(weights, dtype=packed.dtype)
        shared = (self.left.offsets, packed, self.right.offsets[block], self.form, self.degree, weights)

        row_flops = len(block) * (2 * self.features + 2 * len(weights) + 30)
        least, most = (int(flops / row_flops) + 1 for flops in _TASK_FLOPS)
        height = -(-min(max(len(rows) // (8 if len(rows) > 4096 else 2), least), most) // 64) * 64
        height = height if threaded else len(rows) + 1
        parts = [slice(start, start + height) for start in range(0, len(rows), height)]
        for_each(lambda part: loop(rows[part], *shared, out[part], column), parts)
