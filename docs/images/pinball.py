"""Draw pinball.png, the README's picture: python docs/images/pinball.py"""

from pathlib import Path

import cvxpy as cp
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

import svmopt
from svmopt import Fraction, Positive, Program
from svmopt.explain import plots


@svmopt.classifier
def pinball_svm(space, X, y, *, C: Positive = 1.0, tau: Fraction = 0.5):
    """Huang, Shi and Suykens (2014): points beyond the margin pay too."""
    f = space.function()
    xi = cp.Variable(len(y), name="xi")
    shortfall = 1 - cp.multiply(y, f(X))
    return Program(
        minimize=f.squared_norm / 2 + C * cp.sum(xi),
        subject_to={"inside": xi >= shortfall, "beyond": xi >= -tau * shortfall},
        predict=f,
    )


if __name__ == "__main__":
    X, y = make_moons(90, noise=0.2, random_state=0)
    model = pinball_svm(C=10, kernel="rbf").fit(X, y)
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1.25, 1])
    plots.boundary(model, X, y, ax=left).set_title("pinball_svm(C=10, tau=0.5)")
    plots.multipliers(model, ax=right).set_title("its multipliers lie in [-tau C, C]")
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=100, metadata={"Software": None})
