"""Sets of visited states, in three forms for states of different widths.

All are exact, and a hash only ever says where to look. If a collision could make a new state look old, the search would
skip it, and running out of states would be no proof.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from policyfuzz.engines.explicit.layout import StateBatch, WordLayout

TABLE_BITS = 27
StateKeys = NDArray[np.int64]


class Visited(Protocol):
    cost: int  # work for each state offered

    def add(self, states: StateBatch) -> StateBatch:
        """Remember the states, and give each one that is new once."""


def visited_set(layout: WordLayout) -> Visited:
    if layout.words > 1:
        return _Hashed(layout.words)
    return _DirectTable(layout.bits) if layout.bits <= TABLE_BITS else _Sorted()


def _firsts(ordered: StateKeys) -> NDArray[np.bool_]:
    firsts = np.ones(len(ordered), dtype=np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=firsts[1:])
    return firsts


def _distinct(keys: StateKeys) -> StateKeys:
    ordered = np.sort(keys)
    return ordered.compress(_firsts(ordered))


class _DirectTable:
    """One flag for every possible state."""

    def __init__(self, bits: int) -> None:
        self.cost = 4 if bits <= 23 else 12
        self.seen = np.zeros(1 << bits, dtype=np.bool_)

    def add(self, states: StateBatch) -> StateBatch:
        fresh = _distinct(states[0].compress(~self.seen.take(states[0])))
        self.seen[fresh] = True
        return fresh[None, :]


class _Sorted:
    """Sorted runs, merged when they come to be of like size, so that a deep search stays near linear."""

    cost = 40

    def __init__(self) -> None:
        self.runs: list[StateKeys] = []

    def add(self, states: StateBatch) -> StateBatch:
        fresh = _distinct(states[0])
        for run in self.runs:
            fresh = fresh.compress(run.take(run.searchsorted(fresh), mode="clip") != fresh)
        merged = fresh
        while self.runs and len(self.runs[-1]) <= 4 * len(merged):
            merged = np.concatenate((self.runs.pop(), merged))
            merged.sort(kind="stable")
        if len(merged):
            self.runs.append(merged)
        return fresh[None, :]


def hash_states(states: StateBatch) -> StateKeys:
    mixed = np.zeros(states.shape[1], dtype=np.uint64)
    for word in states:
        mixed ^= word.view(np.uint64)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed.view(np.int64)


class _Hashed:
    """Runs of wide states sorted by hash. A state whose hash belongs to another goes into a plain set."""

    def __init__(self, words: int) -> None:
        self.cost = 130 + 55 * words
        self.runs: list[tuple[StateKeys, StateBatch]] = []
        self.collided: set[bytes] = set()

    def add(self, states: StateBatch) -> StateBatch:
        hashes = hash_states(np.ascontiguousarray(states))
        order = hashes.argsort()  # a stable sort is far slower, and ties are copies of one state
        hashes, states = hashes.take(order), states.take(order, axis=1)
        firsts = _firsts(hashes)
        differs = (states[:, 1:] != states[:, :-1]).any(axis=0)
        unsure = [states[:, 1:].compress(differs & ~firsts[1:], axis=1)]
        hashes, states = hashes.compress(firsts), states.compress(firsts, axis=1)
        for run_hashes, run_states in self.runs:
            positions = run_hashes.searchsorted(hashes)
            taken = run_hashes.take(positions, mode="clip") == hashes
            same_hash = states.compress(taken, axis=1)
            unsure.append(
                same_hash.compress((run_states.take(positions[taken], axis=1) != same_hash).any(axis=0), axis=1)
            )
            hashes, states = hashes.compress(~taken), states.compress(~taken, axis=1)
        self._keep(hashes, states)
        others = [column[:, None] for batch in unsure for column in batch.T if self._is_new_collision(column)]
        return np.concatenate([states, *others], axis=1) if others else states

    def _keep(self, hashes: StateKeys, states: StateBatch) -> None:
        while self.runs and len(self.runs[-1][0]) <= 2 * len(hashes):
            run_hashes, run_states = self.runs.pop()
            hashes = np.concatenate((run_hashes, hashes))
            order = hashes.argsort(kind="stable")
            states = np.concatenate((run_states, states), axis=1)
            del run_states
            hashes, states = hashes.take(order), states.take(order, axis=1)
        if len(hashes):
            self.runs.append((hashes, states))

    def _is_new_collision(self, state: StateKeys) -> bool:
        key = hash_states(np.ascontiguousarray(state[:, None]))[0]
        for hashes, states in self.runs:
            position = min(int(hashes.searchsorted(key)), len(hashes) - 1)
            if (states[:, position] == state).all():
                return False
        known = len(self.collided)
        self.collided.add(state.tobytes())
        return len(self.collided) > known
