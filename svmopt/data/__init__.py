"""Data as people have it: one reader and one preprocessor for `fit`, `predict` and `run`.

    train = read_dataset("credit.csv", target="class", drop=["id"], data={"bags": "branch"})
    test = read_like("new.csv", train.layout)        # the same columns, matched by name
    fold = train.take(rows)                          # slices X, y and data together
    steps = Preprocessor.fit(fold.X, scale="standard")
    estimator.fit(steps.transform(fold.X), fold.y, **fold.data)

read_dataset(source, *, target=None, drop=(), data=None, task="classifier", options=None, base=None) -> Dataset
    `source` is a file (relative to `base`, with `${SVMOPT_DATA}` expanded), `builtin:NAME` or `openml:NAME`.
    `task` is a formulation's task, and decides how the target is read. `options` is a ReadOptions.
read_like(source, layout, *, base=None) -> Dataset      a test file; `y` is None where the file has no target
read_points(source, layout, *, base=None) -> Table      only the feature columns, as for `X_unlabeled`
read_values(source, *, base=None) -> array              a file that holds one extra input, a row per training row
read_table(source, options=None, *, base=None) -> Table every column, with no roles given
locate(source, base=None) -> str                        the source in full, or an error if it is missing; reads nothing

Dataset       .X (a Table), .y, .data, .layout, .notes, .source, len(), .take(rows), .fingerprint()
Table         .names, .column(name), len(), .take(rows), .fingerprint(), Table.of(frame or array)
Preprocessor  .fit(X, scale="standard", target=None), .transform(X), .notes, .feature_names, and, where `target`
              was given the values of a regression target, .transform_target(y) and .restore_target(y)

All of them pickle, and Layout and Preprocessor are storable.
"""

from svmopt.data.dataset import Dataset, read_dataset, read_like, read_points, read_values
from svmopt.data.layout import Layout
from svmopt.data.options import ReadOptions
from svmopt.data.preprocessing import SCALES, Preprocessor
from svmopt.data.reading import read_table
from svmopt.data.sources import BUILTINS, locate
from svmopt.data.table import Table

__all__ = [
    "BUILTINS",
    "SCALES",
    "Dataset",
    "Layout",
    "Preprocessor",
    "ReadOptions",
    "Table",
    "locate",
    "read_dataset",
    "read_like",
    "read_points",
    "read_table",
    "read_values",
]
