"""A transition system and a question about it: all that an engine sees.

The moves are guarded commands (Dijkstra, "Guarded commands, nondeterminacy and formal derivation of programs", 1975).
In each step, any one move whose guard holds may be made, with any of its parameters' values. All of its updates read
the state before the step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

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
    """A family of calls, one for each choice of parameters. Where the guard holds, every update is in range."""

    params: tuple[Domain, ...]
    guard: Term
    updates: tuple[tuple[int, Term], ...] = ()

    @property
    def calls(self) -> int:
        return math.prod(map(size_of, self.params))

    @property
    def size(self) -> int:
        """A rough count of the terms in the move, by which the work of handling it is charged."""
        return 1 + len(variables_of(self.guard)) + sum(1 + len(variables_of(value)) for _, value in self.updates)

    def apply(self, state: Sequence[int], params: Sequence[int]) -> list[int]:
        after = list(state)
        for number, value in self.updates:
            after[number] = value_of(value, state, params)
        return after


@dataclass(frozen=True)
class System:
    variables: tuple[IntVariable, ...]
    moves: tuple[Move, ...]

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
    """A move by its position, with a value for each of its parameters."""

    move: int
    params: tuple[int, ...]


@dataclass(frozen=True)
class MovePath:
    """Moves of the system, then perhaps one of the target's last moves."""

    moves: tuple[Firing, ...]
    last: Firing | None = None

    def __len__(self) -> int:
        return len(self.moves) + (self.last is not None)


Spend = Callable[[int], None]
"""Reports a number of terms handled. It may raise, to end the work."""


def paced(items: Iterable[T], spend: Spend) -> Iterator[T]:
    """The items, with a chance to stop now and then: one move can touch every cell of a huge table."""
    for count, item in enumerate(items, 1):
        if count % _PACE == 0:
            spend(0)
        yield item
