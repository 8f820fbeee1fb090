"""A result as each kind of report."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.checking.result import Result
from policyfuzz.reports import text
from policyfuzz.reports.outputs import write_output

_BY_ENDING = {
    ".txt": "terminal",
    ".json": "json",
    ".html": "html",
    ".md": "markdown",
    ".sarif": "sarif",
    ".xml": "junit",
}


def render(result: Result, style: str, every_route: bool = False) -> str:
    if style == "terminal":
        return text.joined(text.result_lines(result, every_route)) + "\n"
    if style == "json":
        return result.to_json()
    from policyfuzz.reports import html, junit, markdown, sarif  # slow to load, and most runs need none

    writers: dict[str, Callable[[Result], str]] = {
        "html": html.document,
        "junit": junit.document,
        "markdown": markdown.document,
        "sarif": sarif.document,
    }
    return writers[style](result)


def style_of(path: PathLike) -> str:
    ending = Path(path).suffix.lower()
    if ending not in _BY_ENDING:
        raise UsageError(f"a report's name ends in one of {', '.join(_BY_ENDING)}")
    return _BY_ENDING[ending]


def save(result: Result, path: PathLike) -> None:
    write_output(path, render(result, style_of(path)))
