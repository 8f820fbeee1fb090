"""Markdown blocks cut to a size, so that a report of any project fits in a comment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from policyfuzz.base.text import count, printable
from policyfuzz.reports import markdown_syntax as md
from policyfuzz.reports import wording
from policyfuzz.reports.inventory import Cell, Code

_SIGNS = {"bad": "\u274c", "doubt": "\u26a0\ufe0f", "accepted": "\u2757", "good": "\u2705"}
_MOST_BACKGROUND_ROWS = 40


def status(words: str, tone: str | None = None) -> str:
    return f"{_SIGNS[tone or wording.tone(words)]} {words}"


def badness(words: str) -> int:
    """A key that sorts the worst status first."""
    return list(_SIGNS).index(wording.tone(words))


@dataclass
class Room:
    """At most `rows` in a list and `width` characters in a text. `shortened` says whether anything was left out."""

    rows: int
    width: int
    shortened: bool = False

    def clip(self, value: str) -> str:
        value = printable(value)
        if len(value) <= self.width:
            return value
        self.shortened = True
        return value[: self.width] + "\u2026"

    def text(self, value: str) -> str:
        return md.text(self.clip(value))

    def code(self, value: str) -> str:
        return md.code(self.clip(value))

    def left_out(self, total: int, noun: str) -> str:
        if total <= self.rows:
            return ""
        self.shortened = True
        return f"*{count(total - self.rows, f'more {noun}')} not shown.*"

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        return f"{md.table(headers, rows[: self.rows])}\n\n{self.left_out(len(rows), 'row')}".rstrip()

    def notices(self, notices: Sequence[wording.Notice]) -> str:
        lines = [f"- **{self.text(label)}**: {self.text(said)}" for label, said in notices[: self.rows]]
        if rest := dict.fromkeys(notice.label for notice in notices[self.rows :]):
            lines.append(f"- {self.left_out(len(notices), 'notice')} {md.text(', '.join(rest))}")
        return "\n".join(lines)

    def diff(self, diff: str) -> str:
        lines = diff.split("\n")
        shown = md.fenced("\n".join(map(self.clip, lines[: self.rows])), "diff")
        return f"{shown}\n\n{self.left_out(len(lines), 'line')}".rstrip()

    def filled_table(self, headers: Sequence[str], rows: Sequence[Sequence[Cell]], *, background: bool = False) -> str:
        """Of text that is not Markdown yet, without the columns that are empty in every row.

        A `background` table is cut sooner, or hundreds of tools and goals would take the room that the findings need.
        """
        room = replace(self, rows=min(self.rows, _MOST_BACKGROUND_ROWS)) if background else self
        cells = [[room.cell(cell) for cell in row] for row in rows]
        table = room.table(*md.without_empty_columns(headers, cells)) if rows else ""
        self.shortened |= room.shortened
        return table

    def cell(self, cell: Cell) -> str:
        if isinstance(cell, list):  # ranges and effects, which are full of brackets
            return "<br>".join(filter(None, [*map(self.code, cell[: self.rows]), self.left_out(len(cell), "line")]))
        return self.code(cell) if isinstance(cell, Code) else self.text(cell)

    def lines(self, texts: Sequence[str]) -> str:
        """For one cell of a table."""
        return "<br>".join(filter(None, [*map(self.text, texts[: self.rows]), self.left_out(len(texts), "line")]))
