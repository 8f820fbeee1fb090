"""Find the tools in a list, a request or a `tools/list` result, in any format."""

from __future__ import annotations

import inspect
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.formats.tools.entries import UNLISTED, ToolEntry, has_schema, is_definition, read_entry, read_function
from policyfuzz.formats.tools.sources import load, members, text_of

_EXPECTED = "give a tools/list result, a provider's request, or a list of tool definitions"


def read_tools(source: object, server: str | None = None) -> ToolList:
    """Read tool definitions from a path or from data, in the format of MCP or of a model provider.

    An entry that cannot be checked is kept, with a `problem` and a warning. `server` defaults to the file's stem.
    """
    data, where = load(source, definition_of)
    from_file = isinstance(source, str | os.PathLike) and where.file != "<data>"
    holder = _holder(data, where)
    entries = _entries(data, holder, where)
    tools, messages = _named(entries)
    kind = holder.get("resultType", "complete")
    if kind not in ("complete", "input_required"):
        raise ProjectError(Diagnostic("the resultType is neither 'complete' nor 'input_required'", where))
    gap = "input is required" if kind == "input_required" else _sign_of_more(holder) or _sign_of_more(members(data))
    if gap:
        messages.append(f"the list is incomplete: {gap}")
    if not tools:
        messages.append("the list holds no tools")
    ttl = holder.get("ttlMs")
    formats = Counter(entry.format for entry in entries if entry.format)
    return ToolList(
        server=server or (Path(where.file).stem if from_file else "tools"),
        format=formats.most_common(1)[0][0] if formats else "unknown",
        tools=tuple(tools),
        complete=not gap,
        warnings=tuple(Diagnostic(redact(message), where, severity="warning") for message in messages),
        ttl_ms=max(ttl, 0) if type(ttl) is int else 0,
        cache_scope="public" if holder.get("cacheScope") == "public" else "private",
    )


def _sign_of_more(page: dict[str, Any]) -> str:
    if "nextCursor" in page:  # in MCP even an empty one counts
        return "it has a nextCursor"
    return next((f"it has a {key}" for key in ("nextToken", "nextPageToken", "hasMore") if page.get(key)), "")


def _holder(data: Any, where: Location) -> dict[str, Any]:
    """The mapping that has the key `tools` or `functions`. It is empty for a request whose tools are all elsewhere."""
    if isinstance(data, list):
        named = (members(each) for each in data)
        if not data or any(map(is_definition, data)) or any("name" in each or "type" in each for each in named):
            return {"tools": data}
    elif is_definition(data) and not _wraps_tools(members(data)):
        return {"tools": [data]}
    outer = members(data)
    for holder in (outer, *(members(outer.get(key)) for key in ("result", "config", "body", "toolConfig"))):
        if "tools" in holder or "functions" in holder:
            return holder
    is_request = outer.keys() & {"input", "messages", "contents"}
    if is_request and any(granted_elsewhere(data, {})):
        return {}
    if "error" in outer:
        raise ProjectError(Diagnostic("this is an error response, not a tool list", where, _EXPECTED))
    if "mcpServers" in outer:
        raise ProjectError(
            Diagnostic("this says how to start servers, but does not list their tools", where, _EXPECTED)
        )
    raise ProjectError(Diagnostic("this is not a tool list", where, _EXPECTED))


def _wraps_tools(outer: dict[str, Any]) -> bool:
    """`mcpServers` is a Gemini built-in, but also a key of requests and of a client's settings."""
    has_list = "tools" in outer and outer.get("type") != "namespace"
    return has_list or ("mcpServers" in outer and "functionDeclarations" not in outer)


def _entries(data: Any, holder: dict[str, Any], where: Location) -> list[ToolEntry]:
    for key in ("tools", "functions"):
        if not isinstance(holder.get(key, []), list):
            raise ProjectError(Diagnostic(f"{key!r} must be a list", where, _EXPECTED))
    listed = holder.get("tools", [])
    entries = [entry for each in listed for entry in read_entry(each)]
    entries += [read_function(each, "openai") for each in holder.get("functions", ())]
    if any(each is data for each in listed):  # a lone definition, with no request around it
        return entries
    known = {repr(entry.tool) for entry in entries}
    for entry in granted_elsewhere(data, holder):
        if repr(entry.tool) not in known:  # a conversation may repeat a definition
            known.add(repr(entry.tool))
            entries.append(entry)
    return entries


def _named(entries: list[ToolEntry]) -> tuple[list[Tool], list[str]]:
    tools, messages = [], []
    for position, entry in enumerate(entries, 1):
        tool = entry.tool
        if not tool.name.strip():
            problem = f"it has no name, and {tool.problem}" if tool.problem else "it has no name"
            tool = replace(tool, name=f"unnamed_{position}", problem=problem)
        tools.append(tool)
        messages += [f"{tool.name}: {note}" for note in (tool.problem, *entry.notes) if note]
    counts = Counter((tool.namespace, tool.name) for tool in tools)
    messages += [
        f"{name}: {count} tools have this name; all are kept" for (_, name), count in counts.items() if count > 1
    ]
    return tools, messages


# Find the tools that a request grants outside its main list. The whole request is searched, whatever its shape.

# These name a tool that is defined elsewhere, or hold the data of a call or of an answer.
_NO_GRANTS = {"toolChoice", "toolCalls", "functionCall", "functionResponse", "toolUse", "toolResult", "arguments"}
_NO_GRANTS |= {"structuredContent", "responseFormat", "responseSchema", "responseJsonSchema", "format", "schema"}
_CALL_BLOCKS = ("tool_use", "tool_result", "function_call", "function_call_output")
_SWITCHES = {"webSearchOptions": "web_search", "searchParameters": "web_search", "dataSources": "data_sources"}


def granted_elsewhere(data: Any, main: dict[str, Any]) -> Iterator[ToolEntry]:
    """The tools anywhere in `data`, but for those in the `tools` and `functions` of the mapping `main`."""
    already_read = [main.get("tools"), main.get("functions")]

    def search(value: Any) -> Iterator[ToolEntry]:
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


def _without_definitions(fields: dict[str, Any]) -> Iterator[ToolEntry]:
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
        yield ToolEntry(Tool("cached_content", problem=UNLISTED))
    if "id" in members(fields.get("prompt")):
        yield ToolEntry(Tool("stored_prompt", problem=UNLISTED))
    conversation = fields.get("conversation")
    if fields.get("previousResponseId") or text_of(members(conversation).get("id", conversation)).startswith("conv_"):
        yield ToolEntry(Tool("earlier_responses", problem=UNLISTED))  # A tool that one of them added is still there.


# Tools that are given as Python objects. Only their signatures are read; none is called.


def definition_of(value: Any) -> dict[str, Any] | None:
    """The definition of a LangChain tool, or of a function or class that an SDK takes as a tool. Otherwise None."""
    is_langchain_tool = hasattr(type(value), "tool_call_schema")
    if is_langchain_tool:
        definition = {"name": value.name, "description": value.description}
    elif callable(value) and hasattr(value, "__name__"):
        definition = {"name": value.__name__, "description": inspect.cleandoc(value.__doc__ or "")}
    elif type(value).__name__ in ("Agent", "CompiledStateGraph", "FunctionTool"):
        raise UsageError(f"a framework's {type(value).__name__} is read by import_agent")
    else:
        return None
    try:
        schema = _langchain_schema(value) if is_langchain_tool else TypeAdapter(value).json_schema()
    except Exception:  # annotations can raise anything; the tool is then reported as having no schema
        return definition
    return definition | {"parameters": schema}


def _langchain_schema(tool: Any) -> Any:
    """`tool_call_schema` leaves out the arguments that LangChain injects, which the model cannot set."""
    schema = tool.tool_call_schema
    if isinstance(schema, dict):
        return schema
    if tool.args_schema is None and "tool_input" in tool.args:  # `Tool` takes one text, and has no schema of its own
        return {"type": "object", "properties": tool.args}
    return schema.model_json_schema()
