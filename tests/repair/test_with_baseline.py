"""A repair closes what a baseline does not accept, and leaves the rest."""

import json
import random

import pytest
from support import project
from support.routes import many_routed, open_routes, two_ways_out, write_baseline
from support.seeds import seeded

import policyfuzz as pf


@seeded(25, closed_too=0.2, repaired=0.45)
def test_only_accepted_routes_are_left_and_each_that_is_closed_too_is_counted(seed, tally, tmp_path):
    made, routes = many_routed(seed)
    accepted = set(random.Random(seed).sample(list(routes), len(routes) // 2))
    baseline = write_baseline(tmp_path / "a.yaml", made, accepted)

    repair = made.repair(baseline=baseline, keep=[None, None, "edits"][seed % 3], alternatives=1, max_candidates=20)

    for fix in repair.fixes:
        assert open_routes(fix.spec).keys() <= accepted
    if repair:
        closed = len(accepted) - len(open_routes(repair.best.spec))
        tally("repaired", closed_too=closed)
        said = [each for each in repair.warnings if "accepted route" in each]
        assert f"way of {closed} accepted" in said[0] if closed else not said
    elif repair.status == "EXHAUSTED":
        assert made.repair(alternatives=0, max_candidates=20).status != "FOUND"


@pytest.fixture
def accepted(tmp_path):
    pf.accept(two_ways_out(), reason="known", output=tmp_path / "accepted.yaml")
    return tmp_path / "accepted.yaml"


def test_the_fix_touches_the_new_way_out_alone(accepted):
    repair = two_ways_out(upload={"writes": "web"}).repair(baseline=accepted)

    assert [edit.sentence for edit in repair.edits] == ['Deny calls of upload when holds("secret").']
    assert repair and repair.result.verdict == "COUNTEREXAMPLE" and "VERIFIED" not in repair.message
    assert repair.project.check(baseline=accepted) and not repair.project.check()


def test_nothing_is_edited_when_every_route_is_accepted(accepted):
    repair = two_ways_out().repair(baseline=accepted)

    assert repair and not repair.edits


def test_a_prompt_on_an_accepted_breach_closes_a_route_that_needs_it(tmp_path):
    rule = {"id": "never", "kind": "forbidden_action", "action": ["unlock", "wipe"]}
    actions = {"unlock": {"effects": "open = true"}, "wipe": {"requires": "open"}}
    made = project(state={"open": {"type": "bool"}}, actions=actions, rules=[rule])
    unlocking = [route._key for route in made.check().routes if route.action == "unlock"]

    repair = made.repair(baseline=write_baseline(tmp_path / "a.yaml", made, unlocking), edits="ask")

    assert [edit.touches for edit in repair.edits] == [("wipe",)]
    assert [fix.edits[0].touches for fix in repair.alternatives].count(("unlock",)) == 1


def test_the_command_and_a_bundle_pass_the_baseline_on(run, tmp_path, accepted):
    (tmp_path / "p.yaml").write_text(two_ways_out(upload={"writes": "web"}).to_yaml())
    run("check", "p.yaml", "--baseline", accepted, "--output", "before")

    assert run("repair", "p.yaml", "--baseline", accepted, "--output", "one").code == 0
    assert run("repair", "before/bundle.json", "--output", "two").code == 0

    assert run("test", "p.yaml", "--permissions", "one/permissions.yaml", "--baseline", accepted).code == 0
    assert run("replay", "one/bundle.json", "--output", "again").code == 0
    one, two = (json.loads((tmp_path / name / "repair.json").read_text())["edits"] for name in ("one", "two"))
    assert one == two and len(one) == 1
