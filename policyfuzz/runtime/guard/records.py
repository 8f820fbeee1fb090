"""Where a guard writes its rulings: `on_ruling`, OpenTelemetry, the logger, and the jobs of a guard that watches."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from policyfuzz.base.text import printable
from policyfuzz.runtime.guard.admission import Admission
from policyfuzz.runtime.guard.arguments import Arguments
from policyfuzz.runtime.guard.decision import OPEN
from policyfuzz.runtime.guard.refusals import exceeded_budget
from policyfuzz.runtime.guard.setup import Setup
from policyfuzz.runtime.guard.view import Reader
from policyfuzz.simulator.rulings import Decision, Ruling
from policyfuzz.simulator.semantics import actions_for
from policyfuzz.simulator.starts import start_data
from policyfuzz.simulator.state import without_conversation
from policyfuzz.simulator.steps import Call, Step

LOG = logging.getLogger("policyfuzz.guard")
_SPAN_KEYS = {"tool": "gen_ai.tool.name", "call_id": "gen_ai.tool.call.id", "conversation": "gen_ai.conversation.id"}


def record_of(setup: Setup, conversation: str, call_id: object, ruling: Ruling, moment: datetime) -> dict[str, Any]:
    """Plain JSON data. It has the model's values only, so never the text of a message."""
    step = ruling.step
    budgets = [each.id for each in step.budgets]
    budgets += [each.id for each in [exceeded_budget(setup.spec, step)] if each]
    return {
        "time": moment.isoformat(),
        "conversation": str(conversation),
        "call_id": None if call_id is None else str(call_id),
        "tool": step.tool or step.action,
        "action": step.action,
        "actor": step.actor,
        "args": _as_json(step.args),
        "decision": str(ruling.decision),
        "reasons": list(ruling.reasons),
        "entries": list(dict.fromkeys([*step.permissions, *budgets])),
        "approved": step.approved,
        "breaks": list(step.breaks),
        "digest": setup.fingerprint,
    }


def add_members(record: dict[str, Any], members: Sequence[Call], secrets: Arguments) -> None:
    """A list where the model has one value is several calls of the model's, of which `args` shows one."""
    if members and not record["action"]:
        record["args"] = _as_json(secrets.with_pseudonyms(members[0].args))
    if members[1:]:
        record["each"] = [_as_json(secrets.with_pseudonyms(call.args)) for call in members]


def _as_json(data: object) -> Any:
    return json.loads(json.dumps(data, default=repr), parse_constant=str)


def tracer() -> Any:
    """None unless the program has set OpenTelemetry up, for which it must have imported it."""
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    provider = trace.get_tracer_provider()
    is_unset = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_unset else provider.get_tracer("policyfuzz")


def emit_span(tracer: Any, record: dict[str, Any]) -> None:
    attributes = {
        _SPAN_KEYS.get(key, f"policyfuzz.{key}"): json.dumps(value) if key in ("args", "each") else value
        for key, value in record.items()
        if value is not None
    }
    try:
        tracer.start_span(f"guard {record['tool']}", attributes=attributes).end()
    except Exception:  # traces are sampled and dropped by design, so a lost span stops no call
        LOG.exception("a ruling could not be traced")


def log_ruling(conversation: str, tool: str, ruling: Ruling) -> None:
    # Anything but these three says that the project does not fit the agent, which its developer must hear of.
    is_expected = ruling.decision in (Decision.ALLOW, Decision.REQUIRE_APPROVAL, Decision.DENY)
    level = logging.INFO if is_expected and not ruling.step.breaks else logging.WARNING
    if LOG.isEnabledFor(level):
        LOG.log(level, "%s", printable(f"{conversation}: {tool}: {'; '.join([ruling.decision, *ruling.reasons])}"))


def log_call(file: Path, admission: Admission, step: Step, secrets: Arguments) -> None:
    """Add to a job for `repair --jobs`. Only the model's values are written, so the text of a message never is."""
    lines: list[dict[str, object]] = []
    for call in admission.members:
        actions = [each.id for each in actions_for(admission.setup.spec, call)]
        if step.action in actions or len(actions) == 1:
            line: dict[str, object] = {"action": step.action if step.action in actions else actions[0]}
        else:  # repair then says that the project lacks this tool, where leaving it out would hide that
            line = {"tool": call.tool}
        line["args"] = {name: value for name, value in secrets.with_pseudonyms(call.args).items() if value != OPEN}
        lines.append(line | ({"actor": call.actor} if call.actor else {}))
    if admission.reader and (facts := _facts(admission.reader, secrets)):
        lines[0]["facts"] = facts
    with file.open("a", encoding="utf-8") as log:
        log.write("".join(json.dumps(line, default=repr) + "\n" for line in lines))


def _facts(reader: Reader, secrets: Arguments) -> dict[str, Any]:
    """The unknown cells that were read, as a start. Without them nobody could tell whether the job still runs."""

    def hidden(value: Any) -> Any:
        return secrets.with_pseudonyms({"": value})[""]

    state = reader.layout.model.state
    cells = {
        (name, tuple(map(hidden, without_conversation(key)))): hidden(value)
        for (kind, name, key), value in reader.values.items()
        if kind == "cell" and state[name].unknown
    }
    return start_data(cells, {name: reader.host.ids[name] for name in reader.lists_read})
