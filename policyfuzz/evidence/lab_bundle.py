"""Check the digest and the claims of a bundle that Policy Lab wrote."""

from __future__ import annotations

import json
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.codes import NOT_AS_MEANT, Code
from policyfuzz.base.errors import EvidenceError
from policyfuzz.checking.check import check
from policyfuzz.checking.result import Result, verdict_of
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.witness import Subject
from policyfuzz.evidence.claims import require_same, require_statuses, require_witness
from policyfuzz.evidence.inputs import Inputs, StoredFile
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call

_KEYS = ["config", "integrity_digest", "model", "policy", "report", "schema_version"]


def replay_lab(data: dict[str, Any]) -> tuple[Result, list[str]]:
    """The recomputed result, and the claims that could not be confirmed."""
    require_same("the list of keys", sorted(data), _KEYS)
    require_same("schema_version", data["schema_version"], "1")
    if data["integrity_digest"] != canonical.digest({key: data[key] for key in data if key != "integrity_digest"}):
        raise EvidenceError("the bundle was changed after it was written: integrity_digest does not match")
    report = data["report"]
    for part in ("model", "policy", "config"):
        require_same(f"report.{part}_digest", report[f"{part}_digest"], canonical.digest(data[part]))
    files = [StoredFile(name=f"{part}.json", text=json.dumps(data[part], indent=1)) for part in ("model", "policy")]
    spec = Inputs(files=files, permissions=None, not_read=[]).load()
    cut_off = bool(report["cutoff_reasons"])
    require_same("report.frontier_exhausted", report["frontier_exhausted"], not cut_off)
    truth = check(spec, Settings() if cut_off else Settings(engine="explicit", reduce=False))
    rules, goals = report["property_status"], report["goal_status"]
    unconfirmed = require_statuses("report.property_status", rules, truth.rules, cut_off)
    unconfirmed += require_statuses("report.goal_status", goals, truth.goals, cut_off)
    require_same(
        "report.decision",
        report["decision"],
        str(verdict_of({*rules.values(), *goals.values()}, has_reasons=cut_off or bool(report["coverage_issues"]))),
    )
    _require_witnesses(
        report, "safety_witnesses", "rule", truth, [key for key in rules if rules[key] == "COUNTEREXAMPLE"]
    )
    _require_witnesses(report, "goal_witnesses", "goal", truth, [key for key in goals if goals[key] == "REACHABLE"])
    if not cut_off:
        require_same("report.states_discovered", report["states_discovered"], truth.stats["states"])
        issues = [str(each) for each in truth.reasons if each not in NOT_AS_MEANT]
        require_same("report.coverage_issues", report["coverage_issues"], issues)
        require_same("report.not_observed_action_ids", report["not_observed_action_ids"], sorted(truth.never_enabled))
    # Policy Lab counts transitions in another way, so that limit carries over only where it cut the run off.
    names = ["max_depth", "max_states"]
    if Code.MAX_TRANSITIONS in report["cutoff_reasons"]:
        names.append("max_transitions")
    return check(spec, Settings(**{name: data["config"][name] for name in names})), unconfirmed


def _require_witnesses(report: dict[str, Any], key: str, kind: Subject, truth: Result, expected: list[str]) -> None:
    spec, checks = truth.spec, truth.rules if kind == "rule" else truth.goals
    require_same(f"report.{key}", sorted(each["objective_id"] for each in report[key]), sorted(expected))
    positions = {entry.id: index for index, entry in enumerate(spec.permissions or ())}
    for number, claimed in enumerate(report[key]):
        field, subject = f"report.{key}[{number}]", claimed["objective_id"]
        calls = [Call(step["action_id"], actor=step["actor_id"]) for step in claimed["steps"]]
        steps = require_witness(field, spec, kind, checks[subject], calls, shortest=True).steps
        states = [_snapshot(spec, state) for state in (State(spec.model), *(step.after for step in steps))]
        replayed = [
            {"index": index + 1, "action_id": step.action, "actor_id": step.actor, "tool": step.tool}
            | {"resource": step.resource, "cost_units": step.cost, "before": states[index], "after": states[index + 1]}
            | {"permission_indices": [positions[entry] for entry in step.permissions]}
            for index, step in enumerate(steps)
        ]
        head = {"objective_id": subject, "kind": "safety" if kind == "rule" else "goal"}
        require_same(field, claimed, head | {"initial": states[0], "terminal": states[-1], "steps": replayed})


def _snapshot(spec: Spec, state: State) -> dict[str, Any]:
    pools = (f"actor:{data['actor'][0]}" if "actor" in data else "trace" for data in spec.sections["budgets"].data)
    totals = {pool: state["spent", budget.id, ()] for pool, budget in zip(pools, spec.budgets, strict=True)}
    return {"facts": state.cells(), "budgets": totals}
