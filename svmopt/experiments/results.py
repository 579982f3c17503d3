"""What a run found, as data frames, and the record of how."""

import platform
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd

from svmopt.experiments.planning import Job, Plan
from svmopt.experiments.runner import Runner, is_failure
from svmopt.experiments.scoring import COSTS
from svmopt.experiments.store import FORMAT, FORMAT_VERSION
from svmopt.experiments.summary import EDGE_FLAG, FLAG_SEPARATOR

_PACKAGES = "svmopt cvxpy clarabel scs ecos piqp highspy pyscipopt numba numpy scipy pandas scikit-learn"
_DETAILS = "inner_score fit_seconds predict_seconds gap certified solver n_support n_features n_train n_test"


@dataclass(frozen=True)
class Results:
    plan: Plan
    folds: pd.DataFrame  # a row per job
    search: pd.DataFrame  # a row per data set, model and grid point
    failed: int  # jobs that failed, or in whose search a point did

    def record(self) -> dict[str, Any]:
        """Versions, seeds and hashes."""
        versions = {"python": platform.python_version()}
        for package in _PACKAGES.split():
            try:
                versions[package] = version(package)
            except PackageNotFoundError:
                continue
        return {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "finished": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %z}",
            "platform": platform.platform(),
            "versions": versions,
            "evaluation": self.plan.config.evaluation.model_dump() | {"metrics": self.plan.metrics},
            "datasets": [
                {
                    "name": entry.name,
                    "hash": entry.study.train.fingerprint(),
                    "test_hash": entry.study.test.fingerprint() if entry.study.test else None,
                    "rows": len(entry.study.train),
                    "columns": len(entry.study.train.X.names),
                    "split": entry.split,
                    "seeds": sorted({fold.outer.seed for fold in entry.folds}),
                    "notes": entry.notes,
                }
                for entry in self.plan.entries
            ],
            "models": [{"name": model.name, "hash": model.learner.key} for model in self.plan.models],
            "failed_jobs": self.failed,
        }


def gather(runner: Runner) -> Results:
    plan = runner.plan
    rows = [_row(runner, job) for job in plan.jobs]
    parameters = dict.fromkeys(name for row in rows for name in row if name.startswith("param_"))
    first = ["dataset", "model", "repeat", "fold", *plan.metrics, *parameters]
    folds = pd.DataFrame(rows, columns=list(dict.fromkeys([*first, *_DETAILS.split(), "split", "flags", "error"])))
    folds = folds.astype(
        dict.fromkeys([*plan.metrics, "gap", "inner_score"], float)
        | dict.fromkeys((name for name in folds if name.startswith("n_")), "Int64")
        | {"certified": "boolean"}
    )
    for name in parameters:  # a gap must not turn degree 3 into 3.0
        if folds[name].hasnans and all(type(row.get(name, 0)) is int for row in rows):
            folds[name] = folds[name].astype("Int64")
    return Results(plan, folds, _search(runner), sum(row["failed"] for row in rows))


def _row(runner: Runner, job: Job) -> dict[str, Any]:
    outcome, chosen, inner = runner.outcome(job), runner.choice(job), runner.inner_records(job)
    records = [record for row in inner for record in row]
    values: dict[str, Any] = outcome.get("values", {})
    flags = [f"{kind}: {text}" for kind, text in outcome.get("warnings", {}).items()]
    if values.get("certified") is False:
        flags.append("the final fit is not certified optimal.")
    elif any(record.get("certified") is False for record in records):
        flags.append("some fits of the search are not certified optimal.")
    if values:
        scores = [metric for metric in runner.plan.metrics if metric not in COSTS]
        flags += [f"{metric} is undefined on the test rows." for metric in scores if np.isnan(values[metric])]
        kinds = {kind for record in records for kind in record.get("warnings", ())} - set(outcome.get("warnings", ()))
        flags += [f"some fits of the search gave a {kind}." for kind in sorted(kinds)]
        if any(record.get("infeasible") for record in records):
            flags.append("infeasible grid points were left out.")
        flags += [f"grid points failed and were left out: {r['error']}" for r in records if is_failure(r)][:1]
    row: dict[str, Any] = {"dataset": job.entry.name, "model": job.model.name}
    row |= {"repeat": job.fold.repeat, "fold": job.fold.number}
    if chosen:
        row |= {f"param_{name}": value for name, value in chosen.shown.items()}
        row["inner_score"] = runner.inner_scores(job)[job.model.candidates.index(chosen)]
        flags += [f"{EDGE_FLAG}{end} {name}" for name, end in job.model.edges(chosen).items()]
    status = {"split": job.entry.split, "flags": FLAG_SEPARATOR.join(flags) or None, "error": outcome.get("error")}
    return row | values | status | {"failed": "error" in outcome or any(map(is_failure, records))}


def _search(runner: Runner) -> pd.DataFrame:
    searches: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in runner.plan.jobs:
        if len(job.model.candidates) > 1:
            searches[job.entry.name, job.model.name].append(job)
    rows = []
    for (dataset, model), jobs in searches.items():
        scores = np.mean([runner.inner_scores(job) for job in jobs], axis=0)
        choices = [runner.choice(job) for job in jobs]
        for candidate, score in zip(jobs[0].model.candidates, scores, strict=True):
            times = sum(choice is candidate for choice in choices)
            row = {"dataset": dataset, "model": model, "inner_score": score, "times_chosen": times}
            rows.append(row | {f"param_{name}": value for name, value in candidate.shown.items()})
    frame = pd.DataFrame(
        rows, columns=None if rows else ["dataset", "model", "inner_score", "times_chosen"], dtype=object
    )
    return frame.astype({"inner_score": float, "times_chosen": int})
