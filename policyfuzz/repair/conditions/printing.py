"""An expression tree as text that parses back to the same meaning."""

from __future__ import annotations

from collections.abc import Mapping
from typing import assert_never

from policyfuzz.language.expressions import ACTOR, Node, literal
from policyfuzz.language.syntax import name_source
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
                return _ATOM, self._loop(node)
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

    def _loop(self, node: Node) -> str:
        (variable, over), (body,), only = node.value, node.operands, ""
        if node.op == "sum" and body.op == "if" and body.operands[2] == literal(0):
            test, body, _ = body.operands
            if body == literal(1):  # a sum counts what is true
                body = test
            else:
                only = f" if {self.text(test, _OR)}"
        type_name = next(name for name, declared in self.types.items() if declared == over)
        return f"{node.op}({self.text(body, _OR)} for {_name(variable)} in {_name(type_name)}{only})"
