"""The numbers that a call is measured against, near which code tends to be off by one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from policyfuzz.language.expressions import Node, evaluate
from policyfuzz.language.spec import Action, CumulativeLimit, Spec
from policyfuzz.language.values import Value
from policyfuzz.simulator.state import State

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class Landmarks:
    """The literals around one action, and its limits and compared sides that depend on the call or the state."""

    def __init__(self, spec: Spec, action: Action) -> None:
        roots = [each.root for each in (*action.requires, action.cost)]
        roots += [part for effect in action.effects for part in (effect.value, effect.when)]
        roots += [entry.when.root for entry in spec.permissions_by_action[action.id]]
        limits = [budget.limit.expression.root for budget in spec.budgets if action.id in budget.actions]
        for rule in spec.rules.values():
            if isinstance(rule, CumulativeLimit) and action.id in rule.pattern.actions:
                roots.append(rule.pattern.when.root)
                limits.append(rule.limit.expression.root)
        nodes = [node for root in (*roots, *limits) for node in root.walk()]
        self._written = sorted({each for node in nodes for each in _literals(node) if type(each) is int})
        sides = [side for node in nodes if node.op in _COMPARISONS for side in node.operands]
        self._computed = [
            (node, needs)
            for node in (*limits, *sides)
            if node.type.kind == "int" and node.op != "literal" and (needs := _free_names(node)) <= set(action.fields)
        ]

    def near(self, argument: str, names: Mapping[str, Value], state: State) -> list[int]:
        """Those for one argument, given the rest of the call."""
        computed = [evaluate(node, names, state) for node, needs in self._computed if argument not in needs]
        return [*self._written, *computed]


def _literals(node: Node) -> Iterator[object]:
    if node.op in ("literal", "in"):
        yield from node.value if node.op == "in" else [node.value]


def _free_names(node: Node) -> set[str]:
    if node.op == "name":
        return {node.value}
    inside = {name for operand in node.operands for name in _free_names(operand)}
    return inside - {node.value[0]} if node.op in ("any", "all", "sum") else inside
