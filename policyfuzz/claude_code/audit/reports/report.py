"""The reports of an audit and of its fix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from policyfuzz.base.text import count, join_words
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.reports import alerts, wording
from policyfuzz.reports.model import (
    Badge,
    Banner,
    Block,
    Bullets,
    Card,
    Chapter,
    Content,
    Diff,
    Facts,
    Fold,
    Group,
    Medium,
    Muted,
    Notice,
    Paragraph,
    Phrase,
    Report,
    Strong,
    Tone,
    Verbatim,
)
from policyfuzz.reports.writers import text

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.audit import Audit, AuditFix

_MOST_LINES, _ALL = 8, 10_000
_LABEL_COLUMN = 8


def of_audit(audit: Audit, medium: Medium) -> Report:
    return Report(
        _blocks(audit, medium),
        _verdict(audit, medium),
        f"Audit of Claude Code's permissions in {audit.name}",
        is_searchable=True,
        alerts=lambda: alerts.log(audit),
        tests=lambda: alerts.suite(audit, in_full),
    )


def in_full(audit: Audit, finding: AuditFinding) -> list[str]:
    """The lines of a finding as plain text, with no list cut short."""
    return [*text.lines(_card(audit, finding, Medium(exhaustive=True))), ""]


def of_fix(fix: AuditFix, medium: Medium) -> Report:
    verdict, after = _verdict(fix.after, medium), list(_blocks(fix.after, medium))
    blocks = [
        Paragraph(Strong(wording.fix_summary(fix))),
        *_list("Changes", fix.changes or ["None: nothing is left that the project's settings can close."]),
        Group([Group([Diff(fix.diff.splitlines())], indented=True)], indented=True),
        *_list("What you will notice", fix.costs),
        *_list("What stays open", fix.remains),
        *_list("What only your own or managed settings can close", fix.beyond),
        Group([], "The audit of the new settings, with their line numbers"),
    ]
    return Report([*blocks, verdict, *after] if medium.folds else [*blocks, *after, verdict])


def _verdict(audit: Audit, medium: Medium) -> Banner:
    outcome, headline, step = wording.outcome(audit), wording.headline(audit), wording.next_step(audit)
    if step and medium.folds and not medium.standalone:  # a notebook has methods, and no flags
        step = "fix() proposes safer settings, and audits them."
    opening = [f"Result: {outcome}", f"{audit.verdict}: {headline}"]
    return Banner(outcome, headline, [Notice("", step)] if step else [], wording.tone(audit), opening)


def _blocks(audit: Audit, medium: Medium) -> Iterator[Block]:
    yield Paragraph(Muted(wording.scope(audit)), wrap=True)
    for title, findings in wording.sections(audit):
        cards = [_card(audit, finding, medium) for finding in findings]
        yield Chapter(title, [Group(cards, noun="finding")] if medium.folds else cards)
    for title, remarks in (
        ("Not understood, so no audit can pass", wording.open_questions(audit)),
        ("Warnings", wording.warnings(audit)),
    ):
        items = [(Verbatim(line), ": ", _with_rule(said, line.text)) for line, said in remarks]
        # A page's search looks only in chapters.
        yield from (
            [Chapter(title, [Bullets(items)])] if items and medium.draws and medium.standalone else _list(title, items)
        )
    yield from _list("Baseline entries that no longer match", wording.stale(audit))
    yield from _list("Assumptions", audit.assumptions)


def _list(title: str, items: Sequence[Phrase]) -> Iterator[Block]:
    if items:
        yield Group([Bullets(items)], title)


def _with_rule(sentence: str, rule: str | None) -> Phrase:
    """The rule is set as one piece of code, so that its stars and brackets read as they were written."""
    if not rule or not rule.endswith(")") or rule not in sentence:
        return sentence
    before, _, after = sentence.partition(rule)
    return before, Verbatim(rule), after


def _card(audit: Audit, finding: AuditFinding, medium: Medium) -> Card:
    calls: list[Content] = [
        [Verbatim(wording.call_text(call)), _with_rule(wording.call_reason(call), call.rule)] for call in finding.calls
    ]
    example: list[Block] = [Bullets(calls, numbered=True), Paragraph(finding.explanation, wrap=True)]
    if medium.exhaustive and not medium.folds:
        harms, advice = wording.harm_rows(finding, _ALL), finding.accepted or finding.advice
    else:
        most = 8 if medium.standalone else 4 if medium.folds else 3
        harms, advice = wording.harm_rows_once(audit, finding, most), wording.advice_once(audit, finding)
    if not medium.folds:
        facts: list[tuple[str, Content]] = [
            ("Stakes", wording.stakes(finding)),
            ("It can", [breach + (reached and f": {reached}") for breach, reached in harms]),
            ("Lines", list(_lines_by_file(finding, _ALL if medium.exhaustive else _MOST_LINES))),
            ("Reason" if finding.accepted else "Fix", advice),
        ]
        return Card(f"{finding.id}  {finding.title} ({finding.severity})", [*example, Facts(facts, _LABEL_COLUMN)])
    can = [(Strong(f"Can {breach}"), reached and " \u00b7 ", Verbatim(reached)) for breach, reached in harms]
    blocks = [*example, Bullets(can)]
    if lines := [(Verbatim(line.text), Muted(f" at {line}")) for line in finding.lines]:
        blocks.append(Fold(f"Opened by {count(len(lines), 'line')}", [Bullets(lines)], len(lines) <= 3))
    blocks.append(
        Facts([("Stakes", wording.stakes(finding)), ("Accepted because" if finding.accepted else "Fix", advice)])
    )
    tone: Tone = "accepted" if finding.accepted else "bad"
    return Card((Badge(finding.severity, tone), " ", Strong(f"{finding.id} \u00b7 {finding.title}")), blocks, tone)


def _lines_by_file(finding: AuditFinding, most: int) -> Iterator[Phrase]:
    """Nothing, if the example has shown them all. No-break spaces keep each rule whole, and beside its number."""
    if set(finding.lines) - {line for call in finding.calls for line in call.lines}:
        for file, lines in wording.by_file(finding.lines):
            names = [f"{line.line} {line.text}".replace(" ", "\u00a0") for line in lines]
            yield f"{file}: {join_words(names, most)}"
