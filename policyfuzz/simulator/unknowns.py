"""Notice when an outcome rests on an unknown cell that no start gave, or on ids that no start lists.

Such a cell is *missing*. It reads as its type's first value, which makes one possible run but decides nothing about a
real one. A judged call that needed one may or may not have happened, so all that it could change is then in *doubt*,
and a later call that reads any of that needs the same cell.

A recorded call may also have *neither outcome*, as after an exception. Each cell that it was to change is then in doubt
until a call assigns it again, or a result shows it.

Doubts are kept in slots of their own, each with its cause. One is about a single slot, or about all that a variable, a
budget or a rule holds. The second kind is counted, and a cell is free of it if it was assigned since the last.

The given cells are their variable's `overrides`, which is only ever asked for one index at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, cast

from policyfuzz.base.text import join_words
from policyfuzz.language.expressions.tree import Effect, Node
from policyfuzz.language.spec import Action, Budget, Model, RuleEntry, Spec
from policyfuzz.language.values import Type, Value
from policyfuzz.simulator.aggregates import FEW_IDS, Aggregates, Row
from policyfuzz.simulator.conversation_scans import FEW_CONVERSATIONS, ConversationScan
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
from policyfuzz.simulator.state import FIRST_CONVERSATION, NOW, ConversationKey, Key, RunCache, Slot, State, cell_name
from policyfuzz.simulator.steps import Call, Step

_UNSET = object()
_SLOTS_PER_TERM = 8  # looking at so many slots takes about as long as one term of a loop
_SINGLE_SLOTS = ("single", "slots")
_BECAUSE = "because "  # begins the name of a `Cell` that stands for another cause of doubt
NO_TIME = (f"{_BECAUSE}the time of the call, which the record does not give; pass `now`", ())
Age = Callable[[datetime], int | None]
"""What a cell with `age` holds at a given moment, or None if that is not known."""


@dataclass(frozen=True)
class UnknownValue:
    """Stands for an argument or a cell whose value the record does not give, through no fault of the call."""

    reason: str

    def __repr__(self) -> str:
        return "?"


class PartlyKnown(dict[str, Any]):
    """Some of a call's arguments. Reading another one raises `CannotTellError`."""

    def __missing__(self, name: str) -> Any:
        raise CannotTellError(name, because(f"the argument {name!r}"))


def because(what: str) -> Cell:
    """The cause of a doubt, in words that can follow "it depends on"."""
    return _BECAUSE + what, ()


def age_slot(cell: Slot) -> Slot:
    return "age", cell[1], cell[2]


def _doubt_about(slot: Slot) -> Slot:
    return "doubt", slot[1], (slot[0], *slot[2])


def _doubt_in_loops(name: str) -> Slot:
    """A loop reads the whole variable, and stays in doubt once all of that has been."""
    return "doubt", name, ("loops",)


def _slots_in_doubt(name: str) -> Slot:
    """How many single slots of this name are in doubt. A loop over them is too, until none is left."""
    return "doubts", name, _SINGLE_SLOTS


def with_doubts_counted(state: State, changes: Mapping[Slot, Any]) -> dict[Slot, Any]:
    """The changes, with the counts that they lead to from this state. Every change to a doubt goes through here."""
    counted = {slot: value for slot, value in changes.items() if (slot[0], slot[2]) != ("doubts", _SINGLE_SLOTS)}
    for slot, doubt in changes.items():
        if slot[0] == "doubt" and slot[2][0] not in ("all", "loops"):
            count = _slots_in_doubt(slot[1])
            counted[count] = counted.get(count, state._peek(count, 0)) + bool(doubt) - bool(state._peek(slot))
    return counted


def _whole_of(slot: Slot) -> Key:
    """The key of a doubt about all the slots like this one: those of its conversation, if each has its own."""
    return slot[2][:1] if slot[2] and isinstance(slot[2][0], ConversationKey) else ()


def _subject_of(slot: Slot) -> Slot | None:
    """The slot whose reading this one bears on. None where that is every slot of its name."""
    kind, name, key = slot
    if kind == "doubt":
        return None if key[0] == "all" else (str(key[0]), name, key[1:])
    return None if kind == "doubts" else ("cell", name, key) if kind in ("age", "assigned") else slot


def may_lack(state: State) -> bool:
    """Whether anything in this run has been put in doubt, or depends on the time."""
    return "doubted" in state._cache


def _doubt_on(state: State, slot: Slot) -> Collection[Cell]:
    stored = state._peek
    if doubt := stored(_doubt_about(slot)):
        return cast(frozenset[Cell], doubt)
    if slot[1] not in state._cache.get("wholly doubted", ()):
        return ()
    whole = _whole_of(slot)
    doubt = stored(("doubt", slot[1], ("all", *whole))) or ()
    is_newer = slot[0] == "cell" and stored(("assigned", slot[1], slot[2])) == stored(("doubts", slot[1], whole))
    return () if is_newer else doubt


def _lacking(state: State, slot: Slot) -> Collection[Cell]:
    """The missing cells that the value of a slot rests on."""
    if may_lack(state) and (doubt := _doubt_on(state, slot)):
        return sorted(doubt, key=str)
    if slot[0] == "cell" and state._model.state[slot[1]].unknown and not state._is_stored(slot):
        require_no_stranger(slot[2])
        return [slot[1:]] if state._is_missing(slot) else ()
    return ()


def assigned(state: State, changes: Mapping[Slot, Any]) -> dict[Slot, Any]:
    """The changes, and the end of all doubt about the cells among them."""
    changes = dict(changes)
    if not may_lack(state):
        return changes
    for slot in [each for each in changes if each[0] == "cell"]:
        for note, cleared in ((_doubt_about(slot), frozenset[Cell]()), (age_slot(slot), 0)):
            if state._peek(note):
                changes.setdefault(note, cleared)
        if slot[1] in state._cache.get("wholly doubted", ()):
            changes["assigned", slot[1], slot[2]] = state._peek(("doubts", slot[1], _whole_of(slot))) or 0
    return with_doubts_counted(state, changes)


def _listed(state: State) -> Ids:
    if "listed" not in state._cache:
        state._cache["listed"] = listed_ids(state._model, *read_start(state._model, state._model.start))
    found: Ids = state._cache["listed"]
    return found


def afresh(first: State, conversation: str | None) -> State:
    """The start of another run, in which there is only this conversation. It need not read `start` again."""
    cache = RunCache(listed=_listed(first))
    return State(first._model, _cache=cache, _conversation=conversation or FIRST_CONVERSATION)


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
    `read` collects them likewise for `conversation_scans.py`.

    A recording knows of ids that a guard does not, such as those of later calls. With `hindsight`, one of them may
    settle an `any` or an `all`. That is never used to permit a call, which a guard could not have done.
    """

    row: Row | None = None
    hindsight: bool = False
    read: list[Slot] | None = None

    def __getitem__(self, slot: Slot) -> Any:
        if self.read is not None:
            self.read.append(slot)
        if self.row:
            aggregates(self).depends(self.row, slot)
        for cell in _lacking(self, slot):
            raise CannotTellError(cell_name(*cell), cell)
        if (value := self._peek(slot, _UNSET)) is _UNSET:
            value = self._start(slot)
            if _is_off_the_list(self, slot, value):
                raise unlisted(self._model.state[slot[1]].type.open_name)
        if slot[0] == "now" and value is None:
            raise CannotTellError("the time", NO_TIME)
        if slot[0] == "cell" and may_lack(self) and (age := self._peek(age_slot(slot))):
            return self._aged(slot, age)
        return value

    def _aged(self, slot: Slot, age: Age) -> int:
        if not (now := self[NOW]):
            raise CannotTellError("the time", NO_TIME)
        name, kind = cell_name(*slot[1:]), self._model.state[slot[1]].type
        if (value := age(now)) is None or value not in kind:
            why = "which was logged only at another time" if value is None else f"which is {value}, outside {kind}"
            raise CannotTellError(name, because(f"{name}, {why}"))
        return value

    def updated(self, changes: Mapping[Slot, Any]) -> State:
        return Recorded(*super().updated(assigned(self, changes))._parts, hindsight=self.hindsight)

    def cleared(
        self, kind: str, owner: Budget | RuleEntry, keys: Collection[str], values: Mapping[str, Value]
    ) -> dict[Slot, Any]:
        if not all(key in values for key in keys):  # it looks at every slot, so it counts towards the cap on loops
            aggregates(self).spend(len(self._settled.slots) // _SLOTS_PER_TERM)
        return super().cleared(kind, owner, keys, values)

    def _in_some_conversation(self, condition: Node) -> bool:
        if len(self._conversations()) <= FEW_CONVERSATIONS or not self._model.depends_on_conversation(condition):
            return super()._in_some_conversation(condition)
        # A scan keeps its condition alive, so the key stays its own.
        scans, key = self._cache.setdefault("scans", {}), (id(condition), self.hindsight)
        if key not in scans:
            scans[key] = ConversationScan(condition, self, self._as_seen_from, _subject_of)
        return bool(scans[key].is_true_somewhere(self))

    def _as_seen_from(self, state: State, conversation: str, read: list[Slot]) -> State:
        return Recorded(*state._parts[:-1], conversation, hindsight=self.hindsight, read=read)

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
                for cell in self._peek(_doubt_in_loops(name)) or ():
                    raise CannotTellError(cell_name(*cell), cell)
                if self._peek(_slots_in_doubt(name)):
                    raise CannotTellError(name, because(f"all of {name}, part of which an earlier call left in doubt"))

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
        return type(self)(*super().updated(changes)._parts, self.missing)


def plain(state: State) -> State:
    """The same state as one that neither raises nor notes anything."""
    return State(*state._parts)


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


def doubted(state: State, names: Iterable[str], cause: Cell) -> State:
    """The state with these variables, budgets, rules, actors and stores in doubt.

    Where each conversation has its own, that is only the one of the conversation from which the state is read.
    """
    state._cache["doubted"], changes = True, dict[Slot, Any]()
    for name in names:
        state._cache.setdefault("wholly doubted", set()).add(name)
        # A name does not say what it stands for, so the doubt is about the shared slots and the conversation's own.
        for whole in ((), (ConversationKey(state._conversation),))[: 1 + state._model.has_conversations]:
            changes["doubt", name, ("all", *whole)] = changes[_doubt_in_loops(name)] = frozenset([cause])
            changes["doubts", name, whole] = state["doubts", name, whole] + 1
    return state.updated(changes)


def doubted_slots(state: State, slots: Iterable[Slot], cause: Cell) -> State:
    state._cache["doubted"] = True
    return state.updated(with_doubts_counted(state, dict.fromkeys(map(_doubt_about, slots), frozenset([cause]))))


def without_time(state: State) -> State:
    """The same state at a time that nobody knows, so that no total with a period and no age can be read."""
    state._cache["doubted"] = True
    return state if state[NOW] is None else state.updated({NOW: None})


def with_neither_outcome(step: Step) -> Step:
    """A step that was played as a success, where the record does not show whether the call did its work.

    It stays charged, and its labels have moved. It has reset no total, made nobody forget and given no approval.
    """
    what = f"the outcome of {step.action}, which the record does not show to be a success or a failure"
    before, after, cause = step.before, step.after, frozenset([because(what)])
    changes: dict[Slot, Any] = {}
    for slot in before._stored_otherwise(after):
        kind = slot[0]
        if kind == "cell":
            changes |= {slot: before[slot], _doubt_about(slot): cause}
            before._cache["doubted"] = True
        elif kind in ("spent", "progress"):
            changes[slot] = max(before[slot], after[slot])
        elif kind == "labels":
            changes[slot] = before[slot] | after[slot]
        elif kind == "approvers":
            changes[slot] = before[slot] & after[slot]
        elif kind == "doubt" and not after[slot]:
            changes.setdefault(slot, before[slot])
    return step._with(after=after.updated(with_doubts_counted(after, changes)))


def why_unsure(model: Model, missing: Collection[Cell]) -> str:
    causes, cells = [], []
    for name, index in missing:
        if name.startswith(_BECAUSE):
            causes.append(name.removeprefix(_BECAUSE))
        elif name.startswith(IDS):
            causes.append(str(unlisted(name.removeprefix(IDS))))
        elif tools := model.revealers(name):
            causes.append(f"{cell_name(name, index)}, which nothing has revealed; call {' or '.join(tools)} first")
        else:
            cells.append(cell_name(name, index))
    unknown = [f"the unknown {join_words(cells)}, which `start` does not give"] if cells else []
    return "it depends on " + ", and on ".join([*unknown, *causes])
