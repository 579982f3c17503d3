"""The generalised eigenvalue proximal support vector machine."""

import cvxpy as cp
import numpy as np

from svmopt import Labels, Points, Positive, Program, Space, Stages, classifier, require_memory, rules

from ..twins import PLANE_NAMES, surfaces, with_ones


@classifier(source="Mangasarian and Wild (2006)", cone="SDP", standing="Reconstructed: the textbook form.")
def gepsvm(space: Space, X: Points, y: Labels, *, delta: Positive = 1.0) -> Stages:
    """Give each class the plane with the least ratio of its own squared values to the other class's.

    That ratio, z'Nz / z'Dz, is not convex, but its relaxation to Z = z z' is exact, and is solved as an eigenproblem.
    delta is the ridge, and covers the intercept. Unlike twin_svm, it lets the far class lie on both sides of a plane.
    """
    space, planes = surfaces(space, X), []
    size = space.dimension + 1
    require_memory(400 * size**2, f"An eigenproblem of order {size:,}", "Use fewer features, or rank=500 for a kernel.")
    for side in (+1, -1):
        own, far = with_ones(space, X[y == side]), with_ones(space, X[y != side])
        N, D = own.T @ own + delta * np.eye(size), far.T @ far
        Z = cp.Variable((size, size), symmetric=True, name="Z")
        solution = yield Program(
            name=PLANE_NAMES[side],
            minimize=cp.trace(N @ Z),
            subject_to={"scale": cp.trace(D @ Z) == 1, "outer_product": Z >> 0},
        )
        z = solution[Z][solution[Z].diagonal().argmax()]  # every row of z z' is a multiple of z
        z = z / np.copysign(np.linalg.norm(far @ z), -side * np.sum(far @ z))
        planes.append(space.plane(z[:-1], z[-1]))
    return rules.nearest_plane(planes[0], planes[1])


@gepsvm.dual
def gepsvm_dual(space: Space, X: Points, y: Labels, *, delta: float) -> Stages:
    space = surfaces(space, X)
    for side in (+1, -1):
        own, far = with_ones(space, X[y == side]), with_ones(space, X[y != side])
        N, D = own.T @ own + delta * np.eye(own.shape[1]), far.T @ far
        lam = cp.Variable(name="lambda")
        yield Program(maximize=lam, subject_to={"eigenvalue": N - lam * D >> 0})
