"""Hold today's routes against those that a baseline accepts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.routes import Route, RouteStatus
from policyfuzz.language.baseline import Acceptance, Baseline, RouteKey


@inert_repr
@dataclass(frozen=True)
class BaselineCheck:
    """How a project's routes compare with a baseline. A route that a prompt guards needs no accepting.

    Attributes:
        new: The open routes that it does not accept, shortest first.
        accepted: The routes that it accepts, and that are open or may be.
        undecided: The routes that it does not accept, and that may be open.
        stale: A sentence for each of its entries that names routes which no longer exist.
    """

    new: tuple[Route, ...]
    accepted: tuple[Route, ...]
    undecided: tuple[Route, ...]
    stale: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The new routes with the witness of the first, how many are accepted and undecided, and the stale entries."""
        witness = self.new[0]._witness if self.new else None
        new = {"new": [each.to_dict() for each in self.new], "witness": witness.to_dict() if witness else None}
        return new | {"accepted": len(self.accepted), "undecided": len(self.undecided), "stale": list(self.stale)}


def against_baseline(baseline: Baseline, routes: Sequence[Route]) -> BaselineCheck:
    live = [route for route in routes if not route.prompt]
    others = [route for route in live if route.accepted is None]
    new = sorted((each for each in others if each.status == RouteStatus.OPEN), key=lambda each: each.steps or 0)
    return BaselineCheck(
        new=tuple(new),
        accepted=tuple(route for route in live if route.accepted is not None),
        undecided=tuple(route for route in others if route.status == RouteStatus.UNDECIDED),
        stale=tuple(_stale(baseline.entries, {route._key for route in live})),
    )


def _stale(entries: Sequence[Acceptance], live: Collection[RouteKey]) -> Iterator[str]:
    for entry in entries:
        if gone := [key for key in entry.keys if key not in live]:
            where = entry.place.location()
            which = (
                f"all {count(len(gone), 'route')}"
                if len(gone) == len(entry.keys) > 1
                else f"{len(gone)} of {count(len(entry.keys), 'route')}"
            )
            yield f"{PurePath(where.file).name}:{where.line}: no longer open, {which}: {join_words(map(str, gone), 2)}"
