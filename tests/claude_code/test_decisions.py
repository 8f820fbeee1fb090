"""One call: the documented cases, and those that they leave out."""

import json
from pathlib import Path

import pytest
from support import FIXTURES
from support.claude import CORPUS, STRICT, settings, write
from support.observations import OBSERVED

import policyfuzz as pf

FILES = [FIXTURES / "claude-code" / "decisions.json", *CORPUS.glob("decisions.json")]


def documented(kind):
    """Those that the client was not seen to decide otherwise."""
    observed = json.loads((OBSERVED / "general.json").read_bytes())["cases"]
    overruled = {case["id"] for case in observed if case.get("documented") not in (None, case["expected"])}
    return [case for path in FILES for case in json.loads(path.read_bytes())[kind] if case.get("id") not in overruled]


def bash(command, **more):
    return {"tool_name": "Bash", "tool_input": {"command": command, **more}}


@pytest.mark.parametrize("case", documented("cases"), ids=lambda case: case["id"])
def test_a_documented_decision_holds(case, repo, home):
    case = json.loads(json.dumps(case).replace('"/project', f'"{repo}').replace('"/home/user', f'"{home}'))
    write(repo, ".claude/settings.json", case["settings"])
    write(home, ".claude/settings.json", case.get("user_settings", {}))
    for link, target in case.get("symlinks", {}).items():
        Path(link).parent.mkdir()
        Path(link).symlink_to(target)
    call = {"tool_name": case["tool"], "tool_input": case["input"], "hook": case.get("hook")}

    assert pf.audit(repo, user=True, mode=case["mode"]).decide(call).decision == case["expected"]


@pytest.mark.parametrize("case", documented("pattern_matches"), ids=lambda case: case["command"])
def test_a_documented_pattern_matches(case, repo):
    decided = pf.audit(settings(repo, deny=[case["rule"]])).decide(bash(case["command"]))

    assert (decided.decision == "deny") == case["matches"]


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("npm test", "allow"),
        ("timeout -k 5 30 nice -n 5 npm test", "allow"),
        ("npm test 2>&1 | tail -5", "allow"),
        ("npm test &&", "ask"),
        ("npm test & other", "ask"),
        ("npm test $(other)", "ask"),
        ("npm test `rm x`", "deny"),
        ("npm test <(rm x)", "deny"),
        ("cat <<END\n$(rm x)\nEND", "deny"),
        ("cat <<'END'\nrm x\nEND", "ask"),
        ("if true; then A=1 nohup rm x; fi", "deny"),
        ("FOO=1 npm test", "ask"),
        ("PATH=. ; ls", "ask"),
        ("ls() { other; }; ls", "ask"),
        ("xargs -n1 npm test", "ask"),
        ("command -v node", "ask"),
        ("watch npm test", "ask"),
        ("npm test > out.txt", "ask"),
        ("npm test > docs/out.txt", "allow"),
        ("npm test > docs/../.git/config", "ask"),
        ("npm test > docs/*.txt", "ask"),
        ("cat .env", "deny"),
        ("cd docs && head ../.env", "deny"),
        ("grep -r key .", "allow"),
        ("cat .env && cd docs", "deny"),
        ("cd /etc && ls && cd -", "ask"),
        ("cd docs && npm test > out.txt", "ask"),
        ("cd $DIR && npm test > docs/out.txt", "ask"),
        ("cd docs && wc -l < a.txt", "ask"),
        ("cd . && git status", "allow"),
        ("ps -ef", "allow"),
        ("ps aux -e", "ask"),
        ("which -ai node", "ask"),
        ("sed -n 1p a.txt -e '1e id'", "ask"),
        ("cd docs && git status", "ask"),
        ("cd /etc", "ask"),
        ("git branch -D main", "ask"),
        ("git log --output=x", "ask"),
        ("ls " + "x" * 10_000, "ask"),
        ("ls \0 \ud800", "ask"),
    ],
    ids=lambda each: ascii(each)[:40],
)
def test_a_command_is_decided_part_by_part(command, decision, repo):
    settings(repo, ["Bash(npm test *)", "Bash(watch *)", "Edit(docs/**)"], ["Bash(rm *)", "Read(./.env)"])

    assert pf.audit(repo).decide(bash(command)).decision == decision


def call(tool, **given):
    return {"tool_name": tool, "tool_input": given}


def fenced(key, **more):
    return {"permissions": {f"block{key}OutsideWorkingDirectories": True, **more}}


PLAN, BYPASS = "plan", "bypassPermissions"
POWERSHELL = {"allow": ["PowerShell(Get-ChildItem *)"], "deny": ["PowerShell(Remove-Item *)"]}


@pytest.mark.parametrize(
    ("keys", "mode", "made", "decision"),
    [
        ({"deny": ["*"]}, None, call("EndConversation"), "allow"),
        ({"allow": ["AskUserQuestion"]}, "dontAsk", call("AskUserQuestion"), "deny"),
        ({}, PLAN, call("ExitPlanMode"), "ask"),
        ({"disableAutoMode": "disable"}, PLAN, bash("npm test") | {"hook": {"permissionDecision": "allow"}}, "ask"),
        ({"allow": ["Read"]}, "auto", call("Read", file_path="/net/server/notes.txt"), "ask"),
        ({}, BYPASS, call("Read", file_path="/net/server/notes.txt"), "allow"),
        ({"deny": ["Read(./.env)"]}, None, call("LSP", filePath=".env"), "deny"),
        ({"deny": ["Bash"], "allow": ["mcp__workspace"]}, None, call("mcp__workspace__bash"), "deny"),
        ({"deny": ["Agent(model : opus )"]}, None, call("Agent", model="opus"), "deny"),
        (POWERSHELL, None, call("PowerShell", command="GCI -Recurse"), "allow"),
        (POWERSHELL, None, call("PowerShell", command="dir | Stop-Process"), "ask"),
        (POWERSHELL, None, call("PowerShell", command='dir; echo "$(del x)"'), "deny"),
        ({}, "acceptEdits", bash("LANG=C mkdir build"), "ask"),
        ({}, "acceptEdits", bash("FOO=1 mkdir build"), "ask"),
        ({}, "acceptEdits", bash("sed -i /x/d a.txt"), "ask"),
        ({}, BYPASS, bash('rm -rf "$DIR"/*'), "ask"),
        ({"permissions": {"additionalDirectories": ["/srv/a/b"]}}, BYPASS, bash("rm -rf /srv/a/b/*"), "ask"),
        ({"permissions": {"additionalDirectories": ["/srv/a/b"]}}, BYPASS, bash("rm -rf /srv/a/b"), "allow"),
        (fenced("Reads"), BYPASS, bash("cat /other/a.txt"), "ask"),
        (fenced("Reads"), BYPASS, bash("(ls)"), "ask"),
        (fenced("Reads", additionalDirectories=["/other"]), None, call("Read", file_path="/other/a.txt"), "deny"),
        (fenced("Writes"), BYPASS, call("Write", file_path=".claude/settings.json"), "deny"),
        (fenced("Writes"), BYPASS, bash("echo x > /other/a.txt"), "allow"),
    ],
    ids=lambda each: str(each)[-40:],
)
def test_a_rule_that_the_pages_state_holds(keys, mode, made, decision, repo):
    assert pf.audit(settings(repo, **keys), mode=mode).decide(made).decision == decision


@pytest.mark.parametrize(
    ("command", "stays"),
    [
        ("docker build . 2>&1", False),
        ("git clone URL vendor/lib", False),
        ("git clone URL ~/tools", True),
        ("git clone URL ../tools", True),
        ("cd build && docker compose up", True),
        ("docker build . > build.log", True),
        ("docker build $(git rev-parse HEAD)", True),
        ("(docker ps)", True),
        ("xargs docker rm", True),
    ],
)
def test_some_excluded_commands_stay_in_the_sandbox(command, stays, repo):
    settings(repo, sandbox=STRICT | {"excludedCommands": ["docker *", "git *", "cd *"]})

    assert pf.audit(repo).decide(bash(command)).sandboxed == stays


def test_a_repository_cannot_lift_what_stronger_settings_lock(repo, home, tmp_path):
    loose = {"enabled": True, "allowUnsandboxedCommands": True, "excludedCommands": ["docker *"]}
    settings(repo, sandbox=loose, permissions={"blockReadsOutsideWorkingDirectories": False})
    settings(home, sandbox=STRICT, **fenced("Reads"))
    own, managed = pf.audit(repo, user=True), write(tmp_path, "managed.json", {"sandbox": STRICT}) / "managed.json"

    assert own.decide(bash("make", dangerouslyDisableSandbox=True)).sandboxed
    assert own.decide(call("Read", file_path="/other/a.txt")).decision == "deny"
    assert not own.decide(bash("docker ps")).sandboxed
    assert pf.audit(repo, managed=managed).decide(bash("docker ps")).sandboxed


def test_links_are_followed(repo, home, tmp_path):
    write(tmp_path, "dotfiles/ssh/key", "")
    (home / ".ssh").symlink_to(tmp_path / "dotfiles/ssh")
    (repo / "out").symlink_to(tmp_path / "dotfiles")
    (repo / "link.txt").symlink_to("real.txt")
    audit = pf.audit(settings(repo, deny=["Read(~/.ssh/**)"]), mode="auto")

    assert audit.decide(call("Read", file_path=str(tmp_path / "dotfiles/ssh/key"))).decision == "deny"
    assert audit.decide(call("Write", file_path="link.txt")).decision == "deny"
    assert audit.decide(call("Write", file_path="out/a.txt")).decision == "ask"


def test_the_decision_names_the_rule_with_its_file_and_line(repo):
    write(
        settings(repo, deny=["Bash(git push *)"]),
        ".claude/settings.local.json",
        '{"permissions":\n{"allow": [\n"Bash(git *)"]}}',
    )

    decided = pf.audit(repo).decide(json.dumps(bash("git -C . push")))

    assert (decided.decision, decided.rule, decided.file, decided.line) == (
        "allow",
        "Bash(git *)",
        ".claude/settings.local.json",
        3,
    )


def test_the_strongest_file_gives_a_single_value(repo, home, tmp_path):
    settings(home, permissions={"defaultMode": "bypassPermissions"})
    managed = (
        write(tmp_path, "managed.json", {"permissions": {"disableBypassPermissionsMode": "disable"}}) / "managed.json"
    )

    assert [pf.audit(repo, **keys).mode for keys in ({}, {"user": True}, {"user": True, "managed": managed})] == [
        "default",
        "bypassPermissions",
        "default",
    ]
    write(settings(repo, sandbox=STRICT), ".claude/settings.local.json", {"sandbox": {"enabled": False}})
    assert not pf.audit(repo).decide(bash("ls")).sandboxed


def test_a_subagent_has_its_own_tools_and_mode(repo):
    write(
        repo,
        ".claude/agents/w.md",
        "---\nname: writer\ndescription: Use: now\ntools: Edit\npermissionMode: acceptEdits\n---\n",
    )
    audit, edit = pf.audit(repo), {"tool_name": "Edit", "tool_input": {"file_path": "a.py"}}

    assert [audit.decide(edit | extra).decision for extra in ({}, {"agent_type": "writer"})] == ["ask", "allow"]
    assert audit.decide(bash("ls") | {"agent_type": "writer"}).decision == "deny"


@pytest.mark.parametrize(
    "call", ["{", "[]", {}, {"tool_name": "Bash"}, {"tool_name": "Read", "tool_input": {"file": "x"}}]
)
def test_a_call_that_is_not_whole_is_refused(call, repo):
    with pytest.raises(pf.UsageError):
        pf.audit(repo).decide(call)


@pytest.mark.parametrize(("opening", "closing"), [("$(echo ", ")"), ("(", ""), ("if true; then ", "; fi")])
def test_a_command_that_is_nested_too_deep_is_refused(opening, closing, repo):
    with pytest.raises(pf.UsageError, match="nested over 100 deep"):
        pf.audit(repo).decide(bash(opening * 300 + "ls" + closing * 300))


def test_a_long_list_of_commands_is_not_taken_for_nesting(repo):
    assert pf.audit(repo).decide(bash(" && ".join(["ls"] * 1000))).decision == "allow"
