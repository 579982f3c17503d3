"""Structural risk minimisation, taken literally."""

from typing import Any

import cvxpy as cp
import numpy as np

from svmopt import Formulation, Labels, Points, Positive, Program, Space, classifier, require

from ..blocks import balanced_box, hinge
from .c_svm import c_svm


@classifier(
    source="Zhang et al. (2010)",
    equations=range(9, 15),
    cone="SOCP",
    standing="Reconstructed from the survey's prose, in which (10), (13) and (14) survive.",
)
def srm_svm(space: Space, X: Points, y: Labels, *, t: Positive = 1.0) -> Program:
    """The least hinge loss among the functions with |w| <= t.

    At t = psi(C) this is c_svm. `psi` and `psi_inverse`, in svmopt_formulations.survey.srm_svm, map one to the other.
    """
    f = space.function()
    xi, margins = hinge(cp.multiply(y, f(X)))
    return Program(minimize=cp.sum(xi), subject_to={**margins, "ball": f.norm <= t}, predict=f)


@srm_svm.dual
def srm_svm_dual(space: Space, X: Points, y: Labels, *, t: float) -> Program:
    alpha, box = balanced_box(y, 1)
    z = space.expansion(X, cp.multiply(y, alpha))
    return Program(maximize=cp.sum(alpha) - t * z.norm, subject_to=box, predict=z)


def psi(C: float, X: Any, y: Any, **options: Any) -> float:
    """The t at which srm_svm gives c_svm's model at this C: that model's |w|. `options` name the kernel and so on."""
    points = _binary_fit(c_svm, X, y, C=C, **options).points
    return float(np.sqrt(max(points["coefficient"] @ points["value"], 0.0)))  # b drops out: the coefficients sum to 0


def psi_inverse(t: float, X: Any, y: Any, **options: Any) -> float:
    """A C at which c_svm gives srm_svm's model at this t. It is infinite if the ball is too wide to matter.

    psi has flat stretches, so this need not be the C that t came from.
    """
    record = _binary_fit(srm_svm, X, y, t=t, **options)
    price = float(record.multipliers["ball"])
    return t / price if t * price > 1e-6 * max(record.objective, 1.0) else np.inf


def _binary_fit(formulation: Formulation, X: Any, y: Any, **params: Any) -> Any:
    count = len(np.unique(y))
    require(count <= 2, f"y has {count} classes, and each pair has its own map between C and t. Pass two at a time.")
    return formulation(**{"tol": 1e-9} | params).fit(X, y).diagnostics_
