"""What the engines can tell from a system's waits (`system/periods.py`).

A *clock* is a variable that counts the hours of this day, or the days of this month. Only waits write to it. It is
found by its shape, because slicing and abstraction renumber the variables.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import IntVariable, Move, System


class Tick(NamedTuple):
    """What happens when a clock advances: the variables that are cleared, and the fewest waits since it last did."""

    clock: int
    cleared: frozenset[int]
    waits: int


def ticks_of(system: System) -> list[Tick]:
    """One for each clock, with that of the hours first, since the waits come from the shortest."""
    waits = [move for move in system.moves if move.is_wait]
    by_calls = {number for move in system.moves if not move.is_wait for number, _ in move.updates}
    rising = {number for move in waits for number, value in move.updates if not _is_only_cleared(number, value)}
    clocks = sorted(number for number in rising - by_calls if system.variables[number].initial == 0)
    found: dict[int, Tick] = {}
    highs = [each.high for each in system.variables]
    for values, move in itertools.product(itertools.product(*((0, highs[n]) for n in clocks)), waits):
        before = [dict(zip(clocks, values, strict=True)).get(number, high) for number, high in enumerate(highs)]
        after = move.apply(before, [domain[0] for domain in move.params])
        cleared = frozenset(number for number, _ in move.updates if after[number] == 0)
        for clock in (each for each in clocks if after[each] == before[each] + 1):
            shorter = sum(before[each] for each in clocks if each in cleared)
            if clock not in found or shorter + 1 < found[clock].waits:
                found[clock] = Tick(clock, cleared, shorter + 1)
    return list(found.values())


def _is_only_cleared(number: int, value: Term) -> bool:
    """Whether the update sets the variable to 0 or leaves it as it is."""
    if not isinstance(value, Op):
        return value == 0
    kept = value.args[2:] if value.kind == "ite" and value.args[1] == 0 else t.conjuncts(value)
    return any(isinstance(each, Op) and (each.kind, each.data) == ("var", number) for each in kept)


def allowing_for_time(factors: Mapping[int, int], ticks: list[Tick], system: System) -> dict[int, int]:
    """A sum that no call raises, with terms added so that perhaps no wait does either.

    A monthly total less a daily one rises at midnight by up to the daily limit, so that much is taken off for each day.
    """
    found = dict(factors)
    for tick in ticks:
        if not any(factor > 0 for number, factor in found.items() if number in tick.cleared):
            found[tick.clock] = sum(f * system.variables[n].high for n, f in found.items() if n in tick.cleared)
    return found


def fewest_waits(ticks: list[Tick], system: System) -> Term:
    """No path to a state has fewer waits than this, since no wait raises it by more than one."""
    return t.weighted((tick.waits, t.var(tick.clock, 0, system.variables[tick.clock].high)) for tick in ticks)


def with_few_waits(system: System, most: int) -> System:
    """The system with just those paths that have at most so many waits. It counts them in one more clock."""
    count = t.var(number := len(system.variables), 0, most)

    def counted(wait: Move) -> Move:
        guard = t.and_(wait.guard, t.at_most(count, most - 1))
        return wait._replace(guard=guard, updates=(*wait.updates, (number, t.add(count, 1))))

    moves = tuple(counted(move) if move.is_wait else move for move in system.moves)
    return replace(system, variables=(*system.variables, IntVariable(0, most, 0)), moves=moves)


def with_free_waits(system: System) -> System:
    """The system without its waits, for interval analysis, whose depths then count only calls.

    Its starting intervals already hold whatever a wait could write: a total is cleared to where it starts, and any
    other variable that a wait writes may start anywhere.
    """
    written = (update for move in system.moves if move.is_wait for update in move.updates)
    free = {n for n, value in written if system.variables[n].initial != 0 or not _is_only_cleared(n, value)}
    variables = tuple(each._replace(initial=None) if n in free else each for n, each in enumerate(system.variables))
    return replace(system, variables=variables, moves=tuple(tightened(m) for m in system.moves if not m.is_wait))


def tightened(move: Move) -> Move:
    """The move with each amount bounded by what its guard allows in any state, such as by the limit of a budget."""
    bounded: dict[int, Term] = {}
    for test in (each for each in t.conjuncts(move.guard) if isinstance(each, Op) and each.kind == "le"):
        for part, factor in t.linear_form(test.args[0])[1].items():
            if part.kind == "param" and factor > 0:
                most = part.low + (test.data - t.low(test.args[0])) // factor
                bounded[part.data] = t.param(part.data, part.low, min(most, t.high(bounded.get(part.data, part))))
    narrow = t.Substitution(params=bounded)
    return move._replace(guard=narrow(move.guard), updates=tuple((n, narrow(value)) for n, value in move.updates))
