"""One background task at a time, so that the kernel stays free to hear Cancel."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from policyfuzz.checking.run import Clock

T = TypeVar("T")
QUICK = 0.25  # seconds to wait for a task, so that a quick one finishes within the click


class BackgroundWorker:
    """Runs one task at a time in a thread. A task that a newer one has replaced never reports.

    Hold `lock` to change what is shown, since tasks report from their own thread.
    """

    def __init__(self, progress: Callable[[str], None], failed: Callable[[Exception], None]) -> None:
        self.lock = threading.RLock()
        self._progress, self._failed = progress, failed
        self._thread: threading.Thread | None = None
        self._clock: Clock | None = None

    def abandon(self) -> None:
        """Cancel the running task, and ignore whatever it still reports."""
        with self.lock:
            self.cancel()
            self._clock = None

    def report(self, clock: Clock, show: Callable[[], None]) -> None:
        """Show something for the task that runs on this clock, unless a newer one has replaced it."""
        with self.lock:
            if self._clock is clock:
                show()

    def start(self, work: Callable[[Clock], T], done: Callable[[T], None], timeout: float | None) -> None:
        self.launch(work, done, timeout)
        self.wait(QUICK)

    def launch(self, work: Callable[[Clock], T], done: Callable[[T], None], timeout: float | None) -> None:
        """Like `start`, but with no wait, so that it may be called under `lock` or when another task is done."""

        def run() -> None:
            if earlier:
                earlier.join()
            try:
                value = work(clock)
                self.report(clock, lambda: done(value))
            except Exception as error:
                failure = error
                self.report(clock, lambda: self._failed(failure))

        with self.lock:
            self.cancel()
            self._clock = clock = Clock(timeout, lambda text: self.report(clock, lambda: self._progress(text)))
            earlier, thread = self._thread, threading.Thread(target=run, name="policyfuzz", daemon=True)
            thread.start()
            self._thread = thread  # only now, or `wait` could take it for one that has ended

    def cancel(self) -> None:
        """Ask the running task to stop. It still reports what it has found."""
        if self._clock:
            self._clock.cancel()

    def wait(self, seconds: float = math.inf, until: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + seconds
        try:
            while (thread := self._thread) and time.monotonic() < deadline and not until():
                thread.join(0.05)
                if not thread.is_alive() and thread is self._thread:  # a task may start the next as it ends
                    return
        except KeyboardInterrupt:
            self.cancel()
            raise
