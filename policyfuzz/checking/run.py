"""What all the searches of one check or one repair share: the settings, the clock, the memo and the work.

A timeout or Ctrl-C stops a run only at a checkpoint, so what it has found stays whole.
"""

from __future__ import annotations

import signal
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from policyfuzz.base.codes import Code
from policyfuzz.checking.settings import Settings
from policyfuzz.engines.budget import WorkBudget
from policyfuzz.engines.protocol import SECOND, GaveUp, Search, StoppedError
from policyfuzz.language.spec import Spec

# What one check may spend at an effort of 1. Together they are the minute within which a hopeless check ends.
SEARCH_WORK, COMPILE_WORK = 40 * SECOND, 15 * SECOND
SIDE_WORK = SEARCH_WORK // 20  # For a search that the verdict does not depend on.
_LEAST_COMPILE_WORK = COMPILE_WORK // 100  # Enough for a small project, however low the effort is.
_REMEMBERED = 4096
_PROGRESS_INTERVAL = 0.2


class Clock:
    """Tells a run when to stop, and passes on its progress."""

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


class Memo:
    """Searches that decided all their targets, kept so that an edit re-checks only the slices it touches.

    A search is found again only by the very same slice, targets and settings, so its outcomes still hold.
    """

    def __init__(self) -> None:
        self._searches: OrderedDict[Hashable, Search] = OrderedDict()

    def get(self, key: Hashable) -> Search | None:
        if key in self._searches:
            self._searches.move_to_end(key)
        return self._searches.get(key)

    def keep(self, key: Hashable, search: Search) -> None:
        if not any(isinstance(outcome, GaveUp) for outcome, _ in search.outcomes):
            self._searches[key] = search
            if len(self._searches) > _REMEMBERED:
                self._searches.popitem(last=False)


@dataclass(frozen=True)
class Run:
    """One check or repair in progress. Each stage takes a `share`, which is the same run with a part of its work.

    Attributes:
        searching: Pays for the engines.
        compiling: Pays for compiling and slicing. It is kept apart so that a project that is too large to compile is
            given up on early, and one that only just compiles still gets a full search.
        overtime: Whether a search that is nearly finished may go past its budget.
        to_end: Whether a search goes on once its targets are decided, to count every state.
        paths_only: Whether only short paths are wanted, and no proofs.
    """

    settings: Settings
    clock: Clock
    memo: Memo
    searching: WorkBudget
    compiling: WorkBudget
    overtime: bool = False
    to_end: bool = False
    paths_only: bool = False

    @classmethod
    def start(cls, spec: Spec, settings: Settings, clock: Clock | None = None, memo: Memo | None = None) -> Run:
        """A run for this project, whose `limits` fill in what the settings leave open."""
        settings = settings.over(spec.limits)
        clock = clock or Clock(settings.timeout)
        return cls(settings, clock, memo or Memo(), WorkBudget(), WorkBudget(checkpoint=clock.checkpoint))

    def share(self, searching: float, compiling: float) -> Run:
        """This run with new limits on searching and compiling, each multiplied by the `effort` setting.

        The limit on searching is never more than this run has left.
        """
        effort = self.settings.effort
        return Run(
            self.settings,
            self.clock,
            self.memo,
            self.searching.part(min(searching * effort, self.searching.left)),
            self.compiling.part(max(compiling * effort, _LEAST_COMPILE_WORK)),
        )

    def share_for_one_of(self, searches: int) -> Run:
        """For the next of so many searches, so that a hopeless one leaves work for the others."""
        return replace(self, searching=self.searching.part_for_one_of(searches))

    def with_settings(self, settings: Settings) -> Run:
        return replace(self, settings=settings)
