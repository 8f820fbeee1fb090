"""All that a guard remembers, and the text in which it is saved."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.errors import UsageError
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Value
from policyfuzz.simulator.state import State

FORMAT = "policyfuzz guard"
VERSION = 1
REMEMBERED_CALLS = 1000
_SETS = ("labels", "used", "approvers")


class Latest:
    """The last so many marks, so that memory does not grow with the number of calls."""

    def __init__(self, marks: Iterable[str] = ()) -> None:
        self.marks = dict.fromkeys(marks)

    def __contains__(self, mark: object) -> bool:
        return mark in self.marks

    def add(self, mark: str) -> None:
        self.marks[mark] = None
        if len(self.marks) > REMEMBERED_CALLS:
            del self.marks[next(iter(self.marks))]

    def discard(self, mark: str) -> None:
        self.marks.pop(mark, None)


@dataclass
class Memory:
    """The calls that were `admitted` and `refused` are kept as digests, so no argument is saved.

    `questions` is for a framework that forgets having asked. `job` names the file of a guard that only watches.
    """

    state: State
    members: dict[Value, set[str]] = field(default_factory=dict)
    admitted: Latest = field(default_factory=Latest)
    refused: Latest = field(default_factory=Latest)
    questions: Latest = field(default_factory=Latest)
    job: str = ""

    def text(self, project: str) -> str:
        slots = [
            [kind, name, key, sorted(value) if kind in _SETS else value]
            for (kind, name, key), value in self.state.slots.items()
        ]
        data = {
            "format": FORMAT,
            "version": VERSION,
            "project": project,
            "slots": sorted(slots, key=str),
            "members": sorted(([name, sorted(values)] for name, values in self.members.items()), key=str),
            "admitted": list(self.admitted.marks),
            "refused": list(self.refused.marks),
            "questions": list(self.questions.marks),
            "job": self.job,
        }
        return json.dumps(data | {"digest": _digest(data)}, separators=(",", ":"))

    @staticmethod
    def read(saved: object, project: str, model: Model) -> Memory:
        data = _checked(saved)
        if data["project"] != project:
            raise UsageError("this guard state was saved under a different project, and means nothing in this one")
        slots = {
            (kind, name, _tupled(key)): frozenset(value) if kind in _SETS else value
            for kind, name, key, value in data["slots"]
        }
        return Memory(
            State(model).updated(slots),
            {name: set(values) for name, values in data["members"]},
            Latest(data["admitted"]),
            Latest(data["refused"]),
            Latest(data["questions"]),
            data["job"],
        )


def _digest(data: dict[str, Any]) -> str:
    """Of the ASCII spelling, since an id from an agent may hold half of a character."""
    return canonical.digest(json.dumps(data, sort_keys=True))


def _checked(saved: object) -> dict[str, Any]:
    if not isinstance(saved, str | bytes):
        raise UsageError(f"`saved` is the text that `dumps()` gave, not a {type(saved).__name__}")
    try:
        data = json.loads(saved)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the saved guard state is cut off or damaged: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise UsageError("`saved` is not the text that a guard's `dumps()` gave")
    if data.get("version") != VERSION:
        raise UsageError("the saved guard state is from a later version of policyfuzz")
    if data.pop("digest", None) != _digest(data):
        raise UsageError("the saved guard state was changed or damaged")
    return data


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
