"""Find, among thousands of patterns, the few that could match a text.

Every pattern has literal pieces that a matching text must contain. The index files a pattern under the short run of
characters from those pieces that the fewest other patterns share, so it works wherever the wildcards stand.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item")
_RUN = 6


class TextIndex(Generic[Item]):
    """`entries` pairs each item with the pieces of text that it needs. An item that needs none is always offered."""

    def __init__(self, entries: Iterable[tuple[Item, Iterable[str]]]) -> None:
        listed = [(item, {run for piece in pieces for run in _runs(piece)}) for item, pieces in entries]
        uses = Counter(run for _, runs in listed for run in runs)
        self._items = [item for item, _ in listed]
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, (_, runs) in enumerate(listed):
            self._positions[min(runs, key=lambda run: (uses[run], -len(run)), default="")].append(position)
        self._lengths = set(map(len, self._positions))

    def candidates(self, *texts: str) -> list[Item]:
        """Every item that could match one of the texts, in the order given, and perhaps some that do not."""
        runs = {text[at : at + size] for text in texts for size in self._lengths for at in range(len(text) - size + 1)}
        found = [position for run in self._positions.keys() & runs for position in self._positions[run]]
        return [self._items[position] for position in sorted(found)]


def _runs(piece: str) -> list[str]:
    return [piece[at : at + _RUN] for at in range(max(len(piece) - _RUN, 0) + 1)] if piece else []
