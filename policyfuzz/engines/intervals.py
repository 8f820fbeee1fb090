"""Interval analysis: the range that each variable can have after so many moves.

This is abstract interpretation over intervals (Cousot and Cousot, "Abstract interpretation: a unified lattice model for
static analysis of programs by construction or approximation of fixpoints", 1977), without widening, so that the number
of rounds is the number of moves. The intervals are an over-approximation. If a target cannot be met within those of
depth n, every path to it has more than n moves. If they stop growing first, it has no path at all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import assert_never

from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import System, Target

Intervals = Sequence[tuple[int, int]]


def bounds(term: Term, box: Intervals, known: dict[Term, tuple[int, int]] | None = None) -> tuple[int, int]:
    """An interval that holds the term's value in every state within `box`, whatever the parameters are.

    `known` has the parts seen so far. Nested lookups share theirs, and would otherwise take exponential time.
    """
    if isinstance(term, int):
        return term, term
    kind = term.kind
    if kind == "var":
        return box[int(term.data)]
    if kind == "param" or not term.variables:
        return term.low, term.high
    known = {} if known is None else known
    parts = [known.get(arg) or known.setdefault(arg, bounds(arg, box, known)) for arg in term.args]
    low, high = parts[0]
    if kind == "sum":
        low = high = term.data[0]
        for factor, (least, most) in zip(term.data[1], parts, strict=True):
            low, high = low + factor * (least if factor > 0 else most), high + factor * (most if factor > 0 else least)
        return low, high
    if kind == "le":
        return int(high <= term.data), int(low <= term.data)
    if kind == "eq":
        return int(low == high == term.data), int(low <= term.data <= high)
    if kind == "not":
        return 1 - high, 1 - low
    if kind == "ite":
        possible = parts[1:] if low != high else [parts[1] if low else parts[2]]
        return min(each[0] for each in possible), max(each[1] for each in possible)
    if kind in ("and", "or", "min"):
        pick = max if kind == "or" else min
        return pick(each[0] for each in parts), pick(each[1] for each in parts)
    assert_never(kind)


def could_meet(target: Target, box: Intervals) -> bool:
    """False only if no state within `box` meets the target's condition or allows one of its last moves."""
    return any(bounds(term, box)[1] for term in (target.condition, *(move.guard for move in target.last_moves)))


def intervals_by_depth(system: System, spend: Callable[[int], None]) -> Iterator[Intervals]:
    """For n = 0, 1 and so on, intervals that hold every state at most n moves from the start.

    Each round adds whatever any move whose guard could hold could write. If the rounds end, the last intervals are
    closed under every move, and so hold every reachable state.
    """
    box = [(each.low, each.high) if each.initial is None else (each.initial, each.initial) for each in system.variables]
    size = 4 * sum(move.size for move in system.moves)
    while True:
        yield box
        spend(size)
        grown = list(box)
        for move in system.moves:
            for number, value in move.updates if bounds(move.guard, box)[1] else ():
                (low, high), declared = bounds(value, box), system.variables[number]
                grown[number] = (
                    min(grown[number][0], max(low, declared.low)),
                    max(grown[number][1], min(high, declared.high)),
                )
        if grown == box:
            return
        box = grown
