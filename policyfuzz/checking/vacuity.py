"""Whether a rule could be broken in any state at all, reachable or not. That needs no search of the states."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from policyfuzz.base.text import join_words
from policyfuzz.checking.clock import Clock
from policyfuzz.checking.loosening import Guard
from policyfuzz.language import spec as rules
from policyfuzz.language.expressions import Expression
from policyfuzz.language.spec import Action, Model, Rule
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.monitors import actions_seen_by
from policyfuzz.system.transitions import Move, Spend

Need = tuple[Expression, Sequence[Action | None]]  # a condition, and the actions of whose calls it speaks


def never_matches(rule: Rule, model: Model, spend: Spend, clock: Clock) -> str:
    """A sentence if its condition is false whatever the arguments and the state. Constants keep their values."""
    for need in _needs(rule, model):
        if _is_impossible(need, _constants(model), model, spend, clock):
            return f"{need[0].text} is never true, whatever the arguments and the state"
    return ""


def no_effect(rule: Rule, model: Model, spend: Spend, clock: Clock) -> str:
    """A sentence if no action does something that a breach needs."""
    if isinstance(rule, rules.SensitiveDataFlow):
        return _missing_flow(rule, model, spend)
    if isinstance(rule, rules.CapabilityCombination):
        return "" if rule.across_actors else _missing_capability(rule, model, spend)
    spend(len(model.actions))
    assigned = {effect.target.value for action in model.actions.values() for effect in action.effects}
    for need in _needs(rule, model):
        read = (node.value for node in need[0].root.walk() if node.op == "cell")
        idle = dict.fromkeys(name for name in read if name not in assigned)
        changeable = [name for name in idle if not model.state[name].constant]
        if changeable and _is_impossible(need, idle, model, spend, clock):
            return f"no action assigns {join_words(changeable)}, so {need[0].text} is never true"
    return ""


def contradicting_guards(rule: Rule, model: Model, spend: Spend, clock: Clock) -> list[Guard]:
    """`requires` of the rule's own actions that rule out its `when` in any state. Empty if there are none."""
    if not isinstance(rule, rules.ForbiddenAction | rules.CumulativeLimit | rules.ApprovalRequired):
        return []

    def are_enough(action: Action, positions: Iterable[int]) -> bool:
        conditions = [rule.pattern.when, *(action.requires[each] for each in positions)]
        return _never_together(conditions, action, _constants(model), model, spend, clock)

    found: list[Guard] = []
    for action in (model.actions[name] for name in rule.pattern.actions):
        # Each try is a query, so those that speak of the same things as the `when` are tried on their own first.
        related = {n for n, each in enumerate(action.requires) if _subjects(each) & _subjects(rule.pattern.when)}
        tries = dict.fromkeys([frozenset(related), frozenset(range(len(action.requires)))])
        if (enough := next((each for each in tries if are_enough(action, sorted(each))), None)) is None:
            return []
        kept = set(enough)
        for position in sorted(kept):
            if are_enough(action, sorted(kept - {position})):
                kept.remove(position)
        found += [(action.id, position) for position in kept]
    return found


def _subjects(condition: Expression) -> set[str]:
    """The variables that it reads or, if there are none, the arguments."""
    return {node.value for node in condition.root.walk() if node.op == "cell"} or set(condition.root.names())


def _constants(model: Model) -> set[str]:
    return {name for name, variable in model.state.items() if variable.constant}


def _needs(rule: Rule, model: Model) -> Iterator[Need]:
    """Conditions that must each be true at some time for a breach."""
    if condition := rules.forbidden_condition(rule):
        yield condition, [None]
    elif isinstance(rule, rules.SequenceRestriction):
        yield from ((each.when, [model.actions[name] for name in each.actions]) for each in rule.sequence)
    elif isinstance(rule, rules.ForbiddenAction | rules.CumulativeLimit | rules.ApprovalRequired):
        yield rule.pattern.when, [model.actions[name] for name in rule.pattern.actions]


def _is_impossible(need: Need, unchanged: Collection[str], model: Model, spend: Spend, clock: Clock) -> bool:
    return all(_never_together([need[0]], action, unchanged, model, spend, clock) for action in need[1])


def _never_together(
    conditions: list[Expression],
    action: Action | None,
    unchanged: Collection[str],
    model: Model,
    spend: Spend,
    clock: Clock,
) -> bool:
    """In any call of the action, and any state in which the `unchanged` variables are as they start."""
    from policyfuzz.engines.arithmetic.anywhere import may_be_enabled  # most checks never load Z3

    if model.open_types:
        return False
    spend(1 + len(model.state))
    encoding = Encoding(model, spend)
    names, domains = encoding.parameters(action.fields if action else {})
    term = t.all_of([encoding.expression(each.root, names) for each in conditions])
    starts = {
        number: variable.initial
        for number, (key, variable) in enumerate(zip(encoding.keys, encoding.variables, strict=True))
        if key[0] == "cell" and key[1] in unchanged and variable.initial is not None
    }
    may = may_be_enabled(Move(domains, t.Substitution(starts)(term)), encoding.variables, spend, clock.should_stop)
    clock.after_blocking()  # a query that was stopped decided nothing
    return not may


def _missing_flow(rule: rules.SensitiveDataFlow, model: Model, spend: Spend) -> str:
    spend(len(model.actions))
    if not actions_seen_by(rule, model):
        return f"no action writes to {join_words(rule.to)}" if rule.to else "no store is external"
    for label in rule.labels:
        taken = {store for action in model.actions.values() for store in action.sources}
        if not any(label in model.initial_labels(holder) for holder in (*taken, *model.actors)):
            return f"no action reads a store that holds {label}"
    return ""


def _missing_capability(rule: rules.CapabilityCombination, model: Model, spend: Spend) -> str:
    able: dict[str, set[object]] = {capability: set() for capability in rule.capabilities}
    for action in model.actions.values():
        for capability in able.keys() & action.capabilities:
            spend(action.by.size)
            able[capability].update(action.by.values)
    return "" if set.intersection(*able.values()) else f"no actor has actions for all of {join_words(able)}"
