"""The workbench in a real JupyterLab and Notebook 7, in Chromium."""

import pytest
from support import CASES
from support.browser import busy_kernel, expect, sees


@pytest.mark.parametrize("frontend", ["lab", "notebook"])
def test_a_person_flips_a_permission_then_repairs_and_sees_verified(open_notebook, frontend):
    source = f"import policyfuzz as pf\npf.load({str(CASES / 'public-issue-leak')!r}).workbench()"
    page = open_notebook(source, frontend=frontend)
    verdict, reading = page.locator(".pf-status"), page.locator(".pf-effect select").first
    sees(verdict, "COUNTEREXAMPLE")
    expect(page.locator("img.pf-graph").first).to_be_visible()

    reading.select_option("deny")
    sees(verdict, "GOAL_BLOCKED")

    page.get_by_role("button", name="Undo", exact=True).click()
    sees(verdict, "COUNTEREXAMPLE")
    assert reading.input_value() == "allow"

    with busy_kernel(page):
        reading.press("d")
        reading.press("d")  # Jupyter's shortcut to delete the cell
        assert reading.input_value() == "deny"
        expect(verdict.locator(".pf-verdict")).to_be_hidden()
    sees(verdict, "GOAL_BLOCKED")
    page.get_by_role("button", name="Undo", exact=True).press("Enter")
    sees(verdict, "COUNTEREXAMPLE")

    page.get_by_role("button", name="Repair", exact=True).click()
    page.get_by_role("button", name="Apply", exact=True).first.click()
    sees(verdict, "✓ VERIFIED")
    expect(verdict.locator(".pf-verdict")).to_be_visible()
