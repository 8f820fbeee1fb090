"""Give an expression its type, or say what is wrong with it."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NoReturn

from policyfuzz.base.suggestions import suggest
from policyfuzz.language import caps
from policyfuzz.language.expressions import ACTOR, Effect, Expression, Form, Node, evaluate, literal
from policyfuzz.language.spec import Variable
from policyfuzz.language.syntax import ExpressionError, Syntax, too_deep
from policyfuzz.language.values import BOOL, KIND_WORDS, Kind, Type, Value, value_source
from policyfuzz.language.work import TERM, Work

_COMPARISONS: dict[type[ast.cmpop], Form] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_FUNCTIONS: tuple[Form, ...] = ("min", "max", "any", "all", "sum", "holds")
_SUPPORTED = "expressions have and, or, not, comparisons, in, +, -, * by a constant, if-else, " + ", ".join(_FUNCTIONS)
_ENUMERABLE = 20_000


class AlreadyReportedError(Exception):
    """The expression uses something whose own declaration is faulty."""


@dataclass(frozen=True)
class Scope:
    """What an expression may name. `None` stands for a faulty declaration."""

    types: Mapping[str, Type | None]
    state: Mapping[str, Variable | None]
    labels: Collection[str]
    holders: Collection[str]
    names: Mapping[str, Type | None] = field(default_factory=dict)
    unusable: Mapping[str, str] = field(default_factory=dict)  # name -> why it cannot be used here
    may_read_state: bool = True
    work: Work = field(default_factory=Work)


def _parse(text: str, scope: Scope) -> Syntax:
    """Unknown names come first, and all together."""
    syntax = Syntax(text)
    scope.work.spend(len(text))
    unknown = [name for name in syntax.free_names() if name not in scope.names and name not in scope.state]
    if unknown:
        raise ExceptionGroup(text, [_unknown(name, scope) for name in unknown[:10]])
    return syntax


def _unknown(name: str, scope: Scope) -> ExpressionError:
    if name in scope.unusable:
        return ExpressionError(scope.unusable[name], name, "split this into one entry for each tool or action")
    if name in scope.names:
        return ExpressionError(f"{name!r} is not a state variable, so it takes no index", name)
    if name == ACTOR:
        return ExpressionError("there is no call here, so there is no 'actor'", name)
    scope.work.spend(len(scope.types) + len(scope.names) + len(scope.state))
    types = [*scope.types.values(), *scope.names.values()]
    types += [variable.type for variable in scope.state.values() if variable]
    if name in scope.labels or name in scope.holders or any(each and name in each for each in types):
        hint = f"names of values are quoted: {value_source(name)}"
    else:
        hint = suggest(name, [*scope.names, *scope.state, *scope.unusable])
    return ExpressionError(f"unknown name {name!r}", name, hint)


def check_expression(text: str, scope: Scope, kind: Kind, warn: Callable[[str], None]) -> Expression:
    syntax = _parse(text, scope)
    if not isinstance(syntax.statement, ast.Expr):
        raise ExpressionError(f"{text!r} is not {KIND_WORDS[kind]}", hint="compare with ==; = belongs in effects")
    return Expression(text, _Checker(syntax, scope, warn).expect(syntax.statement.value, kind))


def check_effect(text: str, scope: Scope, warn: Callable[[str], None]) -> Effect:
    syntax = _parse(text, scope)
    statement, checker = syntax.statement, _Checker(syntax, scope, warn)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        target = checker.target(statement.targets[0])
        value = checker.expect(statement.value, target.type.kind)
        if target.type.kind == "name":
            checker.require_member(value, target.type, syntax.text_of(statement.targets[0]))
        return Effect(text, target, value)
    if isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub):
        target = checker.target(statement.target)
        checker.expect(statement.target, "int")
        change = checker.expect(statement.value, "int")
        return Effect(text, target, _sum([target, change if isinstance(statement.op, ast.Add) else _negate(change)]))
    raise ExpressionError(f"{text!r} is not an assignment", hint="write one of x = ..., x += ..., x -= ...")


@dataclass
class _Cells:
    values: Mapping[str, Value]

    def cell(self, name: str, index: tuple[Value, ...]) -> Value:
        return self.values[name]

    def labels(self, holder: str) -> frozenset[str]:
        return frozenset()


def exact_type(node: Node, work: Work) -> Type:
    """The values an expression can really take where they can be listed, otherwise its wider static type."""
    parts = list(node.walk())
    if any(part.op in ("holds", "any", "all", "sum") or (part.op == "cell" and part.operands) for part in parts):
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
    if first is not second and not isinstance(joined.values, range):
        work.spend(second.size if joined is first else joined.size)
    return joined


def _negate(node: Node) -> Node:
    if node.op == "literal":
        return literal(-node.value)
    return Node("neg", Type.between(-node.type.high, -node.type.low), (node,))


def _sum(terms: list[Node]) -> Node:
    low, high = sum(term.type.low for term in terms), sum(term.type.high for term in terms)
    if all(term.op == "literal" for term in terms):
        return literal(low)
    return Node("+", Type.between(low, high), tuple(terms))


class _Checker:
    def __init__(self, syntax: Syntax, scope: Scope, warn: Callable[[str], None]) -> None:
        self.syntax, self.scope, self.warn = syntax, scope, warn
        self.has_call = ACTOR in scope.names
        self.depth = self.terms = 0
        self.repeats = 1
        self.checked: dict[ast.expr, tuple[Node, int]] = {}

    def fail(self, tree: ast.expr, problem: str, hint: str = "") -> NoReturn:
        text = self.syntax.text_of(tree)
        raise ExpressionError(f"{text[:80]!r} {problem}", text, hint)

    def expect(self, tree: ast.expr, kind: Kind) -> Node:
        node = self.check(tree)
        if node.type.kind != kind:
            hint = "write (1 if ... else 0)" if (node.type.kind, kind) == ("bool", "int") else ""
            self.fail(tree, f"is {KIND_WORDS[node.type.kind]} where {KIND_WORDS[kind]} is needed", hint)
        return node

    def target(self, tree: ast.expr) -> Node:
        node = self.check(tree)
        if node.op != "cell":
            self.fail(tree, "is not a state variable, so it cannot be assigned")
        return node

    def check(self, tree: ast.expr) -> Node:
        if tree in self.checked:  # the middle of a < b < c counts twice, but nested chains must not double the work
            node, terms = self.checked[tree]
            self._count(terms)
            return node
        before = self.terms
        self.depth += 1
        if self.depth > caps.EXPRESSION_DEPTH:
            raise too_deep()
        self._count(self.repeats)
        node = self._dispatch(tree)
        self.depth -= 1
        if node.type.kind == "int" and max(-node.type.low, node.type.high) > caps.INTEGER**2:
            self.fail(tree, "can be larger than the limit on numbers")
        self.checked[tree] = (node, self.terms - before)
        return node

    def _count(self, terms: int) -> None:
        self.terms += terms
        if self.terms > caps.EXPRESSION_TERMS:
            raise ExpressionError(f"written out, the expression has more than {caps.EXPRESSION_TERMS:,} terms")
        self.scope.work.spend(TERM * terms // self.repeats)

    def _dispatch(self, tree: ast.expr) -> Node:
        match tree:
            case ast.Constant():
                return self._constant(tree)
            case ast.Name():
                return self._name(self.syntax.name(tree))
            case ast.Subscript(value=ast.Name() as base, slice=index):
                return self._cell(self.syntax.name(base), index.elts if isinstance(index, ast.Tuple) else [index])
            case ast.BoolOp():
                op: Form = "and" if isinstance(tree.op, ast.And) else "or"
                return Node(op, BOOL, tuple(self.expect(each, "bool") for each in tree.values))
            case ast.UnaryOp(op=ast.Not()):
                return Node("not", BOOL, (self.expect(tree.operand, "bool"),))
            case ast.UnaryOp(op=ast.USub()):
                return _negate(self.expect(tree.operand, "int"))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.expect(tree.operand, "int")
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._terms(tree)
            case ast.BinOp(op=ast.Mult()):
                return self._product(tree)
            case ast.Compare():
                pairs = zip([tree.left, *tree.comparators], tree.ops, tree.comparators, strict=False)
                tests = tuple(self._compare(*pair) for pair in pairs)
                return tests[0] if len(tests) == 1 else Node("and", BOOL, tests)
            case ast.IfExp():
                test, then = self.expect(tree.test, "bool"), self.check(tree.body)
                otherwise = self.expect(tree.orelse, then.type.kind)
                return Node("if", union(then.type, otherwise.type, self.scope.work), (test, then, otherwise))
            case ast.Call(func=ast.Name() as function, keywords=[]):
                return self._call(tree, self.syntax.name(function))
            case ast.Tuple():
                self.fail(tree, "has a stray comma", "write numbers without commas, and join conditions with 'and'")
            case ast.Subscript(value=ast.Subscript()):
                self.fail(tree, "is not supported", "write two indexes as x[a, b]")
        self.fail(tree, "is not supported", _SUPPORTED)

    def _constant(self, tree: ast.Constant) -> Node:
        value = tree.value
        if isinstance(value, float):
            if not value.is_integer() or abs(value) >= 2**53:
                self.fail(tree, "is not a whole number", "use minor units, such as cents")
            value = int(value)
        if not isinstance(value, bool | int | str):
            self.fail(tree, "is not supported", _SUPPORTED)
        if isinstance(value, int) and abs(value) > caps.INTEGER:
            self.fail(tree, "is larger than the limit of 10^30")
        return literal(value)

    def _name(self, name: str) -> Node:
        if name in self.scope.names:
            return Node("name", _sound(self.scope.names[name]), value=name)
        return self._cell(name, [])

    def _cell(self, name: str, indexes: list[ast.expr]) -> Node:
        if name not in self.scope.state:
            raise _unknown(name, self.scope)
        variable = self.scope.state[name]
        if variable is None:
            raise AlreadyReportedError
        self._reads_state(name)
        if len(indexes) != len(variable.per):
            raise ExpressionError(f"{name!r} takes {len(variable.per)} index(es), not {len(indexes)}", name)
        nodes = []
        for tree, allowed in zip(indexes, variable.per, strict=True):
            node = self.expect(tree, allowed.kind)
            if node.op == "literal":
                self.require_member(node, allowed, f"the index of {name}")
            if allowed is not node.type and not isinstance(allowed.values, range):
                self.scope.work.spend(min(allowed.size, node.type.size))
            if not allowed.includes(node.type) and not allowed.includes(exact_type(node, self.scope.work)):
                self.fail(tree, f"could fall outside {allowed}, the index type of {name!r}")
            nodes.append(node)
        return Node("cell", variable.type, tuple(nodes), name)

    def _reads_state(self, name: str) -> None:
        if not self.scope.may_read_state:
            raise ExpressionError(f"{name!r} reads the state, and only arguments may be used here", name)

    def _terms(self, tree: ast.expr) -> Node:
        terms = []
        while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):  # a long sum is not deep
            term = self.expect(tree.right, "int")
            terms.append(term if isinstance(tree.op, ast.Add) else _negate(term))
            tree = tree.left
        return _sum([self.expect(tree, "int"), *reversed(terms)])

    def _product(self, tree: ast.BinOp) -> Node:
        factor, other = self.expect(tree.left, "int"), self.expect(tree.right, "int")
        if factor.op != "literal":
            factor, other = other, factor
        if factor.op != "literal":
            self.fail(tree, "multiplies two variables", "one side of * must be a constant")
        low, high = sorted((factor.value * other.type.low, factor.value * other.type.high))
        return literal(low) if other.op == "literal" else Node("*", Type.between(low, high), (factor, other))

    def _compare(self, left_tree: ast.expr, op: ast.cmpop, right_tree: ast.expr) -> Node:
        if isinstance(op, ast.In | ast.NotIn):
            test = self._membership(left_tree, right_tree)
            return test if isinstance(op, ast.In) else Node("not", BOOL, (test,))
        if type(op) not in _COMPARISONS:
            raise ExpressionError("'is' is not supported", "is", "compare with == or !=")
        symbol = _COMPARISONS[type(op)]
        if symbol not in ("==", "!="):
            return Node(symbol, BOOL, (self.expect(left_tree, "int"), self.expect(right_tree, "int")))
        left = self.check(left_tree)
        right = self.expect(right_tree, left.type.kind)
        self._require_possible(left, left_tree, right)
        self._require_possible(right, right_tree, left)
        named = left.type.kind == "name" and "literal" not in (left.op, right.op)
        if (named or left.op == right.op == "literal") and not self._overlap(left.type, right.type):
            self.warn(f"{self.syntax.text_of(left_tree)} and {self.syntax.text_of(right_tree)} are never equal")
        return Node(symbol, BOOL, (left, right))

    def _overlap(self, left: Type, right: Type) -> bool:
        for value in right.values:
            self.scope.work.spend(TERM // 2)
            if value in left:
                return True
        return False

    def _membership(self, left_tree: ast.expr, list_tree: ast.expr) -> Node:
        left = self.check(left_tree)
        if not isinstance(list_tree, ast.List | ast.Tuple | ast.Set):
            self.fail(list_tree, "is not a literal list", 'write x in ["a", "b"]')
        members = []
        for tree in list_tree.elts:
            member = self.expect(tree, left.type.kind)
            if member.op != "literal":
                self.fail(tree, "is not a literal value")
            self._require_possible(left, left_tree, member)
            members.append(member.value)
        return Node("in", BOOL, (left,), tuple(members))

    def _require_possible(self, node: Node, tree: ast.expr, other: Node) -> None:
        has_declared_type = node.op in ("name", "cell") or (node.op == "if" and node.type.kind == "name")
        if has_declared_type and (stray := _stray_literal(other, node.type)):
            self.require_member(stray, node.type, self.syntax.text_of(tree))

    def require_member(self, node: Node, allowed: Type, owner: str) -> None:
        if stray := _stray_literal(node, allowed):
            value = stray.value
            hint = suggest(value, map(str, allowed.values)) if isinstance(value, str) else ""
            raise ExpressionError(f"{value!r} is outside {allowed}, the type of {owner}", str(value), hint)

    def _call(self, tree: ast.Call, name: str) -> Node:
        function = next((each for each in _FUNCTIONS if each == name), None)
        if function is None:
            raise ExpressionError(f"unknown function {name!r}", name, suggest(name, _FUNCTIONS))
        if function == "holds":
            return self._holds(tree)
        if function in ("min", "max"):
            if len(tree.args) < 2:
                self.fail(tree, "needs two or more numbers")
            operands = tuple(self.expect(each, "int") for each in tree.args)
            pick = min if function == "min" else max
            low, high = pick(each.type.low for each in operands), pick(each.type.high for each in operands)
            if all(each.op == "literal" for each in operands):
                return literal(low)
            return Node(function, Type.between(low, high), operands)
        if len(tree.args) != 1 or not isinstance(tree.args[0], ast.GeneratorExp | ast.ListComp):
            self.fail(tree, "needs a loop over a type", f"write {function}(... for x in a_type)")
        if len(tree.args[0].generators) + self.depth > caps.EXPRESSION_DEPTH:
            raise too_deep()
        return self._fold(function, tree.args[0].elt, tree.args[0].generators)

    def _holds(self, tree: ast.Call) -> Node:
        self._reads_state("holds")
        if len(tree.args) != 2 and not (len(tree.args) == 1 and self.has_call):
            self.fail(tree, "does not say who holds which label", 'write holds("label", "actor or store")')
        label = self.expect(tree.args[0], "name")
        holder = self.expect(tree.args[1], "name") if tree.args[1:] else self._name(ACTOR)
        for node, what, known in ((label, "label", self.scope.labels), (holder, "actor or store", self.scope.holders)):
            self.scope.work.spend(node.type.size)
            for name in map(str, node.type.values):
                if name not in known:
                    raise ExpressionError(f"unknown {what} {name!r}", name, suggest(name, known))
        return Node("holds", BOOL, (label, holder))

    def _fold(self, function: Form, element: ast.expr, loops: list[ast.comprehension]) -> Node:
        loop = loops[0]
        if not isinstance(loop.target, ast.Name) or not isinstance(loop.iter, ast.Name) or loop.is_async:
            self.fail(loop.iter, "is not a named type", "loop as: for x in a_type")
        variable, type_name = self.syntax.name(loop.target), self.syntax.name(loop.iter)
        if type_name not in self.scope.types:
            raise ExpressionError(f"unknown type {type_name!r}", type_name, suggest(type_name, self.scope.types))
        if variable == ACTOR and self.has_call:
            raise ExpressionError("a loop variable cannot be called 'actor' where there is a call", variable)
        over, outer, repeats = _sound(self.scope.types[type_name]), self.scope, self.repeats
        self.scope, self.repeats = replace(outer, names={**outer.names, variable: over}), repeats * over.size
        filters = tuple(self.expect(each, "bool") for each in loop.ifs)
        body = self._fold(function, element, loops[1:]) if loops[1:] else self.check(element)
        self.scope, self.repeats = outer, repeats
        if body.type.kind not in (("bool", "int") if function == "sum" else ("bool",)):
            self.fail(element, f"is {KIND_WORDS[body.type.kind]}, which {function} cannot take")
        if function == "sum" and body.type.kind == "bool":
            body = Node("if", Type.between(0, 1), (body, literal(1), literal(0)))
        if filters:
            neutral = literal(0 if function == "sum" else function == "all")
            body = Node("if", body.type.union(neutral.type), (Node("and", BOOL, filters), body, neutral))
        result = Type.between(body.type.low * over.size, body.type.high * over.size) if function == "sum" else BOOL
        return Node(function, result, (body,), (variable, over))


def _stray_literal(node: Node, allowed: Type) -> Node | None:
    if node.op == "if" and node.type.kind == "name":
        return _stray_literal(node.operands[1], allowed) or _stray_literal(node.operands[2], allowed)
    return node if node.op == "literal" and node.value not in allowed else None


def _sound(declared: Type | None) -> Type:
    if declared is None:
        raise AlreadyReportedError
    return declared
