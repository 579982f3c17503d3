"""The options of the decision rules take effect."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import svmopt
from svmopt import PerRow, Program, rules
from svmopt.registry import Formulation

X, y = np.array([[-3.0], [-1.0], [0.5], [2.0]]), np.array([-1, -1, 1, 1])


def line(space, slope, intercept):
    f = space.function()
    return f, [f.weights == slope, f.intercept == intercept]


@pytest.mark.parametrize(("normalise", "lengths"), [(True, (4, 0.5)), (False, (1, 1))])
def test_nearest_plane_divides_by_the_lengths_if_asked(normalise, lengths):
    def planes(space, X, y):
        (positive, first), (negative, second) = line(space, 4, -4), line(space, 0.5, 1)
        return Program(
            minimize=positive.squared_norm + negative.squared_norm,
            subject_to=dict(zip("abcd", first + second, strict=True)),
            predict=rules.nearest_plane(positive, negative, normalise=normalise),
        )

    model = Formulation(planes, "classifier", linear=True)().fit(X, y)

    x = X[:, 0]
    assert_allclose(model.decision_function(X), abs(x / 2 + 1) / lengths[1] - abs(4 * x - 4) / lengths[0], atol=1e-5)


def test_bag_maximum_takes_its_bags_by_the_name_given():
    def by_molecule(space, X, y, molecule: PerRow, bags: PerRow):
        f = space.function()
        loss = cp.sum(cp.pos(1 - cp.multiply(y, f(X))))
        return Program(minimize=f.squared_norm + loss, predict=rules.bag_maximum(f, bags="molecule"))

    data = {"molecule": np.array([0, 1, 0, 1]), "bags": np.array([0, 0, 1, 1])}
    model = Formulation(by_molecule, "classifier", linear=True)().fit(X, y, **data)

    alone = model.decision_function(X)
    assert (np.diff(alone) > 0.1).all()
    assert_allclose(model.decision_function(X, **data), alone[[2, 3, 2, 3]])
    assert_allclose(model.decision_function(X, bags=data["bags"]), alone)


def test_surrogate_rules_follow_their_seed_and_feature_names():
    rows = np.random.default_rng(0).normal(size=(200, 2))

    def text(**options):
        return str(svmopt.surrogate_rules(lambda Z: np.asarray(Z).sum(axis=1) > 0, rows, **options))

    assert text(seed=1) == text(seed=1) != text(seed=2)
    assert text(feature_names=["dose", "time"]).split() == text().replace("x0", "dose").replace("x1", "time").split()
    with pytest.raises(svmopt.InputError, match="a name of its own for each column"):
        text(feature_names=["dose"])
