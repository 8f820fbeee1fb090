"""A looser and smaller project for one rule. It has every path of the real one, so its proofs hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from policyfuzz.language.expressions import Node
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Action, CumulativeLimit, Rule, Spec, forbidden_condition, keys_of, patterns_of
from policyfuzz.system.monitors import actions_seen_by

Guard = tuple[str, int]  # an action, and the position of one of its `requires`


def loosened(spec: Spec, rule: Rule, guards: Collection[Guard]) -> Spec:
    """With no other `requires`, and only the effects and actions that can bear on these and on the rule.

    Slicing cannot do this: to it, any effect that might overflow decides whether its call happens.
    """
    actions, seen = spec.model.actions, set(actions_seen_by(rule, spec.model))
    seen.update(key for key, each in actions.items() if each.reads or each.writes or each.copies or each.forgets)
    roots = [*_read_by(rule), *(actions[name].requires[position].root for name, position in guards)]
    bearing = _bearing_on(roots + [node for name in seen for node in actions[name].lookups.values()], actions.values())
    kept = {}
    for key, action in actions.items():
        effects = tuple(each for each in action.effects if each.target.value in bearing)
        if effects or key in seen:
            requires = tuple(each for position, each in enumerate(action.requires) if (key, position) in guards)
            kept[key] = replace(action, requires=requires, effects=effects)
    return replace(spec, model=replace(spec.model, actions=FrozenMap(kept)), rules=FrozenMap({rule.id: rule}))


def _read_by(rule: Rule) -> list[Node]:
    expressions = [forbidden_condition(rule), *(pattern.when for pattern in patterns_of(rule))]
    expressions += [rule.limit.expression] if isinstance(rule, CumulativeLimit) else []
    return [*keys_of(rule).values(), *(each.root for each in expressions if each)]


def _bearing_on(roots: list[Node], actions: Iterable[Action]) -> set[str]:
    """The state variables that these read, and those that go into them."""
    sources: dict[str, list[Node]] = defaultdict(list)
    for effect in (effect for action in actions for effect in action.effects):
        sources[effect.target.value] += effect.parts
    found: set[str] = set()
    while roots:
        for node in roots.pop().walk():
            if node.op == "cell":
                found.add(node.value)
                roots += sources.pop(node.value, [])
    return found
