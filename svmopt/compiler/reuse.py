"""Skip the checks, the matrices and the presolve for a small program that was seen before.

The canonical form holds no kernel, so a search over gamma, or a repeated fit, traces the same program again and
again. Programs are compared by their whole expression trees, constants included, so a hit is exact.
"""

import threading
from collections import OrderedDict
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np

from svmopt.compiler.canonical import Canonical, canonicalise, has_attributes
from svmopt.compiler.repair import Structure
from svmopt.modeling.functions import Part
from svmopt.modeling.mistakes import check_program
from svmopt.modeling.points import Points
from svmopt.modeling.programs import Program

_MOST_KEPT = 48
_LARGEST_NODE = 1200  # entries; past this, tracing is a small part of a fit
_SCALARS = (int, float, str, bool, Fraction, np.generic, type(None))


class _Unusual(Exception):
    """The program holds something that is too large to keep, or that cannot be compared."""


@cache
def _kind_of(given: type) -> type | None:
    """None for a scalar. Remembered, because cvxpy's abstract classes make isinstance slow."""
    if issubclass(given, _SCALARS):
        return None
    kinds = (np.ndarray, list, tuple, slice, cp.Constraint, cp.Constant, cp.Variable, cp.Expression)
    if issubclass(given, cp.Parameter) or not issubclass(given, kinds):
        raise _Unusual
    return next(kind for kind in kinds if issubclass(given, kind))


class _Key:
    """A program's content, with its variables and functions numbered by first appearance."""

    def __init__(self, program: Program) -> None:
        self.variables: dict[int, tuple[int, Any]] = {}
        self.functions: dict[Any, int] = {}
        self._seen: dict[int, int] = {}
        trees = [self._of(program.objective), *map(self._of, program.constraints.values())]
        creation_order = tuple(self.variables[identity][0] for identity in sorted(self.variables))
        self.content = (program.sense, tuple(program.constraints), *trees, creation_order)

    def _of(self, node: Any) -> Any:
        kind = _kind_of(node.__class__)
        if kind is None:
            return node
        if kind is np.ndarray:
            return node.dtype.str, node.shape, node.tobytes()
        if kind is list or kind is tuple:
            return kind, *map(self._of, node)
        if kind is slice:
            return slice, node.start, node.stop, node.step
        if id(node) in self._seen:
            return "again", self._seen[id(node)]
        self._seen[id(node)] = len(self._seen)
        if kind is cp.Constraint:  # its data end with its id
            return type(node), self._of(node.args), self._of(node.get_data()[:-1])
        if node.size > _LARGEST_NODE:
            raise _Unusual
        if kind is cp.Constant:
            return self._of(node.value)
        if kind is cp.Variable:
            return self._of_variable(node)
        return type(node), self._of(node.args), self._of(node.get_data())

    def _of_variable(self, variable: Any) -> Any:
        if has_attributes(variable):
            raise _Unusual
        number = self.variables.setdefault(variable.id, (len(self.variables), variable))[0]
        if not isinstance(variable, Part):
            return cp.Variable, number, variable.shape
        function = self.functions.setdefault(variable.function, len(self.functions))
        return Part, function, variable.role, variable.shape, self._of(getattr(variable.points, "ids", None))


_kept: OrderedDict[Any, tuple[Canonical, dict[str, Any]]] = OrderedDict()
_lock = threading.Lock()


def structure_of(program: Program) -> Structure:
    try:
        key = _Key(program)
    except _Unusual:
        key = None
    if key is None:
        return Structure(_read(program))
    with _lock:
        known = _kept.pop(key.content, None)
    if known is None:
        canonical = _read(program)
        known = (_detached(canonical, key), {})
    else:
        canonical = _attached(known[0], key, program)
    with _lock:
        _kept[key.content] = known
        if len(_kept) > _MOST_KEPT:
            _kept.popitem(last=False)
    return Structure(canonical, known[1])


def _read(program: Program) -> Canonical:
    check_program(program)
    return canonicalise(program)


def _detached(canonical: Canonical, key: _Key) -> Canonical:
    """Numbers in place of the program's own objects, which would keep the user's data alive."""
    numbered: Any = replace
    return numbered(  # type: ignore[no-any-return]
        canonical,
        source=None,
        functions=[numbered(f, function=key.functions[f.function], points=f.points.ids) for f in canonical.functions],
        variables=[replace(v, variable=key.variables[v.variable.id][0]) for v in canonical.variables],
        constraints={name: replace(rows, constraint=None) for name, rows in canonical.constraints.items()},
    )


def _attached(detached: Any, key: _Key, program: Program) -> Canonical:
    functions, variables = list(key.functions), [variable for _, variable in key.variables.values()]
    owners = [functions[f.function] for f in detached.functions]
    return Canonical(
        program,
        detached.program,
        [
            replace(f, function=owner, points=Points.of(owner.space.table, f.points))
            for f, owner in zip(detached.functions, owners, strict=True)
        ],
        [replace(v, variable=variables[v.variable]) for v in detached.variables],
        {name: replace(rows, constraint=program.constraints[name]) for name, rows in detached.constraints.items()},
        detached.owners,
    )
