"""Notice when an outcome rests on an unknown cell that no start gave, or on ids that no start lists.

Such a cell is *missing*. It reads as its type's first value, which makes one possible run but decides nothing about a
real one. A judged call that needed one may or may not have happened, so all that it could change is then in *doubt*,
and a later call that reads any of that needs the same cell.

A recorded call may also have *neither outcome*, as after an exception. Each cell that it was to change is then in doubt
until a call assigns it again.

The given cells are their variable's `overrides`, which is only ever asked for one index at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from policyfuzz.base.text import join_words
from policyfuzz.language.expressions.tree import Effect, Node
from policyfuzz.language.spec import Action, Budget, RuleEntry, Spec
from policyfuzz.language.values import Type, Value
from policyfuzz.simulator.aggregates import FEW_IDS, Aggregates, Row
from policyfuzz.simulator.ids import Ids, unlisted_id
from policyfuzz.simulator.loops import (
    CannotTellError,
    Cell,
    CertainState,
    Names,
    loop_value,
    require_no_stranger,
    unlisted,
)
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import IDS, listed_ids, read_start
from policyfuzz.simulator.state import Slot, State, cell_name
from policyfuzz.simulator.steps import Call, Step

_SLOTS_PER_TERM = 8  # looking at so many slots takes about as long as one term of a loop
_OUTCOME_OF = "the outcome of "  # begins the name of a `Cell` that stands for a call's outcome


def _doubt_about(cell: Slot) -> Slot:
    return "doubt", cell[1], ("cell", *cell[2])


def _doubt_in_loops(name: str) -> Slot:
    """A loop reads the whole variable, and stays in doubt once any of its cells has been."""
    return "doubt", name, ("loops",)


def may_lack(state: State) -> bool:
    """Whether anything in this run has been put in doubt."""
    return "doubted" in state._cache


def _lacking(state: State, slot: Slot) -> Collection[Cell]:
    """The missing cells that the value of a slot rests on."""
    if doubt := State.__getitem__(state, ("doubt", slot[1], ())):
        return sorted(doubt, key=str)
    if slot[0] == "cell" and may_lack(state) and (doubt := State.__getitem__(state, _doubt_about(slot))):
        return sorted(doubt, key=str)
    if slot[0] == "cell" and state._model.state[slot[1]].unknown and not state._is_stored(slot):
        require_no_stranger(slot[2])
        return [slot[1:]] if state._is_missing(slot) else ()
    return ()


def _listed(state: State) -> Ids:
    if "listed" not in state._cache:
        state._cache["listed"] = listed_ids(state._model, *read_start(state._model, state._model.start))
    found: Ids = state._cache["listed"]
    return found


def _is_off_the_list(state: State, slot: Slot, value: object) -> bool:
    """Whether a function in `start` answered with an id that `start` does not list."""
    if slot[0] != "cell" or not (variable := state._model.state[slot[1]]).unknown or state._is_stored(slot):
        return False
    return bool(unlisted_id(_listed(state), variable.type.open_name, [value]))


def aggregates(state: State) -> Aggregates:
    if "aggregates" not in state._cache:
        state._cache["aggregates"] = Aggregates(state, lambda state, row: Recorded(*state._parts, row=row))
    found: Aggregates = state._cache["aggregates"]
    return found


@dataclass(frozen=True, repr=False, eq=False)
class Recorded(CertainState):
    """A state of a recording that raises `CannotTellError` when a missing cell is read.

    `row` is set while `aggregates.py` works out one id's share of a loop, so that it learns which slots were read.

    A recording knows of ids that a guard does not, such as those of later calls. With `hindsight`, one of them may
    settle an `any` or an `all`. That is never used to permit a call, which a guard could not have done.
    """

    row: Row | None = None
    hindsight: bool = False

    def __getitem__(self, slot: Slot) -> Any:
        if self.row:
            aggregates(self).depends(self.row, slot)
        for cell in _lacking(self, slot):
            raise CannotTellError(cell_name(*cell), cell)
        if _is_off_the_list(self, slot, value := super().__getitem__(slot)):
            raise unlisted(self._model.state[slot[1]].type.open_name)
        return value

    def _is_listed(self, type_name: str) -> bool:
        return type_name in _listed(self)

    def _loop(self, loop: Node, names: Names) -> Any:
        self._require_undoubted(loop)
        doubt = None
        try:
            self._require_indifferent(loop, names)
        except CannotTellError as error:
            if not self.hindsight or loop.op == "sum":
                raise
            doubt = error
        total, own_doubt = replace(self, hindsight=False)._total(loop, names)  # as in the rows of a view
        return loop_value(loop, total, doubt or own_doubt)

    def _require_undoubted(self, node: Node) -> None:
        """A doubt is about a whole variable or holder, so views need not follow it from row to row."""
        for each in node.walk() if may_lack(self) else ():
            holders = map(str, each.operands[1].type.values) if each.op == "holds" else ()
            for name in [each.value] if each.op == "cell" else map(self._model.holder, holders):
                for cell in _lacking(self, ("doubt", name, ())) or State.__getitem__(self, _doubt_in_loops(name)):
                    raise CannotTellError(cell_name(*cell), cell)

    def _total(self, loop: Node, names: Names) -> tuple[int, CannotTellError | None]:
        if found := aggregates(self).total(loop, names, self, self.row):
            return found
        self._spend(len(self._ids(loop.value[1].open_name)))
        return super()._total(loop, names)

    def _affected(self, effect: Effect, over: Type, names: Names) -> Sequence[Any]:
        ids = None
        if len(effect.loops) == 1 and over.open_name and all(each.op == "name" for each in effect.target.operands):
            self._require_undoubted(effect.when)
            ids = aggregates(self).affected(effect, names, self)
        ids = super()._affected(effect, over, names) if ids is None else ids
        self._spend(len(ids) if over.open_name else 0)
        return ids

    def _spend(self, terms: int) -> None:
        aggregates(self).spend(terms if terms > FEW_IDS else 0)


@dataclass(frozen=True, repr=False, eq=False)
class Watched(State):
    """A state that notes in `missing` each missing cell that is read, and goes on with an assumed value.

    The states that are made from it share the same `missing`. Its loops go over the ids of the run, as in a replay. It
    has nothing to do with the watched rules of `policyfuzz.system`.
    """

    missing: dict[Cell, None] = field(default_factory=dict)

    @classmethod
    def of(cls, state: State) -> Watched:
        return cls(*state._parts)

    def __getitem__(self, slot: Slot) -> Any:
        if lacking := _lacking(self, slot):
            self.missing.update(dict.fromkeys(lacking))
        return super().__getitem__(slot)

    def updated(self, changes: Mapping[Slot, Any]) -> State:
        if may_lack(self):
            changes = {**changes, **{_doubt_about(slot): frozenset() for slot in changes if slot[0] == "cell"}}
        return type(self)(*super().updated(changes)._parts, self.missing)


@dataclass(frozen=True, repr=False, eq=False)
class Judged(Watched):
    """A `Watched` state that also notes each loop whose value depends on ids that nobody has listed.

    It goes on with an arbitrary value, so the caller must decide nothing by the outcome once `missing` has an entry.
    """

    def __getitem__(self, slot: Slot) -> Any:
        if _is_off_the_list(self, slot, value := super().__getitem__(slot)) and not self._is_missing(slot):
            self.missing[unlisted(self._model.state[slot[1]].type.open_name).cell] = None
        return value

    def cleared(
        self, kind: str, owner: Budget | RuleEntry, keys: Collection[str], values: Mapping[str, Value]
    ) -> dict[Slot, Any]:
        if not all(key in values for key in keys):  # it looks at every slot, so it counts towards the cap on loops
            aggregates(self).spend(len(self._settled.slots) // _SLOTS_PER_TERM)
        return super().cleared(kind, owner, keys, values)

    def _loop(self, loop: Node, names: Names) -> Any:
        try:
            return Recorded(*self._parts)._loop(loop, names)
        except CannotTellError as error:
            self.missing[error.cell] = None
            return loop_value(loop, 0, None)

    def _rounds(self, effect: Effect, names: Names) -> Iterable[Names]:
        try:
            return Recorded(*self._parts)._rounds(effect, names)
        except CannotTellError as error:
            self.missing[error.cell] = None
            return ()


def unwatched(step: Step, before: State) -> Step:
    """The step with plain states in place of `Watched` ones."""
    return step._with(before=before, after=State(*step.after._parts))


def unknown_cells_read(spec: Spec, calls: Iterable[Call], minded: Collection[str] = ()) -> dict[Cell, Value]:
    """The missing cells that these calls read, each with the value that it is taken to have."""
    watched = Watched.of(State(spec.model))
    state: State = watched
    for call in calls if spec.model.unknowns else ():
        state = attempt(spec, state, call, minded).after
    return {(name, index): spec.model.state[name].initial(index) for name, index in watched.missing}


def changeable(spec: Spec, action: Action, actor: str) -> list[str]:
    """The names of whatever this call could change."""
    names = [effect.target.value for effect in action.effects]
    names += [each.id for each in (*spec.budgets_by_action.get(action.id, ()), *spec.rules_for(action.id))]
    if spec.model.labels:
        names += [*action.targets, *[spec.model.holder(actor)] * bool(action.reads or action.forgets)]
    return names


def doubted(state: State, names: Iterable[str], missing: Collection[Cell]) -> State:
    """The state with these variables, budgets, rules, actors and stores in doubt, because of the `missing` cells."""
    state._cache["doubted"] = True
    return state.updated(dict.fromkeys((("doubt", name, ()) for name in names), frozenset(list(missing)[:1])))


def with_neither_outcome(step: Step) -> Step:
    """A step that was played as a success, where the record does not show whether the call did its work.

    It stays charged, and its labels have moved. It has reset no total, made nobody forget and given no approval.
    """
    before, after, cause = step.before, step.after, frozenset([(_OUTCOME_OF + step.action, ())])
    changes: dict[Slot, Any] = {}
    for slot in before._stored_otherwise(after) if step.happened else ():
        kind, name, _ = slot
        if kind == "cell":
            changes |= {slot: before[slot], _doubt_about(slot): cause, _doubt_in_loops(name): cause}
            before._cache["doubted"] = True
        elif kind in ("spent", "progress"):
            changes[slot] = max(before[slot], after[slot])
        elif kind == "labels":
            changes[slot] = before[slot] | after[slot]
        elif kind == "approvers":
            changes[slot] = before[slot] & after[slot]
        elif kind == "doubt" and not after[slot]:
            changes.setdefault(slot, before[slot])
    return step._with(after=after.updated(changes))


def why_unsure(missing: Collection[Cell]) -> str:
    if calls := [name for name, _ in missing if name.startswith(_OUTCOME_OF)]:
        return f"it depends on {calls[0]}, which the record does not show to be a success or a failure"
    types = [name.removeprefix(IDS) for name, _ in missing if name.startswith(IDS)]
    cells = join_words(cell_name(*each) for each in missing if not each[0].startswith(IDS))
    causes = [f"the unknown {cells}, which `start` does not give"] if len(types) < len(missing) else []
    return "it depends on " + ", and on ".join([*causes, *(str(unlisted(each)) for each in types)])
