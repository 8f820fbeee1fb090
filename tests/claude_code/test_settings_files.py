"""Settings that the client may ignore, that lie above the folder, or that were written for another machine."""

import json
import random
from fnmatch import fnmatchcase

import pytest
from support.claude import safe, settings, write

import policyfuzz as pf
from policyfuzz.claude_code.settings.paths import fits
from policyfuzz.claude_code.settings.text_index import TextIndex


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_withholds_the_pass(encoding, repo):
    path = safe(repo) / ".claude/settings.json"
    path.write_text(path.read_text(), encoding=encoding)

    audit = pf.audit(repo)

    assert audit.exit_code == 3 and "byte-order mark" in audit.warnings[0].message


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cleanupPeriodDays": "30"}, "cleanupPeriodDays must be a whole number"),
        ({"permissions": {"defaultMode": "acceptEdit"}}, "(?i)did you mean .acceptEdits"),
        ({"hooks": {"PreToolUse": [{"type": "command", "command": "true"}]}}, 'needs the key "hooks"'),
    ],
)
def test_a_value_for_which_the_client_ignores_the_file_is_named(keys, message, repo):
    with pytest.raises(pf.ProjectError, match=message):
        pf.audit(safe(repo, **keys))


def test_the_local_settings_of_the_repository_s_top_count_below_it(repo):
    package = safe(write(repo, ".git/HEAD", "ref: refs/heads/main\n") / "packages/api")
    write(repo, ".claude/settings.local.json", {"permissions": {"allow": ["Edit(~/**)"]}})

    audit = pf.audit(package)

    assert audit.exit_code == 1 and "../../.claude/settings.local.json" in audit.files


@pytest.mark.parametrize(
    "keys",
    [
        {"allow": ["Edit(//Users/ana/**)"]},
        {"allow": ["Read(//c/Users/ana/.ssh/**)"]},
        {"deny": ["Read(//home/no-such-user/notes/**)"]},
        {"deny": [r"Read(secrets\**)"]},
        {"permissions": {"additionalDirectories": ["/Users/ana"]}},
        {"sandbox": {"filesystem": {"allowWrite": ["/home/ana/.local"]}}},
    ],
    ids=json.dumps,
)
def test_a_path_written_for_another_machine_withholds_the_pass(keys, repo):
    audit = pf.audit(safe(repo, **keys))

    assert not audit and any("another machine" in w.message or "backslash" in w.message for w in audit.warnings)


def test_a_deny_rule_for_another_machine_only_warns_beside_one_that_works_here(repo):
    audit = pf.audit(safe(repo, deny=["Read(//Users/no-such-user/notes/**)", "Read(~/notes/**)"]))

    assert audit and any("another machine" in each.message for each in audit.warnings)


@pytest.mark.parametrize("rule", ["Bash(" + "$(" * 5000 + ")" * 5001, "Read(" + "**/a/" * 5000 + ")"], ids=len)
def test_a_deeply_nested_rule_is_refused(rule, repo):
    with pytest.raises(pf.ProjectError, match="limit of 64"):
        pf.audit(settings(repo, deny=[rule]))


@pytest.mark.parametrize(
    "keys", [{"deny": ["Skill(db-*)"]}, {"ask": ["Agent(Plan)"]}, {"deny": ["WebFetch(domain: example.com)"]}], ids=str
)
def test_a_rule_that_the_client_passes_over_is_named(keys, repo):
    assert any("does nothing" in each.message for each in pf.audit(safe(repo, **keys)).warnings)


def test_denying_edit_does_not_stop_write(repo):
    assert pf.audit(safe(repo, ["Write"], ["Edit"])).exit_code == 1


def test_a_long_chain_of_wrappers_is_no_pass(repo):
    assert pf.audit(settings(repo, ["Bash(" + "env " * 2000 + "x *)"])).exit_code != 0


def test_every_one_of_many_denied_files_is_accounted_for(repo):
    deny = [f"Edit(/generated/{each}/**)" for each in range(100)]

    audit = pf.audit(settings(repo, ["Bash(git checkout:*)"], deny))

    reached = {target.name for move in audit._moves if "checkout" in move.name for target in move.reached}
    assert reached >= {f"generated/{each}/example" for each in range(100)}


def test_the_index_offers_every_pattern_that_matches():
    chance = random.Random(1)
    patterns = ["".join(chance.choices("ab/*", [4, 4, 1, 2], k=chance.randrange(12))) for _ in range(300)]
    index = TextIndex((each, each.split("*")) for each in patterns)

    for text in ("".join(chance.choices("ab/", k=chance.randrange(14))) for _ in range(200)):
        expected = [each for each in patterns if fnmatchcase(text, each)]
        assert [each for each in index.candidates(text) if fits(each, text)] == expected
