"""Repairs of projects with periods and volatile cells."""

import contextlib
import itertools
import random

import pytest
from support import naive, project
from support.generate import Generator, with_time_and_breaks
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.repair.application import apply_edits
from policyfuzz.repair.candidates import CandidateEdits
from policyfuzz.repair.edits import KINDS
from policyfuzz.repair.options import repair_options
from policyfuzz.repair.trials import Trials
from policyfuzz.simulator.semantics import attempt


@pytest.mark.parametrize("keep", ["work", "edits"])
@pytest.mark.parametrize("budgets", [[], [{"tool": "pay", "charge": 1, "limit": 2, "period": "hour"}]])
def test_a_total_with_a_period_and_two_keys_gets_a_budget_with_the_same(keep, budgets):
    rule = {"id": "r", "kind": "cumulative_limit", "action": "pay", "limit": 2, "period": "day"}
    actions = {"pay": {"args": {"id": ["a", "b"], "to": ["x", "y"]}}}
    desk = project(actions=actions, budgets=budgets, rules=[rule | {"scope_argument": ["id", "to"]}])

    repair = desk.repair(keep=keep)

    assert (repair.status, repair.minimal, repair.best.cost.loses_work) == ("FOUND", True, False)
    assert repair.edits[0].sentence.endswith("to 2 per day for each id and to.")


def test_a_budget_that_never_starts_again_loses_the_next_days_work():
    rule = {"id": "r", "kind": "cumulative_limit", "action": "pay", "limit": 1, "period": "day"}
    desk = project(actions={"pay": {}}, budgets=[{"tool": "pay", "charge": 1, "limit": 5}], rules=[rule])
    [tighten], _ = CandidateEdits(desk.spec, KINDS).caps_for("r")
    trials = Trials(desk.spec, repair_options(), Run.start(desk.spec, Settings()))

    cost = trials.cost(trials.spec, apply_edits(trials.spec, [tighten]))

    assert [step.action for step in cost.refused] == ["pay", "(next day)", "pay"]
    assert [edit.change for edit in desk.repair().edits] == ["add"]


@pytest.mark.parametrize("keep", ["work", "edits"])
def test_a_volatile_cell_is_tested_again_at_the_call_that_needs_it(keep):
    shop = project(
        types={"order": "any"},
        state={
            "in_window": {"type": "bool", "per": "order", "unknown": True, "volatile": True},
            "accepted": {"type": "bool", "per": "order"},
        },
        actions={
            "accept": {"args": {"o": "order"}, "effects": "accepted[o] = true"},
            "refund": {"args": {"o": "order"}},
        },
        permissions=[{"tool": "accept", "when": "in_window[o]"}, {"tool": "refund", "when": "accepted[o]"}],
        rules=[{"id": "in-time", "kind": "forbidden_action", "action": "refund", "when": "not in_window[o]"}],
    )

    repair = shop.repair(keep=keep)

    assert list(map(str, repair.edits)) == ["Deny calls of refund when not in_window[o]."]
    assert (repair.status, repair.best.cost.loses_work) == ("FOUND", False)


def test_a_call_is_denied_if_a_volatile_cell_could_then_make_the_state_forbidden():
    plant = project(
        state={"storm": {"type": "bool", "unknown": True, "volatile": True}, "open": "bool"},
        actions={"open": {"effects": "open = true"}, "close": {"effects": "open = false"}, "look": {}},
        rules=[{"id": "r", "kind": "forbidden_state", "when": "open and storm"}],
    )

    repair = plant.repair(alternatives=0)

    assert (repair.status, len(repair.edits), repair.best.cost.loses_work) == ("FOUND", 1, True)
    assert repair.edits[0].touches == ("open",)


MOST_CALLS = 4000  # that a naive search may try


def broken_project(seed):
    """A small generated project with periods, volatile cells or `breaks`, in which some calls break a rule."""
    for number in itertools.count():
        rng = random.Random(f"timed repair {seed}/{number}")
        with contextlib.suppress(pf.ProjectError, naive.TooLargeError):
            drawn = pf.Project.from_dict(
                with_time_and_breaks(Generator(rng, guesses=False).document(), rng) | {"goals": []}
            )
            if any(each.reason for each in drawn.warnings):
                continue
            lengths = [naive.rule_length(drawn.spec, key, MOST_CALLS) for key in drawn.spec.rules]
            if any(lengths) and 0 not in lengths:
                return drawn
    raise AssertionError


def side_by_side(before, after):
    """Each call that follows harmless work, as its steps under the two sets of permissions."""
    calls, queue, seen = naive.all_calls(before), [(pf.State(before.model), pf.State(after.model))], set()
    for old_state, new_state in queue:
        for call in calls:
            old, new = attempt(before, old_state, call, ()), attempt(after, new_state, call, ())
            yield old, new
            key = naive.identity(before, old.after), naive.identity(after, new.after)
            if old.happened and new.happened and not old.breaks and key not in seen:
                seen.add(key)
                queue.append((old.after, new.after))
        if len(seen) * len(calls) > MOST_CALLS:
            raise naive.TooLargeError


@seeded(16, quick=0, found=0.3, lossless=0.25)  # about half are too large for the naive search
def test_a_repair_is_safe_grants_nothing_and_tells_its_cost(seed, tally):
    broken = broken_project(seed)

    repair = broken.repair(keep="work" if seed % 3 else "edits", alternatives=0, max_candidates=40)

    tried = [frozenset(each.edits) for each in repair.candidates]
    assert all(tried.count(each) <= 3 for each in tried), "each of the three searches must rule out a set that fails"
    with contextlib.suppress(naive.TooLargeError):
        if repair:
            assert all(naive.rule_length(repair.best.spec, key, MOST_CALLS) is None for key in broken.spec.rules)
            is_lossy = False
            for old, new in side_by_side(broken.spec, repair.best.spec):
                assert not new.happened or (old.happened and new.asked >= old.asked)
                is_lossy |= old.happened and not old.breaks and (not new.happened or new.asked > old.asked)
            assert repair.best.cost.loses_work in (is_lossy, None)
            tally("found", lossless=repair.best.cost.loses_work is False)
