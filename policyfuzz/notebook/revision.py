"""What the workbench edits: a project, the entries that are switched off, and the search settings."""

from __future__ import annotations

from dataclasses import dataclass, replace

from policyfuzz.checking.settings import Settings
from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.spec import Spec


@dataclass(frozen=True, eq=False)
class Revision:
    spec: Spec
    settings: Settings
    off: tuple[tuple[str, int, Data], ...] = ()  # section, position among all its entries, entry

    def entries(self, section: str) -> list[tuple[Data, bool]]:
        """The permissions or the budgets, each with whether it is on."""
        listed = [(entry, True) for entry in enforcement_data(self.spec)[section]]
        for _, position, entry in sorted((each for each in self.off if each[0] == section), key=lambda each: each[1]):
            listed.insert(position, (entry, False))
        return listed

    def switched(self, section: str, position: int, on: bool) -> Revision:
        listed = self.entries(section)
        entry, taken = listed[position][0], {other["id"] for other, is_on in listed if is_on}
        listed[position] = (entry | {"id": unused_id(entry["id"], taken)} if on else entry, on)
        spec = enforce(self.spec, enforcement_data(self.spec) | {section: [each for each, is_on in listed if is_on]})
        off = [(section, index, each) for index, (each, is_on) in enumerate(listed) if not is_on]
        return replace(self, spec=spec, off=(*(each for each in self.off if each[0] != section), *off))
