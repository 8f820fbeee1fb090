"""Read the entries of a tool list. Every entry gives at least one tool, however broken it is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.credentials import REDACTED, redact
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.parameters import parameters
from policyfuzz.formats.tools.patterns import pattern_problems
from policyfuzz.formats.tools.providers import header_problems, strict_problems
from policyfuzz.formats.tools.schemas import SchemaError, plain_schema, types_of, unread_keys
from policyfuzz.formats.tools.sources import camel, members, parse_json, text_of

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_INPUT_KEYS = ("inputSchema", "parametersJsonSchema", "parameters")
_OUTPUT_KEYS = ("outputSchema", "responseJsonSchema", "response")
_GEMINI_BUILT_INS = {"googleSearch", "googleSearchRetrieval", "googleMaps", "codeExecution", "urlContext", "retrieval"}
_GEMINI_BUILT_INS |= {
    "fileSearch",
    "computerUse",
    "mcpServers",
    "enterpriseWebSearch",
    "parallelAiSearch",
    "exaAiSearch",
}
# Keys of a definition that are known to hold no arguments.
_OTHER_KEYS = {"name", "description", "title", "annotations", "icons", "execution", "_meta", "metadata", "tags"}
_OTHER_KEYS |= {"cacheControl", "allowedCallers", "inputExamples", "function", "tools"}
# Items of OpenAI's Responses API that bring tools into a conversation.
_CARRIERS = ("additional_tools", "tool_search_output", "mcp_list_tools")
UNLISTED = "it stands for a set of tools that are not listed here"
_BUILT_IN = "it is a vendor's built-in tool, which has no schema"


@dataclass(frozen=True)
class ToolEntry:
    """`format` is empty where the entry does not show it. A tool with no name gets one from its position."""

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
