"""Linear machines for inputs that are known only by their means and covariances."""

from typing import Annotated, Any, Literal, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.special

from svmopt import (
    Array,
    Expression,
    InputError,
    Interval,
    Labels,
    Points,
    Positive,
    Program,
    Space,
    classifier,
    dense,
    number,
    require,
    require_memory,
)

from ..blocks import balanced_box, hinge

Chance: TypeAlias = Annotated[float, Interval(ge=0, lt=1)]
Noise: TypeAlias = Literal["any", "gaussian"]


def clearance(eta: float, noise: Noise = "any") -> float:
    """A half-space holds with probability eta if the mean clears it by this many standard deviations."""
    if noise == "any":
        return float(np.sqrt(number(eta) / (1 - number(eta))))
    require(eta >= 0.5, f"eta={eta:g} is not convex under Gaussian noise. Raise it to 0.5, or use noise='any'.")
    return float(scipy.special.ndtri(number(eta)))


def require_room(features: int) -> None:
    require_memory(200 * features**2, f"A covariance of {features:,} features", "Use fewer features.")


def square_roots(S: Array) -> Array:
    """The symmetric roots of a stack of covariances, by eigenvalues, since they may be singular."""
    values, vectors = np.linalg.eigh(S)
    rounding = 1e-6 * abs(values).max(axis=1)
    require(
        (abs(S - S.mT).max(axis=(1, 2)) <= rounding).all() and (values[:, 0] >= -rounding).all(),
        f"Covariances must be symmetric and positive semidefinite. These differ from their transposes by up to "
        f"{abs(S - S.mT).max():.3g}, and their least eigenvalue is {values.min():.3g}.",
    )
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0))[:, None, :] @ vectors.mT)


def ellipsoids(X: Points, covariances: Any, kappa: float) -> Array:
    """The roots R_i, one above another. There is just one if the points share it."""
    n, d = X.shape
    require_room(d)
    try:
        S = np.asarray(covariances, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"covariances must be an array of numbers. {error}") from error
    require(
        S.shape in ((), (d, d), (n, d, d)) and np.isfinite(S).all(),
        f"covariances has shape {S.shape}, but must be one finite variance, one {d} x {d} matrix, or {n} of them.",
    )
    return kappa * square_roots((S if S.ndim else S * np.eye(d)).reshape(-1, d, d)).reshape(-1, d)


def deviations(R: Array, w: Expression) -> Expression:
    """|R_i w| for each root."""
    return cp.norm(cp.reshape(R @ w, (-1, R.shape[1]), order="C"), axis=1)


def ellipsoid_dual(pull: Expression, R: Array, alpha: Expression, limits: dict[str, Any]) -> Program:
    """Each ellipsoid moves its point against w, by R_i v_i / alpha_i."""
    V = cp.Variable((len(R) // R.shape[1], R.shape[1]), name="V")
    w = pull - R.T @ cp.vec(V, order="C")
    return Program(
        maximize=cp.sum(alpha) - cp.sum_squares(w) / 2,
        subject_to={**limits, "reach": cp.norm(V, axis=1) <= (alpha if V.shape[0] > 1 else cp.sum(alpha))},
        predict=w,
    )


def some_noise(rng: np.random.Generator, X: Array, y: Labels) -> dict[str, Any]:
    factor = 0.1 * rng.normal(size=(X.shape[1], X.shape[1]))
    return {"covariances": factor @ factor.T}


@classifier(
    linear=True,
    source="Shivaswamy, Bhattacharyya and Smola (2006)",
    cone="SOCP",
    standing="Reconstructed from the textbook form. The paper bounds |w| instead, which traces the same models.",
    example=some_noise,
)
def chance_constrained_svm(
    space: Space,
    X: Points,
    y: Labels,
    covariances: Array,
    *,
    C: Positive = 1.0,
    eta: Chance = 0.5,
    noise: Noise = "any",
) -> Program:
    """Each point must clear its margin with probability eta, under any noise with its covariance.

    `covariances` is one variance for every feature, one d x d matrix, or a matrix for each row, in the units of X.
    Ellipsoids that are large beside the gap between the classes give w = 0.
    """
    R = ellipsoids(X, covariances, clearance(eta, noise))
    f = space.function()
    xi, margins = hinge(cp.multiply(y, f(X)) - deviations(R, f.weights))
    return Program(minimize=f.squared_norm / 2 + C * cp.sum(xi), subject_to=margins, predict=f)


@chance_constrained_svm.dual
def chance_constrained_svm_dual(
    space: Space, X: Points, y: Labels, covariances: Array, *, C: float, eta: float, noise: Noise
) -> Program:
    alpha, box = balanced_box(y, C)
    R = ellipsoids(X, covariances, clearance(eta, noise))
    return ellipsoid_dual(space.expansion(X, cp.multiply(y, alpha)).weights, R, alpha, box)


SIDES = np.array([1.0, -1.0])


def class_moments(X: Points, y: Labels, eta1: float, eta2: float) -> tuple[Array, Array]:
    """The means of the classes +1 and -1, and the roots of their ellipsoids."""
    require_room(X.shape[1])
    classes = [dense(X[y == side].array) for side in SIDES]
    first, second = square_roots(np.array([np.atleast_2d(np.cov(A.T, bias=True)) for A in classes]))
    return np.array([A.mean(axis=0) for A in classes]), np.vstack([clearance(eta1) * first, clearance(eta2) * second])


def classes_apart(rng: np.random.Generator, X: Array, y: Labels) -> dict[str, Any]:
    return {"X": X + y[:, None]}


@classifier(
    linear=True,
    source="Nath and Bhattacharyya (2007)",
    cone="SOCP",
    standing="Reconstructed from the textbook form.",
    example=classes_apart,
)
def moment_socp_svm(space: Space, X: Points, y: Labels, *, eta1: Chance = 0.5, eta2: Chance = 0.5) -> Program:
    """Guarantee the accuracy eta1 on classes_[1] and eta2 on classes_[0], from their means and covariances alone.

    The program has two constraints however many rows there are, and no row is a support vector.
    """
    means, R = class_moments(X, y, eta1, eta2)
    f = space.function()
    return Program(
        minimize=f.squared_norm / 2,
        subject_to={"margin": cp.multiply(SIDES, f(means)) >= 1 + deviations(R, f.weights)},
        predict=f,
        if_impossible=f"The two classes' ellipsoids meet at eta1={eta1:g} and eta2={eta2:g}. Lower eta1 or eta2.",
    )


@moment_socp_svm.dual
def moment_socp_svm_dual(space: Space, X: Points, y: Labels, *, eta1: float, eta2: float) -> Program:
    means, R = class_moments(X, y, eta1, eta2)
    alpha = cp.Variable(2, name="alpha")
    return ellipsoid_dual(means.T @ cp.multiply(SIDES, alpha), R, alpha, {"balance": SIDES @ alpha == 0})
