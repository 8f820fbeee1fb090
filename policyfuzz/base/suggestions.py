"""Find the name that a mistyped one was meant to be."""

from __future__ import annotations

import bisect
import difflib
import itertools
import unicodedata
from collections.abc import Iterable

_NAMES_SEARCHED = 50_000
_NEIGHBOURS = 25


def suggest(name: str, known: Iterable[str]) -> str:
    """A hint that names the closest known name, or lists the names when there are few."""
    names = list(dict.fromkeys(itertools.islice(known, _NAMES_SEARCHED)))
    folded = {known_name.casefold(): known_name for known_name in names}
    wanted = name.casefold()[:200]
    candidates = _neighbours(wanted, list(folded))
    for candidate in candidates:
        if folded[candidate] != name and _as_seen(folded[candidate]) == _as_seen(name[:200]):
            twin = folded[candidate]
            return f"did you mean {twin!r}? They look alike, but are spelt {twin!a} and {name!a}"
    close = difflib.get_close_matches(wanted, candidates, n=1)
    if close:
        return f"did you mean {folded[close[0]]!r}?"
    if 0 < len(names) <= 14:
        return "choose from " + ", ".join(map(repr, names))
    return ""


def _neighbours(name: str, names: list[str]) -> list[str]:
    """difflib is slow on thousands of names. A typo leaves the start or the end intact, so sorting finds the match."""
    if len(names) <= 4 * _NEIGHBOURS:
        return names
    near: list[str] = []
    for step in (1, -1):
        ordered = sorted(each[::step] for each in names)
        middle = bisect.bisect(ordered, name[::step])
        near += (each[::step] for each in ordered[max(0, middle - _NEIGHBOURS) : middle + _NEIGHBOURS])
    return near


def _as_seen(name: str) -> str:
    """Without the differences that a screen hides: how accents are composed, special spaces, invisible marks."""
    if name.isascii():
        return name.strip()
    return "".join(char for char in unicodedata.normalize("NFKC", name) if unicodedata.category(char) != "Cf").strip()
