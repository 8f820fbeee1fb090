"""Bound the values that an expression can take, by interval arithmetic or by listing them.

A bound may be too wide, but never too narrow. Later stages trust these types: a product, for instance, is compiled as
one case for each value of its smaller side, so a value outside its bound would be missing from a proof. Every bound
here follows by induction on the expression: if each operand lies within its type, so does the result. The operands are
treated as independent, which can only add values: `x - x` gets a range although it is always 0.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from policyfuzz.base import caps
from policyfuzz.language.expressions.tree import Node, World, evaluate, literal
from policyfuzz.language.load_steps import TERM, LoadSteps
from policyfuzz.language.values import Type, Value

_ENUMERABLE = 20_000


@dataclass
class _FixedState(World):
    """A state in which only the given variables, none of them indexed, can be read."""

    values: Mapping[str, Value]

    def cell(self, name: str, index: tuple[Value, ...]) -> Value:
        return self.values[name]

    def labels(self, holder: str) -> frozenset[str]:
        return frozenset()

    def _ids(self, type_name: str) -> tuple[str, ...]:
        return ()


def exact_type(node: Node, work: LoadSteps) -> Type:
    """The values that an expression can take, where they can be listed, and otherwise its wider static type.

    The expression is evaluated for every combination of the arguments and variables that it reads. That covers every
    state, reachable or not, so no value is missed. Labels, loops, indexed variables and open types have no such short
    list of inputs, so an expression with one of them keeps its static type.
    """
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
        results.append(evaluate(node, bound["name"], _FixedState(bound["cell"])))
    return Type.of(results)


def union(first: Type, second: Type, work: LoadSteps) -> Type:
    """A type with the values of both. Listing the values of a new one counts towards the cap on loading."""
    joined = first.union(second)
    if first is not second and not isinstance(joined.element.values, range):
        work.spend(second.element.size if joined is first else joined.element.size)
    return joined


def negated(node: Node) -> Node:
    if node.op == "literal":
        return literal(-node.value)
    return Node("neg", Type.between(-node.type.high, -node.type.low), (node,))


def summed(terms: list[Node]) -> Node:
    """The sum is least when every term is least, and greatest when every term is greatest."""
    low, high = sum(term.type.low for term in terms), sum(term.type.high for term in terms)
    if all(term.op == "literal" for term in terms):
        return literal(low)
    return Node("+", Type.between(low, high), tuple(terms))


def multiplied(left: Node, right: Node) -> Node:
    """The product, with the side that has fewer values first, since the compiler makes a case for each of them.

    With one side fixed, a product rises or falls steadily with the other. Its extremes therefore lie among the four
    products of the ends of the two ranges, whatever their signs.
    """
    factor, other = sorted((left, right), key=lambda each: (each.op != "literal", each.type.size))
    corners = [a * b for a in (factor.type.low, factor.type.high) for b in (other.type.low, other.type.high)]
    if other.op == "literal":
        return literal(corners[0])
    return Node("*", Type.between(min(corners), max(corners)), (factor, other))


def sum_type(term: Type, over: Type) -> Type:
    """The range of a sum that has one term for each value of `over`.

    An open type has at least one value, and is taken to have at most `caps.IDS`, which is more than any number that a
    project can write. The bounds are linear in the count, so the two extreme counts give the extreme sums.
    """
    counts = (1, caps.IDS) if over.kind == "open" else (over.size,)
    return Type.between(min(term.low * each for each in counts), max(term.high * each for each in counts))
