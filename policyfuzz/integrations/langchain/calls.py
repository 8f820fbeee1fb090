"""Take one tool call through the guard: decide, ask if need be, and note how it ended."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.integrations.langchain.approvals import ApprovalRequest
from policyfuzz.integrations.langchain.arguments import real_arguments
from policyfuzz.integrations.own_pauses import OwnPause
from policyfuzz.runtime.guard.arguments import Arguments
from policyfuzz.runtime.guard.conversations import Gate, refusal_text
from policyfuzz.simulator.rulings import Decision, Ruling

ToolOutcome = ToolMessage | Command[Any]


@dataclass
class GuardedCall:
    """`is_approved` if the agent's own middleware has asked. `is_alone` if no other call shares its step."""

    gate: Gate
    conversation: str
    actor: str | None
    node: ToolNode
    request: ToolCallRequest
    question: ApprovalRequest
    is_approved: bool
    is_alone: bool
    _ruling: Ruling | None = field(default=None, init=False)
    _judged: Arguments = field(default_factory=Arguments, init=False, repr=False)
    _is_edited: bool = field(default=False, init=False)
    _own_pause: OwnPause | None = field(default=None, init=False)

    def refusal(self) -> ToolMessage | None:
        """None if `request` may now run, and then it is charged. Raises `GraphInterrupt` to wait for a person."""
        with self.gate.guards.open(self.conversation):  # so that it is read and stored once
            return self._decide()

    def _decide(self) -> ToolMessage | None:
        if self.gate.only_watches:
            self._admit(None)
            return None
        if self.question.is_closed:
            return self._refused("a person's answer counts for one attempt, and that is over")
        # Once a person was asked, their answer decides, even if the reason for asking has gone.
        if not self.question.was_asked:
            refusal = self._admit(self.is_approved or None)
            if self._ruling is None or self._ruling.decision != Decision.REQUIRE_APPROVAL:
                # There is no ruling on a call that goes on from its own pause.
                if refusal is None and (self.is_approved if self._ruling is None else self._ruling.step.asked):
                    self.question.close()
                return refusal
            if not self.gate.has_room_to_ask(self.conversation):
                return self._refused("it needs a person's approval, and too many questions are waiting for an answer")
        if not self.is_alone:
            return self._refused("it needs a person's approval, for which it must be the only call of its turn")
        return self._ask()

    def _ask(self) -> ToolMessage | None:
        call, tool = self.request.tool_call, self.request.tool
        if tool is None:  # it was there when the question was put
            return self._admit(None)
        ruling = self.gate.preview(self.conversation, tool.name, self._arguments(tool), self.actor)
        choice = self.question.answer(
            {**call, "name": tool.name}, f"{tool.name} needs approval: {'; '.join(ruling.reasons)}"
        )
        self.question.close()
        if choice["type"] == "reject":
            refusal = self._admit(False)
            return self._message(f"{refusal.text if refusal else ''} {choice.get('message', '')}".strip())
        if choice["type"] == "edit":
            name, arguments = choice["edited_action"]["name"], choice["edited_action"]["args"]
            tools = [self.request.tool, *self.request.runtime.tools]
            tool = next((each for each in tools if each and each.name == name), None)
            if tool is None:
                return self._refused(f"a person changed it to {name!r}, which is not a tool")
            edited = ToolCall(name=name, args=arguments, id=call["id"], type="tool_call")
            self.request, self._is_edited = self.request.override(tool_call=edited, tool=tool), True
        return self._admit(True)

    def _admit(self, approved: bool | None) -> ToolMessage | None:
        tool, self._ruling = self.request.tool, None
        if tool is None or tool.name == NEW_RUN:
            return self._refused("there is no such tool")
        try:
            arguments = self._arguments(tool)
        except ValueError as error:
            return self._refused(f"its arguments do not fit: {_problems(error)}")
        self._own_pause = OwnPause(self.gate, self.conversation, (self.question.step, tool.name, arguments))
        if self._own_pause.end() and approved is not False:
            return None
        self._ruling = self.gate.admit(self.conversation, tool.name, arguments, self.actor, approved)
        return None if self._ruling.decision == Decision.ALLOW else self._message(refusal_text(self._ruling))

    def _arguments(self, tool: BaseTool) -> Arguments:
        self._judged = real_arguments(self.node, tool, self.request, self.gate.spec.model.tools.get(tool.name, ()))
        return self._judged

    def _refused(self, why: str) -> ToolMessage:
        return self._message(f"This call was not made: {why}.")

    def _message(self, text: str) -> ToolMessage:
        call = self.request.tool_call
        return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        except ParentCommand:  # how a tool hands over, once its work is done
            raise
        except GraphInterrupt:  # the tool, or an agent that it calls, waits for a person; it will be run again
            if self._own_pause is not None:
                self._own_pause.begin(self._ruling)
            self.question.reopen()
            raise
        except BaseException:
            self._failed()
            raise

    def finished(self, result: ToolOutcome) -> ToolOutcome:
        if any(each.status == "error" for each in _messages_in(result)):
            self._failed()
        if self._is_edited and isinstance(result, ToolMessage) and isinstance(result.content, str):
            call = self.request.tool_call
            edited = self._judged.masked(str(call["args"]))
            note = f"A person changed this call to {call['name']} with {edited}. Its result:"
            return result.model_copy(update={"content": f"{note}\n{result.content}"})
        return result

    def _failed(self) -> None:
        if self._ruling is not None:
            self.gate.failed(self.conversation, self._ruling)


def _messages_in(result: object) -> Iterator[ToolMessage]:
    if isinstance(result, ToolMessage):
        yield result
    elif isinstance(result, Command):
        yield from _messages_in(list(result.update.values()) if isinstance(result.update, dict) else result.update)
    elif isinstance(result, list):
        for each in result:
            yield from _messages_in(each)


def _problems(error: ValueError) -> str:
    """Without the values, since those that were injected are not for the model to see."""
    if not hasattr(error, "errors"):
        return str(error)
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
