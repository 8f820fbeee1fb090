"""Pieces of GitHub's Markdown in which a name can only be text: never markup, a link, a mention or an emoji."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence

from policyfuzz.base.ci_commands import inert_text
from policyfuzz.base.text import printable

# GitHub finds mentions and links after it has undone backslash escapes, but never inside code.
_ACTIVE = re.compile(r"[\\`*\[\]<>&~$@#|]|(?<![^\W_])_|_(?![^\W_])|://|www\.|:[\w+-]+:|\bgh-\d", re.IGNORECASE)
_COMPARISON = re.compile(r"[<>]=?|->")
_OPENS_A_BLOCK = re.compile(r"[-+=]+|\d+[.)]")


def _shown(value: str) -> str:
    """Markdown has no escapes inside code, so a CI command is spelt out as in plain text."""
    return inert_text(printable(value))


def _fence(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def code(value: str) -> str:
    value = _shown(value)
    fence, pad = _fence(value, 1), " " if "`" in value else ""
    return f"{fence}{pad}{value}{pad}{fence}" if value else ""


def text(value: str) -> str:
    """Prose, with each word that Markdown would act on set as code."""

    def inert(position: int, word: str) -> str:
        if _COMPARISON.fullmatch(word):
            return html.escape(word)
        return code(word) if _ACTIVE.search(word) or (position == 0 and _OPENS_A_BLOCK.fullmatch(word)) else word

    return " ".join(inert(position, word) for position, word in enumerate(_shown(value).split()))


def fenced(content: str, language: str) -> str:
    fence = _fence(content, 3)
    return "\n".join([fence + language, *map(_shown, content.split("\n")), fence])


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already. A bar would end its cell even inside code."""
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def without_empty_columns(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> tuple[list[str], list[list[str]]]:
    used = [column for column in range(len(headers)) if any(row[column] for row in rows)]
    return [headers[column] for column in used], [[row[column] for column in used] for row in rows]


def fold(summary: str, blocks: Iterable[str], *, opened: bool = False) -> str:
    """`summary` is plain text. It stands in HTML, where Markdown's code spans mean nothing."""
    words = [(html.escape(word, quote=False), _ACTIVE.search(word)) for word in _shown(summary).split()]
    title = " ".join(f"<code>{word}</code>" if active else word for word, active in words)
    tag = "<details open>" if opened else "<details>"
    return "\n\n".join([f"{tag}<summary>{title}</summary>", *filter(None, blocks), "</details>"])
