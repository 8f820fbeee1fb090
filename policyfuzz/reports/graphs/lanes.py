"""Boxes in order down the page, each in the lane of its actor or its conversation.

Graphviz has no lanes, so every place is worked out here, in points from the top left, and pinned.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import graphviz

from policyfuzz.reports.graphs.canvas import LINE, box_size, canvas
from policyfuzz.reports.graphs.labels import label

_PADDING, _BETWEEN_LANES, _ARROW = 8, 6, 20
_LANE = {"class": "lane", "fillcolor": LINE + "22", "color": "transparent", "style": "filled,rounded"}
_HEADING = {"class": "actor", "fillcolor": "#e6edfb", "color": "#e6edfb"}
_TURN = {"class": "turn", "shape": "point", "style": "invis"}


class LaneBox(NamedTuple):
    """`lanes` names them by their headings. A box that stands for calls in several lies across them all."""

    lanes: Sequence[str]
    lines: Sequence[str]
    look: Mapping[str, str]


class _Area(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def pinned(self) -> dict[str, str]:
        (x, y), width, height = self.centre, self.right - self.left, self.bottom - self.top
        return {"pos": f"{x / 72:.4f},{-y / 72:.4f}!", "width": f"{width / 72:.4f}", "height": f"{height / 72:.4f}"}


def _lanes(boxes: Sequence[LaneBox], names: Sequence[str], columns: int) -> dict[str, _Area]:
    """The area of each lane's heading, which is as wide as the boxes below it."""
    height = max(box_size([name], columns)[1] for name in names)
    lanes, left = {}, 0.0
    for name in names:
        texts = [[name], *(box.lines for box in boxes if box.lanes[0] == name)]
        width = max(box_size(lines, columns)[0] for lines in texts)
        lanes[name] = _Area(left, 0, left + width, height)
        left += width + 2 * _PADDING + _BETWEEN_LANES
    return lanes


def _areas(boxes: Sequence[LaneBox], lanes: Mapping[str, _Area], columns: int) -> Iterator[_Area]:
    above = list(lanes.values())
    for number, box in enumerate(boxes):
        left, right = min(lanes[name].left for name in box.lanes), max(lanes[name].right for name in box.lanes)
        height, last = box_size(box.lines, columns)[1], above[-1]
        top = max(area.bottom for area in above if area.left < right and left < area.right)
        top += _ARROW if number else _PADDING
        if number:
            # An arrow to another lane leaves from the middle of a box, which must lie below all earlier ones.
            top = max(top, last.centre[1] + _ARROW, last.bottom + _PADDING - height / 2)
        above.append(_Area(left, top, right, top + height))
        yield above[-1]


def _arrow(graph: graphviz.Digraph, number: int, start: _Area, end: _Area) -> None:
    tail = f"s{number}"
    if start.right < end.left or end.right < start.left:  # across to the other lane, then down
        x, y = end.centre[0], start.centre[1]
        graph.node(f"turn{number}", "", **_TURN, **_Area(x, y, x, y).pinned())
        graph.edge(tail, f"turn{number}", arrowhead="none", headclip="false")
        graph.edge(f"turn{number}", f"s{number + 1}", tailclip="false")
    else:
        graph.edge(tail, f"s{number + 1}")


def draw(boxes: Sequence[LaneBox]) -> str:
    """DOT for the neato layout. The lanes stand in the order in which they are first used."""
    names = list(dict.fromkeys(name for box in boxes for name in box.lanes))
    columns = {2: 52, 3: 42}.get(len(names), 32)
    lanes = _lanes(boxes, names, columns)
    areas = list(_areas(boxes, lanes, columns))
    graph = canvas(layout="neato")
    for number, (name, heading) in enumerate(lanes.items()):
        lane = _Area(heading.left - _PADDING, -_PADDING, heading.right + _PADDING, areas[-1].bottom + _PADDING)
        graph.node(f"lane{number}", "", **_LANE, **lane.pinned())
        graph.node(f"actor{number}", label([name], width=columns), **_HEADING, **heading.pinned())
    for number, (box, area) in enumerate(zip(boxes, areas, strict=True)):
        graph.node(f"s{number}", label(box.lines, left=True, width=columns), **box.look, **area.pinned())
    for number, (start, end) in enumerate(itertools.pairwise(areas)):
        _arrow(graph, number, start, end)
    return str(graph.source)
