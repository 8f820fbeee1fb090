"""A draft judges the calls of the tools that it was made from."""

import json
import shutil

import pytest
from support import FIXTURES

import policyfuzz as pf

OLD = FIXTURES / "drafts" / "0.1.0"
NUMBER, WHOLE = {"type": "number"}, {"type": "integer"}


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def judged(draft, name, *calls, **keywords):
    transcript = [{"type": "tool_use", "id": f"c{n}", "name": name, "input": each} for n, each in enumerate(calls)]
    return [each.name for each in pf.judge_transcript(draft.project, transcript, **keywords).decisions]


def totals(draft):
    rules = (rule for rule in draft.spec.rules.values() if rule.id.startswith("total-"))
    return {frozenset(rule.pattern.actions): rule.limit.fixed for rule in rules}


@pytest.mark.parametrize("with_tools", [True, False])
@pytest.mark.parametrize(
    ("properties", "paying"),
    [
        ({"amount": NUMBER}, lambda n: {"amount": n}),
        ({"amount": {"type": "string"}}, lambda n: {"amount": f"{n:.2f}"}),
        ({"money": {"properties": {"amount": NUMBER}}}, lambda n: {"money": {"amount": n}}),
        ({"items": {"type": "array", "items": {"properties": {"price": NUMBER}}}}, lambda n: {"items": [{"price": n}]}),
    ],
)
def test_a_decimal_amount_counts_to_the_cent(properties, paying, with_tools):
    draft = pf.import_tools([tool("send_payout", **properties)]).review("tools")
    calls = map(paying, (12.50, 99_987.50, 0.01))

    assert judged(draft, "send_payout", *calls, tools=draft.tools if with_tools else None) == ["ALLOW", "ALLOW", "DENY"]


@pytest.mark.parametrize(
    "amount",
    [{"amount": WHOLE}, {"amount_cents": NUMBER}, {"amount": NUMBER | {"description": "The amount in cents."}}],
)
def test_an_amount_in_minor_units_is_not_scaled_again(amount):
    draft = pf.import_tools([tool("refund", **amount)])

    assert "scale" not in draft.files["model.yaml"]
    assert totals(draft) == {frozenset(["refund"]): 100_000}


def test_the_bounds_of_a_decimal_amount_are_scaled_exactly():
    draft = pf.import_tools([tool("refund", amount=NUMBER | {"minimum": 0.29, "maximum": 1.1})])

    assert str(draft.spec.model.actions["refund"].args["amount"]) == "29..110"


def test_amounts_in_different_units_never_share_a_total(tmp_path):
    tools = [tool("refund", amount=WHOLE), tool("pay", amount=NUMBER), tool("wire", amount=NUMBER)]
    expected = {frozenset(["refund"]): 100_000, frozenset(["pay", "wire"]): 10_000_000}
    assert totals(pf.import_tools(tools)) == expected

    for first in (1, 2):
        pf.import_tools(tools[:first], output=tmp_path / str(first))
        assert totals(pf.import_tools(tools, output=tmp_path / str(first), update=True)) == expected
    assert totals(pf.import_tools(tools).correct("pay", pays="").correct("pay", pays="amount")) == expected


def test_an_update_keeps_the_units_that_the_limits_are_written_in(tmp_path):
    pf.import_tools([tool("refund", amount=WHOLE)], output=tmp_path / "d", prompt="owner")

    draft = pf.import_tools([tool("refund", amount=NUMBER)], output=tmp_path / "d", update=True).review("tools")

    assert judged(draft, "refund", {"amount": 100_000}, {"amount": 1}) == ["ALLOW", "DENY"]
    assert pf.import_tools([tool("refund", amount=NUMBER)], output=tmp_path / "d", update=True).changes == (
        "nothing changed",
    )


def test_an_amount_chosen_in_the_editor_is_scaled_too():
    draft = (
        pf.import_tools([tool("top_up", units=NUMBER)], prompt="owner").correct("top_up", pays="units").review("tools")
    )

    assert judged(draft, "top_up", {"units": 99_999.99}, {"units": 0.02}) == ["ALLOW", "DENY"]


def test_the_agent_cannot_claim_an_audience():
    draft = pf.import_tools([tool("read_email"), tool("send_email")]).review("tools")
    claims = [{"name": name, "arguments": {"visibility": "private"}} for name in ("read_email", "send_email")]

    assert pf.judge_transcript(draft.project, claims).decision == "DENY"


def test_a_permission_can_name_a_drafted_server():
    draft = pf.import_tools(OLD / "office.json", OLD / "github.json")
    data = draft.project.to_dict() | {"permissions": [{"server": "github"}]}

    assert list(pf.Project.from_dict(data).spec.permissions[0].actions) == draft.servers["github"]
    with pytest.raises(pf.ProjectError, match="write server: office"):
        draft.project.deny("mcp__office__*")


def test_a_new_tool_in_an_old_draft_gives_every_action_its_server(tmp_path):
    folder = shutil.copytree(OLD / "draft", tmp_path / "draft")
    github = json.loads((OLD / "github.json").read_text())
    github["tools"].append(tool("get_teams"))

    draft = pf.import_tools(servers={"github": github}, output=folder, update=True)

    assert {name: each.server for name, each in draft.spec.model.actions.items()} == {
        name: server for server, names in draft.servers.items() for name in names
    }
    assert {"issue_read", "get_me", "read_inbox"}.isdisjoint(draft.unreviewed)
    github["tools"] = [each | {"description": "New."} for each in github["tools"]]
    again = pf.import_tools(servers={"github": github}, output=folder, update=True)
    assert "changed, so unreviewed: get_me" in again.changes
    assert not any(f"your edits to {name}" in change for change in again.changes for name in ("get_me", "issue_read"))
