"""Assemble the module that defines `dual`."""

import inspect
import json
import re
import textwrap
from dataclasses import dataclass

from svmopt.explain.derivation import algebra
from svmopt.explain.derivation.code import ProgramCode
from svmopt.explain.derivation.duality import Duality
from svmopt.explain.derivation.sources import Source


@dataclass
class Step:
    """One program of a formulation."""

    name: str
    duality: Duality
    code: ProgramCode
    outline: str


@dataclass
class Scope:
    """How far the written-out programs hold."""

    symbols: list[str]
    conditions: list[str]  # Python, true for the arguments that were assumed
    guarded: bool  # other data can change the primal's structure
    generator: bool
    open_ended: bool  # more programs may follow


def program_lines(code: ProgramCode, lead: str) -> list[str]:
    assigned = [f"{leaf.code} = {leaf.assignment}" for leaf in algebra.leaves(*code.used) if leaf.assignment]
    return [*assigned, *code.lines, f"{lead} Program(", *(f"    {line}" for line in code.arguments), ")"]


def module_source(reference: str, name: str, source: Source, steps: list[Step], scope: Scope) -> str:
    used = [leaf for step in steps for leaf in step.code.used]
    # What is known of a computed array, such as its length, was seen on a few data sets only.
    computed = any(
        "primal." in leaf.assignment or (leaf.shape and (leaf.statements or leaf.assignment)) for leaf in used
    )
    guarded = scope.guarded or scope.open_ended or bool(scope.conditions) or computed

    def guard(place: int, conditions: list[str]) -> list[str]:
        test = " and ".join([*conditions, f"primal.has_outline(OUTLINES[{place}])"])
        otherwise = "(yield from primal.derived_duals())" if scope.generator else "primal.derived_dual()"
        return [f"if not ({test}):" if conditions else f"if not {test}:", f"    return {otherwise}"] * guarded

    body = [
        "# Other data or choices can give the primal another form. Its dual is then derived anew.",
        f"primal = Primal(PRIMAL, locals(), symbols={json.dumps(scope.symbols, ensure_ascii=False)})",
        *guard(0, scope.conditions),
        "",
    ] * guarded
    body += source.lines(set().union(*(leaf.statements for leaf in used)))
    for place, step in enumerate(steps):
        goes_on = guarded and (place + 1 < len(steps) or scope.generator)
        lead = "return" if not scope.generator else "solution = yield" if goes_on else "yield"
        body += ["", *guard(place, [])] * bool(place) + program_lines(step.code, lead)
        body += ["primal.advance(solution)"] * goes_on
    body += ["yield from primal.derived_duals()"] * (guarded and scope.generator)

    function = f"def dual{_signature(source)}:\n" + textwrap.indent("\n".join(body), "    ")
    quoted = json.dumps(reference, ensure_ascii=False), json.dumps([s.outline for s in steps], ensure_ascii=False)
    preamble = ["PRIMAL = svmopt.get({}).primal\nOUTLINES = {}".format(*quoted)] * guarded
    blocks = [f'"""The dual of {name}, derived by svmopt."""', _imports(function, source, guarded), *preamble]
    return "\n\n".join(blocks) + f"\n\n\n{function}\n"


def _signature(source: Source) -> str:
    signature = inspect.signature(source.function)
    bare = [p.replace(annotation=p.empty, default=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def _imports(function: str, source: Source, guarded: bool) -> str:
    def mentions(name: str) -> bool:
        return re.search(rf"(?<![\w.]){name}[.(]", function) is not None

    def from_(module: str, *names: str) -> set[str]:
        wanted = ", ".join(filter(mentions, names))
        return {f"from {module} import {wanted}"} if wanted else set()

    lines = {"import cvxpy as cp"} | source.imports(function) | from_("svmopt", "Points", "Program")
    lines |= from_("svmopt.explain.derivation.runtime", "Primal", "scatter")
    lines |= {line for line, wanted in [("import numpy as np", mentions("np")), ("import svmopt", guarded)] if wanted}
    return "\n".join(sorted(lines, key=lambda line: (not line.startswith("import"), "=" in line, line)))
