"""The workbench, worked through its widgets as a browser would."""

import html
import re
import threading

import ipywidgets as w
import pytest
from support import CASES, HOSTILE, case, family, project

import policyfuzz as pf
from policyfuzz.notebook import workbench
from policyfuzz.repair import search

PATIENCE = 120  # seconds; only a failing test waits this long


def visible(widget, kind=w.Widget):
    if widget.layout.display == "none":
        return []
    inside = [each for child in getattr(widget, "children", ()) for each in visible(child, kind)]
    return [widget] * isinstance(widget, kind) + inside


def markup(widget):
    return "\n".join(each.value for each in visible(widget, w.HTML))


def words(widget):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup(widget))).split())


def tab(bench, title):
    [tabs] = visible(bench, w.Tab)
    return tabs.children[tabs.titles.index(title)]


def named(widget, description):
    return [each for each in visible(widget) if getattr(each, "description", None) == description]


def click(widget, description, index=0):
    found = named(widget, description)[index]
    assert not found.disabled
    found.click()


def cells(bench):
    return visible(tab(bench, "Matrix"), w.Dropdown)


def banner(bench):
    return words(bench.children[0])


def verdict(bench):
    """The settled verdict, which the page and the code must agree on."""
    settled = bench.result.verdict
    assert settled in banner(bench)
    return settled


def file_box(bench):
    return visible(bench, w.Text)[-1]


class Gate:
    """Holds each check at its start until the test lets it through."""

    def __init__(self, monkeypatch):
        self.reached, self.open, real = threading.Event(), threading.Event(), workbench.check

        def held(spec, settings, clock, memo):
            self.clock = clock
            self.reached.set()
            assert self.open.wait(PATIENCE)
            return real(spec, settings, clock, memo)

        monkeypatch.setattr(workbench, "check", held)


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
    [switch], [limit] = visible(tab(bench, "Budgets"), w.Checkbox), named(bench, "limit")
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

    named(bench, "approver")[0].value = "careless"

    assert bench.result.rules["keys"].status == "COUNTEREXAMPLE"


def test_a_limit_cuts_the_search_off_beside_the_verdict_until_it_is_cleared():
    bench = case("forty-steps-deep").workbench()
    [depth] = named(bench, "max_depth")

    depth.value = "3"
    assert verdict(bench) == "INCONCLUSIVE"
    assert "MAX_DEPTH" in banner(bench)

    depth.value = ""
    assert verdict(bench) == "COUNTEREXAMPLE"


@pytest.mark.parametrize(
    ("control", "typed", "message"),
    [
        ("limit", "lots", "must be a whole number, not 'lots'"),
        ("limit", "-1", "at least 0"),
        ("max_states", "0", "at least 1"),
        ("timeout", "soon", "timeout must be a number"),
    ],
)
def test_a_wrong_value_shows_an_error_in_place_and_is_taken_back(control, typed, message):
    bench = case("budget-misses-a-tool").workbench()
    result, [box] = bench.result, named(bench, control)
    before = box.value

    box.value = typed

    assert message in words(bench)
    assert (box.value, bench.result) == (before, result)
    box.value = "150"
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
    assert not named(leak, "Apply") and named(leak, "Repair")[0].disabled


def test_the_best_fix_keeps_work_and_can_be_applied_while_alternatives_are_sought(leak, monkeypatch):
    seeking, go_on = threading.Event(), threading.Event()
    with_others = search._Search.with_others

    def slowly(self, outcome):
        seeking.set()
        go_on.wait(60)
        return with_others(self, outcome)

    monkeypatch.setattr(search._Search, "with_others", slowly)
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


@pytest.mark.parametrize(("description", "written"), [("Save permissions", "new.yaml"), ("Export report", "new.html")])
def test_saving_writes_a_new_file_and_refuses_an_existing_one(leak, tmp_path, description, written):
    file_box(leak).value = str(tmp_path / "new.yaml")
    click(leak, description)
    first = (tmp_path / written).read_text()
    assert f"Saved {tmp_path / written}" in words(leak)

    cells(leak)[0].value = "deny"
    assert verdict(leak) == "GOAL_BLOCKED"
    click(leak, description)

    assert "already exists" in words(leak)
    assert (tmp_path / written).read_text() == first


@pytest.mark.parametrize("description", ["Save permissions", "Export report"])
@pytest.mark.parametrize("name", ["", ".", "plain/new.yaml"])
def test_an_unusable_file_name_is_an_error_in_place(leak, tmp_path, monkeypatch, description, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain").write_text("not a folder")
    file_box(leak).value = name

    click(leak, description)

    assert "✗ Error" in words(leak)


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
    assert named(leak, "Repair")[0].disabled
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
    monkeypatch.setattr(workbench, "_SHORT_WAIT", PATIENCE)
    gate = Gate(monkeypatch)
    bench = case("public-issue-leak").workbench()

    cells(bench)[1].value = "ask"
    gate.open.set()

    assert verdict(bench) == "VERIFIED"
    assert "✗ COUNTEREXAMPLE → ✓ VERIFIED" in words(bench)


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
        patch.setattr(workbench, "check", crash)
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
    assert all(name in words(tab(bench, title)) for title in ("Matrix", "Entries", "Budgets"))

    cells(bench)[0].value = "deny"

    assert bench.result.rules[name].status == "VERIFIED"
    assert "<script" not in markup(bench)


def test_without_a_kernel_the_output_still_gives_the_verdict(leak):
    bundle = leak._repr_mimebundle_()

    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert "COUNTEREXAMPLE" in bundle["text/html"] and "COUNTEREXAMPLE" in bundle["text/plain"]
