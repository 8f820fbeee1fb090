"""An audit as SARIF and as JUnit XML, pointing at the lines of the settings."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree as Xml

from policyfuzz.base import canonical
from policyfuzz.base.text import printable
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.reports import story, text
from policyfuzz.claude_code.settings.configuration import PROJECT_FILE
from policyfuzz.claude_code.settings.files import Line
from policyfuzz.reports import junit, positions, sarif

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.audit import Audit

Json = dict[str, Any]


def _location(audit: Audit, line: Line | None, message: str = "") -> Json:
    if line and line._path.is_file():
        path = positions.relative_path(str(line._path))
    else:  # where the audited folder's settings would be
        path = positions.from_root(Path(audit._setup.folders.root, PROJECT_FILE)) or Path(PROJECT_FILE).name
    number = line.line if line else 1
    found = sarif.location(positions.Position(path, number, 1, number, 1))
    found["physicalLocation"]["region"] = {"startLine": number}
    return found | ({"message": sarif.message(message)} if message else {})


def _first_line(audit: Audit) -> Line | None:
    """Where to show what needs no rule."""
    own = (each for each in reversed(audit._setup.settings) if each.scope in ("project", "local"))
    return next((each.line(("permissions",)) for each in own), None)


def _finding(audit: Audit, finding: AuditFinding) -> tuple[Json, Json]:
    denial = next((lines[0] for lines in finding._denials.values() if lines), None) or _first_line(audit)
    deciding = [line for call in finding.calls for line in call.lines if line in finding.lines]
    at = [*deciding[-1:], *finding.lines, denial][0]
    steps = [
        {"location": _location(audit, [*call.lines, at][0], f"{story.call_text(call)}; {story.call_reason(call)}")}
        for call in finding.calls
    ]
    harms = "; ".join(f"{breach} {reached}".strip() for breach, reached in story.harm_rows(finding, 3))
    example = ", then ".join(map(story.call_text, finding.calls))
    summary = f"{finding.title}. Example: {example}. {finding.explanation} It can {harms}."
    result: Json = {
        "level": "note" if finding.accepted else "error",
        "message": sarif.message(summary),
        "locations": [_location(audit, at)],
        "relatedLocations": [
            {"id": n} | _location(audit, line, line.text) for n, line in enumerate(finding.lines[:100], 1)
        ],
        "codeFlows": [{"threadFlows": [{"locations": steps}]}],
        "partialFingerprints": {sarif.FINGERPRINT: f"{finding.fingerprint}:1"},
    }
    properties: Json = {"tags": ["policyfuzz", "security"]}
    if finding.accepted:
        result["suppressions"] = [
            {"kind": "external", "status": "accepted", "justification": printable(finding.accepted)}
        ]
        # With an id of its own, dismissing the note cannot dismiss the finding when it is no longer accepted.
        rule = _rule(f"audit/accepted/{finding._key}", f"Accepted risk: {finding.title}", sarif.ACCEPTED_HELP)
        result["message"] = sarif.message(f"The baseline accepts this as a known risk: {finding.accepted}. {summary}")
    else:
        properties["security-severity"] = sarif.SCORES[finding.severity]
        rule = _rule(f"audit/{finding._key}", finding.title, finding.advice)
    return rule | {"properties": properties}, result


def _rule(name: str, title: str, advice: str) -> Json:
    return {
        "id": name,
        "shortDescription": sarif.message(title),
        "fullDescription": sarif.message(title),
        "help": sarif.message(advice),
    }


def _remarks(audit: Audit) -> Iterator[tuple[Json, Json]]:
    kinds = (
        (_rule("audit/not-understood", "A setting is not understood", "No audit passes while it stands."), "error"),
        (_rule("audit/warning", "A setting may not do what was meant", "Correct or remove it."), "warning"),
    )
    for (rule, level), found in zip(kinds, (story.open_questions(audit), story.warnings(audit)), strict=True):
        for line, message in found:
            fingerprint = {sarif.FINGERPRINT: f"{canonical.digest([line.file, line.text])[:16]}:1"}
            located = {"locations": [_location(audit, line)], "partialFingerprints": fingerprint}
            yield rule, {"level": level, "message": sarif.message(message)} | located


def sarif_document(audit: Audit) -> str:
    pairs = [*(_finding(audit, each) for each in audit.findings), *_remarks(audit)]
    rules = {rule["id"]: rule for rule, _ in pairs}
    results = [result | {"ruleId": rule["id"], "ruleIndex": list(rules).index(rule["id"])} for rule, result in pairs]
    return sarif.log(audit.result, list(rules.values()), results, [*audit.assumptions, *story.stale(audit)])


def junit_document(audit: Audit) -> str:
    """A test for each finding, and one for the audit as a whole."""
    root = Xml.Element("testsuites", name="policyfuzz")
    suite = junit.child(root, "testsuite", name="policyfuzz.audit")
    for finding in audit.findings:
        name = f"{finding.title} [{finding._key}]"
        case = junit.child(suite, "testcase", classname="policyfuzz.audit.findings", name=name, time=junit.TIME)
        lines = list(text.finding_lines(audit, finding, every_line=True))
        if finding.accepted:
            junit.child(case, "system-out", lines)
        else:
            junit.child(case, "failure", lines, type="COUNTEREXAMPLE", message=finding.title)
    case = junit.child(suite, "testcase", classname="policyfuzz.audit.run", name="the audit is whole", time=junit.TIME)
    questions, warnings = (
        [f"{at}: {said}" for at, said in each(audit)] for each in (story.open_questions, story.warnings)
    )
    if questions or audit.exit_code == 3:
        junit.child(case, "error", questions or warnings, type="INCONCLUSIVE", message="Not everything is understood")
    junit.child(case, "system-out", [f"{audit.verdict}: {story.headline(audit)}", *warnings, *audit.assumptions])
    return junit.finished(root, suite)
