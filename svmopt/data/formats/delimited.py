"""CSV and its relatives: tabs, semicolons, bars or runs of spaces."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from svmopt.data.formats.grid import SAMPLE_ROWS, read_grid
from svmopt.data.formats.header import Row
from svmopt.data.options import ReadOptions
from svmopt.data.table import Table
from svmopt.errors import InputError

# In order of preference: commas come last since they are also decimal marks.
_DELIMITERS = "\t;|,"


def read_delimited(lines: Sequence[str], options: ReadOptions, known: Collection[str] | None) -> Table:
    delimiter = options.delimiter or _find_delimiter(lines)
    return read_grid(_rows(lines, delimiter), options, known, trust_point=delimiter != ";")


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and any(cell.count(delimiter) >= len(cells) for cell in cells if "\n" in cell):
                _require_closed_quote(line, cells, delimiter)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} cannot be read ({error}). Look for a quote that is never closed.") from error


def _require_closed_quote(line: int, cells: list[str], delimiter: str) -> None:
    """An unclosed quote in the last column swallows whole rows and leaves the count of cells right."""
    swallowed = cells[-1].splitlines()[1:]
    if len(cells) > 1 and swallowed and swallowed[0].count(delimiter) == len(cells) - 1:
        raise InputError(f"line {line} opens a quote that takes in the rows below it. Close or delete the quote.")


def _find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that splits most rows into the same number of cells."""
    sample = list(islice((line for line in lines if line.strip() and line[0] != "#"), SAMPLE_ROWS))

    def agreement(delimiter: str) -> float:
        widths: Counter[int] = Counter()
        with suppress(InputError):
            for _, cells in _rows(sample, delimiter):
                widths[len(cells)] += 1
        return max((rows / widths.total() for width, rows in widths.items() if width > 1), default=0.0)

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= min(0.5, agreement(" ")) else " "
