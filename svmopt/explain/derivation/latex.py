"""Write terms as LaTeX, entry by entry where that is how a textbook would. Only amsmath is needed."""

import re

from sympy import Mul

from svmopt.experiments.escaping import escape
from svmopt.explain.derivation import algebra
from svmopt.explain.derivation.algebra import Leaf, Term, shape_of
from svmopt.explain.derivation.arranging import ordered_factors
from svmopt.explain.derivation.notation import Notation, is_indexable, summands

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega "
    "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LETTERS = {name: f"\\{name}" for name in _GREEK.split()} | {"lam": r"\lambda", "eps": r"\epsilon"}
_SIGNS = {"plus": "+", "minus": "-"}  # set below the line: above it, they would pass for powers
_LINE = 62  # symbols, about as many as fit beside a label on an article's page

LATEX = {
    "<=": r"{} \le {}",
    ">=": r"{} \ge {}",
    "==": "{} = {}",
    "times": "{} {}",
    "entrywise": r"{} \circ {}",
    "fraction": r"\frac{{{}}}{{{}}}",
    "power": "{{{}}}^{{{}}}",
    "transpose": r"{{{}}}^\top",
    "inner": r"{{{}}}^\top {}",
    "sum": r"\operatorname{{sum}}({})",
    "ones": r"\mathbf{{1}}",
    "zeros": r"\mathbf{{0}}",
    "eye": r"\mathbf{{I}}",
    "tri": r"\mathbf{{T}}",
    "indicator": r"\mathbf{{1}}_{{[{}]}}",
    "take": "{{{}}}_{{[{}]}}",
    "put": r"\operatorname{{place}}_{{[{1}]}}({0})",
    "call": "{}({})",
    "abs": r"\lvert {} \rvert",
    "norm": r"\lVert {} \rVert",
    "subscript": "{{{}}}_{{{}}}",
    "pos": "({})_+",
    "root": r"\sqrt{{{}}}",
    "infinity": r"\infty",
    "series": r"\sum_i {}",
    "space": r"{} \quad {}",
}


def prose(text: str) -> str:
    """Users' text for LaTeX's text mode. Letters that pdflatex lacks are spelt as their code points."""
    return re.sub(r"[^\x20-\x7e\xc0-\xcf\xe0-\xef\xd1-\xd6\xf1-\xfc]", lambda c: f"U+{ord(c[0]):04X}", escape(text))


class Latex(Notation):
    style = LATEX

    def word(self, text: str) -> str:
        """Upright text within mathematics. MathJax takes no escapes inside \\text, so they stay outside."""
        pieces = re.findall(r"[^\W_]+(?: +[^\W_]+)*|.", text)
        spelt = (
            {"_": r"\_", " ": r"\ "} | {c: f"{{{c}}}" for c in "[]()<>=+-*/.,:;|!'"} | {c: f"\\{c}" for c in "#$%&{}"}
        )
        return "".join(spelt.get(piece) or rf"\text{{{prose(piece)}}}" for piece in pieces)

    def source(self, code: str) -> str:
        return self.word(code.replace(" ", ""))

    def name(self, name: str, *subscripts: str) -> str:
        stem, *tags = (
            filter(None, re.sub(r"(?<=[^\W\d_])(\d+)$", r"_\1", name).split("_")) if name.strip("_") else [name]
        )
        if len(stem) > 1 and stem not in _LETTERS:
            base, tags = self.word(name.strip("_")), []
        else:
            base = self._letter(stem)
        marks = "*" * tags.count("star")
        below = [_SIGNS.get(tag) or self._letter(tag) for tag in tags if tag != "star"]
        below += [self.name(owner) for subscript in subscripts for owner in subscript.split(",") if owner]
        return base + (f"^{{{marks}}}" if marks else "") + (f"_{{{','.join(below)}}}" if below else "")

    def _letter(self, text: str) -> str:
        return _LETTERS.get(text) or (
            text if text.isascii() and (len(text) == 1 or text.isdigit()) else self.word(text)
        )

    def fraction(self, top: str, bottom: str, several: bool) -> str:
        return self.form("fraction", top, bottom)

    def chain(self, sides: list[Term], sign: str, index: str = "") -> str:
        by_entry = all(is_indexable(side) and not side.has(*self.aliases) for side in sides)
        return super().chain(sides, sign, "i" if by_entry and any(map(shape_of, sides)) else "")

    def sum(self, operand: Term) -> str:
        if not is_indexable(operand):
            return super().sum(operand)
        return self.form("series", self.tight(operand, "i") if operand.is_Add else self.write(operand, "i"))

    def quadratic(self, rows: Leaf, left: Term, columns: Leaf, right: Term) -> str:
        if not (is_indexable(left) and left == right and rows == columns):
            return super().quadratic(rows, left, columns, right)
        scale, arrays = algebra.split_scalars(left)
        top, bottom = ordered_factors(arrays)
        if bottom or scale**2 != 1:
            top = [Mul(scale, arrays)]
        pairs = " ".join(self.tight(factor, index) for factor in top for index in "ij")
        return rf"\sum_{{i,j}} {pairs} \, {self.kernel(rows.space, *(self.point(rows.points, i) for i in 'ij'))}"


def enlarged(formula: str) -> str:
    """With big brackets around sums and fractions. Unlike \\left and \\right, they survive a line break."""
    pieces, opened = list(formula), []
    for place, character in enumerate(formula):
        if formula[place - 1 : place + 2] in ("{(}", "{)}"):  # users' text
            continue
        if character == "(":
            opened.append(place)
        elif character == ")" and re.search(r"\\(sum|frac)", formula[(start := opened.pop()) : place]):
            pieces[start], pieces[place] = r"\Bigl(", r"\Bigr)"
    return "".join(pieces)


def broken(formula: str) -> list[str]:
    """A long formula as several lines, each but the first starting at a plus or a minus."""
    lines = [""]
    terms = summands(formula, "{([", "})]")
    for piece in (part for term in terms for part in (summands(term, "{", "}") if _width(term) > _LINE else [term])):
        if lines[-1] and _width(lines[-1] + piece) > _LINE:
            lines.append("")
        lines[-1] += piece
    return lines


def _width(formula: str) -> int:
    return len(
        re.sub(r"[{}^_ ]", "", re.sub(r"\\[a-zA-Z]+", "x", re.sub(r"\\(text|operatorname|mathbf|Big.)", "", formula)))
    )
