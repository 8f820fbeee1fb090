"""What the SDK has no public way to show or do. Where a later version differs, each answer errs on the safe side."""

from __future__ import annotations

import copy
import inspect
import weakref
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any, TypeVar

from agents import AgentBase, FunctionTool, Handoff, RunContextWrapper
from agents.agent_tool_state import drop_agent_tool_run_result, get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.mcp import MCPServer
from agents.mcp._logging import get_mcp_server_log_name
from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from policyfuzz.base.errors import UsageError

T = TypeVar("T")


def target_of(part: FunctionTool | Handoff[Any, Any]) -> AgentBase[Any] | None:
    """The agent behind `as_tool` or `handoff`."""
    found = getattr(part, "_agent_instance", None) or (getattr(part, "_agent_ref", None) or type(None))()
    return found if isinstance(found, AgentBase) else None


def point_at(handoff: Handoff[Any, Any], target: AgentBase[Any]) -> None:
    """A saved run finds its agents through this."""
    handoff._agent_ref = weakref.ref(target)


def is_codex(tool: FunctionTool) -> bool:
    return bool(getattr(tool, "_is_codex_tool", False))


def function_of(tool: FunctionTool) -> Any:
    """The function or method that was given to `function_tool`, or None for any other tool."""
    given = getattr(tool, "__wrapped__", None)
    return given if given is None or inspect.isroutine(given) or inspect.isclass(given) else given.__call__


def implementation_of(part: FunctionTool | Handoff[Any, Any]) -> Any:
    """The function that runs, beneath the SDK's handling of errors."""
    if isinstance(part, Handoff):
        return next(iter(getattr(part.on_invoke_handoff, "args", ())), part.on_invoke_handoff)
    return getattr(part.on_invoke_tool, "_invoke_tool_impl", part.on_invoke_tool)


def _variables_of(function: object) -> dict[str, CellType]:
    if not isinstance(function, FunctionType):
        return {}
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def setting_of(part: FunctionTool | Handoff[Any, Any], kind: type[T]) -> T | None:
    """The object of this class that `as_tool` or `handoff` keeps in a closure, such as a `RunConfig`."""
    cells = _variables_of(inspect.unwrap(implementation_of(part))).values() if target_of(part) else ()
    return next((each.cell_contents for each in cells if isinstance(each.cell_contents, kind)), None)


def callback_of(handoff: Handoff[Any, Any]) -> object:
    """The user's code that runs as it hands over, which is None only if `handoff` made it without `on_handoff`."""
    callback = _variables_of(implementation_of(handoff)).get("on_handoff")
    return handoff.on_invoke_handoff if callback is None else callback.cell_contents


def with_target(tool: FunctionTool, target: AgentBase[Any]) -> FunctionTool:
    """A copy of what `as_tool` made, with all its settings, that runs another agent."""
    twin = _with_variable(tool, target_of(tool), target, "as_tool")
    twin._agent_instance = target
    return twin


def bound_to(tool: FunctionTool, arguments: inspect.BoundArguments) -> FunctionTool:
    """A copy of what `function_tool` made, whose function gets these very objects, whatever the SDK passes."""
    cell = _variables_of(implementation_of(tool)).get("the_func")
    function: Any = cell and cell.cell_contents

    def plain(*_: object, **__: object) -> Any:  # the SDK awaits this if it would have awaited the function
        return function(*arguments.args, **arguments.kwargs)

    return _with_variable(tool, function, plain, "function_tool")


def _with_variable(tool: FunctionTool, old: object, new: object, maker: str) -> FunctionTool:
    run = _with_replaced(implementation_of(tool), old, new)
    if old is None or run is None or is_made_by_hand(tool):
        raise UsageError(f"{tool.name} cannot be guarded; give the tool just as `{maker}` made it")
    twin = copy.copy(tool)  # which gets an invoker of its own
    vars(twin.on_invoke_tool)["_invoke_tool_impl"] = run
    return twin


def _with_replaced(function: object, old: object, new: object) -> FunctionType | None:
    """A copy whose closure, or that of the function that it decorates, has `new` for `old`. None if neither has it."""
    if inner := getattr(function, "__wrapped__", None):
        old, new = inner, _with_replaced(inner, old, new)
    cells = _variables_of(function).values()
    if new is None or not isinstance(function, FunctionType) or all(each.cell_contents is not old for each in cells):
        return None
    closure = tuple(CellType(new) if each.cell_contents is old else each for each in cells)
    return FunctionType(function.__code__, function.__globals__, closure=closure)


def is_made_by_hand(tool: FunctionTool) -> bool:
    """Whether its `on_invoke_tool` is the user's own."""
    return not type(tool.on_invoke_tool).__module__.startswith("agents.")


def telling_of_errors(tool: FunctionTool, tell: Callable[[Exception], None]) -> FunctionTool:
    """The tool, made to tell of an exception before the SDK turns that into a sentence for the model."""
    if is_made_by_hand(tool):
        return tool  # its exceptions come through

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


def has_paused(tool: FunctionTool, context: ToolContext[Any]) -> bool:
    """Whether the agent behind `as_tool` has paused in this call. The SDK then makes the call again on resuming."""
    if target_of(tool) is None or context.tool_call is None:
        return False
    return peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context)) is not None


def drop_pause(tool: FunctionTool, context: ToolContext[Any]) -> None:
    """For a call that may not go on. Otherwise the SDK would put the inner agent's questions again and again."""
    if context.tool_call is not None and has_paused(tool, context):
        drop_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))


def was_approved(context: ToolContext[Any]) -> bool:
    """For this very call. `is_tool_approved` is also true of every call after an `always_approve`."""
    records = getattr(context, "_approvals", {}).values()
    answered = (getattr(each, name, ()) for each in records for name in ("approved", "live_mcp_grants"))
    return any(isinstance(ids, list | set) and context.tool_call_id in ids for ids in answered)


def server_of(tool: object) -> MCPServer | None:
    found = (getattr(tool, "_mcp_server_ref", None) or type(None))()
    return found if isinstance(found, MCPServer) else None


def as_sent(tool: object, arguments: str) -> str:
    """With strict schemas, the SDK drops the nulls from what it sends to an MCP server."""
    return str(getattr(getattr(tool, "_mcp_server_ref", None), "normalize_arguments", str)(arguments))


def name_of_server(server: MCPServer) -> str:
    """Without the credentials that its address may hold."""
    return get_mcp_server_log_name(server.name)


def approvals_of(server: MCPServer) -> object:
    """A Boolean, or one for each tool's name, if they can be read."""
    return getattr(server, "_needs_approval_policy", None)
