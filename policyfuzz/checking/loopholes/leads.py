"""The leads of a project, and those that its text alone rules out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from policyfuzz.language.expressions.tree import ACTOR, ALWAYS, Effect, Node
from policyfuzz.language.spec import (
    NEW_CONVERSATION,
    Action,
    Budget,
    CumulativeLimit,
    Permission,
    Rule,
    Spec,
    actions_that_can_break,
    expressions_of,
    forbidden_condition,
    keys_of,
    only_needs_asking,
)

LoopholeKind = Literal["unlock", "split", "reset", "detour"]
DEFAULT = "default"
"""Stands for the entry, where a call is stopped because none covers it."""


@dataclass(frozen=True)
class Lead:
    """One thing to search for: a `kind` of loophole, for the calls of an `action` that an `entry` stops.

    It holds only names, so it means the same in each stand-in for the project. An entry with `breaks` has a lead for
    each `rule` that it enforces, so that an easy way round one rule does not hide a way round another.
    """

    kind: LoopholeKind
    entry: str
    action: str
    is_budget: bool = False
    rule: str = ""
    amount: str = ""  # the argument that a split divides
    is_default: bool = False
    unlocked_by: tuple[str, ...] = field(default=(), compare=False)

    def stopper(self, spec: Spec) -> Permission | Budget | None:
        """The entry or the budget. None for the default."""
        if self.is_default:
            return None
        covering = spec.budgets_by_action[self.action] if self.is_budget else spec.permissions_by_action[self.action]
        return next(each for each in covering if each.id == self.entry)

    @property
    def fewest_calls(self) -> int:
        """No witness of this kind is shorter."""
        return 1 if self.kind == "detour" else 2

    @property
    def stays_in_conversation(self) -> bool:
        return NEW_CONVERSATION in self.unlocked_by


class ArgumentRoles:
    """What the arguments of an action are for."""

    def __init__(self, spec: Spec, action: Action) -> None:
        self._spec, self._action = spec, action

    @cached_property
    def settings(self) -> set[str]:
        """Those that are assigned to a cell as they are. A ghost only keeps a note of them."""
        return {name for effect in real_effects(self._spec, self._action) for name in _passed_on(effect.value)}

    @cached_property
    def amounts(self) -> list[str]:
        """The numbers that can be added up: those that are no setting, no id, and never compared for equality.

        A test for 0 or for none only asks whether there is an amount at all.
        """
        spec, action = self._spec, self._action
        numbers = [name for name, declared in action.args.items() if declared.element.kind == "int"]
        if not numbers:
            return []
        entries, budgets = spec.permissions_by_action[action.id], spec.budgets_by_action.get(action.id, ())
        rules = [rule for entry in entries for rule in entry.breaks if action.id in _breakers(rule, spec)]
        roots = [*(each.root for each in action.requires), *(part for each in action.effects for part in each.parts)]
        roots += [node for entry in entries for node in _read_by(entry, action, spec)]
        keys = [*(key for each in budgets for key in each.per.values()), *action.lookups.values()]
        keys += [key for rule in rules for key in keys_of(rule).values()]
        for node in (node for root in roots for node in root.walk()):
            is_test_of_nothing = any(each.op == "literal" and each.value in (None, 0) for each in node.operands)
            if node.op in ("cell", "in", "has") or (node.op in ("==", "!=") and not is_test_of_nothing):
                keys += node.operands
        others = {name for key in keys for name in (key.names() if key.is_lookup else _passed_on(key))}
        templates = (action.resource, *action.reads, *action.writes, *(one for two in action.copies for one in two))
        others.update(self.settings, *(each.fields for each in templates))
        return [name for name in numbers if name not in others]

    @cached_property
    def subjects(self) -> list[str]:
        """Those that say what a call is about. Two calls that agree on them differ only in amounts and settings."""
        return [name for name in self._action.args if name not in self.settings and name not in self.amounts]


def _passed_on(node: Node) -> list[str]:
    """The names whose value may be that of the whole expression."""
    if node.op in ("if", "some"):
        return [name for each in node.operands[node.op == "if" :] for name in _passed_on(each)]
    return [node.value] if node.op == "name" else []


def _breakers(rule: Rule, spec: Spec) -> Iterable[str]:
    return actions_that_can_break(rule, spec.model)


def _read_by(entry: Permission, action: Action, spec: Spec, only: str = "") -> Iterator[Node]:
    """What decides whether the entry matches a call, or whether it does so for `only` one of its rules."""
    yield entry.when.root
    if entry.resource != "*" or entry.breaks:
        yield from action.lookups.values()
    for rule in entry.breaks:
        if only in ("", rule.id) and action.id in _breakers(rule, spec):
            yield from expressions_of(rule, action.id)
            if forbidden_condition(rule):
                yield from (part for effect in action.effects for part in effect.parts)


def conditions_of(lead: Lead, spec: Spec) -> list[Node]:
    """The expressions of which one must come out otherwise if the lead's entry is to stop a call no longer."""
    action, stopper = spec.model.actions[lead.action], lead.stopper(spec)
    if isinstance(stopper, Budget):
        return [stopper.limit.expression.root, *stopper.per.values(), (stopper.charge or action.cost).root]
    if stopper and stopper.effect != "allow" and not any(map(only_needs_asking, stopper.breaks)):
        return list(_read_by(stopper, action, spec, lead.rule))
    entries = (each for each in spec.permissions_by_action[action.id] if each is stopper or each.effect != "deny")
    return [node for entry in entries for node in _read_by(entry, action, spec)]


def variables_in(roots: Iterable[Node]) -> set[str]:
    return {node.value for root in roots for node in root.walk() if node.op == "cell"}


def real_effects(spec: Spec, action: Action) -> list[Effect]:
    """Those on variables that are not ghosts."""
    return [each for each in action.effects if not spec.model.state[each.target.value].ghost]


def is_counted(spec: Spec, action: Action, actor: str, amount: str) -> bool:
    """Whether a budget adds up this argument of the actor's calls."""
    budgets = (each for each in spec.budgets_by_action.get(action.id, ()) if action.id in each.actions)
    return any(actor in each.actors and _is_part_of(amount, (each.charge or action.cost).root) for each in budgets)


def _is_part_of(amount: str, charge: Node) -> bool:
    """A charge such as `1 if amount > 50 else 0` counts large calls, and not their amounts."""
    if charge.op == "name":
        return bool(charge.value == amount)
    return any(_is_part_of(amount, each) for each in charge.operands[charge.op == "if" :])


def spends_alone(spec: Spec, budget: Budget, actor: str) -> bool:
    """Whether all that is in a total which this actor is charged to must be its own spending."""

    def may_call(other: str, action: Action) -> bool:
        grants = (each for each in spec.permissions_by_action[action.id] if each.effect != "deny")
        return other in action.by and (spec.permissions is None or any(other in each.actors for each in grants))

    actions = [spec.model.actions[name] for name in budget.actions]
    return ACTOR in budget.per or not any(
        may_call(other, each) for other in budget.actors - {actor} for each in actions
    )


def counting_rules(spec: Spec, action: Action, actor: str, amount: str) -> list[CumulativeLimit]:
    """The enforced rules that add up this argument, for those of the actor's calls that match their patterns."""
    rules = (rule for entry in spec.permissions_by_action[action.id] if actor in entry.actors for rule in entry.breaks)
    limits = (rule for rule in rules if isinstance(rule, CumulativeLimit))
    return [rule for rule in limits if rule.field == amount and action.id in rule.pattern.covers]


def is_uncovered(spec: Spec, action: Action, actor: str) -> bool:
    """Whether no allow entry is about this actor's calls of the action."""
    return not any(each.effect == "allow" and actor in each.actors for each in spec.permissions_by_action[action.id])


class Leads:
    """Lists the leads of a project, and tells which of them need a search."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._arguments = {name: ArgumentRoles(spec, action) for name, action in spec.model.actions.items()}
        self._assigners: dict[str, set[str]] = {}
        for action in filter(self._may_be_unprompted, spec.model.actions.values()):
            for effect in action.effects:
                self._assigners.setdefault(effect.target.value, set()).add(action.id)

    def _may_be_unprompted(self, action: Action) -> bool:
        entries = self._spec.permissions_by_action[action.id]
        return self._spec.permissions is None or any(each.effect == "allow" for each in entries)

    def __iter__(self) -> Iterator[Lead]:
        for action in self._spec.model.actions.values():
            yield from self._of_entries(action)
            for budget in self._spec.budgets_by_action.get(action.id, ()):
                if action.id in budget.actions:
                    for kind in ("unlock", "reset", "detour"):
                        yield Lead(kind, budget.id, action.id, is_budget=True, unlocked_by=budget.unlocked_by)
                    for amount in self._arguments[action.id].amounts:
                        meant = budget.unlocked_by
                        yield Lead("split", budget.id, action.id, is_budget=True, amount=amount, unlocked_by=meant)

    def _of_entries(self, action: Action) -> Iterator[Lead]:
        spec, amounts = self._spec, self._arguments[action.id].amounts
        needs_a_grant = spec.permissions is not None and not (spec.default and spec.default.effect == "allow")
        if needs_a_grant and any(is_uncovered(spec, action, str(actor)) for actor in action.by.values):
            # No call of such an actor ever goes through unprompted, so there is nothing to unlock or to split.
            yield Lead("detour", DEFAULT, action.id, is_default=True)
        for entry in spec.permissions_by_action[action.id]:
            is_narrow = entry.when.root != ALWAYS.root or (entry.resource != "*" and bool(action.resource.fields))
            if entry is spec.default or (entry.effect == "allow" and not (needs_a_grant and is_narrow)):
                continue
            rules = [rule.id for rule in entry.breaks if action.id in _breakers(rule, spec)]
            kinds: list[tuple[LoopholeKind, str]] = [("unlock", ""), ("detour", "")]
            kinds[1:1] = [("split", amount) for amount in amounts]
            for kind, amount in kinds:
                for rule in rules if entry.breaks else [""]:
                    yield Lead(kind, entry.id, action.id, rule=rule, amount=amount, unlocked_by=entry.unlocked_by)

    def needs_search(self, lead: Lead) -> bool:
        """False only if there is no such loophole."""
        spec, action = self._spec, self._spec.model.actions[lead.action]
        if lead.kind != "detour" and not self._may_be_unprompted(action):
            return False
        match lead.kind:
            case "unlock":
                return bool(self._may_assign(variables_in(conditions_of(lead, spec)), lead))
            case "split":
                is_read = any(lead.amount in root.names() for root in conditions_of(lead, spec))
                actors = (actor for actor in action.by.values if not is_counted(spec, action, str(actor), lead.amount))
                return is_read and action.id not in lead.unlocked_by and any(True for _ in actors)
            case "reset":
                budget = lead.stopper(spec)
                assert isinstance(budget, Budget)
                resets = set(budget.reset_by.actions if budget.reset_by else ()).difference(lead.unlocked_by)
                return bool(resets) or (spec.model.is_per_conversation(budget) and not lead.stays_in_conversation)
            case "detour":
                effects = real_effects(spec, action)
                assigners = self._may_assign({each.target.value for each in effects}, lead)
                return bool(assigners) and not (assigners == {action.id} and self._has_own_cells(action, effects))

    def _may_assign(self, variables: set[str], lead: Lead) -> set[str]:
        """The actions by which a way round may assign one of these."""
        return {name for each in variables for name in self._assigners.get(each, ())}.difference(lead.unlocked_by)

    def _has_own_cells(self, action: Action, effects: list[Effect]) -> bool:
        """Whether two calls of the action that assign one cell must be about the same thing."""
        for name in self._arguments[action.id].subjects:
            places: dict[str, set[int]] = {}
            for effect in effects:
                indexes = enumerate(effect.target.operands)
                own = {n for n, index in indexes if (index.op, index.value) == ("name", name)}
                places[effect.target.value] = own & places.get(effect.target.value, own)
            if not all(places.values()):
                return False
        return True
