"""The linear programming machine: a 1-norm on the coefficients of a kernel surface."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp

from svmopt import Expression, Labels, Points, Positive, Program, Space, classifier

from ..blocks import hinge


def design(space: Space, basis: Points) -> Space:
    """The linear space on g(x), which is x for the linear kernel and k(basis, x) for any other."""
    return space if space.is_linear else space.empirical(basis)


def require_features(space: Space, knowledge: Any) -> None:
    """Knowledge is stated in the features. Choosing columns is refused where a precomputed kernel hides them."""
    if knowledge is not None:
        space.exact.using(columns=[0])


def one_norm_dual(
    space: Space, X: Points, y: Labels, C: float, pulls: Sequence[Any] = (), gain: Expression = 0, **limits: Any
) -> Program:
    """The dual of |u|_1 + C sum xi. Prior knowledge adds `pulls`, each a (pull on u, pull on b), a gain and limits."""
    alpha, z = cp.Variable(len(y), name="alpha"), cp.Variable(space.dimension, name="z")
    correlation = sum((on_u for on_u, _ in pulls), space.expansion(X, cp.multiply(y, alpha)).weights)
    return Program(
        maximize=cp.sum(alpha) + gain,
        subject_to={
            "balance": sum((on_b for _, on_b in pulls), y @ alpha) == 0,
            "lower": alpha >= 0,
            "upper": alpha <= C,
            "weights": correlation == z,
            "dual_norm": cp.abs(z) <= 1,
            **limits,
        },
        predict="weights",  # u is no function of alpha: it is this constraint's multiplier
    )


@classifier(
    source="Mangasarian (2000); Weston et al. (1999)", cone="LP", standing="Reconstructed from the textbook form."
)
def linear_programming_svm(space: Space, X: Points, y: Labels, *, C: Positive = 1.0) -> Program:
    """A kernel expansion with few terms: f(x) = k(x, X) u + b, under the 1-norm of u.

    The kernel need not be semidefinite. `support_` holds the points of the expansion, which are not those on the
    margin. The optimum is often not unique, so solvers may agree on its value and differ in f.
    """
    f = design(space, X).function()
    xi, margins = hinge(cp.multiply(y, f(X)))
    return Program(minimize=cp.norm1(f.weights) + C * cp.sum(xi), subject_to=margins, predict=f)


@linear_programming_svm.dual
def linear_programming_svm_dual(space: Space, X: Points, y: Labels, *, C: float) -> Program:
    return one_norm_dual(design(space, X), X, y, C)
