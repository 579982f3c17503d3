"""Three machines with squared losses that charge for the intercept, so that their duals have no equality."""

import cvxpy as cp

from svmopt import Expression, Labels, Points, Positive, Program, Space, classifier


def dual_with_intercept(
    space: Space, X: Points, y: Labels, alpha: Expression, cost: Expression, **signs: Expression
) -> Program:
    """The intercept is y.alpha, which adds 1 to the kernel. `cost` is the conjugate of the loss."""
    f = space.expansion(X, cp.multiply(y, alpha))
    return Program(maximize=cp.sum(alpha) - (f.squared_norm + (y @ alpha) ** 2) / 2 - cost, subject_to=signs, predict=f)


@classifier(
    source="Fung and Mangasarian (2001)",
    cone="QP",
    standing="Confirmed numerically against scikit-learn's Ridge. The paper's kernel form uses k(X, x) as features.",
)
def proximal_svm(space: Space, X: Points, y: Labels, *, C: Positive = 1.0) -> Program:
    """ls_svm with the intercept penalised: one linear system. C is the paper's nu. Centre the features."""
    f, eta = space.function(), cp.Variable(len(y), name="eta")
    return Program(
        minimize=(f.squared_norm + f.intercept**2) / 2 + C / 2 * cp.sum_squares(eta),
        subject_to={"margin": 1 - eta == cp.multiply(y, f(X))},
        predict=f,
    )


@proximal_svm.dual
def proximal_svm_dual(space: Space, X: Points, y: Labels, *, C: float) -> Program:
    alpha = cp.Variable(len(y), name="alpha")
    return dual_with_intercept(space, X, y, alpha, cp.sum_squares(alpha) / (2 * C))


@classifier(
    source="Mangasarian and Musicant (2001)",
    cone="QP",
    standing="Confirmed numerically against scikit-learn's LinearSVC, and against the authors' iteration.",
)
def lagrangian_svm(space: Space, X: Points, y: Labels, *, C: Positive = 1.0) -> Program:
    """The squared hinge, with the intercept penalised. With the linear kernel it is LinearSVC at C / 2."""
    f, xi = space.function(), cp.Variable(len(y), name="xi")
    return Program(
        minimize=(f.squared_norm + f.intercept**2) / 2 + C / 2 * cp.sum_squares(xi),
        subject_to={"margin": cp.multiply(y, f(X)) >= 1 - xi},
        predict=f,
    )


@lagrangian_svm.dual
def lagrangian_svm_dual(space: Space, X: Points, y: Labels, *, C: float) -> Program:
    alpha = cp.Variable(len(y), name="alpha")
    return dual_with_intercept(space, X, y, alpha, cp.sum_squares(alpha) / (2 * C), lower=alpha >= 0)


@classifier(
    source="Lee and Mangasarian (2001)",
    cone="EXP",
    standing="Reconstructed: the textbook form. The paper's kernel form uses k(X, x) as features.",
)
def smooth_svm(space: Space, X: Points, y: Labels, *, C: Positive = 1.0, sharpness: Positive = 5.0) -> Program:
    """lagrangian_svm with the hinge's corner rounded off. It tends to that model as `sharpness` grows.

    Every point supports it, and it needs a cone solver, so lagrangian_svm is the faster of the two here.
    """
    f, xi = space.function(), cp.Variable(len(y), name="xi")
    return Program(
        minimize=(f.squared_norm + f.intercept**2) / 2 + C / 2 * cp.sum_squares(xi),
        subject_to={"margin": cp.logistic(sharpness * (1 - cp.multiply(y, f(X)))) <= sharpness * xi},
        predict=f,
    )


@smooth_svm.dual
def smooth_svm_dual(space: Space, X: Points, y: Labels, *, C: float, sharpness: float) -> Program:
    alpha, v = cp.Variable(len(y), name="alpha"), cp.Variable(len(y), name="v")
    entropy = cp.sum(cp.rel_entr(alpha, v) + cp.rel_entr(v - alpha, v))  # its domain is 0 <= alpha <= v
    return dual_with_intercept(space, X, y, alpha, cp.sum_squares(v) / (2 * C) + entropy / sharpness)
