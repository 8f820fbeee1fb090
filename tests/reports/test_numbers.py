"""The table, the chart, the frame and `stats` count the same states, and say when a count is partial."""

import re

import pytest
from support import EXPECTED, case, project

import policyfuzz as pf
from policyfuzz.reports import searches


def documents(number):
    return project(
        types={"document": [f"d{n}" for n in range(number)]},
        state={name: {"type": "bool", "per": "document"} for name in ("read", "approved")},
        actions={
            "look": {"args": {"d": "document"}, "effects": "read[d] = true"},
            "approve": {"args": {"d": "document"}, "requires": "read[d]", "effects": "approved[d] = true"},
        },
        rules=[
            {"id": "unread", "kind": "forbidden_state", "when": "any(approved[d] and not read[d] for d in document)"}
        ],
    )


RESULTS = {name: lambda name=name: case(name).check(effort=0.1) for name in EXPECTED} | {
    "counted as one set": lambda: documents(20).check(engine="symbolic", reduce=False),
    "slices that share a search": lambda: pf.example().with_budget("refund-budget", limit=100).check(),
    "cut off": lambda: documents(3).check(engine="explicit", reduce=False, max_states=5),
    "cut off in sets": lambda: case("forty-steps-deep").check(engine="symbolic", max_depth=3),
    "not counted": lambda: pf.example().check(engine="fuzz", effort=0.01),
    "never searched": lambda: pf.example().check(timeout=0),
}


def number_in(cell):
    return int(re.sub(r"\D", "", cell) or 0)


@pytest.mark.parametrize("name", RESULTS)
def test_table_chart_frame_and_stats_agree(name):
    result = RESULTS[name]()
    stats, frame, table = result.stats, result.frontier_frame(), searches.rows(result)
    total, per_depth, deeper = stats["states"] or 0, stats["states_per_depth"], stats["states_at_unknown_depth"]
    assert deeper >= 0 and sum(per_depth) + deeper == total

    once = frame.dropna(subset="search").drop_duplicates(["search", "depth"])
    assert once.search.nunique() == stats["searches"]
    assert list(once.groupby("depth").new_states.sum()) == per_depth
    assert once.new_states.sum() == pytest.approx(total) and once.partial.any() == stats["partial"]
    for kind, checks in (("rule", result.rules), ("goal", result.goals)):
        for check in (each for each in checks.values() if each.method.states is not None):
            own = frame[(frame.kind == kind) & (frame.id == check.id)]
            assert own.new_states.sum() == pytest.approx(check.method.states) and not own.partial.any()

    cells = [row[searches.HEADERS.index("States")] for row in table]
    if cells and total < 10**12:
        assert sum(map(number_in, cells[: stats["searches"]])) == number_in(cells[-1]) == total
        assert cells[-1].startswith("all") != stats["partial"]

    caption, _, bars = result.depth_chart().description.partition(": ")
    assert ("partial" in caption) == stats["partial"]
    if 0 < len(per_depth) <= 20:
        assert bars.split(", ") == [searches.brief(each) for each in per_depth + [deeper] * (deeper > 0)]


def test_states_that_were_counted_as_one_set_are_not_lost():
    result = RESULTS["counted as one set"]()
    row = dict(zip(searches.HEADERS, next(row for row in searches.rows(result) if "unread" in row[1]), strict=True))
    assert row["States"] == f"all {3**20:,}" and row["Depth"].startswith("at least")
    assert result.frontier_frame().query("id == 'unread'").new_states.sum() == 3**20


def test_a_search_that_two_slices_share_counts_once():
    method = RESULTS["slices that share a search"]().rules["refund-exposure"].method
    assert (method.to_dict()["slices"], method.states) == (2, 101)


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (9999, "9999"),
        (12_345, "12.3k"),
        (999_600, "999k"),
        (10**6, "1M"),
        (999_999_999, "999M"),
        (10**16 - 1, "9.9e15"),
    ],
)
def test_a_brief_count_is_never_rounded_up(number, text):
    assert searches.brief(number) == text
