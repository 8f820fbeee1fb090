"""The guard's store: rows of JSON data, read and written in transactions that run one at a time.

A row's *address* has three parts: the conversation that owns it, or none if all share it; what it is a row of, such as
a variable; and its key. The rows of one conversation, and those of one variable, are therefore next to each other.
"""

from __future__ import annotations

import hashlib
import json
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, TypeVar

from policyfuzz.base.errors import StoreError
from policyfuzz.runtime.guard.databases import LOCKED, UNREACHABLE, Database, Row, database_at

T = TypeVar("T")
Address = str
SHARED = ""  # in place of a conversation

# Both give ASCII without a tab, so any text survives, even half of a character or a zero byte.
encoded: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode
_LONGEST_PART, _LONGEST_PLACE = 200, 600


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}#{hashlib.sha256(text.encode()).hexdigest()}"


def conversation_prefix(conversation: str) -> str:
    """What the addresses of all its rows begin with."""
    return f"{_short(encoded(conversation), _LONGEST_PART)}\t"


@lru_cache(4096)
def prefix(conversation: str, name: str) -> str:
    """What the addresses of all the rows of one variable, budget or the like begin with."""
    return f"{conversation_prefix(conversation)}{_short(encoded(name), _LONGEST_PART)}\t"


def address(conversation: str, name: str, key: object = ()) -> Address:
    return prefix(conversation, name) + encoded_key(key)


def encoded_key(key: object) -> str:
    """The same as `encoded`, which is quick only for text."""
    if key == ():
        return "[]"
    if type(key) is tuple and all(type(each) is str for each in key):
        return f"[{','.join(map(encoded, key))}]"
    return encoded(key)


def prefix_of(place: Address) -> str:
    return place[: place.rindex("\t") + 1]


def key_of(place: Address) -> Any:
    return tupled(json.loads(place[place.rindex("\t") + 1 :]))


def tupled(value: Any) -> Any:
    """JSON has lists where keys and sets are tuples."""
    return tuple(map(tupled, value)) if isinstance(value, list) else value


class Transaction:
    """`written` holds what is saved when the transaction ends, with None for a row that is deleted."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.written: dict[Address, Any] = {}
        self._read: dict[Address, Any] = {}

    def get(self, place: Address) -> Any:
        """None if there is no such row. Do not change what this gives."""
        if place in self.written:
            return self.written[place]
        if place not in self._read:
            text = self.database.read(_short(place, _LONGEST_PLACE))
            self._read[place] = None if text is None else _decode(text)[0]
        return self._read[place]

    def put(self, place: Address, value: Any) -> None:
        self.written[place] = value

    def delete(self, place: Address) -> None:
        self.written[place] = None

    def scan(self, start: str, after: Address = "") -> Iterator[tuple[Address, Any]]:
        """The rows whose addresses begin with a prefix. Those that were saved earlier come in a fixed order."""
        written = {place: value for place, value in self.written.items() if place.startswith(start)}
        for short, text, whole in self.database.between(_short(after, _LONGEST_PLACE) or start, f"{start}\x7f"):
            if (place := whole or short) not in written:
                self._read[place] = value = _decode(text)[0]
                yield place, value
        for place, value in written.items():
            if value is not None:
                yield place, value

    def has_rows_of(self, name: str) -> bool:
        """In any conversation. This may read the whole table."""
        part = prefix(SHARED, name).partition("\t")[2]
        return self.database.has_place_with(f"\t{part}")

    def commit(self) -> None:
        changes: dict[str, Row | None] = {}
        for whole, value in self.written.items():
            place = _short(whole, _LONGEST_PLACE)
            changes[place] = None if value is None else (place, encoded(value), None if place is whole else whole)
        self.database.commit(changes)


class RowStore:
    """Any number of threads may share it, and it survives a fork. `patience` is how long to wait for a turn."""

    def __init__(self, where: object, patience: float) -> None:
        self.database, self.patience = database_at(where), patience
        self.is_lost_by_forking = False  # set it where a copy in a child process would split what must be shared
        self._lock, self._problem = threading.Lock(), ""
        self._executor: ThreadPoolExecutor | None = None
        weakref.finalize(self, self.database.close).atexit = False  # at exit, another thread may still be using it
        with _FORK_LOCK:
            _STORES.add(self)

    def run(self, work: Callable[[Transaction], T], deadline: float | None = None) -> T:
        """Do the work in one transaction, whole or not at all. Raises `StoreError`."""
        database, deadline = self.database, deadline or time.monotonic() + self.patience
        if not (self._lock.acquire(False) or self._lock.acquire(timeout=max(0, deadline - time.monotonic()))):
            raise StoreError(LOCKED, "another thread is using it")
        try:
            if self._problem:
                raise StoreError(UNREACHABLE, self._problem)
            try:
                database.begin(deadline)
                rows = Transaction(database)
                result = work(rows)
                rows.commit()
                return result
            except BaseException:
                database.roll_back()
                raise
        except database.errors as error:
            problem = database.explained(error)
        finally:
            self._lock.release()
        raise problem  # from here it does not carry the driver's error, which may quote a password

    @property
    def executor(self) -> ThreadPoolExecutor:
        """One thread, which runs transactions in the order in which they are given, on behalf of event loops.

        A loop's own pool will not do: tools that wait for a call to end could fill it, and then the call could not end.
        """
        if self._executor is None:
            with _FORK_LOCK:
                self._executor = self._executor or ThreadPoolExecutor(1, "policyfuzz-guard")
        return self._executor

    @property
    def is_closed(self) -> bool:
        return bool(self._problem)

    def close(self) -> None:
        with self._lock:
            self._problem = "it was closed"
            self.database.close()


_STORES: weakref.WeakSet[RowStore] = weakref.WeakSet()
_FORK_LOCK = threading.Lock()
_paused: list[RowStore] = []


def _before_fork() -> None:
    _FORK_LOCK.acquire()
    _paused.extend(_STORES)
    for store in _paused:
        store._lock.acquire()
        store.database.before_fork()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _FORK_LOCK.release()


def _after_fork_in_child() -> None:
    for store in _paused:
        store.database.after_fork_in_child()
        store._executor = None
        if store.is_lost_by_forking:
            store._problem = "it is in the memory of another process; give `store` a file or a postgresql:// URL"
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
