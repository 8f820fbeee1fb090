"""The hooks that attach a guard to an agent, and their checks that no call can go round it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from itertools import takewhile
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypeGuard, cast

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.integrations.attachment import Attachment
from policyfuzz.integrations.langchain import builtin_middleware, internals
from policyfuzz.integrations.langchain.approvals import require_checkpointer
from policyfuzz.integrations.langchain.calls import GuardedCall, ToolOutcome
from policyfuzz.integrations.langchain.tools import AttachingError, ending_the_run, may_skip_its_code
from policyfuzz.runtime.guard.gate import Gate, RunningCall, ToolRequest
from policyfuzz.runtime.guard.operations import CallOut, Operation, Steps

if TYPE_CHECKING:
    from policyfuzz.project import Project
    from policyfuzz.runtime.guard.guards import Guards

_CONVERSATION, _REVIEW = "policyfuzz_conversation", "policyfuzz_review"
_Reply = ModelResponse[Any] | ExtendedModelResponse[Any]


class _MiddlewareState(AgentState[Any]):
    policyfuzz_conversation: NotRequired[Annotated[str, PrivateStateAttr]]  # a resumed run may have no context
    # If `HumanInTheLoopMiddleware` is to ask about the model's last turn: an id for it, and the `interrupt_mode`.
    policyfuzz_review: NotRequired[Annotated[list[str] | None, PrivateStateAttr]]


class GuardMiddleware(AgentMiddleware[_MiddlewareState, Any, Any]):
    """Applies a project's permissions and budgets to each tool call of an agent. List it last:

        create_agent(model, tools, middleware=[..., GuardMiddleware(project)], checkpointer=InMemorySaver())

    A call that needs approval pauses the run as `HumanInTheLoopMiddleware` does. A refused call is not run, and the
    model is told why. A run raises `UsageError` where a call could go round the guard.

    Args:
        project: `pf.Guards(project, store)`, or a project that needs no store.
        conversation: Its id: a text, or a function of the run's `context`. By default, the `thread_id`.
        actor: The project's actor for this agent. By default, the one with the agent's name.
        unguarded: What you vouch for, by name: provider tools, tools that run an unguarded tool or agent, tools whose
            class has its own way to start, and your own middleware that wraps tool calls.
    """

    state_schema = _MiddlewareState

    def __init__(
        self,
        project: Project | Guards,
        *,
        conversation: str | Callable[[Any], str] | None = None,
        actor: str | None = None,
        unguarded: Iterable[str] = (),
    ) -> None:
        self._attachment = Attachment(project, conversation=conversation, actor=actor, unguarded=unguarded)
        # A hook cannot see its graph, and agents may share this middleware. So an object stands for each, by name.
        self._agents = defaultdict[str | None, object](object)

    def before_agent(self, state: _MiddlewareState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Runs when a run starts, and not when it is resumed."""
        return Operation(self._start(state, runtime)).run()

    async def abefore_agent(self, state: _MiddlewareState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await Operation(self._start(state, runtime))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> _Reply:
        return Operation(self._turn(request, handler)).run()

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> _Reply:
        return await Operation(self._turn(request, handler))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolOutcome]
    ) -> ToolOutcome:
        """For a graph that is built by hand, give this and `awrap_tool_call` to its `ToolNode`."""
        return Operation(self._call(request, handler)).run()

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolOutcome]]
    ) -> ToolOutcome:
        return await Operation(self._call(request, handler))

    def _start(self, state: _MiddlewareState, runtime: Runtime[Any]) -> Steps[dict[str, Any]]:
        with ending_the_run():
            earlier = state.get(_CONVERSATION)
            is_old = earlier is not None or _has_results(state["messages"])
            caller, gate, conversation = self._find(runtime, None)
            if earlier not in (None, conversation):
                raise AttachingError(
                    f"this thread belongs to the conversation {earlier!r}, whose guard knows what it has read; "
                    f"start a new thread for {conversation!r}"
                )
            yield from gate.join(conversation, has_earlier_calls=is_old and self._attachment.remembers).steps
        is_nested = caller or (runtime.execution_info and "|" in runtime.execution_info.checkpoint_ns)
        if (new_run := gate.spec.model.tools.get(NEW_RUN)) and not is_nested:
            actor = self._attachment.actor or next(each for each in gate.spec.model.actors if each in new_run[0].by)
            yield from gate.admit(ToolRequest(conversation, NEW_RUN, {}, actor)).steps
        return {_CONVERSATION: conversation}

    def _turn(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Steps[_Reply]:
        """Check what the model is offered, and note which of its calls the agent's own middleware will show."""
        with ending_the_run():
            wrapping = self._check_offer(request, handler)
        response = yield CallOut(handler, (request,))
        reviewer = builtin_middleware.sure_reviewer(wrapping)
        always = builtin_middleware.approvals([reviewer] if reviewer else [])
        shown = [each for each in _last_turn(response.result).tool_calls if always.get(each["name"])]
        shown = [each for each in shown if self._attachment.may_ask_before(each["name"])]
        update, earlier = internals.review_reset(request.state), cast(Any, request.state.get(_REVIEW))
        if shown or earlier:
            with ending_the_run():
                _, gate, conversation = self._find(request.runtime, request.state.get(_CONVERSATION))
                # The run may have been resumed here, and a question would hide that its past is lost.
                yield from gate.join(conversation, has_earlier_calls=self._attachment.remembers).steps
            # The guard does not hear of a rejection, so whatever has not run by the next turn counts as rejected.
            for call in _last_turn(request.state["messages"]).tool_calls if earlier else ():
                yield from gate.answer(_question(conversation, earlier[0], call), False).steps
            turn_id = os.urandom(8).hex()
            for call in shown:
                yield from gate.ask(_question(conversation, turn_id, call)).steps
            update[_REVIEW] = [turn_id, reviewer.interrupt_mode] if reviewer and shown else None
        return ExtendedModelResponse(response, Command(update=update)) if update else response

    def _call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Steps[ToolOutcome]:
        call, info, attachment = request.tool_call, request.runtime.execution_info, self._attachment
        messages = _messages_in(request.state, call)
        if messages is None or info is None:
            raise AttachingError("the guard's ToolNode must be in a graph whose state has the conversation's messages")
        # Only an agent from `create_agent` has this, and that gives each call a step of its own.
        begun = request.state.get(_CONVERSATION) if isinstance(request.state, dict) else None
        turn, tool = _last_turn(messages), request.tool.name if request.tool else call["name"]
        with ending_the_run():
            caller, gate, conversation = self._find(request.runtime, begun)
            actor = attachment.actor_for(turn.name, is_alone=caller is None)
        written = gate.fixed(ToolRequest(conversation, tool, call["args"], actor, f"{info.task_id} {call['id']}"))
        approval = _reviewed(conversation, request, messages) if begun else None
        is_alone = bool(begun) or len(turn.tool_calls) == 1
        # Even a project that remembers nothing needs the store's record of a question.
        has_past = attachment.remembers and _has_results(messages)
        has_past |= bool(begun) and (attachment.remembers or attachment.may_ask_before(tool))
        guarded = GuardedCall(
            attachment, gate, caller, request, written, approval, is_alone, has_past, self._check_tool
        )
        return (yield from guarded.outcome(handler))

    def _find(self, runtime: Any, begun: Any) -> tuple[RunningCall | None, Gate, str]:
        """The call that the run is a sub-agent of, its gate and its conversation, which it may have `begun` in."""
        given = self._attachment.conversation
        if begun or not callable(given):
            named = begun or given or runtime.execution_info.thread_id
        else:
            named = None if runtime.context is None else given(runtime.context)
        agent = self._agents[internals.agent_name(get_config())]
        if caller := self._attachment.caller(None if named is None else str(named), agent):
            return caller, caller.gate, caller.request.conversation
        if named is not None and named != "":
            return None, self._attachment.gate, str(named)
        if given is None:
            raise AttachingError(
                'the guard must know which conversation this is: pass {"configurable": {"thread_id": ...}} as the '
                "run's config, which needs no checkpointer, or give GuardMiddleware a `conversation`"
            )
        if runtime.context is None:
            raise AttachingError("`conversation` is a function of the run's context, so pass `context=` to the run")
        raise AttachingError(f"a conversation's id is text that is not empty, not {named!r}")

    def _check_offer(self, request: ModelRequest[Any], handler: object) -> list[internals.Middleware]:
        """Gives the middleware that is round the agent's tools."""
        node, escapes = internals.node_after(handler), self._attachment.escapes
        if node is None or (wrapping := internals.wrapping(node))[-1] is not self:
            raise AttachingError("list GuardMiddleware last; middleware after it could add tools that it does not see")
        for each in (each for each in wrapping[:-1] if not builtin_middleware.is_stock(each)):
            why = "is middleware that has each call before the guard does, and could run the tool itself"
            escapes(each.name, why, "run tools only through its handler, and raise any GraphBubbleUp again")
        for name in map(internals.provider_tool_name, internals.provider_tools(request.tools, request.model)):
            escapes(name, "is given as a dict, so it runs where the guard cannot see it", "make it a function")
        if not _has_results(request.messages[-1:]):  # once in a run, and again for each tool that is called
            for tool in (each for each in request.tools if isinstance(each, BaseTool)):
                self._check_tool(tool, request.runtime.context)
                if self._attachment.may_ask_before(tool.name):
                    require_checkpointer()
        return wrapping

    def _check_tool(self, tool: BaseTool, context: object) -> list[object]:
        """Gives what stands for the guarded agents that it refers to."""
        agents = []
        with ending_the_run():
            if may_skip_its_code(tool):
                why = "has its own `invoke` or `run`, which could act before the guard has judged the call"
                self._attachment.escapes(tool.name, why, "do its work in `_run`")
            for graph in internals.agents_called_by(tool, context):
                parts = internals.parts_of(graph)
                guards = [each for each in (parts.middleware if parts else ()) if self._is_same_guard(each)]
                agents += [each._agents[internals.agent_name(graph.config)] for each in guards]
                if not (guards or (parts and builtin_middleware.has_no_tools(parts))):
                    self._attachment.uses_unguarded_agent(tool.name)
        return agents

    def _is_same_guard(self, other: object) -> TypeGuard[GuardMiddleware]:
        return isinstance(other, GuardMiddleware) and other._attachment.source is self._attachment.source


def _question(conversation: str, turn_id: str, call: ToolCall) -> ToolRequest:
    """The one that `HumanInTheLoopMiddleware` puts. A call that is altered later has another, which nobody put."""
    return ToolRequest(conversation, call["name"], call["args"], None, f"{turn_id} {call['id']}")


def _reviewed(conversation: str, request: ToolCallRequest, messages: list[Any]) -> ToolRequest | None:
    """The question of `HumanInTheLoopMiddleware`, if this call can only have come so far through a yes to it."""
    call, turn = request.tool_call, _last_turn(messages)
    made = [each for each in turn.tool_calls if each["id"] == call["id"]]
    if not request.state.get(_REVIEW) or len(made) != 1:
        return None
    turn_id, mode = request.state[_REVIEW]
    if mode != "per_call":  # it asks in a step of its own, which can be skipped, and answers a rejected call itself
        edits, later = (
            internals.reviewers_edits(request.state),
            takewhile(lambda each: each is not turn, messages[::-1]),
        )
        if edits is None or any(getattr(each, "tool_call_id", None) == call["id"] for each in later):
            return None
        approved = edits.get(call["id"]) or made[0]
        if (approved["name"], approved["args"]) != (call["name"], call["args"]):
            return None
    return _question(conversation, turn_id, made[0])


def _messages_in(state: Any, call: ToolCall) -> list[Any] | None:
    """A graph that is built by hand may keep them under any key."""
    fields = state if isinstance(state, dict) else {"messages": state} if isinstance(state, list) else vars(state)
    lists = (each for each in fields.values() if isinstance(each, list))
    found = next((each for each in lists if call in _last_turn(each).tool_calls), None)
    usual = fields.get("messages")
    return usual if isinstance(usual, list) and (found is None or _CONVERSATION in fields) else found


def _last_turn(messages: list[Any]) -> AIMessage:
    return next((each for each in reversed(messages) if isinstance(each, AIMessage)), AIMessage(""))


def _has_results(messages: list[Any]) -> bool:
    return any(isinstance(each, ToolMessage) for each in messages)
