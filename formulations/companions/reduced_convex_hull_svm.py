"""The nearest points of two reduced convex hulls."""

import cvxpy as cp

from svmopt import Labels, Points, Positive, Program, Space, classifier, require

from ..blocks import balanced_box


@classifier(
    source="Bennett and Bredensteiner (2000)",
    cone="QP",
    standing="Reconstructed: the textbook form. It is nu_svm at nu = 2 / (mu n), on another scale.",
)
def reduced_convex_hull_svm(space: Space, X: Points, y: Labels, *, mu: Positive = 0.1) -> Program:
    """Shrink each class's convex hull, by capping a point's weight at mu, and join the hulls' nearest points.

    w is the difference of those points, and the optimum is minus half their squared distance. Each class needs 1 / mu
    rows. Hulls that still overlap give w = 0, with a warning: lower mu.
    """
    smaller = int(min((y > 0).sum(), (y < 0).sum()))
    require(
        mu >= 1 / smaller,
        f"mu={mu:g} leaves a hull empty: the smaller class has {smaller} rows, whose weights must add up to 1, so mu "
        f"must be at least 1 / {smaller} = {1 / smaller:.3g}. Raise mu, or use c_svm, which has no such limit.",
    )
    f = space.function()
    xi, rho = cp.Variable(len(y), name="xi"), cp.Variable(name="rho")
    return Program(
        minimize=f.squared_norm / 2 - 2 * rho + mu * cp.sum(xi),
        subject_to={"margin": cp.multiply(y, f(X)) >= rho - xi, "slack": xi >= 0},
        predict=f,
        attributes={"rho": rho},
    )


@reduced_convex_hull_svm.dual
def reduced_convex_hull_svm_dual(space: Space, X: Points, y: Labels, *, mu: float) -> Program:
    alpha, box = balanced_box(y, mu)
    difference = space.expansion(X, cp.multiply(y, alpha))
    return Program(
        maximize=-difference.squared_norm / 2, subject_to={**box, "hulls": cp.sum(alpha) == 2}, predict=difference
    )
