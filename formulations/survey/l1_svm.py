"""The 1-norm support vector machine."""

import cvxpy as cp

from svmopt import Labels, Points, Positive, Program, Space, classifier

from ..blocks import balanced_box, hinge


@classifier(
    linear=True,
    source="Bradley and Mangasarian (1998); Zhu, Rosset, Hastie and Tibshirani (2004)",
    equations=range(105, 109),
    cone="LP",
    standing="Reconstructed from the survey's prose, in which (106) and (107) survive.",
)
def l1_svm(space: Space, X: Points, y: Labels, *, C: Positive = 1.0) -> Program:
    """Select features: the 1-norm sets many weights to exactly zero. Standardise the features first."""
    f = space.function()
    xi, margins = hinge(cp.multiply(y, f(X)))
    return Program(minimize=cp.norm1(f.weights) + C * cp.sum(xi), subject_to=margins, predict=f)


@l1_svm.dual
def l1_svm_dual(space: Space, X: Points, y: Labels, *, C: float) -> Program:
    alpha, box = balanced_box(y, C)
    correlation = space.expansion(X, cp.multiply(y, alpha)).weights
    z = cp.Variable(correlation.shape, name="z")
    return Program(
        maximize=cp.sum(alpha),
        subject_to={**box, "weights": correlation == z, "dual_norm": cp.abs(z) <= 1},
        predict="weights",  # w is no function of alpha: it is this constraint's multiplier
    )
