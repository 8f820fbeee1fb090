"""Search backwards from each target; where that takes too long, try for a proof forwards."""

from __future__ import annotations

from collections.abc import Sequence

from policyfuzz.base.codes import Code
from policyfuzz.engines.boxes.backwards import Backwards
from policyfuzz.engines.boxes.forwards import never_met
from policyfuzz.engines.protocol import (
    CUT_SHORT,
    Effort,
    GaveUp,
    Outcome,
    Proof,
    Search,
    Stats,
    conclude,
    gave_up,
    within_depth,
)
from policyfuzz.engines.shares import Shares
from policyfuzz.system.transitions import System, Target

_FEW = (1, 2, 4, 8)


def search(system: System, targets: Sequence[Target], effort: Effort) -> Search:
    run = _Run(system, targets, effort)
    rest = GaveUp(Code.MAX_WORK)
    try:
        run.explore()
    except CUT_SHORT as error:
        rest = gave_up(error)
    return conclude(within_depth(run.outcomes, effort), len(targets), rest, Stats("boxes", work=run.shares.work))


class _Run:
    def __init__(self, system: System, targets: Sequence[Target], effort: Effort) -> None:
        self.system, self.shares = system, Shares(effort)
        self.open = dict(enumerate(targets))
        self.outcomes: dict[int, Outcome] = {}
        self.misled: set[int] = set()  # targets whose boxes led to no real path, which more work would not change

    def explore(self) -> None:
        backwards = None
        with self.shares.share(1 / 2):
            backwards = Backwards(self.system, self.shares)
        if backwards:
            self._go_back(backwards, 1 / 8)
        with self.shares.share(1 / 3):
            self._go_forwards()
        if backwards:
            self._go_back(backwards, 1)

    def _settle(self, index: int, outcome: Outcome) -> None:
        self.outcomes[index] = outcome
        del self.open[index]

    def _go_back(self, backwards: Backwards, fraction: float) -> None:
        indexes = [index for index in self.open if index not in self.misled]
        with self.shares.share(fraction):
            for position, index in enumerate(indexes):
                with self.shares.share(1 / min(3, len(indexes) - position)):
                    if outcome := backwards.decide(self.open[index]):
                        self._settle(index, outcome)
                    else:
                        self.misled.add(index)

    def _go_forwards(self) -> None:
        for few in _FEW:
            for index in never_met(self.system, self.open, few, self.shares.spend) if self.open else ():
                self._settle(index, Proof())
            if all(each.high - each.low <= few for each in self.system.variables):
                return
