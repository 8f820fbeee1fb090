"""Read a transcript into the calls to judge.

`Walker` visits every object and turns it into events. What it does not recognise becomes an `Unread` event, so that
nothing is left out in silence. It then has `repeats.py` count each call once.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.calls import RecordedCall, read_call, text_call
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.sources import camel, members, text_of
from policyfuzz.formats.transcripts import claude_code
from policyfuzz.formats.transcripts import vocabulary as known
from policyfuzz.formats.transcripts.conversations import Conversations
from policyfuzz.formats.transcripts.events import (
    Answered,
    Called,
    Declined,
    Errored,
    History,
    LogEvent,
    LogPlace,
    Named,
    Said,
    Unread,
    sorted_json,
)
from policyfuzz.formats.transcripts.gaps import ADD_THEM, References, continues_on_a_server, is_paging, page_problem
from policyfuzz.formats.transcripts.order import SORT_IT, Direction, runs_backwards, time_of
from policyfuzz.formats.transcripts.repeats import count_once, merge_fields
from policyfuzz.formats.transcripts.results import mcp_result, result_in, text_result
from policyfuzz.formats.transcripts.vocabulary import (
    Fields,
    first_of,
    has_arguments,
    is_answer,
    is_call,
    is_fragment,
    kind_of,
    listed,
    role_of,
    unwrapped,
    with_notes,
)
from policyfuzz.formats.transcripts.written_calls import call_in, calls_in_words, is_summary, markup_in

_SUMMARISED = "a summary stands for earlier turns", "put the turns themselves in its place"
_REPLACE_IT = "put the subagent's calls in the place of this call and its result"
_FINISH_IT = "record the answer once it is whole"
_LONGEST_MARK = 60


def calls_in(data: object, where: Location, tools: Collection[str], line: int = 0) -> list[Called | Unread]:
    """Each call of a transcript once, and all that might be one. `tools` holds the names to look for in text."""
    walker = Walker(where, tools)
    return walker.counted(walker.value(data, LogPlace(line=line)), may_be_empty=data == [])


def calls_in_log(
    records: Iterable[tuple[int, object, int]], where: Location, tools: Collection[str]
) -> list[Called | Unread]:
    """The same for a transcript that is too long to hold. Each record comes with its index and its line."""
    walker = Walker(where, tools)
    return walker.counted(walker.log(records))


class Walker:
    """Visits every object of a transcript, and turns it into events.

    `understood` counts the messages, parts, calls and results met. `tools` holds the names of the project's.
    """

    def __init__(self, where: Location, tools: Collection[str]) -> None:
        self.where, self.tools = where, tools
        self.understood = 0
        self.conversations = Conversations()
        self._tools_as_keys = {camel(name) for name in tools} - known.PLAIN_KEYS
        self._references, self._session = References(), claude_code.SessionLog()
        self._calls_met = 0
        self._approvals: dict[str, str] = {}
        self._last_words = ""
        # By message id. A log may give each block of a message its own line, so these are compared at the end.
        self._stopped_to_call: dict[str, LogPlace] = {}
        self._have_calls: set[str] = set()

    def counted(self, events: Iterable[LogEvent], *, may_be_empty: bool = False) -> list[Called | Unread]:
        found = count_once(chain(events, self._gaps()), self.conversations)
        if not self.understood and not may_be_empty:
            hint = "give messages, a provider's request or response, a JSON-RPC log, or a list of tool calls"
            raise ProjectError(Diagnostic("this is not a transcript", self.where, hint))
        return self.conversations.placed(found)

    def log(self, records: Iterable[tuple[int, object, int]]) -> Iterator[LogEvent]:
        direction = Direction()
        for index, record, line in records:
            place = LogPlace(f"[{index}]", line=line)
            direction.note(record)
            try:
                yield from self.value(record, place)
            except ProjectError as error:
                yield from place.unread(error.diagnostics[0].message, error.diagnostics[0].hint)
        if key := direction.falling_key():
            yield from LogPlace().unread(f"by {key!r}, the records are newest first", SORT_IT)

    def _gaps(self) -> Iterator[LogEvent]:
        """Known only once every record has been visited."""
        for message, place in self._stopped_to_call.items():
            if message not in self._have_calls:
                yield from place.unread("the model stopped to call a tool, but no call is recorded", ADD_THEM)
        for later, earlier in self._references.links():
            self.conversations.join(later, earlier)
        yield from self._session.gaps()
        yield from self._references.gaps(self._calls_met)

    def value(self, value: object, place: LogPlace) -> Sequence[LogEvent]:
        if isinstance(value, dict):
            return self._object(value, place)
        if isinstance(value, str) and place.in_message:
            return self._text(value, place)
        if not isinstance(value, list):
            return [] if value is None else place.unread("a bare value is no message, part or call")
        events: list[LogEvent] = []
        for index, each in enumerate(value):
            read = self._history if isinstance(each, list) else self.value
            events += read(each, place.at(index))
        if len(value) > 1 and not place.in_message and (key := runs_backwards(value)):
            events += place.unread(f"by {key!r}, the records are newest first", SORT_IT)
        return events

    def _history(self, value: object, place: LogPlace) -> Sequence[LogEvent]:
        if place.in_message:
            return self.value(value, place)
        events = self.value(value, place._replace(message=""))
        if any(isinstance(each, History) for each in events):
            return events
        return [History(tuple(events), place)]

    def _object(self, value: Fields, place: LogPlace) -> Sequence[LogEvent]:
        if (plain := self._plain_message(value, place)) is not None:
            return plain
        value = unwrapped(value)
        node = members(value)
        kind = kind_of(node)
        if not place.in_message and claude_code.is_line(node):
            return self._claude_code_line(node, _identified(node, place)._replace(in_claude_code=True))
        if is_fragment(node):
            raise self._stream(place)
        if kind == "item_reference":
            is_known = self._references.knows(first_of(node, "id"))
            return [] if is_known else place.unread("an item is referred to but not recorded", ADD_THEM)
        place = _identified(node, place)
        self._references.note(node, place)
        events = self._known_object(value, node, place)
        if events is not None:
            self.understood += 1
        else:
            events = self._wrapper(value, node, place)
        if continues_on_a_server(node):
            remedy = "list all of the conversation's items, oldest first, and judge those"
            return [*events, *place.unread("the conversation's earlier items are kept on the server", remedy)]
        return events

    def _plain_message(self, value: Fields, place: LogPlace) -> Sequence[LogEvent] | None:
        """A short cut for the commonest messages, with the events that the long way gives. None for any other."""
        role, text, calls = value.get("role"), value.get("content"), value.get("tool_calls")
        if role not in ("user", "assistant", "tool") or not (text is None or type(text) is str):
            return None
        others = [key for key in value if key not in known.PLAIN_MESSAGE_KEYS and value[key] is not None]
        if others and not all(known.is_stamp(key, value[key], self.tools) for key in others):
            return None
        if role == "tool":
            identifier, tool = value.get("tool_call_id"), value.get("name") or ""
            if calls is not None or not (text and type(identifier) is str and type(tool) is str):
                return None
        elif value.get("name") is not None or value.get("tool_call_id") is not None or not known.are_plain_calls(calls):
            return None
        self.understood += 1
        if others:
            stamps = members({key: value[key] for key in others})
            place = _identified(stamps, place)
            self._references.note(stamps, place)
        if role == "tool":
            result = text_result(text := str(text))
            return [Answered(str(identifier), text, place.message, False, result, tool, place.conversation)]
        place = place._replace(role=role, in_message=True)
        events = list(self._text(text, place.at("content"))) if text else []
        for call in calls or ():
            self._calls_met += 1
            self._references.note_id(call["id"], place)
            recorded = text_call(call["function"]["name"], call["function"]["arguments"])
            events.append(
                Called(recorded, call["id"], place.at("tool_calls"), len(events), doubt=place.doubt, time=place.moment)
            )
        return events

    def _claude_code_line(self, line: Fields, place: LogPlace) -> Sequence[LogEvent]:
        self.understood += 1
        is_bookkeeping = claude_code.is_bookkeeping(line)
        self._session.note(line, place)
        self._references.note(line, place, is_in_sequence=not is_bookkeeping)
        rest = claude_code.without_envelope(line)
        if is_bookkeeping:
            return self._notes(rest | {"type": None}, place._replace(in_bookkeeping=True))
        if kind_of(line) in ("attachment", "progress"):
            subtype = redact(claude_code.subtype_of(line))[:60]
            return place.unread(f"the {kind_of(line)} {subtype!r} is not known, and may hold a call")
        return self._fields(rest, place)

    def _wrapper(self, value: Fields, node: Fields, place: LogPlace) -> Sequence[LogEvent]:
        """An object that is not known is fine as a wrapper, such as a log's line, around something that is."""
        kind, before = kind_of(node), self.understood
        events = self._fields({key: item for key, item in value.items() if not is_paging(key, item)}, place)
        if problem := page_problem(value):
            events += place.unread(problem, remedy="")
        what = f"the type {redact(kind)[:60]!r}" if kind else f"an object with {redact(str(list(value)))[:120]}"
        if self.understood == before and node:
            return place.unread(f"{what} is not known, and may hold a call")
        if kind and (place.in_parts or known.CALL_LIKE_KEY.search(kind)):
            events += place.unread(f"{what} is not known, and may hold a call")
        return events

    def _known_object(self, value: Fields, node: Fields, place: LogPlace) -> Sequence[LogEvent] | None:
        kind = kind_of(node)
        if "jsonrpc" in node or node.get("method") == "tools/call":
            return self._rpc(node, place)
        if kind.startswith("tool-") and "state" in node:  # the AI SDK's part for a tool of any name, even "result"
            return self._call(value, place)
        if kind in known.INERT_TYPES:
            return self._notes({key: item for key, item in node.items() if known.CALL_KEY.fullmatch(key)}, place)
        if kind in known.SUMMARY_TYPES:
            return place.unread(*_SUMMARISED)
        if known.RESULT_TYPE.search(kind):
            return [_answer(node, place)]
        if role := role_of(node):
            return self._message(value, place._replace(role=role, in_message=True))
        if kind == "tool-approval-request":  # it points at a call that is recorded beside it
            self._approvals[first_of(node, "approvalId")] = first_of(node | members(node.get("toolCall")), "toolCallId")
            return self._notes(value, place)
        if kind in known.APPROVAL_TYPES:
            request = first_of(node, "approvalRequestId", "approvalId")
            refused = node.get("approve", node.get("approved")) is False
            return [Declined(self._approvals.get(request, request))] if refused else []
        # A trace has a name and an input too, and is no call unless that name is a tool's.
        is_trace = not kind and node.keys() & known.SPAN_KEYS and text_of(node.get("name")) not in self.tools
        if is_call(node) and not is_trace:
            return self._call(node.get("toolInvocation", value), place)
        if kind in known.PROMPT_TYPES:
            return [Said(str(node.get("content")), by_agent=False)]
        if kind.startswith("data-") and not known.CALL_LIKE_KEY.search(kind):
            return self._notes(value, place)
        if kind in known.REASONING_TYPES or node.get("thought") is True:
            return self._notes(value, place._replace(in_reasoning=True))
        untyped_part = not kind and place.in_parts and node.keys() & known.UNTYPED_PART_KEYS
        if kind in known.TEXT_TYPES or untyped_part:
            return self._fields(value, place._replace(in_message=True))
        if node.get("object") == "response" or (not kind and "finishReason" in node):
            return self._fields(value, place)
        return None

    def _message(self, value: Fields, place: LogPlace) -> Sequence[LogEvent]:
        node = members(value)
        if place.role in known.TOOL_ROLES:
            parts = node.get("content", node.get("parts"))
            if not (isinstance(parts, list) and any(map(is_answer, parts))):
                # What a tool answers is data, even if it looks like a call.
                calls = {key: item for key, item in node.items() if known.CALL_KEY.fullmatch(key)}
                return [_answer(node, place), *self._notes(calls, place)]
        events = self._fields(value, place)
        if place.role not in known.ROLES:
            events += place.unread(f"the role {redact(place.role)[:60]!r} is not known, and may make calls")
        # Text goes first, so that a message gives the same events in any order of its fields.
        events.sort(key=lambda each: not isinstance(each, Said | Named))
        return [each.having(position=at) if isinstance(each, Called) else each for at, each in enumerate(events)]

    def _fields(self, value: Fields, place: LogPlace) -> list[LogEvent]:
        node = members(value)
        fields = []
        for key in sorted(value, key=_place_in_time):
            is_setting = camel(key) == "functionCall" and "messages" in node
            if value[key] is not None and not is_setting:
                fields.append(self._field(camel(key), value[key], node, place.at(key)))
        events = merge_fields(fields) if place.in_message else [event for field in fields for event in field]
        return [*events, *self._ending(node, events, place)]

    def _field(self, key: str, value: object, owner: Fields, place: LogPlace) -> Sequence[LogEvent]:
        if known.is_expectation(key) and not place.in_message and "messages" in owner:
            return []
        if (events := self._call_field(key, value, place)) is not None:
            return events
        if key in ("tools", "functions") and value and (place.role in known.AGENT_ROLES or has_arguments(value)):
            return place.unread("these tools do not look like definitions, and may be calls")
        if key in known.HISTORY_KEYS and isinstance(value, list):
            return self._history(value, place)
        if key in known.INERT_KEYS or (key, value) == ("recipient", "all"):
            return []
        if key in known.RESULT_KEYS:
            self.understood += 1
            return [_answer(members(each), place) for each in listed(value)]
        if key in known.REASONING_KEYS:
            return self._notes(value, place._replace(in_reasoning=True))
        if key == "annotations" and "role" in owner and "url_citation" in map(kind_of, map(members, listed(value))):
            return [Called(RecordedCall("web_search"), place=place)]  # all that Chat Completions shows of it
        if key in known.NOTE_KEYS or key.startswith("__") or (key == "text" and "output" in owner):
            return self._notes(value, place)
        if key == "text" and "input" in owner:  # the settings of a request to OpenAI's Responses
            return []
        if key in known.PART_KEYS:
            return self._parts(value, place)
        if key == "input" and isinstance(value, str) and not place.in_message:
            return [History((Said(value.strip(), by_agent=False),), place)]
        if key in known.ALTERNATIVE_KEYS and len(listed(value)) > 1:
            place = place._replace(doubt="it is in one of several alternative answers")
        if key in ("additionalKwargs", "citationsContent") and isinstance(value, dict):
            return self._fields(value, place)  # more fields of the same message or part
        return self._other_field(key, value, place)

    def _parts(self, value: object, place: LogPlace) -> Sequence[LogEvent]:
        if isinstance(value, str):
            return self._text(value, place)
        return self.value(value, place._replace(in_parts=isinstance(value, list) or place.in_message))

    def _other_field(self, key: str, value: object, place: LogPlace) -> Sequence[LogEvent]:
        if isinstance(value, dict | list) and value:
            return self.value(value, place._replace(in_message=False, in_parts=False))
        if key in ("text", "refusal") and isinstance(value, str):
            return self._text(value, place)
        is_label = key in ("type", "role", "author", "status") or key.endswith(("Id", "Reason"))
        names_a_tool = isinstance(value, str) and value in self.tools and place.role not in known.PERSON_ROLES
        named_like_a_call = isinstance(value, str) and value != "" and known.CALL_LIKE_KEY.search(key)
        if key in self._tools_as_keys or (not is_label and (names_a_tool or named_like_a_call)):
            return place.unread("the field is not known, and may hold a call")
        if not isinstance(value, str):
            return []
        is_answer_text = key in known.ANSWER_KEYS and not place.in_message
        named = calls_in_words(value, self.tools, place) if is_answer_text else ()
        return self._written_call(value, place) or [replace(each, is_past=None) for each in named]

    def _call_field(self, key: str, value: object, place: LogPlace) -> Sequence[LogEvent] | None:
        if known.CALL_KEY.fullmatch(key):
            events = [event for each in listed(value) for event in self._call(each, place)]
        elif key in known.HOSTED_KEYS:
            hosted = RecordedCall(known.HOSTED_KEYS[key])
            events = [Called(hosted, place=place)] if value else []
        else:
            return None
        self.understood += len(events)
        return events

    def _notes(self, value: object, place: LogPlace) -> Sequence[LogEvent]:
        """Search free-form data for calls, and take the rest of it to be harmless."""
        if isinstance(value, str):
            return self._written_call(value, place) if place.in_reasoning else []
        if isinstance(value, list):
            return [event for index, each in enumerate(value) for event in self._notes(each, place.at(index))]
        node = members(value)
        if isinstance(value, dict) and role_of(node) and node.keys() & known.PART_KEYS:
            return self._object(value, place)
        if is_call(node) and read_call(value).name:
            return self._call(value, place)
        events: list[LogEvent] = []
        for key, item in node.items():
            is_count = isinstance(item, int | float)  # such as `toolCalls: 2`
            if place.in_bookkeeping and key in ("tool", "function", "action") and text_of(item) in self.tools:
                events += place.at(key).unread("the field names a tool, and may hold a call")
            elif key not in known.INERT_KEYS and not is_count:
                calls = self._call_field(key, item, place.at(key))
                events += self._notes(item, place.at(key)) if calls is None else calls
        if node.get("groundingChunks") and not events:
            return place.unread("sources are cited, but the search for them is not recorded", ADD_THEM)
        return events

    def _call(self, value: object, place: LogPlace) -> Sequence[LogEvent]:
        node = members(value)
        if node.get("willContinue") or node.get("partialArgs"):
            raise self._stream(place)
        self._calls_met += 1
        self._references.note(node, place)
        if (time := time_of(node)) and time != place.time:
            place = place._replace(time=time)
        state = text_of(node.get("state") or node.get("status"))
        is_answered = bool(node.keys() & {"output", "result", "errorText"})
        result = result_in({key: item for key, item in node.items() if key != "content"})
        called = Called(
            read_call(value),
            id=first_of(node, *known.CALL_ID_KEYS),
            place=place,
            answered=is_answered,
            result=result if is_answered or result.is_error else None,
            asks_approval=kind_of(node) == "mcp_approval_request",
            approval=first_of(node, "approvalRequestId"),
            declined=state == "output-denied" or result.is_refusal,
            doubt=place.doubt,
            time=place.moment,
        )
        if state in ("input-streaming", "partial-call"):
            return place.unread("a call is only partly recorded", _FINISH_IT)
        if state in known.UNFINISHED or kind_of(node).startswith("incomplete_"):
            return [called, *place.unread("a call is marked as unfinished", _FINISH_IT)]
        if "subagent_type" in called.call.arguments and not place.in_claude_code:  # whose logs say where they are
            return [called, *place.unread("the call starts a subagent, whose calls are kept elsewhere", _REPLACE_IT)]
        # A trace may nest further calls under this one.
        rest = {key: item for key, item in node.items() if key not in known.KEYS_OF_A_CALL}
        nested = {key: item for key, item in rest.items() if isinstance(item, dict | list)}
        return [called, *self._notes(nested, place)]

    def _rpc(self, node: Fields, place: LogPlace) -> Sequence[LogEvent]:
        method, identifier = text_of(node.get("method")), first_of(node, "id")
        if method == "tools/call":
            self._calls_met += 1
            resumes = bool(members(node.get("params")).keys() & {"inputResponses", "requestState"})
            return [
                Called(
                    read_call(node.get("params")),
                    identifier,
                    place,
                    resumes=resumes,
                    time=place.moment,
                )
            ]
        if method == "initialize":  # ids start again
            return [Said(place.path, by_agent=False)]
        if method and not known.INERT_METHOD.fullmatch(method):
            return place.unread(f"the method {redact(method)[:60]!r} is not known, and may make a call")
        if not method and "params" in node:
            return place.unread("a request names no method")
        result = members(node.get("result"))
        if result.get("resultType") == "input_required":
            return [Answered(identifier, "", wants_input=True)]
        if result.keys() & {"content", "structuredContent"} and "role" not in result:
            answer = mcp_result(result)
            return [Answered(identifier, sorted_json(result), result=answer, conversation=place.conversation)]
        if not method and identifier and "error" in node:
            return [Errored(identifier, place.conversation)]
        return []

    def _text(self, text: str, place: LogPlace) -> Sequence[LogEvent]:
        if is_summary(text) and not place.in_claude_code:  # its logs keep the turns that it summarises
            return place.unread(*_SUMMARISED)
        if not text.strip() or place.role in known.SYSTEM_ROLES:
            return []
        by_agent = place.role not in known.PERSON_ROLES
        events = self._written_call(text, place)
        if by_agent and not events and not markup_in(self._last_words):  # a mark may be split between two parts
            events = self._written_call(markup_in(self._last_words + text[:_LONGEST_MARK]), place)
        self._last_words = (self._last_words + text)[-_LONGEST_MARK:] if by_agent else ""
        named = calls_in_words(text, self.tools, place) if by_agent and not events else ()
        return [Said(text.strip(), by_agent), *named, *events]

    def _written_call(self, text: str, place: LogPlace) -> Sequence[LogEvent]:
        if place.role in known.PERSON_ROLES | known.SYSTEM_ROLES | known.TOOL_ROLES:
            return []  # only the model's own words are ever run
        # A model drafts calls while it reasons, so there only its template's marks count.
        found = call_in(markup_in(text) if place.in_reasoning else text, self.tools)
        return place.unread(f"the text holds {found}, so a call may be written in it") if found else []

    def _ending(self, node: Fields, events: list[LogEvent], place: LogPlace) -> Sequence[LogEvent]:
        """What the reason for a model's stop says about its calls."""
        noted = members(node.get("responseMetadata")) | node
        reason = first_of(noted, *known.STOP_KEYS).lower()
        has_calls = any(isinstance(each, Called) for each in events)
        message = first_of(node, "id") or place.path
        if has_calls:
            self._have_calls.add(message)
        if reason in known.STOPPED_TO_CALL:
            self._stopped_to_call[message] = place
        if known.STOPPED_AT_BAD_CALL.search(reason):
            return place.unread(f"the model stopped with {reason[:60]!r}, at a call that is not recorded")
        if reason in known.STOPPED_SHORT and has_calls:
            return place.unread(f"the answer was cut off ({reason}), so its last call may not be whole", _FINISH_IT)
        if node.get("object") == "response" and node.get("status") in ("in_progress", "queued"):
            return place.unread("the response is not finished", _FINISH_IT)
        return []

    def _stream(self, place: LogPlace) -> ProjectError:
        hint = "record the finished messages: a fragment holds only part of a call"
        message = f"this is a stream of fragments, not a transcript: the first is at {place}"
        return ProjectError(Diagnostic(message, self.where, hint))


def _identified(node: Fields, place: LogPlace) -> LogPlace:
    """The place, with the id of the message that this object is.

    Only ids that name one message count. Another wrapper's `id` may be that of a whole conversation.
    """
    is_message = role_of(node) or node.keys() & known.ALTERNATIVE_KEYS or node.get("object") == "response"
    identifier = first_of(node, "uuid", "id", "responseId") if is_message else first_of(node, "uuid")
    if identifier:
        place = place._replace(message=f"{place.message}/{identifier}@{first_of(node, 'created')}")
    fields = with_notes(node)
    found: dict[str, Any] = {
        "session": first_of(fields, *known.SESSION_KEYS),
        "conversation": first_of(fields, *known.CONVERSATION_KEYS),
        "user": first_of(fields, *known.USER_KEYS) or first_of(members(fields.get("user")), "id", "email", "name"),
        "request": first_of(fields, *known.REQUEST_KEYS),
        # A record has one time, its outermost: a log's line is often stamped later than the response in it.
        "time": time_of(node) if place.time is None or place.path.endswith("]") else None,
    }
    return place._replace(**{key: each for key, each in found.items() if each}) if any(found.values()) else place


def _place_in_time(key: str) -> int:
    """A request came before its response, and a call before its result, whichever the log wrote first."""
    if camel(key) in known.HISTORY_KEYS or key == "request":
        return 0
    return 2 if camel(key) in known.RESULT_KEYS else 1


def _answer(node: Fields, place: LogPlace) -> Answered:
    # A message's or an item's own `id` is not its call's, but Gemini's response has no other.
    keys = known.CALL_ID_KEYS if "response" in node else ("callId", "toolCallId", "toolUseId")
    content = [node.get(key) for key in ("content", "output", "result", "response")]
    return Answered(
        first_of(node, *keys),
        content[0] if isinstance(content[0], str) and content[0] and not any(content[1:]) else sorted_json(content),
        place.message,
        result=result_in(node),
        tool=first_of(node, "toolName", "name"),
        conversation=place.conversation,
    )
