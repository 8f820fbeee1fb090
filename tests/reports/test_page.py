"""The HTML report in a browser: searched, on a phone, and on paper."""

import shutil
import subprocess

import pytest
from support import HOSTILE, project
from support.forms import as_page
from support.office import office

import policyfuzz as pf

pytestmark = pytest.mark.slow

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
PRINTED_WIDTH = 688  # A4 less its margins, in CSS pixels


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("there is no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-background-networking"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, and fails the test if the page complains or asks for anything but itself."""
    page, path, complaints, requests = browser.new_page(offline=True), tmp_path / "report.html", [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(text):
        path.write_text(text, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert complaints == []
    assert {url for url in requests if not url.startswith("data:")} <= {path.as_uri()}


@pytest.fixture(scope="module")
def many_servers(servers):
    return as_page(pf.import_tools(servers).project.check())


def overflows(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
    return page.evaluate("document.documentElement.scrollWidth") > width


def test_search_opens_the_fold_that_holds_a_match(opened):
    counting = project(
        state={"n": "0..12"},
        actions={"count": {"requires": "n < 12", "effects": "n += 1"}, "wipe": {}},
        rules=[
            {"id": HOSTILE[0], "kind": "forbidden_action", "action": "wipe"},
            {"id": "long", "kind": "forbidden_state", "when": "n == 12"},
        ],
    )
    page = opened(as_page(counting.check()))
    shown = page.locator(".pf-witness:visible")
    for words, count in (("WIPE <script>", 1), ("wipe long", 0), ("", 2), ("count()", 1)):
        page.fill("#search", words)
        assert shown.count() == count
    assert shown.locator("tbody tr:visible").count() == 12
    assert page.text_content("#matches") == "1 match"


def test_search_finds_routes_and_permissions_that_no_witness_has(opened):
    result = office(["mail", "post", "upload"]).check()
    assert all(step.action != "upload" for witness in result.witnesses for step in witness.steps)
    page = opened(as_page(result))
    page.fill("#search", "may-upload")
    assert page.locator(".pf-way:visible").count() == page.locator("tbody tr:visible").count() == 1
    assert "upload_out by upload" in page.locator(".pf-way:visible").inner_text()
    page.fill("#search", "")
    assert (page.locator(".pf-way:visible").count(), page.locator(".pf-way[open]").count()) == (4, 0)


@pytest.mark.parametrize("name", ["finance", "long names"])
def test_nothing_is_cut_off_on_a_phone_or_on_paper(opened, name):
    subject = pf.example(name) if name == "finance" else office(["a_very_long_name_" * 6, "another_long_name" * 2])
    repair = subject.repair()
    for text in (as_page(repair.before), as_page(repair)):
        page = opened(text)
        page.emulate_media(media="screen")
        assert not overflows(page, 390)
        assert page.locator("img:visible").count() == 0 and page.locator(".pf-steps tr:visible").count() > 1
        assert not overflows(page, 720)
        page.emulate_media(media="print")
        assert not overflows(page, PRINTED_WIDTH)


@pytest.mark.parametrize("length", [16, 40])
def test_no_column_of_a_full_table_is_cut_off(opened, length):
    role, tool, entry, argument, said = (word.ljust(length, "m") for word in ("role", "tool", "entry", "arg", "said"))
    action = {"tool": tool, "by": role, "args": {argument: "bool"}, "requires": argument, "description": said}
    common = {"tool": tool, "description": said}
    full = project(
        actors={role: {"roles": role}, "other": {"roles": "other"}},
        actions={entry: action},
        permissions=[{"id": entry, "role": role, "when": argument} | common],
        budgets=[{"id": said, "limit": 1, "charge": 1, "per": argument, "reset_by": entry} | common],
        rules=[{"id": role, "kind": "forbidden_action", "action": entry}],
    )
    page = opened(as_page(full.check()))
    assert not overflows(page, 390)
    page.emulate_media(media="print")
    assert not overflows(page, PRINTED_WIDTH)


def test_on_paper_failure_differs_from_success_without_colour(opened):
    page = opened(as_page(pf.example("finance").check()))
    page.emulate_media(media="print")
    look = "(badge) => ['color', 'borderTopWidth'].map((name) => getComputedStyle(badge)[name])"
    bad, good = (page.locator(f".pf-badge.pf-{tone}").first.evaluate(look) for tone in ("bad", "good"))
    assert bad[0] == good[0] and bad[1] != good[1]


def test_the_report_on_many_servers_is_small(many_servers):
    assert len(many_servers.encode()) < 600_000


@pytest.mark.skipif(shutil.which("pdftotext") is None, reason="there is no pdftotext on PATH")
def test_the_report_on_many_servers_prints_on_a_few_sheets(many_servers, opened, tmp_path):
    page = opened(many_servers)
    page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    sheets = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True).split("\f")
    body = sheets[: next(number for number, sheet in enumerate(sheets) if sheet.startswith("Appendix"))]
    assert len(body) <= 6
    assert "".join(body).count("Cause") == 4
    assert "create_coupon(amount_off=" in "".join(body)  # from a witness that is folded on screen
    assert not overflows(page, 390)
