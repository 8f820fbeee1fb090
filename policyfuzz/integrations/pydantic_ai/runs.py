"""The guard's part in one run of an agent: find its conversation, and begin and end each of its calls."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from pydantic_ai import ApprovalRequired, RunContext, Tool, ToolReturn
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import BaseToolReturnPart, ModelMessage, ModelResponse, RetryPromptPart, UserPromptPart

from policyfuzz.base.errors import UsageError
from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.integrations.attachment import Attachment
from policyfuzz.integrations.pydantic_ai.approvals import RunApprovals
from policyfuzz.integrations.pydantic_ai.parts import agents_called_by, capabilities_in
from policyfuzz.runtime.guard.arguments import Arguments
from policyfuzz.runtime.guard.conversations import require_conversation
from policyfuzz.runtime.guard.gate import RunningCall, ToolRequest, current_call, inside
from policyfuzz.runtime.guard.refusals import Refused
from policyfuzz.simulator.rulings import Decision

# The framework makes up a UUID of version 7 for a run that is given no conversation id.
_MADE_UP_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
# A tool that is vouched for, and that the project lacks, is no guarded call. Its sub-agents find their run here.
_VOUCHING_RUN: ContextVar[GuardedRun | None] = ContextVar("policyfuzz_vouching_run", default=None)


class Attached(AbstractCapability[Any]):
    attachment: Attachment


def attachments_of(capability: AbstractCapability[Any] | None) -> list[Attachment]:
    return [each.attachment for each in capabilities_in(capability) if isinstance(each, Attached)]


class GuardedRun:
    def __init__(self, attachment: Attachment) -> None:
        self.attachment, self._gate = attachment, attachment.gate
        self._conversation = ""  # until it has started
        self._actor: str | None = None
        self._caller: RunningCall | None = None
        self._sub_agents: dict[tuple[str, int], list[Any]] = {}  # by the name and identity of the tool
        self.approvals = RunApprovals(self._gate, "", None)
        self.judged: Counter[str | None] = Counter()  # by call id
        self.begun: set[tuple[int, str | None]] = set()  # each call's step and id, since a model can repeat an id

    async def start(self, ctx: RunContext[Any]) -> None:
        if len(attachments_of(ctx.root_capability)) > 1:
            raise UsageError("this run has two guards, which would count each call twice; attach only one")
        attachment, outer = self.attachment, _VOUCHING_RUN.get()
        key = attachment.conversation

        def own_id() -> Any:
            return key(ctx) if callable(key) else key or ctx.conversation_id

        if outer and outer.attachment.source is attachment.source:
            self._gate, self._caller, shared = outer._gate, outer._caller, outer._conversation
        elif caller := attachment.caller(None if current_call() else own_id(), ctx.agent):
            self._gate, self._caller, shared = caller.gate, caller, caller.request.conversation
        else:
            shared = ""
        self._actor = attachment.actor_for(ctx.agent.name if ctx.agent else None, is_alone=not shared)
        self._conversation = shared or await self._joined(ctx, require_conversation(own_id()))
        self.approvals = RunApprovals(self._gate, self._conversation, self._actor)
        has_message = ctx.prompt is not None or _ends_with_a_message(ctx.messages)
        if NEW_RUN in self._gate.spec.model.tools and has_message and not shared and not _waiting_tools(ctx.messages):
            await self._gate.admit(ToolRequest(self._conversation, NEW_RUN, {}, self._actor))

    async def _joined(self, ctx: RunContext[Any], conversation: str) -> str:
        """Raises `UsageError` if the history shows a past that the guard cannot find."""
        attachment = self.attachment
        earlier = {each.conversation_id for each in ctx.messages if _answered_calls(each)}
        if attachment.conversation is None and attachment.remembers and not self._gate.only_watches:
            if others := earlier - {None, conversation}:
                raise UsageError(
                    f"the history has tool calls of the conversation {min(map(str, others))!r}, which the guard of "
                    f"{conversation!r} has not counted; keep the id, or name the guard with `conversation=`"
                )
            turns = {each.conversation_id for each in ctx.messages if isinstance(each, ModelResponse)}
            if turns and conversation not in turns and _MADE_UP_ID.fullmatch(conversation):
                try:
                    await self._gate.join(conversation, has_earlier_calls=True)
                except UsageError:
                    raise UsageError(
                        "this run has a history but no conversation id, so the guard cannot tell what the agent has "
                        "read and done; give every run of a conversation the same `conversation_id=`"
                    ) from None
        awaits_answer = any(map(attachment.may_ask_before, _waiting_tools(ctx.messages)))
        await self._gate.join(conversation, has_earlier_calls=awaits_answer or (attachment.remembers and bool(earlier)))
        return conversation

    def check_tool(self, ctx: RunContext[Any], name: str, tool: Tool[Any] | None) -> None:
        """When it is listed, so before the model can call it."""
        if name == NEW_RUN:
            raise UsageError(f"a tool cannot be named {NEW_RUN!r}, which stands for the user's next message")
        if tool is None or (name, id(tool)) in self._sub_agents:
            return
        agents = agents_called_by(tool)
        for agent in agents:
            attached = [] if isinstance(agent, type) else attachments_of(agent.root_capability)
            if all(each.source is not self.attachment.source for each in attached):
                self.attachment.uses_unguarded_agent(name)
        agents = agents_called_by(tool, [SimpleNamespace(deps=ctx.deps)]) if tool.takes_ctx else agents
        self._sub_agents[name, id(tool)] = [each for each in agents if each is not ctx.agent]

    async def call(
        self,
        ctx: RunContext[Any],
        name: str,
        tool: Tool[Any] | None,
        arguments: Arguments,
        execute: Callable[[], Awaitable[Any]],
        *,
        is_certain: bool = True,
    ) -> Any:
        """The tool's result, or the reason why it was not run. Unless `is_certain`, a result shows no outcome."""
        if not self._conversation:
            raise UsageError("the guard missed the start of this run; do not put it in a capability that loads later")
        self.judged[ctx.tool_call_id] += 1
        if name in self.attachment.unguarded and name not in self._gate.spec.model.tools:
            return await self._vouched_for(ctx, execute)
        request = ToolRequest(self._conversation, name, arguments, self._actor, ctx.tool_call_id or "")
        try:
            call = await self._begin(ctx, request)
        except Refused as refusal:
            if refusal.ruling.decision != Decision.REQUIRE_APPROVAL:
                return str(refusal)
            self.approvals.show(ctx, request)
            raise ApprovalRequired({"reasons": list(refusal.ruling.reasons), "arguments": arguments.shown()}) from None
        async with call:
            self.begun.add((ctx.run_step, ctx.tool_call_id))
            self.attachment.note(call, self._sub_agents.get((name, id(tool)), ()))
            try:
                result = await execute()
            except ApprovalRequired:
                call.paused()
                raise
            if is_certain:
                call.returned(result.return_value if isinstance(result, ToolReturn) else result)
            return result

    async def _begin(self, ctx: RunContext[Any], request: ToolRequest) -> RunningCall:
        is_approved = ctx.tool_call_approved and await self.approvals.take(ctx, request)
        if ctx.tool_call_approved and not is_approved:
            # An answer without a question makes the guard refuse. The new id spares later calls that repeat this one's.
            request = replace(request, call_id=f"{request.call_id} again")
            await self._gate.answer(request, True)
        with inside(self._caller):
            return await self._gate.begin(request, approved=is_approved or None)

    async def _vouched_for(self, ctx: RunContext[Any], execute: Callable[[], Awaitable[Any]]) -> Any:
        self.begun.add((ctx.run_step, ctx.tool_call_id))
        token = _VOUCHING_RUN.set(self)
        try:
            return await execute()
        finally:
            _VOUCHING_RUN.reset(token)


def _answered_calls(message: ModelMessage) -> set[str]:
    answers = (part for part in message.parts if isinstance(part, BaseToolReturnPart | RetryPromptPart))
    return {part.tool_call_id for part in answers if part.tool_name}


def _waiting_tools(messages: Sequence[ModelMessage]) -> list[str]:
    """Those that the model called in its last turn, and that have no result yet."""
    answered: set[str] = set()
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            return [each.tool_name for each in message.tool_calls if each.tool_call_id not in answered]
        answered |= _answered_calls(message)
    return []


def _ends_with_a_message(messages: Sequence[ModelMessage]) -> bool:
    """Whether the user has written since the model's last turn, and not as part of a tool's result."""
    for message in reversed(messages):
        if isinstance(message, ModelResponse) or _answered_calls(message):
            return False
        if any(isinstance(part, UserPromptPart) for part in message.parts):
            return True
    return False
