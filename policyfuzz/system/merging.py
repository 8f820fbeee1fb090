"""Many last moves that differ only in the value that they need of one variable, as one move.

A rule about all tenants but one has a last move for each, guarded by `current == tenant`. An engine pays for every
move at every depth, and one test of `current` against all those values says the same.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Domain, Move

MANY = 64


class Merger(NamedTuple):
    """The position of the original move for each value of the variable."""

    variable: int
    positions: dict[int, int]


def merged(moves: Sequence[Move], is_traceable: Callable[[Term], bool]) -> tuple[dict[int, Move], dict[int, Merger]]:
    """The moves by position, where a merged one stands at that of its first, and how to tell those apart again.

    That takes the variable's value at the end of a path, so `is_traceable` must say that the path decides it.
    """
    kept, mergers = dict(enumerate(moves)), {}
    groups: dict[tuple[Op, tuple[Domain, ...], tuple[Term, ...]], dict[int, int]] = defaultdict(dict)
    for position, move in enumerate(moves) if len(moves) >= MANY else ():
        tests = t.conjuncts(move.guard)
        for at, test in enumerate(tests):
            if (
                isinstance(test, Op)
                and test.kind == "eq"
                and isinstance(side := test.args[0], Op)
                and side.kind == "var"
            ):
                groups[side, move.params, tests[:at] + tests[at + 1 :]].setdefault(test.data, position)
                break
    for (variable, params, others), positions in groups.items():
        if len(positions) >= MANY and is_traceable(variable):
            first, *rest = positions.values()
            for position in rest:
                del kept[position]
            kept[first] = Move(params, t.and_(t.one_of(variable, list(positions)), *others))
            mergers[first] = Merger(variable.data, positions)
    return kept, mergers
