"""A handoff with the guard on it. It has no guardrails, and the SDK cannot pause for one."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agents import Agent, Handoff, RunContextWrapper

from policyfuzz.base.errors import UsageError
from policyfuzz.integrations.openai_agents import internals
from policyfuzz.integrations.openai_agents.arguments import judged_arguments
from policyfuzz.integrations.openai_agents.parts import Hook, agents_used_by
from policyfuzz.integrations.openai_agents.runs import AgentGuard
from policyfuzz.runtime.guard.refusals import Refused


def guarded_handoff(
    handoff: Handoff[Any, Any], guard: AgentGuard, guard_agent: Callable[[Any], Agent[Any]], *, is_vouched_for: bool
) -> Handoff[Any, Any]:
    """A copy, which leads to a guarded agent even if the user vouches for the handoff itself."""
    if not is_vouched_for and _asks_before(handoff.tool_name, guard):
        raise UsageError(
            f"the project asks before the handoff {handoff.tool_name}, but the SDK cannot pause for a handoff; "
            "allow or deny it, or call that agent through `as_tool`"
        )
    twin, known = copy.copy(handoff), internals.target_of(handoff)
    target = None if known is None else guard_agent(known)
    if target is not None:
        internals.point_at(twin, target)
    twin.on_invoke_handoff = HandoffInvoker(
        handoff.on_invoke_handoff, guard, handoff, is_vouched_for, guard_agent, target
    )
    twin.failure_error_function = _RefusalReporter(handoff.failure_error_function)
    return twin


def _asks_before(tool: str, guard: AgentGuard) -> bool:
    gate = guard.attachment.gate
    covering = (entry for action in gate.setup.actions_of(tool) for entry in gate.spec.permissions_by_action[action.id])
    entries = [each for each in covering if guard.actor in (None, *each.actors)]
    deciding = [each for each in entries if each is not gate.spec.default] or entries
    return not gate.only_watches and any(each.effect == "ask" for each in deciding)


@dataclass(eq=False)
class HandoffInvoker(Hook):
    guard: AgentGuard
    handoff: Handoff[Any, Any]
    is_vouched_for: bool
    guard_agent: Callable[[Any], Agent[Any]]
    target: Agent[Any] | None  # kept alive here, since the handoff's own reference is weak

    async def __call__(self, context: RunContextWrapper[Any], text: str) -> Agent[Any]:
        if self.is_vouched_for:
            return self.guard_agent(await self.own(context, text))
        gate, name = self.guard.attachment.gate, self.handoff.tool_name
        arguments = judged_arguments(self.handoff, text, gate.setup.actions_of(name))
        run, request = await self.guard.request(context, name, arguments)
        async with await self.guard.begin(run, request, agents_used_by(self.handoff)) as call:
            return call.returned(self.guard_agent(await self.own(context, text)))


class _RefusalReporter(Hook):
    """The SDK stays with the same agent only if a handoff raises, and this gives the model a reason."""

    def __call__(self, context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, Refused):
            return str(error)
        if self.own is None or isinstance(error, UsageError):
            raise error
        return self.own(context, error)
