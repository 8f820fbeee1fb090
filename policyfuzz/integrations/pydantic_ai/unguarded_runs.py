"""Stop a run that should have a guard and has none: a sub-agent's, or one whose capabilities were overridden.

The framework has no hook for all agents. So this wraps the method with which every run lists its tools before each
step. It does nothing to a run that is neither inside a guarded call nor of a guarded agent.
"""

from __future__ import annotations

import functools
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.tool_manager import ToolManager

from policyfuzz.base.errors import UsageError
from policyfuzz.integrations.attachment import stop_unguarded_agent
from policyfuzz.integrations.pydantic_ai.parts import native_names, output_functions
from policyfuzz.integrations.pydantic_ai.runs import attachments_of


@functools.cache
def watch_for_unguarded_runs() -> None:
    """Only the first call counts."""
    original = ToolManager.for_run_step

    @functools.wraps(original)
    async def for_run_step(self: ToolManager[Any], ctx: RunContext[Any]) -> ToolManager[Any]:
        manager = await original(self, ctx)
        _require_guard(manager, ctx)
        return manager

    ToolManager.for_run_step = for_run_step  # type: ignore[method-assign]


def _require_guard(manager: ToolManager[Any], ctx: RunContext[Any]) -> None:
    if ctx.agent is None or ctx.root_capability is None or attachments_of(ctx.root_capability):
        return
    if any(not each.gate.only_watches for each in attachments_of(ctx.agent.root_capability)):
        raise UsageError(
            "`override` has replaced this agent's capabilities, and so removed its guard; keep them, as in "
            "agent.override(capabilities=[*agent.effective_root_capability.capabilities, another])"
        )
    has_tools = any(each.kind != "output" for each in manager.tool_defs)
    if has_tools or native_names(ctx.root_capability.get_native_tools()) or output_functions(ctx.agent.output_type):
        stop_unguarded_agent(ctx.agent)
