"""Symbolic model checking (Burch, Clarke, McMillan, Dill and Hwang, "Symbolic model checking: 10^20 states and beyond",
1992).

Three methods take turns by the work that they have done, since no one of them suits every system.

- *Chaining* applies each move in turn to all that has been reached so far. It loses the depths, but comes to the
  fixpoint soonest. The paths that it finds are not called the shortest.
- *Forward levels* are the states at each exact distance from the start.
- *Backward levels* are the states within each distance of one target.

Images are exact, so a forward fixpoint is exactly the reachable states, and a target that none of them meets is proven.
A backward fixpoint is all the states that lead to the target, so it is a proof if it has no starting state.

For shortest paths, the newest forward level, i, is intersected with the newest backward level, j, each time that either
is added. If they meet, there is a path of at most i + j moves. If the shortest path has exactly i + j moves, its state
after i moves is in both. The sum grows by one at a time, so the first meeting is on a path with the fewest moves.
`by_fewest_moves` then allows for the last move, which the levels do not count.

A method that runs out of nodes is dropped, and claims nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from oxidd.util import DDMemoryError

from policyfuzz.base.codes import Code
from policyfuzz.engines import threads
from policyfuzz.engines.protocol import (
    CUT_SHORT,
    SECOND,
    Effort,
    Found,
    GaveUp,
    Level,
    Outcome,
    Proof,
    Search,
    Stats,
    StoppedError,
    by_fewest_moves,
    conclude,
    gave_up,
    is_too_long,
    within_depth,
)
from policyfuzz.engines.symbolic.circuits import Circuits
from policyfuzz.engines.symbolic.relations import Cluster, Relation, cluster_moves
from policyfuzz.engines.symbolic.space import OUT_OF_NODES, Diagram, Space, TooManyNodesError
from policyfuzz.system.transitions import Firing, MovePath, System, Target

_WORK_FOR_A_SHORTER_PATH = SECOND // 2
_WORK_BEFORE_CLUSTERING = SECOND // 2  # a quick search would not earn back the cost
_RECORDED_LEVELS = 1000
_PATIENCE = 0.3  # seconds that a stopped search waits for the operation in hand


def search(system: System, targets: Sequence[Target], effort: Effort) -> Search:
    return SymbolicSearch(system, targets, effort).result()


class _Findings(NamedTuple):
    outcomes: dict[int, Outcome]
    levels: tuple[Level, ...]
    states: int | None
    work: int


@dataclass
class _OpenTarget:
    """A target that is not yet decided.

    `within[n]` holds the states from which it is at most n moves away, its last move not counted.
    """

    condition: Diagram
    last_moves: list[Relation]
    within: list[Diagram] = field(default_factory=list)
    give_up_at: int | None = None  # the work after which a longer path will do


class SymbolicSearch:
    """The state of one search. Each method is a generator that yields after a small step, so they can alternate."""

    def __init__(self, system: System, targets: Sequence[Target], effort: Effort) -> None:
        self.system, self.targets, self._outer = system, targets, effort
        self.effort = replace(effort, checkpoint=self._checkpoint)
        self.space: Space | None = None
        self.outcomes: dict[int, Outcome] = {}
        self.detours: dict[int, Found] = {}  # paths that may not be the shortest
        self.levels: list[Level] = []
        self.states: int | None = None
        self.given_up = 0  # targets that an abstraction has met, so that more work would not decide them
        self._abandoned = False
        self._at_checkpoint = self._extent()

    def result(self) -> Search:
        """Run the search, which can be done only once."""
        effort, count, rest = self._outer, len(self.targets), GaveUp(Code.MAX_NODES)
        try:
            self.explore_or_abandon()
        except (TooManyNodesError, DDMemoryError):
            pass
        except CUT_SHORT as error:
            rest = gave_up(error)
        known, given_up = self.findings(), self.given_up
        self.release()
        outcomes = within_depth(known.outcomes, effort)
        # Where the nodes ran out can depend on the collector, so the whole turn is charged.
        work = known.work if len(outcomes) + given_up == count else effort.work
        stats = Stats("symbolic", known.states, known.states is not None, levels=known.levels, work=work)
        return conclude(outcomes, count, rest, stats)

    def methods(self) -> list[Iterator[None]]:
        return [self._chain(), self._forwards(), self._backwards()]

    def _extent(self) -> tuple[int, int, int, int | None, int]:
        """Findings are only ever added, so their numbers say what was known at a moment."""
        work = self.space.work if self.space else 0
        return len(self.detours), len(self.outcomes), len(self.levels), self.states, work

    def _checkpoint(self) -> None:
        if self._abandoned:
            raise StoppedError(Code.INTERRUPTED)
        self._at_checkpoint = self._extent()
        self._outer.checkpoint()

    def findings(self) -> _Findings:
        """An abandoned run counts as stopped at its last checkpoint, where a replay of it will stop."""
        detours, outcomes, levels, states, work = self._at_checkpoint if self._abandoned else self._extent()
        known: dict[int, Outcome] = dict(islice(self.detours.copy().items(), detours))
        known.update(islice(self.outcomes.copy().items(), outcomes))
        return _Findings(known, tuple(self.levels[:levels]), states, work)

    def release(self) -> None:
        """The run is part of a reference cycle, which would keep its diagrams in memory during later searches."""
        if not self._abandoned:
            vars(self).clear()

    def explore_or_abandon(self) -> None:
        """One operation of OxiDD can take many seconds and cannot be interrupted, so it is left to end by itself."""
        running = threads.start(self.explore, "diagrams")
        try:
            threads.wait_for(running, self.effort.should_stop)
            threads.ends_within(_PATIENCE, running)
        finally:
            self._abandoned = not running.done()
        if self._abandoned:
            self.effort.after_blocking()
        try:
            running.result()
        finally:
            del running  # its traceback would hold this frame, and so every diagram, until Python next collects

    def explore(self) -> None:
        every_move = [*self.system.moves, *(move for target in self.targets for move in target.last_moves)]
        self.space = self.dd = space = Space(self.system, every_move, self.effort)
        circuits, variables = Circuits(space), self.system.variables
        self.relations = [Relation(move, circuits) for move in self.system.moves]
        self.steps: list[Cluster | Relation] = [*self.relations]
        self.clustering = cluster_moves(self.steps, self.relations, space)
        self.start = space.exactly((n, each.initial) for n, each in enumerate(variables) if each.initial is not None)
        for number, each in enumerate(variables):
            if each.initial is None:
                self.start &= circuits.at_most(space.bits("now", number), each.high - each.low)
        self.open: dict[int, _OpenTarget] = {}
        self.layers = [self.start]
        self.levels.append(Level(space.count(self.start)))
        for index, target in enumerate(self.targets):
            aim = _OpenTarget(
                circuits.truth(target.condition), [Relation(move, circuits) for move in target.last_moves]
            )
            aim.within.append(self._union(aim.condition, (each.relation for each in aim.last_moves)))
            self.open[index] = aim
            self._meet(index)
        spent = dict.fromkeys(self.methods(), 0)
        while spent and (self.open or (self.effort.run_to_end and self.states is None)):
            method, before = min(spent, key=spent.__getitem__), space.work
            try:
                next(method)
                spent[method] += space.work - before + 1
            except (StopIteration, *OUT_OF_NODES):
                del spent[method]
            for index in [i for i, aim in self.open.items() if aim.give_up_at and aim.give_up_at < space.work]:
                del self.open[index]

    def _union(self, first: Diagram, others: Iterator[Diagram]) -> Diagram:
        for other in others:
            first = self.dd.charge(first | other)
        return first

    def _settle(self, index: int, outcome: Outcome) -> None:
        self.outcomes[index] = outcome
        del self.open[index]

    def _closed(self, reachable: Diagram) -> None:
        """Given all the reachable states, count them, and prove each target that none of them meets."""
        self.states = self.dd.count(reachable)
        for index, aim in list(self.open.items()):
            if not (reachable & aim.within[0]).satisfiable():
                self._settle(index, Proof())

    def _chain(self) -> Iterator[None]:
        space, reached = self.dd, self.start
        order = sorted(range(len(self.relations)), key=lambda number: -self.relations[number].depth)
        history: list[tuple[int, Diagram]] | None = []  # each move that added states, and the states before it
        held, before = 0, None
        while reached != before:
            before = reached
            for number in order:
                grown = space.charge(reached | self.relations[number].image(reached), 2)
                if grown != reached and history is not None:
                    history.append((number, reached))
                    held += reached.node_count()
                    history = history if held < space.capacity // 4 else None
                reached = grown
                yield
            for index, aim in list(self.open.items()):
                if history is not None and index not in self.detours and (hit := reached & aim.within[0]).satisfiable():
                    self.detours[index] = Found(self._detour(history, aim, space.pick_state(hit)), shortest=False)
                    if self.targets[index].any_path and not is_too_long(self.detours[index], self.effort):
                        aim.give_up_at = space.work + _WORK_FOR_A_SHORTER_PATH
            self.effort.progress(f"{reached.node_count():,} nodes in the set of states")
        self._closed(reached)

    def _step(self, states: Diagram, known: Diagram, *, backwards: bool) -> Iterator[Diagram]:
        """`known` as it grows by one move from `states`."""
        yield known
        for _ in self.clustering if self.dd.work >= _WORK_BEFORE_CLUSTERING else ():
            yield known
        for each in self.steps.copy():  # the other direction may replace them meanwhile
            yield (known := self.dd.charge(known | (each.preimage if backwards else each.image)(states), 2))

    def _forwards(self) -> Iterator[None]:
        reached = self.start
        while self.states is None or self.open:
            for grown in self._step(self.layers[-1], reached, backwards=False):  # noqa: B007
                yield
            if grown == reached:
                self._closed(reached)
                return
            layer, reached = self.dd.charge(grown & ~reached), grown
            if len(self.levels) < _RECORDED_LEVELS:
                self.levels.append(Level(self.dd.count(layer)))
            self.layers.append(layer)
            for index in list(self.open):
                self._meet(index)

    def _backwards(self) -> Iterator[None]:
        spent = dict.fromkeys(self.open, 0)
        while undecided := [index for index in spent if index in self.open]:
            aim = self.open[index := min(undecided, key=spent.__getitem__)]
            try:
                for grown in self._step(aim.within[-1], aim.within[-1], backwards=True):
                    spent[index] += grown.node_count()
                    yield
                    if index not in self.open:
                        break
                else:
                    if grown == aim.within[-1]:
                        assert not (grown & self.start).satisfiable(), "the levels missed a meeting"
                        self._settle(index, Proof())
                    else:
                        aim.within.append(grown)
                        self._meet(index)
            except OUT_OF_NODES:
                del spent[index]

    def _meet(self, index: int) -> None:
        """Settle the target with a path, if the newest levels of the two directions share a state.

        This must be called after each new level on either side, or the first meeting would not be the shortest.
        """
        aim, space = self.open[index], self.dd
        try:
            common = space.charge(self.layers[-1] & aim.within[-1])
            if not common.satisfiable():
                return
            first = last = space.pick_state(common if len(aim.within) > 1 else self._preferring(common, aim.condition))
            moves: list[Firing] = []
            for layer in reversed(self.layers[:-1]):
                first, firing = self._neighbour(first, layer, range(len(self.relations))[::-1], backwards=True)
                moves.insert(0, firing)
            for nearer in reversed(aim.within[:-1]):
                last, firing = self._neighbour(last, nearer, range(len(self.relations)), backwards=False)
                moves.append(firing)
        except OUT_OF_NODES:  # a missed meeting would make a later proof or path wrong
            del self.open[index]
            return
        self._settle(index, by_fewest_moves(MovePath(tuple(moves), self._last_move(aim, last)), self.targets[index]))

    def _preferring(self, states: Diagram, better: Diagram) -> Diagram:
        return both if (both := states & better).satisfiable() else states

    def _neighbour(
        self, state: list[int], among: Diagram, numbers: Sequence[int], *, backwards: bool
    ) -> tuple[list[int], Firing]:
        """A state in `among` that is one of these moves before or after `state`, and the firing between the two."""
        point = self.dd.exactly(enumerate(state))
        for number in numbers:
            relation = self.relations[number]
            if (hit := among & (relation.preimage if backwards else relation.image)(point)).satisfiable():
                other = self.dd.pick_state(hit)
                return other, Firing(number, relation.params(*((other, state) if backwards else (state, other))))
        raise AssertionError("a state has no neighbour in the next level")

    def _last_move(self, aim: _OpenTarget, state: list[int]) -> Firing | None:
        point = self.dd.exactly(enumerate(state))
        if (point & aim.condition).satisfiable():
            return None
        number = next(n for n, each in enumerate(aim.last_moves) if (point & each.relation).satisfiable())
        return Firing(number, aim.last_moves[number].params(state, state))

    def _detour(self, history: list[tuple[int, Diagram]], aim: _OpenTarget, state: list[int]) -> MovePath:
        """A path to a state that chaining reached, rebuilt by undoing the moves that first added each state."""
        last, moves = self._last_move(aim, state), []
        point = self.dd.exactly(enumerate(state))
        for number, earlier in reversed(history):
            self.effort.checkpoint()
            if not (earlier & point).satisfiable():
                state, firing = self._neighbour(state, earlier, [number], backwards=True)
                point = self.dd.exactly(enumerate(state))
                moves.append(firing)
        return MovePath(tuple(reversed(moves)), last)
