"""A handoff with the guard before it. It has no guardrails, and the SDK cannot pause for one."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agents import Agent, Handoff, RunContextWrapper

from policyfuzz.base.errors import UsageError
from policyfuzz.integrations.openai_agents import internals
from policyfuzz.integrations.openai_agents.agent_guard import Post
from policyfuzz.integrations.openai_agents.parts import Hook
from policyfuzz.runtime.guard.conversations import refusal_text


def guarded_handoff(
    handoff: Handoff[Any, Any], post: Post, guard_agent: Callable[[Any], Agent[Any]], *, is_vouched_for: bool
) -> Handoff[Any, Any]:
    """A copy, which leads to a guarded agent even if the user vouches for the handoff itself."""
    entries = post.entries(handoff.tool_name)
    deciding = [each for each in entries if each is not post.gate.spec.default] or entries
    if not is_vouched_for and any(each.effect == "ask" for each in deciding):
        raise UsageError(
            f"the project asks before the handoff {handoff.tool_name}, but the SDK cannot pause for a handoff; "
            "allow or deny it, or call that agent through `as_tool`"
        )
    twin, known = copy.copy(handoff), internals.target_of(handoff)
    target = None if known is None else guard_agent(known)
    if target is not None:
        internals.point_at(twin, target)
    twin.on_invoke_handoff = HandingOver(
        handoff.on_invoke_handoff, post, None if is_vouched_for else handoff.tool_name, guard_agent, target
    )
    twin.failure_error_function = _Telling(handoff.failure_error_function)
    return twin


class _RefusedError(Exception):
    """The SDK stays with the same agent only if a handoff raises."""


@dataclass(eq=False)
class HandingOver(Hook):
    post: Post
    tool: str | None  # None if the user vouches for it
    guard_agent: Callable[[Any], Agent[Any]]
    target: Agent[Any] | None  # kept alive here, since the handoff's own reference is weak

    async def __call__(self, context: RunContextWrapper[Any], text: str) -> Agent[Any]:
        conversation = self.post.conversation(context)
        ruling = None if self.tool is None else self.post.admit(conversation, self.tool, text or "{}")
        if ruling is not None and not ruling:
            raise _RefusedError(refusal_text(ruling))
        try:
            return self.guard_agent(await self.own(context, text))
        except BaseException:
            if ruling is not None:
                self.post.gate.failed(conversation, ruling)
            raise


class _Telling(Hook):
    def __call__(self, context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, _RefusedError):
            return str(error)
        if self.own is None or isinstance(error, UsageError):
            raise error
        return self.own(context, error)
