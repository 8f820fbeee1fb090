"""What can be relied on in LangChain's own middleware. A subclass may do otherwise, so it counts as unknown."""

from __future__ import annotations

from typing import Any

from langchain.agents import middleware as stock
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, ToolCallRequest
from langchain_core.messages import AIMessage
from langgraph.prebuilt import ToolNode

from policyfuzz.integrations.langchain import internals
from policyfuzz.integrations.langchain.internals import Middleware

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


def was_approved(node: ToolNode, turn: AIMessage, request: ToolCallRequest) -> bool:
    """Whether the call can only have come this far through a person's yes to `HumanInTheLoopMiddleware`."""
    call, wrapping, stepping = request.tool_call, internals.wrapping(node), internals.middleware_with_nodes()
    if not (approvals(wrapping).get(call["name"]) and all(map(is_known, wrapping))):
        return False
    if all(each.interrupt_mode == "per_call" for each in wrapping if type(each) is HumanInTheLoopMiddleware):
        return True
    # It asked in a step of its own, which other middleware can skip, and about the calls as the model made them.
    if stepping is None or any(name.partition("[")[0] not in {*KNOWN, wrapping[-1].name} for name in stepping):
        return False
    made = [each for each in turn.tool_calls if each["id"] == call["id"]]
    if len(made) != 1 or not internals.was_reviewed(request.state):
        return False
    approved = internals.reviewers_edit(request) or made[0]
    return (approved["name"], approved["args"]) == (call["name"], call["args"])
