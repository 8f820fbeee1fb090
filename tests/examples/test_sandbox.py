"""A policy can be tried alone, on the built-in model."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, replace_in

import policyfuzz as pf
from policyfuzz.base.examples import SANDBOX, example_files

MODEL, PERMISSIONS, POLICY = example_files("starter")
FINDING = "findings/PF-000001.json"


@pytest.mark.parametrize(("arguments", "steps"), [((), 1), ((PERMISSIONS,), 2), (("--permissions", PERMISSIONS), 2)])
def test_the_starter_policy_gives_a_finding_that_reproduces(run, arguments, steps):
    done = run("test", POLICY, *arguments, "--sandbox", "--format", "json")
    report = json.loads(done.out)
    assert (done.code, report["reasons"], report["warnings"]) == (1, [], [])
    assert len(report["rules"]["refund-exposure"]["witness"]["steps"]) == steps
    assert run("reproduce", FINDING).code == 0


@pytest.mark.parametrize("policy", [".", "policy.json", "permissions.yaml"])
def test_a_finding_replays_against_the_current_files(run, policy):
    for file in (PERMISSIONS, POLICY):
        shutil.copy(file, ".")
    assert run("test", "--sandbox").code == 1
    assert run("reproduce", FINDING, "--policy", policy).code == 0
    replace_in(Path("permissions.yaml"), "limit: 300", "limit: 100")
    assert run("reproduce", FINDING, "--policy", policy).code == 1
    assert run("test", "--sandbox").code == 0


def test_a_bundle_replays_and_is_repaired(run):
    assert run("check", POLICY, PERMISSIONS, "--sandbox", "--output", "kept").code == 1
    assert str(SANDBOX.parent) not in Path("kept/bundle.json").read_text()
    assert run("replay", "kept", "--output", "again").code == 1
    assert run("repair", "kept", "--sandbox", "--output", "from-bundle").code == 0
    assert run("repair", POLICY, PERMISSIONS, "--sandbox", "--output", "from-files").code == 0
    assert run("test", POLICY, "--sandbox", "--permissions", "from-files/permissions.yaml").code == 0


@pytest.mark.parametrize(
    "command", [("validate",), ("test",), ("check", "--output", "new"), ("repair", "--output", "new")]
)
def test_there_must_be_exactly_one_model(run, command):
    missing, doubled = run(*command, POLICY), run(*command, MODEL, POLICY, "--sandbox")
    assert missing.code == doubled.code == 2
    assert "no model" in missing.err and "--sandbox" in missing.err
    assert "has its own" in doubled.err


def test_a_bundle_with_its_own_model_is_refused(run):
    assert run("check", MODEL.parent, "--output", "kept").code == 1
    done = run("repair", "kept", "--sandbox", "--output", "new")
    assert done.code == 2 and "model of its own" in done.err


def test_an_unreadable_policy_gives_one_error(run):
    Path("policy.yaml").write_text("- not a mapping\n")
    done = run("validate", "--sandbox")
    assert done.code == 2 and "1 error" in done.err


def test_every_tool_can_be_called_and_none_goes_out_of_range(tmp_path):
    tools = list(pf.load(POLICY, sandbox=True).spec.model.actions)
    rules = [{"id": tool, "kind": "forbidden_action", "action": tool} for tool in tools]
    (tmp_path / "policy.json").write_text(json.dumps({"version": 1, "rules": rules}))
    report = pf.load(tmp_path, sandbox=True).check().to_dict()
    assert len(report["findings"]) == len(tools) >= 16
    assert (report["reasons"], report["warnings"]) == ([], [])


def test_the_docs_list_every_tool():
    model = pf.load(POLICY, sandbox=True).spec.model
    page = (ROOT / "docs/examples.md").read_text()
    assert list(model.actors) == ["agent"]
    assert [name for name in (*model.actions, *model.stores) if f"`{name}`" not in page] == []
