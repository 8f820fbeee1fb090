"""Many moves as one relation, so that a level takes a few passes over a set of states and not one for each move."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property

from oxidd.bdd import BDDSubstitution
from oxidd.util import BooleanOperator

from policyfuzz.engines.symbolic.circuits import OUT_OF_NODES, Diagram, Space
from policyfuzz.engines.symbolic.relations import Relation

_MOST_NODES = 2000
_WORK_PER_BIT = 2000


class Bundle:
    """`relation` gives the next value of each variable in `written`. The others stay as they are."""

    def __init__(self, space: Space, relation: Diagram, written: frozenset[int]) -> None:
        self.space, self.relation, self.written = space, relation, written

    def joined(self, other: Bundle) -> Bundle:
        written = self.written | other.written
        return Bundle(self.space, self.space.charge(self._over(written) | other._over(written), 3), written)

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


def bundle_up(steps: list[Bundle | Relation], relations: Sequence[Relation], space: Space) -> Iterator[None]:
    """Join moves that write neighbouring variables in pairs, again and again, while they stay small.

    The result replaces `steps` only once it is whole, so no move is lost if this is paused or runs out of nodes.
    """
    finished: list[Bundle | Relation] = []
    growing: list[tuple[Bundle, Bundle | Relation]] = []  # a move that stays alone is quicker as a `Relation`
    with contextlib.suppress(*OUT_OF_NODES):
        for each in sorted(relations, key=lambda each: (each.depth, sorted(dict(each.move.updates)))):
            constants = [(number, value) for number, value in each.move.updates if isinstance(value, int)]
            relation = space.charge(each.relation & space.exactly(constants, "next"))
            growing.append((Bundle(space, relation, frozenset(dict(each.move.updates))), each))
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
