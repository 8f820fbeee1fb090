"""Stepping through a witness, and trying other calls on the way."""

import pytest
from support import CASES, FIXTURES, case, project
from support.widgets import cells, click, control, named, open_tab, settle, words

import policyfuzz as pf


def steps_of(loaded):
    bench = loaded.workbench()
    return bench, open_tab(bench, "Steps")


def choose(steps, description, label):
    control(steps, description).label = label


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_each_step_of_each_witness_has_the_state_that_the_check_found(name):
    bench, steps = steps_of(case(name))
    for witness in bench.result.witnesses:
        choose(steps, "Walk through", f"{witness.kind} {witness.id}")
        for step in witness.steps[:4]:
            click(steps, "Forward")
            assert steps._walk.state == step.after and str(step.call) in words(steps)
        if len(witness) > 4:
            click(steps, "Last")
        assert witness.kind == "project" or witness.id in steps._walk.broken + steps._walk.reached


def test_totals_stand_against_their_limits_at_each_call():
    _, steps = steps_of(case("split-refund"))
    assert "0 of 100" in words(steps) and "Rules broken so far: none" in words(steps)

    click(steps, "Last")
    assert "Rules broken so far: none" not in words(steps)
    click(steps, "First")
    assert "Rules broken so far: none" in words(steps) and control(steps, "Back").disabled


def test_labels_show_where_the_data_is():
    _, steps = steps_of(case("public-issue-leak"))
    assert "agent none" in words(steps)

    click(steps, "Forward")

    assert "agent none →" in words(steps)


def till():
    return project(
        actions={"pay": {"args": {"amount": "1..1000"}}},
        permissions=[{"id": "small", "when": "amount <= 60"}, {"id": "large", "when": "amount > 500", "effect": "ask"}],
        rules=[{"id": "cap", "kind": "cumulative_limit", "action": "pay", "field": "amount", "limit": 100}],
    )


def try_paying(steps, amount):
    control(steps, "amount (1..1000)").value = amount
    click(steps, "Try")


def test_another_call_is_tried_from_the_middle_and_dropped_again():
    bench, steps = steps_of(till())
    first = bench.result.witness().steps[0].args["amount"]
    click(steps, "Forward")

    try_paying(steps, "70")
    assert "refused no permission lets agent" in words(steps) and f"rule cap {first} of 100" in words(steps)
    try_paying(steps, "7")
    assert f"{first} → {first + 7} of 100" in words(steps) and "refused" not in words(steps).replace("refuse ", "")

    click(steps, "Drop my calls")
    assert [step.call for step in steps._walk.steps] == [step.call for step in bench.result.witness().steps]


def test_the_approver_refuses_harm_unless_told_to_approve():
    _, steps = steps_of(till())

    try_paying(steps, "600")
    assert "the approver refuses it" in words(steps)
    choose(steps, "If asked", "approve")
    click(steps, "Try")
    assert "Rules broken so far: cap" in words(steps)


@pytest.mark.parametrize(("typed", "why"), [("9,5", "must be a whole number"), ("2000", "must be in 1..1000")])
def test_an_argument_that_does_not_fit_says_why(typed, why):
    _, steps = steps_of(till())

    try_paying(steps, typed)

    assert why in words(steps) and "rule cap 0 of 100" in words(steps)


def test_after_a_change_the_same_calls_show_where_they_are_stopped():
    bench, steps = steps_of(case("public-issue-leak"))
    click(steps, "Last")

    cells(bench)[1].value = "deny"
    settle(bench)

    assert "played again after your change" in words(steps) and "denied by deny-open_pull_request" in words(steps)
    assert "Rules broken so far: none" in words(steps)


def test_a_route_behind_a_prompt_is_walked_with_the_prompt_approved():
    bench = case("public-issue-leak").ask("open_pull_request").workbench()

    click(open_tab(bench, "Routes"), "Steps")

    assert bench._tabs.titles[bench._tabs.selected_index] == "Steps"
    click(bench, "Last")
    assert "a person was asked" in words(bench._steps) and bench._steps._walk.broken


def test_a_verified_project_can_be_explored_from_the_start():
    _, steps = steps_of(pf.Project.from_dict(till().to_dict()).with_budget(limit=100, charge="amount"))
    assert "Try any call" in words(steps) and not named(steps, "Drop my calls")

    try_paying(steps, "60")
    click(steps, "Try")

    assert "above 100" in words(steps) and "budget b1 60 of 100" in words(steps)


def test_a_walk_begins_at_the_witness_start_and_takes_a_new_id():
    _, steps = steps_of(pf.load(CASES.parent / "business/any-order-any-price.yaml"))
    assert "paid[order_1] is" in words(steps)
    click(steps, "Last")
    assert "Goals reached: refund" in words(steps)

    choose(steps, "Try from here", "refund")
    control(steps, "o (any order id)").value = "A-77"
    click(steps, "Try")
    assert steps._walk.last.args["o"] == "A-77" and "refunded[A-77]" in words(steps)


def about_conversations(name):
    return pf.load(FIXTURES / "conversations" / f"{name}.yaml")


@pytest.mark.parametrize("name", ["second-chat-publishes", "failed-read-still-reads"])
def test_a_walk_keeps_the_conversation_and_the_failure_of_each_call(name):
    _, steps = steps_of(about_conversations(name))
    click(steps, "Last")
    assert "Rules broken so far: leak" in words(steps)


def test_a_call_can_be_tried_in_a_new_conversation_and_made_to_fail():
    _, steps = steps_of(about_conversations("sign-in-is-shared"))
    choose(steps, "Walk through", "no witness")
    choose(steps, "The call", "fails")
    click(steps, "Try")
    assert "failed" in words(steps) and "signed_in false" in words(steps) and "true" not in words(steps)

    choose(steps, "The call", "succeeds")
    click(steps, "Try")
    choose(steps, "Try from here", "transfer")
    choose(steps, "Conversation", "conversation_2")
    click(steps, "Try")

    assert "Rules broken so far: transfer-signed-in" in words(steps) and "State for conversation_2" in words(steps)


def test_a_budget_keeps_and_shows_its_scope_when_its_limit_changes():
    bench = about_conversations("cap-for-each-chat").workbench()
    budgets = open_tab(bench, "Budgets")
    control(budgets, "Limit of b1").value = "90"
    settle(bench)
    [budget] = bench.project.spec.budgets
    assert (budget.limit.fixed, budget.scope) == (90, "conversation") and "scope conversation" in words(budgets)
