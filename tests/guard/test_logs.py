"""A guard's log says what became of each call, so that it is enough to backtest from."""

import json

import pytest
from support.guarded_calls import begin, end, run

import policyfuzz as pf

SHOP = pf.loads("""
version: 1
conversations: any
types: {order: any}
state: {paid: {type: 0..100, per: order, unknown: true, scope: shared}}
actions:
  look: {args: {o: order}, returns: {"paid[o]": total}}
  refund: {args: {o: order, amount: 1..100}, cost: amount, succeeds_when: {is: true}}
permissions: [{tool: "*"}, {breaks: within, effect: deny}]
budgets: [{tool: refund, limit: 100, period: day}]
rules: [{id: within, kind: forbidden_action, action: refund, when: "amount > paid[o]"}]
""")


def serve(guards):
    run(guards, "look", {"total": 70, "note": "private words"}, o="a")
    for result, amount in ((False, 70), (TimeoutError(), 30), (True, 71), (True, 70), (True, 1)):
        run(guards, "refund", result, o="a", amount=amount)


def test_each_decision_is_recorded_once_and_each_outcome_follows():
    rulings, outcomes = [], []
    serve(pf.Guards(SHOP, ":memory:", on_ruling=rulings.append, on_outcome=outcomes.append))

    assert [each["decision"] for each in rulings] == ["ALLOW", "ALLOW", "ALLOW", "DENY", "ALLOW", "DENY"]
    assert [each["outcome"] for each in outcomes] == ["success", "failure", "neither", "success"]
    assert [each["ruling_id"] for each in outcomes] == [e["ruling_id"] for e in rulings if e["decision"] == "ALLOW"]
    assert outcomes[0]["facts"] == rulings[3]["facts"] == {"paid": {"a": 70}}
    assert "private" not in json.dumps([rulings, outcomes])


def test_a_log_that_fails_after_the_tool_has_run_does_not_take_its_result():
    guards = pf.Guards(SHOP, ":memory:", on_outcome=lambda _: 1 / 0)
    assert guards.wrap(lambda o: {"total": 1}, tool="look", conversation="chat")("a") == {"total": 1}


def test_a_watch_log_gets_the_outcomes_of_calls_that_end_in_any_order(tmp_path):
    guards = pf.Guards(SHOP, watch=tmp_path, start={"paid": {"a": 70}})
    first, second, third = (begin(guards, "refund", o="a", amount=amount) for amount in (1, 2, 3))
    end(second, True)
    end(first, False)

    [job] = tmp_path.iterdir()
    assert [json.loads(line)["outcome"] for line in job.read_text().splitlines()] == ["failure", "success", "neither"]
    end(third, True)
    assert list(SHOP.backtest(tmp_path).frame()["outcome"]) == ["failed", "succeeded", "succeeded"]
    assert SHOP.repair(jobs=tmp_path).project.check().verdict == "VERIFIED"


@pytest.mark.parametrize("has_outcomes", [True, False])
def test_a_backtest_of_the_log_gives_the_guards_decisions(tmp_path, has_outcomes):
    lines, log = [], tmp_path / "rulings.jsonl"
    serve(pf.Guards(SHOP, ":memory:", on_ruling=lines.append, on_outcome=lines.append if has_outcomes else None))
    log.write_text("".join(f"{json.dumps(each)}\n" for each in lines))

    frame = SHOP.backtest(log).frame()

    decided = [each["decision"] for each in lines if "outcome" not in each]
    if has_outcomes:
        assert list(frame["decision"]) == decided
    else:  # nothing shows that the first refund was given back, so the later ones must not look safe
        assert len(frame) == len(decided) and "ALLOW" not in list(frame["decision"])[3:]
