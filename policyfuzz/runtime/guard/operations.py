"""Run the same logic in a thread or in an event loop.

The guard's logic is written once, as generators that yield whatever may take time: a transaction, a call of the host's
code, or a pause. An `Operation` does those things, either by blocking or by awaiting.
"""

from __future__ import annotations

import contextvars
import inspect
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

from policyfuzz.runtime.guard.store import RowStore, Transaction

T = TypeVar("T")


class Transact(NamedTuple):
    store: RowStore
    work: Callable[[Transaction], Any]


class CallOut(NamedTuple):
    """A call of a plain or an async function of the host. One that `is_slow`, as asking a person is, gets a thread."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    is_slow: bool = False


class Sleep(NamedTuple):
    seconds: float


class IsAwaited:
    """Asks whether the operation is being awaited."""


Need = Transact | CallOut | Sleep | IsAwaited
Steps = Generator[Need, Any, T]


class Operation(Generic[T]):
    """Nothing happens until you either `await` it or call `run()`."""

    def __init__(self, steps: Steps[T]) -> None:
        self.steps = steps

    def run(self) -> T:
        resume: Callable[[Any], Need] = self.steps.send
        answer: Any = None
        while True:
            try:
                need = resume(answer)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            try:
                resume, answer = self.steps.send, _blocking(need)
            except BaseException as error:
                resume, answer = self.steps.throw, error

    def __await__(self) -> Generator[Any, None, T]:
        resume: Callable[[Any], Need] = self.steps.send
        answer: Any = None
        while True:
            try:
                need = resume(answer)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            try:
                resume, answer = self.steps.send, (yield from _awaiting(need).__await__())
            except BaseException as error:
                resume, answer = self.steps.throw, error


def _blocking(need: Need) -> Any:
    if isinstance(need, Transact):
        return need.store.run(need.work)
    if isinstance(need, CallOut):
        answer = need.function(*need.arguments)
        return _in_a_new_loop(answer) if inspect.isawaitable(answer) else answer
    if isinstance(need, Sleep):
        time.sleep(need.seconds)
    return False


def _in_a_new_loop(answer: Awaitable[T]) -> T:
    """In a thread of its own, since this one may be running a loop already."""
    import asyncio

    async def awaited() -> T:
        return await answer

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, lambda: asyncio.run(awaited())).result()


async def _awaiting(need: Need) -> Any:
    import asyncio

    if isinstance(need, Transact):
        store = need.store
        if store.database.is_in_memory:
            return store.run(need.work)
        # A transaction runs to its end even if the task is cancelled, so that the outcome of a call is never lost.
        done = store.executor.submit(store.run, need.work, time.monotonic() + store.patience)
        return await asyncio.shield(asyncio.wrap_future(done))
    if isinstance(need, CallOut):
        if need.is_slow and not inspect.iscoroutinefunction(need.function):
            answer = await asyncio.to_thread(need.function, *need.arguments)
        else:
            answer = need.function(*need.arguments)
        return await answer if inspect.isawaitable(answer) else answer
    if isinstance(need, Sleep):
        await asyncio.sleep(need.seconds)
    return True
