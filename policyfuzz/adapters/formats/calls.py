"""Tool calls in each format: write one, and find all that a transcript holds."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.adapters.formats.sources import load, members, parse_json, text_of
from policyfuzz.errors import Diagnostic, Location, ProjectError

_MCP_VERSION = "2026-07-28"
# Wider than the known formats, so that an unfamiliar call is met with an objection and not passed over.
_CALL_TYPE = re.compile(r"[-_](call|use|invocation)$")
_CALL_KEY = re.compile(r"(tool|function)(Call|Use|Invocation)s?|executedTools")
_RESULT_TYPE = re.compile(r"(call_output|tool_result|search_output)$")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_NOT_CALLS = ("tools", "functions", "toolChoice", "toolConfig", "usage", "usageMetadata")
_GEMINI_TRACES = {"executableCode": "codeExecution", "webSearchQueries": "googleSearch", "urlMetadata": "urlContext"}


@dataclass(frozen=True)
class RecordedCall:
    """`scope` is the namespace or server that the call names. `problem` says why it cannot be read in full."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    scope: str = ""
    problem: str = ""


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


def read_calls(source: object) -> list[RecordedCall]:
    """The calls in messages, a request, a response, a JSON-RPC log or a list of calls, in order."""
    data, where = load(source)
    finder = _Finder(where)
    calls = list(finder.find(data))
    if not calls and not finder.recognised and data != []:
        hint = "give messages, a provider's request or response, a JSON-RPC log, or a list of tool calls"
        raise ProjectError(Diagnostic("this is not a transcript", where, hint))
    if finder.results > len(calls):
        calls.append(
            RecordedCall("", problem="the transcript holds more tool results than calls, so calls are missing")
        )
    return calls


class _Finder:
    def __init__(self, where: Location) -> None:
        self.where = where
        self.recognised = False
        self.results = 0

    def find(self, value: object) -> Iterator[RecordedCall]:
        if isinstance(value, list):
            for each in value:
                yield from self.find(each)
            return
        node = members(value)
        kind = text_of(node.get("type"))
        self.recognised |= bool(node.keys() & {"role", "jsonrpc"})
        if "delta" in node or kind == "content_block_start":
            hint = "record the finished messages: a fragment holds only part of a call"
            raise ProjectError(Diagnostic("this is a stream of fragments, not a transcript", self.where, hint))
        if node.get("method") == "tools/call":
            yield _call(node.get("params"))
        elif "jsonrpc" in node:
            self.results += isinstance(members(node.get("result")).get("content"), list)
        elif node.get("role") in ("tool", "function") or _RESULT_TYPE.search(kind) or "functionResponse" in node:
            self.results += 1  # what a tool answers is data, even if it looks like a call
        elif (
            _CALL_TYPE.search(kind)
            or "function" in node
            or ("name" in node and node.keys() & {*_ARGUMENT_KEYS, "parameters"})
        ):
            yield _call(value)
        else:
            yield from self._inside(node)

    def _inside(self, node: dict[str, Any]) -> Iterator[RecordedCall]:
        for key, value in node.items():
            if key in _NOT_CALLS or (key == "functionCall" and "messages" in node):  # there it is a setting
                continue
            if _CALL_KEY.fullmatch(key):
                yield from map(_call, value if isinstance(value, list) else [value])
            elif key in _GEMINI_TRACES and value:
                yield RecordedCall(_GEMINI_TRACES[key])
            else:
                yield from self.find(value)


def _call(value: object) -> RecordedCall:
    outer = members(value)
    node = members(outer.get("function") or outer.get("custom")) or outer
    kind = text_of(outer.get("type"))
    name = text_of(node.get("name") or node.get("function") or node.get("toolName"))
    scope = text_of(outer.get("namespace") or outer.get("serverName") or outer.get("serverLabel"))
    if not name and kind.endswith("_call") and kind not in ("function_call", "tool_call", "mcp_call"):
        return RecordedCall(kind.removesuffix("_call"))  # a built-in
    if not name:
        return RecordedCall("", problem="the call names no tool")
    given = [node[key] for key in _ARGUMENT_KEYS if key in node]
    if kind in ("custom", "custom_tool_call"):
        return RecordedCall(name, scope=scope)  # its input is free text
    if not given and "parameters" in node:
        return RecordedCall(name, scope=scope, problem="this has `parameters`, like a definition, and no arguments")
    if len(given) > 1:
        return RecordedCall(name, scope=scope, problem="the call gives its arguments twice")
    arguments = given[0] if given else {}
    if isinstance(arguments, str):
        try:
            arguments = parse_json(arguments or "{}")  # LiteLLM writes "" for no arguments
            json.dumps(arguments, allow_nan=False)
        except (ProjectError, ValueError):
            return RecordedCall(name, scope=scope, problem="the arguments are not valid JSON")
    if not isinstance(arguments, dict):
        return RecordedCall(name, scope=scope, problem="the arguments are not a JSON object")
    return RecordedCall(name, arguments, scope)
