"""Finite instances: a few ids for each open type, and calls with only a sample of each listed pool.

An instance is an under-approximation, so each of its paths is real. An open type may have any number of ids, so a given
few are one of the cases that the project describes. A listed pool keeps all its values in the state and in loops, and
only loses calls. That an instance has no path says nothing of larger ones, so it never gives a proof.

Trying small instances first rests on the small scope hypothesis, that most faults show with few values (Jackson,
"Software Abstractions", 2006).
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Type, Value
from policyfuzz.system.parametric.scenario import Retyping, Scenario, with_values
from policyfuzz.system.parametric.symmetry import Pool


def ids_of(type_name: str, count: int) -> list[str]:
    return [f"{type_name}_{number}" for number in range(1, count + 1)]


def with_ids(scenario: Scenario, counts: Mapping[str, int]) -> Scenario:
    """The project in which each of these open types is a list of so many ids."""
    listed = {name: Type.of(ids_of(name, count)) for name, count in counts.items()}
    return (
        Retyping(lambda declared: listed.get(declared.open_name, declared)).scenario(scenario) if counts else scenario
    )


def with_calls_only_of(scenario: Scenario, is_kept: Mapping[Value, bool]) -> Scenario:
    """The project in which no call is made by, or names, a value that is not kept. The state and loops stay whole."""

    def fewer(declared: Type) -> Type:
        return with_values(declared, lambda plain: Type.of(each for each in plain.values if is_kept.get(each, True)))

    def key(node: Node) -> Node:  # a whole expression that is just a name: a rule then keeps fewer histories
        return replace(node, type=fewer(node.type)) if node.op == "name" else node

    actions = {
        name: replace(action, by=fewer(action.by), args={arg: fewer(each) for arg, each in action.args.items()})
        for name, action in scenario.model.actions.items()
    }
    return scenario.with_model(actions=actions).rewritten(key)


def sample(model: Model, pools: Sequence[Pool], count: int) -> dict[Value, bool]:
    """For each member of these pools, whether it is in a sample of about `count` from each.

    It has members that start differently, and those that their cells point to, such as an order's owner.
    """
    cells: dict[Value, list[tuple[str, Value]]] = defaultdict(list)
    pointing: dict[Value, list[Value]] = defaultdict(list)
    for variable in model.state.values():
        for index, value in variable.overrides.items():
            for part in index:
                cells[part].append((variable.id, value))
                pointing[value].append(part)
    pooled = {member for pool in pools for member in pool.members}
    chosen = {member for pool in pools for member in _varied(pool.members, cells, pooled)[:count]}
    targets = {value for member, own in cells.items() if member in chosen for _, value in own if value in pooled}
    # Harm often needs two things of one owner.
    siblings = {part for target in sorted(targets, key=str)[: count // 2] for part in pointing[target][:2]}
    kept = chosen | targets | siblings
    return {member: member in kept for member in pooled}


def _varied(
    members: Sequence[str], cells: Mapping[Value, list[tuple[str, Value]]], pooled: Collection[Value]
) -> list[str]:
    """The members in the order to sample them: one of each way to start, then a second of each, and so on.

    Those that start with the largest and the smallest numbers come first.
    """
    ways: dict[tuple[tuple[str, Value], ...], list[str]] = defaultdict(list)
    for member in members:
        ways[tuple(each for each in cells.get(member, ()) if each[1] not in pooled)].append(member)
    ordered = sorted(ways, key=lambda way: -sum(value for _, value in way if isinstance(value, int)))
    groups = [ways[way] for way in dict.fromkeys([ordered[0], ordered[-1], *ordered])]
    return [member for round_ in itertools.zip_longest(*groups) for member in round_ if member is not None]
