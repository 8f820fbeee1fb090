"""Find the tools that a request grants outside its main list. The whole request is searched, whatever its shape."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.entries import UNLISTED, Entry, has_schema, read_entry, read_function
from policyfuzz.formats.tools.sources import members, text_of

# These name a tool that is defined elsewhere, or hold the data of a call or of an answer.
_NO_GRANTS = {"toolChoice", "toolCalls", "functionCall", "functionResponse", "toolUse", "toolResult", "arguments"}
_NO_GRANTS |= {"structuredContent", "responseFormat", "responseSchema", "responseJsonSchema", "format", "schema"}
_CALL_BLOCKS = ("tool_use", "tool_result", "function_call", "function_call_output")
_SWITCHES = {"webSearchOptions": "web_search", "searchParameters": "web_search", "dataSources": "data_sources"}


def granted_elsewhere(data: Any, main: dict[str, Any]) -> Iterator[Entry]:
    """The tools anywhere in `data`, but for those in the `tools` and `functions` of the mapping `main`."""
    already_read = [main.get("tools"), main.get("functions")]

    def search(value: Any) -> Iterator[Entry]:
        if isinstance(value, list) and not any(value is each for each in already_read):
            for item in value:
                yield from read_entry(item) if _is_tool(item) else search(item)
        fields = members(value)
        if text_of(fields.get("type")).endswith(_CALL_BLOCKS):
            return
        if fields.get("type") == "tool_definition":  # Anthropic's way to add a tool during a conversation
            yield from read_entry(fields.get("definition"))
            return
        yield from _without_definitions(fields)
        for key, item in fields.items():
            if key in _NO_GRANTS or key == "mcpServers" or any(item is each for each in already_read):
                continue
            if key == "tools" and isinstance(item, list):
                yield from (entry for each in item for entry in read_entry(each))
            elif key in ("functions", "functionDeclarations") and isinstance(item, list):
                yield from (read_function(each, "openai" if key == "functions" else "gemini") for each in item)
            elif key == "tools" and isinstance(item, dict) and all(isinstance(each, dict) for each in item.values()):
                yield from (entry for name, each in item.items() for entry in read_entry({"name": name} | each))
            else:
                yield from read_entry(item) if _is_tool(item) else search(item)

    return search(data)


def _is_tool(value: object) -> bool:
    """Stricter than in a list of tools: a call or a choice of tool has a name too."""
    fields = members(value)
    is_function = fields.get("type") == "function" and "arguments" not in members(fields.get("function"))
    return has_schema(value) or is_function or "toolSpec" in fields


def _without_definitions(fields: dict[str, Any]) -> Iterator[Entry]:
    """Capabilities that a request switches on, and tools that it only refers to."""
    servers = fields.get("mcpServers")
    names = [text_of(members(each).get("name")) for each in servers] if isinstance(servers, list) else []
    if isinstance(servers, dict):
        names = list(servers)
    listed = fields["tools"] if isinstance(fields.get("tools"), list) else []
    covered = [members(each).get("mcpServerName") for each in listed]
    for name in names:
        if name not in covered:
            yield from read_entry({"type": "mcp_toolset", "mcp_server_name": name})
    for key, kind in _SWITCHES.items():
        if key in fields:
            yield from read_entry({"type": kind})
    if "cachedContent" in fields:
        yield Entry(Tool("cached_content", problem=UNLISTED))
    if "id" in members(fields.get("prompt")):
        yield Entry(Tool("stored_prompt", problem=UNLISTED))
    conversation = fields.get("conversation")
    if fields.get("previousResponseId") or text_of(members(conversation).get("id", conversation)).startswith("conv_"):
        yield Entry(Tool("earlier_responses", problem=UNLISTED))  # A tool that one of them added is still there.
