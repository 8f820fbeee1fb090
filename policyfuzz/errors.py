"""Errors and warnings that say where, what and what next."""

from __future__ import annotations

import bisect
import difflib
import itertools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal

_QUOTE_WIDTH = 100
_NAMES_SEARCHED = 50_000
_NEIGHBOURS = 25


def _decoded(text: str) -> str:
    """Under an ASCII locale, Python gives each byte of an accented file name as a surrogate. Read those as UTF-8."""
    return re.sub(
        "[\udc80-\udcff]+", lambda run: run[0].encode(errors="surrogateescape").decode(errors="backslashreplace"), text
    )


def printable(text: str) -> str:
    """Spell out control and direction characters, so that a name cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in _decoded(text)
    )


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


@dataclass(frozen=True)
class Location:
    """A place in a file. Lines and columns count from 1; 0 means not known."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 1
    source_line: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning about the input."""

    message: str
    where: Location | None = None
    hint: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        prefix = f"{self.where}: " if self.where else ""
        label = "warning: " if self.severity == "warning" else ""
        lines = [prefix + label + self.message, *self._quote()]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(map(printable, lines))

    def _quote(self) -> list[str]:
        where = self.where
        if where is None or not where.source_line.strip():
            return []
        start = max(0, where.column - _QUOTE_WIDTH + 20) if len(where.source_line) > _QUOTE_WIDTH else 0
        shown = where.source_line[start : start + _QUOTE_WIDTH].replace("\t", " ")
        offset = where.column - 1 - start
        carets = "^" * max(1, min(where.length, len(shown) - offset))
        return [f"  {where.line} | {shown}", f"  {' ' * len(str(where.line))} | {' ' * offset}{carets}"]

    def to_dict(self) -> dict[str, Any]:
        """JSON data. The file appears without its folder, so the bytes do not depend on the machine."""
        where = self.where
        return {
            "severity": self.severity,
            "message": self.message,
            "hint": self.hint,
            "file": _decoded(PurePath(where.file).name) if where else None,
            "line": where.line or None if where else None,
            "column": where.column or None if where else None,
        }


class PolicyFuzzError(Exception):
    """The root of every error that policyfuzz raises."""


class ProjectError(PolicyFuzzError):
    """The input is not a valid project. `diagnostics` holds every error and warning found."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback through the loader."""
        return str(self).splitlines()


class UsageError(PolicyFuzzError):
    """A function or command was given something it cannot use."""


class LimitError(PolicyFuzzError):
    """A simulator limit on steps, calls, time or output size was reached."""


class NotVerifiedError(PolicyFuzzError, AssertionError):
    """`assert_verified()` met any verdict but VERIFIED."""


class InternalError(PolicyFuzzError):
    """Two parts of policyfuzz disagree. This is a bug in policyfuzz, never a verdict."""


class EvidenceError(PolicyFuzzError):
    """A bundle is damaged, was changed, or claims something false. The message names the field."""
