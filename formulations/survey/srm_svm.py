"""Structural risk minimisation, taken literally."""

import cvxpy as cp

from svmopt import Labels, Points, Positive, Program, Space, classifier

from ..blocks import balanced_box, hinge


@classifier(
    source="Zhang et al. (2010)",
    equations=range(9, 15),
    cone="SOCP",
    standing="Reconstructed from the survey's prose, in which (10), (13) and (14) survive.",
)
def srm_svm(space: Space, X: Points, y: Labels, *, t: Positive = 1.0) -> Program:
    """The least hinge loss among the functions with |w| <= t."""
    f = space.function()
    xi, margins = hinge(cp.multiply(y, f(X)))
    return Program(minimize=cp.sum(xi), subject_to={**margins, "ball": f.norm <= t}, predict=f)


@srm_svm.dual
def srm_svm_dual(space: Space, X: Points, y: Labels, *, t: float) -> Program:
    alpha, box = balanced_box(y, 1)
    z = space.expansion(X, cp.multiply(y, alpha))
    return Program(maximize=cp.sum(alpha) - t * z.norm, subject_to=box, predict=z)
