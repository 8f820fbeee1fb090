"""Tie the framework's word that a call was approved to a question that the guard has stored.

A resumed run takes its calls from a history that may have been altered or sent before. So a question is about the
model's call as the history has it, whoever wanted to ask, and the guard lets it be answered once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext, ToolApproved, ToolDenied
from pydantic_ai.messages import ModelMessage, ModelResponse

from policyfuzz.runtime.guard.arguments import paths_read_by, real_call
from policyfuzz.runtime.guard.conversations import digest
from policyfuzz.runtime.guard.gate import Gate, ToolRequest
from policyfuzz.runtime.guard.refusals import Refused


def last_turn(messages: Sequence[ModelMessage]) -> ModelResponse:
    return next((each for each in reversed(messages) if isinstance(each, ModelResponse)), ModelResponse([]))


class RunApprovals:
    """Those of one run. `has_own_turn` says that the model's last turn is from this run, and not from its history."""

    def __init__(self, gate: Gate, conversation: str, actor: str | None) -> None:
        self._gate, self._conversation, self._actor = gate, conversation, actor
        self.has_own_turn = False
        self._taken: set[tuple[int, str | None]] = set()
        self._edited: set[str] = set()
        self._shown: dict[str | None, str] = {}  # by call id, a digest of the final arguments that the guard showed

    def show(self, ctx: RunContext[Any], request: ToolRequest) -> None:
        self._shown[ctx.tool_call_id] = self._digest(last_turn(ctx.messages), request)

    async def ask(self, messages: Sequence[ModelMessage], call_id: str) -> None:
        """The run has ended with this call waiting for a person."""
        first, repeated = self._questions(last_turn(messages), call_id)
        is_repeated = self.has_own_turn and (await self._gate.question(first)).status
        await self._gate.ask(repeated if is_repeated else first, self._shown.get(call_id))

    async def resume(self, messages: Sequence[ModelMessage], answers: Mapping[str, object]) -> None:
        """No hook is called for a rejected call, so its answer is recorded here."""
        for call_id, answer in answers.items():
            if isinstance(answer, ToolApproved) and answer.override_args is not None:
                self._edited.add(call_id)
            elif isinstance(answer, ToolDenied):
                question = await self._question(last_turn(messages), call_id)
                await self._gate.answer(question, False)
                with suppress(Refused):  # this logs the refusal
                    (await self._gate.begin(question)).abandon()

    async def take(self, ctx: RunContext[Any], request: ToolRequest) -> bool:
        """Spend the approval of a call that the framework says has one. It serves one run of the tool."""
        call, turn = (ctx.run_step, ctx.tool_call_id), last_turn(ctx.messages)
        if call in self._taken:  # a wrapper is repeating the call
            return False
        self._taken.add(call)
        if self.has_own_turn:  # a handler has answered just now
            return True
        question = await self._question(turn, ctx.tool_call_id or "")
        shown = (await self._gate.question(question)).note
        is_as_shown = ctx.tool_call_id in self._edited or shown in (None, self._digest(turn, request))
        return await self._gate.answer(question, True) and is_as_shown

    def _questions(self, turn: ModelResponse, call_id: str) -> tuple[ToolRequest, ToolRequest]:
        """The second is for a model that repeats a call with its id. Not every stored history keeps the turn's time."""
        parts = [each for each in turn.tool_calls if each.tool_call_id == call_id]
        written = {"calls": [[each.tool_name, each.args_as_dict()] for each in parts]}
        tool = parts[0].tool_name if parts else ""
        first = ToolRequest(self._conversation, tool, written, self._actor, call_id)
        return first, replace(first, call_id=f"{call_id} at {turn.timestamp.timestamp()}")

    async def _question(self, turn: ModelResponse, call_id: str) -> ToolRequest:
        first, repeated = self._questions(turn, call_id)
        return repeated if (await self._gate.question(repeated)).status else first

    def _digest(self, turn: ModelResponse, request: ToolRequest) -> str:
        """Of what the model wrote or the project reads. Any other value, such as a new UUID, is the host's own."""
        names = {path[0] for path in paths_read_by(self._gate.setup.actions_of(request.tool)) if path}
        names.update(*(each.args_as_dict() for each in turn.tool_calls if each.tool_call_id == request.call_id))
        arguments = real_call(request.tool, request.arguments).arguments
        return digest([{name: value for name, value in arguments.items() if name in names}])
