"""A witness as numbered calls that snake down the page."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from policyfuzz.checking.witness import Witness
from policyfuzz.reports import wording
from policyfuzz.reports.graphs.drawing import DOUBT, FOLDED, GOOD, HARM, Graph, canvas, label
from policyfuzz.simulator.steps import Step, Total

_MOST_BOXES = 48
_MOST_CHANGES = 4


def _spans(steps: Sequence[Step]) -> list[range]:
    """The steps of each box. The middle of a run of one repeated call shares a box, as does that of a long witness."""
    spans: list[range] = []
    for _, group in itertools.groupby(range(len(steps)), key=lambda index: steps[index].call):
        run = list(group)
        cuts = [run[0], run[1], run[-1], run[-1] + 1] if len(run) > 4 else [*run, run[-1] + 1]
        spans += itertools.starmap(range, itertools.pairwise(cuts))
    half = _MOST_BOXES // 2
    if len(spans) > _MOST_BOXES:
        spans[half : 1 - half] = [range(spans[half].start, spans[-half].stop)]
    return spans


def _total(total: Total, kind: str) -> str:
    return f"{kind} {total.name}: {total.after} of {total.limit}" + (" (over)" if total.after > total.limit else "")


def _lines(steps: Sequence[Step], span: range) -> Iterator[str]:
    step = steps[span[-1]]
    if len(span) == 1:
        yield f"{span.stop}.  {step.actor}" + (", a person approves" if step.asked else "")
        yield str(step.call)
        changes = [str(change).replace("->", "\u2192") for change in step.changes]
    else:
        same = len({steps[index].call for index in span}) == 1
        yield f"{span.start + 1} to {span.stop}.  {step.actor if same else ''}"
        yield f"{len(span)} more of {step.call}" if same else f"{len(span)} more calls"
        changes = [f"{each.name} ends at {each.after}" for each in step.changes if same and isinstance(each.after, int)]
    yield from (f"\u2022 {change}" for change in changes[:_MOST_CHANGES])
    if len(changes) > _MOST_CHANGES:
        yield f"\u2022 {len(changes) - _MOST_CHANGES} more changes"
    totals = [*(_total(each, "total") for each in step.totals), *(_total(each, "budget") for each in step.budgets)]
    yield from (f"\u2022 {total}" for total in totals[:_MOST_CHANGES])


def draw(witness: Witness) -> Graph:
    ending, look = {
        "rule": (f"BREAKS {witness.id}", HARM),
        "goal": (f"REACHES {witness.id}", GOOD),
        "project": (witness.id, DOUBT),
    }[witness.kind]
    spans = _spans(witness.steps)
    boxes = [list(_lines(witness.steps, span)) for span in spans] or [["Before any call"]]
    boxes[-1].append(ending)
    longest = max(len(line) for box in boxes for line in box)
    across = 3 if longest > 28 else 4 if longest > 18 or len(boxes) <= 16 else 5
    graph = canvas(nodesep="0.35", ranksep="0.3")
    for first in range(0, len(boxes), across):
        row, backwards = range(first, min(first + across, len(boxes))), first // across % 2
        with graph.subgraph() as rank:
            rank.attr(rank="same")
            for number in row:
                style = look if number == len(boxes) - 1 else FOLDED if len(spans[number]) > 1 else {}
                column = across - 1 - (number - first) if backwards else number - first
                rank.node(f"s{number}", label(boxes[number], left=True, width=52), group=f"c{column}", **style)
            for number in row[1:]:
                pair = (f"s{number - 1}", f"s{number}")
                rank.edge(*(reversed(pair) if backwards else pair), dir="back" if backwards else "forward")
        for number in row if first else ():  # each box sits under the one that mirrors it in the row above
            graph.edge(f"s{2 * first - 1 - number}", f"s{number}", style="solid" if number == first else "invis")
    return Graph(graph.source, f"{wording.title(witness)}: {witness.explanation}")
