"""Labels that nothing reads or changes cost nothing, and those that something does read are kept."""

import json

import pytest
from bench import make_shapes
from support import project

import policyfuzz as pf
from policyfuzz.evidence.findings import write_findings
from policyfuzz.system.questions import Compiled

FILED = 'holds("secret", "drawer")'
HARM = {"id": "harm", "kind": "forbidden_action", "action": "alarm"}
USES = {
    "requires": {"alarm": {"requires": FILED}},
    "effect": {"note": {"effects": f"noted = {FILED}"}, "alarm": {"requires": "noted"}},
    "permission": {"permissions": [{"tool": ["read", "file"]}, {"tool": "alarm", "when": FILED}]},
    "budget's limit": {"budgets": [{"tool": "alarm", "charge": "1", "limit": f"1 if {FILED} else 0"}]},
    "pattern": {"rules": [HARM | {"when": FILED}]},
    "rule's limit": {"rules": [HARM | {"kind": "cumulative_limit", "limit": f"0 if {FILED} else 9"}]},
}


@pytest.mark.parametrize("use", USES)
def test_a_store_that_only_a_condition_reads_is_kept(use):
    actions = {"read": {"reads": "vault"}, "file": {"writes": "drawer"}, "note": {}, "alarm": {}}
    sections = {"permissions": [{"tool": "*"}], "rules": [HARM]}
    for key, value in USES[use].items():
        (actions if key in actions else sections)[key] = value
    stores = {"vault": {"labels": ["secret"]}, "drawer": {}}

    result = project(state={"noted": "bool"}, stores=stores, actions=actions, **sections).check()

    assert [step.action for step in result.rules["harm"].witness.steps[:2]] == ["read", "file"]


def tenants(size, leaky, folder):
    (folder / "project.json").write_text(json.dumps(make_shapes.make("tenants", size, leaky)))
    return pf.load(folder / "project.json")


def test_tenants_need_a_variable_for_each_label_and_not_for_each_store_too(tmp_path):
    spec = tenants(10, False, tmp_path).spec

    assert len(Compiled(spec).careless.variables) == 12
    assert len(Compiled(spec, lean=False).careless.variables) > 200


@pytest.mark.slow
def test_a_leak_among_many_tenants_is_shortest_and_its_large_finding_reproduces(tmp_path):
    result = tenants(70, True, tmp_path).check()
    write_findings(result, tmp_path / "findings")[-1].rename(tmp_path / "finding.json")

    # Every tenant but the first must be switched to before its data can be read.
    assert [len(each.witness) for each in result.rules.values()] == [3] + [4] * 69
    assert all(each.witness.shortest for each in result.rules.values())
    assert pf.reproduce(tmp_path / "finding.json").reproduced


def test_large_findings_are_cleared_after_a_fix_unless_they_were_edited(tmp_path, monkeypatch):
    monkeypatch.setattr("policyfuzz.evidence.findings._MOST_REPEATED", 100)
    folder = tmp_path / "findings"
    _, edited, _ = write_findings(tenants(3, True, tmp_path).check(), folder)
    edited.write_text(edited.read_text().replace('"severity": "high"', '"severity": "low"'))

    write_findings(tenants(3, False, tmp_path).check(), folder)

    assert list(folder.iterdir()) == [edited]
