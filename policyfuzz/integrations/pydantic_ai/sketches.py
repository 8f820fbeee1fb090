"""Sketch a Pydantic AI agent, toolset, capability or tool."""

from __future__ import annotations

import inspect
import re
from dataclasses import replace
from typing import Any

from pydantic_ai import Tool, ToolDefinition
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, DynamicCapability, Hooks
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.toolsets import (
    AbstractToolset,
    ApprovalRequiredToolset,
    CombinedToolset,
    DynamicToolset,
    ExternalToolset,
    FunctionToolset,
    PreparedToolset,
    RenamedToolset,
    WrapperToolset,
)

from policyfuzz.base.errors import UsageError
from policyfuzz.drafting.agents.sketch import AgentSketch, ServerSketch, ToolSketch, defined, opaque
from policyfuzz.drafting.agents.team import ONLY_ACTOR
from policyfuzz.integrations.pydantic_ai.parts import (
    Wrappers,
    agents_called_by,
    capabilities_in,
    exposed_name,
    has_hook,
    is_a,
    is_built_in,
    name_of,
    native_names,
    output_functions,
    rewrites_calls,
)
from policyfuzz.integrations.pydantic_ai.runs import Attached

# The two defaults of an approval function, which both say yes to every call.
_ALWAYS = [
    inspect.signature(each).parameters["approval_required_func"].default
    for each in (ApprovalRequiredToolset, AbstractToolset.approval_required)
]
_PREPARED = "a function may change its definition and whether it asks"


def read(thing: object) -> list[AgentSketch]:
    things, sketches = [thing], []
    for each in things:  # it grows as sub-agents are found
        reader = _PydanticSketcher()
        reader.read(each)
        name = (each.name or ONLY_ACTOR) if isinstance(each, AbstractAgent) else ""
        sketches.append(AgentSketch(name, tuple(reader.tools), tuple(reader.servers)))
        things += [agent for agent in reader.agents.values() if all(agent is not seen for seen in things)]
    return sketches


class _PydanticSketcher:
    """Gathers what one agent has."""

    def __init__(self) -> None:
        self.tools: list[ToolSketch] = []
        self.servers: list[ServerSketch] = []
        self.agents: dict[int, AbstractAgent[Any, Any]] = {}
        self._is_prepared = self._is_answered_by_code = False

    def read(self, thing: Any) -> None:
        if isinstance(thing, AbstractAgent):
            self._agent(thing)
        elif isinstance(thing, AbstractCapability):
            self._capability(thing)
            if (toolset := thing.get_toolset()) is not None:
                self._toolset(toolset if isinstance(toolset, AbstractToolset) else DynamicToolset(toolset), ())
        elif isinstance(thing, AbstractToolset):
            self._toolset(thing, ())
        elif isinstance(thing, AbstractNativeTool):
            self._native([thing])
        elif isinstance(thing, ToolDefinition):
            self._definition(thing, ())
        elif isinstance(thing, Tool) or inspect.isroutine(thing):
            self._tool(thing if isinstance(thing, Tool) else Tool(thing), ())
        else:
            raise UsageError(
                f"a {type(thing).__name__} cannot be imported; give an Agent, a toolset or a list of tools"
            )

    def _agent(self, agent: AbstractAgent[Any, Any]) -> None:
        self._capability(agent.root_capability)
        for toolset in agent.toolsets:
            self._toolset(toolset, ())
        for function in output_functions(agent.output_type):
            self._calls_agents(function)
            self._unknown(name_of(function), "it is an output function, which no permission holds back")

    def _capability(self, root: AbstractCapability[Any]) -> None:
        self._native(root.get_native_tools())
        for each in capabilities_in(root):
            if isinstance(each, Attached):
                continue
            self._is_prepared |= has_hook(each, "prepare_tools") or isinstance(each, DynamicCapability)
            self._is_answered_by_code |= has_hook(each, "handle_deferred_tool_calls")
            if isinstance(each, Hooks) or not is_built_in(each):
                self._unknown(type(each).__name__, "it is a capability whose code may add tools or change calls")

    def _native(self, tools: Any) -> None:
        for name in native_names(tools):
            self._unknown(name, "the model's provider runs it")

    def _toolset(self, toolset: AbstractToolset[Any], wrappers: Wrappers) -> None:
        if isinstance(toolset, WrapperToolset):
            self._toolset(toolset.wrapped, (toolset, *wrappers))
        elif isinstance(toolset, CombinedToolset):
            for each in toolset.toolsets:
                self._toolset(each, (toolset, *wrappers))
        elif isinstance(toolset, FunctionToolset):
            for tool in toolset.tools.values():
                self._tool(tool, wrappers)
        elif isinstance(toolset, ExternalToolset):
            for definition in toolset.tool_defs:
                self._definition(replace(definition, kind="external"), wrappers)
        elif is_a(type(toolset), "MCPToolset"):
            self._server(toolset, wrappers)
        else:
            maker = toolset.toolset_func if isinstance(toolset, DynamicToolset) else toolset
            name = toolset.id or name_of(getattr(getattr(maker, "__self__", None), "capability_func", maker))
            return self._unknown(name, "it stands for the tools of a toolset that only a run would show")
        if not is_built_in(toolset):
            self._unknown(type(toolset).__name__, "it is a toolset whose code may add tools or change calls")

    def _tool(self, tool: Tool[Any], wrappers: Wrappers) -> None:
        if self._calls_agents(tool):
            why = "its code uses another agent, and may do anything with it"
            self.tools.append(opaque(exposed_name(tool.name, wrappers), why))
        else:
            self._definition(tool.tool_def, wrappers, is_prepared=tool.prepare is not None or not is_built_in(tool))

    def _calls_agents(self, function: object) -> bool:
        found = agents_called_by(function)
        self.agents |= {id(each): each for each in found if not isinstance(each, type)}
        return bool(found)

    def _definition(self, tool: ToolDefinition, wrappers: Wrappers, *, is_prepared: bool = False) -> None:
        definition = defined(exposed_name(tool.name, wrappers), tool.description, tool.parameters_json_schema)
        asks, unread = self._approval(wrappers, is_flagged=tool.kind == "unapproved", is_prepared=is_prepared)
        # The host is handed the call of an external tool before any wrapper could ask.
        self.tools.append(ToolSketch(definition, asks and tool.kind != "external", unread))

    def _server(self, server: AbstractToolset[Any], wrappers: Wrappers) -> None:
        asks, unread = self._approval(wrappers, is_flagged=False, is_prepared=False)
        if rewrites_calls(server) or any(isinstance(each, RenamedToolset) for each in wrappers):
            unread = "its server's tools are renamed, or a function may change their calls"
        name = _unused(server.id or "mcp", [each.name for each in self.servers])
        self.servers.append(ServerSketch(name, asks, exposed_name("", wrappers), unread))

    def _approval(self, wrappers: Wrappers, *, is_flagged: bool, is_prepared: bool) -> tuple[bool, str]:
        """Whether a person is asked before every call, and what could not be read."""
        if is_prepared or self._is_prepared or any(type(each) is PreparedToolset for each in wrappers):
            return False, _PREPARED
        if not all(map(is_built_in, wrappers)):
            return False, "a toolset's own code may change its calls and whether it asks"
        deciders = [each.approval_required_func for each in wrappers if isinstance(each, ApprovalRequiredToolset)]
        if not (is_flagged or any(each in _ALWAYS for each in deciders)):
            return False, "a function decides whether it asks" if deciders else ""
        if self._is_answered_by_code:
            return False, "a handler answers its requests for approval, perhaps without a person"
        return True, ""

    def _unknown(self, name: str, why: str) -> None:
        """Each has a name of its own, so that confirming one confirms no other."""
        name = re.sub(r"[^\w:.-]+", "", name)  # as in <lambda>
        self.tools.append(opaque(_unused(name, [each.definition.name for each in self.tools]), why))


def _unused(name: str, taken: list[str]) -> str:
    names = [name, *(f"{name}_{number + 2}" for number in range(len(taken)))]
    return next(each for each in names if each not in taken)
