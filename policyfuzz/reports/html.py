"""HTML for notebooks. It uses only what an untrusted notebook keeps: tables, details, inline styles and images."""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from policyfuzz.base.codes import STOPPED
from policyfuzz.base.text import count, join_words, printable
from policyfuzz.checking.result import Result
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.language import matrix
from policyfuzz.language.spec import SensitiveDataFlow
from policyfuzz.repair.outcome import Repair
from policyfuzz.reports import wording


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value


@functools.cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("policyfuzz.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    made.globals |= {
        "wording": wording,
        "count": count,
        "join_words": join_words,
        "cell": matrix.cell,
        "FLOW": SensitiveDataFlow.kind,
    }
    return made


def part(name: str, *arguments: Any, **options: Any) -> str:
    """One macro of `views.html`, as a whole piece of output."""
    views: Any = environment().get_template("views.html").module
    return str(views.root(getattr(views, name)(*arguments, **options)))


def render(subject: object) -> str:
    return part(type(subject).__name__, subject)


def document(
    result: Result,
    *,
    comparison: Comparison | None = None,
    repair: Repair | None = None,
    provenance: Sequence[wording.Notice] = (),
) -> str:
    """One page that works offline."""
    script = (Path(__file__).parent / "templates" / "search.js").read_text(encoding="utf-8")
    return (
        environment()
        .get_template("page.html")
        .render(
            title=wording.report_title(result, comparison, repair),
            result=result,
            comparison=comparison,
            repair=repair,
            provenance=provenance,
            pictures=STOPPED.isdisjoint([*result.reasons, *(repair.reasons if repair is not None else ())]),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        .lstrip()
        + "\n"
    )
