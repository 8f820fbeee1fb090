"""The leads of a project, and those that its text alone rules out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from policyfuzz.checking.preconditions import constructors as b
from policyfuzz.language.expressions.tree import ACTOR, ALWAYS, Effect, Form, Node, literal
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
    with_others: bool = False  # whether a reset counts all that is in a shared total, whoever spent it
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
        """Those that say what a call is about. Two calls that agree on them differ only in amounts and settings.

        A setting that a call may leave as it is counts as a subject: two calls can then each make a part of the change.
        """
        effects = (each for each in real_effects(self._spec, self._action) if not _may_keep(each))
        overwritten = {name for effect in effects for name in _passed_on(effect.value)}
        return [name for name in self._action.args if name not in overwritten and name not in self.amounts]


def _may_keep(effect: Effect) -> bool:
    """Whether it may leave its cell as it is, whatever that holds."""
    return effect.when != ALWAYS.root or effect.target.untyped() in [each.untyped() for each in effect.value.walk()]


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


def is_by(actors: Iterable[str], action: Action) -> Node:
    named = set(actors)
    return b.member(b.name(ACTOR, action.by), [each for each in action.by.values if each in named])


def covers(entry: Permission, action: Action) -> Node:
    """Whether the entry matches a call of the action, if its `breaks` does."""
    fields = {name: b.name(name, declared) for name, declared in action.fields.items()} | dict(action.lookups)
    ways = action.resource.ways_to_match(entry.resource, action.template_fields)
    resource = b.any_of(b.all_of(b.member(fields[name], each.values) for name, each in way.items()) for way in ways)
    return b.all_of([is_by(entry.actors, action), resource, entry.when.root])


def counting_condition(spec: Spec, action: Action, amount: str) -> Node:
    """When a budget or an enforced rule adds up this argument of a call."""
    ways = []
    for budget in (each for each in spec.budgets_by_action.get(action.id, ()) if action.id in each.actions):
        charge = (budget.charge or action.cost).root
        if (follows := _follows(charge, amount)) != b.FALSE:
            # A least charge, as in `max(amount, 10)`, counts a small amount in full.
            declared = action.args[amount]
            is_in_full = b.FALSE if declared.may_be_none else b.compare(">=", charge, b.name(amount, declared))
            ways.append(b.all_of([is_by(budget.actors, action), b.any_of([follows, is_in_full])]))
    for entry in spec.permissions_by_action[action.id]:
        limits = (rule for rule in entry.breaks if isinstance(rule, CumulativeLimit) and rule.field == amount)
        patterns = [rule.pattern.when.root for rule in limits if action.id in rule.pattern.covers]
        ways += [b.all_of([covers(entry, action), each]) for each in patterns]
    return b.any_of(ways)


def _follows(charge: Node, amount: str) -> Node:
    """When the charge comes from the amount. `amount if amount > 50 else 0` does so only for large calls."""
    parts = charge.operands
    if amount not in charge.names():
        return b.FALSE
    if charge.op == "name":
        return b.TRUE
    if charge.op == "if":
        return b.if_(parts[0], _follows(parts[1], amount), _follows(parts[2], amount))
    if charge.op == "sum":
        variable, over = charge.value
        return b.fold("any", variable, over, _follows(parts[0], amount))

    def has_a_say(part: Node, other: Node) -> Node:
        if charge.op == "*":
            return b.not_(b.equal(other, literal(0)))
        if charge.op not in ("min", "max"):
            return b.TRUE
        # In a tie, such as that of `max(0, amount - 50)` at 50, the amount has a say only if both come from it.
        beats: Form = "<" if charge.op == "min" else ">"
        return b.any_of([b.compare(beats, part, other), _follows(other, amount)])

    return b.any_of(
        b.all_of([_follows(part, amount), *(has_a_say(part, other) for other in parts if other is not part)])
        for part in parts
    )


def is_shared(spec: Spec, budget: Budget) -> bool:
    """Whether one of its totals may hold the spending of several actors."""

    def may_call(actor: str, action: Action) -> bool:
        grants = (each for each in spec.permissions_by_action[action.id] if each.effect != "deny")
        return actor in action.by and (spec.permissions is None or any(actor in each.actors for each in grants))

    actions = [spec.model.actions[name] for name in budget.actions]
    spenders = [actor for actor in budget.actors if any(may_call(actor, each) for each in actions)]
    return ACTOR not in budget.per and len(spenders) > 1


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
                    yield from self._of_budget(budget, action)

    def _of_budget(self, budget: Budget, action: Action) -> Iterator[Lead]:
        reset = Lead("reset", budget.id, action.id, is_budget=True, unlocked_by=budget.unlocked_by)
        yield from (replace(reset, kind="unlock"), reset, replace(reset, kind="detour"))
        # A shared total does not say whose spending it holds, and the actor's own may have needed an approval.
        if is_shared(self._spec, budget):
            yield replace(reset, with_others=True)
        for amount in self._arguments[action.id].amounts:
            yield replace(reset, kind="split", amount=amount)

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
            rules = {rule.id: rule.unlocked_by for rule in entry.breaks if action.id in _breakers(rule, spec)}
            kinds: list[tuple[LoopholeKind, str]] = [("unlock", ""), ("detour", "")]
            kinds[1:1] = [("split", amount) for amount in amounts]
            for kind, amount in kinds:
                for rule, own in rules.items() if entry.breaks else [("", ())]:
                    meant = (*entry.unlocked_by, *own)
                    yield Lead(kind, entry.id, action.id, rule=rule, amount=amount, unlocked_by=meant)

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
                is_counted = counting_condition(spec, action, lead.amount) == b.TRUE
                return is_read and action.id not in lead.unlocked_by and not is_counted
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
