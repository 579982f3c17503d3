"""The planes of twin machines: each lies near its own class, and is pushed away from the other.

A plane's `side` is its class, +1 or -1. Its ridge covers the intercept too.
"""

import warnings

import cvxpy as cp
import numpy as np
import scipy.linalg

from svmopt import Array, DegenerateWarning, Expression, Fitted, Function, Points, Program, Space, dense, require_memory

from .blocks import hinge

PLANE_NAMES = {+1: "plus", -1: "minus"}


def surfaces(space: Space, X: Points) -> Space:
    """The twin papers' functions: w.x + b for the linear kernel, else u.k(X, x) + b, whose norm is that of u.

    Under `rank`, the landmarks take the place of X: the reduced kernel of Lee and Mangasarian.
    """
    if space.basis is not None:
        return space.basis.space.empirical(space.basis.points)
    return space if space.is_linear else space.empirical(X)


def with_ones(space: Space, points: Points) -> Array:
    """The papers' matrix G: a row of features for each point, and a last column for the intercept."""
    features = space.factor(points)
    rows, width = features.shape
    require_memory(32 * rows * width, f"A dense {rows:,} x {width:,} table", "Use fewer rows or features, or rank=500.")
    return np.column_stack([dense(features), np.ones(rows)])


def nearness(f: Function, own: Points, ridge: float) -> Expression:
    """z'Nz / 2 for z = (w, b), where N = G_own'G_own + ridge I."""
    return cp.sum_squares(f(own)) / 2 + ridge / 2 * (f.squared_norm + f.intercept**2)


def pushed(space: Space, own: Points, far: Points, ridge: float, push: Expression) -> tuple[Expression, Expression]:
    """The plane z = inv(N) G_far' push, which a dual's multipliers give: its nearness, and its expansion."""
    both = Points.stack(own, far)
    G = with_ones(space, both)
    if G.shape[1] > len(G):  # only G G' matters, so a square factor of it will do
        G = scipy.linalg.qr(G.T, mode="economic")[1].T
    G_own = G[: len(own)]
    R = np.linalg.qr(np.vstack([G_own, np.sqrt(ridge) * np.eye(G.shape[1])]), mode="r")  # N = R'R
    whitened = scipy.linalg.solve_triangular(R, G.T, trans="T")
    Rz = whitened[:, len(own) :] @ push
    own_values = whitened[:, : len(own)].T @ Rz
    return cp.sum_squares(Rz) / 2, space.expansion(both, cp.hstack([-own_values, push]) / ridge)


def twin_plane(f: Function, own: Points, far: Points, side: int, C: float, ridge: float) -> Program:
    """Each far point pays C a unit for coming within 1 of the plane."""
    xi, margins = hinge(-side * f(far))
    return Program(name=PLANE_NAMES[side], minimize=nearness(f, own, ridge) + C * cp.sum(xi), subject_to=margins)


def twin_plane_dual(space: Space, own: Points, far: Points, side: int, C: float, ridge: float) -> Program:
    alpha = cp.Variable(len(far), name="alpha")
    cost, plane = pushed(space, own, far, ridge, -side * alpha)
    return Program(maximize=cp.sum(alpha) - cost, subject_to={"lower": alpha >= 0, "upper": alpha <= C}, predict=plane)


def nu_plane(f: Function, own: Points, far: Points, side: int, nu: float, ridge: float, rho: Expression) -> Program:
    """The margin is the variable rho, and at most a share nu of the far points fall short of it."""
    xi = cp.Variable(len(far), name="xi")
    return Program(
        name=PLANE_NAMES[side],
        minimize=nearness(f, own, ridge) - nu * rho + cp.sum(xi) / len(far),
        subject_to={"margin": -side * f(far) >= rho - xi, "slack": xi >= 0, "width": rho >= 0},
    )


def warn_if_flat(f: Fitted, own: Points, far: Points, name: str, nu: float) -> None:
    """As the far class's reduced hull comes to hold the own class's mean, w shrinks to nothing while b stays."""
    near, away = f(own), f(far)
    misses_all = (near * away[0] > 0).all() and (away * away[0] > 0).all()
    if misses_all and abs(near.mean()) > abs(away.mean()) / 2:
        warnings.warn(
            f"At {name}={nu:g} a plane collapsed towards w = 0: it misses the data, and is hardly nearer to its own "
            f"class than to the other. The classes overlap too much for so small a share. Raise {name}.",
            DegenerateWarning,
            stacklevel=2,
        )


def nu_plane_dual(space: Space, own: Points, far: Points, side: int, nu: float, ridge: float) -> Program:
    alpha = cp.Variable(len(far), name="alpha")
    cost, plane = pushed(space, own, far, ridge, -side * alpha)
    return Program(
        maximize=-cost,
        subject_to={"budget": cp.sum(alpha) >= nu, "lower": alpha >= 0, "upper": alpha <= 1 / len(far)},
        predict=plane,
    )
