"""Where Chromium really puts the text of a graph, whichever font it has."""

import itertools

import pytest
from support import FIXTURES, HOSTILE, case, project
from support.browser import browser_page

import policyfuzz as pf

pytestmark = pytest.mark.slow

# The last two stand for fonts that are wider than any that this machine has.
FONTS = ["", "font-family: sans-serif", "font-family: serif", "font-family: monospace"]
FONTS += ["font-family: sans-serif; font-weight: bold", "font-family: monospace; letter-spacing: 3px"]
MEASURE = """font => {
    const svg = document.documentElement, area = each => each.getBoundingClientRect().toJSON();
    svg.querySelectorAll("text").forEach(text => text.setAttribute("style", font));
    const outline = ":is(path, polygon)";
    const shapes = kind => [...svg.querySelectorAll(`g[class="${kind}"]:has(${outline})`)].map(group => ({
        ...area(group.querySelector(outline)),
        texts: [...group.querySelectorAll("text")].map(text => ({...area(text), text: text.textContent})),
    }));
    const texts = [...svg.querySelectorAll("text")].map(text => ({...area(text), text: text.textContent}));
    return {page: area(svg), texts, boxes: shapes("node"), headings: shapes("node actor"), lanes: shapes("node lane")};
}"""


@pytest.fixture(scope="module")
def page():
    with browser_page(viewport={"width": 900, "height": 700}) as opened:
        yield opened


@pytest.fixture
def measure(page, tmp_path):
    """Open a graph as a saved file."""

    def measure(graph, fonts=("",)):
        graph.save(tmp_path / "graph.svg")
        page.goto((tmp_path / "graph.svg").as_uri())
        return [page.evaluate(MEASURE, font) for font in fonts]

    return measure


def holds(outer, inner, margin=0):
    across = outer["left"] + margin <= inner["left"] and inner["right"] <= outer["right"] - margin
    return across and outer["top"] <= inner["top"] and inner["bottom"] <= outer["bottom"]


def relay(names, length):
    """The actors take turns in an uneven order."""
    actions = {
        f"go{n}": {"by": names[n * n // 2 % len(names)], "requires": f"stage == {n}", "effects": ["stage += 1"]}
        for n in range(length)
    }
    return project(
        actors={name: {"roles": ["runner"]} for name in names},
        state={"stage": f"0..{length}"},
        actions=actions,
        rules=[{"id": names[0], "kind": "forbidden_state", "when": f"stage == {length}"}],
    )


def witnesses_of_the_packs():
    results = [pf.load(pack).check() for pack in sorted(FIXTURES.glob("packs/*/"))]
    return [finding.witness.graph() for result in results for finding in result.findings]


def other_kinds():
    result = case("public-issue-leak").check()
    return [result.flow_graph(), result.state_graph(), result.depth_chart()]


def odd_names():
    names = [*HOSTILE, "W" * 60, "ЖЩЮ" * 9, "退" * 50, "a.b/" * 40]
    return [relay(pair, 3).check().witness().graph() for pair in itertools.pairwise(names)]


@pytest.mark.parametrize("graphs", [witnesses_of_the_packs, other_kinds, odd_names])
def test_text_stays_in_its_box_in_any_font(measure, graphs):
    for graph in graphs():
        for font, seen in zip(FONTS, measure(graph, FONTS), strict=True):
            assert seen["texts"]
            assert [text["text"] for text in seen["texts"] if not holds(seen["page"], text)] == [], font
            boxes = seen["boxes"] + seen["headings"]
            assert [text["text"] for box in boxes for text in box["texts"] if not holds(box, text, 3)] == [], font


def test_each_call_is_in_the_lane_of_its_actor_and_below_the_one_before(measure):
    (seen,) = measure(relay(["ann", "bob", "a_much_longer_name_than_those"], 12).check().witness().graph())

    lanes = {heading["texts"][0]["text"]: lane for heading, lane in zip(seen["headings"], seen["lanes"], strict=True)}
    assert (len(lanes), len(seen["boxes"])) == (3, 12)
    assert all(holds(lanes[box["texts"][0]["text"].split()[1]], box) for box in seen["boxes"])
    assert all(first["top"] < second["top"] for first, second in itertools.pairwise(seen["boxes"]))
    for first, second in itertools.combinations(seen["boxes"], 2):
        assert first["bottom"] < second["top"] or first["right"] < second["left"] or second["right"] < first["left"]


def test_a_large_graph_scrolls_and_shows_its_start_first(page, measure):
    graph = pf.load(FIXTURES / "packs/devops").state_graph()
    (seen,) = measure(graph)
    page.goto("about:blank")
    page.set_content(graph._repr_html_())

    scale, scrolls, page_scrolls = page.locator("img").evaluate(
        """img => [img.width / img.naturalWidth, ...[img.parentElement, document.body].map(
            each => each.scrollWidth > each.clientWidth)]"""
    )

    assert scale * 10 * 96 / 72 > 9.9  # the height of 10-point text, in pixels
    assert scrolls and not page_scrolls
    assert next(text for text in seen["texts"] if text["text"] == "start")["right"] < 200
