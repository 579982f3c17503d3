"""Support vector machines that maximise the area under the ROC curve."""

from dataclasses import replace
from typing import Annotated

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from svmopt import (
    Array,
    Count,
    Expression,
    Interval,
    Labels,
    Points,
    Positive,
    Program,
    Space,
    Stages,
    classifier,
    dense,
    require_memory,
)

from ..blocks import hinge
from ..intercepts import best_intercept

BYTES_PER_PAIR = 2000


def pair_matrix(y: Labels) -> sp.csr_array:
    """A row for each pair of a positive and a negative point, with +1 at the one and -1 at the other."""
    rows = sp.eye_array(len(y), format="csr")
    positive, negative = np.flatnonzero(y > 0), np.flatnonzero(y < 0)
    return rows[np.repeat(positive, len(negative))] - rows[np.tile(negative, len(positive))]


def require_room_for_pairs(y: Labels, bytes_each: int, advice: str) -> None:
    positives, negatives = int((y > 0).sum()), int((y < 0).sum())
    what = f"Ranking {positives:,} positive rows against {negatives:,} negative, in {positives * negatives:,} pairs,"
    require_memory(positives * negatives * bytes_each, what, advice)


def ranking(space: Space, X: Points, y: Labels, pairs: sp.csr_array, costs: Expression) -> Stages:
    f = space.function(intercept=False)
    xi, margins = hinge(pairs @ f(X))
    solution = yield Program(minimize=f.squared_norm / 2 + costs @ xi, subject_to=margins)
    # Differences cannot see an intercept. To classify, take the one that suits both classes equally.
    class_sizes = np.where(y > 0, (y > 0).sum(), (y < 0).sum())
    return replace(solution[f], intercept=best_intercept(solution[f](X), y, 1 / class_sizes))


def ranking_dual(space: Space, X: Points, pairs: sp.csr_array, costs: Expression) -> Program:
    alpha, beta = cp.Variable(pairs.shape[0], name="alpha"), cp.Variable(len(X), name="beta")
    f = space.expansion(X, beta)  # through beta, the kernel stays between points, and never between pairs
    return Program(
        maximize=cp.sum(alpha) - f.squared_norm / 2,
        subject_to={"expansion": beta == pairs.T @ alpha, "lower": alpha >= 0, "upper": alpha <= costs},
        predict=f,
    )


@classifier(
    source="Ataman and Street (2005); Brefeld and Scheffer (2005)",
    equations=range(29, 32),
    cone="QP",
    standing="Reconstructed from the survey's prose. The threshold between the classes is this project's.",
)
def auc_svm(space: Space, X: Points, y: Labels, *, C: Positive = 1.0) -> Stages:
    """Score every positive point at least 1 above every negative one, which bounds the training AUC from below.

    C is paid for each pair, so useful values are small: try 1 / rows.
    """
    require_room_for_pairs(y, BYTES_PER_PAIR, "Use auc_svm_kmeans, or a sample of the larger class.")
    pairs = pair_matrix(y)
    return (yield from ranking(space, X, y, pairs, C * np.ones(pairs.shape[0])))


@auc_svm.dual
def auc_svm_dual(space: Space, X: Points, y: Labels, *, C: float) -> Program:
    return ranking_dual(space, X, pair_matrix(y), C)


def clustered_pairs(X: Points, y: Labels, n_clusters: int | None, seed: int) -> tuple[sp.csr_array, Array]:
    """The matrix that takes X to the clusters' mean differences, and the clusters' sizes."""
    require_room_for_pairs(y, 100 + 32 * X.shape[1], "Use a sample of the larger class, or fewer features.")
    pairs = pair_matrix(y)
    # np.unique also sorts, so the clusters do not depend on the order of the rows.
    differences, cluster, repeats = np.unique(dense(pairs @ X.array), axis=0, return_inverse=True, return_counts=True)
    cluster, count = cluster.ravel(), min(n_clusters or len(y), len(differences))
    if count < len(differences):
        from sklearn.cluster import MiniBatchKMeans  # slow to import, and only needed here

        means = MiniBatchKMeans(count, batch_size=max(1024, 2 * count), n_init=1, random_state=seed)
        with threadpool_limits(1):  # on batches this small, threads mostly wait for each other
            cluster = means.fit_predict(differences, sample_weight=repeats)[cluster]
    sizes = np.bincount(cluster, minlength=count)
    averaging = sp.csr_array((1 / sizes[cluster], (cluster, np.arange(len(cluster)))), shape=(count, len(cluster)))
    return averaging @ pairs, sizes


@classifier(
    linear=True,
    source="Brefeld and Scheffer (2005)",
    equations=range(29, 32),
    cone="QP",
    standing="Reconstructed from the survey's prose. The default number of centres is a reading of a garbled line; "
    "weighting them by size, and the threshold, are this project's.",
)
def auc_svm_kmeans(
    space: Space,
    X: Points,
    y: Labels,
    *,
    C: Positive = 1.0,
    n_clusters: Count | None = None,
    random_state: Annotated[int, Interval(ge=0)] = 0,
) -> Stages:
    """auc_svm on the k-means centres of the pairs' differences: by default, as many centres as there are rows.

    Each centre pays for all the pairs in its cluster, so the optimum is a lower bound on auc_svm's at the same C.
    """
    centres, sizes = clustered_pairs(X, y, n_clusters, random_state)
    return (yield from ranking(space, X, y, centres, C * sizes))


@auc_svm_kmeans.dual
def auc_svm_kmeans_dual(
    space: Space, X: Points, y: Labels, *, C: float, n_clusters: int | None, random_state: int
) -> Program:
    centres, sizes = clustered_pairs(X, y, n_clusters, random_state)
    return ranking_dual(space, X, centres, C * sizes)
