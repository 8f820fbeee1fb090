"""Give an assignment its types, or say what is wrong with it."""

from __future__ import annotations

import ast
from collections.abc import Callable

from policyfuzz.language.bounds import negated, summed
from policyfuzz.language.expressions import ALWAYS, Effect, Node
from policyfuzz.language.scope import Scope, parse
from policyfuzz.language.syntax import ExpressionError
from policyfuzz.language.typecheck import Checker
from policyfuzz.language.values import BOOL


def check_effect(text: str, scope: Scope, warn: Callable[[str], None]) -> Effect:
    syntax = parse(text, scope)
    statement, checker = syntax.statement, Checker(syntax, scope, warn)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        written, operator = statement.targets[0], None
    elif isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub):
        written, operator = statement.target, statement.op
    else:
        raise ExpressionError(f"{text!r} is not an assignment", hint="write one of x = ..., x += ..., x -= ...")
    given, loops, filters = statement.value, [], []
    if isinstance(given, ast.GeneratorExp):
        for loop in given.generators:
            variable, over, tests = checker.enter(loop)
            loops.append((variable, over))
            filters += tests
        given = given.elt
    target = _target(checker, written)
    for position, (variable, _) in enumerate(loops):
        if variable in dict(loops[:position]):
            raise ExpressionError(f"two loops are both over {variable!r}", variable, "give each its own name")
        _require_own_cells(checker, written, target, variable, adds=operator is not None)
    value = _value(checker, written, target, operator, given)
    return Effect(text, target, value, tuple(loops), Node("and", BOOL, tuple(filters)) if filters else ALWAYS.root)


def _target(checker: Checker, written: ast.expr) -> Node:
    target = checker.check(written)
    if target.op != "cell":
        checker.fail(written, "is not a state variable, so it cannot be assigned")
    variable = checker.scope.state[target.value]
    if variable and variable.constant:
        checker.fail(written, "is a constant, so it cannot be assigned", "remove the effect, or its 'constant: true'")
    return target


def _require_own_cells(checker: Checker, written: ast.expr, target: Node, variable: str, *, adds: bool) -> None:
    """Effects are simultaneous, so rounds that pick the same cell do not add up."""
    hint = f"to add up over a loop, write x += sum(... for {variable} in ...)"
    if variable not in target.names():
        checker.fail(written, f"does not use {variable!r} in its index, so each round would overwrite the last", hint)
    if adds and not any((index.op, index.value) == ("name", variable) for index in target.operands):
        checker.warn(f"where two values of {variable!r} pick the same cell, only the last one counts; {hint}")


def _value(checker: Checker, written: ast.expr, target: Node, operator: ast.operator | None, given: ast.expr) -> Node:
    if operator is not None:
        old, change = checker.expect(written, "int"), checker.expect(given, "int")
        return summed([old, change if isinstance(operator, ast.Add) else negated(change)])
    if target.type.may_be_none:
        value = checker.comparable(given, target.type)
    else:
        value = checker.expect(given, target.type.kind)
        checker.require_same_ids(given, value.type, target.type)
    if target.type.element.kind == "name":
        checker.require_member(value, target.type, checker.syntax.text_of(written))
    return value
