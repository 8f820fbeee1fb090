"""The deepagents recipe. `scripts/dev.py recipes` has the environment for it."""

import asyncio
import json

import pytest

pytest.importorskip("deepagents")

from langchain.agents.middleware import AgentMiddleware
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import policyfuzz as pf

pytestmark = pytest.mark.slow
OVER = "This call was not made: it would go over a budget."


class Scripted(BaseChatModel):
    """Makes the calls that the latest request lists as JSON, and repeats their results. A task is such a request."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        start = max(place for place, each in enumerate(messages) if isinstance(each, HumanMessage))
        results = [each.text for each in messages[start:] if isinstance(each, ToolMessage)]
        calls = [{"id": f"call_{n}", **each} for n, each in enumerate(json.loads(messages[start].text))]
        message = AIMessage(" | ".join(results), tool_calls=[] if results else calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


class Edit(AgentMiddleware):
    def __init__(self, **changes):
        self.changes = changes

    def wrap_tool_call(self, request, handler):
        return handler(
            request.override(tool_call=request.tool_call | {"args": request.tool_call["args"] | self.changes})
        )


def pay(customer, amount):
    return {"name": "refund", "args": {"customer": customer, "amount": amount}}


def task(*calls):
    return {"name": "task", "args": {"description": json.dumps(calls), "subagent_type": "general-purpose"}}


def run(agent, *given, thread="t", mode="sync"):
    """The agent's last words, or its questions."""
    request = given[0] if isinstance(given[0], Command) else {"messages": [HumanMessage(json.dumps(given))]}
    config = {"configurable": {"thread_id": thread}}
    output = asyncio.run(agent.ainvoke(request, config)) if mode == "async" else agent.invoke(request, config)
    return output.get("__interrupt__") or output["messages"][-1].text


@pytest.fixture
def agent(guide):
    return lambda **options: guide("deepagents_desk").desk_agent(Scripted(), InMemorySaver(), **options)


def refund(customer: str, runtime: ToolRuntime, config: RunnableConfig, amount: int = 60) -> str:
    """Pay a customer back."""
    return f"paid {amount} for {runtime.tool_call_id} in {config['configurable']['thread_id']}"


def test_the_schema_is_as_without_the_guard(guide):
    both = guide("deepagents_desk").guarded(refund), refund
    guarded, bare = (tool(each).tool_call_schema.model_json_schema() for each in both)
    assert guarded == bare and list(guarded["properties"]) == ["customer", "amount"]


def test_what_is_injected_reaches_the_tool_and_not_the_approver(agent):
    desk = agent(tools=[refund])
    [question] = run(desk, pay("ann", 80))
    assert question.value["arguments"] == {"customer": "ann", "amount": 80}
    assert run(desk, Command(resume=True)) == "paid 80 for call_0 in t"


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_budget_holds_across_threads_and_sub_agents(agent, allowed, mode):
    desk = agent()
    assert run(desk, pay("ann", 40), thread="one", mode=mode) == "paid 40"
    assert sorted(run(desk, task(pay("ann", 40), pay("ann", 40)), thread="two", mode=mode).split(" | ")) == [
        OVER,
        "paid 40",
    ]
    assert run(desk, pay("ann", 40), thread="three", mode=mode) == OVER
    assert allowed() == [("one", 40), ("two", 40)]


def test_middleware_that_edits_arguments_cannot_go_round_the_guard(agent):
    desk = agent(middleware=[Edit(amount=60)])
    assert [run(desk, pay("ann", 1)) for _ in range(2)] == ["paid 60", OVER]


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("call", [pay("ann", 80), task(pay("ann", 80))], ids=["direct", "in a sub-agent"])
def test_only_an_approved_call_runs(agent, call, mode):
    desk = agent()
    for answer, result in ((False, "This call was not made: a person refused this call."), (True, "paid 80")):
        [question] = run(desk, call, mode=mode)
        assert question.value["arguments"] == {"customer": "ann", "amount": 80}
        assert run(desk, Command(resume=answer), mode=mode) == result


def test_each_call_of_a_turn_has_its_own_question(agent, allowed):
    desk = agent()
    questions = run(desk, pay("ann", 70), pay("ben", 80))
    run(desk, Command(resume={each.id: each.value["arguments"]["customer"] == "ben" for each in questions}))
    assert len(questions) == 2 and allowed() == [("t", 80)]


def test_an_approval_does_not_cover_arguments_that_were_edited_during_the_pause(agent, allowed):
    desk = agent(middleware=[edit := Edit()])
    run(desk, pay("ann", 70))
    edit.changes = {"customer": "eve"}
    assert run(desk, Command(resume=True)).startswith("This call was not made") and allowed() == []


def test_a_replayed_approval_does_not_pay_twice(agent, allowed, tmp_path):
    project = tmp_path / "desk.yaml"
    project.write_text(project.read_text().replace("limit: 100", "limit: 1000"))
    desk = agent()
    run(desk, pay("ann", 70))
    paused = desk.get_state({"configurable": {"thread_id": "t"}}).config
    for _ in range(2):
        desk.invoke(Command(resume=True), paused)
    assert allowed() == [("t", 70)]


def test_by_default_the_built_in_tools_stay_in_their_thread(agent, tmp_path):
    desk, path = agent(), str(tmp_path / "note.txt")
    run(desk, {"name": "write_file", "args": {"file_path": path, "content": "a secret"}})
    run(desk, {"name": "execute", "args": {"command": f"touch {path}"}})
    read = {"name": "read_file", "args": {"file_path": path}}
    assert "a secret" in run(desk, read) and "a secret" not in run(desk, read, thread="other")
    assert not (tmp_path / "note.txt").exists()


def test_an_approver_that_interrupts_needs_a_call_id(guide):
    from deepagents import create_deep_agent

    desk = guide("desk")
    unbound = desk.guards.wrap(desk.refund, conversation="t", approver=lambda _: interrupt("May I?"))
    with pytest.raises(pf.UsageError, match="needs `call_id`"):
        run(create_deep_agent(Scripted(), [unbound], checkpointer=InMemorySaver()), pay("ann", 70))
