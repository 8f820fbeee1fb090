"""The hooks that attach a guard to an agent, and their checks that no call can go round it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.drafting.agents.team import ONLY_ACTOR, actor_name
from policyfuzz.integrations.langchain import builtin_middleware, internals
from policyfuzz.integrations.langchain.approvals import ApprovalRequest
from policyfuzz.integrations.langchain.calls import GuardedCall, ToolOutcome
from policyfuzz.runtime.guard.conversations import Gate, Guards

if TYPE_CHECKING:
    from policyfuzz.project import Project

_KEY = "policyfuzz_conversation"
_LIST_IT_LAST = "list GuardMiddleware last; middleware after it could change, repeat or add calls that it does not see"
# While a guarded tool runs, its guards and conversation, which an agent that it calls must share.
_CALLER: ContextVar[tuple[Guards, str] | None] = ContextVar("policyfuzz caller", default=None)


class AttachingError(UsageError, GraphBubbleUp):
    """Middleware that retries would turn any other exception into a message to the model, which nobody reads."""


class _MiddlewareState(AgentState[Any]):
    policyfuzz_conversation: NotRequired[Annotated[str, PrivateStateAttr]]  # a resumed run may have no context


class GuardMiddleware(AgentMiddleware[_MiddlewareState, Any, Any]):
    """Applies a project's permissions and budgets to each tool call of an agent. List it last:

        create_agent(model, tools, middleware=[..., GuardMiddleware(project)], checkpointer=InMemorySaver())

    A call that needs approval pauses the run as `HumanInTheLoopMiddleware` does. A refused call is not run, and the
    model is told why. A run raises `UsageError` where a call could go round the guard.

    Args:
        project: A project, or `pf.Guards(project, store)` to keep conversations over a restart.
        conversation: What one guard covers: a text, or a function of the run's `context`. By default, the `thread_id`.
        actor: The project's actor for this agent. By default, the one with the agent's name.
        unguarded: What you vouch for, by name: provider tools, tools that call an unguarded agent, and your own
            middleware that wraps tool calls.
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
        self._gate, self._conversation, self._actor = Gate(project), conversation, actor
        self._unguarded = {unguarded} if isinstance(unguarded, str) else set(unguarded)
        spec = self._gate.spec
        if actor is not None and actor not in spec.model.actors:
            raise UsageError(f"the project has no actor {actor!r}. {suggest(str(actor), spec.model.actors)}".strip())
        entries = (*(spec.permissions or ()), *filter(None, [spec.default]))
        self._may_ask = not self._gate.only_watches and any(each.effect == "ask" for each in entries)

    def before_agent(self, state: _MiddlewareState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Runs when a run starts, and not when it is resumed."""
        conversation, earlier = self._identify(runtime), state.get(_KEY)
        if earlier not in (None, conversation):
            raise AttachingError(
                f"this thread belongs to the conversation {earlier!r}, whose guard knows what it has read; "
                f"start a new thread for {conversation!r}"
            )
        self._begin(conversation, is_old=earlier is not None or _has_results(state["messages"]))
        is_nested = self._caller() or (runtime.execution_info and "|" in runtime.execution_info.checkpoint_ns)
        if (new_run := self._gate.spec.model.tools.get(NEW_RUN)) and not is_nested:
            actor = self._actor or next(each for each in self._gate.spec.model.actors if each in new_run[0].by)
            self._gate.admit(conversation, NEW_RUN, {}, actor, None)
        return {_KEY: conversation}

    async def abefore_agent(self, state: _MiddlewareState, runtime: Runtime[Any]) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> internals.Reply:
        self._check_offer(request, handler)
        return internals.unreviewed(request, handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> internals.Reply:
        self._check_offer(request, handler)
        return internals.unreviewed(request, await handler(request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolOutcome]
    ) -> ToolOutcome:
        """For a graph that is built by hand, give this and `awrap_tool_call` to its `ToolNode`."""
        call = self._call(request, handler)
        if refusal := call.refusal():
            return refusal
        with call.running(), self._as_caller(call):
            result = handler(call.request)
        return call.finished(result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolOutcome]]
    ) -> ToolOutcome:
        call = self._call(request, handler)
        if refusal := call.refusal():
            return refusal
        with call.running(), self._as_caller(call):
            result = await handler(call.request)
        return call.finished(result)

    def _call(self, request: ToolCallRequest, handler: object) -> GuardedCall:
        if (node := internals.node_behind(handler)) is None:
            raise AttachingError(_LIST_IT_LAST)
        messages, info = internals.messages_of(node, request.state), request.runtime.execution_info
        if messages is None or info is None:
            raise AttachingError("the guard's ToolNode must be in a graph whose state has the conversation's messages")
        if request.tool:
            self._check_sub_agents(request.tool)
        # Only an agent from `create_agent` has this, and that gives each call a step of its own.
        begun = request.state.get(_KEY) if isinstance(request.state, dict) else None
        conversation = begun or self._identify(request.runtime)
        self._begin(conversation, is_old=bool(begun) or _has_results(messages))
        turn = next((each for each in reversed(messages) if isinstance(each, AIMessage)), AIMessage(""))
        return GuardedCall(
            self._gate,
            conversation,
            self._actor or self._actor_named(turn.name or ONLY_ACTOR),
            node,
            request,
            ApprovalRequest(self._gate, conversation, f"{info.task_id} {request.tool_call['id']}"),
            is_approved=bool(begun) and builtin_middleware.was_approved(node, turn, request),
            is_alone=bool(begun) or len(turn.tool_calls) == 1,
        )

    def _identify(self, runtime: Any) -> str:
        if caller := self._caller():
            return caller
        given = self._conversation
        if callable(given) and runtime.context is None:
            raise AttachingError("`conversation` is a function of the run's context, so pass `context=` to the run")
        found = given(runtime.context) if callable(given) else given
        if given is None and (found := runtime.execution_info.thread_id) is None:
            raise AttachingError(
                'the guard must know which conversation this is: pass {"configurable": {"thread_id": ...}} as the '
                "run's config, which needs no checkpointer, or give GuardMiddleware a `conversation`"
            )
        if found is None or found == "":
            raise AttachingError(f"a conversation's id is text that is not empty, not {found!r}")
        return str(found)

    def _begin(self, conversation: str, *, is_old: bool) -> None:
        if self._may_ask and not internals.can_pause():
            raise AttachingError(
                "the project can ask a person, and to pause for one the agent needs a `checkpointer`, "
                "as in create_agent(..., checkpointer=InMemorySaver())"
            )
        try:
            self._gate.begin(conversation, has_earlier_calls=is_old)
        except UsageError as error:
            raise AttachingError(str(error)) from None

    def _actor_named(self, name: str) -> str | None:
        actors = self._gate.spec.model.actors
        if actor_name(name) in actors:
            return actor_name(name)
        if len(actors) > 1 or self._caller():
            raise AttachingError(
                f"the agent {name!r} is none of the project's actors ({', '.join(actors)}); "
                "give create_agent that `name`, or GuardMiddleware an `actor`"
            )
        return None

    def _check_offer(self, request: ModelRequest[Any], handler: object) -> None:
        node = internals.node_after(handler)
        if node is None or (wrapping := internals.wrapping(node))[-1] is not self:
            raise AttachingError(_LIST_IT_LAST)
        for name in (each.name for each in wrapping[:-1] if not builtin_middleware.is_stock(each)):
            if name not in self._unguarded:
                raise AttachingError(
                    f"the middleware {name!r} has each call before the guard does, and could run it itself; "
                    f"if it runs tools only through its handler, vouch for it with unguarded=[{name!r}]. "
                    "If it catches exceptions, it must raise GraphBubbleUp again, or no call can pause"
                )
        for name in map(internals.provider_tool_name, internals.provider_tools(request.tools, request.model)):
            if name not in self._unguarded:
                raise AttachingError(
                    f"the tool {name!r} is given as a dict, so it runs where the guard cannot see it; "
                    f"remove it, or vouch for it with unguarded=[{name!r}]"
                )
        if not _has_results(request.messages[-1:]):  # once in a run, and again for each tool that is called
            for tool in (each for each in request.tools if isinstance(each, BaseTool)):
                self._check_sub_agents(tool)

    def _check_sub_agents(self, tool: BaseTool) -> None:
        if tool.name not in self._unguarded and not all(map(self._covers, internals.agents_called_by(tool))):
            raise AttachingError(
                f"the tool {tool.name!r} calls an agent whose calls this guard does not see; give that agent the same "
                f"GuardMiddleware or one with the same pf.Guards, or vouch for it with unguarded=[{tool.name!r}]"
            )

    def _covers(self, graph: object) -> bool:
        if (parts := internals.parts_of(graph)) is None:
            return False
        guards = [each._gate.guards for each in parts.middleware if isinstance(each, GuardMiddleware)]
        is_idle = not (
            parts.tools or parts.provider_tools or any(map(builtin_middleware.may_add_tools, parts.middleware))
        )
        return is_idle or self._gate.guards in guards

    def _caller(self) -> str | None:
        guards, conversation = _CALLER.get() or (None, None)
        return conversation if guards is self._gate.guards else None

    @contextmanager
    def _as_caller(self, call: GuardedCall) -> Iterator[None]:
        token = _CALLER.set((self._gate.guards, call.conversation))
        try:
            yield
        finally:
            _CALLER.reset(token)


def _has_results(messages: list[Any]) -> bool:
    return any(isinstance(each, ToolMessage) for each in messages)
