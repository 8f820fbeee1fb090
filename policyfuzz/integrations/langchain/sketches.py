"""Sketch a LangChain agent, a graph that was built by hand, or a tool. Nothing of theirs is run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware, ToolRetryMiddleware
from langchain_core.runnables import RunnableBinding
from langchain_core.runnables.retry import RunnableRetry
from langchain_core.tools import BaseTool, BaseToolkit
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import join_words
from policyfuzz.drafting.agents.sketch import AgentSketch, CallLimit, ToolSketch, defined, opaque
from policyfuzz.integrations.langchain import builtin_middleware, internals
from policyfuzz.integrations.langchain.internals import Parts

UNNAMED = "agent"


def read(thing: object) -> list[AgentSketch]:
    while isinstance(thing, RunnableBinding | RunnableRetry):
        thing = thing.bound
    if isinstance(thing, StateGraph):
        raise UsageError("this graph is not compiled; give what its `compile()` returns")
    if isinstance(thing, BaseToolkit):
        raise UsageError("a toolkit makes its tools when it is asked; give what its `get_tools()` returns")
    reader = _LangChainSketcher()
    if isinstance(thing, Pregel):
        first = reader.agent(thing)
    elif isinstance(thing, BaseTool | ToolNode):
        first = AgentSketch("", tuple(reader.node(thing) if isinstance(thing, ToolNode) else [reader.tool(thing)]))
    else:
        unknown = opaque(_spelled(type(thing).__name__), "it is not an agent, a graph or a tool that can be read")
        first = AgentSketch("", (unknown,))
        reader.reach(internals.graphs_in(thing))
    # An agent that another calls starts with a new count each time, so its limits bound nothing.
    others = [replace(reader.agent(each), limits=()) for each in reader.reached if each is not thing]
    return [replace(first, limits=()) if any(each is thing for each in reader.reached) else first, *others]


class _LangChainSketcher:
    def __init__(self) -> None:
        self.reached: list[Pregel[Any]] = []  # it grows while it is gone through

    def reach(self, graphs: list[Any]) -> None:
        for graph in graphs:
            if isinstance(graph, Pregel) and all(graph is not each for each in self.reached):
                self.reached.append(graph)

    def agent(self, graph: Pregel[Any]) -> AgentSketch:
        name = UNNAMED if graph.name in (None, "", "LangGraph") else str(graph.name)
        if (parts := internals.parts_of(graph)) is None:
            return AgentSketch(name, tuple(self._built_by_hand(graph, name)))
        tools = [_with_approval(self.tool(each), parts) for each in parts.tools]
        tools += [
            opaque(internals.provider_tool_name(each), "it is given as a dict, so the agent does not run it itself")
            for each in parts.provider_tools
        ]
        tools += [
            opaque(_spelled(f"{each.name}_tools"), f"it stands for tools that the middleware {each.name} may add")
            for each in parts.middleware
            if builtin_middleware.may_add_tools(each)
        ]
        return AgentSketch(name, tuple(tools), limits=tuple(_limits(parts, has_memory=bool(graph.checkpointer))))

    def _built_by_hand(self, graph: Pregel[Any], name: str) -> Iterator[ToolSketch]:
        code = []
        for key, node in graph.nodes.items():
            if type(node.bound) is ToolNode:
                yield from self.node(node.bound)
            elif key != "__start__":
                code.append(key)
                self.reach([*internals.graphs_in(node.bound), *node.subgraphs])
                yield from self.node(node.bound) if isinstance(node.bound, ToolNode) else ()
        why = f"it stands for the graph's own code, in its edges and {join_words(code) or 'no other node'}"
        yield opaque(_spelled(f"{name}_code"), why)

    def node(self, node: ToolNode) -> Iterator[ToolSketch]:
        yield from map(self.tool, node.tools_by_name.values())
        try:
            is_plain = not any(map(builtin_middleware.may_add_tools, internals.wrapping(node)))
        except (AttributeError, LookupError):
            is_plain = False
        if not is_plain:
            yield opaque(_spelled(f"{node.name}_wrapper"), "it stands for the code that wraps the node's calls")

    def tool(self, tool: BaseTool) -> ToolSketch:
        try:
            shown = convert_to_openai_tool(tool)
            definition = defined(tool.name, tool.description, shown["function"]["parameters"])
        except Exception as error:  # any class may be an argument's type, and fail in its own way
            definition = opaque(tool.name, f"its arguments have no JSON Schema ({type(error).__name__})").definition
        if agents := internals.agents_called_by(tool):
            self.reach(agents)
            definition = replace(definition, problem="its code calls another agent")
        return ToolSketch(definition)


def _with_approval(tool: ToolSketch, parts: Parts) -> ToolSketch:
    name = tool.definition.name
    always = builtin_middleware.approvals(parts.middleware).get(name)
    askers = [each for each in parts.middleware if isinstance(each, HumanInTheLoopMiddleware)]
    if all(name not in each.interrupt_on for each in askers):
        return tool
    if changing := sorted(each.name for each in parts.middleware if builtin_middleware.may_change_calls(each)):
        return replace(tool, unread=f"the code of {join_words(changing)} may take it past the person who approves it")
    return replace(tool, asks=True) if always else replace(tool, unread="a function decides whether to ask before it")


def _limits(parts: Parts, *, has_memory: bool) -> Iterator[CallLimit]:
    """LangChain counts the calls that the model asks for, which bounds those that run only if none is repeated."""
    if any(builtin_middleware.may_change_calls(each) or type(each) is ToolRetryMiddleware for each in parts.middleware):
        return
    for each in parts.middleware:
        if type(each) is ToolCallLimitMiddleware:
            if each.thread_limit is not None:  # only a checkpointer keeps the count from one run to the next
                yield CallLimit(each.thread_limit, each.tool_name, per_run=not has_memory)
            if each.run_limit is not None:
                yield CallLimit(each.run_limit, each.tool_name, per_run=True)


def _spelled(name: str) -> str:
    return re.sub(r"\W+", "_", name)
