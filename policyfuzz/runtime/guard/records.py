"""Where a guard writes its rulings: `on_ruling`, `on_outcome`, OpenTelemetry, the logger, and watched jobs."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

from policyfuzz.base.text import printable
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.runtime.arguments import Untranslated
from policyfuzz.runtime.guard.admission import Admission
from policyfuzz.runtime.guard.arguments import Arguments
from policyfuzz.runtime.guard.decision import OPEN
from policyfuzz.runtime.guard.refusals import exceeded_budget
from policyfuzz.runtime.guard.setup import Setup
from policyfuzz.runtime.guard.view import Reader
from policyfuzz.runtime.returns import Revealed, Since
from policyfuzz.simulator.ids import Ids
from policyfuzz.simulator.loops import Cell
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


def label_record(setup: Setup, conversation: str, label: str, call: Call, moment: datetime) -> dict[str, Any]:
    """The record of the read that stands for the host's word. Its own id keeps it from passing for a real call."""
    action = setup.spec.model.actions[str(call.action)]
    return {
        "time": moment.isoformat(),
        "conversation": conversation,
        "call_id": f"add_label-{os.urandom(12).hex()}",
        "tool": action.tool,
        "action": action.id,
        "actor": call.actor,
        "args": _as_json(dict(call.args)),
        "decision": str(Decision.ALLOW),
        "reasons": [f"no tool ran; the host said that {label} text was read, which counts as this call"],
        "entries": [],
        "approved": None,
        "breaks": [],
        "digest": setup.fingerprint,
    } | ({"outcome": "success"} if action.can_fail else {})


def log_label(file: Path, record: Mapping[str, Any], *, is_timed: bool) -> None:
    """Add the read of a `label_record` to a job."""
    keys = ["action", "args", "actor", "outcome", *["time"] * is_timed]
    with file.open("ab") as log:
        log.write(f"{json.dumps({key: record[key] for key in keys if key in record})}\n".encode())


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
        _SPAN_KEYS.get(key, f"policyfuzz.{key}"): json.dumps(value) if key in ("args", "each", "facts") else value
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


@dataclass
class LoggedCall:
    """Where an allowed call was logged, so that its outcome can follow.

    Attributes:
        record: That of its ruling, if `on_outcome` is to get it again.
        file, offsets: The job of a guard that watches, and where that has the word for the call's outcome.
    """

    secrets: Arguments
    record: dict[str, Any] | None = None
    file: Path | None = None
    offsets: Sequence[int] = ()

    def write_outcome(self, outcome: Outcome) -> None:
        """The three words are equally long, so one takes the place of another while other calls add their lines."""
        if self.file and self.offsets:
            with self.file.open("r+b") as log:
                for offset in self.offsets:
                    log.seek(offset)
                    if log.read(len(_NO_OUTCOME)) == _NO_OUTCOME:  # unless the file was replaced meanwhile
                        log.seek(offset)
                        log.write(_outcome_field(outcome))

    def with_outcome(self, outcome: Outcome, revealed: Sequence[Revealed]) -> dict[str, Any]:
        """An age is left out of what it revealed, since a reader would take it never to grow."""
        assert self.record is not None
        cells = {(name, key): value for name, key, value in revealed if not isinstance(value, Since | Untranslated)}
        record = self.record | {"outcome": outcome.name.lower()}
        if facts := _filled_in(self.record.get("facts", {}), _as_json(_start_of(cells, self.secrets, {}))):
            record["facts"] = facts
        return record


def _filled_in(table: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """A cell that the call both read and revealed keeps the value on which it was decided."""
    inner = (key for key in table.keys() & more.keys() if isinstance(table[key], dict))
    return more | table | {key: _filled_in(table[key], more[key]) for key in inner}


def _outcome_field(outcome: Outcome) -> bytes:
    return f'"outcome": "{outcome.name.lower()}"}}\n'.encode()


_NO_OUTCOME = _outcome_field(Outcome.NEITHER)


def log_call(file: Path, admission: Admission, step: Step, secrets: Arguments) -> list[int]:
    """Add to a job for `repair --jobs`. Only the model's values are written, so the text of a message never is.

    A call that can fail is written with neither outcome, and this gives the places of those words in the file.
    """
    spec = admission.setup.spec
    can_fail = step.happened and spec.model.actions[step.action].can_fail
    lines: list[dict[str, object]] = []
    for call in admission.members:
        actions = [each.id for each in actions_for(spec, call)]
        if step.action in actions or len(actions) == 1:
            line: dict[str, object] = {"action": step.action if step.action in actions else actions[0]}
        else:  # repair then says that the project lacks this tool, where leaving it out would hide that
            line = {"tool": call.tool}
        line["args"] = {name: value for name, value in secrets.with_pseudonyms(call.args).items() if value != OPEN}
        line |= {"time": admission.moment.isoformat()} if spec.periodic else {}
        line |= {"inexact": True} if admission.is_inexact else {}
        lines.append(line | ({"actor": call.actor} if call.actor else {}))
    if admission.reader and (facts := facts_read(admission.reader, secrets)):
        lines[0]["facts"] = facts
    ending = {"outcome": "neither"} if can_fail else {}
    texts = [f"{json.dumps(line | ending, default=repr)}\n".encode() for line in lines]
    with file.open("ab") as log:
        log.write(b"".join(texts))
        log.flush()
        start = log.tell() - sum(map(len, texts))
    return [start + end - len(_NO_OUTCOME) for end in accumulate(map(len, texts))] if can_fail else []


def facts_read(reader: Reader, secrets: Arguments) -> dict[str, Any]:
    """The unknown cells that were read, as a start. Without them nobody could tell whether the job still runs."""
    state = reader.layout.model.state
    cells = {slot[1:]: value for slot, value in reader.values.items() if slot[0] == "cell" and state[slot[1]].unknown}
    if not (cells or reader.lists_read):
        return {}
    facts: dict[str, Any] = _as_json(
        _start_of(cells, secrets, {name: reader.host.ids[name] for name in reader.lists_read})
    )
    return facts


def _start_of(cells: Mapping[Cell, Any], secrets: Arguments, ids: Ids) -> dict[str, Any]:
    def hidden(value: Any) -> Any:
        return secrets.with_pseudonyms({"": value})[""]

    shown = {(name, tuple(map(hidden, without_conversation(key)))): hidden(each) for (name, key), each in cells.items()}
    return start_data(shown, ids)
