"""Read the entries of a tool list. Every entry gives at least one tool, however broken it is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from policyfuzz.adapters.definitions import Tool
from policyfuzz.adapters.formats.checks import header_problems, strict_problems
from policyfuzz.adapters.formats.credentials import redact
from policyfuzz.adapters.formats.parameters import parameters
from policyfuzz.adapters.formats.schemas import SchemaError, plain_schema, types_of
from policyfuzz.adapters.formats.sources import camel, members, text_of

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
_BUILT_IN = "it is a vendor's built-in tool, which has no schema"


@dataclass(frozen=True)
class Entry:
    """`format` is empty where the entry does not show it. A tool with no name gets one from its position."""

    tool: Tool
    format: str = ""
    notes: tuple[str, ...] = ()


def is_gemini_tool(raw: object) -> bool:
    keys = members(raw).keys()
    return "functionDeclarations" in keys or bool(keys & _GEMINI_BUILT_INS and not keys & {"name", "type"})


def is_definition(raw: object) -> bool:
    entry = members(raw)
    has_schema = "name" in entry and bool(entry.keys() & _INPUT_KEYS)
    return has_schema or is_gemini_tool(raw) or entry.get("type") in ("function", "namespace")


def read_entry(raw: Any, namespace: str = "") -> Iterator[Entry]:
    entry = members(raw)
    kind, name = text_of(entry.get("type")), text_of(entry.get("name"))
    if is_gemini_tool(raw):
        yield from _gemini(entry)
    elif kind == "namespace" and isinstance(entry.get("tools"), list) and entry["tools"]:
        for each in entry["tools"]:
            for inner in read_entry(each, f"{namespace}.{name}" if namespace else name):
                yield replace(inner, format="openai-responses")
    elif "function" in entry:
        yield read_function(entry["function"], "openai", namespace)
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


def _gemini(entry: dict[str, Any]) -> Iterator[Entry]:
    for key, value in entry.items():
        if key == "functionDeclarations":
            yield from (read_function(each, "gemini") for each in (value if isinstance(value, list) else [value]))
        else:
            yield Entry(Tool(key, problem=_BUILT_IN), "gemini")


def _built_in(entry: dict[str, Any], kind: str, namespace: str) -> Entry:
    """Only names are taken: the other keys may hold credentials."""
    entry = members(entry.get("custom")) or entry
    label = text_of(entry.get("serverLabel") or entry.get("mcpServerName"))
    name = text_of(entry.get("name")) or (f"{kind}_{label}" if label else kind)
    problem = _BUILT_IN
    if kind == "custom":
        problem = "it takes free text, and has no schema"
    elif kind in ("mcp", "mcp_toolset", "namespace"):
        problem = "it stands for a set of tools that are not listed here"
    tool = Tool(redact(name), redact(text_of(entry.get("description"))), namespace=namespace, problem=problem)
    return Entry(tool, "anthropic" if kind[-8:].isdigit() or kind == "mcp_toolset" else "")


def read_function(raw: object, format: str, namespace: str = "") -> Entry:
    """All formats agree on a name, a description and a schema, and differ in the keys around them."""
    if not isinstance(raw, dict):
        return Entry(Tool("", namespace=namespace, problem="the entry is not a JSON object"))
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
    if not format:
        spelled = any(camel(key) == "inputSchema" for key in raw)
        return Entry(replace(tool, problem="it has no input schema"), "mcp" if spelled else "")
    try:
        schema = _schema(entry, _INPUT_KEYS, format)
        if schema is None:
            schema = {"type": "object", "properties": {}}
        if "object" not in (types_of(schema) or ["object"]):
            raise SchemaError("its root is not of type object")
        tool = replace(tool, input_schema=schema, parameters=parameters(schema))
    except SchemaError as error:
        return Entry(replace(tool, problem=redact(f"its input schema is broken: {error}")), format)
    try:
        tool = replace(tool, output_schema=_schema(entry, _OUTPUT_KEYS, format))
    except SchemaError as error:
        tool = replace(tool, problem=redact(f"its output schema is broken: {error}"))
    if tool.strict and (problems := strict_problems(schema, format)):
        notes.append(f"strict mode refuses its schema: {'; '.join(problems[:5])}")
    return Entry(tool, format, (*notes, *header_problems(schema)))


def _schema(entry: dict[str, Any], keys: tuple[str, ...], format: str) -> dict[str, Any] | None:
    given = [key for key in keys if key in entry]
    if len(given) > 1:
        raise SchemaError(f"both {' and '.join(given)} are given")
    return plain_schema(entry[given[0]], openapi=format == "gemini" and given[0] == keys[-1]) if given else None
