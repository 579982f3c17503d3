"""Whether two things that a primal computed are the same: numbers, rows, points or spaces."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmopt.kernels import dense
from svmopt.modeling.points import Points
from svmopt.modeling.spaces import Space


def as_array(value: Any, keep_sparse: bool = False) -> Any:
    """Numbers as an array of floats, or None for anything else."""
    if isinstance(value, cp.Expression):
        value = None if value.variables() else value.value
    if sp.issparse(value):
        return value if keep_sparse else dense(value)
    if isinstance(value, list | tuple | range) and all(isinstance(entry, Real) for entry in value):
        value = np.array(value)
    numeric = isinstance(value, Real) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")
    return np.asarray(value, dtype=float) if numeric else None


def _close(a: Any, b: Any) -> bool:
    a, b = as_array(a), as_array(b)
    return a is not None and b is not None and a.shape == b.shape and np.allclose(a, b, rtol=1e-11, atol=1e-14)


def _same_rows(a: Any, b: Any) -> bool:
    return (
        _close(a, b)
        and not isinstance(b, tuple | cp.Expression)
        and np.asarray(a).dtype.kind == np.asarray(b).dtype.kind
    )


def _same_points(a: Any, b: Any) -> bool:
    return isinstance(b, Points) and (a is b or _close(a.array, b.array))


def _same_space(a: Any, b: Any) -> bool:
    if a is b or not isinstance(b, Space):
        return a is b
    rows = Points.of(a.table, a.rows[:20])
    return a.is_linear == b.is_linear and _close(a.gram(rows), b.gram(rows))


def alike(kind: str, values: list[Any], others: list[Any]) -> bool:
    """Whether they match on every trace."""
    tests: dict[str, Callable[[Any, Any], bool]] = {"rows": _same_rows, "points": _same_points, "space": _same_space}
    return all(map(tests.get(kind, _close), values, others))
