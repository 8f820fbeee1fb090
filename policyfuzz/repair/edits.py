"""The kinds of edit. Each only takes calls away or puts a person in front of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, assert_never, get_args

from policyfuzz.base.text import join_words
from policyfuzz.language.spec import Permission
from policyfuzz.language.values import Value, value_text

EditKind = Literal["remove", "narrow", "cap", "gate", "ask"]
KINDS: tuple[EditKind, ...] = get_args(EditKind)


def _harshness(kind: EditKind) -> int:
    match kind:
        case "cap" | "gate" | "ask":
            return 0
        case "narrow":
            return 1
        case "remove":
            return 2
        case _:
            assert_never(kind)


@dataclass(frozen=True, kw_only=True)
class Edit(ABC):
    """`touches` names the tools whose calls the edit can affect."""

    kind: ClassVar[EditKind]
    touches: tuple[str, ...] = field(compare=False)

    @property
    def harshness(self) -> tuple[int, int, int]:
        """By kind, then by tools touched, then a part of a tool before all of it."""
        return _harshness(self.kind), len(self.touches), self._breadth

    @property
    def _breadth(self) -> int:
        return 1

    def covers(self, other: Edit) -> bool:
        """Whether this surely takes away all that `other` does."""
        return False

    @property
    @abstractmethod
    def idea(self) -> tuple[str, ...]:
        """Edits with the same idea are variations, not alternatives."""

    @property
    @abstractmethod
    def sentence(self) -> str: ...

    @property
    @abstractmethod
    def takes_away(self) -> str: ...

    @abstractmethod
    def _details(self) -> dict[str, Any]: ...

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "sentence": self.sentence, "takes_away": self.takes_away} | self._details()

    def __str__(self) -> str:
        return self.sentence


def _calls(tools: tuple[str, ...], resource: str | None = None) -> str:
    return f"calls of {join_words(tools)}" + ("" if resource in (None, "*") else f" on {resource}")


@dataclass(frozen=True, kw_only=True)
class EntryEdit(Edit):
    permission: str
    entry: Permission = field(compare=False, repr=False)

    @property
    def idea(self) -> tuple[str, ...]:
        return ("entry", self.permission)

    @property
    def _granted(self) -> str:
        who = "anyone" if self.entry.roles == ("*",) else join_words(self.entry.roles)
        when = "" if self.entry.when.text == "true" else f" when {self.entry.when.text}"
        return f"{_calls(self.touches, self.entry.resource)} by {who}{when}"


@dataclass(frozen=True, kw_only=True)
class Remove(EntryEdit):
    kind = "remove"

    def covers(self, other: Edit) -> bool:
        return isinstance(other, EntryEdit) and other.permission == self.permission

    @property
    def sentence(self) -> str:
        if self.entry.effect == "ask":
            return f"Turn permission {self.permission} from ask into deny."
        return f"Remove permission {self.permission}, which allows {self._granted}."

    @property
    def takes_away(self) -> str:
        return self._granted

    def _details(self) -> dict[str, Any]:
        return {"permission": self.permission}


@dataclass(frozen=True, kw_only=True)
class Exclude(EntryEdit):
    """`part` is tool, role, resource or argument."""

    kind = "narrow"
    part: str
    value: Value
    argument: str = ""
    is_flag: bool = False  # tells true from 1, which Python finds equal

    def covers(self, other: Edit) -> bool:
        same_entry = isinstance(other, EntryEdit) and other.permission == self.permission
        return self.part == "tool" and same_entry and other.touches == self.touches

    @property
    def _breadth(self) -> int:
        return 1 if self.part in ("argument", "resource") else 2

    @property
    def sentence(self) -> str:
        what = f"{self.argument} = {value_text(self.value)}" if self.argument else f"the {self.part} {self.value}"
        return f"Take {what} out of permission {self.permission}."

    @property
    def takes_away(self) -> str:
        value = value_text(self.value)
        which = {"tool": "", "role": f" by {value}", "resource": f" on {value}"}
        return _calls(self.touches) + which.get(self.part, f" with {self.argument} = {value}")

    def _details(self) -> dict[str, Any]:
        what = {"argument": self.argument, "value": self.value} if self.argument else {self.part: self.value}
        return {"permission": self.permission} | what


@dataclass(frozen=True, kw_only=True)
class LowerBound(EntryEdit):
    """Keep `term` at most `bound`, which is chosen from `choices` and None until then."""

    kind = "narrow"
    term: str
    bound: int | None = None
    choices: range = field(compare=False, repr=False)

    @property
    def _breadth(self) -> int:
        return 0

    @property
    def sentence(self) -> str:
        return f"Lower the bound on {self.term} in permission {self.permission} to {self.bound}."

    @property
    def takes_away(self) -> str:
        return f"{_calls(self.touches)} with {self.term} above {self.bound}"

    def _details(self) -> dict[str, Any]:
        return {"permission": self.permission, "term": self.term, "bound": self.bound}


@dataclass(frozen=True, kw_only=True)
class Cap(Edit):
    """`change` is add, tighten or widen; `keys` is what it sets in the budget."""

    kind = "cap"
    change: str
    budget: str
    rule: str
    keys: dict[str, Any] = field(compare=False, repr=False)
    limit: int = field(compare=False)

    @property
    def _breadth(self) -> int:
        return 2 if self.change == "add" else 1

    @property
    def idea(self) -> tuple[str, ...]:
        return ("cap", self.rule)

    @property
    def sentence(self) -> str:
        if self.change == "tighten":
            return f"Lower the limit of budget {self.budget} to {self.limit}."
        if self.change == "widen":
            return f"Make budget {self.budget} count {join_words(self.touches)} too."
        what = "the number" if self.keys["charge"] == 1 else f"the total {self.keys['charge']}"
        per = f" for each {self.keys['per']}" if "per" in self.keys else ""
        return f"Add budget {self.budget}, which holds {what} of {_calls(self.touches)} to {self.limit}{per}."

    @property
    def takes_away(self) -> str:
        return f"{_calls(self.touches)} that would take {self.budget} above {self.limit}"

    def _details(self) -> dict[str, Any]:
        return {"change": self.change, "budget": self.budget, "rule": self.rule} | self.keys


@dataclass(frozen=True, kw_only=True)
class Gate(Edit):
    kind = "gate"
    label: str
    tools: tuple[str, ...]
    resource: str | None = None

    def covers(self, other: Edit) -> bool:
        same_label = isinstance(other, Gate) and other.label == self.label
        return same_label and self.resource is None and set(self.tools).issuperset(other.touches)

    @property
    def _breadth(self) -> int:
        return 3 if self.resource is not None else 4  # a cap on the same tools says more plainly what is meant

    @property
    def idea(self) -> tuple[str, ...]:
        return ("gate", self.label)

    @property
    def sentence(self) -> str:
        return f"Add a gate that denies {self.takes_away}."

    @property
    def takes_away(self) -> str:
        return f"{_calls(self.tools, self.resource)} while the caller holds {self.label}"

    def _details(self) -> dict[str, Any]:
        return {"label": self.label, "tools": list(self.tools), "resource": self.resource}


@dataclass(frozen=True, kw_only=True)
class Ask(Edit):
    kind = "ask"
    tool: str
    resource: str | None = None

    @property
    def _breadth(self) -> int:
        return 1 if self.resource is not None else 2

    @property
    def idea(self) -> tuple[str, ...]:
        return ("ask", self.tool)

    @property
    def sentence(self) -> str:
        return f"Ask a person before {_calls(self.touches, self.resource)}."

    @property
    def takes_away(self) -> str:
        return f"unattended {_calls(self.touches, self.resource)}"

    def _details(self) -> dict[str, Any]:
        return {"tool": self.tool, "resource": self.resource}


AnyEdit = Remove | Exclude | LowerBound | Cap | Gate | Ask
"""Every edit there is. Annotate with this inside the package, so that mypy asks for each one."""
