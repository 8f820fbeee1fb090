"""The state during one decision. It fetches what the host knows, and raises where nobody does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.runtime.guard.host import Host
from policyfuzz.simulator.ids import Ids
from policyfuzz.simulator.loops import CertainState, require_no_stranger
from policyfuzz.simulator.state import Slot, State, cell_name

UNSURE = ""  # stands in a cell for a value that is not known. No type contains it, and it saves as JSON.


@dataclass
class Sources:
    """`named` has the ids in the call. `fetched` collects the host's answers, to keep if the call is admitted."""

    host: Host
    named: Ids
    fetched: dict[Slot, Any] = field(default_factory=dict)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LiveState(CertainState):
    sources: Sources

    @staticmethod
    def of(state: State, sources: Sources) -> LiveState:
        return LiveState(*state._parts, sources=sources)

    def _lacks(self, slot: Slot) -> bool:
        if self._is_stored(slot):
            return bool(super().__getitem__(slot) == UNSURE)
        return self._is_missing(slot)

    def __getitem__(self, slot: Slot) -> Any:
        if slot[0] != "cell" or not self._lacks(slot):
            return super().__getitem__(slot)
        if slot not in self.sources.fetched:
            self.sources.fetched[slot] = self._fetch(slot)
        return self.sources.fetched[slot]

    def _fetch(self, slot: Slot) -> Any:
        _, name, index = slot
        require_no_stranger(index)
        if super().__getitem__(slot) != UNSURE:
            return self.sources.host.starting_value(name, index)
        return self.sources.host.value_now(name, index, f"{cell_name(name, index)}, which a failed call left unsure")

    def updated(self, changes: Mapping[Slot, Any]) -> State:
        return LiveState.of(super().updated(changes), self.sources)

    def _differences(self, other: State) -> list[Slot]:
        return plain(self)._differences(plain(other))

    def _is_listed(self, type_name: str) -> bool:
        return type_name in self.sources.host.ids

    def _ids(self, type_name: str) -> Sequence[str]:
        """An id that no cell, no argument and no answer of the host mentions is just like a stranger."""
        listed = self.sources.host.ids.get(type_name, ())
        return sorted({*self.sources.named.get(type_name, ()), *self._ids_in_cells(type_name), *listed})

    def _ids_in_cells(self, type_name: str) -> Iterator[str]:
        for (kind, name, index), value in (*self.sources.fetched.items(), *self._stored_items()):
            if kind == "cell":
                variable = self._model.state[name]
                typed = zip((*variable.per, variable.type), (*index, value), strict=True)
                yield from (str(each) for declared, each in typed if each and declared.open_name == type_name)


def plain(state: State) -> State:
    """An ordinary state, which holds what was fetched."""
    kept = State(*state._parts)
    if not isinstance(state, LiveState) or not state.sources.fetched:
        return kept
    return kept.updated({slot: value for slot, value in state.sources.fetched.items() if state._lacks(slot)})
