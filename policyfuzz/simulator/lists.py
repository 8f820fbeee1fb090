"""Judge one real call that gave a list where the model has one value, such as several recipients.

Each *member* is the model's call for one value. It is judged from the state before the call, and brings its labels.
Nothing shows whether the real tool pays or sends once or for each value, so totals and effects count for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from policyfuzz.language.spec import Spec
from policyfuzz.simulator.rulings import DOUBTS, Decision, Ruling, judge_call, keeping_doubts, strongest
from policyfuzz.simulator.state import Slot, State
from policyfuzz.simulator.steps import Call, Refusal, Step, Total

_COUNTED = ("cell", "spent", "total", "age", "assigned", *DOUBTS)


def judge_members(spec: Spec, state: State, members: Sequence[Call]) -> Ruling:
    if len(members) == 1:
        return judge_call(spec, state, members[0])
    distinct = {repr(call): call for call in members}  # an assumed value need not be hashable
    alone = {key: judge_call(spec, state, call) for key, call in distinct.items()}
    rulings = sorted(alone.values(), key=lambda each: -list(Decision).index(each.decision))
    steps = [each.step for each in rulings if each.step.happened]
    happening = [call for call in members if alone[repr(call)].step.happened]
    in_turn: list[Ruling] = []
    if happening[1:] and any(_counted(step.after, state) for step in steps):
        in_turn = _in_turn(spec, state, happening)
        rulings += [
            _as_repeated(each) for call, each in zip(happening, in_turn, strict=True) if _worse(each, alone[repr(call)])
        ]
    if happening[1:] and _depends_on_order(spec, state, happening):
        reason = "what the call changes depends on the order of the values in its list"
        rulings.append(Ruling(Decision.INCONCLUSIVE, (reason,), rulings[0].step))
    rulings.sort(key=lambda each: -list(Decision).index(each.decision))
    counted = [each.step for each in in_turn]
    after = counted[-1].after if counted else state
    step = replace(
        rulings[0].step,
        before=state,
        after=after.updated(_remembered(state, steps)),
        breaks=tuple(dict.fromkeys(rule for each in (*steps, *counted) for rule in each.breaks)),
        reads=tuple(dict.fromkeys(store for each in steps for store in each.reads)),
        deliveries=tuple(dict.fromkeys(delivery for each in steps for delivery in each.deliveries)),
        budgets=joined_totals([total for each in counted or steps for total in each.budgets]),
        totals=joined_totals([total for each in counted or steps for total in each.totals]),
    )
    if steps and not counted:
        step = replace(step, after=step.after.updated(_counted(steps[0].after, state)))
    step = keeping_doubts(step, alone.values())
    reasons = tuple(dict.fromkeys(why for each in rulings for why in each.reasons))
    return Ruling(rulings[0].decision, reasons, step, tuple(cell for each in rulings for cell in each.missing))


def other_orders(members: Sequence[Call]) -> list[list[Call]]:
    """A real tool may take a list's values in any order. Sorting shows more than reversing, if it ends as it begins."""
    ascending, orders = sorted(members, key=repr), [list(members)]
    for order in (ascending, ascending[::-1], orders[0][::-1]):
        orders += [order] if order not in orders else []
    return orders[1:]


def end_differently(one: State, other: State) -> bool:
    """Whether two orders of the same members leave something different for later calls."""
    return any(kind in ("cell", "spent", "labels") for kind, _, _ in one._differences(other))


def _depends_on_order(spec: Spec, state: State, members: Sequence[Call]) -> bool:
    def played(order: Sequence[Call]) -> State:
        return reduce(lambda before, call: judge_call(spec, before, call).step.after, order, state)

    given = played(members)
    return any(end_differently(given, played(order)) for order in other_orders(members))


def _counted(state: State, before: State) -> dict[Slot, Any]:
    """The cells and totals that have changed since `before`."""
    return {slot: state[slot] for slot in before._stored_otherwise(state) if slot[0] in _COUNTED}


def _in_turn(spec: Spec, state: State, members: Sequence[Call]) -> list[Ruling]:
    """Each member after those before it. Only cells and totals carry over: one approval covers the whole call."""
    rulings = []
    for call in members:
        ruling = judge_call(spec, state, call)
        state = state.updated(_counted(ruling.step.after, state))
        rulings.append(replace(ruling, step=replace(ruling.step, after=state)))
    return rulings


def _worse(one: Ruling, other: Ruling) -> bool:
    return not one.step.happened or strongest([one.decision, other.decision]) != other.decision


def _as_repeated(ruling: Ruling) -> Ruling:
    """A limit that is passed is denied. A condition that only a second member fails may not apply to one real call."""
    passes_limit = ruling.step.happened or ruling.step.refusal is Refusal.OVER_BUDGET
    reasons = tuple(f"counted once for each value in its list, {each}" for each in ruling.reasons)
    return Ruling(ruling.decision if passes_limit else Decision.INCONCLUSIVE, reasons, ruling.step)


def _remembered(before: State, steps: Sequence[Step]) -> dict[Slot, Any]:
    """The labels and the history that the members leave between them."""
    merged: dict[Slot, Any] = {}
    for slot in dict.fromkeys(slot for each in steps for slot in before._differences(each.after)):
        if slot[0] in _COUNTED or not (values := [each.after[slot] for each in steps]):
            continue
        merged[slot] = max(values) if isinstance(values[0], int) else frozenset().union(*values)
        if slot[0] == "approvers":  # an approval that one member uses up is gone
            merged[slot] -= before[slot] - frozenset.intersection(*values)
    return merged


def joined_totals(totals: Sequence[Total]) -> tuple[Total, ...]:
    joined: dict[str, Total] = {}
    for total in totals:
        joined[total.name] = replace(total, before=joined.get(total.name, total).before)
    return tuple(joined.values())
