"""One call: the documented cases, and those that they leave out."""

import json
from pathlib import Path

import pytest
from support.claude import CORPUS, STRICT, settings, write

import policyfuzz as pf

DOCUMENTED = json.loads((CORPUS / "decisions.json").read_text()) if CORPUS.exists() else {}


def bash(command, **more):
    return {"tool_name": "Bash", "tool_input": {"command": command, **more}}


@pytest.mark.parametrize("case", DOCUMENTED.get("cases", ()), ids=lambda case: case["id"])
def test_a_documented_decision_holds(case, repo, home):
    case = json.loads(json.dumps(case).replace('"/project', f'"{repo}').replace('"/home/user', f'"{home}'))
    write(repo, ".claude/settings.json", case["settings"])
    write(home, ".claude/settings.json", case.get("user_settings", {}))
    for link, target in case.get("symlinks", {}).items():
        Path(link).parent.mkdir()
        Path(link).symlink_to(target)
    call = {"tool_name": case["tool"], "tool_input": case["input"], "hook": case.get("hook")}

    assert pf.audit(repo, user=True, mode=case["mode"]).decide(call).decision == case["expected"]


@pytest.mark.parametrize("case", DOCUMENTED.get("pattern_matches", ()), ids=lambda case: case["command"])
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
        ("cat <<'END'\nrm x\nEND", "allow"),
        ("if true; then A=1 nohup rm x; fi", "deny"),
        ("FOO=1 npm test", "ask"),
        ("PATH=. ; ls", "ask"),
        ("ls() { other; }; ls", "ask"),
        ("xargs -n1 npm test", "ask"),
        ("command -v node", "allow"),
        ("watch npm test", "ask"),
        ("npm test > out.txt", "ask"),
        ("npm test > docs/out.txt", "allow"),
        ("npm test > docs/../.git/config", "ask"),
        ("npm test > docs/*.txt", "ask"),
        ("cat .env", "deny"),
        ("cd docs && head ../.env", "deny"),
        ("grep -r key .", "allow"),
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
