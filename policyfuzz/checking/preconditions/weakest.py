"""Weakest preconditions: what must be true of a call and the state before it, for a condition to hold after it.

The method is Dijkstra's ("Guarded commands, nondeterminacy and formal derivation of programs", 1975): put the value
that is assigned in place of each use of the variable. An assignment `x[i] = v` may or may not be to the cell `x[j]`
that the condition reads, so that becomes `v if j == i else x[j]`. Labels are treated the same way, as cells that
reading and writing assign.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from policyfuzz.checking.preconditions import constructors as b
from policyfuzz.language.enforcement import unused_id
from policyfuzz.language.expressions.optionals import present_given, unguarded
from policyfuzz.language.expressions.tree import ACTOR, Effect, Node, literal
from policyfuzz.language.spec import Action, Model, SensitiveDataFlow
from policyfuzz.language.templates import Template
from policyfuzz.language.values import more_combinations_than

_MOST_PARTS = 2000  # of a condition, and of the stores that one name stands for


def _bounded(node: Node) -> Node:
    """The node itself, or `TooLongError` if it has grown too large to read."""
    if next(itertools.islice(node.walk(), _MOST_PARTS, None), None):
        raise b.TooLongError
    return node


class _StoreUse(NamedTuple):
    """A store that a call uses, if `when` is true of its arguments."""

    store: str
    when: Node


class WeakestPrecondition:
    """The preconditions for the calls of one action.

    `written` holds the stores that some action writes to. Any other store keeps the labels that it starts with.
    """

    def __init__(self, model: Model, action: Action, written: frozenset[str]) -> None:
        self.model, self.action, self.written = model, action, written
        self.actor = b.name(ACTOR, action.by)

    def leak(self, rule: SensitiveDataFlow) -> Node:
        """The condition under which a call writes all of the rule's labels to one of the rule's stores."""
        targets: dict[Node, list[Node]] = {}  # by what is carried there, so that a shared test is written once
        for target, sources in self._deliveries:
            if target.store in rule.to:
                carried = b.all_of(self._carried(literal(label), sources) for label in rule.labels)
                targets.setdefault(carried, []).append(target.when)
        return b.any_of(b.all_of([_merged(whens), carried]) for carried, whens in targets.items())

    def after(self, condition: Node) -> Node:
        """An expression that is true before a call exactly if `condition` is true after it."""
        return self._after(self._with_fresh_loops(condition))

    def _store_uses(self, templates: Sequence[Template]) -> Iterator[_StoreUse]:
        fields = self.action.template_fields
        named = {key: b.name(key, declared) for key, declared in fields.items()} | dict(self.action.lookups)
        for template in templates:
            if template.count(fields) > _MOST_PARTS:
                raise b.TooLongError
            for values, store in template.expansions(fields):
                yield _StoreUse(store, b.all_of(b.member(named[key], [value]) for key, value in values.items()))

    @cached_property
    def _reads(self) -> list[_StoreUse]:
        return list(self._store_uses(self.action.reads))

    @cached_property
    def _deliveries(self) -> list[tuple[_StoreUse, list[_StoreUse]]]:
        """Each store that is written, with the stores whose labels go along."""
        writes = self._store_uses(self.action.writes)
        found = [(target, [each for each in self._reads if each.store != target.store]) for target in writes]
        for source, target in self.action.copies:
            found += [(each, list(self._store_uses([source]))) for each in self._store_uses([target])]
        return [
            (target, [each for each in sources if not _exclusive(each.when, target.when)]) for target, sources in found
        ]

    def _store_holds(self, label: Node, store: str) -> Node:
        from_the_start = b.member(label, sorted(self.model.stores[store].labels))  # a store never loses a label
        return b.any_of([from_the_start, b.holds(label, literal(store)) if store in self.written else b.FALSE])

    def _taken(self, label: Node, sources: list[_StoreUse]) -> Node:
        """Whether the call picks up the label from one of these stores, and does not redact it."""
        holding: dict[Node, list[Node]] = {}
        for source in sources:
            holding.setdefault(self._store_holds(label, source.store), []).append(source.when)
        held = b.any_of(b.all_of([_merged(whens), test]) for test, whens in holding.items())
        return b.all_of([b.not_(b.member(label, sorted(self.action.redacts))), held])

    def _carried(self, label: Node, sources: list[_StoreUse]) -> Node:
        """Whether a write carries the label: the caller holds it already, or picks it up in this call."""
        return b.any_of([b.holds(label, self.actor), self._taken(label, sources)])

    def _with_fresh_loops(self, node: Node) -> Node:
        """Rename loop variables that would capture an argument or a state variable substituted into their loop."""

        def renamed(part: Node) -> Node | None:
            if part.op not in ("any", "all", "sum"):
                return None
            variable, over = part.value
            if variable not in self.action.fields and variable not in self.model.state:
                return None
            inner_loops = {each.value[0] for each in node.walk() if each.op in ("any", "all", "sum")}
            fresh = unused_id("other", {*self.action.fields, *self.model.state, *inner_loops, *part.names()})
            body = b.with_name_as(self._with_fresh_loops(part.operands[0]), variable, b.name(fresh, over))
            return b.fold(part.op, fresh, over, body)

        return b.substituted(node, renamed)

    def _after(self, node: Node) -> Node:
        operands = [_bounded(self._after(operand)) for operand in node.operands]
        if node.op in ("any", "all", "sum"):
            return self._peeled(node, operands[0])
        before = b.rebuilt(node, operands)
        if node.op == "holds":
            return self._holds_after(before)
        if node.op != "cell":
            return before
        value = before
        for effect in (each for each in self.action.effects if each.target.value == node.value):
            for looped in _rounds_for(effect, operands):
                target, new, when = (self._with_fresh_loops(_with_names(part, looped)) for part in effect.parts)
                value = _bounded(b.if_(b.all_of([*map(b.equal, operands, target.operands), when]), new, value))
        return value

    def _holds_after(self, before: Node) -> Node:
        """The precondition of a `holds`: the holder keeps the label, reads it as the caller, or is written to."""
        label, holder = before.operands
        is_caller = self._shares_context(holder)
        kept = before
        if self.action.forgets:
            keepers = [name for name in self.model.actors if label.value in self.model.kept_labels(name)]
            kept = b.all_of([b.any_of([b.not_(is_caller), b.member(holder, keepers)]), before])
        arrivals = (
            b.all_of([b.member(holder, [target.store]), target.when, self._carried(label, sources)])
            for target, sources in self._deliveries
        )
        return b.any_of([kept, b.all_of([is_caller, self._taken(label, self._reads)]), *arrivals])

    def _shares_context(self, holder: Node) -> Node:
        """Whether the holder is the caller, or has the same context."""
        actors = self.model.actors
        owners = dict.fromkeys(each.shares_context for each in actors.values() if each.shares_context)
        groups = [[name for name in actors if self.model.holder(name) == owner] for owner in owners]
        together = (b.all_of([b.member(holder, group), b.member(self.actor, group)]) for group in groups)
        return b.any_of([b.equal(holder, self.actor), *together])

    def _peeled(self, loop: Node, body: Node) -> Node:
        """Take the values at which the call changes something out of the loop, which then reads as it did before."""
        variable, over = loop.value
        looped = b.name(variable, over)
        single = (effect for effect in self.action.effects if not effect.loops)
        indexes = [self.actor, *(index for effect in single for index in effect.target.operands)]
        tests = {each.operands for each in body.walk() if each.op in ("==", "!=")}
        points = [each for each in dict.fromkeys(indexes) if (looped, each) in tests and over.includes(each.type)]
        if not points or (loop.op == "sum" and len(points) > 1):  # two indexes may be equal, and would count twice
            return b.fold(loop.op, variable, over, body)
        known = {b.equal(looped, point): b.FALSE for point in points}
        known |= {b.not_(test): b.TRUE for test in known}
        neutral = literal(0 if loop.op == "sum" else loop.op == "all")
        is_other = b.all_of(b.not_(b.equal(looped, point)) for point in points)
        others = b.fold(loop.op, variable, over, b.if_(is_other, b.substituted(body, known.get), neutral))
        parts = [*(b.with_name_as(body, variable, point) for point in points), others]
        return b.add(parts) if loop.op == "sum" else b.any_of(parts) if loop.op == "any" else b.all_of(parts)


def guarded(condition: Node, action: Action) -> Node:
    """The condition, with tests that the values it reads are not `none`.

    An effect may rely on the action's `requires` for that, but a permission or a rule must test it itself.
    """
    required = present_given(each.root for each in action.requires)
    guards = [b.not_(b.equal(each, literal(None))) for each in unguarded(condition) if each in required]
    return b.all_of([*guards, condition]) if guards else condition


def _rounds_for(effect: Effect, indexes: Sequence[Node]) -> Iterator[Mapping[str, Node]]:
    """The rounds of an effect's loops that could assign the cell at these indexes.

    Where the loop variables stand as indexes themselves, only one round can, and that reads far better than all.
    """
    loops = dict(effect.loops)
    inner = {each.value[0] for part in effect.parts for each in part.walk() if each.op in ("any", "all", "sum")}
    direct = {
        own.value: index
        for own, index in zip(effect.target.operands, indexes, strict=True)
        if own.op == "name" and own.value in loops
        if loops[own.value].includes(index.type) and inner.isdisjoint(index.names())
    }
    if direct.keys() == loops.keys():
        yield direct
    elif any(over.open_name for over in loops.values()) or more_combinations_than(_MOST_PARTS, loops.values()):
        raise b.TooLongError
    else:
        yield from ({name: literal(value) for name, value in looped.items()} for looped in effect.rounds())


def _with_names(node: Node, values: Mapping[str, Node]) -> Node:
    """Substitute the values for the names simultaneously, since one value may mention the name of another."""
    for name in values:
        node = b.with_name_as(node, name, b.name(f"\0{name}", values[name].type))
    for name, value in values.items():
        node = b.with_name_as(node, f"\0{name}", value)
    return node


def _exclusive(first: Node, second: Node) -> bool:
    """Whether two tests on arguments give one argument different values."""
    values: dict[Node, Node] = {}
    tests = (each for node in (first, second) for each in node.walk() if each.op == "==")
    return any(values.setdefault(test.operands[0], test.operands[1]) != test.operands[1] for test in tests)


def _merged(tests: list[Node]) -> Node:
    """`x == "a" or x == "b"` as one test of membership."""
    subjects = {test.operands[0] if test.op == "==" else None for test in tests}
    if len(subjects) == 1 and (subject := subjects.pop()):
        return b.member(subject, [test.operands[1].value for test in tests])
    return b.any_of(tests)
