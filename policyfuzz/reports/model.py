"""What a report is made of, whatever it is about and whichever format it is written in.

People read *blocks*, such as banners, facts and tables. CI systems read *alerts* and *tests*. Every string here is
plain text that has not been escaped.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from policyfuzz.reports.graphs.canvas import Graph
    from policyfuzz.reports.positions import Position


@dataclass(frozen=True)
class Medium:
    """Where a report will be read. A builder goes by this to choose how much to say.

    Attributes:
        folds: The reader can open folded details. A terminal cannot fold, so it gets a screenful.
        draws: Pictures and heat maps can be shown.
        standalone: The reader may not have the project, so the report also says what was checked.
        exhaustive: The user asked for long lists in full, with `--routes`.
    """

    folds: bool = False
    draws: bool = False
    standalone: bool = False
    exhaustive: bool = False


TERMINAL = Medium()
NOTEBOOK = Medium(folds=True, draws=True)
COMMENT = Medium(folds=True, standalone=True)
PAGE = Medium(folds=True, draws=True, standalone=True)

# Text within a line.

Tone = Literal["bad", "doubt", "accepted", "good", "plain"]


class Verbatim(str):
    """A name or an expression, exactly as its author wrote it."""


class Strong(str):
    """Text that stands out."""


class Muted(str):
    """Text of less importance."""


class Unbroken(str):
    """A name that should stay on one line."""


@dataclass(frozen=True)
class Badge:
    """A status. Without a `sign` of its own, it gets that of its tone."""

    word: str
    tone: Tone
    sign: str = ""


@dataclass(frozen=True)
class Abridged:
    """A long text, with a short form for the formats that can fold the whole one away within a line."""

    short: str
    whole: str


Phrase: TypeAlias = "str | Badge | Abridged | tuple[Phrase, ...]"  # the parts of a tuple follow each other directly
Content: TypeAlias = "Phrase | list[Phrase]"  # a list is several lines


def plain(phrase: Phrase) -> str:
    """The words alone."""
    if isinstance(phrase, tuple):
        return "".join(map(plain, phrase))
    return phrase.word if isinstance(phrase, Badge) else phrase.whole if isinstance(phrase, Abridged) else phrase


# Blocks.


class Notice(NamedTuple):
    """Something that must stand beside the verdict, such as a caveat."""

    label: str
    text: str


@dataclass(frozen=True)
class Banner:
    """A verdict in one word and one sentence.

    In plain text, the lines of `opening` replace those two, since people search logs for lines such as "Result: FAIL".
    """

    word: str
    headline: str
    notices: Sequence[Notice] = ()
    tone: Tone = "plain"
    opening: Sequence[str] = ()


@dataclass(frozen=True)
class Paragraph:
    """Plain text keeps it on one line, so that it can be searched, unless it may `wrap`."""

    text: Content
    wrap: bool = False


@dataclass(frozen=True)
class Facts:
    """Texts with labels. In plain text, a `column` lines the texts up that far in, and wraps them."""

    rows: Sequence[tuple[str, Content]]
    column: int = 0


@dataclass(frozen=True)
class Bullets:
    """A list, whose items are `numbered` if their order matters."""

    items: Sequence[Content]
    numbered: bool = False


@dataclass(frozen=True)
class Table:
    """Rows under headers, with the most important rows first.

    Attributes:
        tones: The tone of some rows, by their position.
        is_sequence: The rows are steps, so the last matters as much as the first, and a cut is made in the middle.
        is_background: Where room is short, this table gives way before the others.
    """

    headers: Sequence[str]
    rows: Sequence[Sequence[Content]]
    tones: Mapping[int, Tone] = field(default_factory=dict)
    is_sequence: bool = False
    is_background: bool = False

    def without_empty_columns(self) -> Table:
        used = [column for column in range(len(self.headers)) if any(row[column] for row in self.rows)]
        rows = [[row[column] for column in used] for row in self.rows]
        return replace(self, headers=[self.headers[column] for column in used], rows=rows)


@dataclass(frozen=True)
class Diff:
    """The lines of a unified diff."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Snippet:
    """Lines of YAML to paste into a project, with their spaces kept."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Picture:
    """A graph. Where it cannot be drawn, its description stands in."""

    graph: Graph


class HeatRow(NamedTuple):
    """A row of a heat map, which opens into `details`. Each cell has a count for each kind of thing in it."""

    label: str
    remark: str
    cells: Sequence[Mapping[Badge, int]]
    details: Sequence[Block]


@dataclass(frozen=True)
class HeatMap:
    """Counts of `noun` in a grid, for a medium that draws. Each of the `bands` is a title over so many columns."""

    noun: str
    legend: Sequence[Phrase]
    corner: str
    bands: Sequence[tuple[Phrase, int]]
    columns: Sequence[str]
    rows: Sequence[HeatRow]


@dataclass(frozen=True)
class Fold:
    """Details that the reader can open.

    On paper a closed fold is `printed` always or never, or only if it was opened first. A search of the page keeps or
    hides an *item* as a whole.
    """

    summary: Phrase
    blocks: Sequence[Block]
    is_open: bool = False
    printed: Literal["always", "never", "if opened"] = "always"
    is_item: bool = False


@dataclass(frozen=True)
class Card:
    """One item, such as a finding, under its title."""

    title: Phrase
    blocks: Sequence[Block]
    tone: Tone | None = None


@dataclass(frozen=True)
class Group:
    """Blocks that belong together, perhaps under a minor heading. Plain text indents them if `indented` or titled.

    Attributes:
        noun: Set if each block is one of these, so that a writer may leave out the last ones and count them.
        is_item: A search of the page keeps or hides it as a whole.
        only: Set if a page shows the group only on some devices.
    """

    blocks: Sequence[Block]
    title: str = ""
    indented: bool = False
    noun: str = ""
    is_item: bool = False
    only: Sequence[Literal["desktop", "phone", "paper"]] = ()


@dataclass(frozen=True)
class Chapter:
    """A main part of the report, which its contents list. On paper it may start a `new_sheet`."""

    title: str
    blocks: Sequence[Block]
    new_sheet: bool = False


Block: TypeAlias = (
    Banner | Paragraph | Facts | Bullets | Table | Diff | Snippet | Picture | HeatMap | Fold | Card | Group | Chapter
)

# What CI systems read.


@dataclass(frozen=True)
class AlertKind:
    """What alerts of one kind have in common. Viewers track and dismiss alerts by its `id`."""

    id: str
    title: str
    meaning: str
    advice: str
    name: str = ""
    tags: Sequence[str] = ()
    severity: str = ""
    precision: str = ""


class Pointer(NamedTuple):
    """A place in a file, with a remark about it and perhaps its turn in a sequence."""

    position: Position
    text: str
    order: int | None = None


@dataclass(frozen=True)
class Alert:
    """Something in a file that needs attention.

    Attributes:
        fingerprint: Stays the same from run to run, for as long as the alert is about the same thing.
        accepted: Why it does not fail the run, if it is a known risk.
        path: The steps that lead to it, which `path_title` sums up.
        related: Other places that bear on it, if this kind of alert lists them.
    """

    kind: AlertKind
    level: Literal["error", "warning", "note"]
    message: str
    position: Position
    fingerprint: str
    status: str = ""
    accepted: str = ""
    path: Sequence[Pointer] = ()
    path_title: str = ""
    related: Sequence[Pointer] | None = None


@dataclass(frozen=True)
class AlertLog:
    """The alerts of a run. `checked` has kinds to list even if they gave no alert, and `notes` has other remarks."""

    verdict: str
    exit_code: int
    reasons: Sequence[str]
    alerts: Sequence[Alert]
    notes: Sequence[str]
    checked: Sequence[AlertKind] = ()


class Setback(NamedTuple):
    """Why a test did not pass. What is undecided is an error, because most CI systems show a skip as green."""

    kind: Literal["failure", "error"]
    code: str
    message: str
    lines: Sequence[str]


class SuiteCase(NamedTuple):
    """One test, which passes unless it has a setback."""

    group: str
    name: str
    setback: Setback | None
    output: Sequence[str]


class Suite(NamedTuple):
    """A run as a list of tests."""

    name: str
    cases: Sequence[SuiteCase]
    properties: Mapping[str, str]


@dataclass(frozen=True)
class Report:
    """All that there is to say about one result.

    A format uses only the blocks, the alerts or the tests, so the others must cost nothing: `blocks` may be a
    generator, which is read once, and the other two are functions.

    Attributes:
        verdict: Comes first, except in plain text, where the end is what stays on the screen.
        title, about, small_print: The head of a standalone report. The small print follows the verdict.
        is_searchable: A page gets a search box, and with it a script.
    """

    blocks: Iterable[Block]
    verdict: Banner | None = None
    title: str = ""
    about: str = ""
    small_print: Sequence[Block] = ()
    is_searchable: bool = False
    alerts: Callable[[], AlertLog] | None = None
    tests: Callable[[], Suite] | None = None
