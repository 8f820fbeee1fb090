"""Keep a worker's lock for as long as it has calls in flight.

Other workers take a call for dead once its worker's lock is gone, and then run what conflicts with it. So a worker
that has lost its connection must come back while its tools run, and one that is closed must not let go before they end.
"""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from policyfuzz.base.errors import StoreError
from policyfuzz.runtime.guard import flights
from policyfuzz.runtime.guard.store import RowStore, Transaction

_INTERVAL = 0.5  # seconds, which must be far fewer than a database's grace for a lost connection


class Heartbeat:
    """A thread that opens a transaction now and then, which connects again if need be. It ends with the last call."""

    def __init__(self, store: RowStore) -> None:
        self.is_closing = False
        self._store = store
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Call this in a transaction, so that the thread cannot be deciding to end at that moment."""
        if self._thread is None or not self._thread.is_alive():  # no thread survives a fork
            self._thread = threading.Thread(target=self._beat, name="policyfuzz-heartbeat", daemon=True)
            self._thread.start()

    def close(self, *, has_running_calls: bool) -> None:
        """Close the store, at once or after this worker's last call. The keyword counts if the store cannot say."""
        self.is_closing = True
        with suppress(StoreError):
            has_running_calls = self._store.run(self._has_calls)
        if has_running_calls:
            threading.Thread(target=self._beat, name="policyfuzz-heartbeat", daemon=True).start()
        else:
            self._store.close()

    def _beat(self) -> None:
        while not self._store.is_closed:
            time.sleep(_INTERVAL)
            was_closing = self.is_closing  # then no call can begin after the transaction below
            with suppress(StoreError):
                if not self._store.run(self._has_calls):
                    if was_closing:
                        self._store.close()
                    return

    def _has_calls(self, rows: Transaction) -> bool:
        if any(each.worker == rows.database.worker for each in flights.in_flight(rows)):
            return True
        if self._thread is threading.current_thread():
            self._thread = None
        return False
