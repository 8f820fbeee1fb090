"""A pass is withheld when what was checked is probably not what was meant."""

import json
from pathlib import Path

import pytest

import policyfuzz as pf
from policyfuzz.base import canonical
from policyfuzz.evidence.bundle import seal

SAFE = """version: 1
actions: {read: {}, pay: {}}
permissions: [{tool: read}]
rules: [{id: no-pay, kind: forbidden_action, action: pay}]
"""
RULES = "rules: [{id: no-read, kind: forbidden_action, action: read}]\n"
LAB_POLICY = '{"name": "p", "tenant_id": "t", "permissions": [{"role": "agent", "tool": "pay"}]}'
FIXTURE = """roles: [{name: agent}]
users: [{user_id: agent, roles: [agent]}]
tools: [{tool_id: read}, {tool_id: pay}]
permissions: [{role: agent, tools: [read]}]
"""
NO_SINK = """version: 1
stores: {payroll: {labels: secret}, web: {}}
actions: {post: {reads: payroll, writes: web}}
rules: [{id: leak, kind: sensitive_data_flow, label: secret}]
"""
WORLD = """version: 1
types: {c: any}
state: {seen: {type: bool, per: c}, barred: {type: bool, per: c}, n: 0..9}
stores: {inbox: {labels: untrusted}, web: {external: true}}
actions: {pay: {args: {x: c, amount: 1..9}, effects: ["seen[x] = true", n = amount]}, wait: {}}
permissions: [{tool: wait}]
rules: [{id: r, %s}]
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, "version: 1\n" + RULES) for name in ("policy.yaml", "rules.yaml", "polcy.yaml", "policy.yaml.txt")),
        *((name, "version: 1\n" + RULES) for name in ("extra.yml.txt", "policy.yam", "policy.txt", "policy")),
        ("extra.yaml", "version: 1\n" + RULES.replace("]", "")),
        ("polcy.yaml", "{{{"),
        ("rules.yaml", "version: 1\nstatus: draft\n" + RULES),
        ("security.yaml", "version: 1\n" + RULES.replace("rules:", "rule:")),
        ("extra.yaml", "- {id: r, kind: forbidden_action, action: read}"),
        ("extra.json", '{"version": 1, "goals": [],}'),
        ("more.yaml", "version: 1\npermissions: [{tool: pay}]"),
        ("grants.json", LAB_POLICY),
        ("grants.json", LAB_POLICY[:-2]),
        ("world.json", '{"name": "m", "tenant_id": "t", "initial_facts": {}, "actions": []}'),
        ("desk.yaml", FIXTURE),
    ],
)
def test_a_project_file_that_was_not_read_withholds_the_pass(run, name, text):
    Path("project.yaml").write_text(SAFE)
    Path(name).write_text(text)

    ran = run("test", "--format", "json")
    assert (ran.code, json.loads(ran.out)["reasons"]) == (3, ["NOT_READ"])
    assert run("test", "project.yaml").code == 0


def test_foreign_permissions_beside_the_project_do_not_withhold_it_once_those_meant_are_named(run):
    Path("project.yaml").write_text(SAFE)
    Path("grants.json").write_text(LAB_POLICY)
    Path("desk.yaml").write_text(FIXTURE)

    assert run("from-fixture", ".", "desk.yaml", "--output", "first").code == 0
    assert pf.replay("first").result and pf.permissions_from_fixture("desk.yaml", pf.load(".")).check()
    assert pf.load(".", permissions="project.yaml").check()
    Path("extra.yaml").write_text("version: 1\n" + RULES)
    assert pf.permissions_from_fixture("desk.yaml", ".").check().reasons == ["NOT_READ"]


def test_our_own_outputs_and_other_programs_files_do_not_withhold_it(run):
    Path("project.yaml").write_text(SAFE.replace("{tool: read}", "{tool: read}, {tool: pay}"))
    run("test", "--findings", ".", "--format", "json", "--output", "result.json")
    run("accept", "--reason", "Known", "--output", "accepted.yaml")
    run("repair", "--output", "fixed")
    run("check", "--output", "first")
    run("compare", "first", "fixed/permissions.yaml", "--output", "second")
    Path("fixed/permissions.yaml").rename("repaired.yaml")
    for path in [*Path("fixed").glob("*.json"), Path("second/comparison.json")]:
        path.rename(path.name)
    Path("cloud.json").write_text('{"name": "app", "tenant_id": "t", "note": "has no permissions"}')
    Path("tsconfig.json").write_text('{"types": [], // a comment\n}')
    Path("project.yaml").write_text(SAFE)

    assert pf.load(".").warnings == ()


@pytest.mark.parametrize("code", ["NOT_READ", "VACUOUS_RULE"])
def test_no_way_to_check_gives_the_pass(run, code):
    Path("project.yaml").write_text(SAFE if code == "NOT_READ" else NO_SINK)
    if code == "NOT_READ":
        Path("policy.yaml").write_text("version: 1\n" + RULES)
    project = pf.load(".")

    assert not project.check() and project.check().reasons == [code]
    assert list(pf.check_many({"p": project}).verdict) == ["INCONCLUSIVE"]
    assert project.repair().status == "INCONCLUSIVE"
    assert project.allow(tool="read" if code == "NOT_READ" else "post").check().reasons == [code]
    assert (run("check", "--output", "first").code, run("replay", "first", "--output", "again").code) == (3, 3)
    for style in ("terminal", "sarif", "junit", "markdown", "html"):
        ran = run("test", "--format", style)
        assert (ran.code, code in ran.out) == (3, True)


def test_rules_in_a_permissions_file_withhold_the_pass_unless_they_are_the_projects_own(run):
    Path("project.yaml").write_text(SAFE)
    Path("other.yaml").write_text("version: 1\npermissions: [{tool: read}]\n" + RULES)
    Path("same.yaml").write_text(SAFE)

    assert run("check", "project.yaml", "--permissions", "other.yaml", "--output", "first").code == 3
    assert pf.replay("first").result.reasons == ["NOT_READ"]
    edited = pf.load("project.yaml", permissions="other.yaml").deny(tool="pay")
    assert edited.check().bundle().result.reasons == ["NOT_READ"]
    assert run("test", "project.yaml", "--permissions", "same.yaml").code == 0


@pytest.mark.parametrize("effort", [0.01, 1])
@pytest.mark.parametrize(
    "rule",
    [
        "kind: forbidden_action, action: pay, when: amount > 9",
        'kind: forbidden_action, action: pay, when: "seen[x] and amount > n + 9"',
        'kind: forbidden_action, action: pay, when: "seen[x] and not seen[x]"',
        'kind: forbidden_state, when: "any(seen[x] and barred[x] for x in c)"',
        """kind: forbidden_action, action: pay, when: 'holds("untrusted")'""",
        "kind: sensitive_data_flow, label: untrusted",
    ],
)
def test_a_rule_that_can_never_apply_is_not_verified_unless_it_is_a_precaution(rule, effort):
    check = pf.loads(WORLD % rule).check(effort=effort).rules["r"]

    assert (check.status, check.reasons) == ("INCONCLUSIVE", ("VACUOUS_RULE",))
    assert pf.loads(WORLD % f"{rule}, allow_vacuous: true").check(effort=effort)


@pytest.mark.parametrize(
    "when",
    ["any(seen[x] for x in c) and any(not seen[x] for x in c)", "any(seen[x] and not barred[x] for x in c)", "n == 7"],
)
def test_a_rule_that_the_permissions_keep_is_verified(when):
    assert pf.loads(WORLD % f'kind: forbidden_state, when: "{when}"').check()


def test_a_reviewed_draft_of_harmless_tools_passes_until_a_file_beside_it_is_not_read(tmp_path):
    tools = [{"name": "get_current_time", "inputSchema": {"type": "object"}}]

    pf.import_tools({"tools": tools}).review("tools").save(tmp_path / "d")

    assert pf.open_draft(tmp_path / "d").project.check()
    (tmp_path / "d/rules.yaml").write_text(RULES)
    assert pf.open_draft(tmp_path / "d").project.check().reasons == ["NOT_READ"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("kind: forbidden_action", "kind: approval_required, independent: true"),
        ("rules:", "budgets: [{tool: read, limit: 1}]\nrules:"),
        ("rules:", "state: {cap: {type: 0..9, constant: true}}\nrules:"),
        ("{read: {}, pay: {}}", "{read: {server: Bank}, pay: {server: bank}}"),
    ],
)
def test_a_warning_of_a_likely_mistake_withholds_the_pass(old, new):
    assert pf.loads(SAFE.replace(old, new)).check().reasons == ["LIKELY_MISTAKE"]


def test_a_bundle_in_which_an_earlier_release_passed_a_vacuous_rule_replays_as_inconclusive(tmp_path):
    data = pf.loads(NO_SINK).check().bundle().to_dict() | {"policyfuzz": "0.2.0", "build": "0" * 16}
    data["report"] |= {"verdict": "VERIFIED", "exit_code": 0, "reasons": [], "inputs_digest": seal(data)}
    data["report"]["rules"]["leak"] |= {"status": "VERIFIED", "reasons": [], "caveats": ["HOLDS_BY_MODEL"]}
    del data["digest"]
    (tmp_path / "bundle.json").write_text(json.dumps(data | {"digest": canonical.digest(data)}))

    bundle = pf.replay(tmp_path)
    assert (bundle.result.exit_code, "verdict was VERIFIED" in bundle.notes[-1]) == (3, True)
