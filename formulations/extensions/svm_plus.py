"""Learning with privileged information."""

from typing import Any

import cvxpy as cp

from svmopt import Labels, PerRow, Points, Positive, Program, Space, classifier


@classifier(
    source="Vapnik and Vashist (2009)",
    cone="QP",
    standing="The dual agrees with the public code in wenli-vision/svmplus_matlab.",
    example=lambda rng, X, y: {"X_star": y[:, None] * X[:, :2] + 0.3 * rng.normal(size=(len(y), 2))},
)
def svm_plus(
    space: Space,
    X: Points,
    y: Labels,
    X_star: PerRow,
    *,
    C: Positive = 1.0,
    gamma_plus: Positive = 1.0,
    kernel_star: Any = "rbf",
) -> Program:
    """Model the slack itself, as a function of features X_star that are known only in training.

    A small gamma_plus lets the slack bend freely, as in the C-SVM. A large one forces a single shared slack, under
    which overlapping classes give w = 0.
    """
    f = space.function()
    xi = space.using(kernel=kernel_star, features=X_star, name="X_star").function(name="star")
    return Program(
        minimize=f.squared_norm / 2 + gamma_plus * xi.squared_norm / 2 + C * cp.sum(xi(X)),
        subject_to={"margin": cp.multiply(y, f(X)) >= 1 - xi(X), "slack": xi(X) >= 0},
        predict=f,
    )


@svm_plus.dual
def svm_plus_dual(
    space: Space, X: Points, y: Labels, X_star: PerRow, *, C: float, gamma_plus: float, kernel_star: Any
) -> Program:
    alpha, beta = cp.Variable(len(y), name="alpha"), cp.Variable(len(y), name="beta")
    f = space.expansion(X, cp.multiply(y, alpha))
    xi = space.using(kernel=kernel_star, features=X_star, name="X_star").expansion(X, alpha + beta - C)
    return Program(
        maximize=cp.sum(alpha) - f.squared_norm / 2 - xi.squared_norm / (2 * gamma_plus),
        subject_to={
            "balance": y @ alpha == 0,
            "balance_star": cp.sum(alpha + beta - C) == 0,
            "lower": [alpha >= 0, beta >= 0],
        },
        predict=[f, xi],
    )
