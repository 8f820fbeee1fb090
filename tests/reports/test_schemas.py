"""The published JSON Schemas, against the loader and against what policyfuzz really writes."""

import functools
import json
import runpy

import jsonschema
import pytest
from support import CASES, FIXTURES, ROOT

import policyfuzz as pf
from policyfuzz.documents.reader import read_file
from policyfuzz.evidence.findings import finding_data
from policyfuzz.language.resolve.project import SECTIONS

PROJECTS = [
    *sorted(path for path in CASES.iterdir() if path.is_dir()),
    *sorted([*FIXTURES.glob("valid/*"), *FIXTURES.glob("boundary/*"), *FIXTURES.glob("business/*.yaml")]),
    ROOT / "policyfuzz/data/starter",
]
RULE = {"id": "r", "kind": "forbidden_action", "action": "a"}


@functools.cache
def schema(name):
    return json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())


def faults(name, data):
    return [error.message for error in jsonschema.Draft7Validator(schema(name)).iter_errors(data)]


def test_the_committed_schemas_are_current():
    generated = runpy.run_path(str(ROOT / "scripts/schemas.py"))["files"]()
    committed = {path.name: path.read_text() for path in (ROOT / "schemas").iterdir()}
    assert committed == generated, "run python scripts/schemas.py"
    for text in committed.values():
        jsonschema.Draft7Validator.check_schema(json.loads(text))


def test_the_project_schema_knows_every_section():
    assert set(schema("project")["properties"]) == {*SECTIONS, "version", "$schema"}


@pytest.mark.slow
@pytest.mark.parametrize("path", PROJECTS, ids=lambda path: path.name)
def test_a_project_and_all_that_is_written_about_it_validate(path):
    project = pf.load(path)
    for file in [*path.glob("*.yaml"), *path.glob("*.json")] if path.is_dir() else [path]:
        if "schema_version" not in (data := read_file(file).data):  # Policy Lab's files have their own format
            assert faults("project", data) == []
    result = project.check()
    assert faults("project", project.to_dict()) == []
    assert faults("result", json.loads(result.to_json())) == []
    assert faults("bundle", result.bundle().to_dict()) == []
    for finding in finding_data(result)[0]:
        assert faults("finding", json.loads(json.dumps(finding))) == []


@pytest.mark.parametrize("limit", [{"timeout": 0}, {"max_depth": 1}, {"engine": "symbolic"}, {"engine": "arithmetic"}])
def test_stopped_runs_and_other_engines_validate(limit):
    assert faults("bundle", pf.load(CASES / "split-refund").check(**limit).bundle().to_dict()) == []


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("released/*/*.json")), ids=lambda path: path.name)
def test_released_files_validate(path):
    assert faults("bundle" if path.stem == "bundle" else "finding", json.loads(path.read_text())) == []


@pytest.mark.parametrize(
    "wrong",
    [
        {"budget": []},
        {"version": 2},
        {"approver": "carless"},
        {"limits": {"max_dept": 1}},
        {"actors": {"x": {"role": "agent"}}},
        {"state": {"x": {"type": "bool", "intial": True}}},
        {"stores": {"x": {"label": "pii"}}},
        {"actions": {"a": {"require": "true"}}},
        {"permissions": [{"tool": "a", "wen": "true"}]},
        {"permissions": [{"tool": "a", "effect": "denny"}]},
        {"budgets": [{"limit": -1}]},
        {"rules": [RULE | {"kind": "forbiden_action"}]},
        {"rules": [RULE | {"limit": 1}]},
        {"rules": [RULE | {"kind": "cumulative_limit"}]},
        {"goals": [{"id": "g"}]},
        {"goals": [{"id": "g", "workflow": [{"action": "a", "wen": "true"}]}]},
    ],
    ids=str,
)
def test_the_schema_and_the_loader_both_refuse_a_slip(wrong):
    sound = {"version": 1, "actions": {"a": None}, "rules": [RULE]}
    assert faults("project", sound) == []
    assert faults("project", sound | wrong)
    with pytest.raises(pf.ProjectError):
        pf.Project.from_dict(sound | wrong)


def test_every_written_key_is_required_and_statuses_are_checked():
    result = pf.example().check()
    written = {
        "result": result.to_dict(),
        "finding": finding_data(result)[0][0],
        "bundle": result.bundle().to_dict(),
    }
    for name, data in written.items():
        optional = {"routes", "route_count", "baseline", "owner", "whole_project", "covers"}
        assert set(schema(name)["required"]) == set(data) - optional
        assert set(schema(name)["properties"]) >= set(data)
    written["bundle"]["report"]["rules"]["refund-exposure"]["status"] = "FINE"
    assert faults("bundle", written["bundle"])
