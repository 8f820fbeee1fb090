"""Timeouts, Ctrl-C and progress. A run stops only at a checkpoint, so what it has found stays whole."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from policyfuzz.base.codes import Code
from policyfuzz.engines.protocol import StoppedError

_WORK_PER_TERM = 10_000
_PROGRESS_INTERVAL = 0.2


class Clock:
    def __init__(
        self, timeout: float | None = None, progress: Callable[[str], None] | None = None, started: float | None = None
    ) -> None:
        started = time.monotonic() if started is None else started
        self._deadline = None if timeout is None else started + timeout
        self._progress, self._next_report = progress, started + _PROGRESS_INTERVAL
        self._cancelled = False
        self.stopped: Code | None = None
        self.ticks = 0  # checkpoints so far, which say where a run stopped

    def cancel(self) -> None:
        """Ask the run to stop. Safe to call from another thread or a signal handler."""
        self._cancelled = True

    def should_stop(self) -> bool:
        return self._cancelled or (self._deadline is not None and time.monotonic() >= self._deadline)

    def checkpoint(self) -> None:
        self.ticks += self.stopped is None
        self.after_blocking()

    def after_blocking(self) -> None:
        """Stop as if at the latest checkpoint: nothing has been recorded since."""
        if self.stopped is None and self.should_stop():
            self.stopped = Code.INTERRUPTED if self._cancelled else Code.TIMEOUT
        if self.stopped:
            raise StoppedError(self.stopped)

    def report(self, text: str) -> None:
        if self._progress and time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _PROGRESS_INTERVAL
            self._progress(text)

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """The first Ctrl-C stops the run at its next checkpoint; a second one is raised as usual."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def interrupted(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.cancel()

        signal.signal(signal.SIGINT, interrupted)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class Meter:
    """Counts the terms handled while compiling and slicing, so that these end too when a project is hopeless."""

    TERMS = 1_500_000

    def __init__(self, clock: Clock, effort: float) -> None:
        self._clock, self._left = clock, self.TERMS * max(effort, 0.01)
        self._allowed = self._left
        self.work = 0  # so far, in the engines' units

    @property
    def used(self) -> float:
        """The part of its terms that is spent."""
        return 1 - self._left / self._allowed

    def __call__(self, terms: int) -> None:
        self._clock.checkpoint()
        self._left -= terms
        self.work += terms * _WORK_PER_TERM
        if self._left < 0:
            raise StoppedError(Code.MAX_WORK)
