"""All that a guard remembers, and the text in which it is saved."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from policyfuzz.base import canonical
from policyfuzz.base.errors import UsageError
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Value
from policyfuzz.runtime.guard.failures import Stakes
from policyfuzz.simulator.ids import Spellings
from policyfuzz.simulator.state import Settled, Slot, State

FORMAT = "policyfuzz guard"
VERSION = 1
REMEMBERED_CALLS = 1000
_SETS = ("labels", "used", "approvers")
T = TypeVar("T")


def keep_latest(marks: dict[str, T], mark: str, value: T) -> None:
    """Only the last so many marks stay, so that memory does not grow with the number of calls."""
    marks[mark] = value
    if len(marks) > REMEMBERED_CALLS:
        del marks[next(iter(marks))]


@dataclass
class Memory:
    """Calls that were `admitted` or `refused` are known by their digests, so no message is saved.

    For a framework that forgets having asked, `questions` has the digests of the facts about each. One that is
    `waiting` for its answer is never forgotten. `job` names the file of a guard that only watches.
    """

    state: State
    members: dict[Value, set[str]] = field(default_factory=dict)
    spellings: Spellings = field(default_factory=Spellings)
    admitted: dict[str, Stakes] = field(default_factory=dict)
    refused: dict[str, None] = field(default_factory=dict)
    questions: dict[str, list[str]] = field(default_factory=dict)
    waiting: dict[str, list[str]] = field(default_factory=dict)
    job: str = ""

    def move_to(self, state: State) -> None:
        """How the state came about is dropped, so that memory does not grow with the number of calls."""
        self.state = State(state._model, state._recent, Settled(state._settled.slots), state._cache)

    def text(self, project: str) -> str:
        data = {
            "format": FORMAT,
            "version": VERSION,
            "project": project,
            "slots": _rows(self.state.slots),
            "members": sorted(([name, sorted(values)] for name, values in self.members.items()), key=str),
            "ids": self.spellings.ids(),
            "admitted": [[mark, _rows(stakes)] for mark, stakes in self.admitted.items()],
            "refused": list(self.refused),
            "questions": list(self.questions.items()),
            "waiting": list(self.waiting.items()),
            "job": self.job,
        }
        return json.dumps(data | {"digest": _digest(data)}, separators=(",", ":"))

    @staticmethod
    def read(saved: object, project: str, model: Model) -> Memory:
        data = _checked(saved)
        if data["project"] != project:
            raise UsageError("this guard state was saved under a different project, and means nothing in this one")
        memory = Memory(
            State(model),
            {name: set(values) for name, values in data["members"]},
            Spellings(data["ids"]),
            {mark: _slots(rows) for mark, rows in data["admitted"]},
            dict.fromkeys(data["refused"]),
            dict(data["questions"]),
            dict(data["waiting"]),
            data["job"],
        )
        memory.move_to(memory.state.updated(_slots(data["slots"])))
        return memory


def _rows(slots: Mapping[Slot, Any]) -> list[list[Any]]:
    return sorted(([*slot, sorted(value) if slot[0] in _SETS else value] for slot, value in slots.items()), key=str)


def _slots(rows: list[list[Any]]) -> dict[Slot, Any]:
    return {(kind, name, _tupled(key)): frozenset(value) if kind in _SETS else value for kind, name, key, value in rows}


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
    if type(data.get("version")) is int and data["version"] > VERSION:
        raise UsageError("the saved guard state is from a later version of policyfuzz")
    if data.pop("digest", None) != _digest(data):
        raise UsageError("the saved guard state was changed or damaged")
    return data


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
