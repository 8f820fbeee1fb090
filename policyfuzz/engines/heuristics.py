"""How far a state is from a target, and the parameter values most worth trying.

The measure is the branch distance of search-based testing (Korel, "Automated software test data generation", 1990). It
only guides a search. It is 0 exactly where the condition holds, and no proof or least length rests on it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Firing, Move, MovePath, System, Target

_MOST_CORNERS = 16
_PATIENCE = 20  # moves that get no nearer


def distance(term: Term, state: Sequence[int], params: Sequence[int], wanted: bool = True) -> float:
    """0 where the condition has the wanted truth; otherwise larger the more it would take."""
    if isinstance(term, Op):
        if term.kind == "not":
            return distance(term.args[0], state, params, not wanted)
        if term.kind in ("and", "or"):
            parts = (distance(arg, state, params, wanted) for arg in term.args)
            return sum(parts) if (term.kind == "and") == wanted else min(parts)
        if term.kind == "le" or (term.kind == "eq" and wanted):
            above = t.value_of(term.args[0], state, params) - term.data
            gap = abs(above) if term.kind == "eq" else max(0, above if wanted else 1 - above)
            return gap / (t.high(term.args[0]) - t.low(term.args[0]))
    return float(bool(t.value_of(term, state, params)) != wanted)


def edge_values(move: Move) -> list[list[int]]:
    """For each parameter, its ends and the values around each constant it is compared with, highest first."""
    values = [{domain[0], domain[-1]} for domain in move.params]
    for term in t.subterms(move.guard, *(value for _, value in move.updates)):
        if term.kind in ("le", "eq") and isinstance(side := term.args[0], Op) and side.kind == "param":
            values[side.data].update(v for v in range(term.data - 1, term.data + 2) if v in move.params[side.data])
    return [sorted(each, reverse=True) for each in values]


def corners(moves: Sequence[Move]) -> list[Firing]:
    """For each move, a few firings in which every parameter has one of its edge values."""
    return [
        Firing(number, params)
        for number, move in enumerate(moves)
        for params in itertools.islice(itertools.product(*edge_values(move)), _MOST_CORNERS)
    ]


class TargetDistance:
    """Measures how far states are from one target. `size` is the work of one measurement, in terms."""

    def __init__(self, target: Target) -> None:
        self.target, self.lasts = target, corners(target.last_moves)
        self.size = sum(1 for last in self.lasts for _ in t.subterms(target.last_moves[last.move].guard))
        self.size += 1 + sum(1 for _ in t.subterms(target.condition))

    def _distances(self, state: Sequence[int], fits: bool) -> Iterator[tuple[float, Firing | None]]:
        if self.target.condition != t.FALSE or not self.lasts:
            yield distance(self.target.condition, state, ()), None
        for last in (_fitted(self.target.last_moves, each, state) for each in self.lasts) if fits else self.lasts:
            yield distance(self.target.last_moves[last.move].guard, state, last.params), last

    def nearest(self, state: Sequence[int], *, fits: bool = False) -> tuple[float, Firing | None]:
        """The distance to the target, and the last move that is nearest to being possible.

        With `fits`, its amounts are lowered to what the state leaves room for.
        """
        return min(self._distances(state, fits), key=lambda pair: pair[0])


def greedy_path(system: System, target: Target, spend: Callable[[int], None]) -> MovePath | None:
    """A path found by always making the move that gets nearest, or None if that gets stuck.

    This finds long, plain paths, such as one payment made 20,000 times, that no search by levels would reach.
    """
    to_target, firings = TargetDistance(target), corners(system.moves)
    state = [each.low if each.initial is None else each.initial for each in system.variables]
    size = sum(to_target.size + 3 * system.moves[firing.move].size for firing in firings)
    (gap, last), moves, seen, patience = to_target.nearest(state), [], {tuple(state)}, 0
    while gap > 0:
        spend(size)
        options = []
        for firing in firings:
            move = system.moves[firing.move]
            if (
                t.value_of(move.guard, state, firing.params)
                and tuple(after := move.apply(state, firing.params)) not in seen
            ):
                options.append((to_target.nearest(after), firing, after))
        if not options or patience > _PATIENCE:
            return None
        (nearer, last), firing, state = min(options, key=lambda option: option[0][0])
        patience, gap = patience + (nearer >= gap), nearer
        moves.append(firing)
        seen.add(tuple(state))
    return MovePath(tuple(moves), last)


def path_across_periods(system: System, target: Target, spend: Callable[[int], None]) -> MovePath | None:
    """As `greedy_path`, for a system with waits. It uses up each budget, and waits only when no call gets nearer.

    A call that fills a budget would seem to lead away from a last move that needs the same budget. So a state is
    measured as it is, and as it would be after each wait.
    """
    to_target, firings = TargetDistance(target), corners(system.moves)
    calls = [firing for firing in firings if not system.moves[firing.move].is_wait]
    waits = [(), *((firing,) for firing in firings if system.moves[firing.move].is_wait)]

    def played(state: Sequence[int], made: Sequence[Firing]) -> Sequence[int] | None:
        for number, params, _ in made:
            spend(3 * system.moves[number].size)
            if not t.value_of(system.moves[number].guard, state, params):
                return None
            state = system.moves[number].apply(state, params)
        return state

    def measured(state: Sequence[int]) -> tuple[float, tuple[Firing, ...], Firing | None]:
        """The distance, and the wait and the last move that come so near."""
        spend(len(waits) * to_target.size)
        waited = ((wait, after) for wait in waits if (after := played(state, wait)) is not None)
        found = ((to_target.nearest(after, fits=True), wait) for wait, after in waited)
        (gap, last), wait = min(found, key=lambda each: each[0][0])
        return gap, wait, last

    def options(state: Sequence[int], wait: tuple[Firing, ...]) -> Iterator[tuple[float, tuple[Firing, ...]]]:
        before = played(state, wait)
        for call in () if before is None else dict.fromkeys(_fitted(system.moves, each, before) for each in calls):
            if (after := played(state, (*wait, call))) is not None and tuple(after) not in seen:
                yield measured(after)[0], (*wait, call)

    state: Sequence[int] = system.state_after(())
    (gap, wait, last), moves, seen, patience = measured(state), list[Firing](), {tuple(state)}, 0
    while gap > 0:
        tried: list[tuple[float, tuple[Firing, ...]]] = []
        for each in waits:
            if not any(nearer < gap for nearer, _ in tried):
                tried += options(state, each)
        if not tried or patience > _PATIENCE:
            return None
        nearer, made = min(tried, key=lambda option: option[0])
        state, patience = played(state, made) or (), patience + 1 if nearer >= gap else 0
        gap, wait, last = measured(state)
        moves += made
        seen.add(tuple(state))
    return MovePath((*moves, *wait), last)


def _fitted(moves: Sequence[Move], firing: Firing, state: Sequence[int]) -> Firing:
    """The firing with each amount lowered as far as an upper bound in its guard demands, if it can be."""
    move, params = moves[firing.move], list(firing.params)
    for test in (each for each in t.conjuncts(move.guard) if isinstance(each, Op) and each.kind == "le"):
        for part, factor in t.linear_form(test.args[0])[1].items():
            if (
                part.kind == "param"
                and factor > 0
                and (room := test.data - t.value_of(test.args[0], state, params)) < 0
            ):
                lower = params[part.data] + room // factor
                params[part.data] = lower if lower in move.params[part.data] else params[part.data]
    return firing._replace(params=tuple(params))
