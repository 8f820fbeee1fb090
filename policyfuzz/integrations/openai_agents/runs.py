"""Which conversation a run belongs to. The SDK shows its hooks neither the session nor an id of the run."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agents import RunContextWrapper

from policyfuzz.base.errors import UsageError
from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.integrations.openai_agents import internals
from policyfuzz.integrations.openai_agents.parts import field_of
from policyfuzz.language.spec import Permission
from policyfuzz.runtime.guard.arguments import Arguments
from policyfuzz.runtime.guard.gate import Gate, ToolRequest

Conversation = str | Callable[[RunContextWrapper[Any]], str] | None

_KEY = "conversation_id"
_HOW_TO_NAME = (
    f"name the conversation in every run: give its `context` a key or attribute `{_KEY}`, as in "
    f'Runner.run(agent, ..., context={{"{_KEY}": session.session_id}}), or give `conversation=` to `guarded`'
)


@dataclass(frozen=True)
class _AgentRun:
    conversation: str
    is_named: bool
    reasons: dict[tuple[str, str | None], tuple[str, ...]] = field(default_factory=dict)


class Runs:
    """The runs of one guarded agent and of all that it leads to."""

    def __init__(self, gate: Gate, conversation: Conversation) -> None:
        if not (conversation is None or callable(conversation) or (isinstance(conversation, str) and conversation)):
            raise UsageError(
                "`conversation` is text or a function of the run's context, such as a session's `session_id`, "
                f"not {conversation!r}"
            )
        self._gate, self._conversation = gate, conversation
        self._mark = f"_policyfuzz_{uuid.uuid4().hex}"
        self._one_unnamed_run = threading.Lock()  # taken once, and never given back

    async def conversation(self, context: RunContextWrapper[Any], actor: str | None) -> str:
        """That of this context's run. The first time that a run is seen, it begins."""
        named = self._named(context)
        # `usage` is the one object that a run shares with its tools and inner runs, and that `to_state` carries along.
        run: _AgentRun | None = getattr(context.usage, self._mark, None)
        if run is None:
            run = await self._begin(context, named, actor)
            setattr(context.usage, self._mark, run)
        if named != (run.conversation if run.is_named else None) and not self._gate.only_watches:
            raise UsageError(
                f"the conversation's id became {named!r} during a run, so the guard would lose what the agent has "
                "read and spent; use an id that stays the same, also on resuming"
            )
        return run.conversation

    def reasons(self, context: RunContextWrapper[Any]) -> dict[tuple[str, str | None], tuple[str, ...]]:
        """Why the guard has paused calls of this context's run, by tool and call id."""
        run: _AgentRun | None = getattr(context.usage, self._mark, None)
        return {} if run is None else run.reasons

    def _named(self, context: RunContextWrapper[Any]) -> str | None:
        given = self._conversation
        if given is not None:
            found: object = given(context) if callable(given) else given
        elif (found := field_of(context.context, _KEY)) is None:
            return None
        if not (found and isinstance(found, str)) and type(found) not in (int, uuid.UUID):
            raise UsageError(f"a conversation's id is text that is not empty, not {found!r}")
        return str(found)

    async def _begin(self, context: RunContextWrapper[Any], named: str | None, actor: str | None) -> _AgentRun:
        is_resumed = internals.has_made_calls(context)
        has_earlier_calls = is_resumed or any(map(_is_tool_call, context.turn_input))
        if named is None and not self._gate.only_watches:
            if has_earlier_calls or any(field_of(each, "role") == "assistant" for each in context.turn_input):
                raise UsageError(f"the guard cannot tell whose history this run has; {_HOW_TO_NAME}")
            # History can be kept out of sight, as with `previous_response_id`, so no later run is surely a new one.
            if not self._one_unnamed_run.acquire(blocking=False):
                raise UsageError(f"the guard cannot tell whether this run goes on from the last one; {_HOW_TO_NAME}")
        run = _AgentRun(named or f"run-{uuid.uuid4().hex}", named is not None)
        await self._gate.join(run.conversation, has_earlier_calls=has_earlier_calls)
        if not is_resumed and (actions := self._gate.spec.model.tools.get(NEW_RUN)):
            is_its_own = any(actor in each.by for each in actions)
            await self._gate.admit(ToolRequest(run.conversation, NEW_RUN, {}, actor if is_its_own else None))
        return run


@dataclass(frozen=True)
class AgentGuard:
    """The guard as one agent meets it."""

    gate: Gate
    runs: Runs
    actor: str | None

    async def request(
        self, context: RunContextWrapper[Any], tool: str, arguments: Arguments, call_id: str | None = None
    ) -> ToolRequest:
        return ToolRequest(await self.runs.conversation(context, self.actor), tool, arguments, self.actor, call_id)

    def entries(self, tool: str) -> list[Permission]:
        """The permissions that can hold back this agent's calls of the tool."""
        by_action = self.gate.spec.permissions_by_action
        covering = (entry for action in self.gate.setup.actions_of(tool) for entry in by_action.get(action.id, ()))
        return [each for each in covering if not self.gate.only_watches and self.actor in (None, *each.actors)]


def _is_tool_call(item: object) -> bool:
    return str(field_of(item, "type")).endswith(("_call", "_call_output"))
