"""How the time to judge a transcript grows under a project that loops over ids. Linear growth is a ratio of 10."""

import time

import policyfuzz as pf
from bench.measure import table

SHORT, LONG = 10_000, 100_000
SHOP = """
version: 1
types: {user: any, order: any}
state:
  due: {type: 0..9, per: order}
  buyer: {type: "user?", per: order}
actions:
  buy: {args: {u: user, p: order}, effects: ["due[p] += 1", "buyer[p] = u"]}
rules:
  - {id: cap, kind: forbidden_action, action: buy, when: "%s"}
"""
CONDITIONS = {
    "No loop": "due[p] > 8",
    "A total over all orders": "sum(due[o] for o in order) > 999999",
    "The total of this user's orders": "sum(due[o] for o in order if buyer[o] == u) > 999999",
    "Any user's total": "any(sum(due[o] for o in order if buyer[o] == x) > 999999 for x in user)",
}


def _seconds(project, calls):
    """There is an order for every two calls, and a user for every hundred."""
    arguments = ({"u": f"u{number // 2 % (calls // 100)}", "p": f"o{number // 2}"} for number in range(calls))
    log = [{"type": "tool_use", "id": f"toolu_{n}", "name": "buy", "input": each} for n, each in enumerate(arguments)]
    started = time.process_time()
    judgement = pf.judge_transcript(project, log)
    seconds = time.process_time() - started
    assert judgement.decisions == ["ALLOW"] * calls
    return seconds


def _rows():
    for name, condition in CONDITIONS.items():
        short, long = (_seconds(pf.loads(SHOP % condition), calls) for calls in (SHORT, LONG))
        yield name, short, long, long / short


def run(scratch):
    table(["Rule", f"{SHORT:,} calls, CPU s", f"{LONG:,} calls", "Ratio"], _rows())
