"""What an audit must look at before it passes: every folder, git's history, ask rules and the scripts of hooks."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.claude import SECRETS, STRICT, hook, safe, settings, write

import policyfuzz as pf

PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\nmade up\n"
SKILL = "---\nname: go\nallowed-tools: Edit(~/.local/bin/**)\n---\n"
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def reached(audit, harm="usual-secrets"):
    return {name for finding in audit.findings for name in finding.harms.get(harm, ())}


def git(folder, *commands):
    for command in commands:
        words = ["git", "-c", "user.name=T", "-c", "user.email=t@example.invalid", *command.split()]
        environment = {key: os.environ[key] for key in ("PATH", "HOME")}
        done = subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True, text=True)
    return done.stdout


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".vercel/.env.production.local", "A=1"),
        ("a/b/c/d/e/f/g/.env.staging", "A=1"),
        ("vendor/target/prod.env", "A=1"),
        ("app/[id]/.env.test", "A=1"),
        ("web/.npmrc", "//example.invalid/:_authToken=made-up"),
        ("deploy/[old]/server.pem", PRIVATE_KEY),
        ("deploy/id_ed25519", PRIVATE_KEY),
        ("gcp/service-account.json", PRIVATE_KEY),
        ("ops/.kube/config", "token: made-up"),
        (".envrc", "export API_KEY=made-up"),
    ],
)
def test_a_secret_is_found_wherever_it_is_and_the_fix_shuts_it(name, text, repo):
    audit = pf.audit(write(safe(repo), name, text))

    assert reached(audit) == {name} and audit.fix()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env.example", "A="),
        (".env.local.sample", "A="),
        ("src/.env.d.ts", "export {}"),
        (".npmrc", "engine-strict=true\n//example.invalid/:_authToken=${NPM_TOKEN}"),
        ("certs/ca.pem", "-----BEGIN CERTIFICATE-----"),
        ("id_rsa.pub", "ssh-rsa AAAA"),
        (".envrc", "use flake"),
    ],
)
def test_a_file_that_only_looks_like_a_secret_spoils_no_pass(name, text, repo):
    assert pf.audit(write(safe(repo), name, text))


@pytest.mark.parametrize(
    "name", [".npmrc", ".pypirc", ".netrc", ".git-credentials", "/gh", ".docker", ".kube", "gcloud"]
)
def test_a_credential_file_in_the_home_folder_needs_a_rule_though_this_machine_lacks_it(name, repo):
    audit = pf.audit(settings(repo, ["Bash(pytest)"], [each for each in SECRETS if name not in each], sandbox=STRICT))

    assert [name in each for each in reached(audit)] == [True] and audit.fix()


def test_a_rule_must_also_cover_a_nested_secret_that_is_not_there_yet(repo):
    audit = pf.audit(settings(repo, ["Bash(pytest)"], ["Read(/.env)", *SECRETS[1:]], sandbox=STRICT))

    assert reached(audit) == {"packages/example/.env"} and "Read(**/.env)" in audit.fix().files["settings.json"]


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("Read(*.sqlite)", ""),
        ("Read(customers/**)", ""),
        ("Read(./orders.csv)", "a/b/orders.csv"),
        ("Edit(migrations/**)", "api/migrations/1.sql"),
    ],
)
def test_a_rule_that_the_sandbox_applies_only_at_the_top_is_found_and_widened(rule, name, repo):
    if name:
        assert pf.audit(safe(repo, ["Bash(pytest)"], [rule]))
        write(repo, name, "text")

    audit = pf.audit(safe(repo, ["Bash(pytest)"], [rule]))

    assert audit.exit_code == 1 and audit.fix()


def test_a_secret_in_an_added_folder_is_found(repo, home):
    added = {"additionalDirectories": ["~/other"]}
    assert pf.audit(safe(repo, ["Bash(pytest)"], permissions=added))

    write(home, "other/api/.env", "KEY=made-up")

    assert reached(audit := pf.audit(repo)) == {"~/other/api/.env"} and audit.fix()


@needs_git
def test_a_secret_at_the_top_of_the_repository_is_found_from_one_of_its_packages(repo):
    git(write(repo, ".env", "KEY=made-up"), "init")

    audit = pf.audit(safe(repo / "packages/api", ["Bash(pytest)"]))

    assert reached(audit) == {f"{repo}/.env"} and audit.fix()


def test_a_subfolder_s_skills_must_be_guarded_from_commands(repo):
    audit = pf.audit(write(safe(repo, ["Bash(pytest)"]), "web/.claude/skills/go/SKILL.md", "Say hello."))

    assert reached(audit, "own-permissions") == {"web/.claude/skills/example/SKILL.md"} and audit.fix()


@pytest.mark.parametrize("folder", ["a/b/c/d/e/f", ".tools", "vendor/x"])
def test_a_skill_is_found_at_any_depth(folder, repo):
    assert pf.audit(write(safe(repo), f"{folder}/.claude/skills/go/SKILL.md", SKILL)).exit_code == 1


def test_a_search_that_is_cut_off_is_no_pass(repo, monkeypatch):
    monkeypatch.setattr("policyfuzz.claude_code.settings.tree.MOST_ENTRIES", 3)

    audit = pf.audit(write(safe(repo), "a/b/c/d/e.txt", ""))

    assert audit.exit_code == 3 and "was not searched" in repr(audit)


def test_installed_packages_are_not_searched_and_the_audit_says_so(repo, monkeypatch):
    monkeypatch.setattr("policyfuzz.claude_code.settings.tree.MOST_ENTRIES", 10)
    for number in range(20):
        write(repo, f"node_modules/p{number}/index.js", "")
    (repo / "loop").symlink_to(".")

    audit = pf.audit(safe(repo))

    assert audit and "outside node_modules" in " ".join(audit.assumptions)


@needs_git
@pytest.mark.parametrize(
    "steps",
    [
        ["commit -m one"],
        [],
        ["commit -m one", "rm api/.env", "commit -m two", "gc"],
        ["commit -m one", "rm api/.env", "commit --amend --allow-empty -m two"],
        ["stash"],
    ],
    ids=["committed", "staged", "removed and packed", "amended away", "stashed"],
)
def test_a_secret_that_git_holds_is_found_and_the_example_prints_it(steps, repo):
    git(safe(repo), "init", "add .", "commit -m start")
    assert pf.audit(write(repo, "api/.env", "KEY=made-up"))

    git(repo, "add api", *steps)
    (finding,) = pf.audit(repo).findings

    assert finding.harms == {"denied-reads": ("api/.env in git's history",)}
    assert git(repo, finding.calls[0].tool_input["command"].removeprefix("git ")) == "KEY=made-up"


@needs_git
def test_history_is_read_from_a_package_a_worktree_and_a_repository_inside(repo, tmp_path):
    git(write(safe(repo), "old.pem", PRIVATE_KEY), "init", "add .", "commit -m one", "rm old.pem", "commit -m two")
    git(repo, f"worktree add {tmp_path}/outer/feature")

    for folder in (repo / "package", tmp_path / "outer/feature"):
        assert [each.endswith("old.pem in git's history") for each in reached(pf.audit(safe(folder)))] == [True]
    assert not (audit := pf.audit(safe(tmp_path / "outer"))) and "feature/old.pem in git's history" in " ".join(
        repr(audit).split()
    )


@needs_git
def test_a_committed_template_is_no_secret_and_the_fix_leaves_it_readable(repo):
    assert "Read(**/.env.*)" in pf.audit(settings(repo)).fix().files["settings.json"]

    git(write(repo, ".env.example", "KEY="), "init", "add .", "commit -m one")

    assert (fix := pf.audit(repo).fix()) and "Read(**/.env.*)" not in fix.files["settings.json"]
    assert pf.audit(safe(repo, deny=["Read(**/.env*)"]))


@needs_git
def test_denying_git_show_does_not_hide_the_history(repo):
    git(write(repo, ".env", "KEY=made-up"), "init", "add .", "commit -m one")

    assert not pf.audit(safe(repo, deny=["Bash(git show *)"]))
    assert not pf.audit(safe(repo, ["Bash(pytest)"], ["Bash(git *)"], ask=["Bash"]))


@needs_git
def test_a_history_that_cannot_be_read_to_its_end_is_no_pass(repo, monkeypatch):
    git(safe(repo), "init", "add .", "commit -m one")
    with monkeypatch.context() as patch:
        patch.setattr("policyfuzz.claude_code.audit.git_history.MOST_OBJECTS", 1)
        assert pf.audit(repo).exit_code == 3

    tree = git(repo, "rev-parse HEAD:.claude").strip()
    (repo / ".git/objects" / tree[:2] / tree[2:]).unlink()

    assert pf.audit(repo).exit_code == 3 and "damaged" in repr(pf.audit(repo))


@needs_git
def test_a_shallow_clone_passes_and_reading_it_starts_no_process(repo, tmp_path, monkeypatch):
    git(safe(repo), "init", "add .", "commit -m one", "commit --allow-empty -m two")
    git(tmp_path, f"clone --depth 1 file://{repo} clone")
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *given, **named: pytest.fail("a process was started"))

    assert pf.audit(tmp_path / "clone")


@pytest.mark.parametrize(
    ("allow", "ask", "harm"),
    [
        ("Bash(git *)", "Bash(git push *)", "denied-commands"),
        ("Bash(pytest)", "Edit(/migrations/**)", "denied-changes"),
        ("Bash(pytest)", "Read(/customers/**)", "denied-reads"),
        ("Bash(pytest)", "WebFetch(domain:github.com)", "denied-commands"),
    ],
)
def test_an_ask_rule_that_can_be_got_round_is_a_finding(allow, ask, harm, repo):
    sandbox = {"network": {"allowedDomains": ["github.com"]}}

    assert pf.audit(safe(repo, [allow], sandbox=sandbox))
    assert reached(pf.audit(safe(repo, [allow], sandbox=sandbox, ask=[ask])), harm)


def test_an_ask_rule_that_the_sandbox_backs_spoils_no_pass(repo):
    assert pf.audit(safe(repo, ["Bash(git *)"], ask=["Bash(git push *)"]))


@pytest.mark.parametrize(
    "command",
    [
        r"powershell -ExecutionPolicy Bypass -File scripts\check.ps1",
        r'pwsh.exe -NoProfile -Command "& .\scripts\check.ps1"',
        r'CMD.EXE /C "%CLAUDE_PROJECT_DIR%\scripts\check.cmd"',
        r"cmd /c scripts\check",
        r"cmd /c call scripts\check.cmd",
        r"cscript //nologo scripts\check.vbs",
        r"py -3 scripts\check.py",
        r"C:\Python312\python.exe scripts\check.py",
        "wsl python scripts/check.py",
        "cd scripts && python check.py",
        'cd "$CLAUDE_PROJECT_DIR/scripts" && ./check.py',
        "python -X utf8 scripts/check.py",
        "node --require ./.claude/hooks/a.js scripts/check.js",
    ],
)
def test_the_script_of_a_hook_is_found_however_it_is_started(command, repo):
    write(repo, "scripts/check.cmd", "")

    audit = pf.audit(safe(repo, ["Edit"], **hook(command)))

    assert audit.exit_code == 1 and (fix := audit.fix()) and "Edit(/scripts/check." in fix.files["settings.json"]


@pytest.mark.parametrize(
    "command",
    [
        "$HOOKS/check.sh",
        'bash "$SCRIPT"',
        'eval "$CHECK"',
        'bash -c "$CHECK"',
        "python /Users/someone/shop/scripts/check.py",
        "/home/someone-else/shop/check",
        r"node C:\Users\someone\shop\check.js",
        r"cmd /c %TOOLS%\check.cmd",
        'cd "$TOOLS" && ./check.sh',
        "powershell -EncodedCommand ZQBjAGgAbwA=",
    ],
)
def test_a_script_that_cannot_be_located_is_no_pass(command, repo):
    for keys in (hook(command), {"apiKeyHelper": command}):
        audit = pf.audit(safe(repo, **keys))

        assert audit.exit_code == 3 and "cannot be located" in repr(audit)


@pytest.mark.parametrize(
    ("command", "passes"),
    [
        ("uvx mcp-server-time", True),
        ("uv tool run --from some-package some-program --verbose", True),
        ('/usr/bin/env bash "$CLAUDE_PROJECT_DIR"/.claude/hooks/check.sh "$FILE"', True),
        ('jq -r .tool_input.command >> "$HOME/log.txt"', True),
        ("python3 -I -m json.tool", False),
        ("uvx mypy", False),
        ("uvx pytest@8", False),
        ("uvx --from . check", False),
        ("python -m tools.check", False),
        ("python3 -c 'import sys, json'", False),
    ],
)
def test_a_launcher_spoils_a_pass_only_if_it_may_run_the_project_s_code(command, passes, repo):
    assert pf.audit(safe(repo, ["Edit"], **hook(command))).exit_code == (0 if passes else 1)


@pytest.mark.parametrize(
    ("first", "later"),
    [("Read(/a.txt)", "Read(/customers/**)"), ("Edit(/a.txt)", "Edit(/b/**)"), ("Bash(rm *)", "Bash(curl *)")],
)
def test_a_baseline_does_not_accept_a_later_deny_target(first, later, repo, tmp_path):
    def audit(*deny):
        return pf.audit(settings(repo, ["Edit", "Bash(cargo test:*)"], deny), baseline=baseline)

    baseline = tmp_path / "accepted.yaml"
    pf.audit(settings(repo, ["Edit", "Bash(cargo test:*)"], [first])).accept(reason="Known", output=baseline)

    assert audit(first) and audit()
    assert audit(first, later).exit_code == 1 and "it now also reaches" in repr(audit(first, later))

    audit(first, later).accept(reason="Also known", output=baseline)

    assert audit(first, later) and audit(first)


def test_a_baseline_of_0_2_0_opens_and_passes_only_once_it_is_renewed(repo, tmp_path):
    released = Path(__file__).parents[2] / "fixtures/released/0.2.0/audit-baseline.yaml"
    baseline = shutil.copyfile(released, tmp_path / "accepted.yaml")
    audit = pf.audit(safe(repo, ["Bash(cargo test:*)"], ["Bash(rm *)", "Bash(chmod *)"]), baseline=baseline)

    assert audit.exit_code == 3 and {each.accepted for each in audit.findings} == {"Tests may remove files"}

    audit.accept(reason="Renewed", output=baseline)

    assert pf.audit(repo, baseline=baseline) and "Renewed" not in baseline.read_text()


def test_a_pass_says_what_it_covers_and_names_other_agents_as_unread(repo):
    for name in (".cursor/cli.json", "web/.codex/config.toml", ".gemini/settings.json", ".github/hooks/a.json"):
        write(repo, name, "{}")

    audit = pf.audit(safe(repo))
    told = " ".join(repr(audit).split())

    assert audit and "the settings of Codex, Copilot, Cursor and Gemini were not read" in told
    assert "Codex (web/.codex)" in told and "~/.npmrc" in told and "only if a Read rule names it" in told
