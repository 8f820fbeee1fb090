"""Drafts of tools that are deployed with a Cedar policy."""

import shutil

import pytest

import policyfuzz as pf

pytest.importorskip("cedarpy")

TEXT = {"type": "string"}
REFUND = {
    "customer_id": TEXT,
    "amount": {"type": "integer"},
    "reason": TEXT,
    "speed": {"enum": ["slow", "fast"]},
    "tags": {"type": "array", "items": TEXT},
    "parcel": {"type": "object", "properties": {"kilos": {"type": "number"}}, "required": ["kilos"]},
    "note": TEXT,
}
TOOLS = [
    {"name": "refund", "inputSchema": {"type": "object", "properties": REFUND, "required": ["customer_id", "amount"]}},
    {"name": "get_order", "inputSchema": {"type": "object", "properties": {"order_id": TEXT}}},
]
SCOPE = 'principal, action == AgentCore::Action::"Shop___refund", resource'
CAP = f'@id("cap") permit({SCOPE}) when {{ context.input.amount <= 2000000 }};\n'
MORE = f"""forbid({SCOPE}) when {{
    (context.input has reason && (context.input.reason == "fraud" || context.input.reason like "test*"))
    || (context.input has speed && context.input.speed == "fast")
    || (context.input has parcel && context.input.parcel.kilos.greaterThan(decimal("2.125")))
}};
"""


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.cedar").write_text(CAP)
    return tmp_path / "policy.cedar"


def arguments(draft):
    return {name: str(kind) for name, kind in draft.project.spec.model.actions["refund"].args.items()}


def test_a_draft_keeps_what_the_policy_reads_and_the_ids_beside_it(policy):
    policy.write_text(CAP + MORE + f'forbid({SCOPE}) when {{ context.input.tags.contains("vip") }};')
    draft = pf.import_tools(TOOLS, permissions=policy)
    assert arguments(draft) == {
        "amount": "0..200000000",
        "customer_id": "any customer",
        "reason": "[fraud, test..., other] or none",
        "speed": "[slow, fast] or none",
        "parcel.kilos": "-200000..200000 or none",
        "tags": "sets of [vip, other]",
    }
    assert not any("may rest on" in each.message for each in draft.project.warnings)


@pytest.mark.parametrize(
    ("more", "is_allowed"),
    [
        ({}, True),
        ({"amount": 2000001}, False),
        ({"reason": "testing"}, False),
        ({"reason": "late", "speed": "slow", "parcel": {"kilos": 2.125}}, True),
        ({"parcel": {"kilos": 2.13}}, False),
    ],
)
def test_the_draft_judges_real_calls_as_the_policy_does(policy, more, is_allowed):
    policy.write_text(CAP + MORE.replace("context.input has parcel &&", "context.input has parcel.kilos &&"))
    project = pf.import_tools(TOOLS, permissions=policy).review(tools=["refund"]).project
    assert bool(project.guard().admit("refund", {"customer_id": "c", "amount": 5} | more)) == is_allowed


def test_a_saved_draft_follows_the_cedar_file_wherever_both_are_moved(policy, tmp_path):
    draft = pf.import_tools(TOOLS, permissions=policy)
    draft.save(tmp_path / "draft")
    draft.review(tools="refund").save()
    pf.open_draft(tmp_path / "draft").save(tmp_path / "draft" / "copy")
    moved = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"))
    (moved / "policy.cedar").write_text(CAP.replace("2000000", "7"))
    for project in (pf.load(moved / "draft"), pf.load(moved / "draft/copy"), pf.open_draft(moved / "draft").project):
        assert project.to_dict()["permissions"] == [{"id": "cap", "tool": "refund", "when": "amount <= 7"}]


def test_an_update_adds_the_arguments_that_the_policy_has_come_to_read(policy, tmp_path):
    pf.import_tools(TOOLS, permissions=policy, output=tmp_path / "draft").review(tools="refund").save()
    assert pf.import_tools(TOOLS, output=tmp_path / "draft", update=True).changes == ("nothing changed",)
    for text in (CAP + MORE, CAP + MORE.replace("fraud", "theft")):
        policy.write_text(text)
        assert any("may rest on" in each.message for each in pf.load(tmp_path / "draft").warnings)
        draft = pf.import_tools(TOOLS, output=tmp_path / "draft", update=True)
        assert "refund" in draft.unreviewed and not draft.project.warnings


def test_an_update_takes_a_policy_unless_the_draft_has_permissions_of_its_own(policy, tmp_path):
    for name in ("plain", "edited"):
        pf.import_tools(TOOLS, output=tmp_path / name)
    draft = pf.import_tools(TOOLS, output=tmp_path / "plain", update=True, permissions=policy)
    assert [each.id for each in draft.project.spec.permissions] == ["cap"] and "customer_id" in arguments(draft)
    (tmp_path / "edited" / "permissions.yaml").write_text("version: 1\npermissions: [{tool: get_order}]\n")
    with pytest.raises(pf.UsageError, match="permissions of its own"):
        pf.import_tools(TOOLS, output=tmp_path / "edited", update=True, permissions=policy)


def test_the_text_none_is_told_apart_from_an_argument_that_is_left_out(policy):
    tool = {"name": "refund", "inputSchema": {"properties": {"a": TEXT, "b": {"enum": ["none", "all"]}}}}
    policy.write_text(f'permit({SCOPE}) when {{ context.input.a == "none" && context.input.b == "none" }};')
    guard = pf.import_tools([tool], permissions=policy).review(tools="refund").project.guard()
    assert guard.admit("refund", {"a": "none", "b": "none"}) and not guard.admit("refund", {"a": "none"})


def test_a_cap_on_each_call_is_split_for_one_customer_unless_the_policy_says_that_is_meant(policy):
    project = pf.import_tools(TOOLS, permissions=policy).project
    (loophole,) = project.loopholes().to_dict()["loopholes"]
    assert (loophole["kind"], loophole["entry"]) == ("split", "cap") and "customer_id" in str(loophole["rule"])
    assert '@unlocked_by("refund")' in repr(project.loopholes())
    policy.write_text('@unlocked_by("refund")\n' + CAP)
    assert project.with_permissions(policy).loopholes().to_dict()["loopholes"] == []
