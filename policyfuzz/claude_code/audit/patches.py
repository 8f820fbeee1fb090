"""Add to a JSON text in place, so that the rest keeps its bytes: its layout, escapes and spelling of numbers."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from policyfuzz.claude_code.settings.credentials import Mask
from policyfuzz.claude_code.settings.files import SettingsFile
from policyfuzz.formats.tools.credentials import REDACTED

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """Offsets in the text. A member of a list has no key, and starts at its value."""

    key: str
    start: int
    value: int
    end: int


def merged(text: str, additions: dict[str, Any]) -> str:
    """`text` must be valid JSON. Objects are merged, lists are extended, and other values are replaced."""
    editor = _Editor(text)
    for start, end, new in sorted(editor.edits(_past_gap(text, 0), additions), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _past_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.newline = "\r\n" if "\r\n" in text else "\n"
        indent = re.search(r'^[ \t]+(?=")', text, re.MULTILINE)
        self.indent = indent[0] if indent else "  "

    def edits(self, at: int, new: Any) -> Iterator[tuple[int, int, str]]:
        """What to put between which offsets, for the value that starts `at`."""
        old, end = _DECODER.raw_decode(self.text, at)
        if not (old and isinstance(old, dict | list)):
            yield at, end, self._written(new, at, is_spread=not old and ("\n" in self.text.strip() or at == 0))
        elif isinstance(old, list):
            last = list(self._members(at))[-1]
            gap = self._gap_before(last)
            yield last.end, last.end, "".join(f",{gap}{self._written(each, at)}" for each in new if each not in old)
        else:
            members = list(self._members(at))
            for member in (each for each in members if each.key in new):
                yield from self.edits(member.value, new[member.key])
            # New keys go first, so that no line of the user's gains a comma and enters the diff.
            first = next((each for each in members if each.key != "$schema"), members[0])
            gap = self._gap_before(first)
            added = (
                f'"{key}": {self._written(value, first.start, is_spread=gap != " ")},{gap}'
                for key, value in new.items()
                if key not in old
            )
            yield first.start, first.start, "".join(added)

    def _members(self, at: int) -> Iterator[_Member]:
        has_keys, end = self.text[at] == "{", at + 1
        while self.text[start := _past_gap(self.text, end)] not in "]}":
            key, after_key = _DECODER.raw_decode(self.text, start) if has_keys else ("", start)
            value = _past_gap(self.text, after_key)
            end = _DECODER.raw_decode(self.text, value)[1]
            yield _Member(key, start, value, end)

    def _line_before(self, at: int) -> str:
        return self.text[self.text.rfind("\n", 0, at) + 1 : at]

    def _gap_before(self, member: _Member) -> str:
        before = self._line_before(member.start)
        return " " if before.strip() else self.newline + before

    def _written(self, value: Any, at: int, *, is_spread: bool = False) -> str:
        before = self._line_before(at)
        margin = before.removesuffix(before.lstrip())
        text = json.dumps(value, indent=self.indent if is_spread else None, ensure_ascii=False)
        return text.replace("\n", self.newline + margin)


# The diff of a settings file: one that `patch` applies, unless that would show what may be a credential.

_TEXT = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?')  # with the colon, a key
_SHOWN_KEYS = ("permissions", "sandbox", "$schema", "model")


def file_diff(name: str, file: SettingsFile | None, new: str, mask: Mask) -> tuple[str, bool]:
    """The diff, and whether it applies. The lines around a change are left out if they have something to hide."""
    data = (json.loads(file.text) if file else None) or {}
    # A command or a variable can hold a credential that nothing gives away, so no other setting's text is shown.
    private = {*_texts([value for key, value in data.items() if key not in _SHOWN_KEYS])}
    private -= {*_texts([data.get(key) for key in _SHOWN_KEYS])}

    def hidden(found: re.Match[str]) -> str:
        text = json.loads(found[1])
        shown = REDACTED if text in private and not found[2] else mask(text)
        return found[0] if shown == text else json.dumps(shown) + (found[2] or "")

    sides = _lines(file.text if file else ""), _lines(new)
    for context in (3, 1, 0):
        lines = list(difflib.unified_diff(*sides, f"a/{name}" if file else "/dev/null", f"b/{name}", n=context))
        exact = "".join(each if each.endswith("\n") else f"{each}\n\\ No newline at end of file\n" for each in lines)
        if (shown := _TEXT.sub(hidden, exact)) == exact:
            return exact, not exact or _is_as_on_disk(file)
    return shown, False


def _is_as_on_disk(file: SettingsFile | None) -> bool:
    """Not so with a byte-order mark, or in UTF-16."""
    return file is None or (file.path.is_file() and file.path.read_bytes() == file.text.encode())


def _lines(text: str) -> list[str]:
    """`splitlines` would also split at characters that a JSON text may hold."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    for each in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _texts(each)
