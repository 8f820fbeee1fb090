"""What the pictures say, and that they can be drawn anywhere."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from support import EXPECTED, HOSTILE, case, family, project

import policyfuzz as pf

SVG = "{http://www.w3.org/2000/svg}"


def drawn(graph, kind):
    """The lines of text of each node or edge in the laid-out picture."""
    groups = [each for each in ElementTree.fromstring(graph.svg).iter(f"{SVG}g") if each.get("class") == kind]
    return [[" ".join(text.text.split()) for text in each.iter(f"{SVG}text")] for each in groups]


def words(graph):
    return [" ".join(text.text.split()) for text in ElementTree.fromstring(graph.svg).iter(f"{SVG}text")]


def inches(graph):
    return float(ElementTree.fromstring(graph.svg).get("width").removesuffix("pt")) / 72


def chain(length):
    return project(
        state={"stage": {"type": f"0..{length}"}},
        actions={f"go{n}": {"requires": f"stage == {n}", "effects": ["stage += 1"]} for n in range(length)},
        rules=[{"id": "end", "kind": "forbidden_state", "when": f"stage == {length}"}],
    )


def leak(name):
    return project(
        stores={"vault": {"labels": [name]}, "out": {"external": True}, name: {}},
        actions={name: {"reads": ["vault"]}, "send": {"writes": ["out"]}},
        rules=[{"id": name, "kind": "sensitive_data_flow", "label": name}],
    )


def test_a_witness_shows_its_calls_totals_and_breaking_step():
    first, second = drawn(case("split-refund").check(engine="explicit").witness().graph(), "node")
    call = "refund(customer_id=alice, amount=60)"
    assert first == ["1. agent", call, "permitted by small-refunds", "• total refund-exposure[alice]: 60 of 100"]
    assert second[:3] == ["2. agent", call, "permitted by small-refunds"]
    assert second[3:] == ["• total refund-exposure[alice]: 120 of 100 (over)", "BREAKS refund-exposure"]


@pytest.mark.parametrize(
    ("name", "subject", "line"),
    [
        ("broken-from-the-start", None, "Before any call"),
        ("ask-on-the-wrong-step", "salaries", "1. hr, a person approves"),
        ("agent-edits-its-settings", "no-wipe", "• auto_approve: false → true"),
        ("public-issue-leak", "private-work", "REACHES private-work"),
        ("counter-overflows", "OUT_OF_RANGE", "OUT_OF_RANGE"),
    ],
)
def test_each_kind_of_witness_says_what_it_is(name, subject, line):
    assert line in words(case(name).check().witness(subject).graph())


def test_each_call_names_the_entry_that_let_it_through():
    witness = case("leak-through-shared-notes").check().witness()

    permitted = [box[2] for box in drawn(witness.graph(), "node")]

    assert permitted == [
        f"permitted by {entry}" for entry in ("analyst-crm", "analyst-notes", "mailer-notes", "mailer-mail")
    ]


def test_only_a_witness_with_several_actors_has_lanes():
    assert drawn(case("leak-through-shared-notes").check().witness().graph(), "node actor") == [["analyst"], ["mailer"]]
    assert drawn(case("split-refund").check().witness().graph(), "node actor") == []


def test_a_name_is_not_broken_unless_it_is_very_long():
    name = "google_workspace.get_gmail_messages_content_batch_for_user"
    result = leak(name).check()
    for graph in (result.witness().graph(), result.flow_graph(), result.state_graph()):
        assert all(name in line for line in words(graph) if "google" in line or "user" in line)

    rows = drawn(leak(f"{name}/{name}").check().witness().graph(), "node")[0][1:4]
    assert "".join(rows) == f"{name}/{name}()"
    assert all(row.endswith(("_", ".", "/", ")")) for row in rows)


def test_the_total_that_is_over_is_shown_among_many():
    rules = [{"id": f"r{n}", "kind": "cumulative_limit", "action": "go", "limit": 0 if n == 5 else 9} for n in range(6)]
    shown = words(project(actions={"go": {}}, rules=rules).check().witness("r5").graph())
    assert "• total r5: 1 of 0 (over)" in shown
    assert "• 2 more totals" in shown


def test_a_repeated_call_is_folded():
    boxes = drawn(case("forty-steps-deep").check().witness().graph(), "node")
    assert [box[0] for box in boxes] == ["1. agent", "2 to 39. agent", "40. agent"]


def test_forty_different_calls_fit_a_page():
    graph = chain(40).check().witness().graph()
    assert {box[0]: box[1] for box in drawn(graph, "node")} == {f"{n + 1}. agent": f"go{n}()" for n in range(40)}
    assert len(drawn(graph, "edge")) == 39
    assert inches(graph) < 11


def test_the_middle_of_a_longer_witness_is_folded():
    boxes = drawn(chain(60).check().witness().graph(), "node")
    assert len(boxes) == 48
    assert ["25 to 37.", "13 more calls", "permitted by default"] in boxes


def test_the_flow_graph_numbers_the_leak():
    shared = case("leak-through-shared-notes")
    tools = ["read_crm", "write_note", "read_note", "send_mail"]
    assert sorted(drawn(shared.flow_graph(), "edge")) == sorted([tool] for tool in tools)
    graph = shared.check().flow_graph()
    assert sorted(drawn(graph, "edge")) == [[f"{n}. {tool}"] for n, tool in enumerate(tools, 1)]
    assert ["outbox", "(external)"] in drawn(graph, "node")


def test_the_flow_graph_leaves_out_what_is_not_permitted():
    assert ["read_note"] not in drawn(case("leak-through-shared-notes").without("mailer-notes").flow_graph(), "edge")


@pytest.mark.parametrize("spare_stores", [0, 20])
def test_the_flow_graph_shows_what_steered_the_agent(spare_stores):
    data = case("public-issue-leak").to_dict()
    data["stores"] |= {f"spare{n}": {} for n in range(spare_stores)}
    graph = pf.Project.from_dict(data).check().flow_graph("steered-leak")
    assert "Thick arrows carry secret; dashed ones carry untrusted." in words(graph)
    assert {"1. read_repo", "2. read_repo", "3. open_pull_request"} <= set(words(graph))


def test_the_flow_of_a_large_project_stays_small(tmp_path):
    fleet = family(tmp_path, "fleet", 4, leaky=True)
    assert len(drawn(fleet.flow_graph(), "node")) == 7
    assert "38 stores" in words(fleet.flow_graph())
    result = fleet.check()
    assert len(drawn(result.flow_graph(), "edge")) == len(result.witness())
    assert inches(result.flow_graph()) < 10


def test_a_small_state_graph_is_whole():
    graph = case("gate-misses-a-copy").state_graph()
    assert sorted(drawn(graph, "node")) == [
        ["BREAKS no-leak"],
        ["agent holds secret"],
        ["agent holds secret", "drafts holds secret"],
        ["drafts holds secret"],
        ["start"],
    ]
    assert repr(graph).startswith("All 4 states")


def test_a_call_that_breaks_two_rules_points_at_both():
    rules = [{"id": name, "kind": "forbidden_action", "action": "go"} for name in "ab"]
    graph = project(actions={"go": {}}, rules=rules).state_graph()
    assert sorted(drawn(graph, "node")) == [["BREAKS a"], ["BREAKS b"], ["start"]]


@pytest.mark.parametrize(("most", "opening"), [(5, "All 5 states"), (4, "A sample of 4"), (1, "A sample of 1")])
def test_a_state_graph_says_when_it_is_a_sample(most, opening):
    graph = chain(5).state_graph(most)
    assert repr(graph).startswith(opening)
    assert any(line.startswith("A sample") for line in words(graph)) == (most < 5)


def test_a_dense_state_graph_is_thinned_and_says_so():
    graph = case("verified-transfers").state_graph()
    assert len(drawn(graph, "edge")) == len(drawn(graph, "node")) - 1
    assert "Only the first way found to each box is drawn." in words(graph)


def test_the_depth_chart_shows_the_counts():
    result = case("verified-transfers").check(engine="explicit")
    counts = [str(count) for count in result.stats["states_per_depth"]]
    assert len(counts) > 2
    assert set(counts) <= set(words(result.depth_chart()))
    assert repr(result.depth_chart()).endswith(", ".join(counts))
    deep = case("forty-steps-deep").check(engine="explicit").depth_chart()
    assert "New states at each depth, 3 depths to a bar" in words(deep)


@pytest.mark.parametrize("name", sorted(EXPECTED))
def test_every_case_can_be_drawn(name):
    result = case(name).check()
    graphs = [result.depth_chart(), *(witness.graph() for witness in result.witnesses)]
    for graph in graphs + ([result.flow_graph()] if result.spec.model.stores else []):
        assert words(graph)
        assert inches(graph) < 12


@pytest.mark.parametrize("name", [*HOSTILE, "\\N \\l \\G", "&lt;", "<b>"])
def test_names_stay_text(name):
    result = leak(name).check()
    for graph in (result.witness().graph(), result.flow_graph(), result.state_graph()):
        assert any(name in line for line in words(graph))
        tags = {each.tag.removeprefix(SVG) for each in ElementTree.fromstring(graph.svg).iter()}
        assert tags <= {"svg", "g", "title", "path", "polygon", "text"}


@pytest.mark.parametrize("length", [12, 60])
def test_wide_characters_stay_in_their_box(length):
    rule = {"id": "r", "kind": "forbidden_action", "action": "退" * length}
    svg = ElementTree.fromstring(project(actions={"退" * length: {}}, rules=[rule]).check().witness().graph().svg)
    right = max(map(float, re.findall(r"([\d.]+),", next(svg.iter(f"{SVG}path")).get("d"))))
    texts = list(svg.iter(f"{SVG}text"))
    assert sum(text.text.count("退") for text in texts) == length
    for text in texts:  # such a character is as wide as the font is high
        assert float(text.get("x")) + text.text.count("退") * float(text.get("font-size")) < right - 5


def test_a_graph_is_saved_as_svg_or_dot(tmp_path):
    graph = leak("退款").check().witness().graph()
    for name, content in (("g.svg", graph.svg), ("g.dot", graph.dot)):
        graph.save(tmp_path / name)
        assert (tmp_path / name).read_text(encoding="utf-8") == content
    assert graph.dot.startswith("digraph")
    assert "BREAKS 退款" in graph.dot


def test_what_cannot_be_drawn_says_why(tmp_path):
    wide = project(
        actions={"go": {"args": {"n": "1..9999"}}}, rules=[{"id": "r", "kind": "forbidden_action", "action": "go"}]
    )
    for draw, why in (
        (wide.flow_graph, "no stores"),
        (wide.state_graph, "small projects"),
        (lambda: wide.check().flow_graph("r"), "not a sensitive_data_flow"),
        (lambda: chain(2).state_graph(0), "max_states"),
        (lambda: chain(2).state_graph().save(tmp_path / "g.png"), ".svg or .dot"),
    ):
        with pytest.raises(pf.UsageError, match=why):
            draw()


@pytest.mark.slow
def test_no_system_graphviz_is_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    script = "import policyfuzz as pf; print('BREAKS' in pf.example().check().witness().graph().svg)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "True\n"


def test_threads_can_draw_at_once():
    graphs = [leak(f"thread{n}").flow_graph() for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        for n, shown in enumerate(pool.map(words, graphs)):
            assert f"thread{n}" in shown
