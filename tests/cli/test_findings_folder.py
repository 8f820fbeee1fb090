"""Several projects share a folder of findings, and a large project is stored there once."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import CASES, FIXTURES

import policyfuzz as pf
from policyfuzz.evidence.findings import excerpt

BROKEN = "version: 1\nactions: {wipe: {}, read: {}}\nrules: [{id: no-wipe, kind: forbidden_action, action: wipe}]\n"
FIX = "permissions: [{tool: read}]\n"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def names():
    return sorted(os.listdir("findings"))


def test_a_project_replaces_and_deletes_only_its_own_findings(run, tmp_path):
    for folder in ("a/shop", "b/shop", "a/shop", "b/shop"):
        write(f"{folder}/project.yaml", BROKEN)
        run("test", folder)
    write("fix.yaml", "version: 1\n" + FIX)
    assert run("test", "a/shop", "--permissions", "fix.yaml").code == 0
    assert names() == ["PF-000001.1.json", "PF-000001.json"]
    assert str(tmp_path) not in Path("findings/PF-000001.json").read_text()

    write("b/shop/project.yaml", BROKEN + FIX)
    run("test", tmp_path / "b/shop/project.yaml")
    assert names() == ["PF-000001.json"]


def test_a_finding_of_an_earlier_release_is_left_alone(run):
    old = (FIXTURES / "released/0.2.0/PF-000001.json").read_text()
    write("findings/PF-000001.json", old)
    write("project.yaml", BROKEN)

    run("test")
    assert (names(), Path("findings/PF-000001.json").read_text()) == (["PF-000001.1.json", "PF-000001.json"], old)


def test_a_large_project_is_stored_once_and_each_finding_still_replays(run):
    actions = {f"a{n}": {"description": "Does a thing. " * 100} for n in range(30)}
    rules = [{"id": name, "kind": "forbidden_action", "action": name} for name in actions]
    write("p/project.json", text := json.dumps({"version": 1, "actions": actions, "rules": rules}))
    write("tight.yaml", "version: 1\npermissions: [{tool: a7}]")
    run("test", "p")
    alone = shutil.copy("findings/PF-000001.json", "alone.json")

    assert sum(path.stat().st_size for path in Path("findings").iterdir()) < 3 * len(text)
    assert [run("reproduce", alone, *more).code for more in ([], ["--policy", "p"])] == [0, 0]
    assert run("reproduce", "findings/PF-000001.json", "--policy", "tight.yaml").code == 1
    ran = run("reproduce", alone, "--policy", "tight.yaml")
    assert (ran.code, names()[-1] in ran.err) == (2, True)

    write("p/project.json", json.dumps(json.loads(text) | {"permissions": []}))
    run("test", "p")
    assert names() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", [*sorted(CASES.glob("*/")), *sorted(FIXTURES.glob("business/*.yaml"))], ids=os.path.basename
)
def test_an_excerpt_needs_only_its_own_rule_and_no_goal(path):
    result = pf.load(path).check()

    for finding in result.findings:
        part = excerpt(result.spec, finding.witness)
        assert ([rule["id"] for rule in part["rules"]], "goals" in part) == ([finding.rule], False)
