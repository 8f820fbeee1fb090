"""The constructors simplify as they build. None may change a value, or claim bounds that a value lies outside."""

import itertools
import random

import pytest
from support.seeds import seeded
from support.terms import condition, number

from policyfuzz.system import terms as t

VARIABLES, PARAMS = {0: (0, 1), 1: (-2, 2)}, {0: (1, 4)}
POINTS = [((a, b), (c,)) for a, b, c in itertools.product(range(2), range(-2, 3), range(1, 5))]


@pytest.mark.parametrize("make", [number, condition])
@seeded(400, varies=0.35)
def test_a_term_has_the_value_of_plain_arithmetic_and_stays_within_its_bounds(seed, tally, make):
    term, meaning = make(random.Random(seed), VARIABLES, PARAMS, 3)
    for point in POINTS:
        assert t.low(term) <= t.value_of(term, *point) == meaning(*point) <= t.high(term), (seed, term, point)
    tally(varies=t.low(term) < t.high(term))


@pytest.mark.parametrize("make", [number, condition])
@seeded(100, substituted=0.25)
def test_substituting_a_value_is_evaluating_with_it(seed, tally, make):
    term, meaning = make(random.Random(seed), VARIABLES, PARAMS, 3)
    for state, args in POINTS:
        partly = t.Substitution({1: state[1]})(term)
        assert 1 not in t.variables_of(partly)
        assert t.Substitution({0: state[0]}, {0: args[0]})(partly) == meaning(state, args), (seed, term)
    tally(substituted=1 in t.variables_of(term))


def test_equal_terms_are_one_object_unless_their_bounds_differ():
    assert t.add(t.var(0, 0, 5), 1) is t.add(1, t.var(0, 0, 5))
    assert t.var(0, 0, 5) is not t.var(0, 0, 6)


def test_a_condition_that_the_bounds_decide_is_a_constant():
    amount = t.param(0, 1, 100)
    small = t.at_most(amount, 10)

    assert (t.at_most(amount, 100), t.equal(amount, 0)) == (t.TRUE, t.FALSE)
    assert (t.or_(small, t.not_(small)), t.and_(small, t.not_(small))) == (t.TRUE, t.FALSE)


def test_the_last_case_that_holds_wins_however_many_there_are():
    x = t.var(0, 0, 12)
    for size in range(12):
        term = t.last_that_holds([(t.at_most(n, x), 10 * n) for n in range(1, size + 1)], 0)
        assert [t.value_of(term, [n], ()) for n in range(13)] == [10 * min(n, size) for n in range(13)]


def test_select_gives_the_choice_under_each_key():
    choices = {-3: 7, 0: 1, 1: 0, 4: 9, 8: 7}
    term = t.select(t.var(0, -3, 8), choices)

    assert {key: t.value_of(term, [key], ()) for key in choices} == choices
