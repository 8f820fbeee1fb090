"""What changed between two checks."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policyfuzz.base import canonical
from policyfuzz.base.display import Displayed
from policyfuzz.base.files import PathLike
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.witness import Witness
from policyfuzz.language.building import MODEL, POLICY
from policyfuzz.language.enforcement import enforcement_diff

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class StatusChange:
    """`before` or `after` is None where that project has no such rule or goal."""

    kind: str
    id: str
    before: Check | None
    after: Check | None

    @property
    def status_changed(self) -> bool:
        return (self.before and self.before.status) != (self.after and self.after.status)

    @property
    def new_witness(self) -> Witness | None:
        old, new = (check.witness if check else None for check in (self.before, self.after))
        return new if new and (old is None or old.calls != new.calls) else None

    def to_dict(self) -> dict[str, Any]:
        statuses = {name: str(check.status) if (check := getattr(self, name)) else None for name in ("before", "after")}
        witness = self.new_witness
        return {"kind": self.kind, "id": self.id, **statuses, "new_witness": witness.to_dict() if witness else None}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed):
    before: Result
    after: Result

    @property
    def pairs(self) -> list[StatusChange]:
        """Every rule and goal, changed or not."""
        both = (("rule", self.before.rules, self.after.rules), ("goal", self.before.goals, self.after.goals))
        return [
            StatusChange(kind, key, old.get(key), new.get(key)) for kind, old, new in both for key in {**old, **new}
        ]

    @property
    def changes(self) -> list[StatusChange]:
        return [pair for pair in self.pairs if pair.status_changed]

    @property
    def new_witnesses(self) -> list[Witness]:
        return [witness for pair in self.pairs if (witness := pair.new_witness)]

    @property
    def diff(self) -> str:
        return enforcement_diff(self.before.spec, self.after.spec)

    @property
    def other_differences(self) -> list[str]:
        """What differs besides the permissions, so that the diff is not taken for the whole cause."""
        old, new = self.before.spec.sections, self.after.spec.sections
        differing = [name for name in (*MODEL, *POLICY) if old.get(name) != new.get(name)]
        return differing + ["search settings"] * (self.before.settings != self.after.settings)

    def save(self, folder: PathLike) -> None:
        """Write what `policyfuzz compare` writes, into a folder that does not exist yet."""
        from policyfuzz.reports import folders

        folders.save_comparison(self, Path(folder))

    def frame(self) -> pd.DataFrame:
        from policyfuzz.reports import frames

        return frames.comparison(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": 1,
            "before": str(self.before.verdict),
            "after": str(self.after.verdict),
            "changes": [pair.to_dict() for pair in self.pairs if pair.status_changed or pair.new_witness],
            "diff": self.diff,
            "other_differences": self.other_differences,
        }

    def to_json(self) -> str:
        return canonical.to_json(self.to_dict())
