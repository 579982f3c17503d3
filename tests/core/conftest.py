import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale

import svmopt
from svmopt import Fraction, Positive, Program


@pytest.fixture
def pair():
    """With C = 10: w = 1, b = -1, both multipliers 0.5, and the value 0.5."""
    return np.array([[0.0], [2.0]]), np.array([-1, 1])


@pytest.fixture
def blobs():
    def make(rows, features=6, classes=2, seed=0):
        X, y = make_classification(
            rows, features, n_informative=4, n_redundant=0, n_classes=classes, flip_y=0.05, random_state=seed
        )
        return scale(X), 2 * y - 1 if classes == 2 else y

    return make


@pytest.fixture
def pinball():
    @svmopt.classifier
    def pinball_svm(space, X, y, *, C: Positive = 1.0, tau: Fraction = 0.5):
        f = space.function()
        xi = cp.Variable(len(y), name="xi")
        shortfall = 1 - cp.multiply(y, f(X))
        return Program(
            minimize=f.squared_norm / 2 + C * cp.sum(xi),
            subject_to={"inside": xi >= shortfall, "beyond": xi >= -tau * shortfall},
            predict=f,
        )

    return pinball_svm
