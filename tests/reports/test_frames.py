"""The pandas frames and their CSV."""

import csv
import io

import pandas as pd
import pytest
from support import case, project

import policyfuzz as pf

TEXT, COUNT, FLAG = "string", "Int64", "boolean"


def texts(names):
    return dict.fromkeys(names.split(), TEXT)


COLUMNS = {
    "findings": texts("id rule kind") | {"severity": "category", "steps": COUNT, "shortest": FLAG, "explanation": TEXT},
    "rules": texts("rule kind")
    | {"severity": "category"}
    | texts("status caveats holds_because")
    | {"vacuous": FLAG, "why": TEXT},
    "steps": texts("kind id")
    | {"step": COUNT}
    | texts("actor action tool resource")
    | {"args": "object", "asked": FLAG}
    | texts("permissions changes budgets totals breaks conversation")
    | {"failed": FLAG}
    | texts("period facts"),
    "frontier": texts("kind id")
    | {"slice": COUNT, "engine": TEXT, "depth": COUNT, "new_states": "Float64"}
    | {"calls_examined": COUNT, "calls_enabled": COUNT, "cut_off": TEXT, "search": COUNT, "partial": FLAG},
    "coverage": texts("kind id") | {"enabled": FLAG} | texts("why_not in_findings in_goals"),
    "permissions": texts("role tool") | {"effect": "category", "conditional": FLAG} | texts("entries enforces"),
}


def shape(frame):
    return [(name, str(dtype)) for name, dtype in frame.dtypes.items()]


def rows(frame, *columns):
    return [tuple(None if value is pd.NA else value for value in row) for row in frame[list(columns)].to_numpy(object)]


def locked():
    rules = [{"id": "r", "kind": "forbidden_action", "action": "go"}]
    return project(actions={"go": {}, "rest": {}}, permissions=[{"role": "agent", "tool": "rest"}], rules=rules)


@pytest.mark.parametrize("name", COLUMNS)
def test_columns_and_dtypes_never_change(name):
    for result in (case("public-issue-leak").check(), locked().check(), case("split-refund").check(timeout=0)):
        assert shape(getattr(result, f"{name}_frame")()) == list(COLUMNS[name].items())


def test_frames_with_nothing_to_say_have_no_rows():
    assert locked().check().findings_frame().empty
    assert locked().check().steps_frame().empty
    steps = case("broken-from-the-start").check().witness().steps_frame()
    assert steps.empty
    assert shape(steps) == list(COLUMNS["steps"].items())


def test_findings():
    frame = case("public-issue-leak").check().findings_frame()
    assert rows(frame, "id", "rule", "steps", "shortest") == [
        ("PF-000001", "steered-leak", 3, True),
        ("PF-000002", "any-leak", 2, True),
    ]
    assert (frame.severity > "medium").all()


def test_steps():
    frame = case("split-refund").check(engine="explicit").witness().steps_frame()
    args = {"customer_id": "alice", "amount": 60}
    assert rows(frame, "step", "args", "totals", "breaks") == [
        (1, args, "refund-exposure[alice]: 0 -> 60 of 100", ""),
        (2, args, "refund-exposure[alice]: 60 -> 120 of 100", "refund-exposure"),
    ]


def counter():
    return project(
        state={"n": {"type": "0..5"}},
        actions={"up": {"requires": "n < 4", "effects": ["n += 1"]}},
        rules=[{"id": "top", "kind": "forbidden_state", "when": "n == 5"}],
    )


def test_the_frontier_counts_each_depth():
    frame = counter().check(engine="explicit", reduce=False).frontier_frame()
    assert rows(frame, "depth", "new_states", "cut_off") == [(depth, 1, None) for depth in range(5)]
    assert list(frame.calls_enabled > 0) == [True, True, True, True, False]
    assert (frame.calls_examined >= frame.calls_enabled).all()


@pytest.mark.parametrize("limit", ["max_depth", "max_states", "max_transitions"])
def test_the_frontier_names_the_cut_off_where_the_search_stopped(limit):
    frame = counter().check(engine="explicit", reduce=False, **{limit: 2}).frontier_frame()
    assert rows(frame, "cut_off") == [(None,)] * (len(frame) - 1) + [(limit.upper(),)]


def test_a_question_that_was_never_searched_keeps_its_row():
    assert rows(counter().check(timeout=0).frontier_frame(), "id", "cut_off")[-1] == ("top", "TIMEOUT")


def guarded():
    return project(
        state={"open": "bool"},
        actions={"pay": {"args": {"n": "1..3"}}, "look": {}, "enter": {"requires": "open"}, "wipe": {}},
        permissions=[
            {"id": "pay", "role": "agent", "tool": "pay"},
            {"id": "look", "role": "agent", "tool": "look", "effect": "ask"},
            {"id": "enter", "role": "agent", "tool": "enter"},
            {"id": "not-3", "role": "agent", "tool": "pay", "when": "n == 3", "effect": "deny"},
            {"id": "no-wipe", "role": "agent", "tool": "wipe", "effect": "deny"},
        ],
        rules=[{"id": "unpaid", "kind": "forbidden_action", "action": "pay"}],
        goals=[{"id": "see", "workflow": ["look"]}],
    )


def test_coverage_of_actions_and_entries():
    assert rows(guarded().check().coverage_frame(), *COLUMNS["coverage"]) == [
        ("action", "pay", True, None, "unpaid", ""),
        ("action", "look", True, None, "", "see"),
        ("action", "enter", False, "its requires never holds where it is permitted", "", ""),
        ("action", "wipe", False, "never permitted", "", ""),
        ("permission", "pay", True, None, "unpaid", ""),
        ("permission", "look", True, None, "", "see"),
        ("permission", "enter", False, "no call that it matches ever happens", "", ""),
        ("permission", "not-3", True, None, "", ""),
        ("permission", "no-wipe", False, "it never refuses a call that is granted", "", ""),
    ]


def test_undecided_coverage_is_missing_rather_than_false():
    assert pf.example().check(timeout=0).coverage_frame().enabled.isna().all()


def test_the_matrix():
    assert rows(guarded().permissions_frame(), "tool", "effect", "conditional") == [
        ("pay", "allow", True),
        ("look", "ask", False),
        ("enter", "allow", False),
        ("wipe", "deny", False),
    ]


def test_repair_candidates():
    repair = pf.example().repair()
    frame, nothing = repair.candidates_frame(), locked().repair().candidates_frame()
    assert rows(frame, "size", "outcome") == [(len(each.edits), each.outcome) for each in repair.candidates]
    assert "REPAIRS" in set(frame.outcome)
    expected = dict.fromkeys(("candidate", "size", "asks"), COUNT) | texts("edits outcome why")
    assert shape(frame) == shape(nothing) == list(expected.items())


def test_comparison():
    frame = pf.compare(pf.example(), pf.example().with_budget("refund-budget", limit=100)).frame()
    assert rows(frame, *frame.columns) == [
        ("rule", "refund-exposure", "COUNTEREXAMPLE", 2, "VERIFIED", None, True),
        ("goal", "refund-a-customer", "REACHABLE", 1, "REACHABLE", 1, False),
    ]
    assert shape(frame) == shape(pf.compare(locked(), locked()).frame())


def read(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1"])
@pytest.mark.parametrize("dtype", ["object", "string", "category"])
def test_a_formula_stays_text_in_cells_headers_and_the_index(text, dtype):
    frame = pd.DataFrame({text: pd.Series([text], dtype=dtype)}).set_axis(pd.Index([text], name="key"))
    assert read(pf.to_csv(frame)) == [["key", "'" + text], ["'" + text] * 2]


def test_other_values_reach_the_file_unchanged(tmp_path):
    frame = pd.DataFrame({"name": ['退款, "a=b"\nc'], "n": [-5]})
    text = pf.to_csv(frame, tmp_path / "out.csv")
    assert read(text) == [["name", "n"], ['退款, "a=b"\nc', "-5"]]
    assert (tmp_path / "out.csv").read_bytes() == text.encode("utf-8-sig")


def test_counts_stay_whole_numbers_beside_missing_ones():
    frame = pd.DataFrame({"id": ["a", "b"], "n": pd.Series([2**53 + 1, None], dtype=COUNT)})
    assert read(pf.to_csv(frame))[1:] == [["a", str(2**53 + 1)], ["b", ""]]


@pytest.mark.parametrize("name", COLUMNS)
def test_an_exported_frame_keeps_its_header_and_rows(name):
    for result in (locked().check(), guarded().check()):
        frame = getattr(result, f"{name}_frame")()
        header, *body = read(pf.to_csv(frame))
        assert (header, len(body)) == (list(COLUMNS[name]), len(frame))
