"""Why a rule holds by the model alone."""

import html
import json
from dataclasses import replace

import pytest
from support import naive, project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.caveats import causes

SHOP = """
version: 1
types: {user: [ann, ben], order: [o1, o2]}
actors: {bot: {roles: bot}, lead: {roles: lead}}
state:
  owner: {type: user, per: order, constant: true, initial: {o1: ann, o2: ben}}
  session: user?
  approved: bool
  left: {type: 0..3, initial: 3}
  right: 0..3
  given: 0..9
stores: {vault: {labels: secret}, web: {external: true}, chat: {external: true}}
actions:
  login: {args: {u: user}, requires: session == none, effects: session = u}
  refund: {args: {o: order, amount: 1..9}, requires: [session != none, amount < 9, "owner[o] == session"]}
  credit: {args: {o: order, amount: 1..9}, requires: amount <= 5, effects: given = amount}
  wipe: {by: bot, requires: approved, capabilities: wipe}
  post: {by: lead, writes: web, capabilities: post}
  swap: {effects: [left = right, right = left]}
permissions: [{tool: "*"}, {tool: swap, role: lead, effect: deny}]
rules:
  - {id: r, %s}
"""
OWN = 'kind: forbidden_action, action: refund, when: "owner[o] != session"'


@pytest.mark.parametrize(
    ("rule", "kind", "message"),
    [
        (OWN, "REQUIRES", "refund requires owner[o] == session"),
        (
            "kind: forbidden_action, action: [refund, credit], when: amount == 9",
            "REQUIRES",
            "credit requires amount <= 5; refund requires amount < 9",
        ),
        ("kind: forbidden_state, when: given > 5", "REQUIRES", "credit requires amount <= 5"),
        ("kind: cumulative_limit, action: login, limit: 1", "REQUIRES", "login requires session == none"),
        (
            "kind: forbidden_action, action: wipe",
            "NEVER_CALLED",
            "wipe requires approved, but wipe can never be called",
        ),
        ("kind: forbidden_action, action: refund, when: amount > 9", "NEVER_MATCHES", "amount > 9 is never true"),
        ("""kind: forbidden_state, when: 'owner["o1"] == "ben"'""", "NEVER_MATCHES", '"ben" is never true'),
        (
            "kind: sequence_restriction, sequence: [login, {action: credit, when: amount > 5 and amount < 3}]",
            "NEVER_MATCHES",
            "amount > 5 and amount < 3 is never true",
        ),
        ("kind: forbidden_state, when: approved and left > 0", "NO_EFFECT", "no action assigns approved, so"),
        ("kind: sensitive_data_flow, label: secret, to: chat", "NO_EFFECT", "no action writes to chat"),
        ("kind: sensitive_data_flow, label: secret", "NO_EFFECT", "no action reads a store that holds secret"),
        ("kind: capability_combination, capabilities: [wipe, post]", "NO_EFFECT", "no actor has actions for all of"),
        ("kind: forbidden_state, when: left + right != 3", "EFFECTS", "even without any 'requires'"),
    ],
)
def test_real_enforcement_is_told_from_a_vacuous_rule(rule, kind, message):
    check = pf.loads(SHOP % rule).check().rules["r"]
    ground = check.holds_because

    assert check.status == ("INCONCLUSIVE" if kind in ("NEVER_MATCHES", "NO_EFFECT") else "VERIFIED")
    assert (ground.kind, ground.vacuous) == (kind, kind not in ("REQUIRES", "EFFECTS"))
    assert ground.message == message if ground.requires else message in ground.message


def test_a_proof_that_leans_on_a_range_says_so():
    counted = project(
        state={"a": "0..3", "b": "0..9"},
        actions={"step": {"requires": "a < 3", "effects": ["a += 1", "b = a"]}},
        rules=[{"id": "r", "kind": "forbidden_state", "when": "b > 2"}],
    )

    assert counted.check().rules["r"].holds_because.message.endswith("as long as values stay within their types")


def test_every_report_says_why(tmp_path):
    result, why = pf.loads(SHOP % OWN).check(), "refund requires owner[o] == session"

    for ending in ("txt", "html", "md", "sarif", "xml"):
        result.save(tmp_path / f"report.{ending}")
        text = html.unescape((tmp_path / f"report.{ending}").read_text(encoding="utf-8")).replace("`", "")
        assert why in text and "nforced by the tool" in text
    assert list(result.rules_frame().why) == [why]
    assert json.loads(result.to_json())["rules"]["r"]["holds_because"] == {
        "kind": "REQUIRES",
        "vacuous": False,
        "message": why,
        "requires": [{"action": "refund", "condition": "owner[o] == session"}],
    }


def test_a_vacuous_rule_is_not_buried_under_many_enforced_ones():
    actions = {f"a{n}": {"args": {"x": "0..9"}, "requires": "x < 5"} for n in range(12)}
    rules = [{"id": name, "kind": "forbidden_action", "action": name, "when": "x > 6"} for name in actions]
    rules[-1]["when"] = "x > 60"
    text = repr(project(actions=actions, rules=rules).check())

    assert "vacuous: a11: x > 60 is never true" in text
    assert "enforced by the tool: also a7, a8, a9 and a10" in text


def test_nothing_is_said_where_the_work_runs_out(monkeypatch):
    monkeypatch.setattr(causes, "_WORK", (0, 10**10))
    monkeypatch.setattr("policyfuzz.engines.budget._LEAST_PART", 0)
    check = pf.loads(SHOP % OWN).check().rules["r"]

    assert (check.status, check.caveats, check.holds_because) == ("VERIFIED", ("HOLDS_BY_MODEL",), None)


def _with_only(spec, requires):
    actions = {
        key: replace(action, requires=tuple(each for each in action.requires if (key, each.text) in requires))
        for key, action in spec.model.actions.items()
    }
    return replace(spec, model=replace(spec.model, actions=actions))


@seeded(30, quick=6, needs_entries=0.05, needs_none=0.15)
def test_the_naive_search_confirms_each_ground_of_generated_projects(seed, tally):
    generated, _ = naive.small_project(f"grounds/{seed}")
    for key, check in generated.check().rules.items():
        if ground := check.holds_because:
            spec, needed = naive.unenforced(generated.spec, key), set(ground.requires)
            tally(needs_entries=needed, needs_none=not needed)
            assert naive.rule_length(_with_only(spec, needed), key, 10**6) is None
            assert (naive.rule_length(_with_only(spec, ()), key, 10**6) is not None) == bool(needed)
