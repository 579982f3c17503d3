"""Least-squares support vector regression."""

import cvxpy as cp
import numpy as np

from svmopt import (
    Array,
    Function,
    Outcome,
    PerRow,
    Points,
    Positive,
    Program,
    Space,
    Stages,
    Targets,
    number,
    regressor,
)

DISSERTATION = "A dissertation on least-squares SVMs"
OUR_READING = "Reconstructed: our reading, made without the full text. The author's own form may differ."


def least_squares(f: Function, X: Points, y: Targets, C: float, weights: Array | None = None) -> Program:
    eta = cp.Variable(len(y), name="eta")
    squares = cp.sum_squares(eta) if weights is None else weights @ cp.square(eta)
    return Program(
        name=f.suffix.removeprefix("_"),
        minimize=f.squared_norm / 2 + C / 2 * squares,
        subject_to={"fit": y - eta == f(X)},  # this way round, the multiplier is alpha = C eta
        predict=f,
    )


def least_squares_dual(space: Space, X: Points, y: Targets, C: float, weights: Array | None = None) -> Program:
    alpha = cp.Variable(len(y), name="alpha")
    squares = cp.sum_squares(alpha) if weights is None else (1 / weights) @ cp.square(alpha)
    f = space.expansion(X, alpha)
    return Program(
        maximize=y @ alpha - f.squared_norm / 2 - squares / (2 * C),
        subject_to={"balance": cp.sum(alpha) == 0},
        predict=f,
    )


@regressor(
    source="Suykens, Van Gestel, De Brabanter, De Moor and Vandewalle (2002)",
    cone="QP",
    standing="Confirmed numerically against scikit-learn's Ridge.",
)
def ls_svr(space: Space, X: Points, y: Targets, sample_weight: PerRow, *, C: Positive = 1.0) -> Program:
    """Kernel ridge regression with a free intercept: one linear system, and nothing is sparse.

    On the targets -1 and +1 it is ls_svm. A weight of r is the same as r copies of a row. tuned_ls_svr chooses C.
    """
    return least_squares(space.function(), X, y, C, sample_weight)


@ls_svr.dual
def ls_svr_dual(space: Space, X: Points, y: Targets, sample_weight: PerRow, *, C: float) -> Program:
    used = sample_weight > 0
    return least_squares_dual(space, X[used], y[used], C, sample_weight[used])


@regressor(
    source=DISSERTATION,
    cone="QP",
    standing=OUR_READING,
)
def ls_svr_by_classification(
    space: Space, X: Points, y: Targets, *, C: Positive = 1.0, epsilon: Positive = 1.0
) -> Stages:
    """Regress by classifying: ls_svm separates the points (x, y + epsilon) from the points (x, y - epsilon).

    Its surface f(x) + eta t = 0, solved for the added coordinate t, is the prediction. That is exactly ls_svr at 2C,
    so epsilon changes no prediction, and ls_svr gets there with half the rows.
    """
    f, eta, t = space.function(), cp.Variable(name="eta"), y - y.mean()
    above, below = f(X) + eta * (t + epsilon), f(X) + eta * (t - epsilon)
    errors = cp.sum_squares(1 - above) + cp.sum_squares(1 + below)
    classified = yield Program(minimize=(f.squared_norm + eta**2) / 2 + C / 2 * errors)
    if classified[eta] * number(epsilon) > 0.1:
        return Outcome(f / -eta + y.mean(), attributes={"eta": eta})
    # The surface gains only the share eta epsilon of the objective, so the gap says little of it. Solve for it alone.
    surface = space.function()
    yield least_squares(surface, X, y, 2 * C)
    return Outcome(surface, [classified], attributes={"eta": eta})


@ls_svr_by_classification.dual
def ls_svr_by_classification_dual(space: Space, X: Points, y: Targets, *, C: float, epsilon: float) -> Program:
    labels, t = np.repeat([1.0, -1.0], len(y)), np.concatenate([y + epsilon, y - epsilon]) - y.mean()
    alpha = cp.Variable(len(t), name="alpha")
    f, eta = space.expansion(Points.stack(X, X), alpha), t @ alpha
    return Program(
        maximize=labels @ alpha - (f.squared_norm + eta**2) / 2 - cp.sum_squares(alpha) / (2 * C),
        subject_to={"balance": cp.sum(alpha) == 0},
        predict=f,
    )
