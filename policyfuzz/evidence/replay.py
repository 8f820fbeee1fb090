"""Replay a bundle: run its check again, and hold every claim of its report against the new result.

The digest shows only that a bundle was not changed by accident, since a forger can compute one too. So the result that
a replay gives is always the recomputed one, from the stored inputs. How much of the stored report must agree depends on
who wrote it:

- This build. A check is deterministic, and a run that was cut off is stopped at the same checkpoint, so every field
  must be the same.
- Another build. Its engines may have decided more or less, or chosen another witness. The statuses must not contradict
  ours, the verdict and exit code must follow from them, and the simulator must confirm each stored witness.
- Policy Lab. The same holds, and its count of states is checked too if its search was complete.

A claim that the new run contradicts is *false*, and raises `EvidenceError`. One that it can neither confirm nor
contradict is *unconfirmed*, and is named in the notes.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from policyfuzz.base import canonical, caps
from policyfuzz.base.codes import DOUBTS, NOT_AS_MEANT, UNTRUSTED, Code
from policyfuzz.base.errors import EvidenceError, ProjectError, UsageError
from policyfuzz.base.text import join_words
from policyfuzz.checking.check import check
from policyfuzz.checking.result import Check, Result, verdict_of
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.witness import Subject, Witness, confirm
from policyfuzz.documents.reader import parse_text, read_text
from policyfuzz.evidence.bundle import FORMAT, Bundle, Inputs, StoredFile, Strict, build_id, seal
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call
from policyfuzz.version import __version__

_MAX_BYTES = 16 * caps.FILE_BYTES
_ABOUT_THE_MODEL = UNTRUSTED | {Code.NO_ENABLED_TRANSITIONS}

_UNDECIDED = ("INCONCLUSIVE", "UNKNOWN")
_ABSENT = "nothing"
_KEYS = ["config", "integrity_digest", "model", "policy", "report", "schema_version"]


class _Stopped(Strict):
    reason: Literal["TIMEOUT", "INTERRUPTED"]
    checkpoint: int


class _BundleShape(Strict):
    format: str
    version: int
    policyfuzz: str
    build: str
    inputs: Inputs
    settings: dict[str, Any]
    stopped: _Stopped | None
    notes: list[str]
    report: dict[str, Any]
    digest: str


class _RecordedClock(Clock):
    """Stops at the checkpoint where the recorded run did, however long that takes."""

    def __init__(self, stopped: _Stopped | None) -> None:
        super().__init__()
        self._recorded = stopped

    def after_blocking(self) -> None:
        if self._recorded and self.ticks >= self._recorded.checkpoint:
            self.stopped = Code(self._recorded.reason)
        super().after_blocking()

    @contextlib.contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        yield  # half a replay shows nothing, so Ctrl-C just ends it


def bundle_file(path: Path) -> Path:
    return path / "bundle.json" if path.is_dir() else path


def is_bundle(path: Path) -> bool:
    with contextlib.suppress(ProjectError, ValueError, RecursionError):
        data = json.loads(read_text(bundle_file(path), _MAX_BYTES))
        return isinstance(data, dict) and (data.get("format") == FORMAT or "integrity_digest" in data)
    return False


def replay_file(path: Path) -> Bundle:
    return replay_text(read_text(bundle_file(path), _MAX_BYTES), str(bundle_file(path)))


def replay_text(text: str, name: str = "bundle.json") -> Bundle:
    data = parse_text(text, name if name.lower().endswith(".json") else f"{name} as .json", _MAX_BYTES).data
    if not isinstance(data, dict) or (data.get("format") != FORMAT and "integrity_digest" not in data):
        raise EvidenceError(f"{name} is not a bundle: 'format' must be {FORMAT!r}; 'policyfuzz check' writes one")
    try:
        result, notes = _replay_own(data) if "format" in data else _replay_lab(data)
    except ValidationError as error:
        fault = error.errors()[0]
        raise EvidenceError(f"the bundle is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    except (KeyError, TypeError, AttributeError, ValueError, UsageError) as error:  # a report of the wrong shape
        raise EvidenceError(f"the bundle is damaged: {type(error).__name__}: {error}") from None
    return Bundle(result, tuple(notes), text)


def _recomputed_from(origin: str, unconfirmed: list[str]) -> list[str]:
    notes = [f"Written by {origin}. Statuses and witnesses were recomputed; engine statistics were not compared."]
    if unconfirmed:
        notes.append(f"The claims about {join_words(unconfirmed)} could not be confirmed.")
    return notes


def _replay_lab(data: dict[str, Any]) -> tuple[Result, list[str]]:
    result, unconfirmed = _check_lab_claims(data)
    return result, _recomputed_from("Policy Lab", unconfirmed) + _if_changed(data["report"]["decision"], result)


def _if_changed(recorded: str, result: Result) -> list[str]:
    if recorded == result.verdict:
        return []
    return [f"The bundle's verdict was {recorded}; the one shown is the recomputed one."]


def _replay_own(data: dict[str, Any]) -> tuple[Result, list[str]]:
    if data.get("digest") != canonical.digest({key: value for key, value in data.items() if key != "digest"}):
        raise EvidenceError("the bundle was changed after it was written: its digest does not match")
    if data.get("version") != 1:
        raise EvidenceError(f"bundle version {data.get('version')!r} is not known; upgrade policyfuzz")
    bundle = _BundleShape.model_validate(data)
    report = dict(bundle.report)
    if report.pop("inputs_digest", None) != seal(data):
        raise EvidenceError(
            "the evidence is false: report.inputs_digest is not that of build, inputs, settings, stopped and notes"
        )
    spec = bundle.inputs.load()
    if (bundle.policyfuzz, bundle.build) == (__version__, build_id()):
        result = check(spec, Settings.from_keywords(bundle.settings), _RecordedClock(bundle.stopped))
        _require_same("report", report, json.loads(result.to_json()))
        return result, [*bundle.notes, "Replayed: the digest matches, and every field of the report was recomputed."]
    settings = Settings.from_keywords({key: value for key, value in bundle.settings.items() if hasattr(Settings, key)})
    result = check(spec, settings if bundle.stopped else replace(settings, timeout=None))
    unconfirmed = _require_same_answers(report, result)
    origin = f"another build of policyfuzz ({bundle.policyfuzz}, {bundle.build})"
    return result, [*bundle.notes, *_recomputed_from(origin, unconfirmed), *_if_changed(report["verdict"], result)]


def _require_same_answers(report: dict[str, Any], result: Result) -> list[str]:
    """Check the report of another build, and give the ids of the rules and goals whose claims stay unconfirmed.

    Statuses are compared first. The verdict and the exit code must then follow from them, so that a pass cannot be
    written over a broken rule. Last, each witness is played in the simulator, since two builds may find different ones.
    """
    rules, goals = ({key: each["status"] for key, each in report[name].items()} for name in ("rules", "goals"))
    cut_off = bool(set(report["reasons"]) - _ABOUT_THE_MODEL - {Code.BASELINE_OUTDATED})
    unconfirmed = _require_statuses("report.rules", rules, result.rules, cut_off)
    unconfirmed += _require_statuses("report.goals", goals, result.goals, cut_off)
    _require_same(
        "report.verdict",
        report["verdict"],
        str(verdict_of({*rules.values(), *goals.values()}, has_reasons=bool(report["reasons"]))),
    )
    allowed = {"VERIFIED": (0, result.exit_code), "INCONCLUSIVE": (3,)}.get(report["verdict"], (1,))
    if result.baseline is not None:  # then the exit code is a claim about the routes, and only a pass needs proof
        allowed = (result.exit_code, 1, 3) if cut_off or result.exit_code == 3 else (result.exit_code,)
        if result.exit_code == 3 and result.reasons and {*result.reasons} <= {*NOT_AS_MEANT, Code.BASELINE_OUTDATED}:
            allowed += (0,)  # an earlier release passed in spite of these
    if report["exit_code"] not in allowed:
        raise _false_claim("report.exit_code", report["exit_code"], allowed[0])
    _require_same("report.covers", report.get("covers"), result.covers or None)
    if not cut_off and not unconfirmed:
        _require_same(
            "report.reasons",
            [code for code in report["reasons"] if code != Code.BASELINE_OUTDATED],
            sorted(map(str, _ABOUT_THE_MODEL.intersection(result.reasons))),
        )
    broken = [key for key in result.rules if rules[key] == "COUNTEREXAMPLE"]
    _require_same("report.findings", [finding["rule"] for finding in report["findings"]], broken)
    for number, finding in enumerate(report["findings"]):
        rule = result.spec.rules[finding["rule"]]
        facts = {"id": f"PF-{list(result.rules).index(rule.id) + 1:06d}", "kind": rule.kind, "severity": rule.severity}
        _require_same(f"report.findings[{number}]", {name: finding[name] for name in facts}, facts)
    kinds: tuple[Subject, ...] = ("rule", "goal")
    for kind, checks in zip(kinds, (result.rules, result.goals), strict=True):
        for key, recomputed in checks.items():
            claimed, field = report[f"{kind}s"][key], f"report.{kind}s.{key}"
            claims_no_doubt = claimed["status"] == "VERIFIED" and DOUBTS.isdisjoint(claimed["caveats"])
            if claims_no_doubt and Code.RESTS_ON_APPROVER in recomputed.caveats:
                raise _false_claim(f"{field}.caveats", claimed["caveats"], list(recomputed.caveats))
            if claims_no_doubt and Code.APPROVER_UNDECIDED in recomputed.caveats and key not in unconfirmed:
                unconfirmed.append(key)
            is_shortest = recomputed.witness and recomputed.witness.shortest
            claims_more = set(claimed.get("caveats", ())) - set(recomputed.caveats) or (
                claimed["witness"] and claimed["witness"]["shortest"] and not is_shortest
            )
            if claims_more and key not in unconfirmed:
                unconfirmed.append(key)
            if (claimed["witness"] is None) == (claimed["status"] in ("COUNTEREXAMPLE", "REACHABLE")):
                raise EvidenceError(f"the evidence is false: {field}.witness does not go with its status")
            if witness := claimed["witness"]:
                calls = [as_call(step) for step in witness["steps"]]
                spec = started(result.spec, witness.get("start"))
                steps = _require_witness(f"{field}.witness", spec, kind, recomputed, calls, witness["shortest"]).steps
                replayed = [
                    {k: v for k, v in step.to_dict().items() if k in told}
                    for step, told in zip(steps, witness["steps"], strict=True)
                ]
                _require_same(f"{field}.witness.steps", witness["steps"], replayed)
    return unconfirmed


def _false_claim(field: str, claimed: object, actual: object) -> EvidenceError:
    return EvidenceError(f"the evidence is false: {field} says {repr(claimed)[:120]}, but it is {repr(actual)[:120]}")


def _require_same(field: str, claimed: Any, actual: Any) -> None:
    """Raise at the first field that differs. Types are compared too, so True does not pass for 1."""
    if isinstance(claimed, dict) and isinstance(actual, dict):
        for key in {**actual, **claimed}:
            if (key in claimed) != (key in actual):
                raise _false_claim(f"{field}.{key}", claimed.get(key, _ABSENT), actual.get(key, _ABSENT))
            _require_same(f"{field}.{key}", claimed[key], actual[key])
    elif isinstance(claimed, list) and isinstance(actual, list) and len(claimed) == len(actual):
        for index, pair in enumerate(zip(claimed, actual, strict=True)):
            _require_same(f"{field}[{index}]", *pair)
    elif type(claimed) is not type(actual) or claimed != actual:
        raise _false_claim(field, claimed, actual)


def _require_statuses(field: str, claimed: Mapping[str, str], checks: Mapping[str, Check], cut_off: bool) -> list[str]:
    """Compare each claimed status with the recomputed one, and give the ids that could not be confirmed.

    A difference is no contradiction in two cases. A stored run that was `cut_off` may have left undecided what we
    decide, which claims nothing. Or our own run may have hit a limit, which leaves the claim unconfirmed.
    """
    _require_same(field, sorted(claimed), sorted(checks))
    unconfirmed = []
    for key, recomputed in checks.items():
        limited = set(recomputed.reasons) - UNTRUSTED
        if claimed[key] != recomputed.status and not (claimed[key] in _UNDECIDED and cut_off):
            if not recomputed.reasons or len(limited) < len(recomputed.reasons):
                raise _false_claim(f"{field}.{key}", claimed[key], str(recomputed.status))
            unconfirmed.append(key)
    return unconfirmed


def _require_witness(
    field: str, spec: Spec, kind: Subject, recomputed: Check, calls: Sequence[Call], shortest: bool
) -> Witness:
    """Play the stored calls. They must be a witness, and if they are called shortest, ours must be no shorter."""
    witness = confirm(spec, kind, recomputed.id, calls, shortest)
    if witness is None:
        raise EvidenceError(f"the evidence is false: the calls of {field} are no witness for {kind} {recomputed.id!r}")
    if shortest and recomputed.witness and len(recomputed.witness) < len(calls):
        raise _false_claim(f"the length of {field}", len(calls), len(recomputed.witness))
    return witness


def _check_lab_claims(data: dict[str, Any]) -> tuple[Result, list[str]]:
    """Check a bundle of Policy Lab's, and give the recomputed result with the claims that could not be confirmed."""
    _require_same("the list of keys", sorted(data), _KEYS)
    _require_same("schema_version", data["schema_version"], "1")
    if data["integrity_digest"] != canonical.digest({key: data[key] for key in data if key != "integrity_digest"}):
        raise EvidenceError("the bundle was changed after it was written: integrity_digest does not match")
    report = data["report"]
    for part in ("model", "policy", "config"):
        _require_same(f"report.{part}_digest", report[f"{part}_digest"], canonical.digest(data[part]))
    files = [StoredFile(name=f"{part}.json", text=json.dumps(data[part], indent=1)) for part in ("model", "policy")]
    spec = Inputs(files=files, permissions=None, not_read=[]).load()
    cut_off = bool(report["cutoff_reasons"])
    _require_same("report.frontier_exhausted", report["frontier_exhausted"], not cut_off)
    truth = check(spec, Settings() if cut_off else Settings(engine="explicit", reduce=False))
    rules, goals = report["property_status"], report["goal_status"]
    unconfirmed = _require_statuses("report.property_status", rules, truth.rules, cut_off)
    unconfirmed += _require_statuses("report.goal_status", goals, truth.goals, cut_off)
    _require_same(
        "report.decision",
        report["decision"],
        str(verdict_of({*rules.values(), *goals.values()}, has_reasons=cut_off or bool(report["coverage_issues"]))),
    )
    _require_witnesses(
        report, "safety_witnesses", "rule", truth, [key for key in rules if rules[key] == "COUNTEREXAMPLE"]
    )
    _require_witnesses(report, "goal_witnesses", "goal", truth, [key for key in goals if goals[key] == "REACHABLE"])
    if not cut_off:
        _require_same("report.states_discovered", report["states_discovered"], truth.stats["states"])
        issues = [str(each) for each in truth.reasons if each not in NOT_AS_MEANT]
        _require_same("report.coverage_issues", report["coverage_issues"], issues)
        _require_same("report.not_observed_action_ids", report["not_observed_action_ids"], sorted(truth.never_enabled))
    # Policy Lab counts transitions in another way, so that limit carries over only where it cut the run off.
    names = ["max_depth", "max_states"]
    if Code.MAX_TRANSITIONS in report["cutoff_reasons"]:
        names.append("max_transitions")
    return check(spec, Settings(**{name: data["config"][name] for name in names})), unconfirmed


def _require_witnesses(report: dict[str, Any], key: str, kind: Subject, truth: Result, expected: list[str]) -> None:
    spec, checks = truth.spec, truth.rules if kind == "rule" else truth.goals
    _require_same(f"report.{key}", sorted(each["objective_id"] for each in report[key]), sorted(expected))
    positions = {entry.id: index for index, entry in enumerate(spec.permissions or ())}
    for number, claimed in enumerate(report[key]):
        field, subject = f"report.{key}[{number}]", claimed["objective_id"]
        calls = [Call(step["action_id"], actor=step["actor_id"]) for step in claimed["steps"]]
        steps = _require_witness(field, spec, kind, checks[subject], calls, shortest=True).steps
        states = [_snapshot(spec, state) for state in (State(spec.model), *(step.after for step in steps))]
        replayed = [
            {"index": index + 1, "action_id": step.action, "actor_id": step.actor, "tool": step.tool}
            | {"resource": step.resource, "cost_units": step.cost, "before": states[index], "after": states[index + 1]}
            | {"permission_indices": [positions[entry] for entry in step.permissions]}
            for index, step in enumerate(steps)
        ]
        head = {"objective_id": subject, "kind": "safety" if kind == "rule" else "goal"}
        _require_same(field, claimed, head | {"initial": states[0], "terminal": states[-1], "steps": replayed})


def _snapshot(spec: Spec, state: State) -> dict[str, Any]:
    """A state as Policy Lab writes it."""
    pools = (f"actor:{data['actor'][0]}" if "actor" in data else "trace" for data in spec.sections["budgets"].data)
    totals = {pool: state["spent", budget.id, ()] for pool, budget in zip(pools, spec.budgets, strict=True)}
    return {"facts": state.cells(), "budgets": totals}
