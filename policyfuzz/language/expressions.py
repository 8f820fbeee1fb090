"""Typed expression trees and their plain meaning."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from policyfuzz.language.values import BOOL, Type, Value

ACTOR = "actor"


@dataclass(frozen=True)
class Node:
    """One operation.

    `op` is one of: literal (`value`); name (an argument, `actor` or a loop variable, named by `value`); cell (of the
    variable `value`, indexed by the operands); holds (label, holder); in (`value` is the list); if (test, then, else);
    any, all, sum (over `value`, a pair of loop variable and type); and, or, not, neg, +, *, min, max; a comparison.
    """

    op: str
    type: Type
    operands: tuple[Node, ...] = ()
    value: Any = None

    def walk(self) -> Iterator[Node]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def names(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.op == "name"))


@dataclass(frozen=True)
class Expression:
    text: str
    root: Node

    @cached_property
    def reads_state(self) -> bool:
        return any(node.op in ("cell", "holds") for node in self.root.walk())


@dataclass(frozen=True)
class Effect:
    """`target = value`, with `+=` and `-=` written out."""

    text: str
    target: Node
    value: Node


def literal(value: Value) -> Node:
    return Node("literal", Type.of([value]), value=value)


ALWAYS = Expression("true", Node("literal", BOOL, value=True))


class World(Protocol):
    """What an expression may ask about a state."""

    def cell(self, name: str, index: tuple[Value, ...]) -> Value: ...

    def labels(self, holder: str) -> frozenset[str]: ...


_STRICT: dict[str, Callable[..., Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "not": operator.not_,
    "neg": operator.neg,
    "*": operator.mul,
    "+": lambda *terms: sum(terms),
    "min": min,
    "max": max,
    "and": lambda *terms: all(terms),
    "or": lambda *terms: any(terms),
    "if": lambda test, then, otherwise: then if test else otherwise,
}
_FOLDS: dict[str, Callable[..., Any]] = {"any": any, "all": all, "sum": sum}


def evaluate(node: Node, names: Mapping[str, Value], world: World) -> Any:
    if node.op == "literal":
        return node.value
    if node.op == "name":
        return names[node.value]
    if node.op == "cell" and not node.operands:
        return world.cell(node.value, ())
    if node.op in _FOLDS:
        variable, over = node.value
        return _FOLDS[node.op](evaluate(node.operands[0], {**names, variable: each}, world) for each in over.values)
    operands = [evaluate(operand, names, world) for operand in node.operands]
    if node.op == "cell":
        return world.cell(node.value, tuple(operands))
    if node.op == "holds":
        return operands[0] in world.labels(operands[1])
    if node.op == "in":
        return operands[0] in node.value
    return _STRICT[node.op](*operands)
