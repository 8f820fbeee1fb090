"""What a reviewer must find in a report, and in what order."""

import pytest
from support import project
from support.forms import FORMS, as_comment, as_page, text_of
from support.office import office

import policyfuzz as pf
from policyfuzz.reports import wording
from policyfuzz.reports.meanings import meaning


def written(subject):
    return [text_of(as_page(subject)), as_comment(subject).replace("`", "")]


def is_in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


@pytest.mark.parametrize("form", FORMS)
def test_the_most_severe_finding_comes_first(form):
    text = FORMS[form](office().check())
    assert text.index("PF-000002") < text.index("PF-000001")


def test_the_limits_come_first_then_the_harm_then_the_fix():
    result = pf.example().check()
    for text in written(result):
        parts = (wording.CLAIM[0], result.findings[0].explanation[1:], "policyfuzz repair", "searches over")
        assert is_in_order(text, *parts)


def test_repairs_and_comparisons_show_the_harm_that_was_there():
    repair = pf.example().repair()
    comparison, cause = pf.compare(repair.before, repair.result), repair.before.findings[0].explanation[1:]
    for subject in (repair, comparison):
        for text in (repr(subject), text_of(subject._repr_html_()), *written(subject)):
            assert cause in text


def test_a_rule_that_was_dropped_is_not_shown_as_fixed():
    data = office().to_dict()
    del data["rules"][1]
    comparison = pf.compare(office(), pf.Project.from_dict(data))
    for text in written(comparison):
        assert "absent" in text.partition("PF-000002")[2].partition("Rule")[0]


def test_a_report_says_what_was_checked():
    finance = pf.example("finance")
    for text in written(finance.check()):
        assert finance.spec.description in text and finance.spec.rules["four-eyes"].description in text
        assert all(part in text for part in ("by another actor", "vendor_agent", "bank_details_verify", "inv_2"))


def test_every_key_of_an_approval_changes_its_wording():
    def said(**keys):
        rule = {"id": "r", "kind": "approval_required", "action": "pay", "approved_by": "approve"} | keys
        actions = {name: {"args": {"n": "1..2"}} for name in ("pay", "approve", "edit")}
        return meaning(project(actions=actions, rules=[rule]).spec.rules["r"])

    changes = [{}, {"independent": False}, {"reusable": True}, {"revoked_by": "edit"}, {"match": []}, {"when": "n > 1"}]
    assert len({said(**keys) for keys in changes}) == len(changes)


def test_a_long_rule_is_given_in_full():
    names = [f"act{n}" for n in range(40)]
    rule = {"id": "none", "kind": "forbidden_action", "action": names}
    for text in written(project(actions={name: {} for name in names}, rules=[rule]).check()):
        assert ", ".join(names[:-1]) + " and act39" in text


def test_every_part_of_the_project_is_given_with_its_description():
    tools = [f"tool{n}" for n in range(9)]
    described = project(
        actors={"clerk": {"roles": "a", "context": ["gossip"], "description": "About clerk"}, "boss": {"roles": "b"}},
        state={"stage": {"type": ["early", "late"], "description": "About stage"}},
        stores={"safe": {"labels": ["gossip"], "description": "About safe"}},
        actions={name: {} for name in tools} | {"sign": {"by": "boss", "reviewed": False, "description": "About sign"}},
        permissions=[{"id": "many", "tool": tools, "description": "About many"}],
        budgets=[{"id": "few", "tool": "sign", "limit": 1, "charge": 1, "description": "About few"}],
        rules=[{"id": "unsigned", "kind": "forbidden_action", "action": "sign"}],
    )
    for text in written(described.check()):
        assert all(f"About {name}" in text for name in ("clerk", "stage", "safe", "sign", "many", "few"))
        assert all(part in text for part in ("Only by", "Has read at the start", "(an unreviewed guess)"))
        assert ", ".join(tools[:-1]) + " and tool8" in text


def test_markdown_keeps_a_range_in_one_piece():
    assert "`invoice_id: [inv_1, inv_2]`" in as_comment(pf.example("finance").check())


@pytest.mark.slow
def test_many_goals_do_not_push_a_rule_out_of_a_comment():
    names = [f"an_action_with_quite_a_long_name_{n}" for n in range(300)]
    crowded = project(
        actions={name: {} for name in names},
        rules=[{"id": "none", "kind": "forbidden_action", "action": names[:60]}],
        goals=[{"id": f"use-{name}", "workflow": [name]} for name in names],
    )
    page = as_comment(crowded.check())
    assert f"{names[58]} and {names[59]})" in page
    assert "260 more rows not shown" in page and "was shortened" in page


def test_markdown_names_the_permissions_of_routes_that_no_witness_takes():
    page = as_comment(office(["mail", "post", "upload"]).check())
    assert "may-upload" in page.partition("### Exposure")[2].partition("###")[0]
