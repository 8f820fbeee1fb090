"""Find the calls and results in the messages on a model's span.

Each span repeats the conversation so far, so this looks only at the fields that can hold a call. It leaves to the
transcripts' `Walker` any message or part that is not in one of the tracing conventions' own shapes.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from policyfuzz.base.diagnostics import Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.transcripts import vocabulary as known
from policyfuzz.formats.transcripts.events import Answered, Called, History, LogEvent, LogPlace, Unread
from policyfuzz.formats.transcripts.reader import Walker
from policyfuzz.formats.transcripts.traces.spans import Mention, Span, decoded, is_masked, traced_call, traced_result
from policyfuzz.formats.transcripts.written_calls import call_in

_CALL_TYPES = ("tool_call", "tool_use", "function_call", "server_tool_call")
_WORDLESS_TYPES = known.INERT_TYPES | known.REASONING_TYPES | {"blob", "uri", "server_tool_call_response"}
_OPEN_TRACES = 200
_HOLDERS = ("messages", "generations", "choices", "message", "output", "input", "contents", "candidates")


class MessageReader:
    """Fills in the spans of models. `tools` holds the names of the project's."""

    def __init__(self, tools: Collection[str]) -> None:
        self.tools = tools
        # For the traces met last: the messages sent, and their calls. The next span mostly adds a few to them.
        self._latest: dict[str, tuple[list[Any], list[Mention]]] = {}

    def read(self, span: Span, sent: object, answer: object) -> None:
        """Its input and its output are each given as data or as JSON."""
        span.is_model = True
        if (messages := _messages(span, sent)) is not None:
            scan = _MessageScan(self.tools, is_answer=False)
            before, mentions = self._latest.pop(span.trace, ([], []))
            is_continued = messages[: len(before)] == before
            scan.mentions += mentions if is_continued else []
            scan.visit(messages[len(before) :] if is_continued else messages)
            self._latest[span.trace] = messages, scan.mentions
            if len(self._latest) > _OPEN_TRACES:
                del self._latest[next(iter(self._latest))]
            span.history, span.problems = scan.mentions, (*span.problems, *scan.problems)
        if (messages := _messages(span, answer)) is not None:
            scan = _MessageScan(self.tools, is_answer=True)
            scan.visit(messages)
            span.requested, span.problems = scan.mentions, (*span.problems, *scan.problems)
            span.stop_reason = span.stop_reason or scan.stop_reason


def _messages(span: Span, value: Any) -> list[Any] | None:
    """None if they are not recorded."""
    if isinstance(value, str) and value.lstrip().startswith(("[{", '{"', "[[", "[]", "[\n", "{\n", "{}")):
        try:
            value = json.loads(value)
        except ValueError:
            span.problems = (*span.problems, "a model's messages are cut short; raise the limit on attributes' length")
            return None
    if value in (None, {}, "") or (isinstance(value, str) and len(value) < 100 and is_masked(value)):
        return None
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        value = value["messages"]
    messages = known.listed(value)
    return messages[0] if len(messages) == 1 and isinstance(messages[0], list) else messages


class _MessageScan:
    def __init__(self, tools: Collection[str], *, is_answer: bool) -> None:
        self._tools, self._is_answer = tools, is_answer
        self.mentions: list[Mention] = []
        self.problems: list[str] = []
        self.stop_reason = ""

    def visit(self, value: Any) -> None:
        if isinstance(value, list):
            for each in value:
                self.visit(each)
        elif isinstance(value, dict):
            self._object(known.unwrapped(value) if "kwargs" in value or "data" in value else value)
        elif self._is_answer and isinstance(value, str) and (found := value and call_in(value, self._tools)):
            self.problems.append(f"the model's text holds {found}, so a call may be written in it")

    def _object(self, node: dict[str, Any]) -> None:
        kind = node.get("type")
        kind = kind if isinstance(kind, str) else ""
        role = node.get("role") or kind
        if isinstance(reason := node.get("finish_reason"), str):
            self.stop_reason = reason.lower()
        if kind in _CALL_TYPES:
            self._call(node)
        elif kind == "tool_call_response":
            self._result(node.get("id"), node.get("response", node.get("result")), node)
        elif kind in known.TEXT_TYPES:
            if self._is_answer:
                self.visit(node.get("content", node.get("text")))
        elif role == "tool" and "parts" not in node and not isinstance(node.get("content"), list):
            self._result(node.get("tool_call_id", node.get("id")), node.get("content"), node)
        elif isinstance(role, str) and role in known.ROLES and (role != "tool" or "parts" in node):
            self._message(node)
        elif holder := next((key for key in _HOLDERS if node.get(key)), None):
            self.visit(decoded(node[holder]))
        elif kind not in _WORDLESS_TYPES and (kind or self._is_answer or node.keys() - {"args", "kwargs"}):
            self._walk(node)

    def _message(self, node: dict[str, Any]) -> None:
        for key in ("parts", "content", "contents"):
            if key in node:
                self.visit(node[key])
        calls = node.get("tool_calls") or node.get("toolCalls") or node.get("function_call")
        if not calls and isinstance(more := node.get("additional_kwargs"), dict):
            calls = more.get("tool_calls")
        in_parts = {each.id for each in self.mentions[-50:]} if calls and isinstance(node.get("content"), list) else ()
        for call in known.listed(decoded(calls)) if calls else ():
            if not isinstance(call, dict):
                self.problems.append("a model's call cannot be read")
            elif not (isinstance(call.get("id"), str) and call["id"] in in_parts):
                self._call(call)

    def _call(self, node: dict[str, Any]) -> None:
        function = node["function"] if isinstance(node.get("function"), dict) else node
        arguments = function.get("arguments", function.get("args", function.get("input")))
        if node.get("type") == "server_tool_call":
            arguments = {}
        identifier = node.get("call_id") or node.get("id") or ""
        self.mentions.append(Mention(traced_call(function.get("name"), arguments), str(identifier)))

    def _result(self, identifier: object, value: object, node: dict[str, Any]) -> None:
        result = traced_result(value, is_error=node.get("status") == "error" or node.get("is_error") is True)
        self._pair(Mention(None, str(identifier or ""), result))

    def _pair(self, answer: Mention) -> None:
        """A result with no id goes to a call only if no other is waiting."""
        waiting = []
        for mention in reversed(self.mentions):
            if answer.id and mention.id == answer.id and mention.call:
                waiting = [mention]
                break
            if not answer.id:
                if mention.result:
                    break
                waiting.append(mention)
        if len(waiting) == 1:
            waiting[0].result = answer.result
        elif answer.id:
            self.mentions.append(answer)

    def _walk(self, node: dict[str, Any]) -> None:
        place = LogPlace(role="assistant" if self._is_answer else "user", in_message=True, in_parts=True)
        try:
            for event in Walker(Location(""), self._tools).value(node, place):
                self._note(event)
        except ProjectError as error:
            self.problems.append(error.diagnostics[0].message)

    def _note(self, event: LogEvent) -> None:
        if isinstance(event, History):
            for each in event.events:
                self._note(each)
        elif isinstance(event, Called):
            self.mentions.append(Mention(event.call, event.id, event.result))
        elif isinstance(event, Answered):
            self._pair(Mention(None, event.id, event.result))
        elif isinstance(event, Unread) and self._is_answer:  # only the model's own words are ever run
            self.problems.append(f"in a model's answer, {event.reason}")
