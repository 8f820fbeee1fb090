"""Decide one translated call. Nothing here changes a guard.

The simulator judges it under the permissions and budgets, and the rules that those enforce. The other rules then only
look at the step that it made.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.spec import Action, Spec
from policyfuzz.runtime.arguments import audience_of
from policyfuzz.runtime.guard import limits
from policyfuzz.runtime.guard.unknown_cells import EntryMatches
from policyfuzz.runtime.guard.view import Reader, StoredState
from policyfuzz.simulator import semantics
from policyfuzz.simulator.history import Event, watch_rule
from policyfuzz.simulator.lists import end_differently, joined_totals, other_orders
from policyfuzz.simulator.loops import CannotTellError
from policyfuzz.simulator.rulings import Decision, Ruling, judge_call, strongest
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step

OPEN = "an open audience"  # what a call has for its audience where the host does not say
_BY_ENFORCEMENT = (Refusal.DENIED, Refusal.NOT_PERMITTED, Refusal.OVER_BUDGET)


class Decider:
    """Holds what all the guards of one project share."""

    def __init__(self, spec: Spec) -> None:
        self.spec, model = spec, spec.model
        # A real person is asked whatever the model thinks of them, and `StoredState` looks after the unknown cells.
        actions = FrozenMap({name: replace(each, reviewed=True) for name, each in model.actions.items()})
        state = FrozenMap({name: replace(each, unknown=False) for name, each in model.state.items()})
        self.enforced = replace(
            spec, model=replace(model, actions=actions, state=state), attentive=True, rules=FrozenMap(), goals={}
        )

    @cached_property
    def open_audiences(self) -> dict[str, str]:
        """For each tool that may do without it, its argument for the audience."""
        found = {}
        for tool, actions in self.spec.model.tools.items():
            names = {name for each in actions if (name := audience_of(each)) in each.real_args}
            if len(names) == 1 and all(audience_of(each) in names for each in actions if names & each.args.keys()):
                found[tool] = str(names.pop())
        return found if found and limits.labels_only_restrict(self.spec) else {}

    def decide(self, state: StoredState, members: Sequence[Call], *, watching: bool = False) -> Ruling:
        """The step says what the call does if it goes ahead. When `watching`, no permission or budget holds it back."""
        try:
            if len(members) == 1:
                return self._either_audience(state, members[0], watching)
            rulings = list(self._in_turn(state, members, watching))
            others = self._in_other_orders(state, members, rulings, watching)
        except CannotTellError as error:
            state.reader.lacking = error.cell[0]
            step = semantics.invalid_step(state, members[0], members[0].actor or "", f"it depends on {error}")
            return Ruling(Decision.INCONCLUSIVE, (step.reason,), step._with(refusal=Refusal.UNKNOWN_CELL))
        ruling = _as_one([*rulings, *others])
        step = _over_all(ruling.step, [each.step for each in rulings])
        return replace(ruling, step=step._with(before=state, asked=step.asked or any(e.step.asked for e in others)))

    def _in_turn(self, state: State, members: Sequence[Call], watching: bool) -> Iterator[Ruling]:
        """A list for one value is played as one call for each, since only that is a sequence that a proof covers."""
        for call in members:
            yield (ruling := self._either_audience(state, call, watching))
            state = ruling.step.after

    def _in_other_orders(
        self, state: State, members: Sequence[Call], given: Sequence[Ruling], watching: bool
    ) -> list[Ruling]:
        """A real tool may take a list's values in any order, or at once, so none may count on another."""
        rulings = [self._either_audience(state, call, watching) for call in members[1:]]
        for order in other_orders(members):
            rulings += self._in_turn(state, order, watching)
            goes_ahead = not watching and all(each.step.happened for each in (*given, *rulings))
            one, other = rulings[-1].step.after, given[-1].step.after
            if goes_ahead and (end_differently(one, other) or self._differ_in_history(one, other)):
                raise CannotTellError("the order in which the tool takes the values of a list")
        return rulings

    def _differ_in_history(self, one: State, other: State) -> bool:
        assert isinstance(one, StoredState)
        enforced = one.reader.layout.enforced_histories
        return bool(enforced) and any(slot[:2] in enforced for slot in one._differences(other))

    def _either_audience(self, state: State, call: Call, watching: bool) -> Ruling:
        name = self.open_audiences.get(call.tool or "")
        if name is None or call.args.get(name) != OPEN:
            return self._judged(state, call, watching)
        rulings = [
            self._judged(state, replace(call, args={**call.args, name: audience}), watching)
            for audience in ("public", "private")
        ]
        ruling, (one, other) = _as_one(rulings), (each.step for each in rulings)
        if not (one.happened and other.happened):
            return ruling
        differing = one.after._differences(other.after)
        if any(kind in ("cell", "spent") for kind, _, _ in differing) or self._differ_in_history(
            one.after, other.after
        ):
            raise CannotTellError(f"its {name!r}, which `assume` does not give")
        labels = {slot: one.after[slot] | other.after[slot] for slot in differing if slot[0] == "labels"}
        breaks = tuple(dict.fromkeys((*one.breaks, *other.breaks)))
        return replace(ruling, step=ruling.step._with(after=ruling.step.after.updated(labels), breaks=breaks))

    def _judged(self, state: State, call: Call, watching: bool) -> Ruling:
        spec = self.enforced
        try:
            ruling = judge_call(spec, state, call)
        except CannotTellError:
            if (matches := self._matches(state, call)) is None:
                raise
            if refused := matches.sure_refusal(call):
                ruling = Ruling(Decision.DENY, (refused.reason,), refused)
            else:
                ruling = judge_call(spec := matches.without_needless(), state, call)
        step = ruling.step
        if step.refusal is Refusal.INVALID_CALL:
            return ruling
        action, names = self.spec.model.actions[step.action], {**step.args, ACTOR: step.actor}
        if watching and step.refusal in _BY_ENFORCEMENT:
            step = replace(semantics.would_do(spec, state, action, names), refusal=None, reason="")
        assert isinstance(state, StoredState)
        if not step.happened:
            return ruling
        reader = state.reader
        guessed = [each for each in step.enforced if reader.has_guessed(each)]
        if guessed and not watching and limits.only_a_breach_grants(spec, state, action, names):
            raise CannotTellError(f"whether it breaks {guessed[0]}, which a call with no known outcome left unsure")
        may_overcount = step.asked and reader.host.leaves_audiences_open and not watching
        if may_overcount and limits.asks_only_for_a_label(spec, state, action, names):
            raise CannotTellError("a label that may not be held, since `assume` does not give each call's audience")
        try:
            step, notes = self._with_rules(step, action, reader)
        finally:
            reader.is_for_rules = False
        notes += [] if action.reviewed else [f"the action {action.id!r} is an unreviewed guess"]
        if step is ruling.step and not notes:
            return ruling
        return Ruling(ruling.decision, (*ruling.reasons, *notes), step)

    def _matches(self, state: State, call: Call) -> EntryMatches | None:
        """None unless it is a well-typed call of just one action."""
        fitting = [
            EntryMatches(self.enforced, state, action, {**call.args, ACTOR: actor})
            for action in semantics.actions_for(self.enforced, call)
            if not semantics.actor_problem(action, actor := semantics.caller_of(action, call))
            and not semantics.argument_problems(action, call.args)
        ]
        return fitting[0] if len(fitting) == 1 else None

    def _with_rules(self, step: Step, action: Action, reader: Reader) -> tuple[Step, list[str]]:
        state, breaks, notes, enforced = step.before, [], [], self.spec.enforced_rules
        event = Event(action, action.with_lookups({**step.args, ACTOR: step.actor}, state), state)
        for rule in self.spec.rules_for(action.id):
            reader.is_for_rules = rule.id not in enforced
            try:
                if watch_rule(rule, event, step.asked and self.spec.attentive, step.deliveries, step.after):
                    breaks.append(rule.id)
                    notes.append(f"it breaks the rule {rule.id}")
            except CannotTellError as error:
                notes.append(f"the rule {rule.id} was not checked, since it depends on {error}")
        if not (event.changes or breaks):
            return step, notes
        after = step.after.updated(event.changes) if event.changes else step.after
        return step._with(after=after, breaks=tuple(breaks), totals=tuple(event.totals)), notes


def _as_one(rulings: Sequence[Ruling]) -> Ruling:
    """The strongest ruling, with the reasons of all."""
    if len(rulings) == 1:
        return rulings[0]
    decision = strongest(each.decision for each in rulings)
    ordered = sorted(rulings, key=lambda each: each.decision != decision)
    return Ruling(decision, tuple(dict.fromkeys(why for each in ordered for why in each.reasons)), ordered[0].step)


def _over_all(shown: Step, steps: Sequence[Step]) -> Step:
    """One step that does what these do in turn."""
    return replace(
        shown,
        after=steps[-1].after,
        asked=any(each.asked for each in steps),
        breaks=tuple(dict.fromkeys(rule for each in steps for rule in each.breaks)),
        reads=tuple(dict.fromkeys(store for each in steps for store in each.reads)),
        deliveries=tuple(dict.fromkeys(delivery for each in steps for delivery in each.deliveries)),
        budgets=joined_totals([total for each in steps for total in each.budgets]),
        totals=joined_totals([total for each in steps for total in each.totals]),
    )
