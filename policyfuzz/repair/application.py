"""Write a set of edits into the permissions.

A denial becomes a new entry and a cap changes a budget. A narrowing rewrites an allow entry, which `EntryParts` first
takes apart. Prompts are written last, from the allow entries that are left, so that they bring back no call that
another edit took away.
"""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, assert_never

from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.expressions.parser import Syntax, name_source
from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Action, Model, Permission, Rule, Spec, actions_that_can_break
from policyfuzz.language.templates import matches
from policyfuzz.language.values import Type, value_source
from policyfuzz.repair.edits import (
    AnyEdit,
    Ask,
    AskAtBreaches,
    AskWhen,
    BreaksEdit,
    Cap,
    Clause,
    DenyBreaches,
    DenyWhen,
    EntryEdit,
    Exclude,
    LabelGate,
    LowerBound,
    Remove,
)

LISTED_RESOURCES = 256  # a tool with more is not edited resource by resource


class _NewEntry(NamedTuple):
    """An entry to write: the id that it would like, its calls, and any further keys."""

    id: str
    clause: Clause
    keys: Data


def apply_edits(spec: Spec, edits: Sequence[AnyEdit]) -> Spec:
    """The project after the edits. `spec` must have a list of permissions.

    Raises `ProjectError` if an entry would be left with a condition that is not valid for its tools.
    """
    data = enforcement_data(spec)
    taken = {entry["id"] for entry in data["permissions"]}

    def named(entry: Data, wanted: str) -> Data:
        taken.add(name := unused_id(wanted, taken))
        return {"id": name} | entry | {"id": name}

    by_entry: dict[str, list[EntryEdit]] = {}
    caps: list[Cap] = []
    denials: list[_NewEntry] = []
    asks: list[_NewEntry] = []
    enforcing: list[BreaksEdit] = []
    for edit in edits:
        match edit:
            case Remove() | Exclude() | LowerBound():
                by_entry.setdefault(edit.permission, []).append(edit)
            case LabelGate():
                when = f"holds({value_source(edit.label)})"
                denials.append(_NewEntry(f"gate-{edit.label}", Clause(edit.tools, edit.resource, when), {}))
            case Cap():
                caps.append(edit)
            case Ask():
                asks.append(_NewEntry(f"ask-{edit.tool}", Clause((edit.tool,), edit.resource, "true"), {}))
            case DenyWhen() | AskWhen():
                wanted, message = f"{edit.kind}-for-{edit.rule}", message_of(spec.rules[edit.rule])
                (asks if edit.kind == "ask" else denials).extend(
                    _NewEntry(wanted, each, message) for each in edit.clauses
                )
            case DenyBreaches() | AskAtBreaches():
                enforcing.append(edit)
            case _:
                assert_never(edit)
    denials += _enforcing(spec, [edit for edit in enforcing if edit.kind != "ask"], "enforce-rules")
    asks += _enforcing(spec, [edit for edit in enforcing if edit.kind == "ask"], "ask-for-rules")
    permissions = []
    for entry, written in zip(spec.permissions or (), data["permissions"], strict=True):
        own = by_entry.get(entry.id)
        if not own:
            permissions.append(written)
        elif any(isinstance(edit, Remove) for edit in own):
            permissions += [written | {"effect": "deny"}] if entry.effect == "ask" else []
        else:
            parts = list(EntryParts(spec.model, entry).narrowed(written, own))
            permissions += parts[:1] + [named(part, entry.id) for part in parts[1:]]
    permissions += [named(denial(clause) | keys, wanted) for wanted, clause, keys in denials]
    data |= {"permissions": permissions, "budgets": capped(data["budgets"], caps)}
    edited = enforce(spec, data)
    prompts = [named(twin | keys, wanted) for wanted, clause, keys in asks for twin in _asks(edited, clause)]
    return enforce(spec, data | {"permissions": permissions + prompts}) if prompts else edited


def message_of(rule: Rule) -> Data:
    """The key by which an entry or a budget tells a refused agent what the rule says."""
    return {"message": rule.message} if rule.message else {}


def tools_that_can_break(rule: Rule, model: Model) -> tuple[str, ...]:
    return tuple(dict.fromkeys(model.actions[name].tool for name in actions_that_can_break(rule, model)))


def _enforcing(spec: Spec, edits: Sequence[BreaksEdit], wanted: str) -> Iterator[_NewEntry]:
    """Entries with `breaks`. Rules share one, unless it would then enforce one of them at a tool that its edit spares.

    They need no message, since the agent is told that of the rule that it would break.
    """
    spared = {edit: set(tools_that_can_break(spec.rules[edit.rule], spec.model)) - set(edit.tools) for edit in edits}
    groups: list[list[BreaksEdit]] = []
    for edit in edits:
        for group in groups:
            if all(spared[edit].isdisjoint(each.tools) and spared[each].isdisjoint(edit.tools) for each in group):
                group.append(edit)
                break
        else:
            groups.append([edit])
    for group in groups:
        tools = tuple(dict.fromkeys(tool for edit in group for tool in edit.tools))
        # A denial that names no tool keeps up with its rules when tools are added.
        if group[0].kind != "ask" and not any(spared[edit] for edit in group):
            tools = ("*",)
        rules = list(dict.fromkeys(edit.rule for edit in group))
        yield _NewEntry(wanted, Clause(tools, None, "true"), {"breaks": one_or_many(rules)})


def capped(budgets: list[Data], caps: Iterable[Cap]) -> list[Data]:
    """The budgets, as they are written in a file, after these changes."""
    by_id = {budget["id"]: budget for budget in budgets}
    for cap in caps:
        by_id[cap.budget] = by_id.get(cap.budget, {"id": cap.budget}) | cap.keys
    return list(by_id.values())


def denial(clause: Clause) -> Data:
    """The entry that denies the clause's calls to every role."""
    return _entry(("*",), clause.tools, clause.resource or "*", clause.when, "deny")


def _entry(roles: Sequence[str], tools: Sequence[str], resource: str, when: str, effect: str) -> Data:
    entry = {"role": one_or_many(roles), "tool": one_or_many(tools)} | (
        {} if resource == "*" else {"resource": resource}
    )
    return entry | ({} if when == "true" else {"when": when}) | {"effect": effect}


def _asks(spec: Spec, clause: Clause) -> Iterator[Data]:
    """The entries that put the clause's calls to a person.

    An ask entry grants what it matches. So each is a copy of an allow entry, cut down to the clause's calls, and grants
    nothing new.
    """
    covered: dict[str, list[Action]] = {}
    for action in (action for tool in clause.tools for action in spec.model.tools[tool]):
        for entry in spec.permissions_by_action[action.id]:
            covered.setdefault(entry.id, []).append(action)
    for entry in (each for each in spec.permissions or () if each.effect == "allow" and each.id in covered):
        resource = entry.resource if clause.resource is None else clause.resource
        actions = [each for each in covered[entry.id] if each.resource.could_match(resource, each.template_fields)]
        if actions and (clause.resource is None or matches(entry.resource, resource)):
            tools = list(dict.fromkeys(action.tool for action in actions))
            server = {"server": one_or_many(entry.servers)} if entry.servers else {}
            yield server | _entry(entry.roles, tools, resource, _both(entry.when.text, clause.when), "ask")


def _both(first: str, second: str) -> str:
    """Two conditions joined by `and`, with brackets where they may be needed."""
    tests = [text for text in (first, second) if text != "true"]
    if len(tests) < 2:
        return tests[0] if tests else "true"
    return " and ".join(f"({text})" if re.search(r"\b(or|if)\b", text) else text for text in tests)


class Conjunct(NamedTuple):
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


class EntryParts:
    """An allow entry taken apart into what a narrowing can remove: roles, tools, resources and tests."""

    def __init__(self, model: Model, entry: Permission) -> None:
        self.entry = entry
        self.roles = [role for role in model.roles if any(matches(pattern, role) for pattern in entry.roles)]
        self.actions: dict[str, list[Action]] = {}
        for action in map(model.actions.__getitem__, entry.actions):
            self.actions.setdefault(action.tool, []).append(action)

    @cached_property
    def resources(self) -> dict[str, list[str]]:
        """The resources that the entry allows, for each tool whose resources can be listed."""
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
    def conjuncts(self) -> list[Conjunct]:
        """The tests that `and` joins at the top of the entry's `when`."""
        when = self.entry.when
        if when.text == "true":
            return []
        syntax = Syntax(when.text)
        assert isinstance(syntax.statement, ast.Expr)
        tree = syntax.statement.value
        joined = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)
        pairs = zip(tree.values, when.root.operands, strict=True) if joined else [(tree, when.root)]  # type: ignore[attr-defined]
        return [_conjunct(syntax, part, node) for part, node in pairs]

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
        tests = [bounds.pop(test.bounded, test.text) for test in self.conjuncts]
        return " and ".join(itertools.chain(tests, bounds.values(), values))


def _conjunct(syntax: Syntax, tree: ast.expr, node: Node) -> Conjunct:
    def operand(part: ast.expr) -> str:
        text = syntax.text_of(part)
        return f"({text})" if isinstance(part, ast.BoolOp | ast.IfExp) else text

    if isinstance(tree, ast.Compare) and node.op in ("<=", "<") and node.operands[1].op == "literal":
        return Conjunct(operand(tree), node, operand(tree.left))
    return Conjunct(operand(tree), node)
