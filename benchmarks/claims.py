"""The timing claims of the companion papers: python benchmarks/claims.py [twins] [general] [sparse] [tuning]

Prints the tables of docs/claims.md. A time is the CPU time of `fit` on one thread, the least of three fits, and each
is given as a ratio to a baseline fitted in turn with it, so that other work on the machine matters little.
The sparse study adds autompg and quake if SVMOPT_DATA names their folder.
"""

import argparse
import os
import time
from types import SimpleNamespace

import numpy as np
import piqp
from scipy.linalg import solve_triangular
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import svmopt
from svmopt.data import Preprocessor, read_dataset
from svmopt.data.clusters import make_exp_ndc, make_ndc

TWINS = {
    "twin_svm": {},
    "nu_twin_svm": {"nu1": 0.6, "nu2": 0.6},
    "improved_nu_twin_svm": {"nu": 0.6},
    "improved_nu_twin_svm_fast": {},
}


def least_times(models, X, y, rounds=3):
    """Fit each model in turn, so that all meet the same conditions. The first round also loads code."""
    times = np.empty((rounds, len(models)))
    for turn, number in np.ndindex(times.shape):
        start = time.process_time()
        models[number].fit(X, y)
        times[turn, number] = time.process_time() - start
    return times.min(axis=0)


def split(X, y, train):
    X, X_test, y, y_test = train_test_split(X, y, train_size=train, random_state=0)
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), scaler.transform(X_test), y, y_test


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def twins(sizes=(("linear", 1000), ("linear", 10_000), ("linear", 100_000), ("rbf", 1000), ("rbf", 2000))):
    """Each cell is how many times faster than c_svm a model trains, and its accuracy on 5,000 further rows."""
    header("Data", "Kernel", "Rows", "c_svm", "scikit-learn's SVC", *TWINS)
    for title, make in {"NDC": make_ndc, "exp-NDC": make_exp_ndc}.items():
        for kernel, rows in sizes:
            X, X_test, y, y_test = split(*make(rows + 5000), rows)
            models = [svmopt.make(name, kernel=kernel, **params) for name, params in {"c_svm": {}, **TWINS}.items()]
            with_libsvm = rows <= 10_000  # it takes minutes beyond that
            models[1:1] = [SVC(kernel=kernel)] * with_libsvm
            times = least_times(models, X, y)
            cells = [f"{times[0] / t:.2g}x, {m.score(X_test, y_test):.3f}" for t, m in zip(times, models, strict=True)]
            cells[0] = f"{times[0]:.2g} s, {models[0].score(X_test, y_test):.3f}"
            cells[1:1] = ["not run"] * (not with_libsvm)
            row(title, kernel, f"{rows:,}", *cells)


def dense_dual(Q, balance=None):
    """Maximise sum(a) - a'Qa / 2 over the unit box, by a general interior-point solver that sees only the matrix."""
    solver, ones = piqp.DenseSolver(), np.ones(len(Q))
    equality = {} if balance is None else {"A": np.asfortranarray(balance[None], float), "b": np.zeros(1)}
    solver.setup(np.asfortranarray(Q), -ones, x_l=0 * ones, x_u=ones, **equality)
    if solver.solve() != piqp.PIQP_SOLVED:
        raise RuntimeError("PIQP did not solve a dual, so its time means nothing.")


def general(rows=1000):
    """The setting in which the factor of four was claimed: one dual of n variables against two of about n / 2."""
    header("Data", "Kernel", "Rows", "twin_svm's duals against c_svm's")
    X, _, y, _ = split(*make_ndc(rows + 5000), rows)
    for kernel in ("linear", "rbf"):

        def svm(X, y, kernel=kernel):
            dense_dual(np.outer(y, y) * pairwise_kernels(X, metric=kernel), balance=y)

        def twin(X, y, kernel=kernel):
            G = np.column_stack([X if kernel == "linear" else pairwise_kernels(X, metric=kernel), np.ones(len(y))])
            for side in (+1, -1):
                own, far = G[y == side], G[y != side]
                L = np.linalg.cholesky(own.T @ own + 0.01 * np.eye(G.shape[1]))
                whitened = solve_triangular(L, far.T, lower=True)
                dense_dual(whitened.T @ whitened)

        one, two = least_times([SimpleNamespace(fit=svm), SimpleNamespace(fit=twin)], X, y)
        row("NDC", kernel, f"{rows:,}", f"{one / two:.2g}x")


def regression_sets(rows):
    """A title, X, y and gamma."""
    rng = np.random.default_rng(0)
    for count in rows:
        x = rng.uniform(-10, 10, (count * 5 // 4, 1))
        yield "sinc", x, np.sinc(x[:, 0] / np.pi) + 0.02 * rng.normal(size=len(x)), 8.0
    yield "friedman1", *make_friedman1(rows[-1] * 5 // 4, noise=1.0, random_state=0), 0.05
    yield "diabetes", *load_diabetes(return_X_y=True), 0.01
    for file in ("autompg.arff", "quake.dat") if os.environ.get("SVMOPT_DATA") else ():
        data = read_dataset(f"${{SVMOPT_DATA}}/{file}", task="regressor")
        yield file.partition(".")[0], Preprocessor.fit(data.X).transform(data.X), data.y, 0.01


def sparse(rows=(500, 5000)):
    """Both models have the sparse one's default, C = 100."""
    header("Data", "Rows", "Points kept", "Share of ls_svr's time", "R², sparse", "R², ls_svr")
    for title, features, target, gamma in regression_sets(rows):
        X, X_test, y, y_test = split(features, scale(target), 0.8)
        models = [svmopt.make(name, C=100, gamma=gamma) for name in ("renyi_sparse_ls_svr", "ls_svr")]
        few, every = least_times(models, X, y)
        scores = (f"{model.score(X_test, y_test):.3f}" for model in models)
        row(title, f"{len(y):,}", f"{len(models[0].support_) / len(y):.2%}", f"{few / every:.0%}", *scores)


def tuning(sizes=(300, 1000)):
    """Choosing among the same 29 values of C."""
    header("Rows", "Faster than a 5-fold grid search", "R², leave-one-out", "R², grid search")
    for rows in sizes:
        X, X_test, y, y_test = split(*make_friedman1(rows + 2000, noise=1.0, random_state=0), rows)
        models = [svmopt.make("tuned_ls_svr"), GridSearchCV(svmopt.make("ls_svr"), {"C": np.logspace(-3, 4, 29)})]
        closed_form, searched = least_times(models, X, y)
        row(f"{rows:,}", f"{searched / closed_form:.2g}x", *(f"{model.score(X_test, y_test):.3f}" for model in models))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (twins, general, sparse, tuning)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="study", help=f"any of {', '.join(studies)}; by default all")
    names = parser.parse_args().names or list(studies)
    if unknown := set(names) - studies.keys():
        parser.error(f"there is no study {unknown.pop()!r}")
    with threadpool_limits(1):
        for name in names:
            studies[name]()
