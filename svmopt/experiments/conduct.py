"""A run from start to end: plan, fit what the store lacks, report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from svmopt.data.wording import count
from svmopt.experiments import JobsFailedError
from svmopt.experiments.planning import make_plan
from svmopt.experiments.pools import Pool
from svmopt.experiments.report import write_files
from svmopt.experiments.results import gather
from svmopt.experiments.runner import Runner
from svmopt.experiments.store import Store
from svmopt.experiments.summary import Summary, cautions
from svmopt.experiments.terminal import Terminal
from svmopt.storage import PathLike


def conduct(
    config: PathLike | Mapping[str, Any], folder: Path | None, pool: Pool, *, dry_run: bool, verbose: bool
) -> pd.DataFrame:
    terminal = Terminal(verbose)
    store = Store(folder)
    plan = make_plan(config)
    for entry in plan.entries:
        for note in entry.notes:
            terminal.tell(f"{entry.name}: {note}")
    runner = Runner(plan, store)
    work = [(job.entry.name, job.model.name, 1, runner.fits(job), runner.fits_left(job)) for job in plan.jobs]
    counts = pd.DataFrame(work, columns=["dataset", "model", "jobs", "fits", "fits_left"])
    total, left, finished = counts["fits"].sum(), counts["fits_left"].sum(), (counts["fits_left"] == 0).sum()
    size = f"{count(len(work), 'job')}, {count(total, 'fit')}"
    stored = f" Stored already: {count(finished, 'job')}. Left to do: {count(left, 'fit')}." * bool(left < total)
    if dry_run:
        counts = counts.groupby(["dataset", "model"], sort=False, as_index=False).sum()
        terminal.show_counts(counts)
        terminal.tell(f"The config is sound: {size}.{stored}")
        return counts

    if store.begin(plan.key):
        terminal.tell(f"The experiment has changed since {folder} was last used. Only unchanged fits are reused.")
    terminal.tell(f"{size}.{stored}")
    try:
        if left:
            if notice := pool.connect():
                terminal.tell(notice)
            with terminal.progress(total, total - left) as bar:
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
            f"{results.failed} of {count(len(work), 'job')} failed, wholly or in part.{details}", results.folds
        )
    return results.folds
