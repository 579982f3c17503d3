import re

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)


def verdict(cell):
    return cell.outputs[-1].data["text/plain"].splitlines()[0]


def test_the_index_lists_every_notebook():
    listed = re.findall(r"\]\((\S+\.ipynb)\)", (ROOT / "notebooks" / "README.md").read_text())

    assert listed and listed == [file.name for file in NOTEBOOKS]


@each_notebook
def test_it_runs_and_its_exercise_fails_until_solved(file, tmp_path):
    notebook = nbformat.read(file, as_version=4)
    *_, exercise, answer = notebook.cells
    solution = nbformat.v4.new_code_cell(re.search(r"```python\n(.*)```", answer.source, re.DOTALL)[1])
    notebook.cells.append(solution)

    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    assert "FAILS" in verdict(exercise) and "written dual is wrong" in exercise.outputs[-1].data["text/plain"]
    assert "passes" in verdict(solution) and "has the primal's optimum" in solution.outputs[-1].data["text/plain"]


@each_notebook
def test_it_reads_well_unrun(file):
    cells = [cell for cell in nbformat.read(file, as_version=4).cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]

    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
