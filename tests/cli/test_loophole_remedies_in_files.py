"""Writing a loophole's ways on into the user's files, and `repair --loopholes`."""

import json
from pathlib import Path

import pytest

import policyfuzz as pf

MODEL = """\
# Our shop.
version: 1
types: {customer: any}
actions:
  refund: {args: {c: customer, amount: 1..500}}  # in euros
  credit: {args: {c: customer, amount: 1..100}}
  close: {}
"""
PERMISSIONS = """\
permissions:
  # Finance asked for this.
  - id: small
    tool: refund
    when: amount <= 60
  - {tool: [credit, close]}
budgets:
  - {tool: credit, per: c, charge: amount, limit: 100, reset_by: close, unlocked_by: credit}  # goodwill
"""
FIELDS = {"customer_id": {"type": "string"}, "amount": {"type": "integer"}}
TOOLS = [
    {"name": "refund", "inputSchema": {"type": "object", "properties": FIELDS, "required": list(FIELDS)}},
    {"name": "delete_account", "inputSchema": {"type": "object"}},
]
CEDAR = '@id("cap") permit(principal, action == Action::"refund", resource) when { context.input.amount <= 60 };\n'


@pytest.fixture
def shop(run):
    Path("shop").mkdir()
    Path("shop/model.yaml").write_text(MODEL)
    Path("shop/permissions.yaml").write_text("version: 1\n" + PERMISSIONS)
    return Path("shop")


@pytest.fixture
def draft(run):
    pytest.importorskip("cedarpy")
    Path("tools.json").write_text(json.dumps(TOOLS))
    Path("policy.cedar").write_text(CEDAR)
    assert run("import", "tools.json", "--permissions", "policy.cedar", "--output", "draft").code == 0
    return Path("draft")


def test_rules_go_into_a_new_policy_file_once(run, shop):
    for _ in range(2):
        assert run("loopholes", shop, "--add-rules").code == 1

    assert (
        len(pf.load(shop).check().findings) == len(pf.load(shop / "model.yaml", shop / "policy.yaml").spec.rules) == 2
    )
    assert (shop / "model.yaml").read_text() == MODEL


@pytest.mark.parametrize(
    "rules", ["", "rules:\n", "rules: []\n", "rules: [{id: r, kind: forbidden_action, action: close}]"]
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_one_file_keeps_its_comments_and_its_encoding(run, rules, encoding, newline):
    Path("shop.yaml").write_text(MODEL + PERMISSIONS + rules, encoding, newline=newline)

    run("loopholes", "shop.yaml", "--add-rules", "--meant", "b1")

    text, project = Path("shop.yaml").read_bytes().decode(encoding), pf.load("shop.yaml")
    assert all(f"# {comment}{newline}" in text for comment in ("in euros", "Finance asked for this.", "goodwill"))
    assert project.spec.budgets[0].unlocked_by == ("credit", "close")
    assert project.spec.rules.keys() - {"r"} == {"small-total"}


def test_what_is_meant_is_no_longer_reported(run, shop):
    run("loopholes", shop, "--meant", "small", "--meant", "b1")

    assert run("loopholes", shop).code == 0


def test_a_mistyped_entry_writes_nothing(run, shop):
    assert run("loopholes", shop, "--add-rules", "--meant", "smal").code == 2
    assert not (shop / "policy.yaml").exists()


def test_a_line_is_not_written_into_an_entry_that_has_changed(shop):
    split = pf.load(shop).loopholes()[0]
    (shop / "permissions.yaml").write_text(edited := "version: 1\n" + PERMISSIONS.replace("60", "70"))

    with pytest.raises(pf.UsageError, match="has changed since"):
        split.write_unlocked_by()
    assert (shop / "permissions.yaml").read_text() == edited


@pytest.mark.parametrize("write", [pf.Loophole.write_rule, pf.Loophole.write_unlocked_by])
def test_a_project_with_no_file_says_so(write):
    with pytest.raises(pf.UsageError, match="save"):
        write(pf.loads(MODEL + PERMISSIONS).loopholes()[0])


def test_a_repair_of_loopholes_writes_a_project_that_passes_and_has_none(run, shop):
    assert run("repair", shop).code == 2
    assert run("repair", shop, "--loopholes", "--output", "fixed").code == 0

    assert run("test", "fixed").code == run("loopholes", "fixed").code == 0
    assert run("replay", "fixed/bundle.json", "--output", "again").code == 0


def test_a_repair_of_loopholes_is_not_found_while_another_rule_is_broken():
    other = "rules: [{id: never, kind: forbidden_action, action: refund}]"

    repair = pf.loads(MODEL + PERMISSIONS + other).repair(loopholes=True)

    assert (repair.status, repair.result.verdict) == ("INCONCLUSIVE", "COUNTEREXAMPLE")
    assert [finding.rule for finding in repair.result.findings] == ["never"]
    assert repair.project.loopholes()


@pytest.mark.slow
def test_three_commands_lead_from_a_cedar_cap_to_a_budget(run, draft):
    assert run("loopholes", draft).code == 1
    assert run("repair", draft, "--loopholes", "--output", "fixed").code == 3  # The draft is not reviewed.

    [budget] = pf.load("fixed").spec.budgets
    assert (list(budget.per), budget.charge.text, budget.limit.fixed) == (["customer_id"], "amount", 60)
    assert not pf.load(draft, permissions="fixed/permissions.yaml").loopholes().found


def test_a_cedar_entry_gets_its_line_beside_the_model(run, draft):
    run("loopholes", draft, "--meant", "cap")

    assert Path("policy.cedar").read_text() == CEDAR
    assert not pf.load(draft).loopholes().found
    assert not pf.load(draft, permissions="policy.cedar").loopholes().found
    assert pf.open_draft(draft).review(tools="refund").project.spec.entries[0].unlocked_by == ("refund",)
