"""Where a value stands in a file, and the list of problems found there."""

from __future__ import annotations

import bisect
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from policyfuzz.base import caps
from policyfuzz.base.codes import Code
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents import syntax_errors

KeyPath = tuple[str | int, ...]
Span = tuple[int, int]
Spans = dict[tuple[KeyPath, bool], Span]  # (path, whether its key is meant) -> offsets in the text

SPAN_DEPTH = 10  # no project entry is deeper, and a path for each deeper value would take gigabytes
COMMA_HINT = "inside YAML's { }, put quotes around a value that holds a comma"
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\],:]|[^\s{}\[\],:"]+')


@dataclass(eq=False)
class Source:
    """The text of one file. JSON is scanned for positions only when one is asked for."""

    name: str
    text: str = ""
    spans: Spans | None = None
    aliases: Mapping[KeyPath, KeyPath] = field(default_factory=dict)  # for files converted from another format
    original: object = None  # their data before the conversion
    run_on_keys: dict[KeyPath, list[str]] = field(default_factory=dict)  # by mapping; see `slips.runs_on`

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def _lines(self) -> list[str]:
        """Shared by all locations: minified JSON is one huge line, and may get thousands of warnings."""
        return self.text.split("\n")

    def location_at(self, start: int, length: int = 1) -> Location:
        line = bisect.bisect_right(self._line_starts, start)
        first = self._line_starts[line - 1]
        return Location(self.name, line, start - first + 1, length, self._lines[line - 1])

    def location_once(self, start: int) -> Location:
        """Find one location without building the index of lines, which is slow for millions of them."""
        return Location(self.name, self.text.count("\n", 0, start) + 1, start - self.text.rfind("\n", 0, start))

    def locate(self, path: KeyPath, *, key: bool = False, name: str = "") -> Location:
        """The position of `path`, or of its nearest parent; of `name` inside it, where that is written there."""
        if self.spans is None:
            self.spans = json_spans(self.text)[0]
        for length in range(len(path), 0, -1):
            if path[:length] in self.aliases:
                path = self.aliases[path[:length]] + path[length:]
                break
        while (path, False) not in self.spans:
            if not path:
                return Location(self.name)
            path = path[:-1]
        start, end = self.spans.get((path, key), self.spans[path, False])
        found = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self.text[start:end]) if name else None
        if found:
            return self.location_at(start + found.start(), len(name))
        return self.location_at(start, end - start)

    def colon_hint(self, path: KeyPath, message: str) -> str:
        """A hint if the error at `path` comes from a missing colon. YAML often reads on, and takes it all for text."""
        for depth, step in enumerate(path):
            for key in self.run_on_keys.get(path[:depth], ()):
                if step in (key, key.split()[0]):
                    return syntax_errors.colon_hint(key.split()[0])
        for key in self.run_on_keys.get(path, ()):
            if repr(key) in message or repr(key.split()[0]) in message or message.endswith("must not be empty"):
                return syntax_errors.colon_hint(key.split()[0])
        span = self.spans.get((path, False)) if self.spans and "a mapping" in message else None
        word = span and syntax_errors.key_without_colon(self.text, *span)
        return syntax_errors.colon_hint(word) if word else ""


def json_spans(text: str) -> tuple[Spans, list[tuple[str, Span]]]:
    """The span of every key and value in valid JSON, and each key that repeats an earlier one."""
    spans: Spans = {}
    repeated = []
    path: list[str | int] = []
    starts: list[int] = []
    expects_key = False
    for token in _JSON_TOKEN.finditer(text):
        word = token.group()
        if word in ("{", "["):
            starts.append(token.start())
            path.append("" if word == "{" else 0)
            expects_key = word == "{"
        elif word in ("}", "]"):
            path.pop()
            start = starts.pop()
            if len(path) <= SPAN_DEPTH:
                spans[tuple(path), False] = (start, token.end())
            expects_key = False
        elif word == ",":
            if isinstance(path[-1], int):
                path[-1] += 1
            else:
                expects_key = True
        elif expects_key:
            path[-1] = key = json.loads(word)
            if (tuple(path), True) in spans:
                repeated.append((key, token.span()))
            spans[tuple(path), True] = token.span()
            expects_key = False
        elif word != ":" and len(path) <= SPAN_DEPTH:
            spans[tuple(path), False] = token.span()
    return spans, repeated


@dataclass(frozen=True)
class Place:
    """A path into a source."""

    source: Source
    path: KeyPath = ()

    def at(self, *steps: str | int) -> Place:
        return Place(self.source, self.path + steps)

    def location(self, *, key: bool = False, name: str = "") -> Location:
        found = self.source.locate(self.path, key=key, name=name)
        if found.line or not self.path:
            return found
        return Location(f"{found.file} {'.'.join(map(str, self.path))}")


@dataclass(frozen=True)
class Section:
    """One top-level key of a project, such as `permissions`: its plain data, and the place that errors point to."""

    data: Any
    place: Place = field(compare=False)


class Problems:
    """Collects errors and warnings, so that one run reports them all."""

    def __init__(self) -> None:
        self.found: dict[Diagnostic, None] = {}
        self.errors = 0

    def add(self, diagnostic: Diagnostic) -> None:
        self.found[diagnostic] = None
        self.errors += diagnostic.severity == "error"
        if self.errors >= caps.REPORTED_ERRORS:
            raise ProjectError(*self.found, Diagnostic(f"stopped after {self.errors} errors"))

    def error(self, place: Place, message: str, hint: str = "", *, name: str = "", key: bool = False) -> None:
        if hint != COMMA_HINT:
            hint = place.source.colon_hint(place.path, message) or hint
        self.add(Diagnostic(message, place.location(key=key, name=name), hint))

    def warn(
        self, place: Place, message: str, hint: str = "", *, name: str = "", reason: Code | None = Code.LIKELY_MISTAKE
    ) -> None:
        """A warning withholds the pass. Give `reason=None` only where a pass beside it cannot mislead."""
        self.add(Diagnostic(message, place.location(name=name), hint, "warning", reason))

    def unknown(
        self,
        place: Place,
        owner: str,
        what: str,
        name: str,
        known: Iterable[str],
        severity: Literal["error", "warning"] = "error",
    ) -> None:
        hint, message = "", f"{owner} names unknown {what} {name!r}"
        if severity == "error" or len(self.found) < caps.REPORTED_ERRORS:  # warnings have no cap, and hints are slow
            hint = (
                place.source.colon_hint(place.path, message) or syntax_errors.quote_hint(name) or suggest(name, known)
            )
            hint = hint or f"no such {what} is declared"
        self.add(Diagnostic(message, place.location(name=name), hint, severity))

    def raise_errors(self) -> None:
        if self.errors:
            raise ProjectError(*self.in_order())

    def in_order(self) -> tuple[Diagnostic, ...]:
        return tuple(sorted(self.found, key=lambda d: (d.where.file, d.where.line) if d.where else ("", 0)))
