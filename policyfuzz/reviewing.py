"""The public functions that go back over a finding, a bundle or two results."""

from __future__ import annotations

from pathlib import Path

from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.checking.result import Result
from policyfuzz.evidence import reproducing
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.evidence.replay import replay_file, replay_text
from policyfuzz.project import Project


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
