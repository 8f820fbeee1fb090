"""Integer terms over variables and parameters. Conditions are terms that are 0 or 1.

A term is a plain `int` or an `Op`. Terms are hash-consed, so equal terms are the same object (Filliâtre and Conchon,
"Type-safe modular hash-consing", 2006). The constructors fold constants and keep an interval for each term, which is
what lets a permission that never matches vanish from the system.

That is sound as long as each variable and parameter stays within the bounds that it was made with. A move's guard must
therefore keep its updates in range, and a substitution may only put in a term whose value is within those bounds.

After the constructors come the ways to take a term apart, to substitute in it and to evaluate it.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, assert_never

OpKind = Literal["var", "param", "sum", "le", "eq", "not", "and", "or", "min", "ite"]
TRUE, FALSE = 1, 0
_CHAINED_CASES = 4
_NONE: frozenset[int] = frozenset()


class Op:
    """A term that is not a constant. Its value is always between `low` and `high`. By `kind`, it is:

    - `var` or `param`: the variable or the parameter whose number is `data`.
    - `sum`: a constant plus a multiple of each of `args`. `data` holds the constant and the factors.
    - `le` or `eq`: whether `args[0]` is at most, or equal to, the constant `data`.
    - `not`, `and`, `or` or `min` of `args`.
    - `ite`: if `args[0]` then `args[1]`, else `args[2]`.
    """

    __slots__ = ("__weakref__", "args", "data", "high", "kind", "low", "params", "variables")
    kind: OpKind
    args: tuple[Term, ...]
    data: Any
    low: int
    high: int
    variables: frozenset[int]
    params: frozenset[int]

    def __repr__(self) -> str:
        return f"{self.kind}({', '.join(map(repr, self.args if self.data is None else (*self.args, self.data)))})"


Term = int | Op
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Op] = weakref.WeakValueDictionary()
_interning = threading.Lock()


def _union(sets: list[frozenset[int]]) -> frozenset[int]:
    """Shares a set where it can, since these take most of a term's memory."""
    return sets[0].union(*sets[1:]) if len(sets) > 1 else sets[0] if sets else _NONE


def _make(kind: OpKind, args: tuple[Term, ...], data: Any, least: int, most: int) -> Term:
    if least == most:
        return least
    key = (kind, args, data, least, most)
    if (known := _interned.get(key)) is not None:
        return known
    term = Op()
    term.kind, term.args, term.data, term.low, term.high = key
    term.variables = frozenset((data,)) if kind == "var" else _NONE
    term.params = frozenset((data,)) if kind == "param" else _NONE
    if len(args) == 1 and isinstance(only := args[0], Op):
        term.variables, term.params = only.variables, only.params
    elif args:
        term.variables = _union([arg.variables for arg in args if isinstance(arg, Op) and arg.variables])
        term.params = _union([arg.params for arg in args if isinstance(arg, Op) and arg.params])
    with _interning:
        return _interned.setdefault(key, term)


def low(term: Term) -> int:
    return term if isinstance(term, int) else term.low


def high(term: Term) -> int:
    return term if isinstance(term, int) else term.high


def variables_of(term: Term) -> frozenset[int]:
    return _NONE if isinstance(term, int) else term.variables


def params_of(term: Term) -> frozenset[int]:
    return _NONE if isinstance(term, int) else term.params


def var(number: int, least: int, most: int) -> Term:
    return _make("var", (), number, least, most)


def param(number: int, least: int, most: int) -> Term:
    return _make("param", (), number, least, most)


def linear_form(term: Term) -> tuple[int, dict[Op, int]]:
    """The term as a constant plus multiples of terms that are not sums."""
    if isinstance(term, int):
        return term, {}
    if term.kind == "sum":
        return term.data[0], dict(zip(term.args, term.data[1], strict=True))  # type: ignore[arg-type]
    return 0, {term: 1}


def weighted(parts: Iterable[tuple[int, Term]], constant: int = 0) -> Term:
    """The constant plus each term times its weight."""
    merged: dict[Op, int] = {}
    for weight, part in parts:
        if isinstance(part, int):
            constant += weight * part
            continue
        offset, factors = linear_form(part)
        constant += weight * offset
        for term, factor in factors.items():
            merged[term] = merged.get(term, 0) + weight * factor
    if not merged:
        return constant
    merged = {term: factor for term, factor in merged.items() if factor}
    if constant == 0 and list(merged.values()) == [1]:
        return next(iter(merged))
    least = constant + sum(factor * (term.low if factor > 0 else term.high) for term, factor in merged.items())
    most = constant + sum(factor * (term.high if factor > 0 else term.low) for term, factor in merged.items())
    return _make("sum", tuple(merged), (constant, tuple(merged.values())), least, most)


def add(*terms: Term) -> Term:
    return weighted((1, term) for term in terms)


def subtract(left: Term, right: Term) -> Term:
    return weighted(((1, left), (-1, right)))


def minimum(left: Term, right: Term) -> Term:
    if high(left) <= low(right) or left is right:
        return left
    if high(right) <= low(left):
        return right
    return _make("min", (left, right), None, min(low(left), low(right)), min(high(left), high(right)))


def maximum(left: Term, right: Term) -> Term:
    return subtract(0, minimum(subtract(0, left), subtract(0, right)))


def _against_constant(left: Term, right: Term) -> tuple[Term, int, bool]:
    """Rewrite `left ? right` as `term ? bound`; the flag says that both sides were negated."""
    if isinstance(right, int) and (isinstance(left, int) or left.kind != "sum"):
        return left, right, False
    constant, factors = linear_form(subtract(left, right))
    sign = -1 if factors and next(iter(factors.values())) < 0 else 1
    return weighted((sign * factor, term) for term, factor in factors.items()), -sign * constant, sign < 0


def at_most(left: Term, right: Term) -> Term:
    term, bound, negated = _against_constant(left, right)
    if negated:
        return not_(at_most(term, bound - 1))
    if high(term) <= bound or low(term) > bound:
        return int(high(term) <= bound)
    return equal(term, bound) if low(term) == bound else _make("le", (term,), bound, 0, 1)


def equal(left: Term, right: Term) -> Term:
    term, value, _ = _against_constant(left, right)
    if isinstance(term, int) or not term.low <= value <= term.high:
        return int(term == value)
    if (term.low, term.high) == (0, 1):
        return term if value else not_(term)
    if term.kind == "ite" and all(isinstance(branch, int) for branch in term.args[1:]):
        return ite(term.args[0], int(term.args[1] == value), int(term.args[2] == value))
    return _make("eq", (term,), value, 0, 1)


def not_(term: Term) -> Term:
    if isinstance(term, int):
        return 1 - term
    return term.args[0] if term.kind == "not" else _make("not", (term,), None, 0, 1)


def _junction(kind: OpKind, terms: Iterable[Term], decisive: int) -> Term:
    """An `and` or an `or` of the terms. `decisive` is the value of one term that settles the whole."""
    parts: dict[Op, None] = {}
    for term in terms:
        if isinstance(term, int):
            if term == decisive:
                return decisive
        elif term.kind == kind:
            parts.update(dict.fromkeys(term.args))  # type: ignore[arg-type]
        else:
            parts[term] = None
    if len(parts) < 2:
        return next(iter(parts), 1 - decisive)
    for part in parts:
        if part.kind == "not":
            negated = part.args[0]
            assert isinstance(negated, Op)
            if negated in parts or (negated.kind == kind and all(each in parts for each in negated.args)):
                return decisive
    return _make(kind, tuple(parts), None, 0, 1)


def all_of(terms: Iterable[Term]) -> Term:
    return _junction("and", terms, FALSE)


def any_of(terms: Iterable[Term]) -> Term:
    return _junction("or", terms, TRUE)


def and_(*terms: Term) -> Term:
    return _junction("and", terms, FALSE)


def or_(*terms: Term) -> Term:
    return _junction("or", terms, TRUE)


def ite(test: Term, then: Term, otherwise: Term) -> Term:
    if isinstance(test, int):
        return then if test else otherwise
    if then == otherwise:
        return then
    least, most = min(low(then), low(otherwise)), max(high(then), high(otherwise))
    if (least, most) == (0, 1):
        if isinstance(then, int):
            return or_(test, otherwise) if then else and_(not_(test), otherwise)
        if isinstance(otherwise, int):
            return or_(not_(test), then) if otherwise else and_(test, then)
    return _make("ite", (test, then, otherwise), None, least, most)


def last_that_holds(cases: Sequence[tuple[Term, Term]], otherwise: Term) -> Term:
    """The value of the last case whose condition holds. The tree is balanced to stay shallow."""
    if len(cases) <= _CHAINED_CASES:
        for condition, value in cases:
            otherwise = ite(condition, value, otherwise)
        return otherwise
    earlier, later = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    is_later = any_of(condition for condition, _ in later)
    return ite(is_later, last_that_holds(later[1:], later[0][1]), last_that_holds(earlier, otherwise))


def between(term: Term, least: int, most: int) -> Term:
    if least == most:
        return equal(term, least)
    return and_(not_(at_most(term, least - 1)), at_most(term, most))


def one_of(term: Term, values: Sequence[int]) -> Term:
    if isinstance(values, range):
        return between(term, values.start, values.stop - 1)
    if isinstance(term, int):
        return int(term in values)
    runs = itertools.groupby(enumerate(sorted(set(values))), key=lambda pair: pair[1] - pair[0])
    return any_of(between(term, run[0][1], run[-1][1]) for run in (list(group) for _, group in runs))


def select(index: Term, choices: Mapping[int, Term]) -> Term:
    """The choice under the value of `index`, which must be one of the keys. The tree is balanced to stay shallow."""
    keys = sorted(choices)

    def tree(start: int, stop: int) -> Term:
        if stop - start == 1:
            return choices[keys[start]]
        middle = (start + stop) // 2
        return ite(at_most(index, keys[middle - 1]), tree(start, middle), tree(middle, stop))

    return tree(0, len(keys))


def conjuncts(term: Term) -> tuple[Term, ...]:
    if isinstance(term, Op) and term.kind == "and":
        return term.args
    return () if term == TRUE else (term,)


def disjuncts(term: Term) -> tuple[Term, ...]:
    if isinstance(term, Op) and term.kind == "or":
        return term.args
    return () if term == FALSE else (term,)


def subterms(*terms: Term) -> Iterator[Op]:
    """Each distinct `Op` once, parents first."""
    seen: set[Op] = set()
    pending = list(reversed(terms))
    while pending:
        term = pending.pop()
        if isinstance(term, Op) and term not in seen:
            seen.add(term)
            yield term
            pending.extend(reversed(term.args))


_REBUILD: dict[str, Callable[[list[Term], Any], Term]] = {
    "sum": lambda args, data: weighted(zip(data[1], args, strict=True), data[0]),
    "le": lambda args, data: at_most(args[0], data),
    "eq": lambda args, data: equal(args[0], data),
    "not": lambda args, _: not_(args[0]),
    "and": lambda args, _: all_of(args),
    "or": lambda args, _: any_of(args),
    "min": lambda args, _: minimum(*args),
    "ite": lambda args, _: ite(*args),
}


class Substitution:
    """Replaces variables and parameters by number, and simplifies the result."""

    def __init__(self, variables: Mapping[int, Term] | None = None, params: Mapping[int, Term] | None = None) -> None:
        self._variables, self._params = {} if variables is None else variables, params or {}
        self._done: dict[Op, Term] = {}

    def __call__(self, term: Term) -> Term:
        if isinstance(term, int):
            return term
        if term.kind == "var":
            return self._variables.get(term.data, term)
        if term.kind == "param":
            return self._params.get(term.data, term)
        if (done := self._done.get(term)) is not None:
            return done
        if self._variables.keys().isdisjoint(term.variables) and self._params.keys().isdisjoint(term.params):
            return term
        args = list(map(self, term.args))
        self._done[term] = done = term if tuple(args) == term.args else _REBUILD[term.kind](args, term.data)
        return done


def value_of(
    term: Term,
    state: Sequence[int] | Mapping[int, int],
    params: Sequence[int] | Mapping[int, int],
    chosen: dict[Op, int] | None = None,
) -> int:
    """The value of a term in a state, with these parameters.

    `chosen` remembers the value of each `ite`. Nested lookups share them, and would otherwise take exponential time.
    """
    if isinstance(term, int):
        return term
    kind, args = term.kind, term.args
    if kind == "var":
        return state[term.data]
    if kind == "param":
        return params[term.data]
    if kind == "ite":
        chosen = {} if chosen is None else chosen
        if term not in chosen:
            branch = args[1] if value_of(args[0], state, params, chosen) else args[2]
            chosen[term] = value_of(branch, state, params, chosen)
        return chosen[term]
    values = (value_of(arg, state, params, chosen) for arg in args)
    if kind == "and":
        return int(all(values))
    if kind == "or":
        return int(any(values))
    if kind == "sum":
        return int(term.data[0] + sum(factor * value for factor, value in zip(term.data[1], values, strict=True)))
    if kind == "min":
        return min(values)
    if kind == "le":
        return int(next(values) <= term.data)
    if kind == "eq":
        return int(next(values) == term.data)
    if kind == "not":
        return int(not next(values))
    assert_never(kind)


def pinned_by(test: Term) -> tuple[int, int] | None:
    """The variable and the value, if the test says just that a variable has a value."""
    if isinstance(test, int):
        return None
    if test.kind == "var":
        return test.data, 1
    inner = test.args[0] if test.kind in ("not", "eq") else None
    if isinstance(inner, Op) and inner.kind == "var":
        return inner.data, 0 if test.kind == "not" else test.data
    return None


def pins(condition: Term) -> dict[int, int]:
    """The values that variables must have for the condition to hold, as far as its conjuncts say so directly."""
    return dict(filter(None, map(pinned_by, conjuncts(condition))))
