"""Everything that is true between two calls, history included."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import product
from typing import Any

from rpds import HashTrieMap

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import Effect, Node, evaluate, plain_loop
from policyfuzz.language.periods import period_name
from policyfuzz.language.spec import Budget, Goal, Model, RuleEntry, Variable
from policyfuzz.language.values import Type, Value, value_text

Key = tuple[Value, ...]
Slot = tuple[str, str, Key]
"""(kind, name, key). Kinds: cell, labels; spent (a budget); total, progress, used, approvers (a rule); goal; doubt;
elapsed (how many of a period have passed); now; and for `unknowns.py` doubts, assigned and age.

If each conversation has its own, the key begins with a `ConversationKey`. At a real time, the key of a total with a
period ends with a `PeriodKey`.
"""
NOW: Slot = ("now", "", ())
FIRST_CONVERSATION = "conversation_1"  # that of a call which names none
_NEW_CONVERSATION = "\0new"  # one in which nothing has happened yet

_NOTHING: frozenset[str] = frozenset()
_FEW_SLOTS, _MANY_SLOTS = 32, 256
_NO_SLOTS: Mapping[Slot, Any] = HashTrieMap()
_ABSENT = object()


class ConversationKey(str):
    """A conversation's name at the head of a slot's key. Its class tells it from an index."""

    __slots__ = ()


class PeriodKey(str):
    """The name of a real period, such as 2027-01-02, at the end of a total's key."""

    __slots__ = ()


def without_conversation(key: Key) -> Key:
    return key[1:] if key and isinstance(key[0], ConversationKey) else key


def bare_key(key: Key) -> Key:
    """Only the values that the project's own keys give, without a conversation or a period."""
    return without_conversation(key[:-1] if key and isinstance(key[-1], PeriodKey) else key)


def cell_name(name: str, index: Iterable[Value]) -> str:
    """As an expression would name it, so without the conversation."""
    inside = ", ".join(map(value_text, bare_key(tuple(index))))
    return f"{name}[{inside}]" if inside else name


def ids_in(model: Model, type_name: str) -> Sequence[str]:
    """The ids of an open type in this run. There is always one, even if nothing names it."""
    return model.ids.get(type_name) or [str(Type.open(type_name).values[0])]


def indexes(model: Model, variable: Variable) -> Iterator[Key]:
    """The index of each cell that the variable has in this run."""
    return product(*(ids_in(model, each.open_name) if each.open_name else each.values for each in variable.per))


@dataclass(frozen=True, repr=False, eq=False)
class Settled:
    """The older slots of a state, in a persistent map that later states share and so need not copy.

    `last` is the latest batch of slots that went into it. Two states can be compared by their batches alone.
    """

    slots: Mapping[Slot, Any] = field(default_factory=lambda: _NO_SLOTS)
    last: Batch = field(default_factory=lambda: Batch())


@dataclass(frozen=True, repr=False, eq=False)
class Batch:
    """The slots that were moved into `Settled` at one time. With `earlier`, the batches form a linked list."""

    slots: tuple[Slot, ...] = ()
    earlier: Batch | None = None
    number: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, ()  # a copy does without the chain, which is too deep to recurse through

    def since_common(self, other: Batch) -> list[Slot] | None:
        """The slots that either has settled since the last batch that they share, if there is one."""
        one, slots = self, list[Slot]()
        while one is not other:
            if one.number < other.number:
                one, other = other, one
            if one.earlier is None:
                return None
            slots += one.slots
            one = one.earlier
        return slots


class RunCache(dict[str, Any]):
    """What is worked out once for all the states that come from one start. A copy begins empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return RunCache, ()


@dataclass(frozen=True, repr=False, eq=False)
class State:
    """Everything that is true between two calls. Read it with `cell`, `cells` and `labels`.

    It never changes. Only slots that differ from the start are stored, so equal states compare equal. It holds every
    conversation, and is read from one of them: that of its step, or the one given to `within`.
    """

    _model: Model
    # A step copies only the recent slots. Once those are many they join the settled ones, which later states share.
    _recent: Mapping[Slot, Any] = field(default_factory=FrozenMap)
    _settled: Settled = field(default_factory=Settled)
    _cache: RunCache = field(default_factory=RunCache)
    _conversation: str = FIRST_CONVERSATION

    @property
    def _parts(self) -> tuple[Model, Mapping[Slot, Any], Settled, RunCache, str]:
        """The fields, from which a subclass makes the same state, as in `Watched(*state._parts)`."""
        return self._model, self._recent, self._settled, self._cache, self._conversation

    def within(self, conversation: str | None) -> State:
        """The same state as another conversation sees it. Without `conversations: any`, every name means the one."""
        name = conversation or FIRST_CONVERSATION
        if name == self._conversation or not self._model.has_conversations:
            return self
        self._conversations()[name] = None
        return State(*self._parts[:-1], name) if type(self) is State else replace(self, _conversation=name)

    def at(self, moment: datetime) -> State:
        """The same state at a real time, which must have a zone. Only the totals of that time's periods then count."""
        return self.updated({NOW: moment})

    def _conversations(self) -> dict[str, None]:
        """Every conversation that may differ from a new one. The states of a run share this list."""
        if "conversations" not in self._cache:
            keys = [key for (_, _, key), _ in self._stored_items()]
            keys += [key for name in self._model.unknowns for key in self._model.state[name].overrides]
            named = sorted({str(key[0]) for key in keys if key != without_conversation(key)})
            self._cache["conversations"] = dict.fromkeys([self._conversation, *named])
        found: dict[str, None] = self._cache["conversations"]
        return found

    def _in_some_conversation(self, condition: Node) -> bool:
        """Whether a condition on the state is true for any conversation."""
        return self._where_true(condition) is not None

    def _where_true(self, condition: Node) -> State | None:
        """The state as a conversation sees it for which a condition is true, or None if there is no such one.

        A conversation can begin at any moment without a step, so a new one counts too. That is left out only where the
        condition reads an unknown cell of the conversation's own: a start then names the one that matters.
        """
        model = self._model
        if not model.depends_on_conversation(condition):
            return self if evaluate(condition, {}, self) else None
        views = (replace(self, _conversation=name) for name in self._candidates_for(condition))
        return next((view for view in views if evaluate(condition, {}, view)), None)

    def _candidates_for(self, condition: Node) -> Collection[str]:
        """The conversations in which `_where_true` looks."""
        read = (self._model.state[node.value] for node in condition.walk() if node.op == "cell")
        is_open = any(each.unknown and self._model.is_per_conversation(each) for each in read)
        return dict.fromkeys([self._conversation, *self._conversations(), *[_NEW_CONVERSATION] * (not is_open)])

    def _key(self, owner: Variable | Budget | RuleEntry | Goal, key: Key = ()) -> Key:
        """The key of the owner's slot, as this conversation means it."""
        if (period := getattr(owner, "period", None)) and (moment := self[NOW]):
            key = (*key, PeriodKey(period_name(period, moment, self._model.timezone)))
        return (ConversationKey(self._conversation), *key) if self._model.is_per_conversation(owner) else key

    def _cell_slot(self, name: str, index: Key) -> Slot:
        return "cell", name, self._key(self._model.state[name], index) if self._model.has_conversations else index

    def _labels_slot(self, holder: str) -> Slot:
        is_own = self._model.holds_per_conversation(holder)
        return "labels", self._model.holder(holder), (ConversationKey(self._conversation),) if is_own else ()

    @cached_property
    def slots(self) -> Mapping[Slot, Any]:
        """Each slot that differs from the start, with its value."""
        if not self._settled.slots:
            return self._recent
        return FrozenMap(sorted(self._stored_items(), key=lambda item: repr(item[0])))

    def _stored_items(self) -> Iterator[tuple[Slot, Any]]:
        """The same as `slots`, in no fixed order."""
        yield from (item for item in self._settled.slots.items() if item[0] not in self._recent)
        yield from (item for item in self._recent.items() if not self._is_start(*item))

    def _is_start(self, slot: Slot, value: object) -> bool:
        return bool(value == self._start(slot)) and not self._is_missing(slot)

    def _is_stored(self, slot: Slot) -> bool:
        return slot in self._recent or slot in self._settled.slots

    def _stored(self, slot: Slot) -> Any:
        if slot in self._recent:
            return _ABSENT if self._is_start(slot, self._recent[slot]) else self._recent[slot]
        return self._settled.slots.get(slot, _ABSENT)

    def __eq__(self, other: object) -> bool:
        return not self._stored_otherwise(other) if isinstance(other, State) else NotImplemented

    def __hash__(self) -> int:
        """Large states are told apart by their size alone, since hashing every slot would slow each call down."""
        settled = self._settled.slots
        size = len(settled) + sum((self._stored(slot) is not _ABSENT) - (slot in settled) for slot in self._recent)
        return size if size > _MANY_SLOTS else hash(frozenset(self._stored_items()))

    def _start(self, slot: Slot) -> Any:
        """The value that the slot has before any call."""
        kind, name, key = slot
        if kind == "cell":
            return self._model.state[name].initial(key)
        if kind == "labels":
            return self._model.initial_labels(name)
        return _NOTHING if kind in ("used", "approvers", "doubt") else 0

    def _is_missing(self, slot: Slot) -> bool:
        """Whether it is an unknown cell that the start does not give. Any value that it is assigned is then stored."""
        kind, name, key = slot
        return kind == "cell" and not self._model.state[name].has_start(key)

    def __getitem__(self, slot: Slot) -> Any:
        if slot in self._recent:
            return self._recent[slot]
        value = self._settled.slots.get(slot, _ABSENT) if self._settled.slots else _ABSENT
        return self._start(slot) if value is _ABSENT else value

    def _peek(self, slot: Slot, default: object = None) -> Any:
        """What is stored for the slot, with no thought for its start."""
        value = self._recent.get(slot, _ABSENT)
        return self._settled.slots.get(slot, default) if value is _ABSENT else value

    def _without(self, slots: Collection[Slot]) -> State:
        """The state in which nothing is stored for these slots, so that they are read from the start again."""
        if not slots:
            return self
        recent = FrozenMap({slot: value for slot, value in self._recent.items() if slot not in slots})
        settled: Any = self._settled.slots
        for slot in slots:
            settled = settled.discard(slot)
        batch = Batch(tuple(slots), self._settled.last, self._settled.last.number + 1)
        return State(self._model, recent, Settled(settled, batch), self._cache, self._conversation)

    def updated(self, changes: Mapping[Slot, Any]) -> State:
        """A new state with these slots set. The simulator makes each call's effects with it."""
        recent = dict(self._recent)
        for slot, value in changes.items():
            if self._is_start(slot, value) and slot not in self._settled.slots:
                recent.pop(slot, None)
            else:
                recent[slot] = value
        if len(recent) <= _FEW_SLOTS:
            return State(self._model, FrozenMap(recent), self._settled, self._cache, self._conversation)
        slots: Any = self._settled.slots
        for slot, value in recent.items():
            slots = slots.discard(slot) if self._is_start(slot, value) else slots.insert(slot, value)
        last = self._settled.last
        settled = Settled(slots, Batch(tuple(recent), last, last.number + 1))
        return State(self._model, FrozenMap(), settled, self._cache, self._conversation)

    def _stored_otherwise(self, other: State) -> list[Slot]:
        """The slots that are stored differently in the other state. This is quick if the two share a recent ancestor.

        It includes an unknown cell that only one of them has assigned, even if it reads the same in both.
        """
        mine, theirs = self._recent, other._recent
        if self._settled is other._settled:
            if mine is theirs:
                return []
            slots = [slot for slot, value in theirs.items() if mine.get(slot, _ABSENT) != value]
            slots += [slot for slot in mine if slot not in theirs]
        elif (between := self._settled.last.since_common(other._settled.last)) is not None:
            slots = [*between, *mine, *theirs]
        else:
            slots = [*self._settled.slots, *other._settled.slots, *mine, *theirs]
        return [slot for slot in dict.fromkeys(slots) if self._stored(slot) != other._stored(slot)]

    def _beside(self, other: State) -> State:
        """A state equal to this one that shares its storage with the other, so that later comparisons are quick."""
        changed = other._stored_otherwise(self)
        if any(self._is_missing(slot) and not self._is_stored(slot) for slot in changed):
            return self  # no update makes a cell unknown again
        return other.updated({slot: self[slot] for slot in changed}).within(self._conversation)

    def _differences(self, other: State) -> list[Slot]:
        """The slots whose value is different in the other state."""
        return [slot for slot in self._stored_otherwise(other) if self[slot] != other[slot]]

    def cell(self, name: str, index: Key = ()) -> Value:
        """The value of one state variable, such as `cell("open")` or, with an index, `cell("paid", ("inv1",))`."""
        value: Value = self[self._cell_slot(name, index)]
        return value

    def labels(self, holder: str) -> frozenset[str]:
        """An actor's context, or the labels in a store."""
        labels: frozenset[str] = self[self._labels_slot(holder)]
        return labels

    def _ids(self, type_name: str) -> Sequence[str]:
        return ids_in(self._model, type_name)

    def _loop(self, loop: Node, names: Mapping[str, Value]) -> Any:
        return plain_loop(loop, names, self)

    def _rounds(self, effect: Effect, names: Mapping[str, Value]) -> Iterable[Mapping[str, Value]]:
        """The values of the names for each pass through an effect's loops."""
        return ({**names, **looped} for looped in effect.rounds(self))

    def cells(self) -> dict[str, Value]:
        """Every state cell, under a name such as `paid[inv1]`."""
        model = self._model
        listed = [(name, index) for name, variable in model.state.items() for index in indexes(model, variable)]
        changed = [
            (name, without_conversation(key)) for kind, name, key in self.slots if kind == "cell"
        ]  # of later ids
        return {cell_name(*each): self.cell(*each) for each in (*listed, *changed)}

    def cleared(
        self, kind: str, owner: Budget | RuleEntry, keys: Collection[str], values: Mapping[str, Value]
    ) -> dict[Slot, Any]:
        """The changes that reset the history of the budget or rule `owner`, for the keys that have these `values`.

        A key that `values` lacks matches anything, so a reset that names no customer resets them all.
        """
        if all(key in values for key in keys):  # they name one slot
            named = (kind, owner.id, self._key(owner, tuple(values[key] for key in keys)))
            return {} if self[named] == self._start(named) else {named: self._start(named)}
        slots = (slot for slot, _ in self._stored_items() if slot[:2] == (kind, owner.id))
        return {
            slot: self._start(slot)
            for slot in sorted(slots, key=repr)
            if slot[2] == self._key(owner, bare_key(slot[2]))
            and all(values.get(key, held) == held for key, held in zip(keys, bare_key(slot[2]), strict=True))
        }

    def __repr__(self) -> str:
        def named(name: str, key: Key) -> str:
            return cell_name(name, key) + ("" if key == without_conversation(key) else f" in {key[0]}")

        shown = {named(name, key): value for (kind, name, key), value in self.slots.items() if kind == "cell"}
        held = {named(name, key): sorted(value) for (kind, name, key), value in self.slots.items() if kind == "labels"}
        return f"State(changed cells={shown}, changed labels={held})"
