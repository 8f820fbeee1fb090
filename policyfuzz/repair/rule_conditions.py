"""From a rule to the edits that deny, or ask before, the calls that would break it.

A condition has one of three *fits*. An *exact* one is true of just the calls that break the rule. A rule about history
has none, because a permission sees only the present state. It gets a *guessed* condition, from what earlier calls leave
in the state, and a *wide* one, which is true of every call that could be the breaking one. So does a rule about
states that a call can break by failing, or in a conversation other than its own.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import assert_never

from policyfuzz.checking.preconditions import constructors as b
from policyfuzz.checking.preconditions.printer import source
from policyfuzz.checking.preconditions.simplifier import simplified
from policyfuzz.checking.preconditions.weakest import WeakestPrecondition, guarded
from policyfuzz.checking.run import Clock
from policyfuzz.language import spec as rules
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.expressions.tree import ACTOR, Effect, Node, literal
from policyfuzz.language.spec import Action, Model, Pattern, Rule, Spec
from policyfuzz.repair.edits import AskWhen, Clause, DenyWhen, Fit

ConditionByAction = Mapping[str, Node]


class RuleConditions:
    """Reads conditions off the rules of a project.

    `only` holds, for each rule that a baseline accepts in part, the routes that are left to close. The edits for such a
    rule are about just those routes.
    """

    def __init__(self, spec: Spec, clock: Clock, only: Mapping[str, Sequence[RouteKey]] | None = None) -> None:
        self.spec, self.model, self.clock, self.only = spec, spec.model, clock, only or {}

    def edits(self, rule: Rule) -> Iterator[DenyWhen | AskWhen]:
        """The rule's edits: the closest fit first, and for each fit the denial before the prompt."""
        with contextlib.suppress(b.TooLongError, RecursionError):
            yield from self._edits(rule)

    def _edits(self, rule: Rule) -> Iterator[DenyWhen | AskWhen]:
        needs_a_person = rules.only_needs_asking(rule)
        for fit, conditions in self._conditions_by_fit(rule):
            clauses, is_by_tool = self._clauses(self._for_unaccepted_routes(rule, conditions))
            if not clauses:
                continue
            if fit == "exact" and not is_by_tool:
                fit = "guessed"
            touches = tuple(dict.fromkeys(tool for clause in clauses for tool in clause.tools))
            if not (needs_a_person and self.spec.attentive):  # there the prompt is the very thing that is wanted
                yield DenyWhen(rule=rule.id, clauses=clauses, fit=fit, touches=touches)
            if self.spec.attentive:
                yield AskWhen(rule=rule.id, clauses=clauses, fit=fit, touches=touches)

    def _conditions_by_fit(self, rule: Rule) -> Iterator[tuple[Fit, ConditionByAction]]:
        match rule:
            case rules.ForbiddenAction() | rules.ApprovalRequired(approved_by=None):
                yield "exact", _of_pattern(rule.pattern)
            case rules.ForbiddenState():
                yield from self._entering(rule.when.root)
            case rules.SensitiveDataFlow():
                writers = (action for action in self._granted if not set(rule.to).isdisjoint(action.targets))
                yield (
                    "exact",
                    {
                        each.id: self._precondition(each).leak(self._with_forbidden_stores(rule, each))
                        for each in writers
                    },
                )
            case rules.CumulativeLimit():  # the exact edit is a budget
                yield "wide", _of_pattern(rule.pattern)
            case rules.SequenceRestriction():
                *earlier, last = rule.sequence
                if earlier:
                    yield "guessed", self._given_history(last, earlier[-1], has=True)
                yield "wide", _of_pattern(last)
            case rules.ApprovalRequired():
                assert rule.approved_by
                yield (
                    "guessed",
                    self._given_history(rule.pattern, rule.approved_by, has=False, by_another=rule.independent),
                )
                yield "wide", _of_pattern(rule.pattern)
            case rules.CapabilityCombination():
                users = [each for each in self._granted if not set(rule.capabilities).isdisjoint(each.capabilities)]
                yield "guessed", {action.id: self._completes(rule, action, users) for action in users}
                yield "wide", {action.id: b.TRUE for action in users}
            case _:
                assert_never(rule)

    def _for_unaccepted_routes(self, rule: Rule, conditions: ConditionByAction) -> ConditionByAction:
        if rule.id not in self.only or isinstance(rule, rules.SensitiveDataFlow):
            return conditions
        actions = {key.by for key in self.only[rule.id]}
        return {name: node for name, node in conditions.items() if name in actions}

    def _with_forbidden_stores(self, rule: rules.SensitiveDataFlow, action: Action) -> rules.SensitiveDataFlow:
        """The rule with the stores that this action must not reach. A permission cannot tell where data came from."""
        if rule.id not in self.only:
            return rule
        sinks = {key.sink for key in self.only[rule.id] if key.by == action.tool}
        return replace(rule, to=tuple(store for store in rule.to if store in sinks))

    @cached_property
    def _granted(self) -> list[Action]:
        entries = self.spec.permissions_by_action
        return [
            each for each in self.model.actions.values() if any(entry.effect != "deny" for entry in entries[each.id])
        ]

    @cached_property
    def _granted_ids(self) -> frozenset[str]:
        return frozenset(action.id for action in self._granted)

    @cached_property
    def _written(self) -> frozenset[str]:
        return frozenset(store for action in self.model.actions.values() for store in action.targets)

    def _precondition(self, action: Action) -> WeakestPrecondition:
        self.clock.checkpoint()
        return WeakestPrecondition(self.model, action, self._written)

    def _entering(self, forbidden: Node) -> Iterator[tuple[Fit, ConditionByAction]]:
        """The conditions under which a call enters the forbidden state.

        A permission sees neither another conversation's cells nor whether the call will fail. Where one of those may
        matter, no condition is known to be exact. Nor is one where a volatile cell does: it is good only at the moment
        of the call, so the call must not lead to a state that the cell's next value could make forbidden.
        """
        if is_volatile := self._is_volatile(forbidden):
            forbidden = b.weakened(forbidden, self._is_volatile)
        own = {action.id: self._makes_true(forbidden, action) for action in self._granted}
        wide = {action.id: self._may_make_true(forbidden, action, own[action.id]) for action in self._granted}
        yield "exact" if wide == own and not is_volatile else "guessed", own
        if wide != own:
            yield "wide", wide

    def _is_volatile(self, condition: Node) -> bool:
        return any(each.op == "cell" and self.model.state[each.value].volatile for each in condition.walk())

    def _makes_true(self, forbidden: Node, action: Action) -> Node:
        """For a call that succeeds, and in its own conversation.

        Until the rule is first broken, `forbidden` is false. Simplifying under that assumption leaves only what this
        call changes.
        """
        return simplified(self._if_changed(forbidden, action), b.not_(forbidden), self.model, action, self.clock)

    def _may_make_true(self, forbidden: Node, action: Action, own: Node) -> Node:
        """The condition `own`, with the calls that may do it by failing, or in another conversation."""
        outcomes = [action, *[replace(action, effects=(), forgets=False)] * action.can_fail]
        further = [self._if_changed(forbidden, failure) for failure in outcomes[1:]]
        if self.model.depends_on_conversation(forbidden):
            possible = b.weakened(forbidden, self.model.depends_on_conversation)
            sharing = (each for each in outcomes if _changes_what_others_see(self.model, each, forbidden))
            further += [self._precondition(each).after(possible) for each in sharing]
        if (either := b.any_of([own, *further])) == own:
            return own
        return simplified(either, b.not_(forbidden), self.model, action, self.clock)

    def _if_changed(self, condition: Node, action: Action) -> Node:
        """The weakest precondition, or false if the action changes nothing that the condition reads."""
        after = self._precondition(action).after(condition)
        return b.FALSE if after == b.substituted(condition, lambda _: None) else after

    def _given_history(
        self, pattern: Pattern, earlier: Pattern, *, has: bool, by_another: bool = False
    ) -> ConditionByAction:
        """Calls that match `pattern` when the state shows that an `earlier` call has happened, or that it has not."""
        conditions = {}
        for name in pattern.actions:
            trace = has_happened(self.model, earlier.actions, self.model.actions[name], by_another=by_another)
            if trace is None:
                return {}
            conditions[name] = b.all_of([pattern.when.root, trace if has else b.not_(trace)])
        return conditions

    def _completes(self, rule: rules.CapabilityCombination, action: Action, users: list[Action]) -> Node:
        """Whether a call completes the combination. A capability that leaves no trace in the state counts as used."""
        missing = (each for each in rule.capabilities if each not in action.capabilities)
        having = ([user.id for user in users if capability in user.capabilities] for capability in missing)
        return b.all_of(has_happened(self.model, names, action) or b.TRUE for names in having)

    def _clauses(self, conditions: ConditionByAction) -> tuple[tuple[Clause, ...], bool]:
        """The conditions as clauses, one for all tools that share a condition.

        The flag is false if the actions of one tool had to be told apart, which may make an exact condition inexact.
        """
        kept = {name: node for name, node in conditions.items() if node != b.FALSE and name in self._granted_ids}
        tools: dict[tuple[str | None, str], dict[str, None]] = {}
        is_by_tool = True
        for name, condition in kept.items():
            action, resource = self.model.actions[name], None
            if any(kept.get(sibling.id) != condition for sibling in self.model.tools[action.tool]):
                is_by_tool = False
                resource, condition = self._apart_from_siblings(action, condition)
            condition = guarded(condition, action)
            tools.setdefault((resource, source(condition, self.model.types)), {})[action.tool] = None
        return tuple(Clause(tuple(names), *key) for key, names in tools.items()), is_by_tool

    def _apart_from_siblings(self, action: Action, condition: Node) -> tuple[str | None, Node]:
        """A permission names a tool, so it can tell the tool's actions apart only by how they are called."""
        text = action.resource.parts[0]
        resource = text if text and not action.resource.fields and not text.endswith("*") else None
        siblings = [
            each
            for each in self.model.tools[action.tool]
            if each is not action and (resource is None or each.resource.could_match(resource, each.template_fields))
        ]
        tests = [condition]
        if any(not action.by.includes(each.by) for each in siblings):
            tests.append(b.member(b.name(ACTOR, self.model.types[ACTOR]), action.by.values))
        if any(not set(action.by.values).isdisjoint(each.by.values) for each in siblings):
            tests += [each.root for each in action.requires]
        return resource, b.all_of(tests)


def _changes_what_others_see(model: Model, action: Action, condition: Node) -> bool:
    """Whether the action writes to a shared variable or store that the condition reads."""
    variables = {each.target.value for each in action.effects if model.state[each.target.value].scope == "shared"}
    stores = {name for name in action.targets if not model.holds_per_conversation(name)}
    return any(
        each.value in variables if each.op == "cell" else not stores.isdisjoint(each.operands[1].type.values)
        for each in condition.walk()
        if each.is_lookup
    )


def _of_pattern(pattern: Pattern) -> ConditionByAction:
    return dict.fromkeys(pattern.actions, b.all_of([pattern.when.root]))


def has_happened(model: Model, earlier: Iterable[str], later: Action, *, by_another: bool = False) -> Node | None:
    """Guess from the state whether an `earlier` action was called, as `approved[id]` shows `approved[id] = true`.

    The result is a condition on a call of `later`. It is None if one of the earlier actions leaves no trace that such a
    call can see.
    """
    traces = [list(_traces(model, model.actions[name], later, by_another)) for name in earlier]
    return b.any_of(map(b.all_of, traces)) if all(traces) else None


def _traces(model: Model, earlier: Action, later: Action, by_another: bool) -> Iterator[Node]:
    for effect in earlier.effects:
        if (cell := _as_seen_by(later, effect.target)) and (trace := _trace(model, effect, cell, later, by_another)):
            yield trace
    # Only a label that every call of the action brings in, and that nobody starts with, shows that it was made.
    stores = [each.parts[0] for each in earlier.reads if not each.fields]
    labels = {label for store in stores for label in model.stores[store].labels} - earlier.redacts
    for label in sorted(labels.difference(*(actor.context for actor in model.actors.values()))):
        yield b.holds(literal(label), b.name(ACTOR, later.by))


def _trace(model: Model, effect: Effect, cell: Node, later: Action, by_another: bool) -> Node | None:
    value, start = effect.value, model.state[cell.value].default
    if value.op == "literal":
        return None if value.value == start else b.equal(cell, value)
    if (value.op, value.value) == ("name", ACTOR):
        return b.not_(b.equal(cell, b.name(ACTOR, later.by))) if by_another else None
    if value.op == "name" and (same_value := _as_seen_by(later, value)):
        return b.equal(cell, same_value)
    has_moved = b.not_(b.equal(cell, literal(start)))
    return has_moved if value.op == "+" or (value.op != "name" and value.type.kind == "bool") else None


def _as_seen_by(later: Action, node: Node) -> Node | None:
    """The expression over the later call's arguments of the same names, if it has them."""
    for part in (each for each in node.walk() if each.op == "name"):
        if part.value not in later.fields or not (part.value == ACTOR or part.type.includes(later.fields[part.value])):
            return None
    return b.substituted(node, lambda part: b.name(part.value, later.fields[part.value]) if part.op == "name" else None)
