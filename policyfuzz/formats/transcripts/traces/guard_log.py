"""The guard's own log: the records that `on_ruling` gets and its spans hold, and the lines that `watch` writes."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.formats.transcripts.events import Called, Found, sorted_json
from policyfuzz.formats.transcripts.gaps import bare_name
from policyfuzz.formats.transcripts.order import moment_of
from policyfuzz.formats.transcripts.repeats import is_random_id
from policyfuzz.formats.transcripts.results import result_in
from policyfuzz.formats.transcripts.vocabulary import Fields

_WATCH_KEYS = frozenset(
    {"action", "tool", "args", "actor", "facts", "outcome", "time", "approved", "each", "conversation", "inexact"}
)
_RESULT_KEYS = {"result", "output", "error"}
_REAL_CALL_KEYS = _WATCH_KEYS | _RESULT_KEYS | {"timestamp"}
_SAME_RULING = ("ruling_id", "time", "conversation", "call_id", "tool", "args", "decision")
_DECISIONS = ("ALLOW", "UNKNOWN", "INCONCLUSIVE", "REQUIRE_APPROVAL", "ERROR", "DENY")
_OUTCOMES = {each.name.lower(): each for each in Outcome}
_FIELD_TYPES: dict[str, Any] = {"args": dict, "facts": dict, "each": list, "action": str, "tool": str, "actor": str}
_MAY_BE_THE_SAME = "the guard's log and another recording may both show it; give the guard the id of each call"


def is_guard_record(record: Fields) -> bool:
    if "decision" in record:
        return "conversation" in record and "args" in record and "action" in record
    # A line that names only a tool is a real call, as people write one down. Its values are yet to be translated.
    keys = _WATCH_KEYS if "action" in record else _REAL_CALL_KEYS if "tool" in record else frozenset()
    return "args" in record and record.keys() <= keys


class GuardLog:
    """Give `add` each record in its order, then pass what the other recordings show through `joined`."""

    def __init__(self) -> None:
        self._calls: list[Called | None] = []  # None where a question was answered later
        self._asked: dict[tuple[str | None, str, str], list[int]] = defaultdict(list)
        self._running: dict[int, list[Called]] = {}  # the calls whose outcome may follow
        self._counts: Counter[tuple[int, str]] = Counter()  # of each record, in each source and in any

    def add(self, record: Fields, conversation: str, source: str) -> None:
        """Raises `ValueError` for a record that no guard writes."""
        call = _called(record, conversation)
        if "decision" not in record:
            self._calls.append(call)
            return
        ruling = hash(sorted_json([record.get(each) for each in _SAME_RULING]))
        if call.outcome and self._running.get(ruling):  # `on_outcome` gets the record again
            earlier = self._running[ruling].pop(0)
            earlier.outcome, earlier.facts = call.outcome, call.facts
            return
        if self._is_copy(ruling, source):
            if call.approved:
                self._answering(call)
            return
        call = self._answering(call)
        if record["decision"] == "REQUIRE_APPROVAL":
            self._asked[conversation, call.id, call.call.name].append(len(self._calls))
        elif not (call.declined or call.outcome):
            self._running.setdefault(ruling, []).append(call)
        self._calls.append(call)

    def _answering(self, call: Called) -> Called:
        """A call that needs approval is ruled on again once a person has answered. Only that ruling counts."""
        waiting = self._asked.get((call.conversation, call.id, call.call.name), [])
        for index in waiting:
            asked = self._calls[index]
            # An id may be reused, and an approver may edit the arguments, so it takes two of these three signs.
            if asked and (not call.action or bool(call.id) + bool(call.approved) + (asked.call == call.call) >= 2):
                waiting.remove(index)
                self._calls[index] = None
                return call if call.action else asked.having(time=call.time, declined=call.declined)
        return call

    def _is_copy(self, key: int, source: str) -> bool:
        """One ruling may be in a file and on a span. Within one source, two records that are alike are two calls."""
        self._counts[key, source] += 1
        is_copy = self._counts[key, source] <= self._counts[key, ""]
        self._counts[key, ""] += not is_copy
        return is_copy

    def joined(self, recordings: list[Found]) -> list[Found]:
        """A call that another recording shows keeps its real arguments and its result, and gains the guard's word."""
        rulings = [each for each in self._calls if each]
        if not rulings:
            return recordings
        places: dict[tuple[str | None, str, str], list[tuple[list[Any], int]]] = defaultdict(list)
        for recording in recordings:
            for index, each in enumerate(recording):
                if isinstance(each, Called):
                    for key in dict.fromkeys(_keys(each)):
                        places[key].append((recording, index))
        taken: set[tuple[int, int]] = set()
        for level in range(3 if places else 0):
            groups: dict[tuple[str | None, str, str], list[Called]] = defaultdict(list)
            for ruling in rulings:
                groups[_keys(ruling)[level]].append(ruling)
            matched = set()
            for key, group in groups.items():
                free = [(found, index) for found, index in places.get(key, ()) if (id(found), index) not in taken]
                if level == 2:
                    free = [(found, index) for found, index in free if not (found[index].id and group[0].id)]
                # With other numbers, nothing shows which ruling is of which call.
                for ruling, (found, index) in zip(group, free, strict=True) if len(group) == len(free) else ():
                    found[index] = _with_ruling(found[index], ruling)
                    taken.add((id(found), index))
                    matched.add(id(ruling))
                if level == 2 and free and len(group) != len(free):
                    doubted = {id(each) for each in group}
                    rulings = [each.having(doubt=_MAY_BE_THE_SAME) if id(each) in doubted else each for each in rulings]
            rulings = [each for each in rulings if id(each) not in matched]
        by_conversation: dict[str | None, Found] = defaultdict(list)
        for ruling in rulings:
            by_conversation[ruling.conversation].append(ruling)
        is_timed = all(each.time for each in rulings)
        return [*recordings, *([list(rulings)] if is_timed else by_conversation.values())]


def _keys(called: Called) -> list[tuple[str | None, str, str]]:
    """What a call is matched by, from the surest to the least sure."""
    name = bare_name(called.call.name)
    by_id = (called.conversation, called.id, name)
    return [by_id, (None, called.id, name) if is_random_id(called) else by_id, (called.conversation, "?", name)]


def _with_ruling(real: Called, ruling: Called) -> Called:
    return real.having(
        declined=ruling.declined,
        doubt="",
        time=real.time or ruling.time,
        actor=ruling.actor,
        approved=ruling.approved,
        outcome=ruling.outcome,
        facts=ruling.facts,
    )


def _called(record: Fields, conversation: str) -> Called:
    for key, expected in _FIELD_TYPES.items():
        if record.get(key) is not None and not isinstance(record[key], expected):
            raise ValueError(key)
    stamp = record.get("time") or record.get("timestamp")
    decision, outcome, time = record.get("decision", "ALLOW"), record.get("outcome"), moment_of(stamp)
    if decision not in _DECISIONS or (outcome and outcome not in _OUTCOMES) or (stamp and not time):
        raise ValueError(decision)
    action, is_ruling = record.get("action") or "", "decision" in record
    return Called(
        RecordedCall(record.get("tool") or action, record.get("args") or {}),
        "" if record.get("call_id") is None else str(record["call_id"]),
        declined=decision != "ALLOW" or (not is_ruling and record.get("approved") is False),
        result=result_in(record) if not is_ruling and record.keys() & _RESULT_KEYS else None,
        conversation=conversation,
        time=time,
        is_translated=bool(action) or is_ruling,
        is_inexact=bool(record.get("inexact")) or decision == "INCONCLUSIVE",
        action=action,
        each=tuple(map(dict, record.get("each") or ())),
        actor=record.get("actor") or None,
        approved=record.get("approved") is True or None,
        outcome=_OUTCOMES.get(outcome or ""),
        facts=record.get("facts"),
    )
