"""Find the tools in a list, a request or a `tools/list` result, in any format."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from policyfuzz.adapters.definitions import Tool, ToolList
from policyfuzz.adapters.formats.credentials import redact
from policyfuzz.adapters.formats.entries import Entry, is_definition, read_entry, read_function
from policyfuzz.adapters.formats.sources import load, members, text_of
from policyfuzz.errors import Diagnostic, Location, ProjectError

_EXPECTED = "give a tools/list result, a provider's request, or a list of tool definitions"


def read_tools(source: object, server: str | None = None) -> ToolList:
    """Read tool definitions from a path or from data, in the format of MCP or of a model provider.

    An entry that cannot be checked is kept, with a `problem` and a warning. `server` defaults to the file's stem.
    """
    data, where = load(source)
    from_file = isinstance(source, str | os.PathLike) and where.file != "<data>"
    holder = _holder(data, where)
    entries = _entries(holder, where)
    tools, messages = _named(entries)
    kind = holder.get("resultType", "complete")
    if kind not in ("complete", "input_required"):
        raise ProjectError(Diagnostic("the resultType is neither 'complete' nor 'input_required'", where))
    complete = "nextCursor" not in holder and kind == "complete"
    if not complete:
        messages.append(
            f"the list is incomplete: {'it has a nextCursor' if kind == 'complete' else 'input is required'}"
        )
    if not tools:
        messages.append("the list holds no tools")
    ttl = holder.get("ttlMs")
    formats = Counter(entry.format for entry in entries if entry.format)
    return ToolList(
        server=server or (Path(where.file).stem if from_file else "tools"),
        format=formats.most_common(1)[0][0] if formats else "unknown",
        tools=tuple(tools),
        complete=complete,
        warnings=tuple(Diagnostic(redact(message), where, severity="warning") for message in messages),
        ttl_ms=max(ttl, 0) if type(ttl) is int else 0,
        cache_scope="public" if holder.get("cacheScope") == "public" else "private",
    )


def _holder(data: Any, where: Location) -> dict[str, Any]:
    """The mapping that has the key `tools` or `functions`."""
    if isinstance(data, list):
        named = (members(each) for each in data)
        if not data or any(map(is_definition, data)) or any("name" in each or "type" in each for each in named):
            return {"tools": data}
    elif is_definition(data) and not _wraps_tools(members(data)):
        return {"tools": [data]}
    outer = members(data)
    for holder in (outer, *(members(outer.get(key)) for key in ("result", "config", "body"))):
        if "tools" in holder or "functions" in holder:
            return holder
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


def _entries(holder: dict[str, Any], where: Location) -> list[Entry]:
    for key in ("tools", "functions"):
        if not isinstance(holder.get(key, []), list):
            raise ProjectError(Diagnostic(f"{key!r} must be a list", where, _EXPECTED))
    listed = list(holder.get("tools", ()))
    # A request can grant capabilities outside its list of tools.
    servers = holder.get("mcpServers")
    covered = [members(each).get("mcpServerName") for each in listed]
    for each in servers if isinstance(servers, list) else ():
        if (name := text_of(members(each).get("name"))) not in covered:
            listed.append({"type": "mcp_toolset", "mcp_server_name": name})
    if "webSearchOptions" in holder:
        listed.append({"type": "web_search"})
    entries = [entry for each in listed for entry in read_entry(each)]
    return entries + [read_function(each, "openai") for each in holder.get("functions", ())]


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
