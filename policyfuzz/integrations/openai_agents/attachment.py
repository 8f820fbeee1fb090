"""Copy an agent, and all that it leads to, with the guard before every call."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Runner, Tool, ToolApprovalItem, handoff
from agents.result import RunResultBase
from agents.sandbox import SandboxAgent

from policyfuzz.base.errors import UsageError
from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.integrations.attachment import Attachment
from policyfuzz.integrations.openai_agents import internals, parts
from policyfuzz.integrations.openai_agents.handoffs import HandoffInvoker, guarded_handoff
from policyfuzz.integrations.openai_agents.runner import resumed_questions, watch_runs
from policyfuzz.integrations.openai_agents.runs import AgentGuard, AgentRun, Runs
from policyfuzz.integrations.openai_agents.tools import Invoker, guarded_tool
from policyfuzz.runtime.guard.guards import Guards

if TYPE_CHECKING:
    from policyfuzz.project import Project

Context = TypeVar("Context")


def guarded(
    agent: Agent[Context],
    project: Project | Guards,
    *,
    conversation: str | Callable[[RunContextWrapper[Any]], str] | None = None,
    actor: str | Mapping[str, str] | None = None,
    unguarded: Iterable[str] = (),
) -> Agent[Context]:
    """A copy of the agent whose calls obey the project's permissions and budgets. Run the copy in its place.

    It covers function tools, local MCP servers, handoffs, and every agent behind a handoff or `as_tool`. A refused call
    is not run, and the model is told why. A call that needs a person pauses the run, in `result.interruptions`, and
    `why_asked` gives the reasons.

    Args:
        agent: The agent at which runs start.
        project: A `pf.Guards(project, store)`, or the project alone if its permissions remember nothing.
        conversation: The conversation's id, or a function from the `RunContextWrapper` to it. The default is the key or
            attribute `conversation_id` of the run's `context`. With no id, the copy serves one run and its pauses.
        actor: The project's actor for all the agents, or one for each agent's name, where the names differ.
        unguarded: The names of tools that you vouch for, such as hosted ones. Their calls are not checked or counted.

    Raises:
        UsageError: If a call could go round the guard.
    """
    actors = dict(actor) if isinstance(actor, Mapping) else {}
    for_all = None if isinstance(actor, Mapping) else actor
    attachment = Attachment(project, conversation=conversation, actor=for_all, unguarded=unguarded)
    for each in actors.values():
        attachment.require_actor(each)
    watch_runs()
    return _AgentCopier(Runs(attachment), actors).agent(agent)


def why_asked(result: RunResultBase, interruption: ToolApprovalItem) -> tuple[str, ...]:
    """The project's reasons for asking a person about one of `result.interruptions`, to show with the question.

    There are none if only the agent's own `needs_approval` asks. A saved run does not keep them.
    """
    if not isinstance(result, RunResultBase):
        raise UsageError(f"`why_asked` needs the result of the run that paused, not a {type(result).__name__}")
    if not isinstance(agent := interruption.agent, _GuardedAgent):
        raise UsageError(f"the agent {agent.name!r} has no guard; run the copy that `guarded` gives")
    run: AgentRun | None = agent.runs.known(result.context_wrapper)
    return run.reasons.get((interruption.qualified_name or "", interruption.call_id), ()) if run else ()


class _AgentCopier:
    """One call of `guarded`. Each method gives the guarded form of a part, which is that part if it has it already."""

    def __init__(self, runs: Runs, actors: Mapping[str, str]) -> None:
        self._runs, self._attachment, self._actors = runs, runs.attachment, actors
        self._copies = weakref.WeakValueDictionary[int, Agent[Any]]()

    def agent(self, agent: Any) -> Agent[Any]:
        if isinstance(agent, _GuardedAgent) and agent.runs is self._runs:
            return agent
        if (known := self._copies.get(id(agent))) is not None:
            return known
        _require_guardable(agent)
        kind = type(type(agent).__name__, (_GuardedAgent, type(agent)), {"_copier": self, "runs": self._runs})
        twin: Any = object.__new__(kind)
        vars(twin).update(vars(agent))
        twin._original = agent  # so that its id is not given to another
        twin.tools, twin.handoffs = list(agent.tools), list(agent.handoffs)
        self._copies[id(agent)] = twin
        try:
            twin._guard_parts()
        except BaseException:
            del self._copies[id(agent)]
            raise
        return self._copies[id(agent)]

    def guard_of(self, agent: Agent[Any]) -> AgentGuard:
        name = parts.name_of_agent(agent)
        actor = self._actors.get(name) or self._attachment.actor_for(name, is_alone=len(self._copies) <= 1)
        return AgentGuard(self._runs, actor)

    def tool(self, given: Any, guard: AgentGuard) -> Tool:
        invoker: Any = getattr(given, "on_invoke_tool", None)
        if self._has_guard(invoker, guard) and invoker.needs_approval is given.needs_approval:
            return given  # type: ignore[no-any-return]
        tool: Any = parts.without_hooks(given)
        name = _checked_name(parts.name_of_tool(tool))
        if why := parts.why_unseen(tool):
            self._attachment.escapes(name, f"is out of the guard's sight, since {why}", "use a function tool")
        if (known := internals.target_of(tool)) is not None and (target := self.agent(known)) is not known:
            tool = internals.with_target(tool, target)
        if not isinstance(tool, FunctionTool) or name in self._attachment.unguarded:
            return tool  # type: ignore[no-any-return]
        # An agent that it takes from the run's context can be found only when it is called.
        guard.require_guarded(name, [each for each in parts.agents_used_by(tool) if each is not Runner])
        if parts.wraps_another(tool) and not self._attachment.gate.only_watches:
            raise UsageError(
                f"the `on_invoke_tool` of {name} calls another tool, whose real arguments and errors the guard cannot "
                "see. Decorate the function before you give it to `function_tool`"
            )
        return guarded_tool(tool, guard)

    def handoff(self, given: Any, guard: AgentGuard) -> Handoff[Any, Any]:
        if self._has_guard(getattr(given, "on_invoke_handoff", None), guard):
            return given  # type: ignore[no-any-return]
        found = parts.without_hooks(given) if isinstance(given, Handoff) else handoff(self.agent(given))
        guard.require_guarded(found.tool_name, parts.agents_used_by(found))
        is_vouched_for = _checked_name(found.tool_name) in self._attachment.unguarded
        return guarded_handoff(found, guard, self.agent, is_vouched_for=is_vouched_for)

    def _has_guard(self, hook: object, guard: AgentGuard) -> bool:
        if not isinstance(hook, Invoker | HandoffInvoker):
            return False
        if hook.guard.runs is not self._runs:
            raise UsageError("a tool or handoff comes from another guarded agent; use the original")
        return hook.guard == guard  # a clone with another name is another actor


def _checked_name(name: str) -> str:
    if name == NEW_RUN:
        raise UsageError(f"no tool may be named {NEW_RUN!r}, which stands for the user's next message; rename it")
    return name


def _require_guardable(agent: object) -> None:
    if isinstance(agent, _GuardedAgent):
        raise UsageError(f"the agent {agent.name!r} has a guard already; give the original, since one guard covers all")
    if not isinstance(agent, Agent) or isinstance(agent, SandboxAgent):
        raise UsageError(f"a {type(agent).__name__} cannot be guarded; give an Agent with function tools")
    if "get_all_tools" in vars(agent):
        raise UsageError(f"the agent {agent.name!r} has its own `get_all_tools`; define that in a subclass")


class _GuardedAgent(parts.Guarded, Agent[Any]):
    """Goes before the agent's own class, so that clones, and parts that are added later, are guarded too."""

    _copier: ClassVar[_AgentCopier]

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        self._guard_parts()

    @property
    def handoffs(self) -> list[Agent[Any] | Handoff[Any, Any]]:
        """The runner reads this, and calls no method for it."""
        guard, own = self._copier.guard_of(self), vars(self)["handoffs"]
        own[:] = [self._copier.handoff(each, guard) for each in own]
        return own  # type: ignore[no-any-return]

    @handoffs.setter
    def handoffs(self, given: list[Agent[Any] | Handoff[Any, Any]]) -> None:
        vars(self)["handoffs"] = list(given)

    def _guard_parts(self) -> AgentGuard:
        self.require_no_unlisted_tools(self)
        guard = self._copier.guard_of(self)
        # The SDK gives each run its own copy of a server's tool, so that one is guarded afterwards.
        tools = [each if internals.server_of(each) else self._copier.tool(each, guard) for each in self.tools]
        if any(map(operator.is_not, tools, self.tools)):
            self.tools = tools
        self.handoffs  # noqa: B018 - reading them guards them
        return self._copier.guard_of(self)  # which fails if this has turned out not to be the only agent

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        guard = self._guard_parts()
        watch_runs()
        # `RunState.from_json` asks too, with no input and perhaps without the real context.
        if is_running := bool(run_context.turn_input) or not internals.has_made_calls(run_context):
            await guard.runs.of(run_context, guard.actor)
        tools = [self._copier.tool(each, guard) for each in await super().get_all_tools(run_context)]
        if is_running:
            await self._note_rejections(run_context, tools)
        return tools

    async def _note_rejections(self, context: RunContextWrapper[Any], tools: list[Tool]) -> None:
        """The SDK calls no hook of a tool for a call that a person has rejected."""
        invokers = {each.qualified_name: each.on_invoke_tool for each in tools if isinstance(each, FunctionTool)}
        for question in resumed_questions():
            invoker, call_id = invokers.get(question.qualified_name or ""), question.call_id
            if question.agent is not self or not isinstance(invoker, Invoker) or not call_id:
                continue
            if context.get_approval_status(question.tool_name or "", call_id, existing_pending=question) is False:
                await invoker.note_rejection(context, question.arguments or "", call_id)
