"""Turn a solver's claim that a problem is infeasible or unbounded into an error in the author's terms."""

from svmopt.compiler.canonical import Canonical
from svmopt.compiler.routes import Impossible
from svmopt.errors import InfeasibleError, SvmoptError, UnboundedError


def explain(canonical: Canonical, claim: Impossible) -> SvmoptError:
    evidence, advice = claim.evidence, canonical.source.if_impossible
    floor = 0.0 if evidence is None else 1e-6 * abs(evidence).max(initial=0.0)
    if claim.status == "infeasible":
        proof = {
            name: rows.multiplier(evidence)
            for name, rows in canonical.constraints.items()
            if evidence is not None and abs(evidence[rows.rows]).max(initial=0.0) > floor
        }
        names = list(proof or canonical.constraints)
        return InfeasibleError(
            f"The problem is infeasible: no solution satisfies {_constraints(names)}{' together' * (len(names) > 1)}. "
            + (advice or "If a margin is hard, the classes cannot be separated: add slack variables, with a cost."),
            dict(proof),
        )
    moving = [
        columns.variable
        for columns in canonical.variables
        if evidence is not None and abs(evidence[columns.columns]).max(initial=0.0) > floor
    ]
    paid = {variable.id for variable in canonical.source.objective.variables()}
    culprits = {variable.id: variable.name() for variable in moving if variable.id in paid}
    names = [
        name
        for name, rows in canonical.constraints.items()
        if not culprits or any(variable.id in culprits for variable in rows.constraint.variables())
    ]
    return UnboundedError(
        "The problem is unbounded: the objective improves without limit"
        + (f" by moving {' and '.join(culprits.values())}" if culprits else "")
        + (f", which {_constraints(names)} cannot stop. " if names else ", and no constraint limits that. ")
        + (advice or "Is a bound such as xi >= 0 missing, or a sign wrong?")
    )


def _constraints(names: list[str]) -> str:
    return f"the constraint{'s' * (len(names) > 1)} {', '.join(map(repr, names[:12]))}"
