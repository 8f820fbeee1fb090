"""Backward coverability: search from the target towards the start, over boxes of states.

The method is that of Abdulla, Čerāns, Jonsson and Tsay, "General decidability theorems for infinite-state systems",
1996. Level 0 is the boxes that meet the target, and each next level is the boxes from which one call leads into the
last. The invariant is that every reachable state from which the target is at most n calls away lies in a box of level n
or earlier. Each shortcut keeps that:

- A box may be larger than the exact set, and the caps in guards may be left out. Both only add states.
- A box that lies within one seen before is not expanded. All that leads into it leads into that one, and no later.
- A call that helps with none of a box's bounds is skipped. It leads into the box only from within it.
- A box is dropped if a place invariant shows that none of its states is reachable.

So if the levels run out and none held a starting state, that is a proof. If level n is the first to hold one, no path
has fewer than n calls, and a path of n calls that passes the real guards is a shortest one. If none of that level's
paths passes them, nothing is claimed.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from policyfuzz.engines.budget import OutOfWorkError, WorkBudget
from policyfuzz.engines.coverability.boxes import Boxes, BoxUnion, StateBox
from policyfuzz.engines.place_invariants import positive_sums
from policyfuzz.engines.protocol import Found, Outcome, Proof
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Firing, Move, MovePath, Spend, System, Target

_MOST_CALLS = 20_000
_MOST_IN_A_LEVEL = 300_000  # about 300 MB


class _GroundMove(NamedTuple):
    """A move with a value put in for each of its parameters."""

    firing: Firing
    guard: Term
    updates: dict[int, Term]


class _LinkedBox(NamedTuple):
    """A box with its way to the target.

    `firing` leads from the box towards `then`. If there is no `then`, it is the target's last move, if any.
    """

    box: StateBox
    firing: Firing | None = None
    then: _LinkedBox | None = None


def _calls(moves: Sequence[Move], spend: Spend) -> Iterator[_GroundMove]:
    if sum(move.calls for move in moves) > _MOST_CALLS:
        raise OutOfWorkError
    for number, move in enumerate(moves):
        for params in itertools.product(*move.params):
            spend(move.size * (10 if params else 1))
            given = t.Substitution(params=dict(enumerate(params))) if params else lambda term: term
            if (guard := given(move.guard)) != t.FALSE:
                yield _GroundMove(Firing(number, params), guard, {n: given(value) for n, value in move.updates})


def _without_caps(guard: Term) -> Term:
    """The guard without its upper bounds, which is an over-approximation.

    A cap on a counter would make boxes differ that are otherwise the same, and it is seldom what stops a harm.
    """
    return t.all_of(test for test in t.conjuncts(guard) if not (isinstance(test, Op) and test.kind == "le"))


class BackwardSearch:
    """The ground moves and place invariants of one system, for any number of targets."""

    def __init__(self, system: System, budget: WorkBudget, progress: Callable[[str], None]) -> None:
        self.system, self._spend, self._progress = system, budget.spend, progress
        self.boxes = Boxes(system.variables, self._spend)
        # The most that each side is at the start.
        self.start = [
            room
            for low, high, initial in system.variables
            for room in ((high - low,) * 2 if initial is None else (initial - low, high - initial))
        ]
        self.limits: list[int] = []  # of sums that no move raises
        self.weights: dict[int, list[tuple[int, int]]] = defaultdict(list)  # of each side, in those sums
        self.writers: dict[int, list[int]] = defaultdict(list)
        self._needs: dict[tuple[int, int], tuple[dict[int, list[StateBox]], list[int]]] = {}
        self.calls = list(_calls(self.system.moves, self._spend))
        for position, call in enumerate(self.calls):
            for number in call.updates:
                self.writers[number].append(position)
        with budget.share(1 / 3):
            self._find_limits()

    def decide(self, target: Target) -> Outcome | None:
        """A proof or a shortest path, tried first without the caps and then with them. None if both mislead."""
        real = [call.guard for call in self.calls]
        self._spend(3 * len(real))
        uncapped = [_without_caps(guard) for guard in real]
        return self._levels(target, uncapped) or (self._levels(target, real) if real != uncapped else None)

    def _find_limits(self) -> None:
        for weights in positive_sums(self.system, self._spend):
            sides = {2 * number: weight for number, weight in weights.items()}
            for side, weight in sides.items():
                self.weights[side].append((len(self.limits), weight))
            self.limits.append(sum(weight * self.start[side] for side, weight in sides.items()))

    def _is_within_limits(self, box: StateBox) -> bool:
        """False if every state of the box has some sum higher than at the start, though no move raises that sum."""
        left = self.limits.copy()
        for side, least in box.items():
            for position, weight in self.weights.get(side, ()):
                left[position] -= weight * least
                if left[position] < 0:
                    return False
        return True

    def _levels(self, target: Target, guards: Sequence[Term]) -> Outcome | None:
        """None if the boxes lead to a start, but not by a path that can really be taken."""
        seen = BoxUnion()
        level = [_LinkedBox(box) for box in self.boxes.where(target.condition)]
        lasts = _calls(target.last_moves, self._spend)
        following = [_LinkedBox(box, call.firing) for call in lasts for box in self.boxes.where(call.guard)]
        for depth in itertools.count():
            self._progress(f"{depth} calls back, {seen.count:,} sets of states")
            starts = [node for node in level if all(least <= self.start[side] for side, least in node.box.items())]
            if starts:
                paths = (self._played(node, target, depth) for node in starts)
                return next((Found(path, shortest=True) for path in paths if path is not None), None)
            for node in sorted(level, key=lambda node: sum(node.box.values())):  # the widest first
                self._spend(seen.cost)
                if not seen.holds(node.box):
                    seen.add(node.box)
                    following += self._before(node, guards)
                    if len(following) > _MOST_IN_A_LEVEL:
                        raise OutOfWorkError
            if not following:
                break
            level, following = following, []
        return Proof()

    def _need(self, side: int, least: int) -> tuple[dict[int, list[StateBox]], list[int]]:
        """What it takes to be within one bound after a call.

        For each call that writes the variable, this gives the boxes from which the call ends within the bound. It also
        gives the calls that *help*: those that can do so from outside the bound.
        """
        if (side, least) not in self._needs:
            variable, sign = self.system.variables[number := side // 2], -1 if side % 2 else 1
            bound = least + (variable.low if sign > 0 else -variable.high)
            self._spend(3 * len(self.writers[number]))
            needs = {n: self.boxes.at_least(self.calls[n].updates[number], sign, bound) for n in self.writers[number]}
            helpers = [n for n, boxes in needs.items() if any(box.get(side, 0) < least for box in boxes)]
            self._needs[side, least] = needs, helpers
        return self._needs[side, least]

    def _before(self, node: _LinkedBox, guards: Sequence[Term]) -> Iterator[_LinkedBox]:
        """The boxes from which one call that helps with some bound leads into this box."""
        needs = [(side, least, *self._need(side, least)) for side, least in node.box.items()]
        for position in sorted({position for *_, helpers in needs for position in helpers}):
            self._spend(4 + len(needs))
            untouched = {side: least for side, least, writers, _ in needs if position not in writers}
            boxes = self.boxes.both([untouched], self.boxes.where(guards[position]))
            for _, _, writers, _ in needs:
                if position in writers:
                    boxes = self.boxes.both(boxes, writers[position])
            yield from (
                _LinkedBox(box, self.calls[position].firing, node) for box in boxes if self._is_within_limits(box)
            )

    def _played(self, node: _LinkedBox, target: Target, length: int) -> MovePath | None:
        """The path from a box that holds a starting state, if it passes the real guards and meets the real target."""
        self._spend((1 + length) * (10 + len(self.start) // 50))
        state = [
            low + node.box.get(2 * number, 0) if initial is None else initial
            for number, (low, _, initial) in enumerate(self.system.variables)
        ]
        made = []
        while node.then and node.firing:
            move = self.system.moves[node.firing.move]
            if not t.value_of(move.guard, state, node.firing.params):
                return None
            made.append(node.firing)
            state, node = move.apply(state, node.firing.params), node.then
        last = node.firing
        ending = (target.last_moves[last.move].guard, state, last.params) if last else (target.condition, state, ())
        return MovePath(tuple(made), last) if t.value_of(*ending) else None
