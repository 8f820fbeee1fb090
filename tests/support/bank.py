"""A project with something of each kind that a guard's store keeps, and tools that can be held while they run."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import policyfuzz as pf

BANK = """
version: 1
conversations: any
types: {customer: any}
state:
  signed_in: {type: bool, scope: conversation}
  frozen: {type: bool, per: customer, scope: shared}
stores: {payroll: {labels: secret}, notes: {}, web: {external: true}}
actions:
  sign_in: {effects: signed_in = true, succeeds_when: {from: ok, is: true}}
  transfer: {}
  freeze: {args: {c: customer}, effects: "frozen[c] = true", succeeds_when: returns}
  refund: {args: {c: customer, amount: 1..1000}, fails_when: {matches: "Error*"}}
  new_day: {}
  read_payroll: {reads: payroll}
  export: {copies: {payroll: notes}}
  publish: {copies: {notes: web}}
  post: {writes: web}
  delegate: {}
permissions:
  - {tool: [sign_in, freeze, new_day, read_payroll, export]}
  - {tool: transfer, when: signed_in}
  - {tool: refund, when: "not frozen[c]"}
  - {id: big, tool: refund, when: amount > 70, effect: ask}
  - {tool: publish, when: 'not holds("secret", "notes") and not holds("secret")'}
  - {tool: [post, delegate], when: not holds("secret")}
budgets:
  - {id: cap, tool: refund, per: c, charge: amount, limit: 100, reset_by: new_day}
rules:
  - {id: leak, kind: sensitive_data_flow, label: secret}
  - {id: small, kind: forbidden_action, action: refund, when: amount == 60}
"""
PROJECT = pf.loads(BANK)


def call(guards, tool, body=lambda: None, chat="kim", **arguments):
    """The tool's result, or the decision that refused it."""
    try:
        return guards.wrap(lambda **_: body(), tool=tool, conversation=chat)(**arguments)
    except pf.Refused as refusal:
        return refusal.ruling.decision


def refund(guards, amount, result="paid", chat="kim", c="ann"):
    return call(guards, "refund", lambda: result, chat, c=c, amount=amount)


@contextmanager
def held(guards, tool, result=None, chat="kim", **arguments):
    """The call is in flight, in another thread, until the block ends or calls the function that it is given."""
    started, release = threading.Event(), threading.Event()

    def body():
        started.set()
        release.wait(30)
        return result

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(call, guards, tool, body, chat, **arguments)
        try:
            assert started.wait(30)
            yield release.set
        finally:
            release.set()
        assert done.result() == result
