"""The ledger example, run as a user runs it."""

import json
import subprocess
import sys

import pytest
from support import ROOT

import policyfuzz as pf

pytestmark = pytest.mark.slow


def run(folder):
    command = [sys.executable, ROOT / "examples/business_policy_lab.py", "--output", folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_it_finds_repairs_executes_and_keeps_the_evidence(tmp_path):
    out = tmp_path / "lab"
    done = run(out)
    assert done.returncode == 0, done.stdout + done.stderr
    for name, approver in (("harmful", "clerk"), ("legitimate", "manager")):
        execution = json.loads((out / f"{name}.json").read_text())
        assert execution["status"] == "MATCHED"
        calls = [(step["actor"], step["action"]) for step in execution["steps"]]
        assert calls == [("clerk", "request"), (approver, "approve"), ("clerk", "pay")]
    edits = json.loads((out / "after/repair.json").read_text())["edits"]
    assert [(edit["kind"], edit["permission"]) for edit in edits] == [("remove", "clerk-approves")]
    for name, verdict in (("before", "COUNTEREXAMPLE"), ("after", "VERIFIED")):
        assert pf.replay(out / name).result.verdict == verdict
        assert verdict in (out / name / "report.html").read_text()
    assert pf.load(out / "inputs", permissions=out / "after/permissions.yaml").check()


def test_it_leaves_an_existing_folder_alone(tmp_path):
    assert run(tmp_path).returncode == 2
    assert list(tmp_path.iterdir()) == []
