"""The origin and the severity of findings, and the rules that are not needed."""

import json

import pytest
from support.claude import hook, safe, settings, write

import policyfuzz as pf

pytestmark = pytest.mark.slow


def ranks(audit):
    return [(each.origin, each.severity) for each in audit.findings]


def test_an_empty_file_gets_only_low_defaults_and_still_fails(repo):
    audit = pf.audit(settings(repo))

    assert set(ranks(audit)) == {("default", "low")} and audit.exit_code == 1


def test_the_repository_s_own_faults_come_before_defaults_and_guesses(repo):
    audit = pf.audit(settings(repo, ["Bash(never-heard-of-it:*)", "Bash(python:*)"]))

    assert list(dict.fromkeys(ranks(audit))) == [("repository", "high"), ("default", "low"), ("guess", "low")]
    assert not {each.id for each in audit.findings} & {each.id for each in audit.result.findings}


def test_a_rule_in_the_user_s_settings_is_not_the_repository_s_fault(repo, home):
    settings(home, ["Bash(python:*)"])

    assert pf.audit(settings(repo), user=True).findings[0].origin == "user"


def test_a_secret_that_is_there_raises_the_severity_and_is_the_example(repo):
    write(settings(repo, ["Bash(python:*)"]), "api/.env", "KEY=1\n")

    own, *defaults = pf.audit(repo).findings

    assert own.severity == "critical" and "api/.env is really there" in own.severity_reason
    assert "cat api/.env" in own.calls[0].tool_input["command"]
    assert {each.severity for each in defaults} == {"high"}


def test_a_real_file_under_a_deny_rule_is_the_example(repo):
    write(settings(repo, deny=["Read(./vault/**)"]), "vault/db.txt", "1\n")

    first = pf.audit(repo).findings[0]

    assert (first.origin, first.severity) == ("default", "critical")
    assert "vault/db.txt is really there, and your rule Read(./vault/**)" in first.severity_reason


def test_an_edit_that_a_person_must_approve_lowers_the_severity(repo):
    asked = pf.audit(settings(repo, ["Bash(pytest)"], ["Read(./.env)"])).findings[0]
    allowed = pf.audit(settings(repo, ["Bash(pytest)", "Edit"], ["Read(./.env)"])).findings[0]

    assert (asked.severity, allowed.severity) == ("high", "critical")


@pytest.mark.parametrize("ending", ["json", "sarif", "xml", "md", "html"])
def test_every_format_gives_the_origin_and_the_reason(ending, repo, tmp_path):
    pf.audit(settings(repo, ["Bash(python:*)"], ["Read(./.env)"])).save(tmp_path / f"report.{ending}")

    text = (tmp_path / f"report.{ending}").read_text(encoding="utf-8")
    assert "is got round" in text and ("rigin" in text or "settings let happen" in text)


def test_the_advice_names_each_script_to_protect(repo):
    [finding] = pf.audit(safe(repo, **hook("./tools/a.sh && ./tools/b.sh"))).findings

    assert "tools/a.sh and tools/b.sh" in finding.advice


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"allow": ["Bash(npm test:*)", "Bash(npm test *)"]}, "same rule"),
        ({"allow": ["Bash(npm test)", "Bash(npm:*)"]}, "wider rule"),
        ({"deny": ["Bash(curl:*)", "Bash(curl -X POST *)"]}, "wider rule"),
        ({"deny": ["Read(/vault/**)", "Read(/vault/keys/a.txt)"]}, "wider rule"),
        ({"deny": ["mcp__db", "mcp__db__query"]}, "wider rule"),
        ({"allow": ["Bash(ls:*)"]}, "read-only"),
    ],
    ids=str,
)
def test_a_rule_that_is_not_needed_gets_a_warning_and_a_strict_pass(keys, words, repo):
    audit = pf.audit(safe(repo, **keys), fail_on_inconclusive=True)

    [warning] = audit.warnings
    [listed] = json.loads(audit.to_json())["audit"]["redundant_rules"]
    assert words in warning.message and words in listed["message"] and audit


@pytest.mark.parametrize(
    "keys",
    [
        {"allow": ["Bash(git branch:*)"]},
        {"allow": ["Bash(npm run test:* --silent)", "Bash(curl http://localhost:*/api)"]},
        {"allow": ["Bash(find . -exec touch {} +)"]},
        {"deny": ["Bash(curl * | sh)", "Bash(env)", "Bash(rm -rf /)"]},
        {"deny": ["Read(*.pem)", "Read(!a.pem)", "Read(*.pem)"]},
    ],
    ids=str,
)
def test_a_rule_that_is_needed_gets_no_warning(keys, repo):
    assert not pf.audit(settings(repo, **keys)).warnings


def test_a_shared_rule_is_not_redundant_because_of_a_personal_one(repo):
    write(
        settings(repo, ["Bash(npm test)"]), ".claude/settings.local.json", {"permissions": {"allow": ["Bash(npm:*)"]}}
    )

    assert not pf.audit(repo).warnings


def test_many_rules_with_one_fault_are_told_in_one_line(repo):
    report = repr(pf.audit(safe(repo, ["Bash(make:*)", *(f"Bash(make t{n})" for n in range(50))])))

    assert " ".join(report.split()).count("not needed") == 1 and "47 more" in " ".join(report.split())
