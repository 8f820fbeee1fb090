"""Explicit-state model checking by breadth-first search (Clarke, Grumberg and Peled, "Model Checking", 1999).

Level 0 is every starting state. Level n + 1 is the states that one move reaches from level n and that were not seen
before. Every move is tried with every value of its parameters, and the set of visited states is exact, so level n is
exactly the states whose shortest path has n moves.

A path is the shortest because targets are tested in order of length: the conditions on level n, for n calls, then the
last moves from level n, for n + 1, and only then level n + 1. If a limit cuts a level off, all earlier ones were whole,
so a path to what it does hold is still the shortest.

A proof is claimed only when a whole level has been expanded and gave no new state. Every reachable state has then been
tested. Each limit raises `StoppedError` before that point.

The levels are kept and a path is rebuilt backwards through them, so no state needs a pointer to its parent.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from policyfuzz.base.codes import Code
from policyfuzz.engines.explicit.kernels import Kernel, PlainMoves
from policyfuzz.engines.explicit.layout import StateBatch, WordLayout
from policyfuzz.engines.explicit.visited import visited_set
from policyfuzz.engines.protocol import (
    CUT_SHORT,
    Effort,
    Found,
    GaveUp,
    Level,
    Outcome,
    Proof,
    Search,
    Stats,
    StoppedError,
    conclude,
    gave_up,
)
from policyfuzz.system.terms import FALSE
from policyfuzz.system.transitions import Firing, Move, MovePath, System, Target

STATE_WORDS = 30_000_000  # the default limit on states times their width: about 1 GB
RECORDED_LEVELS = 1000
_CHUNK = 1 << 15  # states at a time: the arrays stay in the processor's cache
_BUFFERED_WORDS = 1 << 22
_LEVEL_OVERHEAD = 90_000
_CALL_OVERHEAD = 1500  # work for a NumPy call, however small its arrays


def search(system: System, targets: Sequence[Target], effort: Effort) -> Search:
    run = _BreadthFirstSearch(system, targets, effort)
    rest = GaveUp(Code.MAX_WORK)
    try:
        run.explore()
    except MemoryError:
        rest = GaveUp(Code.MAX_STATES, run.states)
    except CUT_SHORT as error:
        rest = gave_up(error)
    return conclude(run.outcomes, len(targets), rest, run.stats())


class _BreadthFirstSearch:
    """The state of one search, which serves all the targets at once."""

    def __init__(self, system: System, targets: Sequence[Target], effort: Effort) -> None:
        self.system, self.effort = system, effort
        self.layout = layout = WordLayout(system.variables)
        self.kernels = [self._kernel(move) for move in system.moves]
        self.plain = PlainMoves(self.kernels)
        self.others = sorted(set(range(len(self.kernels))) - set(self.plain.numbers))
        self.conditions = {
            index: self._kernel(Move((), target.condition))
            for index, target in enumerate(targets)
            if target.condition != FALSE
        }
        self.last_moves = [[self._kernel(move) for move in target.last_moves] for target in targets]
        every = [*self.kernels, *self.conditions.values(), *(each for lasts in self.last_moves for each in lasts)]
        widest = max([layout.words, *(kernel.operations for kernel in every)])
        self.chunk = max(64, min(_CHUNK, _BUFFERED_WORDS // widest))
        self.max_states = effort.max_states or STATE_WORDS // (layout.words + (layout.words > 1))
        self.visited = visited_set(layout)
        self.levels: list[StateBatch] = []
        self.counts: list[list[int]] = []  # calls examined and enabled at each depth
        self.outcomes: dict[int, Outcome] = {}
        self.fired: set[int] = set()
        self.predecessors: dict[bytes, tuple[StateBatch, Firing]] = {}  # of the states on the paths given so far
        self.states = self.examined = 0
        self.in_hand = 0  # calls tried of a move that has yet to be counted as examined
        self.work = 20 * _CALL_OVERHEAD * (1 + len(every))
        self.complete = False

    def _kernel(self, move: Move) -> Kernel:
        self.effort.checkpoint()
        return Kernel(move, self.layout)

    def stats(self) -> Stats:
        recorded = zip(self.levels[:RECORDED_LEVELS], self.counts, strict=False)
        return Stats(
            "explicit",
            self.states,
            self.complete,
            self.examined,
            sum(enabled for _, enabled in self.counts),
            tuple(Level(level.shape[1], *counts) for level, counts in recorded),
            frozenset(self.fired),
            self.work,
            (self.examined + self.in_hand) / max(1, self.states * self._calls_in_a_state()),
        )

    def _calls_in_a_state(self) -> int:
        lasts = (
            each for index, kernels in enumerate(self.last_moves) if index not in self.outcomes for each in kernels
        )
        return sum(kernel.calls for kernel in (*self.kernels, *lasts))

    def explore(self) -> None:
        self.effort.checkpoint()
        self._open_level([self.visited.add(self._initial_states())])
        while self._has_questions():
            at_limit = len(self.levels) - 1 == self.effort.max_depth
            self._try_last_moves(at_limit)
            if not self._has_questions():
                return
            fresh: list[StateBatch] = []
            try:
                for batch in self._new_states():
                    if at_limit:
                        raise StoppedError(Code.MAX_DEPTH, self.effort.max_depth)
                    room = self.max_states - self.states - sum(each.shape[1] for each in fresh)
                    fresh.append(batch[:, :room])
                    if batch.shape[1] > room:
                        raise StoppedError(Code.MAX_STATES, self.max_states)
            finally:  # what a cut-off level holds so far still gives shortest paths
                self._open_level(fresh)
            if not fresh:
                self._finish()
                return

    def _finish(self) -> None:
        """Every reachable state has been tested, so a target that none of them met is never met."""
        self.complete = True
        for index in range(len(self.last_moves)):
            self.outcomes.setdefault(index, Proof())

    def _has_questions(self) -> bool:
        return self.effort.run_to_end or len(self.outcomes) < len(self.last_moves)

    def _initial_states(self) -> StateBatch:
        variables = self.system.variables
        free = [number for number, each in enumerate(variables) if each.initial is None and each.bits]
        sizes = [variables[number].high - variables[number].low + 1 for number in free]
        if math.prod(sizes) > self.max_states:
            raise StoppedError(Code.MAX_STATES, self.max_states)
        self._spend(math.prod(sizes) * self.visited.cost)
        states = np.zeros((self.layout.words, math.prod(sizes)), dtype=np.int64)
        for word, _, wanted in self.layout.masks([(number, each.initial) for number, each in enumerate(variables)]):
            states[word] = wanted
        for number, grid in zip(free, np.indices(sizes), strict=True):
            offsets = grid.ravel().astype(object) if self.layout.is_huge(number) else grid.ravel()
            self.layout.write(states, number, offsets + variables[number].low)
        return states

    def _open_level(self, batches: list[StateBatch]) -> None:
        """Make these states the newest level, and test the targets' conditions on it."""
        if not any(batch.shape[1] for batch in batches):
            return
        level = np.concatenate(batches, axis=1) if len(batches) > 1 else batches[0]
        self.levels.append(level)
        self.counts.append([0, 0])
        self.work += _LEVEL_OVERHEAD
        self.states += level.shape[1]
        for index, kernel in self.conditions.items():
            for chunk in self._chunks(level) if index not in self.outcomes else ():
                self.work += kernel.operations * (_CALL_OVERHEAD + chunk.shape[1])
                if (hits := kernel.filter(chunk)).shape[1]:
                    self.outcomes[index] = Found(MovePath(self._path_to(hits[:, -1:])), shortest=True)
                    break

    def _chunks(self, states: StateBatch) -> Iterator[StateBatch]:
        return (states[:, start : start + self.chunk] for start in range(0, states.shape[1], self.chunk))

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > self.effort.work:
            raise StoppedError(Code.MAX_WORK)

    def _enabled(self, kernel: Kernel, chunk: StateBatch) -> Iterator[tuple[StateBatch, list[Any]]]:
        """The enabled calls of one move, counted against the limits."""
        count = chunk.shape[1]
        if not self._may_examine(count * kernel.calls):
            raise StoppedError(Code.MAX_TRANSITIONS, self.effort.max_transitions)
        self._spend((3 + kernel.operations) * (_CALL_OVERHEAD + count // 2))
        passed = kernel.filter(chunk)
        for states, params in kernel.enabled(passed, self.chunk) if passed.shape[1] else ():
            if params:
                self.effort.checkpoint()
                tried = min(self.chunk, passed.shape[1] * kernel.calls)
                self._spend((8 + 5 * len(params) + kernel.operations) * (_CALL_OVERHEAD + tried))
                self.in_hand += tried
            if states.shape[1]:
                self._count(enabled=states.shape[1])
                yield states, params
        self._count(examined=count * kernel.calls)
        self.in_hand = 0

    def _may_examine(self, calls: int) -> bool:
        return self.effort.max_transitions is None or self.examined + calls <= self.effort.max_transitions

    def _count(self, examined: int = 0, enabled: int = 0) -> None:
        self.examined += examined
        self.counts[-1][0] += examined
        self.counts[-1][1] += enabled

    def _try_last_moves(self, at_limit: bool) -> None:
        """Test the targets' last moves on the newest level. At the limit on depth, one more call would be too many."""
        counted = self.examined, list(self.counts[-1])
        for index, kernels in enumerate(self.last_moves):
            if kernels and index not in self.outcomes and (hit := self._first_hit(kernels)):
                state, last = hit
                beyond = GaveUp(Code.MAX_DEPTH, self.effort.max_depth)
                self.outcomes[index] = (
                    beyond if at_limit else Found(MovePath(self._path_to(state), last), shortest=True)
                )
        if self.effort.run_to_end:  # nothing is sliced away, so the same calls are about to be counted as moves
            self.examined, self.counts[-1] = counted

    def _first_hit(self, kernels: list[Kernel]) -> tuple[StateBatch, Firing] | None:
        for chunk in self._chunks(self.levels[-1]):
            self.effort.checkpoint()
            for number, kernel in enumerate(kernels):
                for states, params in self._enabled(kernel, chunk):
                    self._count(examined=states.shape[1])
                    # The last is the highest: 60 + 60 shows a broken cap of 100 better than 41 + 60.
                    return states[:, -1:], Firing(number, tuple(int(values[-1]) for values in params))
        return None

    def _new_states(self) -> Iterator[StateBatch]:
        buffer: list[StateBatch] = []
        buffered = 0
        for chunk in self._chunks(self.levels[-1]):
            self.effort.progress(f"depth {len(self.levels)}, {self.states:,} states")
            self.effort.checkpoint()
            for successors in self._successors(chunk):
                buffer.append(successors)
                buffered += successors.size
                if buffered >= _BUFFERED_WORDS:
                    yield from self._unseen(buffer)
                    buffer, buffered = [], 0
        yield from self._unseen(buffer)

    def _successors(self, chunk: StateBatch) -> Iterator[StateBatch]:
        numbers: Sequence[int] = range(len(self.kernels))
        calls = chunk.shape[1] * len(self.plain.numbers)
        if 0 < calls < _BUFFERED_WORDS and chunk.shape[1] <= PlainMoves.MOST_STATES and self._may_examine(calls):
            numbers, stride = self.others, max(1, _CHUNK // len(self.plain.numbers))
            self._spend(8 * _CALL_OVERHEAD + 4 * calls)
            self._count(examined=calls)
            for start in range(0, chunk.shape[1], stride):
                successors, fired = self.plain.apply(chunk[:, start : start + stride])
                self.fired.update(fired)
                self._count(enabled=successors.size)
                yield successors
        for position, number in enumerate(numbers, 1):
            if position % 64 == 0:
                self.effort.checkpoint()
            for states, params in self._enabled(kernel := self.kernels[number], chunk):
                self.fired.add(number)
                if kernel.assigned:
                    yield kernel.apply(states, params)

    def _unseen(self, buffer: list[StateBatch]) -> Iterator[StateBatch]:
        if buffer:
            successors = np.concatenate(buffer, axis=1)
            self._spend(self.visited.cost * (successors.shape[1] + _CALL_OVERHEAD))
            if (fresh := self.visited.add(successors)).shape[1]:
                yield fresh

    def _path_to(self, state: StateBatch) -> tuple[Firing, ...]:
        """Moves from the start to a state of the newest level.

        Paths to many targets mostly join. A state is in one level only, so its predecessor is looked for once.
        """
        path = []
        for level in reversed(self.levels[:-1]):
            if (key := state.tobytes()) not in self.predecessors:
                self.predecessors[key] = self._predecessor(level, state)
            state, firing = self.predecessors[key]
            path.append(firing)
        return tuple(reversed(path))

    def _predecessor(self, level: StateBatch, state: StateBatch) -> tuple[StateBatch, Firing]:
        """A state of this level and a firing that lead to `state`."""
        words = state[:, 0].tolist()
        for number in sorted(self.fired, reverse=True):  # so that independent calls read in their declared order
            if not (kernel := self.kernels[number]).could_give(words):
                continue
            for chunk in self._chunks(kernel.could_precede(level, state)):
                passed = kernel.filter(chunk)
                for states, params in kernel.enabled(passed, self.chunk) if passed.shape[1] else ():
                    hits = np.flatnonzero((kernel.apply(states, params) == state).all(axis=0))
                    if len(hits):
                        return states[:, hits[-1:]], Firing(number, tuple(int(each[hits[-1]]) for each in params))
        raise AssertionError("a state has no predecessor in the level before it")
