"""What an argument that a real call leaves out can affect."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from policyfuzz.language.expressions import Node
from policyfuzz.language.spec import Action, CumulativeLimit, Spec, keys_of, patterns_of
from policyfuzz.language.templates import Template


def audience_of(action: Action) -> str | None:
    """The argument that says whether a call stays within the team or involves outsiders, as a draft writes it."""
    for name in ("audience", "visibility"):
        kind, how = action.args.get(name), action.real_args.get(name)
        if kind and kind.size == 2 and {*kind.values} == {"public", "private"} and not (how and how.paths):
            return name
    return None


def heeded(spec: Spec, action: Action) -> set[str]:
    """The arguments that something in the project looks at."""
    templates = (action.resource, *action.reads, *action.writes, *itertools.chain(*action.copies))
    return {name for each in templates for name in each.fields} | set(_tested(spec, action))


def with_widest_audiences(spec: Spec, assume: Mapping[str, Any]) -> dict[str, Any]:
    """`assume`, and `public` for each audience that it leaves open, where no other value could be judged worse."""
    widened = dict(assume)
    for tool, actions in spec.model.tools.items():
        name, own = audience_of(actions[0]), assume.get(tool, {})
        is_open = isinstance(own, Mapping) and name not in own and name not in assume
        if name and is_open and len(actions) == 1 and _public_is_worst(spec, actions[0], name):
            widened[tool] = {**own, name: "public"}
    return widened


def _public_is_worst(spec: Spec, action: Action, name: str) -> bool:
    """A public call must touch every store that a private one does, and nothing else may tell the two apart."""

    def stores(templates: tuple[Template, ...], audience: str) -> set[str]:
        return {each.fill({field: f"{{{field}}}" for field in each.fields} | {name: audience}) for each in templates}

    if action.copies or name in _tested(spec, action):
        return False
    if any(entry.resource != "*" for entry in spec.permissions_by_action[action.id]):
        return False
    return all(stores(each, "private") <= stores(each, "public") for each in (action.reads, action.writes))


def _tested(spec: Spec, action: Action) -> Iterator[str]:
    """The arguments that a condition, an effect or a total depends on."""
    nodes: list[Node] = [each.root for each in (action.cost, *action.requires)]
    nodes += [node for effect in action.effects for node in effect.parts] + list(action.lookups.values())
    nodes += [entry.when.root for entry in spec.permissions_by_action[action.id]]
    patterns = [pattern for goal in spec.goals.values() for pattern in goal.workflow]
    for budget in spec.budgets:
        nodes += [*budget.per.values(), budget.limit.expression.root]
        if budget.charge and action.id in budget.actions:
            nodes.append(budget.charge.root)
        if budget.reset_by:
            patterns.append(budget.reset_by)
    for rule in spec.rules.values():
        if own := [pattern for pattern in patterns_of(rule) if action.id in pattern.actions]:
            patterns += own
            nodes += keys_of(rule).values()
            if isinstance(rule, CumulativeLimit):
                nodes.append(rule.limit.expression.root)
                yield from filter(None, [rule.field])
    nodes += [pattern.when.root for pattern in patterns if action.id in pattern.actions]
    for node in nodes:
        yield from node.names()
