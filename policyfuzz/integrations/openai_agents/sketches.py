"""Sketch an agent of the OpenAI Agents SDK, or one of its tools, handoffs or MCP servers. Nothing of theirs is run."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agents import AgentBase, FunctionTool, Handoff, handoff
from agents.mcp import MCPServer

from policyfuzz.drafting.agents.sketch import AgentSketch, ServerSketch, ToolSketch, defined, opaque
from policyfuzz.integrations.openai_agents import internals, parts

_DECIDES = "a function decides whether it asks"


def read(thing: object) -> list[AgentSketch]:
    """The first sketch is of the thing itself, and the rest are of the agents that it leads to."""
    reader = _OpenAISketcher()
    if isinstance(thing, AgentBase):
        reader.reach(thing)
        own = []
    elif isinstance(thing, MCPServer):
        own = [AgentSketch("", (), (_server(thing, {}),))]
    else:
        lone = reader.handoff(thing) if isinstance(thing, Handoff) else reader.tool(thing, {})
        own = [AgentSketch("", (lone, *_unlisted(thing)))]
    return [*own, *map(reader.agent, reader.reached)]  # the list grows as it is read


class _OpenAISketcher:
    def __init__(self) -> None:
        self.reached: list[AgentBase[Any]] = []

    def reach(self, agent: AgentBase[Any] | None) -> str:
        if agent is None:
            return ""
        if all(agent is not each for each in self.reached):
            self.reached.append(agent)
        return parts.name_of_agent(agent)

    def agent(self, agent: AgentBase[Any]) -> AgentSketch:
        tools = [
            *(self.tool(each, agent.mcp_config) for each in agent.tools),
            *map(self.handoff, getattr(agent, "handoffs", ())),
            *_unlisted(agent),
        ]
        if parts.picks_its_tools(agent):
            tools.append(opaque("run_time_tools", "it stands for the tools that the agent picks as it runs"))
        servers = tuple(_server(each, agent.mcp_config) for each in agent.mcp_servers)
        return AgentSketch(parts.name_of_agent(agent), tuple(tools), servers)

    def tool(self, given: object, config: Mapping[str, Any]) -> ToolSketch:
        tool: FunctionTool = parts.without_hooks(given)
        name = parts.name_of_tool(tool)
        if why := parts.why_unseen(tool):
            return opaque(name, why)
        if parts.agents_used_by(tool):
            return opaque(name, "its code refers to an agent, whose calls cannot be seen")
        flags = [tool.needs_approval, config.get("tool_needs_approval", False) if internals.server_of(tool) else False]
        asks = any(each is True for each in flags)
        unread = "" if asks or all(each is False for each in flags) else _DECIDES
        definition = defined(name, tool.description, tool.params_json_schema)
        return ToolSketch(definition, asks, unread, self.reach(internals.target_of(tool)))

    def handoff(self, given: Any) -> ToolSketch:
        return replace(self._handing_over(given), is_handoff=True)

    def _handing_over(self, given: Any) -> ToolSketch:
        found = handoff(given) if isinstance(given, AgentBase) else parts.without_hooks(given)  # type: ignore[call-overload]
        if not isinstance(found, Handoff):
            return opaque(parts.name_of_tool(found), f"it is a {type(found).__name__} among the handoffs")
        if not (target := self.reach(internals.target_of(found))):
            return opaque(found.tool_name, "it hands over to an agent that only its code knows")
        if internals.callback_of(found) is not None:
            return opaque(found.tool_name, f"it runs a function as it hands over to {target}")
        return ToolSketch(defined(found.tool_name, found.tool_description, found.input_json_schema), reaches=target)


def _unlisted(holder: object) -> list[ToolSketch]:
    return [opaque(name, why) for name, why in parts.unlisted_tools(holder).items()]


def _server(server: MCPServer, config: Mapping[str, Any]) -> ServerSketch:
    name = internals.name_of_server(server)
    own, shared = internals.approvals_of(server), config.get("tool_needs_approval")
    spelled = re.sub(r"[^A-Za-z0-9_-]", "_", name).strip("_-") or "server"
    prefix = f"mcp_{spelled}__" if config.get("include_server_in_tool_names") else ""
    if own is True or shared is True:
        return ServerSketch(name, True, prefix)
    asks = frozenset(tool for tool, flag in own.items() if flag is True) if isinstance(own, dict) else False
    return ServerSketch(name, asks, prefix, "" if isinstance(own, bool | dict) and not shared else _DECIDES)
