"""Everything that is true between two calls, history included."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Model, Variable
from policyfuzz.language.values import Type, Value, value_text

Key = tuple[Value, ...]
Slot = tuple[str, str, Key]
"""(kind, name, key). Kinds: cell, labels; spent (a budget); total, progress, used, approvers (a rule); goal; doubt."""

_NOTHING: frozenset[str] = frozenset()
_FEW_SLOTS = 64


def cell_name(name: str, index: Iterable[Value]) -> str:
    inside = ", ".join(map(value_text, index))
    return f"{name}[{inside}]" if inside else name


def ids_in(model: Model, type_name: str) -> Sequence[str]:
    """The ids of an open type in this run. There is always one, even if nothing names it."""
    return model.ids.get(type_name) or [str(Type.open(type_name).values[0])]


def indexes(model: Model, variable: Variable) -> Iterator[Key]:
    """Of each of its cells in this run."""
    return product(*(ids_in(model, each.open_name) if each.open_name else each.values for each in variable.per))


@dataclass(frozen=True, repr=False, eq=False)
class State:
    """Everything that is true between two calls. Read it with `cell`, `cells` and `labels`.

    It never changes. Only slots that differ from the start are stored, so equal states compare equal.
    """

    _model: Model
    # A step copies only the recent slots. Once those are many they join the settled ones, which later states share.
    _recent: Mapping[Slot, Any] = field(default_factory=FrozenMap)
    _settled: Mapping[Slot, Any] = field(default_factory=FrozenMap)

    @cached_property
    def slots(self) -> Mapping[Slot, Any]:
        """Each slot that differs from the start, with its value."""
        return self._merged() if self._settled else self._recent

    def _merged(self) -> Mapping[Slot, Any]:
        slots = {**self._settled, **self._recent}
        for slot, value in self._recent.items():
            if value == self._start(slot) and not self._is_missing(slot):
                del slots[slot]
        return FrozenMap(slots)

    def __eq__(self, other: object) -> bool:
        return self.slots == other.slots if isinstance(other, State) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.slots)

    def _start(self, slot: Slot) -> Any:
        kind, name, key = slot
        if kind == "cell":
            return self._model.state[name].initial(key)
        if kind == "labels":
            return self._model.initial_labels(name)
        return _NOTHING if kind in ("used", "approvers", "doubt") else 0

    def _is_missing(self, slot: Slot) -> bool:
        """Whether it is an unknown cell that the start does not give. Any value that it is assigned is then stored."""
        kind, name, key = slot
        return kind == "cell" and (variable := self._model.state[name]).unknown and key not in variable.overrides

    def __getitem__(self, slot: Slot) -> Any:
        if slot in self._recent:
            return self._recent[slot]
        return self._settled[slot] if slot in self._settled else self._start(slot)

    def updated(self, changes: Mapping[Slot, Any]) -> State:
        """A new state with these slots set. The simulator makes each call's effects with it."""
        recent = dict(self._recent)
        for slot, value in changes.items():
            if value == self._start(slot) and slot not in self._settled and not self._is_missing(slot):
                recent.pop(slot, None)
            else:
                recent[slot] = value
        after = State(self._model, FrozenMap(recent), self._settled)
        if len(recent) > _FEW_SLOTS and len(recent) ** 2 > len(self._settled):
            return State(self._model, FrozenMap(), after._merged())
        return after

    def _differences(self, other: State) -> list[Slot]:
        """The slots that have another value there."""
        settled = {} if self._settled is other._settled else {**self._settled, **other._settled}
        return [slot for slot in {**settled, **self._recent, **other._recent} if self[slot] != other[slot]]

    def cell(self, name: str, index: Key = ()) -> Value:
        """The value of one state variable, such as `cell("open")` or, with an index, `cell("paid", ("inv1",))`."""
        value: Value = self["cell", name, index]
        return value

    def labels(self, holder: str) -> frozenset[str]:
        """An actor's context, or the labels in a store."""
        labels: frozenset[str] = self["labels", self._model.holder(holder), ()]
        return labels

    def _ids(self, type_name: str) -> Sequence[str]:
        return ids_in(self._model, type_name)

    def cells(self) -> dict[str, Value]:
        """Every state cell, under a name such as `paid[inv1]`."""
        model = self._model
        listed = [(name, index) for name, variable in model.state.items() for index in indexes(model, variable)]
        changed = [(name, index) for kind, name, index in self.slots if kind == "cell"]  # perhaps of a later id
        return {cell_name(*each): self.cell(*each) for each in (*listed, *changed)}

    def cleared(self, kind: str, name: str, keys: Collection[str], values: Mapping[str, Value]) -> dict[Slot, Any]:
        """Changes that reset each slot whose key agrees with `values` on the keys that `values` has."""
        if all(key in values for key in keys):  # they name one slot
            named = (kind, name, tuple(values[key] for key in keys))
            return {} if self[named] == self._start(named) else {named: self._start(named)}
        return {
            slot: self._start(slot)
            for slot in self.slots
            if slot[:2] == (kind, name)
            and all(values.get(key, held) == held for key, held in zip(keys, slot[2], strict=True))
        }

    def __repr__(self) -> str:
        shown = {cell_name(name, key): value for (kind, name, key), value in self.slots.items() if kind == "cell"}
        held = {name: sorted(value) for (kind, name, _), value in self.slots.items() if kind == "labels"}
        return f"State(changed cells={shown}, changed labels={held})"
