"""Cedar files as a project's permissions."""

import json
import shutil
import sys

import pytest

import policyfuzz as pf

pytest.importorskip("cedarpy")

PROJECT = """\
version: 1
types: {customer: any}
actors:
  ann: {roles: clerk}
  bob: {roles: lead}
actions:
  refund:
    server: Shop
    args: {customer_id: customer, amount: 1..1000, tip: '0..9?'}
  mail:
    args:
      to: {type: [staff, outsider], classes: {staff: ["*@acme.example"]}, otherwise: outsider}
rules:
  - {id: small, kind: forbidden_action, action: refund, when: amount > 60}
"""
REFUND = 'principal, action == Action::"refund", resource'
GATEWAY_REFUND = 'principal, action == AgentCore::Action::"Shop___refund", resource'
HIVE_REFUND = 'principal, action == Action::"call_tool", resource == Tool::"refund"'
ALLOW_ALL = "permit(principal, action, resource);\n"
CAPPED = f'// Small ones; no more\n@id("cap")\npermit({REFUND})\nwhen {{ context.input.amount <= 60 }};\n'


@pytest.fixture
def under(tmp_path):
    def load(policy, project=PROJECT):
        (tmp_path / "shop").mkdir(exist_ok=True)
        (tmp_path / "shop" / "project.yaml").write_text(project)
        (tmp_path / "policy.cedar").write_bytes(policy if isinstance(policy, bytes) else policy.encode())
        return pf.load(tmp_path / "shop", permissions=tmp_path / "policy.cedar")

    return load


def entries(project):
    return project.to_dict()["permissions"]


@pytest.mark.parametrize(
    "policy",
    [
        CAPPED,
        f"permit({GATEWAY_REFUND}) when {{ context.input.amount <= 60 }};",
        f"{ALLOW_ALL}forbid({GATEWAY_REFUND}) when {{ context.input.amount > 60 }};",
        f"permit({HIVE_REFUND}) when {{ resource.arg_amount <= 60 }};",
        f"{ALLOW_ALL}forbid({HIVE_REFUND}) when {{ context.arg_amount > 60 }};",
        f"permit({REFUND}) when {{ context.input.amount > 0 }}; forbid({REFUND}) when {{ context.input.amount > 60 }};",
    ],
)
def test_a_limit_that_no_call_gets_round_is_proven(under, policy):
    assert under(policy).check().verdict == "VERIFIED"
    assert under(policy.replace("60", "61")).check().witness("small").calls[0].args["amount"] == 61


def test_an_entry_has_the_id_and_the_line_of_its_policy(under):
    project = under(f"{CAPPED}\n{ALLOW_ALL}{CAPPED}")
    places = [(each.id, each.place.location().line) for each in project.spec.permissions]
    assert places == [("cap", 2), ("line-6", 6), ("cap:refund", 8)]
    assert project.spec.permissions[0].place.location().file.endswith("policy.cedar")


def test_a_forbid_that_reads_a_missing_argument_is_skipped(under):
    forbid = f"{ALLOW_ALL}forbid({GATEWAY_REFUND}) when {{ context.input.tip > 5 || context.input.amount > 60 }};"
    assert under(forbid).check().witness("small").calls[0].args["tip"] is None
    guarded = forbid.replace("context.input.tip > 5", "(context.input has tip && context.input.tip > 5)")
    assert under(guarded).check().verdict == "VERIFIED"


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (f"forbid({REFUND}) when {{ context.input.amount > 60 }};", "gives amount as text"),
        (f"forbid({REFUND}) when {{ context.input.amount > 60 }};", "leaves out amount"),
        (f"forbid({GATEWAY_REFUND}) when {{ context.input has amount && context.input.amount > 60 }};", "leaves out"),
        (f"forbid({REFUND}) when {{ context.input has amount || context.input has customer_id }};", "leaves out"),
        (f"forbid({HIVE_REFUND}) when {{ context has arg_amount && context.arg_amount > 60 }};", "leaves out"),
    ],
)
def test_a_forbid_that_a_real_call_could_get_round_withholds_the_pass(under, policy, said):
    result = under(ALLOW_ALL + policy).check()
    assert (result.verdict, result.reasons) == ("INCONCLUSIVE", ["NOT_TRANSLATED"])
    assert [(said in each.message, each.where.line) for each in result.warnings] == [(True, 2)]


@pytest.mark.parametrize(
    ("scope", "test", "said"),
    [
        (REFUND, 'principal.getTag("scope") like "*pay*"', "tags"),
        (REFUND, 'principal in Team::"west"', "no actor or role 'west'"),
        (REFUND, 'context.input.customer_id like "vip*"', "type of customer_id"),
        (REFUND, "context.input.fee < 3", "holds 'fee'"),
        (REFUND, "context.session.hour_utc < 17", "context.session.hour_utc"),
        (REFUND, 'ip("10.0.0.1").isLoopback()', "isLoopback"),
        ('principal == ?principal, action == Action::"refund", resource', "true", "template"),
        ('principal, action in Action::"money", resource', "true", "group of actions"),
    ],
)
def test_what_is_not_translated_is_named_and_settled_in_the_agents_favour(under, scope, test, said):
    for policy in (f"\npermit({scope}) when {{ {test} }};", f"{ALLOW_ALL}forbid({scope}) when {{ {test} }};"):
        result = under(policy).check()
        assert result.verdict == "COUNTEREXAMPLE"
        assert any(said in each.message and "may rest on" in each.message for each in result.warnings)
        assert {each.where.line for each in result.warnings} == {2}


def test_a_tool_that_the_model_lacks_withholds_the_pass(under):
    result = under(CAPPED + 'forbid(principal, action == Action::"refnd", resource);').check()
    assert result.verdict == "INCONCLUSIVE" and "no tool 'refnd'" in result.warnings[0].message


def test_two_targets_with_one_tools_name_are_not_taken_for_each_other(under):
    policy = ALLOW_ALL + "".join(
        f'{effect}(principal, action == AgentCore::Action::"{target}___mail", resource);'
        for effect, target in (("permit", "Mail"), ("forbid", "Test"))
    )
    project = under(policy)
    assert project.simulator().judge([{"actor": "ann", "action": "mail", "args": {"to": "staff"}}])
    assert "give each action its target" in project.warnings[0].message


def test_a_pattern_on_addresses_is_decided_but_proves_nothing(under):
    project = under(
        'permit(principal, action == Action::"mail", resource) when { context.input.to like "*@acme.example" };'
    )
    assert entries(project)[0]["when"] == 'to == "staff"'
    assert "a second address" in project.warnings[0].message and not project.check()


def test_toolhives_prompts_and_resources_are_no_tool_calls(under):
    prompts = 'permit(principal, action == Action::"get_prompt", resource == Prompt::"hello");'
    project = under(
        f'{prompts}permit(principal in THVGroup::"lead", action, resource) when {{ resource.name like "m*" }};'
    )
    assert [(each["tool"], each["when"]) for each in entries(project)] == [("mail", 'actor == "bob"')]


@pytest.mark.parametrize(
    "policy",
    [
        f"permit({REFUND}) when {{ context.session.call_count < 3 && context.input.amount <= 60 }};",
        f"{CAPPED}forbid({REFUND}) when {{ context.session.call_count > 2 }};",
        f"{CAPPED}forbid({REFUND}) unless {{ 2 >= context.session.call_count }};",
    ],
)
def test_a_limit_on_strands_count_of_calls_is_a_budget(under, policy):
    project = under(policy)
    call = {"actor": "ann", "action": "refund", "args": {"customer_id": "c", "amount": 5, "tip": None}}
    assert not project.warnings
    assert project.simulator().judge([call] * 2) and not project.simulator().judge([call] * 3)


def test_a_count_that_another_permit_ignores_is_no_budget(under):
    project = under(f"{CAPPED}permit({REFUND}) when {{ context.session.call_count < 3 }};")
    assert not project.spec.budgets and "call_count" in project.warnings[0].message


@pytest.mark.parametrize(
    "saved",
    [CAPPED.replace("\n", "\r\n").encode(), CAPPED.encode("utf-8-sig"), CAPPED.encode("utf-16"), CAPPED + "// end;"],
)
def test_a_file_reads_the_same_however_it_was_saved(under, saved):
    assert under(saved) == under(CAPPED)


def test_an_empty_file_allows_nothing_and_does_not_pass(under):
    assert under("// to do\n").check().reasons == ["NO_ENABLED_TRANSITIONS"]


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (f"{ALLOW_ALL}permit({REFUND})\nwhen {{ context.input.amount < 1.5 }};", r"(?s)policy.cedar:3:.*decimal"),
        (f"{ALLOW_ALL}permit({REFUND})", r"(?s)policy.cedar:2:.*semicolon"),
        (f"permit({REFUND})\n\n{ALLOW_ALL}", "policy.cedar:3:"),
        (ALLOW_ALL + "permit(principal, action == Action::\u201cx\u201d, resource);", "(?s):2:.*curly"),
        (f"permit({REFUND}) when {{ {'(' * 5000}true{')' * 5000} }};", "nested too deeply"),
        (f"permit({REFUND}) when {{ {'if true then true else ' * 5000}true }};", "nested too deeply"),
        (f"permit({REFUND}) when {{ {'true && ' * 50000}true }};", "too many tests"),
    ],
    ids=range(7),
)
def test_a_fault_in_the_file_is_told_with_its_line(under, policy, said):
    with pytest.raises(pf.ProjectError, match=said):
        under(policy)


def test_without_cedarpy_the_message_names_the_extra(under, monkeypatch):
    monkeypatch.setitem(sys.modules, "cedarpy", None)
    with pytest.raises(pf.ProjectError, match=r"policyfuzz\[cedar\]"):
        under(CAPPED)


def test_a_cedar_file_in_the_folder_withholds_the_pass_until_it_is_read(under, tmp_path):
    folder = tmp_path / "shop"
    under(CAPPED, PROJECT + "permissions: [{tool: mail}]\n")
    policy = shutil.copy(tmp_path / "policy.cedar", folder)
    result = pf.load(folder).check()
    assert result.reasons == result.bundle().project.check().reasons == ["NOT_READ"]
    assert pf.load(folder, permissions=policy).check() and pf.load(folder).with_permissions(policy).check()
    (folder / "project.yaml").write_text(PROJECT + "permissions: policy.cedar\n")
    assert pf.load(folder).check()
    (folder / "more.cedar").write_text(ALLOW_ALL)
    assert pf.load(folder).check().reasons == pf.load(folder, permissions=policy).check().reasons == ["NOT_READ"]


def test_budgets_can_stand_beside_the_path_of_a_cedar_file(under, tmp_path):
    under(f"{CAPPED}forbid({REFUND}) when {{ context.session.call_count > 2 }};")
    own = "version: 1\npermissions: policy.cedar\nbudgets: [{id: total, tool: refund, charge: amount, limit: 99}]\n"
    (tmp_path / "own.yaml").write_text(own)
    project = pf.load(tmp_path / "shop", permissions=tmp_path / "own.yaml")
    assert [each.id for each in project.spec.budgets] == ["total", "line-5"]
    (tmp_path / "policy.cedar").unlink()
    with pytest.raises(pf.ProjectError, match=r"own.yaml:2.*there is no file"):
        pf.load(tmp_path / "shop", permissions=tmp_path / "own.yaml")


def test_a_guard_refuses_permissions_that_are_wider_than_the_policy(under):
    with pytest.raises(pf.UsageError, match="could allow what the policy refuses"):
        under(f"permit({REFUND}) when {{ principal.is_admin }};").guard()
    assert under(CAPPED).guard() is not None


def test_edits_and_copies_keep_what_was_not_translated(under):
    project = under(CAPPED.replace("60", "60 && principal.is_admin"))
    for copy in (project.deny("mail"), pf.loads(project.to_yaml()), project.check().bundle().project):
        assert copy.check().reasons == ["NOT_TRANSLATED"]


@pytest.mark.slow
def test_evidence_replays_without_the_cedar_file_and_repair_leaves_it_alone(under, run, tmp_path, monkeypatch):
    under(text := CAPPED.replace("60", "70"))
    given = ["shop", "--permissions", "policy.cedar"]
    assert run("test", *given, "--format", "sarif", "--output", "out.sarif", "--findings", "found").code == 1
    places = json.dumps(json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"][0])
    assert '"uri": "policy.cedar"' in places
    assert run("repair", *given, "--output", "fix").code == 0
    assert run("accept", *given, "--output", "known.yaml", "--reason", "known").code == 0
    assert run("test", *given, "--baseline", "known.yaml").code == 0
    (tmp_path / "bundle.json").write_text(under(text).check().bundle().to_json())
    assert (tmp_path / "policy.cedar").read_text() == text
    under(CAPPED.replace("60", "80"))
    assert run("test", *given, "--baseline", "known.yaml").code == 1
    (tmp_path / "policy.cedar").unlink()
    monkeypatch.setitem(sys.modules, "cedarpy", None)
    assert run("reproduce", "found/PF-000001.json").code == 0
    assert pf.replay("bundle.json").result.verdict == "COUNTEREXAMPLE"
    assert run("test", "shop", "--permissions", "fix/permissions.yaml").code == 0
