"""Markdown, SARIF, JUnit and the HTML page, read back as their consumers read them."""

import json
import shutil
import subprocess
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
import yaml
from support import CASES, EXPECTED, HOSTILE, ROOT, case, project, replace_in
from support.forms import as_comment
from support.sarif import schema_errors

import policyfuzz as pf
from policyfuzz.base.text import printable
from policyfuzz.reports import formats, wording
from policyfuzz.reports.model import Notice
from policyfuzz.reports.writers import markdown

WORKFLOWS = [ROOT / "examples/ci/github-actions.yml", ROOT / ".github/workflows/ci.yml"]
NAMES = [
    *HOSTILE,
    "x\x1b[31m\x00\u202e\ufffe",
    "two\n\n# lines",
    "[click](https://example.invalid) ![](a.png)",
    "</details></summary><!--",
    "@someone #1 :smile: $x$",
    "a\\|b ``` **c** _d_ ~~e~~",
]


def hostile(name):
    return project(
        id=name,
        actors={name: {"roles": "agent"}},
        actions={"act": {"args": {"value": [name, "other"]}}},
        permissions=[{"id": name, "role": "agent", "tool": "act"}],
        rules=[{"id": name, "description": name, "kind": "forbidden_action", "action": "act"}],
        goals=[{"id": name, "workflow": "act"}],
    )


def asking():
    return project(
        actions={"wipe": {}, "look": {}},
        permissions=[{"tool": "wipe", "effect": "ask"}, {"tool": "look"}],
        rules=[{"id": "never", "kind": "forbidden_action", "action": "wipe"}],
    )


RESULTS = {name: lambda name=name: case(name).check() for name in EXPECTED if (CASES / name).is_dir()} | {
    "cut-off": lambda: case("forty-steps-deep").check(max_depth=2),
    "timed-out": lambda: case("split-refund").check(timeout=0),
    "caveat": lambda: asking().check(),
    "strict-caveat": lambda: asking().check(fail_on_inconclusive=True),
    "hostile": lambda: hostile(" ".join(NAMES).replace(",", "") * 9).check(),
}


@pytest.fixture(scope="module", params=RESULTS)
def result(request):
    return RESULTS[request.param]()


def sarif_run(result):
    return json.loads(formats.render(result, "sarif"))["runs"][0]


def junit(result):
    return ElementTree.fromstring(formats.render(result, "junit").encode())


def place(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]


class Rendered(HTMLParser):
    """Markdown as a browser gets it: its tags, its text, and the text outside code, where GitHub makes links."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.prose, self.in_code = [], "", "", False
        self.feed(pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"]).render(text))

    def handle_starttag(self, tag, attrs):
        self.in_code |= tag == "code"
        self.tags += [tag] * (tag != "code")

    def handle_endtag(self, tag):
        self.in_code &= tag != "code"

    def handle_data(self, data):
        self.text += data
        self.prose += "" if self.in_code else data


def test_sarif_follows_its_schema(result):
    assert schema_errors(formats.render(result, "sarif")) == []


def test_sarif_has_what_github_requires(result):
    run = sarif_run(result)
    rules = run["tool"]["driver"]["rules"]
    assert len({rule["id"] for rule in rules}) == len(rules)
    for rule in rules:
        assert rule["help"]["text"] and 0 < len(rule.get("name", rule["id"])) <= 255 and len(rule["id"]) <= 255
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription"))
    for each in run["results"]:
        uri, region = place(each["locations"][0])
        assert rules[each["ruleIndex"]]["id"] == each["ruleId"] and each["message"]["text"]
        assert not uri.startswith(("/", "..")) and ":" not in uri
        assert (1, 1) <= (region["startLine"], region["startColumn"]) <= (region["endLine"], region["endColumn"])
        assert list(each["partialFingerprints"]) == ["policyfuzzFinding/v1"]
    assert len({each["partialFingerprints"]["policyfuzzFinding/v1"] for each in run["results"]}) == len(run["results"])


def test_junit_has_times_and_only_the_attributes_that_jenkins_allows(result):
    root = junit(result)
    totals = {"name", "tests", "failures", "errors", "time"}
    allowed = {"testsuites": totals, "testsuite": totals | {"skipped"}, "testcase": {"name", "classname", "time"}}
    for tag, names in allowed.items():
        assert {(frozenset(each.attrib), each.get("time")) for each in root.iter(tag)} == {(frozenset(names), "0")}


def test_only_a_pass_looks_clean(result):
    errors = [each["properties"]["status"] for each in sarif_run(result)["results"] if each["level"] == "error"]
    unsettled = [check.status for _, check in wording.checks(result) if wording.tone(check.status) != "good"]
    assert bool(errors) == bool(result.exit_code)
    beside_a_status = ("RESTS_ON_APPROVER", "ROUTE", "ROUTE_UNDECIDED")
    assert [code for code in errors if code not in beside_a_status] == unsettled + [r.code for r in result.details]

    root = junit(result)
    assert (root.get("failures") != "0") == (result.exit_code == 1)
    assert (root.get("failures") == root.get("errors") == "0") == (result.exit_code == 0)
    assert root.find("testsuite").get("skipped") == "0"
    for (_, check), test in zip(wording.checks(result), list(root.iter("testcase"))[:-1], strict=True):
        assert (test.find("failure") is not None) == (check.status in ("COUNTEREXAMPLE", "UNREACHABLE"))
        assert test.find("error") is not None or check.status not in ("INCONCLUSIVE", "UNKNOWN")

    top = as_comment(result).split("###")[0]
    assert all(word in top for word in [result.verdict, *result.reasons])


def test_sarif_points_at_the_rule_and_at_the_permissions_used(tmp_path, monkeypatch):
    folder = tmp_path / "a b#é"
    shutil.copytree(ROOT / "policyfuzz/data/starter", folder)
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(folder)
    (found,) = sarif_run(pf.load(".").check())["results"]

    def quoted(location):
        uri, region = place(location)
        return (tmp_path / unquote(uri)).read_text().split("\n")[region["startLine"] - 1 : region["endLine"]]

    assert place(found["locations"][0])[0] == "a%20b%23%C3%A9/policy.json"
    assert json.loads("".join(quoted(found["locations"][0])))["id"] == "refund-exposure"
    steps = found["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [yaml.safe_load("\n".join(quoted(step["location"])))[0]["id"] for step in steps] == ["small-refunds"] * 2
    assert quoted(steps[0]["location"])[-1].endswith("amount <= 60")


def test_a_fingerprint_survives_moved_lines_and_another_witness(tmp_path):
    shutil.copytree(ROOT / "policyfuzz/data/starter", tmp_path / "p")
    (before,) = sarif_run(pf.load(tmp_path / "p").check())["results"]
    replace_in(tmp_path / "p/policy.json", '"rules"', '\n\n"rules"')
    replace_in(tmp_path / "p/permissions.yaml", "amount <= 60", "amount <= 200")
    (after,) = sarif_run(pf.load(tmp_path / "p").check())["results"]
    assert before["locations"] != after["locations"] and before["message"] != after["message"]
    assert before["partialFingerprints"] == after["partialFingerprints"]


def test_paths_outside_the_checkout_or_in_memory_give_no_folder_away(tmp_path, monkeypatch):
    shutil.copytree(CASES / "split-refund", tmp_path / "outside")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    outside = pf.load(tmp_path / "outside")
    projects = [outside, pf.loads(outside.to_yaml()), pf.Project.from_dict(outside.to_dict())]
    uris = [place(sarif_run(each.check())["results"][0]["locations"][0])[0] for each in projects]
    assert uris == ["project.yaml", "in-memory/text", "in-memory/dict"]
    assert str(tmp_path) not in formats.render(outside.check(), "junit")


@pytest.mark.parametrize("name", NAMES)
def test_hostile_names_stay_text(name):
    def page(name):
        before = hostile(name).check()
        comparison = pf.compare(hostile(name).without(name), before)
        return Rendered(as_comment(comparison, provenance=[Notice(name, name)]))

    shown, result = page(name), hostile(name).check()
    assert shown.tags == page("plain").tags
    assert f"rule {printable(name)}" in shown.text
    assert not any(active in shown.prose for active in ("@", "://", "#1", ":smile:", "$"))
    assert next(junit(result).iter("testcase")).get("name") == printable(name)
    message = sarif_run(result)["results"][0]["message"]["text"]
    assert message.isprintable() and "[click](" not in message and "{" not in message.replace("{{", "")
    for style in ("markdown", "junit", "html"):
        assert formats.render(result, style).replace("\n", "").isprintable()


@pytest.mark.slow
def test_a_large_report_fits_in_a_comment_and_says_what_it_left_out():
    held = [{"id": f"held-{n}", "kind": "forbidden_action", "action": "never"} for n in range(30)]
    broken = [{"id": f"{n}-" + "退" * 300, "kind": "forbidden_action", "action": "act"} for n in range(150)]
    page = as_comment(
        project(actions={"act": {}, "never": {}}, permissions=[{"tool": "act"}], rules=held + broken).check()
    )
    assert len(page.encode()) <= markdown.MAX_BYTES
    assert "150 of 180 rules" in page and "more rows not shown" in page and "was shortened" in page
    assert "held-0" not in page.split("### What was checked")[0]  # passes give way to failures
    assert page.count("<details") == page.count("</details>")


@pytest.mark.parametrize("style", ["markdown", "html"])
def test_pages_show_a_repair_a_comparison_and_their_provenance(style):
    repair = case("split-refund").repair(keep="edits")
    page = formats.render(repair, style, provenance=[Notice("note", "from elsewhere")])
    assert all(part in page for part in ("FOUND", "proven minimal", "Alternative 1", "from elsewhere", *wording.CLAIM))
    comparison = pf.compare(repair.result, case("split-refund").check(max_depth=9))
    page = formats.render(comparison, style)
    assert all(part in page for part in ("The verdict was", "refund-exposure-cap", "These differ too"))


@pytest.mark.parametrize(("ending", "style"), [("md", "markdown"), ("sarif", "sarif"), ("XML", "junit")])
def test_the_ending_chooses_the_format(tmp_path, ending, style):
    result = case("split-refund").check()
    result.save(tmp_path / f"report.{ending}")
    assert (tmp_path / f"report.{ending}").read_text(encoding="utf-8") == formats.render(result, style)


@pytest.mark.skipif(shutil.which("actionlint") is None, reason="there is no actionlint on PATH")
def test_the_workflows_pass_actionlint():
    done = subprocess.run(["actionlint", *WORKFLOWS], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_starter_workflow_uploads_what_a_failed_check_wrote(run, tmp_path):
    text = WORKFLOWS[0].read_text()
    steps = {step.get("name"): step for step in yaml.safe_load(text)["jobs"]["check"]["steps"]}
    command = steps["Check the permissions"]["run"].partition("${")[0].split()[1:]
    assert run(*(CASES / "split-refund" if "$" in word else word for word in command)).code == 1
    upload = steps["Upload SARIF"]
    assert json.loads((tmp_path / upload["with"]["sarif_file"]).read_text())["runs"][0]["results"]
    assert "!cancelled()" in upload["if"] and "secrets." not in text


@pytest.mark.parametrize("strict", [False, True])
def test_a_warning_is_an_error_only_when_it_fails_the_run(tmp_path, strict):
    (tmp_path / "project.yaml").write_text(
        "version: 1\nactions: {read: {}, pay: {}}\nrules: [{id: r, kind: forbidden_action, action: pay}]\n"
        "permissions: [{tool: read}, {tool: pay}, {tool: pay, effect: deny}]\n"  # the second entry does nothing
    )
    result = pf.load(tmp_path).check(fail_on_inconclusive=strict)
    levels = [each["level"] for each in sarif_run(result)["results"] if each["ruleId"] == "run/WARNING"]
    assert levels == ["error" if strict else "warning"]
    assert (junit(result).get("errors") != "0") == strict
    assert str(tmp_path) not in formats.render(result, "sarif") + formats.render(result, "junit")
