"""A program as matrices. This is the one module that reads cvxpy's problem data, which is outside its public API.

The form is a cone program in which some columns belong to functions: one for the value w.phi(x) at each point, and
one for the norm. They are tied by a condition that the matrices leave out: some w gives those values, and its
length is at most that norm. Every route, and the certificate, starts from here.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap
from cvxpy.atoms.perspective import PerspectiveAtom

from svmopt.arrays import Array, Sparse
from svmopt.errors import FormulationError
from svmopt.kernels import Gram
from svmopt.modeling.functions import Function, Part
from svmopt.modeling.points import Points
from svmopt.modeling.programs import Program
from svmopt.solvers.cones import ConeProgram, Cones, unpack_symmetric

_LARGE, _LARGE_WITH_MATRICES = 120_000, 1000  # variables; past these, cvxpy's tensor backend is used


@dataclass(frozen=True, eq=False)
class FunctionColumns:
    """`values` covers the points and then, if the weights are used, the axes."""

    function: Function
    points: Points
    values: slice
    norm: int
    curvature: float  # the objective holds curvature |w|^2 / 2
    norm_in_rows: bool

    @cached_property
    def gram(self) -> Gram:
        return self.function.space.operator(self.points, self.values.stop - self.values.start > len(self.points))


@dataclass(frozen=True)
class VariableColumns:
    variable: Any
    columns: Array
    fill: Sparse | None = None  # spreads a symmetric or sparse variable's free entries over all of them

    def value(self, x: Array) -> Array:
        entries = x[self.columns] if self.fill is None else self.fill @ x[self.columns]
        return np.reshape(entries, self.variable.shape, order="F")


@dataclass(frozen=True)
class ConstraintRows:
    constraint: Any
    rows: slice

    def multiplier(self, v: Array) -> Array:
        """Shaped like the constraint; a cone has a row for each of its members."""
        part = v[self.rows]
        if isinstance(self.constraint, cp.PSD) and self.constraint.args[0].ndim == 2:
            return unpack_symmetric(part, self.constraint.args[0].shape[0])
        if isinstance(self.constraint, cp.SOC | cp.ExpCone | cp.PowCone3D):
            return part.reshape(self.constraint.args[0].size, -1)
        return part.reshape(self.constraint.shape, order="F") if part.size == self.constraint.size else part


@dataclass(frozen=True)
class Canonical:
    source: Program
    program: ConeProgram  # a minimisation, with A in CSR
    functions: list[FunctionColumns]
    variables: list[VariableColumns]
    constraints: dict[str, ConstraintRows]
    owners: Array  # for each column, the number of its cvxpy variable, or -1 for a function's values and norm

    @property
    def curvatures(self) -> Array:
        return self.program.curvatures

    @cached_property
    def coupled(self) -> Array:
        """The columns that P joins to others."""
        return np.asarray(np.diff(self.program.P.indptr) > (self.curvatures != 0))

    @cached_property
    def relaxed_cone(self) -> str:
        cones = self.program.cones
        if cones.psd or cones.exp or cones.power:
            return "SDP" if cones.psd else "EXP"
        if cones.soc or any(columns.norm_in_rows for columns in self.functions):
            return "SOCP"
        return "QP" if self.program.P.nnz else "LP"

    @property
    def cone(self) -> str:
        return f"MI{self.relaxed_cone}" if len(self.program.integers) else self.relaxed_cone


def canonicalise(source: Program) -> Canonical:
    objective, constraints = -source.objective if source.sense < 0 else source.objective, source.constraints
    problem = cp.Problem(cp.Minimize(objective), list(constraints.values()))
    variables = problem.variables()
    if not variables:
        raise FormulationError("The program has no unknowns: no cvxpy variable or function appears in it.")
    plain = {v.id: _Plain(v) for v in variables if has_attributes(v)}
    if plain and PerspectiveAtom in problem.atoms():  # that atom needs its scale to stay a non-negative variable
        plain = {number: stand_in for number, stand_in in plain.items() if not stand_in.is_only_nonneg}
    if plain:
        swaps = {id(stand_in.variable): stand_in.signed for stand_in in plain.values()}
        constraints = {name: constraint.tree_copy(swaps) for name, constraint in constraints.items()}
        for stand_in in plain.values():
            constraints = stand_in.domain | constraints
        problem = cp.Problem(cp.Minimize(objective.tree_copy(swaps)), list(constraints.values()))

    # cvxpy's default backend is the faster on vectors, but its time and memory are quadratic on matrix expressions.
    trees = [source.objective, *source.constraints.values()]
    largest = _LARGE_WITH_MATRICES if any(map(_has_matrix, trees)) else _LARGE
    backend = cp.COO_CANON_BACKEND if sum(v.size for v in variables) > largest else None
    symbolic = {"ignore_dpp": True} if problem.parameters() else {"canon_backend": backend}
    try:
        data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={}, **symbolic)
    except (ValueError, AssertionError, cp.SolverError, cp.error.DCPError) as error:
        raise FormulationError(f"cvxpy cannot put the program in conic form: {error!r}") from error
    stuffed, dims = data["param_prob"], data["dims"]
    if dims.pnd:
        raise FormulationError("N-dimensional power cones are not supported. Use cp.geo_mean or cp.PowCone3D.")

    first = dict(stuffed.var_id_to_col)
    first |= {old: first[new[0]] for old, new in chain.compose_var_id_map().items() if new[0] in first}
    target, owners, spans = _arrange(stuffed.variables, first, len(data["c"]))
    width = len(owners)
    A = _regroup(data["A"], None, target, (len(data["b"]), width))
    P = _regroup(data.get("P", sp.csc_array((len(target),) * 2)), target, target, (width, width))
    c = np.bincount(target, data["c"], width)
    _require_finite(source, constraints, [A.data, P.data, c, data["b"]])

    functions, in_rows = [], np.bincount(A.indices, minlength=width) > 0
    for function, (points, values, norm) in spans.items():
        P = _weights_to_norm(P, np.arange(values.start + len(points), values.stop), norm)
        curvature = float(P.diagonal()[norm])
        functions.append(FunctionColumns(function, points, values, norm, curvature, bool(in_rows[norm])))

    def columns_of(variable: Any) -> Array:
        return target[first[variable.id] : first[variable.id] + variable.size] if variable.size else np.arange(0)

    placed = [
        VariableColumns(v, columns_of(plain[v.id].free), plain[v.id].fill)
        if v.id in plain
        else VariableColumns(v, columns_of(v))
        for v in variables
    ]
    integers = np.concatenate([np.arange(0), *(columns_of(p.free)[p.whole] for p in plain.values())])
    ends = np.cumsum([0, *(constraint.size for constraint in stuffed.constraints)]).tolist()
    rows = {constraint.id: slice(ends[k], ends[k + 1]) for k, constraint in enumerate(stuffed.constraints)}
    renamed = chain.compose_constr_id_map()
    named = {name: ConstraintRows(k, rows.get(renamed.get(k.id, k.id), slice(0, 0))) for name, k in constraints.items()}
    cones = Cones(dims.zero, dims.nonneg, tuple(dims.soc), tuple(dims.psd), dims.exp, tuple(dims.p3d))
    program = ConeProgram(P, c, A, data["b"], cones, float(inverse[-1]["offset"]), integers)
    return Canonical(source, program, functions, placed, named, owners)


def _has_matrix(tree: Any) -> bool:
    nodes, seen = [tree], set()
    while nodes:
        node = nodes.pop()
        if id(node) not in seen and not isinstance(node, cp.Constant):
            if isinstance(node, cp.Expression) and node.ndim > 1:
                return True
            seen.add(id(node))
            nodes += node.args
    return False


def has_attributes(variable: Any) -> bool:
    return any(value is not None and value is not False for value in variable.attributes.values())


class _Plain:
    """A variable's attributes as explicit constraints, since cvxpy reports no multipliers for attributes."""

    def __init__(self, variable: Any) -> None:
        self.variable, self.fill = variable, _fill(variable)
        name, attributes = variable.name(), variable.attributes
        if variable.is_complex():
            raise FormulationError(f"The variable {name} is complex. Write its real and imaginary parts separately.")
        if self.fill is None:
            self.free = entries = cp.Variable(variable.shape, name=name)
        else:
            self.free = cp.Variable(self.fill.shape[1], name=name)
            entries = cp.reshape(self.fill @ self.free, variable.shape, order="F")
        self.signed = nonneg_wrap(entries) if variable.is_nonneg() else entries
        self.signed = nonpos_wrap(entries) if variable.is_nonpos() else self.signed

        binary, whole = (_chosen(variable.shape, attributes[kind]) for kind in ("boolean", "integer"))
        self.whole = binary | whole if self.fill is None else (binary | whole) @ self.fill > 0
        limits = [constraint.tree_copy({id(variable): entries}) for constraint in variable.domain]
        if binary.any():
            bits = cp.vec(entries, order="F")[np.flatnonzero(binary)]
            limits += [bits >= 0, bits <= 1]
        self.is_only_nonneg = attributes["nonneg"] and len(limits) == 1 and self.fill is None and not whole.any()
        labels = [f"{name} >= 0"] if attributes["nonneg"] and len(limits) == 1 else []
        labels = labels or [f"{name} domain[{number}]" for number in range(len(limits))]
        self.domain = dict(zip(labels, limits, strict=True))


def _chosen(shape: tuple[int, ...], attribute: Any) -> Array:
    mask = np.full(shape, attribute is True)
    if not isinstance(attribute, bool):
        mask[tuple(attribute)] = True
    return mask.ravel(order="F")


def _fill(variable: Any) -> Sparse | None:
    attributes, places = variable.attributes, np.arange(variable.size).reshape(variable.shape, order="F")
    if attributes["symmetric"] or attributes["PSD"] or attributes["NSD"]:
        rows, columns = places.ravel(), np.unique(np.minimum(places, places.mT).ravel(), return_inverse=True)[1]
    elif attributes["diag"] or attributes["sparsity"] is not False:
        rows = places.diagonal() if attributes["diag"] else places[variable.sparse_idx]
        columns = np.arange(len(rows))
    else:
        return None
    return sp.csr_array((np.ones(len(rows)), (rows, columns)), shape=(variable.size, columns.max() + 1))


def _arrange(
    variables: list[Any], first: dict[int, int], count: int
) -> tuple[Array, Array, dict[Function, tuple[Points, slice, int]]]:
    """Give each of cvxpy's columns its place: the functions' first, with one column for a point however often used."""
    parts: dict[Function, list[Part]] = {}
    for variable in sorted(variables, key=lambda variable: variable.id):
        if isinstance(variable, Part):
            parts.setdefault(variable.function, []).append(variable)
    target, spans, used = np.full(count, -1), {}, 0
    for function, own in parts.items():
        table = function.space.table
        present = np.zeros(table.matrix.shape[0], bool)
        for part in own:
            if part.points is not None:
                present[part.points.ids] = True
        places, points = used + np.cumsum(present) - 1, Points.of(table, np.flatnonzero(present))
        axes = used + len(points)
        norm = axes + sum(part.size for part in own if part.role == "weights")
        for part in own:
            columns = slice(first[part.id], first[part.id] + part.size)
            if part.points is not None:
                target[columns] = places[part.points.ids]
            elif part.role != "intercept":
                target[columns] = norm if part.role == "norm" else np.arange(axes, norm)
        spans[function], used = (points, slice(used, norm), norm), norm + 1
    owners = np.empty(count, np.intp)
    for number, variable in enumerate(variables):
        owners[first[variable.id] : first[variable.id] + variable.size] = number
    others = np.flatnonzero(target < 0)
    target[others] = used + np.arange(len(others))
    return target, np.concatenate([np.full(used, -1), owners[others]]), spans


def _regroup(matrix: Sparse, rows: Array | None, columns: Array, shape: tuple[int, int]) -> Sparse:
    """A CSC matrix as CSR, with its columns, and perhaps its rows, moved to new places and added up there."""
    matrix = matrix.tocsc()
    old_rows = matrix.indices if rows is None else rows[matrix.indices]
    coordinates = (old_rows.astype(np.int32), np.repeat(columns.astype(np.int32), np.diff(matrix.indptr)))
    result = sp.csr_array((matrix.data, coordinates), shape=shape)
    result.eliminate_zeros()
    return result


def _weights_to_norm(P: Sparse, axes: Array, norm: int) -> Sparse:
    """sum_squares(f.weights) is f.squared_norm, and should be solved the same way."""
    shared = P.diagonal()[axes].min() if len(axes) else 0.0
    if shared <= 0 or P[axes].nnz > len(axes):
        return P
    change = np.zeros(P.shape[0])
    change[axes], change[norm] = -shared, shared
    return P + sp.diags_array(change, format="csr")


def _require_finite(source: Program, constraints: dict[str, Any], arrays: list[Array]) -> None:
    if all(np.isfinite(array).all() for array in arrays):
        return
    trees = {f"the constraint {name!r}": tree for name, tree in constraints.items()}
    for where, tree in (trees | {"the objective": source.objective}).items():
        for constant in tree.constants():
            if not np.isfinite(constant.value.data if sp.issparse(constant.value) else constant.value).all():
                raise FormulationError(f"There is a NaN or an infinity among the numbers in {where}. Replace it.")
    raise FormulationError("The program's numbers overflow. Scale the data or the parameters.")
