"""Read any number of recordings into one list of calls, each with its conversation, in the order of their times."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import chain, islice
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.sources import load, members
from policyfuzz.formats.transcripts import vocabulary as known
from policyfuzz.formats.transcripts.events import NOWHERE, Called, Found, Unread, WithoutCalls
from policyfuzz.formats.transcripts.gaps import page_problem, says_time_or_reference
from policyfuzz.formats.transcripts.order import seconds_of
from policyfuzz.formats.transcripts.reader import calls_in, calls_in_log
from policyfuzz.formats.transcripts.records import (
    MAX_BYTES,
    RecordSource,
    StreamedRecord,
    is_frame,
    plain_data,
    sources_in,
    unread_from,
)
from policyfuzz.formats.transcripts.repeats import is_random_id
from policyfuzz.formats.transcripts.traces.collection import TraceCollection, is_traced
from policyfuzz.formats.transcripts.vocabulary import first_of, role_of, with_notes

_NO_CALL = "the recordings hold no tool call; record the agent's calls and their results, not only its text"
_RECORDS_PER_REPORT = 200
_SMALL_FILE, _FEW_RECORDS = 2**20, 2000
_MESSAGE_KEYS = ("messages", "contents", "history", "chatHistory", "conversation", "input", "traj", "trajectory")
_COLLECTION_KEYS = ("conversations", "transcripts", "chats", "threads", "sessions", "runs", "results", "data", "items")
_OPENING_ROLES = known.PERSON_ROLES | known.SYSTEM_ROLES
_LOG = -1  # the number of the recording that a file's loose lines make up
_NO_ID = "\0"  # begins a name that only says where a recording is, so that it cannot equal another's id
_SEVERAL = "the record holds several lists of messages, which may be one conversation or many"


def read_transcript(source: object, tools: Collection[str]) -> list[Called | Unread]:
    """Each call of one recording once, and all that might be one, in order. `tools` holds the names to look for."""
    if holds_traces(source):
        return [each for each in read_recordings(source, tools) if not isinstance(each, WithoutCalls)]
    data, where = load(source, max_bytes=MAX_BYTES)
    if data == [] and str(where.file).lower().endswith((".jsonl", ".ndjson")):
        raise ProjectError(Diagnostic("the transcript is empty", where, "check that the recording was written"))
    return calls_in(data, where, tools)


def holds_traces(source: object) -> bool:
    """Whether this file or data is an export of spans or a guard's log, and not a transcript."""
    if not is_frame(source) and not isinstance(source, str | os.PathLike):
        first = source[0] if isinstance(source, list | tuple) and source else source
        return is_traced(first if isinstance(first, dict | list) else plain_data(first))
    if not is_frame(source) and not os.path.isfile(str(source)):
        return isinstance(source, str) and '"resourceSpans"' in source[:100]
    return any(is_traced(record.data) for each in sources_in(source) for record in islice(each.records(), 1))


def read_recordings(
    traces: object,
    meanings: Collection[str],
    progress: Callable[[int, int], object] | None = None,
    *,
    zone: tzinfo = UTC,
) -> Found:
    """Each call once, with its conversation, by time; the conversations with none; and all that was not read.

    `traces` is a file, a folder, a list of transcripts or paths, one transcript, or a frame of spans. `meanings` holds
    the names of the project's tools. `progress` is told how much is done, and of what total, in bytes or records.
    `zone` places a time that was recorded without one among those that have one.
    """
    sources = sources_in(traces)
    total, done, reported = sum(each.size for each in sources), 0, 0
    recordings: list[Found] = []
    spans = TraceCollection(meanings)
    ids: dict[str, object] = {}

    def report(part: int) -> None:
        nonlocal reported
        reported = max(reported, min(done + part, total))
        if progress:
            progress(reported, total)

    for source in sources:
        recordings += _SourceReader(source, meanings, spans, ids, report).recordings()
        done += source.size
    found = _by_time(spans.guard_log.joined(_without_copies([*spans.recordings(), *recordings])), zone)
    report(total)
    # A log of the final answers alone looks just like that of an agent that never calls anything.
    return [Unread(_NO_CALL)] if all(isinstance(each, WithoutCalls) for each in found) else _with_final_names(found)


def _with_final_names(found: Found) -> Found:
    """A recording with no id is named by its place, with a remark if that is another's id."""
    names = {each.conversation for each in found if each.conversation}
    final = {}
    for name in (each for each in names if each.startswith(_NO_ID)):
        final[name] = name.removeprefix(_NO_ID)
        while final[name] in names:
            final[name] += " (no id)"
    for index, each in enumerate(found if final else ()):
        if each.conversation in final and isinstance(each, Called):
            each.conversation = final[each.conversation]
        elif each.conversation in final:
            found[index] = replace(each, conversation=final[each.conversation])
    return found


class _SourceReader:
    """Splits one file or list into its recordings, and reads each.

    Most records that hold messages are a whole conversation, and are read at once. Those that turn out to belong
    together are read in a second pass, so that no more than the open conversations is ever held.
    """

    def __init__(
        self,
        source: RecordSource,
        tools: Collection[str],
        spans: TraceCollection,
        ids: dict[str, object],
        report: Callable[[int], None],
    ) -> None:
        self._source = replace(
            source, records=lambda: chain.from_iterable(_unpacked(each, tools) for each in source.records())
        )
        self._tools, self._spans, self._report = tools, spans, report
        self._ids = ids  # of the records in any source, each with the first that had it
        self._found: dict[int, Found] = {}  # by the number of the recording's first record
        self._members: dict[int, list[int]] = defaultdict(list)  # of each recording that may have several records
        self._by_id: dict[str, int] = {}
        self._by_history: dict[bytes, list[int]] = defaultdict(list)  # the requests that a later one may resend
        self._requests: set[int] = set()
        self._count = 0
        self._loose_name = ""  # of the conversation that calls make up when each is a record of its own
        self._held: list[StreamedRecord] = []  # of a small file, which is then not parsed twice

    def recordings(self) -> list[Found]:
        for number, record in enumerate(self._source.records()):
            if number % _RECORDS_PER_REPORT == 0:
                self._report(record.done)
            self._count += 1
            if self._source.size < _SMALL_FILE and self._source.file and number < _FEW_RECORDS:
                self._held.append(record)
            self._take(number, record)
        if not self._count:
            return [self._placed([Unread("it is empty; check that the recording was written")], None)]
        if _LOG in self._members:  # its lines may be the responses to the requests
            for first in self._requests:
                del self._found[first]
                self._members[_LOG] += self._members.pop(first)
            self._read_log(set(self._members.pop(_LOG)))
        self._read_groups({first: numbers for first, numbers in self._members.items() if numbers[1:]})
        return [self._found[first] for first in sorted(self._found)]

    def _take(self, number: int, record: StreamedRecord) -> None:
        data = record.data
        if isinstance(data, Unread):
            self._found[number] = self._placed([replace(data, line=record.line)], None)
        elif not isinstance(data, dict | list):
            self._found[number] = self._placed([Unread("a bare value is no record", line=record.line)], None)
        elif is_traced(data):
            if isinstance(data, list):
                name = self._name(number, record.line)
            else:
                name = self._loose_name = self._loose_name or _NO_ID + (self._source.name or str(number))
            self._spans.add(data, self._source.file, record.line, name)
        elif data == []:
            empty = Unread("it is empty; check that the recording was written", line=record.line)
            self._found[number] = self._placed([empty], self._name(number, record.line))
        elif isinstance(data, list):
            self._read(number, [record])
        elif messages := _messages_in(data):
            first = self._first_of_its_recording(number, members(data), messages)
            self._members[first].append(number)
            if first == number:
                self._read(number, [record])
        else:
            self._members[_LOG].append(number)

    def _first_of_its_recording(self, number: int, node: known.Fields, messages: list[Any]) -> int:
        """Records belong together if they have one id, or if one resends a request's messages and adds to them."""
        is_request = _is_request(node, messages)
        first = number
        if identifier := _id_in(node):
            first = self._by_id.setdefault(identifier, number)
        elif is_request or self._by_history:
            user = first_of(with_notes(node), *known.USER_KEYS)
            *shorter, whole = _digests(user, messages)
            if resent := next((each for each in reversed(shorter) if self._by_history.get(each)), None):
                first = self._by_history[resent].pop(0)
            if is_request:
                self._by_history[whole].append(first)
        if is_request:
            self._requests.add(first)
        return first

    def _read_groups(self, groups: dict[int, list[int]]) -> None:
        firsts = {number: first for first, numbers in groups.items() for number in numbers}
        held: dict[int, list[StreamedRecord]] = defaultdict(list)
        for number, record in self._again(firsts):
            held[first := firsts[number]].append(record)
            if number == groups[first][-1]:
                self._read(first, held.pop(first))

    def _read_log(self, numbers: set[int]) -> None:
        answered: dict[str, None] = {}

        def lines() -> Iterator[tuple[int, object, int]]:
            for number, record in self._again(numbers):
                if not answered and _is_answer(record.data):
                    answered[_id_in(record.data)] = None
                yield number, record.data, record.line

        name = _NO_ID + (self._source.name or str(min(numbers)))
        found = self._attempt(lambda: calls_in_log(lines(), Location(self._source.file), self._tools), 0)
        self._found[min(numbers)] = self._placed(found, name) or [WithoutCalls(each or name) for each in answered]

    def _again(self, numbers: Collection[int]) -> Iterator[tuple[int, StreamedRecord]]:
        left = len(numbers)
        records = self._held if len(self._held) == self._count else self._source.records()
        for number, record in enumerate(records if left else ()):
            if number in numbers and not isinstance(record.data, Unread):
                left -= 1
                yield number, record
        if left:
            self._found[self._count] = self._placed([Unread("the file changed while it was read; use a copy")], None)

    def _read(self, number: int, records: list[StreamedRecord]) -> None:
        where, line = Location(self._source.file), records[0].line
        if records[1:]:
            lines = [(index, self._without_notes(each.data), each.line) for index, each in enumerate(records)]
            found = self._attempt(lambda: calls_in_log(lines, where, self._tools), line)
        else:
            found = self._attempt(
                lambda: calls_in(self._without_notes(records[0].data), where, self._tools, line), line
            )
        # A record's own id is a better name than its place, unless another has it too.
        data = records[-1].data
        own = first_of(members(records[0].data), "id")
        is_free = own and self._ids.setdefault(own, (self._source, number)) == (self._source, number)
        name = own if is_free else self._name(number, line)
        if not _usual_messages_in(data) and _histories_in(data)[1:]:
            found.append(Unread(f"{_SEVERAL}; give a list of records, each with its 'id' and 'messages'", line=line))
        self._found[number] = self._placed(found, name)
        messages = () if found else data if isinstance(data, list) else _messages_in(data)
        if answer := next(filter(_is_answer, messages), None):
            self._found[number] = [WithoutCalls(_id_in(data) or _id_in(answer) or name)]

    def _name(self, number: int, line: int) -> str:
        return _NO_ID + self._place(number, line)

    def _place(self, number: int, line: int) -> str:
        if not self._source.name:
            return str(number)
        if number == 0 and line <= 1:
            return self._source.name if self._is_one_record() else f"{self._source.name}:1"
        # The items of an array may all be on one line.
        return f"{self._source.name}:{line}" if line > number else f"{self._source.name}[{number}]"

    def _is_one_record(self) -> bool:
        records = self._source.records()
        return next(records, None) is not None and next(records, None) is None

    def _without_notes(self, data: Any) -> Any:
        """Beside a conversation, a field such as its scores is harmless if nothing in it looks like a call."""
        if not isinstance(data, dict):
            return data
        # What says when the record was made, or that it is not whole, must still be seen.
        kept = list(data) if page_problem(data) else [key for key in data if says_time_or_reference(key)]
        return {
            key: value
            for key, value in data.items()
            if key in kept or not known.is_harmless_note(key, value, self._tools)
        }

    def _attempt(self, read: Callable[[], list[Called | Unread]], line: int) -> list[Called | Unread]:
        try:
            return read()
        except ProjectError as error:
            return [unread_from(error, line)]
        except RecursionError:
            return [Unread("the record is nested too deeply", line=line)]

    def _placed(self, found: list[Called | Unread], name: str | None) -> Found:
        named = {each.conversation for each in found if isinstance(each, Called) and each.conversation}
        own = next(iter(named)) if len(named) == 1 else name
        shown = name and name.removeprefix(_NO_ID)
        return [
            each.having(conversation=each.conversation or name, place=NOWHERE)
            if isinstance(each, Called)
            else each.within(self._source.file, each.conversation or (None if len(named) > 1 else own), shown)
            for each in found
        ]


def _unpacked(record: StreamedRecord, tools: Collection[str]) -> list[StreamedRecord]:
    """An export may put all its conversations in one object. They are records of their own."""
    data = record.data
    if not isinstance(data, dict) or len(keys := data.keys() & _COLLECTION_KEYS) != 1:
        return [record]
    [key] = keys
    items = data[key] if isinstance(data[key], list) and not (_id_in(data) or page_problem(data)) else []
    are_whole = all(_messages_in({"messages": each} if isinstance(each, list) else each) for each in items)
    # Anything else in it that could hold a call must still be read.
    rest = {name: value for name, value in data.items() if name != key and isinstance(value, dict | list)}
    if not (items and are_whole and all(known.is_harmless_note(*each, tools) for each in rest.items())):
        return [record]
    return [record._replace(data=each) for each in items]


def _id_in(record: object) -> str:
    return first_of(with_notes(members(record)), *known.CONVERSATION_KEYS)


def _role(message: object) -> str:
    return role_of(members(known.unwrapped(message))) if isinstance(message, dict) else ""


def _is_answer(message: object) -> bool:
    return _role(message) in known.AGENT_ROLES


def _messages_in(data: object) -> list[Any]:
    """The messages of a record that holds a conversation from its start, or of the request in it."""
    return _usual_messages_in(data) or next(iter(_histories_in(data)), [])


def _histories_in(data: object, depth: int = 0) -> list[list[Any]]:
    """The lists under any key that open as a conversation does, and in which the agent answers.

    One that lies deeper must end in an answer, since it may otherwise be the body of a request.
    """
    if not isinstance(data, dict) or depth > 2 or role_of(members(data)) or "uuid" in data:
        return []
    found = []
    for value in data.values():
        if not (isinstance(value, list) and value):
            found += _histories_in(value, depth + 1)
        elif _role(value[0]) in _OPENING_ROLES and any(map(_is_answer, value[-1:] if depth else value)):
            found.append(value)
    return found


def _usual_messages_in(data: object) -> list[Any]:
    if not isinstance(data, dict) or "role" in data:
        return []
    node = members(data)
    if role_of(node) or ("uuid" in node and "type" in node):
        return []
    for key in _MESSAGE_KEYS:
        if isinstance(value := node.get(key), list) and any(map(_role, value[:3])):
            return value
    return _usual_messages_in(node["request"]) if "request" in node else []


def _is_request(node: known.Fields, messages: list[Any]) -> bool:
    is_answered = role_of(members(messages[-1])) in known.AGENT_ROLES
    return bool(
        node.keys() & {"request", "response", "choices"} or (node.keys() & {"model", "modelId"} and not is_answered)
    )


def _digests(user: str, messages: list[Any]) -> list[bytes]:
    digest, digests = hashlib.sha256(ascii(user).encode()), []
    for message in messages:
        digest.update(json.dumps(message, sort_keys=True).encode())
        digests.append(digest.digest())
    return digests


def _without_copies(recordings: list[Found]) -> list[Found]:
    """Two recordings of one conversation may show the same call, which only a random id can prove."""
    counts = Counter(name for found in recordings for name in {each.conversation for each in found})
    first: dict[tuple[str | None, str, str], tuple[int, Called]] = {}

    def is_copy(each: object, number: int) -> bool:
        if not (isinstance(each, Called) and counts[each.conversation] > 1 and is_random_id(each)):
            return False
        shown_in, original = first.setdefault((each.conversation, each.id, each.signature), (number, each))
        if shown_in != number and original.result is None:
            original.result, original.declined, original.doubt = each.result, each.declined, each.doubt
        return shown_in != number

    return [[each for each in found if not is_copy(each, number)] for number, found in enumerate(recordings)]


def _by_time(recordings: Iterable[Found], zone: tzinfo) -> Found:
    """What has no time stays behind what was recorded before it."""
    found: Found = []
    keys: list[float] = []
    latest = -math.inf
    for recording in recordings:
        times = [each.time if isinstance(each, Called) else None for each in recording]
        seconds = [seconds_of(time, zone) if time else None for time in times]
        current = next((each for each in seconds if each is not None), latest)
        for each in seconds:
            current = current if each is None else each
            keys.append(current)
            latest = max(latest, current)
        found += recording
    return [found[index] for index in sorted(range(len(found)), key=keys.__getitem__)]
