"""The least of h(x) - g.x over x, for each penalty h that `derive` knows."""

from dataclasses import dataclass, field

from sympy import S

from svmopt.explain.derivation.algebra import (
    Leaf,
    Op,
    Term,
    entrywise,
    full,
    matmul,
    norm,
    op,
    shape_of,
    sign_of,
    total,
    unknowns,
)
from svmopt.explain.derivation.problems import Relation
from svmopt.explain.derivation.reading import OutOfReachError


@dataclass
class Minimum:
    """The least `value`, the `domain` of g on which it is finite, and the `conditions` under which x attains it."""

    value: Term
    conditions: list[Relation]
    domain: list[Relation] = field(default_factory=list)
    minimiser: Term = None  # x in terms of the dual's unknowns, where they settle it
    grows_with_size: bool = False  # the value falls, and the domain is left, only as the entries of |g| grow


def minimum(x: Leaf, g: Term, penalties: dict[Op, Term]) -> Minimum:
    """`penalties` maps each atom of x to its weight, which may hold multipliers."""

    def holds(left: Term, sign: str, right: Term) -> Relation:
        return Relation(left, sign, right, x.name, shape_of(left + right))  # type: ignore[arg-type]

    g = full(g, x.shape)
    if not penalties:
        return Minimum(S.Zero, [holds(-g, "==", S.Zero)], [holds(-g, "==", S.Zero)])
    (atom, c), *others = sorted(penalties.items(), key=lambda item: item[0].kind != "square")

    if others:  # c |x|^2 + r |x|: the second term shortens g by r
        excess = entrywise("pos", norm(g) - others[0][1])
        if shape_of(c):
            raise OutOfReachError(f"weighted squares of {x.name} beside its norm", "the problem")
        x_best = excess / (2 * c * norm(g)) * g
        return Minimum(-_over(excess, c) / 4, [holds(x, "==", x_best)], [], x_best, True)

    if atom.kind in ("square", "huber"):
        limit = atom.operands[1] if atom.kind == "huber" else None
        slope = holds(g, "==", 2 * c * (x if limit is None else entrywise("clip", x, limit)))
        if shape_of(c) and not unknowns(c) and sign_of(c) < 2:
            # A weight may be zero, so nothing is divided by it, and x stays in the dual.
            within = [] if limit is None else [holds(entrywise("abs", x), "<=", limit)]
            value = -total(c * entrywise("square", x), x.shape)
            return Minimum(value, [slope], [holds(g, "==", 2 * c * x), *within], x if limit is None else None)
        if limit is None:
            return Minimum(-_over(g, c) / 4, [holds(x, "==", g / (2 * c))], [], g / (2 * c), True)
        return Minimum(-_over(g, c) / 4, [slope], [holds(entrywise("abs", g), "<=", 2 * limit * c)], None, True)

    if atom.kind == "quadratic":  # the matrix may be singular, so x stays in the dual here too
        if unknowns(c):
            raise OutOfReachError("cp.quad_form", "a constraint")
        slope = holds(g, "==", 2 * c * matmul(atom.operands[1], x))
        return Minimum(-c * atom, [slope], [slope], x)

    if atom.kind == "abs":
        inside = holds(entrywise("abs", g), "<=", c)
        return Minimum(S.Zero, [inside, holds(g * x, "==", c * atom)], [inside], None, True)

    if atom.kind == "norm":
        _, order, axis = atom.operands
        inside = holds(norm(g, S.One if order == S.Infinity else order / (order - 1), axis), "<=", c)
        aligned = holds(total(g * x), "==", total(c * atom))
        return Minimum(S.Zero, [inside, aligned], [inside], None, True)

    def entropy(p: Term, q: Term) -> Term:
        return total(op("entropy", x.shape, full(p, x.shape), full(q, x.shape)))

    if atom.kind == "logistic":
        slope = holds(g, "==", c / (1 + entrywise("exp", -x)))
        return Minimum(-entropy(g, c) - entropy(c - g, c), [slope])
    if atom.kind == "exp":
        return Minimum(total(g) - entropy(g, c), [holds(g, "==", c * atom)])
    return Minimum(total(-c, x.shape) - entropy(-c, -g), [holds(g * x, "==", c)])  # log, whose weight is negative


def _over(g: Term, c: Term) -> Term:
    """The sum of g^2 / c."""
    return op("over", (), g, c) if unknowns(c) else total(entrywise("square", g) / c)
