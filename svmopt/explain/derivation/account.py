"""The derivation as a reader meets it: sections of labelled formulas, in either notation."""

from dataclasses import dataclass, field
from itertools import combinations_with_replacement

from sympy import Add, S

from svmopt.explain.derivation import algebra
from svmopt.explain.derivation.algebra import Leaf, Term, is_negated, is_op, shape_of, tidy, total
from svmopt.explain.derivation.arranging import ordered_terms
from svmopt.explain.derivation.duality import Duality
from svmopt.explain.derivation.notation import Notation
from svmopt.explain.derivation.problems import Plane, Problem, Relation, expansion_of

_OPERATIONS = {
    "features": ("Phi", "has each point's image in feature space as a row"),
    "gram": ("K", "is the matrix of kernel values between points; subscripts name other points or another space"),
    "put": ("place", "puts its entries into zeros at the given index, adding any that meet"),
    "tri": ("T", "is the lower triangle of ones"),
    "clip": ("clip", "limits its first argument to plus or minus its second"),
    "entropy": ("rel_entr", "of p and q is p log(p/q)"),
    "huber": ("huber", "of e and M is the square of e up to |e| = M, and goes on in a straight line"),
}


@dataclass
class Row:
    label: str
    formula: str
    remark: str = ""


@dataclass
class Section:
    title: str
    rows: list[Row] = field(default_factory=list)


def unweighted(term: Term) -> Term:
    """With a sample_weight of ones."""
    weights = [leaf for leaf in algebra.leaves(term) if leaf.code == "sample_weight" and not leaf.statements]
    return tidy(algebra.substitute(term, dict.fromkeys(weights, S.One)), expand=False)


class Account:
    """The sections for one program."""

    def __init__(self, duality: Duality, notation: Notation) -> None:
        self.duality, self.notation = duality, notation
        planes = duality.primal.planes
        self.sections = [Section("Primal", [*self._problem(duality.primal), *map(self._model, planes)])]
        if len(duality.restated.constraints) > len(duality.primal.constraints):
            self.sections.append(
                Section("The same, with a variable for each inner term", self._problem(duality.restated))
            )
        self.sections += [
            Section("Lagrangian", self._lagrangian()),
            Section("Stationarity", self._stationarity()),
            Section("KKT conditions: stationarity, the primal's constraints, and", self._complementarity()),
            Section("Dual", self._dual()),
        ]
        if planes:
            self.sections.append(Section("Decision function", [row for p in planes for row in self._decision(p)]))

    def _write(self, term: Term) -> str:
        return self.notation.write(unweighted(term))

    def relation(self, relation: Relation) -> str:
        return self.notation.relation(relation.changed(unweighted))

    def _problem(self, problem: Problem) -> list[Row]:
        rows = [Row("", self.relation(relation), self.notation.word(relation.name)) for relation in problem.constraints]
        return self._with_objective(problem, rows)

    def _with_objective(self, problem: Problem, rows: list[Row]) -> list[Row]:
        for row in rows[:1]:
            row.label = "subject to"
        return [Row("minimise" if problem.sense > 0 else "maximise", self._write(problem.objective)), *rows]

    def _function(self, plane: Plane, body: str) -> str:
        tail = "" if plane.intercept == 0 else f" + {self._write(plane.intercept)}"
        return self.notation.form("==", f"{self.notation.name(f'f{plane.suffix}')}(x)", body + tail)

    def _dot(self, plane: Plane) -> str:
        notation, space = self.notation, plane.weights.space
        point = "x" if space in notation.linear else f"{notation.name('phi', notation.owners(space))}(x)"
        return notation.form("inner", self._write(plane.weights), point)

    def _model(self, plane: Plane) -> Row:
        return Row("where" * (plane is self.duality.primal.planes[0]), self._function(plane, self._dot(plane)))

    def _lagrangian(self) -> list[Row]:
        formula = self._write(self.duality.restated.objective)
        for relation, multiplier in self.duality.multipliers:
            term = unweighted(-total(multiplier * relation.surplus))
            formula += f" - {self.notation.write(-term)}" if is_negated(term) else f" + {self.notation.write(term)}"
        rows = [Row("", self.notation.form("==", "L", formula))]
        for place, (relation, m) in enumerate(self.duality.multipliers):
            sign = self.relation(Relation(m, ">=", S.Zero)) if m.sign else self._write(m)
            remark = f"{'' if m.sign else 'free, '}for {relation.name}"
            rows.append(Row("with" * (not place), sign, self.notation.word(remark)))
        return rows

    def _stationarity(self) -> list[Row]:
        rows = []
        planes = {plane.weights: plane for plane in self.duality.primal.planes}
        for x, conditions in self.duality.stationarity.items():
            if x in planes and self._has_length(planes[x]):
                rows += self._abbreviate(planes[x])[:1]
            for condition in conditions:
                remark = self.notation.word("in ") + self.notation.name(x.name)
                if x in planes and condition.left == x and (series := self._series(condition.right, None)):
                    rows.append(Row("", self.notation.form("==", self._write(x), series), remark))
                    continue
                condition = condition.changed(tidy)
                if condition.right == 0 and all(map(is_negated, Add.make_args(condition.left))):
                    condition = condition.changed(lambda side: -side)
                rows.append(Row("", self.relation(condition), remark))
        return rows

    def _complementarity(self) -> list[Row]:
        rows = []
        for relation, m in self.duality.multipliers:
            if m.sign:
                sides = (
                    self.relation(Relation(m, ">=", S.Zero)),
                    self.relation(Relation(m * relation.surplus, "==", S.Zero)),
                )
                rows.append(
                    Row("", self.notation.form("space", f"{sides[0]},", sides[1]), self.notation.word(relation.name))
                )
        return rows or [Row("", self.notation.word("nothing more, as there are no inequalities"))]

    def _dual(self) -> list[Row]:
        duality, notation = self.duality, self.notation
        definitions = [row for plane in duality.dual.planes for row in self._abbreviate(plane)]
        constraints = [relation.changed(unweighted) for relation in duality.dual.constraints]
        lower = {r.left: r for r in constraints if r.sign == ">=" and isinstance(r.left, Leaf) and r.right == 0}
        boxed = {r.left: r for r in constraints if r.sign == "<=" and r.left in lower and not algebra.unknowns(r.right)}
        rows = []
        for relation in constraints:
            remark = (
                "" if relation.name.startswith("sign of") else notation.word("from ") + notation.name(relation.name)
            )
            if boxed.get(relation.left) is relation:
                rows.append(Row("", notation.chain([S.Zero, relation.left, relation.right], "<="), remark))
            elif not (relation.left in boxed and lower[relation.left] is relation):
                rows.append(Row("", notation.relation(relation), remark))
        rows = self._with_objective(duality.dual, rows)
        for row in definitions[:1]:
            row.label = "where"
        gone = [Row("eliminated" * (not n), self.relation(relation)) for n, relation in enumerate(duality.eliminated)]
        return [*rows, *definitions, *gone]

    def _abbreviate(self, plane: Plane) -> list[Row]:
        """A long g gets a name, and a line that gives its squared length in terms of the kernel."""
        notation, span = self.notation, unweighted(self.duality.directions[plane.weights])
        blocks, rest = expansion_of(span)
        if len(blocks) + (rest != 0) <= 1 and not (blocks and self._has_length(plane)):
            return []
        alias = notation.aliases[span] = Leaf.of(f"g{plane.suffix}", "multiplier", span.shape)
        rows = [Row("", notation.form("==", notation.write(alias), self._expansion(span, None)))]
        if rest == 0 and not plane.explicit:
            signs = {features: -1 if is_negated(c) else 1 for features, c in blocks.items()}
            terms = (
                f"{'+' if signs[a] == signs[b] else '-'} {'2 ' * (a != b)}"
                + Notation.quadratic(notation, a, signs[a] * blocks[a], b, signs[b] * blocks[b])
                for a, b in combinations_with_replacement(blocks, 2)
            )
            length = notation.write(total(algebra.entrywise("square", alias)))
            rows.append(Row("", notation.form("==", length, " ".join(terms).removeprefix("+ "))))
        return rows

    def _has_length(self, plane: Plane) -> bool:
        """Whether |g| itself enters, and not only its square."""
        sides = [side for c in self.duality.stationarity.get(plane.weights, []) for side in (c.left, c.right)]
        norms = (norm.operands for side in sides for norm in algebra.operations(side, "norm"))
        return any(is_op(operand, "span") and order == 2 for operand, order, _ in norms)

    def _expansion(self, span: Term, against: str | None) -> str:
        blocks, rest = expansion_of(span)
        terms = [
            ("-", self.notation.series(features, -c, against))
            if is_negated(c)
            else ("+", self.notation.series(features, c, against))
            for features, c in blocks.items()
        ]
        for term in ordered_terms(rest) if rest != 0 else ():
            terms.append(("-", self._write(-term)) if is_negated(term) else ("+", self._write(term)))
        return " ".join(f"{sign} {text}" for sign, text in sorted(terms, key=lambda t: t[0])).removeprefix("+ ") or "0"

    def _series(self, term: Term, against: str | None) -> str | None:
        """A multiple of a span as a sum over the points, if it is one."""
        scale, span = algebra.split_scalars(unweighted(term))
        if not is_op(span, "span"):
            return None
        blocks, rest = expansion_of(span)
        if against is not None and (rest != 0 or not blocks):
            return None
        text = self._expansion(span, against)
        if scale == 1:
            return text
        several = len(blocks) + (rest != 0) > 1 or text.startswith("-")
        front = self.notation.tight(scale) if scale.is_Add else self.notation.write(scale)
        return self.notation.form("times", front, f"({text})" if several else text)

    def _decision(self, plane: Plane) -> list[Row]:
        w, best = plane.weights, self.duality.minimisers.get(plane.weights)
        span = self.duality.directions[w]
        if best is None and self._has_length(plane):
            best = algebra.norm(w) / algebra.norm(span) * span
        if best is not None and not plane.explicit and (series := self._series(best, "x")):
            rows = [Row("", self._function(plane, series))]
        else:
            rows = [Row("", self._function(plane, self._dot(plane)))]
            if best is None:
                rows.append(self._sentence(w, "is the multiplier of the dual's constraint from it"))
            elif best != w:
                rows.append(
                    Row("", self.notation.form("==", self._write(w), self._series(best, None) or self._write(best)))
                )
        for condition in self.duality.stationarity.get(plane.intercept, []):
            if condition.left == plane.intercept and not shape_of(condition.right):
                rows.append(Row("", self.relation(condition.changed(tidy))))
            else:
                rows.append(self._sentence(plane.intercept, "follows from the KKT conditions"))
        return rows

    def _sentence(self, subject: Term, words: str) -> Row:
        return Row("", self._write(subject) + self.notation.word(f" {words}"))


def glossary(notation: Notation) -> list[tuple[str, str]]:
    """Each symbol that is not the author's own argument, and what it is. Code in the meanings is in backticks."""
    seen = list(notation.seen)
    entries = [(notation.leaf(x), f"is {x.meaning}") for x in seen if isinstance(x, Leaf) and x.meaning]
    return entries + [(notation.name(name), meaning) for key, (name, meaning) in _OPERATIONS.items() if key in seen]
