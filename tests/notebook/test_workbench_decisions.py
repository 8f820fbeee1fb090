"""Rules and goals that are switched off, and routes that are accepted. None of these may pass for a proof."""

import json

import pytest
from support import project
from support.widgets import banner, cells, click, control, markup, named, open_tab, save, settle, verdict, words

import policyfuzz as pf
from policyfuzz.checking import check

pytestmark = pytest.mark.slow


def shop():
    return project(
        actions={"wipe": {}, "drop": {}, "pay": {}, "read": {}},
        permissions=[{"id": "all"}],
        rules=[
            {"id": "no-loss", "kind": "forbidden_action", "action": ["wipe", "drop"]},
            {"id": "no-pay", "kind": "forbidden_action", "action": "pay"},
        ],
        goals=[{"id": "use-read", "workflow": ["read"]}],
    )


@pytest.fixture
def bench():
    made = shop().workbench()
    assert verdict(made) == "COUNTEREXAMPLE"
    return made


def is_green(bench):
    return "pf-good" in markup(bench.children[0]) or "VERIFIED" in banner(bench)


def accept(bench, route, reason="backups exist"):
    routes = open_tab(bench, "Routes")
    control(routes, "Reason").value = reason
    [button] = [each for each in named(routes, "Accept") if each.tooltip == f"Accept {route}"]
    button.click()
    settle(bench)


def test_with_a_rule_off_nothing_looks_like_a_proof_of_the_project(bench, tmp_path):
    control(bench, "pay for agent").value = "deny"
    control(bench, "Check rule no-loss").value = False
    settle(bench)

    assert "PARTLY CHECKED" in banner(bench) and "no-loss: not checked" in banner(bench) and not is_green(bench)
    assert "rule no-loss ✗ COUNTEREXAMPLE → OFF" in words(bench) and "rules off · no-loss" in words(bench)
    bundle = bench._repr_mimebundle_()
    assert "VERIFIED" not in bundle["text/html"] + bundle["text/plain"]
    assert bench.result.verdict == bench.project.check().verdict == "COUNTEREXAMPLE"

    save(bench, "Export report", "Report file", tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "COUNTEREXAMPLE"
    save(bench, "Save project", "Project file", tmp_path / "new.yaml")
    assert "no-loss: still in the project" in words(bench)
    assert pf.load(tmp_path / "new.yaml").check().verdict == "COUNTEREXAMPLE"


def test_a_repair_with_a_rule_off_claims_nothing_about_that_rule(bench):
    control(bench, "Check rule no-loss").value = False

    found = bench.repair()

    assert not found and "no-loss, switched off, may still be broken" in words(bench)
    assert "is VERIFIED" not in words(bench) + repr(found) + found._repr_html_()
    assert list(found.project.spec.rules) == ["no-loss", "no-pay"]
    click(bench, "Apply")
    assert [finding.rule for finding in bench.result.findings] == ["no-loss"]
    control(bench, "Check rule no-loss").value = True
    assert verdict(bench) == "COUNTEREXAMPLE"


def test_the_last_rule_stays_on(bench):
    control(bench, "Check rule no-loss").value = control(bench, "Check rule no-pay").value = False

    assert "at least one rule must stay on" in words(bench) and control(bench, "Check rule no-pay").value


def test_a_goal_that_a_denial_blocks_is_switched_off_in_one_click_and_repair_goes_on(tmp_path):
    data = shop().to_dict()
    bench = pf.Project.from_dict(
        data | {"goals": [{"id": "use-wipe", "workflow": ["wipe"]}, *data["goals"]]}
    ).workbench()
    cells(bench)[0].value = "deny"
    assert not bench.repair() and "switch off the blocked goals" in words(bench)

    click(bench, "Switch off the blocked goal use-wipe")
    assert bench.repair().edits and "use-wipe, switched off, may be impossible" in words(bench)
    assert "pf-verdict pf-good" not in markup(bench)
    bench.apply()

    assert bench.result.verdict == bench.project.check().verdict == "GOAL_BLOCKED"
    assert "PARTLY CHECKED" in banner(bench) and "goals off · use-wipe" in banner(bench) and not is_green(bench)
    save(bench, "Export report", "Report file", tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "GOAL_BLOCKED"
    save(bench, "Save permissions", "Permissions file", tmp_path / "permissions-new.yaml")
    assert "use-wipe: still in your files" in words(bench)
    save(bench, "Save project", "Project file", tmp_path / "new.yaml")
    saved = pf.load(tmp_path / "new.yaml").check()
    assert (saved.verdict, list(saved.goals)) == ("VERIFIED", ["use-read"])


def test_a_denial_in_an_unreviewed_draft_is_no_dead_end_either():
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("fetch_url", "read_file", "send_email")]
    bench = pf.import_tools(tools).project.workbench()
    control(bench, "read_file for agent").value = "deny"
    assert not bench.repair().edits and "switch off the blocked goals" in words(bench)

    click(bench, "Switch off the blocked goal use-read_file")

    assert "already block" not in bench.repair().message and not is_green(bench)


def test_routes_are_not_sought_until_their_tab_is_open(monkeypatch):
    sought, find = [], check.find_routes
    monkeypatch.setattr(check, "find_routes", lambda *given: sought.append(given) or find(*given))
    bench = shop().workbench()
    cells(bench)[0].value = "deny"
    settle(bench)
    assert not sought

    assert "2 routes, all open" in words(open_tab(bench, "Routes")) and len(sought) == 1


def test_accepting_needs_a_reason_and_can_be_withdrawn_and_undone(bench):
    accept(bench, "no-loss: by wipe", " ")
    assert "give a reason" in words(bench) and bench.result.baseline is None

    accept(bench, "no-loss: by wipe")
    assert [(str(each), each.accepted) for each in bench.result.baseline.accepted] == [
        ("no-loss: by wipe", "backups exist")
    ]
    assert "1 route accepted · no-loss: by wipe. Reason: backups exist" in words(bench)

    click(bench, "Withdraw")
    assert bench.result.baseline is None
    bench.undo()
    assert len(bench.result.baseline.accepted) == 1
    bench.undo()
    assert bench.result.baseline is None


def test_accepting_every_route_is_neither_green_nor_verified(bench):
    control(open_tab(bench, "Routes"), "Reason").value = "a test system"
    click(bench, "Accept the 3 open routes listed")

    assert verdict(bench) == "COUNTEREXAMPLE" and "ACCEPTED RISKS" in banner(bench) and not is_green(bench)
    with pytest.raises(pf.NotVerifiedError):
        bench.result.assert_verified()
    assert not bench.project.check()


def test_a_late_click_accepts_the_routes_that_its_button_counted(bench):
    routes = open_tab(bench, "Routes")
    control(routes, "Reason").value = "backups exist"
    routes._pager.filter.value = "no-loss"
    seen = control(routes, "Accept the 2 open routes listed")
    routes._pager.filter.value = ""

    seen.click()

    assert [str(route) for route in bench.result.baseline.new] == ["no-pay: by pay"]


def test_repair_leaves_an_accepted_route_open_and_is_not_green(bench):
    bench.accept([route for route in bench.result.routes if route.tool == "wipe"], reason="backups exist")

    assert bench.repair() and "pf-verdict pf-good" not in markup(bench)
    bench.apply()

    assert cells(bench)[0].value == "allow"
    assert verdict(bench) == "COUNTEREXAMPLE" and bench.result.exit_code == 0


def test_accepted_routes_of_a_rule_that_is_off_are_not_called_closed(bench):
    accept(bench, "no-loss: by wipe")
    control(bench, "Check rule no-loss").value = False
    settle(bench)

    assert "no longer open" not in words(bench) and len(bench.result.baseline.accepted) == 1


def test_a_baseline_is_added_to_and_loaded_again(bench, tmp_path):
    path = tmp_path / "baseline.yaml"
    pf.accept(shop(), reason="finance signs: 'all' of it", output=path, rule="no-pay")
    earlier = path.read_text() + "# ask Kim\n"
    path.write_text(earlier)
    accept(bench, "no-loss: by wipe")

    save(bench, "Save baseline", "Baseline file", path)

    assert path.read_text().startswith(earlier) and "also accepts 1 route not accepted here" in words(bench)
    assert [str(route) for route in shop().check(baseline=path).baseline.new] == ["no-loss: by drop"]
    later = shop().workbench()
    save(later, "Load baseline", "Baseline file", path)
    assert [str(route) for route in later.result.baseline.new] == ["no-loss: by drop"]
    later.save_baseline(tmp_path / "copy.yaml")
    assert len(shop().check(baseline=tmp_path / "copy.yaml").baseline.accepted) == 2


@pytest.mark.parametrize("button", ["Save baseline", "Load baseline"])
def test_a_file_that_is_no_baseline_is_refused_and_left_alone(bench, tmp_path, button):
    (path := tmp_path / "project.yaml").write_text(shop().to_yaml())
    accept(bench, "no-loss: by wipe")

    save(bench, button, "Baseline file", path)

    assert "this is not a baseline" in words(bench) and path.read_text() == shop().to_yaml()


def test_a_route_behind_a_prompt_needs_no_accepting(bench):
    control(bench, "pay for agent").value = "ask"

    assert len(named(open_tab(bench, "Routes"), "Accept")) == 2
    with pytest.raises(pf.UsageError, match="only an open route"):
        bench.accept([route for route in bench.result.routes if route.prompt], reason="a person looks")
