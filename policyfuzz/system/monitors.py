"""Rules and workflows as monitors: extra variables that remember as much of the history as each needs.

This is the usual reduction of a safety property to reachability (Kupferman and Vardi, "Model checking of safety
properties", 2001). A monitor is updated by each call, and says whether that call breaks its rule. Two sequences of
calls that reach the same state, monitors included, then have the same future, so a search may drop one of them and a
proof needs no bound on depth.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import assert_never

from policyfuzz.language import spec as rules
from policyfuzz.language.spec import Goal, Model, Rule, keys_of, patterns_of
from policyfuzz.language.values import Type
from policyfuzz.system import terms as t
from policyfuzz.system.calls import CallFamily
from policyfuzz.system.encoding import Encoding, KeyValues, Typed
from policyfuzz.system.terms import Term

LISTED_KEYS = 1024
LISTED_RANGE = 64


def must_watch(rule: Rule, patient: bool) -> bool:
    """Whether the rule has too many keys to list. It then follows one value of them, chosen freely at the start.

    This loses no breach and invents none. The history of one value never depends on that of another, and a breach is
    always a breach for some one value. The search starts from every choice, so it meets each breach, at the same depth,
    in the run that watches that value.

    That needs the monitor to have no say in which calls happen. The one exception is the approver, who needs all the
    histories at once. `questions.py` therefore poses an over-approximation for proofs, and an under-approximation for
    witnesses.
    """
    types = [key.type for key in keys_of(rule).values()]
    wide_range = any(not isinstance(each.values, tuple) and each.size > LISTED_RANGE for each in types)
    count = math.prod(each.size for each in types)
    return count > 4 * LISTED_KEYS if patient else wide_range or count > LISTED_KEYS


def actions_seen_by(rule: Rule, model: Model) -> list[str]:
    """The actions whose calls could break the rule or change what it remembers."""
    match rule:
        case rules.SensitiveDataFlow() | rules.CapabilityCombination():
            return list(rules.actions_that_can_break(rule, model))
        case rules.ForbiddenAction() | rules.CumulativeLimit() | rules.SequenceRestriction() | rules.ApprovalRequired():
            return list(dict.fromkeys(name for pattern in patterns_of(rule) for name in pattern.actions))
        case rules.ForbiddenState():
            return []  # it is a condition of the target, and needs no monitor
        case _:
            assert_never(rule)


def _cases(rule: Rule, call: CallFamily) -> Iterator[tuple[KeyValues, Term]]:
    """Each history of the rule that the call could touch, with the condition under which it does.

    A call that lacks the argument for a key, such as a reset for all customers, touches every value of that key.
    """
    keys, encoding = keys_of(rule), call.encoding
    if rule.id not in call.watching:
        yield from encoding.cases(call.keys(keys), [key.type for key in keys.values()])
        return
    watched = [_watched_value(encoding, (rule.id, text), key.type) for text, key in keys.items()]
    yield (), t.all_of(encoding.equal(own, watch) for own, watch in zip(call.keys(keys), watched, strict=True) if own)


def _watched_value(encoding: Encoding, name: tuple[str, str], declared: Type) -> Typed:
    """The watched value of one key: a variable that may start at any value and that no move changes."""
    if declared.kind == "set":
        flags = {
            each: encoding.number(("watch", *name, each), 0, 1, None, own=False) for each in declared.element.values
        }
        return Typed(0, declared, {each: encoding.read(number) for each, number in flags.items()})
    domain = encoding.domain(declared)
    return Typed(encoding.read(encoding.number(("watch", *name), domain[0], domain[-1], None, own=False)), declared)


def compile_rule(rule: Rule, call: CallFamily) -> None:
    """Add the rule's monitor to the call, and record when the call breaks the rule."""
    breaks = _monitor(rule, call)
    if breaks != t.FALSE:
        call.breaks[rule.id] = breaks
        if rule.id in call.watching:  # `breaks` is exact for the watched value, and for a call that cannot break it
            call.watched[rule.id] = t.or_(next(_cases(rule, call))[1], t.not_(call.matches(_breaking_pattern(rule))))


def _breaking_pattern(rule: Rule) -> rules.Pattern:
    """For a rule with keys, the calls that can break it."""
    match rule:
        case rules.SequenceRestriction():
            return rule.sequence[-1]
        case rules.CumulativeLimit() | rules.ApprovalRequired():
            return rule.pattern
        case (
            rules.ForbiddenAction() | rules.ForbiddenState() | rules.SensitiveDataFlow() | rules.CapabilityCombination()
        ):
            raise AssertionError("a rule without keys is never watched")
        case _:
            assert_never(rule)


def _monitor(rule: Rule, call: CallFamily) -> Term:
    """Add what the rule remembers to the call's updates, and give the condition that the call breaks it."""
    match rule:
        case rules.SensitiveDataFlow():
            return _data_flow(rule, call)
        case rules.ForbiddenAction():
            return call.matches(rule.pattern)
        case rules.ForbiddenState():
            return t.FALSE
        case rules.CumulativeLimit():
            return _cumulative(rule, call)
        case rules.CapabilityCombination():
            return _capabilities(rule, call)
        case rules.SequenceRestriction():
            return _sequence(rule, call)
        case rules.ApprovalRequired():
            return _approval(rule, call)
        case _:
            assert_never(rule)


def _data_flow(rule: rules.SensitiveDataFlow, call: CallFamily) -> Term:
    leaks = [
        t.and_(condition, *map(carried.__getitem__, rule.labels))
        for store, condition, carried in call.deliveries
        if store in rule.sinks
    ]
    return leaks[0] if len(leaks) == 1 else t.any_of(leaks)


def _cumulative(rule: rules.CumulativeLimit, call: CallFamily) -> Term:
    matches, amount = call.matches(rule.pattern), call.names[rule.field].term if rule.field else 1
    if rule.field and ((declared := call.names[rule.field].type).may_be_none or declared.low < 0):
        amount = t.maximum(amount, 0)  # The rule's `when` leaves out the other calls, which a range cannot show.
    limit, beyond, breaks = call.term(rule.limit.expression), rule.limit.highest + 1, []
    for key, agrees in _cases(rule, call):
        # The total saturates at `beyond`, one more than the highest that the limit can be. This is exact. The loader
        # refuses a field that could be negative, so a total that is past every limit stays past them. Only this rule
        # reads the total, and only to compare it with a limit, so all such totals behave alike.
        number = call.encoding.history(rule, ("total", rule.id, key), beyond)
        total = t.add(call.encoding.read(number), amount)
        call.assign(number, t.and_(matches, agrees), t.minimum(total, beyond))
        breaks.append(t.and_(matches, agrees, t.not_(t.at_most(total, limit))))
    return t.any_of(breaks)


def _capabilities(rule: rules.CapabilityCombination, call: CallFamily) -> Term:
    missing = []
    for capability in rule.capabilities:
        number = call.encoding.history(rule, ("used", rule.id, "" if rule.across_actors else call.actor, capability), 1)
        if capability in call.action.capabilities:
            call.assign(number, t.TRUE, t.TRUE)
        else:
            missing.append(call.encoding.read(number))
    return t.all_of(missing)


def _advance(call: CallFamily, number: int, steps: list[Term], counts: Term) -> Term:
    """Move a progress counter by at most one step, and give the condition that the call is the last step.

    Other calls may come between the steps, so taking each step at the first call that matches it never loses a match.
    One counter is therefore enough.
    """
    progress = call.encoding.read(number)
    at_next = [t.and_(t.equal(progress, index), step) for index, step in enumerate(steps)]
    call.assign(number, t.and_(counts, t.any_of(at_next[:-1])), t.add(progress, 1))
    return t.and_(counts, at_next[-1])


def _sequence(rule: rules.SequenceRestriction, call: CallFamily) -> Term:
    clears, steps = call.matches(rule.unless), [call.matches(pattern) for pattern in rule.sequence]
    breaks = []
    for key, agrees in _cases(rule, call):
        number = call.encoding.history(rule, ("progress", rule.id, key), len(steps) - 1)
        breaks.append(_advance(call, number, steps, t.and_(agrees, t.not_(clears))))
        call.assign(number, t.and_(agrees, clears), 0)
    return t.any_of(breaks)


def _approval(rule: rules.ApprovalRequired, call: CallFamily) -> Term:
    """Keep a flag for each key and approving actor. A call that needs approval breaks the rule if none is valid."""
    encoding, needs = call.encoding, call.matches(rule.pattern)
    if rule.approved_by is None:
        return t.and_(needs, t.not_(call.asked))
    actions = [encoding.model.actions[name] for name in rule.approved_by.actions]
    approvers = list(dict.fromkeys(actor for action in actions for actor in action.by.values))
    clears = t.or_(t.FALSE if rule.reusable else needs, call.matches(rule.revoked_by))
    files = call.matches(rule.approved_by)
    breaks = []
    for key, agrees in _cases(rule, call):
        on_file = {actor: encoding.history(rule, ("approval", rule.id, key, actor), 1) for actor in approvers}
        valid = (
            encoding.read(number) for actor, number in on_file.items() if actor != call.actor or not rule.independent
        )
        breaks.append(t.and_(needs, agrees, t.not_(t.any_of(valid))))
        for number in on_file.values():
            call.assign(number, t.and_(agrees, clears), t.FALSE)
        if call.actor in on_file:
            call.assign(on_file[call.actor], t.and_(agrees, files), t.TRUE)
    return t.any_of(breaks)


def compile_workflow(goal: Goal, call: CallFamily) -> None:
    number = call.encoding.history(goal, ("goal", goal.id), len(goal.workflow) - 1)
    completes = _advance(call, number, [call.matches(pattern) for pattern in goal.workflow], t.TRUE)
    if completes != t.FALSE:
        call.completes[goal.id] = completes
