"""Run the teaching notebooks and store their outputs: python scripts/dev.py notebooks [NAME...]

A NAME is any part of a file's name, such as 02. A widget is stored as its picture in JupyterLab, which needs Chromium.
"""

import base64
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient.exceptions import CellExecutionError

from policyfuzz.base.files import write_atomically

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support import browser
from support.notebooks import NOTEBOOKS, WIDGET, code_cells, executed, faults, in_kernel

WINDOW = {"width": 1040, "height": 2400}
TALLEST = 1400  # pixels; a widget's controls come first, and the end of a long report is cut off
CAPTION = "A picture of the widget. Run the notebook to use it."
ADD_CAPTION = """(widget, textContent) => widget.prepend(Object.assign(document.createElement("div"), {
    textContent, style: "background: #eee; color: #444; font-style: italic; padding: 4px 8px; flex: none"
}))"""


class NotStoredError(Exception):
    pass


def chosen(names: list[str]) -> list[Path]:
    for name in names:
        if not any(Path(name).name in path.name for path in NOTEBOOKS):
            sys.exit(f"no notebook is named {name!r}; there are {', '.join(path.stem for path in NOTEBOOKS)}")
    return [path for path in NOTEBOOKS if not names or any(Path(name).name in path.name for name in names)]


def run_cell(page: Any, index: int) -> None:
    browser.run_cell(page, index)
    finished = """index => {
        const {model} = jupyterapp.shell.currentWidget.content.widgets[index];
        return model.executionCount !== null;
    }"""
    page.wait_for_function(finished, arg=index)


def photograph(page: Any, index: int) -> bytes:
    """The widget in a cell's output, once it has stopped changing."""
    page.evaluate("index => jupyterapp.shell.currentWidget.content.scrollToItem(index, 'start')", index)
    widget = page.locator(f".jp-Cell[data-windowed-list-index='{index}'] .jp-OutputArea-output > .jupyter-widgets")
    widget.evaluate(ADD_CAPTION, CAPTION)
    earlier = None
    for _ in range(40):
        area = widget.bounding_box()
        picture = page.screenshot(clip=area | {"height": min(area["height"], TALLEST)})
        if picture == earlier:
            return picture
        earlier = picture
        page.wait_for_timeout(500)
    raise NotStoredError(f"the widget of code cell {index + 1} never stops changing")


def pictures(sources: list[str], wanted: list[int]) -> Iterator[bytes]:
    """Run the cells in JupyterLab, each wanted widget being photographed before a later cell can change it."""
    if browser.BROWSER is None:
        raise NotStoredError("the picture of its widget needs Chromium on PATH")
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        (root := home / "notebooks").mkdir()
        browser.write_notebook(root / "run.ipynb", [*sources, in_kernel("wait_for_jobs")])
        with browser.jupyter_server("lab", home, root) as address, browser.browser_page(viewport=WINDOW) as page:
            page.goto(address("run.ipynb"))
            browser.wait_for_kernel(page)
            page.evaluate("() => jupyterapp.shell.collapseLeft()")
            for index in range(wanted[-1] + 1):
                run_cell(page, index)
                if index in wanted:
                    run_cell(page, len(sources))
                    yield photograph(page, index)


def add_pictures(notebook: nbformat.NotebookNode) -> None:
    cells = code_cells(notebook)
    widgets = {
        index: output
        for index, cell in enumerate(cells)
        for output in cell.outputs
        if WIDGET in output.get("metadata", {})
    }
    if widgets:
        taken = pictures([cell.source for cell in cells], list(widgets))
        for output, picture in zip(widgets.values(), taken, strict=True):
            output.data["image/png"] = base64.b64encode(picture).decode()


def refresh(path: Path) -> None:
    notebook = executed(nbformat.read(path, as_version=4))
    if found := faults(notebook):
        raise NotStoredError(f"its outputs hold {'; '.join(found)}")
    add_pictures(notebook)
    write_atomically(path, nbformat.writes(notebook) + "\n")


def main(paths: list[Path]) -> int:
    failed = False
    for path in paths:
        try:
            refresh(path)
            print(f"{path.name}: stored, {path.stat().st_size // 1000} kB", flush=True)
        except (CellExecutionError, NotStoredError) as error:
            print(f"{path.name}: left as it was: {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(chosen(sys.argv[1:])))
