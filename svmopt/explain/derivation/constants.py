"""Find what each number in a traced problem is, in general.

The primal is traced on several unlike data sets. A number that never changes is a literal. Anything else is matched,
on all of them at once, with the arguments and with what the author's statements compute. What matches nothing is
fetched by its position in the tree, from a fresh trace.
"""

import ast
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sympy import Integer, Rational

from svmopt.explain.derivation import algebra
from svmopt.explain.derivation.algebra import Leaf, Role, Shape, Term, exact, full
from svmopt.explain.derivation.likeness import alike, as_array
from svmopt.explain.derivation.problems import Names
from svmopt.explain.derivation.sources import MISSING, Frames, Source
from svmopt.explain.derivation.trace import Trace, uniform
from svmopt.modeling.points import Points
from svmopt.modeling.spaces import Space

RESERVED = ("cp", "np", "svmopt", "primal", "solution", "Program", "Points", "scatter", "f", "k", "K", "L", "phi")
_COMMON = ("y > 0", "y < 0", "X[y > 0]", "X[y < 0]", "X.array", "space.gram(X)", "space.diagonal(X)")
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_SIZES = {"len(y)": "n", "len(X)": "n", "X.shape[1]": "d", "len(X[y > 0])": "n_plus", "len(X[y < 0])": "n_minus"}
_WISHES = {0: ("c",), 1: ("c", "q", "h"), 2: ("M", "P", "G", "H")}


@dataclass
class Candidate:
    text: str
    values: list[Any]


class Constants:
    """With no `source`, the one trace is the only data that matter: numbers stay numbers, and arrays are fetched."""

    def __init__(self, traces: Sequence[Trace], source: Source | None = None, frames: Sequence[Frames] = ()) -> None:
        self.traces, self.source, self.frames = traces, source, frames
        self.names = Names([*RESERVED, *traces[0].arguments, *(source.locals if source else ())])
        self.known: list[tuple[str, list[Any], Term]] = []
        self.hyperparameters: dict[str, Leaf] = {}

    def forget_fetched(self) -> None:
        """Positions belong to one program."""
        self.known = [entry for entry in self.known if not is_fetched(entry[2])]

    def identifiers(self) -> set[str]:
        """The Python names that the constants found so far rely on."""
        return set(re.findall(r"\w+", " ".join(f"{leaf.code} {leaf.assignment}" for leaf in self._leaves())))

    def hyperparameter(self, name: str) -> Term:
        values = [trace.arguments[name] for trace in self.traces]
        if self.source is None:
            return exact(values[0])
        if name not in self.hyperparameters:
            self.hyperparameters[name] = Leaf.of(name, "constant", sign=_sign(values))
        return self.hyperparameters[name]

    def shape(self, position: int) -> Shape:
        lengths = zip(*(trace.shape(position) for trace in self.traces), strict=True)
        return tuple(self.size(list(n), f"primal.shape({position})[{axis}]") for axis, n in enumerate(lengths))

    def size(self, values: list[int], fetch: str) -> Term:
        return Integer(values[0]) if len(set(values)) == 1 else self._find("size", values, fetch)

    def array(self, position: int, fetch: bool = True) -> Term:
        """The constant at a position. Without `fetch`, None if only fetching would do."""
        return self._numbers([t.value(position) for t in self.traces], f"primal.value({position})" if fetch else "")

    def rows(self, position: int, place: int) -> Term:
        """An array that indexes."""
        values = [trace.key(position)[place] for trace in self.traces]
        return self._find("rows", values, f"primal.key({position})[{place}]")

    def points(self, position: int) -> Leaf:
        leaf: Leaf = self._find("points", [t.points(position) for t in self.traces], f"primal.points({position})")
        return leaf

    def space(self, position: int) -> Leaf:
        leaf: Leaf = self._find("space", [t.space(position) for t in self.traces], f"primal.space({position})")
        return leaf

    def _numbers(self, values: list[Any], fetch: str) -> Term:
        levels = [uniform(value) for value in values]
        if None in levels or (np.ndim(values[0]) and self._is_named(values)):
            return self._find("array", values, fetch)
        if len(set(levels)) == 1:
            level = exact(levels[0] or 0.0)
        else:
            level = self._find("array", levels, f"np.max({fetch})" if fetch and np.ndim(values[0]) else fetch)
        return level if level is None else full(level, self._shape_of(values, fetch))

    def _is_named(self, values: list[Any]) -> bool:
        """An array that the author holds in a variable is no literal, though it is uniform on these data."""
        return self.source is not None and (
            self._local("array", values) is not None
            or any(c.text.isidentifier() and alike("array", values, c.values) for c in self._candidates)
        )

    def _shape_of(self, values: list[Any], code: str) -> Shape:
        lengths = zip(*(np.shape(value) for value in values), strict=True)
        return tuple(self.size(list(n), f"np.shape({code})[{axis}]") for axis, n in enumerate(lengths))

    def _find(self, kind: str, values: list[Any], fetch: str) -> Term:
        for other_kind, others, term in self.known:
            if other_kind == kind and alike(kind, values, others):
                return term
        term = self._match(kind, values)
        if term is None and fetch:
            term = self._fetched(kind, values, fetch)
        if term is not None:
            self.known.append((kind, values, term))
        return term

    def _match(self, kind: str, values: list[Any]) -> Term:
        if self.source is None:
            return None
        scalar = kind == "array" and not np.ndim(values[0])
        if scalar and any(alike("size", values, size.values) for size in self._sizes):
            return self._find("size", [round(value) for value in values], "")
        for candidate in self._sizes if kind == "size" else self._candidates:
            if alike(kind, values, candidate.values) and (statements := self._reproduced(kind, candidate)) is not None:
                arithmetic = self._arithmetic(candidate) if kind == "array" else None
                return self._leaf(kind, candidate, statements) if arithmetic is None else arithmetic
        return self._offset(values) if kind == "size" else self._multiple(values) if kind == "array" else None

    def _offset(self, values: list[int]) -> Term:
        """A size that is a fixed step from a known one."""
        for candidate in self._sizes:
            others = [as_array(value) for value in candidate.values]
            steps = {None if other is None else int(value - other) for value, other in zip(values, others, strict=True)}
            if len(steps) == 1 and (step := steps.pop()) and self._reproduced("size", candidate) is not None:
                return self._find("size", candidate.values, "") + step
        return None

    def _multiple(self, values: list[Any]) -> Term:
        """A fixed multiple of a known array, or of a known scalar's inverse."""
        for candidate in [*self._sizes, *self._candidates]:
            others = [as_array(value) for value in candidate.values]
            if any(b is None or np.shape(a) != b.shape or not b.any() for a, b in zip(values, others, strict=True)):
                continue
            for power in (1,) if others[0].ndim else (1, -1):
                base = others[0] ** power
                ratio = Rational(np.sum(as_array(values[0]) * base) / np.sum(base**2)).limit_denominator(1000)
                related = (ratio, power) != (1, 1) and alike("array", values, [float(ratio) * b**power for b in others])
                if related and self._reproduced("array", candidate) is not None:
                    return ratio * self._numbers(others, "") ** power
        return None

    def _arithmetic(self, candidate: Candidate) -> Term:
        """An expression such as 1 - m or y[:, None], in terms of its parts."""
        tree = ast.parse(candidate.text, mode="eval").body

        def part(node: ast.expr) -> Term:
            values = [as_array(value) for value in self._evaluate(ast.unparse(node))]
            if any(value is None for value in values) or alike("array", values, candidate.values):
                return None
            return self._numbers(values, "")

        match tree:
            case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _ARITHMETIC:
                parts = [part(left), part(right)]
                dense_only = not any(sp.issparse(value) for value in candidate.values)
                return _ARITHMETIC[type(operation)](*parts) if dense_only and None not in parts else None
            case ast.UnaryOp(op=ast.USub(), operand=operand) if (term := part(operand)) is not None:
                return -term
            case ast.Subscript(value=vector, slice=key) if ast.unparse(key) in ("(:, None)", "(None, :)"):
                if (term := part(vector)) is not None and len(algebra.shape_of(term)) == 1:
                    return algebra.column(term) if ast.unparse(key) == "(:, None)" else algebra.row(term)
        return None

    def _leaf(self, kind: str, candidate: Candidate, statements: frozenset[int]) -> Leaf:
        assert self.source is not None
        text, values = candidate.text, candidate.values
        if text in self.source.parameters and kind == "array" and isinstance(values[0], Real) and not statements:
            leaf: Leaf = self.hyperparameter(text)
            return leaf
        code = _as_floats(text, values) if kind == "array" else text
        more: dict[str, Any] = {"statements": statements}
        if text.removesuffix(".array").isidentifier():
            name = text.removesuffix(".array")
            more["meaning"] = self.source.describe(name) if statements else ""
        elif kind == "rows" and len(text) <= 14:
            name, more["verbatim"] = text, True
        elif kind == "size":
            counted = re.fullmatch(r"len\((\w)\)", text)
            wish = _SIZES.get(text) or (f"n_{counted[1]}" if counted else "m")
            name, more["meaning"] = self.names.fresh(wish), f"`{text}`"
        else:
            is_gram = text == "space.gram(X)" and "K" not in {*self.source.locals, *self.identifiers()}
            name = "K" if is_gram else self.names.fresh(*_wishes(kind, values))
            more |= {"meaning": f"`{text}`", "assignment": code}
            code = name
        return self._made(name, kind, values, code=code, **more)

    def _local(self, kind: str, values: list[Any]) -> tuple[str, str] | None:
        """A function of the author's, and the local in it that holds these values."""
        for place, (function, variables) in enumerate(self.frames[0] if self.frames and kind != "space" else ()):
            for name in variables:
                found = [frames[place][1].get(name) if place < len(frames) else None for frames in self.frames]
                if alike(kind, values, found):
                    return function.co_name, name
        return None

    def _fetched(self, kind: str, values: list[Any], fetch: str) -> Leaf:
        """Named after a local that holds it, if one does."""
        if self.source is None or (local := self._local(kind, values)) is None:
            name = self.names.fresh(*_wishes(kind, values))
            meaning = "a space that the primal makes" if kind == "space" else "as the primal computes it"
            return self._made(name, kind, values, assignment=fetch, meaning=meaning)
        function, name = local
        code = self.names.fresh(name)
        own = function == self.source.function.__name__ and name not in self.source.parameters
        label = name if own and all(name != leaf.name for leaf in self._leaves()) else code
        return self._made(label, kind, values, code=code, assignment=fetch, meaning=f"computed in `{function}`")

    def _leaves(self) -> list[Leaf]:
        return algebra.leaves(*(term for _, _, term in self.known))

    def _made(self, name: str, kind: str, values: list[Any], **more: Any) -> Leaf:
        roles: dict[str, Role] = {"points": "points", "space": "space"}
        if kind != "array":
            return Leaf.of(name, roles.get(kind, "constant"), sign=2 * (kind == "size"), **more)
        values = [as_array(value, keep_sparse=True) for value in values]
        code = more.get("assignment") or more.get("code", name)
        return Leaf.of(name, "constant", self._shape_of(values, code), _sign(values), **more)

    def _reproduced(self, kind: str, candidate: Candidate) -> frozenset[int] | None:
        """The statements that the candidate needs, if they alone give its values."""
        assert self.source is not None
        statements = self.source.needed(candidate.text)
        if not statements:
            return statements
        alone = [self.source.evaluate(candidate.text, self.source.run(statements, t.arguments)) for t in self.traces]
        return statements if alike(kind, candidate.values, alone) else None

    @cached_property
    def _namespaces(self) -> list[dict[str, Any]]:
        assert self.source is not None
        return [self.source.run(range(len(self.source.body)), trace.arguments) for trace in self.traces]

    def _evaluate(self, text: str) -> list[Any]:
        assert self.source is not None
        return [self.source.evaluate(text, namespace) for namespace in self._namespaces]

    def _evaluated(self, texts: list[str]) -> Iterator[Candidate]:
        assert self.source is not None
        for text in dict.fromkeys(texts):
            if self.source.evaluate(text, self._namespaces[0]) is not MISSING:
                yield Candidate(text, self._evaluate(text))

    @cached_property
    def _candidates(self) -> list[Candidate]:
        assert self.source is not None
        names = [name for name in self._namespaces[0] if name in self.source.locals]
        names.sort(key=lambda name: self.source is not None and name not in self.source.parameters)
        # Spelling out what is made from the weights lets them vanish from the printed form.
        weighted = [name for name in names if "sample_weight" in self.source.definition(name)]
        plain = [name for name in names if name not in weighted]
        definitions = [self.source.definition(name) for name in weighted]
        products = [text for text in definitions if isinstance(ast.parse(text, mode="eval").body, ast.BinOp)]
        found = list(self._evaluated([*plain, *products, *weighted, *self.source.expressions(), *_COMMON]))
        surfaces = [f"space.empirical({c.text})" for c in found if isinstance(c.values[0], Points)]
        return [*found, *self._evaluated(surfaces)]

    @cached_property
    def _sizes(self) -> list[Candidate]:
        whole = [c.text for c in self._candidates if isinstance(c.values[0], int | np.integer)]
        texts = [*filter(str.isidentifier, whole), "len(y)", "len(X)", "X.shape[1]"]
        counts: list[str] = []
        for candidate in self._candidates:
            text, value = candidate.text, candidate.values[0]
            owner = text if isinstance(ast.parse(text, mode="eval").body, ast.Name | ast.Call) else f"({text})"
            if isinstance(value, Points | list):
                texts.append(f"len({text})")
            elif isinstance(value, Space):
                texts.append(f"{owner}.dimension")
            elif isinstance(value, np.ndarray) or sp.issparse(value):
                texts += [f"{owner}.shape[{axis}]" for axis in range(value.ndim)]
                counts += [f"np.count_nonzero({text})"] * (value.dtype == bool)
        return list(self._evaluated([*texts, *whole, *counts]))


def is_fetched(term: Term) -> bool:
    return any("primal." in leaf.assignment for leaf in algebra.leaves(term))


def _wishes(kind: str, values: list[Any]) -> tuple[str, ...]:
    wishes = {"size": ("m",), "rows": ("I", "J"), "points": ("A", "B", "Z"), "space": ("S", "T")}
    return wishes.get(kind) or _WISHES[min(np.ndim(as_array(values[0])), 2)]


def _as_floats(text: str, values: list[Any]) -> str:
    """Python for the value as something that does arithmetic like an array."""
    if all(isinstance(value, cp.Expression) for value in values):
        return f"{text}.value" if text.isidentifier() else f"({text}).value"
    if any(isinstance(value, cp.Expression) for value in values):
        return f"cp.Expression.cast_to_const({text}).value"
    plain = all(
        isinstance(v, Real) or sp.issparse(v) or (isinstance(v, np.ndarray) and v.dtype.kind in "if") for v in values
    )
    return text if plain else f"np.asarray({text}, dtype=float)"


def _sign(values: list[Any]) -> int:
    least = min((value.min() if sp.issparse(value) else np.min(value, initial=np.inf)) for value in values)
    return int(least >= 0) + int(least > 0)
