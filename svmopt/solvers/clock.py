"""The time that a fit has used, and has left."""

import time
from dataclasses import dataclass, field

from svmopt import progress


@dataclass(frozen=True)
class Clock:
    limit: float | None = None
    start: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.start

    @property
    def remaining(self) -> float:
        """Always positive, because solvers read a limit of zero as none."""
        return float("inf") if self.limit is None else max(self.limit - self.seconds, 1e-3)

    @property
    def expired(self) -> bool:
        return self.limit is not None and self.seconds >= self.limit

    def report(self, solver: str, iteration: int, dual: float, gap: float) -> float:
        """Tell watchers of a step with this dual value and absolute gap. Returns the relative gap."""
        relative = gap / max(abs(dual), abs(dual + gap), 1e-300)
        progress.report(progress.Progress(solver, iteration, dual + gap, dual, relative, self.seconds))
        return relative
