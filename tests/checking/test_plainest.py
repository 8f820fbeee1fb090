import policyfuzz as pf

STORES = {"web": {"labels": ["untrusted"], "external": True}, "disk": {"labels": ["private"]}}
ACTIONS = {
    "edit_file": {"reads": ["disk"], "writes": ["disk"]},
    "react": {"writes": ["web"]},
    "browse": {"reads": ["web"]},
    "read_file": {"reads": ["disk"]},
    "send": {"writes": ["web"]},
}
LEAK = {"id": "leak", "kind": "sensitive_data_flow", "label": "private", "influenced_by": "untrusted"}


def leaking(**sections):
    return pf.Project.from_dict({"version": 1, "stores": STORES, "actions": ACTIONS, "rules": [LEAK]} | sections)


def amounts(amount, limit):
    rule = {"id": "cap", "kind": "cumulative_limit", "action": "pay", "field": "amount", "limit": limit}
    project = pf.Project.from_dict({"version": 1, "actions": {"pay": {"args": {"amount": amount}}}, "rules": [rule]})
    return [step.args["amount"] for step in project.check().witness("cap").steps]


def actions(result):
    return {step.action for step in result.witness("leak").steps}


def test_a_leak_is_shown_with_a_plain_read_and_a_real_send():
    result = leaking().check()

    assert actions(result) == {"browse", "read_file", "send"}
    assert result.witness("leak").shortest


def test_a_plainer_call_that_is_not_permitted_is_not_shown():
    result = leaking(permissions=[{"tool": ["edit_file", "react", "browse"]}]).check()

    assert actions(result) == {"browse", "edit_file", "react"}


def test_a_priority_has_the_last_word():
    assert "edit_file" in actions(leaking().check(priority=lambda call: int(call.action == "edit_file")))


def test_a_large_amount_is_round():
    assert amounts("0..1000000", 100_000) == [200_000]


def test_an_amount_stays_odd_where_no_round_one_breaks_the_rule():
    assert amounts("0..123457", 123_456) == [123_457]
