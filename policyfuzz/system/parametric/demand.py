"""How many values of each pool a call or a condition can involve.

The abstraction needs a number such that, in any state, a call comes out the same among some so many values as it does
among all. Counting a value too often only makes the abstraction larger. The count is:

- One for the actor, each argument, and whoever gave an approval that the call needs.
- One for each pointer that is read, since the call may go on to read that value's cells.
- One for each `any` or `all`: the value that decides it, which logicians call its Skolem witness. An `any` that is true
  is true of some value, and stays true as long as that value is in play. An `any` that is false is false among any few
  values. The same goes for `all`, with true and false swapped. Nested loops of one kind need one value each, and so do
  the pointers that they read.

An `all` inside an `any`, or the reverse, is an alternation of quantifiers, and no few values decide it both ways. If
"some customer has all orders paid" is true, it is true among that customer and any few orders. But it may be true among
those few and false among all. Such a loop is not *exact*, and `sums.py` uses only the direction that holds. Deeper
alternations, and other forms that no bound covers, raise `NoAbstractionError`.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from policyfuzz.language.expressions.tree import LOOPS, Effect, Keys, Node
from policyfuzz.language.spec import (
    Action,
    ApprovalRequired,
    CumulativeLimit,
    forbidden_condition,
    keys_of,
    patterns_of,
)
from policyfuzz.language.values import Type
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.parametric.symmetry import Pool

Demand = Counter[Pool]


class NoAbstractionError(Exception):
    """The project has a form for which no few values can stand in for all."""


class _Loop(NamedTuple):
    """A loop around the part of an expression that is being visited."""

    over: Type
    is_pooled: bool
    seeks_truth: bool | None = None  # whether one value can make the outermost loop true; None if that is not known


Loops = Mapping[str, _Loop]


def free_names(node: Node) -> set[str]:
    """The names that an expression uses and does not bind in a loop of its own."""
    inner = {name for operand in node.operands for name in free_names(operand)}
    return {node.value} if node.op == "name" else inner - {node.value[0]} if node.op in LOOPS else inner


def state_conditions(scenario: Scenario) -> list[Node]:
    """The conditions of the rules about states, and of the goals that are to reach one."""
    spec = scenario.spec
    conditions = [*map(forbidden_condition, spec.rules.values()), *(goal.reach for goal in spec.goals.values())]
    return [each.root for each in conditions if each]


def enforced_conditions(scenario: Scenario, *, unless_existential: Sequence[Pool] | None = None) -> list[Node]:
    """The conditions of the rules about states that an entry with `breaks` tests after each call.

    Given the pools, it leaves out those for which a call needs no more values: conditions that only ever refuse a call,
    and that are false among any few values if they are false among all. Missing a breach then only adds paths.
    """
    found: dict[Node, None] = {}
    for entry in (entry for spec in scenario.specs for entry in spec.entries):
        only_refuses = entry.effect == "deny" and scenario.rival is None and not scenario.asks_about_entries
        for when in filter(None, map(forbidden_condition, entry.breaks)):
            if unless_existential is None or not (only_refuses and _is_existential(when.root, unless_existential)):
                found[when.root] = None
    return list(found)


def _is_existential(node: Node, pools: Sequence[Pool], sign: bool | None = True) -> bool:
    """Whether each `any` and `all` over a pool can only help to make the condition true by going over more values."""
    if node.op not in LOOPS:
        return all(map(_is_existential, node.operands, itertools.repeat(pools), _signs(node, sign)))
    if node.op != "sum" and any(pool.is_in(node.value[1]) for pool in pools) and sign != (node.op == "any"):
        return False
    return _is_existential(node.operands[0], pools, None if node.op == "sum" else sign)


class Involved:
    """The values that a call or a condition involves.

    `demand` counts them. `pointers` are those read outside loops, or whose index names no loop variable. `is_exact` is
    false if quantifiers alternate, so that the values in play decide a loop in one direction only.
    """

    def __init__(self, pools: Sequence[Pool]) -> None:
        self._pools = pools
        self.demand: Demand = Counter()
        self.pointers: dict[Node, None] = {}
        self.is_exact = True
        self._outermost: set[Node] = set()

    @staticmethod
    def in_condition(root: Node, pools: Sequence[Pool]) -> Involved:
        involved = Involved(pools)
        involved._visit(root, {}, None)
        return involved

    @staticmethod
    def in_call(scenario: Scenario, action: Action, pools: Sequence[Pool]) -> Involved:
        involved = Involved(pools)
        for declared in action.fields.values():
            involved._count(declared)
        for root in dict.fromkeys(_roots_of_a_call(scenario, action)):
            involved._visit(root, {}, None)
        for effect in action.effects:
            involved._visit_effect(effect)
        for rule in scenario.followed_rules:
            if isinstance(rule, ApprovalRequired) and rule.approved_by and action.id in rule.pattern.actions:
                for name in rule.approved_by.actions:  # whoever gave the approval
                    involved._count(scenario.model.actions[name].by)
        return involved

    def _is_pooled(self, declared: Type) -> bool:
        return any(pool.is_in(declared) for pool in self._pools)

    def _count(self, declared: Type, times: int = 1) -> None:
        self.demand.update({pool: times for pool in self._pools if pool.is_in(declared)})

    def _is_pointer(self, node: Node) -> bool:
        return node.op == "cell" and self._is_pooled(node.type)

    def _visit(self, node: Node, loops: Loops, sign: bool | None) -> None:
        """Count what a part of an expression involves.

        `sign` is the part's polarity in the outermost loop over a pool: True if its truth can only help to make that
        loop true, False if it can only hinder, and None if it can do either.
        """
        if node.op in LOOPS:
            self._visit_loop(node, loops, sign)
            return
        if self._is_pointer(node):
            self._visit_pointer(node, loops)
        for operand, own in zip(node.operands, _signs(node, sign), strict=True):
            self._visit(operand, loops, own)

    def _visit_pointer(self, node: Node, loops: Loops) -> None:
        own = [name for name in loops if name in free_names(node)]
        if own and not loops[own[-1]].is_pooled and any(loops[name].is_pooled for name in own):
            raise NoAbstractionError  # `confined` could not skip the rounds in which it leads outside
        if own or node not in self.pointers:
            self._count(node.type, _rounds(loops) if own else 1)
        if not own:
            self.pointers[node] = None

    def _visit_loop(self, node: Node, loops: Loops, sign: bool | None) -> None:
        (variable, over), (body,) = node.value, node.operands
        if variable in loops:
            raise NoAbstractionError
        if not loops:
            if node in self._outermost:
                return
            self._outermost.add(node)
        if not self._is_pooled(over):
            self._visit(body, {**loops, variable: _Loop(over, False)}, None if node.op == "sum" else sign)
            return
        if node.op == "sum":  # `sums.py` has seen to it that the others are counted, and that it involves no more
            return
        # A loop that uses no variable of the pooled loops around it is the same in all their rounds, so it counts as an
        # outermost one.
        if not any(loops[name].is_pooled for name in free_names(node) if name in loops):
            loops, sign = {name: each for name, each in loops.items() if not each.is_pooled}, True
        # `not all` acts as `any`, so the polarity says which kind of quantifier this is. A turn is an alternation.
        seeks_truth = None if sign is None else sign == (node.op == "any")
        directions = [*(each.seeks_truth for each in loops.values() if each.is_pooled), seeks_truth]
        turns = sum(outer != inner for outer, inner in itertools.pairwise(directions))
        if seeks_truth is None or turns > 1:
            raise NoAbstractionError  # "for every customer there is an order" needs as many orders as customers
        self.is_exact &= not turns
        self._count(over, 0 if turns else _rounds(loops))
        self._visit(body, {**loops, variable: _Loop(over, True, seeks_truth)}, sign)

    def _visit_effect(self, effect: Effect) -> None:
        """Count what an effect involves. A loop over a pool must assign only cells of the round's own value."""
        loops = {name: _Loop(over, False) for name, over in effect.loops if not self._is_pooled(over)}
        pooled = [name for name, over in effect.loops if name not in loops]
        for name, over in effect.loops:
            if name in pooled:
                if not any((index.op, index.value) == ("name", name) for index in effect.target.operands):
                    raise NoAbstractionError  # any value could then assign a followed one's cell
                self._count(over)  # the one whose cell goes out of range
        for part in (*effect.target.operands, effect.value, effect.when):
            for common in self._common_parts(part, pooled):
                self._visit(common, loops, None)

    def _common_parts(self, node: Node, pooled: Collection[str]) -> Iterator[Node]:
        """The parts of an effect that are the same in each round of its loops over pools.

        What a round's own pointers hold is not among the values involved, so it may only be compared with those.
        """
        if free_names(node).isdisjoint(pooled):
            yield node
            return
        own = [each for each in node.operands if each.op != "name" and not free_names(each).isdisjoint(pooled)]
        leading_out = sum(self._is_pooled(each.type) for each in own)
        if node.op in LOOPS or leading_out > (node.op in ("==", "!=", "in")):
            raise NoAbstractionError
        for operand in node.operands:
            yield from self._common_parts(operand, pooled)


def _rounds(loops: Loops) -> int:
    """How often the loops over short lists repeat what is inside them."""
    count = 1
    for each in loops.values():
        count *= 1 if each.is_pooled else each.over.size
    return count


def _signs(node: Node, sign: bool | None) -> list[bool | None]:
    """The polarity of each operand, given that of the node."""
    opposite = None if sign is None else not sign
    if node.op in ("and", "or", "not"):
        return [opposite if node.op == "not" else sign] * len(node.operands)
    if node.op == "if" and node.type.kind == "bool":
        otherwise = node.operands[2]  # a loop's filter is an `if` with a constant here
        return [(opposite if otherwise.value else sign) if otherwise.op == "literal" else None, sign, sign]
    return [None] * len(node.operands)


def _roots_of_a_call(scenario: Scenario, action: Action) -> Iterator[Node]:
    """All that is evaluated before a call of the action, apart from its effects."""

    def known(keys: Keys) -> Iterable[Node]:
        return (key for key in keys.values() if action.fields.keys() >= {*key.names()})

    yield from (*(each.root for each in (*action.requires, action.cost)), *action.lookups.values())
    patterns = [pattern for goal in scenario.spec.goals.values() for pattern in goal.workflow]
    for spec in scenario.specs:
        yield from (entry.when.root for entry in spec.permissions_by_action[action.id])
        for budget in spec.budgets:
            patterns += filter(None, [budget.reset_by])
            if action.id in budget.actions:
                yield from (each.root for each in (budget.charge, budget.limit.expression) if each)
            if action.id in budget.actions or (budget.reset_by and action.id in budget.reset_by.actions):
                yield from known(budget.per)
    for rule in scenario.followed_rules:
        if own := [pattern for pattern in patterns_of(rule) if action.id in pattern.actions]:
            patterns += own
            yield from known(keys_of(rule))
            if isinstance(rule, CumulativeLimit):
                yield rule.limit.expression.root
    yield from (pattern.when.root for pattern in patterns if action.id in pattern.actions)
