"""Conditions as unions of boxes.

Variable n has two *sides*: 2n is how far it is above its lowest value, and 2n + 1 how far below its highest. A box
gives the least that some sides must be, so upper and lower bounds are handled alike. Over the sides, a box is an
upward-closed set, as coverability needs.

Every translation here is an over-approximation. Where an exact answer would take too many boxes, it gives larger ones.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import assert_never

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import IntVariable, Spend

StateBox = dict[int, int]
EVERYTHING: list[StateBox] = [{}]
_MOST_BOXES = 256  # for one test in a condition; one that needs more is taken to hold everywhere


class Boxes:
    """Translates conditions over the variables of one system."""

    def __init__(self, variables: Sequence[IntVariable], spend: Spend) -> None:
        self._spans, self._spend = [each.high - each.low for each in variables for _ in range(2)], spend
        self._known: dict[tuple[Op, int, int], list[StateBox]] = {}

    def common(self, first: StateBox, second: StateBox) -> StateBox | None:
        """The intersection of two boxes, or None if it is empty."""
        box = dict(first)
        for side, least in second.items():
            if least > box.get(side, 0):
                if least + box.get(side ^ 1, 0) > self._spans[side]:
                    return None
                box[side] = least
        return box

    def both(self, first: list[StateBox], second: list[StateBox]) -> list[StateBox]:
        """The intersection of two unions of boxes."""
        self._spend(3 * len(first) * len(second))
        return [box for a in first for b in second if (box := self.common(a, b)) is not None]

    def where(self, condition: Term) -> list[StateBox]:
        """Boxes that hold every state in which the condition does."""
        return [box for way in t.disjuncts(condition) for box in self.at_least(way, 1, 1)]

    def at_least(self, term: Term, sign: int, bound: int) -> list[StateBox]:
        """Boxes that hold every state in which sign * term >= bound. The term has no parameters."""
        least, most = _range(term, sign)
        if isinstance(term, int) or not least < bound <= most:
            return EVERYTHING if least >= bound else []
        if (term, sign, bound) not in self._known:
            self._spend(4 + 2 * len(term.args))
            boxes = self._split(term, sign, bound)
            self._known[term, sign, bound] = EVERYTHING if len(boxes) > _MOST_BOXES or {} in boxes else boxes
        return self._known[term, sign, bound]

    def _all(self, parts: Iterable[list[StateBox]]) -> list[StateBox]:
        boxes = EVERYTHING
        for part in sorted(parts, key=len):
            if len(boxes) * len(part) <= _MOST_BOXES:  # leaving a part out only adds states
                boxes = self.both(boxes, part)
        return boxes

    def _split(self, term: Op, sign: int, bound: int) -> list[StateBox]:
        """The bound is within the term's range, so a condition is to hold if `sign` is 1, and to fail if it is -1."""
        kind, args = term.kind, term.args
        if kind == "var":
            return [{2 * term.data + (sign < 0): bound - _range(term, sign)[0]}]
        if kind == "not":
            return self.at_least(args[0], -sign, 1 - bound)
        if kind == "le":
            return self.at_least(args[0], -sign, -term.data if sign > 0 else term.data + 1)
        if kind == "eq":
            parts = [self.at_least(args[0], way, way * term.data + (sign < 0)) for way in (1, -1)]
            return self._all(parts) if sign > 0 else parts[0] + parts[1]
        if kind in ("and", "or", "min"):
            parts = [self.at_least(arg, sign, bound) for arg in args]
            return self._all(parts) if (kind == "or") == (sign < 0) else [box for part in parts for box in part]
        if kind == "ite":
            cases = [(self.at_least(args[0], 1, 1), args[1]), (self.at_least(args[0], -1, 0), args[2])]
            return [box for test, value in cases for box in self._all([test, self.at_least(value, sign, bound)])]
        if kind == "sum":
            parts_of = [(sign * factor, arg) for factor, arg in zip(term.data[1], args, strict=True)]
            return self._shared_out(parts_of, bound - _range(term, sign)[0])
        if kind == "param":
            return EVERYTHING
        assert_never(kind)

    def _shared_out(self, parts: list[tuple[int, Term]], need: int) -> list[StateBox]:
        """Each way in which the parts of a sum can together be `need` above the least that they can be."""
        room = sum(abs(factor) * (t.high(arg) - t.low(arg)) for factor, arg in parts)
        done: list[StateBox] = []
        partial = [(need, EVERYTHING)]
        for factor, arg in parts:
            sign, size = (1 if factor > 0 else -1), abs(factor)
            least, most = _range(arg, sign)
            room -= size * (most - least)
            earlier, partial = partial, []
            for left, boxes in earlier:
                fewest, enough = max(0, -((room - left) // size)), min(most - least, -(-left // size))
                if len(done) + len(partial) + enough - fewest > _MOST_BOXES:
                    return EVERYTHING
                for share in range(fewest, enough + 1):
                    narrowed = self._all([boxes, self.at_least(arg, sign, least + share)]) if share else boxes
                    if size * share >= left:
                        done += narrowed
                    else:
                        partial.append((left - size * share, narrowed))
        return done


def _range(term: Term, sign: int) -> tuple[int, int]:
    return (t.low(term), t.high(term)) if sign > 0 else (-t.high(term), -t.low(term))


class BoxUnion:
    """Boxes, indexed to tell quickly whether one of them holds all of another box."""

    def __init__(self) -> None:
        self.count = 0
        self._asking: dict[tuple[int, int], int] = {}  # for each bound, a bit for each box that has it

    def add(self, box: StateBox) -> None:
        for bound in box.items():
            self._asking[bound] = self._asking.get(bound, 0) | 1 << self.count
        self.count += 1

    def holds(self, box: StateBox) -> bool:
        """Whether some one box of the union holds all of this one. It does unless it has a bound that is tighter."""
        narrower = 0
        for (side, least), boxes in self._asking.items():
            if box.get(side, 0) < least:
                narrower |= boxes
        return narrower.bit_count() < self.count

    @property
    def cost(self) -> int:
        """Of one call of `holds`, in terms."""
        return 2 + len(self._asking) * (2000 + self.count) // 20_000
