"""Limits are heard everywhere, and nothing that runs out ends the process. Work is counted here, never timed."""

import json
import signal
import subprocess
import sys
import threading

import pytest
from support import FIXTURES, case, project
from support.forms import as_page

import policyfuzz as pf
from policyfuzz.checking.check import check, check_verdict
from policyfuzz.checking.routes.implication import Prover
from policyfuzz.checking.run import Clock, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.engines.registry import ENGINES
from policyfuzz.engines.symbolic.relations import Relation
from policyfuzz.system import terms

FAULTS = FIXTURES / "faults"
# The command, with one of its stages replaced by work that never ends and has no checkpoint.
ENDLESS = """
import importlib, signal, sys
from policyfuzz import cli
from policyfuzz.cli import deadline
def endless(*_, **__):
    print("busy", flush=True)
    while True:
        try:
            sum(range(10_000))
        except KeyboardInterrupt:  # as a library does, which never lets Python's handler run
            pass
signal.signal(signal.SIGINT, lambda *_: None)
deadline._GRACE = 0.3
module, name = sys.argv.pop(1).rsplit(".", 1)
importlib.import_module("policyfuzz.checking.check")
setattr(importlib.import_module(module), name, endless)
cli.main()
"""


def endless(stage, *arguments, folder):
    command = [sys.executable, "-c", ENDLESS, stage, *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["policyfuzz.formats.project_files.load_spec", "policyfuzz.reports.formats.render"])
def test_a_timeout_ends_a_stage_that_has_no_checkpoints(stage, tmp_path):
    with endless(stage, "test", FAULTS / "shop.yaml", "--timeout", 0.2, "--output", "out", folder=tmp_path) as process:
        _, errors = process.communicate(timeout=120)

    assert (process.returncode, "TIMEOUT" in errors, (tmp_path / "out").exists()) == (3, True, False)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_a_stage_that_does_not_hear_it(tmp_path):
    with endless("policyfuzz.reports.formats.render", "test", FAULTS / "shop.yaml", folder=tmp_path) as process:
        assert process.stdout.readline() == "busy\n"
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=120)

    assert (process.returncode, "INTERRUPTED" in errors) == (3, True)


def test_compiling_a_huge_table_stops_long_before_its_end(monkeypatch):
    made, clock, make = [], Clock(), terms._make
    monkeypatch.setattr(terms, "_make", lambda *parts: made.append(None) or make(*parts))
    clock.should_stop = lambda: len(made) > 100

    result = check(pf.load(FAULTS / "many-cells.json").spec, Settings(), clock)

    assert result.reasons == ["TIMEOUT"]
    assert len(made) < 10_000  # of a million


@pytest.mark.slow
def test_a_diagram_operation_that_hangs_is_left_behind_and_the_run_still_replays(monkeypatch):
    hanging, released, clock = threading.Event(), threading.Event(), Clock()
    clock.should_stop = hanging.is_set
    with monkeypatch.context() as patch:
        patch.setattr(Relation, "preimage", lambda relation, states: hanging.set() or (released.wait() and states))
        stopped = check(case("history-not-in-state").spec, Settings(engine="symbolic"), clock)
    released.set()

    assert "TIMEOUT" in stopped.reasons
    assert pf.replay(stopped.bundle()).result.to_json() == stopped.to_json()


def test_a_stopped_run_spends_no_time_on_the_exposure_or_on_pictures():
    spec = case("public-issue-leak").spec
    check_verdict(spec, Run.start(spec, Settings(), whole := Clock()))
    clock = Clock()
    clock.should_stop = lambda: clock.ticks >= whole.ticks

    stopped = check(spec, Settings(timeout=1000), clock)

    (exposure,) = stopped.exposure.values()
    assert (stopped.verdict, exposure.sends, bool(exposure.undecided)) == ("COUNTEREXAMPLE", (), True)
    assert "<img" not in as_page(stopped)
    assert pf.replay(stopped.bundle()).result.to_json() == stopped.to_json()


def test_hundreds_of_assignments_to_one_cell_get_an_answer():
    assert pf.load(FAULTS / "many-effects.json").check().verdict == "VERIFIED"


@pytest.mark.parametrize("count", [5, 6, 13])
def test_of_many_assignments_that_may_hit_one_cell_the_last_counts(count):
    effects = [f"x[{'p' if n % 3 else '1 - p'}] = {n}" for n in range(1, count + 1)]
    sections = {"state": {"x": {"type": "0..20", "per": "0..1"}, "p": "0..1"}}
    sections["actions"] = {"write": {"effects": effects}, "flip": {"effects": "p = 1 - p"}}
    rules = [{"id": f"is-{n}", "kind": "forbidden_state", "when": f"x[0] == {n}"} for n in range(1, count + 1)]

    found = {finding.rule for finding in project(**sections, rules=rules).check().findings}

    assert found == {f"is-{max(n for n in range(1, count + 1) if bool(n % 3) == own)}" for own in (True, False)}


def nested_lookups():
    lookup = "p"
    for _ in range(45):
        lookup = f"next[{lookup}]"
    return project(
        state={"next": {"type": "0..31", "per": "0..31"}, "p": "0..31"},
        actions={"link": {"args": {"to": "0..31"}, "effects": ["next[p] = to", f"p = {lookup}"]}},
        rules=[{"id": "r", "kind": "forbidden_state", "when": f"{lookup} == 31"}],
    )


def test_nested_lookups_do_not_take_exponential_time():
    assert len(nested_lookups().check(effort=0.01).rules["r"].witness) == 1


@pytest.mark.parametrize("engine", ENGINES)
def test_a_term_too_deep_for_python_is_a_reason_and_not_a_crash(engine):
    deep, limit = nested_lookups(), sys.getrecursionlimit()
    sys.setrecursionlimit(160)
    try:
        result = deep.check(engine=engine, effort=0.01)
    finally:
        sys.setrecursionlimit(limit)

    assert (result.verdict, "TOO_DEEP" in result.reasons) == ("INCONCLUSIVE", True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize(("kilobytes", "engine"), [(1_200_000, "auto"), (1_200_000, "symbolic"), (450_000, "symbolic")])
def test_little_memory_gives_an_answer_or_a_reason(kilobytes, engine, tmp_path):
    script = f'ulimit -v {kilobytes}; OPENBLAS_NUM_THREADS=1 exec "$@"'
    command = [sys.executable, "-m", "policyfuzz", "test", FAULTS / "forty-flags.yaml", "--format", "json"]

    ran = subprocess.run(["sh", "-c", script, "sh", *command, "--engine", engine], cwd=tmp_path, capture_output=True)

    assert (ran.returncode, json.loads(ran.stdout)["reasons"]) in [(0, []), (3, ["OUT_OF_MEMORY"]), (3, ["MAX_NODES"])]


@pytest.mark.parametrize("reason", ["TIMEOUT", "INTERRUPTED"])
def test_a_stop_is_heard_while_a_baseline_is_compared_and_accepts_nothing(tmp_path, monkeypatch, reason):
    def paying_up_to(most):
        return pf.loads(f"""
version: 1
actions: {{pay: {{args: {{amount: 1..100}}}}}}
permissions: [{{tool: pay, when: amount <= {most}}}]
rules: [{{id: large, kind: forbidden_action, action: pay, when: amount > 10}}]
""")

    pf.accept(paying_up_to(60), reason="Known", output=tmp_path / "accepted.yaml")
    narrowed = paying_up_to(50).check(baseline=tmp_path / "accepted.yaml")
    clock, asked, example = Clock(), [], Prover.example

    def stopped_on_the_way(*arguments):
        asked.append(arguments)
        if reason == "INTERRUPTED":
            clock.cancel()
        else:
            clock.should_stop = lambda: True
        return example(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Prover, "example", stopped_on_the_way)
        stopped = check(narrowed.spec, Settings(), clock)

    assert narrowed and not stopped
    assert (stopped.reasons, len(asked), stopped.baseline.accepted) == ([reason], 1, ())
    assert "was stopped" in stopped.baseline.new[0].widened[0]
    assert pf.replay(stopped.bundle()).result.to_json() == stopped.to_json()
