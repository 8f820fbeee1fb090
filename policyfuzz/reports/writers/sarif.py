"""The alerts of a report as SARIF 2.1.0, within what GitHub code scanning accepts."""

from __future__ import annotations

import re
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.text import percent_encoded, printable
from policyfuzz.reports.model import Alert, AlertKind, Pointer, Report
from policyfuzz.reports.positions import Position
from policyfuzz.version import __version__

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# Not primaryLocationLineHash: GitHub's upload action computes that from the file, and warns of any other value.
_FINGERPRINT = "policyfuzzFinding/v1"
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}
_LONGEST_DESCRIPTION = 1024


def document(report: Report) -> str:
    assert report.alerts, "only a report with alerts can be written as SARIF"
    log = report.alerts()
    kinds = {kind.id: kind for kind in (*log.checked, *(alert.kind for alert in log.alerts))}
    indexes = {key: index for index, key in enumerate(kinds)}
    results = [_result(alert, indexes[alert.kind.id]) for alert in log.alerts]
    if any("suppressions" in each for each in results):  # SARIF wants the key on every result or on none (3.27.23)
        results = [{"suppressions": []} | each for each in results]
    invocation = {
        "executionSuccessful": True,
        "exitCode": log.exit_code,
        "toolExecutionNotifications": [{"level": "note", "message": _message(note)} for note in log.notes],
    }
    run = {
        "tool": {"driver": {"name": "policyfuzz", "version": __version__, "rules": list(map(_rule, kinds.values()))}},
        "columnKind": "unicodeCodePoints",
        "invocations": [invocation],
        "results": results,
        "properties": {"verdict": log.verdict, "reasons": log.reasons},
    }
    return canonical.to_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _given(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value}


def _rule(kind: AlertKind) -> dict[str, Any]:
    properties = {"precision": kind.precision, "tags": kind.tags, "security-severity": _SCORES.get(kind.severity)}
    name = printable(kind.name)[:255]
    return _given(
        {
            "id": kind.id,
            "name": name != kind.id and name,  # SARIF forbids a name that repeats the id (3.49.7)
            "shortDescription": _message(kind.title, _LONGEST_DESCRIPTION),
            "fullDescription": _message(kind.meaning, _LONGEST_DESCRIPTION),
            "help": _message(kind.advice),
            "properties": _given(properties),
        }
    )


def _result(alert: Alert, index: int) -> dict[str, Any]:
    data: dict[str, Any] = {
        "level": alert.level,
        "message": _message(alert.message),
        "locations": [_location(alert.position)],
        "ruleId": alert.kind.id,
        "ruleIndex": index,
        "partialFingerprints": {_FINGERPRINT: alert.fingerprint},
    }
    if alert.status:
        data["properties"] = {"status": alert.status}
    if alert.accepted:
        data["suppressions"] = [{"kind": "external", "status": "accepted", "justification": printable(alert.accepted)}]
    if alert.related is not None:
        data["relatedLocations"] = [{"id": number} | _pointer(each) for number, each in enumerate(alert.related, 1)]
    if alert.path:
        steps = [_given({"executionOrder": each.order, "location": _pointer(each)}) for each in alert.path]
        title = alert.path_title and _message(alert.path_title)
        data["codeFlows"] = [_given({"message": title, "threadFlows": [{"locations": steps}]})]
    return data


def _pointer(pointer: Pointer) -> dict[str, Any]:
    return _location(pointer.position) | ({"message": _message(pointer.text)} if pointer.text else {})


def _location(position: Position) -> dict[str, Any]:
    region = dict(zip(("startLine", "startColumn", "endLine", "endColumn"), position[1:], strict=True))
    uri = percent_encoded(position.path, r"[^A-Za-z0-9/._~-]")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": _given(region)}}


def _message(text: str, most: int = 4000) -> dict[str, str]:
    """SARIF reads {0} as a placeholder and [text](target) as a link."""
    text = printable(text)
    special = r"[{}\\\[\]]" if "](" in text else "[{}]"

    def escaped(part: str) -> str:
        return re.sub(special, lambda found: found[0] * 2 if found[0] in "{}" else "\\" + found[0], part)

    if len(escaped(text)) <= most:
        return {"text": escaped(text)}
    return {"text": escaped(text[: most // 2 - 1]) + "\u2026"}
