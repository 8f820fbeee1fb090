"""What the workbench edits. Each change gives a new revision, or the same one if nothing would differ."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.loopholes import remedies
from policyfuzz.checking.loopholes.outcome import Loophole
from policyfuzz.checking.settings import Settings
from policyfuzz.evidence.baselines import terms_for
from policyfuzz.language import matrix, permission_edits
from policyfuzz.language.baseline import Baseline, RouteKey, Terms
from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.spec import Limits, Spec
from policyfuzz.notebook.baselines import extended, for_rules

RuleOrGoal = tuple[str, str]  # "rule" or "goal", and its id


@dataclass(frozen=True, eq=False)
class Revision:
    """One state of the workbench.

    `spec` has the edited permissions, and every rule and goal. `project` and `checked` are made from it.
    """

    spec: Spec
    settings: Settings
    loaded: Baseline | None = None  # from a file
    accepted: Mapping[RouteKey, Terms] = field(default_factory=dict)  # here, each as it stood at that moment
    entries_off: tuple[tuple[str, int, Data], ...] = ()  # section, position among all its entries, entry
    topics_off: frozenset[RuleOrGoal] = frozenset()
    # `spec` is `_before_cells` with these cells set. Setting one back drops it, which restores the entries exactly.
    _cells: Mapping[tuple[str, str], str] = field(default_factory=dict)
    _before_cells: Spec | None = None

    def off(self, kind: str) -> list[str]:
        """The ids of the rules, or of the goals, that are switched off."""
        return [
            key for key in (self.spec.rules if kind == "rule" else self.spec.goals) if (kind, key) in self.topics_off
        ]

    @cached_property
    def project(self) -> Spec:
        """The project that code and files get. It keeps what is off, so a proof of a part cannot pass for the whole."""
        return _without_limits(self.spec, self.settings)

    @cached_property
    def without_goals_off(self) -> Spec:
        return _without(self.project, "goals", self.off("goal"))

    @cached_property
    def checked(self) -> Spec:
        """What the verdict on the screen is about."""
        return _without(self.without_goals_off, "rules", self.off("rule"))

    @cached_property
    def baseline(self) -> Baseline | None:
        return extended(self.loaded, self.accepted)

    def against_baseline(self, spec: Spec) -> Spec:
        return replace(spec, baseline=for_rules(self.baseline, self.spec.rules.keys() - spec.rules.keys()))

    def entries(self, section: str) -> dict[str, tuple[Data, bool]]:
        """The permissions or the budgets by id, each with whether it is on."""
        listed = [(entry, True) for entry in enforcement_data(self.spec)[section]]
        taken = {entry["id"] for entry, _ in listed}
        for _, position, entry in (each for each in self.entries_off if each[0] == section):
            taken.add(name := unused_id(entry["id"], taken))  # a later entry may have taken its id
            listed.insert(position, (entry | {"id": name}, False))
        return {entry["id"]: (entry, on) for entry, on in listed}

    def _entry(self, section: str, key: str) -> tuple[Data, bool]:
        if key not in (listed := self.entries(section)):
            raise UsageError(f"an earlier change took {key!r} away, so it was not changed")
        return listed[key]

    def _entry_that_is_on(self, section: str, key: str) -> Data:
        entry, on = self._entry(section, key)
        if not on:
            raise UsageError(f"{key!r} is switched off, so it was not changed")
        return entry

    def with_enforcement(self, data: Data) -> Revision:
        """With these keys of a permissions file in place of the present ones."""

        def changed(spec: Spec) -> Spec:
            merged = enforcement_data(spec) | data
            return enforce(spec, {key: value for key, value in merged.items() if (key, value) != ("default", "deny")})

        before = self._before_cells if "permissions" not in data else None
        return replace(
            self,
            spec=changed(self.spec),
            _before_cells=before and changed(before),
            _cells=self._cells if before else {},
        )

    @property
    def default(self) -> str:
        """What a call gets when no entry matches it."""
        spec = self.spec
        return "allow" if spec.permissions is None else spec.default.effect if spec.default else "deny"

    def with_default(self, effect: str) -> Revision:
        if effect == self.default:
            return self
        entries = [] if self.spec.permissions is None else enforcement_data(self.spec)["permissions"]
        return self.with_enforcement({"default": effect, "permissions": entries})

    def with_cell(self, role: str, tool: str, effect: str) -> Revision:
        if matrix.cell(self.spec, role, tool).effect == effect:
            return self
        before, spec = self._before_cells or self.spec, self.spec
        cells = {cell: each for cell, each in self._cells.items() if cell != (role, tool)}
        if (role, tool) in self._cells:
            spec = before
            for cell, each in cells.items():
                spec = matrix.with_effect(spec, *cell, each)
        if matrix.cell(spec, role, tool).effect != effect:
            spec, cells[role, tool] = matrix.with_effect(spec, role, tool, effect), effect
        return replace(self, spec=spec, _cells=cells, _before_cells=before)

    def with_entry(self, section: str, key: str, on: bool) -> Revision:
        entry, was_on = self._entry(section, key)
        if on == was_on:
            return self
        listed = (self.entries(section) | {key: (entry, on)}).values()
        changed = self.with_enforcement({section: [each for each, is_on in listed if is_on]})
        off = [(section, index, each) for index, (each, is_on) in enumerate(listed) if not is_on]
        return replace(changed, entries_off=(*(each for each in self.entries_off if each[0] != section), *off))

    def with_condition(self, key: str, when: str) -> Revision:
        if condition_of(self._entry_that_is_on("permissions", key)) == when:
            return self
        return replace(self, spec=permission_edits.with_condition(self.spec, key, when), _cells={}, _before_cells=None)

    def with_budget_limit(self, key: str, limit: int | str) -> Revision:
        if self._entry_that_is_on("budgets", key)["limit"] == limit:
            return self
        changed = permission_edits.with_budget(self.spec, {"id": key, "limit": limit})
        return self.with_enforcement({"budgets": enforcement_data(changed)["budgets"]})

    def forbidding(self, loopholes: Iterable[Loophole]) -> Revision:
        spec = remedies.with_rules_for(self.spec, loopholes)
        if spec is self.spec:
            raise UsageError("the project has that rule already; press Repair to close the loophole")
        return replace(self, spec=spec, _cells={}, _before_cells=None)

    def intending(self, loopholes: Iterable[Loophole]) -> Revision:
        return replace(self, spec=remedies.with_meant(self.spec, loopholes), _cells={}, _before_cells=None)

    def with_setting(self, name: str, value: Any) -> Revision:
        if getattr(self.settings, name) == value:
            return self
        return replace(self, settings=replace(self.settings, **{name: value}))

    def with_topics(self, topics: Iterable[RuleOrGoal], on: bool) -> Revision:
        off = self.topics_off.difference(topics) if on else self.topics_off.union(topics)
        if self.spec.rules and all(("rule", key) in off for key in self.spec.rules):
            raise UsageError("at least one rule must stay on, or there is nothing to check")
        return self if off == self.topics_off else replace(self, topics_off=off)

    def accepting(self, routes: Iterable[RouteKey], reason: str) -> Revision:
        if not isinstance(reason, str) or not reason.strip():
            raise UsageError("give a reason first: whoever reads the baseline must see why the risk was accepted")
        return replace(self, accepted={**self.accepted, **terms_for(self.spec, dict.fromkeys(routes, reason.strip()))})

    def withdrawing(self, route: RouteKey) -> Revision:
        return replace(self, accepted={key: terms for key, terms in self.accepted.items() if key != route})


def condition_of(entry: Data) -> str:
    """An entry's `when` on one line, as a text box holds it."""
    when = entry.get("when")
    written = "" if when is None else str(when).lower() if isinstance(when, bool) else str(when)
    return " ".join(line.strip() for line in written.strip().splitlines())


def _without(spec: Spec, section: str, ids: Collection[str]) -> Spec:
    """The project without these rules or goals, also in the data from which a bundle or a file is written."""
    if not ids:
        return spec
    entries, gone = getattr(spec, section), set(ids)
    written = zip(entries, spec.sections[section].data, strict=True)
    data = [each for key, each in written if key not in gone]
    kept: Any = FrozenMap({key: entry for key, entry in entries.items() if key not in gone})
    sections = FrozenMap({**spec.sections, section: replace(spec.sections[section], data=data)})
    return replace(spec, sections=sections, **{section: kept})


def _without_limits(spec: Spec, settings: Settings) -> Spec:
    """The project without the limits that the user cleared, on which a check would otherwise fall back."""
    given = {name: value for name, value in asdict(spec.limits).items() if value is not None}
    kept = {name: value for name, value in given.items() if getattr(settings, name) is not None}
    if kept == given:
        return spec
    sections = FrozenMap({**spec.sections, "limits": replace(spec.sections["limits"], data=kept)})
    return replace(spec, limits=Limits(**kept), sections=sections)
