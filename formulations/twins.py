"""One plane of a twin machine: near its own class, and a unit away from the other."""

import cvxpy as cp
import numpy as np
import scipy.linalg

from svmopt import Function, Points, Program, Space

from .blocks import hinge


def twin_plane(f: Function, own: Points, far: Points, side: int, C: float, ridge: float) -> Program:
    """The plane of class `side`, which is +1 or -1. The ridge covers the intercept too."""
    xi, margins = hinge(-side * f(far))
    return Program(
        name="plus" if side > 0 else "minus",
        minimize=ridge / 2 * (f.squared_norm + f.intercept**2) + cp.sum_squares(f(own)) / 2 + C * cp.sum(xi),
        subject_to=margins,
    )


def twin_plane_dual(space: Space, own: Points, far: Points, side: int, C: float, ridge: float) -> Program:
    """The papers' G inv(H'H + ridge I) G', in terms of E = K + 1, so that it holds for any kernel."""
    own_own, own_far, far_far = space.gram(own) + 1, space.gram(own, far) + 1, space.gram(far) + 1
    pull = scipy.linalg.solve(own_own + ridge * np.eye(len(own)), own_far, assume_a="pos")
    Q = (far_far - own_far.T @ pull) / ridge
    alpha = cp.Variable(len(far), name="alpha")
    return Program(
        maximize=cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap((Q + Q.T) / 2)) / 2,
        subject_to={"lower": alpha >= 0, "upper": alpha <= C},
        predict=space.expansion(Points.stack(own, far), side / ridge * cp.hstack([pull @ alpha, -alpha])),
    )
