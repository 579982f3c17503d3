"""Trace a primal on several unlike data sets, and keep those on which it has one structure."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from svmopt.errors import SvmoptError
from svmopt.explain.derivation.sources import Frames, may_branch, watching_locals
from svmopt.explain.derivation.trace import Trace
from svmopt.explain.trials import Trial, accepted_trial, edited, real_hyperparameters, solved
from svmopt.modeling.definitions import Definition
from svmopt.modeling.programs import Program
from svmopt.modeling.symbols import Symbol

MOST_PROGRAMS = 4


@dataclass
class Run:
    stages: list[Trace]  # as the trace stood at each program
    frames: Frames
    finished: bool


@dataclass
class StandIns:
    runs: list[Run]
    symbols: list[str]  # the hyperparameters that the primal takes as names
    programs: int  # how many are written out
    unrolled: bool  # other data gave another structure
    varied: bool  # they did, or might

    @property
    def open_ended(self) -> bool:
        return any(len(run.stages) > self.programs or not run.finished for run in self.runs)


def stand_ins(definition: Definition, params: Mapping[str, Any], symbolic: bool) -> StandIns:
    trials = list(_trials(definition, params))
    first = _first_sound(definition, trials)
    real = real_hyperparameters(definition, params)
    symbols = real if symbolic else []
    if symbols and _attempt(definition, first, symbols) is None:
        # Plain Python, such as np.exp(a) or `if tau > 0`, needs a number. Such a name is found by its value instead.
        symbols = []
        for name in real:
            symbols += [name] * (_attempt(definition, first, [*symbols, name]) is not None)

    runs = [run for trial in trials if (run := _attempt(definition, trial, symbols))]
    runs = runs or [_run(definition, first, symbols)]
    if not runs[0].stages:
        return StandIns(runs, symbols, 0, True, True)
    ((commonest, _),) = Counter(run.stages[0].structure() for run in runs if run.stages).most_common(1)
    traced, runs = len(runs), [run for run in runs if run.stages and run.stages[0].structure() == commonest]

    alike = list(zip(*([stage.structure() for stage in run.stages] for run in runs), strict=False))
    count = next((place for place, structures in enumerate(alike) if len(set(structures)) > 1), len(alike))
    if any(len(run.stages) > count or not run.finished for run in runs):  # a loop: its first round stands for the rest
        count = next((place for place in range(count) if alike[place] in alike[:place]), count)
    branches = not runs[0].frames or may_branch(runs[0].frames)
    return StandIns(runs, symbols, count, len(runs) < traced, len(runs) < len(trials) or branches or symbols != real)


def _trials(definition: Definition, params: Mapping[str, Any]) -> Iterator[Trial]:
    vary = dict.fromkeys(real_hyperparameters(definition, params), (0.75, 0.99))
    for seed, (rows, features) in enumerate([(11, 3), (14, 3), (17, 3), (13, 4), (19, 5)]):
        yield accepted_trial(definition, params, seed, rows, features, vary)
    if "kernel" in definition.options:
        for seed, kernel in enumerate(("poly", "linear"), 5):
            if (definition.options | dict(params))["kernel"] != "linear":
                yield accepted_trial(
                    definition, {**params, "kernel": kernel, "coef0": 1.0}, seed, 4 + 2 * seed, 3, vary
                )
    counts = {name: value for name, value in definition.values(params).items() if type(value) is int}
    for seed, (name, value) in enumerate(counts.items(), 8):
        trial = accepted_trial(definition, params, seed, 12 + seed, 3, vary)
        yield replace(trial, params=trial.params | {name: value + 1})
    if definition.task in ("multiclass", "multilabel"):
        trial = accepted_trial(definition, params, 7, 21, 3, vary)
        y, third = trial.y, np.arange(len(trial.X)) % 3 == 1
        assert y is not None
        yield replace(trial, y=np.column_stack([y, third]) if y.ndim == 2 else np.where(third, y.max() + 1, y))


def _first_sound(definition: Definition, trials: list[Trial]) -> Trial:
    """A trial that the formulation accepts. If there is none, its author gets the error that a fit would give."""
    errors = []
    for trial in trials:
        try:
            next(trial.call(definition).stages(), None)
        except SvmoptError as error:
            errors.append(error)
        else:
            return trial
    raise errors[0]


def _attempt(definition: Definition, trial: Trial, symbols: list[str]) -> Run | None:
    try:
        return _run(definition, trial, symbols)
    except Exception:  # the author's code, given a symbol or an odd trial, can fail in any way
        return None


def _run(definition: Definition, trial: Trial, symbols: list[str]) -> Run:
    run, arguments = Run([], [], False), trial.arguments(definition)
    with watching_locals(run.frames):
        trace = Trace(definition.primal, arguments, symbols)
    while trace.program is not None and len(run.stages) < MOST_PROGRAMS:
        run.stages.append(copy.copy(trace))
        if trace.stages is None:
            return replace(run, finished=True)
        solution = solved(_in_numbers(trace))
        with watching_locals(run.frames):
            trace.advance(solution)
    return replace(run, finished=trace.program is None)


def _in_numbers(trace: Trace) -> Program:
    """cvxpy cannot see the sign of 1 - tau until tau is a number."""
    program = trace.program
    assert program is not None
    known = [node for node in trace.nodes if isinstance(node, cp.Expression) and not node.variables()]
    numbers = {
        id(node): cp.Constant(node.value) for node in known if any(isinstance(p, Symbol) for p in node.parameters())
    }
    constraints = {name: constraint.tree_copy(numbers) for name, constraint in program.constraints.items()}
    return edited(program, program.objective.tree_copy(numbers), constraints)
