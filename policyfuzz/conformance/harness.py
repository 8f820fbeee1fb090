"""Run calls on real code and on the model, in step.

This is written once, as coroutines. Without `awaiting` they never suspend, so `finish` runs them with no event loop.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from policyfuzz.base.errors import InternalError, UsageError
from policyfuzz.base.text import join_words
from policyfuzz.conformance.observer import Watch
from policyfuzz.conformance.outcome import Execution, ExecutionStatus, Mismatch
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import Value
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import whole_start
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step

T = TypeVar("T")


@dataclass(frozen=True)
class CallContext:
    """What a binding is given. `approved` is what a person would answer if the code asked about this call."""

    actor: str
    action: str
    tool: str
    resource: str
    arguments: Mapping[str, Value]
    cost: int
    approved: bool


ActionBindings = Mapping[str, Callable[[CallContext], object]]
Callback = Callable[[], object]
Reset = Callback | Callable[[dict[str, Any]], object]
Refusals = type[Exception] | tuple[type[Exception], ...]


class _StopError(Exception):
    def __init__(
        self, status: ExecutionStatus, message: str, mismatches: tuple[Mismatch, ...] = (), error: str | None = None
    ) -> None:
        self.status, self.message, self.mismatches, self.error = status, message, mismatches, error


_REFUSED = object()


class Harness:
    def __init__(
        self,
        spec: Spec,
        bindings: ActionBindings,
        reset: Reset,
        observe_state: Callback,
        *,
        awaiting: bool = False,
        refusal: Refusals = (),
    ) -> None:
        if not isinstance(bindings, Mapping):
            raise UsageError(f"bindings must map action names to functions, not be a {type(bindings).__name__}")
        for name, hook in (("reset", reset), ("observe_state", observe_state)):
            if not callable(hook):
                raise UsageError(f"{name} must be a function, not a {type(hook).__name__}")
        named = {key: bindings.get(key, bindings.get(action.tool)) for key, action in spec.model.actions.items()}
        self._bindings = {key: binding for key, binding in named.items() if callable(binding)}
        self._spec, self._reset, self._observe_state = spec, reset, observe_state
        self._awaiting, self._refusal = awaiting, refusal
        self._gives_start = spec.model.has_many_starts and _takes_an_argument(reset)
        self.watch = Watch(spec)

    def unbound(self, actions: Iterable[str]) -> str:
        """What is wrong with the bindings for these actions, or with `reset`, if anything."""
        if (unknown := self._spec.model.unknowns) and not self._gives_start:
            return f"nothing was run: reset must take the start as its argument, and set {join_words(unknown)} from it"
        missing = [action for action in dict.fromkeys(actions) if action not in self._bindings]
        return f"nothing was run: no function is bound to {join_words(missing, 12)}" if missing else ""

    async def run(self, spec: Spec, calls: Sequence[Call]) -> Execution:
        """`spec` is the project as started for this run."""
        start = whole_start(spec.model)
        return replace(await self._run(spec, calls, [copy.deepcopy(start)] * self._gives_start), start=start)

    async def _run(self, spec: Spec, calls: Sequence[Call], for_reset: Sequence[object]) -> Execution:
        steps: list[Step] = []
        state = State(spec.model)
        try:
            await self._invoke("reset", self._reset, *for_reset)
            await self._observe(state, "after reset")
            for number, call in enumerate(calls, 1):
                step = attempt(spec, state, call, ())
                if step.refusal is Refusal.OUT_OF_RANGE:
                    raise _StopError(ExecutionStatus.INCONCLUSIVE, f"the model is incomplete: {step.reason}")
                if steps:  # the code may have moved on since it was last seen
                    await self._observe(state, f"before call {number}")
                steps.append(step)
                await self._call(number, step, call.approved is not False)
                state = step.after
                await self._observe(state, f"after call {number}")
        except _StopError as stop:
            return Execution(stop.status, stop.message, tuple(steps), self.watch.observed, stop.mismatches, stop.error)
        message = "the code did what the model says at every step"
        return Execution(ExecutionStatus.MATCHED, message, tuple(steps), self.watch.observed)

    async def _call(self, number: int, step: Step, approved: bool) -> None:
        context = CallContext(step.actor, step.action, step.tool, step.resource, step.args, step.cost, approved)
        binding = self._bindings[step.action]
        refused = await self._invoke(f"call {number}", binding, context, refusal=self._refusal) is _REFUSED
        if refused == step.happened:
            did, does = ("refused", "allows") if refused else ("accepted", "refuses")
            raise _StopError(ExecutionStatus.MODEL_MISMATCH, f"the code {did} call {number}, which the model {does}")

    async def _observe(self, state: State, when: str) -> None:
        who = f"observe_state, {when},"
        report = await self._invoke(who, self._observe_state)
        if not isinstance(report, Mapping):
            raise _error(f"{who} must return a mapping, but returned", report)
        try:
            mismatches = self.watch.compare(state, report)
        except Exception as error:  # a lazy mapping runs the caller's code as it is read
            raise _error(f"reading the report of {who} raised", error) from None
        if mismatches:
            raise _StopError(ExecutionStatus.MODEL_MISMATCH, f"{when}, the state is not the model's", mismatches)
        if self.watch.saw_nothing:
            lacks = "only ghosts and constants" if self._spec.model.state else "no cells"
            message = f"nothing was observed: the model has {lacks}, so report a 'total:', 'budget:' or 'labels:' key"
            raise _StopError(ExecutionStatus.INCONCLUSIVE, message)

    async def _invoke(self, who: str, function: Callable[..., object], *args: object, refusal: Refusals = ()) -> object:
        try:
            value = function(*args)
            while self._awaiting and inspect.isawaitable(value):
                value = await value
        except Exception as error:
            # An errno comes from the operating system: a file that cannot be opened is no decision of the code's.
            if isinstance(error, refusal) and not (isinstance(error, OSError) and error.errno is not None):
                return _REFUSED
            raise _error(f"{who} raised", error) from None
        if inspect.iscoroutine(value):
            value.close()  # it will never be awaited, and would warn
        if inspect.isawaitable(value):
            raise _error(f"{who} needs awaiting, so use execute_witness_async or conform_async: it returned", value)
        if inspect.isgenerator(value) or inspect.isasyncgen(value) or isinstance(value, Future):
            raise _error(f"{who} put off its work: it returned", value)
        return value


def _takes_an_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind({})
    except (TypeError, ValueError):
        return False
    return True


def _error(message: str, culprit: object) -> _StopError:
    name = type(culprit).__name__
    return _StopError(ExecutionStatus.EXECUTION_ERROR, f"{message} {name}", error=name)


def finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as done:
        value: T = done.value
        return value
    raise InternalError("a run that awaits nothing was suspended")
