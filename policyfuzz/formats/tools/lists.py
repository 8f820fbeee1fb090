"""Find the tools in a list, a request or a `tools/list` result, in any format."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.formats.tools.entries import Entry, is_definition, read_entry, read_function
from policyfuzz.formats.tools.grants import granted_elsewhere
from policyfuzz.formats.tools.objects import definition_of
from policyfuzz.formats.tools.sources import load, members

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


def _entries(data: Any, holder: dict[str, Any], where: Location) -> list[Entry]:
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


def _named(entries: list[Entry]) -> tuple[list[Tool], list[str]]:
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
