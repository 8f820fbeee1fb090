"""The driver for LangChain."""

import copy
import os
import uuid

import pytest

from support.frameworks import Call, Result

pytest.importorskip("langchain")
os.environ["LANGSMITH_TRACING"] = "false"

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from policyfuzz.integrations.langchain import GuardMiddleware

ORDINARY_ERRORS = ()


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def _replies(turns):
    for turn in turns:
        calls = turn if isinstance(turn, list) else [turn]
        ids = [uuid.uuid4().hex if each.id is None else each.id for each in calls]
        made = [{"name": each.tool, "args": each.arguments, "id": id} for each, id in zip(calls, ids, strict=True)]
        yield AIMessage("", tool_calls=made)
    while True:
        yield AIMessage("done")


def agent(tools, guards, *turns, name="clerk", **options):
    tools = [tool(each).model_copy(update={"handle_tool_error": True}) for each in tools]
    middleware = [] if guards is None else [GuardMiddleware(guards, **options)]
    model = Model(messages=_replies(turns))
    return create_agent(model, tools, middleware=middleware, name=name, checkpointer=InMemorySaver())


async def run(agent, conversation="kim", *, has_history=False):
    messages = [*[HumanMessage("hello"), AIMessage("hello")] * has_history, HumanMessage("go")]
    if conversation is None:  # LangGraph has no checkpoints without an id
        return _result(await agent.copy({"checkpointer": None}).ainvoke({"messages": messages}), None, None)
    config = {"configurable": {"thread_id": conversation}}
    return _result(await agent.ainvoke({"messages": messages}, config), agent.checkpointer, config)


async def resume(agent, paused, answers, *, altered=None):
    saver, config, pauses, seen = paused.saved
    agent = agent.copy({"checkpointer": (saver := _copied(saver))})
    if altered is not None:
        turn = next(each for each in reversed(agent.get_state(config).values["messages"]) if type(each) is AIMessage)
        next(each for each in turn.tool_calls if each["id"] == paused.asked[0].id)["args"] = altered
        agent.update_state(config, {"messages": [turn]}, as_node="model")
    decisions = [{"decisions": [{"type": "approve" if each else "reject"}]} for each in answers]
    given = decisions[0] if len(pauses) == 1 else dict(zip(pauses, decisions, strict=True))
    return _result(await agent.ainvoke(Command(resume=given), config), saver, config, seen)


def report_error(text):
    raise ToolException(text)


def _copied(saver):
    twin = InMemorySaver()
    twin.storage, twin.writes, twin.blobs = copy.deepcopy((saver.storage, saver.writes, saver.blobs))
    return twin


def _result(output, saver, config, seen=0):
    messages = output["messages"]
    start = max(place for place, each in enumerate(messages) if type(each) is HumanMessage)
    told = [each.text for each in messages[start:] if type(each) is ToolMessage]
    pauses = [(each.value["action_requests"][0], each.id) for each in output.get("__interrupt__", ())]
    turn = next(each for each in reversed(messages) if type(each) is AIMessage)
    asked = {
        key: Call(made["name"], made["args"], made["id"])
        for made in turn.tool_calls
        for shown, key in pauses
        if (shown["name"], shown["args"]) == (made["name"], made["args"])
    }
    return Result(told[seen:], list(asked.values()), (saver, config, list(asked), len(told)))
