"""The workbench on projects with periods, volatile cells and enforced rules."""

import itertools

import pytest
from support.timed import daily, payees, window
from support.widgets import click, control, open_tab, settle, tab, words


@pytest.mark.parametrize("enforced", ["deny", "ask"])
def test_no_flips_of_a_cell_lose_the_entry_that_enforces_a_rule(enforced):
    for effects in itertools.permutations(["allow", "ask", "deny"]):
        bench = payees(enforced).workbench()
        for effect in effects:
            control(bench, "pay for agent").value = effect
            assert control(bench, "pay for agent").value == effect
        settle(bench)

        [entry] = [each for each in bench.project.spec.entries if each.breaks]
        assert (entry.effect, entry.actions) == (enforced, ("pay",))


def test_the_matrix_and_the_switches_say_what_an_enforcing_entry_does():
    bench = payees().workbench()

    assert control(bench, "pay for agent").value == "allow"
    for title in ("Matrix", "Entries"):
        assert "denied if it would break no-redirect" in words(tab(bench, title))
    control(bench, "Use stop").value = False
    assert bench.result.rules["no-redirect"].status == "COUNTEREXAMPLE"
    control(bench, "Use stop").value = True
    assert bench.result.rules["no-redirect"].status == "VERIFIED"


def test_a_rule_that_is_switched_off_is_still_enforced_after_a_repair():
    bench = payees().workbench()
    control(bench, "Check rule no-redirect").value = False

    bench.repair()
    bench.apply(0)

    assert bench.result.verdict == "VERIFIED" and "no-redirect" in bench.project.spec.enforced_rules


def test_a_budget_keeps_its_period_and_message_when_its_limit_changes():
    bench = daily().workbench()

    control(bench, "Limit of cap").value = "8"
    settle(bench)

    [budget] = bench.project.spec.budgets
    assert (budget.limit.highest, budget.period, budget.message) == (8, "day", "Tomorrow.")


def test_a_new_day_lets_a_refused_call_through():
    steps = open_tab(daily().workbench(), "Steps")
    control(steps, "Walk through").label = "no witness"
    control(steps, "amount (1..100)").value = "100"
    click(steps, "Try")
    click(steps, "Try")
    assert "refused" in words(steps)

    click(steps, "Begin a new day")
    click(steps, "Try")

    assert "A new day begins budget cap starts again (was 100)" in words(steps)
    assert "200 of 250 this month" in words(steps) and "refused" not in words(steps)


def test_the_next_call_meets_a_volatile_cell_as_it_was_set():
    steps = open_tab(window().workbench(), "Steps")
    control(steps, "Walk through").label = "no witness"
    for value, action in (("true", "accept"), ("false", "refund")):
        control(steps, "becomes").label = value
        click(steps, "Set")
        assert f"The next call will find that in_window[order_1] is {value}" in words(steps)
        control(steps, "Try from here").value = action
        click(steps, "Try")

    assert steps._walk.broken == ["in-time"] and "by now in_window[order_1] is false" in words(steps)
