"""Search backwards from each target; where that takes too long, try for a proof forwards.

`backward.py` gives proofs and shortest paths, and says why they hold. `never_met`, below, gives proofs only.
"""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence

from policyfuzz.base.codes import Code
from policyfuzz.engines.budget import WorkBudget
from policyfuzz.engines.coverability.backward import BackwardSearch
from policyfuzz.engines.coverability.boxes import Boxes, BoxUnion
from policyfuzz.engines.intervals import bounds, could_meet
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
from policyfuzz.system.transitions import Move, Spend, System, Target

_FEW = (1, 2, 4, 8)  # how far to count exactly, in each attempt at a proof forwards

Peaks = tuple[int, ...]
"""Stands for every state in which no variable is higher than this."""


def search(system: System, targets: Sequence[Target], effort: Effort) -> Search:
    run = _CoverabilitySearch(system, targets, effort)
    rest = GaveUp(Code.MAX_WORK)
    try:
        run.explore()
    except CUT_SHORT as error:
        rest = gave_up(error)
    return conclude(within_depth(run.outcomes, effort), len(targets), rest, Stats("boxes", work=run.budget.spent))


class _CoverabilitySearch:
    """Shares the work between the two directions, and among the targets."""

    def __init__(self, system: System, targets: Sequence[Target], effort: Effort) -> None:
        self.system, self.effort, self.budget = system, effort, WorkBudget.of_engine(effort)
        self.open = dict(enumerate(targets))
        self.outcomes: dict[int, Outcome] = {}
        self.misled: set[int] = set()  # targets whose boxes led to no real path, which more work would not change

    def explore(self) -> None:
        backwards = None
        with self.budget.share(1 / 2):
            backwards = BackwardSearch(self.system, self.budget, self.effort.progress)
        if backwards:
            self._go_back(backwards, 1 / 8)
        with self.budget.share(1 / 3):
            self._go_forwards()
        if backwards:
            self._go_back(backwards, 1)

    def _settle(self, index: int, outcome: Outcome) -> None:
        self.outcomes[index] = outcome
        del self.open[index]

    def _go_back(self, backwards: BackwardSearch, fraction: float) -> None:
        indexes = [index for index in self.open if index not in self.misled]
        with self.budget.share(fraction):
            for position, index in enumerate(indexes):
                with self.budget.share(1 / min(3, len(indexes) - position)):
                    if outcome := backwards.decide(self.open[index]):
                        self._settle(index, outcome)
                    else:
                        self.misled.add(index)

    def _go_forwards(self) -> None:
        for few in _FEW:
            for index in never_met(self.system, self.open, few, self.budget.spend) if self.open else ():
                self._settle(index, Proof())
            if all(each.high - each.low <= few for each in self.system.variables):
                return


def never_met(system: System, targets: Mapping[int, Target], few: int, spend: Spend) -> list[int]:
    """The targets that a forward search shows to be out of reach.

    It follows only how high each variable can be, and takes one that gets more than `few` above its lowest to be as
    high as it can be. This is the "expand, enlarge and check" over-approximation (Geeraerts, Raskin and Van Begin,
    "Expand, Enlarge and Check: new algorithms for the coverability problem of WSTS", 2006).

    Every reachable state lies under some peaks that are visited. The start does. If a state does and a move can be made
    in it, then the peaks meet the guard's lower bounds, which are all that is tested, and the new peaks are at least
    what the move writes. Peaks under earlier ones add nothing and are skipped. So a target that could be met under none
    of the peaks is never met.
    """
    variables, boxes, seen = system.variables, Boxes(system.variables, spend), BoxUnion()
    lows = [each.low for each in variables]
    needs = [
        [[(side // 2, lows[side // 2] + least) for side, least in box.items() if side % 2 == 0] for box in ways]
        for ways in (boxes.where(move.guard) for move in system.moves)
    ]
    sizes = [2 * move.size + len(variables) // 8 for move in system.moves]
    lasts = [move for each in targets.values() for move in (Move((), each.condition), *each.last_moves)]
    cost = len(variables) // 2 + sum(map(len, needs)) + sum(2 * move.size for move in lasts)

    def widened(number: int, value: int | None) -> int:
        low, high, _ = variables[number]
        return high if value is None or value > low + few else min(value, high)

    start = tuple(widened(number, each.initial) for number, each in enumerate(variables))
    pending: list[tuple[int, Peaks]] = [(0, start)]
    queued = {start}
    while pending:
        _, peaks = heapq.heappop(pending)  # the highest first, since they make lower ones needless
        box = {2 * n + 1: each.high - peaks[n] for n, each in enumerate(variables) if peaks[n] < each.high}
        spend(seen.cost + len(variables) // 4)
        if seen.holds(box):
            continue
        seen.add(box)
        spend(cost)
        ranges = list(zip(lows, peaks, strict=True))
        targets = {index: target for index, target in targets.items() if not could_meet(target, ranges)}
        if not targets:
            break
        for move, ways, size in zip(system.moves, needs, sizes, strict=True):
            if any(all(peaks[number] >= least for number, least in way) for way in ways):
                spend(size)
                after = list(peaks)
                for number, value in move.updates:
                    after[number] = widened(number, bounds(value, ranges)[1])
                if (raised := tuple(after)) not in queued:
                    queued.add(raised)
                    heapq.heappush(pending, (-sum(raised), raised))
    return list(targets)
