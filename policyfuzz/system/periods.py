"""Time passing as moves, which do just what `simulator/waits.py` does.

There is a move only for a period that some total has. No shortest path needs another: a wait for the longest such
period within it clears the same totals, and leaves more of the day or the month.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from policyfuzz.language.periods import MOST_WITHIN_NEXT, PERIODS, Period, up_to
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Move


def wait_move(encoding: Encoding, period: Period, periods: Sequence[Period]) -> Move:
    """The move in which the next such period begins. `periods` are those of the project, from the shortest.

    It clears the totals that the encoding has so far, so every call must have been compiled.
    """
    begins: dict[Period, Term] = dict.fromkeys(up_to(period), t.TRUE)
    updates: dict[int, Term] = {}
    for shorter, longer in pairwise(PERIODS[PERIODS.index(periods[0]) : PERIODS.index(periods[-1]) + 1]):
        last = MOST_WITHIN_NEXT[shorter] - 1
        elapsed = encoding.read(number := encoding.number(("elapsed", shorter), 0, last, 0, own=False))
        begins.setdefault(longer, t.and_(begins[shorter], t.at_most(last, elapsed)))
        updates[number] = t.ite(begins[longer], 0, t.add(elapsed, begins[shorter]))
    for number, own_period in encoding.periodic.items():
        updates[number] = t.ite(begins[own_period], 0, encoding.read(number))
    return Move((), t.TRUE, tuple(updates.items()), is_wait=True)
