"""The diagram variables of a system: their order, the OxiDD manager that holds them, and the count of work.

The diagrams are reduced and ordered (Bryant, "Graph-based algorithms for Boolean function manipulation", 1986), so two
sets are equal exactly when their diagrams are. The order decides whether the diagrams stay small, and never what they
mean.
"""

from __future__ import annotations

import itertools
import mmap
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from oxidd.bdd import BDDFunction, BDDManager, BDDSubstitution
from oxidd.util import DDMemoryError

from policyfuzz.base.codes import Code
from policyfuzz.engines.protocol import Effort, StoppedError
from policyfuzz.system.transitions import Move, System

FEWEST_NODES = 1 << 16
MOST_NODES = 1 << 24
MOST_BITS = 12_000  # OxiDD recurses once for each level, and each bit has up to two
_STACK_BYTES = 64 << 20  # ample for that depth; OxiDD's own default is 1 GiB
_BYTES_PER_NODE = 56  # with its tables, which double as they grow
_THREAD_BYTES = 160 << 20  # the C library's heaps for OxiDD's two threads, and the stack of the second
_ORDERING_ROUNDS = 12
_WORK_PER_NODE, _WORK_PER_NEW_NODE, _WORK_PER_OPERATION = 220, 1200, 12_000
_INTERLEAVED_FROM = 7  # wider numbers have their bits of equal weight side by side, or adding them explodes

Diagram = BDDFunction  # with complement edges (BCDD), OxiDD 0.13 took exponential time to add up 60 flags


class TooManyNodesError(Exception):
    pass


OUT_OF_NODES = (TooManyNodesError, DDMemoryError, MemoryError)


class Space:
    """The diagram variables of a system, and the count of the work done on them.

    Each variable has bits for its value `now` and for its `next` value. All moves share the bits for each `param`.
    """

    def __init__(self, system: System, moves: Iterable[Move], effort: Effort) -> None:
        self.system, self.effort, self.work = system, effort, 0
        widths: dict[tuple[str, int], int] = {}
        for move in moves:
            for number, domain in enumerate(move.params):
                widths["param", number] = max(widths.get(("param", number), 0), (domain[-1] - domain[0]).bit_length())
        widths |= {("now", number): system.variables[number].bits for number in variable_order(system)}
        slots = [(key, bit) for key, width in widths.items() if width < _INTERLEAVED_FROM for bit in range(width)]
        wide = [(key, bit) for key, width in widths.items() if width >= _INTERLEAVED_FROM for bit in range(width)]
        slots += sorted(wide, key=lambda slot: -slot[1])
        if len(slots) > MOST_BITS:
            raise TooManyNodesError
        self.levels: dict[tuple[str, int], dict[int, int]] = {key: {} for key in widths}
        self.levels |= {("next", number): {} for kind, number in widths if kind == "now"}
        count = 0
        for (kind, number), bit in slots:
            for each in ("now", "next") if kind == "now" else (kind,):
                self.levels[each, number][bit] = count
                count += 1
        self.manager, self.capacity = new_manager(max(FEWEST_NODES, min(MOST_NODES, effort.work // 400)))
        self._nodes = self._collections = 0  # as of the last charge
        self._from_results = self._from_new_nodes = 0
        self.manager.add_vars(count)
        self.true, self.false = self.manager.true(), self.manager.false()

    def positions(self, kind: str, number: int) -> list[int]:
        return [level for _, level in sorted(self.levels[kind, number].items())]

    def bits(self, kind: str, number: int) -> list[Diagram]:
        return [self.manager.var(level) for level in self.positions(kind, number)]

    def bit_pairs(self, numbers: Iterable[int]) -> list[tuple[int, int]]:
        """The position of each bit of these variables, now and next."""
        return [pair for n in numbers for pair in zip(self.positions("now", n), self.positions("next", n), strict=True)]

    def renamings(self, numbers: Iterable[int]) -> tuple[BDDSubstitution, BDDSubstitution]:
        """Of these variables from next to now, and from now to next."""
        pairs = self.bit_pairs(numbers)
        to_now = BDDFunction.make_substitution((later, self.manager.var(now)) for now, later in pairs)
        return to_now, BDDFunction.make_substitution((now, self.manager.var(later)) for now, later in pairs)

    def cube(self, literals: Mapping[int, bool]) -> Diagram:
        cube = self.true
        for level in sorted(literals, reverse=True):
            cube &= self.manager.var(level) if literals[level] else self.manager.not_var(level)
        self.work += 500 * len(literals)
        return cube

    def every(self, kind: str, numbers: Iterable[int]) -> Diagram:
        """These variables' bits, as a set to quantify over."""
        return self.cube({level: True for number in numbers for level in self.positions(kind, number)})

    def exactly(self, values: Iterable[tuple[int, int]], kind: str = "now") -> Diagram:
        stored = ((self.positions(kind, n), value - self.system.variables[n].low) for n, value in values)
        return self.cube(
            {level: bool(value >> bit & 1) for levels, value in stored for bit, level in enumerate(levels)}
        )

    def read(self, picked: Sequence[bool | None], kind: str, number: int) -> int:
        return sum(1 << bit for bit, level in self.levels[kind, number].items() if picked[level])

    def pick_state(self, states: Diagram) -> list[int]:
        picked = states.pick_cube() or []
        return [each.low + self.read(picked, "now", number) for number, each in enumerate(self.system.variables)]

    def count(self, states: Diagram) -> int:
        self.charge(states, 3)
        return states.sat_count(self.manager.num_vars()) >> (self.manager.num_vars() - self.system.bits)

    def charge(self, result: Diagram, passes: int = 1) -> Diagram:
        """Count the work behind a result.

        Flags mostly cost passes over nodes that exist. Counters mostly cost nodes that are made on the way and are not
        in the result. The larger of the two totals counts.

        Limits are set on single diagrams, far below the manager's capacity, and garbage is collected here, so that
        the moment when OxiDD's own collector runs does not decide an outcome.
        """
        size = result.node_count()
        nodes = self.manager.approx_num_inner_nodes()
        self.effort.checkpoint()
        if nodes > self.capacity * 0.9 or self.manager.gc_count() > self._collections:
            raise StoppedError(Code.MAX_NODES)  # its own collector has started, so no later count would be repeatable
        counted = max(self._from_results, self._from_new_nodes)
        self._from_results += passes * size * _WORK_PER_NODE
        self._from_new_nodes += max(0, nodes - self._nodes) * _WORK_PER_NEW_NODE
        self.work += _WORK_PER_OPERATION + max(self._from_results, self._from_new_nodes) - counted
        self._nodes = nodes
        if self.work > self.effort.work:
            raise StoppedError(Code.MAX_WORK)
        if size > self.capacity // 16:
            raise TooManyNodesError
        if nodes > self.capacity // 2:
            self.manager.gc()
            self._nodes, self._collections = self.manager.approx_num_inner_nodes(), self.manager.gc_count()
            if self.manager.num_inner_nodes() > self.capacity // 3:
                raise TooManyNodesError
        return result


def new_manager(nodes: int) -> tuple[BDDManager, int]:
    """A manager and its capacity, which is less than `nodes` if the process may not have that much memory.

    OxiDD ends the whole process if it cannot get the memory that it asks for, so that is tried first.
    """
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


def variable_order(system: System) -> list[int]:
    """The variables that most moves share, and then the rest, so that those that one move touches are neighbours.

    The rest are placed by the FORCE heuristic (Aloul, Markov and Sakallah, "FORCE: a fast and easy-to-implement
    variable-ordering heuristic", 2003).
    """
    groups = list(dict.fromkeys(tuple(sorted(move.touched)) for move in system.moves))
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
    for _ in range(_ORDERING_ROUNDS if local else 0):  # pull each variable towards the centres of its groups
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
