"""Count each call once, however often a log mentions it.

A mention is dropped only on evidence that it repeats an earlier one. Without that it counts again, in doubt.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.transcripts.conversations import Conversations
from policyfuzz.formats.transcripts.events import Answered, Called, Declined, Errored, History, LogEvent, Said, Unread
from policyfuzz.formats.transcripts.gaps import SequenceCheck
from policyfuzz.formats.transcripts.results import RecordedResult, agreed

_RANDOM_ID = re.compile(r"(?![a-z]{8})[A-Za-z0-9]{8}|[a-z]{20}")
# Some servers number the calls of each turn afresh: 0, call_0, functions.refund:0.
_NUMBERED_ID = re.compile(r"(?:functions?|tool|call|use|id|chatcmpl|\d{0,4}[-_.:])*(?P<number>\d{0,4})", re.IGNORECASE)
_MAY_REPEAT = "it may be an earlier call that the log repeats; give each call an id of its own"


def merge_fields(fields: Iterable[Sequence[LogEvent]]) -> list[LogEvent]:
    """The events of one message's fields. A call that two fields hold is one; twice in one field, it may be two."""
    events: list[LogEvent] = []
    for field in fields:
        # The calls of earlier fields that this one has not matched yet: their indexes, by signature and id.
        unmatched: dict[str, dict[str, deque[int]]] = defaultdict(dict)
        for index, each in enumerate(events if any(isinstance(each, Called) for each in field) else []):
            if isinstance(each, Called):
                unmatched[each.signature].setdefault(each.id, deque()).append(index)
        for event in field:
            twin = _take_twin(unmatched[event.signature], event.id) if isinstance(event, Called) else None
            if twin is None:
                events.append(event)
            elif isinstance(kept := events[twin], Called) and isinstance(event, Called) and not kept.id:
                events[twin] = kept.having(id=event.id)  # results name a call by its id
    return events


def _take_twin(by_id: dict[str, deque[int]], identifier: str) -> int | None:
    """A copy with no id matches a call with any."""
    for key in (identifier, "") if identifier else ("", next(reversed(by_id), "")):
        if key in by_id:
            index = by_id[key].popleft()
            if not by_id[key]:
                del by_id[key]
            return index
    return None


def count_once(events: Iterable[LogEvent], conversations: Conversations) -> list[Called | Unread]:
    """Each call with its result. `conversations` is told of any two that show the same call."""
    ledger, threads = _Ledger(conversations), _Threads()
    for event in events:
        if isinstance(event, History) and all(isinstance(each, Called) for each in event.events):
            for each in event.events:  # calls alone are a batch, not a conversation
                ledger.add(each)
        elif isinstance(event, History):
            for each in _news(event, threads, ledger.signatures):
                ledger.add(each)
        else:
            threads.extend(event)
            ledger.add(event)
    return ledger.close()


def _news(history: History, threads: _Threads, signatures: set[str]) -> list[LogEvent]:
    """The events of a history that the log may not have shown before. `signatures` has those of the calls it has."""
    shown, is_resent = threads.resume(history)
    continued = {each.signature for each in history.events[:shown] if isinstance(each, Called)}
    news: list[LogEvent] = []
    for each in history.events[shown:]:
        if isinstance(each, Called):
            # A history that was trimmed or edited continues no thread, and yet may resend calls.
            may_repeat = not each.id and (
                is_resent or (each.signature in signatures and each.signature not in continued)
            )
            doubt = _MAY_REPEAT if may_repeat else each.doubt
            news.append(each.having(resent=is_resent, doubt=doubt) if is_resent or may_repeat else each)
        elif not is_resent or (isinstance(each, Answered) and each.id):
            news.append(each)
    return news


class _Threads:
    """The points that conversations have reached, each as a digest of all that led there."""

    def __init__(self) -> None:
        self._reached: dict[int, int] = {}  # and when
        self._sent: dict[int, tuple[object, ...]] = {}  # whole histories, with what tells their requests apart
        self._latest = 0
        self._clock = 0

    def resume(self, history: History) -> tuple[int, bool]:
        """How many of the history's first events the log has shown before, and whether it may repeat the rest too."""
        place = history.place
        point = hash((place.session, place.conversation, place.user))
        points = []
        for event in history.events:
            point = _after(point, event)
            points.append(point)
        # The very same history may be a retry or a second run. Only the same request id shows it to be a retry.
        is_resent = point in self._sent
        is_retry = bool(place.request) and self._sent.get(point) == place.run
        candidates = points if is_retry else points[:-1]
        # The latest point, not the furthest: a conversation that starts again makes its calls again.
        reached = [(self._reached[each], count) for count, each in enumerate(candidates, 1) if each in self._reached]
        self._move_to(point)
        self._sent[point] = place.run
        return max(reached)[1] if reached else 0, is_resent

    def extend(self, event: LogEvent) -> None:
        self._move_to(_after(self._latest, event))

    def _move_to(self, point: int) -> None:
        self._clock += 1
        self._latest, self._reached[point] = point, self._clock


def _after(point: int, event: LogEvent) -> int:
    if isinstance(event, Called):
        return hash((point, event.id, event.signature, event.declined))
    if isinstance(event, Answered):
        return hash((point, event.id, event.content))
    return hash((point, event if isinstance(event, Said) else ascii(event)))


@dataclass(slots=True)
class _CountedCall:
    """A call that counts, and what the log has shown of it since."""

    called: Called
    turn: int
    answered: bool
    wants_input: bool = False
    superseded: bool = False

    def note(self, result: RecordedResult) -> None:
        result = agreed(self.called.result, result)
        self.called.result = result
        self.called.declined |= result.is_refusal


class _CallRound:
    """Calls that were made together, and the results after them that have no ids, and so go by their order."""

    def __init__(self) -> None:
        self.calls: list[_CountedCall] = []
        self.answers: list[Answered] = []

    def pair_up(self) -> None:
        """Only where the numbers agree. If one result is missing, nothing shows whose it is."""
        by_tool = all(each.tool for each in self.answers)
        waiting: dict[str, list[_CountedCall]] = defaultdict(list)
        results: dict[str, list[RecordedResult]] = defaultdict(list)
        for entry in (each for each in self.calls if each.called.result is None):
            waiting[entry.called.call.name if by_tool else ""].append(entry)
        for answer in self.answers:
            results[answer.tool if by_tool else ""].append(answer.result)
        for tool, listed in results.items():
            for entry, result in zip(waiting[tool], listed, strict=True) if len(waiting[tool]) == len(listed) else ():
                entry.note(result)
        self.calls, self.answers = [], []


class _Ledger:
    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._rounds: dict[str, _CallRound] = defaultdict(_CallRound)  # by conversation
        self._latest: dict[tuple[str, str], _CountedCall] = {}  # by id and conversation
        self.signatures: set[str] = set()
        self._entries: list[_CountedCall | Unread] = []
        self._by_id: dict[str, list[_CountedCall]] = defaultdict(list)
        self._by_mention: dict[tuple[str, str], _CountedCall] = {}  # the latest with an id and a signature
        self._resumable: dict[str, list[_CountedCall]] = defaultdict(list)  # by signature
        self._seen: set[object] = set()
        self._turn = 0  # how many different things a person has said
        self._numbered_from_zero = False
        self._has_repeated = False  # the log has shown a call twice, or what a person first said
        self._opening: Said | None = None
        self._answer_ids: list[str] = []
        self._sequence = SequenceCheck()

    def add(self, event: LogEvent) -> None:
        if isinstance(event, Called):
            self._add_call(event)
            return
        if not isinstance(event, Answered):
            self._sequence.note(event)
        if isinstance(event, Answered):
            self._add_answer(event)
        elif isinstance(event, Errored):
            # Ids start again with each connection, so a call that has its result is not the one meant.
            if (entry := self._call_of(event)) and entry.called.result is None:
                entry.note(RecordedResult(is_error=True))
        elif isinstance(event, Declined):
            for entry in self._by_id[event.id][-1:]:
                entry.called = entry.called.having(declined=not entry.answered)
        elif isinstance(event, Unread):
            self._entries.append(event)
        elif isinstance(event, Said) and not event.by_agent:
            self._has_repeated |= event == self._opening
            self._opening = self._opening or event
            self._turn += self._is_new(event)

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _add_answer(self, answer: Answered) -> None:
        for entry in self._by_id[answer.id][-1:]:
            entry.answered, entry.wants_input = not answer.wants_input, answer.wants_input
            if answer.content and entry.called.declined and "denied" not in answer.content:
                entry.called = entry.called.having(declined=False)  # it ran after all
        if not answer.wants_input and (not answer.message or self._is_new(answer)):
            self._answer_ids.append(answer.id)
            self._sequence.note(answer)
            if not answer.id:
                self._rounds[answer.conversation].answers.append(answer)
        if not answer.wants_input and (answered := self._call_of(answer)):
            answered.note(answer.result)

    def _call_of(self, answer: Answered | Errored) -> _CountedCall | None:
        """Conversations may use the same ids, so a result that names none goes only to a call that has no rival."""
        if own := self._latest.get((answer.id, answer.conversation)):
            return own
        entries = self._by_id[answer.id]
        if not entries or (entries[1:] and entries[-2].called.result is None):
            return None
        return entries[-1]

    def _add_call(self, called: Called) -> None:
        earlier = self._by_mention.get((called.id, called.signature))
        message = called.place.message
        # A short id, such as "m1", names one message only within one run.
        is_unique = message and _RANDOM_ID.search(message.rpartition("/")[2].rpartition("@")[0])
        key = (message, called.position, called.id, called.signature)
        looks_the_same = bool(message) and not self._is_new(key)
        is_same_run = bool(message) and not self._is_new((key, called.place.run)) and not called.resent
        is_same_message = looks_the_same and (is_unique or is_same_run)
        if earlier and not is_same_message and self._is_made_again(called, earlier):
            earlier = None
        if earlier and not is_same_message and (self._may_be_reused(called, earlier) if called.id else looks_the_same):
            called = called.having(doubt=_MAY_REPEAT)
        elif earlier and (called.id or is_same_message):
            self._has_repeated = True
            earlier.answered |= called.answered
            declined = (called.declined or earlier.called.declined) and not earlier.answered
            earlier.called = earlier.called.having(declined=declined)
            if called.result:
                earlier.note(called.result)
            self._conversations.join(called.place.conversation, earlier.called.place.conversation)
            return
        if first := self._first_attempt(called):
            first.superseded = True  # the call takes effect here, at its last attempt
        entry = _CountedCall(called, self._turn, called.answered)
        self._entries.append(entry)
        if (current := self._rounds[called.place.conversation]).answers:
            current.pair_up()
        current.calls.append(entry)
        self._sequence.note(called)
        self._by_mention[called.id, called.signature] = entry
        self.signatures.add(called.signature)
        if called.id:
            self._by_id[called.id].append(entry)
            self._latest[called.id, called.place.conversation] = entry
            self._resumable[called.signature].append(entry)
            self._numbered_from_zero = self._numbered_from_zero or _number_in(called) in ("", "0")

    def _is_made_again(self, called: Called, earlier: _CountedCall) -> bool:
        """Whether one list of messages has the call, its result, another call, and then the call in a new message.

        Some providers give even a long id twice. A log that only repeats itself starts again with what it said first.
        """
        before, now = earlier.called.place, called.place
        if not (earlier.answered and now.role and is_random_id(called)) or before.message or now.message:
            return False
        is_same_list = before.path.rpartition("[")[0] == now.path.rpartition("[")[0] and before.run == now.run
        return is_same_list and not self._has_repeated and self._entries[-1] is not earlier

    def _may_be_reused(self, called: Called, earlier: _CountedCall) -> bool:
        """Whether a second call with the same arguments could have been given this id."""
        if is_random_id(called):
            return False
        is_numbered = _number_in(called) is not None
        before = earlier.called
        return (
            (is_numbered and (earlier.answered or self._numbered_from_zero))
            or earlier.turn != self._turn
            or called.resent
            or before.place.run != called.place.run
            or bool(before.place.message and called.place.message and _own_id(before) != _own_id(called))
            or self._by_id[called.id][-1] is not earlier  # the id has named another call since
        )

    def _first_attempt(self, called: Called) -> _CountedCall | None:
        """The request for approval, or the MCP request that lacked input, which this call completes."""
        if called.approval:
            request = self._by_mention.get((called.approval, called.signature))
            return request if request and request.called.asks_approval and not request.superseded else None
        if called.resumes:
            waiting = self._resumable[called.signature]
            while waiting:
                entry = waiting.pop()
                # A log of requests alone does not show the server's question, but the retry does.
                unanswered = not entry.answered and not entry.called.resumes
                if not entry.superseded and (entry.wants_input or unanswered):
                    return entry
        return None

    def close(self) -> list[Called | Unread]:
        for current in self._rounds.values():
            current.pair_up()
        found: list[Called | Unread] = []
        for entry in self._entries:
            if isinstance(entry, Unread):
                found.append(entry)
            elif not entry.superseded:
                is_pending = entry.wants_input or entry.called.asks_approval
                found.append(entry.called.having(doubt="it may never have run") if is_pending else entry.called)
        if self._lacks_calls([each for each in found if isinstance(each, Called)]):
            problem = "the transcript holds more tool results than calls, so calls are missing; add them"
            found.append(Called(RecordedCall("", problem=problem)))
        return [*found, *self._sequence.problems()]

    def _lacks_calls(self, calls: list[Called]) -> bool:
        ids = set(self._answer_ids) - {""}
        strays = [each for each in ids if not self._by_id[each]]
        without_id = self._answer_ids.count("")
        return len(strays) > sum(not each.id for each in calls) or len(ids) + without_id > len(calls)


def is_random_id(called: Called) -> bool:
    """Whether the call's id is one that no other call would be given."""
    return _number_in(called) is None and bool(_RANDOM_ID.search(called.id.replace(called.call.name, "")))


def _number_in(called: Called) -> str | None:
    """The counter in an id that holds nothing else but the tool's name and words such as "call"."""
    found = _NUMBERED_ID.fullmatch(called.id) or _NUMBERED_ID.fullmatch(called.id.replace(called.call.name, ""))
    return found["number"] if found else None


def _own_id(called: Called) -> str:
    """The innermost of a message's ids: a log that repeats a message may give the line a new one."""
    return called.place.message.rpartition("/")[2]
