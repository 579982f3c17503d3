"""The roles of a training file's columns, and how another file's columns are matched to them."""

from collections import Counter
from dataclasses import dataclass, replace

import pandas as pd

from svmopt.data.options import ReadOptions
from svmopt.data.table import Table
from svmopt.data.wording import count, listing
from svmopt.errors import InputError
from svmopt.storage import storable


@storable("layout")
@dataclass(frozen=True)
class Layout:
    columns: list[str]
    named: bool
    target: list[str]
    data: dict[str, list[str]]  # each extra input's columns
    dropped: list[str]
    text: list[str]  # columns read as text, which another file must not turn into numbers
    task: str
    options: ReadOptions

    @property
    def features(self) -> list[str]:
        others = {*self.target, *self.dropped, *(name for names in self.data.values() for name in names)}
        return [name for name in self.columns if name not in others]

    def match(self, table: Table) -> Table:
        """The table under the training file's names: by name where both have names, else by position."""
        if table.omits_zeros:
            return self._match_indices(table)
        if not (table.named and self.named):
            return self._match_positions(table)
        exact = set(self.columns)
        present = set(table.names)
        spellings = Counter(name.casefold() for name in table.names)
        by_case = {name.casefold(): name for name in self.columns if name not in present}
        table = table.renamed(
            [
                name if name in exact or spellings[name.casefold()] > 1 else by_case.get(name.casefold(), name)
                for name in table.names
            ]
        )
        present = set(table.names)
        if absent := [name for name in self.features if name not in present]:
            raise InputError(
                f"{table.source} lacks {count(len(absent), 'column')} that the model needs: {listing(absent)}. "
                f"Its columns are {listing(table.names)}. Columns are matched by name, so add or rename them."
            )
        return table

    def _match_indices(self, table: Table) -> Table:
        if not all(name.isdecimal() for name in self.features):
            raise InputError(
                f"{table.source} numbers its features, but the training data names them ({listing(self.features)}). "
                "Give the data in the same format as for training."
            )
        if not self.named and self.target and self.columns[: len(self.features)] != self.features:
            raise InputError(f"{table.source} is a LIBSVM file. Give the data in the same format as for training.")
        if len(self.target) > 1 and table.outputs == ("label",):  # a multi-label file whose rows have one label each
            marks = pd.get_dummies(table.column("label"), prefix="label", dtype=int)
            table = table.select(table.names[:-1])
            frame = pd.concat([table.frame, marks], axis=1)
            table = replace(table, names=[*table.names, *marks], frame=frame, outputs=tuple(marks))
        known = set(self.columns)
        if unseen := [name for name in table.names if name not in known and name not in table.outputs]:
            note = f"Ignored {count(len(unseen), 'feature')} of {table.source} that the training data never has."
            table = replace(table, notes=(*table.notes, note))
        if len(table.outputs) == len(self.target) == 1 and self.target[0] not in table.names:
            table = table.renamed([self.target[0] if name in table.outputs else name for name in table.names])
        return table

    def _match_positions(self, table: Table) -> Table:
        target = set(self.target)
        choices = [self.columns, [name for name in self.columns if name not in target], self.features]
        for names in choices:
            if len(names) == len(table.names):
                if table.named != self.named:
                    note = f"Matched the columns of {table.source} by position, as only one of the files has a header."
                    table = replace(table, notes=(*table.notes, note))
                return table.renamed(names)
        raise InputError(
            f"{table.source} has {count(len(table.names), 'column')}. Without a header in both files, columns are "
            f"matched by position, so it needs all {len(self.columns)} of the training data, or the "
            f"{len(choices[1])} other than the target."
        )
