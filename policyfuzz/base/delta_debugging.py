"""Make a failing sequence shorter."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

T = TypeVar("T")
Proposals = Generator[tuple[T, ...], Sequence[T] | None, Sequence[T]]
"""Yields sequences to try, and is sent the items that each needed to fail, or None if it did not. Returns the last."""


def without_items(items: Sequence[T]) -> Proposals[T]:
    """Drop runs of items, then single ones, until none can go."""
    span = max(1, len(items) // 2)
    while True:
        position, before = 0, len(items)
        while position < len(items):
            fewer = yield (*items[:position], *items[position + span :])
            if fewer is None:
                position += span
            else:
                items = fewer
        if span == 1 and len(items) == before:  # one removal can free an earlier item, so only a quiet pass ends it
            return items
        span = max(1, span // 2)


def next_proposal(proposals: Proposals[T], answer: Sequence[T] | None) -> tuple[T, ...] | None:
    try:
        return proposals.send(answer)
    except StopIteration:
        return None


def shrink(items: Sequence[T], attempt: Callable[[tuple[T, ...]], Sequence[T] | None]) -> None:
    """`attempt` gives None if the items no longer fail. Otherwise it keeps the result, and gives those it needed."""
    proposals, answer = without_items(items), None
    while (fewer := next_proposal(proposals, answer)) is not None:
        answer = attempt(fewer)
