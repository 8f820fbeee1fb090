"""Which pairs of facts can hold together: after the start, and on the way to a target.

This is the h² analysis, run forwards and then backwards (Alcázar and Torralba, "A reminder about the importance of
computing and exploiting invariants in planning", 2015).

Forwards, it begins with the pairs of the starting states. A move can be made if all the facts that it needs can hold
together, two by two. It then adds each pair of facts that it gives, and each pair of one that it gives with one that it
leaves alone and that can hold beside its needs. By induction on a path, every pair of every reachable state gets added.
Backwards it does the same from the targets, with each move reversed and among the reachable pairs only.

Both are over-approximations: in doubt, a pair is added. So a pair that is missing is a true mutex, and a move that the
backward pass never makes is on no path to a target.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Term, pins
from policyfuzz.system.transitions import Move, Spend, System, Target

FactTable = NDArray[np.bool_]  # of pairs it is symmetric, and its diagonal says which facts can hold at all
_MOST_VALUES = 256
_MOST_FACTS = 4000


class _FactStep(NamedTuple):
    """A move, forwards or backwards. Afterwards each variable that it writes has one of the facts in `gives`."""

    needs: list[int]
    gives: list[int]
    certain: list[int]  # those of `gives` that are the only one of their variable
    overwritten: list[int]


class FactPairs:
    """The result of both passes.

    `reachable` has every pair of every reachable state, and `useful` has every move of every path to a target. Only
    variables with few values have facts. Tests on the others are taken to pass, which only adds pairs.
    """

    def __init__(self, system: System, targets: Sequence[Target], spend: Spend) -> None:
        self._spend = spend
        self.facts: dict[int, dict[int, int]] = {}  # by variable and value
        owners: list[int] = []
        for number, (low, high, _) in enumerate(system.variables):
            if high - low < _MOST_VALUES and len(owners) + high - low < _MOST_FACTS:
                self.facts[number] = {value: len(owners) + value - low for value in range(low, high + 1)}
                owners += [number] * (high - low + 1)
        spend(len(owners) ** 2 // 200)
        self._possible: FactTable = np.not_equal.outer(owners, owners) | np.eye(len(owners), dtype=bool)
        first = np.zeros(len(owners), dtype=bool)
        for number, facts in self.facts.items():
            first[[fact for value, fact in facts.items() if system.variables[number].initial in (None, value)]] = True
        steps = [self._both_ways(move) for move in system.moves]
        made = self._close(np.outer(first, first), {index: both[0] for index, both in enumerate(steps)})
        self.reachable = self._possible
        self.useful = self._close(self._at_the_end(targets), {index: steps[index][1] for index in made})

    def _needs(self, condition: Term) -> dict[int, int]:
        return {number: self.facts[number][value] for number, value in pins(condition).items() if number in self.facts}

    def _both_ways(self, move: Move) -> tuple[_FactStep, _FactStep]:
        """The move as a step forwards, and as a step backwards."""
        self._spend(10 * move.size)
        needs, written = self._needs(move.guard), {n: value for n, value in move.updates if n in self.facts}
        every = {number: list(self.facts[number].values()) for number in written}
        constants = ((number, value) for number, value in written.items() if isinstance(value, int))
        sets = {number: self.facts[number][value] for number, value in constants if value in self.facts[number]}

        def step(before: dict[int, int], after: dict[int, int]) -> _FactStep:
            gives = [fact for n in written for fact in ([after[n]] if n in after else every[n])]
            overwritten = [fact for facts in every.values() for fact in facts]
            return _FactStep(list(before.values()), gives, [after[n] for n in written if n in after], overwritten)

        return step(needs, sets), step({n: fact for n, fact in needs.items() if n not in written} | sets, needs)

    def _at_the_end(self, targets: Sequence[Target]) -> FactTable:
        """The reachable pairs that can hold in a state that meets a target."""
        pairs = np.zeros_like(self._possible)
        ends = (end for each in targets for end in (*t.disjuncts(each.condition), *(m.guard for m in each.last_moves)))
        for needs in dict.fromkeys(tuple(self._needs(end).values()) for end in ends):
            self._spend(10 + pairs.size // 1000)
            if (beside := _beside(self._possible, list(needs))) is not None:
                pairs |= np.outer(beside, beside)
        return pairs

    def _close(self, pairs: FactTable, steps: dict[int, _FactStep]) -> list[int]:
        """Add to `pairs` all that the steps make of them, and from now on take only those pairs to be possible.

        The result is the positions of the steps that can be made.
        """
        pairs &= self._possible
        made: dict[int, int] = {}  # with the number of facts that could hold beside its needs when it was last made
        is_growing = True
        while is_growing:
            is_growing = False
            for index, (needs, gives, certain, overwritten) in steps.items():
                self._spend(10 + len(needs) * len(pairs) // 2000)
                if (beside := _beside(pairs, needs)) is None or made.get(index) == (count := np.count_nonzero(beside)):
                    continue
                self._spend(30 + len(gives) * len(pairs) // 300)
                beside[overwritten] = False
                beside[gives] = True
                staying = certain + [fact for fact in needs if fact not in overwritten]
                if (allowed := _beside(self._possible, staying)) is not None:
                    added = beside & allowed & self._possible[gives] & allowed[gives, None]
                    pairs[gives] |= added
                    pairs[:, gives] |= added.T
                    made[index], is_growing = int(count), True
        self._possible = pairs
        return sorted(made)


def _beside(pairs: FactTable, facts: list[int]) -> FactTable | None:
    """The facts that can hold beside all of these. None if these cannot hold together."""
    beside: FactTable = np.logical_and.reduce(pairs[facts]) if facts else pairs.diagonal().copy()
    return beside if beside[facts].all() else None
