"""Find the name that a mistyped one was meant to be."""

from __future__ import annotations

import bisect
import difflib
import itertools
import unicodedata
from collections.abc import Iterable

_NAMES_SEARCHED = 50_000
_NEIGHBOURS = 25


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` was probably meant to be. Decide on this, never on the words of `suggest`."""
    folded = {each.casefold(): each for each in itertools.islice(known, _NAMES_SEARCHED)}
    wanted = name.casefold()[:200]
    candidates = _neighbours(wanted, list(folded))
    twins = [candidate for candidate in candidates if _look_alike(folded[candidate], name)]
    close = twins or difflib.get_close_matches(wanted, candidates, n=1)
    return folded[close[0]] if close else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A hint that names the closest known name, or lists the names when there are few."""
    names = list(dict.fromkeys(itertools.islice(known, _NAMES_SEARCHED)))
    meant = closest(name, names)
    if meant is None:
        return "choose from " + ", ".join(map(repr, names)) if 0 < len(names) <= 14 else ""
    if _look_alike(meant, name):
        return f"did you mean {meant!r}? They look alike, but are spelt {meant!a} and {name!a}"
    return f"did you mean {meant!r}?"


def _look_alike(known: str, name: str) -> bool:
    return known != name and _as_seen(known) == _as_seen(name[:200])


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
    """A name without the differences that a screen hides: composed accents, special spaces and invisible marks."""
    if name.isascii():
        return name.strip()
    return "".join(char for char in unicodedata.normalize("NFKC", name) if unicodedata.category(char) != "Cf").strip()
