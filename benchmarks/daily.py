"""The daily work: a repeated small fit, and a nested grid search."""

import compileall
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import cvxpy as cp
import numpy as np
from datasets import clusters
from kernels import ours
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from timing import best_time, figure, header, ratio, row

import svmopt
import svmopt_formulations

CONFIG = """
datasets: [{name: data, path: data.csv}]
scale: standard
models: [{name: SVM, formulation: c_svm, grid: {C: {log2: [-3, 7]}, gamma: {log2: [-9, 1]}}}]
evaluation: {folds: OUTER, inner_folds: INNER, metrics: [accuracy]}
"""

SEARCH = """
import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

table = np.loadtxt("data.csv", delimiter=",")
grid = {"svc__C": 2.0 ** np.arange(-3, 8), "svc__gamma": 2.0 ** np.arange(-9, 2)}
inner, outer = (StratifiedKFold(folds, shuffle=True, random_state=0) for folds in (INNER, OUTER))
search = GridSearchCV(make_pipeline(StandardScaler(), SVC(cache_size=2000)), grid, cv=inner, n_jobs=2)
cross_val_score(search, table[:, :-1], table[:, -1], cv=outer)
"""


def textbook_dual(X, y):
    alpha, Q = cp.Variable(len(y)), np.outer(y, y) * rbf_kernel(X)
    goal = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2)
    return cp.Problem(goal, [y @ alpha == 0, alpha >= 0, alpha <= 1]).solve()


def work():
    header("Daily work", "Work", "svmopt", "Peer", "Peer / ours")
    for rows in (300, 2000):
        X, y = clusters(rows, 10, seed=41)
        _, seconds, cell = ours("c_svm", X, y)
        for peer, solve in (("plain cvxpy", lambda: textbook_dual(X, y)), ("SVC", lambda: SVC().fit(X, y))):
            took = best_time(solve)[1]
            row(f"A repeated RBF fit, {rows:,} rows", cell, f"{peer}, {figure(took)} s", ratio(took / seconds))
    nested_grids()


def nested_grids():
    for package in (svmopt, svmopt_formulations):  # as pip has for the peer; a checkout may hold no bytecode
        compileall.compile_dir(package.__path__[0], quiet=1)
    for (outer, inner), rows in itertools.product([(5, 3), (10, 5)], (300, 1000)):
        config, search = (text.replace("OUTER", str(outer)).replace("INNER", str(inner)) for text in (CONFIG, SEARCH))
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(Path(folder, "data.csv"), np.column_stack(clusters(rows, 10, seed=42)), "%.8g", ",")
            Path(folder, "config.yaml").write_text(config)

            def command(*words):
                subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)

            run = ["-m", "svmopt", "run", "config.yaml", "--jobs", "2", "--out"]
            seconds = best_time(lambda: command(*run, tempfile.mkdtemp(dir=folder)), 15, 2)[1]
            took = best_time(lambda: command("-c", search), 15, 2)[1]
        label = f"A nested 11 x 11 grid, {outer} x {inner} folds, {rows:,} rows, as whole commands"
        row(label, f"{figure(seconds)} s", f"GridSearchCV, {figure(took)} s", ratio(took / seconds))
