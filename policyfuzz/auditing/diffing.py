"""The diff of a settings file: one that `patch` applies, unless that would show what may be a credential."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator

from policyfuzz.formats.claude_code.files import File
from policyfuzz.formats.claude_code.masking import Mask
from policyfuzz.formats.tools.credentials import REDACTED

_TEXT = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?')  # with the colon, a key
_SHOWN_KEYS = ("permissions", "sandbox", "$schema", "model")


def file_diff(name: str, file: File | None, new: str, mask: Mask) -> tuple[str, bool]:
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


def _is_as_on_disk(file: File | None) -> bool:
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
