"""What CI systems make of our output: no commands in a log, and SARIF that follows the standard's prose."""

import html
import json
import re
from xml.etree import ElementTree

import pytest
from support import claude

import policyfuzz as pf
from policyfuzz.base.ci_commands import inert_json, inert_markup, inert_text
from policyfuzz.cli import run

NAME = "::error::a ##[error]b ##vso[task.complete]c ##teamcity[message] section_start:1:d"
COMMAND = re.compile(r"^\s*::|##\w*\[|section_start:\d|^(---|\+\+\+|~~~|\^\^\^)\s|\x1b")


def commands_in(text):
    return [line for line in re.split("[\r\n]", text.replace("\ufe0f", "")) if COMMAND.search(line)]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rules = [
        {"id": NAME, "description": f"x\n{NAME}", "kind": "forbidden_action", "action": "post"},
        {"id": "no-wipe", "kind": "forbidden_action", "action": "wipe"},
    ]
    data = {"version": 1, "actions": {"post": {}, "wipe": {}}, "rules": rules}
    (tmp_path / "p.json").write_text(json.dumps(data | {"permissions": [{"tool": "*"}, {"tool": "post"}]}))
    return "p.json"


@pytest.mark.parametrize(
    "text",
    [NAME, "a\n \u3000::x::", "a\r::x::", "\ufe0f:\ufe0f:x::", "#\ufe0f#\ufe0f[x]", "###[x]", "--- a", "^^^ +++"],
)
def test_each_notation_escapes_a_marker_and_keeps_its_meaning(text):
    assert not commands_in(inert_text(text)) and inert_text(inert_text(text)) == inert_text(text)
    assert not commands_in(document := inert_json(json.dumps([text]))) and json.loads(document) == [text]
    if "\r" not in text:
        assert not commands_in(markup := inert_markup(text)) and html.unescape(markup) == text


def test_ordinary_text_is_left_alone():
    text = "## Title [1]\n| --- |\nstd::vector a[0] #1\n\tcafé"
    assert inert_text(text) == text


@pytest.mark.parametrize("style", ["terminal", "json", "sarif", "junit", "markdown", "html"])
def test_no_report_on_standard_output_holds_a_command(project, style, capfd):
    assert run(["test", project, "--format", style, "--routes"]) == 1

    out, err = capfd.readouterr()
    assert "teamcity" in out and not commands_in(out + err)
    if style == "json":
        assert NAME in [each["rule"] for each in json.loads(out)["findings"]]
    if style == "junit":
        assert NAME in [each.get("name") for each in ElementTree.fromstring(out.encode()).iter("testcase")]


@pytest.mark.parametrize("words", [["test", "bad.yaml"], ["test", NAME], ["test", "p.json", "--format", NAME], [NAME]])
def test_no_error_holds_a_command(project, tmp_path, words, capfd):
    (tmp_path / "bad.yaml").write_text(f"version: 1\nrulez: 1  # {NAME}\n")

    assert run(words) == 2

    err = capfd.readouterr().err
    assert "##" in err and not commands_in(err)


def test_nothing_that_a_test_prints_holds_a_command(project):
    result = pf.load(project).check()
    with pytest.raises(pf.NotVerifiedError) as caught:
        result.assert_verified()

    for each in (result, caught.value, result.findings, result.witness(NAME), result.routes, result.rules[NAME]):
        assert "teamcity" in repr(each) and not commands_in(repr(each)) + commands_in(str(each))


def test_wrapping_starts_no_line_with_a_command(tmp_path):
    claude.settings(tmp_path, [f"Bash(t{n} | {'::error::hello ' * 5})" for n in range(3)])

    text = str(pf.audit(tmp_path))

    assert re.search(r"^ +\\x3a:error", text, re.MULTILINE) and not commands_in(text)


def sarif_of(capfd, *words):
    capfd.readouterr()
    run([*words, "--format", "sarif"])
    return json.loads(capfd.readouterr().out)["runs"][0]


def test_sarif_follows_the_prose_of_the_standard(project, capfd):
    run(["accept", project, "--rule", "no-wipe", "--reason", "Known", "--output", "accepted.yaml"])

    log = sarif_of(capfd, "test", project, "--baseline", "accepted.yaml")

    assert all(rule.get("name") != rule["id"] for rule in log["tool"]["driver"]["rules"])
    assert [each["level"] for each in log["results"] if each["suppressions"]] == ["note"]
    flow = log["results"][0]["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [each["executionOrder"] for each in flow] == [1, 2]


def test_an_audit_points_into_its_own_folder_and_gives_accepted_risks_their_own_ids(project, tmp_path, capfd):
    (tmp_path / ".git").mkdir()
    (tmp_path / "packages/api").mkdir(parents=True)
    opened = sarif_of(capfd, "audit", "packages/api")["results"]
    pf.audit("packages/api").accept(reason="Known", output="accepted.yaml")

    accepted = sarif_of(capfd, "audit", "packages/api", "--baseline", "accepted.yaml")["results"]

    places = {each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in opened}
    assert places == {"packages/api/.claude/settings.json"}
    assert accepted and all(each["suppressions"] and "Known" in each["message"]["text"] for each in accepted)
    assert {each["ruleId"] for each in opened}.isdisjoint(each["ruleId"] for each in accepted)
