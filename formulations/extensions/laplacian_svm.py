"""Manifold regularisation."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmopt import Count, Labels, NonNegative, Points, Positive, Program, Space, classifier, number

from ..blocks import balanced_box, hinge


def graph(space: Space, X: Points, X_unlabeled: Points | None, neighbors: int) -> tuple[Points, Any]:
    """All the points, and B, with a row of +1 and -1 for each edge. The graph's Laplacian is B'B."""
    everything = X if X_unlabeled is None else Points.stack(X, X_unlabeled)
    near = space.neighbours(everything, neighbors)
    ends = np.column_stack([np.repeat(np.arange(len(near)), near.shape[1]), near.ravel()])
    first, second = np.unique(np.sort(ends, axis=1), axis=0).T
    identity = sp.eye_array(len(near), format="csr")
    return everything, identity[first] - identity[second]


@classifier(source="Belkin, Niyogi and Sindhwani (2006)", cone="QP", standing="Reconstructed from the textbook form.")
def laplacian_svm(
    space: Space,
    X: Points,
    y: Labels,
    X_unlabeled: Points | None = None,
    *,
    C: Positive = 1.0,
    smoothness: NonNegative = 1.0,
    neighbors: Count = 6,
) -> Program:
    """Ask f to change little between neighbours, labelled or not, so that labels spread along the data.

    Two points are joined if either is among the other's nearest. For n labels among N points, the paper's parameters
    give C = 1 / (2 n gamma_A) and smoothness = gamma_I / (gamma_A N^2).
    """
    everything, B = graph(space, X, X_unlabeled, neighbors)
    f = space.function()
    xi, margins = hinge(cp.multiply(y, f(X)))
    return Program(
        minimize=f.squared_norm / 2 + C * cp.sum(xi) + smoothness / 2 * cp.sum_squares(B @ f(everything)),
        subject_to=margins,
        predict=f,
    )


@laplacian_svm.dual
def laplacian_svm_dual(
    space: Space, X: Points, y: Labels, X_unlabeled: Points | None, *, C: float, smoothness: float, neighbors: int
) -> Program:
    everything, B = graph(space, X, X_unlabeled, neighbors)
    K, identity = space.gram(everything), np.eye(len(everything))
    R = np.linalg.solve(identity + number(smoothness) * (B.T @ B @ K), identity[:, : len(y)])
    Q = K[: len(y)] @ R
    alpha, box = balanced_box(y, C)
    theta = cp.multiply(y, alpha)
    return Program(
        maximize=cp.sum(alpha) - cp.quad_form(theta, cp.psd_wrap((Q + Q.T) / 2)) / 2,
        subject_to=box,
        predict=space.expansion(everything, R @ theta),
    )
