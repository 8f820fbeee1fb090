"""Find where a project counts the members of a set of classes.

Three real recipients of one class make a set with one member. A test on its size then says nothing of the real list.
"""

from __future__ import annotations

from collections.abc import Iterator

from policyfuzz.language.expressions.tree import COMPARISONS, Node
from policyfuzz.language.spec import Action, Spec, expressions_of

MISCOUNT = "the project counts the members of {!r}, but sees only their classes, and some share one"


def amounts_and_effects(spec: Spec, action: Action) -> Iterator[Node]:
    yield from (node for effect in action.effects for node in effect.parts)
    yield from action.lookups.values()
    for budget in spec.budgets_by_action.get(action.id, ()):
        yield from (budget.limit.expression.root, *budget.per.values())
        yield from [budget.reset_by.when.root] if budget.reset_by else []


def deciding_expressions(spec: Spec, action: Action) -> Iterator[Node]:
    """All that the guard evaluates to decide a call of the action, and to work out what it does."""
    yield from (entry.when.root for entry in spec.permissions_by_action[action.id])
    yield from (each.root for each in (action.cost, *action.requires))
    yield from (each.charge.root for each in spec.budgets_by_action.get(action.id, ()) if each.charge)
    yield from amounts_and_effects(spec, action)


def counted_sets(spec: Spec, action: Action, *, by_rules_too: bool = False) -> list[str]:
    """The arguments that are sets of classes, and whose members `len`, a sum or an effect's loop counts.

    A rule that an entry enforces with `breaks` always has its say. The other rules have one only `by_rules_too`.
    """
    sets = [name for name, how in action.real_args.items() if how.classes and action.args[name].kind == "set"]
    if not sets:
        return []
    roots = list(deciding_expressions(spec, action))
    for rule in (each for each in spec.rules_for(action.id) if by_rules_too or each.id in spec.enforced_rules):
        roots += expressions_of(rule, action.id)
    counting = [each for root in roots for each in _sums(root)]
    counting += [each.when for each in action.effects if each.loops and each.target in each.value.walk()]
    return [name for name in sets if any(name in node.names() for node in counting)]


def _sums(node: Node) -> Iterator[Node]:
    """All but those that are only tested for being above zero, which any number of members answers alike."""
    if node.op in COMPARISONS and node.operands[0].op == "sum" and node.operands[0].operands[0].type.low >= 0:
        bound = node.operands[1]
        if bound.op == "literal" and bound.value == (node.op in ("<", ">=")):
            node = node.operands[0].operands[0]
    if node.op == "sum":
        yield node
    for operand in node.operands:
        yield from _sums(operand)
