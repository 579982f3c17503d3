"""The example package adds a formulation through the entry point."""

import os
import subprocess
import sys
import tomllib

import pandas as pd
import pytest
from support import ROOT

import svmopt

PLUGIN = ROOT / "examples" / "plugin"


@pytest.fixture
def command(tmp_path):
    """Runs svmopt where the package is visible, with the metadata that an installer would write from its pyproject."""
    project = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]
    info = tmp_path / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, entries in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), sep="\n", file=file)

    def run(*arguments):
        paths = {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(PLUGIN)]), "PYTHONDONTWRITEBYTECODE": "1"}
        line = [sys.executable, "-m", "svmopt", *arguments]
        done = subprocess.run(line, env=os.environ | paths, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_it_is_listed_only_where_installed(command):
    assert {"huber_svm", "c_svm"} <= set(command("list").split())
    assert "huber_svm" not in [f.name for f in map(svmopt.get, svmopt.names()) if "svmopt_" in f.primal.__module__]


def test_its_dual_is_derived(command):
    dual = command("derive", "huber_svm").lower().rpartition("maximi")[2]
    assert "subject to" in dual and ("delta" in dual or "\N{GREEK SMALL LETTER DELTA}" in dual)


def test_it_runs_from_a_config(command, tmp_path):
    command("run", str(PLUGIN / "study.yaml"), "--out", "out")
    rows = pd.read_csv(tmp_path / "out" / "results.csv").query("model == 'huber_svm'")
    assert len(rows) == 3 and rows.certified.all() and rows.accuracy.min() > 0.9
