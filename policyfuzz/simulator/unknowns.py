"""Notice when an outcome rests on an unknown cell that no start gave.

Such a cell is *missing*. It reads as its type's first value, which makes one possible run but decides nothing about a
real one. A judged call that needed one may or may not have happened, so all that it could change is then in *doubt*,
and a later call that reads any of that needs the same cell.

The given cells are their variable's `overrides`, which is only ever asked for one index at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from policyfuzz.base.text import join_words
from policyfuzz.language.spec import Action, Spec
from policyfuzz.language.values import Value
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import Key, Slot, State, cell_name
from policyfuzz.simulator.steps import Call, Step

Cell = tuple[str, Key]


@dataclass(frozen=True, repr=False, eq=False)
class Watched(State):
    """A state that adds to `missing` as it is read. Those made from it add to the same."""

    missing: dict[Cell, None] = field(default_factory=dict)

    @staticmethod
    def of(state: State) -> Watched:
        return Watched(state._model, state._recent, state._settled)

    def __getitem__(self, slot: Slot) -> Any:
        if doubt := super().__getitem__(("doubt", slot[1], ())):
            self.missing.update(dict.fromkeys(sorted(doubt, key=str)))
        elif slot not in self._recent and slot not in self._settled and self._is_missing(slot):
            self.missing[slot[1:]] = None
        return super().__getitem__(slot)

    def updated(self, changes: Mapping[Slot, Any]) -> State:
        return replace(Watched.of(super().updated(changes)), missing=self.missing)


def unwatched(step: Step, before: State) -> Step:
    return replace(step, before=before, after=State(before._model, step.after._recent, step.after._settled))


def unknown_cells_read(spec: Spec, calls: Iterable[Call], minded: Collection[str] = ()) -> dict[Cell, Value]:
    """The missing cells that these calls read, each with the value that it is taken to have."""
    watched = Watched.of(State(spec.model))
    state: State = watched
    for call in calls if spec.model.unknowns else ():
        state = attempt(spec, state, call, minded).after
    return {(name, index): spec.model.state[name].initial(index) for name, index in watched.missing}


def doubts(spec: Spec, action: Action, actor: str, missing: Collection[Cell]) -> dict[Slot, Any]:
    """Changes that put in doubt whatever this call could change."""
    names = [effect.target.value for effect in action.effects]
    names += [each.id for each in (*spec.budgets_by_action.get(action.id, ()), *spec.rules_for(action.id))]
    if spec.model.labels:
        names += [*action.targets, *[spec.model.holder(actor)] * bool(action.reads or action.forgets)]
    return dict.fromkeys((("doubt", name, ()) for name in names), frozenset(list(missing)[:1]))


def why_unsure(missing: Collection[Cell]) -> str:
    cells = join_words(cell_name(*each) for each in missing)
    return f"it depends on the unknown {cells}, which `start` does not give"
