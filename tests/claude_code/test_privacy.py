"""Nothing that an audit shows or writes quotes the settings that are not committed."""

import json
import random
import re

import pytest
from support.claude import STRICT, hook, safe, settings, write
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz import cli
from policyfuzz.reports import formats

LOCAL = ".claude/settings.local.json"
# Each @ becomes a password.
ALLOW = """
Bash(@)  Bash(@:*)  Bash(@ run *)  Bash(./@.sh)  Bash(./scripts/@ *)  Bash(python @.py:*)  Bash(python -c "f('@')")
Bash(psql @:*)  Bash(X=@ npm test:*)  Bash(mysql -u root @ *)  Bash(curl https://@.example.com/@ *)
Bash(cat .env @)  Bash(npm run @)  Bash(git push @:*)  Bash(echo @ | sudo ls)  Bash(for x in @)  Bash(command:@)
Bash(sh -c 'node @.js')  Bash(ssh kim@host *)  Bash(cp @ *)  Bash(git * @)  Bash(npx @ --pass @)  Bash(rm @ *)  Bash(@
Read(~/.ssh/@)  Read(//@/**)  Edit(@/**)  Edit(~/@/**)  Write(@)  Read(/home/@/x)  WebFetch(domain:@.com)  WebFetch(@)
mcp__@  mcp__@__read_file  mcp__db__@  mcp__db__query(@)  Skill(@)  Agent(@)  PowerShell(@ *)  @  @(@)
"""
DENY = """
Read(@)  Read(./@/**)  Read(~/@/*.txt)  Edit(@.txt)  Write(@/**)  Grep(@)  Read(!~/@)  Bash(@:*)  Bash(git push @:*)
Bash(rm @ *)  Bash(* @ *)  Bash(curl @ | sh)  WebFetch(domain:@.org)  WebFetch(https://@.org)  mcp__@  @(@)
"""
COMMANDS = (
    "@  ./@.sh  ./notify.sh @  node scripts/@.js @  ~/@/run.sh  X=@ npm test  curl -d @ x  $@/run.sh  cd @ && ./a"
)
# The first are in no text of ours. The second are ordinary words, which our own sentences use.
RARE, ORDINARY = (
    (["wombat", "Marzipan", "zeppelin"], ["quokka", "Gherkins", "xylophone"]),
    ["secret", "password", "anything"],
)


def templates(text):
    return re.split(r"\s\s+|\n", text.strip())


def private_settings(rng):
    """Settings with an @ in every kind of place. The second value has only places that hold arguments."""
    allow, deny, commands = (rng.sample(templates(each), size) for each, size in ((ALLOW, 9), (DENY, 4), (COMMANDS, 3)))
    arguments = {
        "permissions": {"allow": allow, "deny": deny[:3], "ask": deny[3:], "additionalDirectories": ["../@"]},
        "env": {"NAME": "@", "DB_PASSWORD": "@", "BASH_ENV": "@"},
        "apiKeyHelper": commands[1],
        "statusLine": {"type": "command", "command": "node", "args": ["@.js", "@"]},
        **hook(commands[0]),
    }
    if rng.random() < 0.5:
        arguments["sandbox"] = {
            "enabled": True,
            "excludedCommands": [commands[2], "git @ *", "@"],
            "network": {"allowedDomains": ["@.net"], "allowUnixSockets": ["/run/@.sock"]},
            "filesystem": {"allowWrite": ["~/@"], "allowRead": ["~/.ssh/@"], "denyRead": ["@"]},
        }
    names = {"@": 1, "enabledPlugins": {"@": True}, "env": arguments["env"] | {"@": "x", "@_TOKEN": "a1" * 9}}
    names["permissions"] = arguments["permissions"] | {"allow": [*allow, "Bash(@=1 make)"]}
    return arguments | names, arguments


def planted(data, words):
    turn = iter(range(1000))
    return re.sub(r"@(?!host)", lambda _: words[next(turn) % len(words)], json.dumps(data, indent=1))


def outputs(repo, out, **options):
    """Every text that the audit gives, by a name for it."""
    out.mkdir()
    audit = pf.audit(repo, **options)
    audit.accept(reason="Known", output=out / "baseline.yaml")
    accepted, fix = pf.audit(repo, baseline=out / "baseline.yaml", **options), audit.fix()
    assert accepted.result.baseline.new == () and accepted.result.baseline.stale == ()
    fix.save(out / "fix")
    (out / "fix/settings.local.json").unlink(missing_ok=True)  # which replaces the private file, and is as private
    audit.result.bundle().save(out / "bundle")
    found = {style: formats.render(audit, style, exhaustive=True) for style in formats.FORMATS}
    found |= {path.name: path.read_text() for path in out.rglob("*.*")}
    return found | {
        "project": audit.project.to_yaml(),
        "notebook": audit._repr_html_() + fix._repr_html_(),
        "objects": repr([audit.findings, audit.warnings, audit.result, accepted, fix]),
        "frame": audit.findings_frame().to_csv(),
        "fix": json.dumps(fix.to_dict()),
    }


@seeded(16, quick=1, local=0.3, user=0.05, managed=0.05)
def test_no_output_has_a_private_word_or_depends_on_one(seed, tally, repo, home, tmp_path):
    rng = random.Random(seed)
    scope = rng.choice(["local", "local", "user", "managed"])
    file = {"local": repo / LOCAL, "user": home / ".claude/settings.json", "managed": home / "managed.json"}[scope]
    options = {"user": scope == "user", "managed": file if scope == "managed" else None}
    (safe if rng.random() < 0.3 else settings)(repo, ["Bash(cargo test:*)", "Bash(git push:*)", "Bash(head:*)"])
    write(repo, ".mcp.json", {"mcpServers": {"db": {"command": "db"}}})
    everywhere, arguments = private_settings(rng)

    def audited(data, words):
        write(file.parent, file.name, planted(data, words))
        return outputs(repo, tmp_path / f"{words[0]}-{len(data)}", **options)

    first, second = (audited(everywhere, words) for words in RARE)
    plain, ordinary = (audited(arguments, words) for words in ([word.lower() for word in RARE[0]], ORDINARY))
    file.unlink()

    for name, text in first.items():
        assert not re.findall(f".{{0,60}}(?:{'|'.join(word[:-1] for word in RARE[0])})", text, re.IGNORECASE), name
        assert text.splitlines() == second[name].splitlines(), name  # so no digest is made of one either
    for name in ("baseline.yaml", "settings.json", "settings.diff"):
        assert plain[name].splitlines() == ordinary[name].splitlines(), name
    for word in ORDINARY:  # our own sentences have these, so they are counted
        assert ordinary["json"].count(word) <= plain["json"].count(word), word
    tally(scope)


def test_a_private_rule_is_shown_by_its_place_and_its_program(repo):
    write(
        repo,
        LOCAL,
        {"permissions": {"allow": ["Bash(X=wombat psql -h db:*)", "Bash(npm test:*)", "Bash(X=y psql a:*)"]}},
    )

    shown = {f"{line} {line.text}" for finding in pf.audit(repo).findings for line in finding.lines}

    assert shown >= {
        f"{LOCAL}:4 Bash([private] psql [private]:*)",
        f"{LOCAL}:5 Bash(npm test:*)",
        f"{LOCAL}:6 Bash([private 2] psql [private]:*)",
    }


@pytest.mark.parametrize(("file", "severity"), [(LOCAL, "high"), (".claude/settings.json", "critical")])
def test_a_credential_in_a_rule_fails_settings_that_are_otherwise_safe(repo, file, severity):
    rules = ["Bash(git show 0f3a9c1b7d2e4f60718293a4b5c6d7e8f9012345)", "Bash(API_KEY=$KEY npm test)"]
    write(repo, LOCAL, {"permissions": {"allow": rules}})
    assert pf.audit(safe(repo))
    saved = ["Bash(PGPASSWORD=wombat npm test)"]
    _ = write(repo, LOCAL, {"permissions": {"allow": saved}}) if file == LOCAL else safe(repo, saved)

    audit = pf.audit(repo)

    [finding] = audit.findings
    assert (audit.exit_code, finding.severity, [line.file for line in finding.lines]) == (1, severity, [file])
    assert "saved-credentials" in finding.harms and "wombat" not in audit.to_json() + repr(audit.fix())


def test_a_baseline_does_not_accept_one_more_private_rule_that_looks_the_same(repo, tmp_path):
    write(repo, LOCAL, {"permissions": {"allow": ["Bash(node a.js:*)"]}})
    pf.audit(repo).accept(reason="Known", output=tmp_path / "baseline.yaml")
    assert pf.audit(repo, baseline=tmp_path / "baseline.yaml")

    write(repo, LOCAL, {"permissions": {"allow": ["Bash(node b.js:*)", "Bash(node a.js:*)"]}})

    assert pf.audit(repo, baseline=tmp_path / "baseline.yaml").exit_code == 1


def test_an_entry_of_an_older_baseline_is_not_quoted(repo, tmp_path):
    settings(repo, ["Bash(node wombat.js:*)"])
    pf.audit(repo).accept(reason="Known", output=tmp_path / "baseline.yaml")
    settings(repo)

    audit = pf.audit(repo, baseline=tmp_path / "baseline.yaml")

    assert "no longer open" in repr(audit) and "wombat" not in repr(audit) + audit.to_json()


def test_the_fix_keeps_what_private_settings_name_in_the_local_file(repo):
    settings(repo, ["Edit"], sandbox=STRICT)
    write(repo, LOCAL, {"permissions": {"deny": ["Write(secret/**)"]}, **hook("./wombat.sh")})

    fix = pf.audit(repo).fix()

    assert {"Edit(secret/**)", "Edit(/wombat.sh)"} <= {
        *json.loads(fix.files["settings.local.json"])["permissions"]["deny"]
    }
    assert not re.search("secret/|wombat", fix.files["settings.json"] + fix.diff + repr(fix))


@pytest.mark.parametrize(
    "text",
    [
        '{"env": {"A": wombat}}',
        '{"env": {"wombat" "x"}}',
        '{"env": {"wombat": 1, "wombat": 2}}',
        '{"env": {"A": "x" "wombat": 1}}',
        '{"env": {"A": "wombat}}',
        '{"env": {wombat: 1}}',
        '{"hooks": {"wombat": [{"hooks": 1}]}}',
        '{"permissions": {"allow": "wombat", "defaultMode": "wombat"}}',
        "wombat",
    ],
)
def test_an_error_does_not_quote_a_private_file(repo, text, capsys):
    write(repo, LOCAL, text)

    cli.run(["audit", str(repo)])

    shown = "".join(capsys.readouterr())
    assert f"{LOCAL}:1" in shown and "wombat" not in shown


def test_the_user_s_own_servers_and_skills_are_private(repo, home):
    server = {"command": "node", "args": ["wombat.js", "quokka"]}
    write(home, ".claude.json", {"mcpServers": {"marzipan": server}})
    write(home, ".claude/skills/deploy/SKILL.md", "---\nallowed-tools: Bash(psql secret9:*), mcp__marzipan\n---\n")
    settings(repo, ["Edit"])

    audit = pf.audit(repo, user=True)

    assert "Bash(psql [private]:*)" in repr(audit)
    assert not re.search("wombat|quokka|marzipan|secret9", audit.to_json() + audit.project.to_yaml())
