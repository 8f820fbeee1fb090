"""A transition system and a question about it: all that an engine sees.

The moves are guarded commands (Dijkstra, "Guarded commands, nondeterminacy and formal derivation of programs", 1975).
In each step, any one move whose guard holds may be made, with any of its parameters' values. All of its updates read
the state before the step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

from policyfuzz.system.terms import FALSE, Term, value_of, variables_of

T = TypeVar("T")
_PACE = 1024

Domain = range | tuple[int, ...]
"""The values of a parameter, in ascending order."""


def size_of(domain: Domain) -> int:
    return domain.stop - domain.start if isinstance(domain, range) else len(domain)


class IntVariable(NamedTuple):
    """A variable with the values `low` to `high`. `initial` is None for one that may start at any of them."""

    low: int
    high: int
    initial: int | None

    @property
    def bits(self) -> int:
        return (self.high - self.low).bit_length()


class Move(NamedTuple):
    """A family of calls, one for each choice of parameters. Where the guard holds, every update is in range.

    A move that `is_wait` is time passing. No conversation makes it, and it updates the own variables of them all. Its
    guard and its updates of shared variables read only shared ones. An own variable is either set to 0 or kept.
    """

    params: tuple[Domain, ...]
    guard: Term
    updates: tuple[tuple[int, Term], ...] = ()
    is_wait: bool = False

    @property
    def calls(self) -> int:
        return math.prod(map(size_of, self.params))

    @property
    def size(self) -> int:
        """A rough count of the terms in the move, by which the work of handling it is charged."""
        return 1 + len(variables_of(self.guard)) + sum(1 + len(variables_of(value)) for _, value in self.updates)

    @property
    def touched(self) -> frozenset[int]:
        """The variables that the move reads or writes."""
        return variables_of(self.guard).union(*(variables_of(value) | {number} for number, value in self.updates))

    def apply(self, state: Sequence[int], params: Sequence[int]) -> list[int]:
        after = list(state)
        for number, value in self.updates:
            after[number] = value_of(value, state, params)
        return after


Quantifier = Literal["every", "some"]


class Peer(NamedTuple):
    """A variable through which a guard reads any conversation, and not just the caller's.

    It stands for that conversation's copy of the variable `of` before the call or, if `of` is None, for whether that
    conversation is the caller's. The guard must hold for `some` conversation, and for `every` one. Only a last move
    reads the first kind. No move writes to a peer and its start is unknown, so whatever takes it for an ordinary
    variable assumes nothing about it.
    """

    number: int
    quantifier: Quantifier
    of: int | None


@dataclass(frozen=True)
class Scopes:
    """Which variables each conversation has as its `own`. All others are shared, apart from the `peers`.

    Where there are any, any number of conversations run. A move reads and writes the own variables of the one that
    makes it, and a target is met if it is in any of them. Engines are never given such a system as it is, unless one
    conversation decides the question: see `engines/conversations.py`.
    """

    own: frozenset[int] = frozenset()
    peers: tuple[Peer, ...] = ()

    def renumbered(self, numbers: Mapping[int, int]) -> Scopes:
        """For a system that keeps only these variables, under these new numbers."""
        kept = (each for each in self.peers if each.number in numbers)
        peers = (Peer(numbers[number], kind, None if of is None else numbers[of]) for number, kind, of in kept)
        return Scopes(frozenset(new for old, new in numbers.items() if old in self.own), tuple(peers))

    def needs_a_second(self, target: Target) -> bool:
        """Whether a last move speaks of some conversation besides the one that makes it."""
        some = {each.number for each in self.peers if each.quantifier == "some"}
        return bool(some) and any(not some.isdisjoint(variables_of(move.guard)) for move in target.last_moves)

    def may_have_bystander(self, target: Target) -> bool:
        """Whether a path to the target may involve a conversation that makes no call. It never involves two."""
        return not self.own.isdisjoint(variables_of(target.condition)) or self.needs_a_second(target)


ALL_SHARED = Scopes()
"""For a system with one conversation, or with its conversations written out, as every engine is given."""


@dataclass(frozen=True)
class System:
    """`scopes` has no default: a system that lost them would be proven for one conversation, and taken for all."""

    variables: tuple[IntVariable, ...]
    moves: tuple[Move, ...]
    scopes: Scopes

    @cached_property
    def bits(self) -> int:
        return sum(variable.bits for variable in self.variables)

    def state_after(self, firings: Iterable[Firing]) -> list[int]:
        """The state that these firings lead to. A variable that may start at any value starts here at its lowest."""
        state = [each.low if each.initial is None else each.initial for each in self.variables]
        for firing in firings:
            state = self.moves[firing.move].apply(state, firing.params)
        return state

    @cached_property
    def _hash(self) -> int:
        return hash((self.variables, self.moves))

    def __hash__(self) -> int:
        return self._hash


@dataclass(frozen=True)
class Target:
    """Met in a state where `condition` holds, or by one more call: any of `last_moves`, which have no updates."""

    condition: Term = FALSE
    last_moves: tuple[Move, ...] = ()
    any_path: bool = False  # a path that is not the shortest will do


class Firing(NamedTuple):
    """A move by its position, with a value for each of its parameters. Conversation 0 meets the target."""

    move: int
    params: tuple[int, ...]
    conversation: int = 0


@dataclass(frozen=True)
class MovePath:
    """Moves of the system, then perhaps one of the target's last moves."""

    moves: tuple[Firing, ...]
    last: Firing | None = None

    def __len__(self) -> int:
        return len(self.moves) + (self.last is not None)

    @property
    def firings(self) -> tuple[Firing, ...]:
        return self.moves if self.last is None else (*self.moves, self.last)

    @property
    def conversations(self) -> int:
        """How many of them make a call."""
        return len({firing.conversation for firing in self.firings})

    @property
    def cost(self) -> tuple[int, int]:
        """Of two paths the shorter is the better, and of two as short the one with fewer conversations."""
        return len(self), self.conversations


Spend = Callable[[int], None]
"""Reports a number of terms handled. It may raise, to end the work."""


def paced(items: Iterable[T], spend: Spend) -> Iterator[T]:
    """The items, with a chance to stop now and then: one move can touch every cell of a huge table."""
    for count, item in enumerate(items, 1):
        if count % _PACE == 0:
            spend(0)
        yield item
