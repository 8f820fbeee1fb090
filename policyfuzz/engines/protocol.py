"""All that checking knows about a way to search.

An engine gets a transition system, some targets and an `Effort`. For each target it gives one of three outcomes: a path
(`Found`), a `Proof` that no path of any length exists, or what ran out (`GaveUp`). A path is replayed by the simulator
afterwards, but nothing checks a proof, so an engine that is in any doubt gives up.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from policyfuzz.base.codes import Code
from policyfuzz.system.terms import FALSE
from policyfuzz.system.transitions import MovePath, System, Target

SECOND = 10**9
"""Work is counted, never timed, so that output is the same on every run. One unit is roughly a nanosecond."""


class StoppedError(Exception):
    """A limit was reached. `reason` is its code, and `limit` its value where it has one."""

    def __init__(self, reason: Code, limit: int | None = None) -> None:
        super().__init__(reason, limit)
        self.reason, self.limit = reason, limit


@dataclass(frozen=True)
class Effort:
    """The limits of one search, and its link to the clock.

    An engine counts its own work, in the units of `SECOND`, and gives up at `work`. It must call `checkpoint` often,
    which raises `StoppedError` after a timeout or an interrupt. With `run_to_end`, it should go on after its targets
    are decided, to count every state.

    While a library call blocks, poll `should_stop`; when it returns, call `after_blocking` before using its answer.
    """

    work: int
    checkpoint: Callable[[], None]
    max_depth: int | None = None
    max_states: int | None = None
    max_transitions: int | None = None
    run_to_end: bool = False
    seed: int = 0
    minimize: bool = True
    overtime: bool = False  # the answer is worth as much work again, if listing may then finish
    paths_only: bool = False  # no proof is wanted, so an engine may leave out the methods that only prove
    ranked: bool = False  # the earlier a move, the more it is worth trying
    should_stop: Callable[[], bool] = lambda: False
    after_blocking: Callable[[], None] = lambda: None
    progress: Callable[[str], None] = lambda _: None


class Level(NamedTuple):
    """One depth of a search. None is a figure that the engine does not know."""

    new_states: int | None
    examined: int | None = None
    enabled: int | None = None


@dataclass(frozen=True)
class Stats:
    """What one search did. `states` counts all reachable states if `complete`, otherwise those seen."""

    engine: str
    states: int | None = None
    complete: bool = False
    examined: int | None = None
    enabled: int | None = None
    levels: tuple[Level, ...] = ()
    fired: frozenset[int] | None = None  # moves that were seen to be enabled, if the engine looks
    work: int = 0
    progress: float = 0  # of a listing: about what share it has tried of the calls in the states seen


@dataclass(frozen=True)
class Found:
    path: MovePath
    shortest: bool


@dataclass(frozen=True)
class Proof:
    """No path meets the target, at any depth."""


@dataclass(frozen=True)
class GaveUp:
    reason: Code
    limit: int | None = None


Outcome = Found | Proof | GaveUp
CUT_SHORT = (StoppedError, RecursionError, MemoryError)
"""What can end compiling, slicing or a search early. None of them is a bug, and none may end the process."""


def gave_up(error: Exception) -> GaveUp:
    """The outcome for one of `CUT_SHORT`."""
    if isinstance(error, StoppedError):
        return GaveUp(error.reason, error.limit)
    return GaveUp(Code.TOO_DEEP if isinstance(error, RecursionError) else Code.OUT_OF_MEMORY)


class Search(NamedTuple):
    """An outcome for each target, each with the statistics of the search that gave it."""

    outcomes: tuple[tuple[Outcome, Stats], ...]
    work: int


class Engine(Protocol):
    def __call__(self, system: System, targets: Sequence[Target], effort: Effort) -> Search:
        """For each target find a path, prove that there is none, or say what ran out."""


def conclude(known: Mapping[int, Outcome], count: int, rest: GaveUp, stats: Stats) -> Search:
    """The result of a search in which every target that is not `known` gets the outcome `rest`.

    That cannot be a proof. An engine proves a target only by saying so for that target, never by leaving it out.
    """
    return Search(tuple((known.get(index, rest), stats) for index in range(count)), stats.work)


def by_fewest_moves(path: MovePath, target: Target) -> Found:
    """The outcome of a path with the fewest moves, from an engine that does not count the last move among them.

    If this path needs a last move, another with as many moves might meet the condition instead, and be one call
    shorter. So it is called shortest only if it has no last move, or if there is no condition to meet.
    """
    return Found(path, shortest=path.last is None or target.condition == FALSE)


def is_too_long(found: Found, effort: Effort) -> bool:
    return effort.max_depth is not None and len(found.path) > effort.max_depth


def within_depth(outcomes: Mapping[int, Outcome], effort: Effort) -> dict[int, Outcome]:
    """Apply the limit on depth, for engines that do not search depth by depth.

    A shortest path that is too long shows that none fits within the limit. Any other long path shows nothing, so its
    target is left out, and stays undecided.
    """
    kept: dict[int, Outcome] = {}
    for index, outcome in outcomes.items():
        if not isinstance(outcome, Found) or not is_too_long(outcome, effort):
            kept[index] = outcome
        elif outcome.shortest:
            kept[index] = GaveUp(Code.MAX_DEPTH, effort.max_depth)
    return kept
