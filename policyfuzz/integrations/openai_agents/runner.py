"""See each run as it starts. This is the only place where the SDK shows an agent that has no guard.

Run hooks belong to one run, and tracing processors are silent when tracing is off. So this stands before the runner
that `Runner` delegates to. A run that neither has a guard nor starts inside a guarded call passes through untouched.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from agents import Agent, RunState, ToolApprovalItem
from agents.run import get_default_agent_runner, set_default_agent_runner
from agents.sandbox import SandboxAgent

from policyfuzz.integrations.attachment import stop_unguarded_agent
from policyfuzz.integrations.openai_agents import parts

_INSTALLING = threading.Lock()
_QUESTIONS: ContextVar[Sequence[ToolApprovalItem]] = ContextVar("policyfuzz_questions", default=())


def watch_runs() -> None:
    """Call this before each guarded turn too, since the program may have set a runner of its own meanwhile."""
    with _INSTALLING:
        if not isinstance(own := get_default_agent_runner(), _WatchedRunner):
            set_default_agent_runner(_WatchedRunner(own))  # type: ignore[arg-type]


def resumed_questions() -> Sequence[ToolApprovalItem]:
    """The calls that were waiting for a person in the `RunState` from which the current run started."""
    return _QUESTIONS.get()


class _WatchedRunner:
    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        with _checked(starting_agent, input, options.get("run_config")):
            return await self._own.run(starting_agent, input, **options)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        with _checked(starting_agent, input, options.get("run_config")):
            return self._own.run_sync(starting_agent, input, **options)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        with _checked(starting_agent, input, options.get("run_config")):
            return self._own.run_streamed(starting_agent, input, **options)


@contextmanager
def _checked(agent: Agent[Any], given: object, config: object) -> Iterator[None]:
    if isinstance(agent, parts.Guarded):
        agent.require_no_unlisted_tools(config)
    elif _can_act(agent) or parts.unlisted_tools(config):
        stop_unguarded_agent()
    token = _QUESTIONS.set(given.get_interruptions() if isinstance(given, RunState) else ())
    try:
        yield
    finally:
        _QUESTIONS.reset(token)


def _can_act(agent: Agent[Any]) -> bool:
    """One with no tools, such as a guardrail's judge, is only a call of a model."""
    has_parts = any(getattr(agent, name, None) for name in ("tools", "handoffs", "mcp_servers"))
    return (
        has_parts
        or isinstance(agent, SandboxAgent)
        or parts.picks_its_tools(agent)
        or bool(parts.unlisted_tools(agent))
    )
