"""Describing one class: by a half-space, or by a ball."""

from typing import Any

import cvxpy as cp

from svmopt import Array, Expression, PerRow, Points, Program, Share, Space, outlier_detector, rules


def capped_simplex(sample_weight: Array, nu: float) -> tuple[Expression, dict[str, Any]]:
    alpha, shares = cp.Variable(len(sample_weight), name="alpha"), sample_weight / sample_weight.sum()
    return alpha, {"total": cp.sum(alpha) == 1, "lower": alpha >= 0, "upper": alpha <= shares / nu}


@outlier_detector(
    source="Schölkopf, Platt, Shawe-Taylor, Smola and Williamson (2001)",
    cone="QP",
    standing="Confirmed numerically against scikit-learn's OneClassSVM.",
    example=lambda rng, X, y: {"X": X + 2},
)
def one_class_svm(space: Space, X: Points, sample_weight: PerRow, *, nu: Share = 0.5) -> Program:
    """Separate the data from the origin. At most a share nu of the points fall outside, and at least nu support it.

    nu n f is OneClassSVM's decision function. Points on the boundary score zero up to rounding, on either side.
    The linear kernel gives w = 0 on centred data.
    """
    f, shares = space.function(), sample_weight / sample_weight.sum()
    xi, rho = cp.Variable(len(X), name="xi"), -f.intercept
    return Program(
        minimize=f.squared_norm / 2 - rho + shares @ xi / nu,
        subject_to={"inside": f(X) >= -xi, "slack": xi >= 0},
        predict=f,
        attributes={"offset": rho},
    )


@one_class_svm.dual
def one_class_svm_dual(space: Space, X: Points, sample_weight: PerRow, *, nu: float) -> Program:
    alpha, simplex = capped_simplex(sample_weight, nu)
    f = space.expansion(X, alpha)
    return Program(maximize=-f.squared_norm / 2, subject_to=simplex, predict=f)


@outlier_detector(
    source="Tax and Duin (2004)",
    cone="QP",
    standing="Reconstructed from the textbook form; equals one_class_svm under RBF. The paper's C is 1/(nu n).",
)
def svdd(space: Space, X: Points, sample_weight: PerRow, *, nu: Share = 0.5) -> Program:
    """The smallest ball that leaves out at most a share nu of the points. The score is R^2 - |phi(x) - c|^2.

    The problem is not convex in R, so its variable is s = R^2 - |c|^2. `radius_` is R.
    """
    centre, shares = space.function(intercept=False), sample_weight / sample_weight.sum()
    xi, s = cp.Variable(len(X), name="xi"), cp.Variable(name="s")
    lengths = space.exact.diagonal(X)
    return Program(
        minimize=centre.squared_norm + s + shares @ xi / nu,
        subject_to={"inside": lengths - 2 * centre(X) <= s + xi, "slack": xi >= 0},
        predict=rules.ball(centre, s),
        attributes={"radius": cp.sqrt(cp.pos(s + centre.squared_norm))},
    )


@svdd.dual
def svdd_dual(space: Space, X: Points, sample_weight: PerRow, *, nu: float) -> Program:
    alpha, simplex = capped_simplex(sample_weight, nu)
    centre = space.expansion(X, alpha)
    return Program(maximize=space.exact.diagonal(X) @ alpha - centre.squared_norm, subject_to=simplex, predict=centre)
