"""A function tool with the guard on it.

A call begins in `on_invoke_tool`, the last step before the tool's code. A guardrail would be too early: it can run
twice, and a later one can still reject the call. `needs_approval` only looks ahead, to pause the run.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agents import (
    FunctionTool,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
)
from agents.mcp import MCPToolCustomDataContext
from agents.tool_context import ToolContext

from policyfuzz.base.errors import UsageError
from policyfuzz.integrations.openai_agents import internals
from policyfuzz.integrations.openai_agents.arguments import Validated, Validator
from policyfuzz.integrations.openai_agents.parts import Hook, agents_used_by
from policyfuzz.integrations.openai_agents.runs import AgentGuard
from policyfuzz.runtime.guard.gate import RunningCall, current_call
from policyfuzz.runtime.guard.refusals import Refused
from policyfuzz.simulator.rulings import Decision


def guarded_tool(tool: FunctionTool, guard: AgentGuard) -> FunctionTool:
    """A copy of the tool."""
    twin, validator = copy.copy(tool), Validator(tool, guard.attachment.gate.setup.actions_of(tool.qualified_name))
    if tool.needs_approval is not False or guard.attachment.may_ask_before(tool.qualified_name):
        twin.needs_approval = _Asker(tool.needs_approval, guard, tool, validator)
    twin.on_invoke_tool = Invoker(tool.on_invoke_tool, guard, tool, validator, twin.needs_approval)
    if tool.output_json_schema is not None:
        twin.tool_output_guardrails = [ToolOutputGuardrail(_skip_schema), *(tool.tool_output_guardrails or ())]
    return twin


async def _called(function: Callable[..., Any], *arguments: object) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


@dataclass(eq=False)
class _Asker(Hook):
    """Pauses if the project or the tool's own flag asks. The guard notes either question, to spend its answer once."""

    guard: AgentGuard
    tool: FunctionTool
    validator: Validator

    async def __call__(self, context: RunContextWrapper[Any], given: dict[str, Any], call_id: str) -> bool:
        try:
            validated = await self.validator.ahead(context, json.dumps(given), call_id)
        except Exception:  # a validator may raise anything, and then the tool will not run
            return self.own is not False
        run, request = await self.guard.request(context, self.tool.qualified_name, validated.judged, call_id)
        ruling = await run.gate.preview(request)
        if ruling.decision == Decision.REQUIRE_APPROVAL:
            run.reasons[request.tool, call_id] = ruling.reasons
            await run.gate.ask(request)
            with contextlib.suppress(Refused):  # as it is until they answer; this puts the ruling in the logs
                (await self.guard.begin(run, request, [])).abandon()
            return True
        if asks := await self._asks_by_itself(context, given, call_id, validated):
            await run.gate.ask(request)
        return asks

    async def _asks_by_itself(
        self, context: RunContextWrapper[Any], given: dict[str, Any], call_id: str, validated: Validated
    ) -> bool:
        if not callable(self.own):
            return self.own is not False
        # The SDK too asks where the user's function would judge other values than those that run.
        is_changed = validated.bound is not None and _text(validated.judged) != _text(given)
        return is_changed or bool(await _called(self.own, context, given, call_id))


def _text(arguments: object) -> str:
    return json.dumps(arguments, sort_keys=True, default=repr)


@dataclass(eq=False)
class Invoker(Hook):
    guard: AgentGuard
    tool: FunctionTool
    validator: Validator
    needs_approval: object  # as it was attached, to notice when the user sets another

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        try:
            validated = await self.validator(context, text)
        except Exception as error:
            if self.guard.attachment.gate.only_watches:
                return await self.own(context, text)
            if (told := await internals.error_text(self.tool, context, error)) is None:
                raise
            return told
        run, request = await self.guard.request(
            context, self.tool.qualified_name, validated.judged, context.tool_call_id
        )
        if internals.was_approved(context):
            await run.gate.answer(request, True)
        takes_context = validated.bound is None or any(each is context for each in validated.bound.args)
        try:
            call = await self.guard.begin(run, request, agents_used_by(self.tool, [context.context] * takes_context))
        except Refused as refusal:
            internals.drop_pause(self.tool, context)
            return _RefusedOutput(f"{refusal}{self._advice(context, refusal)}")
        async with call:
            return await self._run(call, context, text, validated.bound)

    async def note_rejection(self, context: RunContextWrapper[Any], text: str, call_id: str) -> None:
        """So that the same saved run cannot be resumed once more with a yes."""
        try:
            validated = await self.validator.ahead(context, text, call_id)
        except Exception:  # such a call cannot run anyway
            return
        run, request = await self.guard.request(context, self.tool.qualified_name, validated.judged, call_id)
        await run.gate.answer(request, False)

    async def _run(
        self, call: RunningCall, context: ToolContext[Any], text: str, bound: inspect.BoundArguments | None
    ) -> Any:
        errors = []

        def on_error(error: Exception) -> None:
            errors.append(error)
            for each in (error, error.__cause__):
                if isinstance(each, UsageError):  # it is about an inner agent, and for the user rather than the model
                    raise each

        tool = internals.telling_of_errors(
            self.tool if bound is None else internals.bound_to(self.tool, bound), on_error
        )
        if (server := internals.server_of(tool)) and not isinstance(server.custom_data_extractor, _ResultReader):
            server.custom_data_extractor = _ResultReader(server.custom_data_extractor)
        result = await tool.on_invoke_tool(context, text)
        if errors:
            call.returned(errors[0])  # which is neither a success nor a failure, whatever the model is told
        elif internals.has_paused(tool, context):
            call.paused()
        elif server is None:
            call.returned(result)
        return result

    def _advice(self, context: ToolContext[Any], refusal: Refused) -> str:
        if refusal.ruling.decision != Decision.REQUIRE_APPROVAL:
            return ""
        if context.is_tool_approved(self.tool.qualified_name, context.tool_call_id):
            return " A standing approval of the tool does not answer for this call."
        # Another call gave the reason to ask, after the SDK's one chance to pause.
        return " Make the call again, and a person will be asked."


class _RefusedOutput(str):
    __slots__ = ()


def _skip_schema(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """A refusal does not fit the schema of the tool's results, and would otherwise end the run."""
    if isinstance(data.output, _RefusedOutput):
        return ToolGuardrailFunctionOutput.reject_content(str(data.output))
    return ToolGuardrailFunctionOutput.allow()


class _ResultReader(Hook):
    """Only this hook of an MCP server is told whether a result is an error, and what its structured content is."""

    async def __call__(self, result: MCPToolCustomDataContext) -> Any:
        call, output = current_call(), result.tool_output
        if call and call.request.call_id == getattr(result.run_context, "tool_call_id", None):
            content = [output] if isinstance(output, dict) else output if isinstance(output, list) else []
            call.returned(
                {"content": content, "structuredContent": result.structured_content, "isError": result.is_error}
            )
        return None if self.own is None else await _called(self.own, result)
