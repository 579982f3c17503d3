"""Where a table starts, and whether its first row names the columns."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from svmopt.data.cells import GAPS, GAPS_AMONG_NUMBERS, is_number, to_number
from svmopt.errors import InputError

Row = tuple[int, list[str]]  # a line number and its cells


def is_title(cells: Sequence[str], width: int) -> bool:
    """Whether a row above the table is a title or a remark: it starts with a word, and does not fill the columns."""
    filled = [cell for cell in cells if cell]
    unfilled = len(cells) != width or 2 * len(filled) <= width
    return unfilled and not is_number(filled[0])


def is_header(rows: Sequence[Row], known: Collection[str] | None, gaps: Collection[str]) -> bool:
    """Whether the first of these rows holds names. `known` are the names of the file that this one goes with."""
    (line, first), below = rows[0], [cells for _, cells in rows[1:] if len(cells) == len(rows[0][1])]
    filled = [cell for cell in first if cell]
    if known and _names_known(filled, known):
        return True
    blank = {*GAPS, *GAPS_AMONG_NUMBERS, *gaps}
    columns = [[cell for cell in column if cell not in blank] for column in zip(*below, strict=True)]
    if not columns:
        return known is None and not any(map(is_number, filled))
    numeric = [2 * sum(map(is_number, column)) > len(column) for column in columns]
    above_numbers = [cell for cell, is_numeric in zip(first, numeric, strict=True) if is_numeric and cell not in blank]
    words = [cell for cell in above_numbers if not is_number(cell)]
    if 2 * len(words) > len(above_numbers):
        return True
    recurs = [cell in column for cell, column in zip(first, columns, strict=True)]
    if not any(numeric):
        return known is None and not any(recurs) and not any(map(is_number, filled))

    # Numbers can be names too: 0, 1, 2 from a data frame, or the wavelengths of a spectrum.
    numbers = [number for cell in above_numbers if (number := to_number(cell)) is not None]
    steps = {round(later - earlier, 9) for earlier, later in pairwise(numbers)}
    rising = len(numbers) >= 3 and min(steps) > 0
    stray_label = any(
        not is_numeric and not again and cell not in blank and 4 * len(set(column)) <= len(column) > 0
        for cell, column, is_numeric, again in zip(first, columns, numeric, recurs, strict=True)
    )
    if rising and (words or (stray_label and (steps == {1} or len(numbers) >= 6))):
        return True
    counts_from_zero = rising and steps == {1} and numbers[0] == 0
    if counts_from_zero and len(numbers) >= 6:
        return True
    if (
        words
        or (counts_from_zero and len(numbers) == len(filled))
        or (rising and len(steps) == 1 and len(numbers) >= 6)
    ):
        raise InputError(
            f"line {line} ({', '.join(filled[:6])}{', ...' if len(filled) > 6 else ''}) could be the header or the "
            "first row of data. Say which, with --header or --no-header."
        )
    return False


def _names_known(cells: Sequence[str], known: Collection[str]) -> bool:
    folded = {name.casefold() for name in known}
    hits = {cell.casefold() for cell in cells} & folded
    if all(map(is_number, hits)):  # a row of data may well repeat some numbers that are also names
        return len(hits) == len(cells) >= max(3, len(folded) - 1)
    return 2 * len(hits) > min(len(cells), len(folded))
