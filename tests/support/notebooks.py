"""Run a teaching notebook, and say what its outputs show in a form that is the same on every machine."""

import base64
import copy
import html
import os
import re
import sys
import tempfile
from pathlib import Path

from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from support import ROOT

FOLDER = ROOT / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
WIDGET = "widget_digest"  # the key, in an output's metadata, that `in_kernel.py` writes
_GRAPH = re.compile(r'<img [^>]*src="data:image/svg\+xml;base64,([^"]*)"[^>]*>')
_MARKUP = re.compile(r"<(style|title)\b.*?</\1>|<[^>]*>", re.DOTALL)
_OWN_FOLDERS = "|".join(re.escape(str(folder)) for folder in (ROOT, sys.prefix, tempfile.gettempdir()))
_PATH = re.compile(rf"(?<![\w.])(?:(?:{_OWN_FOLDERS}|/tmp|/home|/root|/Users|/private|/var)/|[A-Z]:\\)\S*")


def in_kernel(function):
    """Code that calls a function of `in_kernel.py`, and leaves no name behind that a cell could rely on."""
    return f"__import__('runpy').run_path({str(Path(__file__).with_name('in_kernel.py'))!r})[{function!r}]()"


class _ThisInterpreter(AsyncKernelManager):
    """A user's own python3 kernel may belong to another environment."""

    def format_kernel_cmd(self, extra_arguments=None):
        startup = f"--IPKernelApp.exec_lines={in_kernel('show_widgets_as_digests')}"
        return [sys.executable, "-m", "ipykernel_launcher", "-f", self.connection_file, "--log-level=ERROR", startup]

    async def start_kernel(self, *, cwd, **options):
        private = {"IPYTHONDIR": str(Path(cwd, "ipython")), "TMPDIR": cwd}
        await super().start_kernel(cwd=cwd, **options | {"env": os.environ | private})


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def executed(notebook):
    """A copy with new outputs, and without what depends on the machine: timings, versions and libraries' warnings."""
    fresh = copy.deepcopy(notebook)
    client = NotebookClient(
        fresh, kernel_manager_class=_ThisInterpreter, timeout=180, record_timing=False, coalesce_streams=True
    )
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder)
    fresh.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    for cell in code_cells(fresh):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return fresh


def _text(output):
    data = output.get("data", {})
    if "text/html" not in data:
        return data.get("text/plain") or output.get("text", "")
    with_graphs = _GRAPH.sub(lambda image: base64.b64decode(image[1]).decode(), data["text/html"])
    return html.unescape(_MARKUP.sub(" ", with_graphs))


def shown(cell):
    """The words in a cell's outputs, graphs included. Styles and coordinates vary with the libraries' versions."""
    return [output.get("metadata", {}).get(WIDGET) or " ".join(_text(output).split()) for output in cell.outputs]


def faults(notebook):
    """What no stored output may hold. A display that fails does not fail its cell, but leaves an error."""
    found = [f"{output.ename}: {output.evalue}" for output in outputs(notebook) if output.output_type == "error"]
    for output in outputs(notebook):
        text = f"{_text(output)} {output.get('data', {}).get('text/plain', '')}"
        found += [f"the path {path}" for path in _PATH.findall(text)]
    return found
