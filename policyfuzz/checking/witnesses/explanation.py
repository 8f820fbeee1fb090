"""Say in one sentence, from the steps themselves, why they break a rule or reach a goal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, assert_never

from policyfuzz.base.text import join_words, plural
from policyfuzz.language import spec as rules
from policyfuzz.language.expressions.tree import ACTOR, ALWAYS, Keys, Node, World, evaluate
from policyfuzz.language.spec import Goal, Pattern, Rule, SensitiveDataFlow, Spec
from policyfuzz.language.values import Value, value_text
from policyfuzz.simulator.state import State, cell_name
from policyfuzz.simulator.steps import Step

_LISTED = 6


def explain_rule(spec: Spec, rule: Rule, steps: Sequence[Step]) -> str:
    match rule:
        case rules.ForbiddenState():
            state = steps[-1].after if steps else State(spec.model)
            moment = f"after {steps[-1].call}" if steps else "before any call"
            what = f"{moment}, {_values(rule.when.root, {}, state)}the forbidden {rule.when.text} holds"
        case rules.ForbiddenAction():
            last, when = steps[-1], rule.pattern.when
            seen = _values(when.root, _names(last), last.before)
            why = f": {seen}{when.text} holds" if when is not ALWAYS and when.text != "true" else ""
            what = f"{last.actor} made the forbidden call {last.call}{why}"
        case rules.CumulativeLimit():
            what, *budgets = _cumulative(rule, steps)
            return "; ".join([what + _passed(spec, steps), *budgets])
        case rules.SensitiveDataFlow():
            what = _flow(rule, steps)
        case rules.CapabilityCombination():
            what = _capabilities(spec, rule, steps)
        case rules.SequenceRestriction():
            what = _sequence(rule, steps)
        case rules.ApprovalRequired():
            what = _approval(rule, steps)
        case _:
            assert_never(rule)
    return what + _passed(spec, steps)


def explain_goal(spec: Spec, goal: Goal, steps: Sequence[Step]) -> str:
    if goal.reach is not None:
        moment = f"after {steps[-1].call}" if steps else "before any call"
        return f"{moment}, {goal.reach.text} holds" + _passed(spec, steps)
    slot = ("goal", goal.id, ())
    return _in_order([(n, s) for n, s in enumerate(steps, 1) if s.before[slot] != s.after[slot]]) + _passed(spec, steps)


def _names(step: Step) -> dict[str, Value]:
    return {**step.args, ACTOR: step.actor}


def _key(keys: Keys, step: Step) -> tuple[Value, ...]:
    return tuple(evaluate(key, _names(step), step.before) for key in keys.values())


def _matches(pattern: Pattern | None, step: Step) -> bool:
    return bool(pattern and step.action in pattern.actions and evaluate(pattern.when.root, _names(step), step.before))


def _passed(spec: Spec, steps: Sequence[Step]) -> str:
    if not steps:
        return ""
    if spec.permissions is None:
        return "; the project has no permissions, so every call is allowed"
    subject = (
        "the call" if len(steps) == 1 else "each call" if len({s.permissions for s in steps}) == 1 else "the calls"
    )
    text = f"; {subject} passed {join_words(entry for step in steps for entry in step.permissions)}"
    asked = [str(number) for number, step in enumerate(steps, 1) if step.asked]
    return text + (f"; a person approved {plural(len(asked), 'step')} {join_words(asked)}" if asked else "")


def _values(root: Node, names: dict[str, Value], state: State) -> str:
    """The state that a condition read, those cells first that the calls changed."""
    seen: dict[str, bool] = {}

    class Recorder(World):
        def cell(self, name: str, index: tuple[Value, ...]) -> Value:
            value = state.cell(name, index)
            seen[f"{cell_name(name, index)} is {value_text(value)}"] = ("cell", name, index) in state.slots
            return value

        def labels(self, holder: str) -> frozenset[str]:
            held = state.labels(holder)
            is_changed = held != state._model.initial_labels(holder)
            seen[f"{holder} holds {', '.join(sorted(held)) or 'nothing'}"] = is_changed
            return held

        def _ids(self, type_name: str) -> Sequence[str]:
            return state._ids(type_name)

    evaluate(root, names, Recorder())
    return f"{join_words(sorted(seen, key=lambda fact: not seen[fact]))}, so " if seen else ""


def _cumulative(rule: rules.CumulativeLimit, steps: Sequence[Step]) -> list[str]:
    """The sum, then why each budget on these calls did not stop it."""
    final = next(total for total in steps[-1].totals if total.id == rule.id)
    counted = [(step, each) for step in steps for each in step.totals if (each.id, each.key) == (rule.id, final.key)]
    actions = join_words(step.action for step, _ in counted)
    scope = "".join(
        f" {'by' if name == ACTOR else 'for'} {value_text(v)}" for name, v in zip(rule.keys, final.key, strict=True)
    )
    limit = str(final.limit) if rule.limit.fixed is not None else f"{rule.limit}, which is {final.limit}"
    if rule.field is None:
        what = f"{actions} was called {final.after} {plural(final.after, 'time')}{scope}, above {limit}"
    else:
        amounts = [total.after - total.before for _, total in counted]
        terms = [str(amount) for amount in amounts]
        if len(terms) > _LISTED:
            terms = [f"{amounts.count(a)} x {a}" if amounts.count(a) > 1 else str(a) for a in dict.fromkeys(amounts)]
        added = f"{' + '.join(terms)} = " if len(amounts) > 1 and len(terms) <= _LISTED else ""
        what = f"the {rule.field} of {actions}{scope} came to {added}{final.after}, above {limit}"
    charged = [{total.id for total in step.budgets if total.after > total.before} for step, _ in counted]
    notes = {}
    for number, step in enumerate(steps, 1):
        for total in step.budgets:
            missed = [each.action for (each, _), ids in zip(counted, charged, strict=True) if total.id not in ids]
            if total.after < total.before:
                notes[total.id] = f"{step.action} reset budget {total.id} at step {number}"
            elif len(missed) < len(counted) and total.id not in notes:
                gap = f"does not count {join_words(missed)}" if missed else f"allows {total.limit}"
                notes[total.id] = f"budget {total.id} {gap}"
    return [what, *notes.values()]


def _flow(rule: rules.SensitiveDataFlow, steps: Sequence[Step]) -> str:
    def receiver(hop: Hop) -> str:
        """Of actors with one context, the one that made the call."""
        step = steps[hop.step - 1]
        return step.actor if hop.target in step.before._model.actors else hop.target

    def told(label: str) -> str:
        hops = hops_of(label, steps, rule)
        legs = (f"to {receiver(hop)} ({steps[hop.step - 1].action}, step {hop.step})" for hop in hops)
        return f"{label} went from {hops[0].source} {' '.join(legs)}"

    if rule.influenced_by is None:
        return told(rule.label)
    origin = hops_of(rule.influenced_by, steps, rule)[0]
    return f"{told(rule.label)}, steered by {rule.influenced_by} from {origin.source} (step {origin.step})"


def _capabilities(spec: Spec, rule: rules.CapabilityCombination, steps: Sequence[Step]) -> str:
    uses: dict[str, str] = {}
    actors = []
    for number, step in enumerate(steps, 1):
        for capability in spec.model.actions[step.action].capabilities:
            if capability in rule.capabilities and (rule.across_actors or step.actor == steps[-1].actor):
                uses.setdefault(capability, f"{capability} ({step.action}, step {number})")
                actors.append(step.actor)
    return f"{join_words(actors)} used {join_words(uses.values())}"


def _in_order(numbered: Sequence[tuple[int, Step]]) -> str:
    told = [f"{step.call} (step {number})" for number, step in numbered]
    return ", then ".join(told if len(told) <= _LISTED else [*told[:3], "...", told[-1]])


def _sequence(rule: rules.SequenceRestriction, steps: Sequence[Step]) -> str:
    slot = ("progress", rule.id, _key(rule.keys, steps[-1]))
    advanced = [(n, step) for n, step in enumerate(steps, 1) if step.after[slot] > step.before[slot]]
    made = [*advanced[len(advanced) - len(rule.sequence) + 1 :], (len(steps), steps[-1])]
    between = f", with no {join_words(rule.unless.actions)} between" if rule.unless else ""
    return f"the forbidden order ran: {_in_order(made)}{between}"


def _approval(rule: rules.ApprovalRequired, steps: Sequence[Step]) -> str:
    last = steps[-1]
    what = f"{last.actor} called {last.call}"
    if rule.approved_by is None:
        return f"{what} and no person was asked"
    slot = ("approvers", rule.id, _key(rule.keys, last))
    if last.before[slot]:
        return f"{what} on its own approval alone"
    for number in range(len(steps) - 1, 0, -1):
        step = steps[number - 1]
        if step.before[slot]:
            fate = "revoked" if _matches(rule.revoked_by, step) else "used up"
            return f"{what} after its approval was {fate} by {step.call} at step {number}"
    others = [str(step.call) for step in steps[:-1] if _matches(rule.approved_by, step)]
    if others:
        return f"{what}, but the only approval was {join_words(others)}"
    return f"{what} with no {join_words(rule.approved_by.actions)} before it"


# Follow a label back through the steps of a leak.


class Hop(NamedTuple):
    """A label moved from one actor or store to another in the step with this number."""

    source: str
    target: str
    step: int


def hops_of(label: str, steps: Sequence[Step], rule: SensitiveDataFlow) -> list[Hop]:
    """How a label came from where it started to the store that breaks the rule."""
    delivery = next(each for each in steps[-1].deliveries if each.target in rule.to and each.labels >= {*rule.labels})
    holder, sources = delivery.target, delivery.sources
    hops: list[Hop] = []
    holder_of = steps[0].before._model.holder
    number = len(steps)
    while number:
        step = steps[number - 1]
        candidates = [holder_of(step.actor), *sources] if holder != holder_of(step.actor) else sources
        source = next(each for each in candidates if label in step.before.labels(each))
        hops.insert(0, Hop(source, holder, number))
        holder = source
        number = next((n for n in range(number - 1, 0, -1) if label not in steps[n - 1].before.labels(holder)), 0)
        if number:
            step = steps[number - 1]
            arrivals = (each.sources for each in step.deliveries if each.target == holder and label in each.labels)
            sources = step.reads if holder == holder_of(step.actor) else next(arrivals)
    return hops
