"""An audit and its fix as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from policyfuzz.base.text import join_words
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.reports import story

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.audit import Audit, AuditFix

_WIDTH, _MOST_NAMES, _MOST_LINES, _ALL = 118, 3, 8, 10_000


def _wrapped(text: str, first: str, indent: int = 0) -> list[str]:
    later = " " * (indent or len(first))
    return textwrap.wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False, break_long_words=False
    )


def _listed(title: str, items: Iterable[str]) -> Iterator[str]:
    if items := list(items):
        yield from (title, *(row for item in items for row in _wrapped(item, "  - ")), "")


def finding_lines(audit: Audit, finding: AuditFinding, every_line: bool) -> Iterator[str]:
    yield f"{finding.id}  {finding.title} ({finding.severity})"
    for number, call in enumerate(finding.calls, 1):
        yield from (f"  {number}. {story.call_text(call)}", f"       {story.call_reason(call)}")
    yield from _wrapped(finding.explanation, "  ")
    rows = story.harm_rows(finding, _ALL) if every_line else story.harm_rows_once(audit, finding, _MOST_NAMES)
    for label, (breach, reached) in enumerate(rows):
        yield from _wrapped(breach + (f": {reached}" if reached else ""), f"  {'' if label else 'It can':<8}", 12)
    shown = {line for call in finding.calls for line in call.lines}
    for label, (file, lines) in enumerate(story.by_file(finding.lines) if set(finding.lines) - shown else ()):
        names = [f"{line.line}\u00a0{line.text.replace(' ', chr(0xA0))}" for line in lines]
        listed = join_words(names, len(names) if every_line else _MOST_LINES)
        yield from (
            row.replace("\u00a0", " ") for row in _wrapped(f"{file}: {listed}", f"  {'' if label else 'Lines':<8}", 12)
        )
    advice = (finding.accepted or finding.advice) if every_line else story.advice_once(audit, finding)
    yield from _wrapped(advice, f"  {'Reason' if finding.accepted else 'Fix':<8}")
    yield ""


def audit_lines(audit: Audit, every_line: bool = False) -> Iterator[str]:
    yield from (*_wrapped(story.scope(audit), ""), "")
    for title, findings in story.sections(audit):
        yield from (f"== {title} ==", "")
        for finding in findings:
            yield from finding_lines(audit, finding, every_line)
    yield from _listed(
        "Not understood, so no audit can pass", (f"{at}: {text}" for at, text in story.open_questions(audit))
    )
    yield from _listed("Warnings", (f"{at}: {text}" for at, text in story.warnings(audit)))
    yield from _listed("Baseline entries that no longer match", story.stale(audit))
    yield from _listed("Assumptions", audit.assumptions)
    yield from (f"Result: {story.outcome(audit)}", f"  {audit.verdict}: {story.headline(audit)}")
    yield from (f"  {each}" for each in filter(None, [story.next_step(audit)]))


def fix_lines(fix: AuditFix) -> Iterator[str]:
    yield from (story.fix_summary(fix), "")
    yield from _listed("Changes", fix.changes or [story.NO_CHANGE])
    yield from (*(f"    {line}" for line in fix.diff.splitlines()), *[""] * bool(fix.diff))
    yield from _listed("What you will notice", fix.costs)
    yield from _listed("What only your own or managed settings can close", fix.beyond)
    yield from (story.AFTER_THE_FIX, *audit_lines(fix.after))
