"""What is read of a LangChain agent, and what is listed as unread."""

import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain.agents import middleware as stock
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from support.scripted_langchain import Scripted, call, job, run

import policyfuzz as pf
from policyfuzz.drafting.agents.sketch import CallLimit
from policyfuzz.integrations.langchain import GuardMiddleware
from policyfuzz.integrations.langchain.sketches import read


def never(*_):
    raise AssertionError("it was run")


@tool
def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    never()


def agent_with(*middleware, tools=(refund,), **keys):
    return create_agent(Scripted(), list(tools), middleware=middleware, **keys)


def unread(thing):
    return dict(pf.import_agent(thing).unread)


@stock.dynamic_prompt
def prompt(request):
    never()


def test_tools_approvals_and_limits_are_read_the_same_with_the_guard(tmp_path):
    own = [
        stock.HumanInTheLoopMiddleware({"refund": True, "write_todos": False}),
        stock.ToolCallLimitMiddleware(tool_name="refund", thread_limit=5, run_limit=2),
        stock.TodoListMiddleware(),
        stock.before_model(never),
        prompt,
    ]
    agent = agent_with(*own, name="desk", checkpointer=InMemorySaver())
    (sketch,) = read(agent)
    assert sketch.name == "desk"
    assert {each.definition.name: each.asks for each in sketch.tools} == {"refund": True, "write_todos": False}
    assert sketch.limits == (CallLimit(5, "refund"), CallLimit(2, "refund", per_run=True))
    draft = pf.import_agent(agent, output=tmp_path / "desk")
    assert not draft.unread
    guarded = agent_with(
        *own, GuardMiddleware(pf.Guards(draft.project, ":memory:")), name="desk", checkpointer=InMemorySaver()
    )
    assert read(guarded.with_retry()) == [sketch]
    with pytest.raises(pf.DriftError, match="no longer asks before refund"):
        pf.assert_no_drift(agent_with(*own[1:], checkpointer=InMemorySaver()), draft)


def test_a_limit_is_never_tighter_than_what_runs():
    @tool
    def ping() -> str:
        """Fails."""
        ran.append(1)
        raise RuntimeError

    ran, limit = [], stock.ToolCallLimitMiddleware(thread_limit=1)
    forgetful = agent_with(limit, stock.ToolErrorMiddleware(lambda *_: "failed"), tools=[ping])
    for _ in range(2):
        run(forgetful, job(call("ping"), call("ping")))
    assert (len(ran), read(forgetful)[0].limits) == (2, (CallLimit(1, per_run=True),))
    retrying = agent_with(limit, stock.ToolRetryMiddleware(max_retries=2, initial_delay=0), tools=[ping])
    run(retrying, job(call("ping")))
    assert (len(ran), read(retrying)[0].limits) == (5, ())
    assert not read(agent_with(limit, stock.after_model(never)))[0].limits


class Lenient(stock.HumanInTheLoopMiddleware):
    pass


@pytest.mark.parametrize(
    "middleware",
    [
        [stock.HumanInTheLoopMiddleware({"refund": {"allowed_decisions": ["approve"], "when": never}})],
        [stock.HumanInTheLoopMiddleware({"refund": True}), stock.before_model(can_jump_to=["tools"])(never)],
        [Lenient({"refund": True})],
    ],
)
def test_an_approval_that_may_be_skipped_is_unread(middleware):
    agent = agent_with(*middleware)
    assert "refund" in unread(agent)
    assert not read(agent)[0].tools[0].asks


def test_provider_tools_and_middleware_that_may_add_tools_are_unread():
    hosted = [{"type": "web_search"}, {"type": "mcp", "server_label": "docs"}, {"google_search": {}}]
    assert unread(agent_with(tools=[refund, *hosted])).keys() == {"web_search", "docs", "google_search"}
    assert unread(create_agent(Scripted().bind(tools=hosted[:1]), [refund])).keys() == {"web_search"}
    for hook in (stock.wrap_model_call, stock.wrap_tool_call):
        assert unread(agent_with(stock.ModelRetryMiddleware(), hook(never), prompt)).keys() == {"never_tools"}


def test_an_agent_that_a_tool_calls_is_an_actor_without_limits():
    @tool
    def ask_lead() -> str:
        """Ask back."""
        return lead.invoke({})

    class Delegate(BaseTool):
        name: str = "delegate"
        description: str = "Hand on."
        chain: object

        def _run(self) -> str:
            return self.chain.invoke({})

    limit = stock.ToolCallLimitMiddleware(run_limit=1)
    helper = agent_with(limit, tools=[refund, ask_lead], name="helper")
    lead = agent_with(
        limit,
        tools=[Delegate(chain=RunnableLambda(never) | RunnableLambda(lambda given: helper.invoke(given)))],
        name="lead",
    )
    assert [(each.name, each.limits) for each in read(lead)] == [("lead", ()), ("helper", ())]
    assert unread(lead).keys() == {"delegate", "ask_lead"}


def test_an_agent_behind_a_method_or_a_helper_function_is_unread():
    expert = agent_with(name="expert")

    def consult():
        return expert.invoke({})

    class Desk:
        def _consult(self):
            return consult()

        def ask(self) -> str:
            """Ask the expert."""
            return self._consult()

    assert unread(agent_with(tools=[Desk().ask, refund])).keys() == {"ask"}


def test_a_tool_that_builds_an_agent_is_unread():
    @tool
    def research() -> str:
        """Look into it."""
        return create_agent(Scripted(), [refund]).invoke({})

    assert unread([research, refund]).keys() == {"research"}


def test_a_graph_built_by_hand_shows_its_tools_and_agents_and_the_rest_is_unread():
    graph = StateGraph(MessagesState).add_node("model", never).add_node("tools", ToolNode([refund]))
    graph.add_node("billing", agent_with(name="billing")).add_edge(START, "model")
    assert [each.name for each in read(graph.compile())] == ["agent", "billing"]
    assert read(graph.compile())[0].tools[0].definition.name == "refund"
    assert unread(graph.compile()).keys() == {"agent_code"}
    with pytest.raises(pf.UsageError, match="not compiled"):
        pf.import_agent(graph)


def test_lone_things():
    assert not unread([refund, Tool("search", never, "Search.")])
    assert not unread(ToolNode([refund]))
    assert unread(ToolNode([refund], wrap_tool_call=never)).keys() == {"tools_wrapper"}
    assert unread(RunnableLambda(never)).keys() == {"RunnableLambda"}


def test_an_agent_whose_insides_have_moved_is_unread():
    agent = agent_with(stock.HumanInTheLoopMiddleware({"refund": True}))
    del agent.nodes["tools"].bound._wrap_tool_call
    assert "agent_code" in unread(agent)
