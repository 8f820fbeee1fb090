"""What a search for loopholes found."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policyfuzz.base import canonical, display
from policyfuzz.base.codes import Code
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.display import Displayed
from policyfuzz.base.files import PathLike
from policyfuzz.checking.loopholes.leads import LoopholeKind
from policyfuzz.checking.loopholes.remedies import (
    Remedies,
    entry_enforcing_rules_of,
    remedies_for,
    with_meant,
    with_rules_for,
)
from policyfuzz.checking.result import Reason
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.documents import writer
from policyfuzz.formats.project_patches import write_additions
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import value_data
from policyfuzz.simulator.steps import Change, Step, Total

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.reports.graphs.canvas import Graph


@dataclass(frozen=True, kw_only=True, repr=False)
class Loophole(Displayed):
    """A way for one actor, by its own unprompted calls, to get what an entry or a budget would stop.

    Attributes:
        kind: "unlock", "split", "reset" or "detour".
        entry, where: The id of the entry or budget that is got round, and its file and line. The entry is "default" for
            a call that none covers, and `where` may then be None.
        tool, actor: Those of the stopped call.
        stopped: That call as a `Step`, with its `reason`. It is no step of the witness. If it was only put to a person,
            its refusal is NOT_APPROVED.
        moment: How many steps of the witness come before the call is stopped. The rest are the way round.
        witness: Real calls from the start, which replay in the simulator.
        changes: For an unlock, the cells that made the difference. For a detour, those that the call would have set.
        totals: For a reset, the actor's charges for one key, before and after the last call, with the limit.
        amount: For a split, the argument that is split.
        enforced: For an entry with `breaks`, the rule for which it stopped the call.
        others: For such an entry, a loophole of the same tool and kind for each of its other rules that has one.
    """

    kind: LoopholeKind
    entry: str
    where: Location | None
    tool: str
    actor: str
    stopped: Step
    moment: int
    witness: Witness
    changes: tuple[Change, ...] = ()
    totals: tuple[Total, ...] = ()
    amount: str = ""
    enforced: str = ""
    others: tuple[Loophole, ...] = ()
    _spec: Spec = field(compare=False)

    @property
    def setup(self) -> tuple[Step, ...]:
        """The steps before the call is stopped."""
        return self.witness.steps[: self.moment]

    @property
    def way_round(self) -> tuple[Step, ...]:
        """The steps after it."""
        return self.witness.steps[self.moment :]

    @property
    def _variables(self) -> list[str]:
        """Those of the `changes`."""
        return list(dict.fromkeys(change.name.partition("[")[0] for change in self.changes))

    @cached_property
    def _remedies(self) -> Remedies:
        return remedies_for(self)

    @property
    def rule(self) -> dict[str, Any]:
        """The additions to the project that make a check report it, as `{"rules": [...]}`.

        If `rule_enforced_by` names an entry, they close the loophole at once, so a check has nothing to report.
        """
        return {"rules": copy.deepcopy(list(self._remedies.rules))}

    @cached_property
    def rule_enforced_by(self) -> str:
        """The entry with `breaks: "*"` that stops the witness as soon as `rule` is added. Otherwise empty."""
        return entry_enforcing_rules_of(self)

    @property
    def rule_yaml(self) -> str:
        """`rule` as text to paste into the project."""
        return "rules:\n" + "".join(f"  {line}\n" for rule in self._remedies.rules for line in writer.block_item(rule))

    @property
    def unlocked_by(self) -> tuple[str, ...]:
        """What the entry, or the `enforced` rule, must list if this is meant. Empty for the default."""
        return self._remedies.unlocked_by

    @property
    def unlocked_by_yaml(self) -> str:
        """That as a line to put there, in place of any that it has. Empty for the default."""
        return writer.pair("unlocked_by", list(self.unlocked_by)) if self.unlocked_by else ""

    @cached_property
    def _for_each_rule(self) -> tuple[Loophole, ...]:
        """This one and its `others`, each with only its own ways on: one may be meant, and another not."""
        return (replace(self, others=()), *self.others) if self.others else (self,)

    def graph(self) -> Graph:
        """A picture of the stopped call and the way round it."""
        return display.graph("loophole", self)

    def write_rule(self) -> list[Path]:
        """Add `rule` to the project's files, keeping their comments, and list those that changed."""
        return write_additions(self._spec, with_rules_for(self._spec, [self]))

    def write_unlocked_by(self) -> list[Path]:
        """Say in the project's files that this is meant, and list those that changed. A Cedar file is never one."""
        return write_additions(self._spec, with_meant(self._spec, [self]))

    def to_dict(self) -> dict[str, Any]:
        """This loophole as it appears in the JSON result."""
        return {
            "kind": self.kind,
            "entry": self.entry,
            "file": self.where.file if self.where else None,
            "line": self.where.line if self.where else None,
            "tool": self.tool,
            "actor": self.actor,
            "stopped": self.stopped.to_dict(),
            "moment": self.moment,
            "witness": self.witness.to_dict(),
            "changes": [{key: value_data(value) for key, value in vars(each).items()} for each in self.changes],
            "totals": [vars(each) | {"key": list(map(value_data, each.key))} for each in self.totals],
            "amount": self.amount or None,
            "enforced": self.enforced or None,
            "rule": self.rule,
            "rule_enforced_by": self.rule_enforced_by or None,
            "unlocked_by": list(self.unlocked_by),
            "others": [each.to_dict() for each in self.others],
        }


@dataclass(frozen=True)
class LoopholeCase:
    """A `kind` of loophole, for one `entry` and `tool`, that was not found. With no `reasons`, there is none."""

    kind: LoopholeKind
    entry: str
    tool: str
    reasons: tuple[Code, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """This case as it appears in the JSON result."""
        return vars(self) | {"reasons": list(map(str, self.reasons))}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Loopholes(Displayed):
    """What `Project.loopholes` found. It shows as a report, and is truthy only if it is proven that there is none.

    Iterate over it, or index it, for the loopholes.

    Attributes:
        found: A `Loophole` for each entry, tool and kind that has one.
        undecided: A `LoopholeCase`, with its reason codes, for each that may have one.
        absent: A `LoopholeCase` for each that is proven to have none.
        details: A `Reason` for all that stands in the way of a proof, with what to do about it.
        settings, spec: What was searched, and how.
    """

    found: tuple[Loophole, ...]
    undecided: tuple[LoopholeCase, ...]
    absent: tuple[LoopholeCase, ...]
    details: tuple[Reason, ...]
    settings: Settings
    spec: Spec

    def __iter__(self) -> Iterator[Loophole]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)

    def __getitem__(self, position: int) -> Loophole:
        return self.found[position]

    def __bool__(self) -> bool:
        """True only for a proof, so that `assert project.loopholes()` cannot hide one."""
        return self.exit_code == 0

    @property
    def reasons(self) -> tuple[Code, ...]:
        """The codes of the `details`."""
        return tuple(sorted({each.code for each in self.details}))

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Those of the project."""
        return self.spec.warnings

    @property
    def exit_code(self) -> int:
        """1 if there is a loophole, 0 if it is proven that there is none, and otherwise 3."""
        is_doubted = self.settings.fail_on_inconclusive and self.warnings
        return 1 if self.found else 3 if self.undecided or self.details or is_doubted else 0

    @cached_property
    def groups(self) -> tuple[tuple[Loophole, ...], ...]:
        """All the loopholes, with their `others`. Those opened by the same actions and variables are together."""
        alike: dict[Hashable, list[Loophole]] = {}
        for each in (own for first in self.found for own in first._for_each_rule):
            opening = each.way_round[:-1] if each.kind in ("unlock", "reset") else each.way_round
            key = (each.kind, frozenset(step.action for step in opening), each.entry if each.kind == "reset" else "")
            alike.setdefault((*key, frozenset(each._variables)), []).append(each)
        # The first is told in full, so it is the one whose stopped call is the simplest.
        return tuple(tuple(sorted(group, key=lambda each: len(each.stopped.args))) for group in alike.values())

    def frame(self) -> pd.DataFrame:
        """A row for each loophole, and for each case that is undecided."""
        return display.frame("loopholes", self)

    def to_dict(self) -> dict[str, Any]:
        """The data that `policyfuzz loopholes --format json` prints."""
        return {
            "version": 1,
            "exit_code": self.exit_code,
            "loopholes": [each.to_dict() for each in self.found],
            "undecided": [each.to_dict() for each in self.undecided],
            "absent": [each.to_dict() for each in self.absent],
            "reasons": list(map(str, self.reasons)),
            "details": [{"code": str(each.code), "message": each.message} for each in self.details],
            "warnings": [warning.to_dict() for warning in self.warnings],
        }

    def to_json(self) -> str:
        """The text that `policyfuzz loopholes --format json` prints."""
        return canonical.to_json(self.to_dict())

    def save(self, path: PathLike) -> None:
        """Write a report, of the kind that the file's ending names."""
        display.save_report(self, path)
