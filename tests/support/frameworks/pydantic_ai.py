"""The driver for Pydantic AI."""

import json
import os

import pytest

from support.frameworks import Call, Result

pytest.importorskip("pydantic_ai")
os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry, UnexpectedModelBehavior, UserError
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from policyfuzz.integrations.pydantic_ai import GuardCapability

ORDINARY_ERRORS = (UnexpectedModelBehavior, UserError)


def scripted(*turns):
    """Each turn is a call, as (tool, arguments) or (tool, arguments, id), or a list of calls. Then it says "done"."""
    waiting = [turn if isinstance(turn, list) else [turn] for turn in turns]

    def next_calls():
        calls = waiting.pop(0) if waiting else []
        return [ToolCallPart(*(each for each in call if each is not None)) for call in calls]

    def reply(messages, info):
        return ModelResponse(next_calls() or [TextPart("done")])

    async def stream(messages, info):
        deltas = [DeltaToolCall(c.tool_name, json.dumps(c.args), tool_call_id=c.tool_call_id) for c in next_calls()]
        yield dict(enumerate(deltas)) or "done"

    return FunctionModel(reply, stream_function=stream)


def told(result):
    """What the model was given for each call of this run."""
    return [part.content for message in result.new_messages() for part in message.parts if type(part) is ToolReturnPart]


def agent(tools, guards, *turns, name="clerk", **options):
    capabilities = [] if guards is None else [GuardCapability(guards, **options)]
    return Agent(
        scripted(*turns), name=name, tools=tools, output_type=[str, DeferredToolRequests], capabilities=capabilities
    )


async def run(agent, conversation="kim", *, has_history=False):
    history = [ModelRequest([UserPromptPart("hello")]), ModelResponse([TextPart("hello")])] * has_history
    return _result(await agent.run("go", conversation_id=conversation, message_history=history))


async def resume(agent, paused, answers, *, altered=None):
    history = ModelMessagesTypeAdapter.validate_json(paused.saved)
    if altered is not None:
        turn = next(each for each in reversed(history) if isinstance(each, ModelResponse))
        next(part for part in turn.tool_calls if part.tool_call_id == paused.asked[0].id).args = altered
    approvals = {call.id: answer for call, answer in zip(paused.asked, answers, strict=True)}
    results = DeferredToolResults(approvals=approvals)
    return _result(await agent.run(message_history=history, deferred_tool_results=results))


def report_error(text):
    raise ModelRetry(text)


def _result(result):
    parts = (part for message in result.new_messages() for part in message.parts)
    texts = [str(part.content) for part in parts if isinstance(part, ToolReturnPart | RetryPromptPart)]
    waiting = result.output.approvals if isinstance(result.output, DeferredToolRequests) else []
    asked = [Call(each.tool_name, each.args_as_dict(), each.tool_call_id) for each in waiting]
    return Result(texts, asked, result.all_messages_json())
