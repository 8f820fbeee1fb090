"""Constructors of expression trees that fold constants: each works out what its operands and their types decide."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal, assert_never

from policyfuzz.base import caps
from policyfuzz.language.expressions.bounds import multiplied, sum_type
from policyfuzz.language.expressions.tree import Form, Node, literal
from policyfuzz.language.values import BOOL, Type, Value

TRUE, FALSE = literal(True), literal(False)
OPPOSITE: dict[Form, Form] = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", "<=": ">", ">": "<="}
_MIRRORED: dict[Form, Form] = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
_ORDER: dict[Form, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class TooLongError(Exception):
    """Nobody could read the condition, so it is not worth making."""


def name(text: str, declared: Type) -> Node:
    return Node("name", declared, value=text)


def holds(label: Node, holder: Node) -> Node:
    return Node("holds", BOOL, (label, holder))


def not_(node: Node) -> Node:
    if node.op == "literal":
        return literal(not node.value)
    if node.op == "not":
        return node.operands[0]
    return replace(node, op=OPPOSITE[node.op]) if node.op in OPPOSITE else Node("not", BOOL, (node,))


def all_of(nodes: Iterable[Node]) -> Node:
    return _junction("and", nodes)


def any_of(nodes: Iterable[Node]) -> Node:
    return _junction("or", nodes)


def _junction(op: Literal["and", "or"], nodes: Iterable[Node]) -> Node:
    decisive = op == "or"
    parts = dict.fromkeys(part for node in nodes for part in (node.operands if node.op == op else (node,)))
    if any(part.value == decisive if part.op == "literal" else not_(part) in parts for part in parts):
        return literal(decisive)
    # In `a or (a and b)`, the second part adds nothing.
    kept = tuple(
        part
        for part in parts
        if part.op != "literal" and not (part.op in ("and", "or") and any(each in parts for each in part.operands))
    )
    if len(kept) < 2:
        return kept[0] if kept else literal(not decisive)
    return Node(op, BOOL, kept)


def if_(test: Node, then: Node, otherwise: Node) -> Node:
    if test.op == "literal" or then == otherwise:
        return then if test.op != "literal" or test.value else otherwise
    if then.type.kind == otherwise.type.kind == "bool":
        if then == TRUE:
            return any_of([test, otherwise])
        if otherwise == TRUE:
            return any_of([not_(test), then])
        return any_of([all_of([test, then]), all_of([not_(test), otherwise])])
    if then.op == "if" and then.operands[2] == otherwise:
        return if_(all_of([test, then.operands[0]]), then.operands[1], otherwise)
    return Node("if", then.type.union(otherwise.type), (test, then, otherwise))


def add(nodes: Iterable[Node]) -> Node:
    parts = [part for node in nodes for part in (node.operands if node.op == "+" else (node,))]
    constant = sum(part.value for part in parts if part.op == "literal")
    terms = [part for part in parts if part.op != "literal"]
    if constant or not terms:
        terms.append(literal(constant))
    if len(terms) == 1:
        return terms[0]
    return Node(
        "+", Type.between(sum(each.type.low for each in terms), sum(each.type.high for each in terms)), tuple(terms)
    )


def scaled(factor: int, node: Node) -> Node:
    if node.op == "literal":
        return literal(factor * node.value)
    declared = Type.between(*sorted((factor * node.type.low, factor * node.type.high)))
    return Node("neg", declared, (node,)) if factor == -1 else Node("*", declared, (literal(factor), node))


def product(left: Node, right: Node) -> Node:
    node = multiplied(left, right)
    if node.op == "literal":
        return node
    factor, other = node.operands
    if factor.type.size > caps.FACTORS:
        raise TooLongError
    return scaled(factor.value, other) if factor.op == "literal" else node


def some(node: Node, declared: Type) -> Node:
    """An optional value as a plain one of the declared type."""
    if node.type.kind == "none":
        return literal(declared.values[0])
    if node.op == "if":
        # A branch that is none is never taken here, and no literal can stand in for an id.
        branches = [some(each, declared) for each in node.operands[1:] if each.type.kind != "none"]
        return branches[0] if len(branches) == 1 else if_(node.operands[0], *branches)
    return Node("some", node.type.element, (node,)) if node.type.kind == "optional" else node


def member(node: Node, values: Iterable[Value]) -> Node:
    possible = tuple(value for value in dict.fromkeys(values) if value in node.type)
    if node.op == "literal" or not possible or len(possible) == node.type.size:
        return literal(node.value in possible if node.op == "literal" else bool(possible))
    return equal(node, literal(possible[0])) if len(possible) == 1 else Node("in", BOOL, (node,), possible)


def equal(left: Node, right: Node) -> Node:
    return compare("==", left, right)


def compare(op: Form, left: Node, right: Node) -> Node:
    if op == "!=":
        return not_(equal(left, right))
    if left.op == "literal" and right.op != "literal":
        return compare(_MIRRORED[op], right, left)
    if (known := _decided(op, left, right)) is not None:
        return literal(known)
    if right.op == "literal":
        if left.type.kind == "bool":
            return left if right.value else not_(left)
        if left.op == "if":
            test, then, otherwise = left.operands
            return if_(test, compare(op, then, right), compare(op, otherwise, right))
        if (op, right.value) == (">", 0) and left.op == "sum" and _counts(left.operands[0]):
            return fold("any", left.value[0], left.value[1], left.operands[0].operands[0])
        if left.op == "+" and (last := left.operands[-1]).op == "literal":
            return compare(op, add(left.operands[:-1]), literal(right.value - last.value))
    return Node(op, BOOL, (left, right))


def _counts(node: Node) -> bool:
    return node.op == "if" and node.operands[1:] == (literal(1), literal(0))


def _decided(op: Form, left: Node, right: Node) -> bool | None:
    if left == right:
        return op in ("==", "<=", ">=")
    if op == "==":
        if left.op == right.op == "literal":
            return bool(left.value == right.value)
        narrow, wide = sorted((left.type, right.type), key=lambda each: each.size)
        can_be_listed = not isinstance(narrow.element.values, range)
        return False if can_be_listed and not any(value in wide for value in narrow.values) else None
    extremes = {_ORDER[op](left.type.low, right.type.high), _ORDER[op](left.type.high, right.type.low)}
    return extremes.pop() if len(extremes) == 1 else None


def fold(op: Form, variable: str, over: Type, body: Node) -> Node:
    """`any`, `all` or `sum` of the body, for each value of the variable."""
    declared = sum_type(body.type, over) if op == "sum" else BOOL
    if body.op == "literal" and (op != "sum" or declared.size == 1):
        return literal(declared.low) if op == "sum" else body
    return Node(op, declared, (body,), (variable, over))


def rebuilt(node: Node, operands: Sequence[Node]) -> Node:
    """The same operation on other operands."""
    match node.op:
        case "literal":
            return literal(node.value)
        case "some":
            return some(operands[0], node.type)
        case "name" | "cell" | "holds" | "has":
            return replace(node, operands=tuple(operands))
        case "in":
            return member(operands[0], node.value)
        case "if":
            return if_(*operands)
        case "any" | "all" | "sum":
            return fold(node.op, node.value[0], node.value[1], operands[0])
        case "and" | "or":
            return _junction(node.op, operands)
        case "not":
            return not_(operands[0])
        case "neg":
            return scaled(-1, operands[0])
        case "*":
            return product(*operands)
        case "+":
            return add(operands)
        case "min" | "max":
            pick = min if node.op == "min" else max
            low, high = pick(each.type.low for each in operands), pick(each.type.high for each in operands)
            return literal(low) if low == high else Node(node.op, Type.between(low, high), tuple(operands))
        case "==" | "!=" | "<" | "<=" | ">" | ">=":
            return compare(node.op, *operands)
        case _:
            assert_never(node.op)


def substituted(node: Node, replacement: Callable[[Node], Node | None]) -> Node:
    """From the top down, with each part swapped for its replacement if it has one."""
    return replacement(node) or rebuilt(node, [substituted(operand, replacement) for operand in node.operands])


def with_name_as(node: Node, variable: str, value: Node) -> Node:
    def replacement(part: Node) -> Node | None:
        if part.op in ("any", "all", "sum") and part.value[0] == variable:
            return part  # an inner loop of the same name hides it
        return value if (part.op, part.value) == ("name", variable) else None

    return substituted(node, replacement)


def weakened(condition: Node, is_unseen: Callable[[Node], bool], *, taken_as: bool = True) -> Node:
    """A condition on what can be seen, which is true whenever `condition` may be.

    Each test of what is unseen, such as another conversation's cell, is taken as true, and under a `not` as false.
    """
    if not is_unseen(condition):
        return condition
    if condition.op not in ("not", "and", "or", "any", "all"):
        return literal(taken_as)
    inner = taken_as != (condition.op == "not")
    return rebuilt(condition, [weakened(each, is_unseen, taken_as=inner) for each in condition.operands])
