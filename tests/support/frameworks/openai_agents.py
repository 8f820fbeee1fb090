"""The driver for the OpenAI Agents SDK."""

import itertools
import json

import pytest

import policyfuzz as pf
from support.frameworks import Call, Result

pytest.importorskip("agents")

from agents import Agent, AgentsException, Runner, RunState, UserError, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from policyfuzz.integrations.openai_agents import guarded

ORDINARY_ERRORS = (AgentsException,)
_IDS = itertools.count()
set_tracing_disabled(True)


def _item(call):
    return function_call(call.tool, call.arguments, call_id=f"id-{next(_IDS)}" if call.id is None else call.id)


def agent(tools, guards, *turns, name="clerk", **options):
    steps = [[_item(each) for each in (turn if isinstance(turn, list) else [turn])] for turn in turns]
    model = ScriptedModel([*steps, *([assistant_message("done")] for _ in range(5))])
    built = Agent(name=name, tools=[function_tool(each) for each in tools], model=model)
    return built if guards is None else guarded(built, guards, **options)


async def run(agent, conversation="kim", *, has_history=False):
    history = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "hello"}] * has_history
    given = [*history, {"role": "user", "content": "go"}]
    return await _result(agent, given, context={"conversation_id": conversation})


async def resume(agent, paused, answers, *, altered=None):
    text, answered = paused.saved
    if altered is not None:
        old, new = (
            json.dumps(json.dumps(each, separators=(",", ":"))) for each in (paused.asked[0].arguments, altered)
        )
        assert old in text
        text = text.replace(old, new)
    state = await RunState.from_string(agent, text)
    for question, answer in zip(state.get_interruptions(), answers, strict=True):
        (state.approve if answer else state.reject)(question)
    return await _result(agent, state, answered)


def report_error(text):
    """The SDK's only report is the sentence that it makes of an exception."""
    raise RuntimeError(text)


async def _result(agent, given, answered=(), **options):
    try:
        result = await Runner.run(agent, given, **options)
    except UserError as error:  # the SDK puts this around whatever comes out of a tool
        raise error.__cause__ if isinstance(error.__cause__, pf.UsageError) else error from None
    outputs = {each.call_id: str(each.output) for each in result.new_items if each.type == "tool_call_output_item"}
    made = [each.call_id for each in result.new_items if each.type == "tool_call_item"]
    told = [outputs[each] for each in made if each in outputs and each not in answered]
    asked = [Call(each.tool_name, json.loads(each.arguments), each.call_id) for each in result.interruptions]
    return Result(told, asked, (result.to_state().to_string(), set(outputs)) if asked else None)
