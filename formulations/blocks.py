"""Pieces that many formulations share."""

from typing import Any

import cvxpy as cp

from svmopt import Expression, Labels, Points, Program, Space


def hinge(margins: Expression, name: str = "xi") -> tuple[Expression, dict[str, Any]]:
    """Slacks that pay for margins under 1, and the constraints that make them so."""
    xi = cp.Variable(margins.shape, name=name)
    suffix = "" if name == "xi" else f"_{name}"
    return xi, {f"margin{suffix}": margins >= 1 - xi, f"slack{suffix}": xi >= 0}


def balanced_box(y: Labels, costs: Expression) -> tuple[Expression, dict[str, Any]]:
    """The hinge's multipliers: between 0 and their costs, and balanced because the intercept is free."""
    alpha = cp.Variable(len(y), name="alpha")
    return alpha, {"balance": y @ alpha == 0, "lower": alpha >= 0, "upper": alpha <= costs}


def soft_margin(space: Space, X: Points, y: Labels, costs: Expression) -> Program:
    """The C-SVM with a cost for each point."""
    f = space.function()
    xi, margins = hinge(cp.multiply(y, f(X)))
    return Program(minimize=f.squared_norm / 2 + costs @ xi, subject_to=margins, predict=f)


def soft_margin_dual(space: Space, X: Points, y: Labels, costs: Expression) -> Program:
    alpha, box = balanced_box(y, costs)
    f = space.expansion(X, cp.multiply(y, alpha))
    return Program(maximize=cp.sum(alpha) - f.squared_norm / 2, subject_to=box, predict=f)
