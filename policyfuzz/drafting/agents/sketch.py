"""What could be read of one agent."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from policyfuzz.formats.tools import read_tools
from policyfuzz.formats.tools.definitions import Tool

NEW_RUN = "(new run)"  # the action that stands for the user's next message. No provider allows a tool this name.


@dataclass(frozen=True)
class ToolSketch:
    """`asks` only if the framework asks before every call. `unread` says what could not be read about the tool.

    `reaches` names the agent that the tool hands over to or calls, if that agent is sketched too. A framework
    cannot pause for a person at a tool that `is_handoff`.
    """

    definition: Tool
    asks: bool = False
    unread: str = ""
    reaches: str = ""
    is_handoff: bool = False


@dataclass(frozen=True)
class ServerSketch:
    """A server whose tools only a connection would show. `asks` covers all of them, or names some."""

    name: str
    asks: bool | Collection[str] = False
    prefix: str = ""  # what the agent puts before each tool's name
    unread: str = ""


@dataclass(frozen=True)
class CallLimit:
    """The most calls of a tool, or of all tools. One that is `per_run` starts again with each message of the user."""

    limit: int
    tool: str | None = None
    per_run: bool = False


@dataclass(frozen=True)
class AgentSketch:
    name: str
    tools: tuple[ToolSketch, ...]
    servers: tuple[ServerSketch, ...] = ()
    limits: tuple[CallLimit, ...] = ()


def defined(name: str, description: str | None, schema: object) -> Tool:
    """A function tool's definition, from the JSON Schema of its arguments."""
    return read_tools([{"name": name, "description": description or "", "parameters": schema}]).tools[0]


def opaque(name: str, why: str) -> ToolSketch:
    """A tool, or a stand-in for unseen ones, that is assumed to do anything. `why` reads like "it is hosted"."""
    return ToolSketch(Tool(name, problem=why))
