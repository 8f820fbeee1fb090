import json
from pathlib import Path

import pytest

CAP = """\
version: 1
actions:
  refund: {args: {amount: 1..500}}
permissions:
  - {id: small, tool: refund, when: amount <= 60}
"""
BUDGET = "budgets: [{tool: refund, charge: amount, limit: 60}]\n"
RULE = "rules: [{id: r, kind: forbidden_action, action: refund, when: amount > 100}]\n"


@pytest.mark.parametrize(("more", "flags", "code"), [("", [], 1), (BUDGET, [], 0), ("", ["--max-depth", "1"], 3)])
def test_the_exit_code_is_the_same_in_every_format(run, more, flags, code):
    Path("shop.yaml").write_text(CAP + more)

    for style in ("terminal", "html", "markdown", "sarif", "junit", "json"):
        assert run("loopholes", "shop.yaml", *flags, "--format", style, "-o", "out").code == code
    assert json.loads(Path("out").read_text())["exit_code"] == code


def test_a_report_never_replaces_the_project(run):
    Path("shop.yaml").write_text(CAP)

    assert run("loopholes", "shop.yaml", "-o", "shop.yaml").code == 2
    assert Path("shop.yaml").read_text() == CAP


def test_a_passing_test_names_the_command_only_where_something_could_be_got_round(run):
    Path("shop.yaml").write_text(CAP + RULE)
    assert "policyfuzz loopholes shop.yaml" in run("test", "shop.yaml").out
    assert json.loads(run("test", "shop.yaml", "--format", "json").out)["verdict"] == "VERIFIED"

    Path("shop.yaml").write_text(CAP.replace("60", "200") + RULE)
    assert "loopholes" not in run("test", "shop.yaml").out

    checked_by_the_tool = CAP.replace(", when: amount <= 60", "").replace("500}", "500}, requires: amount < 50")
    Path("shop.yaml").write_text(checked_by_the_tool + RULE)
    ran = run("test", "shop.yaml")
    assert ran.code == 0 and "loopholes" not in ran.out
