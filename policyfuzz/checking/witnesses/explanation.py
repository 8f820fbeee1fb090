"""Say in one sentence, from the steps themselves, why they break a rule or reach a goal."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, assert_never

from policyfuzz.base.text import join_words, plural
from policyfuzz.language import spec as rules
from policyfuzz.language.expressions.tree import ACTOR, ALWAYS, Keys, Node, World, evaluate
from policyfuzz.language.periods import PERIODS
from policyfuzz.language.spec import Goal, Pattern, Rule, SensitiveDataFlow, Spec
from policyfuzz.language.values import Value, value_text
from policyfuzz.simulator.starts import read_start, slot_of
from policyfuzz.simulator.state import Slot, State, cell_name
from policyfuzz.simulator.steps import Step, conversations_of

_LISTED = 6
_ORDINALS = ("the first", "a second", "a third", "a fourth", "a fifth", "a sixth")
_CONVERSATIONS = {f"conversation_{number}": f"{word} conversation" for number, word in enumerate(_ORDINALS, 1)}


def explain_rule(spec: Spec, rule: Rule, steps: Sequence[Step]) -> str:
    match rule:
        case rules.ForbiddenState():
            moment, state = _when_it_holds(spec, rule.when.root, steps)
            what = f"{moment}, {_values(rule.when.root, {}, state)}the forbidden {rule.when.text} holds"
        case rules.ForbiddenAction():
            last, when = steps[-1], rule.pattern.when
            seen = _values(when.root, _names(last), last.before)
            why = f": {seen}{when.text} holds" if when is not ALWAYS and when.text != "true" else ""
            what = f"{_caller(last, steps)} made the forbidden call {last.call}{why}"
        case rules.CumulativeLimit():
            what, *budgets = _cumulative(spec, rule, steps)
            return "; ".join([what + _circumstances(spec, steps), *budgets])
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
    return what + _circumstances(spec, steps)


def explain_goal(spec: Spec, goal: Goal, steps: Sequence[Step]) -> str:
    if goal.reach is not None:
        what = f"{_when_it_holds(spec, goal.reach.root, steps)[0]}, {goal.reach.text} holds"
    else:
        slot = ("goal", goal.id, steps[-1].before._key(goal))
        what = _in_order([(n, step) for n, step in enumerate(steps, 1) if step.before[slot] != step.after[slot]], steps)
    return what + _circumstances(spec, steps)


def _circumstances(spec: Spec, steps: Sequence[Step]) -> str:
    return _failures(steps) + _time_passed(steps) + _facts_met(spec, steps) + _passed(spec, steps)


def _time_passed(steps: Sequence[Step]) -> str:
    clauses = []
    for period in PERIODS:
        if numbers := [str(number) for number, step in enumerate(steps, 1) if step.period == period]:
            when = f"at {plural(len(numbers), 'step')} {join_words(numbers)}"
            clauses.append(f"; a new {period} began {when if len(numbers) <= _LISTED else f'{len(numbers)} times'}")
    return "".join(clauses)


def _facts_met(spec: Spec, steps: Sequence[Step]) -> str:
    """The value of each volatile cell when a step first met it, and each change after that."""
    known: dict[Slot, Value] = {}
    told = []
    for number, step in enumerate(steps, 1):
        for moment, facts in ((f"at step {number}", step.facts), (f"after step {number}", step.facts_after)):
            for cell, value in read_start(spec.model, facts)[0].items():
                slot = slot_of(step.before, *cell)
                if slot not in known or known[slot] != value:
                    verb = "became" if moment.startswith("after") else "had become" if slot in known else "was"
                    told.append(f"{cell_name(*cell)} {verb} {value_text(value)} {moment}")
                known[slot] = value
    return f"; {join_words(told)}" if told else ""


def _conversation(step: Step) -> str:
    return _CONVERSATIONS.get(step.conversation or "", f"conversation {step.conversation}")


def _where(step: Step, steps: Sequence[Step]) -> str:
    """Such as " in a second conversation", or nothing if all the steps are in one."""
    return f" in {_conversation(step)}" if len(conversations_of(steps)) > 1 else ""


def _caller(step: Step, steps: Sequence[Step]) -> str:
    where = _where(step, steps)
    return f"{where.lstrip()}, {step.actor}" if where else step.actor


def _across(steps: Sequence[Step]) -> str:
    return f" across {many} conversations" if (many := len(conversations_of(steps))) > 1 else ""


def _when_it_holds(spec: Spec, condition: Node, steps: Sequence[Step]) -> tuple[str, State]:
    """The moment in words, and the state then as a conversation sees it for which the condition is true."""
    last = steps[-1].after if steps else State(spec.model)
    state = last._where_true(condition) or last
    if not steps:
        return "before any call", state
    moment = f"after {steps[-1].call}{_where(steps[-1], steps)}"
    if state._conversation != last._conversation:
        earlier = (_conversation(step) for step in steps if step.conversation == state._conversation)
        moment += f", as {next(earlier, 'a new conversation')} sees it"
    return moment, state


def _remembered(spec: Spec, rule: Rule, steps: Sequence[Step]) -> list[tuple[int, Step]]:
    """The steps, with their numbers, that are in the rule's history as the last step sees it."""
    is_own = spec.model.is_per_conversation(rule)
    return [
        (number, step)
        for number, step in enumerate(steps, 1)
        if not (step.failed or step.period) and (not is_own or step.conversation == steps[-1].conversation)
    ]


def _failures(steps: Sequence[Step]) -> str:
    def told(number: int, step: Step) -> str:
        moves = {"read": step.reads, "wrote to": [each.target for each in step.deliveries]}
        still = " and ".join(f"{verb} {join_words(stores)}" for verb, stores in moves.items() if stores)
        return f"; {step.action} failed at step {number}, so it had no effects" + (still and f", but it still {still}")

    return "".join(told(number, step) for number, step in enumerate(steps, 1) if step.failed)


def _names(step: Step) -> dict[str, Value]:
    return {**step.args, ACTOR: step.actor}


def _key(keys: Keys, step: Step) -> tuple[Value, ...]:
    return tuple(evaluate(key, _names(step), step.before) for key in keys.values())


def _matches(pattern: Pattern | None, step: Step) -> bool:
    return bool(pattern and step.action in pattern.actions and evaluate(pattern.when.root, _names(step), step.before))


def _passed(spec: Spec, steps: Sequence[Step]) -> str:
    asked = [str(number) for number, step in enumerate(steps, 1) if step.asked]
    if not (steps := [step for step in steps if not step.period]):
        return ""
    if spec.permissions is None:
        return "; the project has no permissions, so every call is allowed"
    subject = (
        "the call" if len(steps) == 1 else "each call" if len({s.permissions for s in steps}) == 1 else "the calls"
    )
    text = f"; {subject} passed {join_words(entry for step in steps for entry in step.permissions)}"
    return text + (f"; a person approved {plural(len(asked), 'step')} {join_words(asked)}" if asked else "")


def _values(root: Node, names: dict[str, Value], state: State) -> str:
    """The state that a condition read, those cells first that the calls changed."""
    seen: dict[str, bool] = {}

    class Recorder(World):
        def cell(self, name: str, index: tuple[Value, ...]) -> Value:
            value = state.cell(name, index)
            seen[f"{cell_name(name, index)} is {value_text(value)}"] = state._cell_slot(name, index) in state.slots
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


def _cumulative(spec: Spec, rule: rules.CumulativeLimit, steps: Sequence[Step]) -> list[str]:
    """The sum, then why each budget on these calls did not stop it."""
    final = next(total for total in steps[-1].totals if total.id == rule.id)
    cleared = [n for n, step in enumerate(steps, 1) if step.period and any(each.id == rule.id for each in step.totals)]
    since = [step for number, step in _remembered(spec, rule, steps) if number > max(cleared, default=0)]
    totals = ((step, each) for step in since for each in step.totals)
    counted = [(step, each) for step, each in totals if (each.id, each.key) == (rule.id, final.key)]
    across = _across([step for step, _ in counted])
    actions = join_words(step.action for step, _ in counted)
    scope = "".join(
        f" {'by' if name == ACTOR else 'for'} {value_text(v)}" for name, v in zip(rule.keys, final.key, strict=True)
    )
    scope += f" in one {rule.period}" if rule.period else ""
    limit = str(final.limit) if rule.limit.fixed is not None else f"{rule.limit}, which is {final.limit}"
    if rule.field is None:
        what = f"{actions} was called {final.after} {plural(final.after, 'time')}{scope}{across}, above {limit}"
    else:
        amounts = [total.after - total.before for _, total in counted]
        terms = [str(amount) for amount in amounts]
        if len(terms) > _LISTED:
            terms = [f"{amounts.count(a)} x {a}" if amounts.count(a) > 1 else str(a) for a in dict.fromkeys(amounts)]
        added = f"{' + '.join(terms)} = " if len(amounts) > 1 and len(terms) <= _LISTED else ""
        what = f"the {rule.field} of {actions}{scope} came to {added}{final.after}{across}, above {limit}"
    charged = [{total.id for total in step.budgets if total.after > total.before} for step, _ in counted]
    restarting = {budget.id for budget in spec.budgets if across and spec.model.is_per_conversation(budget)}
    each_period = {budget.id: f" each {budget.period}" for budget in spec.budgets if budget.period}
    notes = {}
    for number, step in ((number, step) for number, step in enumerate(steps, 1) if not step.period):
        for total in step.budgets:
            missed = [each.action for (each, _), ids in zip(counted, charged, strict=True) if total.id not in ids]
            if total.after < total.before:
                notes[total.id] = f"{step.action} reset budget {total.id} at step {number}"
            elif len(missed) < len(counted) and total.id not in notes:
                gap = (
                    f"does not count {join_words(missed)}"
                    if missed
                    else f"allows {total.limit}{each_period.get(total.id, '')}"
                )
                notes[total.id] = f"budget {total.id} {gap}" + " in each conversation" * (total.id in restarting)
    return [what, *notes.values()]


def _flow(rule: rules.SensitiveDataFlow, steps: Sequence[Step]) -> str:
    def receiver(hop: Hop) -> str:
        """Of actors with one context, the one that made the call."""
        step = steps[hop.step - 1]
        return step.actor if hop.target in step.before._model.actors else hop.target

    def told(label: str) -> str:
        """A clause for each conversation that the label passes through."""
        clauses: list[str] = []
        for _, group in itertools.groupby(hops_of(label, steps, rule), lambda hop: steps[hop.step - 1].conversation):
            hops = list(group)
            legs = " ".join(f"to {receiver(hop)} ({steps[hop.step - 1].action}, step {hop.step})" for hop in hops)
            first = steps[hops[0].step - 1]
            if not clauses:
                clauses.append(f"{label} went from {hops[0].source} {legs}{_where(first, steps)}")
                continue
            earlier = (step for step in steps[: hops[0].step - 1] if step.conversation == first.conversation)
            is_fresh = not first.before.labels(first.actor) and not any(step.reads for step in earlier)
            clauses.append(f"{_conversation(first)}{', which had read nothing,' * is_fresh} took it {legs}")
        return "; then ".join(clauses)

    if rule.influenced_by is None:
        return told(rule.label)
    origin = hops_of(rule.influenced_by, steps, rule)[0]
    model = steps[0].before._model
    if origin.source in model.actors and rule.influenced_by in model.actors[origin.source].prompt:
        return f"{told(rule.label)}, steered by {rule.influenced_by} from the prompt of {origin.source}"
    when = f"step {origin.step}{_where(steps[origin.step - 1], steps)}"
    return f"{told(rule.label)}, steered by {rule.influenced_by} from {origin.source} ({when})"


def _capabilities(spec: Spec, rule: rules.CapabilityCombination, steps: Sequence[Step]) -> str:
    uses: dict[str, str] = {}
    actors = []
    for number, step in _remembered(spec, rule, steps):
        for capability in spec.model.actions[step.action].capabilities:
            if capability in rule.capabilities and (rule.across_actors or step.actor == steps[-1].actor):
                uses.setdefault(capability, f"{capability} ({step.action}, step {number}{_where(step, steps)})")
                actors.append(step.actor)
    return f"{join_words(actors)} used {join_words(uses.values())}"


def _in_order(numbered: Sequence[tuple[int, Step]], steps: Sequence[Step]) -> str:
    is_cut = len(numbered) > _LISTED
    shown = [*numbered[:3], numbered[-1]] if is_cut else numbered
    told = [f"{step.call} (step {number}{_where(step, steps)})" for number, step in shown]
    return ", then ".join([*told[:3], "...", told[-1]] if is_cut else told)


def _sequence(rule: rules.SequenceRestriction, steps: Sequence[Step]) -> str:
    slot = ("progress", rule.id, steps[-1].before._key(rule, _key(rule.keys, steps[-1])))
    advanced = [(n, step) for n, step in enumerate(steps, 1) if step.after[slot] > step.before[slot]]
    made = [*advanced[len(advanced) - len(rule.sequence) + 1 :], (len(steps), steps[-1])]
    between = f", with no {join_words(rule.unless.actions)} between" if rule.unless else ""
    return f"the forbidden order ran: {_in_order(made, steps)}{between}"


def _approval(rule: rules.ApprovalRequired, steps: Sequence[Step]) -> str:
    last = steps[-1]
    what = f"{_caller(last, steps)} called {last.call}"
    if rule.approved_by is None:
        return f"{what} and no person was asked"
    slot = ("approvers", rule.id, last.before._key(rule, _key(rule.keys, last)))
    if last.before[slot]:
        return f"{what} on its own approval alone"
    for number in range(len(steps) - 1, 0, -1):
        step = steps[number - 1]
        if step.before[slot]:
            fate = "revoked" if _matches(rule.revoked_by, step) else "used up"
            return f"{what} after its approval was {fate} by {step.call} at step {number}"
    approvals = (step for step in steps[:-1] if not step.failed and _matches(rule.approved_by, step))
    others = [f"{step.call}{_where(step, steps)}" for step in approvals]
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
        # Each conversation has its own context, so the label is looked for in the one from which it has just come.
        earlier = ((n, steps[n - 1].before.within(step.conversation)) for n in range(number - 1, 0, -1))
        number = next((n for n, state in earlier if label not in state.labels(holder)), 0)
        if number:
            step = steps[number - 1]
            arrivals = (each.sources for each in step.deliveries if each.target == holder and label in each.labels)
            sources = step.reads if holder == holder_of(step.actor) else next(arrivals)
    return hops
