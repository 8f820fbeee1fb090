"""What can be relied on in LangChain's own middleware. A subclass may do otherwise, so it counts as unknown."""

from __future__ import annotations

from typing import Any

from langchain.agents import middleware as stock
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware

from policyfuzz.integrations.langchain.internals import Middleware, Parts

# These bring no tools beyond their `tools`, and take no call past another middleware.
KNOWN = {
    "AutoModeMiddleware",
    "ContextEditingMiddleware",
    "FilesystemFileSearchMiddleware",
    "HumanInTheLoopMiddleware",
    "LLMToolEmulator",
    "LLMToolSelectorMiddleware",
    "ModelCallLimitMiddleware",
    "ModelFallbackMiddleware",
    "ModelRefusalMiddleware",
    "ModelRetryMiddleware",
    "ModelRouterMiddleware",
    "PIIMiddleware",
    "ShellToolMiddleware",
    "SummarizationMiddleware",
    "TodoListMiddleware",
    "ToolCallLimitMiddleware",
    "ToolErrorMiddleware",
    "ToolRetryMiddleware",
}
_STEPS = ("before_agent", "before_model", "after_model", "after_agent")


def is_guard(middleware: Middleware) -> bool:
    return type(middleware).__module__ == f"{__package__}.middleware"


def is_stock(middleware: Middleware) -> bool:
    return getattr(stock, type(middleware).__name__, None) is type(middleware)


def is_known(middleware: Middleware) -> bool:
    kind = type(middleware)
    if is_stock(middleware):
        return kind.__name__ in KNOWN
    only_prompts = [each.__qualname__.startswith("dynamic_prompt.") for each in _hooks(middleware, "wrap_model_call")]
    return is_guard(middleware) or (any(only_prompts) and kind.__bases__ == (AgentMiddleware,))


def may_add_tools(middleware: Middleware) -> bool:
    return not is_known(middleware) and bool(_hooks(middleware, "wrap_model_call", "wrap_tool_call"))


def has_no_tools(parts: Parts) -> bool:
    return not (parts.tools or parts.provider_tools or any(map(may_add_tools, parts.middleware)))


def may_change_calls(middleware: Middleware) -> bool:
    """Whether it could rewrite or repeat a call, or send one past the step that asks or counts."""
    jumps = any("tools" in getattr(each, "__can_jump_to__", ()) for each in _hooks(middleware, *_STEPS))
    return not is_known(middleware) and (jumps or bool(_hooks(middleware, "after_model", "wrap_tool_call")))


def _hooks(middleware: Middleware, *names: str) -> list[Any]:
    """Those of these hooks that it has, sync or async."""
    every = [*names, *(f"a{name}" for name in names)]
    return [hook for name in every if (hook := getattr(type(middleware), name)) is not getattr(AgentMiddleware, name)]


def approvals(middleware: list[Middleware]) -> dict[str, bool]:
    """For each tool that the agent's own middleware asks about, whether it always does."""
    askers = (each for each in middleware if type(each) is HumanInTheLoopMiddleware)
    return {name: how.get("when") is None for each in askers for name, how in each.interrupt_on.items()}


def sure_reviewer(wrapping: list[Middleware]) -> HumanInTheLoopMiddleware[Any, Any, Any] | None:
    """The middleware that asks a person, if nothing unknown could change a call on its way from there to the tool."""
    askers = (each for each in wrapping if type(each) is HumanInTheLoopMiddleware)
    return next(askers, None) if all(map(is_known, wrapping)) else None
