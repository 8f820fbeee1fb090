"""Make a failing sequence shorter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def shrink(items: Sequence[T], attempt: Callable[[tuple[T, ...]], Sequence[T] | None]) -> None:
    """Drop runs of items, then single ones, until none can go.

    `attempt` gives None if the items no longer fail. Otherwise it keeps the result, and gives the items that it needed.
    """
    span = max(1, len(items) // 2)
    while True:
        position, before = 0, len(items)
        while position < len(items):
            fewer = attempt((*items[:position], *items[position + span :]))
            if fewer is None:
                position += span
            else:
                items = fewer
        if span == 1 and len(items) == before:  # one removal can free an earlier item, so only a quiet pass ends it
            return
        span = max(1, span // 2)
