"""Linear models beside liblinear and ReHLine. Both penalise the intercept; their gaps are to our certified bound."""

import numpy as np
import scipy.sparse as sp
from datasets import clusters, plane, public
from kernels import ours
from sklearn.svm import LinearSVC
from timing import best_time, header, mean_ratio, ratio, row, timed

PROBLEMS = [
    ("20,000 x 10", lambda: clusters(20_000, 10), 1.0),
    ("20,000 x 200", lambda: plane(20_000, 200), 1.0),
    ("200,000 x 50", lambda: plane(200_000, 50), 1.0),
    ("1,000,000 x 30", lambda: plane(1_000_000, 30), 1.0),
    ("50,000 x 25, C = 0.01", lambda: plane(50_000, 25, seed=31), 0.01),
    ("100,000 x 40, C = 10", lambda: plane(100_000, 40, noise=0.2, seed=32), 10.0),
    ("* 30,000 x 60, C = 0.1", lambda: clusters(30_000, 60, seed=33), 0.1),
    ("* 300,000 x 15", lambda: clusters(300_000, 15, noise=0.05, seed=34), 1.0),
    ("adult, sparse", lambda: public("adult"), 1.0),
    ("reuters, sparse", lambda: public("reuters"), 1.0),
]


def classification():
    from rehline import plqERM_Ridge

    header("Linear C-SVM", "Data", "svmopt", "liblinear", "ReHLine", "Faster peer / ours")
    ratios = []
    for name, make, C in PROBLEMS:
        if (data := make()) is None:
            continue
        X, y = data
        model, seconds, cell = ours("c_svm", X, y, kernel="linear", C=C)

        def gap(w, b):
            return 1 - model.diagnostics_.dual_objective / (w @ w / 2 + C * np.maximum(0, 1 - y * (X @ w + b)).sum())

        peer, took = best_time(lambda: LinearSVC(loss="hinge", C=C).fit(X, y), most=3)
        cells = [timed(took, gap(peer.coef_[0], peer.intercept_[0])), ""]
        if not sp.issparse(X):
            with_ones = np.column_stack([X, np.ones(len(y))])
            peer, other = best_time(lambda: plqERM_Ridge(loss={"name": "svm"}, C=C).fit(with_ones, y), most=3)
            cells[1], took = timed(other, gap(peer.coef_[:-1], peer.coef_[-1])), min(took, other)
            ratios.append(took / seconds)
        row(name, cell, *cells, ratio(took / seconds))
    row("Geometric mean, dense", "", "", "", mean_ratio(ratios))
