"""A report as HTML: a whole page that works offline, or a fragment for a notebook.

A fragment uses only what an untrusted notebook keeps, which is tables, details, inline styles and images. So colours
are literal, and chosen to work on light and dark backgrounds. A page adds a style sheet for phones and for paper.
"""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, assert_never

from policyfuzz.base.ci_commands import inert_markup
from policyfuzz.base.text import count, printable
from policyfuzz.reports import model
from policyfuzz.reports.model import Badge, Block, Content, Phrase, Report, plain

if TYPE_CHECKING:
    import jinja2

# A strong colour, a tint, and a sign that says the same without colour.
TONES = {
    "bad": ("#cf2f35", "rgba(229,72,77,0.11)", "\u2717"),
    "good": ("#1f7f46", "rgba(47,158,91,0.12)", "\u2713"),
    "doubt": ("#946200", "rgba(214,153,10,0.14)", "?"),
    "accepted": ("#7a4bc2", "rgba(142,96,214,0.13)", "!"),
    "plain": ("#66707d", "rgba(128,138,152,0.11)", ""),
}
RULE = "1px solid rgba(128,138,152,0.35)"
MONO = "font-family:Menlo,Consolas,monospace;font-size:12px"
_CELL = (
    "text-align:left;vertical-align:top;padding:4px 14px 4px 6px;max-width:none;overflow-wrap:break-word;"
    f"white-space:normal;border:0;border-bottom:{RULE}"
)
_ONLY = {"desktop": "pf-overview", "phone": "pf-narrow", "paper": "pf-printed"}
_PRINTED = {"always": "", "never": "pf-unprinted", "if opened": "pf-on-request"}
_LONG_WORD = 16
_MOST_CHAPTERS_WITHOUT_CONTENTS = 4
_TEMPLATES = Path(__file__).parent.parent / "templates"


def document(report: Report) -> str:
    writer, blocks = HtmlWriter(on_page=True), list(report.blocks)
    chapters = [block for block in blocks if isinstance(block, model.Chapter)]
    is_long = len(chapters) > _MOST_CHAPTERS_WITHOUT_CONTENTS or any(each.new_sheet for each in chapters)
    script = (_TEMPLATES / "search.js").read_text(encoding="utf-8") if report.is_searchable else ""
    page = _template("page.html").render(
        w=writer,
        report=report,
        blocks=blocks,
        contents=chapters if is_long else [],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return inert_markup(page.lstrip() + "\n")


def fragment(*blocks: Block) -> str:
    """One piece of a notebook's output."""
    return framed(HtmlWriter().blocks(blocks))


def framed(markup: str) -> str:
    """The classes keep MathJax from reading a name with dollar signs as a formula."""
    style = "font-size:13px;line-height:1.5;text-align:left;max-width:1100px"
    return f'<div class="pf-root tex2jax_ignore mathjax_ignore" style="{style}">{markup}</div>\n'


def escaped(text: str) -> str:
    return escape("\n".join(map(printable, text.split("\n"))))


@functools.cache
def environment(package: str) -> jinja2.Environment:
    """The templates of a package. They escape every value, so the writer's own markup must be marked `safe`."""
    import jinja2  # slow to load, and a terminal never needs it

    def as_text(value: object) -> object:
        is_text = isinstance(value, str) and not hasattr(value, "__html__")
        return "\n".join(map(printable, str(value).split("\n"))) if is_text else value

    made = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=as_text,
    )
    made.globals |= {"TONES": TONES, "RULE": RULE, "count": count}
    return made


def _template(name: str) -> jinja2.Template:
    return environment("policyfuzz.reports").get_template(name)


@dataclass(frozen=True)
class HtmlWriter:
    """Each method returns markup. On a page, the style sheet has the look of whatever occurs thousands of times."""

    on_page: bool = False

    def blocks(self, blocks: Iterable[Block]) -> str:
        return "\n".join(filter(None, map(self.block, blocks)))

    def block(self, block: Block) -> str:
        match block:
            case model.Banner():
                return self.banner(block)
            case model.Paragraph():
                text = self.content(block.text)
                is_prose = self.on_page and not isinstance(block.text, list)
                return f"<p>{text}</p>" if is_prose else f'<div style="margin:2px 0">{text}</div>'
            case model.Facts():
                return "\n".join(f'<div style="margin:2px 0">{self.fact(*row)}</div>' for row in block.rows)
            case model.Bullets():
                tag, items = "ol" if block.numbered else "ul", map(self.content, block.items)
                box = f"padding:6px 10px 6px 30px;border-radius:4px;background-color:{TONES['plain'][1]}"
                style = f"margin:4px 0;overflow-wrap:anywhere;{box if block.numbered else 'padding-left:20px'}"
                return f'<{tag} style="{style}">' + "".join(f"<li>{item}</li>" for item in items) + f"</{tag}>"
            case model.Table():
                return self.table(block.without_empty_columns()) if block.rows else ""
            case model.Diff():
                return _diff(block.lines) if block.lines else ""
            case model.Snippet():
                return _snippet(block.lines)
            case model.Picture():
                return self.picture(block)
            case model.HeatMap():
                fullest = max((n for row in block.rows for cell in row.cells for n in cell.values()), default=1)
                return _template("heat_map.html").render(w=self, map=block, fullest=fullest)
            case model.Fold():
                return self.fold(block)
            case model.Card():
                return self.card(block)
            case model.Group():
                inside = self.heading(block.title) + self.blocks(block.blocks)
                classes = " ".join([*(_ONLY[device] for device in block.only), *["pf-item"] * block.is_item])
                return f'<div class="{classes}">{inside}</div>' if classes else inside
            case model.Chapter():
                if not self.on_page:
                    return self.heading(block.title) + self.blocks(block.blocks)
                start = f'<section id="{self.anchor(block)}" class="{"pf-new-sheet" * block.new_sheet}">'
                return f"{start}<h2>{escaped(block.title)}</h2>\n{self.blocks(block.blocks)}\n</section>"
            case _:
                assert_never(block)

    def anchor(self, chapter: model.Chapter) -> str:
        return escaped("part-" + "-".join(chapter.title.lower().split()))

    def heading(self, title: str) -> str:
        if self.on_page:
            return title and f"<h3>{escaped(title)}</h3>\n"
        return title and f'<div style="font-weight:600;font-size:14px;margin:14px 0 4px 0">{escaped(title)}</div>\n'

    def fact(self, label: str, content: Content) -> str:
        return (label and f"<b>{escaped(label)}</b> \u00b7 ") + self.content(content)

    def banner(self, banner: model.Banner) -> str:
        colour, tint, sign = TONES[banner.tone]
        box = f"border-left:5px solid {colour};background-color:{tint};"
        box += "padding:9px 14px;border-radius:4px;margin:0 0 8px 0"
        word = f'<span style="font-size:17px;font-weight:700;margin-right:10px">{sign} {escaped(banner.word)}</span>'
        notices = (
            f'<div class="pf-notice" style="margin-top:4px">{self.fact(*each)}</div>\n' for each in banner.notices
        )
        inside = f"<div>{word} {escaped(banner.headline)}</div>\n{''.join(notices)}"
        return f'<div class="pf-verdict pf-{banner.tone}" style="{box}">{inside}</div>'

    def card(self, card: model.Card) -> str:
        """The title and the first block stay on one sheet of paper."""
        style = f"border-left:3px solid {TONES[card.tone][0]};padding:0 0 0 10px;" if card.tone else ""
        head = f'<div style="font-size:14px">{self.phrase(card.title)}</div>\n{self.blocks(card.blocks[:1])}'
        inside = f'<div class="pf-together">{head}</div>\n{self.blocks(card.blocks[1:])}'
        return f'<div class="pf-witness pf-item" style="{style}margin:12px 0">{inside}</div>'

    def fold(self, fold: model.Fold) -> str:
        summary = self.phrase(fold.summary)
        if self.on_page and fold.printed == "if opened":
            summary += ' <span class="pf-printed pf-if-closed">Open this on screen to print it.</span>'
        classes = ("pf-witness pf-item " * fold.is_item + _PRINTED[fold.printed]).strip()
        return (
            f'<details class="{classes}" style="margin:6px 0"{" open" * fold.is_open}>'
            f'<summary style="cursor:pointer">{summary}</summary>\n'
            f'<div class="pf-folded" style="margin:6px 0 10px 16px">{self.blocks(fold.blocks)}</div></details>'
        )

    def table(self, table: model.Table) -> str:
        headers = list(map(escaped, table.headers))
        rows = "\n".join(self.row(row, table.tones.get(position)) for position, row in enumerate(table.rows))
        if self.on_page:
            # On a phone each row becomes a card, and the style sheet labels its cells from these properties. Only
            # letters, digits, spaces and arrows go in, so that no header can end the string.
            words = ("".join(char for char in each if char.isalnum() or char in " #\u2192") for each in table.headers)
            labels = "".join(f"--h{number}:'{each}';" for number, each in enumerate(words, 1))
            head = "".join(f"<th>{each}</th>" for each in headers)
            made = f'<table style="{labels}">\n<thead><tr>{head}</tr></thead>\n<tbody>{rows}</tbody></table>'
        else:
            look = f"{_CELL};font-weight:600;opacity:0.72;font-size:12px;white-space:nowrap"
            head = "".join(f'<th style="{look}">{each}</th>' for each in headers)
            style = "border-collapse:collapse;table-layout:auto;margin:2px 0 8px 0;font-size:13px;color:inherit"
            made = (
                f'<div style="overflow-x:auto"><table style="{style}">\n'
                f'<thead style="border:0"><tr>{head}</tr></thead>\n<tbody>{rows}</tbody></table></div>'
            )
        return f'<div class="pf-steps">{made}</div>' if table.is_sequence else made

    def row(self, cells: Sequence[Content], tone: model.Tone | None) -> str:
        tint = f'style="background-color:{TONES[tone][1] if tone else "transparent"}"'
        if not self.on_page:
            inside = "".join(f'<td style="{_CELL}">{self.content(cell)}</td>' for cell in cells)
            return f'<tr class="pf-row" {tint}>{inside}</tr>'
        starts = ('<td class="pf-long">' if _has_a_long_word(cell) else "<td>" for cell in cells)
        inside = "".join(f"{start}{self.content(cell)}</td>" for start, cell in zip(starts, cells, strict=True))
        return f'<tr class="pf-{tone}" {tint}>{inside}</tr>' if tone else f"<tr>{inside}</tr>"

    def picture(self, picture: model.Picture) -> str:
        graph = picture.graph
        if failure := graph._failure:
            note = model.Muted(f"A picture is left out: {failure}. In words: {graph.description}")
            return f'<div class="pf-no-graph" style="margin:8px 0">{self.phrase(note)}</div>'
        style = f"max-width:100%;min-width:{graph._least_width}px;height:auto;margin:0;background-color:transparent"
        image = f'<img class="pf-graph" style="{style}" alt="{escaped(graph.description)}" src="{graph._data_uri}">'
        return f'<div class="pf-wide" style="margin:8px 0;overflow-x:auto">{image}</div>'

    def content(self, content: Content) -> str:
        if not isinstance(content, list):
            return self.phrase(content)
        look = 'class="pf-line"' if self.on_page else 'style="padding-left:12px;text-indent:-12px"'
        return "".join(f"<div {look}>{self.phrase(line)}</div>" for line in content if line)

    def phrase(self, phrase: Phrase) -> str:
        match phrase:
            case tuple():
                return "".join(map(self.phrase, phrase))
            case Badge():
                return _badge(phrase)
            case model.Abridged():
                return escaped(phrase.short) + self.fold(model.Fold("In full", [model.Paragraph(phrase.whole)]))
            case model.Verbatim():
                return (
                    f"<code>{escaped(phrase)}</code>"
                    if self.on_page
                    else f'<span style="{MONO}">{escaped(phrase)}</span>'
                )
            case model.Strong():
                return f"<b>{escaped(phrase)}</b>"
            case model.Muted():
                return f'<span style="opacity:0.72">{escaped(phrase)}</span>'
            case model.Unbroken() if len(phrase) <= 40:
                return f'<span class="pf-name" style="white-space:nowrap">{escaped(phrase)}</span>'
        return escaped(phrase)


def _badge(badge: Badge) -> str:
    colour, _, sign = TONES[badge.tone]
    style = (
        f"background-color:{colour};color:#ffffff;border-radius:4px;padding:1px 7px;font-size:11px;font-weight:600;"
        f"white-space:{'nowrap' if len(badge.word) <= 30 else 'normal'}"
    )
    return f'<span class="pf-badge pf-{badge.tone}" style="{style}">{badge.sign or sign} {escaped(badge.word)}</span>'


def _diff(lines: Sequence[str]) -> str:
    tints = {"+": TONES["good"][1], "-": TONES["bad"][1]}
    style = "white-space:pre-wrap;overflow-wrap:break-word;padding:1px 8px 1px 52px;text-indent:-44px;background-color:"
    rows = "\n".join(
        f'<div style="{style}{tints.get(line[:1], "transparent")}">{escaped(line)}</div>' for line in lines
    )
    return f'<div class="pf-diff" style="{MONO};border:{RULE};border-radius:4px;margin:6px 0">\n{rows}</div>'


def _snippet(lines: Sequence[str]) -> str:
    style = f"{MONO};white-space:pre-wrap;overflow-wrap:anywhere;border:{RULE};border-radius:4px;padding:4px 8px"
    text = escaped("\n".join(lines))
    return f'<div class="pf-snippet" style="{style};margin:4px 0 8px 0">{text}</div>'


def _has_a_long_word(cell: Content) -> bool:
    """Such a cell may break inside a word, or its table could be wider than the page."""
    lines = cell if isinstance(cell, list) else [cell]
    return any(len(word) > _LONG_WORD for line in lines for word in printable(plain(line)).split())
