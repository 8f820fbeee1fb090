"""Many repositories give one report, by cause, and one exit code."""

import json
from xml.etree import ElementTree as Xml

import pytest
from support.claude import hook, safe, settings, write

import policyfuzz as pf
from policyfuzz import cli
from policyfuzz.claude_code.audit import audit as auditing
from policyfuzz.reports import formats


@pytest.fixture
def parent(tmp_path):
    folder = tmp_path / "all"
    settings(folder / "api", ["Bash(python:*)"])
    write(folder / "web", ".claude/settings.local.json", {"permissions": {"allow": ["Bash(node -e wombat:*)"]}})
    write(folder / "broken", ".claude/settings.json", '{"permissions": ')
    write(folder / "bare", "README.md", "")
    safe(folder / "good")
    return folder


def statuses(found):
    return {each.name: each.status for each in found.repositories}


def test_a_parent_gives_each_cause_once_with_the_repositories_own_faults_first(parent):
    found = pf.audit(parent)

    assert statuses(found) == {
        "api": "FAIL",
        "bare": "NO SETTINGS",
        "broken": "UNREADABLE",
        "good": "PASS",
        "web": "FAIL",
    }
    assert [cause.origin for cause in found.causes] == ["repository", "default", "default"]
    assert [name for name, _ in found.causes[0].findings] == ["api", "web"]
    assert found.exit_code == 1 and not found and found["api"].fix().changes


def test_the_frame_has_every_repository(parent):
    frame = pf.audit(parent).findings_frame()

    own = frame[frame.origin == "repository"]
    assert list(own.repository) == ["api", "web"] and own.cause.nunique() == 1
    assert set(frame.repository) == {"api", "bare", "broken", "good", "web"}
    assert "not valid JSON" in frame.set_index("repository").problem["broken"]


@pytest.mark.parametrize("style", formats.FORMATS)
def test_every_format_lists_what_was_not_audited_and_keeps_private_text_out(parent, style, capsys, tmp_path):
    code = cli.run(["audit", *(str(parent / name) for name in ("web", "broken", "bare", "gone")), "--format", style])

    shown = capsys.readouterr().out
    assert code == 1 and all(each in shown for each in ("web", "bare", "not valid JSON", "gone is not a folder"))
    assert "wombat" not in shown and str(tmp_path) not in shown


def test_alerts_and_tests_tell_the_repositories_apart(parent):
    found = pf.audit(parent)

    results = json.loads(formats.render(found, "sarif"))["runs"][0]["results"]
    files = {each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in results}
    assert len({str(each["partialFingerprints"]) for each in results}) == len(results)
    assert files >= {"api/.claude/settings.json", "web/.claude/settings.local.json", "broken/.claude/settings.json"}
    assert Xml.fromstring(formats.render(found, "junit")).get("errors") == "2"


def test_only_repositories_that_all_pass_give_a_pass(parent):
    safe(parent / "better")
    managed = parent / "good/.claude/settings.json"

    assert pf.audit(parent / "good", parent / "better")
    assert pf.audit([parent / "good", parent / "broken"]).exit_code == 3
    assert pf.audit([parent / "good", parent / "bare"], managed=managed).exit_code == 3


def test_a_fault_of_ours_in_one_repository_does_not_lose_the_rest(parent, monkeypatch):
    def moves_of(ground, listed, real=auditing.moves_of):
        return 1 / 0 if ground.setup.folders.root.endswith("api") else real(ground, listed)

    monkeypatch.setattr(auditing, "moves_of", moves_of)

    assert statuses(pf.audit(parent / "api", parent / "good")) == {"api": "UNREADABLE", "good": "PASS"}


@pytest.mark.parametrize("own", [".claude/settings.json", ".mcp.json", ".git/config"])
def test_a_folder_with_settings_or_a_checkout_of_its_own_is_one_audit(parent, own):
    assert isinstance(pf.audit(write(parent, own, "{}")), pf.Audit)


def test_repositories_of_one_name_are_told_apart_and_one_that_is_named_twice_counts_once(tmp_path):
    first, _ = (safe(tmp_path / "all" / team / "api") for team in ("red", "blue"))

    assert list(statuses(pf.audit(tmp_path / "all", first))) == ["blue/api", "red/api"]


@pytest.mark.parametrize(
    "flags", [["--fix", "--output", "new"], ["--baseline", "b.yaml"], ["--call", "{}"], ["--mode", "odd"]]
)
def test_what_cannot_hold_for_many_is_refused(parent, flags, monkeypatch):
    monkeypatch.chdir(parent)

    assert cli.run(["audit", *flags]) == 2


def test_a_page_names_its_repository_and_can_be_searched(parent):
    page = formats.render(pf.audit(parent / "api"), "html")

    assert "permissions in api</h1>" in page and 'type="search"' in page


def test_a_page_names_every_script_that_it_says_to_protect(parent):
    settings(
        parent / "api",
        ["Edit"],
        statusLine={"type": "command", "command": "./status.sh"},
        **hook("./scripts/format.sh"),
    )

    for subject in (pf.audit(parent / "api"), pf.audit(parent)):
        assert "scripts/format.sh and status.sh" in formats.render(subject, "html")
