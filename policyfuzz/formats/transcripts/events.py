"""What a transcript shows, whatever its format."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.formats.transcripts.order import Time
from policyfuzz.formats.transcripts.results import NO_RESULT, RecordedResult

_MAY_BE_WHOLE = re.compile(r"\.0|e\+")  # a whole number that is written as a fraction
sorted_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_RECORD_IT = "record any call in it as a structured tool call, or else remove it"


class LogPlace(NamedTuple):
    """Where a value lies, and what the values around it say about it."""

    path: str = ""
    role: str = ""
    message: str = ""  # the ids of the message that holds it, if it has any
    session: str = ""
    conversation: str = ""
    user: str = ""
    request: str = ""  # the id of the request
    time: Time | None = None
    in_message: bool = False
    in_parts: bool = False
    in_reasoning: bool = False
    in_claude_code: bool = False
    in_bookkeeping: bool = False
    doubt: str = ""
    line: int = 0  # of its record in the file

    @property
    def run(self) -> tuple[object, ...]:
        """Two records that differ in this may be of two runs, however alike they are otherwise."""
        return self.session, self.conversation, self.user, self.request, self.time

    @property
    def moment(self) -> datetime | None:
        return self.time.moment if self.time else None

    def at(self, step: str | int) -> LogPlace:
        path = f"{self.path}[{step}]" if isinstance(step, int) else f"{self.path}.{step[:60]}"
        return tuple.__new__(LogPlace, (path.removeprefix("."), *self[1:]))  # far quicker than `_replace`

    def __str__(self) -> str:
        return repr(redact(self.path)) if self.path else "the top level"

    def unread(self, what: str, remedy: str = _RECORD_IT) -> list[Unread]:
        reason = f"at {self}, {what}; {remedy}" if remedy else f"at {self}, {what}"
        return [Unread(reason, self.conversation or None, line=self.line)]


NOWHERE = LogPlace()


@dataclass(slots=True)
class Called:
    """One mention of a call.

    The guard's own log holds the model's values in place of real arguments. Such a call `is_translated`: its
    `call.arguments` go to the simulator as they are, and it has no `result`. The fields after that one come from the
    guard's log too, and may also be set on a real call that the guard ruled on.
    """

    call: RecordedCall
    id: str = ""
    place: LogPlace = NOWHERE
    position: int = 0  # among its message's calls
    resent: bool = False  # it is in a request that the log has shown before, word for word
    answered: bool = False  # it carries its own result
    asks_approval: bool = False
    approval: str = ""  # the id of the request for approval that it follows
    resumes: bool = False  # MCP's retry, with the input that the server asked for
    declined: bool = False  # a person or a guard refused it, so it never ran
    doubt: str = ""  # why it may not be a call of its own
    result: RecordedResult | None = field(default=None, repr=False, compare=False)
    conversation: str | None = None
    is_unplaced: bool = False  # the log has several conversations, and does not say which this call is in
    time: datetime | None = None  # as recorded, so naive if the log gives no zone
    is_translated: bool = False
    is_inexact: bool = False  # the guard could not read or decide it, for a reason that these values may not show
    action: str = ""  # the action that the guard took it for; `call.name` is the tool, or else the action too
    each: tuple[Mapping[str, Any], ...] = ()  # the model's arguments for each member of a list, if it had several
    actor: str | None = None
    approved: bool | None = None  # True if a person approved it
    outcome: Outcome | None = None  # what the guard made of the result, if it says
    facts: Mapping[str, Any] | None = None  # the unknown cells that it read, shaped like a `start`
    _signature: str = field(default="", init=False, repr=False, compare=False)

    @property
    def signature(self) -> str:
        """Equal for the same tool and arguments, however they are ordered or spelled."""
        if not self._signature:
            text = sorted_json([self.call.scope, self.call.name, self.call.arguments, self.call.problem])
            self._signature = sorted_json(json.loads(text, parse_float=_number)) if _MAY_BE_WHOLE.search(text) else text
        return self._signature

    def having(self, **changes: Any) -> Called:
        """A copy with other values in some fields. It takes a fifth of the time that `dataclasses.replace` does."""
        copy = Called(*_VALUES_OF(self))
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy


_VALUES_OF = attrgetter(*(each.name for each in fields(Called) if each.init))


@dataclass(unsafe_hash=True, slots=True)
class Answered:
    """A tool's result. With `wants_input`, the call is not finished and awaits a retry."""

    id: str
    content: str
    message: str = ""
    wants_input: bool = False
    result: RecordedResult = field(default=NO_RESULT, repr=False, compare=False)
    tool: str = field(default="", repr=False, compare=False)
    conversation: str = field(default="", repr=False, compare=False)


@dataclass(frozen=True)
class Errored:
    """JSON-RPC's error for the request with this id, which need not be a call."""

    id: str
    conversation: str


@dataclass(frozen=True)
class Declined:
    """A person's no to the request for approval with this id."""

    id: str


@dataclass(unsafe_hash=True, slots=True)
class Said:
    text: str
    by_agent: bool


@dataclass(frozen=True)
class Named:
    """The model's own words say that it calls a tool, or that it did. The log must hold such a call."""

    tool: str
    is_past: bool | None  # None for a copy of the answer, which may be written before or after its calls
    has_arguments: bool
    place: LogPlace = field(repr=False)  # a history is known by the text of its events, wherever it is resent


@dataclass(frozen=True)
class Unread:
    """Something that might be a call, or a sign that calls are missing or out of order.

    From `read_recordings`, the reason starts with the file and the line, where there are any.
    """

    reason: str
    conversation: str | None = field(default=None, repr=False)  # None if it cannot be tied to one
    file: str = field(default="", repr=False)
    line: int = field(default=0, repr=False)

    def within(self, file: str, conversation: str | None, recording: str | None = None) -> Unread:
        """The same, saying where it is. `recording` is the name by which one that has no file is known."""
        where = f"{file}:{self.line}" if file and self.line else file or (recording and f"transcript {recording}")
        return Unread(f"{where}: {self.reason}" if where else self.reason, conversation, file, self.line)


@dataclass(frozen=True)
class WithoutCalls:
    """A recording in which the agent answers, and nothing is or might be a call."""

    conversation: str


@dataclass(frozen=True)
class History:
    events: tuple[LogEvent, ...]
    place: LogPlace


Found = list[Called | Unread | WithoutCalls]
"""What is read of recordings."""
LogEvent = Called | Answered | Errored | Declined | Said | Named | Unread | History


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
