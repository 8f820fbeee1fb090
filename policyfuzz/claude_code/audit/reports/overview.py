"""The report of many repositories: each cause once, with the repositories that have it, and then the status of each."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from policyfuzz.base.text import count, join_words
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.priority import ORIGINS, SEVERITIES, Origin
from policyfuzz.claude_code.audit.reports import alerts, report, wording
from policyfuzz.reports.model import (
    Badge,
    Banner,
    Block,
    Bullets,
    Card,
    Chapter,
    Content,
    Facts,
    Fold,
    Group,
    Medium,
    Muted,
    Notice,
    Paragraph,
    Report,
    Strong,
    Table,
    Tone,
    Verbatim,
)

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.repositories import AuditCause, AuditedRepository, AuditSet

_HEADINGS = ORIGINS | {"repository": "What the repositories' own settings let happen"}
# In the order of the table of repositories, each with its tone and its words in the verdict.
_STATUSES: dict[str, tuple[Tone, str]] = {
    "UNREADABLE": ("doubt", "unreadable"),
    "FAIL": ("bad", "failed"),
    "INCONCLUSIVE": ("doubt", "undecided"),
    "NO SETTINGS": ("doubt", "with no settings"),
    "PASS": ("good", "passed"),
}
_COUNTED_AS: dict[Origin, str] = {"repository": "own", "user": "yours", "default": "by default", "guess": "guessed"}
_MOST_IN_A_TERMINAL, _MOST_LINES, _MOST_UNFOLDED = 5, 3, 10


def of_many(found: AuditSet, medium: Medium) -> Report:
    return Report(
        _blocks(found, medium),
        _verdict(found, medium),
        f"Audit of Claude Code's permissions in {_repositories(len(found.repositories))}",
        is_searchable=True,
        alerts=lambda: alerts.log_of_many(found),
        tests=lambda: alerts.suite_of_many(found, report.in_full),
    )


def _repositories(number: int) -> str:
    return f"{number:,} {'repository' if number == 1 else 'repositories'}"


def _verdict(found: AuditSet, medium: Medium) -> Banner:
    statuses = Counter(each.status for each in found)
    told = (f"{statuses[status]:,} {words}" for status, (_, words) in _STATUSES.items() if statuses[status])
    headline = f"{_repositories(len(found.repositories))}: {join_words(told)}"
    if at_fault := {name for cause in found.causes if cause.origin == "repository" for name, _ in cause.findings}:
        headline += f"; {len(at_fault):,} with findings that their own settings open"
    outcome = wording.OUTCOMES[found.exit_code]
    is_a_notebook = medium.folds and not medium.standalone
    one = 'Pick one by its name, as in ["shop"],' if is_a_notebook else "Audit one folder alone"
    notices = [Notice("", f"{one} for its whole report and its fix.")]
    opening = [f"Result: {outcome}", f"{found.verdict}: {headline}"]
    return Banner(outcome, headline, notices if found.causes else [], _STATUSES[outcome][0], opening)


def _blocks(found: AuditSet, medium: Medium) -> Iterator[Block]:
    if any(file.is_private for audit in found._audits for file in audit._setup.settings) and medium.folds:
        yield Paragraph(Muted(wording.PRIVATE_MEANS))
    if unread := [(Strong(each.name), ": ", each.problem) for each in found if each.problem]:
        yield Chapter("Could not be read, so nothing is known of them", [Bullets(unread)])
    for origin, causes in itertools.groupby(found.causes, lambda cause: cause.origin):
        yield Chapter(_HEADINGS[origin], [_cause(each, medium) for each in causes])
    rows = list(map(_row, sorted(found, key=lambda each: list(_STATUSES).index(each.status))))
    yield Chapter("Repositories", [Table(["Repository", "Status", "Worst", "Findings", "Remarks"], rows)])
    questions = [(Strong(name), " ", Verbatim(line), ": ", said) for name, line, said in _open_questions(found)]
    if questions:
        shown = questions if medium.folds or medium.exhaustive else questions[:_MOST_IN_A_TERMINAL]
        more = [f"and {len(questions) - len(shown):,} more"] * (len(shown) < len(questions))
        yield Chapter("Not understood, so no audit can pass", [Bullets([*shown, *more])])
    shared, others = wording.assumptions_of_many(found)
    rest = f"{len(others):,} more hold for some repositories only"
    if medium.folds:
        yield Group([Bullets(shared), *[Fold(rest, [Bullets(others)])] * bool(others)], "Assumptions")
    else:
        listed = others if medium.exhaustive or not others else [f"{rest}; --routes lists them."]
        yield Group([Bullets([*shared, *listed])], "Assumptions")


def _open_questions(found: AuditSet) -> Iterator[tuple[str, str, str]]:
    for audit in found._audits:
        yield from ((audit.name, str(line), said) for line, said in wording.open_questions(audit))


def _cause(cause: AuditCause, medium: Medium) -> Block:
    number = _repositories(len(cause.findings))
    if not medium.folds:
        shown = cause.findings if medium.exhaustive else cause.findings[:_MOST_IN_A_TERMINAL]
        places: list[Content] = [(f"{name} ({each.severity})", _first_lines(each)) for name, each in shown]
        places += [f"and {len(cause.findings) - len(shown):,} more; --routes lists all"] * (shown != cause.findings)
        return Card(f"{cause.title} ({cause.severity}, {number})", [Bullets(places), Facts([("Fix", cause.advice)])])
    rows: list[list[Content]] = [
        [
            Strong(name),
            each.severity,
            [Verbatim(wording.call_text(call)) for call in each.calls],
            _lines(each),
            "" if each.advice == cause.advice else each.advice,
        ]
        for name, each in cause.findings
    ]
    # This is no card, so that a search for a repository's name keeps its rows and hides the others.
    title = (Badge(cause.severity, "bad"), " ", Strong(cause.title), Muted(f" \u00b7 {number}"))
    table = Table(["Repository", "Severity", "Example", "Opened by", "Its own fix"], rows)
    return Fold(
        title,
        [Facts([("Fix", cause.advice)]), table],
        is_open=cause.origin == "repository" and len(rows) <= _MOST_UNFOLDED,
    )


def _first_lines(finding: AuditFinding) -> str:
    return f": {wording.places(finding.lines, _MOST_LINES)}" if finding.lines else ""


def _lines(finding: AuditFinding) -> Content:
    left = len(finding.lines) - _MOST_LINES
    more = [Muted(f"and {count(left, 'more line')}")] if left > 0 else []
    return [*((Verbatim(line.text), Muted(f" at {line}")) for line in finding.lines[:_MOST_LINES]), *more]


def _row(repository: AuditedRepository) -> list[Content]:
    audit, origins = repository.audit, Counter(each.origin for each in repository._findings)
    worst = min((each.severity for each in repository._findings), key=SEVERITIES.index, default="")
    findings = ", ".join(f"{origins[origin]} {word}" for origin, word in _COUNTED_AS.items() if origins[origin])
    remarks = []
    if audit is not None and (questions := wording.open_questions(audit)):
        remarks.append(f"{len(questions):,} not understood")
    if audit is not None and (warnings := wording.warnings(audit)):
        remarks.append(count(len(warnings), "warning"))
    status = Badge(repository.status, _STATUSES[repository.status][0])
    return [Strong(repository.name), status, worst, findings, ", ".join(remarks)]
