"""Pause for a person, with the request and the decisions of `HumanInTheLoopMiddleware`.

LangGraph resumes by running the whole step again, and hands out the answers that it has by their order alone. So the
guard notes with each question its place in that order.
"""

from __future__ import annotations

from typing import Annotated, Any

from langchain.agents.middleware.human_in_the_loop import ApproveDecision, EditDecision, HITLRequest, RejectDecision
from langchain_core.messages import ToolCall
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from pydantic import BaseModel, Field

from policyfuzz.integrations.langchain import internals
from policyfuzz.integrations.langchain.tools import AttachingError

Choice = Annotated[ApproveDecision | EditDecision | RejectDecision, Field(discriminator="type")]


class ApprovalAnswer(BaseModel, title="Answer"):
    """LangGraph turns down an answer of another shape, and the question stays open."""

    decisions: Annotated[list[Choice], Field(min_length=1, max_length=1)]


_SHAPE: dict[str, Any] = ApprovalAnswer.model_json_schema()


def require_checkpointer() -> None:
    if not internals.can_pause():
        raise AttachingError(
            "the project can ask a person, and to pause for one the agent needs a `checkpointer`, "
            "as in create_agent(..., checkpointer=InMemorySaver())"
        )


def new_pause(call: ToolCall, description: str) -> tuple[GraphInterrupt, int]:
    """The exception that puts a question, and its place. Any answer that is there already is to another question."""
    place = 0
    try:
        while True:
            interrupt(_request(call, description), response_schema=_SHAPE)
            place += 1
    except GraphInterrupt as pause:
        return pause, place


def answer_at(place: int, call: ToolCall, description: str) -> Choice:
    """Raises `GraphInterrupt` until there is one."""
    request = _request(call, description)
    for _ in range(place):
        interrupt(request, response_schema=_SHAPE)
    return interrupt(request, response_schema=ApprovalAnswer).decisions[0]


def _request(call: ToolCall, description: str) -> HITLRequest:
    return {
        "action_requests": [{"name": call["name"], "args": call["args"], "description": description}],
        "review_configs": [{"action_name": call["name"], "allowed_decisions": ["approve", "edit", "reject"]}],
    }
