"""What a user sees of loopholes, in each format."""

import json
from xml.etree import ElementTree

import pytest
import yaml
from support.sarif import schema_errors

import policyfuzz as pf
from policyfuzz.reports.formats import render

FARES = """\
version: 1
types: {booking: any, cabin: [basic, business]}
state:
  cabin_of: {type: cabin, per: booking, unknown: true}
actions:
  change: {args: {b: booking, meal: bool, seat: 1..3, to: cabin}, effects: "cabin_of[b] = to"}
  cancel: {args: {b: booking}}
  reroute: {args: {b: booking}}
permissions:
  - {id: all, tool: "*"}
  - {id: basic-is-final, tool: [cancel, reroute], when: 'cabin_of[b] == "basic"', effect: deny}
"""
SHOP = """\
version: 1
state: {binned: bool, gone: bool}
actions:
  refund: {args: {amount: 1..500}}
  credit: {args: {amount: 1..100}}
  close_ticket: {}
  delete: {effects: gone = true}
  bin: {effects: binned = true}
  empty_bin: {requires: binned, effects: gone = true}
permissions:
  - {id: small-refunds, tool: refund, when: amount <= 60}
  - {id: the-rest, tool: [credit, close_ticket, bin, empty_bin]}
budgets:
  - {id: credits, tool: credit, charge: amount, limit: 100, reset_by: close_ticket}
"""


@pytest.fixture
def fares(tmp_path):
    (tmp_path / "fares.yaml").write_text(FARES)
    return pf.load(tmp_path / "fares.yaml")


def test_a_loophole_is_told_by_the_stopped_call_its_line_and_only_the_values_that_matter(fares):
    told = repr(fares.loopholes())

    assert "denied by basic-is-final (fares.yaml:11)" in told
    assert "change(b=booking_1, to=business, ...)" in told
    assert "because cabin_of[booking_1] became business" in told


def test_alike_loopholes_are_told_once_and_each_has_a_row(fares):
    found = fares.loopholes()

    assert repr(found).count("LOOPHOLE (unlock)") == 1
    assert "Alike    past basic-is-final (fares.yaml:11), agent: reroute(b=booking_1)" in repr(found)
    assert list(found.frame()["tool"]) == ["cancel", "reroute"]


def test_each_kind_says_what_the_agent_got_in_words_and_in_its_graph():
    found = {each.kind: each for each in pf.loads(SHOP).loopholes()}

    for kind, got in {"split": "amount comes to", "reset": "above 100", "detour": "gone is true"}.items():
        assert got in repr(found[kind])
        assert "STOPPED" in found[kind].graph().dot and got in found[kind].graph().description
    assert "denied by default" in repr(found["detour"])
    assert "give default" not in repr(found["detour"])


def test_both_printed_ways_on_work_when_pasted(fares):
    told = repr(fares.loopholes())
    rules = yaml.safe_load(told.partition("test and repair:")[2].partition("  If it is meant")[0])
    key = told.partition("this key:")[2].split("\n")[1].strip()

    assert pf.Project.from_dict(fares.to_dict() | rules).check().verdict == "COUNTEREXAMPLE"
    assert pf.loads(FARES.replace("effect: deny", f"effect: deny, {key}")).loopholes()


def test_sarif_points_at_the_entry_and_junit_fails_for_each_loophole(fares):
    found = fares.loopholes()
    sarif, junit = render(found, "sarif"), ElementTree.fromstring(render(found, "junit"))

    assert schema_errors(sarif) == []
    alerts = json.loads(sarif)["runs"][0]["results"]
    assert [each["locations"][0]["physicalLocation"]["region"]["startLine"] for each in alerts] == [11, 11]
    assert len({each["ruleId"] for each in alerts}) == 2
    assert (junit.get("failures"), junit.get("errors")) == ("2", "0")


def test_none_says_what_was_proven_and_what_was_left_out_as_meant(fares):
    found = fares.with_unlocked_by(*fares.loopholes()).loopholes()

    assert "proven that no actor gets round basic-is-final" in repr(found)
    assert "any number of booking ids" in repr(found) and "basic-is-final by change" in repr(found)
    assert found.frame().empty


def test_what_is_undecided_is_a_pass_in_no_format(fares):
    found = fares.loopholes(max_depth=1)

    assert found.exit_code == 3
    for style in ("terminal", "markdown", "html"):
        assert "INCONCLUSIVE" in render(found, style) and "NO LOOPHOLE" not in render(found, style)
    assert {each["level"] for each in json.loads(render(found, "sarif"))["runs"][0]["results"]} == {"error"}
    assert int(ElementTree.fromstring(render(found, "junit")).get("errors")) > 0
    assert set(found.frame()["status"]) == {"UNDECIDED"}


@pytest.mark.parametrize("style", ["html", "junit"])
def test_a_name_stays_text(style):
    found = pf.loads(FARES.replace("id: basic-is-final", 'id: "<script>x</script>"')).loopholes()

    assert "<script>x" not in render(found, style)


def test_a_cedar_policy_is_named_by_its_line_and_takes_the_printed_annotation(tmp_path):
    pytest.importorskip("cedarpy")
    policy = 'permit (principal, action == AgentCore::Action::"Shop___refund", resource)\n'
    policy += "when { context.input.amount <= 60 };\n"
    (path := tmp_path / "policy.cedar").write_text(f"// Refunds\n{policy}")
    model = pf.loads("{version: 1, actions: {refund: {args: {amount: 1..500}}}}")
    found = model.with_permissions(path).loopholes()

    [place] = json.loads(render(found, "sarif"))["runs"][0]["results"][0]["locations"]
    assert place["physicalLocation"]["artifactLocation"]["uri"].endswith("policy.cedar")
    assert place["physicalLocation"]["region"]["startLine"] == 2
    path.write_text(repr(found).partition("this annotation:")[2].split("\n")[1] + f"\n{policy}")
    assert model.with_permissions(path).loopholes()


def test_a_call_that_is_made_twice_is_told_twice():
    [split] = pf.loads(
        "{version: 1, actions: {pay: {args: {amount: 1..2}}}, permissions: [{id: cap, when: amount <= 1}]}"
    ).loopholes()

    assert "pay(amount=1), then agent: pay(amount=1)" in split.graph().description
