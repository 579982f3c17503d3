"""Checks on y."""

from typing import Any

from sklearn.utils import check_array, column_or_1d

from svmopt.arrays import Array
from svmopt.errors import InputError


def checked_targets(estimator: Any, y: Any, rows: int, dtype: Any) -> Array:
    name = estimator.formulation.name
    if y is None:
        raise InputError(f"{name} requires y to be passed, but the target y is None.")
    targets: Array = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
    if len(targets) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(targets)}.")
    return targets


def one_per_row(estimator: Any, y: Any, rows: int, dtype: Any) -> Array:
    """y as a vector. A single column is accepted, with scikit-learn's usual warning."""
    targets: Array = column_or_1d(checked_targets(estimator, y, rows, dtype), warn=True)
    return targets
