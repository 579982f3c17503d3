"""Experiments: from one config to a paper's results table. See docs/experiments.md."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from svmopt.errors import InputError, SvmoptError
from svmopt.startup import loading_libraries

if TYPE_CHECKING:  # the rest is imported on use, so that workers and the command line start quickly
    import pandas as pd

    from svmopt.storage import PathLike

__all__ = ["JobsFailedError", "run"]


class JobsFailedError(SvmoptError):
    """Some jobs failed. The others finished, and `results` has every row."""

    def __init__(self, message: str, results: pd.DataFrame = None) -> None:
        super().__init__(message)
        self.results = results


def run(
    config: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    dry_run: bool = False,
    verbose: bool = True,
) -> pd.DataFrame:
    """Run an experiment, and return a row for each data set, model, repeat and fold.

    `config` is a YAML file or the same as a dict. `out` is the folder for the results, in which a later run finds what
    is done already; without it nothing is written. `jobs` is the number of local processes, -1 for all cores, and
    `scheduler` the address of a Dask scheduler to use instead. A dry run checks all, fits and writes nothing, and
    returns the counts of fits.
    """
    if not isinstance(jobs, int) or (jobs < 1 and jobs != -1):
        raise InputError(f"jobs is a number of processes, or -1 for one on each core, not {jobs!r}.")
    if scheduler is not None and jobs != 1:
        raise InputError("With a scheduler, its workers do the fits. Leave out jobs.")

    with ExitStack() as stack:
        with loading_libraries():
            from svmopt.experiments.pools import open_pool

            # Local workers start first: as forks before any of the user's code runs, or else loading meanwhile.
            pool = stack.enter_context(closing(open_pool(1, None) if dry_run else open_pool(jobs, scheduler)))
            from svmopt.experiments.conduct import conduct

        return conduct(config, None if out is None else Path(out), pool, dry_run=dry_run, verbose=verbose)
