"""What a loophole is, in terms of the simulator. Only what passes here is ever shown.

The engines give calls, of which one is the stopped call. They are played in the project as it was written, and then
held to the definition of their kind.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from policyfuzz.base.diagnostics import Location
from policyfuzz.base.text import join_words
from policyfuzz.checking.loopholes.leads import (
    ArgumentRoles,
    Lead,
    conditions_of,
    counting_condition,
    is_shared,
    is_uncovered,
    variables_in,
)
from policyfuzz.checking.loopholes.outcome import Loophole
from policyfuzz.checking.witnesses.witness import Witness, play
from policyfuzz.language.expressions.tree import ACTOR, evaluate
from policyfuzz.language.spec import Budget, Spec
from policyfuzz.language.values import Value
from policyfuzz.simulator.history import Event
from policyfuzz.simulator.semantics import argument_problems, charge_budgets, matching_permissions, undone, would_do
from policyfuzz.simulator.starts import Start, started, with_facts
from policyfuzz.simulator.state import Slot, State, bare_key, cell_name
from policyfuzz.simulator.steps import Call, Change, Refusal, Step, Total


@dataclass(frozen=True)
class LoopholePath:
    """The claim that `stopped` is stopped after `moment` of these calls, and that the rest get round that."""

    lead: Lead
    start: Start
    calls: tuple[Call, ...]
    moment: int
    stopped: Call
    shortest: bool

    @property
    def is_as_short_as_any(self) -> bool:
        """Whether it has the fewest calls that its kind allows."""
        return len(self.calls) == self.lead.fewest_calls


def confirm_loophole(spec: Spec, path: LoopholePath) -> Loophole | None:
    """The loophole, or None if the simulator does not agree that the path is one."""
    lead, calls, moment, stopped = path.lead, path.calls, path.moment, path.stopped
    played = started(spec, path.start, [*calls, stopped])
    # Each approval is part of the witness, so that it replays even where the call breaks a rule.
    steps = play(played, "loophole", lead.entry, [replace(call, approved=True) for call in calls])
    if len(steps) <= moment or not all(step.happened for step in steps):
        return None
    case = _Case(played, lead, steps, moment, stopped)
    judge = {"unlock": case.unlock, "split": case.split, "reset": case.reset, "detour": case.detour}[lead.kind]
    if not case.is_a_way_round() or (found := judge()) is None:
        return None
    witness = Witness("loophole", lead.entry, tuple(steps), path.shortest, found.pop("explanation"), played)
    return Loophole(
        kind=lead.kind,
        entry=lead.entry,
        where=_line_of(lead, spec),
        tool=case.action.tool,
        actor=case.actor,
        witness=witness,
        amount=lead.amount,
        enforced=lead.rule,
        _spec=spec,
        moment=found.pop("moment", moment),
        **found,
    )


def _line_of(lead: Lead, spec: Spec) -> Location | None:
    if stopper := lead.stopper(spec):
        return stopper.place.location()
    return spec.sections["default"].place.location() if "default" in spec.sections else None


class _Case:
    """Calls that have all happened. Each kind's method gives the fields of its `Loophole`, or None."""

    def __init__(self, spec: Spec, lead: Lead, steps: Sequence[Step], moment: int, call: Call) -> None:
        self.spec, self.lead, self.call, self.moment = spec, lead, call, moment
        self.action, self.stopper = spec.model.actions[lead.action], lead.stopper(spec)
        self.way_round, self.actor = steps[moment:], str(call.actor)
        self.names: Mapping[str, Value] = {**call.args, ACTOR: self.actor}
        self.then = with_facts(steps[moment].before.within(call.conversation), call.facts)

    def is_a_way_round(self) -> bool:
        """One actor's unprompted calls, with no wait, no new fact, and nothing that is meant to get past the entry."""
        lead, steps = self.lead, self.way_round
        means = steps if lead.kind in ("split", "detour") else steps[:-1]
        return (
            all(step.actor == self.actor and not self._asks(step.before, step) for step in steps)
            and not any(step.facts for step in steps[1:])
            and not any(step.facts_after for step in steps)
            and not any(step.action in lead.unlocked_by for step in means)
            and not (lead.stays_in_conversation and any(each.conversation != self.call.conversation for each in steps))
        )

    def _asks(self, state: State, step: Step) -> bool:
        """Whether an ask entry matches, however careless the approver is."""
        action, names = self.spec.model.actions[step.action], {**step.args, ACTOR: step.actor}
        return any(entry.effect == "ask" for entry in matching_permissions(self.spec, state, action, names))

    def _objects(self, state: State) -> bool:
        """Whether the entry itself is against the call in this state, whatever else is."""
        spec, stopper, action = self.spec, self.stopper, self.action
        entries = [each for each in matching_permissions(spec, state, action, self.names) if each is not spec.default]
        if stopper is None:
            return not entries and is_uncovered(spec, action, self.actor)
        if self.actor not in stopper.actors:
            return False
        if isinstance(stopper, Budget):
            event, refusals = Event(action, self.names, state), list[tuple[Refusal, str]]()
            charge_budgets([stopper], event, event.value(action.cost), refusals)
            return bool(refusals)
        if stopper.effect == "allow":
            return all(each.effect == "deny" for each in entries)
        return any(each is stopper for each in entries)

    def _stopped(self, state: State) -> Step | None:
        """The call with all that it would do, if the entry stops it in this state."""
        action, stopper = self.action, self.stopper
        if self.call.action != action.id or self.actor not in action.by or argument_problems(action, self.call.args):
            return None
        if not all(evaluate(each.root, self.names, state) for each in action.requires) or not self._objects(state):
            return None
        step = would_do(self.spec, state, action, self.names)
        if self.lead.rule and self.lead.rule not in step.enforced:
            return None
        if isinstance(stopper, Budget):
            return step if step.refusal is Refusal.OVER_BUDGET else None
        if step.refusal is Refusal.DENIED:
            return None if stopper and stopper.effect == "ask" else step
        if step.refusal is Refusal.NOT_PERMITTED:
            return step
        return step._with(refusal=Refusal.NOT_APPROVED, reason=f"{', '.join(step.permissions)} would ask a person")

    def _is_the_call(self, step: Step, arguments: Sequence[str] | None = None) -> bool:
        """Whether the step is a call of the stopped action with the same arguments, or at least with these."""
        names = self.action.args if arguments is None else arguments
        return step.action == self.action.id and all(step.args[name] == self.call.args[name] for name in names)

    def _told(self, stopped: Step, outcome: str) -> dict[str, Any]:
        explanation = f"{self.lead.entry} stops {stopped.bare_call}, but {outcome}"
        return {"stopped": undone(stopped), "explanation": explanation}

    def unlock(self) -> dict[str, Any] | None:
        last, stopped = self.way_round[-1], self._stopped(self.then)
        if stopped is None or not self._is_the_call(last) or last.failed or last.conversation != stopped.conversation:
            return None
        different = self.then._differences(last.before)
        read = variables_in(conditions_of(self.lead, self.spec))
        cells = [slot for slot in different if slot[0] == "cell" and slot[1] in read]
        # The cells must be enough, with all else as it was at the moment, or be needed, with all else as it is now.
        by_cells = last.before.updated({slot: self.then[slot] for slot in different if slot[0] != "cell"})
        if self._objects(by_cells):
            by_cells = last.before
            if not self._objects(by_cells.updated({slot: self.then[slot] for slot in cells})):
                return None
        needed = [slot for slot in cells if self._objects(by_cells.updated({slot: self.then[slot]}))]
        means = join_words(dict.fromkeys(step.action for step in self.way_round[:-1]))
        told = self._told(stopped, f"the same call goes through after {means}")
        return told | {"changes": _changes(needed or cells, self.then, last.before)}

    def split(self) -> dict[str, Any] | None:
        amount, stopped = self.lead.amount, self._stopped(self.then)
        pieces = [step for step in self.way_round if self._is_piece(step)]
        if stopped is None or len(pieces) < 2:
            return None
        # A smaller call that goes through at the very moment shows that the size is what stopped the whole.
        is_at_once = pieces[0] is self.way_round[0] and pieces[0].conversation == stopped.conversation
        sizes = [step.args[amount] for step in pieces]
        if not is_at_once or sum(sizes) != self.call.args[amount]:
            return None
        return self._told(stopped, f"{len(sizes)} smaller calls add up to the same {amount}")

    def _is_piece(self, step: Step) -> bool:
        amount = self.lead.amount
        if step.failed or not self._is_the_call(step, [name for name in self.action.args if name != amount]):
            return False
        counted = counting_condition(self.spec, self.action, amount)
        return (step.args[amount] or 0) > 0 and not evaluate(counted, {**step.args, ACTOR: step.actor}, step.before)

    def reset(self) -> dict[str, Any] | None:
        """The call that is stopped is the last one, as it would have been if the total had never been cleared."""
        budget, last = self.stopper, self.way_round[-1]
        assert isinstance(budget, Budget)
        if not self._is_the_call(last) or not (final := self._charge(budget, last)):
            return None
        slot, spent, cleared = final[0], self._spent_before(budget, final[0]), []
        for position, step in enumerate(self.way_round, self.moment):
            before = spent
            if (own := self._charge(budget, step)) and bare_key(own[0][2]) == bare_key(slot[2]):
                spent += own[1]
            held = step.after["spent", budget.id, step.after._key(budget, bare_key(slot[2]))]
            if held < spent and (step is not last or before > step.before[slot]):
                cleared.append(position)
        earlier = spent - final[1]
        stopped = self._stopped(last.before.updated({slot: earlier}))
        if stopped is None or not cleared:
            return None
        limit = evaluate(budget.limit.expression.root, self.names, last.before)
        told = self._told(stopped, f"its total is cleared, so the charges come to {spent}, above {limit}")
        return told | {"moment": cleared[0], "totals": (Total(budget.id, bare_key(slot[2]), earlier, spent, limit),)}

    def _spent_before(self, budget: Budget, slot: Slot) -> int:
        """What counts as spent for this total's key in the setup, in some one conversation."""
        if is_shared(self.spec, budget) and not self.lead.with_others:
            return 0
        if self.lead.stays_in_conversation:
            return int(self.then[slot])
        totals = ((key, total) for (*owner, key), total in self.then.slots.items() if owner == ["spent", budget.id])
        return max((total for key, total in totals if bare_key(key) == bare_key(slot[2])), default=0)

    def _charge(self, budget: Budget, step: Step) -> tuple[Slot, int] | None:
        """The total to which the step is charged, and how much."""
        if step.failed or step.action not in budget.actions or step.actor not in budget.actors:
            return None
        action = self.spec.model.actions[step.action]
        event = Event(action, {**step.args, ACTOR: step.actor}, step.before)
        return event.slot("spent", budget, budget.per), event.value(budget.charge or action.cost)

    def detour(self) -> dict[str, Any] | None:
        stopped, end, state = self._stopped(self.then), self.way_round[-1].after, self.spec.model.state
        if stopped is None or any(map(self._is_the_call, self.way_round)):
            return None
        changed = self.then._differences(stopped.after)
        cells = [slot for slot in changed if slot[0] == "cell" and not state[slot[1]].ghost]
        # The stopped call with other amounts or settings is a split or a permitted call, and no other way.
        subjects = ArgumentRoles(self.spec, self.action).subjects
        others = (step for step in self.way_round if not self._is_the_call(step, subjects))
        if not any(step.before[slot] != step.after[slot] for step in others for slot in cells):
            return None
        if any(end[slot] != stopped.after[slot] for slot in cells):
            return None
        means = join_words(dict.fromkeys(step.action for step in self.way_round))
        told = self._told(stopped, f"the same changes are made by {means}")
        return told | {"changes": _changes(cells, self.then, end)}


def _changes(slots: Sequence[Slot], before: State, after: State) -> tuple[Change, ...]:
    changes = (Change(cell_name(*slot[1:]), before[slot], after[slot]) for slot in slots)
    return tuple(sorted(changes, key=lambda change: change.name))
