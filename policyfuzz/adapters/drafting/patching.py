"""Change a YAML file in place, so that the user's comments and layout stay."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from policyfuzz.errors import UsageError
from policyfuzz.language.reading import parse_text
from policyfuzz.language.source import KeyPath
from policyfuzz.language.writing import inline, pair


class Patch:
    """Positions are those of the text as it was read; `text` gives it with every change."""

    def __init__(self, name: str, text: str) -> None:
        document = parse_text(text, name)
        self.name, self.data, self._text = name, document.data, document.source.text
        self._crlf = "\r\n" in text
        document.source.locate(())
        self._spans = document.source.spans or {}
        self._changes: list[tuple[int, int, str]] = []

    def _inline(self, value: object) -> str:
        return json.dumps(value) if self.name.lower().endswith(".json") else inline(value)

    def _has_change_at(self, position: int) -> bool:
        return any(change[0] == position for change in self._changes)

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
        self._changes.append((start, end, " " * (start == end) + self._inline(value)))

    def add(self, path: KeyPath, entry: Any, lines: Sequence[str]) -> None:
        """Put an item or a one-key mapping first in a list or mapping. `lines` is its form in block style."""
        held = self._value(path)
        start, _ = self._span(path)
        if self._text.startswith(("[", "{"), start):
            written = self._inline(entry) if isinstance(held, list) else self._inline(entry)[1:-1]
            self._changes.insert(
                0, (start + 1, start + 1, written + ", " * (bool(held) or self._has_change_at(start + 1)))
            )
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
        if self._text.lstrip().startswith("{"):
            raise UsageError(f"{self.name} has no {section!r}; add an empty one, and update again")
        heading = f"\n{section}:"
        first = not any(change[2].startswith(heading) for change in self._changes)
        self._changes.append(
            (len(self._text), len(self._text), heading * first + "".join(f"\n  {line}" for line in lines))
        )

    def set_key(self, action: str, key: str, value: object) -> None:
        path = ("actions", action)
        if ((*path, key), False) in self._spans:
            self.replace((*path, key), value)
        else:
            self.add(path, {key: value}, [pair(key, value)])

    def remark(self, action: str, comment: Sequence[str]) -> None:
        """Put a comment inside an action that is written in block style."""
        if self.data["actions"][action] and not self._text.startswith("{", self._span(("actions", action))[0]):
            self.add(("actions", action), None, comment)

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
