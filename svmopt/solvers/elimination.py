"""Eliminate a linear box QP's unbounded variables by one factorisation, as the twin machines' papers do.

Squared losses on some rows make a new norm on the weights. In its coordinates the other rows form a smaller and far
better conditioned box QP.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from svmopt.arrays import Array
from svmopt.kernels import Linear, dense, rows_of, stored_gram
from svmopt.solvers.box import Answer, BoxQP, KernelTerm
from svmopt.threads import serial_blas


def eliminate(qp: BoxQP) -> tuple[BoxQP, Callable[[Answer], Answer]] | None:
    """The smaller problem and the way back; None if there is too little to gain, or no room."""
    squared = np.isinf(qp.lower) & np.isinf(qp.upper) & (qp.D > 0)
    widths = [term.gram.features().shape[1] for term in qp.terms]
    width = sum(widths)
    if not 100 <= squared.sum() < qp.size or width > 2 * qp.size or (qp.size + width) * width > 1.5e8:
        return None
    absorbed = qp.E[:, squared].any(axis=1)  # these shifts become weights; the others remain equalities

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
    smaller = replace(
        kept,
        terms=[KernelTerm(gram, sp.eye_array(len(G), format="csr"), np.arange(len(G)), 1.0)],
        p=kept.p - G @ centre,
        E=kept.E[~absorbed],
        e=qp.e[~absorbed],
        constant=qp.constant + (gone.p @ (gone.p / gone.D) - centre @ centre) / 2,
    )

    def restore(answer: Answer) -> Answer:
        moved = -(answer.a @ G) if answer.weights is None else answer.weights[0]
        u = scipy.linalg.solve_triangular(L, centre + moved, lower=True, trans="T", check_finite=False)
        a, shifts = np.empty(qp.size), np.empty(len(qp.E))
        a[squared], a[~squared] = (B_gone @ u) / np.sqrt(gone.D) - gone.p / gone.D, answer.a
        shifts[absorbed], shifts[~absorbed] = u[width:], answer.shifts
        parts = zip(np.split(u[:width], np.cumsum(widths)[:-1]), qp.terms, strict=True)
        return Answer(a, shifts, [w / np.sqrt(term.curvature) for w, term in parts])

    return smaller, restore
