"""The guard's part in one run of an agent."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic_ai import ApprovalRequired, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    BaseToolReturnPart,
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    ToolCallPart,
    UserPromptPart,
)

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import join_words, printable
from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.drafting.agents.team import ONLY_ACTOR, actor_name
from policyfuzz.integrations.own_pauses import OwnPause
from policyfuzz.integrations.pydantic_ai.parts import agents_called_by, capabilities_in, has_hook, may_end_paused
from policyfuzz.language.spec import Action
from policyfuzz.runtime.guard.arguments import Arguments
from policyfuzz.runtime.guard.conversations import Gate, Guards, refusal_text
from policyfuzz.simulator.rulings import Decision

if TYPE_CHECKING:
    from policyfuzz.project import Project


_LOG = logging.getLogger("policyfuzz.guard")
# The run, and its tool, inside which the present code is. An agent that starts there is a sub-agent.
_CALLER: ContextVar[tuple[GuardedRun, str] | None] = ContextVar("policyfuzz_caller", default=None)


@dataclass(frozen=True, eq=False)
class _Delegation:
    """A running tool whose code refers to agents, and the thread of its run."""

    run: GuardedRun
    tool: str
    agents: list[Any]
    thread: int


# A new thread does not inherit `_CALLER`, so a sub-agent that starts in one is recognised by this.
_DELEGATIONS: set[_Delegation] = set()


@dataclass(frozen=True)
class Attachment:
    """What the user gave. Agents whose `source` is the same object can share a conversation's guard."""

    source: Project | Guards
    gate: Gate
    conversation: str | Callable[[RunContext[Any]], str] | None
    actor: str | None
    unguarded: frozenset[str]


class Attached(AbstractCapability[Any]):
    attachment: Attachment


def attachments_of(capability: AbstractCapability[Any] | None) -> list[Attachment]:
    return [each.attachment for each in capabilities_in(capability) if isinstance(each, Attached)]


class GuardedRun:
    def __init__(self, attachment: Attachment) -> None:
        self._given, self._gate = attachment, attachment.gate
        self._conversation = ""  # until it has begun
        self._actor: str | None = None
        self._approvals_used: set[tuple[int, str | None]] = set()
        self._warned_of: set[str] = set()
        self._sub_agents: dict[str, list[Any]] = {}  # by the tool that refers to them
        self.judged: Counter[str | None] = Counter()  # by call id
        self.admitted: set[tuple[int, str | None]] = set()  # each call's step and id, since a model can repeat an id

    def begin(self, ctx: RunContext[Any]) -> None:
        if len(attachments_of(ctx.root_capability)) > 1:
            raise UsageError("this run has two guards, which would count each call twice; attach only one")
        if caller := self._sharing_caller():
            self._gate, self._conversation = caller._gate, caller._conversation
            self._actor = self._actor_of(ctx, is_alone=False)
            return
        self._actor, earlier = self._actor_of(ctx, is_alone=True), conversations_with_calls(ctx.messages)
        key = self._given.conversation
        if key is None and (others := earlier - {None, ctx.conversation_id}) and not self._gate.only_watches:
            raise UsageError(
                f"the history has tool calls of the conversation {min(map(str, others))!r}, which the guard of "
                f"{ctx.conversation_id!r} has not counted; keep the id, or name the guard with `conversation=`"
            )
        conversation = key(ctx) if callable(key) else ctx.conversation_id if key is None else key
        self._require_no_lost_caller(ctx, conversation)
        self._gate.begin(conversation or "", has_earlier_calls=bool(earlier))
        self._conversation = conversation or ""
        if NEW_RUN in self._gate.spec.model.tools and is_new_run(ctx.messages, has_prompt=ctx.prompt is not None):
            self._gate.admit(self._conversation, NEW_RUN, {}, self._actor, None)

    def _sharing_caller(self) -> GuardedRun | None:
        """A sub-agent's run has an id of its own, but a new guard for it would start every budget again."""
        caller, tool = _CALLER.get() or (None, "")
        if caller and caller._given.source is not self._given.source:
            caller._has_unguarded_agent(tool)
            return None
        return caller

    def _require_no_lost_caller(self, ctx: RunContext[Any], conversation: str | None) -> None:
        """The run may be a waiting tool's, or another user's. Only a conversation that the user names settles it."""
        for each in _DELEGATIONS.copy():
            if each.thread == threading.get_ident() or not any(agent is ctx.agent for agent in each.agents):
                continue
            is_named = self._given.conversation is not None or conversation == each.run._conversation
            if not (is_named and self._gate.guards is each.run._gate.guards):
                why = "uses an agent that has started in another thread, where it would get a new guard"
                advice = "await that agent in an async tool, or give both agents one pf.Guards and a `conversation=`"
                each.run.escapes(each.tool, why, advice)

    def _actor_of(self, ctx: RunContext[Any], *, is_alone: bool) -> str | None:
        actors, name = self._gate.spec.model.actors, (ctx.agent and ctx.agent.name) or ONLY_ACTOR
        if (actor := self._given.actor or actor_name(name)) in actors:
            return actor
        if len(actors) == 1 and is_alone:
            return None
        raise UsageError(
            f"the project has no actor for the agent {name!r}, only {join_words(list(actors))}; "
            "give the agent that `name=`, or its GuardCapability `actor=`"
        )

    def escapes(self, name: str, why: str, advice: str) -> None:
        """Fail, because calls of this tool could go round the guard, unless the user has vouched for it."""
        if name in self._given.unguarded or name in self._warned_of:
            return
        message = f"{name!r} {why}. To guard it, {advice}. If it can do no harm, pass unguarded=[{name!r}]"
        if not self._gate.only_watches:
            raise UsageError(message)
        self._warned_of.add(name)
        _LOG.warning("%s", printable(message))

    def _has_unguarded_agent(self, tool: str) -> None:
        advice = "give that agent a GuardCapability with the same project or Guards object"
        self.escapes(tool, "uses another agent, whose calls this guard would not see", advice)

    def check_tool(self, ctx: RunContext[Any], name: str, tool: Tool[Any] | None) -> None:
        """Each time it is listed, so before the model can call it."""
        if name == NEW_RUN:
            raise UsageError(f"a tool cannot be named {NEW_RUN!r}, which stands for the user's next message")
        if agents := agents_called_by(tool):
            self._sub_agents[name] = [each for each in agents if each is not ctx.agent]
        for agent in agents:
            attached = [] if isinstance(agent, type) else attachments_of(agent.root_capability)
            if all(each.source is not self._given.source for each in attached):
                self._has_unguarded_agent(name)
        if self._may_ask_before(name) and not _can_pause(ctx):
            raise UsageError(
                f"the project can ask a person before {name!r}, but this run cannot pause; give the agent or the run "
                "output_type=[str, DeferredToolRequests], or add the capability HandleDeferredToolCalls"
            )

    def actions_of(self, tool: str) -> list[Action]:
        return self._gate.spec.model.tools.get(tool, [])

    def _may_ask_before(self, name: str) -> bool:
        spec = self._gate.spec
        entries = (each for action in self.actions_of(name) for each in spec.permissions_by_action[action.id])
        return not self._gate.only_watches and any(each.effect == "ask" for each in entries)

    async def call(
        self,
        ctx: RunContext[Any],
        name: str,
        arguments: Arguments,
        execute: Callable[[], Awaitable[Any]],
        *,
        is_certain: bool = True,
    ) -> Any:
        """The tool's result, or the reason why it was not run.

        Unless `is_certain`, a result does not prove that it acted.
        """
        if not self._conversation:
            raise UsageError("the guard missed the start of this run; do not put it in a capability that loads later")
        ruling, has_worked = None, False
        self.judged[ctx.tool_call_id] += 1
        call = (time_of_last_turn(ctx.messages), ctx.tool_call_id, name, arguments)
        own_pause, approved = OwnPause(self._gate, self._conversation, call), self._take_approval(ctx)
        is_judged = name in self._gate.spec.model.tools or name not in self._given.unguarded
        if is_judged and not (approved and own_pause.end()):
            ruling = self._gate.admit(self._conversation, name, arguments, self._actor, approved)
            if ruling.decision == Decision.REQUIRE_APPROVAL:
                raise ApprovalRequired({"reasons": list(ruling.reasons), "arguments": arguments.shown()})
            if ruling.decision != Decision.ALLOW:
                return refusal_text(ruling)
        self.admitted.add((ctx.run_step, ctx.tool_call_id))
        try:
            with self._as_caller(name):
                result = await execute()
            has_worked = is_certain
            return result
        except ApprovalRequired:
            own_pause.begin(ruling)
            ruling = None  # which that has dealt with
            raise
        finally:
            if ruling is not None and not has_worked:  # after ModelRetry and cancellation too
                self._gate.failed(self._conversation, ruling)

    @contextmanager
    def _as_caller(self, tool: str) -> Iterator[None]:
        delegation = _Delegation(self, tool, self._sub_agents.get(tool, []), threading.get_ident())
        token = _CALLER.set((self, tool))
        _DELEGATIONS.add(delegation)
        try:
            yield
        finally:
            _DELEGATIONS.remove(delegation)
            _CALLER.reset(token)

    def _take_approval(self, ctx: RunContext[Any]) -> bool | None:
        """One approval is for one execution, though a wrapper may repeat the call. A rejected one never gets here."""
        call = (ctx.run_step, ctx.tool_call_id)
        if not ctx.tool_call_approved or call in self._approvals_used:
            return None
        self._approvals_used.add(call)
        return True


def _can_pause(ctx: RunContext[Any]) -> bool:
    others = (each for each in capabilities_in(ctx.root_capability) if not isinstance(each, Attached))
    return may_end_paused(ctx) or any(has_hook(each, "handle_deferred_tool_calls") for each in others)


# What the messages that a run is given say about its conversation.


def _answered_calls(message: ModelMessage) -> set[str]:
    answers = (part for part in message.parts if isinstance(part, BaseToolReturnPart | RetryPromptPart))
    return {part.tool_call_id for part in answers if part.tool_name}


def conversations_with_calls(messages: Sequence[ModelMessage]) -> set[str | None]:
    """The id on each message that has a tool's result. It is None on one that was built by hand."""
    return {message.conversation_id for message in messages if _answered_calls(message)}


def time_of_last_turn(messages: Sequence[ModelMessage]) -> float | None:
    """It tells apart two calls with one id. Unlike the number of the step, it is the same on resuming."""
    return next((each.timestamp.timestamp() for each in reversed(messages) if isinstance(each, ModelResponse)), None)


def is_new_run(messages: Sequence[ModelMessage], *, has_prompt: bool) -> bool:
    """Whether the user has sent a message, and no call of the model's last turn is waiting."""
    answered: set[str] = set()
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            calls = {part.tool_call_id for part in message.parts if isinstance(part, ToolCallPart)}
            return has_prompt and calls <= answered
        answered |= _answered_calls(message)
        has_prompt |= not answered and any(isinstance(part, UserPromptPart) for part in message.parts)
    return has_prompt
