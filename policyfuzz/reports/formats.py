"""The formats of a report, and the functions that take a result through its builder and a format's writer.

The command line reads `FORMATS` as it starts, so the builders and writers are loaded only when they are needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.reports.model import COMMENT, NOTEBOOK, PAGE, TERMINAL, Facts, Medium, Notice, Report


class ReportFormat(NamedTuple):
    """`writer` names a module of `writers/`, whose `document(report)` returns the text of a file."""

    ending: str
    writer: str | None
    medium: Medium = TERMINAL


FORMATS = {
    "terminal": ReportFormat(".txt", "text"),
    "json": ReportFormat(".json", None),  # the result's own data, and not a report on it
    "sarif": ReportFormat(".sarif", "sarif"),
    "junit": ReportFormat(".xml", "junit"),
    "markdown": ReportFormat(".md", "markdown", COMMENT),
    "html": ReportFormat(".html", "html", PAGE),
}


def _build(subject: object, medium: Medium) -> Report:
    from policyfuzz.reports.builders.registry import build

    return build(subject, medium)


def render(subject: Any, style: str, exhaustive: bool = False, provenance: Sequence[Notice] = ()) -> str:
    """The text of a whole file. `provenance` is added to the small print."""
    _, writer, medium = FORMATS[style]
    if writer is None:
        return str(subject.to_json())
    report = _build(subject, replace(medium, exhaustive=exhaustive))
    report = replace(report, small_print=[*report.small_print, Facts(provenance)])
    return str(import_module(f"policyfuzz.reports.writers.{writer}").document(report))


def as_text(subject: object) -> str:
    return render(subject, "terminal").removesuffix("\n")


def for_notebook(subject: object) -> str:
    from policyfuzz.reports.writers import html

    report = _build(subject, NOTEBOOK)
    return html.fragment(*filter(None, [report.verdict]), *report.blocks)


def save(subject: object, path: PathLike) -> None:
    """Write a report in the format that the file's ending names."""
    from policyfuzz.reports.outputs import write_output

    styles = {each.ending: style for style, each in FORMATS.items()}
    if (style := styles.get(Path(path).suffix.lower())) is None:
        raise UsageError(f"a report's name ends in one of {', '.join(styles)}")
    write_output(path, render(subject, style))
