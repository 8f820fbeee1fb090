"""The order of the variables, which decides whether the diagrams stay small."""

from __future__ import annotations

import itertools
from collections import Counter
from statistics import fmean

from policyfuzz.system import terms as t
from policyfuzz.system.transitions import System

_ROUNDS = 12


def variable_order(system: System) -> list[int]:
    """Variables that most moves share come first. Of the rest, those that one move touches become neighbours."""
    groups = list(
        dict.fromkeys(
            tuple(sorted(t.variables_of(move.guard).union(*(t.variables_of(v) | {n} for n, v in move.updates))))
            for move in system.moves
        )
    )
    uses = Counter(itertools.chain(*groups))
    usual = sorted(uses.values())[len(uses) // 2] if uses else 0
    hubs = {number: None for number, count in uses.most_common() if count > 4 * usual}
    local = [rest for group in groups if len(rest := [number for number in group if number not in hubs]) > 1]
    order = [
        number
        for number in dict.fromkeys([*itertools.chain(*local), *range(len(system.variables))])
        if number not in hubs
    ]
    best = (_spread(order, local), order)
    for _ in range(_ROUNDS if local else 0):  # pull each variable towards the centres of its groups
        position = {number: index for index, number in enumerate(order)}
        pulls: dict[int, list[float]] = {number: [] for number in order}
        for group in local:
            centre = fmean(position[number] for number in group)
            for number in group:
                pulls[number].append(centre)
        order = sorted(order, key=lambda number: fmean(pulls[number] or [position[number]]))
        if (spread := _spread(order, local)) >= best[0]:
            break
        best = (spread, order)
    return [*hubs, *best[1]]


def _spread(order: list[int], groups: list[list[int]]) -> int:
    position = {number: index for index, number in enumerate(order)}
    return sum(max(spots) - min(spots) for spots in ([position[number] for number in group] for group in groups))
