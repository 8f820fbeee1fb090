"""The store: shared by workers, kept across edits, and never a way to be allowed more."""

import ast
import json
import multiprocessing
import os
import random
import re
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from support import FIXTURES
from support.bank import BANK, PROJECT, call, refund

import policyfuzz as pf
from policyfuzz.runtime.guard import databases
from policyfuzz.runtime.guard.guards import gate_of
from policyfuzz.runtime.guard.store import RowStore, address, conversation_prefix, prefix

TWO = """
version: 1
actions: {pay: {args: {n: 0..1000000000000000000}}, mail: {}}
budgets: [%s]
rules: [{id: never, kind: forbidden_action, action: pay, when: n == 7}]
"""
PAY, MAIL = "{tool: pay, charge: n, limit: 999999999999999999}", "{tool: mail, charge: 1, limit: 1}"


def pay_ten_times(store):
    guards = pf.Guards(PROJECT, store)
    return sum(refund(guards, 7, chat=str(os.getpid())) == "paid" for _ in range(10))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_that_create_a_store_together_share_one_budget(store):
    with multiprocessing.get_context("fork").Pool(3) as processes, ThreadPoolExecutor(3) as threads:
        theirs = processes.map_async(pay_ten_times, [store] * 3)

        assert sum(threads.map(pay_ten_times, [store] * 3)) + sum(theirs.get(60)) == 14


def test_any_text_can_be_an_id_or_a_conversation(store):
    guards = pf.Guards(PROJECT, store)
    texts = ["a\0b", "\ud800", "'\t%s?", os.urandom(5000).hex(), "x" * 900 + "a", "x" * 900 + "b"]

    for result in ("paid", "DENY", None, "paid"):
        assert result is None or {refund(guards, 70, chat=each, c=each) for each in texts} == {result}
        assert result or call(guards, "new_day") is None


def test_reordering_budgets_keeps_their_totals_however_large(store):
    first = pf.Guards(pf.loads(TWO % f"{PAY}, {MAIL}"), store)
    assert call(first, "pay", n=999999999999999998) is None

    second = pf.Guards(pf.loads(TWO % f"{MAIL}, {PAY}"), store)

    assert [call(second, "pay", n=each) for each in (2, 1)] == ["DENY", None]
    assert [call(each, "mail") for each in (second, first)] == [None, "DENY"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("limit: 100", "limit: 101, description: more"),
        ("amount > 70", "amount > 75"),
        ("id: cap, ", ""),
        (", reset_by: new_day", ""),
        ("amount: 1..1000", "amount: 1..2000"),
        ("state:", "state:\n  other: bool"),
    ],
)
def test_old_and_new_workers_count_together_across_a_harmless_edit(store, old, new):
    before = pf.Guards(PROJECT, store)
    assert refund(before, 40) == "paid"

    after = pf.Guards(pf.loads(BANK.replace(old, new)), store)

    assert [refund(each, 40) for each in (after, before, pf.Guards(PROJECT, store))] == ["paid", "DENY", "DENY"]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("per: c, ", "", r"budget 'cap', per was \[\"c\"\] and is \[\]"),
        ("amount: 1..1000", "amount: {type: 1..1000, scale: 100}", "scale was"),
        ("frozen", "blocked", "'frozen' is gone and the variable 'blocked' is new"),
        ("bool, scope: conversation", "bool, scope: shared", "scope was"),
        ("secret", "private", "'secret' is gone"),
    ],
)
def test_an_edit_that_would_lose_something_is_refused_until_that_is_discarded(store, old, new, named):
    before, edited = pf.Guards(PROJECT, store), pf.loads(BANK.replace(old, new))
    for tool, arguments in [
        ("refund", {"c": "a", "amount": 9}),
        ("freeze", {"c": "b"}),
        ("sign_in", {}),
        ("export", {}),
    ]:
        call(before, tool, lambda: {"ok": True}, **arguments)

    with pytest.raises(pf.UsageError, match=named) as caught:
        pf.Guards(edited, store)

    assert call(before, "export") is None
    discard = ast.literal_eval(re.search(r"discard=(\[.*?\])", str(caught.value))[1])
    pf.Guards(edited, store, discard=discard)
    assert call(pf.Guards(edited, store), "new_day") is None and call(before, "new_day") == "ERROR"
    with pytest.raises(pf.UsageError, match="was discarded"):
        pf.Guards(PROJECT, store)


def test_a_project_whose_proof_would_not_cover_it_is_refused_with_the_lines_to_add():
    alone = BANK.replace("conversations: any", "").replace(", scope: conversation", "")
    for text, lines in [
        (alone, "(?s)'conversations: any'.*<text>:6: in the variable 'signed_in'"),
        (BANK.replace(", succeeds_when: returns", ""), "in the action 'freeze'.*succeeds_when"),
        (TWO % MAIL.replace("}", ", scope: conversation}"), "'conversations: any'"),
    ]:
        with pytest.raises(pf.UsageError, match=lines):
            pf.Guards(pf.loads(text), ":memory:")


@pytest.mark.parametrize(
    ("store", "message"), [(None, "store="), ({}, "import_saved"), ("", "not empty"), ("mysql://a:b@c/d", "postgresql")]
)
def test_a_store_that_would_lose_totals_is_refused(store, message):
    with pytest.raises(pf.UsageError, match=message):
        pf.Guards(PROJECT, store)
    assert call(pf.Guards(pf.loads(TWO % "")), "mail") is None


def test_a_store_in_memory_holds_the_same_rows_in_the_same_order_as_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "_PAGE", 2)
    rng, stores = random.Random(1), [RowStore(each, 1) for each in (":memory:", tmp_path / "guard.db")]
    places = [
        address(chat, name, key) for chat in ("", "a", "ab") for name in "xy" for key in (*range(9), "é", "z" * 700)
    ]

    for number in range(120):
        share_deleted = 0.1 if number < 50 else 0.95
        changes = {place: None if rng.random() < share_deleted else [number] for place in rng.sample(places, 6)}
        after, seen = rng.choice(places[22:33]), []

        def look(rows, after=after):
            scans = [rows.scan(conversation_prefix("")), rows.scan(prefix("a", "x"), after)]
            return [*map(list, scans), *map(rows.get, places), rows.has_rows_of("y")]

        for store in stores:
            store.run(lambda rows, changes=changes: [rows.put(*each) for each in changes.items()])
            with pytest.raises(ZeroDivisionError):
                store.run(lambda rows: (rows.put(places[0], "never saved"), 1 / 0))
            seen.append(store.run(look))
        assert seen[0] == seen[1]


def test_a_locked_full_or_deleted_file_allows_nothing(tmp_path):
    guards = pf.Guards(PROJECT, path := tmp_path / "guard.db", wait=0)
    gate_of(guards).store.patience = 0.01
    post, other = guards.wrap(lambda: None, tool="post", conversation="x" * 9000), sqlite3.connect(path)

    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(pf.Refused, match="store was locked for too long"):
        post()
    other.close()
    gate_of(guards).store.database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(pf.Refused, match="store is full"):
        post()
    path.unlink()
    with pytest.raises(pf.Refused, match="store cannot be reached"):
        post()


@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz"])
def test_an_unreachable_server_is_reported_without_its_password(tmp_path, password):
    pytest.importorskip("psycopg")

    with pytest.raises(pf.StoreError, match="cannot be reached") as caught:
        pf.Guards(PROJECT, f"postgresql://guard:{password}@/none?host={tmp_path}")

    assert "hunter" not in "".join(traceback.format_exception(caught.value))


def test_what_has_expired_does_not_come_back_clean_or_fresh(store):
    clock, eighty = [datetime(2027, 1, 1, tzinfo=UTC)], {"c": "ann", "amount": 80}
    guards = pf.Guards(PROJECT, store, now=lambda: clock[0])
    with guards.open("old") as old, guards.open("busy") as busy:
        assert old.admit("read_payroll") and busy.admit("refund", eighty, call_id="1", approved=True)
        clock[0] += timedelta(days=10)
        assert busy.admit("post")

        assert guards.expire(timedelta(days=5)) == 1

        assert "expired" in old.admit("post").reasons[0] and not old.state.labels("agent")
        assert refund(guards, 21) == "DENY" and busy.admit("new_day")
        assert busy.admit("refund", eighty, call_id="1", approved=True).decision == "DENY"
    assert guards.wrap(lambda **_: "paid", tool="refund", conversation="busy", approver=lambda _: True)(**eighty)


def test_a_whole_old_store_is_moved_over_once_and_what_is_now_shared_is_summed(store):
    text = BANK.replace("state:", "state:\n  calls: {type: 0..9, scope: shared}").replace("id: cap, ", "")
    text = text.replace("transfer: {}", "transfer: {effects: calls += 1}")
    old, saved = pf.loads(re.sub(r"conversations: any|, scope: \w+|, succeeds_when: (returns|{.*?})", "", text)), {}
    for chat, last in [("a", "read_payroll"), ("b", "export")]:
        guard = old.guard()
        assert guard.admit("refund", {"c": "ann", "amount": 40}) and all(
            map(guard.admit, ["sign_in", "transfer", last])
        )
        saved[chat] = guard.dumps()
    guards = pf.Guards(pf.loads(text), store)
    with pytest.raises(pf.UsageError, match="saved_under"):
        guards.import_saved(saved)

    assert [guards.import_saved(saved, saved_under=old) for _ in range(2)] == [2, 0]

    assert [refund(guards, each, chat="c") for each in (21, 20)] == ["DENY", "paid"]
    assert [call(guards, "post", chat=each) for each in "abc"] == ["DENY", None, None]
    assert [call(guards, each, chat="c") for each in ("publish", "transfer")] == ["DENY", "DENY"]
    with guards.open("a") as guard:
        assert (guard.state.cell("calls"), guard.state.cell("signed_in")) == (2, True)


def test_a_guard_that_a_release_saved_moves_into_a_store(store):
    folder = FIXTURES / "released" / "0.2.0"
    guards = pf.Guards(pf.open_draft(folder / "draft").project, store)

    assert guards.import_saved({"kim": (folder / "guard.txt").read_text(encoding="utf-8")}) == 1

    with guards.open("kim") as guard:
        assert guard.state.labels("agent") == {"private", "untrusted"}


EXAMPLE_GUARDS = json.loads((FIXTURES / "released" / "0.2.0/store/example-guards.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXAMPLE_GUARDS)
def test_a_guard_saved_before_its_project_had_scopes_and_outcomes_opens_whole(name):
    example, saved = pf.example(name), EXAMPLE_GUARDS[name]
    as_written = example.to_dict()

    assert json.loads(example.guard(saved).dumps())["slots"] == json.loads(saved)["slots"]
    assert pf.Guards(example, ":memory:").import_saved({"kim": saved}) == 1
    assert example.to_dict() == as_written
    with pytest.raises(pf.UsageError, match="different project"):
        example.with_budget(charge=1, limit=1).guard(saved)


def asking_project():
    return pf.loads("""
version: 1
actions: {pay: {args: {amount: 1..9999}}}
permissions: [{tool: pay, effect: ask}]
rules: [{id: seen, kind: approval_required, action: pay}]
""")


def test_an_approval_that_the_saved_text_has_no_room_for_cannot_be_replayed(monkeypatch):
    monkeypatch.setattr("policyfuzz.runtime.guard.saved.REMEMBERED_ANSWERS", 1)
    guard = (asking := asking_project()).guard()
    assert all(guard.admit("pay", {"amount": 1}, call_id=each, approved=True) for each in "ab")

    assert not any(
        asking.guard(guard.dumps()).admit("pay", {"amount": 1}, call_id=each, approved=True) for each in "ab"
    )
