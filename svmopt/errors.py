"""What svmopt raises and warns about. Every error is a ValueError whose message says why, and what to do."""

import difflib
from collections.abc import Iterable


class SvmoptError(ValueError):
    """Base of all errors that a user can mend."""


class InputError(SvmoptError):
    """Bad data, a bad parameter or an unknown name."""


class FormulationError(SvmoptError):
    """The formulation itself is at fault: not convex, a shape mistake, a wrong dual."""


class InfeasibleError(SvmoptError):
    """No point satisfies the constraints. `multipliers` holds the proof, by constraint name, where there is one."""

    def __init__(self, message: str, multipliers: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.multipliers = multipliers or {}


class UnboundedError(SvmoptError):
    """The objective improves without limit."""


class TooLargeError(SvmoptError):
    """The job is past a stated limit, and was refused before it allocated."""


class SolverError(SvmoptError):
    """No solver reached an answer that passes the check."""


class DegenerateWarning(UserWarning):
    """The optimum is right but useless, as when w = 0."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    choices = sorted(known)
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.6)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    listing = f" Choose from: {', '.join(choices)}." if len(choices) <= 25 or not nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}{listing if choices else ' There are none.'}")
