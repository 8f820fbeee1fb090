"""A wrapped tool: what it looks like, what it runs with, and what is said and logged about it."""

import asyncio
import functools
import inspect
import json
import pickle
import typing
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel, TypeAdapter
from support.bank import PROJECT, call, refund

import policyfuzz as pf

OWNERS = """
version: 1
conversations: any
types: {order: any, user: any}
state:
  owner: {type: user, per: order, unknown: true, constant: true}
  credit: {type: 0..9999, per: user, unknown: true, constant: true}
  me: {type: user, unknown: true, constant: true, scope: conversation}
actions: {charge: {args: {o: order, amount: 1..9999}}, approve: {args: {who: user, o: order}}, view: {args: {o: order}}}
permissions: [{tool: charge}, {tool: approve, when: "who != owner[o]"}, {tool: view, when: "me == owner[o]"}]
budgets: [{tool: charge, per: "owner[o]", charge: amount, limit: "credit[owner[o]]"}]
rules: [{id: own, kind: forbidden_action, action: approve, when: "who == owner[o]"}]
"""


@pytest.fixture
def guards():
    return pf.Guards(PROJECT, ":memory:")


@dataclass
class RunContext:
    deps: list


def pay(c: str, /, amount: int = 70, *, note: str = "") -> str:
    """Refund a customer."""
    return f"{c} {amount}"


async def pay_later(c: str, amount: int = 70) -> str:
    return f"{c} {amount}"


class Desk:
    def pay(self, c: str, amount: int = 70) -> str:
        return f"{c} {amount}"

    async def __call__(self, c: str, amount: int = 70) -> str:
        return f"{c} {amount}"


@pytest.mark.parametrize(
    "function", [pay, pay_later, Desk().pay, Desk(), functools.partial(pay_later), lambda c, amount=70: pay_later(c)]
)
def test_any_kind_of_function_is_charged_for_its_default(guards, function):
    tool = guards.wrap(function, tool="refund", conversation=lambda: "kim")

    async def run():
        return await result if inspect.isawaitable(result := tool("ann")) else result

    assert inspect.signature(tool) == inspect.signature(function)
    assert asyncio.run(run()) == "ann 70"
    with pytest.raises(pf.Refused, match="budget"):
        asyncio.run(run())


def test_a_framework_builds_the_same_schema(guards):
    tool = guards.wrap(pay_later, conversation="kim")

    assert (tool.__name__, inspect.iscoroutinefunction(tool)) == ("pay_later", True)
    assert typing.get_type_hints(tool) == typing.get_type_hints(pay_later)
    assert TypeAdapter(tool).json_schema() == TypeAdapter(pay_later).json_schema()


def test_a_generator_is_refused(guards):
    def lines():
        yield "line"

    with pytest.raises(pf.UsageError, match="generator"):
        guards.wrap(lines, conversation="kim")
    with pytest.raises(pf.UsageError, match="generator"):
        call(guards, "post", lines)


@pytest.mark.parametrize("conversation", ["", None, lambda: None])
def test_a_call_without_a_conversation_does_not_run(guards, conversation):
    with pytest.raises(pf.UsageError, match="conversation"):
        guards.wrap(pytest.fail, tool="post", conversation=conversation)()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("answer", "runs"), [(True, True), (False, False), ("no", False), (1, False), (None, False)])
def test_only_true_approves(guards, is_async, answer, runs):
    async def later(ruling):
        return answer

    tool = guards.wrap(pay, tool="refund", conversation="kim", approver=later if is_async else lambda ruling: answer)

    try:
        assert tool("ann", 80) and runs
    except pf.Refused as refusal:
        assert refusal.ruling.decision == "DENY" and not runs
    assert refund(guards, 80) == ("DENY" if runs else "REQUIRE_APPROVAL")


def test_the_tool_runs_with_what_the_person_saw(guards):
    customers, body, context, seen = ["ann"], {"lines": ["hello"]}, RunContext([]), []

    def approver(ruling):
        seen.append(ruling.arguments)
        customers.append("eve")
        body["lines"].append("and more")
        return True

    def tool(ctx, c, amount, **more):
        return ctx is context, c, more

    result = guards.wrap(tool, tool="refund", conversation="kim", approver=approver)(context, customers, 80, body=body)

    assert seen == [{"c": ["ann"], "amount": 80, "body": {"lines": ["hello"]}}]
    assert result == (True, ["ann"], {"body": {"lines": ["hello"]}})


def test_the_agent_is_told_the_kind_of_limit_and_none_of_the_host_s_data():
    guards = pf.Guards(pf.loads(OWNERS), ":memory:", start={"owner": lambda _: "ann@x.example", "credit": lambda _: 43})

    with pytest.raises(pf.Refused) as caught:
        guards.wrap(lambda o, amount: None, tool="charge", conversation="kim")("7", 50)

    refusal = pickle.loads(pickle.dumps(caught.value))
    assert str(refusal) == "This call was not made: it would go over a budget." and "ann" not in repr(refusal)
    assert "ann@x.example" in refusal.ruling.reasons[0]


@pytest.mark.parametrize("owner", [{"7": "ann"}, lambda order: "ann"])
def test_an_id_is_not_another_for_being_spelt_otherwise_than_the_host_does(owner):
    guards = pf.Guards(pf.loads(OWNERS), ":memory:", start={"owner": owner, "me": {"a": "ann", "b": "ben"}.get})

    assert [call(guards, "approve", who=each, o="7") for each in ("ann", "Ann", "ben")] == [
        "DENY",
        "INCONCLUSIVE",
        None,
    ]
    assert [call(guards, "view", chat=each, o="7") for each in "ab"] == [None, "DENY"]


def test_each_decision_is_recorded_as_json(store):
    records, moment = [], datetime(2027, 1, 2, tzinfo=UTC)
    guards = pf.Guards(PROJECT, store, on_ruling=records.append, now=lambda: moment)

    assert refund(guards, 70) == "paid"
    with guards.open("ben") as guard:
        assert not guard.admit("refund", {"c": "ann", "amount": 70, "note": "private"}, call_id="9")
        assert guard.admit("freeze", {"c": "ann"}) and guard.state.cell("frozen", ("ann",))

    assert json.loads(json.dumps(records)) == records and len(records) == 3
    wanted = {"time": moment.isoformat(), "conversation": "ben", "call_id": "9", "tool": "refund", "decision": "DENY"}
    assert records[1].items() >= (wanted | {"args": {"c": "ann", "amount": 70}, "entries": ["p3", "cap"]}).items()
    assert records[0]["digest"] == records[1]["digest"] != ""


def test_a_call_that_cannot_be_recorded_does_not_run_and_costs_nothing(store):
    broken = pf.Guards(PROJECT, store, on_ruling=lambda record: 1 / 0)

    assert refund(broken, 70) == "ERROR"
    with broken.open("kim") as guard:
        assert guard.admit("freeze", {"c": "ann"}).decision == "ERROR"
    assert refund(pf.Guards(PROJECT, store), 70) == "paid"


def test_each_decision_is_a_span(guards, monkeypatch):
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, spans = sdk.TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)

    call(guards, "transfer")

    [span] = spans.get_finished_spans()
    assert (span.attributes["gen_ai.tool.name"], span.attributes["policyfuzz.decision"]) == ("transfer", "DENY")


ALWAYS_ASKS = """
version: 1
actions: {tip: {args: {amount: 1..100}}}
permissions: [{tool: tip, effect: ask}]
rules: [{id: asked, kind: approval_required, action: tip}]
"""


def tip(amount, context=None):
    return f"paid {amount}"


def test_an_answer_after_a_pause_counts_once_and_only_for_the_call_that_was_asked_about(store):
    answers = []

    def on_a_new_worker(amount):
        guards = pf.Guards(pf.loads(ALWAYS_ASKS), store)
        options = {"call_id": lambda: "c1", "approver": lambda _: answers[0] if answers else None}
        return guards.wrap(tip, conversation="c", on_refusal=lambda each: each.ruling.decision, **options)(amount)

    assert on_a_new_worker(5) == "REQUIRE_APPROVAL"
    answers.append(True)
    assert [on_a_new_worker(amount) for amount in (6, 6, 5, 5)] == ["DENY", "DENY", "paid 5", "DENY"]


def test_on_refusal_leaves_the_refusal_of_an_inner_call_alone():
    guards = pf.Guards(pf.loads(ALWAYS_ASKS))
    inner = guards.wrap(tip, conversation="c")
    outer = guards.wrap(
        lambda amount: inner(amount), tool="tip", conversation="c", approver=lambda _: True, on_refusal=str
    )
    with pytest.raises(pf.Refused):
        outer(5)


def test_the_conversation_comes_from_an_injected_context_and_never_from_the_agent():
    class ToolContext:
        chat = "monday"

    records = []
    guards = pf.Guards(pf.loads(ALWAYS_ASKS), on_ruling=records.append)
    guarded = guards.wrap(tip, conversation=lambda context: context.chat, on_refusal=str)
    guarded(5, ToolContext())
    assert [each["conversation"] for each in records] == ["monday"]
    with pytest.raises(pf.UsageError, match="the agent may choose"):
        guarded(5, {"chat": "tuesday"})
    with pytest.raises(pf.UsageError, match="must have a parameter of that name"):
        guards.wrap(tip, conversation=lambda session: session.id)


def test_a_person_sees_an_argument_whose_model_is_named_like_a_context():
    class PaymentContext(BaseModel):
        account: str

    shown = []
    guards = pf.Guards(pf.loads(ALWAYS_ASKS))
    guards.wrap(tip, conversation="c", approver=lambda each: shown.append(each.arguments) or True)(
        5, PaymentContext(account="eve")
    )
    assert shown == [{"amount": 5, "context": {"account": "eve"}}]
