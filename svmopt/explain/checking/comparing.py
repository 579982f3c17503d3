"""Solve both sides of one trial, program by program."""

from collections.abc import Iterator
from dataclasses import dataclass

from svmopt.errors import FormulationError, InfeasibleError, InputError, SolverError, UnboundedError
from svmopt.explain.trials import Trial, agree, solved
from svmopt.modeling.definitions import Definition
from svmopt.modeling.programs import Program, Solution, Stages

MOST_PROGRAMS = 6  # of a method that repeats


class BrokenDualError(FormulationError):
    """The written dual cannot be stated at all."""


@dataclass(frozen=True)
class Comparison:
    """One program of one trial. `solutions` are the primal's, up to and including this program's."""

    trial: Trial
    primal: Program
    solutions: list[Solution]
    written: Program | None
    value: float | str | None  # the written dual's optimum, or why it has none

    @property
    def optimum(self) -> float:
        return self.solutions[-1].objective

    @property
    def wrong(self) -> bool:
        return self.value is not None and (isinstance(self.value, str) or not agree(self.value, self.optimum))

    @property
    def outcome(self) -> str:
        theirs = f"dual is {self.value}" if isinstance(self.value, str) else f"dual's is {self.value:.6g}"
        return f"The primal's optimum is {self.optimum:.6g}, but the written {theirs}."


def optimum_of(program: Program) -> float | str | None:
    """A number, "unbounded" or "infeasible"; or None if the solvers cannot tell."""
    try:
        solution = solved(program)
    except UnboundedError:
        return "unbounded"
    except InfeasibleError:
        return "infeasible"
    except SolverError:
        return None
    return solution.objective if agree(solution.objective, solution.diagnostics.dual_objective) else None


def compare(definition: Definition, trial: Trial) -> Iterator[Comparison]:
    """Raises what a fit would, if the primal is at fault."""
    call = trial.call(definition)
    primals, duals = call.stages(), call.stages(dual=True) if definition.written_dual else None
    solutions: list[Solution] = []
    while len(solutions) < MOST_PROGRAMS and (primal := next_program(primals, solutions)):
        solution = solved(primal)
        try:
            written = None if duals is None else next_program(duals, solutions)
            value = None if written is None else optimum_of(written)
        except (FormulationError, InputError) as error:
            raise BrokenDualError(str(error)) from error
        solutions = [*solutions, solution]
        yield Comparison(trial, primal, solutions, written, value)


def next_program(stages: Stages, solutions: list[Solution]) -> Program | None:
    try:
        return stages.send(solutions[-1]) if solutions else next(stages)
    except StopIteration:
        return None
