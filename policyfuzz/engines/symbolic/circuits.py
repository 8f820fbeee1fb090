"""Terms as diagrams. A number is a list of bits, lowest first, that holds its value less its lower bound."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import assert_never

from oxidd.bdd import BDDFunction, BDDSubstitution
from oxidd.util import DDMemoryError

from policyfuzz.base.codes import Code
from policyfuzz.engines.protocol import Effort, StoppedError
from policyfuzz.engines.symbolic.manager import FEWEST_NODES, MOST_BITS, MOST_NODES, new_manager, variable_order
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Move, System

Diagram = BDDFunction  # with complement edges (BCDD), OxiDD 0.13 took exponential time to add up 60 flags
_WORK_PER_NODE, _WORK_PER_NEW_NODE, _WORK_PER_OPERATION = 220, 1200, 12_000
_INTERLEAVED_FROM = 7  # wider numbers have their bits of equal weight side by side, or adding them explodes


class TooManyNodesError(Exception):
    pass


OUT_OF_NODES = (TooManyNodesError, DDMemoryError, MemoryError)


class Space:
    """The diagram variables of a system, and the count of the work done on them."""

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
