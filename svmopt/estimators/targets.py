"""Checks on y."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from svmopt.arrays import Array
from svmopt.errors import InputError


def with_signs(data: Any, classes: Array) -> Any:
    """Code the "label" of a record, such as a knowledge set, or of each in a list, as y is coded.

    Labels that are all classes are read as classes. Otherwise they are left for the formulation, which takes signs.
    Other data pass unchanged.
    """
    if isinstance(data, Mapping):
        return with_signs([data], classes)[0]
    if not (isinstance(data, list | tuple) and all(isinstance(one, Mapping) and "label" in one for one in data)):
        return data
    names = classes.tolist()
    if not all(np.ndim(one["label"]) == 0 and one["label"] in names for one in data):
        return data
    return [{**one, "label": 2 * names.index(one["label"]) - 1} for one in data]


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
