"""Whether a rule could be broken in any state at all, reachable or not. That needs no search of the states.

Permissions, budgets and `requires` play no part, so a rule that they keep is never vacuous.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import join_words
from policyfuzz.checking.run import COMPILE_WORK, Run
from policyfuzz.language import spec as rules
from policyfuzz.language.expressions.tree import LOOPS, Expression, Node
from policyfuzz.language.spec import Action, Model, Rule, Spec, expressions_of
from policyfuzz.language.values import BOOL, Type
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.monitors import actions_seen_by
from policyfuzz.system.transitions import IntVariable, Move, Spend

NecessaryCondition = tuple[Expression, Sequence[Action | None]]  # a condition, and the actions of whose calls it speaks
Cause = tuple[Literal["NEVER_MATCHES", "NO_EFFECT"], str]
_GUESSES = 24


class Vacuity:
    def __init__(self, model: Model, run: Run) -> None:
        self.model, self.run, self.clock = model, run, run.clock
        self._known: dict[str, Cause | None] = {}

    def of(self, rule: Rule) -> Cause | None:
        """Why the rule can never apply, or None. Each rule has a budget of its own, whatever else the run did."""
        if rule.id not in self._known:
            spend = self.run.compiling.part(COMPILE_WORK * max(self.run.settings.effort, 1)).spend
            self._known[rule.id] = self._never_matches(rule, spend) or self._no_effect(rule, spend)
        return self._known[rule.id]

    def contradicting_guards(self, rule: Rule, spend: Spend) -> list[RequiresRef]:
        """`requires` of the rule's own actions that rule out its `when` in any state. Empty if there are none."""
        if not isinstance(rule, rules.ForbiddenAction | rules.CumulativeLimit | rules.ApprovalRequired):
            return []

        def are_enough(action: Action, positions: Iterable[int]) -> bool:
            conditions = [rule.pattern.when, *(action.requires[each] for each in positions)]
            return self._never_together([each.root for each in conditions], action, self._constants, spend)

        found: list[RequiresRef] = []
        for action in (self.model.actions[name] for name in rule.pattern.actions):
            # Each try is a query, so those that speak of the same things as the `when` are tried on their own first.
            related = {n for n, each in enumerate(action.requires) if _subjects(each) & _subjects(rule.pattern.when)}
            tries = dict.fromkeys([frozenset(related), frozenset(range(len(action.requires)))])
            if (enough := next((each for each in tries if are_enough(action, sorted(each))), None)) is None:
                return []
            kept = set(enough)
            for position in sorted(kept):
                if are_enough(action, sorted(kept - {position})):
                    kept.remove(position)
            found += [(action.id, position) for position in kept]
        return found

    @cached_property
    def _constants(self) -> set[str]:
        return {name for name, variable in self.model.state.items() if variable.constant}

    @cached_property
    def _unassigned(self) -> set[str]:
        actions = self.model.actions.values()
        return self.model.state.keys() - {effect.target.value for action in actions for effect in action.effects}

    @cached_property
    def _written(self) -> set[str]:
        return {store for action in self.model.actions.values() for store in action.targets}

    @cached_property
    def _unread_labels(self) -> set[str]:
        """Those that no actor starts with, and that lie only in stores from which no action takes anything."""
        taken = {store for action in self.model.actions.values() for store in action.sources}
        return set(self.model.labels).difference(*map(self.model.initial_labels, (*taken, *self.model.actors)))

    def _never_matches(self, rule: Rule, spend: Spend) -> Cause | None:
        for condition, actions in _needs(rule, self.model):
            if all(self._never_together([condition.root], each, self._constants, spend) for each in actions):
                return "NEVER_MATCHES", f"{condition.text} is never true, whatever the arguments and the state"
        if isinstance(rule, rules.CumulativeLimit) and rule.field:
            amounts = (self.model.actions[name].args[rule.field] for name in rule.pattern.actions)
            if all(each.element.high <= 0 for each in amounts) and rule.limit.expression.root.type.low >= 0:
                return "NEVER_MATCHES", f"{rule.field} is always 0"
        return None

    def _no_effect(self, rule: Rule, spend: Spend) -> Cause | None:
        """No action does something that a breach needs."""
        if isinstance(rule, rules.SensitiveDataFlow):
            message = self._missing_flow(rule)
        elif isinstance(rule, rules.CapabilityCombination):
            message = "" if rule.across_actors else self._missing_capability(rule)
        else:
            message = next(filter(None, (self._missing_change(each, spend) for each in _needs(rule, self.model))), "")
        return ("NO_EFFECT", message) if message else None

    def _missing_change(self, need: NecessaryCondition, spend: Spend) -> str:
        condition, actions = need
        nodes = list(condition.root.walk())
        cells = dict.fromkeys(node.value for node in nodes if node.op == "cell")
        idle = [name for name in cells if name in self._unassigned and name not in self._constants]
        causes = [f"no action assigns {join_words(idle)}"] if idle else []
        causes += dict.fromkeys(filter(None, map(self._why_never_held, nodes)))
        if not causes:
            return ""
        root = self._without_idle_labels(condition.root)
        is_impossible = all(self._never_together([root], each, self._unassigned, spend) for each in actions)
        return f"{' and '.join(causes)}, so {condition.text} is never true" if is_impossible else ""

    def _why_never_held(self, node: Node) -> str:
        """Empty unless the node is a `holds` that is false at the start, and that no action can make true."""
        if node.op != "holds" or node.operands[0].op != "literal":
            return ""
        label, holder = node.operands[0].value, node.operands[1]
        holders = [str(each) for each in ([holder.value] if holder.op == "literal" else holder.type.values)]
        if any(label in self.model.initial_labels(each) for each in holders):
            return ""
        if label in self._unread_labels:
            return f"no action reads a store that holds {label}"
        is_unwritten = all(each in self.model.stores and each not in self._written for each in holders)
        return f"no action writes to {join_words(holders)}" if is_unwritten else ""

    def _without_idle_labels(self, node: Node) -> Node:
        if self._why_never_held(node):
            return Node("literal", BOOL, value=False)
        return replace(node, operands=tuple(map(self._without_idle_labels, node.operands)))

    def _missing_flow(self, rule: rules.SensitiveDataFlow) -> str:
        if self._written.isdisjoint(rule.to):
            return f"no action writes to {join_words(rule.to)}" if rule.to else "no store is external"
        unread = [label for label in rule.labels if label in self._unread_labels]
        return f"no action reads a store that holds {unread[0]}" if unread else ""

    def _missing_capability(self, rule: rules.CapabilityCombination) -> str:
        able: dict[str, set[object]] = {capability: set() for capability in rule.capabilities}
        for action in self.model.actions.values():
            for capability in able.keys() & action.capabilities:
                able[capability].update(action.by.values)
        return "" if set.intersection(*able.values()) else f"no actor has actions for all of {join_words(able)}"

    def _never_together(
        self, conditions: list[Node], action: Action | None, unchanged: Collection[str], spend: Spend
    ) -> bool:
        """In any call of the action, and any state in which the `unchanged` variables are as they start."""
        if all(each.op == "literal" for each in conditions):
            return not all(each.value for each in conditions)
        finite = _WithoutIds(self.model, unchanged)
        root = finite.condition(Node("and", BOOL, tuple(conditions)), [])
        read = dict.fromkeys(node.value for node in root.walk() if node.op == "cell")
        state = FrozenMap({name: self.model.state[name] for name in read})
        spend(1 + len(state))
        encoding = Encoding(replace(self.model, types=FrozenMap(), state=state), spend)
        fields = {name: each for name, each in (action.fields if action else {}).items() if not each.element.open_name}
        names, domains = encoding.parameters(fields | finite.unknowns)
        term = encoding.expression(root, names)
        starts = {
            number: variable.initial
            for number, (key, variable) in enumerate(zip(encoding.keys, encoding.variables, strict=True))
            if key[0] == "cell" and key[1] in unchanged and variable.initial is not None
        }
        move = Move(domains, t.Substitution(starts)(term))
        if isinstance(move.guard, int):
            return not move.guard
        if _is_true_of_a_guess(move, encoding.variables):
            return False
        from policyfuzz.engines.arithmetic.satisfiability import may_be_enabled

        may = may_be_enabled(move, encoding.variables, spend, self.clock.should_stop)
        self.clock.after_blocking()  # a query that was stopped decided nothing
        return not may


class _WithoutIds:
    """Puts an unknown in place of each part of a condition that depends on the ids of an open type.

    The result is true in more cases, so if it is never true, neither is the condition, for any number of ids.
    """

    def __init__(self, model: Model, unchanged: Collection[str]) -> None:
        self.model, self.unchanged = model, unchanged
        self.unknowns: dict[str, Type] = {}

    def condition(self, node: Node, seen: list[tuple[Node, Node]]) -> Node:
        """For a part that is not negated. `seen` gives equal parts the same unknown."""
        if not self.model.open_types:
            return node
        if node.op == "any" and node.value[1].open_name:  # true of some id, so its body is true
            return self.condition(node.operands[0], [])
        if node.op in ("and", "or"):
            return replace(node, operands=tuple(self.condition(each, seen) for each in node.operands))
        return self._part(node, seen)

    def _part(self, node: Node, seen: list[tuple[Node, Node]]) -> Node:
        if not any(map(_is_about_ids, node.walk())):
            return node
        if node.op not in ("cell", "holds", *LOOPS) and not any(each.type.element.open_name for each in node.operands):
            return replace(node, operands=tuple(self._part(each, seen) for each in node.operands))
        if node.op == "cell" and node.value in self.unchanged:
            variable = self.model.state[node.value]
            if not (variable.unknown or variable.overrides or variable.type.may_be_none):
                return Node("literal", node.type, value=variable.default)
        if (unknown := next((stand_in for part, stand_in in seen if part == node), None)) is None:
            unknown = Node("name", node.type, value=f"\0{len(self.unknowns)}")
            self.unknowns[unknown.value] = node.type
            seen.append((node, unknown))
        return unknown


def _is_about_ids(node: Node) -> bool:
    return bool(node.type.element.open_name or (node.op in LOOPS and node.value[1].open_name))


def _is_true_of_a_guess(move: Move, variables: Sequence[IntVariable]) -> bool:
    """Most conditions are true at an end of their ranges or at a random point, which spares a query."""
    chance, numbers = random.Random(0), sorted(t.variables_of(move.guard))
    for _ in range(_GUESSES):
        ranges = {number: (variables[number].low, variables[number].high) for number in numbers}
        state = {number: chance.choice([*ends, chance.randint(*ends)]) for number, ends in ranges.items()}
        params = [
            chance.choice([each[0], each[-1], chance.randint(each[0], each[-1])] if isinstance(each, range) else each)
            for each in move.params
        ]
        if t.value_of(move.guard, state, params):
            return True
    return False


def _subjects(condition: Expression) -> set[str]:
    """The variables that it reads or, if there are none, the arguments."""
    return {node.value for node in condition.root.walk() if node.op == "cell"} or set(condition.root.names())


def _needs(rule: Rule, model: Model) -> Iterator[NecessaryCondition]:
    """Conditions that must each be true at some time for a breach."""
    if condition := rules.forbidden_condition(rule):
        yield condition, [None]
    elif isinstance(rule, rules.SequenceRestriction):
        yield from ((each.when, [model.actions[name] for name in each.actions]) for each in rule.sequence)
    elif isinstance(rule, rules.ForbiddenAction | rules.CumulativeLimit | rules.ApprovalRequired):
        yield rule.pattern.when, [model.actions[name] for name in rule.pattern.actions]


RequiresRef = tuple[str, int]  # an action, and the position of one of its `requires`


def with_only_requires(spec: Spec, rule: Rule, guards: Collection[RequiresRef]) -> Spec:
    """The project with no other `requires`, and only the effects and actions that can bear on these and on the rule.

    This is an over-approximation, so its proofs hold. Dropping a `requires` only lets more calls happen. A dropped
    effect assigns a variable that neither the rule nor anything that is kept reads, so the rule cannot tell.

    Slicing cannot do this: to it, any effect that might overflow decides whether its call happens.
    """
    actions, seen = spec.model.actions, set(actions_seen_by(rule, spec.model))
    seen.update(key for key, each in actions.items() if each.reads or each.writes or each.copies or each.forgets)
    roots = [*expressions_of(rule), *(actions[name].requires[position].root for name, position in guards)]
    bearing = _bearing_on(roots + [node for name in seen for node in actions[name].lookups.values()], actions.values())
    kept = {}
    for key, action in actions.items():
        effects = tuple(each for each in action.effects if each.target.value in bearing)
        if effects or key in seen:
            requires = tuple(each for position, each in enumerate(action.requires) if (key, position) in guards)
            kept[key] = replace(action, requires=requires, effects=effects)
    return replace(spec, model=replace(spec.model, actions=FrozenMap(kept)), rules=FrozenMap({rule.id: rule}))


def _bearing_on(roots: list[Node], actions: Iterable[Action]) -> set[str]:
    """The state variables that these read, and those that go into them."""
    sources: dict[str, list[Node]] = defaultdict(list)
    for effect in (effect for action in actions for effect in action.effects):
        sources[effect.target.value] += effect.parts
    found: set[str] = set()
    while roots:
        for node in roots.pop().walk():
            if node.op == "cell":
                found.add(node.value)
                roots += sources.pop(node.value, [])
    return found
