"""Work out where an optional value cannot be none, so that it may be used as a plain one.

This is type narrowing, as in Python's type checkers: in `x != none and x > 3`, the right side is evaluated only if the
left side was true. An expression changes no state, so what one part has established still holds in the next.
"""

from __future__ import annotations

from collections.abc import Iterable

from policyfuzz.language.expressions.tree import Node

Present = frozenset[Node]
"""Optional values that are known not to be none."""

NOTHING_KNOWN: Present = frozenset()


def present_if(test: Node, is_true: bool) -> Present:
    """The optional values that cannot be none, given that `test` came out as `is_true`.

    A true `and` or a false `or` settles every operand, so all that they imply is known. Otherwise we do not know which
    operand decided, and only what each of them implies is known.
    """
    if test.op == "not":
        return present_if(test.operands[0], not is_true)
    if test.op in ("and", "or"):
        parts = [present_if(each, is_true) for each in test.operands]
        return frozenset.union(*parts) if is_true == (test.op == "and") else frozenset.intersection(*parts)
    found: list[Node] = []
    if test.op in ("==", "!="):
        are_equal = is_true == (test.op == "==")
        for side, other in (test.operands, test.operands[::-1]):
            if (not other.type.may_be_none) if are_equal else other.type.kind == "none":
                found.append(side)
    elif (test.op == "has" and is_true) or (test.op == "in" and is_true != (None in test.value)):
        found.append(test.operands[0])
    return frozenset(each for each in found if each.type.kind == "optional")


def present_given(tests: Iterable[Node]) -> Present:
    return NOTHING_KNOWN.union(*(present_if(test, True) for test in tests))


def inside_loop(present: Present, variable: str) -> Present:
    """What is still known inside a loop. Its variable hides any other of that name, so facts about that one are
    dropped.
    """
    return frozenset(each for each in present if variable not in each.names())


def unguarded(node: Node, present: Present = NOTHING_KNOWN) -> list[Node]:
    """The optional values that a tree uses as plain ones where it has not ruled out none. Its text would not load."""
    found = [node.operands[0]] if node.op == "some" and node.operands[0] not in present else []
    if node.op in ("any", "all", "sum"):
        present = inside_loop(present, node.value[0])
    for position, operand in enumerate(node.operands):
        branch = present_if(node.operands[0], position == 1) if node.op == "if" and position else NOTHING_KNOWN
        found += unguarded(operand, present | branch)
        if node.op in ("and", "or"):
            present |= present_if(operand, node.op == "and")
    return found
