"""A formulation that lives outside svmopt. Install it with `pip install ./examples/plugin`."""

import cvxpy as cp

import svmopt
from svmopt import Positive, Program


@svmopt.classifier(source="Wang, Zhu and Zou (2008) use this loss", cone="QP")
def huber_svm(space, X, y, *, C: Positive = 1.0, delta: Positive = 0.5):
    """The hinge with its corner rounded over a width delta. As delta shrinks, it becomes the C-SVM."""
    f = space.function()
    xi = cp.Variable(len(y), name="xi")
    return Program(
        minimize=f.squared_norm / 2 + C / (2 * delta) * cp.sum(cp.huber(xi, delta)),
        subject_to={"margin": cp.multiply(y, f(X)) >= 1 - xi},
        predict=f,
    )
