"""The workbench's tab of loopholes, on a project that has no rules."""

import pytest
from support.widgets import banner, click, named, open_tab, save, settle, tab, verdict, words

import policyfuzz as pf

CAP = """\
version: 1
actions:
  refund: {args: {amount: 1..500}}
permissions:
  - {id: small, tool: refund, when: amount <= 60}
"""


@pytest.fixture
def bench():
    bench = pf.loads(CAP).workbench()
    yield bench
    bench.close()


def press(bench, name):
    click(bench, name)
    settle(bench)


def test_without_rules_nothing_looks_checked_and_loopholes_wait_until_they_are_asked_for(bench):
    settle(bench)
    assert "NO RULES" in banner(bench) and not named(bench, "Check again")
    assert bench._session.known.loopholes is None
    with pytest.raises(pf.ProjectError, match="no rules"):
        _ = bench.result
    press(bench, "Repair")
    assert "the project has no rules" in words(bench)

    assert "refund is split to get past small" in words(open_tab(bench, "Loopholes"))


def test_the_rule_is_added_broken_repaired_and_saved(bench, tmp_path):
    panel = open_tab(bench, "Loopholes")
    press(bench, "Add the rule")
    assert verdict(bench) == "COUNTEREXAMPLE"
    [rule] = bench.result.rules
    assert rule in words(tab(bench, "Checks"))

    bench.repair()
    bench.apply(0)
    assert verdict(bench) == "VERIFIED"
    assert bench.loopholes() and "NO LOOPHOLE" in words(panel)

    save(bench, "Save permissions", "Permissions file", tmp_path / "only.yaml")
    assert f"{rule}: not in this file" in words(bench)
    named(panel, "Project file")[0].value = str(tmp_path / "whole.yaml")
    click(panel, "Save project")
    assert pf.load(tmp_path / "whole.yaml").check().rules[rule]


def test_both_ways_on_can_be_undone(bench, tmp_path):
    open_tab(bench, "Loopholes")
    press(bench, "It is meant")
    assert bench.loopholes()
    bench.save(tmp_path / "meant.yaml")
    assert "unlocked_by: [refund]" in (tmp_path / "meant.yaml").read_text()

    press(bench, "Undo")
    press(bench, "Add the rule")
    press(bench, "Undo")
    assert bench.project == pf.loads(CAP) and "NO RULES" in banner(bench)
    assert len(bench.loopholes()) == 1
