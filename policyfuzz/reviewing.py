"""The public functions that go back over a finding, a bundle or two results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.checking.check import check
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes import Route
from policyfuzz.checking.settings import Settings
from policyfuzz.evidence import reproducing
from policyfuzz.evidence.accepting import baseline_to_extend, write_accepted
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.evidence.replay import replay_file, replay_text
from policyfuzz.project import Project
from policyfuzz.reports.outputs import require_no_input


def reproduce(finding: PathLike, *, policy: PathLike | None = None) -> reproducing.Reproduction:
    """Replay a finding's file against the project stored in it, or against `policy`, a file or a project folder."""
    return reproducing.reproduce(Path(finding), None if policy is None else Path(policy))


def compare(before: Result | Project, after: Result | Project) -> Comparison:
    """Each rule and goal whose status changed, the permission diff and the new witnesses. Projects get checked."""
    for each in (before, after):
        if not isinstance(each, Result | Project):
            raise UsageError(f"compare takes results or projects, not a {type(each).__name__}")
    return Comparison(*(each.check() if isinstance(each, Project) else each for each in (before, after)))


def replay(bundle: Bundle | PathLike) -> Bundle:
    """Verify a bundle or evidence folder and recompute its report. Raises `EvidenceError` if it is false."""
    return replay_text(bundle.to_json()) if isinstance(bundle, Bundle) else replay_file(Path(bundle))


def accept(
    project: Project | Result, *, reason: str | None = None, output: PathLike, rule: str | Sequence[str] = ()
) -> tuple[Route, ...]:
    """Add today's open routes, or those of `rule`, to the baseline file `output`, and give the routes that were added.

    `check(baseline=output)` then passes for as long as no other route exists and none of these has widened. Without
    a reason, it only renews the entries that have no snapshot. A result lends its project and settings.
    """
    if not isinstance(project, Result | Project):
        raise UsageError(f"accept takes a project or a result, not a {type(project).__name__}")
    rules, path = [rule] if isinstance(rule, str) else list(rule), Path(output)
    spec = replace(project.spec, baseline=baseline_to_extend(project.spec, path, reason, rules))
    if not path.exists():
        require_no_input(path)
    return write_accepted(
        check(spec, project.settings if isinstance(project, Result) else Settings()), path, reason, rules
    )
