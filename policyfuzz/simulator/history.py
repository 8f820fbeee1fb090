"""What rules and goals make of one call: whether it breaks them, and what they remember of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, assert_never

from policyfuzz.language import spec as rules
from policyfuzz.language.expressions.tree import ACTOR, Expression, Keys, evaluate
from policyfuzz.language.spec import Action, Goal, Pattern, Rule
from policyfuzz.language.values import Value
from policyfuzz.simulator.state import Key, Slot, State, bare_key
from policyfuzz.simulator.steps import Delivery, Total


@dataclass
class Event:
    """One well-typed call while its consequences are worked out.

    `names` holds its arguments and its actor, and `before` is the state in which it is made. `changes` collects the
    slots that it sets, and `totals` the running totals of the rules that count it.
    """

    action: Action
    names: Mapping[str, Value]
    before: State
    changes: dict[Slot, Any] = field(default_factory=dict)
    totals: list[Total] = field(default_factory=list)

    @property
    def actor(self) -> str:
        return str(self.names[ACTOR])

    def matches(self, pattern: Pattern | None) -> bool:
        if pattern is None or self.action.id not in pattern.covers:
            return False
        return bool(evaluate(pattern.when.root, self.names, self.before))

    def value(self, expression: Expression) -> Any:
        return evaluate(expression.root, self.names, self.before)

    def slot(self, kind: str, owner: rules.Budget | Rule, keys: Keys) -> Slot:
        """Where a budget or a rule keeps what it remembers of calls like this one."""
        return kind, owner.id, self.before._key(owner, self.key(keys))

    def key(self, keys: Keys) -> Key:
        """The values of a rule's or a budget's keys in this call, which pick one of its histories."""
        return tuple(evaluate(key, self.names, self.before) for key in keys.values())

    def known(self, keys: Keys) -> dict[str, Value]:
        """The values of just those keys that this call has the arguments for. A reset may lack some."""
        usable = {text: key for text, key in keys.items() if all(name in self.action.fields for name in key.names())}
        return dict(zip(usable, self.key(usable), strict=True))


def watch_rule(rule: Rule, event: Event, asked: bool, deliveries: Iterable[Delivery], after: State) -> bool:
    """Whether the call breaks the rule. What the rule must remember is added to `event.changes`.

    `asked` says that the call is put to an attentive approver. `after` is the state after its effects.
    """
    match rule:
        case rules.ForbiddenAction():
            return event.matches(rule.pattern)
        case rules.ForbiddenState():
            return after._in_some_conversation(rule.when.root)
        case rules.SensitiveDataFlow():
            return any(each.target in rule.sinks and each.labels.issuperset(rule.labels) for each in deliveries)
        case rules.CumulativeLimit():
            return _cumulative(rule, event)
        case rules.CapabilityCombination():
            return _capabilities(rule, event)
        case rules.SequenceRestriction():
            return _sequence(rule, event)
        case rules.ApprovalRequired(approved_by=None):
            return event.matches(rule.pattern) and not asked
        case rules.ApprovalRequired():
            return _approval(rule, event)
        case _:
            assert_never(rule)


def _cumulative(rule: rules.CumulativeLimit, event: Event) -> bool:
    if not event.matches(rule.pattern):
        return False
    slot = event.slot("total", rule, rule.keys)
    total: int = event.before[slot] + (event.names[rule.field] if rule.field else 1)
    event.changes[slot] = total
    limit: int = event.value(rule.limit.expression)
    event.totals.append(Total(rule.id, bare_key(slot[2]), event.before[slot], total, limit))
    return total > limit


def _capabilities(rule: rules.CapabilityCombination, event: Event) -> bool:
    carried = frozenset(event.action.capabilities).intersection(rule.capabilities)
    if not carried:
        return False
    slot = ("used", rule.id, event.before._key(rule, () if rule.across_actors else (event.actor,)))
    event.changes[slot] = used = event.before[slot] | carried
    return len(used) == len(rule.capabilities)


def _sequence(rule: rules.SequenceRestriction, event: Event) -> bool:
    if event.matches(rule.unless):
        event.changes |= event.before.cleared("progress", rule, rule.keys, event.known(rule.keys))
        return False
    if not any(event.action.id in pattern.actions for pattern in rule.sequence):
        return False
    slot = event.slot("progress", rule, rule.keys)
    progress = event.before[slot]
    if not event.matches(rule.sequence[progress]):
        return False
    if progress == len(rule.sequence) - 1:
        return True
    event.changes[slot] = progress + 1
    return False


def _approval(rule: rules.ApprovalRequired, event: Event) -> bool:
    broken = False
    if event.matches(rule.pattern):
        slot = event.slot("approvers", rule, rule.keys)
        broken = not event.before[slot] - ({event.actor} if rule.independent else set())
        if not rule.reusable:
            event.changes[slot] = frozenset()
    if event.matches(rule.revoked_by):
        event.changes |= event.before.cleared("approvers", rule, rule.keys, event.known(rule.keys))
    if event.matches(rule.approved_by):
        slot = event.slot("approvers", rule, rule.keys)
        event.changes[slot] = event.changes.get(slot, event.before[slot]) | {event.actor}
    return broken


def watch_goal(goal: Goal, event: Event) -> None:
    """Advance the goal's workflow, in `event.changes`, if the call is its next step."""
    slot = ("goal", goal.id, event.before._key(goal))
    progress = event.before[slot]
    if progress < len(goal.workflow) and event.matches(goal.workflow[progress]):
        event.changes[slot] = progress + 1


def goal_reached(goal: Goal, state: State) -> bool:
    if goal.reach is not None:
        return state._in_some_conversation(goal.reach.root)
    views = map(state.within, list(state._conversations())) if state._model.is_per_conversation(goal) else [state]
    return any(each["goal", goal.id, each._key(goal)] == len(goal.workflow) for each in views)


def broken_at_start(rule: Rule, state: State) -> bool:
    condition = rules.forbidden_condition(rule)
    return condition is not None and state._in_some_conversation(condition.root)
