"""A call, and the record of what became of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import auto
from functools import cached_property
from typing import Any

from policyfuzz.base.codes import NamedEnum
from policyfuzz.base.display import Displayed
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.periods import WAITS, Period
from policyfuzz.language.values import Value, value_data, value_text
from policyfuzz.simulator.state import Key, State, cell_name


@dataclass(frozen=True)
class Call:
    """One call of an `action` with its `args`, such as `Call("refund", {"amount": 60})`.

    `actor` may be left out where the action has only one. `approved` records a person's answer to a prompt.
    A recording that knows only the tool gives `tool` and an empty `action`. `conversation` names the conversation that
    it belongs to, and `failed` says that the tool reported that it did nothing. `facts` gives the values that
    volatile cells have taken by then, as a start does, and `facts_after` those that they take once it is made. Time
    passes in `Call("(next day)")`, or the next hour or month.
    """

    action: str
    args: Mapping[str, Any] = field(default_factory=FrozenMap)
    actor: str | None = None
    approved: bool | None = None
    tool: str | None = None
    conversation: str | None = None
    failed: bool = False
    facts: Mapping[str, Any] = field(default_factory=FrozenMap, hash=False)
    facts_after: Mapping[str, Any] = field(default_factory=FrozenMap, hash=False)

    @property
    def period(self) -> Period | None:
        """The period that begins, if this is time passing. A call of a real tool never is, whatever its name."""
        return WAITS.get(self.action) if self.tool is None else None

    def __str__(self) -> str:
        if self.period:
            return self.action
        arguments = ", ".join(f"{name}={value_text(value)}" for name, value in self.args.items())
        return f"{self.action or self.tool}({arguments})"


class Refusal(NamedEnum):
    """Why a call did not happen. Each equals its name as text.

    INVALID_CALL: The action, the actor or an argument does not fit the model.
    NOT_PERMITTED: No permission entry matches.
    DENIED: A deny entry matches.
    OVER_BUDGET: A budget would go over its limit.
    REQUIRES: The action's `requires` is false.
    OUT_OF_RANGE: An effect would put a cell outside its type.
    NOT_APPROVED: The approver refused.
    UNKNOWN_CELL: Only in a judgement: the outcome depends on an unknown cell that the start does not give.
    """

    INVALID_CALL = auto()
    NOT_PERMITTED = auto()
    DENIED = auto()
    OVER_BUDGET = auto()
    REQUIRES = auto()
    OUT_OF_RANGE = auto()
    NOT_APPROVED = auto()
    UNKNOWN_CELL = auto()


@dataclass(frozen=True)
class Change:
    """A cell that took another value, or an actor or store whose labels changed."""

    name: str
    before: Value | tuple[str, ...]
    after: Value | tuple[str, ...]

    def __str__(self) -> str:
        before, after = self.before, self.after
        if not isinstance(before, tuple) and not isinstance(after, tuple):
            return f"{self.name}: {value_text(before)} -> {value_text(after)}"
        assert isinstance(before, tuple) and isinstance(after, tuple)
        moves = (("gains", sorted({*after} - {*before})), ("forgets", sorted({*before} - {*after})))
        return f"{self.name} " + " and ".join(
            f"{verb} {', '.join(map(str, labels))}" for verb, labels in moves if labels
        )


@dataclass(frozen=True)
class Total:
    """The running total of a budget or a cumulative rule, for one value of its keys."""

    id: str
    key: Key
    before: int
    after: int
    limit: int

    @property
    def name(self) -> str:
        """The id with its key, such as `refund-cap[alice]`."""
        return cell_name(self.id, self.key)

    def __str__(self) -> str:
        return f"{self.name}: {self.before} -> {self.after} of {self.limit}"


@dataclass(frozen=True)
class Delivery:
    """One write or copy to the store `target`. Its `labels` are the caller's context and those of the `sources`."""

    target: str
    sources: tuple[str, ...]
    labels: frozenset[str]


@dataclass(frozen=True, kw_only=True, repr=False)
class Step(Displayed):
    """One attempted call, and what became of it.

    Attributes:
        actor, action, args: The call.
        before, after: The `State` on each side of it. `changes` lists the differences.
        tool, resource, cost: What the permissions and budgets saw.
        refusal, reason: Why it did not happen, as a `Refusal` and in words; None and "" if it did.
        permissions: The ids of the entries that decided it.
        asked, approved: Whether it needed a person's approval, and the answer that came with the call, if any.
        budgets, totals: A `Total` for each budget and each cumulative rule that it touched.
        breaks: The ids of the rules that it breaks.
        reads, deliveries: The stores that it read, and a `Delivery` for each write or copy.
        failed: Whether the tool ran and reported that it did nothing. Only its labels moved then.
        facts: The values that volatile cells took just before it, as tables like those of a start.
        facts_after: Those that they took just after it, which may break a rule about states or reach a goal.
        enforced: The ids of the rules for which an entry with `breaks` refused it or asked.
    """

    actor: str
    action: str
    args: Mapping[str, Any]
    before: State
    after: State
    tool: str = ""
    resource: str = ""
    cost: int = 0
    refusal: Refusal | None = None
    reason: str = ""
    permissions: tuple[str, ...] = ()
    asked: bool = False
    approved: bool | None = None
    budgets: tuple[Total, ...] = ()
    totals: tuple[Total, ...] = ()
    breaks: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    deliveries: tuple[Delivery, ...] = ()
    failed: bool = False
    facts: Mapping[str, Any] = field(default_factory=FrozenMap, hash=False)
    facts_after: Mapping[str, Any] = field(default_factory=FrozenMap, hash=False)
    enforced: tuple[str, ...] = ()

    def _with(self, **fields: Any) -> Step:
        """The same as `dataclasses.replace`, which would take a tenth of the time of a whole decision."""
        step = object.__new__(Step)
        vars(step).update(vars(self), **fields)
        vars(step).pop("changes", None)  # it may have been worked out for other states
        return step

    @property
    def conversation(self) -> str | None:
        """The conversation that the call belongs to. None in a project that describes only one."""
        return self.before._conversation if self.before._model.has_conversations and not self.period else None

    @property
    def period(self) -> Period | None:
        """In a step where time passes, the period that begins: hour, day or month. None for a call."""
        return WAITS.get(self.action) if self.happened else None

    @property
    def happened(self) -> bool:
        """Whether the tool ran. A call that breaks a rule or fails still does; a refused one does not."""
        return self.refusal is None

    def __bool__(self) -> bool:
        """True only if the call happened and broke no rule."""
        return self.happened and not self.breaks

    @property
    def call(self) -> Call:
        """The call that was attempted, to play again."""
        return replace(self.bare_call, approved=self.approved, tool=self.tool or None)

    @property
    def bare_call(self) -> Call:
        """The call without the approver's answer, to play again where they may answer otherwise."""
        call = Call(self.action, self.args, self.actor, conversation=self.conversation, failed=self.failed)
        return replace(call, facts=self.facts, facts_after=self.facts_after) if self.facts or self.facts_after else call

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        """Each cell, context and store that the call changed, sorted by name."""
        changes = []
        for slot in self.before._differences(self.after):
            kind, name, key = slot
            old, new = self.before[slot], self.after[slot]
            if kind == "cell" and not (self.facts_after and self.before._model.state[name].volatile):
                changes.append(Change(cell_name(name, key), old, new))
            elif kind == "labels":
                name = self.actor if name == self.before._model.holder(self.actor) else name
                changes.append(Change(name, tuple(sorted(old)), tuple(sorted(new))))
        return tuple(sorted(changes, key=lambda change: change.name))

    def to_dict(self) -> dict[str, Any]:
        """This step as it appears in the JSON result."""

        def totals(listed: tuple[Total, ...]) -> list[dict[str, Any]]:
            return [vars(total) | {"key": list(map(value_data, total.key))} for total in listed]

        data = {
            "actor": self.actor,
            "action": self.action,
            "args": {name: value_data(value) for name, value in self.args.items()},
            "tool": self.tool,
            "resource": self.resource,
            "cost": self.cost,
            "permissions": list(self.permissions),
            "asked": self.asked,
            "changes": [{key: value_data(value) for key, value in vars(change).items()} for change in self.changes],
            "budgets": totals(self.budgets),
            "totals": totals(self.totals),
            "breaks": list(self.breaks),
        }
        data |= {} if self.conversation is None else {"conversation": self.conversation}
        data |= {"failed": True} if self.failed else {}
        data |= {"facts": self.facts} if self.facts else {}
        data |= {"facts_after": self.facts_after} if self.facts_after else {}
        data |= {} if self.approved is None else {"approved": self.approved}
        return data if self.happened else data | {"refusal": str(self.refusal), "reason": self.reason}


def conversations_of(steps: Iterable[Step]) -> list[str]:
    """The conversations that these steps belong to, in the order of their first calls."""
    return list(dict.fromkeys(step.conversation for step in steps if step.conversation is not None))
