"""Ways in which a call in flight, a lost connection or a misread result could lead outside what was proven."""

import asyncio
import pickle
import sqlite3
import time
import types
from contextlib import suppress
from datetime import timedelta
from itertools import islice

import pytest
from support.bank import BANK, PROJECT, call, held, refund
from support.postgresql import new_database

import policyfuzz as pf
from policyfuzz.runtime.guard import databases, gate, heartbeat
from policyfuzz.runtime.guard.guards import gate_of
from policyfuzz.runtime.guard.store import Transaction

WATCHED = """
version: 1
actions: {pay: {args: {n: 1..100}}, look: {}, copy: {}, send: {}}
permissions: [{tool: [look, copy]}, {tool: [pay, send], effect: ask}]
rules:
  - {id: cap, kind: cumulative_limit, action: pay, field: n, limit: 100}
  - {id: theft, kind: sequence_restriction, sequence: [look, copy, send]}
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_harmless(ruling):
    return not any("breaks the rule" in each for each in ruling.reasons)


def asked(guards, tool, body=lambda: "done", approver=is_harmless, **arguments):
    try:
        return guards.wrap(lambda **_: body(), tool=tool, conversation="kim", approver=approver)(**arguments)
    except pf.Refused as refusal:
        return refusal.ruling.decision


def test_a_call_inside_another_cannot_loop_over_what_that_one_assigns():
    text = BANK.replace("when: signed_in", "when: 'not any(frozen[x] for x in customer)'")
    guards = pf.Guards(pf.loads(text), ":memory:")

    assert call(guards, "freeze", lambda: call(guards, "transfer"), c="ann") == "INCONCLUSIVE"


def test_a_charge_waits_if_it_would_take_a_running_call_over_its_own_lower_limit(store):
    guards = pf.Guards(pf.loads(BANK.replace("limit: 100", "limit: 30 if amount == 20 else 100")), store, wait=0)

    with held(guards, "refund", "paid", c="ann", amount=20):
        assert [refund(guards, each) for each in (11, 10)] == ["INCONCLUSIVE", "paid"]
    assert refund(guards, 11) == "paid"


def test_an_approval_is_void_if_the_call_has_come_to_break_a_rule_since_the_question(store):
    guards = pf.Guards(pf.loads(WATCHED), store)

    def slowly(ruling):
        return asked(guards, "pay", n=60) == "done" and is_harmless(ruling)

    assert asked(guards, "pay", approver=slowly, n=60) == "DENY"
    assert asked(guards, "pay", approver=lambda _: True, n=60) == "done"  # a breach that they saw is theirs to allow


def test_a_person_is_not_asked_while_a_running_call_may_change_what_the_rules_say(store):
    guards, other = (pf.Guards(pf.loads(WATCHED), store, wait=0) for _ in range(2))
    with held(guards, "look"):
        assert call(other, "copy") == "INCONCLUSIVE"
    with held(guards, "copy"):
        assert asked(other, "send") == "INCONCLUSIVE"

    assert asked(other, "send") == "DENY"


def test_the_rules_count_a_call_that_raised_since_it_may_have_acted():
    guards = pf.Guards(pf.loads(WATCHED), ":memory:")
    for tool, arguments in [("pay", {"n": 60}), ("look", {}), ("copy", {})]:
        with pytest.raises(ZeroDivisionError):
            asked(guards, tool, lambda: 1 / 0, **arguments)

    assert [asked(guards, "pay", n=60), asked(guards, "send")] == ["DENY", "DENY"]


def test_a_worker_that_is_closed_holds_others_back_until_its_calls_have_ended(store):
    guards, other = (pf.Guards(PROJECT, store, wait=0) for _ in range(2))
    with held(guards, "sign_in", {"ok": True}):
        guards.close()
        assert [call(guards, "post"), call(other, "transfer")] == ["ERROR", "INCONCLUSIVE"]

    assert call(other, "transfer") is None
    eventually(lambda: gate_of(guards).store.is_closed)


def drop_connection(guards, other):
    session = gate_of(guards).store.run(lambda rows: rows.database.execute("SELECT pg_backend_pid()").fetchone())
    gate_of(other).store.database.execute("SELECT pg_terminate_backend(?, 30000)", session)


def test_a_worker_that_loses_its_connection_comes_back_and_is_not_taken_for_dead(postgresql, monkeypatch):
    guards, other = (pf.Guards(PROJECT, each, wait=0) for each in [new_database(postgresql)] * 2)
    monkeypatch.setattr(databases, "GRACE", 600)
    with held(guards, "publish"):
        drop_connection(guards, other)
        assert call(other, "export") == "INCONCLUSIVE"

        monkeypatch.setattr(databases, "GRACE", 0)
        worker = gate_of(guards).store.database.worker
        eventually(lambda: gate_of(other).store.run(lambda rows: rows.database.is_alive(worker)))
        assert call(other, "export") == "INCONCLUSIVE"
    assert call(other, "export") is None


def test_a_worker_that_stays_away_too_long_goes_on_with_its_call_unsure(postgresql, monkeypatch):
    guards, other = (pf.Guards(PROJECT, each) for each in [new_database(postgresql)] * 2)
    monkeypatch.setattr(databases, "GRACE", 0.05)
    monkeypatch.setattr(heartbeat.Heartbeat, "start", lambda _: None)
    with held(guards, "sign_in", {"ok": True}):
        drop_connection(guards, other)
        assert call(other, "transfer") == "INCONCLUSIVE"
        assert other.expire(timedelta(days=1)) == 0

    assert call(guards, "transfer") == "INCONCLUSIVE" and refund(guards, 1) == "paid"


def test_a_full_disk_at_the_end_of_a_call_keeps_its_result_and_holds_others_back(tmp_path, monkeypatch):
    guards, other = (pf.Guards(PROJECT, tmp_path / "guard.db", wait=0) for _ in range(2))
    commit, is_full = Transaction.commit, []

    def commit_unless_full(rows):
        if is_full and rows.database is gate_of(guards).store.database:
            raise sqlite3.OperationalError("No space left on device")
        commit(rows)

    monkeypatch.setattr(Transaction, "commit", commit_unless_full)
    monkeypatch.setattr(gate, "_RETRY", 0.01)

    assert call(guards, "sign_in", lambda: is_full.append(True) or {"ok": True}) == {"ok": True}
    assert call(other, "transfer") == "INCONCLUSIVE"
    is_full.clear()
    eventually(lambda: call(other, "transfer") is None)


@pytest.mark.parametrize("pauses", range(8))
def test_a_call_cancelled_at_any_await_is_charged_just_if_its_tool_started(store, pauses):
    started = []

    async def pause(*_):
        await asyncio.sleep(0)
        return True

    async def pay(c, amount):
        started.append(amount)
        await pause()

    guards = pf.Guards(PROJECT, store, on_ruling=pause)

    @types.coroutine
    def cancelled():
        running = guards.wrap(pay, tool="refund", conversation="kim", approver=pause)("ann", 80).__await__()
        yield from islice(running, pauses)
        asyncio.current_task().cancel()
        yield from running

    async def turn():
        with suppress(asyncio.CancelledError):
            await cancelled()
            await pause()  # the call may have ended before the cancellation

    asyncio.run(turn())
    gate_of(guards).store.executor.submit(int).result()  # a cancelled call is ended in the background

    assert refund(guards, 70) == ("DENY" if started else "paid")
    assert call(guards, "new_day") is None


@pytest.mark.parametrize(
    ("test", "result", "is_charged", "is_sure"),
    [
        ("succeeds_when: {from: okay, is: true}", {"ok": True}, True, False),
        ("succeeds_when: {from: data.id, present: true}", {"data": {"key": 7}}, True, False),
        ("succeeds_when: {matches: 'Paid*'}", {"text": "Paid"}, True, False),
        ("fails_when: {from: eror, present: true}", {"error": "declined"}, True, False),
        ("fails_when: {from: stauts, is: failed}", {"status": "failed"}, True, False),
        ("fails_when: {matches: 'Error*'}", {"error": "declined"}, True, False),
        ("succeeds_when: {from: ok, is: true}", {"error": "declined"}, False, True),
        ("succeeds_when: {from: data.id, present: true}", {"data": None}, False, True),
        ("fails_when: {from: error, present: true}", {"errors": [], "id": 7}, True, True),
    ],
)
def test_a_result_that_its_test_does_not_fit_is_neither_free_nor_a_success(test, result, is_charged, is_sure, caplog):
    guards = pf.Guards(pf.loads(BANK.replace('fails_when: {matches: "Error*"}', test)), ":memory:")

    refund(guards, 70, result)

    assert ("neither success nor failure" not in caplog.text) == is_sure
    assert (refund(guards, 70) == "DENY") == is_charged


def test_a_saved_guard_that_went_on_after_its_import_is_not_passed_over(store):
    guards, old = pf.Guards(PROJECT, store), PROJECT.guard()
    assert [guards.import_saved({"kim": old.dumps()}) for _ in range(2)] == [1, 0]
    assert old.admit("read_payroll")

    with pytest.raises(pf.UsageError, match="'kim' has gone on under an old worker"):
        guards.import_saved({"kim": old.dumps()})


def test_a_refusal_shows_nothing_of_the_host_s_and_can_leave_its_process(store):
    def frozen(customer):
        raise KeyError("hunter2")

    text = BANK.replace("per: customer, scope", "per: customer, unknown: true, scope")
    guards = pf.Guards(pf.loads(text), store, start={"frozen": frozen})
    with pytest.raises(pf.Refused) as caught:
        guards.wrap(lambda c, amount: None, tool="refund", conversation="kim")("ann", 5)

    copy = pickle.loads(pickle.dumps(caught.value))

    assert (str(copy), copy.ruling.reasons) == (str(caught.value), caught.value.ruling.reasons)
    assert "hunter" not in repr((copy, copy.ruling.reasons, caught.value.__context__)) and "frozen" not in repr(copy)


PASSPORTS = pf.loads("""
version: 1
conversations: any
stores: {registry: {labels: verified}, file: {}}
actions: {verify: {reads: registry, succeeds_when: returns}, note: {writes: file}, recall: {reads: file}, pay: {}}
permissions: [{tool: [verify, note, recall]}, {tool: pay, when: holds("verified")}]
rules: [{id: r, kind: sequence_restriction, sequence: [pay, pay]}]
""")


def test_a_label_that_a_call_brought_before_it_raised_grants_nothing_until_it_is_brought_again(store):
    guards = pf.Guards(PASSPORTS, store)
    with pytest.raises(ZeroDivisionError):
        call(guards, "verify", lambda: 1 / 0)
    assert [call(guards, "note"), call(guards, "recall", chat="other")] == [None, None]

    assert [call(guards, "pay", chat=each) for each in ("kim", "other")] == ["INCONCLUSIVE"] * 2
    assert call(guards, "verify") is None
    assert [call(guards, "pay", chat=each) for each in ("kim", "other")] == [None, "INCONCLUSIVE"]


def test_an_unsure_label_is_still_unsure_in_a_saved_guard():
    guard = PASSPORTS.guard()
    guard.failed(guard.admit("verify"))

    assert PASSPORTS.guard(guard.dumps()).admit("pay").decision == "INCONCLUSIVE"


def test_a_call_that_is_refused_because_its_commit_was_cut_off_has_no_effect(postgresql, monkeypatch):
    import psycopg

    guards, commit = pf.Guards(PROJECT, new_database(postgresql)), Transaction.commit

    def commit_unheard(rows):
        monkeypatch.undo()
        commit(rows)
        raise psycopg.OperationalError

    monkeypatch.setattr(Transaction, "commit", commit_unheard)
    with guards.open("kim") as guard:
        assert guard.admit("freeze", {"c": "ann"}).decision == "ERROR"

    assert refund(guards, 1) == "paid"
