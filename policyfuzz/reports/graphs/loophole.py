"""A loophole as a fork: on the left the call that is stopped, and on the right the way round it to the same end."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from policyfuzz.checking.loopholes.outcome import Loophole
from policyfuzz.reports import wording
from policyfuzz.reports.graphs.canvas import AMBER, DOUBT, FOLDED, HARM, RED, Graph, canvas, edge_label
from policyfuzz.reports.graphs.labels import label
from policyfuzz.reports.stories import Scene, Story

_WIDTH = 56  # columns


def _box(lines: Iterable[str], look: Mapping[str, str]) -> dict[str, str]:
    return {"label": label(list(lines), left=True, width=_WIDTH), **look}


def _broken(call: str) -> list[str]:
    """A long call starts on a line of its own, under its caller."""
    return [call] if len(call) <= _WIDTH else call.split(": ", 1)


def _scene(scene: Scene) -> dict[str, str]:
    lines = [*_broken(f"{scene.number}.  {scene.call}"), *wording.arrows(scene.remarks, "\u2022 ")]
    return _box(lines, FOLDED if len(scene.steps) > 1 else {})


def draw(loophole: Loophole) -> Graph:
    story, graph = Story(loophole), canvas(nodesep="0.5", ranksep="0.28", ordering="out")
    before = list(map(_scene, story.setup))
    if story.start or not before:
        before.insert(0, _box(["At the start", *(f"\u2022 {fact}" for fact in story.start)], {}))
    for number, box in enumerate(before):
        graph.node(f"before{number}", group="middle", **box)
        if number:
            graph.edge(f"before{number - 1}", f"before{number}")
    fork, way = f"before{len(before) - 1}", story.way_round
    graph.node("stopped", **_box(["STOPPED", *_broken(story.stopped_call), story.stopped_by], DOUBT))
    graph.edge(fork, "stopped", color=AMBER, style="dashed", label=edge_label(["tries"]))
    for number, scene in enumerate(way):
        graph.node(f"way{number}", group="way", **_scene(scene))
        words = "" if number else edge_label(["in its place"])
        graph.edge(f"way{number - 1}" if number else fork, f"way{number}", color=RED, label=words)
    graph.node("gain", group="way", **_box([f"LOOPHOLE: {loophole.kind}", story.gain], HARM))
    graph.edge(f"way{len(way) - 1}", "gain", color=RED)
    return Graph(str(graph.source), str(story))
