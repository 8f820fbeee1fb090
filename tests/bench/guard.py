"""What a guard costs: a decision beside Cedar's, a whole call on a large store, and the calls of many workers."""

import gc
import itertools
import multiprocessing
import os
import random
import sqlite3
import time
from contextlib import closing
from statistics import median

import cedarpy
from support.postgresql import cluster, new_database

import policyfuzz as pf
from bench.measure import table

IDS, WORKERS, SECONDS = 1_000_000, (1, 2, 8), 2
ROUNDS, CALLS = 9, 150
LIMIT = """
version: 1
types: {customer: any}
actions: {refund: {args: {customer: customer, amount: 1..1000}}, wipe: {}}
permissions: [{tool: refund, when: amount <= 100}, {tool: wipe, effect: deny}]
rules: [{id: small, kind: forbidden_action, action: refund, when: amount > 100}]
"""
LIMIT_IN_CEDAR = """
permit(principal, action == Action::"refund", resource) when { context.amount <= 100 };
forbid(principal, action == Action::"wipe", resource);
"""
DESK = """
version: 1
conversations: any
types: {customer: any}
state:
  paid: {type: 0..100000, per: customer, constant: true, unknown: true}
  refunded: {type: 0..100000, per: customer, scope: shared}
actions:
  refund:
    args: {customer: customer, amount: 1..100000}
    effects: "refunded[customer] += amount"
    fails_when: {matches: "Error*"}
permissions:
  - {tool: refund, when: "refunded[customer] + amount <= paid[customer]"}
budgets:
  - {tool: refund, per: customer, charge: amount, limit: 10000}
rules:
  - {id: cap, kind: cumulative_limit, action: refund, field: amount, scope_argument: customer, limit: 10000}
"""


def refund(customer, amount):
    return "paid"


def guarded_refund(store):
    """It raises if a call is refused, so every call that is timed has run."""
    guards = pf.Guards(pf.loads(DESK), store, start={"paid": lambda customer: 20000})
    return guards.wrap(refund, conversation=f"chat-{os.getpid()}")


def timed_in_turns(works):
    """For each work, the microseconds of CPU time and of wall time for one call, in the median round."""
    rounds = {name: [] for name in works}
    for _, (name, work) in itertools.product(range(ROUNDS), works.items()):
        cpu, wall = time.process_time(), time.perf_counter()
        for _ in range(CALLS):
            work()
        rounds[name].append((time.process_time() - cpu, time.perf_counter() - wall))
    return {name: [median(each) / CALLS * 1e6 for each in zip(*times, strict=True)] for name, times in rounds.items()}


def decisions():
    guard, numbers = pf.loads(LIMIT).guard(), itertools.count()

    def ours(tool, arguments):
        return bool(guard.admit(tool, arguments))

    def cedar(policies, entities):
        def decide(tool, arguments):
            request = {
                "principal": {"type": "Agent", "id": "agent"},
                "action": {"type": "Action", "id": tool},
                "resource": {"type": "Tool", "id": tool},
                "context": arguments,
            }
            return cedarpy.is_authorized(request, policies, entities).allowed

        return decide

    deciders = {
        "`guard.admit`": ours,
        "cedarpy, given the policy's text": cedar(LIMIT_IN_CEDAR, []),
        "cedarpy, with the policy and entities parsed once": cedar(
            cedarpy.PolicySet.from_str(LIMIT_IN_CEDAR), cedarpy.Entities.from_json_str("[]")
        ),
    }
    for decide in deciders.values():
        calls = [("refund", {"customer": "c", "amount": 100}), ("refund", {"customer": "c", "amount": 101})]
        assert [decide(*each) for each in (*calls, ("wipe", {}))] == [True, False, False]
    times = timed_in_turns(
        {
            name: lambda decide=decide: decide("refund", {"customer": f"c{next(numbers)}", "amount": 60})
            for name, decide in deciders.items()
        }
    )
    return [(name, round(cpu), times["`guard.admit`"][0] / cpu) for name, (cpu, _) in times.items()]


def filled_store(path, ids):
    """Real calls would take minutes, so the rows that one real call leaves for its customer are copied for the rest."""
    guarded_refund(path)("template", 1)
    gc.collect()  # which closes that guard's connection
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = OFF")  # until the guard opens it again
        rows = database.execute("SELECT place, value FROM policyfuzz_guard WHERE place LIKE '%template%'").fetchall()
        database.executemany(
            f"""WITH RECURSIVE ids(name, number) AS (
                SELECT 'c0000000', 1 UNION ALL SELECT printf('c%07d', number), number + 1 FROM ids WHERE number < {ids}
            ) INSERT INTO policyfuzz_guard
            SELECT replace(?, 'template', name), replace(?, 'template', name), NULL FROM ids""",
            rows,
        )
        database.commit()
    guarded = guarded_refund(path)
    try:
        guarded(f"c{ids - 1:07}", 10000)
    except pf.Refused as refusal:
        assert "to 10001" in refusal.ruling.reasons[0]
        return guarded
    raise AssertionError("the guard does not read the rows that were copied")


def whole_calls(scratch):
    rng = random.Random(1)

    def on_a_known_id(guarded, ids):
        return lambda: guarded(f"c{rng.randrange(ids):07}", 1)

    works = {"In memory, 1,000 ids": on_a_known_id(guarded_refund(":memory:"), 1000)}
    for ids in (1000, IDS):
        works[f"SQLite, {ids:,} ids"] = on_a_known_id(filled_store(scratch / f"{ids}.db", ids), ids)
    with open(scratch / "disk", "wb", buffering=0) as file:

        def two_syncs():
            for _ in range(2):
                os.pwrite(file.fileno(), bytes(4096), 0)
                os.fsync(file.fileno())

        works["The disk alone: two synced writes"] = two_syncs
        return [(name, round(cpu), round(wall)) for name, (cpu, wall) in timed_in_turns(works).items()]


def work(store, start, counts):
    guarded, calls = guarded_refund(store), 0
    guarded(f"first-{os.getpid()}", 1)
    start.wait(30)
    started = time.perf_counter()
    while (seconds := time.perf_counter() - started) < SECONDS:
        guarded(f"c{os.getpid()}-{calls}", 1)
        calls += 1
    counts.put((calls, seconds))


def calls_a_second(store, workers):
    context = multiprocessing.get_context("fork")
    start, counts = context.Barrier(workers), context.Queue()
    processes = [context.Process(target=work, args=(store, start, counts)) for _ in range(workers)]
    for process in processes:
        process.start()
    calls, seconds = zip(*(counts.get(timeout=60) for _ in processes), strict=True)
    for process in processes:
        process.join()
    return round(sum(calls) / max(seconds))


def throughput(scratch):
    yield "SQLite", *(calls_a_second(scratch / f"workers-{each}.db", each) for each in WORKERS)
    with cluster(is_durable=True) as url:
        yield "PostgreSQL", *(calls_a_second(new_database(url), each) for each in WORKERS)


def run(scratch):
    table(["One decision in memory", "CPU µs", "Ours as a multiple"], decisions())
    table(["A whole guarded call", "CPU µs", "Wall µs"], whole_calls(scratch))
    table(["Calls a second", *(f"{each} worker{'s' * (each > 1)}" for each in WORKERS)], throughput(scratch))
