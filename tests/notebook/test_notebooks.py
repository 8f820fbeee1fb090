"""Run the teaching notebooks, whose cells assert their own results."""

import sys

import nbformat
import pytest
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from support import ROOT

each_notebook = pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)


class ThisInterpreter(AsyncKernelManager):
    """A user's own python3 kernel may belong to another environment."""

    def format_kernel_cmd(self, extra_arguments=None):
        return [sys.executable, "-m", "ipykernel_launcher", "-f", self.connection_file, *(extra_arguments or ())]


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@each_notebook
def test_a_notebook_is_saved_clean(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))
    assert any("assert" in cell.source for cell in code_cells(notebook))


@each_notebook
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, kernel_manager_class=ThisInterpreter, timeout=180).execute(cwd=str(tmp_path))
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    # A display that fails does not fail its cell.
    assert [output for output in outputs if output.output_type == "error"] == []
    assert any("<img" in output.get("data", {}).get("text/html", "") for output in outputs)
