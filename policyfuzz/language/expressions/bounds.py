"""The values that an expression can take."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from policyfuzz.base import caps
from policyfuzz.language.expressions.tree import Node, World, evaluate, literal
from policyfuzz.language.load_steps import TERM, Work
from policyfuzz.language.values import Type, Value

_ENUMERABLE = 20_000


@dataclass
class _Cells(World):
    values: Mapping[str, Value]

    def cell(self, name: str, index: tuple[Value, ...]) -> Value:
        return self.values[name]

    def labels(self, holder: str) -> frozenset[str]:
        return frozenset()

    def _ids(self, type_name: str) -> tuple[str, ...]:
        return ()


def exact_type(node: Node, work: Work) -> Type:
    """The values an expression can really take where they can be listed, otherwise its wider static type."""
    parts = list(node.walk())
    if any(part.op in ("holds", "any", "all", "sum") or (part.op == "cell" and part.operands) for part in parts):
        return node.type
    if any(part.type.open_name for part in parts):
        return node.type
    leaves = {(part.op, part.value): part.type for part in parts if part.op in ("name", "cell")}
    evaluations = math.prod(each.size for each in leaves.values()) * len(parts)
    if evaluations > _ENUMERABLE * 10:
        return node.type
    work.spend(evaluations * TERM // 2)
    results = []
    for chosen in itertools.product(*(each.values for each in leaves.values())):
        bound: dict[str, dict[str, Value]] = {"name": {}, "cell": {}}
        for (op, name), value in zip(leaves, chosen, strict=True):
            bound[op][name] = value
        results.append(evaluate(node, bound["name"], _Cells(bound["cell"])))
    return Type.of(results)


def union(first: Type, second: Type, work: Work) -> Type:
    joined = first.union(second)
    if first is not second and not isinstance(joined.element.values, range):
        work.spend(second.element.size if joined is first else joined.element.size)
    return joined


def negated(node: Node) -> Node:
    if node.op == "literal":
        return literal(-node.value)
    return Node("neg", Type.between(-node.type.high, -node.type.low), (node,))


def summed(terms: list[Node]) -> Node:
    low, high = sum(term.type.low for term in terms), sum(term.type.high for term in terms)
    if all(term.op == "literal" for term in terms):
        return literal(low)
    return Node("+", Type.between(low, high), tuple(terms))


def multiplied(left: Node, right: Node) -> Node:
    """The side with fewer values comes first."""
    factor, other = sorted((left, right), key=lambda each: (each.op != "literal", each.type.size))
    corners = [a * b for a in (factor.type.low, factor.type.high) for b in (other.type.low, other.type.high)]
    if other.op == "literal":
        return literal(corners[0])
    return Node("*", Type.between(min(corners), max(corners)), (factor, other))


def sum_type(term: Type, over: Type) -> Type:
    """Of one term for each value. An open type has one value or more."""
    counts = (1, caps.IDS) if over.kind == "open" else (over.size,)
    return Type.between(min(term.low * each for each in counts), max(term.high * each for each in counts))
