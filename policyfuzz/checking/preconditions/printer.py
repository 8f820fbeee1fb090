"""An expression tree as text that parses back to the same meaning."""

from __future__ import annotations

from collections.abc import Mapping
from typing import assert_never

from policyfuzz.checking.preconditions import constructors as b
from policyfuzz.language.expressions.parser import name_source
from policyfuzz.language.expressions.tree import ACTOR, Node, literal
from policyfuzz.language.values import Type, value_source

# How tightly each form binds. An operand that binds less tightly than its place needs gets brackets.
_IF, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _ATOM = range(9)


def source(node: Node, types: Mapping[str, Type]) -> str:
    """`types` gives the names of the types that loops run over."""
    return _Printer(types).text(node, _IF)


def _name(name: str) -> str:
    return name if name == ACTOR else name_source(name)


class _Printer:
    def __init__(self, types: Mapping[str, Type]) -> None:
        self.types = types

    def text(self, node: Node, needed: int) -> str:
        binding, text = self._form(node)
        return text if binding >= needed else f"({text})"

    def _listed(self, nodes: tuple[Node, ...]) -> str:
        return ", ".join(self.text(each, _IF) for each in nodes)

    def _form(self, node: Node) -> tuple[int, str]:
        operands = node.operands
        match node.op:
            case "literal":
                return _SIGN if node.type.kind == "int" and node.value < 0 else _ATOM, value_source(node.value)
            case "name":
                return _ATOM, _name(node.value)
            case "cell":
                return _ATOM, name_source(node.value) + (f"[{self._listed(operands)}]" if operands else "")
            case "holds":
                is_caller = (operands[1].op, operands[1].value) == ("name", ACTOR)
                return _ATOM, f"holds({self._listed(operands[:1] if is_caller else operands)})"
            case "min" | "max":
                return _ATOM, f"{node.op}({self._listed(operands)})"
            case "in":
                return _COMPARISON, self._membership(node, "in")
            case "not" if operands[0].op == "in":
                return _COMPARISON, self._membership(operands[0], "not in")
            case "has":
                return _COMPARISON, " in ".join(self.text(each, _SUM) for each in operands)
            case "not" if operands[0].op == "has":
                return _COMPARISON, " not in ".join(self.text(each, _SUM) for each in operands[0].operands)
            case "some":
                return self._form(operands[0])
            case "not":
                return _NOT, f"not {self.text(operands[0], _NOT)}"
            case "and" | "or":  # brackets also around an `and` inside an `or`, for the reader
                return _AND if node.op == "and" else _OR, f" {node.op} ".join(
                    self.text(each, _NOT) for each in operands
                )
            case "if":
                test, then, otherwise = (self.text(each, _OR) for each in operands)
                return _IF, f"{then} if {test} else {otherwise}"
            case "any" | "all" | "sum":
                return self._loop(node)
            case "neg":
                return _SIGN, f"-{self.text(operands[0], _ATOM)}"
            case "*":
                return _PRODUCT, " * ".join(self.text(each, _SIGN) for each in operands)
            case "+":
                return _SUM, self.text(operands[0], _SUM) + "".join(map(self._added, operands[1:]))
            case "==" | "!=" | "<" | "<=" | ">" | ">=":
                return _COMPARISON, f" {node.op} ".join(self.text(each, _SUM) for each in operands)
            case _:
                assert_never(node.op)

    def _membership(self, node: Node, word: str) -> str:
        return f"{self.text(node.operands[0], _SUM)} {word} [{', '.join(map(value_source, node.value))}]"

    def _added(self, node: Node) -> str:
        if node.op == "literal" and node.value < 0:
            return f" - {-node.value}"
        return f" - {self.text(node.operands[0], _PRODUCT)}" if node.op == "neg" else f" + {self.text(node, _PRODUCT)}"

    def _loop(self, node: Node) -> tuple[int, str]:
        (variable, over), (members, body), only = node.value, _over_a_set(node), ""
        if members and body in (b.TRUE, b.FALSE, literal(1)) and body != literal(node.op == "all"):
            length = f"len({self.text(members, _ATOM)})"
            return (_ATOM, length) if node.op == "sum" else (_COMPARISON, f"{length} {'>' if body.value else '=='} 0")
        if node.op == "sum" and body.op == "if" and body.operands[2] == literal(0):
            test, body, _ = body.operands
            if body == literal(1):  # a sum counts what is true
                body = test
            else:
                only = f" if {self.text(test, _OR)}"
        looped = members.value if members else next((name for name, each in self.types.items() if each == over), None)
        if looped is None:  # the members of a set need not have a named type
            raise b.TooLongError
        return _ATOM, f"{node.op}({self.text(body, _OR)} for {_name(variable)} in {_name(looped)}{only})"


def _over_a_set(loop: Node) -> tuple[Node | None, Node]:
    """The set that a loop keeps to, if there is one, and the body without that test."""
    (variable, over), (body,) = loop.value, loop.operands
    skipped = literal(0 if loop.op == "sum" else loop.op == "all")
    for test in (each for each in body.walk() if each.op == "has"):
        member, members = test.operands
        if (member.op, member.value) != ("name", variable) or not over.includes(members.type.element):
            continue
        if b.substituted(body, {test: b.FALSE}.get) == skipped:
            return members, b.substituted(body, {test: b.TRUE}.get)
    return None, body
