"""Give an expression its type, or say what is wrong with it."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NoReturn

from policyfuzz.base import caps
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents import hints
from policyfuzz.language.expressions.bounds import exact_type, multiplied, negated, sum_type, summed, union
from policyfuzz.language.expressions.optionals import Present, inside_loop, present_given, present_if
from policyfuzz.language.expressions.parser import ExpressionError, Syntax, name_source, too_deep
from policyfuzz.language.expressions.scope import (
    NONE_SPELLINGS,
    SET_HINT,
    AlreadyReportedError,
    Scope,
    parse,
    unknown_name,
)
from policyfuzz.language.expressions.tree import ACTOR, Expression, Form, Node, literal
from policyfuzz.language.load_steps import TERM
from policyfuzz.language.values import BOOL, KIND_WORDS, Kind, Type

_COMPARISONS: dict[type[ast.cmpop], Form] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_FUNCTIONS: tuple[Form, ...] = ("min", "max", "any", "all", "sum", "holds")
_SUPPORTED = "expressions have and, or, not, comparisons, in, +, -, *, if-else, len, " + ", ".join(_FUNCTIONS)
_OTHER_IDS_HINT = "two types that are 'any' share no ids; if they should, use one type for both"
_OPEN_HINT = "the ids of a type that is 'any' can only be compared with each other; no literal can name one"
_COUNTED = "\0member"  # the loop variable of `len`, which no project can spell


def check_expression(text: str, scope: Scope, kind: Kind, warn: Callable[[str], None]) -> Expression:
    syntax = parse(text, scope)
    if not isinstance(syntax.statement, ast.Expr):
        raise ExpressionError(f"{text!r} is not {KIND_WORDS[kind]}", hint="compare with ==; = belongs in effects")
    return Expression(text, Checker(syntax, scope, warn).expect(syntax.statement.value, kind))


def check_lookup(text: str, scope: Scope, warn: Callable[[str], None]) -> Node:
    """A cell that serves as a key, such as `owner[o]`."""
    syntax = parse(name_source(text) if text in scope.state else text, scope)
    checker = Checker(syntax, scope, warn)
    cell = checker.check(syntax.statement.value) if isinstance(syntax.statement, ast.Expr) else None
    if cell is None or cell.op != "cell" or any(part.op in ("any", "all", "sum") for part in cell.walk()):
        raise ExpressionError(f"{text!r} is not a plain cell", hint="name an argument, or a cell such as owner[o]")
    return checker.narrowed(cell)


class Checker:
    def __init__(self, syntax: Syntax, scope: Scope, warn: Callable[[str], None]) -> None:
        self.syntax, self.scope, self.warn = syntax, scope, warn
        self.has_call = ACTOR in scope.names
        self.depth = self.terms = 0
        self.repeats, self.is_unbounded = 1, False
        self.checked: dict[ast.expr, tuple[Node, int]] = {}

    def fail(self, tree: ast.expr, problem: str, hint: str = "") -> NoReturn:
        text = self.syntax.text_of(tree)
        raise ExpressionError(f"{text[:80]!r} {problem}", text, hint)

    def expect(self, tree: ast.expr, kind: Kind) -> Node:
        node = self.narrowed(self.check(tree))
        if node.type.kind != kind:
            self._wrong_kind(tree, node.type, kind)
        return node

    def _wrong_kind(self, tree: ast.expr, found: Type, kind: Kind) -> NoReturn:
        text = self.syntax.text_of(tree)
        if found.kind == "optional" and found.element.kind == kind:
            self.fail(tree, "could be none here", f"rule that out first: {text} != none and ...")
        by_kind = {
            "bool": "write (1 if ... else 0)" if kind == "int" else "",
            "optional": f"to ask whether it has a value, write {text} != none" if kind == "bool" else "",
            "none": hints.OPTIONAL,
            "set": SET_HINT,
        }
        is_about_ids = "open" in (found.element.kind, kind) and found.kind != "none"
        hint = _OPEN_HINT if is_about_ids else by_kind.get(found.kind, "")
        self.fail(tree, f"is {found.words} where {KIND_WORDS[kind]} is needed", hint)

    def require_same_ids(self, tree: ast.expr, found: Type, wanted: Type) -> None:
        if found.open_name and wanted.open_name and found.open_name != wanted.open_name:
            self.fail(tree, f"is {found.element.words} where {wanted.element.words} is needed", _OTHER_IDS_HINT)

    def comparable(self, tree: ast.expr, other: Type) -> Node:
        """A value that could equal one of the other type. Either may be optional."""
        node = self.check(tree)
        if node.type.kind == "set":
            self.fail(tree, "is a set, which cannot be compared or assigned as a whole", SET_HINT)
        if other.kind == "none" and not node.type.may_be_none:
            self.fail(tree, "is never none", hints.OPTIONAL)
        if node.type.kind == "none" and not other.may_be_none:
            self.fail(tree, f"is not a value of {other}", hints.OPTIONAL)
        self.require_same_ids(tree, node.type, other)
        if node.type.element.kind != other.element.kind and not (node.type.may_be_none and other.may_be_none):
            self._wrong_kind(tree, node.type, other.element.kind)
        if node.type.kind == other.kind == "optional" and node.type.words != other.words:
            self._wrong_kind(tree, node.type, other.element.kind)
        return node

    def narrowed(self, node: Node) -> Node:
        """As a plain value, if it is an optional one and none has been ruled out."""
        is_present = node.type.kind == "optional" and node in self.scope.present
        return Node("some", node.type.element, (node,)) if is_present else node

    def _learn(self, present: Present) -> None:
        if present:
            self.scope = replace(self.scope, present=self.scope.present | present)

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        """What is learnt or entered in the block ends with it."""
        outer = self.scope, self.repeats
        yield
        self.scope, self.repeats = outer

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
        largest = caps.INTEGER**2 * (caps.IDS if self.is_unbounded else 1)
        if node.type.kind == "int" and max(-node.type.low, node.type.high) > largest:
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
                return self._junction(tree)
            case ast.UnaryOp(op=ast.Not()):
                return Node("not", BOOL, (self.expect(tree.operand, "bool"),))
            case ast.UnaryOp(op=ast.USub()):
                return negated(self.expect(tree.operand, "int"))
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
                return self._choice(tree)
            case ast.Call(func=ast.Name() as function, keywords=[]):
                return self._call(tree, self.syntax.name(function))
            case ast.Tuple():
                self.fail(tree, "has a stray comma", "write numbers without commas, and join conditions with 'and'")
            case ast.Attribute():
                self.fail(tree, "is not supported", "there are no dots: write a cell as owner[o], and len(items)")
            case ast.ListComp() | ast.GeneratorExp():
                self.fail(tree, "is a loop outside any, all and sum", "to count, write sum(1 for i in items if ...)")
            case ast.Subscript(value=ast.Subscript()):
                self.fail(tree, "is not supported", "write two indexes as x[a, b]")
        self.fail(tree, "is not supported", _SUPPORTED)

    def _junction(self, tree: ast.BoolOp) -> Node:
        op: Form = "and" if isinstance(tree.op, ast.And) else "or"
        tests = []
        with self._nested():
            for each in tree.values:
                tests.append(self.expect(each, "bool"))
                self._learn(present_if(tests[-1], op == "and"))
        return Node(op, BOOL, tuple(tests))

    def _choice(self, tree: ast.IfExp) -> Node:
        test, branches = self.expect(tree.test, "bool"), []
        for branch, is_true in ((tree.body, True), (tree.orelse, False)):
            with self._nested():
                self._learn(present_if(test, is_true))
                branches.append(self.narrowed(self.check(branch)))
            if branches[-1].type.kind == "set":
                self.fail(branch, "is a set, which if-else cannot choose", SET_HINT)
        then, otherwise = (each.type for each in branches)
        self.require_same_ids(tree.orelse, otherwise, then)
        if "none" not in (then.kind, otherwise.kind) and then.element.kind != otherwise.element.kind:
            self._wrong_kind(tree.orelse, otherwise, then.element.kind)
        return Node("if", union(then, otherwise, self.scope.work), (test, *branches))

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
        is_declared = name in self.scope.state or name in self.scope.unusable
        return literal(None) if name in NONE_SPELLINGS and not is_declared else self._cell(name, [])

    def _cell(self, name: str, indexes: list[ast.expr]) -> Node:
        if name not in self.scope.state:
            raise unknown_name(name, self.scope)
        variable = self.scope.state[name]
        if variable is None:
            raise AlreadyReportedError
        self._reads_state(name)
        if len(indexes) != len(variable.per):
            hint = f"write {name}[{', '.join('...' for _ in variable.per)}]" if variable.per else f"write {name} alone"
            raise ExpressionError(f"{name!r} takes {len(variable.per)} index(es), not {len(indexes)}", name, hint)
        nodes = []
        for tree, allowed in zip(indexes, variable.per, strict=True):
            node = self.expect(tree, allowed.kind)
            self.require_same_ids(tree, node.type, allowed)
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
            hint = "give the action an argument for the amount, and tie it to the state with a 'requires'"
            raise ExpressionError(f"{name!r} reads the state, and only arguments may be used here", name, hint)

    def _terms(self, tree: ast.expr) -> Node:
        terms = []
        while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):  # a long sum is not deep
            term = self.expect(tree.right, "int")
            terms.append(term if isinstance(tree.op, ast.Add) else negated(term))
            tree = tree.left
        return summed([self.expect(tree, "int"), *reversed(terms)])

    def _product(self, tree: ast.BinOp) -> Node:
        sides = [self.expect(tree.left, "int"), self.expect(tree.right, "int")]
        if min(side.type.size for side in sides) > caps.FACTORS:
            sides = [replace(side, type=exact_type(side, self.scope.work)) for side in sides]
        if (fewest := min(side.type.size for side in sides)) > caps.FACTORS:
            hint = f"one side of * may have at most {caps.FACTORS} values; narrow its type, or list the values"
            self.fail(tree, "multiplies two numbers that both have many values", hint)
        self._count(self.repeats * (fewest - 1))
        return multiplied(*sides)

    def _compare(self, left_tree: ast.expr, op: ast.cmpop, right_tree: ast.expr) -> Node:
        if isinstance(op, ast.In | ast.NotIn):
            test = self._membership(left_tree, right_tree)
            return test if isinstance(op, ast.In) else Node("not", BOOL, (test,))
        if type(op) not in _COMPARISONS:
            raise ExpressionError("'is' is not supported", "is", "compare with == or !=, as in x != none")
        symbol = _COMPARISONS[type(op)]
        if symbol not in ("==", "!="):
            return Node(symbol, BOOL, (self.expect(left_tree, "int"), self.expect(right_tree, "int")))
        left = self.check(left_tree)
        if left.type.kind == "set":
            self.comparable(left_tree, left.type)
        right = self.comparable(right_tree, left.type)
        self._require_possible(left, left_tree, right)
        self._require_possible(right, right_tree, left)
        named = left.type.element.kind == "name" and "literal" not in (left.op, right.op)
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
        if isinstance(list_tree, ast.Name) and (chosen := self.check(list_tree)).type.kind == "set":
            element = chosen.type.element
            self.require_member(self.comparable(left_tree, element), element, self.syntax.text_of(list_tree))
            if not self._overlap(left.type, element):
                self.warn(f"{self.syntax.text_of(left_tree)} is never in {self.syntax.text_of(list_tree)}")
            return Node("has", BOOL, (left, chosen))
        if left.type.kind == "set":
            self.comparable(left_tree, left.type)
        if not isinstance(list_tree, ast.List | ast.Tuple | ast.Set):
            self.fail(list_tree, "is not a literal list or a set", 'write x in ["a", "b"]')
        members = []
        for tree in list_tree.elts:
            member = self.comparable(tree, left.type)
            if member.op != "literal":
                self.fail(tree, "is not a literal value")
            self._require_possible(left, left_tree, member)
            members.append(member.value)
        return Node("in", BOOL, (left,), tuple(members))

    def _require_possible(self, node: Node, tree: ast.expr, other: Node) -> None:
        has_declared_type = node.op in ("name", "cell") or (node.op == "if" and node.type.element.kind == "name")
        if has_declared_type and (stray := _stray_literal(other, node.type)):
            self.require_member(stray, node.type, self.syntax.text_of(tree))

    def require_member(self, node: Node, allowed: Type, owner: str) -> None:
        if stray := _stray_literal(node, allowed):
            value = stray.value
            hint = suggest(value, map(str, allowed.element.values)) if isinstance(value, str) else ""
            if allowed.may_be_none and str(value).lower() in ("", *hints.NONE_WORDS):
                hint = "write none, without quotes"
            raise ExpressionError(f"{value!r} is outside {allowed}, the type of {owner}", str(value), hint)

    def _call(self, tree: ast.Call, name: str) -> Node:
        if name == "len":
            return self._length(tree)
        function = next((each for each in _FUNCTIONS if each == name), None)
        if function is None:
            hint = f"write a cell as {name}[...]" if name in self.scope.state else suggest(name, (*_FUNCTIONS, "len"))
            raise ExpressionError(f"unknown function {name!r}", name, hint)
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

    def _length(self, tree: ast.Call) -> Node:
        if len(tree.args) != 1 or (members := self.check(tree.args[0])).type.kind != "set":
            self.fail(tree, "needs one set", "declare the argument as {set: a_type}")
        over = members.type.element
        self._count(self.repeats * over.size)
        test = Node("has", BOOL, (Node("name", over, value=_COUNTED), members))
        one = Node("if", Type.between(0, 1), (test, literal(1), literal(0)))
        return Node("sum", Type.between(0, over.size), (one,), (_COUNTED, over))

    def enter(self, loop: ast.comprehension) -> tuple[str, Type, list[Node]]:
        """Check what follows as inside this loop. Gives its variable, the type that it runs over, and its filters."""
        if not isinstance(loop.target, ast.Name) or not isinstance(loop.iter, ast.Name) or loop.is_async:
            self.fail(loop.iter, "is not a named type", "loop as: for x in a_type")
        variable, source = self.syntax.name(loop.target), self.syntax.name(loop.iter)
        if variable == ACTOR and self.has_call:
            raise ExpressionError("a loop variable cannot be called 'actor' where there is a call", variable)
        filters = []
        if (members := self.scope.names.get(source)) and members.kind == "set":
            if variable == source:
                self.fail(loop.target, "is the name of the set itself", "give the loop variable another name")
            over = members.element
            filters.append(Node("has", BOOL, (Node("name", over, value=variable), self._name(source))))
        else:
            over = self._type_to_loop_over(source)
        present = inside_loop(self.scope.present, variable)
        self.scope = replace(self.scope, names={**self.scope.names, variable: over}, present=present)
        self.repeats *= over.size
        for each in loop.ifs:
            filters.append(self.expect(each, "bool"))
            self._learn(present_given(filters[-1:]))
        return variable, over, filters

    def _type_to_loop_over(self, name: str) -> Type:
        scope = self.scope
        if name not in scope.types:
            if name in scope.unusable:
                raise unknown_name(name, scope)
            if name in scope.names:
                _sound(scope.names[name])
                raise ExpressionError(f"{name!r} is not a set or a type", name, "declare it as {set: a_type}")
            sets = [key for key, each in scope.names.items() if each and each.kind == "set"]
            raise ExpressionError(f"unknown type {name!r}", name, suggest(name, [*scope.types, *sets]))
        over = _sound(scope.types[name])
        if over.element is not over:
            raise ExpressionError(f"a loop cannot run over {over}", name, "loop over the plain type")
        return over

    def _fold(self, function: Form, element: ast.expr, loops: list[ast.comprehension]) -> Node:
        with self._nested():
            variable, over, filters = self.enter(loops[0])
            body = self._fold(function, element, loops[1:]) if loops[1:] else self.narrowed(self.check(element))
        allowed = ("bool", "int") if function == "sum" else ("bool",)
        if body.type.kind == "optional" and body.type.element.kind in allowed:
            self._wrong_kind(element, body.type, body.type.element.kind)
        if body.type.kind not in allowed:
            self.fail(element, f"is {body.type.words}, which {function} cannot take")
        if function == "sum" and body.type.kind == "bool":
            body = Node("if", Type.between(0, 1), (body, literal(1), literal(0)))
        if filters:
            neutral = literal(0 if function == "sum" else function == "all")
            body = Node("if", body.type.union(neutral.type), (Node("and", BOOL, tuple(filters)), body, neutral))
        result = sum_type(body.type, over) if function == "sum" else BOOL
        self.is_unbounded |= function == "sum" and over.kind == "open"
        return Node(function, result, (body,), (variable, over))


def _stray_literal(node: Node, allowed: Type) -> Node | None:
    if node.op == "if" and node.type.element.kind == "name":
        return _stray_literal(node.operands[1], allowed) or _stray_literal(node.operands[2], allowed)
    return node if node.op == "literal" and node.value not in allowed else None


def _sound(declared: Type | None) -> Type:
    if declared is None:
        raise AlreadyReportedError
    return declared
