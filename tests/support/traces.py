"""Small recordings written by hand, in the shapes that each format's specification gives."""

import json
from datetime import UTC, datetime, timedelta

START = datetime(2026, 5, 1, tzinfo=UTC)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def span(id, seconds=0, attributes=(), *, trace="t1", parent="", name="span", lasts=0.5, **fields):
    """In OTLP JSON. An attribute that is not text is written as JSON."""
    start = (START.timestamp() + seconds) * 1000
    return {
        "traceId": trace,
        "spanId": id,
        "parentSpanId": parent,
        "name": name,
        "startTimeUnixNano": f"{int(start)}000000",
        "endTimeUnixNano": f"{int(start + lasts * 1000)}000000",
        "attributes": [
            {"key": key, "value": {"stringValue": value if isinstance(value, str) else json.dumps(value)}}
            for key, value in dict(attributes).items()
            if value is not None
        ],
        **fields,
    }


def tool_span(id, seconds, tool, arguments, result="ok", *, call=None, conversation=None, **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.id": call,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
        "gen_ai.conversation.id": conversation,
    }
    return span(id, seconds, attributes, name=f"execute_tool {tool}", **fields)


def chat_span(id, seconds, sent, answer, *, conversation=None, **fields):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": sent,
        "gen_ai.output.messages": answer,
        "gen_ai.conversation.id": conversation,
    }
    return span(id, seconds, attributes, name="chat", **fields)


def asks(call, tool, arguments):
    return {"role": "assistant", "parts": [{"type": "tool_call", "id": call, "name": tool, "arguments": arguments}]}


def answers(call, result):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call, "response": result}]}


def otlp(*spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "test"}, "spans": list(spans)}]}]}


def messages(*calls, first_id=0):
    """A conversation in OpenAI's format. Each call is a tool and its arguments."""
    found = [{"role": "user", "content": "Please look at my order."}]
    for number, (tool, arguments) in enumerate(calls, first_id):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        made = {"id": f"call_{number}", "type": "function", "function": function}
        found.append({"role": "assistant", "content": None, "tool_calls": [made]})
        found.append({"role": "tool", "tool_call_id": f"call_{number}", "content": "ok"})
    return [*found, {"role": "assistant", "content": "That is done. Is there anything else?"}]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(each) + "\n" for each in records)
    return path
