"""Start OxiDD so that it cannot end the process: it aborts where it cannot get the memory that it asks for."""

from __future__ import annotations

import itertools
import mmap
import os
from collections import Counter
from statistics import fmean

from oxidd.bdd import BDDManager

from policyfuzz.system import terms as t
from policyfuzz.system.transitions import System

FEWEST_NODES = 1 << 16
MOST_NODES = 1 << 24
MOST_BITS = 12_000  # OxiDD recurses once for each level, and each bit has up to two
_STACK_BYTES = 64 << 20  # ample for that depth; OxiDD's own default is 1 GiB
_BYTES_PER_NODE = 56  # with its tables, which double as they grow
_THREAD_BYTES = 160 << 20  # the C library's heaps for OxiDD's two threads, and the stack of the second


def new_manager(nodes: int) -> tuple[BDDManager, int]:
    """A manager and its capacity, which is less than `nodes` if the process may not have that much memory."""
    stack = os.environ.setdefault("OXIDD_STACK_SIZE", str(_STACK_BYTES))
    if not stack.isdecimal():  # OxiDD would panic
        stack = os.environ["OXIDD_STACK_SIZE"] = str(_STACK_BYTES)
    while not _could_allocate(int(stack) + _THREAD_BYTES + nodes * _BYTES_PER_NODE):
        nodes //= 2
        if nodes < FEWEST_NODES:
            raise MemoryError
    return BDDManager(nodes, max(1 << 14, nodes // 4), 1), nodes


def _could_allocate(size: int) -> bool:
    try:
        mmap.mmap(-1, size).close()  # never touched, so it costs nothing
    except OSError:
        return False
    return True


# The order of the variables, which decides whether the diagrams stay small.

_ROUNDS = 12


def variable_order(system: System) -> list[int]:
    """Variables that most moves share come first. Of the rest, those that one move touches become neighbours."""
    groups = list(
        dict.fromkeys(
            tuple(sorted(t.variables_of(move.guard).union(*(t.variables_of(v) | {n} for n, v in move.updates))))
            for move in system.moves
        )
    )
    uses = Counter(itertools.chain(*groups))
    usual = sorted(uses.values())[len(uses) // 2] if uses else 0
    hubs = {number: None for number, count in uses.most_common() if count > 4 * usual}
    local = [rest for group in groups if len(rest := [number for number in group if number not in hubs]) > 1]
    order = [
        number
        for number in dict.fromkeys([*itertools.chain(*local), *range(len(system.variables))])
        if number not in hubs
    ]
    best = (_spread(order, local), order)
    for _ in range(_ROUNDS if local else 0):  # pull each variable towards the centres of its groups
        position = {number: index for index, number in enumerate(order)}
        pulls: dict[int, list[float]] = {number: [] for number in order}
        for group in local:
            centre = fmean(position[number] for number in group)
            for number in group:
                pulls[number].append(centre)
        order = sorted(order, key=lambda number: fmean(pulls[number] or [position[number]]))
        if (spread := _spread(order, local)) >= best[0]:
            break
        best = (spread, order)
    return [*hubs, *best[1]]


def _spread(order: list[int], groups: list[list[int]]) -> int:
    position = {number: index for index, number in enumerate(order)}
    return sum(max(spots) - min(spots) for spots in ([position[number] for number in group] for group in groups))
