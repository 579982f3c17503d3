"""Support vector regression."""

import cvxpy as cp

from svmopt import Expression, NonNegative, PerRow, Points, Positive, Program, Space, Targets, regressor


def tube(space: Space, X: Points, y: Targets, costs: Expression, epsilon: float) -> Program:
    f = space.function()
    xi, xi_star = cp.Variable(len(y), name="xi"), cp.Variable(len(y), name="xi_star")
    return Program(
        minimize=f.squared_norm / 2 + costs @ (xi + xi_star),
        subject_to={
            "above": y - f(X) <= epsilon + xi,
            "below": f(X) - y <= epsilon + xi_star,
            "slack": xi >= 0,
            "slack_star": xi_star >= 0,
        },
        predict=f,
    )


def tube_dual(space: Space, X: Points, y: Targets, costs: Expression, epsilon: float) -> Program:
    alpha, alpha_star = cp.Variable(len(y), name="alpha"), cp.Variable(len(y), name="alpha_star")
    f = space.expansion(X, alpha - alpha_star)
    return Program(
        maximize=y @ (alpha - alpha_star) - epsilon * cp.sum(alpha + alpha_star) - f.squared_norm / 2,
        subject_to={
            "balance": cp.sum(alpha - alpha_star) == 0,
            "lower": [alpha >= 0, alpha_star >= 0],
            "upper": [alpha <= costs, alpha_star <= costs],
        },
        predict=f,
    )


@regressor(source="Vapnik (1995)", cone="QP", standing="Confirmed numerically against scikit-learn's SVR.")
def epsilon_svr(
    space: Space, X: Points, y: Targets, sample_weight: PerRow, *, C: Positive = 1.0, epsilon: NonNegative = 0.1
) -> Program:
    """Errors within epsilon are free, and larger ones cost C a unit. The defaults suit a standardised target."""
    return tube(space, X, y, C * sample_weight, epsilon)


@epsilon_svr.dual
def epsilon_svr_dual(
    space: Space, X: Points, y: Targets, sample_weight: PerRow, *, C: float, epsilon: float
) -> Program:
    return tube_dual(space, X, y, C * sample_weight, epsilon)
