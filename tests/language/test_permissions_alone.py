"""Projects that have no rules, and `unlocked_by`."""

import pytest

import policyfuzz as pf

DESK = """\
version: 1
state: {signed_in: bool}
actions:
  by_code: {tool: sign_in, effects: signed_in = true}
  by_mail: {tool: sign_in, effects: signed_in = true}
  pay: {args: {amount: 1..9}}
permissions:
  - {id: sign-in, tool: sign_in}
  - {id: payments, tool: pay, when: signed_in and amount <= 8, unlocked_by: sign_in}
budgets:
  - {id: total, tool: pay, charge: amount, limit: 20, unlocked_by: [by_code, new_conversation]}
"""
RULES = "rules: [{id: small, kind: forbidden_action, action: pay, when: amount > 5}]\n"
MEANT = [("by_code", "by_mail"), ("by_code", "new_conversation")]


def meant(project):
    return [each.unlocked_by for each in (*project.spec.entries, *project.spec.budgets) if each.unlocked_by]


def test_a_tool_under_unlocked_by_stands_for_its_actions():
    assert meant(pf.loads(DESK)) == MEANT


@pytest.mark.parametrize(("right", "wrong"), [("sign_in}\nb", "signin}\nb"), ("new_conversation", "new_convesation")])
def test_an_unknown_name_under_unlocked_by_gets_a_suggestion(right, wrong):
    with pytest.raises(pf.ProjectError, match=f"did you mean '{right.partition('}')[0]}'"):
        pf.loads(DESK.replace(right, wrong))


def test_edits_and_a_repair_keep_unlocked_by():
    project = pf.loads(DESK + RULES)
    assert meant(project.with_budget("total", limit=3).ask("pay").allow("pay")) == MEANT
    assert meant(project.repair(edits="narrow").project) == MEANT


@pytest.mark.parametrize("rules", ["", "rules:\n", "rules: []\n"])
@pytest.mark.parametrize("verb", ["check", "repair"])
def test_a_project_without_rules_is_neither_checked_nor_repaired(rules, verb):
    with pytest.raises(pf.ProjectError, match=r"(?s)no rules, so there is nothing to check.*policyfuzz loopholes"):
        getattr(pf.loads(DESK + rules), verb)()


def test_a_project_without_rules_passes_neither_in_a_batch_nor_by_a_baseline(tmp_path):
    assert list(pf.check_many([pf.loads(DESK)])["exit_code"]) == [2]
    with pytest.raises(pf.ProjectError, match="no rules"):
        pf.accept(pf.loads(DESK), output=tmp_path / "baseline.yaml", reason="known")


def test_permissions_alone_decide_in_a_guard_and_a_backtest():
    project = pf.loads(DESK)
    assert not project.guard().admit("pay", {"amount": 1})
    assert project.backtest([[{"name": "pay", "arguments": {"amount": 1}}]]).frame().shape[0] == 1
