"""Put the guard on a tool itself, where its arguments are final and nothing can go round it."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import operator
import os
import re
import weakref
from collections import UserDict, deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext, suppress
from typing import Any, get_type_hints

from pydantic import BaseModel

from policyfuzz.base.errors import UsageError
from policyfuzz.runtime.guard.arguments import paths_read_by
from policyfuzz.runtime.guard.conversations import require_conversation
from policyfuzz.runtime.guard.gate import Gate, RunningCall, ToolRequest, current_call
from policyfuzz.runtime.guard.operations import CallOut, Operation, Steps
from policyfuzz.runtime.guard.refusals import Refused
from policyfuzz.simulator.rulings import Decision

# The classes of what frameworks pass to a tool besides the model's arguments, such as `RunContext` and `ToolRuntime`.
_INJECTED = re.compile(r"(?:Context|ContextWrapper|Runtime)(?:\[.*)?$")
# The classes with which a signature marks such a parameter, as its type, in `Annotated` or as its default.
_INJECTION_MARKS = re.compile(
    r"langchain_core\..*\.(RunnableConfig|InjectedToolArg)|uncalled_for\..*\.(Dependency|Provider)"
)
_NO_GENERATORS = "a generator works after its call has ended, out of the guard's sight; have {} return a list instead"
_SCALARS = (str, int, float, type(None))


@dataclasses.dataclass(frozen=True)
class WrapOptions:
    """The keywords of `Guards.wrap`, which explains them."""

    conversation: str | Callable[..., Any]
    tool: str | None
    actor: str | None
    approver: Callable[..., Any] | None
    call_id: Callable[..., Any] | None
    on_refusal: Callable[..., Any] | None


def wrapped(gate: Gate, function: Callable[..., Any], options: WrapOptions) -> Callable[..., Any]:
    guarded = _GuardedTool(gate, function, options)

    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        try:
            call, bound = await Operation(guarded.begun(args, kwargs))
        except Refused as refusal:
            return await Operation(guarded.in_place_of_result(refusal))
        async with call or nullcontext():
            result = function(*bound.args, **bound.kwargs)
            while inspect.isawaitable(result):
                result = await result
            return guarded.returned(call, result)

    def plain(*args: Any, **kwargs: Any) -> Any:
        try:
            call, bound = Operation(guarded.begun(args, kwargs)).run()
        except Refused as refusal:
            return Operation(guarded.in_place_of_result(refusal)).run()
        if call is None:
            return guarded.returned(call, function(*bound.args, **bound.kwargs))
        is_over = True
        call.__enter__()
        try:
            result = function(*bound.args, **bound.kwargs)
            if is_over := not inspect.isawaitable(result):
                return guarded.returned(call, result)
        finally:
            call.leave()
            if is_over:
                call.end().run()
        # As under a decorator that hides an async function: the work is still to come.
        rest = guarded.awaited(call, result)
        weakref.finalize(rest, call.abandon).atexit = False
        return rest

    is_async = _is_a(inspect.iscoroutinefunction, function)
    wrapper = functools.wraps(function, updated=("__dict__",) * inspect.isfunction(function))(
        asynchronous if is_async else plain
    )
    if not hasattr(function, "__name__"):
        wrapper.__name__ = wrapper.__qualname__ = guarded.tool
    return wrapper


def _is_a(test: Callable[[Any], bool], function: Callable[..., Any]) -> bool:
    return test(function) or test(type(function).__call__)


class _GuardedTool:
    def __init__(self, gate: Gate, function: Callable[..., Any], options: WrapOptions) -> None:
        if not callable(function):
            raise UsageError("`wrap` takes a function; wrap it before it is made a tool")
        for name in ("approver", "call_id", "on_refusal"):
            if not ((given := getattr(options, name)) is None or callable(given)):
                raise UsageError(f"`wrap` takes a function as `{name}`, not a {type(given).__name__}")
        self.tool = getattr(function, "__name__", "") if options.tool is None else options.tool
        if not isinstance(self.tool, str) or self.tool in ("", "<lambda>"):
            raise UsageError("this function has no name, so say which of the project's tools it is, with tool=")
        if _is_a(inspect.isgeneratorfunction, function) or _is_a(inspect.isasyncgenfunction, function):
            raise UsageError(_NO_GENERATORS.format(self.tool))
        try:
            self._signature = inspect.signature(function)
        except ValueError:
            raise UsageError(f"{self.tool} has no signature, so call it from a function of your own") from None
        if not callable(options.conversation):
            require_conversation(options.conversation)
        self._gate, self._options = gate, options
        self._marked = _marked_as_injected(function, self._signature)
        self._contexts = {
            "conversation": _required_names(options.conversation),
            "call_id": _required_names(options.call_id),
            "approver": _required_names(options.approver)[1:],  # the first is for the ruling
        }
        for option, names in self._contexts.items():
            for name in (each for each in names if each not in self._signature.parameters):
                raise UsageError(f"`{option}` takes {name!r}, so {self.tool} must have a parameter of that name too")
        self._read = {path[0] for path in paths_read_by(gate.setup.actions_of(self.tool)) if path}
        self._assumes = gate.setup.has_assuming_functions

    def begun(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Steps[tuple[RunningCall | None, inspect.BoundArguments]]:
        """The call in flight, and the arguments to run it with: the very copies that were judged and shown.

        There is no call if an adapter has begun this very one, and so will end it.
        """
        bound = self._signature.bind(*args, **kwargs)
        passed = set(bound.arguments)
        bound.apply_defaults()
        copies: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            if self._is_keywords(name):
                copies |= {key: _copied(each) for key, each in value.items() if not self._is_injected(key, each)}
            elif not self._is_injected(name, value):
                copies[name] = _copied(value)
        request = yield from self._request(bound, copies)
        if (outer := current_call()) and self._is_begun_by(outer, request):
            outer.has_reached_wrapper = True
            return None, bound
        is_all_seen = self._assumes
        try:
            call = yield from self._gate.begin(request).steps
        except Refused as refusal:
            if refusal.ruling.decision != Decision.REQUIRE_APPROVAL or self._options.approver is None:
                raise
            call, is_all_seen = (yield from self._begun_if_approved(request, refusal, bound)), True
        call.has_reached_wrapper = True
        # What nobody has looked at stays the caller's own object, which the tool may be meant to change.
        fixed = {name: each for name, each in copies.items() if name in self._read or is_all_seen}
        for name, value in bound.arguments.items():
            if self._is_keywords(name):
                bound.arguments[name] = {key: fixed.get(key, each) for key, each in value.items()}
            elif name in fixed and (name in passed or name in self._read):
                bound.arguments[name] = fixed[name]
        return call, bound

    def _is_begun_by(self, outer: RunningCall, request: ToolRequest) -> bool:
        """An adapter leaves out what its framework injects, so only shared and read arguments are compared."""
        first = outer.request
        if outer.has_reached_wrapper or outer.gate is not self._gate or request.actor not in (None, first.actor):
            return False
        if (first.conversation, first.tool) != (request.conversation, request.tool):
            return False
        judged, given = first.arguments, request.arguments
        if not (isinstance(judged, Mapping) and isinstance(given, Mapping)):
            return False
        return all(judged.get(name) == given.get(name) for name in self._read | (judged.keys() & given.keys()))

    def _request(self, bound: inspect.BoundArguments, arguments: dict[str, Any]) -> Steps[ToolRequest]:
        options = self._options
        conversation, call_id = options.conversation, os.urandom(8).hex()
        if callable(conversation):
            conversation = yield CallOut(self._with_contexts("conversation", bound), ())
        if options.call_id:
            call_id = yield CallOut(self._with_contexts("call_id", bound), ())
            if not isinstance(call_id, str) or not call_id:
                raise UsageError(f"`call_id` must give text that is not empty, not {call_id!r}")
        request = ToolRequest(require_conversation(conversation), self.tool, arguments, options.actor, call_id)
        return self._gate.fixed(request)

    def _begun_if_approved(
        self, request: ToolRequest, refusal: Refused, bound: inspect.BoundArguments
    ) -> Steps[RunningCall]:
        """An answer that comes after a pause could be a replay, or be about other arguments, so the store checks it."""
        gate, may_pause = self._gate, self._options.call_id is not None
        try:
            answer = yield CallOut(self._with_contexts("approver", bound), (refusal.ruling,), is_slow=True)
        except Exception as error:
            if may_pause:
                yield from gate.ask(request).steps
            elif any(each.__name__.endswith("Interrupt") for each in type(error).__mro__):
                raise UsageError(
                    "this approver pauses the run, so `wrap` needs `call_id` to bind the answer to the call"
                ) from None
            raise
        if not may_pause:
            return (yield from gate.begin(request, approved=answer is True).steps)
        if answer is None:
            yield from gate.ask(request).steps
            raise refusal
        yield from gate.answer(request, answer).steps
        return (yield from gate.begin(request).steps)

    def _with_contexts(self, option: str, bound: inspect.BoundArguments) -> Callable[..., Any]:
        """The host's function, given those of the tool's injected arguments that it names."""
        function: Callable[..., Any] = getattr(self._options, option)
        contexts = {name: bound.arguments[name] for name in self._contexts[option]}
        for name, value in contexts.items():
            if not self._is_injected(name, value):
                raise UsageError(f"`{option}` takes {name!r}, which the agent may choose; use the framework's context")
        return functools.partial(function, **contexts) if contexts else function

    def in_place_of_result(self, refusal: Refused) -> Steps[Any]:
        if self._options.on_refusal is None:
            raise refusal
        return (yield CallOut(self._options.on_refusal, (refusal,)))

    def _is_keywords(self, name: str) -> bool:
        return self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD

    def _is_injected(self, name: str, value: object) -> bool:
        if name in self._read:
            return False
        if name in self._marked:
            return True
        if isinstance(value, (*_SCALARS, BaseModel)):  # the agent can write a model, whatever its class is named
            return False
        return name in ("self", "cls") or any(_INJECTED.search(each.__name__) for each in type(value).__mro__)

    def returned(self, call: RunningCall | None, result: Any) -> Any:
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise UsageError(_NO_GENERATORS.format(self.tool))
        return call.returned(result) if call else result

    async def awaited(self, call: RunningCall, result: Awaitable[Any]) -> Any:
        async with call:
            return self.returned(call, await result)


def _required_names(function: object) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values() if callable(function) else ()
    except ValueError:  # some built-in functions have no signature
        return []
    named = (each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return [each.name for each in named if each.default is each.empty]


def _marked_as_injected(function: Callable[..., Any], signature: inspect.Signature) -> set[str]:
    """Their values can be plain data, such as a key for a database, which a person who approves must not be shown."""
    hints = {name: each.annotation for name, each in signature.parameters.items()}
    with suppress(NameError, TypeError):
        hints |= get_type_hints(function, include_extras=True)
    return {
        name
        for name, parameter in signature.parameters.items()
        for mark in (hints[name], parameter.default, *getattr(hints[name], "__metadata__", ()))
        for each in (mark if isinstance(mark, type) else type(mark)).__mro__
        if _INJECTION_MARKS.fullmatch(f"{each.__module__}.{each.__name__}")
    }


def _copied(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """A copy of the data in a value, of the same classes. Other objects are left, since the guard cannot read them."""
    if isinstance(value, _SCALARS):
        return value
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, tuple):
        members = [_copied(each, copies) for each in value]
        return value if all(map(operator.is_, members, value)) else tuple.__new__(type(value), members)
    is_record = isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))
    if not (is_record or isinstance(value, dict | list | deque | set | bytearray | UserDict)):
        return value
    twin = copies[id(value)] = copy.copy(value)
    if isinstance(twin, list | deque):
        for position, each in enumerate(value):
            twin[position] = _copied(each, copies)
    elif isinstance(twin, BaseModel):
        for fields in (vars(twin), twin.model_extra or {}):
            fields.update({name: _copied(each, copies) for name, each in fields.items()})
    elif is_record:
        for name in (each.name for each in dataclasses.fields(twin) if hasattr(twin, each.name)):
            object.__setattr__(twin, name, _copied(getattr(twin, name), copies))
    elif isinstance(twin, dict | UserDict):
        for key, each in value.items():
            if (own := _copied(each, copies)) is not each:
                twin[key] = own
    return twin
