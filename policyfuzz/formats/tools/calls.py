"""One tool call in each format: write it, or read it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.sources import members, parse_json, text_of

_FINITE_JSON = json.JSONEncoder(allow_nan=False, check_circular=False)
_MCP_VERSION = "2026-07-28"
ARGUMENT_KEYS = ("arguments", "args", "input")
# Where some logs put arguments instead. Read as a call without any, it would get defaults that the agent never chose.
_STRAY_ARGUMENT_KEYS = ("parameters", "params", "toolInput", "toolArgs", "rawInput", "inputs", "kwargs")
_NAMED_TYPES = ("function_call", "tool_call", "mcp_call", "custom_tool_call", "invalid_tool_call", "server_tool_call")
NOT_RECORDED = "the trace does not record the call's arguments"
HIDDEN = "the call's arguments are redacted or cut short in the trace"
UNNAMED = "the trace records the call's arguments without their names"


@dataclass(frozen=True, slots=True)
class RecordedCall:
    """One tool call as a provider writes it.

    `scope` is the namespace or server that the call names. `problem` says why it cannot be read in full.
    """

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    scope: str = ""
    problem: str = ""

    @property
    def is_hidden(self) -> bool:
        """Whether the problem is the recording's, so that the call itself may have been sound."""
        return self.problem in (NOT_RECORDED, HIDDEN, UNNAMED)


def write_call(call: RecordedCall, format: str, number: int) -> dict[str, Any]:
    name, arguments, identifier = call.name, dict(call.arguments), f"call_{number}"
    if format == "mcp":
        meta = {
            "io.modelcontextprotocol/protocolVersion": _MCP_VERSION,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {"name": name, "arguments": arguments, "_meta": meta}
        return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
    if format == "anthropic":
        return {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": arguments}
    if format == "gemini":
        return {"functionCall": {"id": identifier, "name": name, "args": arguments}}
    if format == "ollama":
        return {"function": {"name": name, "arguments": arguments}}
    function = {"name": name, "arguments": json.dumps(arguments)}
    if format == "openai":
        return {"id": identifier, "type": "function", "function": function}
    return {
        "type": "function_call",
        "call_id": identifier,
        **function,
        **({"namespace": call.scope} if call.scope else {}),
    }


def read_call(value: object) -> RecordedCall:
    outer = members(value)
    node = members(outer.get("function") or outer.get("custom")) or outer
    kind = text_of(outer.get("type"))
    name = text_of(node.get("name") or node.get("function") or node.get("toolName") or node.get("toolType"))
    scope = text_of(outer.get("namespace") or outer.get("serverName") or outer.get("serverLabel"))
    if kind.startswith("tool-") and "state" in outer and "toolName" not in outer:
        name = kind.removeprefix("tool-")  # a UI part of the AI SDK
    if not name and kind.endswith("_call") and kind not in _NAMED_TYPES:
        return RecordedCall(kind.removesuffix("_call"))  # a built-in
    if not name:
        return RecordedCall("", problem="the call names no tool")
    if kind in ("custom", "custom_tool_call"):
        return RecordedCall(name, scope=scope)  # its input is free text
    given = [node[key] for key in ARGUMENT_KEYS if key in node]
    if node is not outer:
        given += [outer[key] for key in ARGUMENT_KEYS if key in outer]
    if node.get("partialJson") and not any(given):
        given = [node["partialJson"]]  # LangChain joins a streamed call there
    stray = [key for key in _STRAY_ARGUMENT_KEYS if key in node]
    if stray and not given:
        return RecordedCall(name, scope=scope, problem=f"this has `{stray[0]}` and no arguments")
    if len(given) > 1:
        return RecordedCall(name, scope=scope, problem="the call gives its arguments twice")
    arguments = given[0] if given else {}
    return text_call(name, arguments, scope) if isinstance(arguments, str) else _data_call(name, arguments, scope)


def text_call(name: str, arguments: str, scope: str = "") -> RecordedCall:
    """A call whose arguments are written as JSON."""
    try:
        data = parse_json(arguments or "{}")  # LiteLLM writes "" for no arguments
        _FINITE_JSON.encode(data)
    except (ProjectError, ValueError):
        return RecordedCall(name, scope=scope, problem="the arguments are not valid JSON")
    return _data_call(name, data, scope)


def _data_call(name: str, arguments: object, scope: str) -> RecordedCall:
    if not isinstance(arguments, dict):
        return RecordedCall(name, scope=scope, problem="the arguments are not a JSON object")
    return RecordedCall(name, arguments, scope)
