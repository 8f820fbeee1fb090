"""Record fixtures/traces again, from each real instrumentation under a scripted model. Nothing leaves this machine.

    pip install pydantic-ai-slim langchain openai-agents langfuse langsmith opentelemetry-exporter-otlp-proto-common \
        openinference-instrumentation-langchain openinference-instrumentation-openai-agents
    python scripts/record_traces.py [--to FOLDER] [NAME ...]

`phoenix` needs `arize-phoenix` and `opentelemetry-sdk<1.42` in an environment of their own,
and is recorded only when it is named.
Every recording is of the same two conversations, `SCRIPT`.
"""

import argparse
import asyncio
import base64
import gzip
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

# By conversation, the calls that the model makes at each turn. `delegate` runs a second agent, which plays `NESTED`.
SCRIPT = {
    "kim": [
        [("look_up", {"order": "A1"})],
        [("refund", {"order": "A1", "amount": 30}), ("refund", {"order": "A1", "amount": 30})],
        [("delegate", {"task": "tell Kim"})],
    ],
    "lee": [[("look_up", {"order": "B2"})], [("refund", {"order": "B2", "amount": 999})]],
}
NESTED = [[("notify", {"to": "kim@example.com"})]]


def shop(run_nested, error):
    """The tools. A refund of over 100 raises `error`."""

    def look_up(order: str) -> dict:
        """Find an order."""
        return {"order": order, "total": 60}

    def refund(order: str, amount: int) -> str:
        """Pay back."""
        if amount > 100:
            raise error("too much")
        return "refunded"

    def notify(to: str) -> str:
        """Send a note."""
        return "sent"

    def delegate(task: str) -> str:
        """Ask a colleague."""
        return run_nested([notify])

    return [look_up, refund, delegate]


def numbered(turns, prefix="call"):
    """The ids start again in each conversation, as some servers have it."""
    numbers = iter(range(99))
    return [[(name, arguments, f"{prefix}_{next(numbers)}") for name, arguments in turn] for turn in turns]


def run_pydantic_ai(**settings):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.models.instrumented import InstrumentationSettings

    def agent(tools, turns):
        def reply(messages, info):
            return ModelResponse([ToolCallPart(*each) for each in turns.pop(0)] if turns else [TextPart("done")])

        return Agent(FunctionModel(reply), name="clerk", tools=tools)

    def nested(tools):
        with ThreadPoolExecutor() as pool:
            return (
                pool.submit(copy_context().run, asyncio.run, agent(tools, numbered(NESTED)).run("go")).result().output
            )

    Agent.instrument_all(InstrumentationSettings(**settings))
    for conversation, turns in SCRIPT.items():
        agent(shop(nested, ModelRetry), numbered(turns)).run_sync("go", conversation_id=conversation)


def run_langchain(callbacks=(), key="thread_id"):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.tools import ToolException, tool

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    def run(tools, turns, config=None):
        calls = [[dict(zip(("name", "args", "id"), each, strict=True)) for each in turn] for turn in numbered(turns)]
        model = Model(messages=iter([*(AIMessage("", tool_calls=each) for each in calls), AIMessage("done")]))
        tools = [tool(each).model_copy(update={"handle_tool_error": True}) for each in tools]
        return create_agent(model, tools).invoke({"messages": [("user", "go")]}, config)["messages"][-1].text

    for conversation, turns in SCRIPT.items():
        config = {"metadata": {key: conversation}, "callbacks": list(callbacks)}
        run(shop(lambda tools: run(tools, NESTED), ToolException), turns, config)


def run_openai_agents():
    from agents import Agent, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call
    from openinference.instrumentation import using_session

    def run(tools, turns):
        steps = [[function_call(name, given, call_id=id) for name, given, id in turn] for turn in numbered(turns)]
        model = ScriptedModel([*steps, [assistant_message("done")]])
        agent = Agent(name="clerk", tools=[function_tool(each) for each in tools], model=model)
        return Runner.run_sync(agent, "go").final_output

    for conversation, turns in SCRIPT.items():
        with using_session(conversation):
            run(shop(lambda tools: run(tools, NESTED), RuntimeError), turns)


def run_by_hand(as_tool, in_conversation):
    """A loop with no framework, whose tools are traced by a decorator."""

    def run(tools, turns):
        by_name = {each.__name__: as_tool(each) for each in tools}
        for name, arguments in (call for turn in turns for call in turn):
            try:
                by_name[name](**arguments)
            except RuntimeError:
                continue
        return "done"

    for conversation, turns in SCRIPT.items():
        in_conversation(conversation, lambda turns=turns: run(shop(lambda t: run(t, NESTED), RuntimeError), turns))


def tracing():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def otlp(exporter):
    """As the collector's file exporter writes it: a batch on each line, with ids in hexadecimal."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    spans = exporter.get_finished_spans()
    batches = [encode_spans(spans[start : start + 8]) for start in range(0, len(spans), 8)]
    text = lines(MessageToDict(each, use_integers_for_enums=True) for each in batches)
    return re.sub(r'("(?:traceId|spanId|parentSpanId)":")([^"]+)', lambda m: m[1] + base64.b64decode(m[2]).hex(), text)


def lines(records):
    return "".join(json.dumps(each, separators=(",", ":"), default=str) + "\n" for each in records)


def genai(**settings):
    provider, exporter = tracing()
    run_pydantic_ai(tracer_provider=provider, **settings)
    return exporter


def openinference_langchain(**settings):
    from openinference.instrumentation import TraceConfig
    from openinference.instrumentation.langchain import LangChainInstrumentor

    provider, exporter = tracing()
    LangChainInstrumentor().instrument(tracer_provider=provider, config=TraceConfig(**settings))
    run_langchain()
    return exporter


def openinference_agents():
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    provider, exporter = tracing()
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
    run_openai_agents()
    return otlp(exporter)


def phoenix():
    """The frame that Phoenix's own query makes of the LangChain spans, from a database in memory."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from phoenix.db import models
    from phoenix.db.engines import aio_sqlite_engine, get_async_db_url
    from phoenix.db.insertion.span import insert_span
    from phoenix.trace.dsl import SpanQuery
    from phoenix.trace.otel import decode_otlp_span
    from sqlalchemy.ext.asyncio import AsyncSession

    request = encode_spans(openinference_langchain().get_finished_spans())

    async def query():
        engine = aio_sqlite_engine(get_async_db_url("sqlite:///:memory:"), migrate=False)
        async with engine.begin() as connection:
            await connection.run_sync(models.Base.metadata.create_all)
        async with AsyncSession(engine) as session:
            for span in request.resource_spans[0].scope_spans[0].spans:
                await insert_span(session, decode_otlp_span(span), "default")
            frame = await session.run_sync(SpanQuery(), project_name="default")
        await engine.dispose()
        return frame

    return asyncio.run(query()).to_json(orient="records", lines=True, date_format="iso", date_unit="us")


def mock_server():
    """Its address, and the list in which it keeps the JSON that it is sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}"))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

        do_GET = do_PATCH = do_POST  # noqa: N815

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}", received


def langsmith(*, by_hand):
    """The runs that the SDK sends, as its own `Run` holds them, which is what `list_runs` gives."""
    from langchain_core.tracers import LangChainTracer
    from langsmith import Client, trace, traceable, tracing_context
    from langsmith.schemas import Run

    address, received = mock_server()
    info = {
        "batch_ingest_config": {
            "use_multipart_endpoint": False,
            "size_limit": 100,
            "size_limit_bytes": None,
            "scale_up_nthreads_limit": 1,
            "scale_up_qsize_trigger": 1000,
            "scale_down_nempty_trigger": 4,
        }
    }
    client = Client(api_url=address, api_key="none", info=info, omit_traced_runtime_info=True)

    def in_conversation(conversation, run):
        with tracing_context(enabled=True, client=client), trace("clerk", metadata={"thread_id": conversation}):
            run()

    if by_hand:
        run_by_hand(traceable(run_type="tool"), in_conversation)
    else:
        run_langchain([LangChainTracer(client=client)])
    client.flush()
    runs = {}
    for run in (run for batch in received for key in ("post", "patch") for run in batch.get(key, [])):
        runs.setdefault(run["id"], {}).update({key: value for key, value in run.items() if value is not None})
    newest_first = sorted(runs.values(), key=lambda run: run["start_time"], reverse=True)
    return lines(Run(**run).model_dump(mode="json", exclude={"attachments", "serialized"}) for run in newest_first)


def langfuse(*, by_hand):
    """The spans that the SDK sends. Langfuse's server makes its observations of these."""
    from langfuse import Langfuse, observe, propagate_attributes
    from langfuse.langchain import CallbackHandler
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter = InMemorySpanExporter()
    client = Langfuse(public_key="pk", secret_key="none", base_url=mock_server()[0], span_exporter=exporter)

    def in_conversation(conversation, run):
        with client.start_as_current_observation(name="clerk"), propagate_attributes(session_id=conversation):
            run()

    if by_hand:
        run_by_hand(observe(as_type="tool"), in_conversation)
    else:
        run_langchain([CallbackHandler()], key="langfuse_session_id")
    client.flush()
    return otlp(exporter)


RECORDINGS = {
    "genai": lambda: otlp(genai()),
    "genai-console": lambda: "".join(each.to_json() + "\n" for each in genai().get_finished_spans()),
    "genai-no-content": lambda: otlp(genai(include_content=False)),
    "openinference-langchain": lambda: otlp(openinference_langchain()),
    "openinference-hidden": lambda: otlp(openinference_langchain(hide_inputs=True, hide_outputs=True)),
    "openinference-agents": openinference_agents,
    "langsmith-langchain": lambda: langsmith(by_hand=False),
    "langsmith-decorator": lambda: langsmith(by_hand=True),
    "langfuse-langchain": lambda: langfuse(by_hand=False),
    "langfuse-decorator": lambda: langfuse(by_hand=True),
    "phoenix": phoenix,
}


def save(name, folder):
    # A stack trace names the files of the machine that made it.
    text = re.sub(r'File (\\*")[^"\\]*/', r"File \1", RECORDINGS[name]())
    suffix = "json" if name.endswith("console") else "jsonl"
    (folder / f"{name}.{suffix}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for name in RECORDINGS if name != "phoenix"])
    parser.add_argument("--to", type=Path, default=Path(__file__).parent.parent / "fixtures" / "traces")
    options = parser.parse_args()
    for key in [key for key in os.environ if key.startswith(("LANGSMITH", "LANGCHAIN", "LANGFUSE", "OTEL"))]:
        del os.environ[key]
    os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PHOENIX_TELEMETRY_ENABLED="false")
    if len(options.names) == 1:
        save(options.names[0], options.to)
        return
    for name in options.names:  # an instrumentation patches its whole process
        subprocess.run([sys.executable, __file__, "--to", options.to, name], check=True)


if __name__ == "__main__":
    main()
