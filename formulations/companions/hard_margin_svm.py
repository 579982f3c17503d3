"""The optimal margin classifier."""

import cvxpy as cp
import numpy as np

from svmopt import Array, Labels, Points, Program, Space, classifier


def hard_margin(space: Space, X: Points, y: Labels, advice: str) -> Program:
    f = space.function()
    return Program(
        minimize=f.squared_norm / 2,
        subject_to={"margin": cp.multiply(y, f(X)) >= 1},
        predict=f,
        if_impossible=f"The classes cannot be separated {advice}",
    )


def hard_margin_dual(space: Space, X: Points, y: Labels) -> Program:
    alpha = cp.Variable(len(y), name="alpha")
    f = space.expansion(X, cp.multiply(y, alpha))
    return Program(
        maximize=cp.sum(alpha) - f.squared_norm / 2,
        subject_to={"balance": y @ alpha == 0, "lower": alpha >= 0},
        predict=f,
    )


def pulled_apart(rng: object, X: Array, y: Labels) -> dict[str, Array]:
    """Mirror the first feature, so that a plane separates the classes."""
    return {"X": np.column_stack([y * (abs(X[:, 0]) + 0.2), X[:, 1:]])}


@classifier(
    source="Boser, Guyon and Vapnik (1992)",
    cone="QP",
    standing="Confirmed numerically against scikit-learn's SVC.",
    example=pulled_apart,
)
def hard_margin_svm(space: Space, X: Points, y: Labels) -> Program:
    """Find the widest band, 2 / |w| across, that holds no point. Classes that overlap have none, and are refused."""
    advice = (
        "with this kernel. Use c_svm or nu_svm, whose soft margins let some points fall short. The RBF kernel with a "
        "larger gamma separates more, but no kernel separates equal rows with different labels."
    )
    return hard_margin(space, X, y, advice)


@hard_margin_svm.dual
def hard_margin_svm_dual(space: Space, X: Points, y: Labels) -> Program:
    return hard_margin_dual(space, X, y)
