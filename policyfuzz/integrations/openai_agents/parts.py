"""What reading and guarding must agree on: the names of an agent's parts, and which of them hide their calls."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agents import Agent, AgentBase, FunctionTool, Handoff, HostedMCPTool, Runner

from policyfuzz.integrations.hidden_agents import agents_in
from policyfuzz.integrations.openai_agents import internals


@dataclass(eq=False)
class Hook:
    """Stands in a tool or a handoff for the value `own`, which its user gave."""

    own: Any


class Guarded:
    """Marks the class of a guarded agent."""


def without_hooks(part: Any) -> Any:
    """A tool or a handoff as it is without the guard."""
    hooked = {name: value.own for name, value in getattr(part, "__dict__", {}).items() if isinstance(value, Hook)}
    if not hooked:
        return part
    bare = copy.copy(part)
    vars(bare).update(hooked)
    return bare


def name_of_agent(agent: AgentBase[Any]) -> str:
    return agent.name or "agent"


def name_of_tool(tool: object) -> str:
    if isinstance(tool, HostedMCPTool):  # all of these have the same name
        return re.sub(r"\W+", "_", f"{tool.name}_{tool.tool_config.get('server_label', '')}")
    return tool.qualified_name if isinstance(tool, FunctionTool) else str(getattr(tool, "name", type(tool).__name__))


def why_unseen(tool: object) -> str:
    """Why the guard would not see all that this tool does, or nothing."""
    if isinstance(tool, Handoff):  # its code may well name an agent, but has no need to run one
        return "its code runs an agent" if agents_in(internals.callback_of(tool), Runner) else ""
    if not isinstance(tool, FunctionTool):
        return f"it is a {type(tool).__name__}, not a function tool"
    if internals.is_codex(tool):
        return "it runs Codex, which has tools of its own"
    if internals.target_of(tool) is None and _refers_to_an_agent(internals.implementation_of(tool)):
        return "its code refers to an agent, whose calls cannot be seen"
    return ""


def _refers_to_an_agent(function: object) -> bool:
    method = getattr(function, "__call__", None)  # noqa: B004 - the code of a callable object
    return any(agents_in(each, (AgentBase, Runner)) for each in (function, method))


def unlisted_tools(agent: AgentBase[Any]) -> Iterator[tuple[str, str]]:
    """A name and a reason for each setting through which the provider can give the model tools."""
    if not isinstance(agent, Agent):
        return
    if agent.prompt is not None:
        yield "prompt", "a stored prompt can bring hosted tools"
    for name in ("extra_body", "extra_args"):
        extra = getattr(agent.model_settings, name)
        if isinstance(extra, dict) and extra.keys() & {"tools", "web_search_options"}:
            yield name, "these model settings bring hosted tools"


def picks_its_tools(agent: AgentBase[Any]) -> bool:
    """Whether code other than the SDK's usual says which tools it has."""
    owners = [agent, *(each for each in type(agent).__mro__ if each is not AgentBase and not issubclass(each, Guarded))]
    return any(vars(each).keys() & {"get_all_tools", "get_mcp_tools"} for each in owners)
