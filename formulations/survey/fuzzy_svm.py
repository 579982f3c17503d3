"""The fuzzy support vector machine."""

from dataclasses import replace
from typing import Literal

import numpy as np

from svmopt import Array, Labels, PerRow, Points, Positive, Program, Share, Space, classifier, number, require

from ..blocks import soft_margin, soft_margin_dual
from ..memberships import by_class_centre, by_time, checked_membership


@classifier(
    source="Lin and Wang (2002)",
    equations=range(32, 38),
    cone="QP",
    standing="The primal agrees with published notes on Wang, Wang and Lai (2005). "
    "The membership rules were not checked against the paper.",
)
def fuzzy_svm(
    space: Space,
    X: Points,
    y: Labels,
    membership: PerRow | None = None,
    time: PerRow | None = None,
    *,
    C: Positive = 1.0,
    membership_rule: Literal["class_centre", "time", "time_quadratic"] = "class_centre",
    delta: Positive = 0.1,
    s0: Share = 0.1,
) -> Program:
    """Each point pays in proportion to its membership in [0, 1], so that doubtful points pull less.

    Without `membership`, a rule computes it from the training rows; `membership_` holds the result. "class_centre"
    discounts points far from their class's mean, and `delta`, a distance, keeps the farthest above 0. The time rules
    rise from `s0` for the oldest row to 1 for the newest, by `time` if it is given, and otherwise by row order.
    """
    s = _memberships(space, X, y, membership, time, membership_rule, delta, s0)
    return replace(soft_margin(space, X, y, C * s), attributes={"membership": s})


@fuzzy_svm.dual
def fuzzy_svm_dual(
    space: Space,
    X: Points,
    y: Labels,
    membership: Array | None,
    time: Array | None,
    *,
    C: float,
    membership_rule: str,
    delta: float,
    s0: float,
) -> Program:
    s = _memberships(space, X, y, membership, time, membership_rule, delta, s0)
    return soft_margin_dual(space, X, y, C * s)


def _memberships(
    space: Space, X: Points, y: Labels, given: Array | None, time: Array | None, rule: str, delta: float, s0: float
) -> Array:
    require(
        time is None or (given is None and rule != "class_centre"),
        "time would go unused. Set membership_rule to 'time' or 'time_quadratic', and pass no membership.",
    )
    if given is not None:
        s = checked_membership(given)
        require(s[y > 0].any() and s[y < 0].any(), "Every membership in one class is 0. Raise at least one of them.")
        return s
    if rule == "class_centre":
        return by_class_centre(space, X, y, number(delta))
    return by_time(np.arange(len(y)) if time is None else time, number(s0), 1 if rule == "time" else 2)
