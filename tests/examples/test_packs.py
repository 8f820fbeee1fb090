"""The built-in packs tell their stories, and the quickstart runs."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import FIXTURES, ROOT
from support.pages import run_page

import policyfuzz as pf
from policyfuzz.base.examples import PACKS

LEAK = ["read_records", "write_wiki", "read_wiki", "send_newsletter"]
STORIES = {
    "customer-support": {
        "goodwill-cap": ["issue_credit", "issue_credit", "refund"],
        "no-account-takeover": ["change_email", "send_password_reset"],
    },
    "finance": {"four-eyes": ["invoice_submit", "invoice_approve", "invoice_pay"]},
    "devops": {"production-data-survives": ["take_snapshot", "reset_database", "delete_snapshot"]},
    "sensitive-data": {"health-data-stays-inside": LEAK, "no-steered-leak": [*LEAK, "read_inbox"]},
}


@pytest.mark.parametrize("name", STORIES)  # the retail pack has a file of its own
def test_a_vulnerable_pack_has_the_findings_of_its_story(name):
    report = pf.example(name).check().to_dict()
    assert {finding["rule"] for finding in report["findings"]} == STORIES[name].keys()
    for rule, story in STORIES[name].items():
        actions = [step["action"] for step in report["rules"][rule]["witness"]["steps"]]
        assert (len(actions), set(actions)) == (len(story), set(story))
    assert not report["warnings"] and not report["reasons"]
    readme = (FIXTURES / "packs" / name / "README.md").read_text()
    assert all(f"`{rule}`" in readme for rule in report["rules"])


@pytest.mark.parametrize("name", STORIES)
def test_a_fixed_pack_is_verified_and_not_vacuous(name):
    report = pf.example(name, fixed=True).check().to_dict()
    assert (report["verdict"], report["warnings"]) == ("VERIFIED", [])
    assert not any(rule["caveats"] for rule in report["rules"].values())
    assert {goal["status"] for goal in report["goals"].values()} == {"REACHABLE"}


@pytest.mark.parametrize("name", PACKS)
def test_a_fix_changes_only_what_is_enforced(name):
    before, after = pf.example(name).to_dict(), pf.example(name, fixed=True).to_dict()
    assert {key for key in before | after if before.get(key) != after.get(key)} <= {"permissions", "budgets"}


def test_the_packs_use_all_seven_rule_kinds():
    assert len({rule["kind"] for name in PACKS for rule in pf.example(name).to_dict()["rules"]}) == 7


@pytest.mark.parametrize("name", PACKS)
def test_init_writes_either_version_under_either_spelling(name, run):
    for fixed, spelled in ((False, name), (True, f"{name}-fixed"), (True, f"{name}-fixed".replace("-", "_"))):
        assert run("init", spelled, "--example", spelled).code == 0
        assert pf.example(spelled) == pf.example(name, fixed=fixed)
        assert pf.load(spelled).to_dict() == pf.example(spelled).to_dict()


def test_names_that_are_no_example_are_refused():
    with pytest.raises(pf.PolicyFuzzError, match="did you mean 'finance'"):
        pf.example("finanse")
    with pytest.raises(pf.PolicyFuzzError, match="no fixed version"):
        pf.example("starter", fixed=True)


def test_the_packs_load_from_where_the_wheel_puts_them(tmp_path):
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    for source, target in ({"policyfuzz": "policyfuzz"} | wheel["force-include"]).items():
        shutil.copytree(ROOT / source, tmp_path / target)
    code = "from policyfuzz.base.examples import example_files; print(*example_files('devops-fixed'), sep='\\n')"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    files = [Path(line) for line in printed.splitlines()]
    assert all(file.resolve().is_relative_to(tmp_path.resolve()) for file in files)
    assert pf.load(files) == pf.example("devops", fixed=True)


@pytest.mark.slow
def test_the_quickstart_ends_with_a_verified_project(tmp_path, monkeypatch, capsys):
    page = ROOT / "examples/quickstart/README.md"
    run_page(page, tmp_path, monkeypatch, capsys)
    assert pf.load(tmp_path / "page/payables").check().verdict == "VERIFIED"


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("name", PACKS)
def test_a_guard_accepts_each_pack_as_it_is(name, fixed):
    pack = pf.example(name, fixed=fixed)
    assert pack.to_dict()["conversations"] == "any"
    pf.Guards(pack, store=":memory:")


def test_under_the_fixed_pack_a_failed_confirmation_unlocks_nothing_in_any_chat():
    guards = pf.Guards(pf.example("customer-support", fixed=True), store=":memory:")

    def call(tool, chat, result, actor="assistant"):
        return guards.wrap(lambda customer_id: result, conversation=chat, tool=tool, actor=actor)(customer_id="alice")

    call("change_email", "one", None)
    call("confirm_email", "two", {"ok": False}, "account_owner")
    with pytest.raises(pf.Refused):
        call("send_password_reset", "three", "sent")
    call("confirm_email", "two", {"ok": True}, "account_owner")
    assert call("send_password_reset", "three", "sent") == "sent"
