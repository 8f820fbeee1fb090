"""The workbench on projects with a default, sets, optional values and computed limits."""

from support import FIXTURES, project
from support.widgets import cells, click, control, open_tab, verdict, words

import policyfuzz as pf

RULES = [{"id": "r", "kind": "forbidden_action", "action": "wipe"}]


def bench_of(name):
    return pf.load(FIXTURES / "business" / f"{name}.yaml").workbench()


def test_the_matrix_follows_the_default():
    bench = bench_of("ask-by-default")
    assert [cell.value for cell in cells(bench)] == ["allow", "ask"] and "gets \u201cask\u201d" in words(bench)

    control(bench, "If no entry matches").value = "allow"
    assert [cell.value for cell in cells(bench)] == ["allow", "allow"]
    assert bench.result.rules["to-chat"].status == "COUNTEREXAMPLE"

    control(bench, "If no entry matches").value = "deny"
    assert [cell.value for cell in cells(bench)] == ["allow", "deny"] and "default" not in bench.project.to_dict()
    bench.undo()
    assert control(bench, "If no entry matches").value == "allow"


def test_a_project_without_permissions_allows_by_default():
    bench = project(actions={"wipe": {}}, rules=RULES).workbench()
    assert control(bench, "If no entry matches").value == "allow"

    control(bench, "If no entry matches").value = "ask"

    assert verdict(bench) == "VERIFIED"


def test_a_fix_that_writes_the_default_out_is_applied_whole():
    bench = project(actions={"look": {}, "wipe": {}}, default="allow", rules=RULES).workbench()
    best = bench.repair().best
    bench.apply()

    assert bench.project == best.project and verdict(bench) == "VERIFIED"


def test_a_computed_limit_can_be_typed():
    bench = bench_of("cap-for-each-owner")
    box = control(bench, "Limit of b1")
    box.value = "payd[o]"
    assert "did you mean 'paid'?" in words(bench) and box.value == "paid[o]"

    box.value = "paid[o] + 1"

    assert bench.result.rules["each-order"].status == "COUNTEREXAMPLE"


def test_a_set_is_typed_with_commas():
    steps = open_tab(bench_of("returned-twice"), "Steps")
    control(steps, "items").value = "shoes, mouse"
    click(steps, "Try")
    assert "return_items(items=[mouse, shoes])" in words(steps) and "refunded 0 \u2192 110" in words(steps)

    control(steps, "items").value = "camera, camera"
    click(steps, "Try")
    assert "refused" in words(steps)


def test_none_can_be_chosen():
    optional = project(
        types={"user": ["ann"]},
        state={"session": {"type": "user?", "initial": "ann"}},
        actions={"wipe": {"args": {"u": "user?"}, "effects": "session = u"}},
        rules=RULES,
    )
    steps = open_tab(optional.workbench(), "Steps")
    control(steps, "u").label = "none"
    click(steps, "Try")

    assert "session ann \u2192 none" in words(steps)
