"""The incidence matrix of a system: what each move adds to each quantity.

In a Petri net each transition adds a constant to each place (Murata, "Petri nets: properties, analysis and
applications", 1989). A move here may add an amount that depends on the state, so it gets several rows.

A *quantity* is a variable, or the test that a variable has one value. A *product* is a set of terms that are
multiplied, of which at most one is not a condition. The change to a quantity is written as a sum of products, and a
*row* says how much of one product one move adds to each quantity. For example,
`if paid: total -= 20, paid = 0` has one product, `paid`, and its row is -20 for `total` and -1 for `paid`.

Where the guard holds, a move's rows add up to exactly what it changes. So a weighted sum of quantities that is zero on
every row never changes, whatever the products' values are: here, `total - 20 * paid`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Move, Spend, System

Product = frozenset[Op]
Polynomial = dict[Product, int]
IncidenceRow = tuple[tuple[int, int], ...]  # quantities by position, and their factors
_ONE: Polynomial = {frozenset(): 1}
_MOST_PRODUCTS = 16  # a condition that would take more is left whole


class IncidenceMatrix(NamedTuple):
    """The rows of all moves.

    A quantity in `capped` may get less than its rows say, since the cap in `min(total + amount, limit)` is left out.
    """

    rows: tuple[IncidenceRow, ...]
    capped: frozenset[int]
    moves: tuple[dict[Product, IncidenceRow], ...]  # the same rows, by move and product


def incidence_matrix(system: System, quantities: Sequence[Op], spend: Spend) -> IncidenceMatrix:
    """The rows for these quantities, each of which reads one variable."""
    readers = defaultdict(list)
    for position, quantity in enumerate(quantities):
        (number,) = quantity.variables
        readers[number].append(position)
    expand, moves, capped = _Expansion(spend), [], set()
    for move in system.moves:
        spend(10 * move.size)
        known, updated = _GuardFacts(move), t.Substitution(dict(move.updates))
        added: dict[Product, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for position in (position for number, _ in move.updates for position in readers[number]):
            after = updated(before := quantities[position])
            if before.kind == "var" and isinstance(after, Op) and after.kind == "min" and type(after.args[1]) is int:
                after = after.args[0]
                capped.add(position)
            for product, factor in _combined([(1, expand(after)), (-1, expand(before))]).items():
                spend(10 * len(product))
                rest, value = known.reduced(sorted(product, key=expand.order.__getitem__))
                added[rest][position] += factor * value
        rows = {product: sorted(pair for pair in factors.items() if pair[1]) for product, factors in added.items()}
        moves.append({product: tuple(row) for product, row in rows.items() if row})
    every_row = dict.fromkeys(row for rows_of_move in moves for row in rows_of_move.values())
    return IncidenceMatrix(tuple(every_row), frozenset(capped), tuple(moves))


def never_raised(weights: Mapping[int, int], changes: IncidenceMatrix, spend: Spend) -> bool:
    """Whether no move can raise this weighted sum of quantities. In doubt, the answer is no.

    It is so if in each move, every gain is matched by a loss that is sure to happen with it. A cap only lowers its
    quantity, which lowers the sum too unless the weight is negative.
    """
    if any(weights.get(position, 0) < 0 for position in changes.capped):
        return False
    for rows in changes.moves:
        spend(1 + len(rows))
        added = {product: sum(weights.get(n, 0) * factor for n, factor in row) for product, row in rows.items()}
        added = {product: amount for product, amount in added.items() if amount}
        if not all(_is_condition(term) for product in added for term in product):
            return False
        losses = {product: -amount for product, amount in added.items() if amount < 0}
        for product, gain in added.items():
            spend(1 + len(losses) // 8)
            # A product of conditions is 1 only where each part of it is, so a loss on a part comes with the gain.
            for part in [part for part in losses if part <= product and gain > 0]:
                covered = min(gain, losses[part])
                gain, losses[part] = gain - covered, losses[part] - covered
            if gain > 0:
                return False
    return True


def _combined(parts: Iterable[tuple[int, Polynomial]]) -> Polynomial:
    total: Polynomial = defaultdict(int)
    for weight, part in parts:
        for product, factor in part.items():
            total[product] += weight * factor
    return {product: factor for product, factor in total.items() if factor}


def _times(condition: Polynomial, other: Polynomial) -> Polynomial:
    """A condition times itself is itself, so products are sets."""
    return _combined((f, {a | b: g}) for a, f in condition.items() for b, g in other.items())


def _opposite(condition: Polynomial) -> Polynomial:
    return _combined([(1, _ONE), (-1, condition)])


def _is_condition(term: Op) -> bool:
    return (term.low, term.high) == (0, 1)


class _Expansion:
    """Writes terms as polynomials. A part that cannot be expanded, or would grow too large, stays one factor."""

    def __init__(self, spend: Spend) -> None:
        self._spend, self._done = spend, dict[Op, Polynomial]()
        self.order: dict[Op, int] = {}  # of the factors, since that of a set differs from run to run

    def _whole(self, term: Op) -> Polynomial:
        self.order.setdefault(term, len(self.order))
        return {frozenset([term]): 1}

    def __call__(self, term: Term) -> Polynomial:
        if isinstance(term, int):
            return {frozenset(): term} if term else {}
        if term not in self._done:
            expanded = self._expand(term)
            self._done[term] = self._whole(term) if expanded is None else expanded
            self._spend(10 * (len(term.args) + len(self._done[term])))
        return self._done[term]

    def _condition(self, term: Term) -> Polynomial:
        """Only conditions as factors, though a term that is 0 or 1 may be made of wider ones."""
        expanded = self(term)
        if isinstance(term, Op) and not all(_is_condition(each) for product in expanded for each in product):
            return self._whole(term)
        return expanded

    def _expand(self, term: Op) -> Polynomial | None:
        kind, args = term.kind, term.args
        if kind == "sum":
            return _combined([(term.data[0], _ONE), *zip(term.data[1], map(self, args), strict=True)])
        if kind == "not":
            return _opposite(self._condition(args[0]))
        if kind in ("and", "or"):
            every = _ONE
            for arg in args:
                every = _times(every, self._condition(arg if kind == "and" else t.not_(arg)))
                if len(every) > _MOST_PRODUCTS:
                    return None
            return every if kind == "and" else _opposite(every)
        if kind == "eq" and isinstance(choice := args[0], Op) and choice.kind == "ite":
            return self(t.ite(choice.args[0], *(t.equal(branch, term.data) for branch in choice.args[1:])))
        if kind == "ite":
            test, gain = self._condition(args[0]), _combined([(1, self(args[1])), (-1, self(args[2]))])
            if len(test) * len(gain) <= _MOST_PRODUCTS:
                return _combined([(1, self(args[2])), (1, _times(test, gain))])
        return None


class _GuardFacts:
    """The values that a guard forces on single variables and conditions, which simplify the move's products.

    Each is known either always (under `TRUE`), or wherever one other condition holds. The second kind is enough within
    a product that has that condition as a factor, since the product is 0 wherever the condition fails.
    """

    def __init__(self, move: Move) -> None:
        self._values: dict[Term, dict[Term, int]] = defaultdict(dict)
        for test in t.conjuncts(move.guard):
            self._learn(t.TRUE, test)
            if len(ways := t.disjuncts(test)) == 2:
                self._learn(t.not_(ways[0]), ways[1])
                self._learn(t.not_(ways[1]), ways[0])

    def _learn(self, given: Term, tests: Term) -> None:
        for test in t.conjuncts(tests):
            self._values[given] |= {test: 1, t.not_(test): 0}
            if isinstance(test, Op) and test.kind == "eq":
                self._values[given][test.args[0]] = test.data

    def _value(self, term: Op, given: Term) -> int | None:
        values = self._values.get(given, {})
        if term.kind == "eq" and term.args[0] in values:
            return int(values[term.args[0]] == term.data)
        return values.get(term)

    def reduced(self, product: Sequence[Op]) -> tuple[Product, int]:
        """A product of fewer terms and a factor, which together equal this one wherever the guard holds."""
        rest, factor = list(product), 1
        for term in product:
            givens: list[Term] = [t.TRUE, *(each for each in rest if each is not term and _is_condition(each))]
            if values := [value for given in givens if (value := self._value(term, given)) is not None]:
                rest.remove(term)
                factor *= values[0]
        return frozenset(rest), factor
