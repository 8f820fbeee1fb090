"""Caveats, routes, baselines and evidence for periods, volatile cells and entries with `breaks`."""

import json

import jsonschema
import pytest
from support import ROOT

import policyfuzz as pf
from policyfuzz.evidence.findings import excerpt, write_findings
from policyfuzz.evidence.replay import replay_text
from policyfuzz.evidence.reproduction import reproduce

SHOP = """
version: 1
timezone: Europe/Berlin
state:
  price: {type: 0..9, unknown: true}
  most: {type: 0..9, constant: true, initial: 7}
stores: {files: {labels: secret}, web: {external: true}}
actions:
  approve: {by: boss}
  look: {reads: files, returns: {price: cost}}
  pay: {args: {amount: 1..9}, requires: price < 5, writes: web}
  other: {}
actors: {clerk: {roles: staff}, boss: {roles: staff}}
permissions:
  - {tool: "*"}
  - {breaks: [large, daily, approved, leak, elsewhere], effect: deny, message: Stop}
budgets:
  - {id: b, tool: pay, charge: 1, limit: 3, period: day}
rules:
  - {id: any, kind: forbidden_action, action: pay, message: Never}
  - {id: large, kind: forbidden_action, action: pay, when: amount > most}
  - {id: daily, kind: cumulative_limit, action: pay, field: amount, limit: 12, period: month}
  - {id: approved, kind: approval_required, action: pay, approved_by: approve}
  - {id: leak, kind: sensitive_data_flow, label: secret}
  - {id: elsewhere, kind: forbidden_action, action: other}
"""


def changed(text, old, new):
    assert old in text
    return pf.loads(text.replace(old, new))


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "accepted.yaml"
    pf.accept(pf.loads(SHOP), reason="bounded", output=path)
    return path


def test_a_rule_that_its_own_entry_keeps_has_no_caveat():
    result = pf.loads(SHOP).check()

    kept = {key: (str(each.status), each.caveats) for key, each in result.rules.items() if key != "any"}
    assert kept == dict.fromkeys(["large", "daily", "approved", "leak", "elsewhere"], ("VERIFIED", ()))
    assert result.never_enabled == ["other"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("period: day", "period: hour", "budget b now starts again each hour, and did each day"),
        ("Europe/Berlin", "Asia/Tokyo", "budget b now goes by the days of Asia/Tokyo"),
        ("unknown: true", "unknown: true, volatile: true", "price is now volatile"),
        ("[large, ", "[", "that were refused, such as amount="),
        ("daily, approved", "approved", "that were refused"),
        ("approved, leak", "leak", "that were refused"),
        ("leak, elsewhere", "elsewhere", "that were refused"),
        ("effect: deny", "effect: ask", "that were refused"),
        ("amount > most", "amount > most + 1", "such as amount=8"),
        ("initial: 7", "initial: 8", "the value of most has changed"),
        ("limit: 12", "limit: 13", "that were refused"),
        ("period: month", "period: day", "that were refused"),
        ("limit: 12", "limit: 12, scope_argument: [actor, amount]", "that were refused"),
        ("approved_by: approve", "approved_by: approve, reusable: true", "that were refused"),
        ("approve: {by: boss}", "approve: {}", "clerk may now call approve"),
        ("other: {}", "other: {}\n  wipe: {forgets: true}", "wipe can now clear the label secret"),
    ],
)
def test_an_accepted_route_reopens(accepted, old, new, said):
    result = changed(SHOP, old, new).check(baseline=accepted)

    assert said in " ".join(sentence for route in result.baseline.new for sentence in route.widened)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("message: Never", "message: Not now"),
        ("message: Stop", "message: Halt"),
        ("limit: 12", "limit: 11, message: Too much"),
        ("period: day", "period: month, message: Later"),
        ("amount > most", "amount >= most"),
        ("{price: cost}", "{price: {from: costs, count: true}}"),
        ("[large, daily, approved, leak, elsewhere]", "[elsewhere, leak, approved, daily, large]"),
    ],
)
def test_an_accepted_route_stays_accepted(accepted, old, new):
    assert changed(SHOP, old, new).check(baseline=accepted)


WAITING = """
version: 1
timezone: Europe/Berlin
types: {item: any}
state:
  price: {type: 1..9, per: item, unknown: true, volatile: true}
  last: {type: 0..9, per: item}
actions:
  buy: {args: {i: item}, effects: "last[i] = price[i]"}
permissions: [{tool: buy}]
budgets: [{tool: buy, charge: 1, limit: 1, period: day}]
rules:
  - {id: dearer, kind: forbidden_action, action: buy, when: "0 < last[i] < price[i]"}
  - {id: monthly, kind: cumulative_limit, action: buy, limit: 2, period: month}
"""


@pytest.mark.slow
def test_a_route_of_a_rule_reopens_with_another_period(tmp_path):
    pf.accept(pf.loads(WAITING), reason="bounded", output=tmp_path / "a.yaml")

    assert pf.loads(WAITING).check(baseline=tmp_path / "a.yaml")
    [route] = changed(WAITING, ", period: month", "").check(baseline=tmp_path / "a.yaml").baseline.new
    assert route.widened == ("rule monthly has another 'period'",)


@pytest.mark.slow
def test_evidence_keeps_waits_and_facts(tmp_path):
    result = pf.loads(WAITING).check()
    witness, text = result.witness("dearer"), result.bundle().to_json()
    finding = write_findings(result, tmp_path)[0]

    assert [step.period for step in witness.steps] == [None, "day", None]
    assert any(step.facts for step in witness.steps)
    assert [str(route.status) for route in result.routes] == ["OPEN", "OPEN"]
    assert replay_text(text).result.witness("dearer").calls == witness.calls
    assert [step.to_dict() for step in reproduce(finding).witness.steps] == witness.to_dict()["steps"]
    assert [rule["id"] for rule in excerpt(result.spec, witness)["rules"]] == ["dearer"]
    for kind, data in (("bundle", text), ("finding", finding.read_text())):
        jsonschema.validate(json.loads(data), json.loads((ROOT / f"schemas/{kind}.schema.json").read_text()))


def test_a_state_that_only_a_changing_fact_can_make_forbidden_has_a_route(tmp_path):
    project = pf.loads("""
    version: 1
    state: {price: {type: 0..9, unknown: true, volatile: true}, held: bool}
    actions:
      buy: {requires: price < 5 and not held, effects: held = true}
      look: {}
    rules: [{id: r, kind: forbidden_state, when: held and price > 5}]
    """)
    (tmp_path / "none.yaml").write_text("format: policyfuzz-baseline\nversion: 1\naccepted: []\n")

    result = project.check(baseline=tmp_path / "none.yaml")

    assert result.verdict == "COUNTEREXAMPLE"
    assert result.exit_code == 1 and [route.action for route in result.baseline.new] == ["buy"]
    [finding] = write_findings(result, tmp_path)
    assert reproduce(finding).witness.steps[-1].facts_after == {"price": 6}
    assert pf.export_calls(result.witness("r"), "anthropic")[-1]["facts_after"] == {"price": 6}


def test_a_tool_that_keeps_a_rule_across_days_is_named():
    result = pf.loads("""
    version: 1
    state: {price: {type: 0..9, unknown: true, volatile: true}, last: 0..9}
    actions:
      buy: {requires: last == 0 or price <= last, effects: last = price}
    rules: [{id: r, kind: cumulative_limit, action: buy, when: 0 < last < price, limit: 0, period: day}]
    """).check()

    assert result.rules["r"].holds_because.requires == (("buy", "last == 0 or price <= last"),)


def test_an_enforced_flow_rule_closes_only_the_routes_that_its_entry_covers():
    result = pf.loads("""
    version: 1
    stores: {a: {labels: secret}, b: {labels: secret}, web: {external: true}}
    actions: {read_a: {reads: a}, read_b: {reads: b}, post: {writes: web}, mail: {writes: web}}
    permissions: [{tool: "*"}, {tool: mail, breaks: leak, effect: deny}]
    rules: [{id: leak, kind: sensitive_data_flow, label: secret}]
    """).check()

    assert {(route.source, route.tool) for route in result.routes} == {("a", "post"), ("b", "post")}
    assert (result.exposure["leak"].reads, result.exposure["leak"].sends) == (("read_a", "read_b"), ("post",))
