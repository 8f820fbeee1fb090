"""What stands behind a route: its harmful action, and every action that can lead up to it.

This is a backward slice (a cone of influence) over the text of the project. The harmful call reads some cells, labels
and totals. The actions that can change those in its favour read others, and so on. Taking any other call out of a run
leaves a run that still takes the route.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple

from policyfuzz.language import spec as rules
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.expressions.tree import ACTOR, ALWAYS, Node
from policyfuzz.language.spec import Action, Budget, Model, Permission, Rule, Spec, expressions_of, has_history
from policyfuzz.language.templates import Template

CONTEXT = ""  # as the holder of a label, the context of any actor
ARRIVALS = ("carry", "hold", "gain")
DENY, ASK, ALLOW = range(3)


class Need(NamedTuple):
    """One thing that a route depends on.

    A `cell` is a state variable, a `budget` is a total that calls can reset, and a `history` is what an enforced rule
    remembers. The next three are a label getting to `holder`: to `carry` out in a flow, from `origin` if there is one;
    for a caller to `hold`; or for the `gain` of anything else that a condition looks into. A `loss` is a label that a
    condition wants gone.
    """

    kind: Literal["cell", "budget", "history", "carry", "hold", "gain", "loss"]
    name: str
    holder: str = CONTEXT
    origin: str | None = None


@dataclass(frozen=True)
class Transfer:
    """One way in which an action moves labels. None, at either end, is the caller's context."""

    action: str
    source: Template | None
    target: Template | None
    sources: frozenset[str] = field(compare=False)
    targets: frozenset[str] = field(compare=False)
    is_write: bool = field(compare=False)  # so whatever it moves is in the caller's context afterwards


class RouteCone(NamedTuple):
    actions: frozenset[str]
    needs: frozenset[Need]


class Dependencies:
    """With `one_memory` there is one context that never forgets, so writing a label out and reading it back is idle."""

    def __init__(self, spec: Spec, *, one_memory: bool) -> None:
        self.spec, self.model, self.one_memory = spec, spec.model, one_memory
        # A draft has thousands of routes, and nearly all of them share these answers.
        self.transfers = cache(self._transfers)
        self.may_hold = cache(self._may_hold)
        self.leading_up = cache(self._leading_up)
        self.needs_of = cache(self._needs_of)

    def harmful(self, key: RouteKey) -> list[Action]:
        """The actions whose call can be the last one of the route."""
        if key.sink is not None:
            return [each for each in self.model.tools.get(key.by or "", ()) if key.sink in each.targets]
        return [self.model.actions[key.by]] if key.by is not None and key.by in self.model.actions else []

    def behind(self, key: RouteKey) -> RouteCone:
        """Apart from the harmful actions, unless they also lead up to it."""
        rule, harmful = self.spec.rules[key.rule], self.harmful(key)
        needs = set(self._needs_of_rule(rule))
        if key.by is None:
            return RouteCone(frozenset(), frozenset(needs))
        for action in harmful:
            needs |= self.needs_of(action.id)
            for need in carried(rule, key):
                moves = (each for each in self.transfers(action.id) if key.sink in each.targets)
                needs |= {need._replace(holder=holder) for each in moves for holder in each.sources}
        return self.leading_up(rule.id, frozenset(needs))

    def _leading_up(self, rule_id: str, wanted: frozenset[Need]) -> RouteCone:
        actions = set(remembered_by(self.spec.rules[rule_id], self.model))
        needs: set[Need] = set()
        waiting = set(wanted).union(*map(self.needs_of, actions))
        while waiting:
            needs.add(need := waiting.pop())
            for name, further in self.suppliers(need):
                actions.add(name)
                if self.callers(name):
                    waiting |= {*further, *self.needs_of(name)} - needs
        return RouteCone(frozenset(actions), frozenset(needs))

    def suppliers(self, need: Need) -> Iterator[tuple[str, Iterable[Need]]]:
        """Each action that can serve the need, with what it needs for that."""
        if need.kind == "cell":
            for action in self.writers.get(need.name, ()):
                parts = (part for each in action.effects if each.target.value == need.name for part in each.parts)
                yield action.id, self._read_by(parts)
        elif need.kind == "budget":
            if resets := next(each for each in self.spec.budgets if each.id == need.name).reset_by:
                yield from ((name, self._read_by([resets.when.root])) for name in resets.actions)
        elif need.kind == "history":
            yield from ((name, ()) for name in remembered_by(self.spec.enforced_rules[need.name], self.model))
        elif need.kind == "loss":
            yield from ((name, ()) for name, action in self.model.actions.items() if action.forgets)
        else:
            for each in self.transfers_for(need):
                yield each.action, [need._replace(holder=holder) for holder in each.sources]

    @cached_property
    def writers(self) -> dict[str, list[Action]]:
        found: dict[str, list[Action]] = {}
        for action in self.model.actions.values():
            for name in dict.fromkeys(effect.target.value for effect in action.effects):
                found.setdefault(name, []).append(action)
        return found

    def _needs_of_rule(self, rule: Rule) -> Iterable[Need]:
        """What can help to break the rule, apart from the labels of a flow."""
        if has_history(rule) or not (patterns := rules.patterns_of(rule)):
            return self._read_by(expressions_of(rule))
        return [*self._tested_by(patterns[0].when.root, {True}), *self._read_by(rules.keys_of(rule).values())]

    def _needs_of_enforced(self, rule: Rule, action: Action, may_grant: bool) -> Iterator[Need]:
        """What decides whether a call breaks a rule that an entry enforces. Where that grants it, a breach helps."""
        yield from self._read_by(expressions_of(rule))
        if has_history(rule):
            yield Need("history", rule.id)
        if isinstance(rule, rules.SensitiveDataFlow):
            yield from (Need("loss", label) for label in rule.labels)
            holders = (CONTEXT, *action.sources) if may_grant else ()
            yield from (Need("gain", label, holder) for label in rule.labels for holder in holders)

    def _needs_of(self, name: str) -> frozenset[Need]:
        """What decides whether a call of the action happens."""
        action, entries = self.model.actions[name], self.spec.permissions_by_action[name]
        needs = set(self._read_by(action.lookups.values()))
        for condition in action.requires:
            needs.update(self._tested_by(condition.root, {True}))
        allowing = [each for each in entries if each.effect == "allow" and _always_matches(each)]
        for entry in entries:
            # An `ask` entry holds back a call that is otherwise allowed, but it also grants one that is not.
            may_grant = entry.effect != "deny" and not any(entry.actors <= each.actors for each in allowing)
            helpful = {True} if entry.effect == "allow" else {False, may_grant}
            needs.update(self._tested_by(entry.when.root, helpful))
            for rule in enforced_on(entry, action, self.model):
                needs.update(self._needs_of_enforced(rule, action, may_grant))
        for budget in self.budgets_on(name):
            needs |= {Need("budget", budget.id), *self._read_by([budget.limit.expression.root, *budget.per.values()])}
        return frozenset(needs)

    def budgets_on(self, name: str) -> list[Budget]:
        """Those that can refuse a call of the action."""
        cost = self.model.actions[name].cost
        covering = (each for each in self.spec.budgets_by_action.get(name, ()) if name in each.actions)
        return [each for each in covering if (each.charge or cost).root.type.high or each.limit.fixed is None]

    def _read_by(self, nodes: Iterable[Node]) -> list[Need]:
        return [need for node in nodes for need in self._tested_by(node, {True, False})]

    def _tested_by(self, node: Node, helpful: set[bool]) -> Iterator[Need]:
        """`helpful` holds the values of the condition that can help the route along."""
        if node.op == "cell":
            yield Need("cell", node.value)
        elif node.op == "holds":
            for label in map(str, node.operands[0].type.values):
                if False in helpful:
                    yield Need("loss", label)
                if True in helpful:
                    whose = node.operands[1]
                    kind: Literal["hold", "gain"] = "hold" if whose.untyped() == ("name", ACTOR) else "gain"
                    yield from (Need(kind, label, self.holder(str(each))) for each in whose.type.values)
        if node.op == "not":
            helpful = {not each for each in helpful}
        elif node.op not in ("and", "or", "any", "all"):
            helpful = {True, False}
        for operand in node.operands:
            yield from self._tested_by(operand, helpful)

    def decisions(self, name: str, actor: str) -> tuple[int, int]:
        """The least and the most that the permissions can give this actor's calls, whatever the conditions come to."""
        if actor not in self.model.actions[name].by:
            return DENY, DENY
        if self.spec.permissions is None:
            return ALLOW, ALLOW
        entries = entries_for(self.spec, name, actor)
        listed = [each for each in entries if each is not self.spec.default]
        certain = [rank(self.spec, each) for each in listed if _always_matches(each)]
        possible = [rank(self.spec, each) for each in listed]
        if not certain:
            possible.append(next((rank(self.spec, each) for each in entries if each is self.spec.default), DENY))
        return min(possible), min(certain, default=max(possible))

    def callers(self, name: str) -> list[str]:
        """The actors that the permissions might let call the action."""
        actors = map(str, self.model.actions[name].by.values) if name in self.model.actions else ()
        return [actor for actor in actors if self.decisions(name, actor)[1] != DENY]

    def holder(self, name: str) -> str:
        return CONTEXT if name in self.model.actors else name

    def _transfers(self, name: str) -> list[Transfer]:
        action = self.model.actions[name]

        def transfer(source: Template | None, target: Template | None, is_write: bool) -> Transfer:
            sources, targets = (frozenset(action.stores((each,)) if each else [CONTEXT]) for each in (source, target))
            return Transfer(name, source, target, sources, targets, is_write)

        found = [transfer(source, None, False) for source in action.reads]
        found += [transfer(source, target, False) for source, target in action.copies]
        found += [transfer(None, target, True) for _, target in action.copies]
        return found + [transfer(source, target, True) for target in action.writes for source in (None, *action.reads)]

    def passes_on(self, transfer: Transfer, label: str) -> bool:
        return transfer.source is None or label not in self.model.actions[transfer.action].redacts

    def _passing_on(self, kind: str, label: str) -> list[Transfer]:
        skips_writes = self.one_memory and kind != "gain"
        every = (each for name in self.model.actions for each in self.transfers(name))
        return [each for each in every if self.passes_on(each, label) and not (skips_writes and each.is_write)]

    def starts_with(self, need: Need) -> list[str]:
        """The stores and actors that hold the label at the start."""
        names = (*self.model.stores, *self.model.actors)
        own = (name for name in names if need.origin in (None, self.model.holder(name)))
        return [name for name in own if need.name in self.model.initial_labels(name)]

    def _may_hold(self, need: Need) -> dict[str, list[Transfer]]:
        """Each holder that the label might get to, with the transfers that bring it."""
        leaving: dict[str, list[Transfer]] = {}
        for transfer in self._passing_on(need.kind, need.name):
            for source in transfer.sources:
                leaving.setdefault(source, []).append(transfer)
        reached: dict[str, list[Transfer]] = {self.holder(name): [] for name in self.starts_with(need)}
        waiting = list(reached)
        while waiting:
            for transfer in leaving.get(waiting.pop(), ()):
                for target in transfer.targets:
                    if target not in reached:
                        waiting.append(target)
                    reached.setdefault(target, []).append(transfer)
        return reached

    def transfers_for(self, need: Need) -> list[Transfer]:
        return self.may_hold(need._replace(holder=CONTEXT)).get(need.holder, [])


def has_one_memory(spec: Spec) -> bool:
    model = spec.model
    if model.has_conversations:  # what one writes out, another can read
        return False
    return len(set(map(model.holder, model.actors))) == 1 and not any(each.forgets for each in model.actions.values())


def remembered_by(rule: Rule, model: Model) -> list[str]:
    """The actions whose calls go into the rule's history."""
    if isinstance(rule, rules.CapabilityCombination):
        return list(rules.actions_that_can_break(rule, model))
    return [name for each in rules.patterns_of(rule) for name in each.actions] if has_history(rule) else []


def enforced_on(entry: Permission, action: Action, model: Model) -> list[Rule]:
    """Those of the entry's `breaks` that a call of the action can break."""
    return [rule for rule in entry.breaks if action.id in rules.actions_that_can_break(rule, model)]


def without_remarks(rule: Rule) -> Rule:
    """Without its id, and the other keys that have no bearing on which calls break it."""
    return replace(rule, id="", description="", severity="", message="", allow_vacuous=False, unlocked_by=())


def meaning_of(rule: Rule, model: Model) -> object:
    """Equal for the rules of two versions of a project only if the same calls, in the same states, break both."""
    if isinstance(rule, rules.CapabilityCombination):
        carriers = {(each, name) for name, action in model.actions.items() for each in action.capabilities}
        return without_remarks(rule), frozenset(pair for pair in carriers if pair[0] in rule.capabilities)
    is_periodic = isinstance(rule, rules.CumulativeLimit) and rule.period
    return without_remarks(rule), model.timezone if is_periodic else None


def carried(rule: Rule, key: RouteKey) -> list[Need]:
    """The labels that the last call of a flow must deliver."""
    if not isinstance(rule, rules.SensitiveDataFlow):
        return []
    return [Need("carry", rule.label, origin=key.source), *(Need("carry", label) for label in rule.labels[1:])]


def entries_for(spec: Spec, action: str, actor: str) -> list[Permission]:
    """Even `*` does not match an actor that has no role."""
    has_role = bool(spec.model.actors[actor].roles)
    return [each for each in spec.permissions_by_action[action] if has_role and actor in each.actors]


def rank(spec: Spec, entry: Permission) -> int:
    return {"deny": DENY, "ask": ASK if spec.attentive else ALLOW, "allow": ALLOW}[entry.effect]


def _always_matches(entry: Permission) -> bool:
    return entry.resource == "*" and entry.when.root == ALWAYS.root and not entry.breaks
