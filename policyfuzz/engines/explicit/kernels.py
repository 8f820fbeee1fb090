"""Apply one move to a whole batch of states, as NumPy operations.

Arithmetic is in 64 bits only where a term's bounds show that it cannot overflow, and in Python's integers elsewhere.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, assert_never

import numpy as np

from policyfuzz.engines.explicit.layout import SAFE, StateBatch, WordLayout
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term, pinned_by
from policyfuzz.system.transitions import Domain, Move, size_of


class _Evaluator:
    """Evaluates terms in every state of a batch at once."""

    def __init__(self, layout: WordLayout, states: StateBatch, params: Sequence[Any] = ()) -> None:
        self.layout, self.states, self.params = layout, states, params
        self.known: dict[Op, Any] = {}

    def truth(self, term: Term) -> Any:
        value = self._value(term)
        return value if getattr(value, "dtype", None) == np.bool_ else np.not_equal(value, 0)

    def _numbers(self, terms: Sequence[Term], huge: bool) -> list[Any]:
        values = [np.asarray(self._value(term)) for term in terms]
        values = [value.astype(np.int64) if value.dtype == np.bool_ else value for value in values]
        huge = huge or any(max(-t.low(term), t.high(term)) >= SAFE for term in terms)
        return [value.astype(object if huge else np.int64, copy=False) for value in values]

    def _value(self, term: Term) -> Any:
        if isinstance(term, int):
            return term
        if term not in self.known:
            self.known[term] = self._compute(term)
        return self.known[term]

    __call__ = _value

    def _compute(self, term: Op) -> Any:
        kind, args = term.kind, term.args
        if kind == "var":
            return self.layout.read(self.states, term.data)
        if kind == "param":
            return self.params[term.data]
        if kind == "not":
            return ~self.truth(args[0])
        if kind in ("and", "or"):
            return functools.reduce(operator.and_ if kind == "and" else operator.or_, map(self.truth, args))
        if kind in ("le", "eq"):
            (value,) = self._numbers(args, False)
            return value <= term.data if kind == "le" else value == term.data
        if kind == "min":
            return np.minimum(*self._numbers(args, False))
        if kind == "ite":
            return np.where(self.truth(args[0]), *self._numbers(args[1:], False))
        if kind != "sum":
            assert_never(kind)
        total, factors = term.data
        reach = abs(total) + sum(abs(f) * max(-t.low(arg), t.high(arg)) for f, arg in zip(factors, args, strict=True))
        for factor, value in zip(factors, self._numbers(args, reach >= SAFE), strict=True):
            total = total + (value if factor == 1 else value * factor)
        return total


def _pick(domain: Domain, positions: Any) -> Any:
    huge = max(-domain[0], domain[-1]) >= SAFE
    if isinstance(domain, range):
        return (positions.astype(object) if huge else positions.astype(np.int64, copy=False)) + domain.start
    return np.array(domain, dtype=object if huge else np.int64)[positions.astype(np.int64, copy=False)]


class Kernel:
    """One move, compiled for batches.

    Tests of one variable against one value, and assignments of constants, become one mask operation for each word.
    """

    def __init__(self, move: Move, layout: WordLayout) -> None:
        self.layout, self.domains, self.calls = layout, move.params, move.calls
        pinned: dict[int, int] = {}
        state_tests: list[Term] = []
        call_tests: list[Term] = []
        for test in t.conjuncts(move.guard):
            if (pin := pinned_by(test)) and pinned.setdefault(*pin) == pin[1]:
                continue
            (call_tests if t.params_of(test) else state_tests).append(test)
        self.masks = layout.masks(list(pinned.items()))
        self.state_test, self.call_test = t.all_of(state_tests), t.all_of(call_tests)
        self.assigned = layout.masks([(n, value if isinstance(value, int) else None) for n, value in move.updates])
        self.computed = [(number, value) for number, value in move.updates if not isinstance(value, int)]
        unwritten = pinned.keys() - {number for number, _ in move.updates}
        constant = [(number, value) for number, value in move.updates if isinstance(value, int)]
        self.afterwards = layout.masks([*constant, *((number, pinned[number]) for number in unwritten)])
        self.is_plain = not (self.domains or self.computed) and self.state_test == t.TRUE
        terms = list(t.subterms(self.state_test, self.call_test, *(value for _, value in self.computed)))
        slow = any(max(-term.low, term.high) >= SAFE for term in terms)
        self.operations = (
            len(self.masks) + len(self.assigned) + (25 if slow else 1) * sum(1 + len(x.args) for x in terms)
        )

    def filter(self, states: StateBatch) -> StateBatch:
        """The states that pass the tests which involve no parameter."""
        for word, selected, wanted in self.masks:
            states = states.compress((states[word] & selected) == wanted, axis=1)
        if isinstance(self.state_test, int):
            return states if self.state_test else states[:, :0]
        if not states.shape[1]:
            return states
        return states.compress(_Evaluator(self.layout, states).truth(self.state_test), axis=1)

    def enabled(self, states: StateBatch, block: int) -> Iterator[tuple[StateBatch, list[Any]]]:
        """The enabled calls of filtered states, as pairs of state and parameters, trying about `block` at a time."""
        count = states.shape[1]
        if not self.domains:
            yield states, []
            return
        stride = max(1, block // count)
        for start in range(0, self.calls, stride):
            positions: Any = np.arange(
                min(stride, self.calls - start), dtype=object if self.calls >= SAFE else np.int64
            )
            positions += start
            params = []
            for domain in self.domains:
                params.append(_pick(domain, positions % size_of(domain)))
                positions = positions // size_of(domain)
            passed = _Evaluator(self.layout, states[:, :, None], params).truth(self.call_test)
            rows, columns = np.nonzero(np.broadcast_to(passed, (count, len(positions))))
            yield states.take(rows, axis=1), [values[columns] for values in params]

    def apply(self, states: StateBatch, params: list[Any]) -> StateBatch:
        after = states.copy()
        for word, selected, wanted in self.assigned:
            row = after[word]
            row &= ~selected
            if wanted:
                row |= wanted
        if self.computed:
            evaluate = _Evaluator(self.layout, states, params)
            for number, value in self.computed:
                self.layout.write(after, number, evaluate(value))
        return after

    def could_give(self, state: list[int]) -> bool:
        """False if the move cannot lead to this state, going by the constants that it sets or needs and leaves."""
        return all(state[word] & selected == wanted for word, selected, wanted in self.afterwards)

    def could_precede(self, states: StateBatch, successor: StateBatch) -> StateBatch:
        """The states that agree with `successor` wherever this move writes nothing."""
        untouched = np.full((self.layout.words, 1), -1, dtype=np.int64)
        for word, selected, _ in self.assigned:
            untouched[word] = ~selected
        return states.compress(~((states ^ successor) & untouched).any(axis=0), axis=1)


class PlainMoves:
    """All moves that are only masks on one word, applied together: for few states, NumPy's cost per call dominates."""

    MOST_STATES = 4096

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.numbers = [n for n, kernel in enumerate(kernels) if kernel.is_plain and kernel.layout.words == 1]
        none = [(0, 0, 0)]
        rows = [(*(kernels[n].masks or none)[0][1:], *(kernels[n].assigned or none)[0][1:]) for n in self.numbers]
        self.selected, self.wanted, cleared, self.set = np.array(rows, dtype=np.int64).reshape(-1, 4).T[:, :, None]
        self.kept = ~cleared

    def apply(self, states: StateBatch) -> tuple[StateBatch, list[int]]:
        """All successors, and the moves that were enabled."""
        enabled = (states & self.selected) == self.wanted
        successors = states & self.kept
        successors |= self.set
        fired = [self.numbers[row] for row in np.flatnonzero(enabled.any(axis=1)).tolist()]
        return successors.ravel().compress(enabled.ravel())[None, :], fired
