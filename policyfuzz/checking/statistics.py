"""How many states the searches counted. Every table, chart and frame takes its figures from here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from policyfuzz.checking.solver import Exploration
from policyfuzz.engines.protocol import Stats


def distinct_searches(explorations: Iterable[Exploration]) -> list[Exploration]:
    """Slices that come out identical share one search, which counts once."""
    return list({id(each): each for each in explorations if each.stats.engine != "reduction"}.values())


@dataclass(frozen=True)
class Counts:
    """The sum over some searches. `states` is always `per_depth` and `at_unknown_depth` added up.

    Attributes:
        states: None if there were searches and none of them counts states.
        at_unknown_depth: States that were counted as one set, or that lie deeper than depths are recorded.
        complete: Whether every search counted all its reachable states. If not, `states` is a lower bound.
    """

    states: int | None
    per_depth: list[int | None]
    at_unknown_depth: int
    complete: bool
    examined: int | None
    enabled: int | None


def counts(explorations: Iterable[Exploration]) -> Counts:
    searches = [each.stats for each in distinct_searches(explorations)]
    depths = range(max((len(stats.levels) for stats in searches), default=0))
    per_depth = [_total([each.levels[d].new_states for each in searches if d < len(each.levels)]) for d in depths]
    counted = [states for stats in searches if (states := _states(stats)) is not None]
    return Counts(
        states=sum(counted) if counted or not searches else None,
        per_depth=per_depth,
        at_unknown_depth=sum(counted) - sum(filter(None, per_depth)),
        complete=all(stats.complete and stats.states is not None for stats in searches),
        examined=_total([stats.examined for stats in searches]),
        enabled=_total([stats.enabled for stats in searches]),
    )


def _states(stats: Stats) -> int | None:
    if stats.states is None and stats.levels:
        return sum(level.new_states or 0 for level in stats.levels)
    return stats.states


def _total(figures: list[int | None]) -> int | None:
    return None if None in figures else sum(filter(None, figures))
