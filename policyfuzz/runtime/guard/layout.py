"""Where each slot of a project is kept in a store, and whether an edited project can take a store over.

The store describes each variable, budget, enforced rule, holder of labels and label that any release of the project has
had. An entry of a new release takes over the rows of the one that means the same, so old and new workers count in the
same rows.
"""

from __future__ import annotations

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from policyfuzz.base.errors import StoreError, UsageError
from policyfuzz.language.periods import Period
from policyfuzz.language.spec import (
    Budget,
    CapabilityCombination,
    CumulativeLimit,
    Rule,
    Spec,
    keys_of,
    only_needs_asking,
    patterns_of,
)
from policyfuzz.runtime.guard.databases import UNREACHABLE
from policyfuzz.runtime.guard.store import (
    SHARED,
    Address,
    Transaction,
    address,
    encoded,
    encoded_key,
    key_of,
    prefix,
    tupled,
)
from policyfuzz.runtime.returns import Since
from policyfuzz.simulator.state import ConversationKey, Key, PeriodKey, Slot, State, without_conversation

VERSION = 1
_HEADER, _ENTRY, _DISCARDED = address(SHARED, "store"), "entry", "discarded"
HISTORY = {
    "cumulative_limit": "total",
    "capability_combination": "used",
    "sequence_restriction": "progress",
    "approval_required": "approvers",
}
Owner = tuple[str, str]  # the kind and the name of a slot


@dataclass(frozen=True)
class _Description:
    """Rows can be kept across an edit that leaves `fixed` as it is. `details` tell budgets apart that agree in that."""

    kind: str
    name: str
    fixed: dict[str, Any]
    details: dict[str, Any]

    @property
    def rows(self) -> str:
        """The name for its rows, if it takes none over."""
        if self.kind == "rule":  # saved guards are carried over by this name, even to another scope
            return f"rule {self.name}@{_digest({key: each for key, each in self.fixed.items() if key != 'scope'})}"
        shown = self.details["id"] if self.kind == "budget" else self.name
        return f"{self.kind} {shown}@{_digest(self.fixed, self.details if self.kind == 'budget' else None)}"

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r}"


def _digest(*data: object) -> str:
    return hashlib.sha256(encoded(data).encode()).hexdigest()[:10]


class Layout:
    """The addresses of one project's slots in one store."""

    def __init__(self, spec: Spec, names: Mapping[Owner, str], revision: str) -> None:
        self.model, self._revision, self._entries = spec.model, revision, list(names.values())
        self._names = {**_history_names(spec), **names}
        self.periods: dict[Owner, Period] = {
            ("spent" if isinstance(each, Budget) else "total", each.id): each.period
            for each in spec.periodic
            if each.period
        }
        self.rules = spec.enforced_rules
        self.enforced_histories = frozenset(owner for owner in names if owner[0] in HISTORY.values())
        self.empty = State(spec.model)
        self._own = _owned_by_conversations(spec)

    def require_current(self, rows: Transaction) -> None:
        """A worker must not go on counting in rows that a later release has given up."""
        if (header := rows.get(_HEADER)) is None:
            raise StoreError(UNREACHABLE, "its rows were deleted while it was open")
        if header["revision"] != self._revision:
            for name in self._entries:
                if rows.get(address(SHARED, _ENTRY, name)) is None:
                    raise UsageError(f"another release of the project has replaced {name!r} in the guard's store")
            self._revision = header["revision"]

    def prefix(self, owner: Owner, conversation: str) -> str:
        return prefix(conversation if owner in self._own else SHARED, self._names[owner])

    def address(self, slot: Slot, conversation: str) -> Address:
        """`conversation` is the one in which the slot is read, unless its key names one."""
        kind, name, key = slot
        if key and isinstance(key[0], ConversationKey):
            conversation, key = str(key[0]), key[1:]
        return self.prefix((kind, name), conversation) + encoded_key(key)

    def slot(self, owner: Owner, key: Key, conversation: str) -> Slot:
        is_own = self.model.has_conversations and owner in self._own
        key = (*key[:-1], PeriodKey(key[-1])) if owner in self.periods else key
        return *owner, (ConversationKey(conversation), *without_conversation(key)) if is_own else key

    def first_period_address(self, owner: Owner) -> Address:
        """Its row names the earliest period whose totals have not expired."""
        return address(SHARED, "first period", self._names[owner])

    def is_shared(self, owner: Owner) -> bool:
        return owner not in self._own

    def slots(self, rows: Transaction, owner: Owner, conversation: str) -> Iterator[tuple[Slot, Any]]:
        """Each one that has a row, with the data of that."""
        for place, data in rows.scan(self.prefix(owner, conversation)):
            yield self.slot(owner, key_of(place), conversation), data

    def state(self, rows: Transaction, conversation: str, now: datetime | None = None) -> State:
        """All that one conversation sees. Without `now`, no age is known."""
        empty = State(self.model).within(conversation)
        owners = (owner for owner in self._names if owner[0] != "label")
        found = (each for owner in owners for each in self.slots(rows, owner, conversation))
        return empty.updated({slot: self.value(slot, data, now) for slot, data in found})

    def value(self, slot: Slot, data: Any, now: datetime | None = None) -> Any:
        """What the data of a row means. A row of labels has those that were gained, and those that were forgotten."""
        kind, name, _ = slot
        if kind == "cell":
            if now and isinstance(data, dict) and "since" in data:
                data = [Since(datetime.fromisoformat(data["since"]), data["unit"]).at(now)]
            # A worker of another release may have assigned a value that this one does not know.
            is_known = isinstance(data, list) and tupled(data[0]) in self.model.state[name].type
            return tupled(data[0]) if is_known else UNSURE
        if kind == "labels":
            return self.model.initial_labels(name).difference(data[1]).union(data[0])
        return frozenset(data) if isinstance(data, list) else data


UNSURE = ""  # stands in a cell for a value that is not known. No type contains it, and it saves as JSON.
REVEALED = "revealed"  # follows the value in the row of a cell, if a result gave that and no effect
UNREAD_ROW = {"unread": True}  # of a cell whose value a result should have shown and did not


def is_from_a_result(data: object) -> bool:
    """Whether the row of a cell was written for an action's `returns`."""
    return "unsure" not in data if isinstance(data, dict) else isinstance(data, list) and data[1:] == [REVEALED]


def opened(rows: Transaction, spec: Spec, discard: Collection[str] = ()) -> Layout:
    """Make the store ready for this project. Raises `UsageError` if that would lose something not in `discard`."""
    header = rows.get(_HEADER) or {"version": VERSION, "revision": ""}
    if header["version"] > VERSION:
        raise UsageError("the guard's store is from a later version of policyfuzz")
    stored = {key_of(place): _Description(**data) for place, data in rows.scan(prefix(SHARED, _ENTRY))}
    wanted = _descriptions(spec)
    names = _taken_over(rows, spec, wanted, stored)
    new = {owner: each for owner, each in wanted.items() if owner not in names}
    losses = dict(_losses(rows, {name: stored[name] for name in stored.keys() - names.values()}, new.values()))
    for each in new.values():  # an old worker that is started again must not find its totals at zero
        if rows.get(address(SHARED, _DISCARDED, each.rows)):
            losses[each.rows] = f"{each} was discarded by another release"
    if unaccepted := {name: why for name, why in losses.items() if why and name not in discard}:
        raise UsageError(
            f"the guard's store cannot keep all that it holds under this project: {'; '.join(unaccepted.values())}. "
            f"Undo that edit, or start those afresh with pf.Guards(..., discard={sorted(unaccepted)}), after which "
            "workers that still run the old project refuse every call"
        )
    for name, why in losses.items():
        rows.delete(address(SHARED, _ENTRY, name))
        if why:
            is_stored = name in stored
            rows.put(address(SHARED, _DISCARDED, stored[name].rows if is_stored else name), is_stored or None)
    # The rows of what is discarded stay where they are, so later entries need names that were never used.
    revision = secrets.token_hex(3) if losses else header["revision"]
    # A rule that only reported until now is the exception: it goes on with its history.
    names |= {owner: each.rows + revision * (each.kind != "rule" or each.rows in losses) for owner, each in new.items()}
    for owner, each in wanted.items():
        if stored.get(names[owner]) != each:
            rows.put(address(SHARED, _ENTRY, names[owner]), vars(each))
    rows.put(_HEADER, {"version": VERSION, "revision": revision})
    return Layout(spec, names, revision)


def _taken_over(
    rows: Transaction, spec: Spec, wanted: Mapping[Owner, _Description], stored: Mapping[str, _Description]
) -> dict[Owner, str]:
    """For each entry that the store knows, the name of its rows."""

    def identity(each: _Description) -> str:
        return encoded([each.kind, each.details if each.kind == "budget" else each.name, each.fixed])

    known = {identity(each): name for name, each in stored.items()}
    names = {owner: known[identity(each)] for owner, each in wanted.items() if identity(each) in known}
    for (kind, variable), name in list(names.items()):
        if kind == "cell" and wanted[kind, variable].details != stored[name].details:  # its type has other values
            declared = spec.model.state[variable].type
            held = (data for _, data in rows.scan(prefix(SHARED, name)) if isinstance(data, list))
            if any(tupled(data[0]) not in declared for data in held):
                del names[kind, variable]
    # A budget whose name, tools or reset were edited keeps its totals, if only one can be meant.
    left = {name: each for name, each in stored.items() if each.kind == "budget" and name not in names.values()}
    pairs = [
        (owner, name)
        for owner, new in wanted.items()
        for name, old in left.items()
        if new.kind == "budget" and owner not in names and new.fixed == old.fixed and _overlap(new, old)
    ]
    names |= {owner: name for owner, name in pairs if _have_one_id(wanted[owner], left[name])}
    pairs = [(owner, name) for owner, name in pairs if owner not in names and name not in names.values()]
    owners, olds = Counter(owner for owner, _ in pairs), Counter(name for _, name in pairs)
    return names | {owner: name for owner, name in pairs if owners[owner] == olds[name] == 1}


def _have_one_id(one: _Description, other: _Description) -> bool:
    return bool(one.details["id"]) and one.details["id"] == other.details["id"]


def _overlap(one: _Description, other: _Description) -> bool:
    return _have_one_id(one, other) or not {*one.details["tools"]}.isdisjoint(other.details["tools"])


def _losses(
    rows: Transaction, gone: Mapping[str, _Description], new: Collection[_Description]
) -> Iterator[tuple[str, str]]:
    """What has gone while something of its kind has come, as in a renaming. The text is empty if it holds nothing.

    What is only removed loses nothing that the project still reads, and stays for the workers that run the old one.
    """
    for name, old in sorted(gone.items()):
        if not (others := [each for each in new if each.kind == old.kind]):
            continue
        if not (_is_held(rows, old.name) if old.kind == "label" else rows.has_rows_of(name)):
            yield name, ""
            continue
        is_budget = old.kind == "budget"
        edited = next((each for each in others if (_overlap(each, old) if is_budget else each.name == old.name)), None)
        if edited is None:
            yield name, f"{old} is gone and {others[0]} is new, so it may have been renamed"
            continue
        was, now = (old.fixed, edited.fixed) if old.fixed != edited.fixed else (old.details, edited.details)
        changed = (key for key in was | now if was.get(key) != now.get(key))
        changes = [f"{key} was {encoded(was.get(key))} and is {encoded(now.get(key))}" for key in changed]
        yield name, f"in {old}, {', and '.join(changes)}"


def successors(old: Spec, new: Spec) -> dict[Owner, Owner]:
    """For each variable, budget, holder or rule of an old project, the one that means the same but for its scope."""

    def meaning(each: _Description) -> object:
        return each.kind, {key: value for key, value in each.fixed.items() if key != "scope"}

    found = {owner: owner for owner, name in _history_names(old).items() if _history_names(new).get(owner) == name}
    for owner, was in _descriptions(old).items():
        alike = {own: now for own, now in _descriptions(new).items() if meaning(now) == meaning(was)}
        if was.kind == "budget":
            same = [own for own, now in alike.items() if now.details == was.details]
            overlapping = [own for own, now in alike.items() if _overlap(now, was)]
            if same or len(overlapping) == 1:
                found[owner] = (same or overlapping)[0]
        elif owner in alike:
            found[owner] = owner
    return found


def _is_held(rows: Transaction, label: str) -> bool:
    held = (data[0] for place, data in rows.scan("") if place.split("\t")[1].startswith(('"store ', '"actor ')))
    return any(label in each for each in held)


@lru_cache(16)
def _descriptions(spec: Spec) -> dict[Owner, _Description]:
    model, own, found = spec.model, _owned_by_conversations(spec), {}

    def scope(*owner: str) -> str:
        return "conversation" if owner in own else "shared"

    for name, variable in model.state.items():
        fixed = {"per": [each.words for each in variable.per], "type": variable.type.element.words}
        fixed |= {"scope": scope("cell", name)}
        values = f"{variable.type} ({variable.type.size})"
        found["cell", name] = _Description("variable", name, fixed, {"type": values})
    for budget in spec.budgets:
        fixed = {"per": ["".join(each.split()) for each in budget.per], "scope": scope("spent", budget.id)}
        found["spent", budget.id] = _budget_description(spec, budget, fixed | _calendar(spec, budget.period))
    for name, rule in spec.enforced_rules.items():
        if has_history(rule):
            found[HISTORY[rule.kind], name] = _rule_description(spec, rule)
    for name in model.stores:
        found["labels", name] = _Description("store", name, {"scope": scope("labels", name)}, {})
    for name in model.actors:
        found["labels", name] = _Description("actor", name, {"context": model.holder(name)}, {})
    return found | {("label", name): _Description("label", name, {}, {}) for name in model.labels}


def has_history(rule: Rule) -> bool:
    return rule.kind in HISTORY and not only_needs_asking(rule)


def _calendar(spec: Spec, period: Period | None) -> dict[str, Any]:
    return {"period": period, "timezone": str(spec.model.timezone)} if period else {}


def _rule_description(spec: Spec, rule: Rule) -> _Description:
    """`fixed` has what gives its history a meaning. A limit or a condition can be edited without a loss."""
    is_own = spec.model.is_per_conversation(rule)
    fixed: dict[str, Any] = {"kind": rule.kind, "scope": "conversation" if is_own else "shared"}
    fixed["keys"] = ["".join(each.split()) for each in keys_of(rule)]
    if isinstance(rule, CumulativeLimit):
        hows = (spec.model.actions[name].real_args.get(rule.field or "") for name in rule.pattern.actions)
        scales = sorted({how.scale or 1 for how in hows if how} - {1})
        fixed |= {"field": rule.field, "scale": scales, **_calendar(spec, rule.period)}
    elif isinstance(rule, CapabilityCombination):
        fixed |= {"capabilities": sorted(rule.capabilities), "across_actors": rule.across_actors}
    else:
        fixed["actions"] = [sorted(each.actions) for each in patterns_of(rule)]
    return _Description("rule", rule.id, fixed, {})


def _budget_description(spec: Spec, budget: Budget, fixed: dict[str, Any]) -> _Description:
    actions = [spec.model.actions[name] for name in budget.actions]
    scales = {
        each.real_args[name].scale or 1 if name in each.real_args else 1
        for each in actions
        for name in (budget.charge or each.cost).root.names()
    }
    fixed |= {"charge": "".join(budget.charge.text.split()) if budget.charge else "cost", "scale": sorted(scales - {1})}
    reset = budget.reset_by
    details = {
        "id": "" if re.fullmatch(r"b\d+", budget.id) else budget.id,  # such an id only gives its place in the list
        "tools": sorted({each.tool for each in actions}),
        "actors": sorted(budget.actors),
        "reset_by": [sorted(reset.actions), reset.when.text] if reset else None,
    }
    return _Description("budget", budget.id, fixed, details)


@lru_cache(16)
def _owned_by_conversations(spec: Spec) -> frozenset[Owner]:
    """An actor's context is always a conversation's own, since no agent sees what another conversation has read."""
    model = spec.model
    own = [("cell", name) for name, each in model.state.items() if model.is_per_conversation(each)]
    own += [("spent", each.id) for each in spec.budgets if model.is_per_conversation(each)]
    rules = spec.followed_rules.values()
    own += [(HISTORY.get(each.kind, ""), each.id) for each in rules if model.is_per_conversation(each)]
    own += [("labels", name) for name in model.stores if model.holds_per_conversation(name)]
    return frozenset(own + [("labels", name) for name in model.actors])


@lru_cache(16)
def _history_names(spec: Spec) -> dict[Owner, str]:
    """The history of a rule that only reports simply starts again after an edit that gives it another meaning."""
    remembering = filter(has_history, spec.followed_rules.values())
    return {(HISTORY[rule.kind], rule.id): _rule_description(spec, rule).rows for rule in remembering}
