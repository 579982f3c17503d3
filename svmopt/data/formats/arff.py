"""Weka's ARFF, dense or sparse, and KEEL's dialect of it.

liac-arff splits the rows. It knows neither KEEL's declarations nor dates, and it truncates `integer` values, so it is
told that every attribute is a string, and the declared types are applied here.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import arff
import numpy as np
import scipy.sparse as sp

from svmopt.data.cells import CELL, GAPS, clean, to_number
from svmopt.data.columns import pick, unique_names
from svmopt.data.formats.grid import collect
from svmopt.data.options import ReadOptions
from svmopt.data.table import Table
from svmopt.errors import InputError

_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?:'((?:[^'\\]|\\.)*)'|"([^"]*)"|([^\s{]+))\s*(\{.*\}|numeric|real|integer|string|date)""",
    re.IGNORECASE,
)
_FIRST_VALUE = re.compile(r"""\{\s*(?:'([^']*)'|"([^"]*)"|([^,}]*))""")


@dataclass(frozen=True)
class _Attribute:
    name: str
    declared: str

    @property
    def is_text(self) -> bool:
        # {0,1} is how text collections declare their counts, and is its own one-hot code.
        return self.declared.lower() not in ("numeric", "real", "integer") and "".join(self.declared.split()) != "{0,1}"

    @property
    def omitted(self) -> str:
        """What a sparse row means by leaving the attribute out: the first declared value."""
        first = _FIRST_VALUE.match(self.declared)
        return "".join(first.groups("")).strip() if first else ""


def looks_like_arff(lines: Sequence[str]) -> bool:
    first = next((line.strip() for line in lines if line.strip() and not line.lstrip().startswith("%")), "")
    return first.lower().startswith(("@relation", "@attribute"))


def read_arff(lines: Sequence[str], options: ReadOptions) -> Table:
    content = ((at, text) for at, line in enumerate(lines, 1) if (text := line.strip()) and text[0] != "%")
    attributes, roles = _read_declarations(content)
    names = unique_names(attribute.name for attribute in attributes)
    attributes = [replace(attribute, name=name) for attribute, name in zip(attributes, names, strict=True)]
    body = list(content)
    is_sparse = bool(body) and all(text[0] == "{" for _, text in body)
    table = (_read_sparse if is_sparse else _read_dense)(body, attributes, options)
    outputs = pick(roles.get("output", []), names)
    if "input" in roles:
        wanted = {*pick(roles["input"], names), *(outputs or names[-1:])}
        table = table.select([name for name in names if name in wanted])
    return replace(table, outputs=tuple(outputs))


def _read_declarations(content: Iterator[tuple[int, str]]) -> tuple[list[_Attribute], dict[str, str]]:
    attributes: list[_Attribute] = []
    roles: dict[str, str] = {}
    for line, text in content:
        keyword, *rest = text.split(maxsplit=1)
        keyword = keyword.lower()
        if keyword == "@data" and attributes:
            return attributes, roles
        if match := _ATTRIBUTE.match(text):
            *name, declared = match.groups("")
            attributes.append(_Attribute(clean("".join(name).replace("\\", "")), declared))
        elif keyword in ("@input", "@inputs", "@output", "@outputs") and rest:
            roles[keyword.strip("@s")] = rest[0]
        elif keyword != "@relation":
            raise InputError(
                f"line {line} ({text[:50]!r}) is not a declaration that can be read. Attributes must be numeric, real, "
                "integer, string, date or {a,b}, and come before @data. For bags, use a column of bag ids."
            )
    raise InputError("the @data line is missing, so the file may be cut short.")


def _split(body: Sequence[tuple[int, str]], width: int, layout: int) -> Iterator[tuple[int, Any]]:
    declarations = ["@relation r", *(f"@attribute a{at} string" for at in range(width)), "@data"]
    rows = arff.load([*declarations, *(text for _, text in body)], return_type=layout)["data"]
    for line, text in body:
        try:
            yield line, next(rows)
        except (arff.ArffException, ValueError):
            raise InputError(
                f"line {line} ({text[:40]!r}) does not give the {width} declared attributes. Complete it, and put "
                "quotes around values that hold spaces or commas."
            ) from None


def _read_dense(body: Sequence[tuple[int, str]], attributes: list[_Attribute], options: ReadOptions) -> Table:
    for line, text in body:
        if text[0] == "{":
            raise InputError(f"line {line} is a sparse row among dense ones. Save the file in one of the two forms.")
    width = len(attributes)
    rows = ((line, [cell or "" for cell in cells]) for line, cells in _split(body, width, arff.DENSE_GEN))
    lines, cells = collect(rows, width)
    columns = {attribute.name: cells[:, at] for at, attribute in enumerate(attributes)}
    text_names = [attribute.name for attribute in attributes if attribute.is_text]
    return Table.of_cells(columns, lambda row: f"line {lines[row]}", options, text_names)


def _read_sparse(body: Sequence[tuple[int, str]], attributes: list[_Attribute], options: ReadOptions) -> Table:
    words = {at: [attribute.omitted] * len(body) for at, attribute in enumerate(attributes) if attribute.is_text}
    rows, columns, values = [], [], []
    for row, (line, entries) in enumerate(_split(body, len(attributes), arff.LOD_GEN)):
        for at, cell in entries.items():
            if at in words:
                words[at][row] = cell or ""
                continue
            number = np.nan if cell is None or cell in GAPS or cell in options.missing else to_number(cell)
            if number is None:
                raise InputError(f"line {line} gives {cell!r} for the numeric attribute {attributes[at].name!r}.")
            rows.append(row)
            columns.append(at)
            values.append(number)
    names = [attribute.name for attribute in attributes]
    places = np.array(rows, dtype=np.int32), np.array(columns, dtype=np.int32)
    matrix = sp.csr_array((values, places), shape=(len(body), len(names)), dtype=float)
    cells = {names[at]: np.array(column, dtype=CELL) for at, column in words.items()}
    frame = Table.of_cells(cells, str, options, cells, names).frame.reindex(range(len(body)))
    return Table(names, frame, matrix[:, [at for at in range(len(names)) if at not in words]]).compacted()
