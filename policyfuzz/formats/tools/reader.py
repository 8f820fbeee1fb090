"""Read tool definitions from a list, a request, a `tools/list` result or Python objects, in any format.

A tool that was skipped would be missing from the model, and so from every proof. Each entry therefore gives at least
one tool, however broken it is, and the whole of a request is searched for tools that it grants outside its main list.
Of a Python object only the signature is read; none is called.
"""

from __future__ import annotations

import inspect
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.formats.tools.credentials import REDACTED, redact
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.formats.tools.parameters import parameters
from policyfuzz.formats.tools.providers import header_problems, strict_problems
from policyfuzz.formats.tools.schemas import SchemaError, plain_schema, types_of, unread_keys
from policyfuzz.formats.tools.sources import camel, load, members, parse_json, text_of
from policyfuzz.formats.tools.validation import pattern_problems

_EXPECTED = "give a tools/list result, a provider's request, or a list of tool definitions"

# These name a tool that is defined elsewhere, or hold the data of a call or of an answer.
_NO_GRANTS = {"toolChoice", "toolCalls", "functionCall", "functionResponse", "toolUse", "toolResult", "arguments"}
_CALL_BLOCKS = ("tool_use", "tool_result", "function_call", "function_call_output")
_SWITCHES = {"webSearchOptions": "web_search", "searchParameters": "web_search", "dataSources": "data_sources"}
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_INPUT_KEYS = ("inputSchema", "parametersJsonSchema", "parameters")
_OUTPUT_KEYS = ("outputSchema", "responseJsonSchema", "response")
_GEMINI_BUILT_INS = {"googleSearch", "googleSearchRetrieval", "googleMaps", "codeExecution", "urlContext", "retrieval"}
# Keys of a definition that are known to hold no arguments.
_OTHER_KEYS = {"name", "description", "title", "annotations", "icons", "execution", "_meta", "metadata", "tags"}
# Items of OpenAI's Responses API that bring tools into a conversation.
_CARRIERS = ("additional_tools", "tool_search_output", "mcp_list_tools")
UNLISTED = "it stands for a set of tools that are not listed here"
_BUILT_IN = "it is a vendor's built-in tool, which has no schema"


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


_NO_GRANTS |= {"structuredContent", "responseFormat", "responseSchema", "responseJsonSchema", "format", "schema"}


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


_GEMINI_BUILT_INS |= {
    "fileSearch",
    "computerUse",
    "mcpServers",
    "enterpriseWebSearch",
    "parallelAiSearch",
    "exaAiSearch",
}
_OTHER_KEYS |= {"cacheControl", "allowedCallers", "inputExamples", "function", "tools"}


@dataclass(frozen=True)
class ToolEntry:
    """One entry of a tool list, as it was read.

    `format` is empty where the entry does not show it. A tool with no name gets one from its position.
    """

    tool: Tool
    format: str = ""
    notes: tuple[str, ...] = ()


def is_gemini_tool(raw: object) -> bool:
    keys = members(raw).keys()
    return "functionDeclarations" in keys or bool(keys & _GEMINI_BUILT_INS and not keys & {"name", "type"})


def has_schema(raw: object) -> bool:
    entry = members(raw)
    return "name" in entry and bool(entry.keys() & _INPUT_KEYS)


def is_definition(raw: object) -> bool:
    entry = members(raw)
    is_bedrock = bool(entry.keys() & {"toolSpec", "systemTool"})
    return has_schema(raw) or is_gemini_tool(raw) or is_bedrock or entry.get("type") in ("function", "namespace")


def read_entry(raw: Any, namespace: str = "") -> Iterator[ToolEntry]:
    entry = members(raw)
    kind, name = text_of(entry.get("type")), text_of(entry.get("name"))
    inner = entry["tools"] if isinstance(entry.get("tools"), list) else []
    if kind == "namespace" and inner:
        for each in inner:
            for found in read_entry(each, f"{namespace}.{name}" if namespace else name):
                yield replace(found, format="openai-responses")
        return
    if not (kind in _CARRIERS and inner):
        yield from _read_single(raw, namespace)  # an unknown wrapper may grant more than it lists
    for each in inner:
        yield from read_entry(each, namespace)


def _read_single(raw: Any, namespace: str) -> Iterator[ToolEntry]:
    entry = members(raw)
    kind = text_of(entry.get("type"))
    if is_gemini_tool(raw):
        yield from _gemini(entry)
    elif entry.keys() & {"toolSpec", "systemTool"} or entry.keys() == {"cachePoint"}:
        yield from _bedrock(entry)
    elif "function" in entry:
        yield _nested_function(entry, namespace)
    elif members(entry.get("inputSchema")).keys() == {"json"}:
        yield read_function(raw, "bedrock", namespace)
    elif "inputSchema" in entry:
        from_mcp = "inputSchema" in raw or "annotations" in raw or "output_schema" in raw
        yield read_function(raw, "mcp" if from_mcp else "anthropic", namespace)
    elif kind == "function":
        yield read_function(raw, "openai-responses", namespace)
    elif kind:
        yield _built_in(entry, kind, namespace)
    elif "parametersJsonSchema" in entry or text_of(members(entry.get("parameters")).get("type")).isupper():
        yield read_function(raw, "gemini", namespace)
    else:
        yield read_function(raw, "openai" if "parameters" in entry else "", namespace)


def _gemini(entry: dict[str, Any]) -> Iterator[ToolEntry]:
    for key, value in entry.items():
        if key == "functionDeclarations":
            yield from (read_function(each, "gemini") for each in (value if isinstance(value, list) else [value]))
        else:
            yield ToolEntry(Tool(key, problem=_BUILT_IN), "gemini")


def _bedrock(entry: dict[str, Any]) -> Iterator[ToolEntry]:
    for key, value in entry.items():
        if key == "toolSpec":
            yield read_function(value, "bedrock")
        elif key != "cachePoint":  # which marks a place in the list, and is no tool
            yield ToolEntry(Tool(text_of(members(value).get("name")) or key, problem=_BUILT_IN), "bedrock")


def _nested_function(entry: dict[str, Any], namespace: str) -> ToolEntry:
    found = read_function(entry["function"], "openai", namespace)
    misplaced = [key for key, value in entry.items() if key in _INPUT_KEYS or _may_be_schema(key, value)]
    if misplaced and not found.tool.parameters and not found.tool.problem:
        problem = redact(f"its arguments may be under {misplaced[0]!r}, which is outside 'function'")
        return replace(found, tool=replace(found.tool, input_schema=None, problem=problem))
    return found


def _may_be_schema(key: str, value: object) -> bool:
    if key in _OTHER_KEYS or key in _INPUT_KEYS or key in _OUTPUT_KEYS:
        return False
    return bool(value) and (isinstance(value, dict | list) or text_of(value).lstrip().startswith("{"))


def _unread_arguments(raw: dict[str, Any], schema: dict[str, Any] | None) -> list[str]:
    """Keys that may hold the arguments of a tool that seems to have none."""
    unknown = [key for key, value in raw.items() if _may_be_schema(camel(key), value)]
    if schema is None:
        return unknown
    # Servers add keys of their own, so beside a real schema only another schema counts.
    return unread_keys(schema) + [key for key in unknown if "properties" in members(raw[key])]


def _built_in(entry: dict[str, Any], kind: str, namespace: str) -> ToolEntry:
    """Only names are taken: the other keys may hold credentials."""
    entry = members(entry.get("custom")) or entry
    label = text_of(entry.get("serverLabel") or entry.get("mcpServerName"))
    name = text_of(entry.get("name")) or redact(f"{kind}_{label}" if label else kind)
    problem = _BUILT_IN
    if kind == "custom":
        problem = "it takes free text, and has no schema"
    elif kind in ("mcp", "mcp_toolset", "namespace"):
        problem = UNLISTED
    tool = Tool(name, redact(text_of(entry.get("description"))), namespace=namespace, problem=problem)
    return ToolEntry(tool, "anthropic" if kind[-8:].isdigit() or kind == "mcp_toolset" else "")


def read_function(raw: object, format: str, namespace: str = "") -> ToolEntry:
    """All formats agree on a name, a description and a schema, and differ in the keys around them."""
    if not isinstance(raw, dict):
        return ToolEntry(Tool("", namespace=namespace, problem="the entry is not a JSON object"))
    entry = members(raw)
    annotations = members(entry.get("annotations"))
    tool = Tool(
        name=text_of(entry.get("name")),
        description=redact(text_of(entry.get("description"))),
        hints={hint: annotations[hint] for hint in _HINTS if isinstance(annotations.get(hint), bool)},
        namespace=namespace,
        strict=entry.get("strict") is True,
    )
    notes = [
        f"{hint} is ignored: it is not true or false" for hint in _HINTS if hint in annotations.keys() - tool.hints
    ]
    if REDACTED in tool.name:
        return ToolEntry(replace(tool, problem="its name holds a credential, so its real name is not kept"), format)
    if not format:
        spelled = any(camel(key) == "inputSchema" for key in raw)
        return ToolEntry(replace(tool, problem="it has no input schema"), "mcp" if spelled else "")
    try:
        schema = _schema(raw, _INPUT_KEYS, format)
        if not (schema and schema.get("properties")) and (unread := _unread_arguments(raw, schema)):
            problem = f"its arguments may be under {unread[0][:80]!r}, which is not read"
            return ToolEntry(replace(tool, problem=redact(problem)), format)
        if schema is None:
            schema = {"type": "object", "properties": {}}
        if "object" not in (types_of(schema) or ["object"]):
            raise SchemaError("its root is not of type object")
        tool = replace(tool, input_schema=schema, parameters=parameters(schema))
    except SchemaError as error:
        return ToolEntry(replace(tool, problem=redact(f"its input schema is broken: {error}")), format)
    try:
        tool = replace(tool, output_schema=_schema(raw, _OUTPUT_KEYS, format))
    except SchemaError as error:
        tool = replace(tool, problem=redact(f"its output schema is broken: {error}"))
    if tool.strict and format != "bedrock" and (problems := strict_problems(schema, format)):
        notes.append(f"strict mode refuses its schema: {'; '.join(problems[:5])}")
    notes += pattern_problems(schema) or pattern_problems(tool.output_schema or {})
    return ToolEntry(tool, format, (*notes, *header_problems(schema)))


def _schema(raw: dict[str, Any], keys: tuple[str, ...], format: str) -> dict[str, Any] | None:
    given = {key: value for key, value in raw.items() if camel(key) in keys and value is not None}
    if not given:
        return None
    key, schema = next(iter(given.items()))
    if any(camel(other) != camel(key) or value != schema for other, value in given.items()):
        raise SchemaError(f"both {' and '.join(given)} are given")
    if format == "bedrock" and members(schema).keys() == {"json"}:
        schema = schema["json"]
        try:
            schema = parse_json(schema) if isinstance(schema, str) else schema
        except ProjectError:
            raise SchemaError("it is not JSON") from None
    return plain_schema(schema, openapi=format == "gemini" and camel(key) == keys[-1])
