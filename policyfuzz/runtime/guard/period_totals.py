"""Delete the totals of periods that are over, so that no clock that is behind can find them at zero."""

from __future__ import annotations

from datetime import datetime
from itertools import islice

from policyfuzz.language.periods import period_name
from policyfuzz.runtime.guard.conversations import CONVERSATIONS
from policyfuzz.runtime.guard.layout import Layout
from policyfuzz.runtime.guard.store import SHARED, Address, RowStore, Transaction, key_of, prefix

_BATCH = 1000  # rows in one transaction, so that calls can go on meanwhile


def expire_periods(store: RowStore, layout: Layout, before: datetime) -> None:
    """For the periods that ended before that moment. The names of periods sort in the order of time."""
    for owner, period in layout.periods.items():
        first, mark = period_name(period, before, layout.model.timezone), layout.first_period_address(owner)
        store.run(lambda rows: rows.put(mark, max(first, rows.get(mark) or "")))  # noqa: B023
        is_shared = layout.is_shared(owner)
        for conversation in [SHARED] if is_shared else store.run(_live_conversations):
            _delete_before(store, layout.prefix(owner, conversation), first)


def _live_conversations(rows: Transaction) -> list[str]:
    return [key_of(place) for place, data in rows.scan(prefix(SHARED, CONVERSATIONS)) if not data.get("expired")]


def _delete_before(store: RowStore, start: str, first: str) -> None:
    def delete_batch(rows: Transaction) -> Address:
        batch = [place for place, _ in islice(rows.scan(start, after), _BATCH)]
        for place in batch:
            if key_of(place)[-1] < first:
                rows.delete(place)
        return batch[-1] if len(batch) == _BATCH else ""

    after = ""
    while after := store.run(delete_batch):
        pass
