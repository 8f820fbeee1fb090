"""Routes and baselines in SARIF and JUnit."""

import json
import subprocess
from xml.etree import ElementTree

import pytest
import yaml
from support import ROOT
from support.routes import two_ways_out
from support.sarif import schema_errors

import policyfuzz as pf
from policyfuzz.reports import formats
from policyfuzz.reports.builders import alerts


def results(result):
    return json.loads(formats.render(result, "sarif"))["runs"][0]["results"]


def identities(result):
    return {(each["ruleId"], *each["partialFingerprints"].values()) for each in results(result)}


def failures(result):
    root = ElementTree.fromstring(formats.render(result, "junit").encode())
    return [each.text for tag in ("failure", "error") for each in root.iter(tag)]


@pytest.fixture
def accepted(tmp_path):
    pf.accept(two_ways_out(), reason="only staff read it", output=tmp_path / "accepted.yaml")
    return tmp_path / "accepted.yaml"


def test_a_later_route_is_a_new_alert_and_the_others_stay_the_same():
    before, after = two_ways_out().check(), two_ways_out(upload={"writes": "web"}).check()

    ((rule_id, _),) = identities(after) - identities(before)

    assert identities(before) < identities(after) and ("leak", f"{after.findings[0].fingerprint}:1") in identities(
        before
    )
    (new,) = (each for each in results(after) if each["ruleId"] == rule_id)
    assert "upload" in new["message"]["text"] and new["codeFlows"]


@pytest.mark.parametrize("limits", [{}, {"max_depth": 1}])
def test_routes_that_share_an_alert_give_a_new_one_when_they_change(monkeypatch, limits):
    monkeypatch.setattr(alerts, "_ROUTE_ALERTS", 0)
    one, other = (two_ways_out(**{name: {"writes": "web"}}).check(**limits) for name in ("upload", "mail"))

    assert len(identities(one) - identities(other)) == 1


def test_accepted_routes_are_a_note_with_their_reason(accepted):
    result = two_ways_out().deny("post").check(baseline=accepted)

    (only,) = results(result)

    assert (only["level"], only["suppressions"][0]["justification"]) == ("note", "only staff read it")
    assert only["properties"]["status"] == "COUNTEREXAMPLE" and not failures(result)
    assert all("no longer open" in formats.render(result, style) for style in ("sarif", "junit"))


def test_dismissing_an_accepted_risk_cannot_dismiss_a_later_breach(accepted):
    (note,) = results(two_ways_out().check(baseline=accepted))
    breaches = results(two_ways_out(upload={"writes": "web"}).check(baseline=accepted))

    assert note["ruleId"] == "rule/ACCEPTED/leak"
    for key in ("ruleId", "partialFingerprints"):
        assert note[key] not in [each[key] for each in breaches]


def test_only_the_new_route_is_an_error(accepted):
    result = two_ways_out(upload={"writes": "web"}).check(baseline=accepted)

    assert [(each["level"], "upload" in str(each["codeFlows"])) for each in results(result)] == [("error", True)] * 2
    (failure,) = failures(result)
    assert "upload" in failure and "by post" not in failure


@pytest.mark.parametrize("limits", [{}, {"max_depth": 1}, {"timeout": 0}, {"engine": "fuzz"}])
@pytest.mark.parametrize("more", [{}, {"upload": {"writes": "web"}}, {"idle": {"writes": "web", "requires": "false"}}])
def test_both_formats_agree_with_the_exit_code(accepted, limits, more):
    result = two_ways_out(**more).check(baseline=accepted, **limits)

    assert any(each["level"] == "error" for each in results(result)) == bool(failures(result)) == bool(result.exit_code)
    assert schema_errors(formats.render(result, "sarif")) == []


def test_the_starter_workflow_names_a_baseline_only_if_there_is_one():
    workflow = yaml.safe_load((ROOT / "examples/ci/github-actions.yml").read_text())
    (command,) = (
        step["run"] for step in workflow["jobs"]["check"]["steps"] if "policyfuzz test" in step.get("run", "")
    )

    for value, expected in (("", []), ("known risks.yaml", ["--baseline", "known risks.yaml"])):
        script = 'policyfuzz() { printf "%s\\n" "$@"; }\n' + command
        environment = {"POLICYFUZZ_PROJECT": "policy", "POLICYFUZZ_BASELINE": value}
        words = subprocess.run(["/bin/sh", "-c", script], env=environment, capture_output=True, text=True).stdout
        assert words.splitlines()[8:] == expected
