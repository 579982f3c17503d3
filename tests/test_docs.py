"""The manual's code runs, the README shows what is really printed, and links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest
from sklearn.datasets import load_breast_cancer
from support import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
MOONS = "import svmopt\nfrom sklearn.datasets import make_moons\nX, y = make_moons(60, noise=0.2, random_state=0)\n"

# What a page takes the reader to have defined already.
ASSUMED = {
    "claims.md": MOONS,
    "deriving.md": """
import cvxpy as cp
import svmopt
from svmopt import Positive, Program

@svmopt.classifier
def my_svm(space, X, y, *, C: Positive = 1.0):
    f, xi = space.function(), cp.Variable(len(y), name="xi")
    constraints = {"margin": cp.multiply(y, f(X)) >= 1 - xi, "slack": xi >= 0}
    return Program(minimize=f.squared_norm / 2 + C * cp.sum(xi), subject_to=constraints, predict=f)
""",
    "experiments.md": MOONS + "from sklearn.svm import SVC\npinball_svm = svmopt.get('variant.py:pinball_svm')\n",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def python(folder, *arguments):
    """In a process of its own, since the pages register formulations."""
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The files that the pages name."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "class"}).iloc[::5, -6:]
    (tmp_path / "data").mkdir()
    for name in ("credit.csv", "new.csv", "data/credit.csv"):
        table.to_csv(tmp_path / name, index_label="id")
    (tmp_path / "variant.py").write_text(blocks(README, "python")[0].partition("\nX, y =")[0])
    (tmp_path / "study.yaml").write_text(blocks(ROOT / "docs" / "experiments.md", "yaml")[0])
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_page_runs_in_order(page, folder):
    code = [block for block in blocks(page, "python") if "SLURMCluster" not in block]  # that one needs a cluster
    printed = python(folder, "-c", "\n".join([ASSUMED.get(page.name, ""), *code]))
    if page == README:
        assert blocks(README, "text")[0] in printed


def test_the_readme_commands_run(tmp_path):
    lines = [line for block in blocks(README, "sh") for line in block.splitlines() if line.startswith("svmopt ")]
    assert lines
    for line in lines:
        assert python(tmp_path, "-m", *shlex.split(line, comments=True))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "notebooks" / "README.md"], ids=lambda p: str(p.relative_to(ROOT)))
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
