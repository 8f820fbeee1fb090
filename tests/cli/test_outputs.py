"""No output lands on an input, and no run loses a finding that it did not disprove."""

import json
import os
from pathlib import Path

import pytest
from support import CASES, replace_in

import policyfuzz as pf

TOOLS = [{"name": "get_time", "inputSchema": {"type": "object"}}]


@pytest.fixture
def inputs(run):
    run("init", "shop")
    run("check", "shop", "--output", "evidence")
    run("test", "shop")
    Path("other.txt").write_text(Path("shop/permissions.yaml").read_text(), encoding="utf-16")
    Path("s.json").write_text(json.dumps({"tools": TOOLS}))
    Path("bare.json").write_text(json.dumps(TOOLS))
    run("import", "s.json", "--output", "d")
    Path("soft.md").symlink_to("shop/model.yaml")
    Path("hard.md").hardlink_to("shop/model.yaml")


def tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_output_lands_on_no_input(run, inputs):
    before = tree()

    for output in [
        *("shop/permissions.yaml", "other.txt", "soft.md", "hard.md", "missing/../shop/model.yaml"),
        *("shop/project.json", "d/imported-tools.json", "s.json", "bare.json"),
        *("evidence/bundle.json", "findings/PF-000001.json"),
    ]:
        ran = run("test", "shop", "--permissions", "other.txt", "--output", output)
        assert (ran.code, "choose another name" in ran.err, tree()) == (2, True, before), output


def test_no_save_in_python_lands_on_an_input(inputs):
    project = pf.load("shop")
    result = project.check()
    Path("graph.dot").symlink_to("shop/model.yaml")
    before = tree()

    for save, path in [
        (result.save, "shop/policy.json"),
        (result.save, "soft.md"),
        (result.depth_chart().save, "graph.dot"),
        (lambda path: pf.to_csv(result.findings_frame(), path), "s.json"),
        (project.save_permissions, "missing/../shop/permissions.yaml"),
        (result.bundle().save, "missing/../shop"),
    ]:
        with pytest.raises(pf.UsageError):
            save(path)
    assert tree() == before


def test_a_draft_is_not_updated_from_its_own_files(run, inputs):
    before = tree()

    for source in ("d", "d/imported-tools.json"):
        assert "the draft's own files" in run("import", source, "--output", "d", "--update").err
    assert tree() == before


@pytest.mark.parametrize("style", ["terminal", "json", "sarif", "junit", "markdown", "html"])
def test_a_report_replaces_an_earlier_report(run, style):
    run("init", "shop")

    for output in ["out/policy.json", "shop/report.json"] * 2:
        assert run("test", "shop", "--format", style, "--output", output).code == 1


def test_every_save_makes_the_missing_folders(tmp_path):
    project = pf.example()
    result = project.check()

    for save, name in [
        (result.save, "report.md"),
        (result.depth_chart().save, "chart.dot"),
        (lambda path: pf.to_csv(result.findings_frame(), path), "findings.csv"),
        (project.save_permissions, "permissions.yaml"),
        (result.bundle().save, "bundle"),
        (pf.compare(result, result).save, "comparison"),
        (pf.import_tools(TOOLS).save, "draft"),
    ]:
        save(path := tmp_path / f"for {name}" / "deeper" / name)
        assert os.listdir(path.parent) == [name]


def test_a_run_that_decides_nothing_keeps_the_findings(run):
    run("test", CASES / "leaks-in-one-call")
    before = tree()

    assert run("test", CASES / "forty-steps-deep", "--timeout", 0).code == 3
    assert (len(before), tree()) == (2, before)


def test_an_undecided_rule_keeps_its_finding_even_when_another_takes_its_number(run):
    deep = "  - {id: deep, kind: forbidden_state, when: n == 3}\n"
    near = "  - {id: near, kind: forbidden_state, when: n == 1}\n"
    model = "version: 1\nstate: {n: 0..3}\nactions: {up: {requires: n < 3, effects: n += 1}}\nrules:\n"
    Path("project.yaml").write_text(model + deep + near)
    run("test")
    replace_in("project.yaml", deep + near, near + deep)

    def rules():
        return {path.name: json.loads(path.read_text())["rule"] for path in Path("findings").iterdir()}

    run("test", "--max-depth", 1)
    assert rules() == {"PF-000001.json": "deep", "PF-000001.1.json": "near"}
    run("test")
    assert rules() == {"PF-000001.json": "near", "PF-000002.json": "deep"}
