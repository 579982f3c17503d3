"""Write terms as mathematics, in plain text."""

from itertools import accumulate, pairwise
from typing import Self

from sympy import Mul, S

from svmopt.explain.derivation import algebra
from svmopt.explain.derivation.algebra import NONE, Leaf, Op, Shape, Term, is_negated, is_op, shape_of, unknowns
from svmopt.explain.derivation.arranging import ordered_factors, ordered_terms
from svmopt.explain.derivation.problems import Problem, Relation, expansion_of

# How each piece is written. A style for LaTeX replaces this table.
TEXT = {
    "<=": "{} <= {}",
    ">=": "{} >= {}",
    "==": "{} = {}",
    "times": "{} {}",
    "entrywise": "{}*{}",
    "fraction": "{}/{}",
    "power": "{}^{}",
    "transpose": "{}'",
    "inner": "{}'{}",
    "sum": "sum({})",
    "ones": "1",
    "zeros": "0",
    "eye": "I",
    "tri": "T",
    "indicator": "1[{}]",
    "take": "{}[{}]",
    "put": "place({}, [{}])",
    "call": "{}({})",
    "abs": "|{}|",
    "norm": "||{}||",
    "subscript": "{}_{}",
    "pos": "({})_+",
    "root": "sqrt({})",
    "infinity": "inf",
    "series": "sum_i {}",
    "space": "{}  {}",
}
_NAMES = {"maximum": "max", "minimum": "min", "entropy": "rel_entr"}
ENTRYWISE = ("square", "abs", "pos", "maximum", "minimum", "huber", "logistic", "exp", "log", "clip", "entropy")


class Notation:
    """Vectors are written whole. `seen` gathers the symbols and operations that the reader must be told about."""

    style = TEXT

    def __init__(self) -> None:
        self.seen: dict[Leaf | str, None] = {}
        self.aliases: dict[Term, Leaf] = {}  # short names for spans
        self.linear: set[Leaf] = set()  # the spaces in which phi(x) is x

    @classmethod
    def of(cls, *problems: Problem) -> Self:
        """For these problems. Where one uses the weights of the space that it was given, it writes X for Phi."""
        notation = cls()
        spaces = (plane.weights.space for problem in problems for plane in problem.planes if plane.explicit)
        notation.linear = {space for space in spaces if space.code == "space" and not space.statements}
        return notation

    def form(self, piece: str, *parts: str) -> str:
        return self.style[piece].format(*parts)

    def word(self, text: str) -> str:
        return text

    def name(self, name: str, *subscripts: str) -> str:
        return "_".join([name, *filter(None, subscripts)])

    def source(self, code: str) -> str:
        return code

    def relation(self, relation: Relation) -> str:
        return self.chain([relation.left, relation.right], relation.sign)

    def chain(self, sides: list[Term], sign: str, index: str = "") -> str:
        frame = shape_of(Mul(*filter(None, sides), evaluate=False))
        text, *others = (self.write(side, index, frame) for side in sides)
        for other in others:
            text = self.form(sign, text, other)
        return text

    def write(self, term: Term, index: str = "", frame: Shape = ()) -> str:
        """With an `index`, one entry of a vector. `frame` is the shape that the term is broadcast to."""
        if term in self.aliases:
            term = self.aliases[term]
        if len(frame) == 2 and isinstance(term, Leaf | Op) and (spread := self._spread(term, frame)):
            return spread
        if isinstance(term, Leaf):
            return self.leaf(term, index)
        if isinstance(term, Op):
            return self._operation(term, index)
        frame = frame or shape_of(term)
        if not term.is_Add:
            return "-" * is_negated(term) + self._product(term, index, frame)
        first, *others = ordered_terms(term)
        signed = (f" {'-' if is_negated(t) else '+'} {self._product(t, index, frame)}" for t in others)
        return self.write(first, index, frame) + "".join(signed)

    def _spread(self, term: Term, frame: Shape) -> str | None:
        """A vector that fills a matrix is an outer product with ones."""
        vector = term.operands[0] if is_op(term, "reshape") else term
        if len(shape_of(vector)) != 1 or term.shape == frame or is_op(term, "ones", "zeros"):
            return None
        if term.shape[1:] == (1,):
            return f"({self.form('times', self.tight(vector), self.form('transpose', self.form('ones')))})"
        return f"({self.form('times', self.form('ones'), self.form('transpose', self.tight(vector)))})"

    def tight(self, term: Term, index: str = "", frame: Shape = ()) -> str:
        """In brackets, unless it is one piece."""
        text = self.write(term, index, frame)
        term = self.aliases.get(term, term)
        while is_op(term, "span") or (is_op(term, "reshape") and len(frame) < 2):
            term = term.operands[0]
        top, bottom = ordered_factors(term)
        pieces = [x for x in top if not is_op(x, "ones")]
        loose = len(pieces) > 1 or bottom or is_negated(term) or any(x.is_Add or is_op(x, "matmul") for x in pieces)
        return f"({text})" if loose else text

    def leaf(self, leaf: Leaf, index: str = "") -> str:
        if leaf.role == "features":
            if leaf.space in self.linear:
                return self.leaf(leaf.points)
            self.seen["features"] = None
            return self.name("Phi", self.owners(leaf.space, leaf.points))
        if leaf.role == "variable" and hasattr(leaf, "points"):
            return f"{self.name(leaf.name)}({self.point(leaf.points, index) if index else self.leaf(leaf.points)})"
        self.seen[leaf] = None
        return self.source(leaf.name) if leaf.verbatim else self.name(leaf.name, index if leaf.shape else "")

    def point(self, points: Leaf, index: str) -> str:
        self.seen[points] = None
        return self.name("x" if points.name == "X" else points.name, index)

    def owners(self, space: Leaf, *points: Leaf) -> str:
        """The subscript that tells kernels and feature matrices apart. The plain ones, on X, need none."""
        sets = [] if all(p.name == "X" for p in points) else list(points)
        owners = [space] * (space.name != "space") + sets
        self.seen.update(dict.fromkeys([space, *owners]))
        return ",".join(owner.name for owner in owners)

    def _product(self, term: Term, index: str, frame: Shape) -> str:
        """Without its sign."""

        def joined(factors: list[Term]) -> str:
            text, previous = "", None
            factors = [factor for factor in factors if not is_op(factor, "ones")]
            for factor in factors:
                if factor.is_Number:
                    piece = str(factor) if factor.is_Integer else f"{float(factor):g}"
                elif factor.is_Pow:
                    piece = self._power(factor.base, factor.exp, index)
                elif is_op(factor, "matmul") and sum(bool(shape_of(x)) for x in factors) == 1 and len(frame) < 2:
                    piece = self.write(factor, index)
                elif _runs_on(factor) and factor is not factors[-1]:
                    piece = f"({self.write(factor)})"
                else:
                    piece = self.tight(factor, index, frame)
                both = previous is not None and shape_of(previous) and shape_of(factor) and not index
                text, previous = self.form("entrywise" if both else "times", text, piece) if text else piece, factor
            return text or "1"

        top, bottom = ordered_factors(term)
        if not bottom:
            return joined(top)
        if any(map(shape_of, bottom)) or unknowns(*bottom):
            return self.fraction(joined(top), joined(bottom), len(bottom) > 1)
        front = [x for x in top if not shape_of(x) and not unknowns(x) and not isinstance(x, Op)]
        fraction = self.fraction(joined(front), joined(bottom), len(bottom) > 1)
        rest = [x for x in top if x not in front and not is_op(x, "ones")]
        return self.form("times", fraction, joined(rest)) if rest else fraction

    def fraction(self, top: str, bottom: str, several: bool) -> str:
        return self.form("fraction", top, f"({bottom})" if several else bottom)

    def _power(self, base: Term, exponent: Term, index: str) -> str:
        if exponent == S.Half:
            return self.form("root", self.write(base, index))
        return self.form(
            "power", f"({self.write(base)})" if _runs_on(base) else self.tight(base, index), self.tight(exponent)
        )

    def key(self, key: Term) -> str:
        def part(piece: Term) -> str:
            if is_op(piece, "slice"):
                ends = ["" if end == NONE else self.write(end) for end in piece.operands]
                return ":".join(ends).removesuffix(":")
            return self.word(piece.name) if piece in (NONE, algebra.ELLIPSIS) else self.write(piece)

        return ", ".join(map(part, key))

    def sum(self, operand: Term) -> str:
        top, bottom = ordered_factors(operand)
        if len(top) > 1 and not bottom and all(len(shape_of(x)) == 1 and not is_op(x, "ones") for x in top):
            return self.form("inner", self.tight(operand / top[-1]), self.tight(top[-1]))
        return self.form("sum", self.write(operand))

    def _squared_norm(self, vector: Term) -> str:
        """For an expansion, the quadratic form in its kernel."""
        blocks, rest = expansion_of(vector) if is_op(vector, "span") else ({}, vector)
        if rest != 0 or len(blocks) != 1 or vector in self.aliases:
            return self.form("power", self.form("norm", self.write(vector)), "2")
        ((features, weights),) = blocks.items()
        weights = -weights if is_negated(weights) else weights
        return self.quadratic(features, weights, features, weights)

    def quadratic(self, rows: Leaf, left: Term, columns: Leaf, right: Term) -> str:
        self.seen["gram"] = None
        gram = self.name("K", self.owners(rows.space, *dict.fromkeys([rows.points, columns.points])))
        return self.form("times", self.form("transpose", self.tight(left)), self.form("times", gram, self.tight(right)))

    def kernel(self, space: Leaf, first: str, second: str) -> str:
        return f"{self.name('k', self.owners(space))}({first}, {second})"

    def series(self, features: Leaf, weights: Term, against: str | None) -> str:
        """The sum of weights times phi at each point, or times the kernel between each point and `against`."""
        point = self.point(features.points, "i")
        if against is not None:
            each = self.kernel(features.space, point, against)
        elif features.space in self.linear:
            each = point
        else:
            each = f"{self.name('phi', self.owners(features.space))}({point})"
        if not is_indexable(weights):
            entry = self.form("subscript", self.tight(weights), "i")
        else:
            entry = self.tight(weights, "i") if weights.is_Add or is_negated(weights) else self.write(weights, "i")
        return self.form("series", self.form("times", entry, each))

    def _operation(self, term: Op, index: str) -> str:
        kind, operands = term.kind, term.operands
        if kind in ("ones", "zeros", "eye", "tri"):
            self.seen[kind] = None
            return "1" if kind == "ones" and index else self.form(kind)
        first = operands[0]
        match kind:
            case "span":
                return self.write(first)
            case "sum" if is_op(first, "square"):
                return self._squared_norm(first.operands[0])
            case "sum" if is_op(first, "abs"):
                return self.form("subscript", self.form("norm", self.write(first.operands[0])), "1")
            case "sum":
                return self.sum(first)
            case "square":
                return self._power(first, S(2), index)
            case "abs" | "pos":
                return self.form(kind, self.write(first, index))
            case "transpose":
                return self.form("transpose", self.tight(first))
            case "matmul":
                turned = is_op(first, "transpose")
                left = self.tight(first.operands[0] if turned else first)
                right = self.write(operands[1]) if is_op(operands[1], "matmul") else self.tight(operands[1])
                return self.form("inner" if turned else "times", left, right)
            case "reshape" if [n for n in term.shape if n != 1] == [n for n in shape_of(first) if n != 1]:
                turned = len(term.shape) == 2 and term.shape[0] == 1 and len(shape_of(first)) == 1
                return self.form("transpose", self.tight(first)) if turned else self.write(first)
            case "reshape":
                return self.form("call", self.word("reshape" if len(term.shape) == 2 else "vec"), self.write(first))
            case "take":
                return self.form("take", self.tight(first), self.key(operands[1]))
            case "put":
                whole = is_op(first, "ones") and len(term.shape) == 1
                self.seen["indicator" if whole else "put"] = None
                return (
                    self.form("indicator", self.key(operands[1]))
                    if whole
                    else self.form("put", self.write(first), self.key(operands[1]))
                )
            case "stack":
                rows = first == 0 and len(term.shape) == 2
                parts = (algebra.row(x) if rows and len(shape_of(x)) == 1 else x for x in operands[1:])
                return f"[{(', ' if first == 1 else '; ').join(map(self.write, parts))}]"
            case "norm":
                return self._norm(*operands)
            case "max" | "min":
                along = "" if operands[1] == NONE else ("column", "row")[operands[1]]
                return self.form("call", self.word(along + kind), self.write(first))
            case "quadratic":
                return self.form("inner", self.tight(first), self.form("times", *map(self.tight, (operands[1], first))))
            case "over":
                divisor = operands[1]
                if shape_of(divisor):
                    return self.sum(algebra.entrywise("square", first) / divisor)
                top = self._squared_norm(first) if shape_of(first) else self._power(first, S(2), "")
                return self.fraction(top, self.write(divisor), not isinstance(divisor, Leaf))
        self.seen[kind] = None
        parts = (self.write(operand, index, term.shape) for operand in operands)
        return self.form("call", self.word(_NAMES.get(kind, kind)), ", ".join(parts))

    def _norm(self, operand: Term, order: Term, axis: Term) -> str:
        if order == 2 and is_op(operand, "span") and operand not in self.aliases:
            blocks, rest = expansion_of(operand)
            if rest == 0 and len(blocks) == 1:
                return self.form("root", self._squared_norm(operand))
        labels = [] if order == 2 else [self.form("infinity") if order == S.Infinity else self.write(order)]
        labels += [] if axis == NONE else [self.word(("columns", "rows")[axis])]
        text = self.form("norm", self.write(operand))
        return self.form("subscript", text, ",".join(labels)) if labels else text


def _runs_on(term: Term) -> bool:
    """Whether it is written as a sum or a product that would swallow whatever follows it."""
    return is_op(term, "quadratic") or (is_op(term, "sum") and not is_op(term.operands[0], "abs"))


def is_indexable(term: Term) -> bool:
    """Whether entry i of the term is the same formula in entry i of each vector in it."""
    if not shape_of(term) or is_op(term, "ones", "zeros"):
        return len(shape_of(term)) <= 1
    if isinstance(term, Leaf):
        return len(term.shape) == 1
    if isinstance(term, Op):
        return term.kind in ENTRYWISE and all(map(is_indexable, term.operands))
    return all(map(is_indexable, term.args))


def summands(formula: str, opening: str, closing: str) -> list[str]:
    """A formula, cut before each plus and minus that stands outside these brackets."""
    depths = accumulate((character in opening) - (character in closing) for character in formula)
    cuts = [place for place, depth in enumerate(depths) if depth == 0 and formula[place : place + 3] in (" + ", " - ")]
    return [formula[start:end] for start, end in pairwise([0, *cuts, len(formula)])]
