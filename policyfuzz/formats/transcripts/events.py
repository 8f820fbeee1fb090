"""What a transcript shows, whatever its format."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property

from policyfuzz.formats.tools.calls import RecordedCall


@dataclass(frozen=True)
class Called:
    """One mention of a call."""

    call: RecordedCall
    id: str = ""
    message: str = ""  # the ids of the message that holds it, if it has any
    position: int = 0  # among that message's calls
    session: str = ""
    answered: bool = False  # it carries its own result
    asks_approval: bool = False
    approval: str = ""  # the id of the request for approval that it follows
    resumes: bool = False  # MCP's retry, with the input that the server asked for
    declined: bool = False  # a person refused it, so it never ran
    doubt: str = ""  # why it may not be a call of its own

    @cached_property
    def signature(self) -> str:
        """Equal for the same tool and arguments, however they are ordered or spelled."""
        arguments = json.loads(json.dumps(self.call.arguments), parse_float=_number)
        return json.dumps([self.call.scope, self.call.name, arguments, self.call.problem], sort_keys=True)


@dataclass(frozen=True)
class Answered:
    """A tool's result. With `wants_input`, the call is not finished and awaits a retry."""

    id: str
    content: str
    message: str = ""
    wants_input: bool = False


@dataclass(frozen=True)
class Declined:
    """A person's no to the request for approval with this id."""

    id: str


@dataclass(frozen=True)
class Said:
    text: str
    by_agent: bool


@dataclass(frozen=True)
class Unread:
    """Something that might be a call."""

    reason: str


@dataclass(frozen=True)
class History:
    events: tuple[Event, ...]
    session: str


Event = Called | Answered | Declined | Said | Unread | History


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
