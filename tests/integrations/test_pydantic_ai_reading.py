"""What is read of a Pydantic AI agent, and that all the rest is listed as unread."""

import pytest

pytest.importorskip("pydantic_ai")

from pydantic import BaseModel
from pydantic_ai import Agent, RunContext, Tool, ToolDefinition
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.capabilities import (
    AbstractCapability,
    Capability,
    HandleDeferredToolCalls,
    Hooks,
    NativeTool,
    PrepareTools,
    Thinking,
)
from pydantic_ai.native_tools import MCPServerTool, WebSearchTool
from pydantic_ai.toolsets import (
    AbstractToolset,
    ApprovalRequiredToolset,
    ExternalToolset,
    FunctionToolset,
    WrapperToolset,
)

import policyfuzz as pf
from policyfuzz.integrations.pydantic_ai import GuardCapability
from policyfuzz.integrations.pydantic_ai.sketches import read


def never(*args, **keywords):
    raise AssertionError("reading ran the user's code")


def refund(ctx: RunContext[None], order_id: str, amount: int) -> str:
    """Refund an order."""
    never()


def tools_of(thing):
    return {tool.definition.name: tool for tool in read(thing)[0].tools}


def toolset(**options):
    return FunctionToolset([refund], **options)


class Elsewhere(AbstractToolset):
    id = None
    get_tools = call_tool = never


class Meddling(WrapperToolset):
    call_tool = never


class Custom(AbstractCapability):
    before_tool_execute = never


@pytest.mark.parametrize("thing", [refund, [refund], Tool(refund), toolset(), WrapperAgent(Agent(tools=[refund]))])
def test_the_run_context_is_no_argument(thing):
    draft = pf.import_agent(thing)
    assert list(draft.spec.model.actions["refund"].args) == ["order_id", "amount"]
    assert not draft.unread


def test_a_lone_model_is_flattened():
    class Request(BaseModel):
        amount: int

    def pay(request: Request): ...

    assert [each.name for each in tools_of(Agent(tools=[pay]))["pay"].definition.parameters] == ["amount"]


def test_names_are_those_that_the_model_sees():
    renamed = toolset().prefixed("eu").renamed({"repay": "eu_refund"}).prefixed("shop").filtered(never)
    owned = Capability(id="us", description="Later.", tools=[refund], defer_loading=True).prefix_tools("us")
    outside = ExternalToolset([ToolDefinition(name="click")]).prefixed("ui").approval_required()
    tools = tools_of(Agent(toolsets=[renamed, outside], capabilities=[owned, Thinking()]))

    assert list(tools) == ["shop_repay", "ui_click", "us_refund"]
    assert not any(each.asks or each.unread or each.definition.problem for each in tools.values())


@pytest.mark.parametrize(
    "asking", [toolset(requires_approval=True), toolset().approval_required(), ApprovalRequiredToolset(toolset())]
)
def test_a_flag_that_is_always_on_asks(asking):
    tool = tools_of(Agent(toolsets=[asking.with_metadata(team="pay")]))["refund"]
    assert tool.asks and not tool.unread


@pytest.mark.parametrize(
    "options",
    [
        {"toolsets": [toolset().approval_required(never)]},
        {"toolsets": [toolset(requires_approval=True).prepared(never)]},
        {"toolsets": [Meddling(toolset(requires_approval=True))]},
        {"tools": [Tool(refund, requires_approval=True, prepare=never)]},
        {"toolsets": [toolset(requires_approval=True)], "capabilities": [PrepareTools(never)]},
        {"toolsets": [toolset(requires_approval=True)], "capabilities": [HandleDeferredToolCalls(never)]},
    ],
)
def test_a_function_that_has_a_say_is_taken_not_to_ask(options):
    tool = tools_of(Agent(**options))["refund"]
    assert tool.unread and not tool.asks


def finish(amount: int) -> str:
    never()


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"capabilities": [NativeTool(WebSearchTool())]}, ["web_search"]),
        ({"capabilities": [NativeTool(MCPServerTool(id="crm", url="https://crm.example"))]}, ["mcp_server:crm"]),
        ({"capabilities": [NativeTool(never)]}, ["never"]),
        ({"capabilities": [Custom().prefix_tools("x")]}, ["Custom"]),
        ({"capabilities": [never]}, ["never", "refund"]),
        ({"toolsets": [lambda ctx: never(), lambda ctx: never()]}, ["lambda", "lambda_2"]),
        ({"toolsets": [Elsewhere()]}, ["Elsewhere"]),
        ({"toolsets": [Meddling(FunctionToolset())]}, ["Meddling"]),
        ({"output_type": [str, finish]}, ["finish"]),
    ],
)
def test_what_cannot_be_read_is_listed_and_stays_unreviewed(options, names):
    draft = pf.import_agent(Agent(tools=[refund], **options)).review("tools")
    assert sorted(draft.spec.model.actions[name].tool for name in draft.unread) == names
    assert not any(draft.spec.model.actions[name].reviewed for name in draft.unread)


def test_hooks_are_unread():
    assert tools_of(Agent(capabilities=[Hooks()]))["Hooks"].definition.problem


def test_agents_that_call_each_other_are_each_read_once():
    front, back = Agent(name="front"), Agent(name="back", tools=[refund])
    front.tool_plain(name="ask_back")(lambda: back.run_sync("go"))
    back.tool_plain(name="ask_front")(lambda: front.run_sync("go"))

    draft = pf.import_agent(front)

    assert list(draft.spec.model.actors) == ["front", "back"]
    assert set(draft.unread) == {"ask_back", "ask_front"}


def test_a_server_is_named_with_its_prefix_and_approval():
    server = type(
        "MCPToolset", (Elsewhere,), {"id": "crm", "__module__": "pydantic_ai.mcp"}
    )()  # its class needs fastmcp
    agent = Agent(toolsets=[server.prefixed("crm").approval_required()])
    listed = [{"name": "delete", "inputSchema": {"type": "object"}}]

    assert list(pf.import_agent(agent).unread) == ["crm_tools"]
    project = pf.import_agent(agent, servers={"crm": listed}).project
    assert project.guard().admit("crm_delete").decision == "REQUIRE_APPROVAL"


def test_drift_is_noticed_but_the_guard_is_no_drift():
    draft = pf.import_agent(Agent(toolsets=[toolset(requires_approval=True)]))
    guard = GuardCapability(draft.project)
    pf.assert_no_drift(Agent(toolsets=[toolset(requires_approval=True)], capabilities=[guard]), draft)

    with pytest.raises(pf.DriftError, match="no longer asks before refund"):
        pf.assert_no_drift(Agent(toolsets=[toolset()], capabilities=[guard]), draft)
