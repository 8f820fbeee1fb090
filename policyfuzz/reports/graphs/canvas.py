"""A picture, and the look that all of them share."""

from __future__ import annotations

import base64
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import graphviz

from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.reports.graphs.labels import FONT_SIZE, LINE_HEIGHT, fitted, label, text_width, wrapped
from policyfuzz.reports.graphs.layout import FONT, LayoutError, run_graphviz
from policyfuzz.reports.outputs import write_output

# Light boxes and mid-grey lines on no background read on both a light and a dark page.
LINE, RED, GREEN, AMBER = "#858e9b", "#e5484d", "#2f9e5b", "#c98a04"
PLAIN = {"fillcolor": "#f4f6f9", "color": LINE}
HARM = {"fillcolor": "#fde8e8", "color": RED, "penwidth": "2.5"}
GOOD = {"fillcolor": "#e4f6ea", "color": GREEN, "penwidth": "2.5"}
DOUBT = {"fillcolor": "#fdf3d8", "color": AMBER, "penwidth": "2.5"}
FOLDED = {"style": "filled,rounded,dashed", "fillcolor": "#dde2ea", "penwidth": "2"}
_BOX_MARGIN = 10, 6  # points at each side, and above and below
_MARGIN = ",".join(f"{points / 72:.3f}" for points in _BOX_MARGIN)
_SMALLEST_TEXT = 10  # pixels
_FONT = {"fontname": FONT, "fontsize": str(FONT_SIZE)}
_EDGE = re.compile(r'class="edge">.*?</g>', re.DOTALL)


@functools.lru_cache(maxsize=128)
def _lay_out(dot: str, engine: str) -> str:
    svg = run_graphviz(dot, engine)
    if "<svg" not in svg or "</svg>" not in svg:
        raise LayoutError("Graphviz could not lay out the graph (it gave no whole picture)")
    svg = fitted(svg[svg.index("<svg") :])
    # Graphviz sets an edge's label right on its line, where underscores vanish.
    return _EDGE.sub(lambda edge: edge[0].replace("<text ", '<text dy="-3" '), svg)


@dataclass(frozen=True, repr=False)
class Graph(Displayed):
    """A picture that shows itself in a notebook. `dot` is its Graphviz source, and `description` says it in words."""

    dot: str
    description: str
    _engine: str = "dot"

    @property
    def svg(self) -> str:
        """The picture as the text of an SVG file."""
        return _lay_out(self.dot, self._engine)

    @property
    def _failure(self) -> str:
        """Why there is no picture, if there is none. A report says so, and goes on."""
        try:
            _lay_out(self.dot, self._engine)
        except LayoutError as error:
            return str(error)
        return ""

    @property
    def _least_width(self) -> int:
        """In CSS pixels. On a narrower page the picture scrolls, since its text would get too small to read."""
        points = int(self.svg.partition('width="')[2].partition("pt")[0])
        return round(points * _SMALLEST_TEXT / FONT_SIZE)

    @property
    def _data_uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()

    def save(self, path: PathLike) -> None:
        """Write SVG or DOT, by the file's ending."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".svg", ".dot", ".gv"):
            raise UsageError(f"a graph is saved as .svg or .dot, not as {suffix or 'a file with no ending'}")
        write_output(path, self.svg if suffix == ".svg" else self.dot)


def canvas(**attributes: str) -> graphviz.Digraph:
    return graphviz.Digraph(
        graph_attr={"bgcolor": "transparent", "pad": "0.08", "fontcolor": LINE, **_FONT, **attributes},
        node_attr={"shape": "box", "style": "filled,rounded", "fontcolor": "#1b222c", "margin": _MARGIN}
        | _FONT
        | PLAIN,
        edge_attr={"color": LINE, "fontcolor": LINE, "arrowsize": "0.7", **_FONT},
    )


def box_size(lines: Sequence[str], columns: int) -> tuple[float, float]:
    """The points that a box needs, across and down, for `label(lines, left=True, width=columns)`."""
    rows = wrapped(lines, columns, left=True)
    return max(map(text_width, rows), default=0) + 2 * _BOX_MARGIN[0] + 4, len(rows) * LINE_HEIGHT + 2 * _BOX_MARGIN[1]


def snake(
    graph: graphviz.Digraph, boxes: Sequence[Mapping[str, str]], arrows: Sequence[Mapping[str, str]], across: int
) -> None:
    """A path in rows that run right, then left. The boxes are named s0, s1, ... and arrow n leaves box n."""
    for first in range(0, len(boxes), across):
        row, backwards = range(first, min(first + across, len(boxes))), first // across % 2
        with graph.subgraph() as rank:
            rank.attr(rank="same")
            for number in row:
                column = across - 1 - (number - first) if backwards else number - first
                rank.node(f"s{number}", group=f"c{column}", **boxes[number])
            for number in row[1:]:
                pair = (f"s{number - 1}", f"s{number}")
                direction = "back" if backwards else "forward"
                rank.edge(*(reversed(pair) if backwards else pair), dir=direction, **arrows[number - 1])
        for number in row if first else ():  # each box sits under the one that mirrors it in the row above
            look = arrows[number - 1] if number == first else {"style": "invis"}
            graph.edge(f"s{2 * first - 1 - number}", f"s{number}", **{**look, "weight": "20"})


def edge_label(lines: Iterable[str]) -> str:
    return label(lines, width=30, margin=2)


def caption(*lines: str) -> dict[str, str]:
    """Graph attributes for a note under the picture."""
    return {"label": " \\n" + label(lines, width=90), "labelloc": "b"} if lines else {}
