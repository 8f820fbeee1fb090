"""The one door from result objects to the code that shows them.

`reports` and `notebook` import nearly every kind of result, and a result has methods that show it. If results imported
those packages in turn, most of the project would form one circle of imports. So results call the functions here, which
load the module by its name on first use, as pandas loads a plotting backend. That also keeps pandas, Graphviz and
ipywidgets out of a program that shows nothing.
"""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from policyfuzz.base.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.notebook.workbench import Workbench
    from policyfuzz.reports.graphs.canvas import Graph


class Displayed:
    """Shows as HTML in a notebook, and as full plain text everywhere else.

    Each subclass needs a builder, which `reports/builders/registry.py` finds.
    """

    def _repr_html_(self) -> str:
        return str(_call("reports.formats", "for_notebook", self))

    def __repr__(self) -> str:
        return str(_call("reports.formats", "as_text", self))


def save_report(subject: Displayed, path: PathLike) -> None:
    """Write a report in the format that the file's ending names."""
    _call("reports.formats", "save", subject, path)


def save_folder(name: str, subject: Displayed, folder: PathLike) -> None:
    """Write a new folder of evidence and reports, with the function `name` of `reports/folders.py`."""
    _call("reports.folders", name, subject, Path(folder))


def frame(name: str, *arguments: object) -> pd.DataFrame:
    """The pandas table that the function `name` of `reports/frames.py` makes."""
    return cast("pd.DataFrame", _call("reports.frames", name, *arguments))


def graph(name: str, *arguments: object) -> Graph:
    """The `Graph` that the module `name` of `reports/graphs/` draws."""
    return cast("Graph", _call(f"reports.graphs.{name}", "draw", *arguments))


def workbench(project: Displayed, settings: object, traces: object, playback: object) -> Workbench:
    """A `Workbench` of widgets for the project."""
    return cast("Workbench", _call("notebook.workbench", "Workbench", project, settings, traces, playback))


def _call(module: str, function: str, *arguments: object) -> Any:
    return getattr(import_module(f"policyfuzz.{module}"), function)(*arguments)
