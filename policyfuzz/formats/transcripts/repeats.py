"""Count each call once, however often a log mentions it.

A mention is dropped only on evidence that it repeats an earlier one. Without that it counts again, in doubt.
"""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.transcripts.events import Answered, Called, Declined, Event, History, Said, Unread

_RANDOM_ID = re.compile(r"(?![a-z]{8})[A-Za-z0-9]{8}")
# Some servers number the calls of each turn afresh: 0, call_0, functions.refund:0.
_NUMBERED_ID = re.compile(r"(?:functions?|tool|call|use|id|chatcmpl|\d{0,4}[-_.:])*(?P<number>\d{0,4})", re.IGNORECASE)
_MAY_REPEAT = "it may be an earlier call that the log repeats"


def merge_fields(fields: Iterable[list[Event]]) -> list[Event]:
    """The events of one message's fields. A call that two fields hold is one; twice in one field, it may be two."""
    events: list[Event] = []
    ids: dict[str, list[str]] = defaultdict(list)  # of the calls kept so far, by signature
    for field in fields:
        unmatched = {each.signature: list(ids[each.signature]) for each in field if isinstance(each, Called)}
        for event in field:
            if isinstance(event, Called):
                twins = [each for each in unmatched[event.signature] if each == event.id or not each or not event.id]
                if twins:
                    unmatched[event.signature].remove(twins[0])
                    _lend_id(events, event, ids[event.signature])
                    continue
                ids[event.signature].append(event.id)
            events.append(event)
    return events


def _lend_id(events: list[Event], twin: Called, ids: list[str]) -> None:
    """Results name a call by its id, which the copy that was kept may lack."""
    if twin.id and twin.id not in ids:
        ids[ids.index("")] = twin.id
        for index, event in enumerate(events):
            if isinstance(event, Called) and not event.id and event.signature == twin.signature:
                events[index] = replace(event, id=twin.id)
                return


def count_once(events: Iterable[Event]) -> list[Called | Unread]:
    ledger, threads = _Ledger(), _Threads()
    for event in events:
        if isinstance(event, History) and all(isinstance(each, Called) for each in event.events):
            for each in event.events:  # calls alone are a batch, not a conversation
                ledger.add(each)
        elif isinstance(event, History):
            resent = threads.resume(event)
            earlier = ledger.signatures - {each.signature for each in event.events[:resent] if isinstance(each, Called)}
            for each in event.events[resent:]:
                # A history that was trimmed or edited continues no thread, and yet may resend calls.
                may_repeat = isinstance(each, Called) and not each.id and each.signature in earlier
                ledger.add(replace(each, doubt=_MAY_REPEAT) if isinstance(each, Called) and may_repeat else each)
        else:
            threads.extend(event)
            ledger.add(event)
    return ledger.close()


class _Threads:
    """The points that conversations have reached, each as a digest of all that led there."""

    def __init__(self) -> None:
        self._reached: dict[bytes, int] = {}  # and when
        self._awaiting_model: set[bytes] = set()
        self._latest = b""
        self._clock = 0

    def resume(self, history: History) -> int:
        """How many of the history's first events the log has shown before."""
        point = history.session.encode(errors="replace")
        points = []
        for event in history.events:
            point = _after(point, event)
            points.append(point)
        # The very same history is a retry only if the model had yet to answer. Otherwise it may be a second run.
        candidates = points if point in self._awaiting_model else [each for each in points if each != point]
        # The latest point, not the furthest: a conversation that starts again makes its calls again.
        reached = [(self._reached[each], count) for count, each in enumerate(candidates, 1) if each in self._reached]
        self._move_to(point)
        last = history.events[-1] if history.events else None
        if isinstance(last, Answered) or (isinstance(last, Said) and not last.by_agent):
            self._awaiting_model.add(point)
        return max(reached)[1] if reached else 0

    def extend(self, event: Event) -> None:
        self._awaiting_model.discard(self._latest)
        self._move_to(_after(self._latest, event))

    def _move_to(self, point: bytes) -> None:
        self._clock += 1
        self._latest, self._reached[point] = point, self._clock


def _after(point: bytes, event: Event) -> bytes:
    if isinstance(event, Called):
        content: object = (event.id, event.signature, event.declined)
    elif isinstance(event, Answered):
        content = (event.id, event.content)
    else:
        content = event
    return hashlib.sha256(point + ascii(content).encode()).digest()


@dataclass
class _Entry:
    """A call that counts, and what the log has shown of it since."""

    called: Called
    turn: int
    answered: bool
    wants_input: bool = False
    superseded: bool = False


class _Ledger:
    def __init__(self) -> None:
        self.signatures: set[str] = set()
        self._entries: list[_Entry | Unread] = []
        self._by_id: dict[str, list[_Entry]] = defaultdict(list)
        self._by_mention: dict[tuple[str, str], _Entry] = {}  # the latest with an id and a signature
        self._resumable: dict[str, list[_Entry]] = defaultdict(list)  # by signature
        self._seen: set[object] = set()
        self._turn = 0  # how many different things a person has said
        self._numbered_from_zero = False
        self._answers: list[Answered] = []

    def add(self, event: Event) -> None:
        if isinstance(event, Called):
            self._add_call(event)
        elif isinstance(event, Answered):
            self._add_answer(event)
        elif isinstance(event, Declined):
            for entry in self._by_id[event.id][-1:]:
                entry.called = replace(entry.called, declined=not entry.answered)
        elif isinstance(event, Unread):
            self._entries.append(event)
        elif isinstance(event, Said) and not event.by_agent and self._is_new(event):
            self._turn += 1

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _add_answer(self, answer: Answered) -> None:
        for entry in self._by_id[answer.id][-1:]:
            entry.answered, entry.wants_input = not answer.wants_input, answer.wants_input
            if answer.content and entry.called.declined and "denied" not in answer.content:
                entry.called = replace(entry.called, declined=False)  # it ran after all
        if not answer.wants_input and (not answer.message or self._is_new(answer)):
            self._answers.append(answer)

    def _add_call(self, called: Called) -> None:
        earlier = self._by_mention.get((called.id, called.signature))
        is_same_message = called.message and not self._is_new(
            (called.message, called.position, called.id, called.signature)
        )
        if earlier and called.id and not is_same_message and self._may_be_reused(called, earlier):
            called = replace(called, doubt=_MAY_REPEAT)
        elif earlier and (called.id or is_same_message):
            earlier.answered |= called.answered
            declined = (called.declined or earlier.called.declined) and not earlier.answered
            earlier.called = replace(earlier.called, declined=declined)
            return
        if first := self._first_attempt(called):
            first.superseded = True  # the call takes effect here, at its last attempt
        entry = _Entry(called, self._turn, called.answered)
        self._entries.append(entry)
        self._by_mention[called.id, called.signature] = entry
        self.signatures.add(called.signature)
        if called.id:
            self._by_id[called.id].append(entry)
            self._resumable[called.signature].append(entry)
            self._numbered_from_zero |= _number_in(called) in ("", "0")

    def _may_be_reused(self, called: Called, earlier: _Entry) -> bool:
        """Whether a second call with the same arguments could have been given this id."""
        is_numbered = _number_in(called) is not None
        if not is_numbered and _RANDOM_ID.search(called.id.replace(called.call.name, "")):
            return False
        before = earlier.called
        return (
            (is_numbered and (earlier.answered or self._numbered_from_zero))
            or earlier.turn != self._turn
            or before.session != called.session
            or bool(before.message and called.message and _own_id(before) != _own_id(called))
            or self._by_id[called.id][-1] is not earlier  # the id has named another call since
        )

    def _first_attempt(self, called: Called) -> _Entry | None:
        """The request for approval, or the MCP request that lacked input, which this call completes."""
        if called.approval:
            request = self._by_mention.get((called.approval, called.signature))
            return request if request and request.called.asks_approval and not request.superseded else None
        if called.resumes:
            for entry in reversed(self._resumable[called.signature]):
                # A log of requests alone does not show the server's question, but the retry does.
                unanswered = not entry.answered and not entry.called.resumes
                if not entry.superseded and (entry.wants_input or unanswered):
                    return entry
        return None

    def close(self) -> list[Called | Unread]:
        found: list[Called | Unread] = []
        for entry in self._entries:
            if isinstance(entry, Unread):
                found.append(entry)
            elif not entry.superseded:
                is_pending = entry.wants_input or entry.called.asks_approval
                found.append(replace(entry.called, doubt="it may never have run") if is_pending else entry.called)
        if self._lacks_calls([each for each in found if isinstance(each, Called)]):
            problem = "the transcript holds more tool results than calls, so calls are missing"
            found.append(Called(RecordedCall("", problem=problem)))
        return found

    def _lacks_calls(self, calls: list[Called]) -> bool:
        ids = {answer.id for answer in self._answers if answer.id}
        strays = [each for each in ids if not self._by_id[each]]
        without_id = sum(not answer.id for answer in self._answers)
        return len(strays) > sum(not each.id for each in calls) or len(ids) + without_id > len(calls)


def _number_in(called: Called) -> str | None:
    """The counter in an id that holds nothing else but the tool's name and words such as "call"."""
    found = _NUMBERED_ID.fullmatch(called.id) or _NUMBERED_ID.fullmatch(called.id.replace(called.call.name, ""))
    return found["number"] if found else None


def _own_id(called: Called) -> str:
    """The innermost of a message's ids: a log that repeats a message may give the line a new one."""
    return called.message.rpartition("/")[2]
