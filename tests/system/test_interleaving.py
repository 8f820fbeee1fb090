"""A few conversations as one system."""

import pytest

from policyfuzz.system import terms as t
from policyfuzz.system.conversations.interleaving import Interleaving
from policyfuzz.system.transitions import IntVariable, Move, Scopes, System

SHARED, OWN = t.var(0, 0, 1), t.var(1, 0, 1)
RAISE_SHARED = Move((), t.not_(SHARED), ((0, 1),))
RAISE_OWN = Move((), SHARED, ((1, 1),))
LOWER_SHARED = Move((), OWN, ((0, 0),))
SYSTEM = System((IntVariable(0, 1, 0),) * 2, (RAISE_SHARED, RAISE_OWN, LOWER_SHARED), Scopes(own=frozenset([1])))


@pytest.mark.parametrize("others", ["environment", "counted"])
@pytest.mark.parametrize("slots", [0, 1, 2])
def test_a_move_on_shared_variables_is_there_once_and_the_others_still_make_theirs(slots, others):
    moves = Interleaving(SYSTEM, slots, lambda _: None, others).system.moves

    assert sum((0, 1) in move.updates for move in moves) == 1
    assert sum((0, 0) in move.updates for move in moves) == slots + 1


def test_a_move_touches_what_it_tests_reads_and_writes():
    assert Move((), t.var(3, 0, 1), ((5, t.var(7, 0, 1)),)).touched == {3, 5, 7}
