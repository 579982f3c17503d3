"""Experiments: from one config to a paper's results table. See docs/experiments.md."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from svmopt.errors import InputError, SvmoptError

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
    from svmopt.experiments.pools import open_pool

    if not isinstance(jobs, int) or (jobs < 1 and jobs != -1):
        raise InputError(f"jobs is a number of processes, or -1 for one on each core, not {jobs!r}.")
    if scheduler is not None and jobs != 1:
        raise InputError("With a scheduler, its workers do the fits. Leave out jobs.")

    import pandas as pd

    from svmopt.experiments.planning import make_plan
    from svmopt.experiments.report import write_files
    from svmopt.experiments.results import gather
    from svmopt.experiments.runner import Runner
    from svmopt.experiments.store import Store
    from svmopt.experiments.summary import Summary, cautions
    from svmopt.experiments.terminal import Terminal

    terminal, folder = Terminal(verbose), None if out is None else Path(out)
    store = Store(folder)
    plan = make_plan(config)
    for entry in plan.entries:
        for note in entry.notes:
            terminal.tell(f"{entry.name}: {note}")
    runner = Runner(plan, store)
    work = [(job.entry.name, job.model.name, 1, runner.fits(job), runner.fits_left(job)) for job in plan.jobs]
    counts = pd.DataFrame(work, columns=["dataset", "model", "jobs", "fits", "fits_left"])
    total, left, finished = counts["fits"].sum(), counts["fits_left"].sum(), (counts["fits_left"] == 0).sum()
    stored = f" {finished:,} jobs are stored already, which leaves {left:,} fits." * bool(left < total)
    if dry_run:
        counts = counts.groupby(["dataset", "model"], sort=False, as_index=False).sum()
        terminal.show_counts(counts)
        terminal.tell(f"The config is sound: {len(work):,} jobs, {total:,} fits.{stored}")
        return counts

    if store.begin(plan.key):
        terminal.tell(f"The experiment has changed since {folder} was last used. Only unchanged fits are reused.")
    terminal.tell(f"{len(work):,} jobs, {total:,} fits.{stored}")
    try:
        if left:
            with (
                closing(open_pool(jobs, scheduler, terminal.tell)) as pool,
                terminal.progress(total, total - left) as bar,
            ):
                runner.run(pool, bar)
    except KeyboardInterrupt:
        if folder:
            terminal.tell(f"Finished fits are stored in {folder}. Run the same command to do the rest.")
        raise

    results = gather(runner)
    summaries = [Summary(results.folds, metric) for metric in plan.metrics]
    if folder:
        write_files(results, summaries, folder)
    terminal.show_results(summaries, plan.control, plan.config.evaluation.alpha, cautions(results.folds))
    if folder:
        terminal.tell(f"\nThe report is {folder / 'report.html'}, beside results.csv and table.tex.")
    if results.failed:
        details = f" See {folder / 'failures.log'}. A rerun tries only what failed." if folder else ""
        raise JobsFailedError(
            f"{results.failed} of {len(work)} jobs failed, wholly or in part.{details}", results.folds
        )
    return results.folds
