"""Put the guard directly in front of each tool, beneath every wrapper that could rewrite, repeat or pause a call."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_ai import RunContext, Tool
from pydantic_ai.toolsets import (
    AbstractToolset,
    CombinedToolset,
    DynamicToolset,
    FunctionToolset,
    ToolsetTool,
    WrapperToolset,
)

from policyfuzz.integrations.pydantic_ai.arguments import real_arguments
from policyfuzz.integrations.pydantic_ai.parts import Wrappers, exposed_name, is_built_in, rewrites_calls
from policyfuzz.integrations.pydantic_ai.runs import GuardedRun


def guarded(
    toolset: AbstractToolset[Any], run: GuardedRun, covered: set[str], wrappers: Wrappers = ()
) -> AbstractToolset[Any]:
    """A copy for one run. `covered` is given the name of each tool in it that has a checkpoint, once that is listed.

    The framework's `visit_and_replace` would not show the prefixes, nor enter a dynamic toolset.
    """
    if not isinstance(toolset, WrapperToolset | CombinedToolset | DynamicToolset):
        return _Checkpoint(toolset, run, wrappers, covered, beneath=set())
    beneath = covered if is_built_in(toolset) else set()
    guard_inner = partial(guarded, run=run, covered=beneath, wrappers=(toolset, *wrappers))
    twin = copy.copy(toolset)
    if isinstance(twin, WrapperToolset):
        old, new = twin.wrapped, guard_inner(twin.wrapped)
        vars(twin).update({key: new for key, value in vars(twin).items() if value is old})
    elif isinstance(twin, CombinedToolset):
        twin.toolsets = [guard_inner(each) for each in twin.toolsets]
    else:
        twin.toolset_func = _GuardedFactory(twin.toolset_func, guard_inner)
    # A wrapper of the user's own may add tools, whose calls reach no toolset beneath it.
    return twin if is_built_in(twin) else _Checkpoint(twin, run, wrappers, covered, beneath)


class _GuardedFactory:
    def __init__(self, factory: Any, guard: Callable[[AbstractToolset[Any]], AbstractToolset[Any]]) -> None:
        self._factory, self._guard = factory, guard
        self._made: AbstractToolset[Any] | None = None
        self._guarded: AbstractToolset[Any] | None = None

    async def __call__(self, ctx: RunContext[Any]) -> AbstractToolset[Any] | None:
        made = self._factory(ctx)
        made = await made if inspect.isawaitable(made) else made
        if made is not self._made:  # a new object would make the framework connect to a server again
            self._made, self._guarded = made, None if made is None else self._guard(made)
        return self._guarded


@dataclass
class _Checkpoint(WrapperToolset[Any]):
    """Has the calls of a toolset judged, unless a checkpoint `beneath` it will."""

    run: GuardedRun
    wrappers: Wrappers
    covered: set[str]
    beneath: set[str]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        for name, tool in tools.items():
            exposed = exposed_name(name, self.wrappers)
            if rewrites_calls(self.wrapped):
                why = f"may be rewritten by its {type(self.wrapped).__name__} after the guard has seen it"
                self.run.attachment.escapes(exposed, why, "do that in a WrapperToolset")
            self.run.check_tool(ctx, exposed, self._function_tool(name, tool))
            self.covered.add(exposed)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        exposed, function = exposed_name(name, self.wrappers), self._function_tool(name, tool)
        execute = partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
        actions = self.run.attachment.gate.setup.actions_of(exposed)
        arguments = real_arguments(tool_args, tool.tool_def, function, actions)
        if exposed not in self.beneath:
            return await self.run.call(ctx, exposed, function, arguments, execute)
        judged = self.run.judged[ctx.tool_call_id]
        result = await execute()
        if self.run.judged[ctx.tool_call_id] > judged:
            return result

        # The wrapper has answered by itself, as a cache does. The agent learns no less than from the tool.
        async def answer() -> Any:
            return result

        return await self.run.call(ctx, exposed, function, arguments, answer, is_certain=False)

    def _function_tool(self, name: str, tool: ToolsetTool[Any]) -> Tool[Any] | None:
        if not isinstance(self.wrapped, FunctionToolset):
            return None
        return self.wrapped.tools.get(getattr(tool, "original_name", None) or name)
