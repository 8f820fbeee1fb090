"""The workbench's HTML. It is made of the reports' pieces, and speaks of controls where they speak of flags."""

from __future__ import annotations

import functools
import html
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import jinja2

from policyfuzz.base.errors import ProjectError
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Check, Result
from policyfuzz.notebook.revision import Revision
from policyfuzz.reports import wording
from policyfuzz.reports.html import environment

# The label of each setting's control, on the tab "Limits".
SETTINGS = {
    "max_depth": "Most calls in a row",
    "max_states": "Most states",
    "max_transitions": "Most calls examined",
    "timeout": "Seconds",
    "effort": "Effort",
    "engine": "Engine",
}
_ADVICE = {
    **{
        f"raise --{name.replace('_', '-')}": f"raise \u201c{label}\u201d under Limits"
        for name, label in SETTINGS.items()
    },
    "let --engine auto try": "set \u201cEngine\u201d to auto to try",
    "only --engine auto can": "only \u201cEngine\u201d auto, under Limits, can",
    "use --engine auto": "set \u201cEngine\u201d under Limits to auto",
    "raise --max-candidates": "make some of the edits yourself, then repair again",
    "raise --transition-budget": "make some of the edits yourself, then repair again",
    "--fail-on-inconclusive": "fail_on_inconclusive=True",
    "check it, then set 'reviewed: true'": "confirm it in the draft's review_table()",
}
_ESCAPED_ADVICE = {html.escape(old).replace("&#x27;", "&#39;"): html.escape(new) for old, new in _ADVICE.items()}
_FOR_A_TERMINAL = re.compile("|".join(map(re.escape, _ESCAPED_ADVICE)))


@functools.cache
def _macros() -> Any:
    shared = environment()
    assert shared.loader
    own = shared.overlay(loader=jinja2.ChoiceLoader([jinja2.PackageLoader("policyfuzz.notebook"), shared.loader]))
    return own.get_template("workbench.html").module


def view(name: str, *arguments: Any) -> str:
    """One macro of `workbench.html`, as a whole piece of output."""
    markup = str(_macros().root(getattr(_macros(), name)(*arguments)))
    return _FOR_A_TERMINAL.sub(lambda found: _ESCAPED_ADVICE[found[0]], markup)


def banner(result: Result, revision: Revision) -> tuple[str, str, list[wording.Notice], str]:
    """The word, headline, notices and tone. With anything switched off, it is never green and never says VERIFIED."""
    word, headline, tone = wording.verdict_words(result), wording.headline(result), wording.verdict_tone(result)
    notices, shares = [], []
    for kind, among, doubt in (
        ("rule", revision.spec.rules, "not checked, and may be broken"),
        ("goal", revision.spec.goals, "not checked, and this work may be impossible"),
    ):
        if off := revision.off(kind):
            notices.append(wording.Notice(f"{kind}s off", f"{join_words(off, 12)}: {doubt}"))
            shares.append(f"{len(off):,} of {count(len(among), kind)}")
    if shares:
        less = f"with {join_words(shares)} switched off"
        if result.verdict == "VERIFIED":
            word, headline, tone = "PARTLY CHECKED", f"{less}, the rest hold; the project is not proven", "doubt"
        else:
            word, headline, tone = result.verdict, f"{less}, {headline}", tone if tone == "bad" else "doubt"
    return word, headline, notices + wording.notices(result), tone


def tally(checks: Iterable[tuple[str, Check]]) -> str:
    counts = Counter((kind, check.status) for kind, check in checks)
    return ", ".join(f"{count(number, kind)} {status}" for (kind, status), number in counts.items())


def setting_text(value: object) -> str:
    return "" if value is None else str(value)


def other_changes(first: Revision, now: Revision) -> list[wording.Notice]:
    """All that differs from the start besides the permissions, budgets and approver."""
    found = [wording.Notice(f"{kind}s off", ", ".join(now.off(kind))) for kind in ("rule", "goal") if now.off(kind)]
    for name, label in SETTINGS.items():
        old, new = (setting_text(getattr(each.settings, name)) or "not set" for each in (first, now))
        if old != new:
            found.append(wording.Notice(label, f"{old} \u2192 {new}"))
    if now.loaded is not first.loaded and now.loaded and now.loaded.source:
        found.append(
            wording.Notice("baseline", f"{now.loaded.source.name}, with {count(len(now.loaded.reasons), 'route')}")
        )
    for reason in dict.fromkeys(each.reason for each in now.accepted.values()):
        routes = [str(key) for key, each in now.accepted.items() if each.reason == reason]
        found.append(
            wording.Notice(f"{count(len(routes), 'route')} accepted", f"{join_words(routes, 3)}. Reason: {reason}")
        )
    return found


def plain_words(error: Exception) -> str:
    """With no error number, and no place in a file that the user never saw."""
    if isinstance(error, ProjectError):
        faults = [each for each in error.diagnostics if each.severity == "error"]
        if all(each.where is None or each.where.file.startswith("<") for each in faults):
            return "\n".join(each.message + (f" ({each.hint})" if each.hint else "") for each in faults)
    if isinstance(error, NotADirectoryError | FileExistsError):
        return "a part of that path is a file, not a folder"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return str(error)
