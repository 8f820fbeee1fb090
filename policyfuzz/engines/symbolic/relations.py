"""One move as a relation between states."""

from __future__ import annotations

from collections.abc import Sequence

from oxidd.util import BooleanOperator

from policyfuzz.engines.symbolic.circuits import Circuits, Diagram
from policyfuzz.system import terms as t
from policyfuzz.system.transitions import Move


class Relation:
    """Only variables that get a computed value use their next-state bits; constants are simply set."""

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
