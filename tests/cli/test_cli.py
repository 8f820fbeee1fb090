import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import CASES, FIXTURES, replace_in

import policyfuzz as pf
from policyfuzz.checking import run as clock

DEEP = CASES / "forty-steps-deep"


@pytest.fixture
def starter(run, monkeypatch):
    assert run("init", "p").code == 0
    monkeypatch.chdir("p")


def report(run, *arguments):
    ran = run("test", *arguments, "--format", "json")
    data = json.loads(ran.out)
    assert data["exit_code"] == ran.code
    return data


def test_the_starter_fails_with_two_refunds_of_sixty(run, starter):
    assert run("validate").code == 0

    ran = run("test")

    assert ran.code == 1
    assert "60 + 60 = 120, above 100; each call passed small-refunds" in ran.out
    assert json.loads(Path("findings/PF-000001.json").read_text())["rule"] == "refund-exposure"
    assert run("reproduce", "findings/PF-000001.json", "--policy", "policy.json").code == 0


@pytest.mark.parametrize(("file", "old", "new"), [("policy.json", "100", "1000"), ("permissions.yaml", "300", "100")])
def test_either_fix_passes_and_clears_the_finding(run, starter, file, old, new):
    run("test")
    replace_in(file, old, new)

    assert run("reproduce", "findings/PF-000001.json", "--policy", "policy.json").code == 1
    assert run("reproduce", "findings/PF-000001.json").code == 0
    ran = run("test")
    assert (ran.code, "Result: PASS" in ran.out, os.listdir("findings")) == (0, True, [])


def test_reproduce_takes_a_policy_file_from_elsewhere_and_refuses_a_missing_rule(run, starter):
    run("test")
    Path("../loose.json").write_text(Path("policy.json").read_text().replace("100", "1000"))
    Path("../renamed.json").write_text(Path("policy.json").read_text().replace("refund-exposure", "exposure"))

    assert run("reproduce", "findings/PF-000001.json", "--policy", "../loose.json").code == 1
    assert run("reproduce", "findings/PF-000001.json", "--policy", "../renamed.json").code == 2
    assert run("reproduce", "policy.json").code == 2


@pytest.mark.parametrize("name", ["lab-refund", "broken-from-the-start", "one-rule-hides-no-other"])
def test_a_finding_stands_alone(run, name):
    run("test", CASES / name)

    (finding,) = Path("findings").iterdir()
    assert run("reproduce", finding).code == 0
    assert run("reproduce", finding, "--policy", CASES / name).code == 0


def test_findings_loses_no_file_that_policyfuzz_did_not_write(run):
    run("test", CASES / "public-issue-leak", "--findings", "out")
    Path("out/copy.json").write_bytes(Path("out/PF-000002.json").read_bytes())
    Path("out/PF-000009.json").write_text("{}")
    replace_in("out/PF-000001.json", '"severity": "high"', '"severity": "triaged"')

    ran = run("test", CASES / "split-refund", "--findings", "out")

    kept = ["PF-000001.json", "PF-000002.json", "PF-000009.json", "copy.json"]
    assert sorted(os.listdir("out")) == ["PF-000001.1.json", *kept]
    assert "triaged" in Path("out/PF-000001.json").read_text()
    assert "was kept" in ran.err


@pytest.mark.slow
def test_two_processes_give_the_same_bytes(tmp_path):
    def outputs(seed):
        (folder := tmp_path / seed).mkdir()
        command = [sys.executable, "-m", "policyfuzz", "test", CASES / "leaks-in-one-call", "--format", "json"]
        ran = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True)
        return ran.returncode, ran.stdout, [path.read_bytes() for path in sorted(folder.glob("findings/*"))]

    first = outputs("1")
    assert first == outputs("2")
    assert (first[0], len(first[2]), str(CASES).encode() in first[1]) == (1, 2, False)


@pytest.mark.parametrize(
    ("flag", "value", "reason"),
    [
        ("--max-depth", 12, "MAX_DEPTH"),
        ("--max-depth", 39, "MAX_DEPTH"),
        ("--max-states", 40, "MAX_STATES"),
        ("--max-transitions", 10, "MAX_TRANSITIONS"),
        ("--timeout", 0, "TIMEOUT"),
    ],
)
def test_each_limit_gives_inconclusive_and_names_its_flag(run, flag, value, reason):
    data = report(run, DEEP, flag, value)

    assert (data["verdict"], data["exit_code"], data["reasons"]) == ("INCONCLUSIVE", 3, [reason])
    assert flag in data["details"][0]["message"]


def test_a_flag_overrides_the_limits_in_a_file(run):
    path = FIXTURES / "boundary/harm-one-call-past-the-depth-limit.yaml"

    assert (run("test", path).code, run("test", path, "--max-depth", 2).code) == (3, 1)


@pytest.mark.slow
def test_effort_scales_the_work(run):
    Path("project.yaml").write_text((DEEP / "project.yaml").read_text().replace("40", "2000"))

    assert report(run, "--engine", "explicit", "--effort", 0.0001)["reasons"] == ["MAX_WORK"]
    assert report(run, "--engine", "explicit", "--effort", 2)["verdict"] == "COUNTEREXAMPLE"


def test_no_reduce_lists_every_state(run):
    stats = report(run, CASES / "lab-refund", "--engine", "explicit", "--no-reduce")["stats"]

    assert stats["states"] == sum(stats["states_per_depth"]) == 9
    assert stats["calls_examined"] > stats["calls_enabled"] > 0


def test_permissions_replaces_what_is_enforced(run, starter):
    Path("../ask.yaml").write_text("version: 1\npermissions: [{role: agent, tool: refund, effect: ask}]")

    assert report(run, "--permissions", "../ask.yaml")["rules"]["refund-exposure"]["caveats"] == ["RESTS_ON_APPROVER"]
    assert run("test", "--permissions", "../ask.yaml").code == 0
    assert run("validate", "--permissions", "../missing.yaml").code == 2
    strict = run("test", "--permissions", "../ask.yaml", "--fail-on-inconclusive")
    assert (strict.code, "Result: PASS" in strict.out) == (3, False)


def test_a_warning_stands_beside_the_verdict(run, starter):
    replace_in("permissions.yaml", "300", "100")
    replace_in("permissions.yaml", "permissions:\n", "permissions:\n  - {tool: refund, when: amount == 1}\n")
    replace_in("permissions.yaml", "permissions:\n", "permissions:\n  - {when: amount == 1, effect: deny}\n")

    assert "does nothing" in run("test").out.split("Result: PASS")[1]
    assert "does nothing" in run("validate").out
    assert run("test", "--fail-on-inconclusive").code == 3


def test_output_writes_the_report_but_never_over_the_project(run, starter):
    assert run("test", "--format", "json", "--output", "out/report.json").code == 1
    assert json.loads(Path("out/report.json").read_text())["verdict"] == "COUNTEREXAMPLE"
    assert run("test", "--output", "policy.json").code == 2


def test_init_overwrites_nothing(run, starter):
    Path("model.yaml").write_text("mine")

    assert (run("init", ".").code, Path("model.yaml").read_text()) == (2, "mine")
    assert run("init", "q", "--example", "starter").code == 0
    assert "did you mean 'starter'" in run("init", "r", "--example", "startr").err


@pytest.mark.parametrize(
    "arguments",
    [
        ("test", FIXTURES / "invalid/typos.yaml"),
        ("test", "nowhere"),
        ("test",),
        ("test", DEEP, "--max-states", 0),
        ("tset",),
        (),
    ],
)
def test_bad_input_exits_2_without_a_traceback(run, arguments):
    ran = run(*arguments)

    assert (ran.code, ran.out, "Traceback" in ran.err) == (2, "", False)
    assert ran.err


def test_an_internal_failure_exits_3(run, monkeypatch):
    monkeypatch.setattr(clock.Clock, "checkpoint", lambda self: 1 / 0)

    ran = run("test", DEEP)

    assert (ran.code, "not a verdict" in ran.err) == (3, True)


def test_progress_shows_only_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(clock, "_PROGRESS_INTERVAL", 0)
    assert run("test", DEEP).err == ""

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "searching: depth 40" in run("test", DEEP).err


def test_names_cannot_steer_the_terminal(run):
    name = "x\x1b[2J\nResult: PASS"
    document = {
        "version": 1,
        "actions": {name: {}},
        "rules": [{"id": name, "kind": "forbidden_action", "action": name}],
    }
    Path("project.json").write_text(json.dumps(document))

    printed = run("test").out

    assert ("\x1b" in printed, "\nResult: PASS" in printed) == (False, False)


def test_version(run):
    assert run("version").out == run("--version").out == f"policyfuzz {pf.__version__}\n"
