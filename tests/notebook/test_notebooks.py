"""Run the teaching notebooks, whose cells assert their own results, and hold the stored outputs to that run."""

import dataclasses
import re
import runpy

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from support import ROOT, case
from support.notebooks import FOLDER, NOTEBOOKS, WIDGET, code_cells, executed, faults, outputs, shown

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def cell_showing(html):
    return new_code_cell(outputs=[new_output("display_data", {"text/html": html})])


@pytest.mark.slow
@each_notebook
def test_the_stored_outputs_are_what_the_notebook_shows_today(path):
    stored = read(path)

    fresh = executed(stored)

    assert faults(fresh) == []
    for old, new in zip(code_cells(stored), code_cells(fresh), strict=True):
        assert shown(old) == shown(new), f"stale at {old.id}: run python3 scripts/dev.py notebooks {path.stem[:2]}"


@each_notebook
def test_a_notebook_can_be_read_without_a_kernel(path):
    notebook = read(path)
    nbformat.validate(notebook)
    cells, displays = code_cells(notebook), [output for output in outputs(notebook) if "data" in output]

    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("assert" in cell.source for cell in cells)
    assert any("<img" in output.data.get("text/html", "") for output in displays)
    assert all("image/png" in output.data for output in displays if WIDGET in output.metadata)
    assert "application/vnd.jupyter.widget" not in path.read_text(encoding="utf-8")
    assert faults(notebook) == []
    assert path.stat().st_size < 400_000


@each_notebook
def test_links_stay_in_the_folder_that_jupyter_serves(path):
    prose = "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")
    local = [target.partition("#")[0] for target in re.findall(r"\]\((?![a-z]+:|#)([^)\s]+)\)", prose)]

    assert set(local) <= {each.name for each in FOLDER.iterdir()}
    assert all(following.name in local for following in NOTEBOOKS[NOTEBOOKS.index(path) + 1 :][:1])


def test_a_word_in_a_graph_counts_as_a_change_and_a_style_does_not():
    graph = case("split-refund").check().witness().graph()
    before = shown(cell_showing(graph._repr_html_()))
    reworded = dataclasses.replace(graph, dot=graph.dot.replace("BREAKS", "ENDS"))

    assert shown(cell_showing(reworded._repr_html_())) != before
    assert shown(cell_showing(graph._repr_html_().replace("margin:", "padding:"))) == before


@pytest.mark.slow
def test_a_widget_that_shows_something_else_counts_as_a_change():
    sources = ["import ipywidgets as w", *(f"w.VBox([w.Button(description={name!r})])" for name in "aab")]

    _, first, same, other = map(shown, executed(new_notebook(cells=list(map(new_code_cell, sources)))).cells)

    assert first == same != other


@pytest.mark.slow
@pytest.mark.parametrize("source", ["import os; os.getcwd()", "assert 1 == 2"])
def test_a_notebook_that_shows_a_path_or_fails_is_left_as_it_was(source, tmp_path, capsys):
    path = tmp_path / "bad.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell(source)]), path)
    before = path.read_bytes()

    assert runpy.run_path(str(ROOT / "scripts/notebooks.py"))["main"]([path]) == 1

    assert path.read_bytes() == before
    assert "bad.ipynb: left as it was" in capsys.readouterr().err
