"""Open types, unknown starts and pools of listed values, against searches that list everything."""

import contextlib
from dataclasses import replace

import pytest
from support import many, naive
from support.seeds import seeded
from support.worlds import assert_no_claim_is_wrong

import policyfuzz as pf
from policyfuzz.checking import model_checker, parametric, queries
from policyfuzz.engines.budget import WorkBudget
from policyfuzz.engines.protocol import CUT_SHORT
from policyfuzz.system.parametric import symmetry as pools

SIZES = [(1, 1), (1, 2), (2, 1), (2, 2), (3, 3), (1, 4), (4, 1), (4, 4)]
EFFORT = 0.02


def lengths(result):
    """As `many.naive_lengths` gives them."""
    checks = {**result.rules, **result.goals}
    return {key: each.witness and len(each.witness) for key, each in checks.items()}, "OUT_OF_RANGE" in result.reasons


def listed_lengths(document):
    """By the naive search or, where that takes too long, by the engines that are held to it, as far as they get."""
    try:
        return many.naive_lengths(document)
    except naive.TooLargeError:
        return lengths(pf.Project.from_dict(document).check(effort=0.004))


def check_with_bounds(document, monkeypatch):
    """The result, and each length that the abstractions put below a path. A witness often hides a wrong one."""
    bounds = []

    class Bounding(parametric.ParametricSearch):
        def answers(self):
            answers = super().answers()
            self.run = replace(self.run, searching=WorkBudget(self.run.searching.left))
            with contextlib.suppress(*CUT_SHORT):
                for how in ({}, {"informed": True}, {"calls": 1}):
                    self._bound(list(self._found), **how)
            bounds.extend(self._least.items())
            return answers

    with monkeypatch.context() as patch:
        patch.setattr(parametric, "ParametricSearch", Bounding)
        result = pf.Project.from_dict(document).check(effort=EFFORT)
    asked = queries.properties_of(result.spec)  # Each is asked for the verdict first, and perhaps again for a caveat.
    return result, {query.name: least for query, least in reversed(bounds) if query in asked}


@seeded(10, quick=0, witness=0.2, proof=0.15)
def test_what_is_claimed_for_any_number_holds_at_sizes_one_to_four(seed, tally, monkeypatch):
    document = many.generated(seed, actors=1 + (seed % 4 == 3))

    result, bounds = check_with_bounds(document, monkeypatch)

    for size in SIZES:
        assert_no_claim_is_wrong(result, bounds, listed_lengths(many.listed(document, *size)), document)
    tally(*naive.kinds_of_answer(naive.summary(result)))


@seeded(9, witness=0.35, proof=0.35)
def test_unknown_starts_give_the_best_answer_of_any_start(seed, tally):
    for attempt in range(100):
        document = many.generated(f"start {seed} {attempt}", users=2, orders=2)
        next(iter(document["state"].values()))["unknown"] = True
        try:
            real, overflows = many.naive_lengths(document, limit=600)
            break
        except naive.TooLargeError:
            continue
    else:
        pytest.fail("no project was small enough")

    for engine in ("auto", ["explicit", "symbolic", "arithmetic"][seed % 3]):
        found, found_overflow = lengths(pf.Project.from_dict(document).check(engine=engine))
        assert (found["goal"] is None, found_overflow) == (real["goal"] is None, overflows), document
        assert found | {"goal": None} == real | {"goal": None}, document
    tally(witness=any(real.values()), proof=None in real.values())


@seeded(12, witness=0.35, proof=0.4)
def test_pools_of_listed_values_never_give_a_wrong_answer(seed, tally, monkeypatch):
    sizes = {"actors": 4, "users": 3, "orders": 4} if seed % 4 == 3 else {"users": 3 + seed % 3, "orders": 4 + seed % 2}
    document = many.with_tables(many.generated(f"pool {seed}", **sizes), seed)
    truth = listed_lengths(document)
    monkeypatch.setattr(pools, "LEAST_POOL", 2)
    monkeypatch.setattr(pools, "LEAST_CALLS", 0)
    monkeypatch.setattr(model_checker, "_MOST_CALLS_FOR_A_SHORTER_PATH", 0)

    result, bounds = check_with_bounds(document, monkeypatch)

    assert_no_claim_is_wrong(result, bounds, truth, document)
    tally(*naive.kinds_of_answer(naive.summary(result)))
