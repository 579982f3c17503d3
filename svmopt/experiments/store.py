"""The results folder, and the record in it of every finished fit."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from svmopt.errors import InputError
from svmopt.storage import replacing

FORMAT = "svmopt-results"
FORMAT_VERSION = 1
OUTPUTS = ("results.csv", "search.csv", "table.tex", "report.html", "run.json", "critical_difference.pdf")


class Store:
    """Records by key, a file each, so that a kill at any moment loses none. With no folder they stay in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._records: dict[str, dict[str, Any]] = {}
        if folder is None:
            return
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Name a folder for the results.")
        version = self.get("format").get("version")
        if version is None and (taken := [name for name in OUTPUTS if (folder / name).exists()]):
            raise InputError(
                f"{folder} is not a results folder of svmopt, and its {taken[0]} would be overwritten. Name another."
            )
        if version not in (None, FORMAT_VERSION):
            raise InputError(
                f"{folder} holds results in format version {version}, and this svmopt uses {FORMAT_VERSION}. "
                "Upgrade svmopt, or name another folder."
            )

    def begin(self, experiment_key: str) -> bool:
        """Make the folder ready, and say whether it was last used for a different experiment."""
        before = self.get("format").get("experiment", experiment_key)
        try:
            if self.folder:
                (self.folder / "store").mkdir(parents=True, exist_ok=True)
            self.put("format", {"format": FORMAT, "version": FORMAT_VERSION, "experiment": experiment_key})
        except OSError as error:
            raise InputError(
                f"Cannot write results to {self.folder}: {error.strerror}. Name another folder."
            ) from error
        return bool(before != experiment_key)

    def get(self, key: str) -> dict[str, Any]:
        """The record under `key`. One that is absent or damaged is empty, so its fits are done again."""
        if key not in self._records and self.folder:
            try:
                self._records[key] = json.loads((self.folder / "store" / f"{key}.json").read_bytes())
            except (FileNotFoundError, NotADirectoryError, ValueError):
                self._records[key] = {}
        return self._records.get(key, {})

    def put(self, key: str, record: dict[str, Any]) -> None:
        self._records[key] = record
        if self.folder:
            with replacing(self.folder / "store" / f"{key}.json") as scratch:
                scratch.write_text(json.dumps(record), encoding="utf-8")

    def log_failure(self, text: str) -> None:
        if self.folder:
            with (self.folder / "failures.log").open("a", encoding="utf-8") as log:
                log.write(f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S %z} {text}\n")
