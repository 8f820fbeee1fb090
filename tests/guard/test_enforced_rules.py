"""A rule that an entry enforces is kept like a budget, and the project's messages reach the agent."""

import pytest
import yaml
from support.guarded_calls import begin, end, run

import policyfuzz as pf

DESK = """
version: 1
conversations: any
types: {order: any}
state:
  shipped: {type: bool, per: order, scope: shared}
  frozen: {type: bool, per: order, unknown: true, scope: shared}
actions:
  approve: {args: {o: order}, succeeds_when: {is: true}}
  revoke: {succeeds_when: {is: true}}
  pay: {args: {o: order, amount: 1..100}, succeeds_when: {is: true}}
  tip: {args: {amount: 1..100}, succeeds_when: {is: true}}
  ship: {args: {o: order}, effects: ["shipped[o] = true"], succeeds_when: returns}
  wipe: {args: {o: order, hard: bool}}
permissions:
  - {tool: "*"}
  - {id: enforce, breaks: "*", effect: deny}
rules:
  - {id: approved, kind: approval_required, action: pay, approved_by: approve, revoked_by: revoke, match: o,
     independent: false}
  - {id: tips, kind: cumulative_limit, action: tip, field: amount, limit: 100, period: month}
  - {id: stock, kind: forbidden_action, action: ship, when: "sum(1 for x in order if shipped[x]) >= 130"}
  - {id: thawed, kind: forbidden_action, action: wipe, when: "frozen[o]"}
  - {id: soft, kind: forbidden_action, action: wipe, when: hard, message: "Only a soft wipe is allowed."}
"""


def load(text=DESK):
    return pf.Project.from_dict(yaml.safe_load(text))


@pytest.fixture
def guards(new_store):
    return pf.Guards(load(), new_store(), wait=0)


def test_an_approval_cannot_be_spent_by_two_overlapping_calls(guards):
    run(guards, "approve", o="a")
    first = begin(guards, "pay", o="a", amount=1)
    assert "still running" in run(guards, "pay", o="a", amount=1)
    assert "still running" in run(guards, "revoke")
    end(first, False)
    assert run(guards, "pay", o="a", amount=1) == ""
    assert "denies" in run(guards, "pay", o="a", amount=1)


def test_calls_overlap_within_an_enforced_limit_and_wait_beyond_it(guards):
    first = begin(guards, "tip", amount=60)
    assert run(guards, "tip", amount=40) == ""
    assert "still running" in run(guards, "tip", amount=1)
    end(first, False)
    assert run(guards, "tip", amount=60) == ""
    assert "a limit for the month" in run(guards, "tip", amount=1)


def test_neither_outcome_gives_no_approval_and_spends_one(guards):
    run(guards, "approve", TimeoutError(), o="a")
    assert run(guards, "pay", o="a", amount=1) != ""
    run(guards, "approve", o="a")
    assert run(guards, "pay", TimeoutError(), o="a", amount=1) == ""
    assert run(guards, "pay", o="a", amount=1) != ""


def test_an_admitted_call_counts_before_it_is_finished_and_when_it_is_saved():
    guard = load().guard()
    guard.finished(guard.admit("approve", {"o": "a"}), True)
    paying = guard.admit("pay", {"o": "a", "amount": 1})
    assert paying and guard.admit("tip", {"amount": 100})
    for each in (guard, load().guard(guard.dumps())):
        assert not each.admit("pay", {"o": "a", "amount": 1}) and not each.admit("tip", {"amount": 1})
    assert not guard.admit("revoke")
    guard.finished(paying, False)
    assert guard.admit("pay", {"o": "a", "amount": 1})


def test_a_breach_that_is_only_assumed_grants_nothing():
    text = DESK.replace('{tool: "*"}', "{tool: tip, when: amount <= 60}").replace("effect: deny", "effect: ask")
    for result, decision in ((True, "REQUIRE_APPROVAL"), (TimeoutError(), "INCONCLUSIVE"), (False, "DENY")):
        guard = load(text).guard()
        guard.finished(guard.admit("tip", {"amount": 60}), result)
        assert load(text).guard(guard.dumps()).admit("tip", {"amount": 70}).decision == decision


def test_an_enforced_rule_loops_over_any_number_of_ids():
    guard = load().guard()
    assert sum(bool(guard.admit("ship", {"o": f"o{number}"})) for number in range(132)) == 130


def test_an_enforced_rule_looks_at_every_conversation():
    guard = pf.Guards(
        load("""
        version: 1
        conversations: any
        state: {inside: {type: bool, scope: conversation}, locked: {type: bool, scope: shared}}
        actions:
          hello: {}
          enter: {effects: [inside = true], succeeds_when: returns}
          lock: {effects: [locked = true], succeeds_when: returns}
        permissions: [{tool: "*"}, {breaks: trapped, effect: deny}]
        rules: [{id: trapped, kind: forbidden_state, when: inside and locked}]
        """),
        ":memory:",
    )
    assert not any(run(guard, "hello", chat=f"chat {number}") for number in range(20))
    assert run(guard, "enter", chat="last") == ""
    assert "denies" in run(guard, "lock")


def test_a_history_survives_an_edit_or_the_edit_is_refused(new_store):
    reporting = pf.Guards(load(DESK.replace('breaks: "*"', "breaks: approved")), store := new_store())
    run(reporting, "tip", amount=60)
    assert run(pf.Guards(load(), store), "tip", amount=41) != ""
    assert run(pf.Guards(load(DESK.replace("limit: 100", "limit: 70")), store), "tip", amount=11) != ""
    for edit in (("id: tips", "id: gifts"), ("field: amount, ", ""), ("month", "day")):
        with pytest.raises(pf.UsageError, match="the rule 'tips'"):
            pf.Guards(load(DESK.replace(*edit)), store)


def test_guards_need_a_store_and_the_outcome_of_an_approval():
    with pytest.raises(pf.UsageError, match="say where those are kept"):
        pf.Guards(load())
    with pytest.raises(pf.UsageError, match="'approve', which lets calls pass approved"):
        pf.Guards(load(DESK.replace("{o: order}, succeeds_when: {is: true}}", "{o: order}}")), ":memory:")


def test_a_sure_breach_is_told_although_another_rule_lacks_a_cell(guards):
    assert run(guards, "wipe", o="a", hard=True) == "This call was not made: Only a soft wipe is allowed."
    assert "does not know" in run(guards, "wipe", o="a", hard=False)


def test_a_rule_needs_no_cell_in_a_call_that_its_entry_does_not_cover():
    guard = load(DESK.replace('breaks: "*"', "breaks: thawed, tool: wipe, when: hard")).guard()
    assert guard.admit("wipe", {"o": "a", "hard": False})
    assert guard.admit("wipe", {"o": "a", "hard": True}).decision == "INCONCLUSIVE"


def test_the_message_of_an_entry_goes_before_that_of_its_rule_and_a_budget_has_its_own():
    text = DESK.replace("id: enforce,", "id: enforce, message: Ask the desk,")
    guards = pf.Guards(load(text + "budgets: [{tool: tip, charge: amount, limit: 5, message: No more}]"), ":memory:")
    assert run(guards, "wipe", o="a", hard=True) == "This call was not made: Ask the desk."
    assert run(guards, "tip", amount=6) == "This call was not made: No more."
