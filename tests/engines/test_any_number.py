"""Open types, unknown starts and pools of listed values, against searches that list everything."""

import pytest
from support import many, naive, seeds

import policyfuzz as pf
from policyfuzz.checking import survey
from policyfuzz.system.worlds import pools

SIZES = [(1, 1), (1, 2), (2, 1), (2, 2), (3, 3), (1, 4), (4, 1), (4, 4)]


def lengths(result):
    """As `many.naive_lengths` gives them."""
    witnesses = result.rules["rule"].witness, result.goals["goal"].witness
    return *(None if each is None else len(each) for each in witnesses), "OUT_OF_RANGE" in result.reasons


def listed_lengths(document):
    """By the naive search or, where that takes too long, by the engines that are held to it. None if neither ends."""
    try:
        return many.naive_lengths(document)
    except naive.TooLargeError:
        result = pf.Project.from_dict(document).check(effort=0.004)
        return lengths(result) if set(result.reasons) <= {"OUT_OF_RANGE", "NO_ENABLED_TRANSITIONS"} else None


def assert_no_claim_is_wrong(result, truth, document):
    for check, length in zip((result.rules["rule"], result.goals["goal"]), truth, strict=False):
        if check.status in ("VERIFIED", "UNREACHABLE"):
            assert length is None and not truth[2], document
        elif check.witness and check.witness.shortest and length is not None:
            assert length >= len(check.witness), document


@pytest.mark.parametrize("seed", seeds(40))
def test_what_is_claimed_for_any_number_holds_at_sizes_one_to_four(seed):
    document = many.open_document(seed)

    result = pf.Project.from_dict(document).check(effort=0.03)

    for size in SIZES:
        if truth := listed_lengths(many.listed(document, *size)):
            assert_no_claim_is_wrong(result, truth, document)


@pytest.mark.parametrize("seed", seeds(30))
def test_unknown_starts_give_the_best_answer_of_any_start(seed):
    document = many.listed(many.open_document(f"start {seed}"), 2, 2)
    name = next(iter(document["state"]))
    document["state"][name] |= {"unknown": True}
    try:
        truth = many.naive_lengths(document, limit=1500)
    except naive.TooLargeError:
        return

    for engine in ("auto", ["explicit", "symbolic", "arithmetic"][seed % 3]):
        result = pf.Project.from_dict(document).check(engine=engine)
        rule, goal, overflows = lengths(result)
        assert (rule, goal is None, overflows) == (truth[0], truth[1] is None, truth[2]), document


@pytest.mark.parametrize("seed", seeds(40))
def test_pools_of_listed_values_never_give_a_wrong_answer(seed, monkeypatch):
    document = many.with_tables(many.listed(many.open_document(f"pool {seed}"), 3 + seed % 3, 4 + seed % 2), seed)
    truth = listed_lengths(document)
    monkeypatch.setattr(pools, "LEAST_POOL", 2)
    monkeypatch.setattr(pools, "LEAST_CALLS", 0)
    monkeypatch.setattr(survey, "_MOST_CALLS_FOR_A_SHORTER_PATH", 0)

    result = pf.Project.from_dict(document).check(effort=0.03)

    if truth:
        assert_no_claim_is_wrong(result, truth, document)
