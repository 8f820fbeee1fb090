"""Typed expression trees and their plain meaning."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, assert_never

from policyfuzz.language.values import BOOL, Type, Value

ACTOR = "actor"
Form = Literal[
    "literal", "name", "cell", "holds", "in", "has", "some", "if",
    "any", "all", "sum",
    "and", "or", "not", "neg", "+", "*", "min", "max",
    "==", "!=", "<", "<=", ">", ">=",
]  # fmt: skip


@dataclass(frozen=True)
class Node:
    """One operation.

    `op` is one of: literal (`value`); name (an argument, `actor` or a loop variable, named by `value`); cell (of the
    variable `value`, indexed by the operands); holds (label, holder); in (`value` is the list); has (member, set); some
    (an optional value, where none is ruled out); if (test, then, else); any, all, sum (over `value`, a pair of loop
    variable and type); and, or, not, neg, +, *, min, max; a comparison.

    A loop over a set is one over its element type, with a `has` as its filter. `len` is such a sum.
    """

    op: Form
    type: Type
    operands: tuple[Node, ...] = ()
    value: Any = None

    @property
    def is_lookup(self) -> bool:
        """Whether this operation itself reads the state."""
        match self.op:
            case "cell" | "holds":
                return True
            case "literal" | "name" | "in" | "has" | "some" | "if" | "any" | "all" | "sum" | "and" | "or" | "not":
                return False
            case "neg" | "+" | "*" | "min" | "max" | "==" | "!=" | "<" | "<=" | ">" | ">=":
                return False
            case _:
                assert_never(self.op)

    def walk(self) -> Iterator[Node]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def untyped(self) -> tuple[Any, ...]:
        """The tree without the types of its parts, to compare across a change in the range of an argument."""
        return self.op, self.value, *(operand.untyped() for operand in self.operands)

    def names(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.op == "name"))


@dataclass(frozen=True)
class Expression:
    text: str
    root: Node

    @cached_property
    def reads_state(self) -> bool:
        return any(node.is_lookup for node in self.root.walk())


ALWAYS = Expression("true", Node("literal", BOOL, value=True))


@dataclass(frozen=True)
class Effect:
    """`target = value`, with `+=` and `-=` written out, for each value of the `loops` of which `when` is true."""

    text: str
    target: Node
    value: Node
    loops: tuple[tuple[str, Type], ...] = ()
    when: Node = ALWAYS.root

    @property
    def parts(self) -> tuple[Node, ...]:
        return self.target, self.value, self.when

    def rounds(self, world: World | None = None) -> Iterator[dict[str, Value]]:
        """The loop variables in each round, in order. Without a loop there is one round."""
        for values in itertools.product(*(_values_of(over, world) for _, over in self.loops)):
            yield {variable: value for (variable, _), value in zip(self.loops, values, strict=True)}


Keys = Mapping[str, Node]
"""What picks one of several totals or histories, as it is written: an argument, `actor` or a cell."""


def literal(value: Value) -> Node:
    return Node("literal", Type.of([value]), value=value)


class World(Protocol):
    """What an expression may ask about a state."""

    def cell(self, name: str, index: tuple[Value, ...]) -> Value: ...

    def labels(self, holder: str) -> frozenset[str]: ...

    def _ids(self, type_name: str) -> Sequence[str]:
        """The values that an open type has in this run."""

    def _loop(self, loop: Node, names: Mapping[str, Value]) -> Any:
        """The value of a loop over an open type. A world that may not know all the ids has more to say."""
        return plain_loop(loop, names, self)


def _values_of(over: Type, world: World | None) -> Sequence[Value]:
    if over.kind != "open":
        return over.values
    assert world, "only a state knows the values of an open type"
    return world._ids(over.open_name)


COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_STRICT: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    "not": operator.not_,
    "neg": operator.neg,
    "*": operator.mul,
    "+": lambda *terms: sum(terms),
    "min": min,
    "max": max,
}
_FOLDS: dict[str, Callable[..., Any]] = {"any": any, "all": all, "sum": sum}
LOOPS = tuple(_FOLDS)


def plain_loop(loop: Node, names: Mapping[str, Value], world: World) -> Any:
    variable, over = loop.value
    scopes = ({**names, variable: each} for each in _values_of(over, world))
    return _FOLDS[loop.op](evaluate(loop.operands[0], scope, world) for scope in scopes)


class _NoId(str):
    """Takes the place of an id that is none. Its cells are never read, since that could ask a host about it."""


def _placeholder(kind: Type) -> Value:
    """A value for a result that is going to be thrown away."""
    return _NoId(kind.values[0]) if kind.kind == "open" else kind.values[0]


def evaluate(node: Node, names: Mapping[str, Value], world: World) -> Any:
    match node.op:
        case "literal":
            return node.value
        case "name":
            return names[node.value]
        case "==" | "!=" | "<" | "<=" | ">" | ">=":
            left, right = node.operands
            return COMPARISONS[node.op](evaluate(left, names, world), evaluate(right, names, world))
        case "cell":
            index = tuple([evaluate(operand, names, world) for operand in node.operands])
            return _placeholder(node.type) if _NoId in map(type, index) else world.cell(node.value, index)
        case "holds":
            return evaluate(node.operands[0], names, world) in world.labels(evaluate(node.operands[1], names, world))
        case "in":
            return evaluate(node.operands[0], names, world) in node.value
        case "has":
            return evaluate(node.operands[0], names, world) in evaluate(node.operands[1], names, world)
        case "some":  # where it is none after all, the result is thrown away, so any value of the type will do
            value = evaluate(node.operands[0], names, world)
            return _placeholder(node.type) if value is None else value
        case "any" | "all" | "sum":
            return world._loop(node, names) if node.value[1].kind == "open" else plain_loop(node, names, world)
        case "if":  # one branch only, so that an explanation names no cell of a member that a loop skipped
            return evaluate(node.operands[1 if evaluate(node.operands[0], names, world) else 2], names, world)
        case "and" | "or":
            return _connected(node, names, world)
        case "not" | "neg" | "+" | "*" | "min" | "max":
            return _STRICT[node.op](*[evaluate(operand, names, world) for operand in node.operands])
        case _:
            assert_never(node.op)


class NoValueError(Exception):
    """A world raises this for what it does not know."""


def _connected(node: Node, names: Mapping[str, Value], world: World) -> bool:
    """An `and` or an `or`. Every operand is read, but one that has no value matters only if no other settles it."""
    settling, is_settled, doubt = node.op == "or", False, None
    for operand in node.operands:
        try:
            is_settled |= bool(evaluate(operand, names, world)) is settling
        except NoValueError as error:
            doubt = doubt or error
    if doubt and not is_settled:
        raise doubt
    return is_settled is settling
