"""Write tool definitions in a provider's format."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.formats.tools.providers import format_of, strict_problems, wire_name
from policyfuzz.formats.tools.reader import read_tools

_MOST_TOOLS = {"groq": 128, "gemini": 512}
# These providers refuse the whole request over one such keyword at the root of a schema.
_NOT_AT_ROOT = {
    "anthropic": ("oneOf", "anyOf", "allOf"),
    "openai": ("oneOf", "anyOf", "allOf", "enum", "not"),
    "openai-responses": ("oneOf", "anyOf", "allOf", "enum", "not"),
}


def translate_tools(source: object, provider: str) -> list[dict[str, Any]]:
    """The value of `tools` for `provider`. `source` is a `ToolList`, some of its tools, or what `read_tools` reads.

    A tool that cannot be written is an error, never left out.
    """
    format, tools = format_of(provider), _tools(source)
    counts = Counter((tool.namespace, tool.name) for tool in tools)
    faults = [f"{tool.name} ({tool.problem})" for tool in tools if tool.problem]
    faults += [f"{name} ({count} tools have this name)" for (_, name), count in counts.items() if count > 1]
    faults += [
        f"{tool.name} ({provider} refuses {key} at the root of a schema, and without it other calls would be valid)"
        for tool in tools
        for key in _NOT_AT_ROOT.get(provider.lower(), ())
        if key in (tool.input_schema or ())
    ]
    if faults:
        raise UsageError(f"cannot translate {', '.join(faults)}; pass a list of the other tools")
    if len(tools) > (most := _MOST_TOOLS.get(provider.lower(), len(tools))):
        raise UsageError(f"{provider} takes at most {most} tools, not {len(tools)}")
    written = [copy.deepcopy(_definition(tool, format)) for tool in tools]
    if format == "gemini":
        return [{"functionDeclarations": written}] if written else []
    if format != "openai-responses":
        return written
    listed: list[dict[str, Any]] = []
    groups: dict[str, list[dict[str, Any]]] = {"": listed}
    for tool, definition in zip(tools, written, strict=True):
        if (name := tool.namespace) not in groups:
            groups[name] = []
            listed.append({"type": "namespace", "name": name, "description": name, "tools": groups[name]})
        groups[name].append(definition)
    return listed


def _tools(source: object) -> tuple[Tool, ...]:
    if isinstance(source, list | tuple) and all(isinstance(each, Tool) for each in source):
        return tuple(source)
    listed = source if isinstance(source, ToolList) else read_tools(source)
    if not listed.complete:
        raise UsageError("the list is incomplete; add its other pages, or pass its `tools` to translate this page")
    return listed.tools


def _definition(tool: Tool, format: str) -> dict[str, Any]:
    schema = {"properties": {}, **(tool.input_schema or {}), "type": "object"}
    head = _given(name=wire_name(tool, format), description=tool.description or None)
    # Each provider has strict rules of its own, and refuses the whole request over one tool.
    strict = (tool.strict and format != "ollama" and not strict_problems(schema, format)) or None
    output = tool.output_schema
    if format == "mcp":
        return head | _given(inputSchema=schema, outputSchema=output, annotations=dict(tool.hints) or None)
    if format == "anthropic":
        return head | _given(input_schema=schema, strict=strict)
    if format == "gemini":
        return head | _given(parametersJsonSchema=schema, responseJsonSchema=output)
    if format == "openai-responses":
        return {"type": "function"} | head | _given(parameters=schema, strict=bool(strict), output_schema=output)
    return {"type": "function", "function": head | _given(parameters=schema, strict=strict)}


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}
