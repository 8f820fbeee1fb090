"""Findings, bundles and baselines where there are many conversations, and where calls can fail."""

import copy
import json
from pathlib import Path

import pytest
from support import FIXTURES, project

import policyfuzz as pf
from policyfuzz.base import canonical
from policyfuzz.evidence import findings
from policyfuzz.evidence.bundle import seal
from policyfuzz.evidence.replay import replay_text

CHATS = FIXTURES / "conversations"
NAMES = sorted(path.name for path in CHATS.glob("*.yaml"))
TIERS = {
    "version": 1,
    "conversations": "any",
    "state": {
        "vip": {"type": "bool", "unknown": True, "scope": "conversation"},
        "open": {"type": "bool", "scope": "shared"},
    },
    "actions": {"unlock": {"requires": "vip", "effects": "open = true"}, "enter": {"requires": "open"}},
    "rules": [{"id": "vips-only", "kind": "forbidden_action", "action": "enter", "when": "not vip"}],
}


def the_finding():
    [path] = Path("findings").glob("PF-*.json")
    return path


@pytest.mark.parametrize("is_excerpt", [False, True])
@pytest.mark.parametrize("name", [*NAMES, "tiers"])
def test_a_finding_and_a_bundle_play_the_same_conversations_failures_and_starts(run, monkeypatch, name, is_excerpt):
    Path("p.yaml").write_text(json.dumps(TIERS) if name == "tiers" else (CHATS / name).read_text())
    monkeypatch.setattr(findings, "_MOST_REPEATED", -1 if is_excerpt else 10**9)
    result = pf.load("p.yaml").check()
    witness = result.findings[0].witness

    assert run("test", "p.yaml").code == 1

    for again in (
        pf.reproduce(the_finding()).witness,
        replay_text(result.bundle().to_json()).result.findings[0].witness,
    ):
        assert (again.calls, again.start) == (witness.calls, witness.start)
    is_plain = len({call.conversation for call in witness.calls}) == 1 and not witness.calls[0].failed
    assert is_plain == (name in ("daily-cap.yaml", "history-is-enforced.yaml", "window-closes.yaml"))
    assert not is_excerpt or len(json.loads(the_finding().read_text())["project"]["rules"]) == 1 + len(
        result.spec.enforced_rules
    )


@pytest.mark.parametrize("build", [None, "another"])
@pytest.mark.parametrize(
    ("name", "position", "forged"),
    [
        ("second-chat-publishes.yaml", 2, {"conversation": "conversation_1"}),
        ("failed-read-still-reads.yaml", 0, {"failed": False}),
        ("failed-read-still-reads.yaml", 1, {"failed": True}),
        ("failed-read-still-reads.yaml", 1, {"conversation": "conversation_2"}),
    ],
)
def test_a_forged_conversation_or_failure_is_caught(name, position, forged, build):
    data = pf.load(CHATS / name).check().bundle().to_dict()

    def resealed():
        data["build"] = build or data["build"]
        data["report"]["inputs_digest"] = seal(data)
        return json.dumps(data | {"digest": canonical.digest({k: v for k, v in data.items() if k != "digest"})})

    replay_text(resealed())
    data["report"]["rules"]["leak"]["witness"]["steps"][position] |= forged

    with pytest.raises(pf.EvidenceError, match="is false"):
        replay_text(resealed())


def test_a_finding_of_two_conversations_does_not_pass_for_fixed_in_a_project_of_one(run):
    text = (CHATS / "second-chat-publishes.yaml").read_text()
    Path("project.yaml").write_text(text)
    run("test", ".")
    Path("project.yaml").write_text(text.replace("conversations: any\n", ""))

    with pytest.raises(pf.UsageError, match="spans several conversations"):
        pf.reproduce(the_finding(), policy=".")


def test_the_sandbox_is_one_conversation_unless_the_policy_says_otherwise(run):
    policy = {
        "version": 1,
        "budgets": [{"tool": "refund", "limit": 100, "scope": "conversation"}],
        "rules": [{"id": "cap", "kind": "cumulative_limit", "action": "refund", "field": "amount", "limit": 100}],
    }
    Path("policy.yaml").write_text(json.dumps(policy))
    assert run("test", "policy.yaml", "--sandbox").code == 0

    Path("policy.yaml").write_text(json.dumps(policy | {"conversations": "any"}))
    assert run("test", "policy.yaml", "--sandbox").code == 1
    assert pf.reproduce(the_finding(), policy=".")
    assert (
        run("check", "policy.yaml", "--sandbox", "--output", "out").code
        == run("replay", "out", "--output", "again").code
        == 1
    )


def test_a_finding_from_before_the_sandbox_had_scopes_still_knows_it(run):
    rule = {"id": "admin", "kind": "forbidden_state", "when": "is_admin"}
    Path("policy.yaml").write_text(json.dumps({"version": 1, "rules": [rule]}))
    run("test", "policy.yaml", "--sandbox")
    data = json.loads(the_finding().read_text())
    for entry in (*data["project"]["state"].values(), *data["project"]["actions"].values()):
        entry.pop("scope" if "type" in entry else "succeeds_when", None)
    data["project"]["state"]["is_admin"] = "bool"
    the_finding().write_text(json.dumps(data))

    assert pf.reproduce(the_finding(), policy=".")


SHOP = {
    "conversations": "any",
    "state": {"verified": {"type": "bool", "scope": "conversation"}, "paid": {"type": "bool", "scope": "shared"}},
    "stores": {
        "payroll": {"labels": "secret"},
        "notes": {"scope": "conversation"},
        "alarms": {},
        "web": {"external": True},
    },
    "actions": {
        "verify": {"effects": "verified = true"},
        "refund": {"args": {"amount": "1..100"}, "requires": "verified"},
        "bonus": {"requires": "not paid", "effects": "paid = true"},
        "read": {"reads": "payroll", "writes": "alarms"},
        "save": {"writes": "notes"},
        "publish": {"copies": {"notes": "web"}},
        "wipe": {"requires": 'not holds("secret", "alarms")'},
    },
    "budgets": [{"tool": "refund", "charge": "amount", "limit": 150}],
    "rules": [
        {
            "id": "cap",
            "kind": "cumulative_limit",
            "action": "refund",
            "field": "amount",
            "limit": 100,
            "scope": "conversation",
        },
        {"id": "bonus", "kind": "forbidden_action", "action": "bonus"},
        {"id": "leak", "kind": "sensitive_data_flow", "label": "secret"},
        {"id": "wipe", "kind": "forbidden_action", "action": "wipe"},
    ],
}


def shop(path=(), value=None):
    data = holder = copy.deepcopy(SHOP)
    for key in path[:-1]:
        holder = holder[key]
    if path:
        holder[path[-1]] = value
    return {key: each for key, each in data.items() if each is not None}


def widened(run, then, now):
    Path("then.json").write_text(json.dumps({"version": 1} | then))
    assert run("accept", "then.json", "--output", "b.yaml", "--reason", "known").code == 0
    assert project(**then).check(baseline="b.yaml")
    return {route.rule: route.widened for route in project(**now).check(baseline="b.yaml").baseline.new}


@pytest.mark.parametrize(
    ("path", "value", "rule", "why"),
    [
        (("budgets", 0, "scope"), "conversation", "cap", "budget b1 is now separate for each conversation"),
        (("state", "verified", "scope"), "shared", "cap", "verified is now shared by all conversations"),
        (("state", "paid", "scope"), "conversation", "bonus", "paid is now separate for each conversation"),
        (("stores", "notes", "scope"), "shared", "leak", "notes is now shared by all conversations"),
        (("stores", "alarms", "scope"), "conversation", "wipe", "alarms is now separate for each conversation"),
        (("rules", 0, "scope"), "shared", "cap", "the history of rule cap is now shared by all conversations"),
        (("actions", "verify", "fails_when"), {"matches": "Error*"}, "cap", "verify can now fail"),
    ],
)
def test_a_change_of_scope_or_a_new_failure_widens_just_the_routes_behind_it(run, path, value, rule, why):
    assert widened(run, shop(), shop(path, value)) == {rule: (why,)}


def test_more_conversations_widen_every_route(run):
    assert widened(run, shop(["conversations"]), shop()).keys() == {"cap", "bonus", "leak", "wipe"}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("budgets", 0, "scope"), "conversation"),
        (("rules", 0, "scope"), "shared"),
        (("actions", "verify", "fails_when"), {"matches": "Error*"}),
    ],
)
def test_the_opposite_change_widens_nothing(run, path, value):
    assert widened(run, shop(path, value), shop()) == {}


def test_a_store_that_is_no_longer_shared_does_not_widen_a_flow_through_it(run):
    assert "leak" not in widened(run, shop(("stores", "notes", "scope"), "shared"), shop())


def test_a_new_way_to_hand_data_to_another_conversation_widens_a_flow(run):
    then = pf.load(CHATS / "second-chat-publishes.yaml").to_dict()
    now = copy.deepcopy(then)
    now["actions"]["save_draft"] = {"writes": "notes"}

    assert widened(run, then, now) == {"leak": ("save_draft can now pass on the label secret",)}
