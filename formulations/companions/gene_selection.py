"""Two forward selectors of features for the linear least-squares machine, made for microarrays."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmopt import (
    Array,
    Count,
    Labels,
    NonNegative,
    Outcome,
    Points,
    Positive,
    Program,
    Space,
    Stages,
    classifier,
    dense,
    number,
)

from .ls_svr import DISSERTATION, least_squares, least_squares_dual


class SubsetFit:
    """ls_svm on some columns, in closed form: alpha = Q y, where Q / C is the identity less the hat matrix U U'."""

    def __init__(self, X: Array, y: Labels, C: float, genes: list[int]) -> None:
        self.X, self.y, self.C, self.genes = X, y, C, genes
        design = np.column_stack([np.ones(len(y)), dense(X[:, genes])])
        ridge = np.eye(len(genes) + 1)[1:] / np.sqrt(C)  # it spares the intercept
        self.U = np.linalg.qr(np.vstack([design, ridge]))[0][: len(y)]
        self.alpha = self.Q_times(y)
        self.objective = y @ self.alpha / 2

    def on(self, genes: list[int]) -> "SubsetFit":
        return SubsetFit(self.X, self.y, self.C, genes)

    def Q_times(self, vectors: Array) -> Array:
        return np.asarray(self.C * (vectors - self.U @ (self.U.T @ vectors)))

    def weights(self) -> Array:
        return np.asarray(self.alpha @ self.X[:, self.genes])

    def drops(self) -> Array:
        """By how much each further gene would lower the objective; -inf for those already in."""
        x_Q_x = self.C * np.maximum((self.X**2).sum(axis=0) - ((self.U.T @ self.X) ** 2).sum(axis=0), 0)
        drops = (self.alpha @ self.X) ** 2 / (1 + x_Q_x) / 2
        drops[self.genes] = -np.inf
        return np.asarray(drops)

    def held_out(self, genes: Array) -> list[tuple[int, float]]:
        """With each of these genes added: the leave-one-out errors, and their total depth on the wrong side."""
        x = dense(self.X[:, genes])
        q = self.Q_times(x)
        scale = 1 + (x * q).sum(axis=0)
        alpha = self.alpha[:, None] - q * (self.alpha @ x) / scale
        diagonal = self.C * (1 - (self.U**2).sum(axis=1, keepdims=True)) - q**2 / scale
        margins = 1 - self.y[:, None] * alpha / diagonal
        return list(zip((margins <= 0).sum(axis=0), np.maximum(-margins, 0).sum(axis=0), strict=True))


def empty_fit(X: Points, y: Labels, C: float) -> SubsetFit:
    columns = X.array  # the intercept absorbs the means, and centring keeps them out of the rounding
    return SubsetFit(columns if sp.issparse(columns) else columns - columns.mean(axis=0), y, number(C), [])


def by_objective(X: Points, y: Labels, C: float, stop_tol: float, max_features: int) -> list[int]:
    fit = empty_fit(X, y, C)
    least_drop, records = number(stop_tol) * fit.objective, {0: fit.objective}  # the least objective at each size
    while len(fit.genes) < min(max_features, X.shape[1]):
        drops = fit.drops()
        if fit.genes and drops.max() < least_drop:
            break
        fit = fit.on([*fit.genes, int(drops.argmax())])
        records[len(fit.genes)] = min(fit.objective, records.get(len(fit.genes), np.inf))
        while len(fit.genes) > 2:
            weakest = fit.genes[abs(fit.weights()).argmin()]
            smaller = fit.on([gene for gene in fit.genes if gene != weakest])
            if smaller.objective >= (1 - 1e-10) * records[len(smaller.genes)]:
                break
            fit, records[len(smaller.genes)] = smaller, smaller.objective
    return fit.genes


def by_held_out_errors(X: Points, y: Labels, C: float, pool: int, max_features: int) -> list[int]:
    fit, least = empty_fit(X, y, C), (np.inf, np.inf)
    while len(fit.genes) < min(max_features, X.shape[1]) and least[0] > 0:
        candidates = np.argsort(-fit.drops(), kind="stable")[: min(pool, X.shape[1] - len(fit.genes))]
        scores = fit.held_out(candidates)
        if not min(scores) < least:
            break
        least = min(scores)
        fit = fit.on([*fit.genes, int(candidates[scores.index(least)])])
    return fit.genes


def fit_selected(space: Space, X: Points, y: Labels, C: float, genes: list[int]) -> Stages:
    f = space.using(columns=genes).function()
    fitted = (yield least_squares(f, X, y, C))[f]
    weights = np.zeros(X.shape[1])
    weights[genes] = fitted.weights
    plane = replace(fitted, space=space, weights=weights)
    return Outcome(plane, optimal=False, attributes={"selected": np.array(genes)})


@classifier(
    linear=True,
    selects=True,
    source=DISSERTATION,
    cone="QP",
    standing="Reconstructed: the source gives the two criteria. The rules for accepting and stopping are our own.",
)
def ls_forward_selection(
    space: Space, X: Points, y: Labels, *, C: Positive = 1.0, stop_tol: NonNegative = 0.01, max_features: Count = 50
) -> Stages:
    """Add the feature that lowers ls_svm's objective most, and drop the weakest whenever that beats an earlier set.

    It stops when no feature gains stop_tol times the objective of the empty set. `selected_` holds at least one, in
    order of entry. It is a selector and a classifier. Standardise the features, and select inside each fold.
    """
    return fit_selected(space, X, y, C, by_objective(X, y, C, stop_tol, max_features))


@ls_forward_selection.dual
def ls_forward_selection_dual(
    space: Space, X: Points, y: Labels, *, C: float, stop_tol: float, max_features: int
) -> Program:
    return least_squares_dual(space.using(columns=by_objective(X, y, C, stop_tol, max_features)), X, y, C)


@classifier(
    linear=True,
    selects=True,
    source=f"{DISSERTATION}; Tang, Suganthan and Yao (2006)",
    cone="QP",
    standing="Reconstructed: the pool, the tie-breaking bound and the stopping rule are our reading.",
)
def ls_loo_forward_selection(
    space: Space, X: Points, y: Labels, *, C: Positive = 1.0, pool: Count = 20, max_features: Count = 50
) -> Stages:
    """Of the `pool` features that lower ls_svm's objective most, add the one with the fewest leave-one-out errors.

    Ties go to the shallower errors. It stops at no errors, or when nothing improves. That count guided the choice,
    so it is no estimate of accuracy. Standardise the features, and select inside each fold.
    """
    return fit_selected(space, X, y, C, by_held_out_errors(X, y, C, pool, max_features))


@ls_loo_forward_selection.dual
def ls_loo_forward_selection_dual(
    space: Space, X: Points, y: Labels, *, C: float, pool: int, max_features: int
) -> Program:
    return least_squares_dual(space.using(columns=by_held_out_errors(X, y, C, pool, max_features)), X, y, C)
