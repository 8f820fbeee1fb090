"""Place invariants: weighted sums that no move changes, or that none raises.

They are found by linear algebra on the rows of `incidence.py`, as for Petri nets (Murata, "Petri nets: properties,
analysis and applications", 1989). A sum that is zero on every row is the same after any move as before it, and so keeps
its starting value in every reachable state. These invariants are used without a further check by Z3.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from policyfuzz.engines.incidence import IncidenceRow, incidence_matrix, never_raised
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Spend, System

Weights = dict[int, int]
_MOST_VALUES = 16  # a variable with no more is taken for a status, and each of its values is a quantity
_MOST_SUMS = 400


def linear_invariants(system: System, spend: Spend) -> list[Term]:
    """Conditions that hold in every reachable state, such as `refunded == 20 * returned[a] + 90 * returned[b]`."""
    reads = _reads(system)
    values = (update for move in system.moves for update in move.updates)
    counted = {number for number, value in values if isinstance(value, Op) and value.kind in ("sum", "min")}
    statuses = {read: None for read in reads if 1 < read.high - read.low < _MOST_VALUES and read.data not in counted}
    tests = [t.equal(read, value) for read in statuses for value in range(read.low + 1, read.high + 1)]
    quantities = [read for read in reads if read not in statuses] + [test for test in tests if isinstance(test, Op)]
    changes = incidence_matrix(system, quantities, spend)
    start = t.Substitution({n: each.initial for n, each in enumerate(system.variables) if each.initial is not None})
    vague = changes.capped | {n for n, quantity in enumerate(quantities) if isinstance(start(quantity), Op)}
    found = []
    for weights in conserved(changes.rows, range(len(quantities)), vague, spend):
        spend(10 * len(weights))
        total = t.weighted((weight, quantities[n]) for n, weight in weights.items())
        # A cap can only take away from its variable, so it moves the sum against the sign of that variable's weight.
        # The sum is then still bounded on the other side. With no caps, both bounds hold.
        drift = [weights[n] for n in changes.capped & weights.keys()]
        if all(weight > 0 for weight in drift):
            found.append(t.at_most(total, t.high(start(total))))
        if all(weight < 0 for weight in drift):
            found.append(t.at_most(t.low(start(total)), total))
    for weights in _paid_for(changes.rows, {n for n, quantity in enumerate(quantities) if quantity.high > 1}):
        if never_raised(weights, changes, spend):
            total = t.weighted((weight, quantities[n]) for n, weight in weights.items())
            found.append(t.at_most(total, t.high(start(total))))
    return [each for each in dict.fromkeys(found) if each != t.TRUE]


def _paid_for(rows: Iterable[IncidenceRow], totals: Collection[int]) -> Iterator[Weights]:
    """Candidates for sums that never rise: a total, less the most that it gains when each flag changes.

    A fee or a write-off only lowers such a sum. Each candidate is tested by `never_raised` before it is used.
    """
    prices: dict[int, Weights] = defaultdict(dict)
    for row in rows:
        changed = [(n, gain) for n, gain in row if n in totals]
        flags = [(n, step) for n, step in row if n not in totals and abs(step) == 1]
        if len(flags) == 1:
            ((flag, step),) = flags
            for total, gain in changed:
                prices[total][flag] = max(prices[total].get(flag, 0), -gain * step, key=abs)
    return ({total: 1} | weights for total, weights in prices.items())


def _reads(system: System) -> list[Op]:
    reads = (t.var(number, each.low, each.high) for number, each in enumerate(system.variables))
    return [read for read in reads if isinstance(read, Op)]


def _mixed(a: int, first: Weights, b: int, second: Weights) -> Weights:
    """a * first + b * second, in lowest terms."""
    total = {n: value for n in first | second if (value := a * first.get(n, 0) + b * second.get(n, 0))}
    divisor = math.gcd(*total.values())
    return {n: value // divisor for n, value in total.items()}


def conserved(
    rows: Iterable[IncidenceRow], numbers: Iterable[int], avoided: Collection[int], spend: Spend
) -> Iterator[Weights]:
    """A basis of the sums that are zero on every row, by Gauss-Jordan elimination. Few of them use `avoided`."""
    pivots: dict[int, Weights] = {}

    def eliminate(row: Weights, pivot: int, by: Weights) -> Weights:
        spend(len(row) + len(by))
        return _mixed(by[pivot], row, -row[pivot], by)

    for row in sorted(map(dict, rows), key=len):
        for pivot in [number for number in row if number in pivots]:
            row = eliminate(row, pivot, pivots[pivot])
        if row:
            spend(len(pivots) // 16)
            pivot = min(row, key=lambda number: (number in avoided, number))
            pivots |= {n: eliminate(each, pivot, row) for n, each in pivots.items() if pivot in each} | {pivot: row}
    for free in (number for number in numbers if number not in pivots):
        spend(len(pivots) // 16)
        bound = {pivot: row for pivot, row in pivots.items() if free in row}
        scale = math.lcm(*(row[pivot] for pivot, row in bound.items()))
        yield {free: scale} | {pivot: -row[free] * scale // row[pivot] for pivot, row in bound.items()}


def positive_sums(system: System, spend: Spend) -> list[Weights]:
    """Sums of variables with positive weights that no move raises, such as `locked + unlocked`.

    This is the Farkas algorithm (Martínez and Silva, "A simple and fast algorithm to obtain all invariants of a
    generalised Petri net", 1982). Each row in turn is cancelled by adding a sum that it raises to one that it lowers.
    What is left is zero on every row, and a cap can only lower it. There can be exponentially many sums, so only the
    shortest are kept, which loses invariants and makes none false.
    """
    reads = _reads(system)
    sums: list[Weights] = [{position: 1} for position in range(len(reads))]
    for row in sorted(incidence_matrix(system, reads, spend).rows, key=len):
        spend(len(sums) * (1 + len(row)) // 4)
        effects = [(sum(factor * each.get(n, 0) for n, factor in row), each) for each in sums]
        raised, lowered = [pair for pair in effects if pair[0] > 0], [pair for pair in effects if pair[0] < 0]
        sums = [each for effect, each in effects if effect == 0]
        spend(10 * len(raised) * len(lowered))
        mixed = sorted((_mixed(-b, first, a, second) for a, first in raised for b, second in lowered), key=len)
        for each in mixed[: _MOST_SUMS + len(reads) - len(sums)]:
            spend(len(sums) // 8)
            if not any(other.keys() <= each.keys() for other in sums):
                sums.append(each)
    return [{reads[position].data: weight for position, weight in each.items()} for each in sums]
