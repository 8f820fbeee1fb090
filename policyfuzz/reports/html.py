"""HTML for notebooks. It uses only what an untrusted notebook keeps: tables, details, inline styles and images."""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from policyfuzz.base.ci_commands import inert_markup
from policyfuzz.base.codes import STOPPED
from policyfuzz.base.text import count, join_words, printable
from policyfuzz.checking.result import Result
from policyfuzz.checking.witnesses.explanation import hops_of
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.language import matrix
from policyfuzz.language.spec import SensitiveDataFlow
from policyfuzz.repair.outcome import Repair
from policyfuzz.reports import exposure, harms, inventory, meanings, routes, searches, starts, wording
from policyfuzz.reports.graphs import flow

# Templates call these by their names.
_HELPERS = (exposure, harms, inventory, meanings, routes, searches, starts, wording)
_LONG_WORD = 16
_TEMPLATES = Path(__file__).parent / "templates"


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value


def _has_a_long_word(cell: object) -> bool:
    """Such a cell may break inside a word, or its table could be wider than the page."""
    return any(len(word) > _LONG_WORD for word in Markup(str(escape(cell)).replace("<", " <")).striptags().split())


@functools.cache
def environment(on_page: bool = False) -> jinja2.Environment:
    """A page has a style sheet and leaves nothing out. A notebook's output has neither the one nor room for all."""
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("policyfuzz.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    made.globals |= {module.__name__.rpartition(".")[2]: module for module in _HELPERS}
    made.globals |= {
        "on_page": on_page,
        "NAMES": meanings.ALL if on_page else 6,
        "count": count,
        "join_words": join_words,
        "cell": matrix.cell,
        "pick": lambda items, positions: [items[position] for position in positions],
        "flow_graph": flow.draw,
        "is_long": _has_a_long_word,
        "hops_of": hops_of,
        "FLOW": SensitiveDataFlow.kind,
    }
    made.tests["code"] = lambda cell: isinstance(cell, inventory.Code)
    return made


def part(name: str, *arguments: Any, **options: Any) -> str:
    """One macro of `views.html`, as a whole piece of output."""
    views: Any = environment().get_template("views.html").module
    return str(views.root(getattr(views, name)(*arguments, **options)))


def render(subject: object) -> str:
    return part(type(subject).__name__, subject)


def exposure_picture(result: Result) -> str:
    """Every route in one matrix whose rows open into the tools. It needs no script, style sheet or image."""
    return part("exposure_picture", result)


def document(
    result: Result,
    *,
    comparison: Comparison | None = None,
    repair: Repair | None = None,
    provenance: Sequence[wording.Notice] = (),
) -> str:
    """One page that works offline."""
    script = (_TEMPLATES / "search.js").read_text(encoding="utf-8")
    return inert_markup(
        environment(on_page=True)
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
