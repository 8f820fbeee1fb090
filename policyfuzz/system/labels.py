"""How calls move labels between actors and stores: taint tracking, with a flag for each holder and label.

An actor that reads a store takes on its labels, and a write carries all the labels of the writer's context to the
store. This follows the lattice model of information flow (Denning, "A lattice model of secure information flow", 1976),
with sets of labels as the classes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.spec import (
    Model,
    Spec,
    expressions_of,
)
from policyfuzz.language.templates import Template
from policyfuzz.system import terms as t
from policyfuzz.system.calls import CallFamily
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Spend

Stores = tuple[tuple[str, Term], ...]
"""Stores that a call may mean, each with the condition under which it does."""


class _LabelSources(NamedTuple):
    """All that the movement of labels depends on. Most tools of a server agree on it, so they share the result."""

    actor: str
    reads: Stores
    routes: tuple[tuple[str, Term, Stores], ...]  # a target, when it is written, and the sources besides the context
    redacts: frozenset[str]
    forgets: bool


class _LabelChanges(NamedTuple):
    updates: dict[int, Term]
    deliveries: list[tuple[str, Term, Mapping[str, Term]]]


class LabelFlow:
    """Compiles the reads, writes and copies of calls into updates of the label flags."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.model = encoding, encoding.model
        self._held: dict[str, dict[str, Term]] = {}
        self._moved: dict[_LabelSources, _LabelChanges] = {}

    def move(self, call: CallFamily) -> None:
        """Add to the call's updates and deliveries. A call that fails does not make its caller forget."""
        action = call.action

        def expand(templates: Iterable[Template]) -> Stores:
            return tuple(pair for template in templates for pair in self.encoding.expansions(template, call.names))

        reads = expand(action.reads)
        routes = [(to, when, tuple(each for each in reads if each[0] != to)) for to, when in expand(action.writes)]
        routes += [(to, when, expand([source])) for source, target in action.copies for to, when in expand([target])]
        ways = _LabelSources(call.actor, reads, tuple(routes), action.redacts, action.forgets and not call.success)
        if ways not in self._moved:
            self._moved[ways] = self._follow(ways)
        call.updates |= self._moved[ways].updates
        call.deliveries += self._moved[ways].deliveries

    def _held_by(self, holder: str) -> dict[str, Term]:
        """For each label in order, whether the holder has it. A label that it can never have may be left out."""
        if holder not in self._held:
            encoding = self.encoding
            if holder not in encoding.unwritten:
                held = {label: encoding.read(encoding.label(holder, label)) for label in self.model.labels}
            else:
                held = dict.fromkeys(sorted(self.model.initial_labels(holder)), t.TRUE)
            self._held[holder] = held
        return self._held[holder]

    def _taken_from(self, stores: Stores, redacts: frozenset[str]) -> dict[str, Term]:
        """For each label that is not redacted, the condition under which reading these stores picks it up."""
        ways: dict[str, list[Term]] = {}
        for store, when in stores:
            for label, held in self._held_by(store).items():
                if label not in redacts:
                    ways.setdefault(label, []).append(t.and_(when, held))
        return {label: t.any_of(ways[label]) for label in sorted(ways)}

    def _follow(self, ways: _LabelSources) -> _LabelChanges:
        encoding, context, moved = self.encoding, self._held_by(ways.actor), _LabelChanges({}, [])

        def with_context(taken: Mapping[str, Term]) -> dict[str, Term]:
            return {label: t.or_(context[label], term) for label, term in taken.items()}

        for store, when, sources in ways.routes:
            carried = context | with_context(self._taken_from(sources, ways.redacts)) if sources else context
            moved.deliveries.append((store, when, carried))
            for label, term in () if store in encoding.unread else carried.items():
                number = encoding.label(store, label)
                moved.updates[number] = t.or_(moved.updates.get(number, encoding.read(number)), t.and_(when, term))
        taken = self._taken_from(ways.reads, ways.redacts)
        after = with_context(taken)
        if ways.forgets:
            kept = self.model.kept_labels(ways.actor)
            after |= {label: taken.get(label, t.FALSE) for label in context if label not in kept}
        moved.updates.update((encoding.label(ways.actor, label), term) for label, term in after.items())
        return moved


def lean_encoding(spec: Spec, rival: Spec | None, spend: Spend) -> Encoding:
    """An encoding without label variables for the stores that no action writes, or that nothing reads.

    Neither changes an answer. A store that no action writes keeps its starting labels, so constants can stand for them.
    The labels of a store that nothing reads appear in no guard, update or target, so they are outside every cone of
    influence. A rule about data flow does not read them either: it tests what a call delivers, and not what the store
    then holds. `Encoding.label` asserts that such a store is indeed never read.

    Slicing would find both kinds, but only after paying for every pair of a store and a label.
    """
    model, encoding = spec.model, Encoding(spec.model, spend)
    encoding.unread = _unread_stores(spec, *filter(None, [rival]))
    encoding.unwritten = frozenset(model.stores).difference(*(action.targets for action in model.actions.values()))
    return encoding


def _unread_stores(*specs: Spec) -> frozenset[str]:
    """The stores that no action takes labels from and no `holds` can mean. The specs have one model."""
    model = specs[0].model
    unread = set(model.stores)
    for action in model.actions.values() if unread else ():
        unread.difference_update(action.sources)
    if unread:
        roots = (*_roots_of_model(model), *(root for spec in specs for root in _roots_of_policy(spec)))
        for root in {id(root): root for root in roots}.values():
            for node in root.walk():
                if node.op == "holds":
                    unread.difference_update(node.operands[1].type.values)
    return frozenset(unread)


def _roots_of_model(model: Model) -> Iterator[Node]:
    for action in model.actions.values():
        yield from (each.root for each in (*action.requires, action.cost))
        yield from (part for effect in action.effects for part in effect.parts)
        yield from action.lookups.values()


def _roots_of_policy(spec: Spec) -> Iterator[Node]:
    expressions = [entry.when for entry in spec.entries]
    for budget in spec.budgets:
        reset = budget.reset_by.when if budget.reset_by else None
        expressions += filter(None, [budget.limit.expression, budget.charge, reset])
        yield from budget.per.values()
    for rule in spec.followed_rules.values():
        yield from expressions_of(rule)
    for goal in spec.goals.values():
        expressions += filter(None, [goal.reach, *(pattern.when for pattern in goal.workflow)])
    yield from (each.root for each in expressions)
