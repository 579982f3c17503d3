"""The models of a config, built and checked without any data."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sklearn.base import clone, is_outlier_detector, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from svmopt.errors import InputError, SvmoptError, unknown_name
from svmopt.experiments.config import Component, ModelConfig
from svmopt.experiments.document import Document
from svmopt.experiments.grids import SELECTOR_PREFIX, Axes, Point, axis_values, edges, fitting_order, grid_points
from svmopt.experiments.identity import digest
from svmopt.experiments.references import References


@dataclass(frozen=True)
class Learner:
    """All that a worker needs of a model: unfitted estimators, and how to feed them."""

    estimator: Any
    selector: Any
    task: str  # a formulation's task
    inputs: dict[str, str]  # the kind of each extra input that fit takes
    scale: str | None
    inliers_only: bool

    @cached_property
    def key(self) -> str:
        return digest(self.estimator, self.selector, self.scale, self.inliers_only)

    @cached_property
    def marks_unlabeled(self) -> bool:
        """Whether it takes unlabelled rows among the others, by the label -1. Their module is slow to import."""
        return any(base.__module__.startswith("sklearn.semi_supervised") for base in type(self.estimator).__mro__)

    def build(self, point: Point, seed: int) -> Any:
        """A fresh estimator at one point of the grid."""
        own = {name: value for name, value in point.items() if not name.startswith(SELECTOR_PREFIX)}
        return _fresh(self.estimator, own, seed)

    def build_selector(self, point: Point, seed: int) -> Any:
        names = [name for name in point if name.startswith(SELECTOR_PREFIX)]
        return _fresh(self.selector, {name.removeprefix(SELECTOR_PREFIX): point[name] for name in names}, seed)


def _fresh(template: Any, params: dict[str, Any], seed: int) -> Any:
    estimator = clone(template).set_params(**clone(params, safe=False))
    settings = estimator.get_params().items()
    unseeded = [name for name, value in settings if value is None and name.rpartition("__")[2] == "random_state"]
    return estimator.set_params(**dict.fromkeys(unseeded, seed))


@dataclass(frozen=True)
class Candidate:
    """One point of a grid."""

    written: Point
    params: Point  # with the code that it names loaded
    key: str

    @property
    def shown(self) -> dict[str, Any]:
        """The values as scalars, for tables."""
        return {name: _scalar(value) for name, value in self.written.items()}

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.shown.items())


def _scalar(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, default=_scalar, ensure_ascii=False)
    return value if isinstance(value, bool | int | float | str) else getattr(value, "__name__", str(value))


@dataclass(frozen=True)
class Model:
    name: str
    learner: Learner
    required: list[str]  # the extra inputs that it cannot do without
    grids: list[Axes]
    candidates: list[Candidate]  # in the order that settles ties

    @cached_property
    def in_fitting_order(self) -> list[Candidate]:
        return sorted(self.candidates, key=lambda candidate: fitting_order(candidate.written))

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(name for axes in self.grids for name in axes))

    def edges(self, chosen: Candidate) -> dict[str, str]:
        """The parameters chosen at an end of their grid, beyond which there are legal values."""
        found = edges(self.grids, chosen.written)
        return {name: end for name, end in found.items() if self._allows(name, chosen.written[name], end)}

    def _allows(self, name: str, value: float, end: str) -> bool:
        step = 1 if isinstance(value, int) else abs(value) * 1e-6
        beyond = value + step if end == "highest" else value / 2 if value == 1 else value - step
        try:
            _check_value(self.learner.estimator, self.learner.selector, name, beyond)
        except SvmoptError:
            return False
        return True


def build_model(config: ModelConfig, references: References, document: Document, index: int) -> Model | None:
    """The model, or None where its mistakes went to the document."""
    here, mistakes = ("models", index), len(document.mistakes)
    fixed = {follower: config.params[leader] for follower, leader in config.tie.items() if leader in config.params}
    estimator = _build(config, fixed, references, document, here)
    selector = _build(config.select, {}, references, document, (*here, "select")) if config.select else None
    if estimator is None or (config.select and selector is None):
        return None
    if selector is not None and not hasattr(selector, "transform"):
        document.complain((*here, "select"), "A selector needs a transform method, and this has none.")
    if not hasattr(estimator, "predict"):
        document.complain(here, "This model cannot predict new rows, so it cannot be scored on a test fold.")

    grids: list[Axes] = [{} for _ in config.grid] or [{}]
    for number, written in enumerate(config.grid):
        for name, axis in written.items():
            with document.at(*here, "grid", number, name):
                if name in config.params or name in config.tie:
                    raise InputError(f"{name} is also under {'tie' if name in config.tie else 'params'}. Keep one.")
                grids[number][name] = axis_values(axis)
    candidates = []
    with document.at(*here, "grid"):
        points = grid_points(grids, config.tie)
        for number, axes in enumerate(grids):
            for name, values in axes.items():
                with document.at(*here, "grid", number, name):
                    for value in values:
                        _check_value(estimator, selector, name, references.value(value))
        if len(document.mistakes) == mistakes:
            resolved = [{name: references.value(value) for name, value in point.items()} for point in points]
            candidates = [Candidate(point, own, digest(own)) for point, own in zip(points, resolved, strict=True)]
    searched = {name for axes in grids for name in axes}
    for follower, leader in config.tie.items():
        with document.at(*here, "tie", follower):
            if follower in config.params:
                raise InputError(f"{follower} is also under params. Keep one.")
            if leader not in searched and leader not in config.params:
                raise unknown_name("parameter of this grid to follow:", leader, [*searched, *config.params])
            for value in (value for axes in grids for value in axes.get(leader, ())):
                _check_value(estimator, selector, follower, references.value(value))
    if len(document.mistakes) > mistakes:
        return None

    formulation = getattr(estimator, "formulation", None)
    task = formulation.table_task if formulation else _task(estimator)
    weighted = {"sample_weight": "per_row"} if has_fit_parameter(estimator, "sample_weight") else {}
    inputs = {name: argument.kind for name, argument in formulation.data.items()} if formulation else weighted
    required = [name for name, argument in formulation.data.items() if argument.required] if formulation else []
    learner = Learner(estimator, selector, task, inputs, config.scale, task == "outlier" and config.fit_on == "inliers")
    name = config.name or (formulation.name if formulation else type(estimator).__name__)
    return Model(name, learner, required, grids, candidates)


def _build(
    config: Component, tied: dict[str, Any], references: References, document: Document, here: tuple[str | int, ...]
) -> Any:
    if (config.formulation is None) == (config.estimator is None):
        document.complain(here, "Give either formulation or estimator.")
        return None
    mistakes, formulation, params = len(document.mistakes), None, {}
    if config.formulation is not None:
        with document.at(*here, "formulation"):
            formulation = references.formulation(config.formulation)
            if formulation.task == "problem":
                raise InputError(f"{formulation.name} is a problem to solve, and no model that predicts.")
    if len(document.mistakes) > mistakes:
        return None
    for name, value in (config.params | tied).items():
        with document.at(*here, "tie" if name in tied else "params", name):
            params[name] = references.value(value)
            _refuse_precomputed(name, value)
            if formulation:
                _check_param(formulation, name, params[name])
    if len(document.mistakes) == mistakes:
        with document.at(*here, "params" if params else "estimator"):
            return formulation(**params) if formulation else references.estimator(config.estimator, params)
    return None


def _check_value(estimator: Any, selector: Any, name: str, value: Any) -> None:
    if name.startswith(SELECTOR_PREFIX):
        if selector is None:
            raise InputError(f"{name} is a parameter of a selector, and this model has no select.")
        estimator, name = selector, name.removeprefix(SELECTOR_PREFIX)
    _refuse_precomputed(name, value)
    owner, _, own = name.rpartition("__")
    known = estimator.get_params()
    if formulation := getattr(known.get(owner, estimator), "formulation", None):
        _check_param(formulation, own, value)
    elif name not in known:
        raise unknown_name("parameter", name, known)


def _check_param(formulation: Any, name: str, value: Any) -> None:
    """One value, whatever the others are: a rank is legal with some kernel."""
    takes_rank = name == "rank" and name in formulation.options
    formulation.check_params({name: value} | ({"kernel": "rbf"} if takes_rank else {}))


def _refuse_precomputed(name: str, value: Any) -> None:
    if name.rpartition("__")[2] == "kernel" and isinstance(value, str) and value == "precomputed":
        raise InputError("Folds cannot split a precomputed kernel. Name a function: {function: 'file.py:kernel'}.")


def _task(estimator: Any) -> str:
    if is_outlier_detector(estimator):
        return "outlier"
    if get_tags(estimator).estimator_type == "clusterer":
        return "clusterer"
    return "regressor" if is_regressor(estimator) else "classifier"
