"""Blocks of one shape, each a point's slack columns with their rows, and the dual variables that they become."""

import itertools
import math
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from svmopt.arrays import Array
from svmopt.compiler import polylines

_MOST_SETS = 3000
_MOST_WORK = 1e8  # active sets times distinct blocks


class Unrecognised(Exception):
    """The slacks are not in small blocks that these methods can solve."""


@dataclass(frozen=True)
class Blocks:
    """Row r of block i reads  L[i, r] @ x[columns[i]] + outer <= b[i, r].  The first rows are equalities."""

    rows: Array
    columns: Array
    equalities: int
    L: Array
    b: Array
    c: Array
    P: Array

    def take(self, which: Array) -> "Blocks":
        parts = (self.L, self.b, self.c, self.P)
        return Blocks(self.rows[which], self.columns[which], self.equalities, *(part[which] for part in parts))


@dataclass(frozen=True)
class Pieces:
    """Dual variables. Each multiplies a mix of rows' outer parts: `shares` of `rows`, a row of each per variable."""

    rows: Array
    shares: Array
    p: Array
    D: Array
    lower: Array
    upper: Array
    group: Array
    constant: float


class Family(Protocol):
    pieces: Pieces

    def slacks(self, outer: Array, x: Array) -> None:
        """Write into x the best slacks, given each row's outer part."""

    def multipliers(self, a: Array, v: Array) -> None:
        """Write into v the rows' multipliers for these dual variables."""


class Margins:
    """Blocks whose rows all see one linear form u, row r with `weight[:, r]`: any loss of one margin or residual."""

    def __init__(self, blocks: Blocks, weight: Array) -> None:
        self.blocks, self.weight = blocks, weight
        count, m, k = blocks.L.shape
        # Scaled to unit size, most blocks are the same block, and one tolerance serves them all.
        self.row_scale = np.maximum(abs(blocks.L).max(axis=2, initial=0.0), abs(weight))
        self.row_scale[self.row_scale == 0] = 1.0
        b = blocks.b / self.row_scale
        self.unit = float(abs(b).max()) or 1.0
        self.cost = np.maximum(abs(blocks.c), self.unit * blocks.P).max(axis=1, initial=0.0)
        self.cost[self.cost == 0] = 1.0
        scaled = [
            blocks.L / self.row_scale[:, :, None],
            weight / self.row_scale,
            b / self.unit,
            blocks.c / self.cost[:, None],
            self.unit * blocks.P / self.cost[:, None],
        ]
        self.templates, firsts = polylines.repeats(np.hstack([part.reshape(count, -1) for part in scaled]))
        sets = _subsets(m, blocks.equalities, 0, k + 1)
        if len(sets) * len(firsts) > _MOST_WORK:
            raise Unrecognised
        L, unit_weight, b, c, P = (part[firsts] for part in scaled)
        self.lines = polylines.trace(L, unit_weight, b, c, P, blocks.equalities, sets)
        if not self.lines[0].all():
            raise Unrecognised
        sizes, table, constants = polylines.pieces(*self.lines, c, P)

        self.owner, place = np.nonzero(np.arange(table.shape[1]) < sizes[self.templates, None])
        offset, lower, upper, p, D = table[self.templates[self.owner], place].T
        lead = (np.arange(count), abs(weight).argmax(axis=1))
        self.lead_row, self.lead_share = blocks.rows[lead], 1 / np.where(weight[lead] == 0, 1.0, weight[lead])
        cost = self.cost[self.owner]
        self.offset = offset * cost
        self.pieces = Pieces(
            self.lead_row[self.owner, None],
            self.lead_share[self.owner, None],
            p * self.unit,
            D * self.unit / cost,
            lower * cost,
            upper * cost,
            np.full(len(p), -1),
            float(self.unit * (self.cost @ constants[self.templates])),
        )

    def slacks(self, outer: Array, x: Array) -> None:
        u, k = outer[self.lead_row] * self.lead_share / self.unit, self.blocks.L.shape[2]
        x[self.blocks.columns] = self.unit * polylines.locate(*self.lines, self.templates, polylines.U, u, 2, 2 + k)

    def multipliers(self, a: Array, v: Array) -> None:
        _, m, k = self.blocks.L.shape
        alpha = np.bincount(self.owner, a, len(self.cost)) / self.cost
        scaled = polylines.locate(*self.lines, self.templates, polylines.ALPHA, alpha, 2 + k, 2 + k + m)
        v[self.blocks.rows] = scaled * self.cost[:, None] / self.row_scale

    def variables(self, v: Array) -> Array:
        """The inverse of `multipliers`."""
        alpha = np.einsum("ij,ij->i", v[self.blocks.rows], self.weight)
        return np.asarray(np.clip(alpha[self.owner] - self.offset, self.pieces.lower, self.pieces.upper))


class Maxima:
    """Alike blocks with linear costs whose rows see several forms, as when one slack joins many classes.

    The loss is the largest of some affine functions, one for each vertex of the block's dual polytope. The dual
    variables weigh those vertices, and so have a fixed sum.
    """

    def __init__(self, blocks: Blocks, row_scale: Array, cost: Array, outer_sizes: Array) -> None:
        self.blocks, self.row_scale = blocks, row_scale
        count, m, k = blocks.L.shape
        self.L, c = blocks.L[0] / row_scale[0, :, None], blocks.c[0] / cost[0]
        bases = np.nonzero(_subsets(m, blocks.equalities, k, k))[1].reshape(-1, k)
        bases = bases[abs(np.linalg.det(self.L[bases])) > 1e-12]
        vertices = np.zeros((len(bases), m))
        np.put_along_axis(vertices, bases, np.linalg.solve(self.L[bases].mT, -c[:, None])[:, :, 0], axis=1)
        feasible = (vertices[:, blocks.equalities :] > -1e-13).all(axis=1)
        # A ray of the polytope is a hard constraint on the outer columns, which vertices cannot express.
        rays = np.linalg.solve(self.L[bases].mT, -self.L.T[None])
        outside = (bases[:, :, None] != np.arange(m)).all(axis=1)
        signed = (bases >= blocks.equalities)[:, :, None]
        if not feasible.any() or (((rays > -1e-13) | ~signed).all(axis=1) & outside).any():
            raise Unrecognised
        self.bases, vertices = bases[feasible], vertices[feasible]
        vertices = vertices[np.unique(vertices.round(12) + 0.0, axis=0, return_index=True)[1]]

        # The vertex that involves no function goes first, where the solvers start.
        order = np.argsort(outer_sizes[blocks.rows] @ (vertices != 0).T, axis=1, kind="stable")
        places = np.argsort(vertices == 0, axis=1, kind="stable")[:, :k]
        owner = np.repeat(np.arange(count), len(vertices))
        entries = (owner[:, None], places[order.ravel()])
        shares = np.take_along_axis(vertices, places, axis=1)[order.ravel()] / row_scale[entries]
        p, upper, alone = (shares * blocks.b[entries]).sum(axis=1), cost[owner], len(vertices) == 1
        group = np.full(count, -1) if alone else blocks.rows[owner, 0]
        self.pieces = Pieces(blocks.rows[entries], shares, p, np.zeros(len(p)), upper * alone, upper, group, 0.0)

    @classmethod
    def split(cls, blocks: Blocks, outer_sizes: Array) -> list["Maxima"]:
        if blocks.P.any():
            raise Unrecognised
        row_scale, cost = abs(blocks.L).max(axis=2), abs(blocks.c).max(axis=1)
        cost[cost == 0] = 1.0
        scaled = np.hstack([(blocks.L / row_scale[:, :, None]).reshape(len(cost), -1), blocks.c / cost[:, None]])
        templates, firsts = polylines.repeats(scaled)
        if len(firsts) > 500:
            raise Unrecognised
        alike = (np.flatnonzero(templates == template) for template in range(len(firsts)))
        return [cls(blocks.take(which), row_scale[which], cost[which], outer_sizes) for which in alike]

    def slacks(self, outer: Array, x: Array) -> None:
        """Among the bases that are feasible for the dual, the optimal one is feasible for the primal too."""
        room = (self.blocks.b - outer[self.blocks.rows]) / self.row_scale
        least = np.full(len(room), np.inf)
        for basis in self.bases:
            slacks = room[:, basis] @ np.linalg.inv(self.L[basis]).T
            violation = (slacks @ self.L.T - room).max(axis=1)
            better = violation < least
            x[self.blocks.columns[better]], least[better] = slacks[better], violation[better]

    def multipliers(self, a: Array, v: Array) -> None:
        np.add.at(v, self.pieces.rows, self.pieces.shares * a[:, None])


@cache
def _subsets(rows: int, equalities: int, fewest: int, most: int) -> Array:
    """Masks of the sets of rows that hold every equality and have `fewest` to `most` members."""
    sizes = range(max(fewest - equalities, 0), min(most, rows) - equalities + 1)
    if not 0 < sum(math.comb(rows - equalities, size) for size in sizes) <= _MOST_SETS:
        raise Unrecognised
    chosen = [members for size in sizes for members in itertools.combinations(range(equalities, rows), size)]
    masks = np.zeros((len(chosen), rows), bool)
    masks[:, :equalities] = True
    for mask, members in zip(masks, chosen, strict=True):
        mask[list(members)] = True
    return masks
