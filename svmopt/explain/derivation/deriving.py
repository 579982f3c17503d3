"""`derive`, and what it returns."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from svmopt import registry
from svmopt.errors import FormulationError, SvmoptError
from svmopt.explain.derivation import algebra, layout
from svmopt.explain.derivation.account import Account, glossary
from svmopt.explain.derivation.code import ProgramCode
from svmopt.explain.derivation.constants import Constants
from svmopt.explain.derivation.duality import dualise
from svmopt.explain.derivation.latex import Latex
from svmopt.explain.derivation.module import Scope, Step, module_source
from svmopt.explain.derivation.notation import Notation
from svmopt.explain.derivation.problems import Names
from svmopt.explain.derivation.reading import Reader
from svmopt.explain.derivation.sources import Source
from svmopt.explain.derivation.standins import StandIns, stand_ins
from svmopt.explain.derivation.trace import shared_outline
from svmopt.explain.trials import accepted_trial, agree, real_hyperparameters, solved, unwarned
from svmopt.modeling.definitions import Definition
from svmopt.modeling.programs import Program


@dataclass(frozen=True, repr=False)
class Derivation:
    """A primal with its Lagrangian, KKT conditions and dual. It prints as text, and renders in a notebook."""

    formulation: Definition
    python: str  # a module that defines `dual`
    steps: list[Step] = field(compare=False)
    notes: list[str]

    @cached_property
    def text(self) -> str:
        return layout.as_text(self._document(Notation))

    @cached_property
    def latex(self) -> str:
        """For the body of a document that uses amsmath."""
        return layout.as_latex(self._document(Latex))

    @property
    def latex_page(self) -> str:
        """A whole file for pdflatex."""
        return layout.as_page(self.latex)

    @cached_property
    def dual(self) -> Callable[..., Any]:
        """The function that `python` defines."""
        module = ast.parse(self.python)
        # The formulation is at hand, so it is not looked up by a name that may have been defined again.
        module.body = [statement for statement in module.body if not ast.unparse(statement).startswith("PRIMAL = ")]
        namespace: dict[str, Any] = {"PRIMAL": self.formulation.primal}
        exec(compile(module, f"<dual of {self.formulation.name}>", "exec"), namespace)
        function: Callable[..., Any] = namespace["dual"]
        return function

    def _document(self, style: type[Notation]) -> layout.Document:
        notation, programs = style.of(*(step.duality.primal for step in self.steps)), []
        for number, step in enumerate(self.steps, 1):
            heading = f"Program {number}" + f": {step.name}" * bool(step.name)
            programs.append((heading * (len(self.steps) > 1), Account(step.duality, notation).sections))
        return layout.Document(f"The dual of {self.formulation.name}", programs, glossary(notation), self.notes)

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return layout.as_markdown(self._document(Latex))


def derive(formulation: "str | registry.Formulation", **params: Any) -> Derivation:
    """The Lagrangian, KKT conditions and kernel dual of a formulation, from its code alone.

    Real hyperparameters stay symbols. Give `params` for the choices that shape the problem, such as kernel="linear".
    Raises FormulationError, naming the term, if the primal is beyond the reach of the derivation.
    """
    definition = registry.get(formulation)
    definition.check_params(params)
    reference = formulation if isinstance(formulation, str) else definition.name
    with unwarned():
        # Code that asks for a hyperparameter's type takes another branch for a symbol, so numbers get a turn too.
        for symbolic in (True, False):
            derivation = _derivation(definition, reference, params, stand_ins(definition, params, symbolic))
            if not (fault := _fault(derivation, params)):
                return derivation
    raise FormulationError(
        f"derive could not confirm the dual that it found for {definition.name}: {fault}. A primal whose constants "
        "are drawn without a seed, or kept between calls, has this effect. Fitting does not need derive."
    )


def _derivation(definition: Definition, reference: str, params: Mapping[str, Any], found: StandIns) -> Derivation:
    if not found.programs:
        raise FormulationError(f"{definition.name} states no program, so it has no dual to derive.")
    source = Source(definition.primal)
    constants = Constants([run.stages[0] for run in found.runs], source, [run.frames for run in found.runs])
    steps = []
    for place in range(found.programs):
        traces = constants.traces = [run.stages[place] for run in found.runs]
        constants.forget_fetched()
        problem = Reader(constants).problem()
        names = Names(constants.names.taken)
        duality = dualise(problem, names)
        # An expansion may take the name of the function that it stands for.
        names.taken -= {f"f{plane.suffix}" for plane in problem.planes} - constants.identifiers()
        code = ProgramCode(duality, names)
        assert traces[0].program is not None
        steps.append(Step(traces[0].program.name, duality, code, shared_outline(traces)))

    real, arguments = real_hyperparameters(definition, params), found.runs[0].stages[0].arguments
    # A count that took several values in one structure is a symbol like the real hyperparameters.
    counts = [name for name in definition.hyperparameters if len({repr(t.arguments[name]) for t in traces}) > 1]
    choices = {name: arguments[name] for name in definition.hyperparameters if name not in [*real, *counts]}
    optional = [name for name, data in definition.data.items() if data.default is None and name != "sample_weight"]
    conditions = [_assumption(name, value) for name, value in choices.items()]
    conditions += [f"{name} is {'None' if arguments[name] is None else 'not None'}" for name in optional]
    conditions += [f"np.all({code})" for code in _divisors(definition, steps)]
    unusual = any(data.kind == "other" for data in definition.data.values()) or definition.example is not None
    generator = found.runs[0].stages[0].stages is not None
    scope = Scope(found.symbols, conditions, found.varied or unusual or counts != real, generator, found.open_ended)
    python = module_source(reference, definition.name, source, steps, scope)
    return Derivation(definition, python, steps, _notes(found, choices, steps))


def _assumption(name: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return f"{name} is {value}"
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        return "False"  # a function or an array cannot be written down, so the dual is always derived anew
    return f"{name} == {value!r}" if isinstance(value, str | int | float) else f"repr({name}) == {repr(value)!r}"


def _divisors(definition: Definition, steps: list[Step]) -> list[str]:
    """A dual divides by the weight of each square. These are the weights that an argument can make zero."""

    def never_zero(term: algebra.Term) -> bool:
        if not isinstance(term, algebra.Leaf) or term.name not in definition.hyperparameters:
            return False
        try:
            definition.hyperparameters[term.name].checked(0.0)
        except SvmoptError:
            return True
        return False

    arguments = definition.hyperparameters | definition.data
    return sorted(
        {
            step.code.write(divisor)
            for step in steps
            for divisor in algebra.divisors(*step.duality.dual.terms)
            if all(leaf.code in arguments and not leaf.statements for leaf in algebra.leaves(divisor))
            and not never_zero(divisor)
        }
    )


def _notes(found: StandIns, choices: dict[str, Any], steps: list[Step]) -> list[str]:
    notes = []
    if choices:
        notes.append(f"This is the form for {', '.join(f'`{name}={value!r}`' for name, value in choices.items())}.")
    if any(leaf.code == "sample_weight" for step in steps for leaf in algebra.leaves(*step.duality.primal.terms)):
        notes.append("The rows are unweighted here. The Python form keeps their weights.")
    if found.unrolled:
        notes.append("The primal's form depends on its data or its kernel. This is its form on a small example.")
    if found.open_ended:
        notes.append("More programs can follow, as the method repeats.")
    return notes


def _fault(derivation: Derivation, params: Mapping[str, Any]) -> str:
    """What is wrong with the first dual, on data that the derivation never saw."""
    definition = derivation.formulation
    vary = dict.fromkeys(real_hyperparameters(definition, params), (0.8, 0.95))
    trial = accepted_trial(definition, params, seed=10, rows=15, vary=vary)
    try:
        optimum = solved(next(trial.call(definition).stages())).objective
    except SvmoptError:
        return ""  # an infeasible or unbounded primal has no optimum to compare
    try:
        dual = derivation.dual(**trial.arguments(definition))
        value = solved(dual if isinstance(dual, Program) else next(dual)).objective
    except ValueError as error:
        return f"on a trial its optimum should be {optimum:.8g}, but: {error}"
    return "" if agree(value, optimum) else f"on a trial its optimum is {value:.8g}, and the primal's {optimum:.8g}"
