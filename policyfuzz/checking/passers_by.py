"""Learn which values the cells of the passers-by can hold.

Suppose that every value's cell has so far kept to some of its values, and that a followed cell then always does. Any
value could be the followed one, so by induction on the calls all cells always do. Here the supposed values start as
few as possible, and grow until that is so.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from policyfuzz.checking.solver import Answer
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.system import terms as t
from policyfuzz.system.questions import Question
from policyfuzz.system.transitions import Domain, Target, size_of
from policyfuzz.system.worlds.abstraction import Abstraction, Known, OwnCell

_FEW_VALUES = 16
_MOST_ROUNDS = 16


def what_is_known(abstraction: Abstraction, solve: Callable[[Mapping[Any, Question]], Mapping[Any, Answer]]) -> Known:
    cells = list(abstraction.own_cells())
    possible = {cell.kind: [range(cell.start, cell.start + 1)] for cell in cells}
    for _ in range(_MOST_ROUNDS):
        known = FrozenMap({cell.kind: _joined(cell.domain, possible[cell.kind]) for cell in cells})
        system = abstraction.careless_system(Known(known))
        questions = {
            (cell.kind, part): Question(system, Target(abstraction.once_started(t.one_of(cell.term, part)), (), True))
            for cell in cells
            for part in _stretches(cell)
            if part not in possible[cell.kind]
        }
        more = [key for key, answer in solve(questions).items() if not answer.proven]
        if not more:
            return Known(known, is_unbroken=True)
        for kind, part in more:
            possible[kind].append(part)
    return Known(is_unbroken=True)


def _stretches(cell: OwnCell) -> list[range]:
    """The parts that are asked about: each value of a few, or else what lies on either side of the start."""
    if size_of(cell.domain) <= _FEW_VALUES and not cell.is_pointer:
        return [range(each, each + 1) for each in cell.domain]
    return list(filter(None, [range(cell.domain[0], cell.start), range(cell.start + 1, cell.domain[-1] + 1)]))


def _joined(domain: Domain, parts: list[range]) -> Domain:
    if isinstance(domain, range) and size_of(domain) > _FEW_VALUES:  # the start lies between the other two parts
        return range(min(part.start for part in parts), max(part.stop for part in parts))
    return tuple(value for value in domain if any(value in part for part in parts))
