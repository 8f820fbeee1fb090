"""A backtest in a notebook, in each format of report, and as frames."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest
from support import HOSTILE
from support.traffic import ASKS, EVERY_FATE, FINE, HUGE, chat, shop, write_lines

import policyfuzz as pf
from policyfuzz.base import progress
from policyfuzz.reports.formats import FORMATS, render

FOR_PEOPLE = [style for style in FORMATS if style != "json"]


@pytest.fixture(scope="module")
def played():
    return shop().backtest(EVERY_FATE)


@pytest.mark.parametrize("style", FOR_PEOPLE)
def test_every_report_counts_the_fates_and_gives_the_stopped_call_with_its_reason(played, style):
    text = render(played, style)

    assert "1 would be refused, 1 would be undecided, 1 would prompt and 1 would run" in text
    assert all(each in text for each in ("refund(amount=900)", "as it would break not-huge", "permission large"))


def test_a_conversation_opens_with_only_its_stopped_call_marked(played):
    lines = repr(played.conversation("huge")).splitlines()

    assert [line.strip() for line in lines[1:3]] == ["1. look()", "2. REFUSED refund(amount=900)"]
    assert "not-huge" in lines[3] and lines[4].strip() == "3. look()"
    with pytest.raises(pf.UsageError, match="did you mean 'huge'"):
        played.conversation("hugee")


def test_a_conversation_that_is_named_after_its_file_opens_by_the_name_shown(tmp_path):
    played = shop().backtest(
        write_lines(tmp_path / "runs.jsonl", [{"messages": each["messages"]} for each in (FINE, HUGE)])
    )

    assert "runs.jsonl:2" in repr(played) and str(tmp_path) not in render(played, "sarif")
    assert played.conversation("runs.jsonl:2").fate == "REFUSED"


def test_what_is_unread_looks_safe_nowhere(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", [FINE, FINE | {"conversation_id": "also"}])
    log.write_text(log.read_text() + '{"messages": [{"role": "assis\n')
    played = shop().backtest(log)

    assert "Result: INCONCLUSIVE" in repr(played) and "pf-verdict pf-doubt" in played._repr_html_()
    assert ElementTree.fromstring(render(played, "junit")).get("errors") == "1"
    assert not any(str(tmp_path) in render(played, style) for style in FOR_PEOPLE)
    [alert] = json.loads(render(played, "sarif"))["runs"][0]["results"]
    assert (alert["level"], alert["locations"][0]["physicalLocation"]["region"]["startLine"]) == ("error", 3)
    assert list(played.frame().query("decision != 'ALLOW'").outcome) == ["unread"]


def test_an_undecided_tool_is_an_error_in_junit_and_a_refused_one_a_failure(played):
    cases = ElementTree.fromstring(render(played, "junit")).iter("testcase")

    tags = {each.get("name"): each[0].tag for each in cases if each.get("classname").endswith("tools")}
    assert tags == {"look": "system-out", "refund": "failure", "upgrade": "error"}


def test_many_conversations_are_cut_with_a_count_and_a_rare_cause_still_shows():
    chats = [chat(f"c{number}", 900) for number in range(300)] + [chat("rare", *["look"] * 60, "wipe")]
    played = shop().backtest(chats)

    page = played._repr_html_()
    assert len(page) < 80_000 and "261 more conversations not shown; backtest.conversation(id)" in page
    assert "wipe()" in page and "51 calls not shown" in page
    assert len(repr(played).splitlines()) < 40 and repr(played.conversation("rare")).count("look()") == 60


def test_recorded_text_stays_text_and_a_notebook_needs_no_trust():
    played = shop().backtest([chat(name, name) for name in HOSTILE])

    assert not re.search("<(script|style)", played._repr_html_())
    assert "<script>alert" not in render(played, "html") and ElementTree.fromstring(render(played, "junit")) is not None


def test_the_frames_have_a_row_for_each_call_and_each_conversation(played):
    calls, conversations = played.frame(), played.conversations_frame().set_index("conversation")

    assert len(calls) == 8 and list(calls.query("fate == 'REFUSED'").rules) == [["not-huge"]]
    assert list(conversations.loc["huge", ["fate", "calls", "number", "tool"]]) == ["REFUSED", 3, 2, "refund"]
    assert list(shop().backtest([]).frame().dtypes) == list(calls.dtypes)


@pytest.mark.parametrize(("is_terminal", "quiet", "is_shown"), [(True, 0, True), (True, 60, False), (False, 0, False)])
def test_progress_shows_only_for_a_long_run_on_a_terminal(monkeypatch, capsys, is_terminal, quiet, is_shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "_QUIET", quiet)

    shop().backtest([FINE, ASKS])

    out, err = capsys.readouterr()
    assert not out and ("reading: " in err and err.endswith("\r\x1b[K") if is_shown else not err)
