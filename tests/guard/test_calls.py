"""Calls that begin and end: their outcomes, and what happens when they overlap."""

import asyncio
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from pydantic import BaseModel
from support.bank import BANK, PROJECT, call, held, refund

import policyfuzz as pf
from policyfuzz.runtime.guard import databases, gate
from policyfuzz.runtime.guard.gate import ToolRequest, current_call
from policyfuzz.runtime.guard.guards import gate_of


class Answer(BaseModel):
    ok: bool


def mcp(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


@pytest.fixture
def on_waiting(monkeypatch):
    """Takes a function to run when a call starts to wait."""

    def on_waiting(function):
        waited = gate.Gate._waited
        monkeypatch.setattr(gate.Gate, "_waited", lambda *arguments: (function(), waited(*arguments))[1])

    return on_waiting


@pytest.mark.parametrize(
    ("result", "transfer"),
    [(each, None) for each in ({"ok": True}, '{"ok": true}', b'{"ok": true}', Answer(ok=True), mcp('{"ok": true}'))]
    + [(SimpleNamespace(content=[], structured_content={"ok": True}, is_error=False), None)]
    + [(each, "DENY") for each in ({"ok": False}, {"ok": 1}, {}, Answer(ok=False), mcp('{"ok": false}'))]
    + [(each, "INCONCLUSIVE") for each in (object(), '{"ok": tr', "Bad gateway", mcp('{"ok": true}', isError=True))],
)
def test_an_effect_applies_only_on_a_result_that_shows_success(result, transfer):
    guards = pf.Guards(PROJECT, ":memory:")

    assert call(guards, "sign_in", lambda: result) is result

    assert call(guards, "transfer") == transfer
    assert call(guards, "transfer", chat="other") == "DENY"


def test_a_failure_gives_the_charge_back_and_an_exception_does_not(store):
    guards = pf.Guards(PROJECT, store)

    assert refund(guards, 70, "Error: closed") == "Error: closed"
    with pytest.raises(ZeroDivisionError):
        call(guards, "refund", lambda: 1 / 0, c="ann", amount=70)

    assert [refund(guards, amount, chat="other") for amount in (31, 30)] == ["DENY", "paid"]


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        ("sign_in", "transfer", True),
        ("publish", "export", True),
        ("export", "publish", True),
        ("post", "read_payroll", True),
        ("refund", "freeze", True),
        ("refund", "new_day", True),
        ("new_day", "refund", True),
        ("refund", "refund", False),
        ("read_payroll", "read_payroll", False),
        ("export", "export", False),
        ("sign_in", "refund", False),
    ],
)
def test_a_call_is_held_back_only_by_one_that_it_conflicts_with(store, first, second, waits):
    # A refund of 60 breaks a rule, which must make no difference.
    arguments = {"refund": {"c": "ann", "amount": 60}, "freeze": {"c": "ann"}}
    with held(pf.Guards(PROJECT, store), first, **arguments.get(first, {})):
        arguments["refund"]["amount"] = 10
        result = call(pf.Guards(PROJECT, store, wait=0), second, **arguments.get(second, {}))

    assert result == ("INCONCLUSIVE" if waits else None)


@pytest.mark.parametrize(("first", "second"), [("Error: closed", "paid"), ("paid", "DENY")])
def test_a_call_that_only_a_reservation_stops_waits_for_its_outcome(store, on_waiting, first, second):
    guards = pf.Guards(PROJECT, store)
    with held(guards, "refund", first, c="ann", amount=70) as release:
        on_waiting(release)

        assert refund(guards, 101) == "DENY"
        assert refund(guards, 70, chat="other") == second


def test_waiting_leaves_the_event_loop_free_and_a_cancelled_call_is_unsure(store):
    guards = pf.Guards(PROJECT, store)

    async def sign_in(seconds):
        await asyncio.sleep(seconds)
        return {"ok": True}

    async def transfer():
        return "sent"

    async def turn(chat, seconds):
        first = asyncio.create_task(guards.wrap(sign_in, conversation=chat)(seconds))
        while not gate.running_calls():
            await asyncio.sleep(0)
        assert call(guards, "transfer", chat=chat) == "INCONCLUSIVE"  # blocking here would stop the sign-in for good
        second = asyncio.create_task(guards.wrap(transfer, conversation=chat)())
        if seconds > 1:
            first.cancel()
        return (await asyncio.gather(first, second, return_exceptions=True))[1]

    assert asyncio.run(turn("a", 0.05)) == "sent"
    assert "left unsure" in asyncio.run(turn("b", 60)).ruling.reasons[0]


def test_a_call_inside_another_runs_where_that_is_safe_and_never_waits(store, on_waiting):
    guards = pf.Guards(PROJECT, store)
    on_waiting(lambda: pytest.fail("it waited"))

    assert call(guards, "delegate", lambda: call(guards, "read_payroll", lambda: "read")) == "read"
    assert call(guards, "post", lambda: call(guards, "read_payroll", chat="b"), chat="b") == "INCONCLUSIVE"
    assert call(guards, "sign_in", lambda: call(guards, "transfer")) == "INCONCLUSIVE"
    assert call(guards, "refund", lambda: refund(guards, 70), c="ann", amount=70) == "DENY"
    assert call(guards, "new_day", lambda: current_call().request.conversation) == "kim" and not current_call()


def test_of_two_sub_agents_that_wait_for_each_other_one_is_refused_at_once(store):
    guards, both = pf.Guards(PROJECT, store, wait=600), threading.Barrier(2)

    def freeze(own, other):
        return call(guards, "freeze", lambda: (both.wait(), refund(guards, 1, c=other))[1], c=own)

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(freeze, "ab", "ba")) == ["DENY", "INCONCLUSIVE"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_slow_worker_is_waited_for_and_a_killed_one_is_not(store, monkeypatch):
    monkeypatch.setattr(databases, "GRACE", 0.1)
    guards, (read, write) = pf.Guards(PROJECT, store, wait=0.05), os.pipe()
    assert refund(guards, 70) == "paid"
    if not (child := os.fork()):
        try:
            call(guards, "sign_in", lambda: (refund(guards, 30), os.write(write, b"."), signal.pause()))
        finally:
            os._exit(1)
    os.close(write)
    try:
        assert os.read(read, 1)
        with guards.open("kim") as guard:
            assert "still running" in guard.admit("transfer").reasons[0]
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)

    with pf.Guards(PROJECT, store).open("kim") as guard:
        assert "left unsure" in guard.admit("transfer").reasons[0]
    assert refund(guards, 1) == "DENY"


def test_an_admitted_call_that_can_fail_has_no_effect_until_it_has_finished(store):
    with pf.Guards(PROJECT, store, start={"signed_in": lambda chat: True}).open("kim") as guard:
        for result, decision in [({"ok": False}, "DENY"), ({"ok": True}, "ALLOW")]:
            ruling = guard.admit("sign_in")
            assert guard.admit("transfer").decision == "INCONCLUSIVE"
            guard.finished(ruling, result)
            assert guard.admit("transfer").decision == decision


def test_a_late_failure_gives_back_no_charge_of_another_call():
    guard, seventy = PROJECT.guard(), {"c": "ann", "amount": 70}
    first = guard.admit("refund", seventy)
    assert guard.admit("new_day")
    second = guard.admit("refund", seventy)

    guard.finished(first, "Error")
    assert not guard.admit("refund", seventy)
    guard.finished(second, "Error")
    assert guard.admit("refund", seventy)
    guard.finished(second, "Error")
    assert not guard.admit("refund", seventy)


def test_the_host_is_asked_again_after_a_wait_and_outside_any_transaction(store, on_waiting):
    text = BANK.replace("per: customer, scope", "per: customer, unknown: true, scope")
    asked = []

    async def frozen(customer):
        asked.append(call(guards, "read_payroll", chat="host"))
        return False

    guards = pf.Guards(pf.loads(text), store, start={"frozen": frozen})
    with held(guards, "refund", "Error", c="ann", amount=70) as release:
        asked.clear()
        on_waiting(release)
        assert refund(guards, 70) == "paid"

    assert asked == [None, None]
    assert call(guards, "freeze", c="ann") is None and refund(guards, 1) == "DENY"


def request(amount, call_id="1"):
    return ToolRequest("kim", "refund", {"c": "ann", "amount": amount}, None, call_id)


def resumed(store, request, **options):
    """As a new worker would."""
    gate = gate_of(pf.Guards(PROJECT.with_budget("cap", limit=1000), store))
    gate.answer(request, True, **options).run()
    try:
        with gate.begin(options.get("instead", request)).run() as running:
            return running.returned("paid")
    except pf.Refused as refusal:
        gate.ask(request).run()
        return refusal.ruling.decision


def test_a_replayed_or_altered_resume_pays_nothing_more(store):
    gate_of(pf.Guards(PROJECT, store)).ask(request(80)).run()

    assert [resumed(store, request(each)) for each in (900, 900, 80, 80, 80)] == ["DENY"] * 2 + ["paid"] + ["DENY"] * 2
    assert resumed(store, request(500), unasked=True) == "DENY"
    assert [resumed(store, request(80, "2"), unasked=True) for _ in range(2)] == ["paid", "DENY"]


def test_a_person_s_edit_is_approved_in_place_of_the_call(store):
    gate_of(pf.Guards(PROJECT, store)).ask(request(80)).run()

    assert [resumed(store, request(80), instead=request(90)) for _ in range(2)] == ["paid", "DENY"]
    assert resumed(store, request(80)) == "DENY"


def test_once_a_person_is_asked_only_their_answer_lets_the_call_run():
    gate = gate_of(pf.Guards(PROJECT, ":memory:"))
    assert gate.preview(request(10)).run()

    assert gate.ask(request(10), note=[1]).run() == gate.question(request(10)).run() == ("asked", [1])

    assert gate.preview(request(10)).run().decision == "REQUIRE_APPROVAL"
    gate.answer(request(10), "yes").run()
    assert gate.preview(request(10)).run().decision == "DENY"


def test_a_tool_that_pauses_and_starts_again_is_one_call(store):
    guards = pf.Guards(PROJECT, store)
    gate = gate_of(guards)
    gate.answer(request(80), True, unasked=True).run()
    for _ in range(2):
        with gate.begin(request(80)).run() as running:
            running.paused()
        assert refund(guards, 21) == "DENY"

    with gate.begin(request(80)).run() as running:
        running.returned("paid")

    assert not gate.preview(request(80)).run()
    assert [refund(guards, amount) for amount in (21, 20)] == ["DENY", "paid"]


def test_a_watching_guard_refuses_nothing_and_logs_what_it_knew(tmp_path):
    project = pf.loads("""
version: 1
types: {order: any}
state: {paid: {type: bool, per: order, unknown: true}}
actions: {ship: {args: {id: order}}}
rules: [{id: unpaid, kind: forbidden_action, action: ship, when: "not paid[id]"}]
""")
    guards = pf.Guards(project, tmp_path / "no" / "guard.db", watch=tmp_path / "jobs", start={"paid": lambda _: True})
    gate_of(guards).preview(ToolRequest("kim", "ship", {"id": "z"})).run()

    assert [call(guards, "ship", id=each) for each in "ab"] == [None, None]

    [log] = (tmp_path / "jobs").iterdir()
    assert [json.loads(line)["args"]["id"] for line in log.read_text().splitlines()] == ["a", "b"]
    assert [run.outcome for run in project.repair(jobs=log).best.jobs.values()] == ["runs"]
    assert call(pf.Guards(PROJECT, watch=tmp_path / "more"), "transfer", lambda: "sent") == "sent"
