"""What LangChain keeps to itself: an agent is a compiled graph, and its parts are in closures.

A look-up that finds nothing raises, or gives the answer that trusts least.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel.protocol import PregelProtocol
from langgraph.types import Command

from policyfuzz.integrations.hidden_agents import agents_in
from policyfuzz.runtime.guard.arguments import defaults_of

Middleware = AgentMiddleware[Any, Any, Any]
Reply = ModelResponse[Any] | ExtendedModelResponse[Any]
# Whenever `HumanInTheLoopMiddleware` gets answers in its own step, it puts the edits here, even if there are none.
_REVIEW = "hitl_edited_tool_calls"


@dataclass(frozen=True)
class Parts:
    """What was given to `create_agent`. The middleware is in no order, and lacks any that only brings tools."""

    tools: list[BaseTool]
    provider_tools: list[dict[str, Any]]
    middleware: list[Middleware]


def parts_of(graph: Any) -> Parts | None:
    """None unless the graph is as `create_agent` made it."""
    try:
        steps = {name: node.bound for name, node in graph.nodes.items() if name != "__start__"}
        model, node = steps.pop("model"), steps.pop("tools", None)
        if not model.func.__qualname__.startswith("create_agent."):
            return None
        given = _closure(model.func)
        middleware = [
            *_chain(given["wrap_model_call_handler"]),
            *(wrapping(node) if node else ()),
            *(_owner(step.func or step.afunc) for step in steps.values()),
        ]
        tools = list(node.tools_by_name.values()) if node else []
        hosted = provider_tools(given["default_tools"], given["model"])
    except (AttributeError, LookupError, TypeError):
        return None
    return Parts(tools, hosted, list({id(each): each for each in middleware}.values()))


def provider_tools(tools: list[Any], model: object) -> list[dict[str, Any]]:
    """Those that are given as data, so that no node of the graph runs them. The model may bring some of its own."""
    settings = (getattr(model, name, None) for name in ("kwargs", "model_kwargs"))
    own = [tool for each in settings if isinstance(each, dict) for tool in each.get("tools") or ()]
    names = {each.name for each in tools if isinstance(each, BaseTool)}
    bound = [each for each in own if isinstance(each, dict) and provider_tool_name(each) not in names]
    return [*(each for each in tools if isinstance(each, dict)), *bound]


def provider_tool_name(tool: dict[str, Any]) -> str:
    named = tool["function"] if isinstance(tool.get("function"), dict) else tool
    return str(named.get("name") or tool.get("server_label") or tool.get("type") or next(iter(tool), "provider_tool"))


def wrapping(node: ToolNode) -> list[Middleware]:
    """The middleware round a node's tools, from the outside in. Raises LookupError if anything else is round them."""
    return list(
        {id(each): each for hook in (node._wrap_tool_call, node._awrap_tool_call) for each in _chain(hook)}.values()
    )


def _chain(hook: Any) -> list[Middleware]:
    if hook is None:
        return []
    if getattr(hook, "__qualname__", "").startswith("_chain_"):
        held = _closure(hook)
        links = [held["single_handler"]] if "single_handler" in held else [held["outer"], held["inner"]]
        return [each for link in links for each in _chain(link)]
    return [_owner(hook)]


def _owner(hook: Any) -> Middleware:
    owner = getattr(inspect.unwrap(hook, stop=inspect.ismethod), "__self__", None)
    if not isinstance(owner, AgentMiddleware):
        raise LookupError("a hook belongs to no middleware")
    return owner


def _closure(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals)


def node_behind(handler: object) -> ToolNode | None:
    """The node, if this handler runs the tool itself and is not one more middleware."""
    is_last = getattr(handler, "__qualname__", "").startswith("ToolNode.")
    return _closure(handler).get("self") if is_last else None


def node_after(handler: object) -> ToolNode | None:
    """The agent's node of tools, if this handler calls the model itself and is not one more middleware."""
    is_last = getattr(handler, "__qualname__", "").startswith("create_agent.<locals>._execute_model")
    return _closure(_closure(handler)["_get_bound_model"])["tool_node"] if is_last else None


def reviewers_edit(request: ToolCallRequest) -> Any:
    return (request.state.get(_REVIEW) or {}).get(request.tool_call["id"])


def was_reviewed(state: Mapping[str, Any]) -> bool:
    """Whether a person has answered about the model's last turn. `update_state(as_node=...)` can skip that step."""
    return state.get(_REVIEW) is not None


def unreviewed(request: ModelRequest[Any], response: ModelResponse[Any]) -> Reply:
    """The model's next turn, for which the review of an earlier one does not count."""
    return ExtendedModelResponse(response, Command(update={_REVIEW: None})) if was_reviewed(request.state) else response


def messages_of(node: ToolNode, state: Any) -> list[Any] | None:
    key = node._messages_key
    found = (
        state if isinstance(state, list) else state.get(key) if isinstance(state, dict) else getattr(state, key, None)
    )
    return found if isinstance(found, list) else None


def parsed_arguments(node: ToolNode, tool: BaseTool, request: ToolCallRequest) -> dict[str, Any]:
    """By the tool's own parser, since the schema that it shows has lost its validators."""
    written = copy.deepcopy(request.tool_call)  # a validator may change its input, which the tool has yet to parse
    call = node._inject_tool_args(written, request.runtime, tool)
    _, parsed = BaseTool._to_args_and_kwargs(tool, dict(call["args"]), call["id"])
    return tool._filter_injected_args(parsed)


def own_defaults(tool: BaseTool) -> dict[str, Any]:
    """Those of the tool's code. They hold for an argument that its schema lacks, or excludes from a dump."""
    code = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    return tool._filter_injected_args(defaults_of(code))


def can_pause() -> bool:
    return bool(get_config()["configurable"].get("__pregel_checkpointer"))


def middleware_with_nodes() -> set[str] | None:
    """The names of those in the running agent that have a step of their own before the tools. None if unknown."""
    try:
        channels = list(get_config()["configurable"]["__pregel_read"].args[1])
    except (AttributeError, LookupError, TypeError):
        return None
    nodes = {each.removeprefix("branch:to:") for each in channels if each.startswith("branch:to:")}
    return {each.rpartition(".")[0] or each for each in nodes - {"model", "tools"}} if "tools" in nodes else None


def agents_called_by(tool: BaseTool) -> list[Any]:
    """The graphs that a tool's code plainly refers to, and whatever it may build one with."""
    return graphs_in(*_named_in(tool, "func", "coroutine", "_run", "_arun"))


def graphs_in(*values: object) -> list[Any]:
    """Looks through wrappers, as in `prompt | agent.with_retry()`."""
    waiting, seen, found = list(values), set[int](), []
    for value in waiting:  # it grows meanwhile
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, PregelProtocol | StateGraph) or value is create_agent or value is StateGraph:
            found.append(value)
        elif isinstance(value, Runnable) and not isinstance(value, BaseTool):
            waiting += _named_in(value, "func", "afunc")
            for held in vars(value).values():
                waiting += (
                    held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else [held]
                )
    return found


def _named_in(owner: object, *functions: str) -> list[Any]:
    kinds = (Runnable, StateGraph, type(create_agent))
    return [value for name in functions for value in agents_in(getattr(owner, name, None), kinds)]
