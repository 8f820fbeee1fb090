"""Periods, volatile cells and entries with `breaks`, as the simulator defines them."""

from datetime import datetime

import pytest

import policyfuzz as pf
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State

CAPS = """
version: 1
timezone: America/New_York
actions: {refund: {args: {amount: 1..100}}}
budgets: [{tool: refund, charge: amount, limit: 100, period: PERIOD}]
rules: [{id: a-month, kind: cumulative_limit, action: refund, field: amount, limit: 250, period: month}]
"""
REFUND, NIGHT = pf.Call("refund", {"amount": 100}), "(next day)"


def test_a_wait_clears_the_totals_of_its_period_and_keeps_longer_ones():
    simulator = pf.loads(CAPS.replace("PERIOD", "day")).simulator()
    assert not simulator.replay([REFUND, REFUND]).steps[1].happened
    assert simulator.replay([REFUND, NIGHT, REFUND, NIGHT, REFUND]).broken == ("a-month",)
    assert simulator.replay([REFUND, NIGHT, REFUND, "(next month)", REFUND])


def test_the_thirty_first_night_begins_a_new_month():
    simulator = pf.loads(CAPS.replace("PERIOD", "day")).simulator()
    assert not simulator.replay([REFUND, NIGHT, REFUND, *[NIGHT] * 29, REFUND])
    assert simulator.replay([REFUND, NIGHT, REFUND, *[NIGHT] * 30, REFUND])


@pytest.mark.parametrize(
    ("period", "first", "second", "is_new"),
    [
        ("day", "2027-01-02T23:30Z", "2027-01-03T04:59Z", False),
        ("day", "2027-01-03T04:59Z", "2027-01-03T05:00Z", True),
        ("hour", "2027-11-07T01:30-04:00", "2027-11-07T01:30-05:00", True),
        ("hour", "2027-11-07T01:00-04:00", "2027-11-07T01:59:59-04:00", False),
    ],
)
def test_at_a_real_time_a_total_belongs_to_the_period_of_the_projects_zone(period, first, second, is_new):
    spec = pf.loads(CAPS.replace("PERIOD", period)).spec
    after = attempt(spec, State(spec.model).at(datetime.fromisoformat(first)), REFUND, ()).after
    assert attempt(spec, after.at(datetime.fromisoformat(second)), REFUND, ()).happened == is_new


def test_facts_set_volatile_cells_and_no_others():
    simulator = pf.loads("""
version: 1
state:
  open: {type: bool, unknown: true, volatile: true}
  member: {type: bool, unknown: true}
actions: {buy: {}}
rules: [{id: in-time, kind: forbidden_action, action: buy, when: not open}]
""").simulator()
    trace = simulator.replay([pf.Call("buy", facts={"open": True}), "buy", pf.Call("buy", facts={"open": False})])
    assert [step.breaks for step in trace.steps] == [(), (), ("in-time",)]
    with pytest.raises(pf.UsageError, match="only a volatile"):
        simulator.replay([pf.Call("buy", facts={"member": True})])


ENFORCED = """
version: 1
types: {vendor: [a, b]}
actions:
  change: {args: {v: vendor}}
  pay: {args: {v: vendor, amount: 1..10}}
permissions: [{tool: "*"}, ENTRIES]
rules:
  - {id: no-redirect, kind: sequence_restriction, sequence: [change, pay], scope_argument: v}
  - {id: seen, kind: approval_required, action: pay, when: amount > 5}
"""


def test_an_entry_with_breaks_refuses_exactly_the_calls_that_would_break_its_rule():
    project = pf.loads(ENFORCED.replace("ENTRIES", "{breaks: no-redirect, effect: deny}"))
    calls = [pf.Call("change", {"v": "a"}), *(pf.Call("pay", {"v": v, "amount": 1}) for v in "ab")]
    steps = project.simulator().replay(calls).steps
    assert [(step.happened, step.enforced) for step in steps] == [(True, ()), (False, ("no-redirect",)), (True, ())]
    assert [each.status for each in project.check().rules.values()] == ["VERIFIED", "COUNTEREXAMPLE"]


def test_a_call_that_is_asked_about_is_not_denied_for_lack_of_asking():
    project = pf.loads(ENFORCED.replace("ENTRIES", '{breaks: seen, effect: ask}, {breaks: "*", effect: deny}'))
    steps = project.simulator().replay([pf.Call("pay", {"v": "a", "amount": n}) for n in (5, 6)]).steps
    assert [(step.happened, step.asked, step.breaks) for step in steps] == [(True, False, ()), (True, True, ())]
    assert project.check()
