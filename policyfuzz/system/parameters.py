"""Parameter reduction: shrink the parameters of a move without changing where it can lead.

An amount may have a million values, of which a slice can tell only a few apart. Keeping one value of each class is
equivalence partitioning (Myers, "The Art of Software Testing", 1979), but here the classes are read off the move, so
nothing is missed. There are three reductions:

1. A value that fails a test of that parameter alone is dropped, since the guard refuses it in every state.
2. A parameter that is only compared with constants keeps one value of each stretch between those constants.
3. Parameters that no update reads, and whose tests read no state, keep one solution of those tests.

In 2 and 3, a value that stays does the same in every state as the value that is dropped. So every state has the same
successors as before, which keeps both the answer and the length of a shortest path. The guard keeps its tests, so
leaving too many values costs time and nothing else.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Domain, Move, size_of

_SOLVED_BY_TRYING = 512
_FILTERED = 4096


@dataclass(frozen=True)
class Narrowed:
    """A move over the parameters `kept` of an original move, whose other parameters take the values in `defaults`."""

    move: Move
    kept: tuple[int, ...] = ()
    defaults: tuple[int, ...] = ()

    def original_params(self, values: Sequence[int]) -> tuple[int, ...]:
        params = list(self.defaults)
        for number, value in zip(self.kept, values, strict=True):
            params[number] = value
        return tuple(params)


def narrow(move: Move) -> Narrowed | None:
    """The move with as few values of its parameters as will do, or None if it can never be made."""
    if move.guard == t.FALSE:
        return None
    if not move.params:
        return Narrowed(move)
    domains = list(move.params)
    for test in t.conjuncts(move.guard):
        if len(t.params_of(test)) == 1 and not t.variables_of(test):
            (number,) = t.params_of(test)
            domains[number] = _restrict(domains[number], number, test)
            if not domains[number]:
                return None
    values = [value for _, value in move.updates]
    for number, points in _only_compared(move.guard, *values).items():
        domains[number] = _representatives(domains[number], points)
    written = frozenset[int]().union(*map(t.params_of, values))
    for numbers, tests in _groups(move.guard):
        # No update reads these parameters and their tests read no state, so one solution is as good as any other.
        stateless = not any(map(t.variables_of, tests)) and written.isdisjoint(numbers)
        if stateless and math.prod(size_of(domains[number]) for number in numbers) <= _SOLVED_BY_TRYING:
            choices = (
                dict(zip(numbers, each, strict=True)) for each in itertools.product(*(domains[n] for n in numbers))
            )
            solution = next((each for each in choices if all(t.value_of(test, (), each) for test in tests)), None)
            if solution is None:
                return None
            for number, value in solution.items():
                domains[number] = (value,)
    return _renumbered(move, domains)


def _renumbered(move: Move, domains: list[Domain]) -> Narrowed | None:
    """The move over these smaller domains, without the parameters that it no longer reads."""
    cut = ((n, domain) for n, domain in enumerate(domains) if domain != move.params[n] or domain[0] == domain[-1])
    bound = t.Substitution(params={n: t.param(n, domain[0], domain[-1]) for n, domain in cut})
    guard, updates = bound(move.guard), [(number, bound(value)) for number, value in move.updates]
    if guard == t.FALSE:
        return None
    kept = sorted(t.params_of(guard).union(*(t.params_of(value) for _, value in updates)))
    rename = t.Substitution(
        params={old: t.param(new, domains[old][0], domains[old][-1]) for new, old in enumerate(kept) if new != old}
    )
    changes = tuple((n, rename(value)) for n, value in updates)
    renamed = Move(tuple(domains[n] for n in kept), rename(guard), changes, move.is_wait)
    return Narrowed(renamed, tuple(kept), tuple(domain[0] for domain in domains))


def _restrict(domain: Domain, number: int, test: Term) -> Domain:
    """The values that pass a test on one parameter. A wide range is only ever cut at its ends."""
    if isinstance(domain, range) and isinstance(test, Op):
        negated = test.kind == "not"
        atom = test.args[0] if negated else test
        if isinstance(atom, Op) and atom.kind in ("le", "eq") and isinstance(side := atom.args[0], Op):
            if side.kind == "param" and atom.kind == "le":
                if negated:
                    return range(max(domain.start, atom.data + 1), domain.stop)
                return range(domain.start, min(domain.stop, atom.data + 1))
            if side.kind == "param" and not negated:
                return (atom.data,) if atom.data in domain else ()
    if isinstance(domain, range) or len(domain) > _FILTERED:
        return domain
    return tuple(value for value in domain if t.value_of(test, (), {number: value}))


def _only_compared(*terms: Term) -> dict[int, list[int]]:
    """Parameters that are only ever compared with constants, and those constants."""
    points: dict[int, list[int]] = {}
    otherwise_used = {term.data for term in terms if isinstance(term, Op) and term.kind == "param"}
    for parent in t.subterms(*terms):
        for child in parent.args:
            if isinstance(child, Op) and child.kind == "param":
                if parent.kind in ("le", "eq"):
                    points.setdefault(child.data, []).append(parent.data)
                else:
                    otherwise_used.add(child.data)
    return {number: found for number, found in points.items() if number not in otherwise_used}


def _representatives(domain: Domain, points: list[int]) -> Domain:
    """One value for each stretch of a range that the comparisons cannot tell apart.

    `x <= c` changes its answer only at c + 1, and `x == c` only at c and c + 1. So each stretch starts at one of those
    or at the start of the range. Nothing else reads the parameter, so all values of a stretch lead to the same state.
    """
    if not isinstance(domain, range):
        return domain
    values = {domain[0], *points, *(point + 1 for point in points)}
    return tuple(sorted(value for value in values if value in domain))


def _groups(guard: Term) -> list[tuple[list[int], list[Term]]]:
    """The guard's tests, grouped so that no two groups share a parameter."""
    groups: list[tuple[frozenset[int], list[Term]]] = []
    for test in t.conjuncts(guard):
        if numbers := t.params_of(test):
            touching = [group for group in groups if not group[0].isdisjoint(numbers)]
            groups = [group for group in groups if group[0].isdisjoint(numbers)]
            tests = [*itertools.chain(*(group[1] for group in touching)), test]
            groups.append((numbers.union(*(group[0] for group in touching)), tests))
    return [(sorted(numbers), tests) for numbers, tests in groups]
