"""Read a bundle strictly, verify its digest, and recompute its report."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from policyfuzz.base import canonical, caps
from policyfuzz.base.codes import DOUBTS, NOT_AS_MEANT, UNTRUSTED, Code
from policyfuzz.base.errors import EvidenceError, ProjectError, UsageError
from policyfuzz.base.text import join_words
from policyfuzz.checking.check import check
from policyfuzz.checking.result import Result, verdict_of
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.witness import Subject
from policyfuzz.documents.reader import parse_text, read_text
from policyfuzz.evidence.bundle import FORMAT, Bundle, build_id, seal
from policyfuzz.evidence.claims import false_claim, require_same, require_statuses, require_witness
from policyfuzz.evidence.inputs import Inputs, Strict
from policyfuzz.evidence.lab_bundle import replay_lab
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.starts import started
from policyfuzz.version import __version__

_MAX_BYTES = 16 * caps.FILE_BYTES
_ABOUT_THE_MODEL = UNTRUSTED | {Code.NO_ENABLED_TRANSITIONS}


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
    result, unconfirmed = replay_lab(data)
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
        require_same("report", report, json.loads(result.to_json()))
        return result, [*bundle.notes, "Replayed: the digest matches, and every field of the report was recomputed."]
    settings = Settings.from_keywords({key: value for key, value in bundle.settings.items() if hasattr(Settings, key)})
    result = check(spec, settings if bundle.stopped else replace(settings, timeout=None))
    unconfirmed = _require_same_answers(report, result)
    origin = f"another build of policyfuzz ({bundle.policyfuzz}, {bundle.build})"
    return result, [*bundle.notes, *_recomputed_from(origin, unconfirmed), *_if_changed(report["verdict"], result)]


def _require_same_answers(report: dict[str, Any], result: Result) -> list[str]:
    rules, goals = ({key: each["status"] for key, each in report[name].items()} for name in ("rules", "goals"))
    cut_off = bool(set(report["reasons"]) - _ABOUT_THE_MODEL - {Code.BASELINE_OUTDATED})
    unconfirmed = require_statuses("report.rules", rules, result.rules, cut_off)
    unconfirmed += require_statuses("report.goals", goals, result.goals, cut_off)
    require_same(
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
        raise false_claim("report.exit_code", report["exit_code"], allowed[0])
    require_same("report.covers", report.get("covers"), result.covers or None)
    if not cut_off and not unconfirmed:
        require_same(
            "report.reasons",
            [code for code in report["reasons"] if code != Code.BASELINE_OUTDATED],
            sorted(map(str, _ABOUT_THE_MODEL.intersection(result.reasons))),
        )
    broken = [key for key in result.rules if rules[key] == "COUNTEREXAMPLE"]
    require_same("report.findings", [finding["rule"] for finding in report["findings"]], broken)
    for number, finding in enumerate(report["findings"]):
        rule = result.spec.rules[finding["rule"]]
        facts = {"id": f"PF-{list(result.rules).index(rule.id) + 1:06d}", "kind": rule.kind, "severity": rule.severity}
        require_same(f"report.findings[{number}]", {name: finding[name] for name in facts}, facts)
    kinds: tuple[Subject, ...] = ("rule", "goal")
    for kind, checks in zip(kinds, (result.rules, result.goals), strict=True):
        for key, check_ in checks.items():
            claimed, field = report[f"{kind}s"][key], f"report.{kind}s.{key}"
            claims_no_doubt = claimed["status"] == "VERIFIED" and DOUBTS.isdisjoint(claimed["caveats"])
            if claims_no_doubt and Code.RESTS_ON_APPROVER in check_.caveats:
                raise false_claim(f"{field}.caveats", claimed["caveats"], list(check_.caveats))
            if claims_no_doubt and Code.APPROVER_UNDECIDED in check_.caveats and key not in unconfirmed:
                unconfirmed.append(key)
            is_shortest = check_.witness and check_.witness.shortest
            claims_more = set(claimed.get("caveats", ())) - set(check_.caveats) or (
                claimed["witness"] and claimed["witness"]["shortest"] and not is_shortest
            )
            if claims_more and key not in unconfirmed:
                unconfirmed.append(key)
            if (claimed["witness"] is None) == (claimed["status"] in ("COUNTEREXAMPLE", "REACHABLE")):
                raise EvidenceError(f"the evidence is false: {field}.witness does not go with its status")
            if witness := claimed["witness"]:
                calls = [as_call(step) for step in witness["steps"]]
                spec = started(result.spec, witness.get("start"))
                steps = require_witness(f"{field}.witness", spec, kind, check_, calls, witness["shortest"]).steps
                replayed = [
                    {k: v for k, v in step.to_dict().items() if k in told}
                    for step, told in zip(steps, witness["steps"], strict=True)
                ]
                require_same(f"{field}.witness.steps", witness["steps"], replayed)
    return unconfirmed
