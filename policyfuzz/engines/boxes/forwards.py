"""Follow only how high each variable can be, and call a count beyond a few "many". This proves, but finds no path."""

from __future__ import annotations

import heapq
from collections.abc import Mapping

from policyfuzz.engines.boxes.unions import Boxes, Union
from policyfuzz.engines.intervals import bounds, could_meet
from policyfuzz.system.transitions import Move, Spend, System, Target

Peaks = tuple[int, ...]  # stands for every state in which no variable is higher


def never_met(system: System, targets: Mapping[int, Target], few: int, spend: Spend) -> list[int]:
    """The targets shown to be out of reach. A variable that gets more than `few` above its lowest may be anything."""
    variables, boxes, seen = system.variables, Boxes(system.variables, spend), Union()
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
