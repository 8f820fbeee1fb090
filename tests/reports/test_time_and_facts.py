"""Waits, volatile values, periods and enforced rules in the reports, graphs and frames."""

import re

import pytest
from support.timed import daily, payees, window

from policyfuzz.reports.formats import FORMATS, render

FOR_PEOPLE = [style for style in FORMATS if style != "json"]


@pytest.mark.parametrize("style", FOR_PEOPLE)
def test_every_report_says_that_a_day_begins_and_which_totals_start_again(style):
    text = render(daily().check(), style)

    assert "A new day begins" in text and "cap starts again (was " in text


@pytest.mark.parametrize("style", FOR_PEOPLE)
def test_every_report_shows_the_volatile_value_that_a_call_met(style):
    text = render(window().check(), style)

    assert re.search(r"by now\W+in_window\[order_1\]\W+is false", text)


def test_a_wait_is_a_row_with_a_period_and_no_call():
    frame = daily().check().steps_frame()

    waits = frame[frame["period"].notna()]
    assert list(waits["period"]) == ["day", "day"] and waits[["actor", "action"]].isna().all(axis=None)


def test_a_wait_lies_across_the_lanes_and_has_none_of_its_own():
    budgets = [{"tool": "refund", "charge": "amount", "limit": 100, "period": "day"}]
    budgets += [{"tool": "refund", "charge": "1", "limit": 1, "scope": "conversation"}]

    dot = daily(conversations="any", budgets=budgets).check().witness("a-month").graph().dot

    assert dot.count("class=lane") == 3 and dot.count("A new day begins") == 2


def test_the_state_graph_lets_time_pass():
    graph = daily(actions={"refund": {"args": {"amount": [100]}}}).state_graph()

    assert "a new day" in graph.dot and "1 day passed" in graph.dot


def test_a_project_shows_its_periods_messages_and_what_results_reveal():
    assert all(each in daily()._repr_html_() for each in ("100 each day", "Tomorrow.", "250 in each month"))
    page = render(window().check(), "html")
    assert "reveals in_window[o] from order.open" in page and "may change between any two calls" in page


def test_the_matrix_says_which_calls_an_enforced_rule_denies():
    frame = payees().permissions_frame().set_index("tool")

    assert list(frame.loc["pay", ["effect", "conditional"]]) == ["allow", True]
    assert list(frame["enforces"]) == ["", "denied if it would break no-redirect"]
    page = payees()._repr_html_()
    assert "denied if it would break no-redirect" in page and "for one v and bank" in page
    assert "A person checks new payees." in page
