"""Measure a large text without building its data, so that one past the caps is refused quickly.

Each measure is at most what the reader would find, so nothing that loads is refused. The reader enforces the caps
exactly; it just takes seconds and hundreds of megabytes to get that far.
"""

from __future__ import annotations

import contextlib
import re
from typing import Any, NamedTuple

import yaml

from policyfuzz.base import caps

LARGE_TEXT = 400_000  # characters; below this the reader is quick enough
_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_ONLY_BRACKETS = bytes.maketrans(b"{}", b"[]"), bytes(set(range(256)) - set(b"[]{}"))


class Size(NamedTuple):
    """How large a text is at least. `offset` is where measuring stopped, if that is known."""

    values: int = 0
    is_too_deep: bool = False
    offset: int | None = None


def json_size(text: str) -> Size:
    bare = _JSON_STRING.sub("0", text).encode(errors="replace").translate(None, b" \t\n")
    filled = sum(bare.count(pair[:1]) - bare.count(pair) for pair in (b"[]", b"{}"))
    brackets = bare.translate(*_ONLY_BRACKETS)
    for _ in range(caps.NESTING + 1):
        brackets = brackets.replace(b"[]", b"")  # peels off the innermost level
    # Every value but the outermost follows a comma, a colon or an opening bracket.
    return Size(1 + bare.count(b",") + bare.count(b":") + filled, is_too_deep=b"[]" in brackets)


def yaml_size(text: str) -> Size:
    if not yaml.__with_libyaml__:
        return Size()
    with contextlib.suppress(yaml.YAMLError, UnicodeError):  # the reader words those
        return _size_from_events(text)
    return Size()


def _size_from_events(text: str) -> Size:
    with contextlib.suppress(yaml.YAMLError):
        if (values := _fewest_values(text)) > caps.VALUES:
            return Size(values)
    values = 0
    anchored: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    event: Any
    for event in iter(yaml.CSafeLoader(text).get_event, None):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            values += 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(opened) > caps.NESTING:
                return Size(values, is_too_deep=True, offset=event.start_mark.index)
            opened.append((event.anchor, values))
            values += 1
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            anchor, before = opened.pop()
            anchored[anchor] = values - before
        elif kind is yaml.AliasEvent:
            values += anchored.get(event.anchor, 1)
        if values > caps.VALUES:
            return Size(values, offset=event.start_mark.index)
    return Size(values)


def _fewest_values(text: str) -> int:
    """A lower bound on the values in a text. libyaml counts them without calling Python, five times as fast."""
    events, tokens = yaml.CSafeLoader(text).raw_parse(), yaml.CSafeLoader(text).raw_scan()
    # The tokens that are no event are mostly one mark for each value: a key's, a colon, a dash or a comma.
    other_marks = sum(map(text.count, ("&", "!", "%", "..."))) + (text.count(",") if "{" in text else 0)
    values_in_events = (events - 4 - 3 * text.count("---")) // 2  # a collection gives two, and any other value one
    return max(tokens - events - other_marks, values_in_events)
