"""Repairs of projects with periods and volatile cells."""

import pytest
from support import project

from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.repair.application import apply_edits
from policyfuzz.repair.candidates import CandidateEdits
from policyfuzz.repair.edits import KINDS
from policyfuzz.repair.options import repair_options
from policyfuzz.repair.trials import Trials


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
