"""A few conversations as one ordinary system, in which each has a *slot*: a copy of the variables that are its own.

Conversations are symmetric, so the one that meets the target can be taken to be in the first slot. What stands for the
conversations beyond the slots decides what the system is good for.

- With no others, it has exactly the paths of so many conversations. It also has those of fewer, since a conversation
  that makes no call is like a new one.
- With *successors*, a call may be the first of a new conversation, which takes over the slot of one that then makes no
  more calls. Its paths are real, and may have any number of conversations. It is an under-approximation.
- With an *environment*, the other conversations can do whatever one could in any state of its own variables, which are
  parameters of each of their moves. This is the abstraction of `parametric/abstraction.py`, for conversations. Take any
  real path, and give the slots to the conversations that the target speaks of. For a call by another one, choose as
  parameters what its variables really hold. The move then does to the shared variables what the call does, and a call
  never changes another conversation's own. A call that writes nothing shared is left out. A test about every
  conversation is made of the slots alone, which is weaker. So for every real path there is one here that is no longer:
  a proof holds for any number, and the shortest path is a lower bound. With no slot at all, the environment makes the
  last move too, and only the shared variables are left. The target must then speak of no other conversation.
- A *counted* environment also keeps totals of what its conversations hold, which rules out more (`counters.py`).

Time passes for all conversations at once, so a wait is one move that clears the totals of every slot.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from policyfuzz.system import terms as t
from policyfuzz.system.conversations.counters import Counters
from policyfuzz.system.parameters import narrow
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import (
    ALL_SHARED,
    Firing,
    IntVariable,
    Move,
    MovePath,
    Quantifier,
    Spend,
    System,
    Target,
)

Others = Literal["none", "successors", "environment", "counted"]
View = Mapping[int, Term]
"""What each own variable of the compiled system stands for in one conversation."""


class MoveOrigin(NamedTuple):
    """Where a move comes from: its position in the compiled system, and who makes it."""

    move: int
    slot: int
    is_successor: bool = False


class Interleaving:
    """`system` is the result, and `slots` has the variables of each slot.

    `places[slot]` gives, for each variable of the compiled system, the one that stands for it in that slot's calls.
    """

    def __init__(self, compiled: System, slots: int, spend: Spend, others: Others = "none") -> None:
        self._compiled, self._scopes, self._spend, self._others = compiled, compiled.scopes, spend, others
        # A conversation that has given up its slot would still count for a test about every conversation.
        assert others != "successors" or not self._scopes.peers
        self._peers = {peer.number for peer in self._scopes.peers}
        self._lasts: dict[Target, list[tuple[MoveOrigin, Move]]] = {}
        self._counters = Counters(compiled) if others == "counted" else None
        variables: list[IntVariable] = []
        self._shared: dict[int, int] = {}
        own: list[dict[int, int]] = [{} for _ in range(slots)]
        for number, variable in enumerate(compiled.variables + (self._counters.variables if self._counters else ())):
            for places in own if number in self._scopes.own else [] if number in self._peers else [self._shared]:
                places[number] = len(variables)
                variables.append(variable)
        self.slots = [list(places.values()) for places in own]
        self.places = [self._shared | places for places in own]
        self._shared_view, *self._views = (
            {old: t.var(new, *variables[new][:2]) for old, new in places.items()}
            for places in (self._shared, *self.places)
        )
        self._in_slot = [t.Substitution(view) for view in self._views]
        # A variable with an unknown start keeps its value when the slot is taken over, since any value is a start.
        self._starts = {
            n: start for n in sorted(self._scopes.own) if (start := compiled.variables[n].initial) is not None
        }
        self._in_successor = [t.Substitution(view | self._starts) for view in self._views]
        made = [pair for index, move in enumerate(compiled.moves) for pair in self._variants(index, move, slots)]
        self.origins = [origin for origin, _ in made]
        moves = [move for _, move in made]
        if self._counters:
            moves = [self._with_counters_cleared(move, compiled.moves[origin.move]) for origin, move in made]
        if others in ("environment", "counted"):
            # The first slot, if there is one, already makes the moves that are not personal.
            left = self._counted(move for move in compiled.moves if not slots or self._is_personal(move))
            noticed = (move for move in left if any(number in self._shared for number, _ in move.updates))
            moves += dict.fromkeys(filter(None, map(self._by_environment, noticed)))
        self.system = System(tuple(variables), tuple(moves), ALL_SHARED)

    def target(self, compiled: Target) -> Target:
        if not self.slots:
            assert not self._scopes.may_have_bystander(compiled)
            lasts = tuple(dict.fromkeys(filter(None, map(self._by_environment, self._counted(compiled.last_moves)))))
            return Target(t.Substitution(self._shared_view)(compiled.condition), lasts, compiled.any_path)
        lasts = tuple(move for _, move in self._last_moves(compiled))
        return Target(self._in_slot[0](compiled.condition), lasts, compiled.any_path)

    def _last_moves(self, compiled: Target) -> list[tuple[MoveOrigin, Move]]:
        if compiled not in self._lasts:
            lasts = enumerate(compiled.last_moves)
            self._lasts[compiled] = [pair for index, move in lasts for pair in self._variants(index, move, 1)]
        return self._lasts[compiled]

    def _is_personal(self, move: Move) -> bool:
        """Whether it involves some conversation's own variables. Any other move does the same whoever makes it."""
        touched = move.touched
        return not move.is_wait and not (touched.isdisjoint(self._scopes.own) and touched.isdisjoint(self._peers))

    def _variants(self, index: int, move: Move, slots: int) -> Iterator[tuple[MoveOrigin, Move]]:
        """The move as each slot makes it. One that is not personal is left to the first slot."""
        is_personal = self._is_personal(move)
        for slot in range(slots if is_personal else min(slots, 1)):
            for is_successor in (False, True) if is_personal and self._others == "successors" else (False,):
                made = self.move_in(slot, move, is_successor=is_successor)
                if made.guard != t.FALSE:
                    yield MoveOrigin(index, slot, is_successor), made

    def move_in(self, slot: int, move: Move, *, is_successor: bool = False) -> Move:
        if len(self.slots) == 1 and not self._peers and not is_successor:  # every variable keeps its number
            return move
        self._spend(move.size // 2)
        if move.is_wait:
            every = zip(self.places, self._in_slot, strict=True)
            cleared = {places[number]: read(value) for places, read in every for number, value in move.updates}
            return move._replace(guard=self._in_slot[0](move.guard), updates=tuple(cleared.items()))
        rename = (self._in_successor if is_successor else self._in_slot)[slot]
        updates = (self._starts if is_successor else {}) | {number: rename(value) for number, value in move.updates}
        placed = tuple((self.places[slot][number], value) for number, value in updates.items())
        return Move(move.params, self._guard(move.guard, rename, self._views[slot]), placed)

    def _guard(self, guard: Term, rename: t.Substitution, caller: View) -> Term:
        """A guard that reads peers must hold with some conversation as the one peer, and with each as the other."""
        read = t.variables_of(guard)
        if read.isdisjoint(self._peers):
            return rename(guard)

        def choices(quantifier: Quantifier) -> list[dict[int, Term]]:
            peers = [each for each in self._scopes.peers if each.quantifier == quantifier and each.number in read]
            views = [caller, *(view for view in self._views if view is not caller)] if peers else [caller]
            return [
                {each.number: int(view is caller) if each.of is None else view[each.of] for each in peers}
                for view in views
            ]

        return t.any_of(
            t.all_of(t.Substitution({**caller, **some, **every})(guard) for every in choices("every"))
            for some in choices("some")
        )

    def _counted(self, moves: Iterable[Move]) -> Iterable[Move]:
        return map(self._counters.counted, moves) if self._counters else moves

    def _with_counters_cleared(self, placed: Move, compiled: Move) -> Move:
        if not (self._counters and compiled.is_wait):
            return placed
        cleared = ((self._shared[n], self._in_slot[0](value)) for n, value in self._counters.after_wait(compiled))
        return placed._replace(updates=(*placed.updates, *cleared))

    def _by_environment(self, move: Move) -> Move | None:
        """The move as a conversation without a slot makes it, or None if none can."""
        shared = [(number, value) for number, value in move.updates if number in self._shared]
        self._spend(move.size)
        read = t.variables_of(move.guard).union(*(t.variables_of(value) for _, value in shared))
        read |= {peer.of for peer in self._scopes.peers if peer.number in read and peer.of is not None}
        params, view = list(move.params), dict(self._shared_view)
        for number in sorted(read & self._scopes.own):
            low, high, _ = self._compiled.variables[number]
            view[number] = t.param(len(params), low, high)
            params.append(range(low, high + 1))
        rename = t.Substitution(view)
        updates = tuple((self._shared[number], rename(value)) for number, value in shared)
        narrowed = narrow(Move(tuple(params), self._guard(move.guard, rename, view), updates, move.is_wait))
        return narrowed.move if narrowed else None

    def restore(self, path: MovePath, compiled: Target) -> MovePath:
        """A path to this target as firings of the compiled system. The environment's moves have no such meaning."""
        origins = [self.origins[firing.move] for firing in path.moves]
        origins += [self._last_moves(compiled)[path.last.move][0]] if path.last else []
        # A conversation is known by its slot and by how many have had that slot before it.
        taken_over, callers = [0] * len(self.places), []
        for origin in origins:
            taken_over[origin.slot] += origin.is_successor
            callers.append((origin.slot, taken_over[origin.slot]))
        # A wait is nobody's, and must not count as one more conversation.
        waits = {n for n, origin in enumerate(origins[: len(path.moves)]) if self._compiled.moves[origin.move].is_wait}
        callers = [(0, taken_over[0]) if n in waits else each for n, each in enumerate(callers)]
        numbers = {each: number for number, each in enumerate(dict.fromkeys([(0, taken_over[0]), *callers]))}
        firings = [
            Firing(origin.move, firing.params, numbers[caller])
            for origin, firing, caller in zip(origins, path.firings, callers, strict=True)
        ]
        return MovePath(tuple(firings[: len(path.moves)]), firings[-1] if path.last else None)
