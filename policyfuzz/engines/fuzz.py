"""The `fuzz` engine: seeded random walks, drawn towards the target, with boundary values for parameters.

A path that is found is made shorter by delta debugging (Zeller and Hildebrandt, "Simplifying and isolating
failure-inducing input", 2002). Every step of a walk tests the real guard, so its paths are real. But the walks cover
only some of the states, so this engine never claims a proof, and never calls a path the shortest. That is also why it
may remember states by their hashes alone.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence

from policyfuzz.base.codes import Code
from policyfuzz.base.delta_debugging import shrink
from policyfuzz.engines.heuristics import TargetDistance, edge_values
from policyfuzz.engines.protocol import Effort, Found, GaveUp, Outcome, Search, Stats, StoppedError, conclude
from policyfuzz.system.terms import value_of
from policyfuzz.system.transitions import Firing, Move, MovePath, System, Target, size_of

_LONGEST_WALK = 1024
_TRIES_PER_STEP = 12
_STALE_TRIES = 30_000  # without a new state, after which walking on is not worth it
_REMEMBERED_STATES = 1_000_000
_WORK_PER_TERM = 1500
StateVector = list[int]


def search(system: System, targets: Sequence[Target], effort: Effort) -> Search:
    run = _RandomWalks(system, targets, effort)
    rest = GaveUp(Code.FUZZ_ONLY)
    try:
        run.explore()
    except StoppedError as stop:
        rest = rest if stop.reason == Code.MAX_WORK else GaveUp(stop.reason, stop.limit)
    return conclude(run.outcomes, len(targets), rest, Stats("fuzz", examined=run.tries, work=run.work))


class _RandomWalks:
    """The state of one search: the walks so far, and what they have found."""

    def __init__(self, system: System, targets: Sequence[Target], effort: Effort) -> None:
        self.system, self.targets, self.effort = system, targets, effort
        self.random = random.Random(effort.seed)
        self.distances = [TargetDistance(target) for target in targets]
        self.edges = {
            move: edge_values(move) for move in itertools.chain(system.moves, *(t.last_moves for t in targets))
        }
        self.sizes = [5 + move.size for move in system.moves]
        self.weights = list(itertools.accumulate(1 / (1 + n) if effort.ranked else 1 for n in range(len(system.moves))))
        self.outcomes: dict[int, Outcome] = {}
        self.seen: set[int] = set()
        self.work = self.tries = self.last_news = 0

    def explore(self) -> None:
        for walk in itertools.count():
            pending = [index for index in range(len(self.targets)) if index not in self.outcomes]
            if not pending or self.tries - self.last_news > _STALE_TRIES:
                return
            self.effort.progress(f"walk {walk + 1}, {len(self.seen):,} states")
            length = min(_LONGEST_WALK, 8 << self.random.randrange(2 + min(walk, 7)))
            self._walk(
                pending[walk % len(pending)],
                length if self.effort.max_depth is None else min(length, self.effort.max_depth),
            )

    def _spend(self, terms: int) -> None:
        self.effort.checkpoint()
        self.tries += 1
        self.work += terms * _WORK_PER_TERM
        if self.work > self.effort.work:
            raise StoppedError(Code.MAX_WORK)
        if self.effort.max_transitions is not None and self.tries > self.effort.max_transitions:
            raise StoppedError(Code.MAX_TRANSITIONS, self.effort.max_transitions)
        if self.effort.max_states is not None and len(self.seen) > self.effort.max_states:
            raise StoppedError(Code.MAX_STATES, self.effort.max_states)

    def _params(self, move: Move, state: StateVector) -> tuple[int, ...]:
        """Mostly boundary values; sometimes one that the state holds, as an approval holds an amount."""
        chosen = []
        for domain, edges in zip(move.params, self.edges[move], strict=True):
            roll, held = self.random.random(), self.random.choice(state) if state else domain[0]
            if roll < 0.25 and held in domain:
                chosen.append(held)
            else:
                chosen.append(
                    self.random.choice(edges) if roll < 0.75 else domain[self.random.randrange(size_of(domain))]
                )
        return tuple(chosen)

    def _walk(self, index: int, length: int) -> None:
        """Walk from a start for at most `length` calls. Each step takes the nearest to the target of a few moves."""
        variables, to_target = self.system.variables, self.distances[index]
        held = [value for values in self.edges.values() for edges in values for value in edges] or [0]
        start = [
            each.initial if each.initial is not None else min(each.high, max(each.low, self.random.choice(held)))
            for each in variables
        ]
        state, greed = start, self.random.choice((1, 2, 6))
        moves: list[Firing] = []
        while True:
            if (path := self._ending(index, state, moves)) is not None and len(path) <= length:
                self.outcomes[index] = Found(path, shortest=False)
                if self.effort.minimize:
                    self._shrink(index, start, path)
                return
            options = self._options(state, greed, moves[-1:]) if len(moves) < length else []
            if not options:
                return
            self._spend(to_target.size * len(options))
            firing, state = min(
                options, key=lambda each: (to_target.nearest(each[1])[0], hash(tuple(each[1])) in self.seen)
            )
            moves.append(firing)
            if (key := hash(tuple(state))) not in self.seen and len(self.seen) < _REMEMBERED_STATES:
                self.seen.add(key)
                self.last_news = self.tries

    def _ending(self, index: int, state: StateVector, moves: list[Firing]) -> MovePath | None:
        """The path, if the target is met in this state or by one last move from it."""
        lasts = self.targets[index].last_moves
        self._spend(self.distances[index].size + len(state))
        gap, last = self.distances[index].nearest(state)
        if gap and lasts:
            last = Firing(number := self.random.randrange(len(lasts)), self._params(lasts[number], state))
            gap = not value_of(lasts[number].guard, state, last.params)
        return None if gap else MovePath(tuple(moves), last)

    def _options(self, state: StateVector, wanted: int, previous: list[Firing]) -> list[tuple[Firing, StateVector]]:
        """Up to `wanted` random moves that can be made, each with the state that it leads to."""
        moves, options = self.system.moves, list[tuple[Firing, StateVector]]()
        for attempt in range(max(_TRIES_PER_STEP, 3 * len(moves)) if moves else 0):
            (number,) = self.random.choices(range(len(moves)), cum_weights=self.weights)
            repeats = attempt == 0 and previous and self.random.random() < 0.5
            firing = previous[0] if repeats else Firing(number, self._params(moves[number], state))
            self._spend(self.sizes[firing.move])
            if value_of(moves[firing.move].guard, state, firing.params):
                options.append((firing, moves[firing.move].apply(state, firing.params)))
                if len(options) == wanted:
                    break
        return options

    def _shrink(self, index: int, start: StateVector, path: MovePath) -> None:
        def attempt(moves: tuple[Firing, ...]) -> Sequence[Firing] | None:
            nonlocal path
            self.effort.checkpoint()
            if (shorter := self._replayed(self.targets[index], start, moves, path.last)) is None:
                return None
            self.outcomes[index] = Found(path := shorter, shortest=False)
            return shorter.moves

        shrink(path.moves, attempt)

    def _replayed(
        self, target: Target, state: StateVector, moves: tuple[Firing, ...], last: Firing | None
    ) -> MovePath | None:
        """The shortest prefix of these moves that can be made and meets the target, if there is one."""
        for count in range(len(moves) + 1):
            if value_of(target.condition, state, ()):
                return MovePath(moves[:count])
            if last and value_of(target.last_moves[last.move].guard, state, last.params):
                return MovePath(moves[:count], last)
            if count < len(moves):
                move, params = self.system.moves[moves[count].move], moves[count].params
                if not value_of(move.guard, state, params):
                    break
                state = move.apply(state, params)
        return None
