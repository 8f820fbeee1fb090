"""Whatever carries a verdict or a decision is true only for a pass."""

import dataclasses
import enum

import pytest
from support import project

import policyfuzz as pf

REFUND = {"tool": "refund", "args": {"customer_id": "alice", "amount": 60}}
FIXED = pf.example().with_budget("refund-budget", limit=100)
# These list things that were found. Were they false, `if route:` would miss an open one.
EVIDENCE = {"Route"}


def transcript(times):
    return [{"type": "tool_use", "id": f"toolu_{n}AbCdEfGh", "name": "refund", "input": REFUND["args"]} for n in times]


def test_a_judgement_and_its_rulings_are_true_only_for_allow():
    denied = pf.judge_transcript(pf.example(), transcript([1, 2]))

    assert pf.judge_transcript(pf.example(), transcript([1]))
    assert not denied and not denied.decision
    assert [bool(ruling) for ruling in denied.rulings] == [True, False]
    assert not pf.example().simulator().judge([{"tool": "never_heard_of"}])


@pytest.mark.parametrize(
    ("statuses", "passing"),
    [
        (pf.Verdict, "VERIFIED"),
        (pf.RuleStatus, "VERIFIED"),
        (pf.GoalStatus, "REACHABLE"),
        (pf.Decision, "ALLOW"),
        (pf.RepairStatus, "FOUND"),
        (pf.ExecutionStatus, "MATCHED"),
        (pf.RouteStatus, "PROMPTED"),
    ],
)
def test_one_status_of_each_kind_is_true(statuses, passing):
    assert [status for status in statuses if status] == [passing]


def test_a_check_a_bundle_and_a_comparison_follow_their_result():
    broken, fixed, cut_short = pf.example().check(), FIXED.check(), pf.example().check(max_depth=1)

    assert fixed.rules["refund-exposure"] and all(fixed.goals.values())
    assert not broken.rules["refund-exposure"] and not cut_short.rules["refund-exposure"]
    assert pf.replay(fixed.bundle()) and not pf.replay(broken.bundle())
    assert pf.compare(broken, fixed) and not pf.compare(fixed, broken)


def test_the_check_of_a_baseline_is_true_only_if_no_route_is_new(tmp_path):
    accepted = tmp_path / "accepted.yaml"
    pf.accept(pf.example(), reason="Known", output=accepted)
    widened = pf.example().without("refund-budget").check(baseline=accepted)

    assert pf.example().check(baseline=accepted).baseline
    assert not widened.baseline and widened.to_dict()["baseline"]["new"]


@pytest.mark.parametrize(
    ("other", "reason"), [("{effects: n = n + 1}", "OUT_OF_RANGE"), ("{reviewed: false}", "UNREVIEWED_ACTIONS")]
)
def test_the_check_of_a_baseline_is_false_if_the_model_may_lack_routes(tmp_path, other, reason):
    project = pf.loads(f"""
version: 1
state: {{n: 0..1}}
actions: {{wipe: {{}}, other: {other}}}
permissions: [{{tool: [wipe, other]}}]
rules: [{{id: kept, kind: forbidden_action, action: wipe}}]
""")
    pf.accept(project, reason="Known", output=tmp_path / "accepted.yaml")

    result = project.check(baseline=tmp_path / "accepted.yaml")

    assert result.reasons == [reason] and result.baseline.accepted and not result.baseline.new
    assert not result and not result.baseline


def test_a_failing_side_of_a_comparison_is_not_taken_for_an_absent_one():
    comparison = pf.compare(FIXED, pf.example())

    assert comparison.to_dict()["changes"][0]["after"] == "COUNTEREXAMPLE"
    assert "absent" not in repr(comparison) + comparison._repr_html_()
    assert not pf.compare(pf.example(), pf.example()).changes


def test_steps_and_traces_are_true_only_if_every_call_happened_harmlessly():
    simulator = pf.example().simulator()

    assert simulator.replay([REFUND]) and not simulator.replay([REFUND, REFUND])
    assert not FIXED.simulator().replay([REFUND, REFUND])
    assert [bool(simulator.step(REFUND)) for _ in range(2)] == [True, False]


def test_a_trace_that_rests_on_an_assumed_cell_is_not_true():
    frozen = project(
        state={"frozen": {"type": "bool", "unknown": True}},
        actions={"pay": {}},
        rules=[{"id": "r", "kind": "forbidden_action", "action": "pay", "when": "frozen"}],
    )

    assert not frozen.simulator().replay(["pay"])
    assert frozen.simulator(start={"frozen": False}).replay(["pay"])


def test_candidates_and_jobs_of_a_repair_are_true_only_if_they_work():
    too_much = REFUND | {"args": {"customer_id": "alice", "amount": 61}}
    repair = pf.example().repair(jobs={"small": [REFUND], "large": [too_much]})

    assert {name: bool(run) for name, run in repair.best.jobs.items()} == {"small": True, "large": False}
    assert list(repair.jobs_frame()["after"]) == ["runs", "refused"]
    assert pf.Candidate((), "REPAIRS", "") and not pf.Candidate((), "UNDECIDED", "")


def test_a_reproduction_is_true_as_its_command_exits_0(run):
    run("init", "shop")
    run("test", "shop")
    FIXED.save_permissions("tighter.yaml")

    assert pf.reproduce("findings/PF-000001.json")
    assert not pf.reproduce("findings/PF-000001.json", policy="tighter.yaml")


def test_every_public_class_with_a_verdict_defines_its_truth():
    carriers = {"verdict", "decision", "status", "outcome", "exit_code", "result", "refusal"}
    classes = [each for name in pf.__all__ if isinstance(each := getattr(pf, name), type)]

    def members(cls):
        return {*dir(cls), *(each.name for each in dataclasses.fields(cls))}

    plain = [cls for cls in classes if not issubclass(cls, enum.Enum) and not hasattr(cls, "__bool__")]
    records = [cls for cls in plain if dataclasses.is_dataclass(cls)]
    assert {cls.__name__ for cls in records if members(cls) & carriers} == EVIDENCE
