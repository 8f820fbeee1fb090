"""The time and the memory of a backtest from files, reading included. Both should grow in step with the calls."""

import json
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context

import policyfuzz as pf
from bench.measure import table

SIZES = (100_000, 300_000, 1_000_000)
SHOP = """
version: 1
conversations: any
types: {customer: any, order: any}
state:
  caller: {type: "customer?", scope: conversation}
  owner: {type: customer, per: order, unknown: true}
  paid: {type: 0..1000, per: order, unknown: true}
  age: {type: 0..9999, per: order, unknown: true, volatile: true}
  refunded: {type: 0..9999, per: order, scope: shared}
actions:
  sign_in: {args: {customer: customer}, effects: ["caller = customer"], fails_when: {matches: "Error*"}}
  get_order:
    args: {order: order}
    fails_when: {matches: "Error*"}
    returns: {"owner[order]": customer, "paid[order]": paid, "age[order]": {from: created_at, age: days}}
  refund:
    args: {order: order, amount: 1..500}
    effects: ["refunded[order] += amount"]
    fails_when: {matches: "Error*"}
permissions:
  - {tool: "*", effect: allow}
  - {id: policy, breaks: "*", effect: deny}
budgets:
  - {id: daily, tool: refund, charge: amount, limit: 500000, period: day}
rules:
  - {id: own, kind: forbidden_action, action: refund, when: "owner[order] != caller"}
  - {id: recent, kind: forbidden_action, action: refund, when: "age[order] > 30"}
  - {id: paid, kind: forbidden_action, action: refund, when: "refunded[order] + amount > paid[order]"}
  - {id: cap, kind: cumulative_limit, action: refund, field: amount, limit: 150, scope_argument: order, period: day}
"""


def write_traces(path, calls):
    """A conversation of five calls begins every 20 seconds. About one in four has a refund that is refused."""
    rng, began = random.Random(1), datetime(2027, 1, 4, tzinfo=UTC)
    with path.open("w") as file:
        for number in range(calls // 5):
            moment, customer = began + timedelta(seconds=20 * number), f"c{number % (calls // 50)}"
            steps = [("sign_in", {"customer": customer}, "welcome")]
            for order in (f"o{number}a", f"o{number}b"):
                created = moment - timedelta(days=rng.randrange(33))
                found = {"customer": customer, "paid": 100, "created_at": created.isoformat()}
                steps.append(("get_order", {"order": order}, json.dumps(found)))
                steps.append(("refund", {"order": order, "amount": rng.randint(1, 105)}, "done"))
            messages = [{"role": "user", "content": "Please refund my two orders."}]
            for position, (tool, arguments, result) in enumerate(steps):
                name, when = f"call_{rng.getrandbits(96):x}", (moment + timedelta(seconds=9 * position)).isoformat()
                call = {"id": name, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
                messages.append({"role": "assistant", "content": None, "tool_calls": [call], "timestamp": when})
                messages.append({"role": "tool", "tool_call_id": name, "content": result})
            file.write(json.dumps({"conversation_id": f"chat-{number}", "messages": messages}) + "\n")


def measure(path, calls, separate):
    """The seconds of CPU until the traces are read and until the end, and the process's peak in MB."""
    project, began, stages = pf.loads(SHOP), time.process_time(), {}
    result = project.backtest(
        path, separate=separate, progress=lambda stage, *_: stages.update({stage: time.process_time()})
    )
    seconds = time.process_time() - began
    assert len(result.calls) == calls and not result.unread
    assert result.counts["RUNS"] > result.counts["REFUSED"] > result.counts["UNDECIDED"] == 0
    return stages["reading"] - began, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def _rows(scratch):
    for calls in SIZES:
        write_traces(path := scratch / f"{calls}.jsonl", calls)
        for separate in (False, True):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:  # so that each has a peak of its own
                yield f"{calls:,}", separate, *process.submit(measure, path, calls, separate).result()


def run(scratch):
    table(["Calls", "Separate", "Reading, CPU s", "In all", "Peak MB"], _rows(scratch))
