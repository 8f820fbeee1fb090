"""A system as Z3 formulas in linear integer arithmetic, over numbered copies of its state.

The translation is exact: `step` holds of two states just when some move leads from the first to the second. Z3's
integers are unbounded, so `in_range` states the variables' bounds. It may be assumed of any reachable state, since a
move's guard keeps its updates in range.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, assert_never

import z3

from policyfuzz.engines.smt import new_context
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Firing, Move, System, Target


class Frame:
    """The state at one moment, the move made from it and that move's parameters."""

    def __init__(self, system: System, params: int, name: str, context: Any) -> None:
        sorts = (z3.Bool if (each.low, each.high) == (0, 1) else z3.Int for each in system.variables)
        self.state = [sort(f"{name}_{number}", context) for number, sort in enumerate(sorts)]
        self.choice = z3.Int(f"{name}_move", context)
        self.params = [z3.Int(f"{name}_p{number}", context) for number in range(params)]
        self.symbols = [*self.state, self.choice, *self.params]

    def firing(self, model: Any, moves: Sequence[Move]) -> Firing | None:
        choice, *params = (model.eval(each, model_completion=True).as_long() for each in (self.choice, *self.params))
        return Firing(choice, tuple(params[: len(moves[choice].params)])) if 0 <= choice < len(moves) else None


class Formulas:
    """Everything is built once over frames 0 and 1, and copied to others by substitution."""

    def __init__(self, system: System, targets: Sequence[Target], spend: Callable[[int], None]) -> None:
        self.system, self.context, self._spend = system, new_context(), spend
        moves = [*system.moves, *(move for target in targets for move in target.last_moves)]
        self._params = max((len(move.params) for move in moves), default=0)
        self._frames: list[Frame] = []
        self._known: dict[Op, Any] = {}
        self._counted: dict[Op, Any] = {}  # conditions that are used as numbers
        self._size = sum(move.size for move in moves) + len(system.variables)
        self.now = now = self.frame(0)
        variables = list(zip(system.variables, now.state, strict=True))
        self.in_range = self.all(z3.And(x >= each.low, x <= each.high) for each, x in variables if z3.is_int(x))
        self.initial = self.all(x == self._like(x, each.initial) for each, x in variables if each.initial is not None)
        after = list(now.state)
        for number, move in enumerate(system.moves):
            chosen = now.choice == number
            for variable, value in move.updates:
                spend(30)
                after[variable] = z3.If(chosen, self._like(now.state[variable], value), after[variable])
        self.step = self.all(
            [self._one_of(system.moves), *(a == b for a, b in zip(self.frame(1).state, after, strict=True))]
        )
        self.meets = [
            z3.Or(z3.And(now.choice == -1, self.truth(target.condition)), self._one_of(target.last_moves))
            for target in targets
        ]

    def frame(self, number: int) -> Frame:
        while len(self._frames) <= number:
            self._spend(15 * len(self.system.variables) + 30)
            self._frames.append(Frame(self.system, self._params, f"s{len(self._frames)}", self.context))
        return self._frames[number]

    def at(self, formula: Any, number: int) -> Any:
        """The formula moved from frames 0 and 1 to frames `number` and `number + 1`."""
        self._spend(self._size + 40 * len(self.system.variables))
        pairs = [*zip(self.now.symbols, self.frame(number).symbols, strict=True)]
        return z3.substitute(formula, *pairs, *zip(self.frame(1).state, self.frame(number + 1).state, strict=True))

    def all(self, parts: Iterable[Any]) -> Any:
        return z3.And(*parts, self.context)

    def _one_of(self, moves: Sequence[Move]) -> Any:
        """The chosen move is one of these, and is enabled."""
        now, parts = self.now, []
        for number, move in enumerate(moves):
            self._spend(60)
            tests = [self.truth(move.guard)]
            for symbol, domain in zip(now.params, move.params, strict=False):
                tests += [symbol >= domain[0], symbol <= domain[-1]]
                tests += [] if isinstance(domain, range) else [z3.Or(*(symbol == value for value in domain))]
            parts.append(z3.Implies(now.choice == number, self.all(tests)))
        return self.all([now.choice >= 0, now.choice < len(moves), *parts])

    def _like(self, symbol: Any, term: Term) -> Any:
        return self.number(term) if z3.is_int(symbol) else self.truth(term)

    def truth(self, term: Term) -> Any:
        if isinstance(term, int):
            return z3.BoolVal(bool(term), self.context)
        value = self._value(term)
        return value if isinstance(value, z3.BoolRef) else value == 1

    def number(self, term: Term) -> Any:
        if isinstance(term, int):
            return z3.IntVal(term, self.context)
        if term.kind == "not":
            return 1 - self.number(term.args[0])
        value = self._value(term)
        if isinstance(value, z3.BoolRef) and term not in self._counted:
            self._counted[term] = z3.If(value, self.number(1), self.number(0))
        return self._counted.get(term, value)

    def hints(self) -> list[Any]:
        """Facts that always hold, about conditions that are added up. Without them Z3 would try every subset."""
        self._spend(100 * len(self._counted))
        hints = [z3.And(number >= 0, number <= 1) for number in self._counted.values()]
        for term in [term for term in self._known if term.kind == "or" and len(term.args) == 2 and self._counted]:
            atoms = [arg.args[0] if isinstance(arg, Op) and arg.kind == "not" else arg for arg in term.args]
            if all(isinstance(atom, Op) and (atom in self._counted or atom.kind == "param") for atom in atoms):
                self._spend(300)
                a, b = map(self.number, term.args)  # a parameter is 0 or 1 only while its own move is chosen
                hints.append(z3.Implies(z3.And(self.truth(term), a >= 0, b >= 0), a + b >= 1))
        return hints

    def _value(self, term: Op) -> Any:
        if term not in self._known:
            self._spend(25 * (1 + len(term.args)))
            self._known[term] = self._translate(term)
        return self._known[term]

    def _translate(self, term: Op) -> Any:
        kind, args = term.kind, term.args
        if kind in ("var", "param"):
            return (self.now.state if kind == "var" else self.now.params)[term.data]
        if kind in ("not", "and", "or"):
            return {"not": z3.Not, "and": z3.And, "or": z3.Or}[kind](*map(self.truth, args))
        if kind in ("le", "eq"):
            return self.number(args[0]) <= term.data if kind == "le" else self.number(args[0]) == term.data
        if kind == "ite" and isinstance(args[1], int) and isinstance(args[2], int):
            return args[2] + (args[1] - args[2]) * self.number(args[0])
        if kind in ("ite", "min"):
            return z3.If(self.truth(args[0] if kind == "ite" else t.at_most(*args)), *map(self.number, args[-2:]))
        if kind != "sum":
            assert_never(kind)
        constant, factors = term.data
        return z3.Sum(self.number(constant), *(f * self.number(arg) for f, arg in zip(factors, args, strict=True)))
