"""Terms as diagrams, by bit-blasting: adders and comparators built of Boolean operations.

A number is a list of bits, lowest first, that holds its value less its lower bound. Each term gets enough bits for its
whole interval, so although the adders wrap around, the result is exact.
"""

from __future__ import annotations

from typing import assert_never

from policyfuzz.engines.symbolic.space import Diagram, Space
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term


class Circuits:
    """Translates terms. Parameters and variables carry their lower bounds, so one instance serves every move."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._known: dict[Op, list[Diagram]] = {}

    def truth(self, term: Term) -> Diagram:
        return self.number(term, 0, 1)[0]

    def number(self, term: Term, low: int, width: int) -> list[Diagram]:
        """The term less `low`, modulo 2 ** width."""
        if isinstance(term, int):
            return self._constant(term - low, width)
        if term not in self._known:
            self._known[term] = self._translate(term, (term.high - term.low).bit_length())
        bits = (self._known[term] + [self.space.false] * width)[:width]
        return bits if term.low == low else self._add(bits, self._constant(term.low - low, width))

    def _constant(self, value: int, width: int) -> list[Diagram]:
        return [self.space.true if value >> bit & 1 else self.space.false for bit in range(width)]

    def _add(self, left: list[Diagram], right: list[Diagram], *, subtract: bool = False) -> list[Diagram]:
        carry, total = self.space.true if subtract else self.space.false, []
        for a, b in zip(left, (~bit for bit in right) if subtract else right, strict=True):
            differ = a ^ b
            total.append(self.space.charge(differ ^ carry, 3))
            carry = differ.ite(carry, a)
        return total

    def at_most(self, bits: list[Diagram], bound: int) -> Diagram:
        result = self.space.true
        for index, bit in enumerate(bits if bound < 1 << len(bits) else []):
            result = self.space.charge(~bit | result if bound >> index & 1 else ~bit & result)
        return result

    def equal(self, left: list[Diagram], right: list[Diagram], given: Diagram) -> Diagram:
        for a, b in zip(left, right, strict=True):
            given = self.space.charge(given & a.equiv(b))
        return given

    def _translate(self, term: Op, width: int) -> list[Diagram]:
        space, kind, args = self.space, term.kind, term.args
        if kind in ("var", "param"):
            return space.bits("now" if kind == "var" else kind, term.data)[:width]
        if kind == "not":
            return [~self.truth(args[0])]
        if kind in ("and", "or"):
            parts = sorted(map(self.truth, args), key=lambda part: -(part.node_level() or 0))
            result = parts[0]
            for part in parts[1:]:  # from the bottom up, each step adds nodes only on top
                result = result & part if kind == "and" else result | part
                result = space.charge(result) if len(parts) < 32 or part.node_count() > 8 else result
            return [space.charge(result)]
        if kind in ("le", "eq"):
            low = t.low(args[0])
            bits = self.number(args[0], low, (t.high(args[0]) - low).bit_length())
            if kind == "le":
                return [self.at_most(bits, term.data - low)]
            return [self.equal(bits, self._constant(term.data - low, len(bits)), space.true)]
        if kind in ("ite", "min"):
            test = self.truth(args[0] if kind == "ite" else t.at_most(*args))
            then, otherwise = (self.number(arg, term.low, width) for arg in args[-2:])
            return [space.charge(test.ite(a, b)) for a, b in zip(then, otherwise, strict=True)]
        if kind != "sum":
            assert_never(kind)
        constant, factors = term.data
        pairs = list(zip(factors, args, strict=True))
        total = self._constant(constant + sum(factor * t.low(arg) for factor, arg in pairs) - term.low, width)
        for factor, arg in pairs:
            bits = self.number(arg, t.low(arg), width)
            for shift in (shift for shift in range(width) if abs(factor) >> shift & 1):
                total = self._add(total, ([space.false] * shift + bits)[:width], subtract=factor < 0)
        return total
