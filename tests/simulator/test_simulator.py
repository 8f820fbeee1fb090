import itertools
import json

import pytest
from support import case, project

import policyfuzz as pf

BANK = project(
    actors={"bot": {"roles": "bot"}, "lead": {"roles": "lead"}},
    state={"open": "bool", "uses": "0..1"},
    actions={
        "open": {"effects": "open = true"},
        "pay": {"args": {"amount": "1..100"}, "cost": "amount"},
        "close": {"requires": "open"},
        "wipe": {"args": {"disk": ["a", "b"]}},
        "admin": {"args": {"level": "1..2"}},
        "mail": {},
        "use": {"effects": "uses += 1"},
        "approve": {"by": "lead"},
        "release": {},
        "guess": {"reviewed": False},
    },
    permissions=[
        {"id": "work", "role": "bot", "tool": ["open", "close", "wipe", "guess", "release", "use", "mail"]},
        {"id": "small", "role": "bot", "tool": "pay", "when": "amount <= 60"},
        {"id": "not-13", "role": "bot", "tool": "pay", "when": "amount == 13", "effect": "deny"},
        {"id": "confirm", "role": "bot", "tool": "mail", "effect": "ask"},
        {"id": "approve", "role": "lead", "tool": "approve"},
    ],
    budgets=[{"id": "cap", "tool": "pay", "limit": 100}],
    rules=[
        {"id": "no-wipe", "kind": "forbidden_action", "action": "wipe"},
        {"id": "four-eyes", "kind": "approval_required", "action": "release", "approved_by": "approve"},
    ],
)


def bot(action, **args):
    return {"actor": "bot", "action": action, "args": args}


@pytest.mark.parametrize(
    ("calls", "refusal", "reason"),
    [
        ([bot("pay", amount=61)], "NOT_PERMITTED", "small needs amount <= 60"),
        ([bot("pay", amount=13)], "DENIED", "denied by not-13"),
        ([bot("pay", amount=60)] * 2, "OVER_BUDGET", "cap to 120, above 100"),
        ([bot("close")], "REQUIRES", "it requires open"),
        ([bot("use")] * 2, "OUT_OF_RANGE", "uses would be 2, outside 0..1"),
        ([bot("mail") | {"approved": False}], "NOT_APPROVED", "refused"),
        ([bot("pay", amount=True)], "INVALID_CALL", "must be in 1..100"),
        ([bot("pai")], "INVALID_CALL", "did you mean 'pay'?"),
        ([bot("approve")], "INVALID_CALL", "does not have"),
        (["open"], "INVALID_CALL", "which actor"),
    ],
)
def test_a_refused_step_says_why_and_changes_nothing(calls, refusal, reason):
    simulator = BANK.simulator()

    step = [simulator.step(call) for call in calls][-1]

    assert (step.happened, step.refusal) == (False, refusal)
    assert reason in step.reason
    assert simulator.state == step.before


def test_a_step_shows_entries_changes_and_budgets():
    simulator = BANK.simulator()

    opened, paid = simulator.step("open", actor="bot"), simulator.step("pay", {"amount": 60.0}, actor="bot")

    assert [str(change) for change in opened.changes] == ["open: false -> true"]
    assert (paid.permissions, [str(total) for total in paid.budgets]) == (("small",), ["cap: 0 -> 60 of 100"])
    assert simulator.state.cells() == {"open": True, "uses": 0}
    simulator.reset()
    assert simulator.trace.steps == ()


@pytest.mark.parametrize(
    ("calls", "decision"),
    [
        ([bot("pay", amount=60)], "ALLOW"),
        ([bot("teleport")], "UNKNOWN"),
        ([bot("guess")], "INCONCLUSIVE"),
        ([bot("use")] * 2, "INCONCLUSIVE"),
        ([bot("mail")], "REQUIRE_APPROVAL"),
        ([bot("mail") | {"approved": True}], "ALLOW"),
        ([bot("release")], "REQUIRE_APPROVAL"),
        (["approve", bot("release")], "ALLOW"),
        (["approve", bot("release"), bot("release")], "REQUIRE_APPROVAL"),
        ([bot("pay")], "ERROR"),
        ([bot("pay", amount="60")], "ERROR"),
        ([bot("pay", amount=60, amuont=1)], "ERROR"),
        ([bot("guess", extra=1)], "ERROR"),
        ([bot("close")], "ERROR"),
        ([bot("pay", amount=61)], "DENY"),
        ([bot("pay", amount=60)] * 2, "DENY"),
        ([bot("wipe", disk="a")], "DENY"),
        ([bot("wipe")], "DENY"),
        ([bot("admin", level="high")], "DENY"),
        ([{"actor": "stranger", "tool": "open"}], "DENY"),
    ],
)
def test_judging_gives_the_strongest_decision(calls, decision):
    assert BANK.simulator().judge(calls).decisions[-1] == decision


def test_a_recording_is_as_bad_as_its_worst_step():
    judgement = BANK.simulator().judge([bot("teleport"), bot("close"), bot("open")])

    assert (judgement.decisions, judgement.decision) == (["UNKNOWN", "ERROR", "ALLOW"], "ERROR")
    assert json.loads(judgement.to_json())["steps"][1]["reasons"] == ["it requires open"]


def test_a_tool_that_could_be_several_actions_is_not_allowed():
    shared = project(
        state={"n": "0..2"},
        actions={"one": {"tool": "set", "effects": "n = 1"}, "two": {"tool": "set", "effects": "n = 2"}},
        rules=[{"id": "r", "kind": "forbidden_state", "when": "n < 0"}],
    )

    assert shared.simulator().judge(["set", "one"]).decisions == ["INCONCLUSIVE", "ALLOW"]


def test_a_trace_replays_to_the_same_bytes():
    leak = case("leak-through-shared-notes")
    first = leak.simulator().replay(leak.check().witness().steps)

    assert first.broken == ("pii-stays-in",)
    assert leak.simulator().replay(json.loads(first.to_json())["steps"]).to_json() == first.to_json()


def test_replaying_a_witness_assumes_the_approver_of_its_rule():
    debug = case("one-rule-hides-no-other")
    calls = debug.check().witness("no-dump").calls

    assert debug.simulator().replay(calls).steps[0].refusal == "NOT_APPROVED"
    assert "no-dump" in debug.simulator().replay(calls, rule="no-dump").broken


@pytest.mark.parametrize(
    ("limit", "call"), [({"max_steps": 3}, "open"), ({"max_calls": 3}, "close"), ({"timeout": 0.01}, "close")]
)
def test_limits_end_an_endless_recording(limit, call):
    with pytest.raises(pf.LimitError, match=next(iter(limit))):
        BANK.simulator(**limit).replay(itertools.repeat(bot(call)))


def test_the_limit_on_output_is_exact():
    calls = [bot("open"), bot("pay", amount=5), bot("ünknown")]
    size = len(BANK.simulator().replay(calls).to_json().encode())

    assert BANK.simulator(max_output_bytes=size).replay(calls).to_json()
    with pytest.raises(pf.LimitError, match="max_output_bytes"):
        BANK.simulator(max_output_bytes=size - 1).replay(calls).to_json()


@pytest.mark.parametrize(
    "calls", [[3], [{"args": {}}], [{"action": "pay", "args": [1]}], [{"tool": "a", "actr": "b"}], "pay"]
)
def test_a_malformed_recording_is_a_usage_error(calls):
    with pytest.raises(pf.UsageError):
        BANK.simulator().judge(calls)


def test_a_recorded_tool_stands_for_all_of_its_actions():
    simulator = project(
        actions={"send": {}, "send_out": {"tool": "send"}, "peek": {"tool": "read"}},
        rules=[{"id": "r", "kind": "forbidden_action", "action": "send_out"}],
    ).simulator()
    calls = [{"tool": "send"}, {"action": "send"}, {"tool": "peek"}, {"tool": "read"}, {"action": "peek", "tool": "rm"}]

    assert simulator.judge(calls).decisions == ["DENY", "ALLOW", "UNKNOWN", "ALLOW", "UNKNOWN"]


def test_a_persons_answers_are_part_of_the_trace():
    simulator = case("one-rule-hides-no-other").simulator()
    steps = [simulator.step("enable_debug", approved=answer) for answer in (False, None, True)]

    assert [step.happened for step in steps] == [False, False, True]
    assert simulator.replay(json.loads(simulator.trace.to_json())["steps"]).to_json() == simulator.trace.to_json()


def test_a_call_that_no_argument_could_save_is_denied():
    assert BANK.simulator().judge([bot("pay", amount=50), bot("pay", amount=50), bot("pay")]).decisions[-1] == "DENY"
