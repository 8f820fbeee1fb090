"""Pause for a person, with the request and the decisions of `HumanInTheLoopMiddleware`.

LangGraph resumes by running the whole step again, and hands out the answers that it has by their order alone. So the
guard remembers that it asked, what about, and at which place in that order.
"""

from __future__ import annotations

import itertools
from typing import Annotated, Any

from langchain.agents.middleware.human_in_the_loop import ApproveDecision, EditDecision, HITLRequest, RejectDecision
from langchain_core.messages import ToolCall
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from pydantic import BaseModel, Field

from policyfuzz.runtime.guard.conversations import Gate

Choice = Annotated[ApproveDecision | EditDecision | RejectDecision, Field(discriminator="type")]


class ApprovalAnswer(BaseModel, title="Answer"):
    """LangGraph turns down an answer of another shape, and the question stays open."""

    decisions: Annotated[list[Choice], Field(min_length=1, max_length=1)]


class ApprovalRequest:
    """The one question that a step of the graph may have about its call."""

    def __init__(self, gate: Gate, conversation: str, step: str) -> None:
        self._gate, self._conversation, self.step = gate, conversation, step

    def _remembers(self, *fact: object) -> bool:
        return self._gate.remembers(self._conversation, self.step, *fact)

    def _remember(self, *fact: object) -> None:
        self._gate.remember(self._conversation, self.step, *fact)

    @property
    def was_asked(self) -> bool:
        return self._remembers("asked")

    @property
    def is_closed(self) -> bool:
        """An answer counts for one attempt. A retry would otherwise get the same answer again, unseen."""
        return self._remembers("closed")

    def close(self) -> None:
        self._remember("closed")
        self._gate.set_waiting(self._conversation, self.step, is_waiting=False)

    def reopen(self) -> None:
        self._gate.forget(self._conversation, self.step, "closed")
        if self.was_asked:
            self._gate.set_waiting(self._conversation, self.step, is_waiting=True)

    def answer(self, call: ToolCall, description: str) -> Choice:
        """Raises `GraphInterrupt` until there is one."""
        request: HITLRequest = {
            "action_requests": [{"name": call["name"], "args": call["args"], "description": description}],
            "review_configs": [{"action_name": call["name"], "allowed_decisions": ["approve", "edit", "reject"]}],
        }
        places = itertools.count()
        while not self._remembers(*(fact := (next(places), call["name"], call["args"]))):
            try:
                # An answer that is there before the question was put is to another question, and is passed over.
                interrupt(request, response_schema=_SHAPE)
            except GraphInterrupt:
                self._gate.set_waiting(self._conversation, self.step, is_waiting=True)
                self._remember("asked")
                self._remember(*fact)
                raise
        return interrupt(request, response_schema=ApprovalAnswer).decisions[0]


_SHAPE: dict[str, Any] = ApprovalAnswer.model_json_schema()
