"""Whether work goes on under `audit --fix`, and whether the fix says what it breaks and what it leaves open."""

import json
import subprocess

import pytest
from support.claude import hook, safe, settings, write
from support.working_day import DAYS, RECORD, apply_fix, lay_out, lines_of, went_as_said

import policyfuzz as pf
from policyfuzz.claude_code.settings import CLIENT_VERSION


def git(repo, *words):
    return subprocess.run(["git", *words], cwd=repo, capture_output=True, text=True, check=False)


def fixed_settings(repo, **options):
    return json.loads(pf.audit(repo).fix(**options).files["settings.json"])


def said(lines, words):
    return any(words in each for each in lines)


@pytest.mark.slow
@pytest.mark.parametrize("name", DAYS)
def test_a_real_client_s_day_went_as_the_fix_says(name, tmp_path, monkeypatch):
    day, seen = DAYS[name], json.loads(RECORD.read_bytes())[name]
    lay_out(tmp_path, day)
    monkeypatch.setenv("HOME", str(tmp_path / "home/user"))

    fix = apply_fix(tmp_path, day)

    assert seen["client_version"] == CLIENT_VERSION
    assert lines_of(fix) == seen["fix"], "the fix has changed: run scripts/record_working_day.py"
    for step, outcome in zip(day.steps, seen["steps"], strict=True):
        assert step.command == outcome["command"] and went_as_said(step, outcome) and said(fix.costs, step.warned)


@pytest.mark.parametrize(
    ("file", "variable"),
    [
        ("web/package.json", "npm_config_cache"),
        ("uv.lock", "UV_CACHE_DIR"),
        ("requirements-dev.txt", "PIP_CACHE_DIR"),
        ("crates/core/Cargo.toml", "CARGO_HOME"),
        ("go.mod", "GOCACHE"),
    ],
)
def test_only_sandboxed_commands_use_the_new_caches(repo, tmp_path, file, variable):
    new = fixed_settings(write(repo, file, ""))
    (hook,) = new["hooks"]["SessionStart"][0]["hooks"]
    names = {"CLAUDE_ENV_FILE": str(tmp_path / "env"), "TMPDIR": "/scratch space"}
    script = f'{hook["command"]}; . "$CLAUDE_ENV_FILE"; printenv {variable}'

    inside, outside = (
        subprocess.run(["sh", "-c", script], env=names | more, capture_output=True, text=True, check=False).stdout
        for more in ({"SANDBOX_RUNTIME": "1"}, {})
    )

    assert inside.startswith("/scratch space/caches/") and not outside
    assert "env" not in new and "allowWrite" not in json.dumps(new)


def test_a_host_that_takes_uploads_is_named_but_not_listed(repo):
    fix = pf.audit(write(repo, "package.json", "{}")).fix()

    assert "allowedDomains" not in fix.files["settings.json"] and said(fix.costs, "no host that takes uploads")


def test_download_hosts_are_listed_only_where_that_adds_no_harm(repo):
    write(repo, "Cargo.toml", "")
    opened = pf.audit(settings(repo, ["Bash(cargo test:*)"])).fix()
    closed = pf.audit(settings(repo, ["Bash(cargo test:*)"], ["Bash(curl *)"])).fix()

    assert opened and "allowedDomains" in opened.files["settings.json"] and said(opened.remains, "with no prompt")
    assert said(opened.after.assumptions, "can put the project's code in a request")
    assert closed and "allowedDomains" not in closed.files["settings.json"] and said(closed.costs, "would add to")


def test_a_sandbox_that_already_holds_is_not_opened_any_wider(repo):
    new = fixed_settings(write(write(safe(repo, ["Bash(cargo *)"]), "Cargo.toml", ""), "api/.env.staging", "A=b"))

    assert "Read(**/.env.staging)" in new["permissions"]["deny"]
    assert "hooks" not in new and "network" not in new["sandbox"]


def test_the_fix_without_the_sandbox_says_that_scripts_still_read_secrets(repo):
    fix = pf.audit(settings(write(repo, "uv.lock", ""), ["Bash(uv run *)"])).fix(sandbox=False)
    call = {"tool_name": "Read", "tool_input": {"file_path": "a/.b/.env"}}

    assert [*json.loads(fix.files["settings.json"])] == ["permissions"] and [*fix.files] == ["settings.json"]
    assert fix.after.decide(call).decision == "deny"
    assert not fix and said(fix.remains, "can still read every secret") and "What stays open" in repr(fix)


def test_the_fix_is_offered_for_just_what_it_closes(repo):
    whole = pf.audit(settings(repo, ["Bash(python3 *)"])).findings[0]
    audit = pf.audit(settings(repo, ["Bash(python3 *)"], ["Bash(rm *)"]))
    part, fix = audit.findings[0], audit.fix()
    left = pf.audit(write(repo, ".claude/settings.json", fix.files["settings.json"]))

    assert whole.advice.endswith("--fix closes this.")
    assert part.advice.endswith("the agent could still run what is denied (rm).")
    assert said(fix.remains, "can still run what is denied") and left.findings and "--fix" not in repr(left)


def test_the_fix_is_not_offered_for_a_command_that_is_excluded_from_the_sandbox(repo):
    audit = pf.audit(settings(repo, ["Bash(python3 *)"], sandbox={"excludedCommands": ["python3 *"]}))

    assert "--fix closes this" not in audit.findings[0].advice


def test_a_rule_that_hides_installed_packages_is_named(repo):
    fix = pf.audit(settings(repo, ["Bash(npm test)"], ["Read(./node_modules/**)"])).fix()

    assert said(fix.costs, "hide node_modules from commands")


@pytest.mark.parametrize(
    "old", [None, "", "dist/\n.idea/\n.claude/skills/", "\ufeffdist/\r\n.idea/\r\n", "a\\\n!\n[\n"]
)
def test_the_new_ignore_file_keeps_what_was_ignored_and_patch_makes_it(repo, old):
    git(repo, "init")
    if old is not None:
        (repo / ".gitignore").write_bytes(old.encode())
    real = ["dist/a", ".claude/skills/a/SKILL.md", ".claude/agents/a.txt", "src/.profile"]
    for name in real:
        write(repo, name, "")
    before, fix = git(repo, "check-ignore", *real).stdout, pf.audit(repo).fix()

    subprocess.run(["patch", "-p1", "--binary"], input=fix.diff.encode(), cwd=repo, check=True, capture_output=True)

    assert (repo / ".gitignore").read_bytes().decode() == fix.files[".gitignore"]
    assert git(repo, "check-ignore", *real).stdout == before
    assert git(repo, "check-ignore", ".bashrc", ".idea", "a/.env").stdout.split() == [".bashrc", ".idea", "a/.env"]


def test_an_ignore_file_that_cannot_be_edited_is_left_and_the_lines_are_given(repo):
    git(repo, "init")
    (repo / ".gitignore").write_bytes("dist/\n".encode("utf-16"))

    fix = pf.audit(repo).fix()

    assert ".gitignore" not in fix.files and said(fix.costs, ".git/info/exclude: .env .env.local")


def test_what_an_ask_rule_guards_is_hidden_from_commands_and_still_asked_for(repo):
    fix = pf.audit(settings(repo, ["Bash(python3 *)"], ask=["Read(*.csv)", "Read(/data/people/**)"])).fix()
    call = {"tool_name": "Read", "tool_input": {"file_path": "data/people/a"}}

    assert json.loads(fix.files["settings.json"])["sandbox"]["filesystem"]["denyRead"] == [
        "./**/*.csv",
        "./data/people/**",
    ]
    assert fix.after.decide(call).decision == "ask"


def test_a_project_below_the_top_of_its_repository_is_told_that_it_cannot_commit(repo):
    git(repo, "init")
    settings(repo / "web", ["Bash(git *)"])

    assert said(pf.audit(repo / "web").fix().costs, "cannot stage or commit")
    assert not said(pf.audit(repo).fix().costs, "cannot stage or commit")


def test_the_hook_for_caches_joins_the_project_s_own(repo):
    own = hook("echo ready", "SessionStart")
    fix = pf.audit(settings(write(repo, "uv.lock", ""), ["Bash(uv run *)"], **own)).fix()

    first, added = json.loads(fix.files["settings.json"])["hooks"]["SessionStart"]
    assert fix and [first] == own["hooks"]["SessionStart"] and "UV_CACHE_DIR" in json.dumps(added)
    assert "UV_CACHE_DIR" in fix.diff and "echo ready" not in fix.diff
