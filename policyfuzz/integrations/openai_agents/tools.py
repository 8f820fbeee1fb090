"""A function tool with the guard before it.

A call is admitted in `on_invoke_tool`, the last step before the tool's code. A guardrail would be too early: it can run
twice, and a later one can still reject the call. `needs_approval` only looks ahead, to pause the run.
"""

from __future__ import annotations

import copy
import inspect
import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents import (
    FunctionTool,
    ModelBehaviorError,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
)
from agents.mcp import MCPServer
from agents.tool_context import ToolContext

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import printable
from policyfuzz.integrations.openai_agents import internals
from policyfuzz.integrations.openai_agents.agent_guard import Post
from policyfuzz.integrations.openai_agents.arguments import ToolArguments
from policyfuzz.integrations.openai_agents.parts import Hook
from policyfuzz.runtime.guard.conversations import refusal_text
from policyfuzz.simulator.rulings import Decision, Ruling

_LOG = logging.getLogger("policyfuzz.guard")
_on_failure: ContextVar[Callable[[], None] | None] = ContextVar("on_failure", default=None)  # of the running call


def guarded_tool(tool: FunctionTool, post: Post) -> FunctionTool:
    """A copy of the tool."""
    twin, arguments = copy.copy(tool), ToolArguments(tool, post.gate.spec.model.tools.get(tool.qualified_name, ()))
    may_ask = any(each.effect == "ask" for each in post.entries(tool.qualified_name))
    if callable(tool.needs_approval) or (may_ask and isinstance(tool.needs_approval, bool)):
        twin.needs_approval = _Asker(tool.needs_approval, post, tool.qualified_name, arguments)
    twin.on_invoke_tool = Invoker(tool.on_invoke_tool, post, tool, arguments, twin.needs_approval)
    if tool.output_json_schema is not None:
        twin.tool_output_guardrails = [ToolOutputGuardrail(_skip_schema), *(tool.tool_output_guardrails or ())]
    if (server := internals.server_of(tool)) is not None:
        _notice_errors(server)
    return twin


async def _called(function: Callable[..., Any], *arguments: object) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


@dataclass(eq=False)
class _Asker(Hook):
    post: Post
    name: str
    arguments: ToolArguments

    async def __call__(self, context: RunContextWrapper[Any], given: dict[str, Any], call_id: str) -> bool:
        if self._guard_asks(context, given, call_id):
            return True
        if not callable(self.own):
            return bool(self.own)
        # As the SDK does without the guard: the user's function would judge other values than those that run.
        return self.arguments.are_changed(given) or bool(await _called(self.own, context, given, call_id))

    def _guard_asks(self, context: RunContextWrapper[Any], given: dict[str, Any], call_id: str) -> bool:
        post, real = self.post, self.arguments.real(given)
        if real is None or post.gate.only_watches:
            return False
        conversation = post.conversation(context)
        ruling = post.gate.preview(conversation, self.name, real, post.actor)
        if asks := ruling.decision == Decision.REQUIRE_APPROVAL:
            post.runs.reasons(context)[self.name, call_id] = ruling.reasons
            reasons = "; ".join([ruling.decision, *ruling.reasons])
            _LOG.info("%s", printable(f"{conversation}: {self.name}: {reasons} (call {call_id})"))
        return asks


@dataclass(eq=False)
class Invoker(Hook):
    post: Post
    tool: FunctionTool
    arguments: ToolArguments
    needs_approval: object  # as it was attached, to notice when the user sets another

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        post, conversation = self.post, self.post.conversation(context)
        if internals.is_continued(self.tool, context):
            return await self._run(context, text, lambda: None)
        real = self.arguments.real(text)
        if real is None and post.gate.only_watches:
            return await self._run(context, text, lambda: None)
        if real is None:
            return await self._invalid(context)
        ruling = post.admit(conversation, self.tool.qualified_name, real, internals.was_approved(context) or None)
        if not ruling:
            return _RefusedOutput(self._refusal(context, ruling))
        has_failed = False

        def fail() -> None:
            nonlocal has_failed
            if not has_failed:
                has_failed = True
                post.gate.failed(conversation, ruling)

        return await self._run(context, text, fail)

    async def _run(self, context: ToolContext[Any], text: str, fail: Callable[[], None]) -> Any:
        def on_error(error: Exception) -> None:
            fail()
            if isinstance(error, UsageError) or isinstance(error.__cause__, UsageError):
                raise error  # from the guard of an inner agent, and meant for the user rather than the model

        token = _on_failure.set(fail)
        try:
            return await internals.telling_of_errors(self.tool, on_error).on_invoke_tool(context, text)
        except BaseException:  # a timeout arrives as a cancellation
            fail()
            raise
        finally:
            _on_failure.reset(token)

    async def _invalid(self, context: ToolContext[Any]) -> str:
        error = ModelBehaviorError(f"Invalid JSON input for tool {self.tool.name}")
        if (text := await internals.error_text(self.tool, context, error)) is None:
            raise error
        return text

    def _refusal(self, context: ToolContext[Any], ruling: Ruling) -> str:
        if ruling.decision != Decision.REQUIRE_APPROVAL:
            return refusal_text(ruling)
        if context.is_tool_approved(self.tool.qualified_name, context.tool_call_id):
            return f"{refusal_text(ruling)} A standing approval of the tool does not answer for this call."
        # Another call of the same turn gave the reason to ask, after the SDK's one chance to pause.
        return f"{refusal_text(ruling)} Make the call again, and a person will be asked."


class _RefusedOutput(str):
    __slots__ = ()


def _skip_schema(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """A refusal does not fit the schema of the tool's results, and would otherwise end the run."""
    if isinstance(data.output, _RefusedOutput):
        return ToolGuardrailFunctionOutput.reject_content(str(data.output))
    return ToolGuardrailFunctionOutput.allow()


def _notice_errors(server: MCPServer) -> None:
    """A tool that raises on a server gives a result, and only this hook is told that it is an error."""
    if not isinstance(own := getattr(server, "custom_data_extractor", None), _ErrorNoticer):
        server.custom_data_extractor = _ErrorNoticer(own)


class _ErrorNoticer(Hook):
    async def __call__(self, result: Any) -> Any:
        if result.is_error and (fail := _on_failure.get()):
            fail()
        return None if self.own is None else await _called(self.own, result)
