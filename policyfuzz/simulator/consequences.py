"""What a recorded call did, where the project would have refused it or cannot tell.

`semantics.would_do` needs every argument and every cell. Here each charge, effect and rule is worked out by itself, so
that one that needs something unknown puts only its own slot in doubt. Where not even the slot is known, the doubt is
about the whole variable, budget or rule.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from policyfuzz.language.expressions.tree import ACTOR, Effect, Expression, Keys, Node, evaluate
from policyfuzz.language.spec import (
    Action,
    ApprovalRequired,
    Budget,
    CapabilityCombination,
    CumulativeLimit,
    Limit,
    Rule,
    SensitiveDataFlow,
    SequenceRestriction,
    Spec,
)
from policyfuzz.language.values import Type, Value
from policyfuzz.simulator.history import Event, watch_rule
from policyfuzz.simulator.loops import CannotTellError, Cell
from policyfuzz.simulator.semantics import caller_of, charge_budgets, move_labels
from policyfuzz.simulator.state import Slot, State
from policyfuzz.simulator.steps import Call, Delivery, Step
from policyfuzz.simulator.unknowns import PartlyKnown, Recorded, because, doubted, doubted_slots, plain

_UNTOLD = object()
_ANY_LIMIT = Limit(Expression("0", Node("literal", Type.between(0, 0), value=0)))
_CANNOT_TELL = (CannotTellError, KeyError)  # a loop copies the names into a plain mapping
_HISTORIES = {CumulativeLimit: "total", SequenceRestriction: "progress", ApprovalRequired: "approvers"}


def as_it_happened(
    spec: Spec, step: Step, action: Action, members: Sequence[Call], *, failed: bool, miscounted: Collection[str] = ()
) -> Step:
    """The step with the state that the call really left, and with the rules that it surely breaks.

    The arguments in `miscounted` are sets that have fewer members than the real lists.
    """
    state, breaks = step.before, dict[str, None]()
    for call in members:
        known = {name: call.args[name] for name, kind in action.args.items() if call.args.get(name, ...) in kind}
        known = {name: value for name, value in known.items() if name not in miscounted}
        known |= {ACTOR: actor} if (actor := caller_of(action, call)) in action.by else {}
        tried = _Tried(spec, action, known, state, step.asked)
        state = tried.after(failed=False)
        breaks |= dict.fromkeys(tried.breaks)
        if failed:
            state = _Tried(spec, replace(action, forgets=False), known, tried.before, step.asked).after(failed=True)
    checked = tuple(each for each in breaks if each in spec.rules)
    return step._with(action=action.id, after=state, breaks=checked, failed=failed)


class _Tried:
    """One call, of whose arguments and actor only those in `known` are known."""

    def __init__(self, spec: Spec, action: Action, known: Mapping[str, Value], before: State, asked: bool) -> None:
        self.spec, self.action, self.before, self._asked = spec, action, before, asked
        self.breaks: list[str] = []
        self._cause: Cell = because(f"what an earlier call of {action.tool} did, which cannot be told")
        self._unsure_slots: list[Slot] = []
        self._unsure_names: list[str] = []
        names, certain = PartlyKnown(known), Recorded(*before._parts, hindsight=True)
        for text, node in action.lookups.items():
            with suppress(*_CANNOT_TELL):
                names[text] = evaluate(node, names, certain)
        self._event = Event(action, names, certain)

    def after(self, *, failed: bool) -> State:
        if not failed:
            for budget in self.spec.budgets_by_action.get(self.action.id, ()):
                self._charge(budget)
            for effect in self.action.effects:
                self._assign(effect)
        deliveries = self._move_labels()
        after = self._settled(self._event.before)
        if failed:
            return after
        certain = Recorded(*after._parts, hindsight=True)
        for rule in self.spec.rules_for(self.action.id):
            self._watch(rule, deliveries, certain)
        return self._settled(certain)

    def _settled(self, state: State) -> State:
        """The state with the changes and the doubts that have been collected."""
        state = plain(state.updated(self._event.changes))
        if self._unsure_slots:
            state = doubted_slots(state, self._unsure_slots, self._cause)
        if self._unsure_names:
            state = doubted(state, self._unsure_names, self._cause)
        self._event.changes, self._unsure_slots, self._unsure_names = {}, [], []
        return state

    def _doubt_history(self, kind: str, owner: Budget | Rule, keys: Keys) -> None:
        try:
            self._unsure_slots.append(self._event.slot(kind, owner, keys))
        except _CANNOT_TELL:
            self._unsure_names.append(owner.id)

    def _charge(self, budget: Budget) -> None:
        event = self._event
        # What it is charged does not depend on the limit, which may read a missing cell.
        budget = replace(budget, limit=_ANY_LIMIT)
        try:
            is_by_cost = budget.charge is None and self.action.id in budget.actions
            charge_budgets([budget], event, event.value(self.action.cost) if is_by_cost else 0, [])
        except _CANNOT_TELL:
            self._doubt_history("spent", budget, budget.per)

    def _assign(self, effect: Effect) -> None:
        event, name = self._event, effect.target.value
        try:
            for names in event.before._rounds(effect, event.names) if effect.loops else [event.names]:
                applies = self._told(effect.when, names)
                if applies is not _UNTOLD and not applies:
                    continue
                index = tuple(evaluate(each, names, event.before) for each in effect.target.operands)
                slot, value = event.before._cell_slot(name, index), self._told(effect.value, names)
                if applies is _UNTOLD or value is _UNTOLD or value not in self.spec.model.state[name].type:
                    self._unsure_slots.append(slot)
                else:
                    event.changes[slot] = value
        except _CANNOT_TELL:
            self._unsure_names.append(name)

    def _told(self, node: Node, names: Mapping[str, Value]) -> Any:
        try:
            return evaluate(node, names, self._event.before)
        except _CANNOT_TELL:
            return _UNTOLD

    def _move_labels(self) -> tuple[Delivery, ...] | None:
        """None if it cannot be told what was delivered."""
        event, action = self._event, self.action
        moved = Event(action, event.names, event.before)
        if not (self.spec.model.labels and (action.reads or action.writes or action.copies or action.forgets)):
            return ()
        try:
            _, deliveries = move_labels(moved)
        except _CANNOT_TELL:
            actors = [event.actor] if ACTOR in event.names else list(map(str, action.by.values))
            holders = [*action.targets, *(actors if action.reads or action.forgets else ())]
            self._unsure_slots += map(event.before._labels_slot, holders)
            return None
        event.changes |= moved.changes
        return deliveries

    def _watch(self, rule: Rule, deliveries: tuple[Delivery, ...] | None, after: State) -> None:
        if deliveries is None and isinstance(rule, SensitiveDataFlow):
            return
        try:
            if watch_rule(rule, self._event, self._asked, deliveries or (), after):
                self.breaks.append(rule.id)
        except _CANNOT_TELL:
            if isinstance(rule, CumulativeLimit | SequenceRestriction | ApprovalRequired):
                self._doubt_history(_HISTORIES[type(rule)], rule, rule.keys)
            elif isinstance(rule, CapabilityCombination):
                self._unsure_names.append(rule.id)
