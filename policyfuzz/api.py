"""The public functions that are not about a single `Project`, or that start from something stored.

`reproduce` and `replay` go back over a finding and a bundle, `compare` takes two results, `accept` writes a baseline,
and `check_many` checks several projects on any executor.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError, PolicyFuzzError, UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.checking.check import check, check_verdict
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import Route
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import CheckKeywords, Settings
from policyfuzz.evidence import reproduction
from policyfuzz.evidence.baselines import baseline_to_extend, write_accepted
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.evidence.replay import replay_file, replay_text
from policyfuzz.project import Project, load
from policyfuzz.reports.outputs import require_no_input

if TYPE_CHECKING:
    import pandas as pd

ProjectSource = Project | PathLike | Mapping[str, Any]
_COLUMNS = {
    "project": "string",
    "verdict": "string",
    "exit_code": "Int64",
    "findings": "Int64",
    "shortest_witness": "Int64",
    "broken_rules": "string",
    "blocked_goals": "string",
    "reasons": "string",
    "caveats": "string",
    "warnings": "Int64",
    "error": "string",
}


def reproduce(finding: PathLike, *, policy: PathLike | None = None) -> reproduction.Reproduction:
    """Replay a finding's file against the project stored in it, or against `policy`, a file or a project folder."""
    return reproduction.reproduce(Path(finding), None if policy is None else Path(policy))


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


def check_many(
    projects: Iterable[ProjectSource] | Mapping[Any, ProjectSource],
    *,
    executor: Executor | None = None,
    **settings: Unpack[CheckKeywords],
) -> pd.DataFrame:
    """Check each project, and return a frame with one row for each, in the given order.

    A project is a `Project`, a path or a project's data; a mapping gives them names. One that cannot be checked gets
    the verdict ERROR. `executor` is any `concurrent.futures` executor; without one they are checked here, in turn.

    The other keywords are those of `Project.check`: engine, reduce, max_depth, max_states, max_transitions, timeout,
    effort, seed, minimize, priority and fail_on_inconclusive.
    """
    from policyfuzz.reports.frames import table

    Settings.from_keywords(settings)
    if (
        isinstance(projects, str)
        or not isinstance(projects, Iterable)
        or (isinstance(projects, Mapping) and projects.get("version") in (1, "1"))
    ):
        raise UsageError("check_many takes a list of projects, or a mapping from names to projects")
    named = (
        list(projects.items())
        if isinstance(projects, Mapping)
        else [(_name(n, each), each) for n, each in enumerate(projects)]
    )
    jobs = [partial(_summary, source, settings) for _, source in named]
    rows = (
        [job() for job in jobs] if executor is None else list(map(_collect, [_submit(executor, job) for job in jobs]))
    )
    rows = [row | {"project": str(name)} for (name, _), row in zip(named, rows, strict=True)]
    return table(_COLUMNS, ([row.get(column) for column in _COLUMNS] for row in rows))


def _name(position: int, source: ProjectSource) -> object:
    if isinstance(source, Project):
        return source.spec.id or position
    return source.get("id", position) if isinstance(source, Mapping) else source


def _submit(executor: Executor, job: partial[dict[str, Any]]) -> Future[dict[str, Any]] | Exception:
    try:
        return executor.submit(job)
    except Exception as error:
        return error


def _collect(future: Future[dict[str, Any]] | Exception) -> dict[str, Any]:
    try:
        return _failure(future) if isinstance(future, Exception) else future.result()
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> dict[str, Any]:
    is_input = isinstance(error, PolicyFuzzError) and not isinstance(error, InternalError)
    return {"verdict": "ERROR", "exit_code": 2 if is_input else 3, "error": f"{type(error).__name__}: {error}"}


def _summary(source: ProjectSource, settings: CheckKeywords) -> dict[str, Any]:
    try:
        project = (
            source
            if isinstance(source, Project)
            else Project.from_dict(source)
            if isinstance(source, Mapping)
            else load(source)
        )
        # A row has no routes, so they are not searched.
        result = check_verdict(project.spec, Run.start(project.spec, Settings.from_keywords(settings)))
    except Exception as error:
        return _failure(error)
    if Code.INTERRUPTED in result.reasons:  # Ctrl-C is meant for the whole batch
        raise KeyboardInterrupt
    return {
        "verdict": str(result.verdict),
        "exit_code": result.exit_code,
        "findings": len(result.findings),
        "shortest_witness": min((len(finding.witness) for finding in result.findings), default=None),
        "broken_rules": "; ".join(finding.rule for finding in result.findings),
        "blocked_goals": "; ".join(key for key, check in result.goals.items() if check.status == "UNREACHABLE"),
        "reasons": "; ".join(result.reasons),
        "caveats": "; ".join(sorted({caveat for check in result.rules.values() for caveat in check.caveats})),
        "warnings": len(result.warnings),
    }
