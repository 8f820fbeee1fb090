"""What a span shows of tool calls, whatever its format."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.calls import HIDDEN, NOT_RECORDED, UNNAMED, RecordedCall, read_call, text_call
from policyfuzz.formats.tools.sources import parse_json
from policyfuzz.formats.transcripts.events import sorted_json
from policyfuzz.formats.transcripts.order import moment_of
from policyfuzz.formats.transcripts.results import RecordedResult, result_in, text_result

_NOT_FINITE = re.compile(r"NaN|Infinity|nan\b|inf\b|[eE]\+?\d{3}")
_THREAD_KEYS = ("thread_id", "conversation_id", "session_id", "langfuse_session_id")
# What SDKs and collectors put in the place of a value. The words are searched for first, since that is far quicker.
_MASK_WORDS = ("redact", "mask", "scrub", "truncat", "filtered", "hidden", "omitted", "***")
_MASK = re.compile(
    r"__redacted__|[<\[(](?:\w{1,20}[ _-]){0,2}(?:redacted|masked|scrubbed|truncated|filtered|hidden|omitted)(?![a-z])"
    r'|(?:^|")(?:redacted|\*{3,40})(?:"|$)|(?:\.\.\.|\u2026) ?truncated'
)


@dataclass(slots=True)
class Mention:
    """A call as one span shows it. One whose `call` is None is a result whose call is shown elsewhere."""

    call: RecordedCall | None
    id: str = ""
    result: RecordedResult | None = None


@dataclass(slots=True)
class Span:
    """A span, an observation of Langfuse's or a run of LangSmith's.

    `ran` is set on a tool's span. A model's span has the calls that it `requested`, and those of the `history` that it
    was sent. `requested` is None if its answer is not recorded.
    """

    trace: str
    id: str
    parent: str = ""
    conversation: str = ""
    start: datetime | None = None
    end: datetime | None = None
    dialect: str = ""  # the convention that it follows, which tells two instrumentations apart
    ran: Mention | None = None
    is_guess: bool = False  # only its name says that it is a tool's
    is_deferred: bool = False  # the tool was put off until a person or another program answers
    is_model: bool = False
    requested: Sequence[Mention] | None = None
    history: Sequence[Mention] = ()
    stop_reason: str = ""
    ruling: dict[str, Any] | None = None  # the record on a span of the guard's
    children: Sequence[str] = ()  # the ids of spans that it says it has
    problems: Sequence[str] = ()
    file: str = ""
    line: int = 0

    def overlaps(self, other: Span) -> bool:
        if not (self.start and self.end and other.start and other.end):
            return False
        return self.start < other.end and other.start < self.end


def utc_time(value: object) -> datetime | None:
    """Every tracing system keeps UTC, though some exports leave the zone out."""
    moment = moment_of(value)
    return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment


def decoded(value: Any) -> Any:
    """The data in a text of JSON. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            return parse_json(value)
        except ProjectError:
            return value
    return value


def thread_in(metadata: object) -> str:
    if isinstance(metadata, dict):
        for key in _THREAD_KEYS:
            if isinstance(value := metadata.get(key), str | int) and value != "":
                return str(value)
    return ""


def is_masked(value: object) -> bool:
    text = (value if isinstance(value, str) else repr(value).replace("'", '"')).lower()
    for word in _MASK_WORDS:
        if word in text:
            return bool(_MASK.search(text))
    return False


def traced_call(name: object, arguments: object) -> RecordedCall:
    """Unlike a transcript, a trace that has no arguments for a call does not show that there were none."""
    if not (isinstance(name, str) and name):
        return RecordedCall("", problem="the call names no tool")
    if arguments is None:
        return RecordedCall(name, problem=NOT_RECORDED)
    if is_masked(arguments):
        return RecordedCall(name, problem=HIDDEN)
    data = decoded(arguments) if arguments != "" else {}
    if isinstance(data, dict) and _NOT_FINITE.search(arguments if isinstance(arguments, str) else repr(data)):
        return text_call(name, sorted_json(data))  # which refuses NaN and infinity
    if isinstance(data, str) and data is not arguments:  # an export may encode JSON a second time
        data = decoded(data)
    if isinstance(data, str) and data.lstrip().startswith("{"):
        return RecordedCall(name, problem=HIDDEN)
    if not isinstance(data, dict):
        return RecordedCall(name, problem=UNNAMED)
    if data.keys() == {"args", "kwargs"} and isinstance(data["kwargs"], dict):  # from a decorator
        return RecordedCall(name, problem=UNNAMED) if data["args"] else RecordedCall(name, data["kwargs"])
    if data.get("type") == "tool_call" and "args" in data:  # LangChain may hand a tool the whole call
        return read_call(data)
    return RecordedCall(name, data)


def traced_result(value: Any, *, is_error: bool = False) -> RecordedResult:
    if value is None or is_masked(value):
        return RecordedResult(None, is_error)
    if isinstance(value, str):
        return text_result(value, is_error=is_error)
    return result_in({"output": value, "isError": is_error})


def tool_mention(name: object, identifier: object, arguments: object, output: Any, *, is_error: bool) -> Mention:
    """The call on a tool's span. LangChain's tools give a message, which has the result and the call's id."""
    message = decoded(output) if isinstance(output, str) and "tool_call_id" in output else output
    if isinstance(message, dict):
        message = message.get("kwargs") or message.get("data") or message
    if isinstance(message, dict) and "tool_call_id" in message and "content" in message:
        identifier, output = identifier or message["tool_call_id"], message["content"]
        is_error |= message.get("status") == "error"
    identifier = str(identifier) if isinstance(identifier, str | int) else ""
    return Mention(traced_call(name, arguments), identifier, traced_result(output, is_error=is_error))


def fingerprint(call: RecordedCall) -> int:
    """Equal for the same tool and arguments."""
    return hash((call.name, sorted_json(call.arguments)))
