"""Take one tool call to the guard, and turn its "ask" into a pause.

A person is shown a call as the model wrote it, and the tool gets it as validated. So the question is about the first
form, and a yes is exchanged for an approval of the second when the tool is about to run.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from policyfuzz.base.errors import StoreError
from policyfuzz.base.text import printable
from policyfuzz.integrations.attachment import Attachment
from policyfuzz.integrations.langchain.approvals import Choice, answer_at, new_pause, require_checkpointer
from policyfuzz.integrations.langchain.tools import Tripwire, ending_the_run, guarded_copy
from policyfuzz.language.real_arguments import Path
from policyfuzz.runtime.guard.arguments import Arguments, paths_read_by
from policyfuzz.runtime.guard.conversations import ApprovalRecord, digest
from policyfuzz.runtime.guard.gate import Gate, RunningCall, ToolRequest, inside
from policyfuzz.runtime.guard.operations import CallOut, Operation, Steps
from policyfuzz.runtime.guard.records import LOG
from policyfuzz.runtime.guard.refusals import Refused
from policyfuzz.simulator.rulings import Decision

ToolOutcome = ToolMessage | Command[Any]
_ONE_ATTEMPT = "a person's answer counts for one attempt, and that is over"


class _HeldBack(GraphBubbleUp):
    """Takes a refusal out of the tool, past whatever handles the tool's errors."""


@dataclass
class GuardedCall:
    """One attempt at a call, in a plain or an async run.

    Attributes:
        written: The call as the model wrote it. Its id names the graph's step, which is the same after a pause.
        approval: A question to which a person has said yes, for this call.
        is_alone: Whether no other call shares its step, and so its order of answers.
        has_past: Whether the store must know the conversation already.
        agents_of: Checks a tool that is about to run in a context, and gives what stands for the agents that it uses.
    """

    attachment: Attachment
    gate: Gate
    caller: RunningCall | None
    request: ToolCallRequest
    written: ToolRequest
    approval: ToolRequest | None
    is_alone: bool
    has_past: bool
    agents_of: Callable[[BaseTool, object], Sequence[object]]
    _question: ApprovalRecord = field(default=ApprovalRecord(""), init=False)
    _has_begun: bool = field(default=False, init=False)
    _choice: Choice | None = field(default=None, init=False)
    _arguments: Arguments = field(default_factory=Arguments, init=False, repr=False)

    def outcome(self, handler: Callable[[ToolCallRequest], Any]) -> Steps[ToolOutcome]:
        """Raises `GraphInterrupt` to wait for a person."""
        try:
            return (yield from self._outcome(handler))
        except StoreError as error:
            if self._has_begun:
                raise
            # Middleware that handles errors would give the model the whole text, which says where the store is.
            LOG.warning("%s was refused, since %s", printable(self.written.tool), error)
            return self._message(_not_made(f"the guard's store {error.problem}"))

    def _outcome(self, handler: Callable[[ToolCallRequest], Any]) -> Steps[ToolOutcome]:
        with ending_the_run():
            yield from self.gate.join(self.written.conversation, has_earlier_calls=self.has_past).steps
        try:
            # Once a person was asked, their answer decides, even if the reason for asking has gone.
            self._question = yield from self.gate.question(self.written).steps
            if self._question.status:
                yield from self._take_answer()
            result = yield from self._run(handler)
        except _HeldBack as held:
            refusal = held.__cause__
            if isinstance(refusal, Refused) and refusal.ruling.decision == Decision.REQUIRE_APPROVAL:
                return (yield from self._ask(refusal))
            said = self._choice.get("message", "") if self._choice else ""
            return self._message(f"{held} {said}".strip())
        if self._choice and self._choice["type"] == "edit" and isinstance(result, ToolMessage):
            call = self.request.tool_call
            note = f"A person changed this call to {call['name']} with {self._arguments.masked(str(call['args']))}."
            if isinstance(result.content, str):
                return result.model_copy(update={"content": f"{note} Its result:\n{result.content}"})
        return result

    def _run(self, handler: Callable[[ToolCallRequest], Any]) -> Steps[ToolOutcome]:
        if (tool := self.request.tool) is None:
            raise _HeldBack(_not_made("there is no such tool"))
        agents, actions = self.agents_of(tool, self.request.runtime.context), self.gate.setup.actions_of(tool.name)
        begin = partial(self._begin, tool.name, agents)
        guarded = guarded_copy(tool, self.request.tool_call["id"], actions, lambda final: Operation(begin(final)))
        # A validator may change its input, which is also the conversation's record of the call.
        call: ToolCall = {**self.request.tool_call, "args": copy.deepcopy(self.request.tool_call["args"])}
        with Tripwire(self.attachment, tool.name).set_in(self.request.runtime.config):
            result: ToolOutcome = yield CallOut(handler, (self.request.override(tool=guarded, tool_call=call),))
        return result

    def _begin(self, tool: str, agents: Sequence[object], arguments: Arguments) -> Steps[RunningCall]:
        """The tool's copy calls this, with the arguments that its code is about to get."""
        self._arguments, answer = arguments, self._choice["type"] if self._choice else None
        final = replace(self.written, tool=tool, arguments=arguments, call_id=f"run {self.written.call_id}")
        if answer == "approve" and self._question.note["values"] != digest([self._values_read()]):
            raise _HeldBack(_not_made("its arguments are no longer those that a person approved"))
        if self.approval:
            yield from self.gate.answer(self.approval, True, instead=final).steps
        try:
            with inside(self.caller):
                call = yield from self.gate.begin(final, approved=False if answer == "reject" else None).steps
        except Refused as refusal:
            raise _HeldBack(str(refusal)) from refusal
        self._has_begun = True
        self.attachment.note(call, agents)
        return call

    def _ask(self, refusal: Refused) -> Steps[ToolMessage]:
        if self._question.status:
            return self._message(_not_made(_ONE_ATTEMPT))
        if not self.is_alone:
            return self._message(_not_made("it needs a person's approval, so it must be the only call of its turn"))
        require_checkpointer()
        values, call = self._values_read(), self._shown()
        text = f"{call['name']} needs approval: {'; '.join(refusal.ruling.reasons)}"
        if any(name not in call["args"] or call["args"][name] != value for name, value in values.items()):
            text += f". It will run with {_part(refusal.ruling.arguments, self._paths())}"  # type: ignore[attr-defined]
        pause, place = new_pause(call, text)
        yield from self.gate.ask(self.written, {"place": place, "text": text, "values": digest([values])}).steps
        raise pause

    def _take_answer(self) -> Steps[None]:
        """An answer that was used is read again too, so that a tool which has paused by itself gets the next one."""
        status, note = self._question
        try:
            choice = answer_at(note["place"], self._shown(), note["text"])
        except GraphInterrupt:
            if status == "asked":
                raise
            raise _HeldBack(_not_made(_ONE_ATTEMPT)) from None  # as for a retry, whose step has no answer left
        self._choice = choice = {"type": "reject"} if status == "refused" else choice
        self.approval = None if choice["type"] == "reject" else self.written
        if choice["type"] == "reject":
            yield from self.gate.answer(self.written, False).steps
        elif choice["type"] == "edit":
            name, arguments = choice["edited_action"]["name"], choice["edited_action"]["args"]
            tools = [self.request.tool, *self.request.runtime.tools]
            if (tool := next((each for each in tools if each and each.name == name), None)) is None:
                raise _HeldBack(_not_made(f"a person changed it to {name!r}, which is not a tool"))
            edited: ToolCall = {**self.request.tool_call, "name": name, "args": arguments}
            self.request = self.request.override(tool_call=edited, tool=tool)

    def _shown(self) -> ToolCall:
        return {**self.request.tool_call, "name": self.written.tool}

    def _paths(self) -> Collection[Path]:
        return paths_read_by(self.gate.setup.actions_of(self.written.tool))

    def _values_read(self) -> dict[str, Any]:
        """Those of the final values that the project reads. Others, such as a fresh key, may differ after a pause."""
        values: dict[str, Any] = _part(self._arguments, self._paths())
        return values

    def _message(self, text: str) -> ToolMessage:
        call = self.request.tool_call
        return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")


def _not_made(why: str) -> str:
    return f"This call was not made: {why}."


def _part(value: Any, paths: Collection[Path]) -> Any:
    if () in paths or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_part(each, paths) for each in value]
    rests = {name: [path[1:] for path in paths if path[0] == name] for name in value}
    return {name: _part(value[name], rest) for name, rest in rests.items() if rest}
