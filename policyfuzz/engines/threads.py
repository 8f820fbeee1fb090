"""Run a library's long calls on another thread, so that a timeout or Ctrl-C is heard meanwhile."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")
POLL = 0.05  # seconds between two looks at the clock


def start(task: Callable[[], T], name: str) -> Future[T]:
    """The thread is a daemon, unlike an executor's, so that the process never waits for it."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, name=f"policyfuzz-{name}", daemon=True).start()
    except RuntimeError:  # no room for its stack
        raise MemoryError from None
    return future


def ends_within(seconds: float, future: Future[T]) -> bool:
    return bool(wait([future], seconds).done)


def wait_for(future: Future[T], should_stop: Callable[[], bool]) -> None:
    """Return when the task has ended or the run should stop."""
    while not ends_within(POLL, future) and not should_stop():
        pass
