"""What LangChain keeps to itself: an agent is a compiled graph, and its parts are in closures.

A look-up that finds nothing raises, or gives the answer that trusts least.
"""

from __future__ import annotations

import inspect
from abc import ABC
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.human_in_the_loop import Action
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel.protocol import PregelProtocol

from policyfuzz.integrations.hidden_agents import agents_in

Middleware = AgentMiddleware[Any, Any, Any]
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


def node_after(handler: object) -> ToolNode | None:
    """The agent's node of tools, if this handler calls the model itself and is not one more middleware."""
    is_last = getattr(handler, "__qualname__", "").startswith("create_agent.<locals>._execute_model")
    return _closure(_closure(handler)["_get_bound_model"])["tool_node"] if is_last else None


def reviewers_edits(state: Mapping[str, Any]) -> Mapping[str | None, Action] | None:
    """By call id. None unless a person has answered about the last turn: `update_state(as_node=...)` can skip that."""
    return state.get(_REVIEW)


def review_reset(state: Mapping[str, Any]) -> dict[str, Any]:
    """An update for the model's next turn, for which the review of an earlier one does not count."""
    return {} if reviewers_edits(state) is None else {_REVIEW: None}


def code_of(tool: BaseTool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The two methods that each class of tools implements, and that get the validated arguments."""
    return tool._run, tool._arun


def replace_code(tool: BaseTool, run: Callable[..., Any], arun: Callable[..., Any]) -> None:
    """The inherited `_arun` stays, since it calls `_run` in a thread, which a cancellation does not stop."""
    vars(tool)["_run"] = run
    if type(tool)._arun is not BaseTool._arun or "_arun" in vars(tool):
        vars(tool)["_arun"] = arun


def without_injected(tool: BaseTool, arguments: dict[str, Any]) -> dict[str, Any]:
    return tool._filter_injected_args(arguments)


def agent_name(config: RunnableConfig | None) -> str | None:
    name: str | None = ((config or {}).get("metadata") or {}).get("lc_agent_name")
    return name


def can_pause() -> bool:
    return bool(get_config()["configurable"].get("__pregel_checkpointer"))


def agents_called_by(tool: BaseTool, context: object = None) -> list[Any]:
    """The graphs that a tool's code plainly refers to, and whatever it may build one with."""
    own = [each for each in code_of(tool) if not getattr(each, "__module__", "").startswith("langchain_core.")]
    functions = [getattr(tool, "func", None), getattr(tool, "coroutine", None), *own]
    return graphs_in(*_named_in(functions, SimpleNamespace(context=context)))  # as in `runtime.context`


def graphs_in(*values: object) -> list[Any]:
    """Looks through wrappers, as in `prompt | agent.with_retry()`."""
    waiting, seen, found = list(values), set[int](), []
    for value in waiting:  # it grows meanwhile
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, PregelProtocol | StateGraph) or value is create_agent or value is StateGraph:
            found.append(value)
        elif isinstance(value, _Chain):
            waiting += _named_in([getattr(value, "func", None), getattr(value, "afunc", None)])
            for held in vars(value).values():
                waiting += (
                    held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else [held]
                )
    return found


class _Chain(ABC):  # noqa: B024
    """Any runnable but a tool, whose attributes are searched as those of any other object are."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return Runnable in other.__mro__ and BaseTool not in other.__mro__


def _named_in(functions: list[Any], *given: object) -> list[Any]:
    kinds = (_Chain, StateGraph)
    return [value for each in functions if each is not None for value in agents_in(each, kinds, given, create_agent)]
