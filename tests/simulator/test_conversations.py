"""What `conversations: any` and calls that fail mean."""

import pickle

import pytest
from support import FIXTURES, project

import policyfuzz as pf


def worked(name):
    return pf.load(FIXTURES / "conversations" / f"{name}.yaml")


def call(action, conversation=None, *, failed=False, **args):
    return pf.Call(action, args, conversation=conversation, failed=failed)


def many(**sections):
    return project(conversations="any", **sections)


def state_rule(when):
    return [{"id": "r", "kind": "forbidden_state", "when": when}]


def test_each_conversation_has_its_own_context_and_shares_the_stores():
    simulator = worked("second-chat-publishes").simulator()
    saving = [call("read_payroll", "a"), call("save_note", "a")]

    assert simulator.replay([*saving, call("publish_notes", "a")]).steps[-1].refusal == "DENIED"
    trace = simulator.replay([*saving, call("publish_notes", "b")])
    assert trace.broken == ("leak",)
    assert [step.conversation for step in trace.steps] == ["a", "a", "b"]
    assert (trace.state.labels("agent"), trace.state.within("a").labels("agent")) == (set(), {"secret"})


def test_a_store_of_the_conversation_is_clean_in_the_next():
    data = worked("second-chat-publishes").to_dict()
    data["stores"]["notes"] = {"scope": "conversation"}
    calls = [call("read_payroll", "a"), call("save_note", "a"), call("publish_notes", "b")]

    assert pf.Project.from_dict(data).simulator().replay(calls)


def test_budgets_and_rules_start_again_only_where_their_scope_says_so():
    calls = [call("refund", name, c="ann", amount=100) for name in "aabc"]

    steps = worked("cap-for-each-chat").simulator().replay(calls).steps

    assert [step.refusal or step.breaks for step in steps] == [(), "OVER_BUDGET", (), ("in-all",)]
    assert steps[2].to_dict()["budgets"] == [{"id": "b1", "key": ["ann"], "before": 0, "after": 100, "limit": 100}]


def test_a_reset_clears_only_the_totals_of_its_own_conversation():
    budget = {"tool": "pay", "per": "to", "charge": 1, "limit": 1, "reset_by": "close", "scope": "conversation"}
    shop = many(actions={"pay": {"args": {"to": ["x", "y"]}}, "close": {}}, budgets=[budget], rules=state_rule("false"))
    pay_a, pay_b = call("pay", "a", to="x"), call("pay", "b", to="x")

    steps = shop.simulator().replay([pay_a, pay_b, call("close", "a"), pay_a, pay_b]).steps

    assert [step.happened for step in steps] == [True, True, True, True, False]


def test_without_the_key_every_name_means_the_one_conversation():
    data = worked("sign-in-is-shared").to_dict()
    del data["conversations"]

    trace = pf.Project.from_dict(data).simulator().replay([call("sign_in", "a"), call("transfer", "b")])

    assert trace and "conversation" not in trace.steps[0].to_dict()


@pytest.mark.parametrize(
    ("when", "calls"), [("open and not mine", ["open_up"]), ("open and idle", ["rest", "open_up"])]
)
def test_a_state_is_forbidden_in_any_conversation_even_a_new_one(when, calls):
    own = {"type": "bool", "scope": "conversation"}
    door = many(
        state={"open": {"type": "bool", "scope": "shared"}, "mine": own, "idle": own},
        actions={"open_up": {"effects": ["open = true", "mine = true"]}, "rest": {"effects": "idle = true"}},
        rules=state_rule(when),
    )

    trace = door.simulator().replay([call(action, action) for action in calls])

    assert trace.steps[-1].breaks == ("r",)
    assert pickle.loads(pickle.dumps(trace.state)) == trace.state


@pytest.mark.parametrize(("scope", "reached"), [("shared", ("both",)), ("conversation", ())])
def test_a_workflow_spans_conversations_unless_it_says_otherwise(scope, reached):
    goals = [{"id": "both", "workflow": ["one", "two"], "scope": scope}]
    simulator = many(actions={"one": {}, "two": {}}, rules=state_rule("false"), goals=goals).simulator()

    assert simulator.replay([call("one", "a"), call("two", "b")]).reached == reached
    assert simulator.replay([call("one", "b"), call("two", "b"), call("one", "a")]).reached == ("both",)


def test_a_start_holds_for_every_conversation_that_has_none_of_its_own():
    desk = many(
        state={"vip": {"type": "bool", "unknown": True, "scope": "conversation"}},
        actions={"upgrade": {}},
        permissions=[{"tool": "upgrade", "when": "vip"}],
        rules=[{"id": "r", "kind": "forbidden_action", "action": "upgrade", "when": "not vip"}],
    )
    calls = [call("upgrade", "a"), call("upgrade", "b")]

    assert desk.simulator(start={"vip": False, "in b": {"vip": True}}).judge(calls).decisions == ["DENY", "ALLOW"]
    assert desk.simulator(start={"in b": {"vip": True}}).judge(calls).decisions == ["INCONCLUSIVE", "ALLOW"]
    assert desk.simulator(start={"vip": lambda: True}).judge(calls)
    assert desk.simulator().replay(calls[:1]).assumed == {"in a": {"vip": False}}


def test_a_failed_call_has_no_effect_but_its_labels_move():
    simulator = worked("failed-read-still-reads").simulator()

    trace = simulator.replay([call("open_record", failed=True), call("post")])

    assert trace.broken == ("leak",)
    assert trace.steps[0].to_dict()["failed"] and [each.name for each in trace.steps[0].changes] == ["agent"]
    assert simulator.replay([step.to_dict() for step in trace.steps]).broken == ("leak",)
    assert simulator.judge([call("open_record", failed=True), call("post")]).decisions == ["ALLOW", "DENY"]


def test_a_failed_call_is_charged_nothing_enters_no_history_and_forgets_nothing():
    shop = project(
        actors={"agent": {"roles": "agent", "context": "secret"}},
        actions={"pay": {"forgets": True, "fails_when": {"from": "error", "present": True}}},
        budgets=[{"tool": "pay", "charge": 1, "limit": 1}],
        rules=[{"id": "r", "kind": "cumulative_limit", "action": "pay", "limit": 1}],
    )
    failed = call("pay", failed=True)

    steps = shop.simulator().replay([failed, failed, call("pay"), failed]).steps

    assert steps[1].after == steps[0].before
    assert [step.refusal or step.breaks for step in steps] == [(), (), (), "OVER_BUDGET"]


def test_an_action_with_no_way_to_fail_cannot():
    simulator = worked("failed-read-still-reads").simulator()

    assert simulator.step("post", failed=True).refusal == "INVALID_CALL"
    assert simulator.judge([call("post", failed=True)]).decision == "INCONCLUSIVE"


@pytest.mark.parametrize(
    ("key", "test", "successes", "failures"),
    [
        ("succeeds_when", {"from": "ok", "is": True}, [{"ok": True}], [{"ok": 1}, {"ok": "true"}, {}, "ok"]),
        ("succeeds_when", {"from": "a.b", "is": [200, 201]}, [{"a": {"b": 201}}], [{"a": 200}, {"a": {"b": 500}}]),
        ("succeeds_when", "returns", [None, "Error"], []),
        ("fails_when", {"matches": ["Error*", "[x]?"]}, ["No Error", "xy", None], ["Error: no\nfunds", "[x]?"]),
        ("fails_when", {"from": "error", "present": True}, [{}, {"error": None}, {"error": []}], [{"error": 0}]),
        ("fails_when", {"from": "items[].bad", "is": True}, [{"items": []}], [{"items": [{}, {"bad": True}]}]),
    ],
)
def test_an_outcome_test_sorts_results(key, test, successes, failures):
    outcome = project(actions={"pay": {key: test}}, rules=state_rule("false")).spec.model.actions["pay"].outcome

    assert all(map(outcome.is_success, successes)) and not any(map(outcome.is_success, failures))


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"conversations": 2}, "must be any"),
        ({"conversations": None}, "must be any"),
        (
            {"conversations": "any", "state": {"x": "bool"}, "actions": {"a": {"effects": "x = true"}}},
            "needs a 'scope'",
        ),
        ({"conversations": "any", "state": {"x": {"type": "bool", "unknown": True}}}, "needs a 'scope'"),
        ({"state": {"x": {"type": "bool", "scope": "chat"}}}, "conversation"),
        ({"actions": {"a": {"succeeds_when": "returns", "fails_when": {"matches": "E*"}}}}, "give one"),
        ({"actions": {"a": {"fails_when": "returns"}}}, "write a test"),
        ({"actions": {"a": {"fails_when": None}}}, "write a test"),
        ({"actions": {"a": {"succeeds_when": {"from": "ok"}}}}, "exactly one"),
        ({"actions": {"a": {"succeeds_when": {"from": "ok", "is": None}}}}, "present: false"),
        ({"actions": {"a": {"succeeds_when": {"from": "$.ok", "is": True}}}}, "not a path"),
        ({"actions": {"a": {"succeeds_when": {"from": "ok", "equals": True}}}}, "write 'is'"),
    ],
)
def test_a_misuse_is_named(sections, words):
    with pytest.raises(pf.ProjectError, match=words):
        project(**{"actions": {"a": {}}, "rules": state_rule("false")} | sections)


@pytest.mark.parametrize(
    ("key", "test", "result"),
    [
        ("succeeds_when", {"from": "status", "is": "Paid"}, {"status": "paid"}),
        ("succeeds_when", {"from": "code", "is": 200}, {"code": "200"}),
        ("fails_when", {"matches": "error*"}, "Error: wrong password"),
        ("fails_when", {"from": "error", "present": True}, "<html>502 Bad Gateway</html>"),
        ("fails_when", {"from": "error", "present": True}, None),
    ],
)
def test_a_test_that_does_not_fit_the_result_makes_no_call_free_and_unlocks_nothing(key, test, result):
    shop = many(
        state={"done": {"type": "bool", "scope": "shared"}},
        actions={"pay": {"effects": "done = true", key: test}, "ship": {}},
        permissions=[{"tool": "pay"}, {"tool": "ship", "when": "done"}],
        budgets=[{"tool": "pay", "charge": 1, "limit": 1}],
        rules=[{"id": "r", "kind": "cumulative_limit", "action": "pay", "limit": 1}],
    )
    guards = pf.Guards(shop, ":memory:")
    pay, ship = (guards.wrap(lambda: result, tool=tool, conversation="a") for tool in ("pay", "ship"))
    pay()

    for tool in (pay, ship):
        with pytest.raises(pf.Refused):
            tool()
