"""For formulations that solve several programs."""

from svmopt import Solution


def cut_short(solution: Solution) -> bool:
    """Whether max_time stopped this program far from its optimum. Later ones would get no time, so stop there."""
    return (
        not solution.diagnostics.certified
        and max(solution.diagnostics.relative_gap, *solution.diagnostics.residuals.values()) > 1e-3
    )
