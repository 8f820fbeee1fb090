"""Play recorded calls. Transcripts, backtests and jobs all go through `Player`.

Each call is judged for what the agent tried. The state then follows the record: its outcome, and what its result shows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, cast

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.spec import Action, Spec
from policyfuzz.language.values import Type, Value
from policyfuzz.simulator.consequences import as_it_happened
from policyfuzz.simulator.ids import recorded_id_doubts
from policyfuzz.simulator.lists import judge_members
from policyfuzz.simulator.rulings import AMBIGUOUS, Objection, Ruling, undecided, with_objections
from policyfuzz.simulator.semantics import actions_for, argument_problems, undone
from policyfuzz.simulator.set_sizes import MISCOUNT, counted_sets
from policyfuzz.simulator.starts import Start, Supplied, looped_types, started, typed_values
from policyfuzz.simulator.state import FIRST_CONVERSATION, NOW, Key, Slot, State, cell_name, without_conversation
from policyfuzz.simulator.steps import Call, Refusal, Step
from policyfuzz.simulator.unknowns import (
    Age,
    UnknownValue,
    afresh,
    age_slot,
    assigned,
    because,
    changeable,
    doubted,
    doubted_slots,
    with_neither_outcome,
    without_time,
)


class Shown(NamedTuple):
    """The present value of one unknown cell, as a result or a guard's log shows it."""

    variable: str
    key: Key
    value: Value | Age | UnknownValue


class Ending(NamedTuple):
    """What became of a call. `succeeded` is None where it has neither outcome, as after an exception."""

    succeeded: bool | None = True
    shown: tuple[Shown, ...] = ()


SUCCESS = Ending()


@dataclass(frozen=True, slots=True)
class Attempt:
    """One recorded call in the model's values, with all that the record says of it. No permission affects it.

    Attributes:
        members: The model's call, or several where the real one gives a list for one value.
        objections: What speaks against it that the simulator cannot see.
        endings: Its result as each action of the tool reads it. One that is left out succeeded and showed nothing.
        facts: The cells that a guard found just before it.
        overfull: The sets of classes for which the real list has more members than classes.
        is_declined: A person or a guard refused it, so it never ran.
        doubt: Why it may not be a call of its own.
    """

    members: tuple[Call, ...]
    objections: tuple[Objection, ...] = ()
    endings: Mapping[str, Ending] = FrozenMap()
    time: datetime | None = None
    facts: tuple[Shown, ...] = ()
    overfull: tuple[str, ...] = ()
    is_declined: bool = False
    doubt: str = ""

    def shown_values(self, spec: Spec) -> Iterator[tuple[Type, Any]]:
        """The indexes and values of all the cells that it shows, among which are ids that no call names."""
        for name, key, value in (*self.facts, *(each for ending in self.endings.values() for each in ending.shown)):
            is_value = not (callable(value) or isinstance(value, UnknownValue))
            yield from typed_values(spec.model, {(name, key): cast(Value, value) if is_value else None})


class Player:
    """Plays attempts under a project that has been `started`.

    With `refusals_hold`, a call that the project refuses changes nothing, as under a guard. Otherwise it has happened
    all the same. Without `needs_times`, calls that have no time are all in one period.
    """

    def __init__(self, spec: Spec, *, refusals_hold: bool, needs_times: bool = True) -> None:
        self.spec, self._refusals_hold, self._needs_times = spec, refusals_hold, needs_times
        model = spec.model
        has_ages = any(each.value.age for action in model.actions.values() for each in action.returns)
        self._tells_time = bool(spec.periodic or has_ages)
        volatile = (each for each in model.state.values() if each.volatile)
        supplied = {each.id: each.overrides for each in volatile if isinstance(each.overrides, Supplied)}
        self._asked = {name: cells for name, cells in supplied.items() if cells.is_live}
        self._counted: dict[str, list[str]] = {}

    def play(self, state: State, attempt: Attempt) -> Ruling:
        """The ruling on the attempt. Go on from its `step.after`."""
        state = self._just_before(state, attempt)
        if attempt.is_declined:
            ruling = self._declined(state, attempt)
        else:
            ruling = self._ended(state, attempt, judge_members(self.spec, state, attempt.members))
        if attempt.objections or attempt.overfull:
            miscounts = undecided(map(MISCOUNT.format, self.miscounted(attempt, ruling.step)))
            ruling = with_objections(ruling, [*attempt.objections, *miscounts])
        if attempt.doubt and not ruling:
            ruling = replace(ruling, reasons=(*ruling.reasons, f"the call was counted, though {attempt.doubt}"))
        return ruling

    def _just_before(self, state: State, attempt: Attempt) -> State:
        state = state.within(attempt.members[0].conversation)
        if self._tells_time and attempt.time:
            state = state.at(attempt.time)
        elif self._tells_time and self._needs_times:
            state = without_time(state)
        for cells in self._asked.values():
            cells.forget()
            for kept in ("aggregates", "scans"):  # these rest on the earlier answers
                state._cache.pop(kept, None)
        return _showing(state, attempt.facts) if attempt.facts else state

    def _declined(self, state: State, attempt: Attempt) -> Ruling:
        """The agent tried it, so it is judged, but it changed nothing."""
        ruling = judge_members(self.spec, state, [replace(call, approved=False) for call in attempt.members])
        step = ruling.step
        if step.happened:
            step = step._with(refusal=Refusal.NOT_APPROVED, reason="the approver refused it")
        step = undone(step)
        if not self._refusals_hold and not ruling and (action := self.spec.model.actions.get(step.action)):
            step = step._with(breaks=as_it_happened(self.spec, step, action, attempt.members, failed=False).breaks)
        return replace(ruling, step=step)

    def _ended(self, state: State, attempt: Attempt, ruling: Ruling) -> Ruling:
        """The ruling on a call that was judged as a success, with the state that its real ending leaves."""
        actions = self._meant(attempt, ruling)
        if len(actions) != 1:
            return ruling if self._refusals_hold or not actions else self._as_any_of(actions, ruling)
        [action] = actions
        (succeeded, shown), tried = attempt.endings.get(action.id, SUCCESS), ruling.step
        if not succeeded and action.can_fail:
            failure = judge_members(self.spec, state, [replace(call, failed=True) for call in attempt.members])
            if succeeded is False:
                ruling = failure
            elif ruling and not failure:
                ruling = with_objections(ruling, undecided(f"if it failed, {each}" for each in failure.reasons))
        step = ruling.step
        if not self._refusals_hold and (not ruling or attempt.overfull):
            step = self._in_spite_of(ruling, action, attempt, failed=succeeded is False)
            step = step._with(breaks=tuple(dict.fromkeys([*tried.breaks, *ruling.step.breaks, *step.breaks])))
        if succeeded is None or (attempt.doubt and not self._refusals_hold):
            step = with_neither_outcome(step)
        if shown:
            step = step._with(after=_showing(step.after, shown))
        if self._asked:  # the host is asked again, whatever a call has assigned or shown
            stored = step.before._stored_otherwise(step.after) + [_slot(state, each) for each in attempt.facts]
            step = step._with(after=step.after._without([each for each in stored if each[1] in self._asked]))
        return ruling if step is ruling.step else Ruling(ruling.decision, ruling.reasons, step, ruling.missing)

    def _meant(self, attempt: Attempt, ruling: Ruling) -> list[Action]:
        """The actions that the call may have been."""
        step, call = ruling.step, attempt.members[0]
        is_settled = (
            ruling or self._refusals_hold or (step.happened and not any(AMBIGUOUS in each for each in ruling.reasons))
        )
        if is_settled and (action := self.spec.model.actions.get(step.action)):
            return [action]
        actions = actions_for(self.spec, call)
        return [each for each in actions if not argument_problems(each, call.args)] or actions

    def _as_any_of(self, actions: Sequence[Action], ruling: Ruling) -> Ruling:
        """All that one of these actions could change is in doubt."""
        names = {
            name: None
            for each in actions
            for actor in each.by.values
            for name in changeable(self.spec, each, str(actor))
        }
        cause = because(f"what an earlier call of {actions[0].tool} did, which fits several actions")
        return replace(ruling, step=ruling.step._with(after=doubted(ruling.step.before, names, cause)))

    def _in_spite_of(self, ruling: Ruling, action: Action, attempt: Attempt, *, failed: bool) -> Step:
        """The step of a call that happened, though the project refuses it or cannot tell."""
        unsure = self.miscounted(attempt, ruling.step)
        if ruling.step.happened and len(attempt.members) == 1 and not (unsure or ruling.missing):
            return ruling.step
        return as_it_happened(self.spec, ruling.step, action, attempt.members, failed=failed, miscounted=unsure)

    def miscounted(self, attempt: Attempt, step: Step) -> list[str]:
        """The sets whose members the project counts, and that show fewer than the real lists have."""
        if not attempt.overfull or (action := self.spec.model.actions.get(step.action)) is None:
            return []
        if action.id not in self._counted:
            self._counted[action.id] = counted_sets(self.spec, action, by_rules_too=True)
        return [name for name in attempt.overfull if name in self._counted[action.id]]


def started_for(spec: Spec, attempts: Sequence[Attempt], start: Start | None) -> Spec:
    """The project, ready for one run of these attempts."""
    calls = (call for each in attempts for call in each.members)
    shown = (value for each in attempts for value in each.shown_values(spec))
    # Only a loop can meet an id that no call names.
    return started(spec, start, calls, shown if looped_types(spec) else ())


def play_all(
    spec: Spec, attempts: Sequence[Attempt], start: Start | None, *, refusals_hold: bool, separate: bool = False
) -> Iterator[Ruling]:
    """The ruling on each attempt in turn. With `separate`, each conversation has a world of its own."""
    player = Player(started_for(spec, attempts, start), refusals_hold=refusals_hold)
    id_doubts = recorded_id_doubts(player.spec, (each.members for each in attempts), separate=separate)
    own: dict[str | None, list[Attempt]] = defaultdict(list)
    for attempt in attempts if separate else ():
        own[attempt.members[0].conversation].append(attempt)
    first, has_loops = State(player.spec.model), bool(looped_types(spec))
    worlds: dict[str | None, tuple[Player, State]] = {}
    for attempt, doubts in zip(attempts, id_doubts, strict=True):
        name = attempt.members[0].conversation if separate else None
        if name in worlds:
            its, state = worlds.pop(name)
        elif separate and has_loops:  # its loops go over its own ids, and not over those of all the others
            its = Player(started_for(spec, own[name], start), refusals_hold=refusals_hold)
            state = State(its.spec.model, _conversation=name or FIRST_CONVERSATION)
        else:
            its, state = player, afresh(first, name) if separate else first
        ruling = with_objections(its.play(state, attempt), undecided(doubts)) if doubts else its.play(state, attempt)
        if not separate or attempt is not own[name][-1]:
            worlds[name] = its, ruling.step.after
        yield ruling


def _slot(state: State, cell: Shown) -> Slot:
    if cell.key != without_conversation(cell.key):
        return "cell", cell.variable, cell.key
    return state._cell_slot(cell.variable, cell.key)


def _showing(state: State, shown: tuple[Shown, ...]) -> State:
    """The state in which these cells have the values that were shown."""
    values: dict[Slot, Any] = {}
    ages: dict[Slot, Callable[[datetime], object]] = {}
    for cell in shown:
        slot = _slot(state, cell)
        if isinstance(cell.value, UnknownValue):
            state = doubted_slots(state, [slot], because(f"{cell_name(cell.variable, cell.key)}, {cell.value.reason}"))
        elif callable(cell.value):
            # Only `unknowns.py` reads an age. The cell itself holds the one at this moment, for people to look at.
            kind, age = state._model.state[cell.variable].type, state[NOW] and cell.value(state[NOW])
            values[slot], ages[age_slot(slot)] = age if state[NOW] and age in kind else kind.values[0], cell.value
            state._cache["doubted"] = True
        else:
            values[slot] = cell.value
    return state.updated(assigned(state, values) | ages)
