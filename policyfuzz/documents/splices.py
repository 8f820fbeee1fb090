"""The smallest edits to a YAML or JSON text that turn its data into other data.

An edit knows nothing of aliases elsewhere in the text, so its result must be loaded and compared, as `Patch` does.
"""

from __future__ import annotations

import bisect
import functools
import json
import operator
import re
from collections.abc import Sequence
from typing import Any

from policyfuzz.documents.reader import parse_text
from policyfuzz.documents.source import KeyPath, Span
from policyfuzz.documents.writer import inline, pair

# How to write a new entry in block style, by the path of its collection and its key or `identity`.
BlockForms = dict[tuple[KeyPath, str], Sequence[str]]

_ANCHOR = re.compile(r"&([\w-]+)(?:\s|#.*)*")
_COMMENT = re.compile(r"#.*")


def fingerprint(value: Any) -> str:
    """Equal for equal data; unlike ==, it tells true from 1."""
    return json.dumps(value, sort_keys=True)


def identity(item: Any) -> str:
    """What makes a list's item the same item after a change."""
    return fingerprint(item.get("id", item) if isinstance(item, dict) else item)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


class Splicer:
    """Positions are those of the text as the reader sees it, where every line ends in one character."""

    def __init__(self, name: str, text: str, block_forms: BlockForms) -> None:
        document = parse_text(text, name)
        document.source.locate(())  # makes it find the positions in JSON
        self.data, self._text, self._stored = document.data, document.source.text, text
        self._spans = document.source.spans or {}
        self._block_forms, self._is_json = block_forms, _is_json(self._text)
        self._splices: list[tuple[int, int, str]] = []
        # Aliases of anchors that the edits would remove. While there are any, writing them out is the only edit made.
        self.orphans: dict[Span, str] = {}
        self._children: dict[KeyPath, list[KeyPath]] = {}  # as written: with `<<`, and without what that brings
        for path, is_key in self._spans:
            if path and not is_key:
                self._children.setdefault(path[:-1], []).append(path)

    @property
    def text(self) -> str:
        """The text with every edit. Each line that was there keeps its own ending."""
        stored, first_ending = self._stored, re.search(r"\r\n?|\n", self._stored)
        newline = first_ending[0] if first_ending else "\n"
        two_wide = [found.start() - count for count, found in enumerate(re.finditer("\r\n", stored))]
        splices = [(*span, value) for span, value in self.orphans.items()] or self._splices
        parts, position = [], 0
        for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
            parts += [stored[position : start + bisect.bisect_left(two_wide, start)], new.replace("\n", newline)]
            position = end + bisect.bisect_left(two_wide, end)
        return "".join([*parts, stored[position:]])

    def remark(self, path: KeyPath, comment: Sequence[str]) -> None:
        if self._is_block(path):
            self._insert_lines(path, comment, first=True)

    def change(self, path: KeyPath, held: Any, wanted: Any) -> None:
        if fingerprint(held) == fingerprint(wanted):
            return
        if self._text.startswith("*", self._spans[path, False][0]):
            self._change_alias(path, held, wanted)
        elif isinstance(held, dict) and isinstance(wanted, dict):
            self._change_mapping(path, held, wanted)
        elif isinstance(held, list) and isinstance(wanted, list):
            self._change_list(path, held, wanted)
        else:
            self._replace(path, wanted)

    def _change_alias(self, path: KeyPath, held: Any, wanted: Any) -> None:
        start, end = self._spans[path, False]
        if isinstance(held, dict) and isinstance(wanted, dict) and held.keys() <= wanted.keys():
            own = inline(_differing(held, wanted))[1:-1]
            self._splices.append((start, end, f"{{<<: {self._text[start:end]}, {own}}}"))
        else:
            self._splices.append((start, end, inline(wanted)))

    def _change_mapping(self, path: KeyPath, held: dict[str, Any], wanted: dict[str, Any]) -> None:
        written = {child[-1] for child in self._children.get(path, ())}
        unwanted = held.keys() - wanted.keys()
        if unwanted & written:
            if not self._drop_keys(path, unwanted & written, written):
                self._replace(path, wanted)
            return
        if unwanted:  # a merge brings them, and YAML has no way to take a merged key out
            self._replace((*path, "<<"), {key: held[key] for key in held if key in wanted and key not in written})
        differing = _differing(held, wanted)
        for key in differing:
            if key in written:
                self.change((*path, key), held[key], wanted[key])
        self._insert(path, {key: value for key, value in differing.items() if key not in written}, first=True)

    def _drop_keys(self, path: KeyPath, keys: set[Any], written: set[Any]) -> bool:
        """Delete their lines from a block mapping that keeps others. Any other change waits for the next round."""
        if not self._is_block(path) or keys == written or any(((*path, key), True) not in self._spans for key in keys):
            return False
        splices = []
        for key in keys:
            start = self._spans[(*path, key), True][0]
            line_start, end = start - self._column(start), self._line_end(self._end((*path, key)) - 1)
            if not line_start or self._text[line_start:start].strip() or "&" in self._text[start:end]:
                return False
            splices.append((line_start - 1, end, ""))
        self._splices += splices
        return True

    def _change_list(self, path: KeyPath, held: list[Any], wanted: list[Any]) -> None:
        old, new = list(map(identity, held)), list(map(identity, wanted))
        offset = next((at for at in range(len(new) + 1) if new[at : at + len(old)] == old), None)
        if offset is None:
            if not self._drop_items(path, [index for index, item in enumerate(old) if item not in new], len(old)):
                self._replace(path, wanted)
            return
        self._insert(path, wanted[:offset], first=True)
        for index, item in enumerate(held):
            self.change((*path, index), item, wanted[offset + index])
        self._insert(path, wanted[offset + len(held) :], first=False)

    def _drop_items(self, path: KeyPath, indexes: list[int], length: int) -> bool:
        """Delete their lines from a block list, if that is all it takes. Any other change waits for the next round."""
        if not self._is_block(path) or not 0 < len(indexes) < length:
            return False
        splices = []
        for index in indexes:
            start = self._spans[(*path, index), False][0]
            line_start, end = start - self._column(start), self._line_end(self._end((*path, index)) - 1)
            if self._text[line_start:start].strip() != "-" or "&" in self._text[start:end]:
                return False
            splices.append((line_start - 1, end, ""))
        self._splices += splices
        return True

    def _insert(self, path: KeyPath, entries: dict[str, Any] | list[Any], *, first: bool) -> None:
        if not entries:
            return
        if self._is_block(path):
            self._insert_lines(path, self._lines(path, entries), first=first)
            return
        written, children = self._inline(entries)[1:-1], self._children.get(path)
        if children and not first:
            position, written = self._end(children[-1]), f", {written}"
        else:
            position, written = self._start(path) + 1, f"{written}, " if children else written
        self._splices.append((position, position, written))

    def _insert_lines(self, path: KeyPath, lines: Sequence[str], *, first: bool) -> None:
        start = self._start(path)
        line_start = start - self._column(start)
        if first and path and not self._text[line_start:start].strip():
            position = line_start - 1
            # Comments above the first entry are about that entry, so go above them.
            while self._text[position - self._column(position) : position].lstrip()[:1] in ("", "#"):
                position -= self._column(position) + 1
        elif first and path and self._text.startswith("-", start):  # `: - a`, where no line can go above
            self._splices.append((start, start, "".join(f"{line}\n{' ' * self._column(start)}" for line in lines)))
            return
        else:
            position = self._line_end(self._end(path) - 1)
        self._add_lines(position, self._column(start), lines)

    def _add_lines(self, position: int, indent: int, lines: Sequence[str]) -> None:
        self._splices.append((position, position, "".join(f"\n{' ' * indent}{line}" for line in lines)))

    def _lines(self, path: KeyPath, entries: dict[str, Any] | list[Any]) -> list[str]:
        lines: list[str] = []
        for entry in entries:
            if isinstance(entries, list):
                lines += self._block_forms.get((path, identity(entry)), [f"- {inline(entry)}"])
            elif not path and entries[entry] and isinstance(entries[entry], dict | list):  # a new section
                lines += [f"{entry}:", *(f"  {line}" for line in self._lines((entry,), entries[entry]))]
            else:
                lines += self._block_forms.get((path, entry), [pair(entry, entries[entry])])
        return lines

    def _replace(self, path: KeyPath, value: Any) -> None:
        """Write a value in place of another, whose anchor and comments stay."""
        span_start, end = self._spans[path, False][0], self._end(path)
        start = min(self._start(path), end)
        if start == end:
            self._fill(path, value)
            return
        if self._text[end - 1] == "\n":  # a block of text takes its last line ending along
            end -= 1
        self._find_orphans(path, end)
        new = self._inline(value)
        comments = self._comments(path, start, end)
        if comments or self._is_block(path):
            # Indented further, because a block list may stand right under its key and no other value may.
            indent = " " * (max(self._column(start), self._column(span_start)) + 2)
            new = "  " + "".join(f"{comment}\n{indent}" for comment in comments) + new
        self._splices.append((start, end, new))

    def _find_orphans(self, path: KeyPath, end: int) -> None:
        for child in self._children.get(path, ()):
            self._find_orphans(child, end)
            anchor = _ANCHOR.match(self._text, self._spans[child, False][0])
            if not anchor or "<<" in child:
                continue
            value = functools.reduce(operator.getitem, child, self.data)
            for start, stop in sorted(span for span in self._spans.values() if span[0] >= end):
                again = _ANCHOR.match(self._text, start)
                if again and again[1] == anchor[1]:  # later aliases mean this one
                    break
                if self._text[start:stop] == f"*{anchor[1]}":
                    self.orphans[start, stop] = inline(value)

    def _fill(self, path: KeyPath, value: Any) -> None:
        """Give a value to a key that has none."""
        start, end = self._spans[path, False]
        key_end, in_block = self._spans.get((path, True), (start, start))[1], self._is_block(path[:-1])
        indent = self._column(self._start(path[:-1]))
        if ":" not in _COMMENT.sub("", self._text[key_end:start]):  # `{key}` or `? key`
            if in_block:
                self._add_lines(self._line_end(key_end), indent, [f": {inline(value)}"])
            else:
                self._splices.append((key_end, key_end, f": {inline(value)}"))
        elif in_block and value and isinstance(value, dict | list):
            self._add_lines(self._line_end(end), indent + 2, self._lines(path, value))
        else:
            self._splices.append((end, end, f" {inline(value)}"))

    def _comments(self, path: KeyPath, start: int, end: int) -> list[str]:
        """The comments between the keys and scalars of a value. A # inside one of those is text."""
        comments = []
        for text_start, text_end in [*self._texts(path), (end, end)]:
            comments += _COMMENT.findall(self._text[start:text_start])
            start = text_end
        return comments

    def _texts(self, path: KeyPath) -> list[tuple[int, int]]:
        if path not in self._children:
            return [self._spans[path, False]]
        spans = []
        for child in self._children[path]:
            if (child, True) in self._spans:
                spans.append(self._spans[child, True])
            spans += self._texts(child)
        return spans

    def _inline(self, value: Any) -> str:
        return json.dumps(value) if self._is_json else inline(value)

    def _is_block(self, path: KeyPath) -> bool:
        return path in self._children and self._text[self._start(path)] not in "[{"

    def _start(self, path: KeyPath) -> int:
        """Where a value starts, after its anchor."""
        start = self._spans[path, False][0]
        anchor = _ANCHOR.match(self._text, start)
        return anchor.end() if anchor else start

    def _end(self, path: KeyPath) -> int:
        """Where a value ends. The span of a block runs on over the comments that follow it."""
        if self._is_block(path):
            return self._end(self._children[path][-1])
        return self._spans[path, False][1]

    def _column(self, position: int) -> int:
        return position - self._text.rfind("\n", 0, position) - 1

    def _line_end(self, position: int) -> int:
        end = self._text.find("\n", position)
        return len(self._text) if end < 0 else end


def _differing(held: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in wanted.items() if key not in held or fingerprint(held[key]) != fingerprint(value)
    }
