"""The exports of Langfuse and LangSmith, as spans."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from policyfuzz.formats.tools.sources import members
from policyfuzz.formats.transcripts.traces.messages import MessageReader
from policyfuzz.formats.transcripts.traces.otel import guard_record
from policyfuzz.formats.transcripts.traces.spans import Span, decoded, thread_in, tool_mention, utc_time
from policyfuzz.formats.transcripts.vocabulary import Fields

_OBSERVATION_TYPES = frozenset(
    {"SPAN", "GENERATION", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"}
)
_TRACE_KEYS = frozenset({"htmlPath", "html_path", "bookmarked", "projectId", "project_id", "observations"})


def is_observation(record: Fields) -> bool:
    kind = record.get("type")
    has_trace = "traceId" in record or "trace_id" in record
    return has_trace and isinstance(kind, str) and kind.upper() in _OBSERVATION_TYPES and "id" in record


def is_langfuse_trace(record: Fields) -> bool:
    if not ("id" in record and record.keys() & _TRACE_KEYS) or record.keys() & {"messages", "role", "type"}:
        return False
    observations = record.get("observations")
    if isinstance(observations, list) and observations and isinstance(observations[0], dict):
        return str(observations[0].get("type")).upper() in _OBSERVATION_TYPES and "id" in observations[0]
    return "timestamp" in record and bool(record.keys() & {"sessionId", "session_id", "observations", "bookmarked"})


def is_score(record: Fields) -> bool:
    """Langfuse exports its evaluations beside the traces."""
    return "source" in record and "value" in record and bool(record.keys() & {"dataType", "data_type"})


def langfuse_trace(record: Fields, reader: MessageReader) -> Iterator[Span]:
    """A span that stands for the trace, and then the observations in it, which may be given by their ids alone."""
    node = members(record)
    trace, observations = str(node["id"]), node.get("observations")
    conversation = str(node.get("sessionId") or thread_in(decoded(node.get("metadata"))))
    # A trace that does not list its observations needs one at least, which the empty id stands for.
    named = [""] if observations is None else [each for each in observations if isinstance(each, str)]
    yield Span(
        trace, "", conversation=conversation, children=[each.rpartition("/")[2] for each in named], dialect="trace"
    )
    inline = [each for each in observations or () if isinstance(each, dict)]
    if inline and node.get("name") in reader.tools and all(each.get("name") != node["name"] for each in inline):
        as_observation = {"traceId": trace, "type": "SPAN", "startTime": node.get("timestamp")}
        yield langfuse_observation(node | as_observation, reader)  # the tool was the outermost thing traced
    for each in observations or ():
        if not isinstance(each, str):
            yield langfuse_observation({"traceId": trace} | each, reader)


def langfuse_observation(record: Fields, reader: MessageReader) -> Span:
    node = members(record)
    kind, name, metadata = str(node["type"]).upper(), node.get("name"), _object(node.get("metadata"))
    span = Span(
        str(node["traceId"]),
        str(node["id"]),
        str(node.get("parentObservationId", "")),
        str(node.get("sessionId") or thread_in(metadata)),
        utc_time(node.get("startTime")),
        utc_time(node.get("endTime")),
        dialect="langfuse",
    )
    is_error = node.get("level") == "ERROR"
    # Of a span that came by OpenTelemetry, Langfuse keeps the attributes here.
    attributes = _object(metadata.get("attributes"))
    tool = attributes.get("gen_ai.tool.name") or attributes.get("tool.name") or name
    if "policyfuzz.decision" in attributes:
        span.ruling = guard_record(attributes)
    elif kind == "GENERATION":
        span.stop_reason = "error" if is_error else ""
        reader.read(span, node.get("input"), node.get("output"))
    elif kind == "TOOL" or tool in reader.tools:
        identifier = metadata.get("tool_call_id") or attributes.get("gen_ai.tool.call.id")
        span.ran = tool_mention(tool, identifier, node.get("input"), node.get("output"), is_error=is_error)
        span.is_guess = kind != "TOOL"
    elif name is None and kind in ("SPAN", "EVENT") and "input" not in record:
        span.problems = ["an observation has no name or input; export the field groups 'basic' and 'io' too"]
    return span


def is_run(record: Fields) -> bool:
    return "run_type" in record and ("id" in record or "start_time" in record)


def langsmith_runs(record: Fields, reader: MessageReader, outer: Span | None = None) -> Iterator[Span]:
    """A run and those nested in it. Its `session_id` is its project's, and names no conversation."""
    extra, kind, name = _object(record.get("extra")), record["run_type"], record.get("name")
    own = str(record.get("id") or "")
    parent = str(record.get("parent_run_id") or (outer.id if outer else ""))
    root = str(record.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    span = Span(
        str(record.get("trace_id") or root or (outer.trace if outer else "" if parent else own)),
        own,
        parent,
        thread_in(extra.get("metadata")) or thread_in(record.get("metadata")) or str(record.get("thread_id") or ""),
        utc_time(record.get("start_time")),
        utc_time(record.get("end_time")),
        dialect="langsmith",
        children=[str(each) for each in decoded(record.get("child_run_ids")) or ()],
    )
    inputs, outputs = decoded(record.get("inputs")), decoded(record.get("outputs"))
    is_error = bool(record.get("error")) or record.get("status") == "error"
    if kind == "llm":
        span.stop_reason = "error" if is_error else ""
        reader.read(span, inputs, outputs)
    elif kind == "tool" or name in reader.tools:
        if inputs == {} and outputs == {}:  # as after `hide_inputs` and `hide_outputs`
            inputs = None
        if isinstance(inputs, dict) and inputs.keys() == {"input"} and str(inputs["input"]).startswith("{"):
            inputs = inputs["input"]  # where earlier releases of LangChain put all the arguments
        output = outputs["output"] if isinstance(outputs, dict) and outputs.keys() == {"output"} else outputs or None
        span.ran = tool_mention(name, extra.get("tool_call_id"), inputs, output, is_error=is_error)
        span.is_guess = kind != "tool"
        span.is_deferred = str(record.get("error")).startswith("GraphInterrupt")
    yield span
    for child in record.get("child_runs") or ():
        yield from langsmith_runs(child, reader, span)


def _object(value: Any) -> Fields:
    value = decoded(value)
    return value if isinstance(value, dict) else {}
