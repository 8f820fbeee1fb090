"""A witness's start goes wherever the witness does: files, reports, real code and repair."""

import json
import re

import pytest
from support import FIXTURES, project

import policyfuzz as pf
from policyfuzz.base import canonical
from policyfuzz.evidence import replay
from policyfuzz.evidence.findings import write_findings
from policyfuzz.language.lints.open_types import could_be_open

CARDS = """
version: 1
types: {customer: any}
state:
  balance: {type: 0..500, per: customer, constant: true, unknown: true}
  paid: {type: bool, per: customer}
actions:
  pay: {args: {c: customer, amount: 1..400}, effects: "paid[c] = true"}
permissions: [{tool: pay, when: "balance[c] >= 300"}]
rules:
  - {id: covered, kind: forbidden_action, action: pay, when: "amount > balance[c]"}
  - {id: rich, kind: forbidden_action, action: pay, when: "balance[c] < 100"}
goals: [{id: work, workflow: pay}]
"""


@pytest.fixture(scope="module")
def result():
    return pf.loads(CARDS).check()


def test_a_finding_is_reproduced_from_its_start(result, tmp_path):
    [path] = write_findings(result, tmp_path)

    assert json.loads(path.read_text())["witness"]["start"]["balance"]["customer_1"] >= 300
    assert pf.reproduce(path).reproduced


def test_a_bundle_is_replayed_by_this_build_and_by_another(result, monkeypatch):
    bundle = result.bundle()
    assert pf.replay(bundle).result.verdict == "COUNTEREXAMPLE"

    monkeypatch.setattr(replay, "build_id", lambda: "other")
    assert "another build" in pf.replay(bundle).notes[-1]
    data = json.loads(bundle.to_json())
    del data["digest"]
    data["report"]["rules"]["covered"]["witness"]["start"]["balance"]["customer_1"] = 500
    with pytest.raises(pf.EvidenceError, match="no witness"):
        replay.replay_text(json.dumps(data | {"digest": canonical.digest(data)}))


@pytest.mark.parametrize("suffix", ["txt", "md", "html", "sarif", "xml"])
def test_each_report_shows_the_start_and_what_a_proof_covers(result, suffix, tmp_path):
    if suffix == "txt":
        text = repr(result)
    else:
        result.save(tmp_path / f"report.{suffix}")
        text = (tmp_path / f"report.{suffix}").read_text().replace("\\", "")

    assert "Start" in text and f"is {result.witness().start['balance']['customer_1']}" in text
    assert "for any number of customer ids, from any starting balance" in text
    assert "customer_3" not in text  # an open type's examples are not its values


def test_frames_and_graphs_show_the_start_and_claim_no_more(result):
    assert "balance[customer_1] is" in result.steps_frame().query("step == 0").changes.iloc[0]
    assert "any number of customer" in result.rules_frame().set_index("rule").covers["rich"]
    assert "At the start" in result.witness().graph().dot
    graph = pf.load(FIXTURES / "business/any-closing.yaml").state_graph(500)
    assert "All" not in graph.description and "3 customer ids" in graph.description


def test_a_named_engine_says_how_far_the_rule_held():
    result = pf.load(FIXTURES / "business/any-closing.yaml").check(engine="explicit", effort=0.05)

    assert result.rules["all-served"].reasons == ("OPEN_TYPE",) and "unreviewed" not in repr(result)
    assert "no witness exists with up to" in repr(result) and "only --engine auto" in repr(result)


class Cards:
    def __init__(self, least=300):
        self.least = least

    def reset(self, start):
        self.balance, self.paid = start["balance"], {}

    def pay(self, call):
        if self.balance[call.arguments["c"]] < self.least:
            raise PermissionError
        self.paid[call.arguments["c"]] = True

    def wiring(self):
        return {"bindings": {"pay": self.pay}, "reset": self.reset, "observe_state": lambda: {"paid": self.paid}}


def test_real_code_is_reset_to_the_start(result):
    assert pf.execute_witness(result, "covered", **Cards().wiring())
    assert pf.conform(pf.loads(CARDS), **Cards().wiring(), runs=10)
    wrong = pf.conform(pf.loads(CARDS), **Cards(least=200).wiring(), runs=30)
    assert any(200 <= each < 300 for each in wrong.disagreement.start["balance"].values())

    unset = pf.execute_witness(result, "covered", **Cards().wiring() | {"reset": lambda: None})
    assert unset.status == "INCONCLUSIVE" and "reset must take the start" in unset.message


@pytest.mark.parametrize(("kind", "written"), [("string", "customer_1"), ("integer", 1)])
def test_an_exported_id_has_the_type_that_the_tool_takes(result, kind, written):
    schema = {"type": "object", "properties": {"c": {"type": kind}, "amount": {"type": "integer"}}}
    [tool] = pf.read_tools([{"name": "pay", "inputSchema": schema}]).tools

    assert pf.export_calls(result.witness(), "anthropic", tools={"pay": tool})[0]["input"]["c"] == written


@pytest.mark.slow
@pytest.mark.parametrize("keep", ["edits", "work"])
def test_a_repair_names_no_id(keep):
    repair = pf.loads(CARDS).repair(keep=keep)

    assert repair.result.verdict == "VERIFIED" and "amount > balance[c]" in repair.best.diff
    assert "for any number of customer ids" in repr(repair)
    assert not any("customer_" in fix.to_yaml() for fix in repair.fixes)


def test_a_baseline_accepts_a_route_from_any_start(result, tmp_path):
    pf.accept(result, output=tmp_path / "baseline.yaml", reason="known")

    assert pf.loads(CARDS).check(baseline=tmp_path / "baseline.yaml").exit_code == 0


def test_any_is_suggested_only_for_values_that_nothing_singles_out():
    listed = CARDS.replace("any}", "[ann, ben]}").replace("unknown: true", "initial: {ann: 300}")

    [note] = could_be_open(pf.loads(listed).spec)
    assert "'customer: any'" in note and "balance 'unknown: true'" in note
    assert not list(could_be_open(pf.loads(listed.replace("balance[c] < 100", "c == 'ben'")).spec))


def test_any_is_not_suggested_for_a_status_or_a_choice():
    loaded = project(
        types={"status": ["open", "closed"], "priority": ["low", "high"]},
        state={"now": "status"},
        actions={"set": {"args": {"s": "status", "p": "priority"}, "effects": "now = s"}},
        rules=[{"id": "r", "kind": "forbidden_action", "action": "set", "when": "s == now"}],
    )

    assert not list(could_be_open(loaded.spec))


def test_a_page_counts_the_routes_that_it_has_no_room_for():
    stores = [f"out{number}" for number in range(400)]
    result = project(
        stores={"db": {"labels": ["secret"]}} | {name: {"external": True} for name in stores},
        actions={"send": {"args": {"to": stores}, "reads": "db", "writes": "{to}"}},
        rules=[{"id": "r", "kind": "sensitive_data_flow", "label": "secret", "to": stores}],
    ).check(effort=0)

    page = result._repr_html_()
    shown, [left_out] = page.count("<b>To out"), re.findall(r"(\d+) more routes", page)
    assert shown < 200 and shown + int(left_out) == len(result.routes) == 400
