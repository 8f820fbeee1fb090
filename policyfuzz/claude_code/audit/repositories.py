"""The audit of many repositories: which folders are meant, an audit of each, and their findings by cause."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from policyfuzz.base import canonical, display
from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.errors import NotVerifiedError, PolicyFuzzError, UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.text import with_file_names_decoded
from policyfuzz.checking.result import Verdict
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.priority import ORIGINS, SEVERITIES, Origin
from policyfuzz.claude_code.audit.reports import exports, overview, wording
from policyfuzz.claude_code.settings.configuration import LOCAL_FILE, PROJECT_FILE
from policyfuzz.claude_code.settings.tree import INSTALLED
from policyfuzz.reports.model import Medium, Report

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.claude_code.audit.audit import Audit

_SETTINGS = (PROJECT_FILE, LOCAL_FILE, ".mcp.json")
_DEEPEST = 3  # a parent may keep its repositories as host/owner/name


def repositories_in(folder: Path, depth: int = _DEEPEST) -> list[Path]:
    """The folders that this one is the parent of, or nothing if it is to be audited itself.

    Once one repository is found, its neighbours are all listed, so that one with no settings is not passed over.
    """
    if not depth or _has_any(folder, ".claude", ".mcp.json", ".git"):
        return []
    try:
        inner = sorted(each for each in folder.iterdir() if os.path.isdir(each) or not os.path.exists(each))
    except OSError:
        return []  # its own audit will say why
    marked = {each for each in inner if _has_any(each, ".git", *_SETTINGS)}
    listed = [each for each in inner if each in marked or not (each.name.startswith(".") or each.name in INSTALLED)]
    below = {each: repositories_in(each, depth - 1) for each in listed}
    if not (marked or any(below.values())):
        return []
    return [path for each in listed for path in below[each] or [each]]


def _has_any(folder: Path, *names: str) -> bool:
    return any(os.path.lexists(folder / name) for name in names)


def audit_each(given: Sequence[Path], audit: Callable[[Path, str], Audit]) -> AuditSet:
    """`audit` takes a folder and the name by which reports know it. A folder that is named twice is audited once."""
    if not given:
        raise UsageError("name at least one folder")
    folders: dict[str, str] = {}
    for path in (path for each in given for path in repositories_in(each) or [each]):
        folders.setdefault(os.path.realpath(path), os.path.abspath(path))
    parents = [os.path.dirname(each) for each in folders.values()]
    top = os.path.commonpath(parents) if len({Path(each).drive for each in parents}) == 1 else ""
    names = {each: Path(os.path.relpath(each, top) if top else each).as_posix() for each in folders.values()}
    return AuditSet(tuple(_audited(path, with_file_names_decoded(name), audit) for path, name in names.items()))


def _audited(path: str, name: str, audit: Callable[[Path, str], Audit]) -> AuditedRepository:
    try:
        found = audit(Path(path), name)
        _ = found._found, found.exit_code  # an audit is lazy, and must fail here if it is going to
    except PolicyFuzzError as error:
        problem = str(error)
    except OSError as error:
        problem = error.strerror or "it cannot be read"
    except Exception as error:  # a fault of ours in one repository must not lose the others
        problem = f"internal error ({type(error).__name__}); audit it alone to learn more"
    else:
        return AuditedRepository(name, found)
    return AuditedRepository(name, None, " ".join(problem.replace(path, name).split()))


@inert_repr
@dataclass(frozen=True)
class AuditedRepository:
    """One of many repositories. It is truthy only for a pass.

    Attributes:
        name: Its path from the folder that holds them all.
        audit: Its `Audit`, or None if it could not be read.
        problem: Why it could not.
    """

    name: str
    audit: Audit | None
    problem: str = ""

    def __repr__(self) -> str:
        return f"<AuditedRepository {self.name!r}: {self.status}>"

    @property
    def status(self) -> str:
        """PASS, FAIL, INCONCLUSIVE, UNREADABLE, or NO SETTINGS if none of its own files was there to read."""
        if self.audit is None:
            return "UNREADABLE"
        return wording.outcome(self.audit) if self.audit._has_settings else "NO SETTINGS"

    @property
    def exit_code(self) -> int:
        """1 if it has a finding, 0 for a pass, and otherwise 3."""
        return 1 if self.audit is not None and self.audit.exit_code == 1 else 0 if self else 3

    @property
    def _findings(self) -> tuple[AuditFinding, ...]:
        return () if self.audit is None else self.audit._found

    def __bool__(self) -> bool:
        return self.status == "PASS"


@inert_repr
@dataclass(frozen=True)
class AuditCause:
    """One kind of finding, in all the repositories that have it.

    Attributes:
        key: What its findings share. It stays the same from run to run.
        title, advice: Those that most of its findings have.
        origin: As for an `AuditFinding`.
        severity: That of its worst finding.
        findings: The name of each repository with its `AuditFinding`, the most severe first.
    """

    key: str
    title: str
    origin: Origin
    severity: str
    advice: str
    findings: tuple[tuple[str, AuditFinding], ...]


@dataclass(frozen=True, repr=False, eq=False)
class AuditSet(display.Displayed):
    """What `audit` found in many `repositories`. It shows as one report, and is truthy only if every one passes.

    Start with `causes` or `findings_frame()`. `found["shop"]` is the `Audit` of one repository, to fix or accept.
    """

    repositories: tuple[AuditedRepository, ...]

    @cached_property
    def causes(self) -> tuple[AuditCause, ...]:
        """An `AuditCause` for each kind of finding: by origin, then the most severe and the most common first."""
        groups: dict[tuple[Origin, str], list[tuple[str, AuditFinding]]] = {}
        for repository in self.repositories:
            for finding in repository._findings:
                groups.setdefault((finding.origin, finding._key), []).append((repository.name, finding))
        causes = (_cause(key, origin, found) for (origin, key), found in groups.items())
        origins = list(ORIGINS)
        return tuple(
            sorted(causes, key=lambda c: (origins.index(c.origin), SEVERITIES.index(c.severity), -len(c.findings)))
        )

    @property
    def exit_code(self) -> Literal[0, 1, 3]:
        """1 if any repository has a finding, 0 if every one passes, and otherwise 3."""
        codes = {each.exit_code for each in self.repositories}
        return 1 if 1 in codes else 3 if 3 in codes else 0

    @property
    def verdict(self) -> Verdict:
        """COUNTEREXAMPLE, INCONCLUSIVE or VERIFIED, as the exit code is 1, 3 or 0."""
        return {0: Verdict.VERIFIED, 1: Verdict.COUNTEREXAMPLE, 3: Verdict.INCONCLUSIVE}[self.exit_code]

    def __bool__(self) -> bool:
        return self.exit_code == 0

    def __getitem__(self, name: str) -> Audit:
        found = next((each for each in self.repositories if each.name == name), None)
        if found is None or found.audit is None:
            raise UsageError(f"no repository is called {name!r}" if found is None else f"{name}: {found.problem}")
        return found.audit

    def __iter__(self) -> Iterator[AuditedRepository]:
        return iter(self.repositories)

    def assert_verified(self) -> None:
        """Raise `NotVerifiedError`, with the report, unless every repository passes."""
        __tracebackhide__ = True
        if not self:
            raise NotVerifiedError(repr(self))

    def findings_frame(self) -> pd.DataFrame:
        """A table by cause, with a row for each repository and line. One with no finding has a row for its status."""
        return exports.frame_of_many(self)

    def to_dict(self) -> dict[str, Any]:
        """The data that `policyfuzz audit --format json` prints for many repositories."""
        return exports.json_of_many(self)

    def to_json(self) -> str:
        """That data as text."""
        return canonical.to_json(self.to_dict())

    def save(self, path: PathLike) -> None:
        """Write a report, of the kind that the file's ending names."""
        exports.require_no_settings(self._audits, Path(path))
        display.save_report(self, path)

    @property
    def _audits(self) -> list[Audit]:
        return [each.audit for each in self.repositories if each.audit is not None]

    def _report(self, medium: Medium) -> Report:
        return overview.of_many(self, medium)


def _cause(key: str, origin: Origin, found: list[tuple[str, AuditFinding]]) -> AuditCause:
    found.sort(key=lambda each: SEVERITIES.index(each[1].severity))
    [(title, _)] = Counter(finding.title for _, finding in found).most_common(1)
    [(advice, holders)] = Counter(finding.advice for _, finding in found).most_common(1)
    advice = advice if holders * 2 > len(found) else "It differs from one repository to the next."
    return AuditCause(key, title, origin, found[0][1].severity, advice, tuple(found))
