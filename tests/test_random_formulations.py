"""Random primals on awkward data must agree with the same problem solved in plain cvxpy.

SVMOPT_EXAMPLES=2000 runs the long mode.
"""

import os
import warnings
from contextlib import suppress
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels

import svmopt
from svmopt import Program

EXAMPLES = int(os.environ.get("SVMOPT_EXAMPLES", 120))


def slack_loss(linear, quadratic, rows):
    """A loss written with a slack variable that lies above each of `rows` of the shortfall."""

    def loss(shortfall):
        xi = cp.Variable(shortfall.shape)
        cost = linear * xi + quadratic * cp.square(xi) if quadratic else linear * xi
        return cost, [xi >= slope * shortfall + level for slope, level in rows]

    return loss


def atom_loss(atom):
    return lambda shortfall: (atom(shortfall), [])


LOSSES = {
    "hinge": atom_loss(cp.pos),
    "hinge slack": slack_loss(1, 0, [(1, 0), (0, 0)]),
    "pinball": atom_loss(lambda s: cp.maximum(s, -0.3 * s)),
    "three pieces": atom_loss(lambda s: cp.maximum(0, s / 2, 2 * s - 1.5)),
    "three pieces slack": slack_loss(1, 0, [(0, 0), (0.5, 0), (2, -1.5)]),
    "squared hinge": atom_loss(lambda s: cp.square(cp.pos(s))),
    "squared slack": slack_loss(0, 1, [(1, 0)]),
    "linear plus quadratic": slack_loss(1, 0.5, [(1, 0), (0, 0)]),
    "huberised hinge": atom_loss(lambda s: cp.huber(cp.pos(s), 0.5)),
    "huber": atom_loss(lambda s: cp.huber(s, 0.4)),
    "square": atom_loss(cp.square),
    "tube": atom_loss(lambda s: cp.pos(cp.abs(s) - 0.2)),
    "squared tube": atom_loss(lambda s: cp.square(cp.pos(cp.abs(s) - 0.2))),
    "absolute plus hinge": atom_loss(lambda s: cp.abs(s) / 4 + cp.pos(s - 0.5)),
}
EXTRAS = ["none", "no intercept", "penalised intercept", "free margin", "free tube", "pull", "mean score", "ball"]


@dataclass(frozen=True)
class Case:
    losses: tuple[str, str]
    extra: str
    kernel: str
    C: float
    scale: float
    rows: int
    quirk: str
    seed: int

    def data(self):
        rng = np.random.default_rng(self.seed)
        X = rng.normal(size=(self.rows, 3))
        score = X[:, 0] + (0 if self.quirk == "separable" else 0.7) * rng.normal(size=self.rows)
        y = np.where(score >= (score.max() if self.quirk == "imbalance" else np.median(score)), 1.0, -1.0)
        weights = np.ones(self.rows)
        if self.quirk == "repeats":
            X[self.rows // 2 :] = X[: self.rows - self.rows // 2]
        if self.quirk == "constant column":
            X[:, 1] = 3.0
        if self.quirk == "mixed scales":
            X *= [1, 1e-3, 1e3]
        if self.quirk == "weights":
            weights = rng.uniform(0, 3, self.rows) * (rng.random(self.rows) > 0.2)
            weights[[score.argmin(), score.argmax()]] = 1
        return X * self.scale, y, weights

    def statement(self, values, squared_norm, norm, b, y, weights):
        """The objective and constraints, for our function or for an explicit one."""
        objective, constraints, margin = squared_norm / 2, [], 1
        if self.extra == "penalised intercept":
            objective += cp.square(b) / 2
        if self.extra == "free margin":
            margin = cp.Variable()
            objective += cp.square(margin - 1) * self.C * 4
        if self.extra == "pull":
            objective -= 0.01 * (y - y.mean()) @ values(slice(None))
        if self.extra == "mean score":
            constraints.append(cp.sum(values(slice(None))) / len(y) == 0.1)
        if self.extra == "ball":
            constraints.append(norm <= 0.7)
        if self.extra == "free tube":
            width = cp.Variable(nonneg=True)
            objective += self.C * (cp.sum(cp.pos(cp.abs(y - values(slice(None))) - width)) + 0.37 * len(y) * width)
        for name, rows in zip(self.losses, [y > 0, y < 0], strict=True):
            cost, more = LOSSES[name](margin - cp.multiply(y[rows], values(rows)))
            objective += self.C * (weights[rows] @ cost)
            constraints += more
        return objective, constraints

    def fit(self, **options):
        X, y, weights = self.data()

        @svmopt.classifier
        def random_svm(space, X, y):
            f = space.function(intercept=self.extra != "no intercept")
            goal, limits = self.statement(lambda rows: f(X[rows]), f.squared_norm, f.norm, f.intercept, y, weights)
            return Program(minimize=goal, subject_to=limits, predict=f)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return random_svm(kernel=self.kernel, gamma=0.3 / self.scale**2, **options).fit(X, y)

    def cost_of(self, values, norm, b):
        """The objective at a given function, with the slacks and extra variables chosen by cvxpy."""
        _, y, weights = self.data()
        constant = cp.Constant
        parts = (lambda rows: constant(values[rows]), constant(norm**2), constant(norm), constant(b))
        goal, limits = self.statement(*parts, y, weights)
        limits = [limit for limit in limits if limit.variables()]
        cost = solved(goal / self.C, limits)
        if cost < np.inf:  # slacks a hair too low would save much at a large C, so they pay the steepest slope
            cost += 6 * sum(np.sum(limit.violation()) for limit in limits)
        return cost * self.C

    def reference(self):
        """The objective of plain cvxpy's model. Any model's is an upper bound, whatever its solver says."""
        X, y, weights = self.data()
        F = X
        if self.kernel != "linear":
            values, vectors = np.linalg.eigh(pairwise_kernels(X, metric=self.kernel, gamma=0.3 / self.scale**2))
            F = vectors * np.sqrt(values.clip(0))
        w, b = cp.Variable(F.shape[1]), cp.Constant(0) if self.extra == "no intercept" else cp.Variable()
        solved(*self.statement(lambda rows: F[rows] @ w + b, cp.sum_squares(w), cp.norm2(w), b, y, weights))
        if w.value is None:
            return np.inf
        shrunk = w.value * min(1, 0.7 / np.linalg.norm(w.value)) if self.extra == "ball" else w.value
        offset = 0.1 - np.mean(F @ shrunk) if self.extra == "mean score" else float(b.value)
        return self.cost_of(F @ shrunk + offset, np.linalg.norm(shrunk), offset)


def solved(objective, constraints):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Clarabel can stall short of the tight tolerances on a problem that it solves at its own.
        for tolerances in ({"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}, {}):
            with suppress(cp.SolverError):
                value = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL, **tolerances)
                if value > -np.inf:  # every case is bounded below, whatever Clarabel says of large numbers
                    return value
        return np.inf


def cases(costs, scales):
    return st.builds(
        Case,
        losses=st.tuples(*[st.sampled_from(list(LOSSES))] * 2),
        extra=st.sampled_from(EXTRAS),
        kernel=st.sampled_from(["rbf", "linear"]),
        C=st.sampled_from(costs),
        scale=st.sampled_from(scales),
        rows=st.sampled_from([2, 7, 30, 90]),
        quirk=st.sampled_from(["none", "separable", "repeats", "constant column", "imbalance", "weights"]),
        seed=st.integers(0, 1000),
    )


def checked(test):
    quiet = list(HealthCheck)
    return settings(max_examples=EXAMPLES, derandomize=True, deadline=None, suppress_health_check=quiet)(test)


@checked
@given(cases([0.01, 1.0, 100.0], [0.1, 1.0, 10.0]))
def test_the_automatic_route_agrees_with_plain_cvxpy(case):
    diagnostics = case.fit().diagnostics_

    assert diagnostics.certified
    assert diagnostics.objective == pytest.approx(case.reference(), rel=2e-6, abs=1e-9)


@checked
@given(cases([1e-6, 1.0, 1e4, 1e8], [1e-6, 1.0, 1e6]))
def test_certified_is_never_said_of_a_beatable_answer(case):
    try:
        model = case.fit()
    except svmopt.SolverError:
        assert case.C * max(case.scale, 1) ** 2 >= 1e12 or case.scale < 1, "only extreme problems may be refused"
        return
    diagnostics = model.diagnostics_

    if diagnostics.certified:
        # Plain cvxpy's cost is accurate only to its own absolute tolerance.
        assert diagnostics.objective <= case.reference() + 1e-6 * abs(diagnostics.objective) + 1e-10 * case.C
