"""Routes, and what a baseline makes of them."""

import json
import random
from dataclasses import replace

import pytest
from support import HOSTILE, case, project, replace_in
from support.routes import many_routed, open_routes, two_ways_out, write_baseline
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.routes.search import RouteSearch
from policyfuzz.checking.witnesses.witness import play

UPLOAD = {"upload": {"writes": "web"}}


@seeded(30, several_routes=0.5)
def test_the_routes_are_those_of_brute_force(seed, tally):
    made, expected = many_routed(seed)

    result = made.check()

    assert {each._key: each.steps for each in result.routes if each.status == "OPEN"} == expected
    careless = open_routes(replace(made.spec, attentive=False))
    assert {each._key for each in result.routes if each.status == "PROMPTED"} == careless.keys() - expected.keys()
    for route in result.routes:
        witness = result.route(route)
        assert len(witness) == route.steps and all(step.happened for step in witness.steps)
    tally(several_routes=len(expected) > 1)


@seeded(20, several_routes=0.5)
def test_a_baseline_passes_only_if_it_holds_every_route(seed, tally, tmp_path):
    made, routes = many_routed(seed)
    left_out = random.Random(seed).choice(list(routes))

    whole = made.check(baseline=write_baseline(tmp_path / "whole.yaml", made, routes))
    short = made.check(baseline=write_baseline(tmp_path / "short.yaml", made, routes.keys() - {left_out}))

    assert (whole.verdict, whole.exit_code, whole.baseline.stale) == ("COUNTEREXAMPLE", 0, ())
    assert (short.exit_code, [each._key for each in short.baseline.new]) == (1, [left_out])
    tally(several_routes=len(routes) > 1)


@seeded(20, several_routes=0.5)
def test_routes_that_share_their_replays_are_as_if_each_were_played_alone(seed, tally):
    made, _ = many_routed(seed)

    routes = made.check().routes

    for route in routes:
        shared, calls = route._search, route._answer.calls
        alone = play(shared._marked, "rule", route.rule, calls)
        assert [step.to_dict() for step in shared.steps(calls)] == [step.to_dict() for step in alone]
        assert set(route.permissions) == {entry for step in alone for entry in step.permissions}
    tally(several_routes=len(routes) > 1)


def test_a_route_whose_path_the_simulator_rejects_is_shown_as_undecided(monkeypatch):
    ask = RouteSearch.ask

    def without_the_read(*given):
        return {key: replace(answer, calls=answer.calls[1:]) for key, answer in ask(*given).items()}

    monkeypatch.setattr(RouteSearch, "ask", without_the_read)

    routes = two_ways_out().check().routes

    # The open one is shown by the rule's own witness.
    assert {(route.status, route.steps) for route in routes} == {("OPEN", 2), ("UNDECIDED", None)}


@pytest.fixture
def accepted(tmp_path):
    pf.accept(two_ways_out(), reason="only staff read it", output=tmp_path / "accepted.yaml")
    return tmp_path / "accepted.yaml"


def test_the_frame_names_the_permissions_and_the_prompt():
    frame = two_ways_out().ask("fetch", id="ask-first").check().exposure_frame().set_index("tool")

    assert frame["prompt"].to_dict() == {"post": False, "fetch": True}
    assert "ask-first" in frame.loc["fetch", "permissions"] and "ask-first" not in frame.loc["post", "permissions"]


def test_an_accepted_risk_passes_but_is_never_verified(accepted):
    result = two_ways_out().check(baseline=accepted)

    assert result and result.verdict == "COUNTEREXAMPLE"
    assert {route.accepted for route in result.routes} == {"only staff read it"}
    with pytest.raises(pf.NotVerifiedError, match="not VERIFIED"):
        result.assert_verified()


def test_a_new_tool_is_a_new_route_with_its_own_witness(accepted):
    result = two_ways_out(**UPLOAD).check(baseline=accepted)

    assert [str(route) for route in result.baseline.new] == ["leak: from vault to web by upload"]
    assert [step.action for step in result.route(result.baseline.new[0]).steps] == ["read", "upload"]
    with pytest.raises(pf.NotVerifiedError, match="upload"):
        result.assert_verified()


@pytest.mark.parametrize("limits", [{"max_depth": 1}, {"timeout": 0}, {"engine": "fuzz"}, {"max_depth": 2}])
def test_a_route_that_was_not_ruled_out_is_no_pass(accepted, limits):
    deep = two_ways_out().to_dict()
    deep["state"] = {"count": {"type": "0..300"}}
    deep["actions"] |= {
        "tick": {"requires": "count < 300", "effects": "count = count + 1"},
        "late": {"writes": "web", "requires": "count == 300"},
    }

    result = pf.Project.from_dict(deep).check(baseline=accepted, **limits)

    assert result.exit_code != 0 and not result
    assert "late" in {route.tool for route in (*result.baseline.undecided, *result.baseline.new)}


def test_a_blocked_goal_fails_whatever_is_accepted(accepted):
    data = two_ways_out(report={}).deny("report").to_dict() | {"goals": [{"id": "work", "workflow": "report"}]}

    assert pf.Project.from_dict(data).check(baseline=accepted).exit_code == 1


def test_entries_that_no_longer_match_are_listed(accepted):
    result = two_ways_out().deny("post").check(baseline=accepted)

    assert result and len(result.baseline.stale) == 1
    assert "accepted.yaml:" in result.baseline.stale[0] and "by post" in result.baseline.stale[0]


def test_accepting_again_keeps_earlier_reasons_and_comments(accepted):
    accepted.write_text(before := accepted.read_text() + "# agreed in March\n")

    added = pf.accept(two_ways_out(**UPLOAD), reason="backups", output=accepted)

    assert [route.tool for route in added] == ["upload"] and accepted.read_text().startswith(before)
    reasons = {route.tool: route.accepted for route in two_ways_out(**UPLOAD).check(baseline=accepted).routes}
    assert reasons == {"post": "only staff read it", "fetch": "only staff read it", "upload": "backups"}


@pytest.mark.parametrize("name", [*HOSTILE, "no", "1.0", "two\nlines"])
def test_any_name_and_reason_survive_the_file(name, tmp_path):
    odd = project(actions={"act": {}}, rules=[{"id": name, "kind": "forbidden_action", "action": "act"}])

    pf.accept(odd, reason=name, output=tmp_path / "a.yaml")

    assert [route.accepted for route in odd.check(baseline=tmp_path / "a.yaml").routes] == [name]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    reason: only staff read it\n", "", "reason"),
        ("    to: web\n", "", "both 'from' and 'to'"),
        ("    by:\n      - fetch\n", "", "needs the key 'by'"),
        ("    by:", "    bye:", "bye"),
        ("version: 2", "version: 3", "version"),
        ("- snapshot: s-", "- snapshot: t-", "no such snapshot"),
        ("{reads: vault}", "{reads: valt}", "valt"),
        ("    permissions:", "    permisions:", "permisions"),
        ("accepted:\n", "rules:\n", "not a baseline"),
    ],
)
def test_a_fault_in_the_file_is_an_error_with_its_line(accepted, old, new, message):
    replace_in(accepted, old, new)

    with pytest.raises(pf.ProjectError, match=message) as raised:
        two_ways_out().check(baseline=accepted)
    assert "accepted.yaml:" in str(raised.value)


@pytest.mark.parametrize(("old", "new"), [("- fetch", "- fech"), ("- fetch", '- "*"'), ("rule: leak", "rule: leek")])
def test_a_mistyped_name_accepts_nothing(accepted, old, new):
    replace_in(accepted, old, new)

    result = two_ways_out().check(baseline=accepted)

    assert result.exit_code == 1 and result.baseline.stale


def test_the_commands_accept_one_rule_and_a_bundle_keeps_the_baseline(run, tmp_path):
    (tmp_path / "shop.yaml").write_text(case("split-refund").to_yaml())
    rule = case("split-refund").check().findings[0].rule

    assert run("accept", "shop.yaml", "--rule", "typo", "--reason", "r", "--output", "ok.yaml").code == 2
    assert run("accept", "shop.yaml", "--rule", rule, "--reason", "audited monthly", "--output", "ok.yaml").code == 0
    assert run("test", "shop.yaml").code == 1
    assert run("test", "shop.yaml", "--baseline", "ok.yaml").code == 0
    assert run("test", "shop.yaml", "--baseline", "absent.yaml").code == 2
    assert run("check", "shop.yaml", "--baseline", "ok.yaml", "--output", "evidence").code == 0
    (tmp_path / "ok.yaml").unlink()
    assert run("replay", "evidence/bundle.json", "--output", "again").code == 0
    report = json.loads((tmp_path / "evidence/bundle.json").read_text())["report"]
    assert (report["verdict"], report["exit_code"]) == ("COUNTEREXAMPLE", 0)


def test_one_more_server_fails_a_baseline_and_its_routes_are_named(run, servers):
    def reviewed(folder, *names):
        draft = pf.import_tools(*(servers / f"{name}.json" for name in names))
        draft.review(tools=draft.unreviewed).save(folder)

    reviewed("two", "github", "slack")
    reviewed("three", "github", "slack", "playwright")
    assert run("accept", "two", "--reason", "known", "--output", "ok.yaml").code == 0

    assert run("test", "two", "--baseline", "ok.yaml").code == 0
    failed = run("test", "three", "--baseline", "ok.yaml")
    assert failed.code == 1 and "browser_" in failed.out
    new = pf.load("three").check(baseline="ok.yaml").baseline.new
    old_ways_out = [route for route in new if route.server != "playwright"]
    assert {route.source for route in old_ways_out} == {"playwright_private", "local_files"}
    assert len(new) > len(old_ways_out)
