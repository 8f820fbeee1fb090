"""The whole exposure: in groups, as a matrix, and in the terminal."""

import dataclasses
import itertools
import random
from collections import Counter

import pytest
from support import HOSTILE, project
from support.forms import FORMS, text_of
from support.office import office
from support.seeds import seeded

from policyfuzz.notebook.views import route_map
from policyfuzz.reports import route_matrix, routes


def tangle(seed, size):
    """Each sender copies from some of the sources, and a few are behind a prompt."""
    pick = random.Random(seed)
    sources, senders = [f"s{n}" for n in range(size)], [f"send{n}" for n in range(size)]
    stores = {name: {"labels": ["secret"]} for name in sources} | {
        f"{name}_out": {"external": True} for name in senders
    }
    copies = {name: dict.fromkeys(pick.sample(sources, 2), f"{name}_out") for name in senders}
    rules = [
        {"id": f"no-{name}", "kind": "forbidden_action", "action": name} for name in senders[: pick.randrange(size)]
    ]
    return project(
        stores=stores,
        actions={name: {"copies": copies[name]} for name in senders},
        permissions=[{"tool": name, "effect": pick.choice(["allow", "allow", "ask"])} for name in senders],
        rules=[*rules, {"id": "leak", "kind": "sensitive_data_flow", "label": "secret"}],
    ).check()


@seeded(6, routes=0.5)
def test_groups_and_cells_hold_every_route_once(seed, tally):
    result = tangle(seed, 30 if seed % 2 else 4)
    named = [
        (group.rule, source, tool, group.standing)
        for group in routes.groups(result.routes, result)
        for source, tool in itertools.product(group.sources or [None], itertools.chain(*group.ways.values()))
    ]
    assert Counter(named) == Counter((r.rule, r.source, r.tool, routes.standing(r, result)) for r in result.routes)

    matrix = route_matrix.matrix(result)
    assert len(matrix.columns) <= route_matrix.MOST_COLUMNS and len(matrix.rows) <= route_matrix.MOST_ROWS
    assert sum((Counter(cell) for row in matrix.rows for cell in row.cells), Counter()) == matrix.standings
    assert sum(matrix.standings.values()) == len(result.exposure_frame())
    assert matrix.columns[0].rule == "leak"  # however many other rules there are
    for row in matrix.rows:
        assert sum(group.size for group in row.groups) == sum(sum(cell.values()) for cell in row.cells)
    tally(routes=named)


def test_the_matrix_sets_sources_against_ways_out():
    matrix = route_matrix.matrix(office(asked=["post"]).check())
    assert [each.label for each in matrix.columns] == ["payroll", "wiki", "no-wipe"]
    cells = {row.label: [" ".join(each.words for each in cell) for cell in row.cells] for row in matrix.rows}
    prompted = "behind a prompt"
    assert cells == {"mail_out": ["open", "open", ""], "wipe": ["", "", "open"], "post_out": [prompted, prompted, ""]}


@pytest.mark.parametrize("name", HOSTILE)
def test_the_picture_stands_alone_and_names_stay_text(name):
    picture = route_map(office(["mail", name]).check())
    assert name in text_of(picture) and "5 routes" in text_of(picture)
    assert not any(tag in picture for tag in ("<script", "<style", "<img", "<link"))


def test_a_picture_without_routes_claims_no_more_than_the_verdict():
    rules = [{"id": "never", "kind": "forbidden_action", "action": "wipe"}]
    guessed = project(actions={"wipe": {}, "look": {"reviewed": False}}, permissions=[{"tool": "look"}], rules=rules)
    assert "INCONCLUSIVE" in route_map(guessed.check())


@pytest.mark.parametrize("form", FORMS)
def test_routes_that_a_limit_left_open_are_shown_as_undecided(form):
    text = FORMS[form](office().check(max_depth=1))
    assert "4 undecided" in text and routes.ABOUT_UNDECIDED in text


def test_a_route_that_a_prompt_is_proven_to_close_is_not_said_to_be_open():
    listed = office(asked=["post"]).check().routes
    assert routes.about_undecided(listed) == ""
    undecided = [dataclasses.replace(route, status="UNDECIDED") for route in listed]
    assert "may be open" in routes.about_undecided(undecided)
    remark = routes.about_undecided(route for route in undecided if route.prompt)
    assert "careless" in remark and "may be open" not in remark


def test_the_terminal_keeps_to_a_screenful_and_a_flag_lists_the_rest(run, tmp_path):
    result = tangle(1, 30)
    section = repr(result).partition("Exposure: ")[2].partition("\n\n")[0].splitlines()
    assert len(section) <= 25 and "more routes" in section[-2] and "--routes" in section[-1]

    (tmp_path / "p.yaml").write_text(office().to_yaml())
    for command in (["test"], ["check", "--output", "new"]):
        listed = run(*command, "p.yaml", "--routes").out
        assert "no-leak: from wiki to post_out by post  (open; 2 steps; permitted by may-read_wiki, may-post)" in listed
    assert "from wiki to post_out by post" not in run("test", "p.yaml").out
