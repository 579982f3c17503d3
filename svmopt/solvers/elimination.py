"""Eliminate a box QP's unbounded variables by one factorisation, as the twin machines' papers do.

Squared losses on some rows make a new norm on the weights. In its coordinates the other rows form a smaller and far
better conditioned box QP.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from svmopt.arrays import Array
from svmopt.kernels import Gram, Linear, dense, rows_of, stored_gram
from svmopt.solvers.box import Answer, BoxQP, KernelTerm
from svmopt.threads import serial_blas

Smaller = tuple[BoxQP, Callable[[Answer], Answer]]


def eliminate(qp: BoxQP) -> Smaller | None:
    """The smaller problem and the way back; None if there is too little to gain, or no room."""
    squared = np.isinf(qp.lower) & np.isinf(qp.upper) & (qp.D > 0)
    if not 100 <= squared.sum() < qp.size:
        return None
    # These shifts are then determined; the others remain equalities.
    absorbed = np.asarray(qp.E[:, squared].any(axis=1))
    if qp.is_linear:
        return _in_weights(qp, squared, absorbed)
    points = sum(len(term.points) for term in qp.terms)  # with more variables than that, K is the cheaper form
    return _by_schur_complement(qp, squared, absorbed) if 800 < qp.size <= min(4000, points + 10) else None


def _by_schur_complement(qp: BoxQP, squared: Array, absorbed: Array) -> Smaller | None:
    gone, kept = qp.subset(np.flatnonzero(squared)), qp.subset(np.flatnonzero(~squared))
    count = gone.size
    Q = qp.subset(np.argsort(~squared, kind="stable")).matrix()
    with serial_blas.lifted():
        L, failed = scipy.linalg.lapack.dpotrf(Q[:count, :count], lower=True)
        if failed:
            return None
        divided = partial(scipy.linalg.solve_triangular, L, lower=True, check_finite=False)
        cross, normals, pull = divided(Q[count:, :count].T), divided(gone.E[absorbed].T), divided(gone.p)
        K = Q[count:, count:] - cross.T @ cross
    # What the kept variables leave of an absorbed equality, the eliminated ones make up, at a quadratic cost.
    stiffness = np.linalg.pinv(normals.T @ normals, hermitian=True)
    if np.linalg.matrix_rank(stiffness) < len(stiffness):
        return None
    rows, owed = kept.E[absorbed] - normals.T @ cross, qp.e[absorbed] + pull @ normals
    K += np.dot(rows.T, stiffness @ rows)
    K.flat[:: len(K) + 1] -= kept.D
    smaller = _over(
        kept,
        stored_gram(K),
        absorbed,
        p=kept.p - pull @ cross - owed @ stiffness @ rows,
        constant=qp.constant + (pull @ pull - owed @ stiffness @ owed) / 2,
    )

    def restore(answer: Answer) -> Answer:
        a, shifts = np.empty(qp.size), np.empty(len(qp.E))
        shifts[absorbed], shifts[~absorbed] = stiffness @ (owed - rows @ answer.a), answer.shifts
        a[squared], a[~squared] = divided(normals @ shifts[absorbed] - pull - cross @ answer.a, trans="T"), answer.a
        return Answer(a, shifts)

    return smaller, restore


def _over(kept: BoxQP, gram: Gram, absorbed: Array, p: Array, constant: float) -> BoxQP:
    term = KernelTerm(gram, sp.eye_array(kept.size, format="csr"), np.arange(kept.size), 1.0)
    return replace(kept, terms=[term], p=p, E=kept.E[~absorbed], e=kept.e[~absorbed], constant=constant)


def _in_weights(qp: BoxQP, squared: Array, absorbed: Array) -> Smaller | None:
    widths = [term.gram.features().shape[1] for term in qp.terms]
    width = sum(widths)
    if width > 2 * qp.size or (qp.size + width) * width > 1.5e8:
        return None

    def rows(which: Array) -> tuple[BoxQP, Array]:
        part = qp.subset(np.flatnonzero(which))
        G = part.features([rows_of(term.gram.features(), term.points) for term in part.terms])
        return part, np.hstack([dense(G), part.E[absorbed].T])

    (gone, B_gone), (kept, B_kept) = rows(squared), rows(~squared)
    B_gone /= np.sqrt(gone.D)[:, None]
    with serial_blas.lifted(width > 300):
        normal = scipy.linalg.blas.dsyrk(1.0, B_gone.T, lower=True)
        normal[np.arange(width), np.arange(width)] += 1
        L, failed = scipy.linalg.lapack.dpotrf(normal, lower=True, overwrite_a=True)
        if failed:
            return None
        G = scipy.linalg.solve_triangular(L, B_kept.T, lower=True, overwrite_b=True, check_finite=False).T
        is_wide = width > 400 and len(G) <= 3 * width
        gram = stored_gram(G @ G.T) if is_wide else Linear().gram(G, np.arange(len(G)))
    pull = (gone.p / np.sqrt(gone.D)) @ B_gone
    pull[width:] += qp.e[absorbed]
    centre = scipy.linalg.solve_triangular(L, pull, lower=True, check_finite=False)
    constant = qp.constant + (gone.p @ (gone.p / gone.D) - centre @ centre) / 2
    smaller = _over(kept, gram, absorbed, kept.p - G @ centre, constant)

    def restore(answer: Answer) -> Answer:
        moved = -(answer.a @ G) if answer.weights is None else answer.weights[0]
        u = scipy.linalg.solve_triangular(L, centre + moved, lower=True, trans="T", check_finite=False)
        a, shifts = np.empty(qp.size), np.empty(len(qp.E))
        a[squared], a[~squared] = (B_gone @ u) / np.sqrt(gone.D) - gone.p / gone.D, answer.a
        shifts[absorbed], shifts[~absorbed] = u[width:], answer.shifts
        parts = zip(np.split(u[:width], np.cumsum(widths)[:-1]), qp.terms, strict=True)
        return Answer(a, shifts, [w / np.sqrt(term.curvature) for w, term in parts])

    return smaller, restore
