"""Candidate invariants for Houdini, such as `budget == refunds + credits`, guessed from the guards and updates.

Nothing here needs to be right. `search.py` has Z3 drop every candidate that is not inductive.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from policyfuzz.engines.clocks import allowing_for_time, ticks_of
from policyfuzz.engines.place_invariants import conserved
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import System, Target

_MOST_PAIRS = 400
Part = tuple[tuple[Term, ...], Term]  # a term, and the conditions under which it is added


def guesses(system: System, targets: Sequence[Target], spend: Callable[[int], None]) -> list[Term]:
    """Candidates: that a target is not met, that a comparison in a guard stays as it is, and that a sum never grows."""
    reads = [t.var(number, each.low, each.high) for number, each in enumerate(system.variables)]
    start = {number: each.initial for number, each in enumerate(system.variables) if each.initial is not None}

    def never_grows(factors: Mapping[int, int]) -> Term:
        return t.at_most(
            t.weighted((f, reads[n]) for n, f in factors.items()), sum(f * start[n] for n, f in factors.items())
        )

    aims = [term for target in targets for term in (target.condition, *(move.guard for move in target.last_moves))]
    found = [t.not_(part) for aim in aims for part in t.disjuncts(aim) if not t.params_of(part)]
    atoms = (term for term in t.subterms(*aims, *(move.guard for move in system.moves)) if term.kind == "le")
    found += [
        each
        for atom in atoms
        if not atom.params
        for each in (atom, t.not_(atom), t.at_most(atom.args[0], atom.data + 1))
    ]
    sums = [{number: 1} for number in start]
    changes = [_changes(move.updates, reads, start) for move in system.moves if not move.is_wait]
    sums += _conserved(changes, spend)
    sums = [{n: sign * f for n, f in factors.items()} for factors in sums for sign in (1, -1)]
    sums += itertools.islice(_outpaced(system, changes), _MOST_PAIRS)
    if ticks := ticks_of(system):
        choices = [ticks, *([tick] for tick in ticks)]
        sums += [allowing_for_time(factors, chosen, system) for factors in sums for chosen in choices]
    found += map(never_grows, sums)
    return [term for term in dict.fromkeys(found) if isinstance(term, Op)]


def _parts(term: Term, weight: int, when: tuple[Term, ...]) -> Iterator[tuple[Part, int]]:
    """The term as a sum of parts, each under its conditions. A cap, as in min(total + amount, limit), is ignored."""
    constant, factors = t.linear_form(term)
    yield (when, 1), weight * constant
    for part, factor in factors.items():
        if part.kind == "min" and isinstance(part.args[1], int):
            yield from _parts(part.args[0], weight * factor, when)
        elif part.kind == "ite" and len(when) < 3:
            test, then, otherwise = part.args
            yield from _parts(otherwise, weight * factor, when)
            yield from _parts(t.subtract(then, otherwise), weight * factor, (*when, test))
        else:
            yield (when, part), weight * factor


def _changes(
    updates: Sequence[tuple[int, Term]], reads: Sequence[Term], start: Mapping[int, int]
) -> dict[int, dict[Part, int]]:
    """What one move adds to each variable. Anything but an addition, such as a reset, is left out."""
    changes = {}
    for number, value in updates:
        added: dict[Part, int] = defaultdict(int)
        for part, weight in _parts(t.subtract(value, reads[number]), 1, ()):
            added[part] += weight
        added = {part: weight for part, weight in added.items() if weight}
        if number in start and added and not any(part[1] is reads[number] for part in added):
            changes[number] = added
    return changes


def _conserved(
    changes: Sequence[Mapping[int, Mapping[Part, int]]], spend: Callable[[int], None]
) -> list[dict[int, int]]:
    """Sums that no move changes, if resets are overlooked."""
    rows: dict[tuple[tuple[int, int], ...], None] = {}
    for change in changes:
        for part in dict.fromkeys(part for added in change.values() for part in added):
            rows[tuple((number, added[part]) for number, added in change.items() if part in added)] = None
    return list(conserved(rows, sorted({number for change in changes for number in change}), (), spend))


def _outpaced(system: System, changes: Sequence[Mapping[int, Mapping[Part, int]]]) -> Iterator[dict[int, int]]:
    """Sums that may never grow: one variable less those that rise with it, perhaps scaled by the largest step."""
    partners: dict[int, dict[int, None]] = defaultdict(dict)
    for change in changes:
        for number, other in itertools.permutations(change, 2):
            partners[number][other] = None
            if change[other].keys() == {((), 1)}:
                most = sum(weight * t.high(part[1]) for part, weight in change[number].items())
                yield {number: abs(change[other][(), 1]), other: -most if change[other][(), 1] > 0 else most}
    for number, others in partners.items():
        yield {number: 1} | dict.fromkeys(others, -1)
        yield from ({number: 1, other: -1} for other in others)
