"""Divide one search's work among its methods."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from policyfuzz.engines.protocol import Effort

_WORK_PER_TERM = 900


class ShareSpentError(Exception):
    """Ends the method in hand."""


class Shares:
    def __init__(self, effort: Effort) -> None:
        self.effort, self.work, self.ceiling = effort, 0, effort.work

    def spend(self, terms: int) -> None:
        self.effort.checkpoint()
        wanted = self.work + terms * _WORK_PER_TERM
        self.work = max(self.work, min(wanted, self.ceiling))  # what is refused is not done
        if wanted > self.ceiling:
            raise ShareSpentError

    @contextlib.contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Let a method use this much of the work that is left, and go on without it after that."""
        outer, self.ceiling = self.ceiling, self.work + int((self.ceiling - self.work) * fraction)
        try:
            with contextlib.suppress(ShareSpentError):
                yield
        finally:
            self.ceiling = outer
