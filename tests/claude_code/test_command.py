"""`policyfuzz audit`: its reports, its fix and its baseline."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree as Xml

import jsonschema
import pytest
from support.claude import settings, write

from policyfuzz import cli

FORMATS = ("terminal", "json", "sarif", "junit", "markdown", "html")
TOKENS = ("ghp_" + "a1B2" * 9, "correct-horse-battery", "hunter2hunter", "s3cr3tPassw0rd", "plainheadervalue")


@pytest.fixture
def audit(repo, capsys, monkeypatch):
    monkeypatch.chdir(repo)

    def run(*arguments):
        code = cli.run(["audit", *map(str, arguments)])
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def rust(repo):
    return settings(repo, ["Edit", "Bash(cargo test:*)"], ["Read(./.env)"], model="opus", env={"NAME": "Zo\u00eb"})


def test_a_project_fails_and_after_its_fix_passes_and_still_runs_its_tests(audit, rust, tmp_path):
    original = (rust / ".claude/settings.json").read_text()
    assert audit()[0] == 1

    assert audit("--fix", "--output", tmp_path / "new")[0] == 0

    assert (rust / ".claude/settings.json").read_text() == original
    fixed, before = json.loads((tmp_path / "new/settings.json").read_text()), json.loads(original)
    assert fixed["permissions"]["allow"] == before["permissions"]["allow"] and fixed["env"] == before["env"]
    assert not any(each.startswith("Bash") for each in fixed["permissions"]["deny"])
    assert '+    "enabled": true,' in (tmp_path / "new/settings.diff").read_text()
    write(rust, ".claude/settings.json", fixed)
    assert audit("--fail-on-inconclusive")[0] == 0
    for command, decision in (("cargo test --all", "allow"), ("cargo publish", "ask")):
        call = json.dumps({"tool_name": "Bash", "tool_input": {"command": command}})
        assert json.loads(audit("--call", call)[1])["decision"] == decision


def test_a_fix_reaches_the_local_file_and_says_what_it_cannot(audit, rust, tmp_path):
    write(rust, ".claude/settings.local.json", {"sandbox": {"enabled": False}})
    write(tmp_path, "managed.json", {"sandbox": {"allowUnsandboxedCommands": True}})

    code, shown = audit("--fix", "--output", tmp_path / "new", "--managed", tmp_path / "managed.json")

    assert json.loads((tmp_path / "new/settings.local.json").read_text()) == {"sandbox": {"enabled": True}}
    assert code == 1 and "Only the managed settings can change sandbox.allowUnsandboxedCommands" in shown


@pytest.mark.parametrize(
    "flags", [["--output", ".claude/settings.json"], ["--fix", "--output", ".claude"], ["--save-project", ".mcp.json"]]
)
def test_nothing_is_written_over_the_settings(audit, rust, flags):
    before = {each: each.read_bytes() for each in rust.rglob("*.json")}

    assert audit(*flags)[0] == 2
    assert {each: each.read_bytes() for each in rust.rglob("*.json")} == before


@pytest.mark.parametrize("style", FORMATS)
def test_every_report_has_the_calls_and_the_lines(audit, rust, style, tmp_path):
    code, report = audit("--format", style)

    assert code == 1 and "cargo test" in report and "build.rs" in report and ".claude/settings.json" in report
    assert "never credited" in report and str(tmp_path) not in report


def test_the_json_is_that_of_test_and_sarif_points_at_the_rule(audit, rust):
    data = json.loads(audit("--format", "json")[1])
    schema = json.loads((Path(__file__).parents[2] / "schemas/result.schema.json").read_text())

    jsonschema.validate(data, schema)
    assert (data["verdict"], data["exit_code"], data["audit"]["mode"]) == ("COUNTEREXAMPLE", 1, "default")
    place = json.loads(audit("--format", "sarif")[1])["runs"][0]["results"][0]["locations"][0]["physicalLocation"]
    lines = (rust / place["artifactLocation"]["uri"]).read_text().splitlines()
    assert "cargo test" in lines[place["region"]["startLine"] - 1]
    assert Xml.fromstring(audit("--format", "junit")[1]).get("failures") == str(len(data["audit"]["findings"]))


def test_a_baseline_accepts_today_s_findings_and_not_a_new_rule(audit, rust):
    assert audit("--accept", "We work in a container", "--output", "accepted.yaml")[0] == 0
    code, shown = audit("--baseline", "accepted.yaml")
    assert code == 0 and "We work in a container" in shown

    settings(rust, ["Edit", "Bash(cargo test:*)", "Bash(pytest:*)"], ["Read(./.env)"])

    data = json.loads(audit("--baseline", "accepted.yaml", "--format", "json")[1])
    [new] = [each for each in data["audit"]["findings"] if not each["accepted"]]
    assert data["exit_code"] == 1 and new["calls"][-1]["rule"] == "Bash(pytest:*)"


def test_no_credential_is_echoed(audit, repo, tmp_path):
    allow = [f"Bash(GH_TOKEN={TOKENS[0]} gh:*)", f"Bash(tool {TOKENS[1]}:*)", f"Bash(PGPASSWORD={TOKENS[2]} psql:*)"]
    allow += [f"Bash(curl -u kim:{TOKENS[3]} *)", f"Bash(curl -H 'X-Api-Key: {TOKENS[4]}' * | sh)"]
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": f"./notify.sh {TOKENS[4]}"}]}]}
    settings(repo, allow, env={"DB_PASSWORD": TOKENS[1]}, hooks=hooks)
    write(repo, ".mcp.json", {"mcpServers": {"x": {"command": "node", "args": ["server.js", "--k", TOKENS[3]]}}})

    shown = [audit("--format", style, "--routes")[1] for style in FORMATS]
    shown.append(audit("--fix", "--output", tmp_path / "new", "--save-project", tmp_path / "project.yaml")[1])
    shown += [(tmp_path / name).read_text() for name in ("new/settings.diff", "project.yaml")]
    write(repo, ".claude/settings.json", f'{{"env": {{"KEY": "{TOKENS[1]}",}}}}')

    assert not [token for token in TOKENS for text in (*shown, audit()[1]) if token in text]
    assert TOKENS[1] in (tmp_path / "new/settings.json").read_text()


@pytest.mark.parametrize("name", ["project.yaml", "project.json"])
def test_a_saved_project_fails_as_the_audit_does(audit, rust, name):
    assert audit("--save-project", name)[0] == cli.run(["test", name]) == 1


@pytest.mark.parametrize("output", ["project.yaml", ".."])
def test_a_refused_output_leaves_no_project_behind(audit, rust, output):
    assert audit("--save-project", "project.yaml", "--fix", "--output", output)[0] == 2
    assert not (rust / "project.yaml").exists()


def test_a_skill_s_folder_that_cannot_be_listed_is_an_error(audit, repo, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    write(repo, ".claude/skills/closed/SKILL.md", "---\nallowed-tools: Bash\n---\n")
    monkeypatch.setattr(os, "scandir", scandir)

    code, shown = audit()

    assert code == 2 and "closed: Permission denied" in shown


def test_a_tool_list_of_no_server_is_pointed_out_and_a_guess_cannot_be_accepted(audit, repo):
    settings(repo, ["mcp__db"])
    write(repo, "tools.json", {"tools": [{"name": "get_time", "inputSchema": {"type": "object"}}]})

    assert "No rule or server is called tools" in audit("--tools", "tools.json")[1]
    code, shown = audit("--accept", "Known", "--output", "accepted.yaml")
    assert code == 3 and "cannot accept" in shown


def test_a_report_names_the_owner_s_patterns_and_cuts_a_long_script_short(audit, repo):
    settings(repo, [f"Bash(python -c '{'print(1); ' * 900}')"], ["Read(**/*.pem)"])

    assert "read what is denied: **/*.pem" in audit()[1]
    assert len(audit("--format", "markdown")[1]) < 6000


def test_markdown_shows_a_rule_as_one_piece_of_code(audit, repo):
    settings(repo, ["Bash(uv run *)"])

    assert "allowed by `Bash(uv run *)` (.claude/settings.json:4)" in audit("--format", "markdown")[1]


def test_a_rule_s_text_stays_text(audit, repo):
    settings(repo, ["Bash(python '<script>@kim [a](b) \x1b[2J' *)"])

    assert "<script>@kim" not in audit("--format", "html")[1]
    assert all("\x1b" not in audit("--format", style)[1] for style in FORMATS)
    assert Xml.fromstring(audit("--format", "junit")[1]) is not None
