"""The way back: from a judged point to the author's functions, variables and constraint names."""

from typing import Any

import numpy as np

from svmopt.arrays import Array
from svmopt.compiler.canonical import FunctionColumns
from svmopt.compiler.repair import Judged, Structure
from svmopt.compiler.search import Found
from svmopt.compiler.settings import Settings
from svmopt.diagnostics.record import Diagnostics, PointColumns
from svmopt.modeling.functions import Fitted, Part
from svmopt.modeling.programs import Solution

COLLAPSED = "The fit collapsed to w = 0"


def report(structure: Structure, found: Found, settings: Settings, seconds: float) -> Solution:
    canonical, judged = structure.canonical, found.judged
    x, certificate, sense = judged.proposal.x, judged.certificate, canonical.source.sense
    values = [(columns.variable, columns.value(x)) for columns in canonical.variables]
    intercepts = {v.function: float(value) for v, value in values if isinstance(v, Part) and v.role == "intercept"}
    functions, tables = {}, []
    variables: dict[str, Array] = {}
    for f, direction in zip(canonical.functions, judged.proposal.directions, strict=True):
        function, coefficients = f.function, direction.coefficients[: len(f.points)] + 0.0
        intercept = intercepts.get(function, 0.0)
        functions[function] = Fitted(function.space, f.points, coefficients, direction.weights, intercept, x[f.norm])
        tables.append(_point_columns(structure, judged, f, functions[function]))
        if direction.weights is not None and function.space.is_linear:
            _add(variables, f"w{function.suffix}", direction.weights)
    for variable, value in values:
        if not isinstance(variable, Part) or variable.role == "intercept":
            _add(variables, variable.name(), value)
    v = canonical.program.cones.nearby(judged.proposal.v, dual=True)
    diagnostics = Diagnostics(
        objective=sense * certificate.primal,
        dual_objective=sense * certificate.dual,
        relative_gap=certificate.relative_gap,
        absolute_gap=certificate.absolute_gap,
        certified=judged.error <= settings.tol,
        cone=canonical.cone,
        solver=found.solver,
        reason=found.reason,
        attempts=list(found.attempts),
        multipliers={name: rows.multiplier(v) for name, rows in canonical.constraints.items()},
        variables=variables,
        residuals=certificate.residuals,
        notes=_notes(structure, judged),
        name=canonical.source.name,
        seconds=seconds,
        point_columns=tables,
    )
    solution = Solution(diagnostics, functions, values, settings.clock.expired and not diagnostics.certified)
    solution.assign()
    return solution


def _add(named: dict[str, Array], name: str, value: Array) -> None:
    free, number = name, 1
    while free in named:
        number += 1
        free = f"{name}{number}"
    named[free] = value


def _point_columns(structure: Structure, judged: Judged, f: FunctionColumns, fitted: Fitted) -> PointColumns:
    x, a, losses, count = judged.proposal.x, judged.proposal.a, structure.losses, len(f.points)
    columns: dict[str, Any] = {"value": x[f.values][:count] + fitted.intercept, "coefficient": fitted.coefficients}
    if losses is not None and a is not None:
        forms = losses.forms
        own = (forms.indices >= f.values.start) & (forms.indices < f.values.start + count)
        piece = np.repeat(np.arange(len(a)), np.diff(forms.indptr))[own]
        point = forms.indices[own] - f.values.start
        slack, inside = np.zeros(count), (a > losses.lower) & (a < losses.upper) & (a != 0)
        pays = (a != 0) & (losses.lower < losses.upper) & (~inside | (losses.D > 0) | (losses.group >= 0))
        np.maximum.at(slack, point, (abs(forms @ x - losses.p) * pays)[piece])
        active, free = (np.bincount(point, flags[piece], count) > 0 for flags in (a != 0, inside))
        columns |= {"slack": slack, "status": np.where(free, 1, np.where(active, 2, 0)).astype(np.int8)}
    in_X = f.points.ids < f.points.table.training_rows
    return PointColumns(f.points.ids[in_X], {name: column[in_X] for name, column in columns.items()})


def _notes(structure: Structure, judged: Judged) -> list[str]:
    canonical, x, notes = structure.canonical, judged.proposal.x, []
    for columns in canonical.variables if judged.ranges else []:
        for place in np.flatnonzero(np.isin(columns.columns, list(judged.ranges))):
            low, high = judged.ranges[int(columns.columns[place])]
            name = columns.variable.name() + (f"[{place}]" if columns.variable.size > 1 else "")
            choice = "midpoint" if np.isfinite([low, high]).all() else "finite end"
            notes.append(
                f"{name} is not unique: any value in [{low:.6g}, {high:.6g}] is optimal, and the {choice} is used."
            )
    if judged.proposal.bound is not None:
        notes.append("The dual objective is the integer solver's own bound, and the multipliers hold at its integers.")
    values = [x[f.values][: len(f.points)] for f in canonical.functions if len(f.points) > 1]
    level = max(abs(canonical.program.b).max(initial=0.0), abs(x[canonical.owners >= 0]).max(initial=0.0))
    if values and all(np.ptp(part) <= 1e-9 * level for part in values):
        notes.append(
            f"{COLLAPSED}, or so near it that every point gets the same score. The losses cost too little beside the "
            "norm, or the features are too small or say nothing of y: raise C or nu, or scale the features."
        )
    if any(f.function.space.rank is not None for f in canonical.functions):
        notes.append("The certificate is for the low-rank kernel, not for the kernel that it approximates.")
    return notes
