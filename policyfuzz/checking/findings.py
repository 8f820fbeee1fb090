"""Findings as files that stand alone, and replaying them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from policyfuzz import canonical
from policyfuzz.checking.result import Finding, Result, RuleStatus
from policyfuzz.checking.witness import Witness, confirm, play
from policyfuzz.display import Displayed
from policyfuzz.errors import Diagnostic, Location, ProjectError, UsageError, suggest
from policyfuzz.files import write_atomically
from policyfuzz.language import building, caps, loading
from policyfuzz.language.reading import Document, from_python, read_file
from policyfuzz.language.source import Problems
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.steps import Call, Refusal, Step

FORMAT = "policyfuzz-finding"
_FILE_NAME = re.compile(r"(PF-[0-9]{6,})(\.[0-9]+)?\.json")
_MAX_BYTES = 16 * caps.FILE_BYTES


def finding_document(finding: Finding, spec: Spec) -> dict[str, Any]:
    body = {"format": FORMAT, "version": 1, "witness": finding.witness.to_dict(), "project": spec.to_dict()}
    body |= finding.to_dict()
    return body | {"digest": canonical.digest(body)}


def _rule_of(path: Path) -> str | None:
    """The rule of a finding that is just as policyfuzz wrote it, under the name it gave; None for any other file."""
    name = _FILE_NAME.fullmatch(path.name)
    if not name or path.is_symlink() or not path.is_file():
        return None
    try:
        data = read_file(path, _MAX_BYTES).data
        body = {key: value for key, value in data.items() if key != "digest"}
        is_ours = (data["format"], data["id"], data["digest"]) == (FORMAT, name[1], canonical.digest(body))
        return str(data["rule"]) if is_ours else None
    except (ProjectError, AttributeError, KeyError, ValueError):
        return None


def write_findings(result: Result, folder: Path) -> list[Path]:
    """Make the folder reflect what this result decided. A finding whose name is taken gets a numbered one.

    Other runs may be using the folder, so any file may appear or vanish meanwhile.
    """
    undecided = {rule for rule, check in result.rules.items() if check.status == RuleStatus.INCONCLUSIVE}
    if len(undecided) == len(result.rules) and not result.findings:
        return []

    def is_outdated(path: Path) -> bool:
        rule = _rule_of(path)
        return rule is not None and rule not in undecided

    earlier = set(folder.iterdir()) if folder.exists() else set()
    written = []
    for finding in result.findings:
        path, attempt = folder / f"{finding.id}.json", 0
        while os.path.lexists(path) and not is_outdated(path):
            attempt += 1
            path = folder / f"{finding.id}.{attempt}.json"
        write_atomically(path, canonical.to_json(finding_document(finding, result.spec)))
        written.append(path)
    for stale in filter(is_outdated, sorted(earlier.difference(written))):
        stale.unlink(missing_ok=True)
    return written


@dataclass(frozen=True, repr=False)
class Reproduction(Displayed):
    """A finding's calls, played again. `witness` is None if they no longer break the rule."""

    finding: str
    rule: str
    witness: Witness | None
    steps: tuple[Step, ...]

    @property
    def reproduced(self) -> bool:
        return self.witness is not None


def reproduce(path: Path, policy: Path | None = None) -> Reproduction:
    """Replay a finding against the project it holds, with the sections of `policy` in place of that project's.

    If `policy` is a project folder, or one of the files that its folder reads, that whole project is used.
    """
    document = read_file(path, _MAX_BYTES)
    finding_id, rule_id, calls = _read_finding(document)
    stored = from_python(document.data["project"], f"{path} (project)")
    spec = building.build_documents([stored]) if policy is None else _with_policy(stored, policy)
    if rule_id not in spec.rules:
        raise UsageError(
            f"the policy has no rule {rule_id!r}, which {finding_id} is about. {suggest(rule_id, spec.rules)}"
        )
    witness, steps = confirm(spec, "rule", rule_id, calls, shortest=False), play(spec, "rule", rule_id, calls)
    if witness is None and steps and steps[-1].refusal is Refusal.INVALID_CALL:
        raise UsageError(f"step {len(steps)} of {finding_id} does not fit the model: {steps[-1].reason}")
    return Reproduction(finding_id, rule_id, witness, witness.steps if witness else tuple(steps))


def _read_finding(document: Document) -> tuple[str, str, Sequence[Call]]:
    data, where = document.data, Location(document.source.name)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ProjectError(Diagnostic("this is not a finding", where, "'policyfuzz test' writes them to findings/"))
    if data.get("version") != 1:
        raise ProjectError(
            Diagnostic(f"finding version {data.get('version')!r} is not known", where, "upgrade policyfuzz")
        )
    witness = data.get("witness")
    steps = witness.get("steps") if isinstance(witness, dict) else None
    for key, value, kind in (("id", data.get("id"), str), ("rule", data.get("rule"), str), ("witness", steps, list)):
        if not isinstance(value, kind) or not isinstance(data.get("project"), dict):
            broken = key if not isinstance(value, kind) else "project"
            raise ProjectError(Diagnostic(f"the finding's {broken!r} is missing or damaged", where))
    return data["id"], data["rule"], [replace(as_call(step), tool=None) for step in steps or ()]


def _has_model(files: Sequence[Path]) -> bool:
    return any(isinstance(data := read_file(file).data, dict) and "actions" in data for file in files)


def _with_policy(stored: Document, policy: Path) -> Spec:
    sandboxed = loading.uses_sandbox(stored.data)
    if policy.is_dir():
        return loading.load_spec([policy], sandbox=sandboxed and not _has_model(loading.project_files(policy)[0]))
    loading.require_whole_around(policy)
    try:
        siblings = loading.project_files(policy.parent)[0]
    except ProjectError:
        siblings = []
    if policy in siblings and ((has_model := _has_model(siblings)) or sandboxed):
        return loading.load_spec(siblings, sandbox=not has_model)
    problems = Problems()
    sections = building.join([stored], problems)
    given = building.sections_of(read_file(policy), sections, problems)
    for row in (building.MODEL, building.ENFORCEMENT, building.POLICY):
        if not given.keys().isdisjoint(row):
            sections = {name: each for name, each in sections.items() if name not in row}
    return building.build(sections | given, problems, str(policy))
