"""A report as plain text, for a terminal, a log or a `repr`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from policyfuzz.base.ci_commands import inert_text
from policyfuzz.base.text import printable
from policyfuzz.reports import model
from policyfuzz.reports.model import Block, Content, Report, plain

WIDTH = 118
_WIDEST_COLUMN = 40


def document(report: Report) -> str:
    return written([*report.blocks, *filter(None, [report.verdict])]) + "\n"


def written(blocks: Iterable[Block]) -> str:
    return inert_text("\n".join(map(printable, _spaced(blocks, ""))))


def _spaced(blocks: Iterable[Block], indent: str) -> Iterator[str]:
    """With an empty line between one block and the next."""
    for position, rows in enumerate(filter(None, (list(lines(block, indent)) for block in blocks))):
        yield from ["", *rows] if position else rows


def lines(block: Block, indent: str = "") -> Iterator[str]:
    """One block, not yet escaped."""
    deeper = indent + "  "
    match block:
        case model.Banner():
            first, *rest = block.opening or [f"{block.word}: {block.headline}"]
            rest += [f"{label}: {text}" if label else text for label, text in block.notices]
            yield from (indent + first, *(deeper + row for row in rest))
        case model.Paragraph():
            for row in _rows(block.text):
                yield from wrapped(row, indent) if block.wrap else [indent + row]
        case model.Facts():
            for label, content in block.rows:
                yield from _fact(label, content, block.column, indent)
        case model.Bullets():
            yield from _bullets(block, indent)
        case model.Table():
            yield from (indent + row for row in _columns(block.rows))
        case model.Diff():
            yield from (row and indent + row for row in block.lines)
        case model.Snippet():
            yield from (deeper + row for row in block.lines)
        case model.Picture():
            yield indent + block.graph.description
        case model.HeatMap():
            yield from (indent + plain(row) for row in block.legend)
        case model.Fold() | model.Card():
            yield indent + plain(block.summary if isinstance(block, model.Fold) else block.title)
            yield from (row for inner in block.blocks for row in lines(inner, deeper))
        case model.Group():
            if block.title:
                yield indent + block.title
            inside = deeper if block.title or block.indented else indent
            yield from (row for inner in block.blocks for row in lines(inner, inside))
        case model.Chapter():
            yield from _spaced([model.Paragraph(f"== {block.title} =="), *block.blocks], indent)
        case _:
            assert_never(block)


def _rows(content: Content) -> list[str]:
    return list(map(plain, content)) if isinstance(content, list) else [plain(content)]


def wrapped(text: str, first: str, hanging: int = 0) -> list[str]:
    """Lines after the first start under the text, or `hanging` further in. A no-break space keeps words together."""
    later = " " * (len(first) + hanging)
    rows = textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False, break_long_words=False
    )
    return [row.replace("\u00a0", " ") for row in rows]


def _fact(label: str, content: Content, column: int, indent: str) -> Iterator[str]:
    for position, row in enumerate(_rows(content)):
        if column:
            start = indent + ("" if position else label).ljust(column)
            yield from wrapped(row, start, 2 if isinstance(content, list) else 0)
        else:
            yield f"{indent}{label}: {row}"


def _bullets(block: model.Bullets, indent: str) -> Iterator[str]:
    for number, item in enumerate(block.items, 1):
        first, *rest = _rows(item)
        start = f"{indent}{number}. " if block.numbered else f"{indent}- "
        yield from [start + first] if block.numbered else wrapped(first, start)
        yield from (" " * (len(start) + 2) + row for row in rest)


def _columns(rows: Sequence[Sequence[Content]]) -> Iterator[str]:
    """A terminal gets no headers, so a builder gives it only tables that explain themselves."""
    cells = [["; ".join(_rows(cell)) for cell in row] for row in rows]
    widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells)
