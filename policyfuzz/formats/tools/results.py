"""Read what a tool answered, and check it against the tool's output schema."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.schemas import is_number
from policyfuzz.formats.tools.sources import load, members, parse_json, text_of
from policyfuzz.formats.tools.validation import value_problems

_CONTENT_FIELDS = {
    "text": ("text",),
    "image": ("data", "mimeType"),
    "audio": ("data", "mimeType"),
    "resource_link": ("uri", "name"),
    "resource": (),
}


@dataclass(frozen=True)
class Content:
    """One block of an MCP result, with those of its annotations that are valid."""

    type: str
    audience: tuple[str, ...] = ()
    priority: float | None = None
    last_modified: str = ""


@inert_repr
@dataclass(frozen=True)
class ToolResult:
    """What a tool answered, as read by `read_tool_result`.

    It is not `finished` while the server waits for input. `problems` lists where it breaks its format or its schema.
    """

    content: tuple[Content, ...] = ()
    is_error: bool = False
    finished: bool = True
    problems: tuple[str, ...] = ()


def read_tool_result(source: object, tool: Tool | None = None) -> ToolResult:
    """Read one answer to a call, in any format. With `tool`, a successful one must fit the output schema."""
    data, where = load(source)
    outer = members(data)
    schema = tool.output_schema if tool else None
    if "jsonrpc" in outer and "error" in outer:
        return ToolResult(is_error=True)
    if "functionResponse" in outer:
        result = _gemini(members(outer["functionResponse"]).get("response"), schema)
    elif outer.get("type") == "tool_result":
        result = _anthropic(outer, schema)
    elif outer.get("type") == "function_call_output" or outer.get("role") in ("tool", "function"):
        result = ToolResult(problems=_encoded(outer.get("output", outer.get("content")), schema))
    elif members(inner := outer.get("result", data)).keys() & {"content", "resultType", "structuredContent"}:
        result = _mcp(inner, schema)
    else:
        raise ProjectError(Diagnostic("this is not the result of a tool call", where))
    if tool and tool.problem:
        return replace(result, problems=(*result.problems, f"the result cannot be checked: {tool.problem}"))
    return result


def _encoded(output: object, schema: Mapping[str, Any] | None) -> tuple[str, ...]:
    """The schema describes the JSON inside a text output. It says nothing of a list of content blocks."""
    if schema is None or isinstance(output, list):
        return ()
    try:
        return tuple(value_problems(schema, parse_json(text_of(output)), "output"))
    except ProjectError:
        return ("the output is not JSON, though the tool has an output schema",)


def _anthropic(block: dict[str, Any], schema: Mapping[str, Any] | None) -> ToolResult:
    failed = block.get("isError") is True or block.get("status") == "error"
    both = ("is_error and status exclude each other",) if {"isError", "status"} <= block.keys() else ()
    return ToolResult(is_error=failed, problems=both + _encoded(block.get("content"), None if failed else schema))


def _gemini(response: object, schema: Mapping[str, Any] | None) -> ToolResult:
    if not isinstance(response, dict):
        return ToolResult(problems=("the response is not a JSON object",))
    if response.get("error") is not None:
        return ToolResult(is_error=True)
    output = response.get("output", response)
    return ToolResult(problems=() if schema is None else tuple(value_problems(schema, output, "output")))


def _mcp(raw: dict[str, Any], schema: Mapping[str, Any] | None) -> ToolResult:
    result = members(raw)
    kind, blocks = result.get("resultType", "complete"), result.get("content")
    if kind != "complete":
        return ToolResult(finished=False, problems=() if kind == "input_required" else ("the resultType is unknown",))
    problems = [] if isinstance(blocks, list) else ["the result has no list of content"]
    content = []
    for index, block in enumerate(map(members, blocks) if isinstance(blocks, list) else ()):
        read, faults = _content(block)
        content.append(read)
        problems += [f"content.{index} {fault}" for fault in (*_missing(block), *faults)]
    failed = result.get("isError") is True
    if schema is not None and not failed:
        if "structuredContent" in raw or "structuredContent" in result:  # null is a value here
            problems += value_problems(schema, result.get("structuredContent"), "structuredContent")
        else:
            problems.append("structuredContent is missing, though the tool has an output schema")
    return ToolResult(tuple(content), failed, problems=tuple(problems))


def _missing(block: dict[str, Any]) -> Iterator[str]:
    kind = text_of(block.get("type"))
    if kind not in _CONTENT_FIELDS:
        yield "has an unknown type"
    yield from (f"needs {key}" for key in _CONTENT_FIELDS.get(kind, ()) if not isinstance(block.get(key), str))
    resource = members(block.get("resource"))
    if kind == "resource" and not ("uri" in resource and resource.keys() & {"text", "blob"}):
        yield "needs a resource with a uri, and text or a blob"


def _content(block: dict[str, Any]) -> tuple[Content, list[str]]:
    given = members(block.get("annotations"))
    audience, priority = given.get("audience"), given.get("priority", -1)
    valid = {
        "audience": isinstance(audience, list) and all(each in ("user", "assistant") for each in audience),
        "priority": is_number(priority) and 0 <= priority <= 1,
        "lastModified": _is_time(given.get("lastModified")),
    }
    kept = {key: given[key] for key in valid if valid[key]}
    kind = text_of(block.get("type"))
    content = Content(kind, tuple(kept.get("audience", ())), kept.get("priority"), kept.get("lastModified", ""))
    return content, [f"has an invalid {key}" for key in valid if key in given and not valid[key]]


def _is_time(value: object) -> bool:
    try:
        datetime.fromisoformat(text_of(value))
    except ValueError:
        return False
    return True
