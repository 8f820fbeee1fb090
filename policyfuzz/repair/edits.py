"""The kinds of edit, each with the words that describe it. `application.py` applies them.

Edits are *monotone*: each only takes calls away or puts a person in front of them. So a sequence of calls that can
happen after a set of edits can also happen after any subset of it. Adding an edit therefore never lets a rule be broken
that held, and never lets a goal be reached that was blocked. Both searches rest on this, and a new kind of edit must
keep it true.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, assert_never, get_args

from policyfuzz.base.text import join_words
from policyfuzz.language.spec import Permission
from policyfuzz.language.values import Value, value_text

EditKind = Literal["remove", "narrow", "cap", "gate", "ask", "deny", "enforce"]
KINDS: tuple[EditKind, ...] = get_args(EditKind)
# How closely a condition matches the calls that break its rule. `rule_conditions.py` explains the three.
Fit = Literal["exact", "guessed", "wide"]


def _harshness(kind: EditKind) -> int:
    match kind:
        case "cap" | "gate" | "ask":
            return 0
        case "narrow":
            return 1
        case "remove":
            return 2
        case "deny":  # a longer condition is worth it only if it keeps more work, which is measured afterwards
            return 3
        case "enforce":  # A condition that says the same is better, because any system can apply it.
            return 4
        case _:
            assert_never(kind)


@dataclass(frozen=True, kw_only=True)
class Edit(ABC):
    """One change to the permissions. `kind` is remove, narrow, cap, gate, deny, enforce or ask.

    `touches` names the tools whose calls it can affect, and `who` the actors that make those calls.
    """

    kind: ClassVar[EditKind]
    touches: tuple[str, ...] = field(compare=False)
    who: tuple[str, ...] = field(default=(), compare=False)

    @property
    def harshness(self) -> tuple[int, int, int]:
        """A key that sorts the gentlest edit first: by kind, then by tools touched, then by how much of a tool."""
        return _harshness(self.kind), len(self.touches), self._breadth

    @property
    def _breadth(self) -> int:
        return 1

    def covers(self, other: Edit) -> bool:
        """Whether this takes away every call that `other` does. False is always safe: the search just learns less."""
        return False

    @property
    @abstractmethod
    def idea(self) -> tuple[str, ...]:
        """What the edit is about, such as one entry. Two fixes that share most of their ideas are not both listed."""

    @property
    @abstractmethod
    def sentence(self) -> str:
        """The edit in words."""

    @property
    def takes_away(self) -> str:
        """The calls that the edit stops or puts to a person, and who loses them."""
        return f"{self._loss}, from {join_words(self.who)}" if self.who else self._loss

    @property
    @abstractmethod
    def _loss(self) -> str: ...

    @abstractmethod
    def _details(self) -> dict[str, Any]: ...

    def to_dict(self) -> dict[str, Any]:
        """JSON data: `kind`, `sentence`, `takes_away`, `who`, and keys that depend on the kind."""
        told = {"kind": self.kind, "sentence": self.sentence, "takes_away": self.takes_away, "who": list(self.who)}
        return told | self._details()

    def __str__(self) -> str:
        return self.sentence


def _calls(tools: tuple[str, ...], resource: str | None = None) -> str:
    return f"calls of {join_words(tools)}" + ("" if resource in (None, "*") else f" on {resource}")


@dataclass(frozen=True, kw_only=True)
class EntryEdit(Edit):
    """An edit of one existing entry. `permission` is the entry's id."""

    permission: str
    entry: Permission = field(compare=False, repr=False)

    @property
    def idea(self) -> tuple[str, ...]:
        return ("entry", self.permission)

    @property
    def _granted(self) -> str:
        when = "" if self.entry.when.text == "true" else f" when {self.entry.when.text}"
        broken = join_words(rule.id for rule in self.entry.breaks).replace(" and ", " or ")
        breaking = f" that would break {broken}" if broken else ""
        return f"{_calls(self.touches, self.entry.resource)}{breaking}{when}"


@dataclass(frozen=True, kw_only=True)
class Remove(EntryEdit):
    """Drop an allow entry. An ask entry becomes a denial, since dropping it could expose an allow entry beneath it."""

    kind = "remove"

    def covers(self, other: Edit) -> bool:
        return isinstance(other, EntryEdit) and other.permission == self.permission

    @property
    def sentence(self) -> str:
        if self.entry.effect == "ask":
            return f"Turn permission {self.permission} from ask into deny."
        return f"Remove permission {self.permission}, which allows {self._granted}."

    @property
    def _loss(self) -> str:
        return self._granted

    def _details(self) -> dict[str, Any]:
        return {"permission": self.permission}


@dataclass(frozen=True, kw_only=True)
class Exclude(EntryEdit):
    """Take one value out of an allow entry. `part` says what the value is: a tool, role, resource or argument."""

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
    def _loss(self) -> str:
        value = value_text(self.value)
        which = {"tool": "", "role": f" in the role {value}", "resource": f" on {value}"}
        return _calls(self.touches) + which.get(self.part, f" with {self.argument} = {value}")

    def _details(self) -> dict[str, Any]:
        what = {"argument": self.argument, "value": self.value} if self.argument else {self.part: self.value}
        return {"permission": self.permission} | what


@dataclass(frozen=True, kw_only=True)
class LowerBound(EntryEdit):
    """Make an allow entry require `term <= bound`. `bound` is None until the search picks it from `choices`."""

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
    def _loss(self) -> str:
        return f"{_calls(self.touches)} with {self.term} above {self.bound}"

    def _details(self) -> dict[str, Any]:
        return {"permission": self.permission, "term": self.term, "bound": self.bound}


@dataclass(frozen=True, kw_only=True)
class Cap(Edit):
    """Add a budget, or "tighten", "widen" or "share" one, as `change` says. `keys` is what it sets in the budget."""

    kind = "cap"
    change: str
    budget: str
    rule: str
    keys: dict[str, Any] = field(compare=False, repr=False)
    limit: int | str = field(compare=False)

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
        if self.change == "share":
            return f"Make budget {self.budget} keep one total for all conversations."
        what = "the number" if self.keys["charge"] == 1 else f"the total {self.keys['charge']}"
        per = f" per {self.keys['period']}" if "period" in self.keys else ""
        if keys := self.keys.get("per"):
            per += f" for each {keys if isinstance(keys, str) else join_words(keys)}"
        per += " in each conversation" if self.keys.get("scope") == "conversation" else ""
        return f"Add budget {self.budget}, which holds {what} of {_calls(self.touches)} to {self.limit}{per}."

    @property
    def _loss(self) -> str:
        return f"{_calls(self.touches)} that would take {self.budget} above {self.limit}"

    def _details(self) -> dict[str, Any]:
        return {"change": self.change, "budget": self.budget, "rule": self.rule} | self.keys


@dataclass(frozen=True, kw_only=True)
class LabelGate(Edit):
    """Deny calls of these tools while the caller holds a label."""

    kind = "gate"
    label: str
    tools: tuple[str, ...]
    resource: str | None = None

    def covers(self, other: Edit) -> bool:
        same_label = isinstance(other, LabelGate) and other.label == self.label
        return same_label and self.resource is None and set(self.tools).issuperset(other.touches)

    @property
    def _breadth(self) -> int:
        return 3 if self.resource is not None else 4  # a cap on the same tools says more plainly what is meant

    @property
    def idea(self) -> tuple[str, ...]:
        return ("gate", self.label)

    @property
    def sentence(self) -> str:
        return f"Add a gate that denies {self._loss}."

    @property
    def _loss(self) -> str:
        return f"{_calls(self.tools, self.resource)} while the caller holds {self.label}"

    def _details(self) -> dict[str, Any]:
        return {"label": self.label, "tools": list(self.tools), "resource": self.resource}


@dataclass(frozen=True, kw_only=True)
class Ask(Edit):
    """Ask a person before each call of a tool, or of one of its resources."""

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
    def _loss(self) -> str:
        return f"unattended {_calls(self.touches, self.resource)}"

    def _details(self) -> dict[str, Any]:
        return {"tool": self.tool, "resource": self.resource}


class Clause(NamedTuple):
    """Calls of these tools, on this resource or on any, of which `when` is true."""

    tools: tuple[str, ...]
    resource: str | None
    when: str

    def __str__(self) -> str:
        return _calls(self.tools, self.resource) + ("" if self.when == "true" else f" when {self.when}")


@dataclass(frozen=True, kw_only=True)
class RuleEdit(Edit):
    """Entries that are meant to match the calls that break one rule. `fit` says how closely they do."""

    rule: str
    fit: Fit = field(default="exact", compare=False)

    @property
    def idea(self) -> tuple[str, ...]:
        return ("ask" if self.kind == "ask" else "deny", "rule", self.rule)


@dataclass(frozen=True, kw_only=True)
class ConditionEdit(RuleEdit):
    """Entries whose conditions were read off one rule."""

    clauses: tuple[Clause, ...]

    @property
    def _breadth(self) -> int:
        return 0

    @property
    def _matched(self) -> str:
        return (
            f"calls of {join_words(self.touches, 2)} that would break {self.rule}"
            if self.fit == "exact"
            else self._which
        )

    @property
    def _which(self) -> str:
        if self.fit == "exact" and len(self.clauses) > 1:
            return f"just those {self._matched}"
        return "; and ".join(map(str, self.clauses[:3])) + ("; and others" if len(self.clauses) > 3 else "")

    def _details(self) -> dict[str, Any]:
        clauses = [each._asdict() | {"tools": list(each.tools)} for each in self.clauses]
        return {"rule": self.rule, "clauses": clauses}


@dataclass(frozen=True, kw_only=True)
class DenyWhen(ConditionEdit):
    """Deny the calls that meet a condition which was read off a rule."""

    kind = "deny"

    @property
    def sentence(self) -> str:
        return f"Deny {self._which}."

    @property
    def _loss(self) -> str:
        return self._matched

    def without_asking_at(self, tools: Collection[str]) -> tuple[DenyWhen | AskWhen, ...]:
        return (self,)


@dataclass(frozen=True, kw_only=True)
class AskWhen(ConditionEdit):
    """Ask a person before the calls that meet a condition which was read off a rule."""

    kind = "ask"

    @property
    def sentence(self) -> str:
        return f"Ask a person before {self._which}."

    @property
    def _loss(self) -> str:
        return f"unattended {self._matched}"

    def without_asking_at(self, tools: Collection[str]) -> tuple[DenyWhen | AskWhen, ...]:
        """Edits that match the same calls, but deny those of these tools."""
        if not any(tool in tools for tool in self.touches):
            return (self,)
        parts: list[DenyWhen | AskWhen] = []
        for kind in (AskWhen, DenyWhen):
            own = tuple(tool for tool in self.touches if (tool in tools) == (kind is DenyWhen))
            cut = (each._replace(tools=tuple(tool for tool in each.tools if tool in own)) for each in self.clauses)
            if clauses := tuple(each for each in cut if each.tools):
                parts.append(kind(rule=self.rule, clauses=clauses, fit=self.fit, touches=own))
        return tuple(parts)

    def _details(self) -> dict[str, Any]:
        # Every edit of the kind `ask` has these two keys, so that a reader of the JSON can treat them alike.
        return {"tool": self.touches[0], "resource": self.clauses[0].resource} | super()._details()


@dataclass(frozen=True, kw_only=True)
class BreaksEdit(RuleEdit):
    """Name a rule under `breaks`, so that an entry matches just those calls of `tools` that would break it."""

    tools: tuple[str, ...]

    @property
    def _matched(self) -> str:
        return f"calls of {join_words(self.tools, 3)} that would break {self.rule}"

    def _details(self) -> dict[str, Any]:
        return {"rule": self.rule, "tools": list(self.tools), "needs_guard": True}


_NEEDS_GUARD = "Only policyfuzz's guard can apply this."


@dataclass(frozen=True, kw_only=True)
class DenyBreaches(BreaksEdit):
    """Deny the calls that would break a rule."""

    kind = "enforce"

    @property
    def sentence(self) -> str:
        return f"Deny {self._matched}. {_NEEDS_GUARD}"

    @property
    def _loss(self) -> str:
        return self._matched


@dataclass(frozen=True, kw_only=True)
class AskAtBreaches(BreaksEdit):
    """Ask a person before the calls that would break a rule."""

    kind = "ask"

    @property
    def sentence(self) -> str:
        return f"Ask a person before {self._matched}. {_NEEDS_GUARD}"

    @property
    def _loss(self) -> str:
        return f"unattended {self._matched}"

    def _details(self) -> dict[str, Any]:
        return {"tool": self.tools[0], "resource": None} | super()._details()


AnyRuleEdit = DenyWhen | AskWhen | DenyBreaches | AskAtBreaches
AnyEdit = Remove | Exclude | LowerBound | Cap | LabelGate | Ask | AnyRuleEdit
"""Every edit there is. Annotate with this inside the package, so that mypy asks for each one."""
