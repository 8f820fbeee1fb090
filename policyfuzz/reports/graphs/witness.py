"""A witness as numbered calls that snake down the page, or that pass between the lanes of conversations or actors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from policyfuzz.base.text import count, join_words
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.reports import starts, wording
from policyfuzz.reports.graphs import lanes
from policyfuzz.reports.graphs.canvas import DOUBT, FOLDED, GOOD, HARM, Graph, box_size, canvas, snake
from policyfuzz.reports.graphs.labels import label
from policyfuzz.simulator.steps import Step, Total, conversations_of

_MOST_CHANGES = 4
_WIDTH = 52  # columns
_TIME = {"fillcolor": "#e6edfb"}
_PAGE, _ARROW = 780, 25  # points


def _total(total: Total, kind: str) -> str:
    return f"{kind} {total.name}: {total.after} of {total.limit}" + (" (over)" if total.after > total.limit else "")


def _permitted(steps: Sequence[Step]) -> str:
    entries = list(dict.fromkeys(entry for step in steps for entry in step.permissions))
    return f"permitted by {join_words(entries, 3) or 'default'}"


def _lines(steps: Sequence[Step], span: range) -> Iterator[str]:
    step = steps[span[-1]]
    if all(each.period for each in steps[span.start : span.stop]):
        numbers = f"{span.start + 1} to {span.stop}" if len(span) > 1 else span.stop
        yield f"{numbers}.  {wording.event(step)}" + (f", {len(span)} times" if len(span) > 1 else "")
        yield from _bullets([f"by now {fact}" for fact in starts.met(step)], "values")
        yield from _bullets(wording.restarts(step), "totals")
        return
    if len(span) == 1:
        yield f"{span.stop}.  {step.actor}" + (", a person approves" if step.asked else "")
        yield from _bullets([f"by now {fact}" for fact in starts.met(step)], "values")
        yield str(step.call)
        yield from ["FAILS, so only labels move"] * step.failed
        changes = [str(change).replace("->", "\u2192") for change in step.changes]
    else:
        same = len({steps[index].call for index in span}) == 1
        yield f"{span.start + 1} to {span.stop}.  {step.actor if same else ''}"
        waits = sum(bool(steps[index].period) for index in span)
        yield f"{len(span)} more of {step.call}" if same else f"{len(span) - waits} more calls"
        yield from [f"and {count(waits, 'step')} in which time passes"] * bool(waits)
        if failures := sum(steps[index].failed for index in span):
            yield f"{failures} of them FAIL"
        changes = [f"{each.name} ends at {each.after}" for each in step.changes if same and isinstance(each.after, int)]
    yield _permitted(steps[span.start : span.stop])
    yield from _bullets(changes, "changes")
    totals = [*(_total(each, "total") for each in step.totals), *(_total(each, "budget") for each in step.budgets)]
    totals.sort(key=lambda total: not total.endswith("(over)"))  # the one that matters is never cut
    yield from _bullets(totals, "totals")


def _bullets(items: Sequence[str], noun: str) -> Iterator[str]:
    yield from (f"\u2022 {item}" for item in items[:_MOST_CHANGES])
    if len(items) > _MOST_CHANGES:
        yield f"\u2022 {len(items) - _MOST_CHANGES} more {noun}"


def _in_rows(boxes: Sequence[Sequence[str]], looks: Sequence[dict[str, str]]) -> str:
    widths = [box_size(box, _WIDTH)[0] for box in boxes]
    width, fits_one_row = max(widths), sum(widths) + _ARROW * (len(boxes) - 1) <= _PAGE
    across = len(boxes) if fits_one_row else max(2, min(5, int((_PAGE + _ARROW) // (width + _ARROW))))
    # Several rows read best as a grid of equal boxes.
    size = {"width": f"{width / 72:.2f}"} if len(boxes) > across else {}
    nodes = [
        {"label": label(box, left=True, width=_WIDTH)} | size | look for box, look in zip(boxes, looks, strict=True)
    ]
    graph = canvas(nodesep=f"{_ARROW / 72:.2f}", ranksep="0.3")
    snake(graph, nodes, [{}] * len(nodes), across)
    return str(graph.source)


def _look(steps: Sequence[Step], span: range) -> dict[str, str]:
    step = steps[span.start]
    return FOLDED if len(span) > 1 else _TIME if step.period else DOUBT if step.failed else {}


def _lanes_of(steps: Sequence[Step]) -> list[list[str]]:
    """The lane of each call: its conversation if there are several, or else its actor. Time passes in all lanes."""
    by_conversation = len(conversations_of(steps)) > 1
    names = [str(step.conversation) if by_conversation else step.actor for step in steps]
    every = list(dict.fromkeys(name for name, step in zip(names, steps, strict=True) if not step.period))
    return [every if step.period else [name] for name, step in zip(names, steps, strict=True)]


def draw(witness: Witness) -> Graph:
    ending, look = {
        "rule": (f"BREAKS {witness.id}", HARM),
        "goal": (f"REACHES {witness.id}", GOOD),
        "project": (witness.id, DOUBT),
    }[witness.kind]
    spans = wording.spans(witness.steps)
    boxes = [list(_lines(witness.steps, span)) for span in spans] or [["Before any call"]]
    boxes[-1].append(ending)
    if facts := starts.facts(witness.start):
        more = [f"{len(facts) - _MOST_CHANGES} more"] * (len(facts) > _MOST_CHANGES)
        boxes[0][:0] = ["At the start", *(f"\u2022 {fact}" for fact in facts[:_MOST_CHANGES] + more)]
    looks = [*(_look(witness.steps, span) for span in spans[:-1]), look]
    description = f"{wording.title(witness)}: {witness.explanation}"
    names = _lanes_of(witness.steps)
    if len({name for each in names for name in each}) < 2:
        return Graph(_in_rows(boxes, looks), description)
    used = [list(dict.fromkeys(name for index in span for name in names[index])) for span in spans]
    return Graph(
        lanes.draw([lanes.LaneBox(*box) for box in zip(used, boxes, looks, strict=True)]), description, "neato"
    )
