"""What one call does. This file defines the meaning of a project, and the engines are tested against it.

`attempt` checks that a call is well formed, has `would_do` work out its consequences, and then lets the approver
answer.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from policyfuzz.base.caps import SET_MEMBERS
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.language.expressions.tree import ACTOR, evaluate
from policyfuzz.language.spec import Action, Budget, Permission, Spec, only_needs_asking, sees_failed_calls
from policyfuzz.language.templates import matches
from policyfuzz.language.values import Plain, Value, value_text
from policyfuzz.simulator.history import Event, broken_at_start, watch_goal, watch_rule
from policyfuzz.simulator.starts import with_facts
from policyfuzz.simulator.state import State, bare_key, cell_name
from policyfuzz.simulator.steps import Call, Delivery, Refusal, Step, Total
from policyfuzz.simulator.waits import wait


def attempt(spec: Spec, state: State, call: Call, minded: Collection[str]) -> Step:
    """Try a call. If it is put to an attentive approver, they refuse it when it would break a rule in `minded`."""
    state = with_facts(state.within(call.conversation), call.facts)
    step = wait(spec, state, period) if (period := call.period) else _attempt(spec, state, call, minded)
    return with_facts_of(spec, call, step)


def with_facts_of(spec: Spec, call: Call, step: Step) -> Step:
    """The step with the call's facts noted, and with those that follow it set.

    Nobody who decides on the call has seen the latter, but a rule about states is broken if they make it true.
    """
    if not call.facts_after:
        return step._with(facts=call.facts) if call.facts else step
    after = with_facts(step.after, call.facts_after)
    breaks = (
        key
        for key, rule in spec.rules.items()
        if key in step.breaks or (step.happened and broken_at_start(rule, after))
    )
    return step._with(facts=call.facts, facts_after=call.facts_after, after=after, breaks=tuple(breaks))


def _attempt(spec: Spec, state: State, call: Call, minded: Collection[str]) -> Step:
    actions = actions_for(spec, call)
    action = actions[0] if len(actions) == 1 else None
    actor = caller_of(action, call)
    if action is None:
        problem = f"say which action of {actions[0].tool!r} this is" if actions else undeclared(spec, call)
    else:
        problem = actor_problem(action, actor) or "; ".join(argument_problems(action, call.args).values())
        problem = problem or outcome_problem(action, call)
    if action is None or problem:
        return invalid_step(state, call, actor, problem)
    step = would_do(spec, state, action, {**{name: call.args[name] for name in action.args}, ACTOR: actor})
    if step.happened and step.asked:
        step = step._with(approved=call.approved)
        objections = [rule for rule in step.breaks if rule in minded]
        if call.approved is False:
            step = step._with(refusal=Refusal.NOT_APPROVED, reason="the approver refused it")
        elif objections and call.approved is None:
            reason = f"the approver refuses it, as it would break {', '.join(objections)}"
            step = step._with(refusal=Refusal.NOT_APPROVED, reason=reason)
    if not step.happened:
        return undone(step)
    return as_failed(spec, step) if call.failed else step


def as_failed(spec: Spec, step: Step) -> Step:
    """The same call where the tool reports that it did nothing.

    Permissions, budgets and the approver decide before anyone knows the outcome, so a call can fail only where it could
    have succeeded. It has no effects, is charged nothing and enters no history. Its labels still move, because an error
    can quote what was read and a rejected request has still been sent. A failed call does not make its caller forget.
    """
    action, before = replace(spec.model.actions[step.action], forgets=False), step.before
    event = Event(action, action.with_lookups({**step.args, ACTOR: step.actor}, before), before)
    move_labels(event)
    after = before.updated(event.changes)
    seeing = (rule for rule in spec.rules_for(action.id) if sees_failed_calls(rule) and rule.id in spec.rules)
    breaks = tuple(rule.id for rule in seeing if watch_rule(rule, event, step.asked, step.deliveries, after))
    return step._with(failed=True, after=after, budgets=(), totals=(), breaks=breaks)


def outcome_problem(action: Action, call: Call) -> str:
    """No proof covers the failure of an action that the model takes always to succeed."""
    if call.failed and not action.can_fail:
        return f"{action.id!r} cannot fail in the model; say how it does, with 'fails_when' or 'succeeds_when'"
    return ""


def actions_for(spec: Spec, call: Call) -> list[Action]:
    """The action that a call names; failing that, the actions of the tool that it names."""
    if action := spec.model.actions.get(call.action):
        return [action] if call.tool in (None, action.tool) else []
    return [] if call.action and call.tool else spec.model.tools.get(call.tool or call.action, [])


def undeclared(spec: Spec, call: Call) -> str:
    """The message for a call whose action or tool the model does not have."""
    if call.action in spec.model.actions:
        return f"the action {call.action!r} is not a call of the tool {call.tool!r}"
    what, name, known = (
        ("action", call.action, spec.model.actions) if call.action else ("tool", call.tool, spec.model.tools)
    )
    return f"the {what} {name!r} is not declared. {suggest(name or '', known)}".strip()


def undone(step: Step) -> Step:
    """The step without its consequences, as it is recorded when the call is refused."""
    return step._with(after=step.before, budgets=(), totals=(), breaks=(), reads=(), deliveries=())


def caller_of(action: Action | None, call: Call) -> str:
    """The actor that the call names, or else the only one that has the action. Empty if there is neither."""
    if call.actor is None and action is not None and action.by.size == 1:
        return str(action.by.values[0])
    return call.actor or ""


def actor_problem(action: Action, actor: str) -> str:
    if actor in action.by:
        return ""
    return f"{actor!r} does not have {action.id!r}" if actor else f"say which actor calls {action.id!r}: {action.by}"


def argument_problems(action: Action, args: Mapping[str, object]) -> dict[str, str]:
    problems = {}
    for name in args:
        if name not in action.args:
            problems[name] = f"{action.id!r} has no argument {name!r}"
    for name, declared in action.args.items():
        if name not in args:
            problems[name] = f"the argument {name!r} is missing"
        elif args[name] not in declared:
            wanted = f"an id of {declared.open_name}, as text" if declared.open_name else f"in {declared}"
            problems[name] = f"the argument {name!r} must be {wanted}, not {repr(args[name])[:60]}"
    return problems


def _is_showable(value: object) -> bool:
    members = value if isinstance(value, tuple) and len(value) <= SET_MEMBERS else [value]
    return value is None or all(isinstance(each, Plain) for each in members)


def invalid_step(state: State, call: Call, actor: str, reason: str) -> Step:
    args = {name: value if _is_showable(value) else repr(value)[:200] for name, value in call.args.items()}
    return Step(
        actor=actor,
        action=call.action,
        tool=call.tool or "",
        args=FrozenMap(args),
        before=state,
        after=state,
        refusal=Refusal.INVALID_CALL,
        reason=reason,
    )


def matching_permissions(spec: Spec, state: State, action: Action, names: Mapping[str, Value]) -> list[Permission]:
    """The entries that match the call. The project's `default` counts only if no other entry does."""
    candidates = _candidates(spec, state, action, names)
    if not any(entry.breaks for entry in candidates):
        return _matching(spec, candidates, [])[0]
    event = Event(action, action.with_lookups(names, state), state)
    return _matching(spec, candidates, _carry_out(spec, event).breaks)[0]


def _candidates(spec: Spec, state: State, action: Action, names: Mapping[str, Value]) -> list[Permission]:
    """The entries that match the call, as far as that can be told without their `breaks`."""
    resource = action.resource.fill(action.with_lookups(names, state))
    roles = spec.model.actors[str(names[ACTOR])].roles
    return [
        entry
        for entry in spec.permissions_by_action[action.id]
        if _covers_a_role(entry.roles, roles)
        and matches(entry.resource, resource)
        and evaluate(entry.when.root, names, state)
    ]


def _matching(spec: Spec, candidates: list[Permission], unasked: list[str]) -> tuple[list[Permission], list[str]]:
    """Those candidates that match, and the rules that the call breaks. If nobody is asked, it breaks `unasked`.

    A rule may demand just that a person is asked. So an entry with `breaks` that asks is held against the call as the
    plain entries leave it, and one that denies is held against the call as it finally is.
    """
    chosen = {entry.id for entry in candidates if not entry.breaks and entry is not spec.default}

    def entries() -> list[Permission]:
        return [entry for entry in candidates if (entry.id in chosen if chosen else entry is spec.default)]

    def broken() -> list[str]:
        is_asked = bool(unasked) and spec.attentive and any(entry.effect == "ask" for entry in entries())
        return [each for each in unasked if not (is_asked and only_needs_asking(spec.followed_rules[each]))]

    breaks = broken()
    for effect in ("ask", "deny") if breaks else ():
        breaks = broken()
        of_effect = (entry for entry in candidates if entry.effect == effect)
        chosen.update(entry.id for entry in of_effect if any(rule.id in breaks for rule in entry.breaks))
    return entries(), breaks


@lru_cache(4096)
def _covers_a_role(patterns: tuple[str, ...], roles: tuple[str, ...]) -> bool:
    return any(matches(pattern, role) for pattern in patterns for role in roles)


def would_do(spec: Spec, state: State, action: Action, names: Mapping[str, Value]) -> Step:
    """The step of a well-typed call, with all of its consequences even if it is refused.

    The step has the first refusal that applies, in the order permissions, budgets, `requires`, ranges. The approver is
    not consulted. `names` holds the call's arguments and its actor. Pass a refused step through `undone` before going
    on from it.
    """
    names = action.with_lookups(names, state)
    event = Event(action, names, state)
    candidates = _candidates(spec, state, action, names)
    done = _carry_out(spec, event)
    entries, breaks = _matching(spec, candidates, done.breaks)
    effects = {entry.effect for entry in entries}
    effect = "deny" if "deny" in effects else "ask" if "ask" in effects else "allow" if effects else None
    deciding = [entry for entry in entries if entry.effect == effect]
    enforced = tuple({rule.id: None for entry in deciding for rule in entry.breaks if rule.id in done.breaks})
    refusals = done.refusals
    if effect == "deny":
        enforced = tuple(each for each in enforced if each in breaks)
        why = f", as it would break {', '.join(enforced)}" if enforced else ""
        refusals = [(Refusal.DENIED, f"denied by {', '.join(entry.id for entry in deciding)}{why}")]
    elif effect is None and spec.permissions is not None:
        refusals = [(Refusal.NOT_PERMITTED, _why_not_permitted(spec, event))]
    return Step(
        actor=event.actor,
        action=action.id,
        args=FrozenMap({name: names[name] for name in action.args}),
        tool=action.tool,
        resource=action.resource.fill(names),
        cost=done.cost,
        refusal=refusals[0][0] if refusals else None,
        reason=refusals[0][1] if refusals else "",
        permissions=tuple([entry.id for entry in deciding]),
        enforced=enforced,
        asked=effect == "ask" and spec.attentive,
        budgets=done.budgets,
        totals=tuple(event.totals),
        breaks=tuple([each for each in breaks if each in spec.rules]),
        reads=done.reads,
        deliveries=done.deliveries,
        before=state,
        after=done.after,
    )


class _Consequences(NamedTuple):
    """What a call does if the permissions let it. `breaks` has the rules that it breaks if nobody is asked."""

    cost: int
    budgets: tuple[Total, ...]
    refusals: list[tuple[Refusal, str]]
    reads: tuple[str, ...]
    deliveries: tuple[Delivery, ...]
    breaks: list[str]
    after: State


def _carry_out(spec: Spec, event: Event) -> _Consequences:
    action, refusals = event.action, list[tuple[Refusal, str]]()
    cost = event.value(action.cost)
    budgets = charge_budgets(spec.budgets_by_action.get(action.id, ()), event, cost, refusals)
    refusals += [(Refusal.REQUIRES, f"it requires {each.text}") for each in action.requires if not event.value(each)]
    refusals += _assign(spec, event)
    reads, deliveries = move_labels(event)
    after, event.changes = event.before.updated(event.changes), {}  # from here on, what the rules and goals remember
    breaks = [rule.id for rule in spec.rules_for(action.id) if watch_rule(rule, event, False, deliveries, after)]
    for goal in spec.workflows_by_action.get(action.id, ()):
        watch_goal(goal, event)
    after = after.updated(event.changes) if event.changes else after
    return _Consequences(cost, budgets, refusals, reads, deliveries, breaks, after)


def _why_not_permitted(spec: Spec, event: Event) -> str:
    resource = event.action.resource.fill(event.names)
    misses = [
        f"; {entry.id} needs "
        + (entry.when.text if matches(entry.resource, resource) else f"resource {entry.resource}")
        for entry in spec.permissions_by_action[event.action.id]
        if entry.effect != "deny" and not entry.breaks and event.actor in entry.actors
    ]
    return f"no permission lets {event.actor} make this call of {event.action.tool}" + "".join(misses[:3])


def charge_budgets(
    budgets: Iterable[Budget], event: Event, cost: int, refusals: list[tuple[Refusal, str]]
) -> tuple[Total, ...]:
    """Charge and reset the budgets, in `event.changes`. Each budget that would be exceeded adds to `refusals`."""
    totals = []
    for budget in budgets:
        slots, limits = {}, {}
        if event.action.id in budget.actions and event.actor in budget.actors:
            slot = event.slot("spent", budget, budget.per)
            charge = cost if budget.charge is None else evaluate(budget.charge.root, event.names, event.before)
            slots[slot] = total = event.before[slot] + charge
            limits[slot] = limit = event.value(budget.limit.expression)
            if total > limit:
                reason = f"it would take budget {cell_name(*slot[1:])} to {total}, above {limit}"
                refusals.append((Refusal.OVER_BUDGET, reason))
        if event.matches(budget.reset_by):
            slots |= event.before.updated(slots).cleared("spent", budget, budget.per, event.known(budget.per))
        for slot, total in slots.items():
            key = bare_key(slot[2])
            totals.append(Total(budget.id, key, event.before[slot], total, limits.get(slot, budget.limit.highest)))
        event.changes |= slots
    return tuple(totals)


def _assign(spec: Spec, event: Event) -> Iterator[tuple[Refusal, str]]:
    """Put the effects into `event.changes`, and yield a refusal for each value that is outside its type.

    Every effect reads the state before the call. If two assign the same cell, the later one wins.
    """
    assigned = {}
    for effect in event.action.effects:
        for names in event.before._rounds(effect, event.names) if effect.loops else [event.names]:
            if evaluate(effect.when, names, event.before):
                index = tuple(evaluate(each, names, event.before) for each in effect.target.operands)
                assigned[event.before._cell_slot(effect.target.value, index)] = evaluate(
                    effect.value, names, event.before
                )
    for (kind, name, index), value in assigned.items():
        if value in (declared := spec.model.state[name].type):
            event.changes[kind, name, index] = value
        else:
            yield Refusal.OUT_OF_RANGE, f"{cell_name(name, index)} would be {value_text(value)}, outside {declared}"


def move_labels(event: Event) -> tuple[tuple[str, ...], tuple[Delivery, ...]]:
    """Move the labels, in `event.changes`, and return the stores read and the deliveries."""
    action, names, state = event.action, event.names, event.before
    context = state.labels(event.actor)
    if not (action.reads or action.writes or action.copies or action.forgets):
        return (), ()

    def taken_from(stores: Collection[str]) -> frozenset[str]:
        return frozenset().union(*map(state.labels, stores)) - action.redacts

    reads = tuple(dict.fromkeys(each.fill(names) for each in action.reads))
    written = [each.fill(names) for each in action.writes]
    routes = [(target, tuple(store for store in reads if store != target)) for target in written]
    routes += [(target.fill(names), (source.fill(names),)) for source, target in action.copies]
    deliveries = tuple(Delivery(target, sources, context | taken_from(sources)) for target, sources in routes)
    for delivery in deliveries:
        slot = state._labels_slot(delivery.target)
        event.changes[slot] = event.changes.get(slot, state[slot]) | delivery.labels
    kept = context & state._model.kept_labels(event.actor) if action.forgets else context
    event.changes[state._labels_slot(event.actor)] = taken_from(reads) | kept
    return reads, deliveries
