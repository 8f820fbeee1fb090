"""The capability that attaches a guard, and notices the calls that would not pass through its toolsets."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from pydantic_ai import AgentRunResult, CallDeferred, CallToolsNode, DeferredToolRequests, RunContext, ToolDefinition
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import CapabilityOrdering, OutputContext
from pydantic_ai.messages import ModelResponse, NativeToolCallPart, ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset

from policyfuzz.integrations.attachment import Attachment
from policyfuzz.integrations.pydantic_ai.parts import TOOL_SEARCH, name_of, native_names, output_functions
from policyfuzz.integrations.pydantic_ai.runs import Attached, GuardedRun
from policyfuzz.integrations.pydantic_ai.toolsets import guarded
from policyfuzz.integrations.pydantic_ai.unguarded_runs import watch_for_unguarded_runs

if TYPE_CHECKING:
    from policyfuzz.project import Project
    from policyfuzz.runtime.guard.guards import Guards

# The framework's own tools, which only reveal other tools or pass a call on to them.
_PLUMBING = ("ToolSearchToolset", "DeferredCapabilityLoaderToolset", "DefinitionGate")
_NATIVE = ("is run by the model's provider", "use a function tool in its place")
_OUTPUT = ("is an output function, which the guard does not see", "make it a tool")
_EXTERNAL = ("is run outside the agent", "make it a function tool that raises CallDeferred")
_ADDED = ("is added or renamed by a capability around the guard", "give it to the agent in a toolset")


class GuardCapability(Attached):
    """Applies a project's permissions and budgets to the tool calls of a Pydantic AI agent.

    Give it to the agent, or to one run: `Agent(model, tools=..., capabilities=[GuardCapability(guards)])`.

    A refused call is not run, and the model is told why. One that needs a person pauses the run, which ends with
    `DeferredToolRequests`; their `metadata` has the reasons. `UsageError` is raised where a call could go round it.

    Args:
        project: `pf.Guards(project, store)`, or the project itself if its permissions remember nothing.
        conversation: The conversation's id: text, or a function of the `RunContext`. By default it is
            the run's `conversation_id`. A sub-agent with the same `project` object shares its caller's.
        actor: The project's name for this agent, if that is not the agent's own.
        unguarded: Tools that you vouch for, although the guard cannot see what they do, such as "web_search".
    """

    def __init__(
        self,
        project: Project | Guards,
        *,
        conversation: str | Callable[[RunContext[Any]], str] | None = None,
        actor: str | None = None,
        unguarded: Iterable[str] | str = (),
    ) -> None:
        self.attachment = Attachment(project, conversation=conversation, actor=actor, unguarded=unguarded)
        watch_for_unguarded_runs()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._run, self._covered = GuardedRun(self.attachment), set[str]()

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # an agent's spec file cannot hold a project

    def get_ordering(self) -> CapabilityOrdering:
        """Last, so that it sees a request to the model as the other capabilities leave it."""
        return CapabilityOrdering(position="innermost")

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> Self:
        for name in native_names(agent.root_capability.get_native_tools()):
            self.attachment.escapes(name, *_NATIVE)
        for function in output_functions(agent.output_type):
            self.attachment.escapes(name_of(function), *_OUTPUT)
        return self

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        twin = copy.copy(self)
        twin._start_afresh()
        return twin

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return guarded(toolset, self._run, self._covered)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        await self._run.start(ctx)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, CallToolsNode) and node.tool_call_results:
            await self._run.approvals.resume([node.model_response], node.tool_call_results)
        return node

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if isinstance(result.output, DeferredToolRequests):
            for call in result.output.approvals:
                await self._run.approvals.ask(result.all_messages(), call.tool_call_id)
        return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._run.approvals.has_own_turn = True
        parameters = request_context.model_request_parameters
        for name in native_names(parameters.native_tools):
            self.attachment.escapes(name, *_NATIVE)
        for definition in parameters.function_tools:
            self._require_checkpoint(ctx, definition)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """A model's own settings can turn a native tool on. It has run by now, but no call has acted on its result."""
        for part in response.parts:
            if isinstance(part, NativeToolCallPart) and part.tool_name != TOOL_SEARCH:
                self.attachment.escapes(part.tool_name, *_NATIVE)
        return response

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        """A resumed run makes its calls before any request to the model."""
        self._require_checkpoint(ctx, tool_def)
        return args

    def _require_checkpoint(self, ctx: RunContext[Any], definition: ToolDefinition) -> None:
        tool = ((ctx.tool_manager and ctx.tool_manager.tools) or {}).get(definition.name)
        if definition.kind == "external":
            self.attachment.escapes(definition.name, *_EXTERNAL)
        elif definition.name not in self._covered and not (tool and type(tool.toolset).__name__ in _PLUMBING):
            self.attachment.escapes(definition.name, *_ADDED)

    async def handle_deferred_tool_calls(self, ctx: RunContext[Any], *, requests: DeferredToolRequests) -> None:
        for call in requests.calls:
            self._require_begun(ctx, call)

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        """Another capability's handler would get a deferred call before this one's does."""
        try:
            return await handler(args)
        except Exception as error:
            if isinstance(getattr(error, "deferral", error), CallDeferred):  # a validator's comes inside another error
                self._require_begun(ctx, call)
            raise

    wrap_tool_execute = wrap_tool_validate

    def _require_begun(self, ctx: RunContext[Any], call: ToolCallPart) -> None:
        """A validator, a hook or a wrapper can hand a call to the host before the guard has seen it."""
        if (ctx.run_step, call.tool_call_id) not in self._run.begun:
            self.attachment.escapes(call.tool_name, *_EXTERNAL)

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any) -> Any:
        """One run may have an output type of its own, which no earlier hook is shown."""
        if output_context.has_function:
            self.attachment.escapes(output_context.function_name or name_of(output_context.output_type), *_OUTPUT)
        return output
