"""A report as GitHub's Markdown, cut to fit in a pull request comment.

A user's text can only be text here: never markup, a link, a mention or an emoji.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from policyfuzz.base.ci_commands import inert_text
from policyfuzz.base.text import count, printable
from policyfuzz.reports import model
from policyfuzz.reports.model import Badge, Block, Content, Phrase, Report, plain

MAX_BYTES = 60_000  # a comment on GitHub holds 65,536 characters; the rest is for whoever posts it
# The most rows in a list and characters in a text, tried in turn until the report fits.
_SIZES = ((400, 4000), (60, 1000), (24, 500), (12, 300), (6, 200), (2, 80))
_MOST_BACKGROUND_ROWS = 40
_FEWEST_FACTS = 6  # an item that is shown at all keeps its main facts
_SHORTENED = "*This report was shortened to fit in a comment. The JSON result leaves nothing out.*"
_SIGNS = {"bad": "\u274c ", "doubt": "\u26a0\ufe0f ", "accepted": "\u2757 ", "good": "\u2705 ", "plain": ""}

# GitHub finds mentions and links after it has undone backslash escapes, but never inside code.
_ACTIVE = re.compile(r"[\\`*\[\]<>&~$@#|]|(?<![^\W_])_|_(?![^\W_])|://|www\.|:[\w+-]+:|\bgh-\d", re.IGNORECASE)
_COMPARISON = re.compile(r"[<>]=?|->")
_OPENS_A_BLOCK = re.compile(r"[-+=]+|\d+[.)]")


def document(report: Report) -> str:
    """Whatever is left out for size is counted."""
    blocks = [*filter(None, [report.verdict]), model.Paragraph(report.about), *report.small_print, *report.blocks]
    for rows, width in _SIZES:
        writer = _MarkdownWriter(rows, width)
        parts = [f"## {writer.phrase(report.title)}", *writer.blocks(blocks, 3)]
        page = "\n\n".join(parts + [_SHORTENED] * writer.shortened) + "\n"
        if len(page.encode()) <= MAX_BYTES:
            break
    return page


@dataclass
class _MarkdownWriter:
    """Keeps to `rows` in a list and `width` characters in a text. `shortened` says whether anything was left out."""

    rows: int
    width: int
    shortened: bool = False

    def blocks(self, blocks: Iterable[Block], level: int) -> list[str]:
        """`level` is that of the next heading."""
        return [part for block in blocks for part in self.block(block, level) if part]

    def block(self, block: Block, level: int) -> Iterator[str]:
        match block:
            case model.Banner():
                yield f"**{self.phrase(Badge(block.word, block.tone))}**: {self.phrase(block.headline)}"
                yield self.facts(block.notices, "notice", self.rows)
            case model.Paragraph():
                yield self.content(block.text)
            case model.Facts():
                yield self.facts(block.rows, "fact", max(self.rows, _FEWEST_FACTS))
            case model.Bullets():
                items = enumerate(map(self.content, block.items[: self.rows]), 1)
                yield "\n".join(f"{number}. {item}" if block.numbered else f"- {item}" for number, item in items)
                yield self.left_out(len(block.items), "item")
            case model.Table():
                yield from self.table(block)
            case model.Diff() | model.Snippet():
                shown = [_inert(self.clip(line)) for line in block.lines[: self.rows]]
                fence = _fence("\n".join(shown), 3)
                language = "diff" if isinstance(block, model.Diff) else "yaml"
                yield "\n".join([fence + language, *shown, fence]) if shown else ""
                yield self.left_out(len(block.lines), "line")
            case model.Picture():
                yield self.phrase(block.graph.description)
            case model.HeatMap():
                yield self.content(list(block.legend))
            case model.Fold():
                yield f"<details{' open' * block.is_open}><summary>{self.summary(block.summary)}</summary>"
                yield from (*self.blocks(block.blocks, level), "</details>")
            case model.Card():
                yield from (self.phrase(block.title), *self.blocks(block.blocks, level))
            case model.Group() | model.Chapter():
                if block.title:
                    yield f"{'#' * level} {self.phrase(block.title)}"
                noun = block.noun if isinstance(block, model.Group) else ""
                yield from self.blocks(block.blocks[: self.rows] if noun else block.blocks, level + bool(block.title))
                yield self.left_out(len(block.blocks), noun) if noun else ""
            case _:
                assert_never(block)

    def facts(self, facts: Sequence[tuple[str, Content]], noun: str, most: int) -> str:
        """The labels of those that are left out are still named, since one of them may be a caveat."""
        lines = [
            f"- **{self.phrase(label)}**: {self.content(said)}" if label else f"- {self.content(said)}"
            for label, said in facts[:most]
        ]
        if rest := dict.fromkeys(label for label, _ in facts[most:]):
            lines.append(f"- {self.left_out(len(facts), noun, most)} {_prose(', '.join(rest))}")
        return "\n".join(lines)

    def table(self, table: model.Table) -> Iterator[str]:
        if not table.rows:
            return
        most = min(self.rows, _MOST_BACKGROUND_ROWS) if table.is_background else self.rows
        gap = self.left_out(len(table.rows), "step" if table.is_sequence else "row", most)
        has_hole = bool(gap) and table.is_sequence
        kept = [*table.rows[: most // 2], *table.rows[-(most // 2) :]] if has_hole else table.rows[:most]
        table = replace(table, rows=kept).without_empty_columns()
        rows = [list(map(self.content, row)) for row in table.rows]
        if has_hole:
            rows.insert(most // 2, ["\u2026", gap, *[""] * (len(table.headers) - 2)])
        lines = [list(map(self.phrase, table.headers)), ["---"] * len(table.headers), *rows]
        # A bar would end its cell even inside code.
        yield "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
        yield "" if has_hole else gap

    def content(self, content: Content) -> str:
        if not isinstance(content, list):
            return self.phrase(content)
        lines = [*map(self.phrase, content[: self.rows]), self.left_out(len(content), "line")]
        return "<br>".join(filter(None, lines))

    def phrase(self, phrase: Phrase) -> str:
        if isinstance(phrase, tuple):
            return "".join(map(self.phrase, phrase))
        text = self.clip(plain(phrase))
        if isinstance(phrase, model.Verbatim | model.Unbroken):
            return _code(text)
        if not (words := _prose(text)):
            return " " * bool(text)
        if isinstance(phrase, Badge):
            return _SIGNS[phrase.tone] + words
        words = f"**{words}**" if isinstance(phrase, model.Strong) else words
        return " " * text.startswith(" ") + words + " " * text.endswith(" ")

    def summary(self, phrase: Phrase) -> str:
        """A fold's summary stands in HTML, where Markdown's code spans mean nothing."""
        first = phrase[0] if isinstance(phrase, tuple) else phrase
        words = [(html.escape(word, quote=False), word) for word in _inert(self.clip(plain(phrase))).split()]
        title = " ".join(f"<code>{escaped}</code>" if _ACTIVE.search(word) else escaped for escaped, word in words)
        return _SIGNS[first.tone] + title if isinstance(first, Badge) else title

    def clip(self, text: str) -> str:
        text = printable(text)
        if len(text) <= self.width:
            return text
        self.shortened = True
        return text[: self.width] + "\u2026"

    def left_out(self, total: int, noun: str, most: int = 0) -> str:
        if (rest := total - (most or self.rows)) <= 0:
            return ""
        self.shortened = True
        return f"*{count(rest, f'more {noun}')} not shown.*"


def _inert(text: str) -> str:
    """Markdown has no escapes inside code, so a CI command is spelt out as in plain text."""
    return inert_text(printable(text))


def _fence(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def _code(text: str) -> str:
    text = _inert(text)
    fence, pad = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}" if text else ""


def _prose(text: str) -> str:
    """Each word that Markdown would act on is set as code."""

    def shown(position: int, word: str) -> str:
        if _COMPARISON.fullmatch(word):
            return html.escape(word)
        return _code(word) if _ACTIVE.search(word) or (position == 0 and _OPENS_A_BLOCK.fullmatch(word)) else word

    return " ".join(shown(position, word) for position, word in enumerate(_inert(text).split()))
