"""A scripted model for LangChain agents."""

import asyncio
import os

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.types import Command

os.environ["LANGSMITH_TRACING"] = "false"


class Scripted(BaseChatModel):
    """Makes the calls that the user's latest message lists, one turn at a time. So it has no state to lose."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        start = max(place for place, each in enumerate(messages) if isinstance(each, HumanMessage))
        done = sum(isinstance(each, AIMessage) for each in messages[start:])
        turn = [*messages[start].additional_kwargs["turns"], []][done]
        # Each turn uses the same ids again, as a model may.
        calls = [{"id": f"call_{number}", **each} for number, each in enumerate(turn)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "done", tool_calls=calls))])


def call(name, /, **arguments):
    return {"name": name, "args": arguments}


def job(*turns):
    turns = [each if isinstance(each, list) else [each] for each in turns]
    return {"messages": [HumanMessage("go", additional_kwargs={"turns": turns})]}


def answer(kind, **keys):
    return Command(resume={"decisions": [{"type": kind, **keys}]})


def run(agent, given, thread="t", *, mode="sync", **keys):
    config = {"configurable": {"thread_id": thread} if thread else {}}
    if mode == "async":
        return asyncio.run(agent.ainvoke(given, config, **keys))
    return agent.invoke(given, config, **keys)


def results(output):
    return [each.text for each in output["messages"] if isinstance(each, ToolMessage)]
