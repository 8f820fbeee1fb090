"""An allow entry taken apart: what each of its tools can have taken out, and the entries that remain."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from policyfuzz.language.enforcement import Data
from policyfuzz.language.expressions.parser import Syntax, name_source
from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Action, Model, Permission
from policyfuzz.language.templates import matches
from policyfuzz.language.values import Type, value_source
from policyfuzz.repair.edits import EntryEdit, Exclude, LowerBound

LISTED_RESOURCES = 256


class Test(NamedTuple):
    """One of the tests that `and` joins in a `when`. If it reads `term <= constant`, `bounded` is that term."""

    text: str
    node: Node
    bounded: str = ""


def resources_of(actions: Sequence[Action], pattern: str = "*") -> list[str] | None:
    """The resources that match, or None where they are too many to list or cannot be written exactly."""
    templated = [action for action in actions if action.resource.fields]
    if any(action.template_fields[name].open_name for action in templated for name in action.resource.fields):
        return None
    if sum(action.resource.count(action.template_fields) for action in templated) > LISTED_RESOURCES:
        return None
    texts = (text for action in actions for _, text in action.resource.expansions(action.template_fields))
    found = list(dict.fromkeys(text for text in texts if matches(pattern, text)))
    return None if any(text.endswith("*") for text in found) else found


class Anatomy:
    def __init__(self, model: Model, entry: Permission) -> None:
        self.entry = entry
        self.roles = [role for role in model.roles if any(matches(pattern, role) for pattern in entry.roles)]
        self.actions: dict[str, list[Action]] = {}
        for action in map(model.actions.__getitem__, entry.actions):
            self.actions.setdefault(action.tool, []).append(action)

    @cached_property
    def resources(self) -> dict[str, list[str]]:
        """For each tool whose resources can be listed."""
        listed = {tool: resources_of(actions, self.entry.resource) for tool, actions in self.actions.items()}
        return {tool: found for tool, found in listed.items() if found is not None}

    def argument_types(self, name: str, words: str) -> dict[str, Type]:
        """The argument's type in each tool whose actions all have it."""
        types = {}
        for tool, actions in self.actions.items():
            if all(name in action.args and action.args[name].words == words for action in actions):
                types[tool] = actions[0].args[name]
                for action in actions[1:]:
                    types[tool] = types[tool].union(action.args[name])
        return types

    @cached_property
    def tests(self) -> list[Test]:
        when = self.entry.when
        if when.text == "true":
            return []
        syntax = Syntax(when.text)
        assert isinstance(syntax.statement, ast.Expr)
        tree = syntax.statement.value
        joined = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)
        pairs = zip(tree.values, when.root.operands, strict=True) if joined else [(tree, when.root)]  # type: ignore[attr-defined]
        return [_test(syntax, part, node) for part, node in pairs]

    def narrowed(self, written: Data, edits: Sequence[EntryEdit]) -> Iterator[Data]:
        """The entries that remain. Tools that end up with different resources or conditions get an entry each."""
        excluded = [edit for edit in edits if isinstance(edit, Exclude)]
        out = {part: [each.value for each in excluded if each.part == part] for part in ("role", "tool", "resource")}
        roles = [role for role in self.roles if role not in out["role"]]
        groups: dict[tuple[str, str], list[str]] = {}
        for tool in self.actions:
            listed = self.resources.get(tool, []) if out["resource"] else []
            kept = [resource for resource in listed if resource not in out["resource"]]
            for resource in [self.entry.resource] if kept == listed else kept:
                if tool not in out["tool"] and roles:
                    groups.setdefault((resource, self._condition(tool, edits)), []).append(tool)
        for (resource, when), tools in groups.items():
            changes = {"role": one_or_many(roles)} if out["role"] else {}
            changes |= {"tool": one_or_many(tools)} if len(tools) < len(self.actions) or out["resource"] else {}
            changes |= {"resource": resource} if resource != self.entry.resource else {}
            yield written | changes | ({"when": when} if when else {})

    def _condition(self, tool: str, edits: Sequence[EntryEdit]) -> str:
        """The new `when` for this tool, or nothing if it stays as written."""
        here = [edit for edit in edits if tool in edit.touches]
        bounds = {edit.term: f"{edit.term} <= {edit.bound}" for edit in here if isinstance(edit, LowerBound)}
        values = [
            f"{name_source(edit.argument)} != {value_source(edit.value)}"
            for edit in here
            if isinstance(edit, Exclude) and edit.argument
        ]
        if not bounds and not values:
            return ""
        tests = [bounds.pop(test.bounded, test.text) for test in self.tests]
        return " and ".join(itertools.chain(tests, bounds.values(), values))


def _test(syntax: Syntax, tree: ast.expr, node: Node) -> Test:
    def operand(part: ast.expr) -> str:
        text = syntax.text_of(part)
        return f"({text})" if isinstance(part, ast.BoolOp | ast.IfExp) else text

    if isinstance(tree, ast.Compare) and node.op in ("<=", "<") and node.operands[1].op == "literal":
        return Test(operand(tree), node, operand(tree.left))
    return Test(operand(tree), node)
