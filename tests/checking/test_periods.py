"""What a check says of everyday projects with periods, volatile cells and enforced rules."""

import pytest
from support import FIXTURES, project

import policyfuzz as pf

pytestmark = pytest.mark.slow

DAILY = 50_000


def refunds(limit, budgets, period="month", *, customers=False, scopes=None):
    """`scopes` are those of the budgets and of the rule, in a project with any number of conversations."""
    of_budget, of_rule = ({"scope": each} for each in scopes) if scopes else ({}, {})
    of_budget |= {"per": "c"} if customers else {}
    of_rule |= {"scope_argument": "c"} if customers else {}
    rule = {"id": "cap", "kind": "cumulative_limit", "action": "refund", "field": "amount", "limit": limit}
    return project(
        types={"customer": "any" if customers else ["one"]},
        actions={"refund": {"args": {"amount": f"1..{DAILY}", "c": "customer"}}},
        budgets=[
            {"tool": "refund", "charge": "amount", "limit": most, "period": each} | of_budget
            for each, most in budgets.items()
        ],
        rules=[rule | {"period": period} | of_rule],
        **({"conversations": "any"} if scopes else {}),
    )


@pytest.mark.parametrize(
    ("budgets", "period", "most", "length", "options"),
    [
        ({"day": DAILY}, "month", 31 * DAILY, 61, {}),
        ({"day": 100}, "month", 3100, 61, {"customers": True}),
        ({"day": DAILY}, "month", 31 * DAILY, 61, {"customers": True, "scopes": ("shared", "shared")}),
        ({"day": DAILY}, "month", 31 * DAILY, 61, {"scopes": ("conversation", "conversation")}),
        ({"hour": DAILY}, "day", 25 * DAILY, 49, {}),
        ({"hour": 100}, "month", 31 * 25 * 100, 1549, {}),
        ({"hour": DAILY // 5, "day": DAILY}, "month", 31 * DAILY, 309, {}),
    ],
)
def test_a_budget_proves_exactly_what_it_adds_up_to(budgets, period, most, length, options):
    witness = refunds(most - 1, budgets, period, **options).check().witness("cap")

    assert refunds(most, budgets, period, **options).check().rules["cap"].status == "VERIFIED"
    assert (len(witness), witness.shortest) == (length, True)


def test_a_new_conversation_does_at_once_what_one_would_have_to_wait_for():
    witness = refunds(10 * DAILY, {"day": DAILY}, scopes=("conversation", "shared")).check().witness("cap")

    assert [step.period for step in witness.steps] == [None] * 11


def test_time_passing_is_no_call():
    result = refunds(100, {"day": 0}).check()

    assert "NO_ENABLED_TRANSITIONS" in result.reasons
    assert result.never_enabled == ["refund"]


def test_a_witness_says_when_time_passed_and_is_judged_with_its_waits():
    made = pf.load(FIXTURES / "conversations/daily-cap.yaml")
    witness = made.check().witness("a-month")

    assert "a new day began at steps 2 and 4" in witness.explanation
    assert made.simulator().judge(witness.calls).decisions == ["ALLOW"] * 4 + ["DENY"]


@pytest.mark.parametrize("call", [{"tool": "(next day)"}, {"action": "(next day)", "tool": "(next day)"}])
def test_a_real_call_named_like_a_wait_passes_no_time(call):
    simulator, refund = refunds(10**6, {"day": 100}).simulator(), pf.Call("refund", {"amount": 100, "c": "one"})

    assert [step.happened for step in simulator.replay([refund, call, refund]).steps] == [True, False, False]
    assert simulator.judge([refund, call, refund]).decisions == ["ALLOW", "UNKNOWN", "DENY"]


def test_a_witness_shows_the_facts_that_each_step_met_and_is_judged_with_them():
    made = pf.load(FIXTURES / "conversations/window-closes.yaml")
    witness = made.check().witness("refunded-in-time")

    assert [step.facts for step in witness.steps] == [{"in_window": {"order_1": each}} for each in (True, False)]
    assert "in_window[order_1] had become false at step 2" in witness.explanation
    assert made.simulator(start=witness.start).judge(witness.calls).decisions == ["ALLOW", "DENY"]


def test_a_fact_that_breaks_a_rule_after_the_last_call_is_no_step_and_no_change_of_that_call():
    made = project(
        state={"recalled": {"type": "bool", "unknown": True, "volatile": True}, "shipped": {"type": "bool"}},
        actions={"ship": {"effects": "shipped = true"}},
        permissions=[{"tool": "ship", "when": "not recalled"}],
        rules=[{"id": "r", "kind": "forbidden_state", "when": "shipped and recalled"}],
    )

    result = made.check()

    (step,) = result.witness("r").steps
    assert (step.facts, step.facts_after) == ({"recalled": False}, {"recalled": True})
    assert [change.name for change in step.changes] == ["shipped"]
    assert "recalled became true after step 1" in result.witness("r").explanation
    assert [route.steps for route in result.routes] == [1]


def test_an_enforced_rule_that_no_few_values_decide_leaves_the_others_provable():
    made = project(
        types={"user": "any"},
        state={"admin": {"type": "bool", "per": "user"}},
        actions={"grant": {"args": {"u": "user"}, "effects": "admin[x] = true for x in user if x == u"}},
        permissions=[{"tool": "grant"}, {"breaks": "*", "effect": "deny"}],
        rules=[
            {"id": "few", "kind": "forbidden_state", "when": "sum(admin[x] for x in user) > 2"},
            {"id": "once", "kind": "forbidden_action", "action": "grant", "when": "admin[u]"},
        ],
    )

    assert made.check(effort=0.05).rules["once"].status == "VERIFIED"


@pytest.mark.parametrize("users", [["ann"], "any"])
def test_a_rule_that_is_enforced_by_refusing_does_not_rest_on_the_approver(users):
    made = project(
        types={"user": users},
        actions={"pay": {"args": {"u": "user"}}},
        permissions=[{"tool": "pay", "effect": "ask"}, {"breaks": "asked", "effect": "deny"}],
        rules=[{"id": "asked", "kind": "approval_required", "action": "pay"}],
    )

    rule = made.check().rules["asked"]

    assert (rule.status, list(rule.caveats)) == ("VERIFIED", [])
