"""Moves as relations between a state and the next, one at a time or joined into clusters.

The transition relation is never built whole, but kept as a disjunction of parts (Burch, Clarke and Long, "Symbolic
model checking with partitioned transition relations", 1991). The image under a union of relations is the union of the
images, so how the moves are clustered changes the cost of a level and not its states.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property

from oxidd.bdd import BDDSubstitution
from oxidd.util import BooleanOperator

from policyfuzz.engines.symbolic.circuits import Circuits
from policyfuzz.engines.symbolic.space import OUT_OF_NODES, Diagram, Space
from policyfuzz.system import terms as t
from policyfuzz.system.transitions import Move

_MOST_NODES = 2000  # in a cluster
_WORK_PER_BIT = 2000


class Relation:
    """One move. Only variables that get a computed value use their next-state bits; constants are simply set."""

    def __init__(self, move: Move, circuits: Circuits) -> None:
        self.move, self.space = move, circuits.space
        space = self.space
        self.computed = [number for number, value in move.updates if not isinstance(value, int)]
        constants = [(number, value) for number, value in move.updates if isinstance(value, int)]
        relation = circuits.truth(move.guard)
        for number, domain in enumerate(move.params):
            relation &= circuits.at_most(space.bits("param", number), domain[-1] - domain[0])
            relation &= circuits.truth(t.one_of(t.param(number, domain[0], domain[-1]), domain))
        variables = space.system.variables
        for number, value in move.updates:
            if not isinstance(value, int) and relation.satisfiable():
                bits = circuits.number(value, variables[number].low, variables[number].bits)
                relation = circuits.equal(space.bits("next", number), bits, relation)
        self.with_params = relation
        self.relation = space.charge(relation.exists(space.every("param", range(len(move.params)))))
        in_range = all(variables[number].low <= value <= variables[number].high for number, value in constants)
        self.constants = space.exactly(constants) if in_range else space.false
        self.constant_bits = space.every("now", (number for number, _ in constants))
        self.written_bits = space.every("now", (number for number, _ in move.updates))
        self.next_bits = space.every("next", self.computed)
        self.to_now, self.to_next = space.renamings(self.computed)
        self.depth = max((level for n, _ in move.updates for level in space.positions("now", n)), default=0)

    def image(self, states: Diagram) -> Diagram:
        moved = states.apply_exists(BooleanOperator.AND, self.relation, self.written_bits)
        return (moved.substitute(self.to_now) if self.computed else moved) & self.constants

    def preimage(self, states: Diagram) -> Diagram:
        after = states.apply_exists(BooleanOperator.AND, self.constants, self.constant_bits)
        after = after.substitute(self.to_next) if self.computed else after
        return after.apply_exists(BooleanOperator.AND, self.relation, self.next_bits)

    def params(self, before: Sequence[int], after: Sequence[int]) -> tuple[int, ...]:
        """Parameters with which the move leads from one state to the other."""
        if not self.move.params:
            return ()
        space = self.space
        ends = space.exactly(enumerate(before)) & space.exactly(((n, after[n]) for n in self.computed), "next")
        picked = (self.with_params & ends).pick_cube() or []
        return tuple(domain[0] + space.read(picked, "param", n) for n, domain in enumerate(self.move.params))


class Cluster:
    """Many moves as one relation, so that a level takes a few passes over a set of states and not one for each move.

    `relation` gives the next value of each variable in `written`. The others stay as they are.
    """

    def __init__(self, space: Space, relation: Diagram, written: frozenset[int]) -> None:
        self.space, self.relation, self.written = space, relation, written

    def joined(self, other: Cluster) -> Cluster:
        written = self.written | other.written
        return Cluster(self.space, self.space.charge(self._over(written) | other._over(written), 3), written)

    def _over(self, written: frozenset[int]) -> Diagram:
        """The relation, saying also that the rest of these variables stay as they are."""
        var, same = self.space.manager.var, self.space.true
        pairs = self.space.bit_pairs(written - self.written)
        self.space.work += _WORK_PER_BIT * len(pairs)
        for now, later in sorted(pairs, reverse=True):
            same &= var(now).equiv(var(later))
        return self.relation & same

    @cached_property
    def _bits(self) -> dict[str, Diagram]:
        return {kind: self.space.every(kind, self.written) for kind in ("now", "next")}

    @cached_property
    def _renamings(self) -> tuple[BDDSubstitution, BDDSubstitution]:
        return self.space.renamings(sorted(self.written))

    def image(self, states: Diagram) -> Diagram:
        moved = states.apply_exists(BooleanOperator.AND, self.relation, self._bits["now"])
        return moved.substitute(self._renamings[0])

    def preimage(self, states: Diagram) -> Diagram:
        after = states.substitute(self._renamings[1])
        return after.apply_exists(BooleanOperator.AND, self.relation, self._bits["next"])


def cluster_moves(steps: list[Cluster | Relation], relations: Sequence[Relation], space: Space) -> Iterator[None]:
    """Join moves that write neighbouring variables in pairs, again and again, while they stay small.

    The result replaces `steps` only once it is whole, so no move is lost if this is paused or runs out of nodes.
    """
    finished: list[Cluster | Relation] = []
    growing: list[tuple[Cluster, Cluster | Relation]] = []  # a move that stays alone is quicker as a `Relation`
    with contextlib.suppress(*OUT_OF_NODES):
        for each in sorted(relations, key=lambda each: (each.depth, sorted(dict(each.move.updates)))):
            constants = [(number, value) for number, value in each.move.updates if isinstance(value, int)]
            relation = space.charge(each.relation & space.exactly(constants, "next"))
            growing.append((Cluster(space, relation, frozenset(dict(each.move.updates))), each))
            yield
        while len(growing) > 1:
            earlier, growing = growing, []
            for (first, first_step), (second, second_step) in zip(earlier[::2], earlier[1::2], strict=False):
                is_small = first.relation.node_count() + second.relation.node_count() <= _MOST_NODES
                if is_small and (both := first.joined(second)).relation.node_count() <= _MOST_NODES:
                    growing.append((both, both))
                else:
                    finished += [first_step, second_step]
                yield
            growing += earlier[-1:] if len(earlier) % 2 else []
        steps[:] = finished + [step for _, step in growing]
