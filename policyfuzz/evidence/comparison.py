"""What changed between two checks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from policyfuzz.base import canonical, display
from policyfuzz.base.display import Displayed
from policyfuzz.base.files import PathLike
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.language.enforcement import enforcement_diff
from policyfuzz.language.resolve.project import CONVERSATIONS, MODEL, POLICY, TIMEZONE

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class StatusChange:
    """One rule or goal in two results. `kind` says which of the two it is, and `id` names it.

    `before` and `after` are each a `Check`, or None where that project has no such rule or goal.
    """

    kind: str
    id: str
    before: Check | None
    after: Check | None

    @property
    def status_changed(self) -> bool:
        """Whether the status differs, or only one of the projects has this rule or goal."""
        return self.before is None or self.after is None or self.before.status != self.after.status

    @property
    def new_witness(self) -> Witness | None:
        """The later witness, if there was none before or it had other calls or another start."""
        old, new = (None if check is None else check.witness for check in (self.before, self.after))
        return new if new and (old is None or (old.calls, old.start) != (new.calls, new.start)) else None

    def to_dict(self) -> dict[str, Any]:
        """Both statuses and the new witness, as JSON data."""
        sides = {"before": self.before, "after": self.after}
        statuses = {name: None if check is None else str(check.status) for name, check in sides.items()}
        witness = self.new_witness
        return {"kind": self.kind, "id": self.id, **statuses, "new_witness": witness.to_dict() if witness else None}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed):
    """What changed between the results `before` and `after`. Get one from `compare` or `Bundle.compare`."""

    before: Result
    after: Result

    def __bool__(self) -> bool:
        """True only if the later result is a pass, as `policyfuzz compare` then exits 0."""
        return bool(self.after)

    @property
    def pairs(self) -> list[StatusChange]:
        """Every rule and goal, changed or not."""
        both = (("rule", self.before.rules, self.after.rules), ("goal", self.before.goals, self.after.goals))
        return [
            StatusChange(kind, key, old.get(key), new.get(key)) for kind, old, new in both for key in {**old, **new}
        ]

    @property
    def changes(self) -> list[StatusChange]:
        """The rules and goals whose status changed."""
        return [pair for pair in self.pairs if pair.status_changed]

    @property
    def new_witnesses(self) -> list[Witness]:
        """The witnesses of `after` that are new or have other calls."""
        return [witness for pair in self.pairs if (witness := pair.new_witness)]

    @property
    def diff(self) -> str:
        """The permissions, budgets and approver that differ, as text."""
        return enforcement_diff(self.before.spec, self.after.spec)

    @property
    def other_differences(self) -> list[str]:
        """What differs besides the permissions, so that the diff is not taken for the whole cause."""
        old, new = self.before.spec.sections, self.after.spec.sections
        differing = [name for name in (CONVERSATIONS, TIMEZONE, *MODEL, *POLICY) if old.get(name) != new.get(name)]
        if self.before.settings != self.after.settings:
            differing.append("search settings")
        return differing

    def save(self, folder: PathLike) -> None:
        """Write what `policyfuzz compare` writes, into a folder that does not exist yet."""
        display.save_folder("save_comparison", self, folder)

    def frame(self) -> pd.DataFrame:
        """A table with a row for each rule and goal, changed or not."""
        return display.frame("comparison", self)

    def to_dict(self) -> dict[str, Any]:
        """Both verdicts, the changes and the diff, as JSON data."""
        return {
            "version": 1,
            "before": str(self.before.verdict),
            "after": str(self.after.verdict),
            "changes": [pair.to_dict() for pair in self.pairs if pair.status_changed or pair.new_witness],
            "diff": self.diff,
            "other_differences": self.other_differences,
        }

    def to_json(self) -> str:
        """Both verdicts, the changes and the diff, as JSON text."""
        return canonical.to_json(self.to_dict())
