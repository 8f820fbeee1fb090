"""The text in which a guard of one conversation is saved, and how such texts come together in a store."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.errors import UsageError
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.language.expressions.tree import Effect
from policyfuzz.language.spec import Spec
from policyfuzz.runtime.guard import flights, unsure_labels
from policyfuzz.runtime.guard.admission import spelling_address, spelling_name
from policyfuzz.runtime.guard.conversations import (
    APPROVALS,
    ASKED_IDS,
    BREACHES,
    ConversationRow,
    member_address,
    members_of,
)
from policyfuzz.runtime.guard.layout import UNREAD_ROW, UNSURE, Layout, Owner, is_from_a_result, successors
from policyfuzz.runtime.guard.setup import Setup
from policyfuzz.runtime.guard.store import SHARED, Address, Transaction, address, key_of, prefix, tupled
from policyfuzz.simulator.state import Slot, without_conversation

FORMAT = "policyfuzz guard"
VERSION = 1
REMEMBERED_ANSWERS = 1000  # of each kind, so that the text does not grow with the number of calls
_SETS = ("labels", "used", "approvers")
_STATUSES = ("refused", "spent", "asked", "void")
_UNSURE_ROW = {"unsure": "saved"}


def saved_text(rows: Transaction, setup: Setup, layout: Layout, conversation: str) -> str:
    """All that one conversation sees. The calls in flight have neither outcome in it, and go on in the store."""
    untouched = dict(rows.written)
    for flight in flights.in_flight(rows):
        flight.end(rows, Outcome.NEITHER)
    for stakes in flights.pending_stakes(rows):
        stakes.presume_the_worst(rows)
    cells = (each for name in setup.revealed_variables for each in layout.slots(rows, ("cell", name), conversation))
    revealed = {slot: data for slot, data in cells if is_from_a_result(data)}
    slots = {slot: value for slot, value in layout.state(rows, conversation).slots.items() if slot not in revealed}
    unsure = unsure_labels.by_holder(rows, layout, conversation)
    guessed = [each for each in layout.enforced_histories if rows.get(_guesses_address(layout, each, conversation))]
    rows.written = untouched
    row = ConversationRow(rows, conversation).data
    if row.get("expired"):
        raise UsageError(f"the conversation {conversation!r} has expired, so there is nothing to save")
    members = ([name, members_of(rows, conversation, name)] for name in setup.classes.values())
    ids = {
        name: sorted(each for _, spellings in rows.scan(prefix(SHARED, spelling_name(name))) for each in spellings)
        for name in sorted(setup.counted_types)
    }
    data = {
        "format": FORMAT,
        "version": VERSION,
        "project": setup.fingerprint,
        "slots": sorted(
            (
                [kind, name, without_conversation(key), sorted(value) if kind in _SETS else value]
                for (kind, name, key), value in slots.items()
            ),
            key=str,
        ),
        "members": sorted((each for each in members if each[1]), key=str),
        "ids": {name: each for name, each in ids.items() if each},
        "job": row.get("job", ""),
    }
    data |= {"guessed": sorted(guessed)} if guessed else {}
    if revealed:
        found = ([kind, name, without_conversation(key), row] for (kind, name, key), row in revealed.items())
        data["revealed"] = sorted(found, key=str)
    data |= {"unsure_labels": unsure} if unsure else {}
    data |= _approvals(rows, conversation)
    data |= {"lost_approvals": True} if row.get("lost_approvals") else {}
    return json.dumps(data | {"digest": canonical.ascii_digest(data)}, separators=(",", ":"))


def _guesses_address(layout: Layout, history: Owner, conversation: str) -> Address:
    return flights.guesses_address(layout.prefix(history, conversation))


def _approvals(rows: Transaction, conversation: str) -> dict[str, Any]:
    """The latest questions and answers. They are only digests, without the notes, which may quote arguments."""

    def oldest_first(name: str) -> dict[str, Any]:
        found = sorted(rows.scan(prefix(conversation, name)), key=lambda each: each[1]["time"])
        return {key_of(place): data for place, data in found}

    approvals, shown = oldest_first(APPROVALS), oldest_first(BREACHES)
    # A framework needs its note to take the answer, so of its open question only the id is kept, and it asks again.
    approvals = {mark: each for mark, each in approvals.items() if each["status"] != "asked" or not each.get("note")}
    marks = {status: [mark for mark, each in approvals.items() if each["status"] == status] for status in _STATUSES}
    marks["asked_ids"] = list(oldest_first(ASKED_IDS))
    data: dict[str, Any] = {name: each[-REMEMBERED_ANSWERS:] for name, each in marks.items()}
    data["breaches_shown"] = {mark: shown[mark]["rules"] for mark in data["asked"] if mark in shown}
    # If an older one is left out, the restored guard cannot tell a replayed or altered approval from a new one.
    data["lost_approvals"] = any(len(each) > REMEMBERED_ANSWERS for each in marks.values())
    return {name: each for name, each in data.items() if each}


def read_saved(saved: object) -> dict[str, Any]:
    if not isinstance(saved, str | bytes):
        raise UsageError(f"`saved` is the text that `dumps()` gave, not a {type(saved).__name__}")
    try:
        data = json.loads(saved)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the saved guard state is cut off or damaged: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise UsageError("`saved` is not the text that a guard's `dumps()` gave")
    if type(data.get("version")) is int and data["version"] > VERSION:
        raise UsageError("the saved guard state is from a later version of policyfuzz")
    if data.pop("digest", None) != canonical.ascii_digest(data):
        raise UsageError("the saved guard state was changed or damaged")
    return data


class Importer:
    """Adds guards that were saved under the project `old` to a store.

    Each was alone in its world, so what is now shared is put together: totals and counters are summed, labels are
    joined, and a cell on which they disagree becomes unsure.
    """

    def __init__(self, rows: Transaction, setup: Setup, layout: Layout, old: Spec, time: float) -> None:
        self._rows, self._setup, self._layout, self._old, self._time = rows, setup, layout, old, time
        self._successors = None if old is setup.spec else successors(old, setup.spec)
        self._effects: dict[str, list[Effect]] = {}
        for effect in (effect for action in old.model.actions.values() for effect in action.effects):
            self._effects.setdefault(effect.target.value, []).append(effect)

    def add(self, conversation: str, data: Mapping[str, Any]) -> bool:
        """False for a conversation that was added before, whose totals must not be counted twice.

        The marks of admitted calls and open questions that 0.2.0 saved are passed over: a repeated call is charged
        again, and a question that the store does not know is put again.
        """
        rows, row = self._rows, ConversationRow(self._rows, conversation)
        content = canonical.ascii_digest({part: data[part] for part in ("slots", "members", "ids")})
        if row.data.get("imported") not in (None, content):
            raise UsageError(
                f"the conversation {conversation!r} has gone on under an old worker since it was moved over, and the "
                "store lacks what it did there; stop the old workers, and move all the saved guards into a new store"
            )
        if row.data.get("imported") or row.data.get("expired"):
            return False
        row.update(imported=content, time=self._time, job=data["job"], lost_approvals=data.get("lost_approvals", False))
        for place, (slot, value) in self._placed(conversation, data["slots"]).items():
            rows.put(place, self._joined(slot, rows.get(place), value))
        for place, (_, revealed) in self._placed(conversation, data.get("revealed", [])).items():
            rows.put(place, revealed if rows.get(place) in (None, revealed) else UNREAD_ROW)
        for history in self._layout.enforced_histories.intersection(tupled(data.get("guessed", []))):
            flights.add_to_totals(rows, {_guesses_address(self._layout, history, conversation): 1})
        for holder, labels in data.get("unsure_labels", {}).items():
            place = unsure_labels.place_of(self._layout, conversation, holder)
            rows.put(place, sorted({*(rows.get(place) or ()), *labels}))
        for name, values in data["members"]:
            for each in values:
                rows.put(member_address(conversation, name, each), True)
        for name, ids in data["ids"].items():
            for each in ids:
                rows.put(place := spelling_address(name, each), sorted({*(rows.get(place) or ()), each}))
        for status in _STATUSES:
            for mark in data.get(status, ()):
                rows.put(address(conversation, APPROVALS, mark), {"status": status, "time": self._time})
        for mark in data.get("asked_ids", ()):
            rows.put(address(conversation, ASKED_IDS, mark), {"time": self._time})
        for mark, rules in data.get("breaches_shown", {}).items():
            rows.put(address(conversation, BREACHES, mark), {"rules": rules, "time": self._time})
        return True

    def _placed(self, conversation: str, slots: list[list[Any]]) -> dict[Address, tuple[Slot, Any]]:
        placed = {}
        for kind, name, key, value in slots:
            owner = (kind, name) if self._successors is None else self._successors.get((kind, name))
            is_enforced = name in self._old.enforced_rules and self._layout.enforced_histories
            if owner is None and (kind in ("cell", "spent", "labels") or is_enforced):
                what = {"cell": "variable", "spent": "budget", "labels": "labels of"}.get(kind, "history of the rule")
                raise UsageError(
                    f"the saved guards hold the {what} {name!r}, and the project has nothing that means the same; "
                    "move them over with that as it was, and edit it afterwards"
                )
            # A cell that no call assigns only holds what the host once said, and the host is now asked each time.
            is_stale = kind == "cell" and name not in self._effects and name in self._setup.host.functions
            if owner is not None and not is_stale:
                slot = self._layout.slot(owner, tupled(key), conversation)
                placed[self._layout.address(slot, conversation)] = slot, value
        return placed

    def _joined(self, slot: Slot, data: Any, value: Any) -> Any:
        """The data of a row with a saved value added to it."""
        kind, name, key = slot
        if kind == "labels":
            held, forgotten = data or ((), self._old.model.initial_labels(name).difference(value))
            return [sorted({*held, *value}), sorted(forgotten)]
        if kind in _SETS:
            return sorted({*(data or ()), *value})
        if kind != "cell":
            return max(data or 0, value) if kind == "progress" else (data or 0) + value
        if value == UNSURE or isinstance(data, dict):
            return _UNSURE_ROW
        if data is None:
            return [value]
        variable, effects = self._layout.model.state[name], self._effects.get(name, [])
        if not any(each.target in each.value.walk() for each in effects) or variable.type.kind != "int":
            return data if data == [value] else _UNSURE_ROW
        if variable.unknown or not all(map(_is_a_step, effects)):
            return _UNSURE_ROW
        total = data[0] + value - variable.initial(key)
        return [total] if total in variable.type else _UNSURE_ROW


def _is_a_step(effect: Effect) -> bool:
    """Whether it only adds to its cell or takes from it, so that the changes of several guards can be summed."""
    return effect.value.op == "+" and effect.target in effect.value.operands
