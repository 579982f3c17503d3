"""LIBSVM's format: a label, then index:value pairs.

A column is named by its index as written, so files that start at 0 and at 1 both match their test files.
"""

import io
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import MultiLabelBinarizer

from svmopt.data.cells import number_text
from svmopt.data.table import Table
from svmopt.data.wording import count
from svmopt.errors import InputError, TooLargeError

LARGEST_INDEX = 2**31 - 2
_LINE = re.compile(r"(?:[^\s:]+\s+)?(?:qid:\d+\s+)?\d+:[^\s:]+(?:\s+\d+:[^\s:]+|\s*$|\s*#)")
_SEVERAL_LABELS = re.compile(r"\s*[\d.+-]+,")
_NO_LABEL = re.compile(r"\s*\d+:")


def looks_like_libsvm(lines: Sequence[str]) -> bool:
    sample = list(islice((line.strip() for line in lines if ":" in line and line[0] != "#"), 20))
    is_delimited = any(mark in line.partition("#")[0] for line in sample for mark in ";|")
    pairs = sum(bool(_LINE.match(line)) and "," not in line.partition(":")[2].partition("#")[0] for line in sample)
    return 2 * pairs > len(sample) and not is_delimited


def read_libsvm(lines: Sequence[str]) -> Table:
    multilabel = any(_SEVERAL_LABELS.match(line) for line in lines)
    unlabelled = all(_NO_LABEL.match(line) for line in lines if line.partition("#")[0].strip())
    try:
        matrix, labels = _parse(lines, multilabel or unlabelled)
    except (ValueError, OverflowError):
        raise _first_fault(lines, multilabel or unlabelled) from None
    if not matrix.shape[0]:
        raise InputError("there is no data in it.")

    used, compact = np.unique(matrix.indices, return_inverse=True)
    first = 0 if used.size and used[0] == 0 else 1
    width = max(matrix.shape[1] - first, 0)
    notes: tuple[str, ...] = ()
    if width > max(100_000, 10 * used.size):  # hashed features: empty columns would outweigh the data
        notes = (f"Left out {count(width - used.size, 'column')} whose index never appears.",)
        indices, positions = used, compact
    else:
        indices, positions = np.arange(first, first + width), matrix.indices - first
    parts = matrix.data, positions.astype(matrix.indptr.dtype), matrix.indptr
    sparse = sp.csr_array(parts, shape=(matrix.shape[0], len(indices)))

    if multilabel:
        binarizer = MultiLabelBinarizer()
        marks = binarizer.fit_transform(labels)
        frame = pd.DataFrame(marks, columns=[f"label_{number_text(label)}" for label in binarizer.classes_])
    else:
        frame = pd.DataFrame({} if unlabelled else {"label": labels}, index=range(matrix.shape[0]))
    names = [*map(str, indices.tolist()), *frame.columns]
    return Table(names, frame, sparse, omits_zeros=True, outputs=tuple(frame.columns), notes=notes).compacted()


def _parse(lines: Sequence[str], multilabel: bool) -> Any:
    matrix, labels = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True, multilabel=multilabel)
    if matrix.shape[1] > LARGEST_INDEX + 1:
        raise OverflowError
    if matrix.nnz < 2**31:  # scikit-learn's own SVMs, used as baselines, take only 32-bit indices
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix, labels


def _first_fault(lines: Sequence[str], multilabel: bool) -> ValueError:
    """scikit-learn's errors name no line, so find it by halving."""
    start, stop = 0, len(lines)
    reason: Exception | None = None
    while start < stop:
        middle = start + max(1, (stop - start) // 2)
        try:
            _parse(lines[start:middle], multilabel)
            start = middle
        except (ValueError, OverflowError) as error:
            reason, stop = error, middle
            if stop - start == 1:
                break
    if isinstance(reason, OverflowError):
        return TooLargeError(
            f"line {start + 1} has a feature index over the limit of {LARGEST_INDEX:,}. Renumber the features."
        )
    return InputError(
        f"line {start + 1} is not a LIBSVM row ({reason}); it starts with {lines[start][:40].strip()!r}. A row is a "
        "numeric label, then index:value pairs with rising indices. If the file has another format, pass --format."
    )
