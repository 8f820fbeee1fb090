"""The result as SARIF 2.1.0, within what GitHub code scanning accepts."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.codes import Code
from policyfuzz.base.text import percent_encoded, printable
from policyfuzz.checking.result import Result
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.language.spec import Spec
from policyfuzz.reports import positions, starts, wording
from policyfuzz.reports.alerts import Alert, alerts, notes, step_line
from policyfuzz.version import __version__

Json = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# Not primaryLocationLineHash: GitHub's upload action computes that from the file, and warns of any other value.
FINGERPRINT = "policyfuzzFinding/v1"
SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}
_FLOW_LOCATIONS = 1000  # GitHub drops the rest, and the last step is the one that matters
_HELP = {
    "COUNTEREXAMPLE": "Narrow the permissions in the code flow, or add a budget. 'policyfuzz repair' proposes edits.",
    "ROUTE": "Close it with 'policyfuzz repair', or record why it is acceptable with 'policyfuzz accept'.",
    "UNREACHABLE": "The permissions, the budgets or the model make this work impossible. Allow the calls it needs.",
    Code.APPROVER_UNDECIDED: "Raise --effort, to learn whether the rule needs an attentive approver.",
    Code.RESTS_ON_APPROVER: "Deny the harmful call, or cap it with a budget, so that nobody has to notice it.",
    Code.HOLDS_BY_MODEL: "Check that the model can express the harm that this rule is about.",
    "WARNING": "The project loads, but may not say what was meant.",
}
ACCEPTED_HELP = "The baseline accepts this. You may dismiss it: what the baseline does not accept is another alert."
_SETTLE = "Nothing that is undecided is proven safe. Settle the reason that the run gives, then check again."


def document(result: Result) -> str:
    spec, found = result.spec, alerts(result)
    # Rules that hold are listed too, so that the log says what was checked.
    rules = {_name(key): _descriptor(spec, "rule", key, "COUNTEREXAMPLE") for key in spec.rules}
    rules |= {_id_of(each): _descriptor_of(each, spec) for each in found}
    indexes = {key: index for index, key in enumerate(rules)}
    fingerprints = {finding.rule: finding.fingerprint for finding in result.findings}
    seen: Counter[str] = Counter()
    results = []
    for alert in found:
        rule_id = _id_of(alert)
        identity = [rule_id, alert.message] if alert.code == "WARNING" else [rule_id]
        broken = alert.code == "COUNTEREXAMPLE" and not alert.accepted
        fingerprint = fingerprints[alert.subject] if broken else canonical.digest(identity)[:16]
        seen[fingerprint] += 1
        results.append(
            _result(alert, spec)
            | {"ruleId": rule_id, "ruleIndex": indexes[rule_id]}
            | {"partialFingerprints": {FINGERPRINT: f"{fingerprint}:{seen[fingerprint]}"}}
        )
    return log(result, list(rules.values()), results, notes(result))


def log(result: Result, rules: list[Json], results: list[Json], remarks: list[str]) -> str:
    if any("suppressions" in each for each in results):  # SARIF wants the key on every result or on none (3.27.23)
        results = [{"suppressions": []} | each for each in results]
    invocation = {
        "executionSuccessful": True,
        "exitCode": result.exit_code,
        "toolExecutionNotifications": [{"level": "note", "message": message(note)} for note in remarks],
    }
    run = {
        "tool": {"driver": {"name": "policyfuzz", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [invocation],
        "results": results,
        "properties": {"verdict": str(result.verdict), "reasons": result.reasons},
    }
    return canonical.to_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _name(subject: str) -> str:
    """One part of a rule id. Different names stay different, however they are escaped or cut."""
    name = percent_encoded(printable(subject.replace("\\", "\\\\")), r"[^\w.-]")
    return name if len(name) <= 200 else f"{name[:180]}~{canonical.digest(name)[:16]}"


def _rule_id(about: str, subject: str, code: str) -> str:
    """Each status has its own id, so that dismissing an undecided rule cannot dismiss its later breach."""
    if code == "COUNTEREXAMPLE":
        return _name(subject)
    return f"run/{code}" if about == "run" else f"{about}/{code}/{_name(subject)}"


def _id_of(alert: Alert) -> str:
    """GitHub tells alerts apart by rule id and by the text at their place, which two routes can share.

    It ignores `suppressions`, so people dismiss the note on an accepted risk. That must not dismiss a later breach.
    """
    rule_id = _rule_id(alert.about, alert.subject, "ACCEPTED" if alert.accepted else alert.code)
    fingerprints = sorted(route.fingerprint for route in alert.routes)
    if len(fingerprints) > 1:
        return f"{rule_id}/{canonical.digest(fingerprints)[:16]}"
    return "/".join([rule_id, *fingerprints])


def message(text: str, most: int = 4000) -> Json:
    """SARIF reads {0} as a placeholder and [text](target) as a link."""
    text = printable(text)
    special = r"[{}\\\[\]]" if "](" in text else "[{}]"

    def escaped(part: str) -> str:
        return re.sub(special, lambda found: found[0] * 2 if found[0] in "{}" else "\\" + found[0], part)

    if len(escaped(text)) <= most:
        return {"text": escaped(text)}
    return {"text": escaped(text[: most // 2 - 1]) + "\u2026"}


def _descriptor_of(alert: Alert, spec: Spec) -> Json:
    descriptor: Json = _descriptor(spec, alert.about, alert.subject, alert.code) | {"id": _id_of(alert)}
    if alert.routes:
        descriptor["shortDescription"] = message(alert.message, 1024)
    if alert.accepted:
        descriptor["shortDescription"] = message(f"Accepted risk: the rule {alert.subject} can be broken", 1024)
        descriptor["help"] = message(ACCEPTED_HELP)
        del descriptor["properties"]["security-severity"]  # GitHub ranks by this, and not by the level
    return descriptor


def _descriptor(spec: Spec, about: str, subject: str, code: str) -> Json:
    properties: Json = {"precision": "very-high", "tags": ["policyfuzz"]}
    if about == "run":
        title = "The project has a warning" if code == "WARNING" else f"The check is not whole: {code}"
        meaning = _HELP.get(code, _SETTLE)
    else:
        entry = spec.rules[subject] if about == "rule" else spec.goals[subject]
        says = {"COUNTEREXAMPLE": "can be broken", "UNREACHABLE": "is blocked"}.get(code, "is undecided")
        title = f"The {about} {subject} " + (f"has the caveat {code}" if code in wording.CAVEATS else says)
        meaning = f"{entry.description} {wording.meaning(entry)}.".strip()
    if code in ("COUNTEREXAMPLE", "ROUTE"):
        properties |= {"security-severity": SCORES[spec.rules[subject].severity], "tags": ["policyfuzz", "security"]}
    rule_id, name = _rule_id(about, subject, code), printable(subject)[:255]
    return {
        "id": rule_id,
        **({"name": name} if name != rule_id else {}),  # SARIF forbids a name that repeats the id (3.49.7)
        "shortDescription": message(title, 1024),
        "fullDescription": message(meaning, 1024),
        "help": message(_HELP.get(code, _SETTLE)),
        "properties": properties,
    }


def location(position: positions.Position) -> Json:
    region = dict(zip(("startLine", "startColumn", "endLine", "endColumn"), position[1:], strict=True))
    uri = percent_encoded(position.path, r"[^A-Za-z0-9/._~-]")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _result(alert: Alert, spec: Spec) -> Json:
    is_note = alert.code == Code.HOLDS_BY_MODEL or alert.accepted
    data: Json = {
        "level": "note" if is_note else "warning" if alert.outcome == "remark" else "error",
        "message": message(alert.message),
        "locations": [location(alert.position)],
        "properties": {"status": alert.code},
    }
    if alert.accepted:
        data["suppressions"] = [{"kind": "external", "status": "accepted", "justification": printable(alert.accepted)}]
    return data | ({"codeFlows": [_code_flow(alert.witness, spec)]} if alert.witness and alert.witness.steps else {})


def _code_flow(witness: Witness, spec: Spec) -> Json:
    """Each call points at every permission entry that let it through, or at its action if there are no entries."""
    entries = {entry.id: entry.place for entry in spec.entries}
    visits = [
        (number, step, place)
        for number, step in enumerate(witness.steps, 1)
        for place in [entries[key] for key in step.permissions] or [spec.model.actions[step.action].place]
    ]
    title = f"{wording.title(witness)}: {wording.length(witness)}"
    if start := starts.of(witness):
        title += f"; at the start, {start}"
    if len(visits) > _FLOW_LOCATIONS:
        visits = visits[: _FLOW_LOCATIONS // 2] + visits[-_FLOW_LOCATIONS // 2 :]
        title += "; the middle is not shown"
    located = {place: location(positions.of_place(place)) for place in {place for _, _, place in visits}}
    locations = [
        {"executionOrder": order, "location": located[place] | {"message": message(step_line(number, step))}}
        for order, (number, step, place) in enumerate(visits, 1)
    ]
    return {"message": message(title), "threadFlows": [{"locations": locations}]}
