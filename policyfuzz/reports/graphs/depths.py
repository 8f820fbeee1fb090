"""A bar chart of new states at each depth."""

from __future__ import annotations

import math

from policyfuzz.checking.result import Result
from policyfuzz.reports import searches
from policyfuzz.reports.graphs.canvas import LINE, Graph, canvas
from policyfuzz.reports.graphs.labels import label

_MOST_BARS, _HEIGHT = 20, 1.1
_UNKNOWN = "unknown"


def draw(result: Result) -> Graph:
    stats = result.stats
    counts: list[int | None] = stats["states_per_depth"]
    stride = max(1, math.ceil(len(counts) / _MOST_BARS))
    groups = {str(depth): counts[depth : depth + stride] for depth in range(0, len(counts), stride)}
    bars = {depth: None if None in group else sum(filter(None, group)) for depth, group in groups.items()}
    if stats["states_at_unknown_depth"]:
        bars[_UNKNOWN] = stats["states_at_unknown_depth"]
    top = max(filter(None, bars.values()), default=1)
    logarithmic = top > 1000
    caption = (
        "New states at each depth"
        + (f", {stride} depths to a bar" if stride > 1 else "")
        + (" (log scale)" if logarithmic else "")
    )
    title = [caption, searches.in_a_line(result)] if bars else ["No states were listed"]
    graph = canvas(layout="neato", label=label(title, width=80), labelloc="t")
    text = {"shape": "plain", "style": "", "fontcolor": LINE, "fontsize": "9"}
    for position, (depth, count) in enumerate(bars.items()):
        share = (math.log(1 + count) / math.log(1 + top) if logarithmic else count / top) if count else 0
        x, height = position * 0.5, max(0.02, share * _HEIGHT)
        bar = {"fixedsize": "true", "width": "0.38", "height": f"{height:.3f}", "style": "filled"}
        graph.node(f"b{depth}", "", pos=f"{x},{height / 2:.3f}!", fillcolor="#6b93d6", color="#6b93d6", **bar)
        graph.node(f"c{depth}", "?" if count is None else searches.brief(count), pos=f"{x},{height + 0.1:.3f}!", **text)
        graph.node(f"d{depth}", depth, pos=f"{x},-0.12!", **text)
    if bars:
        graph.node("axis", "calls from the start", pos=f"{(len(bars) - 1) / 4},-0.32!", **text)
    told = ", ".join("not counted" if count is None else searches.brief(count) for count in bars.values())
    remarks = [", a partial count"] * stats["partial"] + [", the last at depths not known"] * (_UNKNOWN in bars)
    return Graph(graph.source, f"{caption}{''.join(remarks)}: {told or 'none were listed'}", "neato")
