"""Drop the moves that lead nowhere, and give each group of exclusive flags one variable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from policyfuzz.engines.mutexes.pairs import FactPairs
from policyfuzz.engines.protocol import Found, Outcome, Stats
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Term, pins
from policyfuzz.system.transitions import Firing, IntVariable, Move, Spend, System, Target


class Packed(NamedTuple):
    """It has the same paths to the targets as the system it came from, whose moves `origins` gives."""

    system: System
    targets: tuple[Target, ...]
    origins: list[int]
    has_every_state: bool

    def restore(self, outcomes: Sequence[tuple[Outcome, Stats]]) -> list[tuple[Outcome, Stats]]:
        """Targets that shared their statistics still do, which is how one search is told from two."""
        restored = {key: self._stats(stats) for key, stats in {id(stats): stats for _, stats in outcomes}.items()}
        return [(self._outcome(outcome), restored[id(stats)]) for outcome, stats in outcomes]

    def _outcome(self, outcome: Outcome) -> Outcome:
        if not isinstance(outcome, Found):
            return outcome
        moves = tuple(Firing(self.origins[firing.move], firing.params) for firing in outcome.path.moves)
        return replace(outcome, path=replace(outcome.path, moves=moves))

    def _stats(self, stats: Stats) -> Stats:
        fired = None if stats.fired is None else frozenset(self.origins[move] for move in stats.fired)
        return replace(stats, fired=fired, complete=stats.complete and self.has_every_state)


def pack(system: System, targets: Sequence[Target], spend: Spend) -> Packed:
    """A second look finds more, since "none of these flags" has then become a fact of its own."""
    first = _packed_once(system, targets, spend)
    if len(first.system.variables) == len(system.variables):
        return first
    second = _packed_once(first.system, first.targets, spend)
    origins = [first.origins[index] for index in second.origins]
    return second._replace(origins=origins, has_every_state=len(origins) == len(system.moves))


def _packed_once(system: System, targets: Sequence[Target], spend: Spend) -> Packed:
    pairs = FactPairs(system, targets, spend)
    moves = [system.moves[index] for index in pairs.useful]
    computed = {number for move in moves for number, value in move.updates if not isinstance(value, int)}
    flags = [n for n in pairs.facts if system.variables[n] in ((0, 1, 0), (0, 1, 1)) and n not in computed]
    raised = {number for move in moves for number, value in move.updates if value}
    never = {number for number in flags if not system.variables[number].initial and number not in raised}
    layout = _GroupEncoding(system.variables, _groups(pairs, [n for n in flags if n not in never], spend), never)
    spend(20 * sum(move.size for move in (*moves, *(last for each in targets for last in each.last_moves))))
    packed = System(tuple(layout.variables), tuple(map(layout.move, moves)))
    return Packed(packed, tuple(map(layout.target, targets)), pairs.useful, len(moves) == len(system.moves))


class _GroupEncoding:
    """A group's variable is the position of the flag that is set, from 1, or 0 if none is."""

    def __init__(self, variables: Sequence[IntVariable], groups: list[list[int]], never: set[int]) -> None:
        gone = never.union(*groups)
        self.alone = {old: new for new, old in enumerate(n for n in range(len(variables)) if n not in gone)}
        self.variables = [variables[old] for old in self.alone]
        self.places: dict[int, tuple[int, int]] = {}
        for group in groups:
            self.places |= {number: (len(self.variables), value) for value, number in enumerate(group, 1)}
            initial = sum(value for value, number in enumerate(group, 1) if variables[number].initial)
            self.variables.append(IntVariable(0, len(group), initial))
        reads: dict[int, Term] = dict.fromkeys(never, 0)
        reads |= {old: self._read(new) for old, new in self.alone.items()}
        reads |= {old: t.equal(self._read(new), value) for old, (new, value) in self.places.items()}
        self.rename = t.Substitution(reads)

    def _read(self, number: int) -> Term:
        return t.var(number, self.variables[number].low, self.variables[number].high)

    def move(self, move: Move) -> Move:
        guard = self.rename(move.guard)
        updates = {self.alone[number]: self.rename(value) for number, value in move.updates if number in self.alone}
        changed = [(*self.places[number], value) for number, value in move.updates if number in self.places]
        held = pins(guard)
        for group, position, _ in (each for each in changed if not each[2]):
            before = held.get(group, self._read(group))
            updates[group] = t.ite(t.equal(before, position), 0, updates.get(group, before))
        # Setting a flag clears no other: the state that follows is reachable, so the others are clear in it.
        updates |= {group: position for group, position, is_set in changed if is_set}
        return Move(move.params, guard, tuple(updates.items()))

    def target(self, target: Target) -> Target:
        lasts = tuple(map(self.move, target.last_moves))
        return replace(target, condition=self.rename(target.condition), last_moves=lasts)


def _groups(pairs: FactPairs, flags: list[int], spend: Spend) -> list[list[int]]:
    """Groups of which at most one flag is set, each grown greedily from the flag that excludes the most others."""
    facts = [pairs.facts[number][1] for number in flags]
    excludes = ~pairs.reachable[np.ix_(facts, facts)]
    np.fill_diagonal(excludes, False)
    left, groups = np.ones(len(flags), dtype=bool), []
    while left.any():
        group, candidates = [], np.flatnonzero(left)
        while len(candidates):
            spend(20 + len(candidates) ** 2 // 200)
            best = candidates[excludes[np.ix_(candidates, candidates)].sum(axis=1).argmax()]
            group.append(int(best))
            candidates = candidates[excludes[best, candidates]]
        if len(group) == 1:
            break
        left[group] = False
        groups.append([flags[position] for position in sorted(group)])
    return groups
