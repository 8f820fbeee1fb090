"""What the SDK has no public way to show or do. Where a later version differs, each answer errs on the safe side."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from agents import AgentBase, FunctionTool, Handoff, RunContextWrapper
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.mcp import MCPServer
from agents.mcp._logging import get_mcp_server_log_name
from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from policyfuzz.base.errors import UsageError


def target_of(part: FunctionTool | Handoff[Any, Any]) -> AgentBase[Any] | None:
    """The agent behind `as_tool` or `handoff`."""
    found = getattr(part, "_agent_instance", None) or (getattr(part, "_agent_ref", None) or type(None))()
    return found if isinstance(found, AgentBase) else None


def point_at(handoff: Handoff[Any, Any], target: AgentBase[Any]) -> None:
    """A saved run finds its agents through this."""
    handoff._agent_ref = weakref.ref(target)


def is_codex(tool: FunctionTool) -> bool:
    return bool(getattr(tool, "_is_codex_tool", False))


def implementation_of(tool: FunctionTool) -> object:
    """The function that runs, beneath the SDK's handling of errors."""
    return getattr(tool, "__wrapped__", None) or getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)


def variables_of(function: object) -> dict[str, CellType]:
    if not isinstance(function, FunctionType):
        return {}
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def callback_of(handoff: Handoff[Any, Any]) -> object:
    """The user's code that runs as it hands over, which is None only if `handoff` made it without `on_handoff`."""
    invoke = handoff.on_invoke_handoff
    callback = variables_of(next(iter(getattr(invoke, "args", ())), None)).get("on_handoff")
    return invoke if callback is None else callback.cell_contents


def with_target(tool: FunctionTool, target: AgentBase[Any]) -> FunctionTool:
    """A copy of what `as_tool` made, with all its settings, that runs another agent."""
    run = _with_replaced(implementation_of(tool), target_of(tool), target) if _handles_errors(tool) else None
    if run is None or not hasattr(tool.on_invoke_tool, "_invoke_tool_impl"):
        raise UsageError(f"the agent behind {tool.name} cannot be guarded; give the tool just as `as_tool` made it")
    twin = copy.copy(tool)
    twin._agent_instance = target
    twin.on_invoke_tool = copy.copy(twin.on_invoke_tool)
    vars(twin.on_invoke_tool)["_invoke_tool_impl"] = run
    return twin


def _with_replaced(function: object, old: object, new: object) -> FunctionType | None:
    """A copy whose closure, or that of the function that it decorates, has `new` for `old`. None if neither has it."""
    if inner := getattr(function, "__wrapped__", None):
        old, new = inner, _with_replaced(inner, old, new)
    cells = variables_of(function).values()
    if new is None or not isinstance(function, FunctionType) or all(each.cell_contents is not old for each in cells):
        return None
    closure = tuple(CellType(new) if each.cell_contents is old else each for each in cells)
    return FunctionType(function.__code__, function.__globals__, closure=closure)


def _handles_errors(tool: FunctionTool) -> bool:
    """Whether the SDK made its `on_invoke_tool`."""
    return hasattr(type(tool.on_invoke_tool), "__agents_bind_function_tool__")


def telling_of_errors(tool: FunctionTool, tell: Callable[[Exception], None]) -> FunctionTool:
    """The tool, made to tell of an exception before the SDK turns that into a sentence for the model."""
    if not _handles_errors(tool):
        return tool  # it was made by hand, so its exceptions come through

    async def on_error(context: RunContextWrapper[Any], error: Exception) -> Any:
        tell(error)
        return await error_text(tool, context, error)

    return set_function_tool_failure_error_function(copy.copy(tool), on_error)


async def error_text(tool: FunctionTool, context: RunContextWrapper[Any], error: Exception) -> str | None:
    """What the model is told, or None if the tool's errors are to end the run."""
    return await maybe_invoke_function_tool_failure_error_function(function_tool=tool, context=context, error=error)


def has_made_calls(context: RunContextWrapper[Any]) -> bool:
    """True of a run that is resumed, and false of one that starts."""
    return bool(getattr(context, "_tool_invocations", True))


def is_continued(tool: FunctionTool, context: ToolContext[Any]) -> bool:
    """Whether the SDK calls an agent's tool again only to go on from a pause inside that agent."""
    if target_of(tool) is None or context.tool_call is None:
        return False
    return peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context)) is not None


def was_approved(context: ToolContext[Any]) -> bool:
    """For this very call. `is_tool_approved` is also true of every call after an `always_approve`."""
    records = getattr(context, "_approvals", {}).values()
    answered = (getattr(each, name, ()) for each in records for name in ("approved", "live_mcp_grants"))
    return any(isinstance(ids, list | set) and context.tool_call_id in ids for ids in answered)


def server_of(tool: object) -> MCPServer | None:
    found = (getattr(tool, "_mcp_server_ref", None) or type(None))()
    return found if isinstance(found, MCPServer) else None


def as_sent(tool: FunctionTool, arguments: str) -> str:
    """With strict schemas, the SDK drops the nulls from what it sends to an MCP server."""
    return str(getattr(getattr(tool, "_mcp_server_ref", None), "normalize_arguments", str)(arguments))


def name_of_server(server: MCPServer) -> str:
    """Without the credentials that its address may hold."""
    return get_mcp_server_log_name(server.name)


def approvals_of(server: MCPServer) -> object:
    """A Boolean, or one for each tool's name, if they can be read."""
    return getattr(server, "_needs_approval_policy", None)
