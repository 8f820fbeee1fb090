"""OpenTelemetry's spans: as OTLP JSON, as the SDK prints them, and as Phoenix exports them.

Their attributes may follow the GenAI conventions, OpenInference's or those of Langfuse's SDK, or be the guard's.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from policyfuzz.formats.transcripts.traces.messages import MessageReader
from policyfuzz.formats.transcripts.traces.spans import Span, decoded, thread_in, tool_mention, utc_time
from policyfuzz.formats.transcripts.vocabulary import Fields

OTLP_KEYS = frozenset({"resourceSpans", "resource_spans", "resourceLogs", "resource_logs"})

_CONVERSATION = ("gen_ai.conversation.id", "session.id", "langfuse.session.id", "langsmith.metadata.thread_id")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "langfuse.observation.metadata.tool_call_id")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments", "input.value", "langfuse.observation.input")
_RESULT = ("gen_ai.tool.call.result", "tool_response", "output.value", "langfuse.observation.output")
_SENT = ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "langfuse.observation.input", "input.value")
_ANSWER = (
    "gen_ai.output.messages",
    "llm.output_messages",
    "gen_ai.completion",
    "langfuse.observation.output",
    "output.value",
)
_NUMBERED = ("llm.input_messages", "llm.output_messages", "gen_ai.prompt", "gen_ai.completion")
_KIND_KEYS = ("gen_ai.operation.name", "openinference.span.kind", "langfuse.observation.type")
_MODEL_KINDS = ("chat", "text_completion", "generate_content", "llm", "generation")
_MESSAGE_EVENTS = {"gen_ai.assistant.message": "assistant", "gen_ai.tool.message": "tool"}
_GUARD_KEYS = {"gen_ai.tool.name": "tool", "gen_ai.tool.call.id": "call_id", "gen_ai.conversation.id": "conversation"}
_PARENT_IS_REMOTE = 0x200  # in a span's flags


def is_span(record: Fields) -> bool:
    context = record.get("context")
    if (
        "context.span_id" in record
        or "context.trace_id" in record
        or (isinstance(context, dict) and "span_id" in context)
    ):
        return True
    has_id = "spanId" in record or "span_id" in record
    return has_id and ("attributes" in record or "startTimeUnixNano" in record)


def otlp_spans(record: Fields) -> Iterator[Any]:
    """The spans and log records of an export, which the collector writes on one line."""
    for resource in _first(record, tuple(OTLP_KEYS)) or ():
        for scope in _first(resource, ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")) or ():
            yield from scope.get("spans") or ()
        for scope in _first(resource, ("scopeLogs", "scope_logs")) or ():
            for log in _first(scope, ("logRecords", "log_records")) or ():
                yield {
                    "traceId": _first(log, ("traceId", "trace_id")),
                    "parentSpanId": _first(log, ("spanId", "span_id")),
                    "startTimeUnixNano": _first(log, ("timeUnixNano", "observedTimeUnixNano", "time_unix_nano")),
                    "attributes": log.get("attributes"),
                    "events": [log],
                }


def read_span(record: Fields, reader: MessageReader) -> Span:
    attributes = _attributes(record.get("attributes"))
    context = record.get("context") or record
    if "context.span_id" in record or "context.trace_id" in record:  # a row of Phoenix's frame
        attributes |= {key[11:]: value for key, value in record.items() if key.startswith("attributes.")}
        attributes = _dotted(attributes)
        context = {"trace_id": record.get("context.trace_id"), "span_id": record.get("context.span_id")}
    span = Span(
        _id(context.get("traceId") or context.get("trace_id")),
        _id(context.get("spanId") or context.get("span_id")),
        _id(record.get("parentSpanId") or record.get("parent_id") or record.get("parent_span_id")),
        str(_first(attributes, _CONVERSATION) or thread_in(decoded(attributes.get("metadata")))),
    )
    if int(record.get("flags") or 0) & _PARENT_IS_REMOTE:
        span.parent = ""  # it is another service's, which need not be in the export
    if any(int(record.get(key) or 0) for key in ("droppedAttributesCount", "droppedEventsCount") if key in record):
        span.problems = ["the SDK dropped some of a span's attributes or events; raise its limits"]
    _read_calls(span, record, attributes, reader)
    if span.ran or span.is_model or span.ruling:
        span.start = utc_time(_first(record, ("startTimeUnixNano", "start_time", "start_time_unix_nano", "startTime")))
        span.end = utc_time(_first(record, ("endTimeUnixNano", "end_time", "end_time_unix_nano", "endTime")))
    return span


def _read_calls(span: Span, record: Fields, attributes: Fields, reader: MessageReader) -> None:
    name = str(record.get("name") or "")
    span.dialect = next((key for key in _KIND_KEYS if attributes.get(key)), "")
    kind = str(attributes.get(span.dialect) or record.get("span_kind") or "").lower()
    is_tool = kind in ("execute_tool", "tool") or name.startswith("execute_tool ")
    if "policyfuzz.decision" in attributes:
        span.ruling = guard_record(attributes)
    elif is_tool or name in reader.tools or (kind not in _MODEL_KINDS and _first(attributes, _TOOL_NAME)):
        is_error = _has_failed(record, attributes)
        tool = _first(attributes, _TOOL_NAME) or name.removeprefix("execute_tool ")
        identifier = decoded(_first(attributes, _CALL_ID))
        arguments, output = _first(attributes, _ARGUMENTS), _first(attributes, _RESULT)
        span.ran = tool_mention(tool, identifier, arguments, output, is_error=is_error)
        span.is_guess = not is_tool
        span.is_deferred = "pydantic_ai.tool.deferral.name" in attributes
    else:
        sent, answer = _in_events(record["events"]) if record.get("events") else (None, None)
        is_model = kind in _MODEL_KINDS or (not kind and "gen_ai.request.model" in attributes and "spanId" in record)
        if is_model:
            if "gen_ai.output.messages" not in attributes:
                attributes |= _numbered_lists(attributes)
            sent, answer = sent or _first(attributes, _SENT), answer or _first(attributes, _ANSWER)
            span.stop_reason = _stop_reason(record, attributes)
        elif "gen_ai.output.messages" in attributes or "gen_ai.input.messages" in attributes:
            # An agent's span repeats what the spans under it show, if there are any.
            repeated = [decoded(attributes.get(f"gen_ai.{side}.messages")) for side in ("input", "output")]
            sent, answer = repeated, []
        if is_model or sent or answer:
            reader.read(span, _without_prefixes(sent), _without_prefixes(answer))
            if not is_model and span.requested is None:
                span.requested = ()


def _stop_reason(record: Fields, attributes: Fields) -> str:
    reasons = decoded(_first(attributes, ("gen_ai.response.finish_reasons", "llm.finish_reason")))
    reason = reasons[0] if isinstance(reasons, list) and reasons else reasons
    return str(reason or ("error" if _has_failed(record, attributes) else "")).lower()


def _has_failed(record: Fields, attributes: Fields) -> bool:
    status = record.get("status") or record.get("status_code")
    code = status.get("code", status.get("status_code")) if isinstance(status, dict) else status
    is_error = code == 2 or (isinstance(code, str) and code.upper().endswith(("ERROR", "2")))
    return is_error or bool(attributes.get("error.type")) or attributes.get("langfuse.observation.level") == "ERROR"


def guard_record(attributes: Fields) -> Fields:
    record = {
        key.removeprefix("policyfuzz."): value for key, value in attributes.items() if key.startswith("policyfuzz.")
    }
    record |= {key: decoded(record[key]) for key in ("args", "each", "facts") if key in record}
    return record | {own: attributes.get(key) for key, own in _GUARD_KEYS.items()}


def _in_events(events: Any) -> tuple[list[Any] | None, list[Any] | None]:
    """What a model was sent and what it answered, where events hold them in place of attributes."""
    sent, answer = [], []
    for event in decoded(events):
        attributes = _attributes(event.get("attributes"))
        name = event.get("name") or event.get("eventName") or attributes.get("event.name")
        body = decoded(_value(event["body"]) if "body" in event else attributes.get("gen_ai.event.content", attributes))
        if name in _MESSAGE_EVENTS and isinstance(body, dict):
            sent.append({"role": _MESSAGE_EVENTS[name]} | body)
        elif name == "gen_ai.choice" and isinstance(body, dict):
            message = decoded(body.get("message"))
            fields = message if isinstance(message, dict) else {"content": message}
            answer.append({"role": "assistant"} | body | fields)
        else:
            sent += [
                decoded(attributes[key]) for key in ("gen_ai.input.messages", "gen_ai.prompt") if key in attributes
            ]
            answer += [
                decoded(attributes[key]) for key in ("gen_ai.output.messages", "gen_ai.completion") if key in attributes
            ]
    return sent or None, answer or None


def _numbered_lists(attributes: Fields) -> Fields:
    """The lists of messages that are spread over attributes such as `llm.input_messages.0.message.role`."""
    found = {}
    for prefix in _NUMBERED:
        start = f"{prefix}."
        if flat := {key[len(start) :]: value for key, value in attributes.items() if key.startswith(start)}:
            found[prefix] = _nested(flat)
    return found


def _nested(flat: Fields) -> Any:
    """Dotted keys as objects and lists, without OpenInference's names for the kind of each object."""
    tree: Fields = {}
    for key, value in flat.items():
        *path, last = [step for step in key.split(".") if step not in ("message", "tool_call", "message_content")] or [
            key
        ]
        node = tree
        for step in path:
            node = node.setdefault(step, {})
        node[last] = value
    return _with_lists(tree)


def _with_lists(tree: Fields) -> Any:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            tree[key] = _with_lists(value)
    return [tree[key] for key in sorted(tree, key=int)] if all(map(str.isdecimal, tree)) else tree


def _without_prefixes(messages: Any) -> Any:
    """Phoenix keeps a list of messages as a list, whose keys are still `message.role` and the like."""
    if not (isinstance(messages, list) and messages and isinstance(messages[0], dict)):
        return messages
    if not any(key.startswith(("message", "tool_call.")) for key in messages[0]) or "messages" in messages[0]:
        return messages
    flat = (_dotted(each) for each in messages)
    return [_nested({key: _listed_calls(value) for key, value in each.items()}) for each in flat]


def _listed_calls(value: Any) -> Any:
    return [_nested(_dotted(each)) for each in value] if isinstance(value, list) else value


def _attributes(given: Any) -> Fields:
    if isinstance(given, list):
        found = {}
        for each in given:
            value = each.get("value") or {}
            found[each["key"]] = value["stringValue"] if "stringValue" in value else _value(value)
        return found
    given = decoded(given)
    return _dotted(given) if given else {}


def _dotted(attributes: Fields, prefix: str = "") -> Fields:
    """Phoenix nests attributes by the dots in their names. An attribute's own value is left whole."""
    found: Fields = {}
    for key, value in attributes.items():
        if isinstance(value, dict) and not key.endswith(("metadata", "arguments", "result", "value", "args", "facts")):
            found |= _dotted(value, f"{prefix}{key}.")
        elif value is not None:
            found[prefix + key] = value
    return found


def _value(boxed: Fields) -> Any:
    """The data in an `AnyValue`, which writes an integer as text."""
    for key, value in boxed.items():
        if key.startswith("array"):
            return [_value(each) for each in value.get("values", ())]
        if key.startswith("kvlist"):
            return _attributes(value.get("values", []))
        return (
            int(value)
            if key.startswith("int")
            else json.loads(value)
            if key.startswith("double") and isinstance(value, str)
            else value
        )
    return None


def _first(fields: Fields, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def _id(value: object) -> str:
    text = str(value or "").removeprefix("0x")
    return text if text.strip("0") else ""
