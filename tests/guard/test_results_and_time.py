"""Cells that results reveal, periods, ages and volatile cells, under real workers."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml
from support.guarded_calls import begin, end, run

import policyfuzz as pf

BOOKINGS = """
version: 1
conversations: any
timezone: America/New_York
types: {booking: any}
state:
  cabin: {type: [basic, full], per: booking, unknown: true, scope: shared}
  insured: {type: bool, per: booking, unknown: true, scope: shared}
  hours: {type: 0..100000, per: booking, unknown: true, volatile: true, scope: shared}
actions:
  look:
    args: {id: booking}
    fails_when: {from: error, is: true}
    returns: {"cabin[id]": cabin, "hours[id]": {from: made, age: hours}}
  insurance: {args: {id: booking}, returns: {"insured[id]": insured}}
  downgrade: {args: {id: booking}, effects: ["cabin[id] = 'basic'"], succeeds_when: {is: true}}
  lower: {args: {id: booking}, effects: ["cabin[id] = 'basic'"], succeeds_when: returns}
  change: {args: {id: booking}}
  cancel: {args: {id: booking}}
  undo: {args: {id: booking}}
  claim: {args: {delay: {type: 0..1000, from: since, age: hours}}}
permissions:
  - {tool: [look, insurance, downgrade, lower, cancel]}
  - {tool: change, when: "cabin[id] == 'full' or insured[id]"}
  - {tool: undo, when: "hours[id] <= 24"}
  - {tool: undo, when: "insured[id]"}
  - {tool: cancel, when: "cabin[id] == 'basic' and not insured[id]", effect: deny}
  - {tool: claim, when: "delay <= 2"}
"""
PAYMENTS = """
version: 1
conversations: any
timezone: America/New_York
actions: {pay: {args: {amount: 1..100}, cost: amount, succeeds_when: {is: true}}}
budgets: [{id: daily, limit: 100, period: day}]
"""
FULL = {"error": False, "cabin": "full", "made": "2027-01-01T12:00:00"}
BASIC = FULL | {"cabin": "basic"}


class Clock:
    def __init__(self):
        self.time = datetime(2027, 1, 2, 4, 59, tzinfo=UTC)  # a minute before midnight in New York

    def __call__(self):
        return self.time

    def move(self, **length):
        self.time += timedelta(**length)


def load(text):
    document = yaml.safe_load(text)
    rule = {"id": "any", "kind": "forbidden_action", "action": list(document["actions"])[-1]}
    return pf.Project.from_dict({"rules": [rule]} | document)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def guards(new_store, clock):
    return pf.Guards(load(BOOKINGS), new_store(), now=clock)


def test_a_call_is_refused_until_the_tool_that_it_names_has_revealed_the_cell(guards):
    assert "call look first" in run(guards, "change", id="b1")
    run(guards, "look", FULL, id="b1")
    assert run(guards, "change", chat="another", id="b1") == ""
    assert "call look first" in run(guards, "change", id="b2")


def test_only_a_cell_that_could_change_the_decision_is_needed(guards):
    run(guards, "look", FULL, id="full")
    run(guards, "look", BASIC, id="basic")
    assert [run(guards, tool, id="full") for tool in ("change", "cancel", "undo")] == ["", "", ""]
    assert "call insurance first" in run(guards, "cancel", id="basic")


def test_a_failure_reveals_nothing_and_an_unreadable_value_makes_the_cell_unknown(guards):
    run(guards, "look", FULL, id="b")
    run(guards, "look", BASIC | {"error": True}, id="b")
    assert run(guards, "change", id="b") == ""
    run(guards, "look", FULL | {"cabin": "cargo"}, id="b")
    assert "call look first" in run(guards, "change", id="b")


def test_a_result_settles_a_cell_that_was_left_unsure(guards):
    run(guards, "downgrade", TimeoutError(), id="b")
    assert "call look first" in run(guards, "change", id="b")
    run(guards, "look", FULL, id="b")
    assert run(guards, "change", id="b") == ""


def test_a_slow_read_does_not_undo_a_later_write(guards):
    slow = begin(guards, "look", id="b")
    run(guards, "downgrade", id="b")
    end(slow, FULL)
    with guards.open("chat") as guard:
        assert guard.state.cell("cabin", ("b",)) == "basic"


def test_overlapping_results_that_differ_leave_the_cell_unknown(guards):
    slow = begin(guards, "look", id="b")
    run(guards, "look", BASIC, id="b")
    end(slow, FULL)
    assert "call look first" in run(guards, "change", id="b")


@pytest.mark.parametrize("tool", ["downgrade", "lower"])
def test_a_read_beside_an_admitted_write_does_not_outlast_it(guards, tool):
    with guards.open("chat") as guard:
        write = guard.admit(tool, {"id": "b"})
        guard.finished(guard.admit("look", {"id": "b"}), FULL)
        guard.finished(write, True)
        assert not guard.admit("change", {"id": "b"})


def test_a_function_goes_before_a_result_and_a_result_before_a_table():
    for start, is_allowed in (({"b": "basic"}, True), (lambda _: "basic", False)):
        guard = load(BOOKINGS).guard(start={"cabin": start})
        guard.finished(guard.admit("look", {"id": "b"}), FULL)
        assert bool(guard.admit("change", {"id": "b"})) == is_allowed


def test_an_age_grows_and_is_saved_with_what_was_revealed(clock):
    guard = load(BOOKINGS).guard(now=clock)
    guard.finished(guard.admit("look", {"id": "b"}), FULL)
    guard = load(BOOKINGS).guard(guard.dumps(), now=clock)
    clock.move(hours=12, minutes=1)
    assert guard.admit("undo", {"id": "b"}) and guard.admit("change", {"id": "b"})
    clock.move(seconds=1)
    assert not guard.admit("undo", {"id": "b"})


def test_an_argument_has_its_age_in_the_projects_zone(guards):
    assert run(guards, "claim", since="2027-01-01T22:00:00") == ""
    assert run(guards, "claim", since="2027-01-01T22:00:00Z") != ""


def test_the_host_is_asked_for_a_volatile_cell_after_an_effect_and_after_an_approval():
    project = load("""
        version: 1
        state: {price: {type: 0..9, unknown: true, volatile: true}}
        actions: {set: {effects: [price = 1], succeeds_when: returns}, buy: {}}
        permissions: [{tool: set}, {tool: buy, when: price < 5, effect: ask}]
    """)
    prices = iter([2, 7])
    guard = project.guard(start={"price": lambda: next(prices)})
    assert guard.admit("set")
    assert guard.admit("buy").decision == "REQUIRE_APPROVAL"
    assert guard.admit("buy", approved=True).decision == "DENY"


def test_a_period_is_spent_once_whatever_the_clocks_do(new_store, clock):
    guards = pf.Guards(load(PAYMENTS), new_store(), now=clock)
    for minutes in (0, 1):
        clock.move(minutes=minutes)
        assert run(guards, "pay", amount=100) == ""
        assert "a budget for the day" in run(guards, "pay", amount=1)
    clock.move(minutes=-1)
    assert run(guards, "pay", amount=1) != ""


def test_a_failure_after_midnight_gives_back_to_the_day_before(new_store, clock):
    guards = pf.Guards(load(PAYMENTS), new_store(), now=clock)
    late = begin(guards, "pay", amount=100)
    clock.move(minutes=1)
    assert run(guards, "pay", amount=100) == ""
    end(late, False)
    assert run(guards, "pay", amount=1) != ""
    clock.move(minutes=-1)
    assert run(guards, "pay", amount=100) == ""


@pytest.mark.parametrize("scope", ["shared", "conversation"])
def test_expiry_deletes_old_periods_and_a_late_clock_cannot_spend_them(new_store, clock, scope):
    guards = pf.Guards(load(PAYMENTS.replace("period:", f"scope: {scope}, period:")), new_store(), now=clock)
    run(guards, "pay", amount=100)
    clock.move(days=3)
    run(guards, "pay", amount=60)
    guards.expire(timedelta(days=1))
    with guards.open("chat") as guard:
        assert [value for slot, value in guard.state.slots.items() if slot[0] == "spent"] == [60]
    clock.move(days=-3)
    assert run(guards, "pay", amount=1) != ""


@pytest.mark.parametrize("edit", [("period: day", "period: hour"), (", period: day", ""), ("New_York", "Chicago")])
def test_an_edit_of_the_calendar_hands_out_no_fresh_total(new_store, edit):
    run(pf.Guards(load(PAYMENTS), store := new_store()), "pay", amount=100)
    with pytest.raises(pf.UsageError, match=r"(period|timezone) was"):
        pf.Guards(load(PAYMENTS.replace(*edit)), store)


def test_a_saved_guard_keeps_the_totals_of_its_periods(clock):
    guard = load(PAYMENTS).guard(now=clock)
    guard.admit("pay", {"amount": 100})
    guard = load(PAYMENTS).guard(guard.dumps(), now=clock)
    assert not guard.admit("pay", {"amount": 1})
    clock.move(minutes=1)
    assert guard.admit("pay", {"amount": 100})
