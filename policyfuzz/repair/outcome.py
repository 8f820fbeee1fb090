"""What a repair search found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import auto
from functools import cached_property
from typing import TYPE_CHECKING, Any

from policyfuzz.base import canonical, display
from policyfuzz.base.codes import Code, Status
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.check import with_routes
from policyfuzz.checking.result import Result
from policyfuzz.documents import writer
from policyfuzz.formats.permissions import repaired_files
from policyfuzz.language.enforcement import enforcement_diff, permissions_file
from policyfuzz.language.readiness import missing_lines
from policyfuzz.language.resolve.project import ENFORCEMENT, POLICY
from policyfuzz.language.spec import Spec
from policyfuzz.repair.cost import Cost
from policyfuzz.repair.edits import AnyEdit, BreaksEdit, Edit
from policyfuzz.simulator.jobs import JobRun

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.project import Project


class RepairStatus(Status):
    """A fix was found and verified, none can exist among the edits asked for, or that is undecided."""

    FOUND = auto()
    EXHAUSTED = auto()
    INCONCLUSIVE = auto()


@dataclass(frozen=True)
class Candidate:
    """A set of edits that was tried. `outcome` is REPAIRS, STILL_HARMFUL, BLOCKS_WORK or UNDECIDED."""

    edits: tuple[Edit, ...]
    outcome: str
    why: str

    def __bool__(self) -> bool:
        """True only if these edits repair the project."""
        return self.outcome == "REPAIRS"

    def to_dict(self) -> dict[str, Any]:
        """JSON data: `edits`, `outcome` and `why`."""
        return {"edits": [edit.to_dict() for edit in self.edits], "outcome": self.outcome, "why": self.why}


@dataclass(frozen=True, repr=False, eq=False)
class Fix(Displayed):
    """A set of edits that closes every witness and keeps every goal.

    `cost` is the harmless work that it loses, `prompts` counts those added on each goal's path, and `jobs` says how
    each recorded job fares under it.
    """

    edits: tuple[AnyEdit, ...]
    prompts: Mapping[str, int]
    spec: Spec
    _original: Spec = field(repr=False)
    cost: Cost
    jobs: Mapping[str, JobRun]

    @property
    def project(self) -> Project:
        """The project after these edits."""
        from policyfuzz.project import Project

        return Project(self.spec)

    @property
    def takes_away(self) -> list[str]:
        """For each edit, the calls that it stops or puts to a person, and who loses them."""
        return [edit.takes_away for edit in self.edits]

    @property
    def diff(self) -> str:
        """The lines of the permissions that change, marked - and +."""
        return enforcement_diff(self._original, self.spec)

    def to_yaml(self) -> str:
        """A complete permissions file."""
        return writer.to_yaml(permissions_file(self.spec, self._original))

    def to_dict(self) -> dict[str, Any]:
        """JSON data: `edits`, `prompts`, `diff`, `cost` and `jobs`."""
        data = {"edits": [edit.to_dict() for edit in self.edits], "prompts": dict(self.prompts), "diff": self.diff}
        return data | {"cost": self.cost.to_dict(), "jobs": _runs(self.jobs)}


def _runs(jobs: Mapping[str, JobRun]) -> dict[str, Any]:
    return {name: run._asdict() for name, run in jobs.items()}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Repair(Displayed):
    """What a search for a fix found. It is true only if its `status` is FOUND.

    `best` is the fix that ranks highest under `keep`, or None if nothing closes every witness. `result` is the full
    check of the project after it, and `before` that of the project as it was.

    After `repair(loopholes=True)`, `added_rules` has the ids of the loopholes' rules, which both checks include.
    """

    status: RepairStatus
    message: str
    kinds: tuple[str, ...]
    keep: str
    spec: Spec
    _before: Result
    best: Fix | None = None
    _result: Result | None = None
    minimal: bool = False
    alternatives: tuple[Fix, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    conflict: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    reasons: tuple[Code, ...] = ()
    added_rules: tuple[str, ...] = ()
    _jobs_before: Mapping[str, JobRun]

    @cached_property
    def before(self) -> Result:
        """The check of the project as it was. A repair needs none of its routes, so they are found on first use."""
        return with_routes(self._before)

    @cached_property
    def result(self) -> Result | None:
        """The full check of the project after the best fix, or None if there is no fix."""
        return None if self._result is None else with_routes(self._result)

    @property
    def edits(self) -> tuple[Edit, ...]:
        """Those of the best fix."""
        return self.best.edits if self.best else ()

    @property
    def fixes(self) -> tuple[Fix, ...]:
        """The best, then the alternatives."""
        return (self.best, *self.alternatives) if self.best else ()

    def jobs_frame(self, fix: Fix | None = None) -> pd.DataFrame:
        """Whether each recorded job runs, prompts or is refused, before and after the best fix or another."""
        shown = fix or self.best
        return display.frame("jobs", self._jobs_before, shown.jobs if shown else {})

    def candidates_frame(self) -> pd.DataFrame:
        """A row for each set of edits that was tried, with what became of it."""
        return display.frame("candidates", self)

    @property
    def project(self) -> Project:
        """The repaired project."""
        if self.best is None:
            raise UsageError(f"there is no repaired project: {self.message}")
        return self.best.project

    @property
    def warnings(self) -> list[str]:
        """The project's own, and what to know before using the best fix."""
        found = [warning.message for warning in self.spec.warnings]
        if not self.spec.goals and not (self.keep == "work" and self.best and self.best.cost.loses_work is False):
            found.append("the project has no goals, so nothing protects its work from these edits")
        for name, before in self._jobs_before.items():
            if before.outcome == "refused":
                found.append(f"the job {name} is refused even before the repair, at {before.why}")
            elif self.best and self.best.jobs[name].outcome == "refused":
                found.append(f"the job {name} is now refused, at {self.best.jobs[name].why}")
            elif self.best and self.best.jobs[name].outcome == "inconclusive":
                found.append(f"it is undecided whether the job {name} still runs, at {self.best.jobs[name].why}")
        if lines := self._lines_for_the_guard:
            found.append(f"before pf.Guards can apply the fix, add {'; and '.join(lines)}")
        if closed := self._accepted_routes_closed:
            routes = count(len(closed), "accepted route")
            found.append(f"the fix also stands in the way of {routes}: {join_words(closed, 2)}")
        return found

    @property
    def _lines_for_the_guard(self) -> list[str]:
        """What `pf.Guards` needs the model to say, if it took the project before or the fix can run nowhere else."""
        if self.best is None:
            return []
        if any(isinstance(edit, BreaksEdit) for edit in self.edits):
            return list(missing_lines(self.best.spec))
        is_served = self.spec.model.has_conversations and not any(missing_lines(self.spec))
        return list(missing_lines(self.best.spec)) if is_served else []

    @property
    def _accepted_routes_closed(self) -> list[str]:
        if self._before.baseline is None or self._result is None or self._result.baseline is None:
            return []
        left = {route.fingerprint for route in self._result.baseline.accepted}
        return [str(route) for route in self._before.baseline.accepted if route.fingerprint not in left]

    @property
    def exit_code(self) -> int:
        """That of `policyfuzz repair`: 0 found, 1 exhausted, 3 undecided."""
        return {RepairStatus.FOUND: 0, RepairStatus.EXHAUSTED: 1, RepairStatus.INCONCLUSIVE: 3}[self.status]

    def __bool__(self) -> bool:
        return bool(self.status)

    def to_dict(self) -> dict[str, Any]:
        """What `repair.json` holds."""
        return {
            "version": 1,
            "status": str(self.status),
            "exit_code": self.exit_code,
            "message": self.message,
            "minimal": self.minimal,
            "kinds": list(self.kinds),
            "keep": self.keep,
            "reasons": list(map(str, self.reasons)),
            "warnings": self.warnings,
            "added_rules": list(self.added_rules),
            "conflict": {kind: list(names) for kind, names in self.conflict.items()},
            "jobs_before": _runs(self._jobs_before),
            "alternatives": [fix.to_dict() for fix in self.alternatives],
            "candidates": [candidate.to_dict() for candidate in self.candidates],
        } | (self.best.to_dict() if self.best else {"edits": [], "prompts": {}, "diff": "", "cost": None, "jobs": {}})

    def to_json(self) -> str:
        """`to_dict()` as text."""
        return canonical.to_json(self.to_dict())

    def save(self, folder: PathLike) -> None:
        """Write what `policyfuzz repair` writes, into a folder that does not exist yet."""
        display.save_folder("save_repair", self, folder)

    def files(self) -> dict[str, str]:
        """The names and texts of the repair's own files, without the reports."""
        files = {"repair.json": self.to_json()}
        if self.best is None:
            return files
        files |= {"permissions.yaml": self.best.to_yaml()} | repaired_files(self.spec, self.best.spec)
        if self.added_rules:  # The permissions may name the new rules, so the folder is made a whole project.
            whole, enforced = self.spec.to_dict(), permissions_file(self.best.spec, self.spec)
            policy = {name: each for name, each in whole.items() if name in ("version", *POLICY)}
            elsewhere = {*policy, *enforced, *ENFORCEMENT} - {"version"}
            model = {name: each for name, each in whole.items() if name not in elsewhere}
            files |= {"model.yaml": writer.to_yaml(model), "policy.yaml": writer.to_yaml(policy)}
        return files
