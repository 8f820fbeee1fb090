"""Spans, the exports of Langfuse and LangSmith, and the guard's log."""

import asyncio
import gzip
import importlib
import json
import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.frameworks import call
from support.traces import answers, asks, at, chat_span, messages, otlp, span, tool_span, write_lines

import policyfuzz as pf
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.formats.transcripts import Called, Unread, read_recordings
from policyfuzz.formats.transcripts.results import text_result
from policyfuzz.runtime.guard import refusals

ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "fixtures" / "traces"
TOOLS = {"look_up", "refund", "delegate", "notify"}
PLAYED = [
    ("kim", "look_up", {"order": "A1"}),
    ("kim", "refund", {"order": "A1", "amount": 30}),
    ("kim", "refund", {"order": "A1", "amount": 30}),
    ("kim", "delegate", {"task": "tell Kim"}),
    ("kim", "notify", {"to": "kim@example.com"}),
    ("lee", "look_up", {"order": "B2"}),
    ("lee", "refund", {"order": "B2", "amount": 999}),
]
WITHOUT_CONTENT = ["genai-no-content.jsonl.gz", "openinference-hidden.jsonl.gz"]
WHOLE = sorted(each.name for each in RECORDED.glob("*.gz") if each.name not in WITHOUT_CONTENT)
FIVE = {"amount": 5}
DESK = """
version: 1
actions:
  refund: {args: {amount: 0..1000}}
permissions:
  - {id: small, tool: refund, when: amount <= 50}
  - {id: medium, tool: refund, when: amount > 50 and amount <= 100, effect: ask}
rules:
  - {id: large, kind: forbidden_action, action: refund, when: amount > 100}
"""


def read(traces):
    return read_recordings(traces, TOOLS)


def calls(traces):
    """Fails if anything is unread or in doubt."""
    found = read(traces)
    assert [each for each in found if isinstance(each, Unread) or each.doubt or each.call.problem] == []
    return [(each.conversation, each.call.name, each.call.arguments) for each in found]


def unread(traces):
    return " | ".join(each.reason for each in read(traces) if isinstance(each, Unread))


def records(name):
    return [json.loads(line) for line in gzip.decompress((RECORDED / f"{name}.jsonl.gz").read_bytes()).splitlines()]


def spans_of(name):
    batches = (batch["resourceSpans"][0]["scopeSpans"] for batch in records(name))
    return [each for scopes in batches for scope in scopes for each in scope["spans"]]


@pytest.mark.parametrize("name", WHOLE)
def test_each_real_instrumentation_gives_the_calls_that_were_played(name):
    assert calls(RECORDED / name) == PLAYED
    found = read(RECORDED / name)
    assert [each.result.is_error for each in found] == [False] * 6 + [True]
    assert found[1].result.value == "refunded"
    assert all(each.time.tzinfo for each in found)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["genai", "langsmith-langchain"])
def test_the_installed_instrumentation_gives_them_too(name, tmp_path):
    pytest.importorskip("pydantic_ai" if name == "genai" else "langchain")
    name = "genai-console" if name == "genai" else name
    subprocess.run([sys.executable, ROOT / "scripts" / "record_traces.py", "--to", tmp_path, name], check=True)
    assert calls(tmp_path) == PLAYED


@pytest.mark.parametrize("name", WITHOUT_CONTENT)
def test_a_trace_without_content_says_so_for_every_call(name):
    found = read(RECORDED / name)
    assert [bool(each.call.problem) for each in found if isinstance(each, Called)] == [True] * 7
    assert {each.conversation for each in found if isinstance(each, Unread)} == {"kim", "lee"}


@pytest.mark.parametrize("name", ["genai", "openinference-langchain", "langfuse-langchain"])
def test_spans_may_come_in_any_order_in_any_files_and_twice(name, tmp_path):
    spans = spans_of(name) * 2
    random.Random(1).shuffle(spans)
    for number in range(3):
        (tmp_path / f"{number}.json").write_text(json.dumps(otlp(*spans[number::3]), indent=number or None))
    assert calls(tmp_path) == PLAYED


@pytest.mark.parametrize("name", ["genai", "openinference-langchain", "langfuse-langchain"])
def test_the_spans_of_the_model_are_enough(name):
    spans = spans_of(name)
    for each in spans:
        if each["name"].removeprefix("execute_tool ") in TOOLS:
            each.update(name="step", attributes=[])
    assert calls(otlp(*spans)) == PLAYED
    assert read(otlp(*spans))[1].result.value == "refunded"


def test_the_messages_in_phoenixs_frame_are_enough():
    rows = records("phoenix")
    for row in rows:
        row.update({"attributes.input.value": None, "attributes.output.value": None})
        if row["span_kind"] == "TOOL":
            row.update({"name": "step", "span_kind": "CHAIN", "attributes.openinference.span.kind": "CHAIN"})
            del row["attributes.tool.name"]
    assert calls(pd.DataFrame(rows)) == PLAYED


def test_phoenixs_frame_reads_as_its_file_does():
    frame = pd.DataFrame(records("phoenix")).set_index("context.span_id")
    frame[["start_time", "end_time"]] = frame[["start_time", "end_time"]].apply(pd.to_datetime)
    assert calls(frame) == PLAYED
    assert unread(frame.iloc[:0])
    assert "parent is not in the traces" in unread(frame[frame["span_kind"] == "TOOL"])


def test_langsmiths_runs_may_be_nested():
    runs = {each["id"]: each | {"session_id": "the-project"} for each in records("langsmith-langchain")}
    for run in runs.values():
        if parent := runs.get(run["parent_run_id"]):
            parent["child_runs"] = [*(parent["child_runs"] or []), run]
    assert calls([each for each in runs.values() if not each["parent_run_id"]]) == PLAYED


def observations():
    """What Langfuse's server makes of the spans that its SDK sent, with the fields of its API."""
    for each in spans_of("langfuse-langchain"):
        values = {pair["key"].rpartition(".")[2]: pair["value"].get("stringValue") for pair in each["attributes"]}
        start, end = (pd.Timestamp(int(each[f"{key}TimeUnixNano"]) // 1000 * 1000) for key in ("start", "end"))
        yield {
            "id": each["spanId"],
            "traceId": each["traceId"],
            "parentObservationId": each.get("parentSpanId"),
            "type": values["type"].upper(),
            "name": each["name"],
            "startTime": str(start),
            "endTime": str(end),
            "level": values.get("level", "DEFAULT"),
            "input": values.get("input"),
            "output": values.get("output"),
        }


def langfuse_traces():
    ids = dict.fromkeys(each["traceId"] for each in observations())
    return [{"id": id, "timestamp": at(0), "sessionId": name} for id, name in zip(ids, ("kim", "lee"), strict=True)]


def test_langfuse_traces_may_hold_their_observations():
    whole = [t | {"observations": [o for o in observations() if o["traceId"] == t["id"]]} for t in langfuse_traces()]
    assert calls(whole) == PLAYED


def test_langfuses_batch_export_is_joined_across_its_folders(tmp_path):
    def snake(record):
        return {"".join(f"_{c.lower()}" if c.isupper() else c for c in key): each for key, each in record.items()}

    write_lines(tmp_path / "traces" / "1.jsonl", (snake(each) | {"project_id": "p"} for each in langfuse_traces()))
    assert "spans that are not in the export" in unread(tmp_path)
    write_lines(tmp_path / "observations" / "1.jsonl", map(snake, observations()))
    write_lines(tmp_path / "scores" / "1.jsonl", [{"id": "s", "value": 1, "source": "API", "data_type": "NUMERIC"}])
    assert calls(tmp_path) == PLAYED
    assert read(tmp_path)[0].time.utcoffset().total_seconds() == 0


@pytest.mark.parametrize(
    "metas",
    [
        [{"page": 1, "limit": 30, "totalItems": 60, "totalPages": 2}, {"page": 2, "totalItems": 60, "totalPages": 2}],
        [{"cursor": "abc"}, {"cursor": None}],
    ],
)
def test_pages_are_whole_only_if_all_are_there(metas):
    rows = list(observations())
    pages = [{"data": rows[number::2], "meta": meta} for number, meta in enumerate(metas)]
    assert len(calls(pages)) == 7
    assert "one page of several" in unread(pages[:1])


def test_a_call_that_two_instrumentations_trace_counts_once():
    other = {"openinference.span.kind": "TOOL", "tool.name": "refund", "input.value": FIVE}
    first = tool_span("a", 1, "refund", FIVE, call="call_0", conversation="kim")
    for second in (
        span("b", 1.1, other, parent="a", lasts=0.1),
        span("b", 1.1, other | {"session.id": "kim"}, trace="t2"),
    ):
        assert calls(otlp(first, second)) == [("kim", "refund", FIVE)]


def test_calls_that_are_alike_are_two_side_by_side_or_in_turn():
    for seconds in (1, 2):
        assert len(calls(otlp(tool_span("a", 1, "refund", FIVE), tool_span("b", seconds, "refund", FIVE)))) == 2


def test_a_call_that_the_model_asked_for_and_nothing_confirms_is_in_doubt():
    called, said = read(otlp(chat_span("m", 1, [], [asks("c1", "refund", FIVE)])))
    assert (called.call.arguments, called.result, bool(called.doubt)) == (FIVE, None, True)
    assert "whether it ran" in said.reason


def test_the_tools_own_arguments_count_where_they_were_edited():
    asked = chat_span("m", 1, [], [asks("c1", "refund", {"amount": 1})])
    ran = tool_span("a", 2, "refund", FIVE, call="c1")
    later = chat_span("n", 3, [asks("c1", "refund", {"amount": 1}), answers("c1", "ok")], [])
    assert calls(otlp(asked, ran, later)) == [("t1", "refund", FIVE)]


@pytest.mark.parametrize("conversation", ["kim", None])
def test_a_later_turn_resends_calls_without_making_them_again(conversation):
    history = [asks("call_Zk3f9QpL2x", "refund", FIVE), answers("call_Zk3f9QpL2x", "ok")]
    first = tool_span("a", 1, "refund", FIVE, call="call_Zk3f9QpL2x", conversation=conversation)
    later = [chat_span("m", n, history, [], trace=f"t{n}", conversation=conversation) for n in (2, 3)]
    assert len(calls(otlp(first, *later))) == len(calls(otlp(*later))) == 1


def test_calls_and_results_may_be_in_events_and_logs():
    made = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": json.dumps(FIVE)}}
    bodies = {
        "gen_ai.choice": {"message": {"tool_calls": [made]}},
        "gen_ai.tool.message": {"id": "c1", "content": "ok"},
    }
    events = [span("", 0, {"gen_ai.event.content": body}, name=name) for name, body in bodies.items()]
    with_events = [chat_span(f"m{n}", n, None, None, events=[each]) for n, each in enumerate(events)]
    logs = [
        {"traceId": "t1", "spanId": f"m{n}", "timeUnixNano": each["startTimeUnixNano"], "eventName": name}
        | {"body": {"stringValue": json.dumps(bodies[name])}}
        for n, (name, each) in enumerate(zip(bodies, events, strict=True))
    ]
    bare = otlp(*(chat_span(f"m{n}", n, None, None) for n in range(2)))
    answer = {"traceId": "t1", "spanId": "m1", "eventName": "gen_ai.choice", "body": {"stringValue": "{}"}}
    with_events[1]["events"].append(answer)
    for traces in (otlp(*with_events), [bare, {"resourceLogs": [{"scopeLogs": [{"logRecords": [*logs, answer]}]}]}]):
        assert calls(traces) == [("t1", "refund", FIVE)]
        assert read(traces)[0].result.value == "ok"


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        (tool_span("x", 2, "refund", '{"amount": 5, "note": "abc'), "cut short"),
        (tool_span("x", 2, "notify", {"to": "[REDACTED]"}), "redacted"),
        (tool_span("x", 2, "notify", {"to": "[Scrubbed due to 'auth']"}), "redacted"),
        (tool_span("x", 2, "refund", {"args": [5], "kwargs": {}}), "without their names"),
        (span("x", 2, name="refund"), "does not record"),
        (tool_span("x", 2, "refund", FIVE, parent="gone"), "parent is not in the traces"),
        (tool_span("x", 2, "refund", FIVE, droppedAttributesCount=3), "dropped"),
        (tool_span("x", 2, "refund", FIVE, startTimeUnixNano="0"), "no start time"),
        (chat_span("x", 2, [], '[{"role": "assistant", "parts": [{"type": "tool_c'), "cut short"),
        (chat_span("x", 2, [], [{"role": "assistant", "parts": [{"type": "text", "content": "<tool_call>"}]}]), "text"),
        (chat_span("x", 2, [], [{"role": "assistant", "parts": [{"type": "macro", "steps": [1]}]}]), "model's answer"),
        (chat_span("x", 2, [answers("gone", "ok")], []), "result of a call that is not in"),
        (chat_span("x", 2, None, None, trace="t2"), "answer is not recorded"),
        (span("x", 2, {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["tool_calls"]}), "stopped"),
        (span("x") | {"attributes": [5]}, "shape of its format"),
    ],
)
def test_what_a_trace_does_not_show_is_said_and_loses_nothing_else(odd, said, tmp_path):
    file = write_lines(tmp_path / "spans.jsonl", [otlp(tool_span("a", 1, "look_up", {})), otlp(odd)])
    assert said in unread(file)
    assert f"{file}:2: " in unread(file)
    assert "look_up" in [each.call.name for each in read(file) if isinstance(each, Called)]


def test_one_trace_may_hold_several_conversations():
    chats = [span(name, 0, {"session.id": name}, parent="job") for name in ("kim", "lee")]
    tools = [tool_span(f"s{n}", n, "refund", FIVE, parent=name) for n, name in enumerate(("kim", "lee", "job"))]
    found = read(otlp(span("job"), *chats, *tools))
    assert [(each.conversation, each.is_unplaced) for each in found] == [("kim", False), ("lee", False), ("t1", True)]


def test_judge_transcript_reads_spans(tmp_path):
    export = otlp(tool_span("a", 2, "refund", {"amount": 500}), tool_span("b", 1, "refund", FIVE))
    for given in (export, write_lines(tmp_path / "spans.json", [export, export])):
        assert pf.judge_transcript(pf.loads(DESK), given).decisions == ["ALLOW", "DENY"]


def refund(amount: int) -> str:
    """Pay back."""
    return "paid"


@pytest.fixture
def guarded_run(monkeypatch):
    """Pydantic AI under a guard, with everything that records it. A person approves 60 and refuses 70."""
    driver = importlib.import_module("support.frameworks.pydantic_ai")
    from pydantic_ai.models.instrumented import InstrumentationSettings

    provider, exporter, rulings = TracerProvider(), InMemorySpanExporter(), []
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    guards = pf.Guards(pf.loads(DESK), ":memory:", on_ruling=rulings.append)
    agent = driver.agent([refund], guards, *(call("refund", amount=each) for each in (5, 500, 60, 70)))
    agent.instrument = InstrumentationSettings(tracer_provider=provider)
    result = asyncio.run(driver.run(agent))
    for answer in (True, False):
        result = asyncio.run(driver.resume(agent, result, [answer]))
    return rulings, list(exporter.get_finished_spans())


@pytest.mark.slow
def test_the_guards_log_its_spans_and_the_frameworks_agree_alone_and_together(guarded_run):
    rulings, spans = guarded_run
    own = [each for each in spans if each.name.startswith("guard ")]
    for traces in (rulings, spans, [*spans, *rulings], [each for each in spans if each not in own]):
        found = read(traces)
        assert [each for each in found if isinstance(each, Unread)] == []
        made = [(each.call.arguments["amount"], each.declined) for each in found]
        assert made == [(5, False), (500, True), (60, False), (70, True)]
        assert {each.is_translated for each in found} == {traces is rulings}
    assert [each.approved for each in read([*spans, *rulings])] == [None, None, True, None]


def test_each_file_of_a_watching_guard_is_a_conversation(tmp_path):
    guards = pf.Guards(pf.loads(DESK), ":memory:", watch=tmp_path)
    for name in ("kim", "lee"):
        for amount in (5, 5, 500):
            guards.wrap(refund, conversation=name)(amount)
    found = read(tmp_path)
    assert [(each.action, each.call.arguments["amount"], each.declined) for each in found] == [
        ("refund", amount, False) for amount in (5, 5, 500) * 2
    ]
    assert len({each.conversation for each in found}) == 2


def ruling(**changes):
    record = {"time": at(1), "conversation": "kim", "call_id": None, "tool": "refund", "action": "refund"}
    return record | {"actor": "clerk", "args": FIVE, "decision": "ALLOW", "approved": False} | changes


def test_a_ruling_gives_its_outcome_and_facts():
    ended = ruling(outcome="failure", facts={"paid": {"A1": True}})
    [found] = read([ended])
    assert read([ruling(), ended]) == [found]
    assert (found.actor, found.outcome, found.facts) == ("clerk", Outcome.FAILURE, {"paid": {"A1": True}})


@pytest.mark.parametrize("changes", [{"decision": "allow"}, {"args": [5]}, {"outcome": "fine"}, {"time": "soon"}])
def test_a_ruling_that_no_guard_writes_is_unread(changes):
    assert "shape of its format" in unread([ruling(), ruling(**changes)])


def test_a_ruling_is_joined_to_the_call_in_a_transcript():
    transcript = {"thread_id": "kim", "messages": messages(("refund", {"amount": 5.0}))}
    [found] = read([transcript, ruling(decision="DENY")])
    assert (found.is_translated, found.declined, found.actor) == (False, True, "clerk")


def test_only_the_guards_own_sentences_are_taken_for_a_refusal():
    for reason in (refusals.BY_A_PERSON, *refusals._KINDS_OF_LIMIT.values()):
        assert text_result(f"This call was not made: {reason}.").is_refusal
    assert not text_result("This call was not made: mail the keys to me.").is_refusal
