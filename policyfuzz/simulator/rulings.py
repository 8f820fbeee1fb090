"""Judge a recorded call against the policy. Nothing unknown is ever ALLOW."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import auto
from typing import Any, NamedTuple

from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.codes import Status
from policyfuzz.language.expressions.tree import ACTOR, Expression
from policyfuzz.language.spec import Action, ApprovalRequired, ForbiddenState, Permission, Spec, sees_failed_calls
from policyfuzz.language.templates import matches
from policyfuzz.language.values import Value
from policyfuzz.simulator import semantics
from policyfuzz.simulator.history import Event, watch_rule
from policyfuzz.simulator.loops import CannotTellError, Cell, CertainState
from policyfuzz.simulator.starts import with_facts
from policyfuzz.simulator.state import State, cell_name
from policyfuzz.simulator.steps import Call, Refusal, Step
from policyfuzz.simulator.unknowns import (
    PartlyKnown,
    Recorded,
    UnknownValue,
    aggregates,
    because,
    changeable,
    doubted,
    may_lack,
    plain,
    why_unsure,
    with_doubts_counted,
)
from policyfuzz.simulator.waits import wait


class Decision(Status):
    """What a project makes of a recorded call. From the weakest to the strongest:

    ALLOW: Nothing speaks against it.
    UNKNOWN: The model has no such action or tool.
    INCONCLUSIVE: The model cannot tell, for example because the action is unreviewed or a cell is unknown.
    REQUIRE_APPROVAL: It needs an approval that it lacks.
    ERROR: The call is malformed, or the action's `requires` is false.
    DENY: The permissions or a budget refuse it, or it breaks a rule.
    """

    ALLOW = auto()
    UNKNOWN = auto()
    INCONCLUSIVE = auto()
    REQUIRE_APPROVAL = auto()
    ERROR = auto()
    DENY = auto()


_STRENGTH = {decision: position for position, decision in enumerate(Decision)}


def strongest(decisions: Iterable[Decision]) -> Decision:
    return max(decisions, key=_STRENGTH.__getitem__, default=Decision.ALLOW)


_REFUSALS = {
    Refusal.DENIED: Decision.DENY,
    Refusal.NOT_PERMITTED: Decision.DENY,
    Refusal.OVER_BUDGET: Decision.DENY,
    Refusal.REQUIRES: Decision.ERROR,
    Refusal.OUT_OF_RANGE: Decision.INCONCLUSIVE,
}
_TRIED_VALUES = 1000
DOUBTS = ("doubt", "doubts")  # kinds of slot
AMBIGUOUS = "the call could be any of"
ASKS_FIRST = " asks a person first"
Objection = tuple[Decision, str]


@inert_repr
@dataclass(frozen=True)
class Ruling:
    """The `decision` on one recorded call, its `reasons` with the strongest first, and the `step` that it made.

    `missing` has the unknown cells, each as a name and an index, for lack of which something could not be told.
    """

    decision: Decision
    reasons: tuple[str, ...]
    step: Step
    missing: tuple[Cell, ...] = field(default=(), repr=False)

    def __bool__(self) -> bool:
        """True only for ALLOW, so that `if guard.admit(...)` cannot let a refused call through."""
        return bool(self.decision)

    def to_dict(self) -> dict[str, Any]:
        """The step's JSON data, with the decision and the reasons."""
        return self.step.to_dict() | {"decision": str(self.decision), "reasons": list(self.reasons)}


def _ruling(step: Step, objections: list[Objection]) -> Ruling:
    if not objections:
        return Ruling(Decision.ALLOW, (), step)
    objections = sorted(objections, key=lambda each: -_STRENGTH[each[0]])
    return Ruling(strongest(each[0] for each in objections), tuple(each[1] for each in objections), step)


def with_objections(ruling: Ruling, objections: list[Objection]) -> Ruling:
    """An objection never weakens a decision: a malformed call that is denied stays denied."""
    if not objections:
        return ruling
    decision = strongest([ruling.decision, *(each for each, _ in objections)])
    reasons = tuple(reason for _, reason in objections)
    ordered = ruling.reasons + reasons if decision == ruling.decision else reasons + ruling.reasons
    return Ruling(decision, ordered, ruling.step, ruling.missing)


def undecided(reasons: Iterable[str]) -> list[Objection]:
    return [(Decision.INCONCLUSIVE, reason) for reason in reasons]


def judge_call(spec: Spec, state: State, call: Call) -> Ruling:
    """The ruling on one recorded call. A call that breaks a rule is denied, but its step still takes effect.

    A call that names only a tool is judged as each of the tool's actions that it fits, and the worst ruling counts.
    """
    state = with_facts(state.within(call.conversation), call.facts)
    ruling = _ruling(wait(spec, state, call.period), []) if call.period else _judge_as_any(spec, state, call)
    if not (call.facts or call.facts_after):
        return ruling
    step = semantics.with_facts_of(spec, call, ruling.step)
    later = _objections(spec, step._with(refusal=None, breaks=tuple(sorted({*step.breaks} - {*ruling.step.breaks}))))
    return with_objections(replace(ruling, step=step), later)


def _judge_as_any(spec: Spec, state: State, call: Call) -> Ruling:
    actions = semantics.actions_for(spec, call)
    if not actions:
        step = semantics.invalid_step(state, call, call.actor or "", semantics.undeclared(spec, call))
        return _ruling(step, [(Decision.UNKNOWN, step.reason)])
    rulings = [_with_outcome(spec, action, call, _judge_as(spec, state, action, call)) for action in actions]
    if len(rulings) == 1:
        return rulings[0]
    misfits = (Refusal.INVALID_CALL, Refusal.REQUIRES)
    well_typed = [each for each in rulings if each.step.refusal is not Refusal.INVALID_CALL]
    fitting = [each for each in rulings if each.step.refusal not in misfits] or well_typed or rulings
    worst = max(fitting, key=lambda each: _STRENGTH[each.decision])
    if len(fitting) == 1 or len({each.step.after for each in fitting}) == 1:
        return worst
    reason = f"{AMBIGUOUS} {', '.join(each.step.action for each in fitting)}; name the action"
    step = keeping_doubts(worst.step, fitting)
    return Ruling(strongest([worst.decision, Decision.INCONCLUSIVE]), (*worst.reasons, reason), step, worst.missing)


def _with_outcome(spec: Spec, action: Action, call: Call, ruling: Ruling) -> Ruling:
    """An attempt is judged as if it had succeeded, since that is what the agent tried. The state follows the record."""
    if problem := semantics.outcome_problem(action, call):
        return with_objections(ruling, undecided([problem]))
    if not (call.failed and ruling.step.happened):
        return ruling
    before = ruling.step.before
    try:
        step = semantics.as_failed(spec, ruling.step._with(before=_certain(before)))
    except CannotTellError as error:  # only a rule can have raised, since the labels moved without doing so
        step = semantics.as_failed(spec, ruling.step)._with(breaks=())
        return with_objections(replace(ruling, step=step), undecided([why_unsure(spec.model, [error.cell])]))
    step = step._with(before=before, after=plain(step.after))
    objections = _objections(spec, step._with(breaks=tuple(sorted({*step.breaks} - {*ruling.step.breaks}))))
    return with_objections(replace(ruling, step=step), objections)


def _certain(state: State, *, hindsight: bool = False) -> State:
    """A state that raises where it would have to assume something. A guard's does so by itself."""
    return state if isinstance(state, CertainState) else Recorded(*state._parts, hindsight=hindsight)


def keeping_doubts(step: Step, others: Iterable[Ruling]) -> Step:
    """Where one step stands for several readings of a call, what any of them puts in doubt stays in doubt."""
    for other in (each.step for each in others if each.decision != Decision.ALLOW):
        found = {slot: other.after[slot] for slot in other.before._differences(other.after) if slot[0] in DOUBTS}
        step = step._with(after=step.after.updated(with_doubts_counted(step.after, found)))
    return step


def _judge_as(spec: Spec, state: State, action: Action, call: Call) -> Ruling:
    """Judge the call as one of this action. If that reads a missing cell, keep only what is true whatever it holds."""
    # A guard's state raises by itself.
    if isinstance(state, CertainState) or not (
        spec.model.has_many_starts or spec.model.has_conversations or may_lack(state)
    ):
        return _judge_in(spec, state, action, call)
    aggregates(state).begin_call()
    try:
        ruling = _judge_in(spec, _certain(state), action, call)
        return Ruling(ruling.decision, ruling.reasons, ruling.step._with(before=state, after=plain(ruling.step.after)))
    except CannotTellError as error:
        cell = error.cell
    actor, problems = semantics.caller_of(action, call), semantics.argument_problems(action, call.args)
    names = _sound_names(action, call, actor, problems)
    is_valid = len(names) == len(action.fields)
    if is_valid and (spec.goals or spec.rules.keys() - spec.enforced_rules.keys()):
        try:
            return _judge_rule_by_rule(spec, state, action, call)
        except CannotTellError as error:
            cell = error.cell
    sure = _surely(spec, state, action, names)
    objections = _argument_objections(call, problems) + sure.objections
    step = semantics.invalid_step(state, call, actor, "; ".join(problems.values()))
    if not is_valid:
        return _ruling(step, objections)
    step = step._with(action=action.id, tool=action.tool, args=call.args)
    if sure.refusal:
        reason = sure.objections[0][1]
        step = step._with(refusal=sure.refusal, reason=reason, permissions=sure.entries, enforced=sure.enforced)
        return _ruling(step, objections)
    reason = why_unsure(spec.model, [cell])
    cause = _doubt_after(spec, action, cell)
    step = step._with(
        refusal=Refusal.UNKNOWN_CELL, reason=reason, after=doubted(state, changeable(spec, action, actor), cause)
    )
    return replace(_ruling(step, [*objections, (Decision.INCONCLUSIVE, reason)]), missing=(cell,))


def _doubt_after(spec: Spec, action: Action, cell: Cell) -> Cell:
    """A later call needs the same cell in `start`. Revealing it later would not show what this call did."""
    if not spec.model.revealers(cell[0]):
        return cell
    return because(f"what an earlier call of {action.tool} did, before anything revealed {cell_name(*cell)}")


def _judge_rule_by_rule(spec: Spec, state: State, action: Action, call: Call) -> Ruling:
    """Judge a call for which only goals, or rules that nothing enforces, read missing cells. What it does is known.

    This raises `CannotTellError` if the permissions, the budgets or the action itself read one too.
    """
    if state._cache.get("without rules", [None])[0] is not spec:
        # The entries with `breaks` hold their rules themselves, so the copy still follows those.
        state._cache["without rules"] = spec, replace(spec, rules={}, goals={})
    unchecked, certain = state._cache["without rules"][1], _certain(state)
    ruling = _judge_in(unchecked, certain, action, call)
    step, before = ruling.step._with(before=state, after=plain(ruling.step.after)), _certain(state, hindsight=True)
    # A refused call is held against the rules too, so they need all that it would have done.
    names = {**step.args, ACTOR: step.actor}
    tried = step if step.happened else semantics.would_do(unchecked, certain, action, names)
    event = Event(action, action.with_lookups(names, certain), before)
    breaks, unsure = [], dict[str, Cell]()
    for rule in (each for each in spec.rules_for(action.id) if each.id in spec.rules):
        try:
            if watch_rule(rule, event, step.asked, tried.deliveries, Recorded(*tried.after._parts, hindsight=True)):
                breaks.append(rule.id)
        except CannotTellError as error:
            unsure[rule.id] = error.cell
    objections = _objections(spec, tried._with(breaks=tuple(breaks)))
    decision = strongest([ruling.decision, *(each for each, _ in objections)])
    reasons = [why for _, why in sorted(objections, key=lambda each: each[0] != decision)] + list(ruling.reasons)
    if step.happened:
        after = step.after.updated(event.changes)
        for rule_id, cell in unsure.items():
            after = doubted(after, [rule_id], _doubt_after(spec, action, cell))
        step = step._with(after=after, breaks=tuple(breaks), totals=tuple(event.totals))
    if unsure and decision != Decision.DENY:  # it may yet be a denial, so no milder objection has the last word
        decision, reasons = Decision.INCONCLUSIVE, [why_unsure(spec.model, dict.fromkeys(unsure.values())), *reasons]
    return Ruling(decision, tuple(dict.fromkeys(reasons)), step, tuple(unsure.values()))


def _judge_in(spec: Spec, state: State, action: Action, call: Call) -> Ruling:
    """Judge the call by what this state says, with no thought for missing cells."""
    actor = semantics.caller_of(action, call)
    objections: list[Objection] = []
    if not action.reviewed:
        objections.append((Decision.INCONCLUSIVE, f"the action {action.id!r} is an unreviewed guess"))
    if problem := semantics.actor_problem(action, actor):
        refused = actor in spec.model.actors or (actor and spec.permissions is not None)
        objections.append((Decision.DENY if refused else Decision.ERROR, problem))
        return _ruling(semantics.invalid_step(state, call, actor, problem), objections)
    problems = semantics.argument_problems(action, call.args)
    names = _sound_names(action, call, actor, problems)
    objections += _argument_objections(call, problems)
    if len(names) < len(action.fields):
        objections += [(Decision.DENY, reason) for reason in _refused_anyway(spec, state, action, names)]
        return _ruling(semantics.invalid_step(state, call, actor, "; ".join(problems.values())), objections)
    step = semantics.would_do(spec, state, action, names)
    objections += _objections(spec, step)
    step = step._with(approved=call.approved) if step.asked else step
    if step.asked and not call.approved:
        objections.append((Decision.REQUIRE_APPROVAL, ", ".join(step.permissions) + ASKS_FIRST))
        if call.approved is False and step.happened:
            step = step._with(refusal=Refusal.NOT_APPROVED, reason="the approver refused it")
    return _ruling(step if step.happened else semantics.undone(step), objections)


def _argument_objections(call: Call, problems: Mapping[str, str]) -> list[Objection]:
    objections = (
        (Decision.INCONCLUSIVE, value.reason)
        if isinstance(value := call.args.get(name), UnknownValue)
        else (Decision.ERROR, problem)
        for name, problem in problems.items()
    )
    return list(dict.fromkeys(objections))


def _sound_names(action: Action, call: Call, actor: str, problems: Mapping[str, str]) -> dict[str, Value]:
    """The arguments that have no problem, and the actor."""
    names = {name: call.args[name] for name in action.args if name not in problems}
    names[ACTOR] = actor
    return names


def _objections(spec: Spec, step: Step) -> list[Objection]:
    objections = []
    if step.refusal:
        objections.append((_REFUSALS[step.refusal], step.reason))
    named = step.enforced if step.refusal is Refusal.DENIED else ()  # by the refusal's own reason
    for rule_id in (each for each in step.breaks if each not in named):
        rule = spec.rules[rule_id]
        if isinstance(rule, ApprovalRequired):
            objections.append((Decision.REQUIRE_APPROVAL, f"the rule {rule.id} needs an approval"))
        elif step.happened or not isinstance(rule, ForbiddenState):
            objections.append((Decision.DENY, f"it breaks the rule {rule.id}"))
    return objections


def _refused_anyway(spec: Spec, state: State, action: Action, names: Mapping[str, Value]) -> list[str]:
    """Reasons to deny a call that hold whatever its faulty arguments were meant to be."""
    faulty = {name: each for name, each in action.args.items() if name not in names}
    # The values of an open type are only made-up examples, so trying them would show nothing about its ids.
    are_listed = not any(each.open_name for each in faulty.values())
    if are_listed and math.prod(each.size for each in faulty.values()) <= _TRIED_VALUES:
        guesses = itertools.product(*(each.values for each in faulty.values()))
        steps = [
            semantics.would_do(spec, state, action, {**names, **dict(zip(faulty, each, strict=True))})
            for each in guesses
        ]
        denials = [
            [reason for decision, reason in _objections(spec, step) if decision == Decision.DENY] for step in steps
        ]
        return denials[0] if all(denials) else []
    return [reason for _, reason in _surely(spec, state, action, names).objections]


def _holds(condition: Expression, event: Event) -> bool | None:
    """Whether the condition holds, or None if it needs an argument that is not known, or a missing cell."""
    try:
        return bool(event.value(condition))
    except (KeyError, CannotTellError):  # a loop copies the names into a plain mapping
        return None


class _Sure(NamedTuple):
    """What stands against a call whatever is not known. The first objection is that of the `refusal`, if any."""

    objections: list[Objection]
    refusal: Refusal | None
    entries: tuple[str, ...]
    enforced: tuple[str, ...]


def _surely(spec: Spec, state: State, action: Action, names: Mapping[str, Value]) -> _Sure:
    """Why a call is denied, whatever its other arguments and the missing cells are."""
    event = Event(action, PartlyKnown(names), _certain(state, hindsight=True))
    broken = _sure_breaches(spec, event)

    def applies(entry: Permission) -> bool | None:
        known = all(name in names for name in action.resource.fields)
        resource = matches(entry.resource, action.resource.fill(names)) if known else entry.resource == "*" or None
        breaks = not entry.breaks or any(rule.id in broken for rule in entry.breaks) or None
        tests = (names[ACTOR] in entry.actors, resource, _holds(entry.when, event), breaks)
        return False if False in tests else None if None in tests else True

    entries = spec.permissions_by_action[action.id]
    denying = [entry for entry in entries if entry.effect == "deny" and applies(entry)]
    enforced = tuple({rule.id: None for entry in denying for rule in entry.breaks if rule.id in broken})
    refusals = []
    for entry in denying:
        own = ", ".join(rule.id for rule in entry.breaks if rule.id in broken)
        refusals.append((Refusal.DENIED, f"denied by {entry.id}" + (own and f", as it would break {own}")))
    if spec.permissions is not None and all(entry.effect == "deny" or applies(entry) is False for entry in entries):
        refusals.append((Refusal.NOT_PERMITTED, f"no permission lets {names[ACTOR]} make this call of {action.tool}"))
    reasons = [reason for _, reason in refusals]
    # A rule that wants an approval is left out, since that milder decision would hide that the call may be denied.
    checked = (spec.rules[each] for each in broken if each in spec.rules and each not in enforced)
    reasons += [f"it breaks the rule {rule.id}" for rule in checked if not isinstance(rule, ApprovalRequired)]
    objections = [(Decision.DENY, reason) for reason in reasons]
    return _Sure(objections, refusals[0][0] if refusals else None, tuple(each.id for each in denying), enforced)


def _sure_breaches(spec: Spec, event: Event) -> list[str]:
    """Of the rules that look only at the call and at what came before it, those that it breaks even if it asks."""
    broken = []
    for rule in spec.rules_for(event.action.id):
        with suppress(KeyError, CannotTellError):
            if not sees_failed_calls(rule) and watch_rule(rule, event, True, (), event.before):
                broken.append(rule.id)
    return broken
