"""What reading and guarding must agree on: the names of an agent's parts, and which of them hide their calls."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from agents import (
    Agent,
    AgentBase,
    FunctionTool,
    Handoff,
    HostedMCPTool,
    ModelSettings,
    RunConfig,
    Runner,
    function_tool,
)

from policyfuzz.integrations.hidden_agents import agents_in
from policyfuzz.integrations.openai_agents import internals

_KEYS_WITH_TOOLS = {"tools", "web_search_options", "mcp_servers", "prompt"}
_SDK_INVOKER = type(function_tool(lambda: None, name_override="any").on_invoke_tool)


@dataclass(eq=False)
class Hook:
    """Stands in a tool or a handoff for the value `own`, which its user gave."""

    own: Any


class Guarded:
    """What the other modules need of a guarded agent."""

    runs: ClassVar[Any]

    def require_no_unlisted_tools(self, holder: object) -> None:
        for name, why in unlisted_tools(holder).items():
            self.runs.attachment.escapes(name, f"is out of the guard's sight, since {why}", "use function tools")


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
    """Why the guard cannot be put on all that this tool does, or nothing."""
    if not isinstance(tool, FunctionTool):
        return f"it is a {type(tool).__name__}, not a function tool"
    return "it runs Codex, which has tools of its own" if internals.is_codex(tool) else ""


def agents_used_by(part: FunctionTool | Handoff[Any, Any], given: Iterable[object] = ()) -> list[Any]:
    """The agents that the user's code in it refers to, with `Runner` or a class of agents if it refers to that."""
    if isinstance(part, Handoff):  # its code may well name an agent, but has no need to run one
        code = internals.callback_of(part)
        return agents_in(code, (AgentBase, Runner), given) if agents_in(code, Runner, given) else []
    if internals.target_of(part) or internals.server_of(part):
        return []
    return agents_in(internals.function_of(part) or internals.implementation_of(part), (AgentBase, Runner), given)


def wraps_another(tool: FunctionTool) -> bool:
    """Whether the user's own `on_invoke_tool` calls one of the SDK's, which converts arguments and hides errors."""
    if not internals.is_made_by_hand(tool):
        return False
    itself = getattr(tool.on_invoke_tool, "__self__", None)  # a subclass of FunctionTool may give its own method
    found = agents_in(tool.on_invoke_tool, (FunctionTool, _SDK_INVOKER))
    return any(each is not itself and not isinstance(each, type) for each in found)


def unlisted_tools(holder: object) -> dict[str, str]:
    """A name and a reason for each setting through which the provider can give the model tools.

    The holder is an agent, a `RunConfig`, or what `as_tool` made, which may have a `RunConfig` of its own.
    """
    if isinstance(holder, FunctionTool):
        return unlisted_tools(internals.setting_of(without_hooks(holder), RunConfig))
    found = {}
    if isinstance(holder, Agent) and holder.prompt is not None:
        found["prompt"] = "a stored prompt can bring hosted tools"
    settings: ModelSettings | None = field_of(holder, "model_settings")
    for name in ("extra_body", "extra_args"):
        if _brings_tools(field_of(settings, name)):
            found[name] = "these model settings bring hosted tools"
    for tool in holder.tools if isinstance(holder, AgentBase) else ():
        found |= unlisted_tools(tool)
    return found


def _brings_tools(extra: object) -> bool:
    return isinstance(extra, Mapping) and (
        bool(extra.keys() & _KEYS_WITH_TOOLS) or _brings_tools(extra.get("extra_body"))
    )


def field_of(holder: object, name: str) -> Any:
    """The SDK takes a mapping in place of most of its objects."""
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def picks_its_tools(agent: AgentBase[Any]) -> bool:
    """Whether code other than the SDK's usual says which tools it has."""
    owners = [agent, *(each for each in type(agent).__mro__ if each is not AgentBase and not issubclass(each, Guarded))]
    return any(vars(each).keys() & {"get_all_tools", "get_mcp_tools"} for each in owners)
