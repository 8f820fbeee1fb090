"""Play the calls of a stored finding again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.checking.witnesses.witness import Witness, confirm, play
from policyfuzz.documents.reader import Document, from_python, read_file
from policyfuzz.documents.source import Problems
from policyfuzz.evidence.findings import FORMAT, MAX_BYTES, VERSION, whole_project
from policyfuzz.formats import project_files
from policyfuzz.language.resolve import project
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.steps import Call, Refusal, Step


@dataclass(frozen=True, repr=False)
class Reproduction(Displayed):
    """A finding's calls, played again. `witness` is None if they no longer break the rule."""

    finding: str
    rule: str
    witness: Witness | None
    steps: tuple[Step, ...]

    @property
    def reproduced(self) -> bool:
        """Whether the calls still break the rule."""
        return self.witness is not None

    def __bool__(self) -> bool:
        """True only if the finding was reproduced, as `policyfuzz reproduce` then exits 0."""
        return self.reproduced


def reproduce(path: Path, policy: Path | None = None) -> Reproduction:
    """Replay a finding against the project it holds, with the sections of `policy` in place of that project's.

    If `policy` is a project folder, or one of the files that its folder reads, that whole project is used.
    """
    document = read_file(path, MAX_BYTES)
    finding_id, rule_id, calls = _read_finding(document)
    whole_name = document.data.get("whole_project")
    whole = whole_project(path, whole_name) if policy else None
    stored = from_python(whole or document.data["project"], f"{path} (project)")
    if policy is None:
        spec = project.build_documents([stored])
    else:
        spec = _with_policy(stored, policy, missing=None if whole else whole_name)
    if rule_id not in spec.rules:
        raise UsageError(
            f"the policy has no rule {rule_id!r}, which {finding_id} is about. {suggest(rule_id, spec.rules)}"
        )
    # Played as one conversation, the calls might be refused, and the finding would pass for fixed.
    if len({call.conversation for call in calls}) > 1 and not spec.model.has_conversations:
        raise UsageError(
            f"{finding_id} spans several conversations, but the project describes one; add 'conversations: any'"
        )
    try:
        spec = started(spec, document.data["witness"].get("start"), calls)
    except UsageError as error:
        raise UsageError(f"the start of {finding_id} does not fit the model: {error}") from None
    witness, steps = confirm(spec, "rule", rule_id, calls, shortest=False), play(spec, "rule", rule_id, calls)
    if witness is None and steps and steps[-1].refusal is Refusal.INVALID_CALL:
        raise UsageError(f"step {len(steps)} of {finding_id} does not fit the model: {steps[-1].reason}")
    return Reproduction(finding_id, rule_id, witness, witness.steps if witness else tuple(steps))


def _read_finding(document: Document) -> tuple[str, str, Sequence[Call]]:
    data, where = document.data, Location(document.source.name)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ProjectError(Diagnostic("this is not a finding", where, "'policyfuzz test' writes them to findings/"))
    if data.get("version") not in (1, VERSION):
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


def _with_policy(stored: Document, policy: Path, missing: str | None) -> Spec:
    """`missing` names the file with the whole project, if `stored` is an excerpt and that file is not at hand."""
    sandboxed = project_files.uses_sandbox(stored.data)
    if policy.is_dir():
        return project_files.load_spec(
            [policy], sandbox=sandboxed and not _has_model(project_files.project_files(policy)[0])
        )
    project_files.require_whole_around(policy)
    try:
        siblings = project_files.project_files(policy.parent)[0]
    except ProjectError:
        siblings = []
    if policy in siblings and ((has_model := _has_model(siblings)) or sandboxed):
        return project_files.load_spec(siblings, sandbox=not has_model)
    problems = Problems()
    sections = project.join([stored], problems)
    given = project.sections_of(project_files.read_project_file(policy), sections, problems)
    for row in (project.MODEL, project.ENFORCEMENT, project.POLICY):
        if not given.keys().isdisjoint(row):
            sections = {name: each for name, each in sections.items() if name not in row}
    hint = f"copy {missing} beside the finding, or give --policy the project's folder"
    incomplete = Diagnostic("the finding holds only a part of its project", Location(stored.source.name), hint)
    if missing and not given.keys().isdisjoint(project.MODEL) and given.keys().isdisjoint(project.ENFORCEMENT):
        raise ProjectError(incomplete)  # its permissions were narrowed to fit the stored model
    try:
        return project.build(sections | given, problems, str(policy))
    except ProjectError as error:
        raise (ProjectError(incomplete, *error.diagnostics) if missing else error) from None
