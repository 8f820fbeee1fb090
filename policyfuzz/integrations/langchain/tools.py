"""Put the guard between a tool's validation and its code, and stop any tool that starts without it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.types import Command

from policyfuzz.base.errors import UsageError
from policyfuzz.integrations.attachment import Attachment
from policyfuzz.integrations.langchain import internals
from policyfuzz.language.spec import Action
from policyfuzz.runtime.guard.arguments import Arguments, defaults_of, plain_arguments, with_defaults
from policyfuzz.runtime.guard.gate import RunningCall
from policyfuzz.runtime.guard.operations import Operation

_GUARDED = "policyfuzz:guarded"  # a tool's own tags reach its callbacks, and not those of what it calls


class AttachingError(UsageError, GraphBubbleUp):
    """Middleware that retries would turn any other exception into a message to the model, which nobody reads."""


@contextmanager
def ending_the_run() -> Iterator[None]:
    """Makes a `UsageError` an `AttachingError`."""
    try:
        yield
    except UsageError as error:
        raise AttachingError(str(error)) from None


def guarded_copy(
    tool: BaseTool,
    call_id: str | None,
    actions: Collection[Action],
    begin: Callable[[Arguments], Operation[RunningCall]],
) -> BaseTool:
    """A copy for one call. The code still runs on the original, which may keep something from call to call."""

    def run(*args: Any, **kwargs: Any) -> Any:
        with begin(_arguments(tool, code, args, kwargs, actions)).run() as call, _pausing(call, call_id):
            return _returned(call, call_id, tool, code(*args, **kwargs))

    async def arun(*args: Any, **kwargs: Any) -> Any:
        async with await begin(_arguments(tool, async_code, args, kwargs, actions)) as call:
            with _pausing(call, call_id):
                return _returned(call, call_id, tool, await async_code(*args, **kwargs))

    code, async_code = internals.code_of(tool)
    copy = tool.model_copy(update={"tags": [*(tool.tags or ()), _GUARDED]})
    # LangChain reads the signature, to see whether to pass the run's config and callbacks.
    internals.replace_code(copy, functools.wraps(code)(run), functools.wraps(async_code)(arun))
    return copy


def may_skip_its_code(tool: BaseTool) -> bool:
    """Whether its class has a way to start of its own, which could do the work before it comes to the guard."""
    own = (each for each in type(tool).__mro__ if each not in {*StructuredTool.__mro__, Tool})
    return any(name in vars(each) for each in (tool, *own) for name in ("invoke", "ainvoke", "run", "arun"))


def _arguments(
    tool: BaseTool, code: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], actions: Collection[Action]
) -> Arguments:
    """What the code gets, apart from what LangChain adds."""
    functions = [getattr(tool, "func", None), getattr(tool, "coroutine", None)]
    function = next(filter(None, reversed(functions) if inspect.iscoroutinefunction(code) else functions), code)
    # The function's defaults hold for an argument that the schema lacks, or excludes from a dump.
    values = internals.without_injected(tool, defaults_of(function) | kwargs)
    for name, parameter in inspect.signature(code).parameters.items():
        if parameter.annotation in (RunnableConfig, "RunnableConfig"):
            values.pop(name, None)
    if args:  # a `Tool` takes its one argument under any name
        values["__arg1" if tool.args_schema is None else next(iter(tool.args))] = args[0]
    if isinstance(tool.args_schema, dict):  # nothing has filled in its defaults
        return plain_arguments(with_defaults(values, tool.args_schema), actions)
    return plain_arguments(values, actions, tool.args_schema)


@contextmanager
def _pausing(call: RunningCall, call_id: str | None) -> Iterator[None]:
    """Two exceptions of LangGraph's are no errors."""
    try:
        yield
    except GraphInterrupt:  # the tool, or an agent that it calls, waits for a person and will start again
        call.paused()
        raise
    except ParentCommand as handover:  # the tool has done its work
        _note_outcome(call, call_id, handover.args[0])
        raise


def _returned(call: RunningCall, call_id: str | None, tool: BaseTool, result: Any) -> Any:
    if tool.response_format == "content":
        _note_outcome(call, call_id, result)
    elif isinstance(result, tuple) and len(result) == 2:  # LangChain raises over anything else
        _note_outcome(call, call_id, result[0])
    return result


def _note_outcome(call: RunningCall, call_id: str | None, result: object) -> None:
    """The result is what the model is told. An error status does not say whether the tool acted, so it is neither."""
    messages = [each for each in _messages_in(result) if each is result or each.tool_call_id == call_id]
    if messages:
        if messages[-1].status != "error":
            call.returned(messages[-1].content)
    elif isinstance(result, Command):
        call.returned(object())  # it has told the model nothing, which no test of the outcome can read
    elif not (inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result)):
        call.returned(result)


def _messages_in(result: object, *, is_update: bool = False) -> Iterator[ToolMessage]:
    """An update of the graph's state may have a message as a dict."""
    if isinstance(result, ToolMessage):
        yield result
    elif isinstance(result, Command):
        yield from _messages_in(result.update, is_update=True)
    elif is_update and isinstance(result, dict) and "tool_call_id" in result and "content" in result:
        yield ToolMessage(
            result["content"], tool_call_id=result["tool_call_id"], status=result.get("status", "success")
        )
    elif isinstance(result, list) or (is_update and isinstance(result, dict | tuple)):
        for each in result.values() if isinstance(result, dict) else result:
            yield from _messages_in(each, is_update=is_update)


class Tripwire(BaseCallbackHandler):
    """Hears of each tool that starts inside a guarded call, and objects to one that does not have the guard."""

    raise_error = run_inline = True

    def __init__(self, attachment: Attachment, tool: str) -> None:
        self._attachment, self._tool = attachment, tool

    def on_tool_start(self, serialized: dict[str, Any], *_: Any, tags: list[str] | None = None, **__: Any) -> None:
        # The callbacks of outer calls are inherited, but it is for the innermost guard to say what was vouched for.
        if _GUARDED in (tags or ()) or _TRIPWIRE.get() not in (self, None):
            return
        if (name := serialized["name"]) not in self._attachment.unguarded:
            advice = "have it called by an agent that has the same guard"
            with ending_the_run():
                self._attachment.escapes(self._tool, f"runs the tool {name!r}, which the guard would not see", advice)

    @contextmanager
    def set_in(self, config: RunnableConfig) -> Iterator[None]:
        """The context reaches a tool that is given no config, and the config one that is in another thread."""
        callbacks, token = config.get("callbacks"), _TRIPWIRE.set(self)
        config["callbacks"] = merge_configs({"callbacks": callbacks}, {"callbacks": [self]})["callbacks"]
        try:
            yield
        finally:
            config["callbacks"] = callbacks
            _TRIPWIRE.reset(token)


_TRIPWIRE: ContextVar[Tripwire | None] = ContextVar("policyfuzz_tripwire", default=None)
register_configure_hook(_TRIPWIRE, inheritable=True)
