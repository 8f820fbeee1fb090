"""Drop the moves that lead to no target, and give each group of mutually exclusive flags one variable.

This is the translation to finite-domain variables in Helmert, "Concise finite-domain representations for PDDL planning
tasks", 2009. In every reachable state at most one flag of a group is set, so the number of that flag says as much as
all the flags did. The reachable states of the two systems then correspond one to one, and so do their moves. A dropped
move is on no path to a target, so no such path is lost. The states that only such moves reach are lost, though, so they
can no longer be counted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from policyfuzz.engines.mutexes.pairs import FactPairs
from policyfuzz.engines.protocol import Found, Outcome, Stats
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Term, pins
from policyfuzz.system.transitions import ALL_SHARED, Firing, IntVariable, Move, Spend, System, Target


class Packed(NamedTuple):
    """A smaller system with the same paths to the targets. `origins` gives each move's position in the original."""

    system: System
    targets: tuple[Target, ...]
    origins: list[int]
    has_every_state: bool

    def restore(self, outcomes: Sequence[tuple[Outcome, Stats]]) -> list[tuple[Outcome, Stats]]:
        """The outcomes in terms of the original system's moves.

        Targets that shared one `Stats` object still do, since that is how one search is told from two.
        """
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
    """Pack the system twice. The second pass finds more, since "none of these flags" has then become a fact."""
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
    packed = System(tuple(layout.variables), tuple(map(layout.move, moves)), ALL_SHARED)
    return Packed(packed, tuple(map(layout.target, targets)), pairs.useful, len(moves) == len(system.moves))


class _GroupEncoding:
    """The new variables, and the rewriting of moves and targets over them.

    A group's variable is the position of the flag that is set, from 1, or 0 if none is. The flags in `never` are never
    set, and become constants.
    """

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
        # Setting a flag overwrites the group, which clears its other flags. That changes nothing, because the state
        # that follows is reachable, so the others are clear in it anyway.
        updates |= {group: position for group, position, is_set in changed if is_set}
        return move._replace(guard=guard, updates=tuple(updates.items()))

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
