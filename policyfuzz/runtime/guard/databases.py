"""What differs between the places that keep a guard's rows: connecting, taking turns, and noticing dead workers.

A *worker* is one open store. It holds a lock for as long as it lives, which the operating system or the server gives
up when its process dies. So a dead worker is noticed, and a slow one is never taken for dead.
"""

from __future__ import annotations

import os
import random
import re
import secrets
import sqlite3
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

from policyfuzz.base.errors import StoreError, UsageError

MEMORY = ":memory:"
UNREACHABLE, LOCKED, FULL = "cannot be reached", "was locked for too long", "is full"
# Long addresses are cut short in `place`, since PostgreSQL indexes at most 2,700 bytes. `address` then has the whole.
_TABLE = "CREATE TABLE IF NOT EXISTS policyfuzz_guard (place TEXT {} PRIMARY KEY, value TEXT NOT NULL, address TEXT) {}"
_UPSERT = "INSERT INTO policyfuzz_guard VALUES (?, ?, ?) ON CONFLICT (place) DO UPDATE SET value = excluded.value"
_RANGE = "SELECT place, value, address FROM policyfuzz_guard WHERE place > ? AND place < ? ORDER BY place LIMIT ?"
_PAGE = 500
_TURN = int.from_bytes(b"pfzguard")  # the advisory lock that a transaction holds in PostgreSQL
GRACE = 5.0  # seconds in which a worker that has lost its PostgreSQL session must come back
_MISSING = '""\t"missing worker"\t'  # with its id, the place of the time at which its lock was first missed
_JITTER = random.SystemRandom()  # the shared generator may be one that the program has seeded

Row = tuple[str, str, str | None]
"""A place, its value as JSON, and the whole address if the place is cut short."""


class Database:
    """One connection, which is opened again whenever it was lost. Only one thread at a time may use it."""

    is_in_memory = False
    may_lose_its_lock = False  # while its process lives
    errors: tuple[type[Exception], ...] = ()

    def __init__(self, name: str) -> None:
        self.name, self.worker = name, _new_worker()

    def begin(self, deadline: float) -> None:
        """Start a transaction, and wait until no other one runs. The deadline is by `time.monotonic`."""
        raise NotImplementedError

    def read(self, place: str) -> str | None:
        """The value of a row, if there is one."""
        raise NotImplementedError

    def between(self, after: str, before: str) -> Iterator[Row]:
        """The rows whose places lie strictly between these, in order."""
        raise NotImplementedError

    def has_place_with(self, text: str) -> bool:
        raise NotImplementedError

    def commit(self, changes: Mapping[str, Row | None]) -> None:
        """Save these rows, delete those that are None, and end the transaction."""
        raise NotImplementedError

    def roll_back(self) -> None:
        raise NotImplementedError

    def hold_worker_lock(self) -> None:
        """Call this in a transaction, before it writes down a call of this worker."""

    def is_alive(self, worker: str) -> bool:
        raise NotImplementedError

    def remove_dead_workers(self) -> None:
        """Delete what is left of dead workers besides their calls."""

    def explained(self, error: Exception) -> StoreError:
        raise NotImplementedError

    def before_fork(self) -> None:
        """No transaction is running."""

    def after_fork_in_child(self) -> None:
        self.worker = _new_worker()

    def close(self) -> None:
        raise NotImplementedError


def _new_worker() -> str:
    return str(secrets.randbits(63))


def database_at(store: object) -> Database:
    """It is not connected yet."""
    if not isinstance(store, str | os.PathLike) or not (text := os.fsdecode(store)).strip():
        raise UsageError(f"`store` is the path of an SQLite file, a postgresql:// URL or {MEMORY!r}, and not empty")
    if text.startswith(("postgresql://", "postgres://")):
        return _PostgreSQL(text)
    # As the name of a file, a mistyped URL would give each host a store of its own.
    if re.search(r"^\s*[A-Za-z][\w+]+:/|\b(password|dbname|host)=", text):
        raise UsageError("`store` looks like the address of a server, but only a postgresql:// URL is understood")
    return _Memory() if text == MEMORY else _SQLite(Path(text).expanduser().resolve())


class _Memory(Database):
    """Rows in a dictionary. `_pages` has their places in order, in short lists so that adding one is quick."""

    is_in_memory = True

    def __init__(self) -> None:
        super().__init__(MEMORY)
        self._rows: dict[str, Row | None] = {}
        self._pages = [[""]]  # no place comes before the empty one, so each has a page

    def begin(self, deadline: float) -> None:
        """The store's own lock keeps threads apart, and no other process can get here."""

    def read(self, place: str) -> str | None:
        row = self._rows.get(place)
        return row[1] if row else None

    def between(self, after: str, before: str) -> Iterator[Row]:
        for number in range(self._page_of(after), len(self._pages)):
            page = self._pages[number]
            for position in range(bisect_right(page, after), len(page)):
                if page[position] >= before:
                    return
                if row := self._rows.get(page[position]):
                    yield row

    def has_place_with(self, text: str) -> bool:
        return any(row and text in place for place, row in self._rows.items())

    def commit(self, changes: Mapping[str, Row | None]) -> None:
        for place in changes:
            if place not in self._rows:
                self._list(place)
        self._rows.update(changes)  # all at once, so that an interrupt cannot leave half of a transaction
        for place, row in changes.items():
            if row is None:
                del self._rows[place]
                self._unlist(place)

    def _page_of(self, place: str) -> int:
        return bisect_right(self._pages, place, key=itemgetter(0)) - 1

    def _list(self, place: str) -> None:
        page = self._pages[number := self._page_of(place)]
        if page[(position := bisect_right(page, place)) - 1] != place:
            page.insert(position, place)
        if len(page) > 2 * _PAGE:
            self._pages[number : number + 1] = page[:_PAGE], page[_PAGE:]

    def _unlist(self, place: str) -> None:
        page = self._pages[number := self._page_of(place)]
        if len(page) > 1:
            del page[bisect_left(page, place)]
        else:
            del self._pages[number]

    def roll_back(self) -> None:
        """Nothing is written before the commit."""

    def is_alive(self, worker: str) -> bool:
        return worker == self.worker

    def close(self) -> None:
        self._rows, self._pages = {}, [[""]]


class _SQLDatabase(Database):
    """Rows in one table."""

    def execute(self, statement: str, values: Sequence[object] = ()) -> Any:
        """Gives a cursor. The statement has a `?` for each value."""
        raise NotImplementedError

    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        raise NotImplementedError

    def read(self, place: str) -> str | None:
        row = self.execute("SELECT value FROM policyfuzz_guard WHERE place = ?", (place,)).fetchone()
        return row[0] if row else None

    def between(self, after: str, before: str) -> Iterator[Row]:
        while len(page := self.execute(_RANGE, (after, before, _PAGE)).fetchall()) == _PAGE:
            yield from page
            after = page[-1][0]
        yield from page

    def has_place_with(self, text: str) -> bool:
        statement = "SELECT 1 FROM policyfuzz_guard WHERE replace(place, ?, '') <> place LIMIT 1"
        return self.execute(statement, (text,)).fetchone() is not None

    def commit(self, changes: Mapping[str, Row | None]) -> None:
        if rows := [row for row in changes.values() if row]:
            self.execute_many(_UPSERT, rows)
        if deleted := [(place,) for place, row in changes.items() if row is None]:
            self.execute_many("DELETE FROM policyfuzz_guard WHERE place = ?", deleted)
        self.execute("COMMIT")


class _SQLite(_SQLDatabase):
    """A worker's lock is an empty database in a folder beside the store, since SQLite can lock that on any system."""

    errors = (sqlite3.Error, OSError)

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._workers = Path(f"{path}-workers")
        self._connection: sqlite3.Connection | None = None
        self._worker_lock: sqlite3.Connection | None = None
        self._inode: int | None = None

    def begin(self, deadline: float) -> None:
        # SQLite would go on writing to a deleted file, while each new worker started from nothing.
        if self._inode is not None and os.stat(self.name).st_ino != self._inode:
            raise StoreError(UNREACHABLE, f"{self.name} was replaced by another file")
        if self._connection is None:
            self._connection = _when_free(self._connect, deadline)
        _when_free(lambda: self.execute("BEGIN IMMEDIATE"), deadline)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.name, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")  # a charge is on the disk before its tool runs
            self._inode = os.stat(self.name).st_ino
            connection.execute(_TABLE.format("", "WITHOUT ROWID"))
        except BaseException:
            connection.close()
            raise
        return connection

    def execute(self, statement: str, values: Sequence[object] = ()) -> Any:
        assert self._connection
        return self._connection.execute(statement, values)

    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        assert self._connection
        self._connection.executemany(statement, rows)

    def roll_back(self) -> None:
        if self._connection:
            self._connection.rollback()

    def hold_worker_lock(self) -> None:
        if self._worker_lock is None:
            self._workers.mkdir(exist_ok=True)
            lock = sqlite3.connect(self._workers / self.worker, isolation_level=None, check_same_thread=False)
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
            self._worker_lock = lock

    def is_alive(self, worker: str) -> bool:
        file = self._workers / worker
        if worker == self.worker or not file.exists():
            return worker == self.worker
        try:
            with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.OperationalError:  # it is locked, or nothing shows that it is not
            return True
        with suppress(OSError):
            file.unlink()
        return False

    def remove_dead_workers(self) -> None:
        # A worker takes its lock in a transaction and this runs in another, so no file here is about to be locked.
        for file in list(self._workers.glob("[0-9]*")):
            self.is_alive(file.name)

    def explained(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        is_full = code == sqlite3.SQLITE_FULL or "No space left" in str(error)
        problem = FULL if is_full else LOCKED if _is_busy(error) else UNREACHABLE
        if code == sqlite3.SQLITE_IOERR:
            return StoreError(f"{UNREACHABLE} or {FULL}", f"{self.name}: {error}")
        return StoreError(problem, f"{self.name}: {error}")

    def before_fork(self) -> None:
        # A child that inherits an open database believes that it holds its parent's locks, and may corrupt the file.
        if self._connection:
            self._connection.close()
            self._connection = None

    def after_fork_in_child(self) -> None:
        if self._worker_lock:  # the lock itself is not inherited, so the parent keeps it
            self._worker_lock.close()
            self._worker_lock = None
        super().after_fork_in_child()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        if self._worker_lock:
            self._worker_lock.close()
            with suppress(OSError):
                (self._workers / self.worker).unlink()
        self._connection = self._worker_lock = None


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def _when_free(attempt: Callable[[], Any], deadline: float) -> Any:
    """SQLite's own waiting sleeps ever longer, which starves a worker, and does not cover the creation of a file."""
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
        time.sleep(_JITTER.uniform(0.0002, 0.003))


class _PostgreSQL(_SQLDatabase):
    """A worker's lock is an advisory lock of its session.

    A restart of the server or a dropped connection ends a session just as a death does, while the worker's tools run
    on. So a worker counts as dead only when its lock has been missing for `GRACE` seconds of the server's uptime.
    """

    may_lose_its_lock = True

    _DEFAULTS = (("connect_timeout", 5), ("tcp_user_timeout", 10_000), ("keepalives_idle", 10))
    # With these the server notices a host that has vanished, and never ends the session of a worker whose tool is slow.
    _SETTINGS = """
        SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
        SET idle_in_transaction_session_timeout = '60s'; SET lock_timeout = '10s';
        SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'
    """
    _NOW = "extract(epoch FROM clock_timestamp())"
    _SECONDS_MISSING = f"{_NOW} - greatest(CAST(value AS numeric), extract(epoch FROM pg_postmaster_start_time()))"
    _CAUSES = (
        "password authentication failed",
        "no password supplied",
        "does not exist",
        "Connection refused",
        "timeout expired",
        "too many",
        "permission denied",
        "read-only",
        "resolve host",
        "No such file",
    )

    def __init__(self, url: str) -> None:
        super().__init__("PostgreSQL")
        try:
            import psycopg
        except ImportError:
            raise UsageError("a store in PostgreSQL needs `pip install 'policyfuzz[postgresql]'`") from None
        self._psycopg, self._url, self.errors = psycopg, url, (psycopg.Error, UnicodeError)
        self._connection: Any = None

    def begin(self, deadline: float) -> None:
        if self._connection is not None:
            try:
                return self._take_turn(deadline)
            except self._psycopg.OperationalError:
                if not self._connection.closed:
                    raise
                self.close()  # the server may have been restarted since the last call
        self._connect(deadline)
        return self._take_turn(deadline)

    def _take_turn(self, deadline: float) -> None:
        # At this level of isolation each statement sees all that the last holder of the lock committed.
        milliseconds = max(1, int((deadline - time.monotonic()) * 1000))
        self._connection.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {milliseconds}; "
            f"SELECT pg_advisory_xact_lock({_TURN})",
            prepare=False,
        )

    def _connect(self, deadline: float) -> None:
        options: dict[str, Any] = dict(self._DEFAULTS) | self._psycopg.conninfo.conninfo_to_dict(self._url)
        self._connection = self._psycopg.connect(autocommit=True, **options)
        try:
            self._connection.execute(f"{self._SETTINGS}; SELECT pg_advisory_lock_shared({self.worker})")
            self._take_turn(deadline)
            # A role that may use the table need not have the right to create one.
            if self.execute("SELECT to_regclass('policyfuzz_guard')").fetchone()[0] is None:
                self.execute(_TABLE.format('COLLATE "C"', ""))
            self.execute("DELETE FROM policyfuzz_guard WHERE place = ?", [_MISSING + self.worker])
            self.execute("COMMIT")
        except BaseException:
            self.close()
            raise

    def execute(self, statement: str, values: Sequence[object] = ()) -> Any:
        return self._connection.execute(statement.replace("?", "%s"), values or None)

    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._connection.cursor().executemany(statement.replace("?", "%s"), rows)

    def roll_back(self) -> None:
        try:
            if self._connection is not None:
                self._connection.execute("ROLLBACK")
        except self._psycopg.Error:
            self.close()

    def is_alive(self, worker: str) -> bool:
        probe = "SELECT pg_try_advisory_xact_lock(CAST(? AS bigint))"
        if worker == self.worker or not self.execute(probe, [int(worker)]).fetchone()[0]:
            return True
        self.execute(
            f"INSERT INTO policyfuzz_guard VALUES (?, {self._NOW}) ON CONFLICT DO NOTHING", [_MISSING + worker]
        )
        seconds = f"SELECT {self._SECONDS_MISSING} FROM policyfuzz_guard WHERE place = ?"
        return bool(self.execute(seconds, [_MISSING + worker]).fetchone()[0] < GRACE)

    def remove_dead_workers(self) -> None:
        is_dead = f"CASE WHEN starts_with(place, ?) THEN {self._SECONDS_MISSING} > ? END"
        self.execute(
            f"DELETE FROM policyfuzz_guard WHERE place > ? AND place < ? AND {is_dead}",
            [_MISSING, f"{_MISSING}\x7f", _MISSING, GRACE],
        )

    def explained(self, error: Exception) -> StoreError:
        """The driver's words are left out, since they can quote any part of a mistyped URL, the password too."""
        code = getattr(error, "sqlstate", None) or ""
        problem = {"55P03": LOCKED, "57014": LOCKED, "53100": FULL}.get(code, UNREACHABLE)
        causes = [each for each in self._CAUSES if each in str(error)]
        return StoreError(problem, ", ".join([f"PostgreSQL gave {type(error).__name__}", *causes]))

    def after_fork_in_child(self) -> None:
        if self._connection is not None and not self._connection.closed:
            # The child's copy of the socket would keep a dead parent's session open, and closing it in the usual way
            # would end a live parent's.
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), self._connection.fileno())
        self.close()
        super().after_fork_in_child()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
