"""The workbench, worked through its widgets as a browser would."""

import json
import re
import threading

import ipywidgets as w
import pytest
from support import CASES, HOSTILE, case, family, project
from support.widgets import (
    PATIENCE,
    Gate,
    banner,
    cells,
    click,
    control,
    markup,
    named,
    open_tab,
    save,
    settle,
    tab,
    verdict,
    visible,
    words,
)

import policyfuzz as pf
from policyfuzz.checking import reasons
from policyfuzz.notebook import session, views
from policyfuzz.repair import search
from policyfuzz.reports import wording
from policyfuzz.reports.model import Banner

pytestmark = pytest.mark.slow

FILES = [
    ("Save permissions", "Permissions file", "new.yaml"),
    ("Export report", "Report file", "new.html"),
    ("Save project", "Project file", "new.yaml"),
]


@pytest.fixture
def leak():
    bench = case("public-issue-leak").workbench()
    assert verdict(bench) == "COUNTEREXAMPLE"
    return bench


def test_a_flip_rechecks_and_shows_what_changed_since_the_start(leak):
    assert "Changed since the start" not in words(leak)

    cells(leak)[1].value = "ask"

    assert verdict(leak) == "VERIFIED"
    assert "rule any-leak ✗ COUNTEREXAMPLE → ✓ VERIFIED" in words(leak)
    assert re.search(r"\+ - \{id: ask-open_pull_request.*effect: ask", words(leak))
    assert leak.project.check().verdict == "VERIFIED"


def test_a_cell_with_a_condition_says_so():
    assert "some" in words(tab(case("split-refund").workbench(), "Matrix"))


def test_entries_switch_off_and_on_in_any_order_and_keep_their_places(leak):
    switches = visible(tab(leak, "Entries"), w.Checkbox)

    switches[0].value = switches[1].value = False
    assert verdict(leak) == "GOAL_BLOCKED"
    assert [cell.value for cell in cells(leak)] == ["deny", "deny"]

    switches[1].value = switches[0].value = True
    assert verdict(leak) == "COUNTEREXAMPLE"
    assert leak.project == case("public-issue-leak")


def test_a_budget_has_a_switch_and_a_limit():
    bench = case("budget-misses-a-tool").workbench()
    [switch], [limit] = visible(tab(bench, "Budgets"), w.Checkbox), named(bench, "Limit of refund-cap")
    assert bench.result.rules["refunds"].status == "VERIFIED"

    switch.value = False
    assert bench.result.rules["refunds"].status == "COUNTEREXAMPLE"
    assert limit.disabled

    switch.value, limit.value = True, "49"
    assert bench.result.rules["refunds"].status == "VERIFIED"
    assert bench.result.goals["refund-twice"].status == "UNREACHABLE"


def test_a_careless_approver_undoes_what_asking_protected():
    bench = case("ask-on-the-wrong-step").workbench()
    assert bench.result.rules["keys"].status == "VERIFIED"

    named(bench, "Approver")[0].value = "careless"

    assert bench.result.rules["keys"].status == "COUNTEREXAMPLE"


def test_a_limit_cuts_the_search_off_beside_the_verdict_until_it_is_cleared():
    bench = case("forty-steps-deep").workbench()
    [depth] = named(bench, "Most calls in a row")

    depth.value = "3"
    assert verdict(bench) == "INCONCLUSIVE"
    assert "raise “Most calls in a row” under Limits" in banner(bench)
    assert "Most calls in a row · not set → 3" in words(bench)

    depth.value = ""
    assert verdict(bench) == "COUNTEREXAMPLE"


@pytest.mark.parametrize(
    ("label", "typed", "message"),
    [
        ("Limit of refund-cap", "lots", "“lots” was refused as the limit of refund-cap"),
        ("Limit of refund-cap", "99,5", "“99,5” was refused"),
        ("Limit of refund-cap", "1.000", "“1.000” was refused"),
        ("Limit of refund-cap", "", "must be a whole number"),
        ("Seconds", "1,5", "must be a number"),
        ("Seconds", "nan", "must be a number"),
        ("Condition of p1", "amont > 3", "did you mean 'amount'"),
        ("Limit of refund-cap", "-1", "at least 0"),
        ("Most states", "0", "“0” was refused for “Most states”: it must be"),
        ("Seconds", "soon", "must be a number"),
    ],
)
def test_a_wrong_value_shows_an_error_in_place_and_is_taken_back(label, typed, message):
    bench = case("budget-misses-a-tool").workbench()
    result, [box] = bench.result, named(bench, label)
    before = box.value

    box.value = typed

    assert message in words(bench) and "<edited" not in words(bench)
    assert (box.value, bench.result) == (before, result)
    box.value = "amount > 3" if label.startswith("Condition") else "150"
    assert message not in words(bench)


def test_undo_takes_back_one_change_and_reset_all_and_reset_can_be_undone(leak):
    def state():
        return [cell.value for cell in cells(leak)], verdict(leak)

    assert named(leak, "Undo")[0].disabled and named(leak, "Reset")[0].disabled
    cells(leak)[1].value = "ask"
    cells(leak)[0].value = "deny"

    click(leak, "Undo")
    assert state() == (["allow", "ask"], "VERIFIED")
    click(leak, "Reset")
    assert state() == (["allow", "allow"], "COUNTEREXAMPLE")
    click(leak, "Undo")
    assert state() == (["allow", "ask"], "VERIFIED")


@pytest.mark.parametrize("choice", [0, 1])
def test_repair_lists_the_alternatives_and_apply_takes_one(leak, choice):
    fixes = leak.repair().fixes
    assert len(named(leak, "Apply")) == len(fixes) > 1
    assert all(fix.edits[0].sentence in words(leak) and fix.cost.sentence in words(leak) for fix in fixes)

    click(leak, "Apply", choice)

    assert verdict(leak) == "VERIFIED"
    assert leak.project == fixes[choice].project
    assert not named(leak, "Apply")


def test_the_best_fix_keeps_work_and_can_be_applied_while_alternatives_are_sought(leak, monkeypatch):
    seeking, go_on = threading.Event(), threading.Event()
    with_others = search._RepairSearch.with_others

    def slowly(self, outcome):
        seeking.set()
        go_on.wait(60)
        return with_others(self, outcome)

    monkeypatch.setattr(search._RepairSearch, "with_others", slowly)
    click(leak, "Repair")
    assert seeking.wait(60)

    assert len(named(leak, "Apply")) == 1 and "loses no harmless work" in words(leak)
    click(leak, "Apply")
    go_on.set()

    assert verdict(leak) == "VERIFIED"
    assert not named(leak, "Apply")


def test_a_fix_for_earlier_permissions_cannot_be_applied(leak):
    fix = leak.repair().best
    cells(leak)[0].value = "deny"

    assert not named(leak, "Apply")
    with pytest.raises(pf.UsageError, match="no such fix"):
        leak.apply(fix)


def test_a_repair_that_finds_nothing_says_so_and_offers_nothing():
    bench = case("broken-from-the-start").workbench()

    assert not bench.repair()
    assert "EXHAUSTED" in words(bench)
    assert not named(bench, "Apply")


@pytest.mark.parametrize(("description", "box", "written"), FILES)
def test_saving_writes_a_new_file_and_refuses_an_existing_one(leak, tmp_path, description, box, written):
    save(leak, description, box, tmp_path / written)
    first = (tmp_path / written).read_text()
    assert f"Saved {tmp_path / written}" in words(leak)

    cells(leak)[0].value = "deny"
    assert verdict(leak) == "GOAL_BLOCKED"
    click(leak, description)

    assert "already exists" in words(leak)
    assert (tmp_path / written).read_text() == first


@pytest.mark.parametrize(("description", "box", "written"), FILES)
@pytest.mark.parametrize(
    ("name", "why"), [("", "type a file name"), (".", "must end in"), ("plain/{}", "is a file, not a folder")]
)
def test_an_unusable_file_name_is_an_error_in_place(leak, tmp_path, monkeypatch, description, box, written, name, why):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain").write_text("not a folder")

    save(leak, description, box, name.format(written))

    assert f"The {box.lower()} was not written" in words(leak) and why in words(leak)
    assert "Errno" not in words(leak)


def test_what_is_saved_is_what_was_checked(leak, tmp_path):
    cells(leak)[1].value = "ask"
    leak.save(tmp_path / "new.yaml")

    assert pf.load(CASES / "public-issue-leak", permissions=tmp_path / "new.yaml") == leak.project


def test_hundreds_of_tools_are_paged_and_filtered_and_a_flip_hits_the_tool_shown(tmp_path):
    bench = family(tmp_path, "fleet", 6, leaky=True).workbench()
    panel = tab(bench, "Matrix")
    assert "1 to 10 of 312" in words(panel) and len(cells(bench)) == 60

    click(panel, "Next")
    assert "11 to 20 of 312" in words(panel) and "read0_0" not in words(panel)

    [search] = visible(panel, w.Text)
    search.value = "no such tool"
    assert "No tools match" in words(panel) and not cells(bench)

    search.value = "HAND_DOWN5"
    assert [cell.value for cell in cells(bench)] == ["deny"] * 5 + ["allow"]
    cells(bench)[5].value = "deny"
    added = bench.project.spec.permissions[-1]
    assert (added.roles, added.tools, added.effect) == (("agent5",), ("hand_down5",), "deny")
    assert bench.result.rules["no-leak"].status == "VERIFIED"


def test_roles_and_entries_are_paged_and_filtered_too():
    roles = [f"role{number:02}" for number in range(12)]
    bench = project(
        actors={role: {"roles": [role]} for role in roles},
        actions={"pay": {}},
        permissions=[{"id": f"for-{role}", "role": role} for role in roles],
        rules=[{"id": "no-pay", "kind": "forbidden_action", "action": "pay"}],
    ).workbench()
    entries = tab(bench, "Entries")

    visible(entries, w.Text)[0].value = "role11"
    [switch] = visible(entries, w.Checkbox)
    switch.value = False
    click(tab(bench, "Matrix"), "Next")

    assert [cell.value for cell in cells(bench)] == ["allow"] * 5 + ["deny"]
    assert [entry.id for entry in bench.project.spec.permissions] == [f"for-{role}" for role in roles[:11]]


def test_while_a_check_runs_nothing_of_the_old_verdict_shows(leak, monkeypatch):
    gate = Gate(monkeypatch)

    cells(leak)[1].value = "ask"

    assert "Checking" in banner(leak)
    assert "COUNTEREXAMPLE" not in words(leak) + repr(leak)
    gate.open.set()
    assert verdict(leak) == "VERIFIED"


def test_a_check_that_a_newer_change_overtook_never_shows(leak, monkeypatch):
    gate, shown = Gate(monkeypatch), []
    leak.children[0].observe(lambda _: shown.append(banner(leak)), "value")

    cells(leak)[1].value = "ask"
    cells(leak)[0].value = "deny"
    gate.open.set()

    assert verdict(leak) == "GOAL_BLOCKED"
    assert [each for each in shown if "Checking" not in each] == [banner(leak)]


def test_a_change_before_the_first_verdict_is_still_compared_with_the_start(monkeypatch):
    gate = Gate(monkeypatch)
    bench = case("public-issue-leak").workbench()

    cells(bench)[1].value = "ask"
    gate.open.set()

    assert verdict(bench) == "VERIFIED"
    assert "✗ COUNTEREXAMPLE → ✓ VERIFIED" in words(bench)


def test_until_the_start_is_checked_to_its_end_there_is_no_before_column(monkeypatch):
    gate = Gate(monkeypatch)
    bench, held = case("public-issue-leak").workbench(), session.check_verdict
    slow, first = threading.Event(), bench.project.spec

    def slow_at_the_start(spec, *rest):
        assert spec is not first or slow.wait(PATIENCE)
        return held(spec, *rest)

    monkeypatch.setattr(session, "check_verdict", slow_at_the_start)
    cells(bench)[1].value = "ask"
    gate.open.set()

    assert bench.result.verdict == "VERIFIED"
    assert "has not finished" in words(bench) and "→ ✓ VERIFIED" not in words(bench)
    click(bench, "Cancel")
    slow.set()
    settle(bench)
    assert "→ ✓ VERIFIED" not in words(bench) and "VERIFIED" in banner(bench)
    click(bench, "Check again")
    settle(bench)
    assert "✗ COUNTEREXAMPLE → ✓ VERIFIED" in words(bench)


def test_a_repair_asked_for_during_a_check_follows_it(monkeypatch):
    bench = pf.example("starter").with_budget("refund-budget", limit=100).workbench()
    assert verdict(bench) == "VERIFIED"
    gate = Gate(monkeypatch)

    control(bench, "Limit of refund-budget").value = "1,500"
    click(bench, "Repair")
    assert "a repair follows" in words(bench) and bench.project.spec.budgets[0].limit.fixed == 1500
    gate.open.set()
    settle(bench)

    click(bench, "Apply")
    assert verdict(bench) == "VERIFIED"


def test_an_export_asked_for_during_a_check_is_of_that_check(leak, monkeypatch, tmp_path):
    gate = Gate(monkeypatch)
    cells(leak)[1].value = "ask"
    control(leak, "Report file").value = str(tmp_path / "report.json")
    click(leak, "Export report")
    gate.open.set()
    settle(leak)

    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "VERIFIED"


def test_a_save_straight_after_a_refused_value_is_held_back_once(tmp_path):
    bench, path = case("budget-misses-a-tool").workbench(), tmp_path / "new.yaml"
    control(bench, "Limit of refund-cap").value = "99,5"

    save(bench, "Save permissions", "Permissions file", path)
    assert "“99,5” was refused" in words(bench) and "Nothing was saved" in words(bench) and not path.exists()

    click(bench, "Save permissions")
    assert "“99,5” was refused" in words(bench) and f"Saved {path}" in words(bench) and path.exists()


def test_a_limit_from_the_project_can_be_cleared():
    limited = pf.Project.from_dict(case("forty-steps-deep").to_dict() | {"limits": {"max_depth": 3}})
    bench = limited.workbench()
    assert verdict(bench) == "INCONCLUSIVE"

    control(bench, "Most calls in a row").value = ""

    assert verdict(bench) == bench.project.check().verdict == "COUNTEREXAMPLE"
    assert "Most calls in a row · 3 → not set" in words(bench)
    assert pf.replay(bench.result.bundle()).result.verdict == "COUNTEREXAMPLE"


def test_no_advice_names_a_flag():
    for advice in (*reasons.STOPS.values(), *search._WHAT_RAN_OUT.values(), *wording.CAVEATS.values()):
        assert "--" not in views.shown(Banner("word", advice))


def test_a_condition_is_added_to_an_entry_and_taken_off_again(leak):
    cells(leak)[1].value = "deny"
    assert verdict(leak) == "GOAL_BLOCKED"
    condition = control(leak, "Condition of deny-open_pull_request")

    condition.value = ' holds("secret") and repo == "public" '
    assert verdict(leak) == "VERIFIED"
    assert cells(leak)[1].value == "allow" and "some" in words(tab(leak, "Matrix"))
    assert condition.value == leak.project.spec.permissions[-1].when.text == 'holds("secret") and repo == "public"'

    condition.value = ""
    assert verdict(leak) == "GOAL_BLOCKED"


def test_a_change_that_arrives_after_the_page_has_turned_reaches_what_the_user_saw():
    tools = [f"tool{number:02}" for number in range(25)]
    bench = project(
        actions={tool: {} for tool in tools},
        permissions=[{"id": tool, "tool": tool} for tool in tools],
        rules=[{"id": tool, "kind": "forbidden_action", "action": tool} for tool in tools],
    ).workbench()
    seen = [cells(bench)[0], control(bench, "Use tool01"), control(bench, "Check rule tool02")]
    for title in ("Matrix", "Entries", "Checks"):
        click(tab(bench, title), "Next")

    seen[0].value, seen[1].value, seen[2].value = "deny", False, False

    assert [key for key, each in bench.result.rules.items() if each.status == "VERIFIED"] == tools[:2]
    assert "rules off · tool02" in banner(bench)


def test_a_change_to_an_entry_that_has_gone_is_refused(leak):
    cells(leak)[1].value = "deny"
    seen = control(leak, "Use deny-open_pull_request")
    leak.undo()

    seen.value = False

    assert "an earlier change took 'deny-open_pull_request' away" in words(leak)
    assert leak.project == case("public-issue-leak")


def test_an_entry_that_is_off_survives_another_with_its_id(leak):
    cells(leak)[1].value = "deny"
    control(leak, "Use deny-open_pull_request").value = False
    cells(leak)[1].value = "deny"

    assert [each.value for each in visible(tab(leak, "Entries"), w.Checkbox)] == [True, True, False, True]


def test_every_control_has_a_label(leak):
    open_tab(leak, "Routes")
    controls = visible(leak, (w.Text, w.Dropdown, w.Checkbox, w.Button))

    assert len(controls) > 30 and all(each.description for each in controls)


def test_a_running_check_shows_progress_and_can_be_cancelled_and_run_again(leak, monkeypatch):
    gate = Gate(monkeypatch)
    cells(leak)[1].value = "ask"
    assert gate.reached.wait(PATIENCE)
    gate.clock._next_report = 0
    gate.clock.report("depth 7")
    assert "depth 7" in words(leak)

    click(leak, "Cancel")
    gate.open.set()

    assert verdict(leak) == "INCONCLUSIVE"
    assert "INTERRUPTED" in banner(leak)
    assert not named(leak, "Cancel") and "depth 7" not in words(leak)
    click(leak, "Check again")
    assert verdict(leak) == "VERIFIED"


def test_a_check_that_crashes_leaves_no_verdict_and_says_why(leak, monkeypatch):
    def crash(*_):
        raise MemoryError("<too big>")

    with monkeypatch.context() as patch:
        patch.setattr(session, "check_verdict", crash)
        cells(leak)[1].value = "ask"
        with pytest.raises(pf.UsageError, match="the check failed"):
            _ = leak.result

    assert "No verdict" in banner(leak)
    assert "MemoryError: <too big>" in words(leak)
    click(leak, "Check again")
    assert verdict(leak) == "VERIFIED"


@pytest.mark.parametrize("name", [*HOSTILE, "$x$"])
def test_a_hostile_name_stays_text_in_every_panel(name):
    bench = project(
        actors={name: {"roles": [name]}},
        actions={name: {}},
        permissions=[{"id": name, "role": [name], "tool": [name]}],
        budgets=[{"id": name, "tool": [name], "limit": 2, "charge": 1}],
        rules=[{"id": name, "kind": "forbidden_action", "action": [name]}],
    ).workbench()
    assert verdict(bench) == "COUNTEREXAMPLE"
    assert "<script" not in markup(bench)
    assert all(name in words(tab(bench, title)) for title in ("Matrix", "Entries", "Budgets", "Checks", "Steps"))
    assert name in words(open_tab(bench, "Routes")) and "<script" not in markup(bench)

    cells(bench)[0].value = "deny"

    assert bench.result.rules[name].status == "VERIFIED"
    assert "<script" not in markup(bench)


def test_without_a_kernel_the_output_still_gives_the_verdict(leak):
    bundle = leak._repr_mimebundle_()

    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert "COUNTEREXAMPLE" in bundle["text/html"] and "COUNTEREXAMPLE" in bundle["text/plain"]
