"""The workbench in a real JupyterLab and Notebook 7, in Chromium. A page is slow to open, so each test does much."""

import pytest
from support import CASES
from support.browser import busy_kernel, expect, sees

import policyfuzz as pf

pytestmark = pytest.mark.slow

MANY_TOOLS = """
tools = [f"tool{number:02}" for number in range(25)]
rules = [{"id": "no-harm", "kind": "forbidden_action", "action": "tool00"}]
data = {"version": 1, "actions": dict.fromkeys(tools, {}), "permissions": [{"id": "all"}], "rules": rules}
pf.Project.from_dict(data).workbench()
"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def open_tab(page, title):
    page.locator(".pf-workbench").get_by_role("tab", name=title).click()


def shows_verdict(page, word):
    verdict = page.locator(".pf-status .pf-verdict")
    sees(verdict, word)
    expect(verdict).to_be_visible()


def shows_no_verdict(page):
    expect(page.locator(".pf-status .pf-verdict")).to_be_hidden()


@pytest.mark.parametrize("frontend", ["lab", "notebook"])
def test_a_person_flips_a_permission_steps_repairs_and_saves(open_notebook, frontend):
    folder = CASES / "public-issue-leak"
    page = open_notebook(f"import policyfuzz as pf\npf.load({str(folder)!r}).workbench()", frontend=frontend)
    reading = page.get_by_label("read_repo for agent")
    shows_verdict(page, "COUNTEREXAMPLE")
    expect(page.locator("img.pf-graph").first).to_be_visible()

    reading.select_option("deny")
    shows_verdict(page, "GOAL_BLOCKED")
    press(page, "Undo")
    shows_verdict(page, "COUNTEREXAMPLE")
    assert reading.input_value() == "allow"

    with busy_kernel(page):
        reading.press("d")
        reading.press("d")  # Jupyter's shortcut to delete the cell
        assert reading.input_value() == "deny"
        shows_no_verdict(page)
    shows_verdict(page, "GOAL_BLOCKED")
    page.get_by_role("button", name="Undo", exact=True).press("Enter")
    shows_verdict(page, "COUNTEREXAMPLE")

    page.locator(".pf-workbench").get_by_role("tab", name="Matrix").press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    press(page, "Last")
    sees(page.locator("[aria-current=step]"), "breaks steered-leak")

    press(page, "Repair")
    press(page, "Apply")
    shows_verdict(page, "✓ VERIFIED")
    press(page, "Save permissions")
    sees(page.locator(".pf-workbench"), "Saved permissions-new.yaml")
    assert pf.load(folder, permissions=page.folder / "permissions-new.yaml").check().verdict == "VERIFIED"


def test_with_a_busy_kernel_a_change_after_next_reaches_the_tool_shown(open_notebook):
    page = open_notebook("import policyfuzz as pf" + MANY_TOOLS)
    shows_verdict(page, "COUNTEREXAMPLE")

    with busy_kernel(page):
        press(page, "Next")
        page.get_by_label("tool00 for agent").select_option("deny")

    sees(page.locator(".pf-workbench"), "11 to 20 of 25")
    shows_verdict(page, "✓ VERIFIED")
    sees(page.locator(".pf-diff"), "tool: tool00")
    expect(page.get_by_label("tool10 for agent")).to_have_value("allow")


def test_a_typed_budget_never_stands_beside_the_verdict_of_another(open_notebook):
    page = open_notebook(
        "import policyfuzz as pf\npf.example('starter').with_budget('refund-budget', limit=100).workbench()"
    )
    bench, limit = page.locator(".pf-workbench"), page.get_by_label("Limit of refund-budget")
    shows_verdict(page, "✓ VERIFIED")
    open_tab(page, "Budgets")

    with busy_kernel(page):
        limit.fill("500")
        shows_no_verdict(page)
        limit.press("Enter")
        shows_no_verdict(page)
        expect(bench.locator(".pf-good:visible")).to_have_count(0)
    shows_verdict(page, "COUNTEREXAMPLE")
    press(page, "Undo")
    shows_verdict(page, "✓ VERIFIED")

    limit.fill("99,5")
    press(page, "Save permissions")
    sees(bench, "“99,5” was refused")
    sees(bench, "Nothing was saved")
    expect(limit).to_have_value("100")
    shows_verdict(page, "✓ VERIFIED")
    assert not (page.folder / "permissions-new.yaml").exists()

    limit.fill("400")
    page.get_by_role("button", name="Repair", exact=True).click(delay=500)  # the redraw comes while it is held
    sees(bench, "Repair FOUND")
    shows_verdict(page, "COUNTEREXAMPLE")


def test_a_person_takes_both_ways_on_from_a_loophole_in_a_project_without_rules(open_notebook):
    text = "{version: 1, actions: {refund: {args: {amount: 1..500}}}, permissions: [{id: small, when: amount <= 60}]}"
    page = open_notebook(f"import policyfuzz as pf\npf.loads({text!r}).workbench()")
    bench = page.locator(".pf-workbench")
    shows_verdict(page, "NO RULES")

    open_tab(page, "Loopholes")
    sees(bench, "refund is split to get past small")
    press(page, "It is meant")
    sees(bench, "NO LOOPHOLE")
    press(page, "Undo")
    press(page, "Add the rule")
    shows_verdict(page, "COUNTEREXAMPLE")
    press(page, "Repair")
    press(page, "Apply")
    shows_verdict(page, "VERIFIED")
    sees(bench, "NO LOOPHOLE")
    press(page, "Save project")
    sees(bench, "Saved")
    pf.load(page.folder / "project-new.yaml").check().assert_verified()
