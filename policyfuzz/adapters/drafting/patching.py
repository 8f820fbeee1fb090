"""Change a YAML file in place, so that the user's comments and layout stay."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from policyfuzz.errors import UsageError
from policyfuzz.language.reading import parse_text
from policyfuzz.language.source import KeyPath
from policyfuzz.language.writing import inline


class Patch:
    """Positions are those of the text as it was read; `text` gives it with every change."""

    def __init__(self, name: str, text: str) -> None:
        document = parse_text(text, name)
        self.name, self.data, self._text = name, document.data, document.source.text
        self._crlf = "\r\n" in text
        document.source.locate(())
        self._spans = document.source.spans or {}
        self._changes: list[tuple[int, int, str]] = []

    def _value(self, path: KeyPath) -> Any:
        value = self.data
        for step in path:
            value = value[step]
        return value

    def _span(self, path: KeyPath) -> tuple[int, int]:
        span = self._spans.get((path, False))
        if span is None or self._text.startswith(("*", "&"), span[0]):
            where = ".".join(map(str, path))
            raise UsageError(
                f"{self.name}: {where} uses a YAML anchor or alias, so it cannot be changed for you; write it out"
            )
        return span

    def replace(self, path: KeyPath, value: object) -> None:
        start, end = self._span(path)
        self._changes.append((start, end, " " * (start == end) + inline(value)))

    def add(self, path: KeyPath, entry: Any, lines: Sequence[str]) -> None:
        """Put an item or a one-key mapping first in a list or mapping. `lines` is its form in block style."""
        held = self._value(path)
        start, _ = self._span(path)
        if self._text.startswith(("[", "{"), start):
            written = inline(entry) if isinstance(held, list) else inline(entry)[1:-1]
            self._changes.append((start + 1, start + 1, written + ", "))
            return
        key_start, key_end = self._spans[path, True] if path else (0, 0)
        indent = (
            start - self._text.rfind("\n", 0, start) - 1
            if held
            else key_start - self._text.rfind("\n", 0, key_start) + 1
        )
        end_of_line = re.compile(r"\n|\Z").search(self._text, key_end)
        assert end_of_line is not None
        self._changes.append(
            (end_of_line.start(), end_of_line.start(), "".join(f"\n{' ' * indent}{line}" for line in lines))
        )

    def add_to_section(self, section: str, entry: Any, lines: Sequence[str]) -> None:
        if section in self.data:
            self.add((section,), entry, lines)
            return
        heading = f"\n{section}:"
        first = not any(change[2].startswith(heading) for change in self._changes)
        self._changes.append(
            (len(self._text), len(self._text), heading * first + "".join(f"\n  {line}" for line in lines))
        )

    def set_reviewed(self, action: str, reviewed: bool) -> None:
        path = ("actions", action)
        if ((*path, "reviewed"), False) in self._spans:
            self.replace((*path, "reviewed"), reviewed)
        else:
            self.add(path, {"reviewed": reviewed}, [f"reviewed: {inline(reviewed)}"])

    @property
    def is_changed(self) -> bool:
        return bool(self._changes)

    @property
    def text(self) -> str:
        parts, position = [], 0
        for start, end, new in sorted(self._changes, key=lambda change: change[0]):
            parts += [self._text[position:start], new]
            position = end
        text = "".join([*parts, self._text[position:]]).removesuffix("\n") + "\n"
        return text.replace("\n", "\r\n") if self._crlf else text
