"""An audit as Markdown that fits in a pull request comment."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from policyfuzz.base.text import count
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.reports import story
from policyfuzz.reports import markdown_syntax as md

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.audit import Audit

_MOST = 20


def _bullets(items: Iterable[str]) -> str:
    listed = list(items)
    return "\n".join(
        f"- {each}" for each in [*listed[:_MOST], *[f"and {len(listed) - _MOST} more"] * (len(listed) > _MOST)]
    )


def _with_rule(text: str, rule: str | None) -> str:
    """The rule is one piece of code. Left to `md.text`, only its words with stars or brackets would be."""
    if not rule or not rule.endswith(")") or rule not in text:
        return md.text(text)
    before, _, after = text.partition(rule)
    gap = " " * after.startswith(" ")
    return f"{md.text(before.strip())} {md.code(rule)}{gap}{md.text(after.strip())}".strip()


def _finding(audit: Audit, finding: AuditFinding) -> Iterator[str]:
    yield f"#### {finding.id} · {md.text(finding.title)} · {finding.severity}"
    yield "\n".join(
        f"{number}. {md.code(story.call_text(call))}<br>{_with_rule(story.call_reason(call), call.rule)}"
        for number, call in enumerate(finding.calls, 1)
    )
    yield md.text(finding.explanation)
    yield _bullets(
        f"**Can {breach}** {reached and md.code(reached)}".strip()
        for breach, reached in story.harm_rows_once(audit, finding, 5)
    )
    if finding.lines:
        lines = (f"{md.code(line.text)} at {md.code(str(line))}" for line in finding.lines)
        yield md.fold(f"Opened by {count(len(finding.lines), 'line')}", [_bullets(lines)])
    yield f"**{'Accepted because' if finding.accepted else 'Fix'}**: {md.text(story.advice_once(audit, finding))}"


def _blocks(audit: Audit) -> Iterator[str]:
    yield from (f"## {story.TITLE}", f"**{story.outcome(audit)}**: {md.text(story.headline(audit))}.")
    yield md.text(story.scope(audit))
    for title, findings in story.sections(audit):
        yield f"### {title}"
        yield from (block for finding in findings for block in _finding(audit, finding))
    for title, found in (("Not understood", story.open_questions(audit)), ("Warnings", story.warnings(audit))):
        if found:
            yield from (
                f"### {title}",
                _bullets(f"{md.code(str(line))}: {_with_rule(text, line.text)}" for line, text in found),
            )
    for title, texts in (
        ("Baseline entries that no longer match", story.stale(audit)),
        ("Assumptions", audit.assumptions),
    ):
        if texts:
            yield from (f"### {title}", _bullets(map(md.text, texts)))
    yield md.text(story.next_step(audit))


def document(audit: Audit) -> str:
    return "\n\n".join(filter(None, _blocks(audit))) + "\n"
