"""What a repair search found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import auto
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policyfuzz.base import canonical
from policyfuzz.base.codes import Code, NamedEnum
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.checking.result import Result
from policyfuzz.formats.permissions import repaired_files
from policyfuzz.language import writing
from policyfuzz.language.enforcement import enforcement_diff, permissions_file
from policyfuzz.language.spec import Spec
from policyfuzz.repair.edits import AnyEdit, Edit

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.project import Project


class RepairStatus(NamedEnum):
    FOUND = auto()
    EXHAUSTED = auto()
    INCONCLUSIVE = auto()


@dataclass(frozen=True)
class Candidate:
    """A set of edits that was tried. `outcome` is REPAIRS, STILL_HARMFUL, BLOCKS_WORK or UNDECIDED."""

    edits: tuple[Edit, ...]
    outcome: str
    why: str

    def to_dict(self) -> dict[str, Any]:
        return {"edits": [edit.to_dict() for edit in self.edits], "outcome": self.outcome, "why": self.why}


@dataclass(frozen=True, repr=False, eq=False)
class Fix(Displayed):
    """A set of edits that closes every witness and keeps every goal. `prompts` are those added on each goal's path."""

    edits: tuple[AnyEdit, ...]
    prompts: Mapping[str, int]
    spec: Spec
    _original: Spec = field(repr=False)

    @property
    def project(self) -> Project:
        from policyfuzz.project import Project

        return Project(self.spec)

    @property
    def takes_away(self) -> list[str]:
        return [edit.takes_away for edit in self.edits]

    @property
    def diff(self) -> str:
        return enforcement_diff(self._original, self.spec)

    def to_yaml(self) -> str:
        """A complete permissions file."""
        return writing.to_yaml(permissions_file(self.spec, self._original))

    def to_dict(self) -> dict[str, Any]:
        return {"edits": [edit.to_dict() for edit in self.edits], "prompts": dict(self.prompts), "diff": self.diff}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Repair(Displayed):
    """`best` is None if nothing closes every witness. `result` is the full check of the project after `best`.

    `before` is the check of the project as it was.
    """

    status: RepairStatus
    message: str
    kinds: tuple[str, ...]
    spec: Spec
    before: Result
    best: Fix | None = None
    result: Result | None = None
    minimal: bool = False
    alternatives: tuple[Fix, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    conflict: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    reasons: tuple[Code, ...] = ()

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self.best.edits if self.best else ()

    @property
    def fixes(self) -> tuple[Fix, ...]:
        """The best, then the alternatives."""
        return (self.best, *self.alternatives) if self.best else ()

    def candidates_frame(self) -> pd.DataFrame:
        from policyfuzz.reports import frames

        return frames.candidates(self)

    @property
    def project(self) -> Project:
        """The repaired project."""
        if self.best is None:
            raise UsageError(f"there is no repaired project: {self.message}")
        return self.best.project

    @property
    def warnings(self) -> list[str]:
        unprotected = ["the project has no goals, so nothing protects its work from these edits"]
        return [warning.message for warning in self.spec.warnings] + ([] if self.spec.goals else unprotected)

    @property
    def exit_code(self) -> int:
        return {RepairStatus.FOUND: 0, RepairStatus.EXHAUSTED: 1, RepairStatus.INCONCLUSIVE: 3}[self.status]

    def __bool__(self) -> bool:
        return self.status == RepairStatus.FOUND

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": 1,
            "status": str(self.status),
            "exit_code": self.exit_code,
            "message": self.message,
            "minimal": self.minimal,
            "kinds": list(self.kinds),
            "reasons": list(map(str, self.reasons)),
            "warnings": self.warnings,
            "conflict": {kind: list(names) for kind, names in self.conflict.items()},
            "alternatives": [fix.to_dict() for fix in self.alternatives],
            "candidates": [candidate.to_dict() for candidate in self.candidates],
        } | (self.best.to_dict() if self.best else {"edits": [], "prompts": {}, "diff": ""})

    def to_json(self) -> str:
        return canonical.to_json(self.to_dict())

    def save(self, folder: PathLike) -> None:
        """Write what `policyfuzz repair` writes, into a folder that does not exist yet."""
        from policyfuzz.reports import folders

        folders.save_repair(self, Path(folder))

    def files(self) -> dict[str, str]:
        """The names and texts of the repair's own files, without the reports."""
        files = {"repair.json": self.to_json()}
        if self.best is None:
            return files
        return files | {"permissions.yaml": self.best.to_yaml()} | repaired_files(self.spec, self.best.spec)
