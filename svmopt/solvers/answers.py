"""What an outside solver returned, as a ConeAnswer."""

from typing import Any

import numpy as np

from svmopt.solvers.cones import ConeAnswer


def reported(
    word: str, x: Any, v: Any, bound: float | None = None, *, infeasible: bool = False, unbounded: bool = False
) -> ConeAnswer:
    x, v = (None if part is None or not np.isfinite(part).all() else np.array(part, dtype=float) for part in (x, v))
    if infeasible or unbounded:
        return ConeAnswer("infeasible" if infeasible else "unbounded", word, x, v)
    return ConeAnswer("failed" if x is None or (v is None and bound is None) else "answered", word, x, v, bound)
