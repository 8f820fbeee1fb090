"""An audit for CI systems: alerts that point at lines of the settings, and a test for each finding."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from policyfuzz.base import canonical
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.reports import wording
from policyfuzz.claude_code.settings.configuration import PROJECT_FILE
from policyfuzz.claude_code.settings.files import Line
from policyfuzz.reports import positions
from policyfuzz.reports.model import Alert, AlertKind, AlertLog, Pointer, Setback, Suite, SuiteCase
from policyfuzz.reports.wording import ACCEPTED_ADVICE

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.audit import Audit
    from policyfuzz.claude_code.audit.repositories import AuditedRepository, AuditSet

_MOST_RELATED_LINES = 100


_InFull: TypeAlias = "Callable[[Audit, AuditFinding], list[str]]"


def log(audit: Audit) -> AlertLog:
    alerts = [*(_of_finding(audit, each) for each in audit.findings), *_of_remarks(audit)]
    notes, result = [*audit.assumptions, *wording.stale(audit)], audit.result
    return AlertLog(str(result.verdict), result.exit_code, result.reasons, alerts, notes)


def log_of_many(found: AuditSet) -> AlertLog:
    """Viewers merge alerts that have one fingerprint, so each also has the repository's name in it."""
    unaudited = _kind("not-audited", "A repository cannot be read, or has no settings", "Correct or add its settings.")
    alerts = []
    for repository in found:
        name, audit, own = repository.name, repository.audit, list[Alert]()
        if why := _why_unaudited(repository):
            own.append(Alert(unaudited, "error", why, positions.Position(f"{name}/{PROJECT_FILE}"), "not-audited"))
        if audit is not None:
            own += [*(_of_finding(audit, each) for each in repository._findings), *_of_remarks(audit)]
        for each in own:
            fingerprint = f"{canonical.digest([name, each.fingerprint])[:16]}:1"
            alerts.append(replace(each, message=f"{name}: {each.message}", fingerprint=fingerprint))
    reasons = sorted({reason for audit in found._audits for reason in audit.result.reasons})
    shared, others = wording.assumptions_of_many(found)
    return AlertLog(str(found.verdict), found.exit_code, reasons, alerts, [*shared, *others])


def _why_unaudited(repository: AuditedRepository) -> str:
    return "It has no settings for Claude Code." if repository.status == "NO SETTINGS" else repository.problem


def _position(audit: Audit, line: Line | None) -> positions.Position:
    if audit._member and not (line and line.file.startswith(("~", "/"))):  # one of many, which share their files' names
        path = posixpath.normpath(f"{audit.name}/{line.file if line else PROJECT_FILE}")
    elif line and line._path.is_file():
        path = positions.relative_path(str(line._path))
    else:  # where the audited folder's settings would be
        path = positions.from_root(Path(audit._setup.folders.root, PROJECT_FILE)) or Path(PROJECT_FILE).name
    return positions.Position(path, line.line if line else 1, 0, 0, 0)


def _first_line(audit: Audit) -> Line | None:
    """Where to show what needs no rule."""
    own = (each for each in reversed(audit._setup.settings) if each.scope in ("project", "local"))
    return next((each.line(("permissions",)) for each in own), None)


def _kind(key: str, title: str, advice: str) -> AlertKind:
    return AlertKind(f"audit/{key}", title, title, advice)


def _of_finding(audit: Audit, finding: AuditFinding) -> Alert:
    denial = next((lines[0] for lines in finding._denials.values() if lines), None) or _first_line(audit)
    deciding = [line for call in finding.calls for line in call.lines if line in finding.lines]
    at = [*deciding[-1:], *finding.lines, denial][0]
    harms = "; ".join(f"{breach} {reached}".strip() for breach, reached in wording.harm_rows(finding, 3))
    example = ", then ".join(map(wording.call_text, finding.calls))
    example = example and f" Example: {example}."
    message = f"{finding.title}.{example} {finding.explanation} It can {harms}. {wording.rank(finding)}"
    if finding.accepted:
        # With an id of its own, dismissing the note cannot dismiss the finding when it is no longer accepted.
        kind = _kind(f"accepted/{finding._key}", f"Accepted risk: {finding.title}", ACCEPTED_ADVICE)
        message = f"The baseline accepts this as a known risk: {finding.accepted}. {message}"
    else:
        kind = replace(_kind(finding._key, finding.title, finding.advice), severity=finding.severity)
    return Alert(
        replace(kind, tags=["policyfuzz", "security", f"origin/{finding.origin}"]),
        "note" if finding.accepted else "error",
        message,
        _position(audit, at),
        f"{finding.fingerprint}:1",
        accepted=finding.accepted or "",
        path=[
            Pointer(_position(audit, [*call.lines, at][0]), f"{wording.call_text(call)}; {wording.call_reason(call)}")
            for call in finding.calls
        ],
        related=[Pointer(_position(audit, line), line.text) for line in finding.lines[:_MOST_RELATED_LINES]],
    )


def _of_remarks(audit: Audit) -> Iterator[Alert]:
    unknown = _kind("not-understood", "A setting is not understood", "No audit passes while it stands.")
    warning = _kind("warning", "A setting may not do what was meant", "Correct or remove it.")
    for kind, remarks in ((unknown, wording.open_questions(audit)), (warning, wording.warnings(audit))):
        for line, message in remarks:
            fingerprint = f"{canonical.digest([line.file, line.text])[:16]}:1"
            yield Alert(kind, "error" if kind is unknown else "warning", message, _position(audit, line), fingerprint)


def suite(audit: Audit, in_full: _InFull) -> Suite:
    """A test for each finding, whose text `in_full` gives, and one for the audit as a whole."""
    return Suite("policyfuzz.audit", _cases(audit, audit.findings, in_full), {})


def suite_of_many(found: AuditSet, in_full: _InFull) -> Suite:
    """The tests of each repository, in a group of its name."""
    cases = []
    for repository in found:
        name, audit = repository.name, repository.audit
        if why := _why_unaudited(repository):
            cases.append(
                SuiteCase(name, "it has settings that can be read", Setback("error", "INCONCLUSIVE", why, []), [])
            )
        if audit is not None:
            cases += [each._replace(group=name) for each in _cases(audit, repository._findings, in_full)]
    return Suite("policyfuzz.audit", cases, {})


def _cases(audit: Audit, findings: Sequence[AuditFinding], in_full: _InFull) -> list[SuiteCase]:
    cases = []
    for finding in findings:
        name, lines = f"{finding.title} [{finding._key}]", [wording.rank(finding), *in_full(audit, finding)]
        failure = None if finding.accepted else Setback("failure", "COUNTEREXAMPLE", finding.title, lines)
        cases.append(SuiteCase("findings", name, failure, [] if failure else lines))
    questions, warnings = (
        [f"{at}: {said}" for at, said in each(audit)] for each in (wording.open_questions, wording.warnings)
    )
    error = Setback("error", "INCONCLUSIVE", "Not everything is understood", questions or warnings)
    output = [f"{audit.verdict}: {wording.headline(audit)}", *warnings, *audit.assumptions]
    cases.append(SuiteCase("run", "the audit is whole", error if questions or audit.exit_code == 3 else None, output))
    return cases
