"""How long one decision of a guard takes, and what it costs to make and to save one."""

import random
import time
from statistics import mean, median

import policyfuzz as pf
from bench.importing import LISTS, reviewed_draft
from bench.measure import table

CALLS, CUSTOMERS = 5000, 100_000
DESK = """
version: 1
types: {customer: any}
state:
  paid: {type: 0..100000, per: customer, constant: true, unknown: true}
  refunded: {type: 0..100000, per: customer}
actions:
  refund: {args: {c: customer, amount: {type: 1..100000, scale: 100}}, effects: "refunded[c] += amount"}
permissions:
  - {tool: refund, when: "refunded[c] + amount <= paid[c]"}
budgets:
  - {tool: refund, per: c, charge: amount, limit: 10000}
rules:
  - {id: cap, kind: cumulative_limit, action: refund, field: amount, scope_argument: c, limit: 10000}
"""


def _row(name, guard, calls):
    """CPU time, which another process cannot add to."""
    times = []
    for number, (tool, arguments) in enumerate(calls):
        started = time.process_time()
        ruling = guard.admit(tool, arguments, call_id=f"call_{number}")
        times.append((time.process_time() - started) * 1000)
        assert ruling.decision in ("ALLOW", "REQUIRE_APPROVAL", "DENY"), ruling.reasons
    ordered = sorted(times)
    return name, len(times), median(times), mean(times), ordered[len(times) * 99 // 100], ordered[-1]


def _costs(name, project, guard, **options):
    saved, times = guard.dumps(), []
    for work in (lambda: project.guard(**options), guard.dumps, lambda: project.guard(saved, **options)):
        started = time.process_time()
        work()
        times.append((time.process_time() - started) * 1000)
    return name, *times, round(len(saved) / 1000)


def _real_tools(scratch, rng, costs):
    folder = reviewed_draft(scratch / "agent", sorted(LISTS.glob("*.json")))
    project, tools = pf.load(folder).repair(alternatives=0).project, pf.open_draft(folder).tools
    actions = [each for each in project.spec.model.actions.values() if each.id in tools]
    calls = [pf.Call(each.id, {name: kind.values[0] for name, kind in each.args.items()}) for each in actions]
    exported = pf.export_calls(calls, "mcp", tools=tools, project=project)
    real = [(action.tool, each["params"]["arguments"]) for action, each in zip(actions, exported, strict=True)]
    name, guard = f"{len(actions)} real tools, repaired", project.guard()
    yield _row(name, guard, rng.choices(real, k=CALLS))
    costs.append(_costs(name, project, guard))


def _rows(scratch, costs):
    rng = random.Random(1)
    if LISTS.exists():
        yield from _real_tools(scratch, rng, costs)
    project, start = pf.loads(DESK), {"paid": lambda customer: 20000}
    guard = project.guard(start=start)
    first = [("refund", {"c": f"c{number}", "amount": 12.5}) for number in range(CUSTOMERS)]
    yield _row(f"Meeting {CUSTOMERS:,} customers", guard, first)
    costs.append(_costs(f"{CUSTOMERS:,} customers", project, guard, start=start))
    yield _row("After that", guard, [(tool, {**each, "amount": 60}) for tool, each in rng.choices(first, k=CALLS)])
    costs.append(_costs(f"The same after {CALLS:,} more calls", project, guard, start=start))


def run(scratch):
    costs = []
    table(["Calls", "Decisions", "Median, CPU ms", "Mean", "99 in 100 within", "Slowest"], _rows(scratch, costs))
    table(["Guard", "A new one, CPU ms", "Saving", "Restoring", "Saved, kB"], costs)
