"""The recorded conversations of a workbench: their backtest under each revision, and what an edit changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from policyfuzz.base.text import count
from policyfuzz.checking.run import Clock
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language.spec import Spec
from policyfuzz.notebook.revision import Revision
from policyfuzz.reports.builders import backtests
from policyfuzz.reports.model import Block
from policyfuzz.runtime.backtests import Backtest, ChangedConversation

_MOST_ROWS = 12


class Replayed(NamedTuple):
    """The backtest of the latest revision, and how it differs from those of the revision before and of the first."""

    backtest: Backtest
    tables: Sequence[Block]
    by_last_edit: Sequence[ChangedConversation]
    since_start: Sequence[ChangedConversation]


class RecordedTraffic:
    """The traces are read once. Only the worker's thread calls these methods, so they need no lock."""

    def __init__(self, first: Backtest) -> None:
        self.first = first
        self._recent: list[tuple[Spec, Backtest]] = []

    def replay(self, revisions: Sequence[Revision], clock: Clock) -> Replayed | None:
        """None if it was cancelled."""

        def progress(_stage: str, done: int, total: int) -> None:
            clock.checkpoint()
            clock.report(f"{done:,} of {count(total, 'call')}")

        wanted = [revision.spec for revision in revisions[-2:]]
        # A backtest can be large, so only those are kept that this edit is compared with.
        self._recent = [(spec, played) for spec, played in self._recent if any(spec is each for each in wanted)]

        def under(spec: Spec) -> Backtest:
            for known, played in [(revisions[0].spec, self.first), *self._recent]:
                if known is spec:
                    return played
            self._recent.append((spec, self.first._play(spec, progress)))
            return self._recent[-1][1]

        try:
            now, before = under(wanted[-1]), under(wanted[0])
        except StoppedError:
            return None
        by_last_edit = () if before is now else before.changes(now)
        since_start = by_last_edit if before is self.first else self.first.changes(now)
        # The tables go over every call, so they are made here, where no click has to wait for them.
        return Replayed(now, list(backtests.tables(now, _MOST_ROWS)), by_last_edit, since_start)
