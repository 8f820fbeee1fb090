"""Recorded conversations beside the workbench's verdict."""

import threading

import pytest
from support.traffic import ASKS, EVERY_FATE, FINE, HUGE, SHOP, chat, shop
from support.widgets import PATIENCE, banner, click, control, settle, words

import policyfuzz as pf
from policyfuzz.notebook.traces import RecordedTraffic


def recorded(bench):
    settle(bench)
    return words(bench.children[1])


def test_each_edit_says_which_conversations_it_changes():
    bench = shop().workbench(traces=EVERY_FATE, start={"vip": True})
    assert "1 would be refused, 1 would prompt and 2 would run" in recorded(bench)

    control(bench, "upgrade for agent").value = "deny"
    assert "The last edit : 1 RUNS → REFUSED (open)" in recorded(bench)
    control(bench, "Use large").value = False

    assert "The last edit : 1 PROMPTS → RUNS (asks)" in recorded(bench)
    assert "1. upgrade()" in recorded(bench).partition("All edits since the start")[2]
    assert bench.backtest.conversation("asks") and not bench.backtest.conversation("open")
    click(bench, "Undo")
    assert "The last edit : 1 RUNS → REFUSED (open)" in recorded(bench)


def test_the_verdict_does_not_wait_for_the_backtest_and_no_old_counts_stand_beside_it(monkeypatch):
    bench, go_on, replay = shop().workbench(traces=[FINE]), threading.Event(), RecordedTraffic.replay
    settle(bench)
    monkeypatch.setattr(RecordedTraffic, "replay", lambda *args: go_on.wait(PATIENCE) and replay(*args))

    control(bench, "Use policy").value = False
    assert bench.result.verdict in banner(bench)
    assert "being played" in words(bench.children[1]) and "would run" not in words(bench.children[1])

    bench.cancel()
    go_on.set()
    assert "press Check again" in recorded(bench)
    click(bench, "Check again")
    assert "no conversation changes" in recorded(bench)


def test_a_repair_keeps_the_recorded_work_with_the_start_that_was_given():
    project = shop(permissions=SHOP["permissions"][:-1], approver="careless")
    bench = project.workbench(traces=iter([FINE, ASKS, HUGE, chat("open", "upgrade")]), start={"vip": True})

    jobs = bench.repair().jobs_frame()

    assert dict(zip(jobs.job, jobs.after, strict=True)) == {
        "fine": "runs",
        "huge": "runs",
        "asks": "prompts",
        "open": "runs",
    }


def test_the_keywords_of_a_backtest_need_traces():
    with pytest.raises(pf.UsageError, match="give traces too"):
        shop().workbench(separate=True)
