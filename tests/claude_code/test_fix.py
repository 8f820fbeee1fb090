"""What `audit --fix` keeps, and whether its diff applies."""

import json
import shutil
import subprocess

import pytest
from support.claude import settings, write

import policyfuzz as pf

FILE = ".claude/settings.json"
RULES = '"permissions": {"allow": ["Edit", "Bash(cargo test:*)"], "deny": ["Read(./.env)"]}'
ODD = '"cleanupPeriodDays": 3.10e1, "model": "Zo\u00eb \\u00eb \\/ \\ud83d \u2028"'
SPREAD = json.dumps(json.loads(f"{{{RULES}}}") | {"env": {"NAME": "unmarked"}}, indent="\t")
LAYOUTS = {
    "one line": f"{{{ODD}, {RULES}}}",
    "inline lists": f"{{\n    {ODD},\n    {RULES}\n}}\n",
    "tabs": SPREAD,
    "windows": SPREAD.replace("\n", "\r\n") + "\r\n",
    "empty": "{}",
    "empty parts": '{\n  "sandbox": {},\n  "permissions": {\n    "deny": [ ]\n  }\n}\n',
    "switched off": '{"$schema": "x", "sandbox": {"enabled": false}}\n',
}


def store(repo, text):
    (repo / ".claude").mkdir(exist_ok=True)
    (repo / FILE).write_bytes(text.encode())
    return repo


def is_within(old, new):
    rest = iter(new)
    return all(each in rest for each in old)


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_a_fix_only_inserts_and_a_second_one_changes_nothing(repo, text):
    fix = pf.audit(store(repo, text)).fix()
    new = fix.files["settings.json"]

    assert fix and is_within(text.replace("false", "").replace("null", ""), new)
    assert (ODD in new) == (ODD in text) and new.count("\r\n") == new.count("\n") * ("\r" in text)
    again = pf.audit(store(repo, new)).fix()
    assert (again.files["settings.json"], again.changes, again.diff) == (new, (), "")


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize("text", [*LAYOUTS.values(), None], ids=[*LAYOUTS, "only local"])
def test_patch_applies_the_diff(repo, text):
    fix = pf.audit(store(repo, text) if text else write(repo, ".claude/settings.local.json", SPREAD)).fix()

    subprocess.run(["patch", "-p1", "--fuzz=0"], input=fix.diff.encode(), cwd=repo, check=True, capture_output=True)

    assert (repo / FILE).read_bytes().decode() == fix.files["settings.json"]
    assert "unmarked" not in fix.diff and not any("patch" in each for each in fix.costs)


@pytest.mark.parametrize("text", [f'{{"env": {{"NAME": "unmarked"}}, {RULES}}}', f"\ufeff{{{RULES}}}"])
def test_a_diff_that_patch_cannot_apply_says_so(repo, text):
    fix = pf.audit(store(repo, text)).fix()

    assert "unmarked" not in repr(fix) and any("patch may refuse" in each for each in fix.costs)


def test_the_team_s_sandbox_does_not_rest_on_one_person_s_settings(repo, home):
    settings(home, sandbox={"allowUnsandboxedCommands": False})

    fix = pf.audit(store(repo, SPREAD), user=True).fix()

    assert pf.audit(store(repo, fix.files["settings.json"]))


def test_a_number_that_only_python_reads_is_refused(repo):
    with pytest.raises(pf.ProjectError, match="NaN is no number"):
        pf.audit(store(repo, '{"model": "NaN",\n"cleanupPeriodDays": NaN}'))


def test_settings_that_are_a_link_are_not_written_over(repo, home, tmp_path):
    kept = write(tmp_path, "dotfiles/claude.json", "{}") / "dotfiles/claude.json"
    (home / ".claude").mkdir()
    (home / FILE).symlink_to(kept)

    for path in (home / FILE, kept):
        with pytest.raises(pf.UsageError, match="own files"):
            pf.audit(repo).save(path)
    assert kept.read_text() == "{}"
