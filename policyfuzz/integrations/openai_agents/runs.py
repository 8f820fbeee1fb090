"""Which conversation a run belongs to. The SDK shows its hooks neither the session nor an id of the run."""

from __future__ import annotations

import threading
import uuid
from dataclasses import dataclass, field
from typing import Any

from agents import RunContextWrapper, Runner

from policyfuzz.base.errors import UsageError
from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.integrations.attachment import Attachment
from policyfuzz.integrations.openai_agents import internals, parts
from policyfuzz.integrations.openai_agents.parts import field_of
from policyfuzz.runtime.guard.arguments import Arguments
from policyfuzz.runtime.guard.gate import Gate, RunningCall, ToolRequest, inside

_KEY = "conversation_id"
_HOW_TO_NAME = (
    f"name the conversation in every run: give its `context` a key or attribute `{_KEY}`, as in "
    f'Runner.run(agent, ..., context={{"{_KEY}": session.session_id}}), or give `conversation=` to `guarded`'
)


@dataclass(frozen=True)
class AgentRun:
    """One run with its pauses, and the runs of the agents that it calls through `as_tool`.

    Attributes:
        named: The id that the user's code gave it. A sub-agent is in the conversation of its `caller` all the same.
        reasons: Why the guard has paused its calls, by tool and call id.
    """

    gate: Gate
    conversation: str
    named: str | None
    caller: RunningCall | None = None
    reasons: dict[tuple[str, str | None], tuple[str, ...]] = field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> AgentRun:
        return self  # `to_state` copies the object that holds it


class Runs:
    """The runs of one guarded agent and of all that it leads to."""

    def __init__(self, attachment: Attachment) -> None:
        self.attachment = attachment
        self._mark = f"_policyfuzz_{uuid.uuid4().hex}"
        self._one_unnamed_run = threading.Lock()  # taken once, and never given back

    def known(self, context: RunContextWrapper[Any]) -> AgentRun | None:
        """`usage` is the one object that a run shares with its tools and inner runs, and that `to_state` carries."""
        return getattr(context.usage, self._mark, None)

    async def of(self, context: RunContextWrapper[Any], actor: str | None) -> AgentRun:
        """The first time that a run is seen, it begins."""
        named, run = self._named(context), self.known(context)
        if run is None:
            if caller := self.attachment.caller(named, self):
                run = AgentRun(caller.gate, caller.request.conversation, named, caller)
            else:
                run = await self._begun(context, named, actor)
            setattr(context.usage, self._mark, run)
        if named != run.named and not run.gate.only_watches:
            raise UsageError(
                f"the conversation's id became {named!r} during a run, so the guard would lose what the agent has "
                "read and spent; use an id that stays the same, also on resuming"
            )
        return run

    def _named(self, context: RunContextWrapper[Any]) -> str | None:
        given = self.attachment.conversation
        if given is not None:
            found: object = given(context) if callable(given) else given
        elif (found := field_of(context.context, _KEY)) is None:
            return None
        if not (found and isinstance(found, str)) and type(found) not in (int, uuid.UUID):
            raise UsageError(f"a conversation's id is text that is not empty, not {found!r}")
        return str(found)

    async def _begun(self, context: RunContextWrapper[Any], named: str | None, actor: str | None) -> AgentRun:
        gate, is_resumed = self.attachment.gate, internals.has_made_calls(context)
        has_earlier_calls = is_resumed or any(map(_is_tool_call, context.turn_input))
        if named is None and not gate.only_watches:
            if has_earlier_calls or any(field_of(each, "role") == "assistant" for each in context.turn_input):
                raise UsageError(f"the guard cannot tell whose history this run has; {_HOW_TO_NAME}")
            # History can be kept out of sight, as with `previous_response_id`, so no later run is surely a new one.
            if not self._one_unnamed_run.acquire(blocking=False):
                raise UsageError(f"the guard cannot tell whether this run goes on from the last one; {_HOW_TO_NAME}")
        run = AgentRun(gate, named or f"run-{uuid.uuid4().hex}", named)
        # A guard that remembers nothing has lost nothing, unless it is the question that this run answers.
        await gate.join(
            run.conversation, has_earlier_calls=has_earlier_calls and (is_resumed or self.attachment.remembers)
        )
        if not is_resumed and (actions := gate.spec.model.tools.get(NEW_RUN)):
            is_its_own = any(actor in each.by for each in actions)
            await gate.admit(ToolRequest(run.conversation, NEW_RUN, {}, actor if is_its_own else None))
        return run


def _is_tool_call(item: object) -> bool:
    return str(field_of(item, "type")).endswith(("_call", "_call_output"))


@dataclass(frozen=True)
class AgentGuard:
    """The guard as one agent meets it."""

    runs: Runs
    actor: str | None

    @property
    def attachment(self) -> Attachment:
        return self.runs.attachment

    async def request(
        self, context: RunContextWrapper[Any], tool: str, arguments: Arguments, call_id: str | None = None
    ) -> tuple[AgentRun, ToolRequest]:
        run = await self.runs.of(context, self.actor)
        return run, ToolRequest(run.conversation, tool, arguments, self.actor, call_id)

    async def begin(self, run: AgentRun, request: ToolRequest, agents: list[Any]) -> RunningCall:
        """`agents` are those that the tool's code refers to."""
        teams = self.require_guarded(request.tool, agents)
        with inside(run.caller):
            call = await run.gate.begin(request)
        self.attachment.note(call, teams)
        return call

    def require_guarded(self, tool: str, found: list[Any]) -> list[Runs]:
        """Give the runs of the agents that a tool refers to. Fails unless each has this guard.

        If only `Runner` is found, the agent is out of sight, and might start where no hook sees it.
        """
        agents = [each for each in found if each is not Runner]
        teams: list[Runs] = [each.runs for each in agents if isinstance(each, parts.Guarded)]
        if found and not (0 < len(agents) == sum(each.attachment.source is self.attachment.source for each in teams)):
            self.attachment.uses_unguarded_agent(tool)
        return teams
