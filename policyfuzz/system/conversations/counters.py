"""Totals over the conversations that have no slot, such as how many of them hold a seat.

This is counter abstraction (Pnueli, Xu and Zuck, "Liveness with (0, 1, infinity)-counter abstraction", 2002). An
environment alone could give back a seat that nobody took, or spend the allowance of one conversation again and again.
The counters stop that.

Each counter adds up a *weight*: a term over one conversation's own variables that is 0 at the start and never negative.
A call changes only its caller's own variables, so it changes the sum by just what it does to the caller's weight. A
counter that reaches its highest value stays there, which means that the sum is no longer known. So along any real path,
each counter is either the real sum or unknown. The two tests that a move makes of a known sum are true of the real one,
and so lose no path:

- The caller's weight is part of the sum.
- What is left of the sum fits into the other conversations that differ from a new one. The first counter counts those.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import IntVariable, Move, System

_FEW_VALUES = 5  # A variable with no more than these gets a counter for each, since they may be names.
_MOST_COUNTERS = 16
_MANY_CONVERSATIONS = 30


class _Counter(NamedTuple):
    number: int
    weight: Term
    heaviest: int  # The most that one conversation can weigh.
    unknown: int  # The counter's highest value.

    @property
    def value(self) -> Term:
        return t.var(self.number, 0, self.unknown)

    @property
    def is_unknown(self) -> Term:
        return t.at_most(self.unknown, self.value)

    @property
    def without_caller(self) -> Term:
        return t.subtract(self.value, self.weight)


def weights_of(system: System) -> list[tuple[Term, int]]:
    """What is worth adding up, each with its highest value. It is nothing if that would take too many counters."""
    written = {number for move in system.moves for number, _ in move.updates}
    found = [each for number in sorted(system.scopes.own & written) for each in _weights(number, system)]
    if not found or len(found) > _MOST_COUNTERS:
        return []
    has_begun = t.any_of(t.at_most(1, weight) for weight, _ in found)
    return list(dict.fromkeys([(has_begun, 1), *found]))


def _weights(number: int, system: System) -> Iterator[tuple[Term, int]]:
    low, high, start = system.variables[number]
    if start is None:
        return
    held = t.var(number, low, high)
    if high - low < _FEW_VALUES:
        yield from ((t.equal(held, value), 1) for value in range(low, high + 1) if value != start)
        return
    if start < high:
        yield t.subtract(held, t.minimum(held, start)), high - start
    if start > low:
        yield t.subtract(start, t.minimum(held, start)), start - low


class Counters:
    """`variables` are shared ones, numbered after those of the system."""

    def __init__(self, system: System) -> None:
        own = system.scopes.own
        widest = max((each.high - each.low for n, each in enumerate(system.variables) if n not in own), default=0)
        writes = ({number for number, _ in move.updates} for move in system.moves)
        with_shared = {number for written in writes if not written <= own for number in written}
        self._counters = []
        for number, (weight, heaviest) in enumerate(weights_of(system), len(system.variables)):
            # A sum that a shared variable mirrors must stay known over all of that variable's span. Other sums can grow
            # without end, and only multiply the states. Any bound is sound.
            most = widest if t.variables_of(weight) <= with_shared else min(widest, _MANY_CONVERSATIONS * heaviest)
            self._counters.append(_Counter(number, weight, heaviest, unknown=max(most, heaviest) + 1))
        self.variables = tuple(IntVariable(0, each.unknown, 0) for each in self._counters)

    def after_wait(self, wait: Move) -> Iterator[tuple[int, Term]]:
        """The updates of the counters. A sum is 0 once all its variables are cleared, and unknown if only some are."""
        cleared = {number: t.equal(t.Substitution({number: 1})(value), 0) for number, value in wait.updates}
        for counter in self._counters:
            tests = [cleared.get(number, t.FALSE) for number in sorted(t.variables_of(counter.weight))]
            if (some := t.any_of(tests)) != t.FALSE:
                yield counter.number, t.ite(t.all_of(tests), 0, t.ite(some, counter.unknown, counter.value))

    def counted(self, move: Move) -> Move:
        """The move with the tests and the updates of the counters whose variables it reads or writes."""
        if move.is_wait:
            return move._replace(updates=(*move.updates, *self.after_wait(move)))
        tests, updates, after = [move.guard], list(move.updates), t.Substitution(dict(move.updates))
        touched = move.touched
        for counter in (each for each in self._counters if not touched.isdisjoint(t.variables_of(each.weight))):
            begun, rest = self._counters[0], counter.without_caller
            fits = t.or_(begun.is_unknown, t.at_most(rest, t.weighted([(counter.heaviest, begun.without_caller)])))
            tests.append(t.or_(counter.is_unknown, t.and_(t.at_most(0, rest), fits)))
            if (weight := after(counter.weight)) != counter.weight:
                total = t.minimum(t.add(rest, weight), counter.unknown)
                updates.append((counter.number, t.ite(counter.is_unknown, counter.unknown, total)))
        return Move(move.params, t.all_of(tests), tuple(updates))
