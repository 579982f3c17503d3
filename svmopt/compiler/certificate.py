"""Judge a primal point and multipliers against the canonical form, trusting no solver.

The dual is the Lagrangian dual of the canonical form, so it is derived, whatever the author wrote. What is left of
infeasibility on either side is priced at the other side's point and added to the gap.
"""

from dataclasses import dataclass

import numpy as np

from svmopt.arrays import Array
from svmopt.compiler.canonical import Canonical, FunctionColumns
from svmopt.compiler.duality import Direction
from svmopt.kernels import FeatureGram


@dataclass(frozen=True)
class Certificate:
    primal: float
    dual: float
    residuals: dict[str, float]
    error: float  # the least tol at which this is certified
    scale: float  # the size of the objective's terms, against which it may count as zero

    @property
    def absolute_gap(self) -> float:
        return abs(self.primal - self.dual)

    @property
    def relative_gap(self) -> float:
        size = self.scale if _is_zero(self.primal, self.scale) else max(abs(self.primal), abs(self.dual))
        return self.absolute_gap / size


def certify(canonical: Canonical, directions: list[Direction], x: Array, v: Array, bound: float | None) -> Certificate:
    """x must hold the values and norms that the directions give on the data. `bound` replaces the dual's value."""
    program = canonical.program
    A, cones, sizes = program.A, program.cones, abs(program.A)
    primal = program.objective(x)
    slack = program.b - A @ x
    violation = abs(slack - cones.nearby(slack))
    v = cones.nearby(v, dual=True)

    # An entry near zero is judged against the typical one, and each row in its own units.
    reach = sizes @ np.ones(len(x))
    demands = abs(program.b[reach > 0]) / reach[reach > 0]
    typical = min(abs(x).mean(), demands.max(initial=0.0) or np.inf) or 1.0
    primal_residual = _worst(violation, sizes @ abs(x) + abs(program.b) + typical * reach)

    # Where P is diagonal the Lagrangian has a closed-form minimum; elsewhere the primal point stands in for it.
    pull, curvatures = program.c + v @ A, canonical.curvatures
    exact = (curvatures > 0) & ~canonical.coupled & (canonical.owners >= 0)
    stand_in = np.where(exact, -pull / np.where(exact, curvatures, 1.0), x)
    stand_in[[f.norm for f in canonical.functions]] = 0
    bent = program.P @ stand_in
    pull = pull + bent
    dual = program.constant - stand_in @ bent / 2 - program.b @ v
    pull_sizes = abs(program.c) + abs(bent) + (abs(v) + (abs(v).mean() if len(v) else 0.0)) @ sizes
    pull_sizes += 1e-3 * pull_sizes.mean()

    ordinary = canonical.owners >= 0
    ordinary[program.integers] = False
    dual_residual = _worst(abs(pull[ordinary]), pull_sizes[ordinary])
    doubt = abs(v) @ violation + abs(pull[ordinary]) @ abs(x[ordinary])
    stationarity = _worst(abs(stand_in - x)[exact] * curvatures[exact], pull_sizes[exact])
    for f, direction in zip(canonical.functions, directions, strict=True):
        g, length = pull[f.values], x[f.norm]
        strength = _strength(f, direction, g, length)
        excess = max(strength - pull[f.norm], 0.0)
        if f.curvature > 0:
            dual -= excess**2 / (2 * f.curvature)
        else:
            dual_residual = max(dual_residual, _relative_excess(f, g, excess, pull_sizes))
            doubt += excess * length
        # At the optimum w points along the multipliers' own expansion, with the length that they ask for.
        asked = (pull[f.norm] + f.curvature * length) * length
        misfit = abs(strength * length + g @ x[f.values]) + abs(strength * length - asked)
        stationarity = max(stationarity, misfit / max(abs(primal), asked, 1e-300))

    dual = float(dual) if bound is None else bound + program.constant
    scale = float(abs(program.c) @ (abs(x) + typical) + abs(program.constant) + abs(program.b) @ abs(v)) or 1.0
    # A zero has no relative gap, so the gap must be a millionth of tol, measured by the objective's terms.
    size = 1e-6 * scale if _is_zero(primal, scale) else max(abs(primal), abs(dual))
    gap = abs(primal - dual) + doubt
    error = max(0.0 if _is_zero(primal, scale) and gap <= 1e-14 * scale else gap / size, primal_residual, dual_residual)
    residuals = {
        "primal_feasibility": primal_residual,
        "dual_feasibility": dual_residual,
        "stationarity": 0.0 if _is_zero(primal, scale) else float(stationarity),
        "complementarity": float(abs(v @ slack) / size),
    }
    return Certificate(primal, dual, residuals, float(error) if np.isfinite(gap + error) else np.inf, scale)


def _is_zero(value: float, scale: float) -> bool:
    return abs(value) <= 1e-15 * scale


def _worst(errors: Array, sizes: Array) -> float:
    return float((errors / np.maximum(sizes, 1e-300)).max(initial=0.0))


def _strength(f: FunctionColumns, direction: Direction, g: Array, length: float) -> float:
    """An upper bound on |sum g_i phi(x_i)|. Usually g is a multiple of w's expansion, which saves a kernel product."""
    beta = direction.coefficients
    if direction.weights is None and beta.any():
        multiple = (g @ beta) / (beta @ beta)
        rest = abs(g - multiple * beta) @ np.sqrt(abs(f.gram.diagonal))
        if rest <= 1e-12 * abs(multiple) * length:
            return float(abs(multiple) * length + rest)
    return f.gram.norm(g)


def _relative_excess(f: FunctionColumns, g: Array, excess: float, pull_sizes: Array) -> float:
    if isinstance(f.gram, FeatureGram) and not f.norm_in_rows:  # each weight's own condition, in its feature's units
        return _worst(abs(g @ f.gram.matrix), pull_sizes[f.values] @ abs(f.gram.matrix))
    return float(excess / (pull_sizes[f.norm] + np.sqrt(pull_sizes[f.values] ** 2 @ abs(f.gram.diagonal))))
