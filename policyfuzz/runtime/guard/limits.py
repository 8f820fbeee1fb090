"""Where a project asks for more than a guard can know: a call's audience, and the size of a set of classes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

from policyfuzz.language.expressions.tree import Node, evaluate
from policyfuzz.language.spec import (
    Action,
    Rule,
    Spec,
    averting_pattern,
    expressions_of,
    forbidden_condition,
    patterns_of,
)
from policyfuzz.language.values import Value
from policyfuzz.runtime.arguments import count_members
from policyfuzz.simulator.rulings import Objection, undecided
from policyfuzz.simulator.semantics import matching_permissions
from policyfuzz.simulator.set_sizes import MISCOUNT, amounts_and_effects, deciding_expressions
from policyfuzz.simulator.state import Slot, State
from policyfuzz.simulator.steps import Call

_MOST_LABELS = 8


def _signed_expressions(rule: Rule, action: str) -> list[tuple[Node, int]]:
    """What the rule evaluates, in a call of that action.

    With each comes 1 if its being true leads towards a breach, -1 if it leads away, and 0 if it may do either.
    """
    patterns = [each for each in patterns_of(rule) if action in each.covers]
    signed = [(each.when.root, -1 if each is averting_pattern(rule) else 1) for each in patterns]
    signed += [(condition.root, 1)] if (condition := forbidden_condition(rule)) else []
    others = [node for node in expressions_of(rule, action) if all(node is not root for root, _ in signed)]
    return signed and signed + [(node, 0) for node in others]


def _of_enforced_rules(spec: Spec, action: Action) -> Iterator[tuple[Node, int]]:
    enforced = (rule for rule in spec.rules_for(action.id) if rule.id in spec.enforced_rules)
    return (each for rule in enforced for each in _signed_expressions(rule, action.id))


def tests_labels(spec: Spec, action: Action) -> bool:
    roots = [*deciding_expressions(spec, action), *(root for root, _ in _of_enforced_rules(spec, action))]
    return any(node.op == "holds" for root in roots for node in root.walk())


def miscounts(counted: Iterable[tuple[Action, str]], call: Call, real: Mapping[str, Any]) -> list[Objection]:
    """Object to each of these counted sets for which the real call gives more members than it has classes."""
    return undecided(
        MISCOUNT.format(name)
        for action, name in counted
        if isinstance(shown := call.args.get(name), tuple) and count_members(action.real_args[name], real) > len(shown)
    )


def labels_only_restrict(spec: Spec) -> bool:
    """Whether holding a label never helps a call. Only then is it safe to count a label that may not be held."""
    return not any(helping_labels(spec, action) for action in spec.model.actions.values())


def helping_labels(spec: Spec, action: Action) -> set[str]:
    """Those that may help a call of the action if they are held."""
    tests = [(each.when.root, -1 if each.effect == "allow" else 1) for each in spec.permissions_by_action[action.id]]
    tests += [(each.root, -1) for each in action.requires]
    tests += [(node, 0) for node in amounts_and_effects(spec, action)]
    tests += _of_enforced_rules(spec, action)
    labels = [node.operands[0] for test in tests for node, sign in _signs(*test) if sign != 1]
    return {str(name) for each in labels for name in ([each.value] if each.op == "literal" else spec.model.labels)}


def only_a_breach_grants(spec: Spec, state: State, action: Action, names: Mapping[str, Value]) -> bool:
    """Whether nothing would permit the call if it broke no rule. Assuming the worse is then no longer careful."""
    return not spec.default and all(each.breaks for each in matching_permissions(spec, state, action, names))


def asks_only_for_a_label(spec: Spec, state: State, action: Action, names: Mapping[str, Value]) -> bool:
    """Whether an `ask` entry lets a person allow what, without some label that is counted, nothing would permit."""
    if spec.default or any(each.effect == "allow" for each in matching_permissions(spec, state, action, names)):
        return False
    if only_a_breach_grants(spec, state, action, names):  # the breach may rest on a label, now or in the rule's history
        return True
    nodes = [node for each in spec.permissions_by_action[action.id] for node in each.when.root.walk()]
    counted: set[tuple[Slot, str]] = set()
    for label, holder in (node.operands for node in nodes if node.op == "holds"):
        is_known = names.keys() >= set(holder.names())
        for each in [evaluate(holder, names, state)] if is_known else holder.type.values:
            slot: Slot = ("labels", spec.model.holder(str(each)), ())
            if (name := evaluate(label, names, state)) in state[slot] - state._start(slot):
                counted.add((slot, name))
    if len(counted) > _MOST_LABELS:
        return True
    for dropped in (each for size in range(len(counted)) for each in combinations(counted, size + 1)):
        fewer = state
        for slot, name in dropped:
            fewer = fewer.updated({slot: fewer[slot] - {name}})
        if only_a_breach_grants(spec, fewer, action, names):
            return True
    return False


def _signs(node: Node, sign: int) -> Iterator[tuple[Node, int]]:
    """For each `holds`: 1 if its being true stands against the call, -1 if it helps, and 0 if it may do either."""
    if node.op == "holds":
        yield node, sign
    for position, operand in enumerate(node.operands):
        passes_on = node.op in ("and", "or", "any", "all") or (node.op == "if" and position > 0)
        yield from _signs(operand, -sign if node.op == "not" else sign if passes_on else 0)
