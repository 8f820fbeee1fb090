"""The text in a picture: how wide it is, where it wraps, and how it is held to that width in any font."""

from __future__ import annotations

import html
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator

import graphviz

from policyfuzz.base.text import printable
from policyfuzz.reports.graphs.layout import character_widths

FONT_SIZE, LINE_HEIGHT = 10, 12  # points
_LONGEST_WORD = 64  # columns; a shorter name is never broken, and makes its box wider
_MOST_LINES = 4
_INDENT = "    "
# Each is about as wide as Helvetica, so that `fitted` has little to stretch or squeeze.
_FONTS = "Helvetica,Arial,'Liberation Sans','DejaVu Sans Condensed',sans-serif"
_TEXT = re.compile(r'<text ([^>]*?)font-family="[^"]*"([^>]*? font-size="([\d.]+)"[^>]*)>([^<]*)</text>')
_WORD = re.compile(r" *[^ ]+(?: [=\u2192] [^ ]{1,12}(?!\S))?")  # a short value stays with its name
_SIDE_OF_A_BRACKET = re.compile(r".+?(?:\((?!\))|$)")
_PART_OF_A_WORD = re.compile(r" *[^ _./:-]*[_./:-]*")


def _is_wide(char: str) -> bool:
    return unicodedata.east_asian_width(char) in "WF"


def columns(text: str) -> int:
    return len(text) + sum(map(_is_wide, text))


def _ems(char: str) -> float:
    """The layout knows the widths of ASCII. Any other letter gets that of its base letter, or an estimate."""
    if unicodedata.category(char) in ("Mn", "Me", "Cf"):
        return 0
    base = " " if char == "\u00a0" else unicodedata.normalize("NFD", char)[0]
    if base in character_widths():
        return character_widths()[base]
    return 1 if _is_wide(char) else {"\u2022": 0.4, "\u2192": 0.9}.get(char, 0.72 if char.isupper() else 0.6)


def text_width(text: str) -> float:
    """In points."""
    return FONT_SIZE * sum(map(_ems, text))


def _pieces(line: str, width: int) -> Iterator[str]:
    """What must stay on one line, each with the spaces before it. A call may break after its opening bracket."""
    for word in _WORD.findall(line):
        for name in [word] if columns(word) <= width else _SIDE_OF_A_BRACKET.findall(word):
            if columns(name) <= _LONGEST_WORD:
                yield name
                continue
            for part in _PART_OF_A_WORD.findall(name):
                yield from [part] if columns(part) <= width else part


def wrapped(lines: Iterable[str], width: int, left: bool = False) -> list[str]:
    """Each line as up to four, of about `width` columns."""
    result: list[str] = []
    for line in lines:
        rows = [""]
        for piece in _pieces(printable(line[: _MOST_LINES * 2 * _LONGEST_WORD]), width):
            # A bullet or a number is not left on a line by itself.
            if columns(rows[-1] + piece) > width and len(rows[-1].strip()) > 3:
                rows.append(_INDENT * left + piece.lstrip())
            else:
                rows[-1] += piece
        if len(rows) > _MOST_LINES:
            rows[_MOST_LINES - 1 :] = [rows[_MOST_LINES - 1] + " ..."]
        result += filter(None, rows)
    return result


def _padded(text: str, left: bool, margin: int) -> str:
    """The layout gives each byte outside ASCII the room of a space. More spaces make up the difference."""
    space = _ems(" ")
    short = sum(_ems(char) / space - len(char.encode()) for char in text if not char.isascii())
    side = " " * (math.ceil(max(0, short) / 2) + margin)
    return text + side * 2 if left else side + text + side


def label(lines: Iterable[str], *, left: bool = False, width: int = 38, margin: int = 0) -> str:
    """Lines as a label in which no character has a meaning for Graphviz. `margin` is in spaces."""
    padded = [_padded(row, left, margin) for row in wrapped(lines, width, left)]
    escaped = [row.replace("\\", "\\\\").replace("&", "&amp;").replace('"', "&quot;") for row in padded]
    return str(graphviz.nohtml("".join(row + ("\\l" if left else "\\n") for row in escaped)))


def fitted(svg: str) -> str:
    """Tell the viewer how wide each line is, since its font may be wider than the one that the boxes were made for."""

    def fit(found: re.Match[str]) -> str:
        before, after, size, content = found.groups()
        text = html.unescape(content).replace("\u00a0", " ")
        text = text.rstrip() if 'text-anchor="start"' in before else text.strip()
        if not (length := text_width(text) * float(size) / FONT_SIZE):
            return ""
        held = f'textLength="{length:.1f}" lengthAdjust="spacingAndGlyphs"'
        return f"<text {before}{after.lstrip()} {held}>{html.escape(text, quote=False)}</text>"

    return _TEXT.sub(fit, svg).replace("<svg ", f'<svg font-family="{_FONTS}" ', 1)
