"""Keep the cells that a successful result reveals, without letting an old value take the place of a newer one.

A result shows how things were at some moment of its call. So it says nothing of a cell that another call has assigned
since this one began, and where two overlapping results differ, nobody knows which is the newer.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from policyfuzz.formats.tools.outcomes import result_data
from policyfuzz.language.spec import Action
from policyfuzz.language.values import Value
from policyfuzz.runtime.arguments import Translated, Untranslated
from policyfuzz.runtime.guard import flights
from policyfuzz.runtime.guard.arguments import plain_data
from policyfuzz.runtime.guard.layout import REVEALED, UNREAD_ROW, Layout
from policyfuzz.runtime.guard.store import Address, Transaction, encoded
from policyfuzz.runtime.returns import Revealed, Since, revealed_by_members

CellRows = Mapping[Address, Any]


@dataclass(frozen=True)
class AwaitedResult:
    """What is needed to read the result of one allowed call.

    Attributes:
        members: The arguments and the actor of each of the model's calls. A list for one value gives several.
        began: The store's tick when the call was allowed.
    """

    action: Action
    members: Sequence[Mapping[str, Value]]
    conversation: str
    moment: datetime
    began: int

    def revealed(self, layout: Layout, result: object) -> list[Revealed]:
        data, now = result_data(self.action, result, plain_data), self.moment.astimezone(layout.model.timezone)
        return revealed_by_members(layout.model, self.action, self.members, data, now)

    def rows_for(self, layout: Layout, revealed: Sequence[Revealed]) -> CellRows:
        return {layout.address(("cell", name, key), self.conversation): _row(value) for name, key, value in revealed}


@contextmanager
def keeping_revealed(rows: Transaction, awaited: AwaitedResult | None, token: str, found: CellRows) -> Iterator[None]:
    """End the call in this block. The cells that its result has revealed then come after its own effects."""
    began = awaited.began if awaited else 0
    current = {place: data for place, data in found.items() if not _is_outdated(rows, token, began, place)}
    yield
    tick = flights.next_tick(rows) if current else 0
    for place, data in current.items():
        stamps = rows.get(flights.stamps_address(place)) or {}
        differs = stamps.get("revealed", 0) > began and encoded(rows.get(place)) != encoded(data)
        rows.put(place, UNREAD_ROW if differs and stamps.get("by") != token else data)
        rows.put(flights.stamps_address(place), stamps | {"revealed": tick})


def _is_outdated(rows: Transaction, token: str, began: int, place: Address) -> bool:
    stamps = rows.get(flights.stamps_address(place)) or {}
    if stamps.get("by", token) == token:
        return False
    return stamps["assigned"] > began or flights.may_be_running(rows, stamps["by"])


def doubt_overtaken(rows: Transaction, token: str, stakes: flights.Stakes) -> None:
    """For a call whose effects were counted when it was admitted, and which is only now known to have acted.

    A result that has come meanwhile, or is on its way, may show a cell as it was before.
    """
    places = [each for each in stakes.stamped if (rows.get(flights.stamps_address(each)) or {}).get("by") == token]
    for place in places:
        if isinstance(data := rows.get(place), list) and encoded(data[0]) != encoded(stakes.cells[place]):
            rows.put(place, UNREAD_ROW)
    flights.stamp(rows, places, token)


def _row(value: Translated | Since) -> Any:
    if isinstance(value, Since):
        return {"since": value.moment.isoformat(), "unit": value.unit}
    return UNREAD_ROW if isinstance(value, Untranslated) else [value, REVEALED]
