"""Replace the loops that no few values decide, above all sums, by variables that the abstraction can keep.

A sum over a pool involves every value. It is *tracked* if each term reads only the cells of its own value, and perhaps
one *key*: in `sum(done[x] for x in order if owner[x] == u)` the key is `u`, so there is one such sum for each user. A
tracked sum is rewritten as the same loop, which will run over the values in play, plus a variable for the *rest*. A
call changes only the cells of values in play, so the abstraction can keep the rest exact. This is akin to counter
abstraction (Pnueli, Xu and Zuck, "Liveness with (0, 1, infinity)-counter abstraction", 2002), which keeps how many
processes are in each state and forgets which they are.

Any other sum is *untracked*. It is replaced by a variable that may hold anything at each call, and so may hold the real
value. The same is done to an `any` or an `all` that no few values decide, except that the variable is combined with
what the values in play do show. Both only add paths.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from policyfuzz.base import caps
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import LOOPS, Expression, Node, literal
from policyfuzz.language.spec import Variable
from policyfuzz.language.values import BOOL, Type
from policyfuzz.system.parametric.demand import (
    Involved,
    NoAbstractionError,
    free_names,
    state_conditions,
)
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.parametric.symmetry import Pool

# The names of a sum's variable and key in its general form. No project can have them.
OWN, KEY = "\0own", "\0key"


def key_of(loop: Node) -> Node | None:
    """The key of a sum: the first name or id in its term that is the same in every round."""

    def found(node: Node) -> Node | None:
        is_plain = node.op in ("name", "cell", "some") and not any(each.op in LOOPS for each in node.walk())
        if is_plain and node.type.element.kind in ("name", "open") and loop.value[0] not in free_names(node):
            return node if node.type.kind != "set" else None
        return next(filter(None, map(found, node.operands)), None)

    return found(loop.operands[0])


def substituted(node: Node, changes: Mapping[Node, Node]) -> Node:
    return changes.get(node) or replace(node, operands=tuple(substituted(each, changes) for each in node.operands))


def general_form(loop: Node) -> Node:
    """The sum with `OWN` for its variable and `KEY` for its key, so that it is the same wherever it is written."""
    (variable, over), key = loop.value, key_of(loop)
    changes = {each: replace(each, value=OWN) for each in loop.walk() if (each.op, each.value) == ("name", variable)}
    changes |= {key: Node("name", key.type, value=KEY)} if key else {}
    return replace(substituted(loop, changes), value=(OWN, over))


def can_be_tracked(loop: Node, swept: Collection[str], pools: Sequence[Pool]) -> bool:
    """Whether the loop is a sum in which a value's term changes only when a call involves that value.

    `swept` are the variables that are volatile, or that an effect assigns in a loop over a pool. Those change for
    values that are not in play too, so a term must not read them.
    """

    def is_local(node: Node, may_point: bool = False) -> bool:
        if node.op == "cell":
            is_own = OWN in node.names() and all(each.op in ("name", "literal") for each in node.operands)
            is_pointer = any(pool.is_in(node.type) for pool in pools)
            if not is_own or node.value in swept or (is_pointer and not may_point):
                return False
        if node.op in (*LOOPS, "holds", "has") or (node.op == "name" and node.value not in (OWN, KEY)):
            return False
        # A pointer may lead to a value that is not in play. All that is known then is that it equals none that is.
        is_compared = node.op in ("==", "!=") and any(each.op in ("name", "literal") for each in node.operands)
        return all(is_local(each, is_compared) for each in node.operands)

    return loop.op == "sum" and is_local(general_form(loop).operands[0])


@dataclass(frozen=True)
class Sum:
    """A loop that has a variable called `name`. `loop` is as it was written or, if tracked, in its general form."""

    name: str
    loop: Node
    is_tracked: bool


def with_sum_variables(scenario: Scenario, pools: Sequence[Pool]) -> tuple[Scenario, list[Sum]]:
    """The project with a variable for each rest and each untracked loop, and the loops that those belong to."""
    effects = [effect for action in scenario.model.actions.values() for effect in action.effects]
    swept = {each.target.value for each in effects if any(_pools_in(over, pools) for _, over in each.loops)}
    swept |= {name for name, variable in scenario.model.state.items() if variable.volatile}
    rewriter = _Rewriter(scenario, pools, swept)
    in_effect_loops = {name: False for effect in effects for name, _ in effect.loops}
    changed = scenario.rewritten(lambda root: rewriter.rewritten(root, in_effect_loops))
    untracked = {each.name for each in rewriter.sums.values() if not each.is_tracked}
    in_states = (part.value for root in state_conditions(changed) for part in root.walk() if part.op == "cell")
    if scenario.looks_after_calls and not untracked.isdisjoint(in_states):
        raise NoAbstractionError  # one variable cannot hold the sum both before the call and after it

    def after_the_call(when: Expression) -> Expression:
        """An entry with `breaks` sees an untracked loop in another state, so it gets a variable of its own for that."""
        twins = {}
        for cell in (each for each in when.root.walk() if each.op == "cell" and each.value in untracked):
            twins[cell] = replace(cell, value=(name := f"{cell.value} afterwards"))
            rewriter.state[name] = replace(rewriter.state[cell.value], id=name, volatile=True)
        return replace(when, root=substituted(when.root, twins))

    changed = changed.with_enforced_conditions(after_the_call)
    return changed.with_model(state=rewriter.state), list(rewriter.sums.values())


class _Rewriter:
    def __init__(self, scenario: Scenario, pools: Sequence[Pool], swept: set[str]) -> None:
        self._pools, self._swept = pools, swept
        self._place = next(iter(scenario.model.actors.values())).place  # any will do, and there may be no action
        self._model, self.state = scenario.model, dict(scenario.model.state)
        assigned = {each.target.value for action in self._model.actions.values() for each in action.effects}
        self._shared = {name for name in assigned if not self._model.is_per_conversation(self.state[name])}
        self.sums: dict[Node, Sum] = {}

    def rewritten(self, node: Node, bound: Mapping[str, bool]) -> Node:
        """Rewrite the loops over pools. `bound` says, of each variable of a loop further out, whether it is pooled."""
        if not self._is_over_pool(node):
            return self._with_parts_rewritten(node, bound)
        if self._can_track(node):
            return self._tracked(node, bound)
        outer = free_names(node) & bound.keys()
        if node.op != "sum" and any(bound[name] for name in outer):  # it was judged with the loop around it
            return self._with_parts_rewritten(node, bound)
        involved = self._involved(node)
        if involved and involved.is_exact:
            return self._with_parts_rewritten(node, bound)
        if outer:
            raise NoAbstractionError  # it would need a variable for each round of the outer loop
        untracked = self._cell(node, node.type, (), is_tracked=False)
        if not involved:
            return untracked
        # Quantifiers alternate here. An `any` that is really true is true among the values in play, so `variable and
        # loop` can always take the real value. Likewise an `all` that is really false is false among them, for
        # `variable or loop`.
        return Node("and" if node.op == "any" else "or", BOOL, (untracked, self._with_parts_rewritten(node, bound)))

    def _can_track(self, loop: Node) -> bool:
        """Each conversation has its own rest of a sum over its own cells. Only its own calls keep that up to date, so
        the sum must read nothing that another conversation can change.
        """
        is_own = self._model.depends_on_conversation(general_form(loop))
        return can_be_tracked(loop, self._swept | self._shared if is_own else self._swept, self._pools)

    def _is_over_pool(self, node: Node) -> bool:
        return node.op in LOOPS and bool(_pools_in(node.value[1], self._pools))

    def _with_parts_rewritten(self, node: Node, bound: Mapping[str, bool]) -> Node:
        inner = {**bound, node.value[0]: self._is_over_pool(node)} if node.op in LOOPS else bound
        return replace(node, operands=tuple(self.rewritten(each, inner) for each in node.operands))

    def _involved(self, loop: Node) -> Involved | None:
        """What the loop involves, or None if no few values say anything about it."""
        variables = {each.value[0] for each in loop.walk() if each.op in LOOPS}
        sums = (each for each in loop.walk() if each.op == "sum" and self._is_over_pool(each))
        untracked = (each for each in sums if not self._can_track(each))
        if loop.op == "sum" or any(free_names(each) & variables for each in untracked):
            return None
        try:
            return Involved.in_condition(loop, self._pools)
        except NoAbstractionError:
            return None

    def _tracked(self, loop: Node, bound: Mapping[str, bool]) -> Node:
        key = key_of(loop)
        if key and key.type.may_be_none:  # which cannot be an index
            cases = (substituted(loop, {key: each}) for each in (literal(None), Node("some", key.type.element, (key,))))
            return self.rewritten(Node("if", loop.type, (Node("==", BOOL, (key, literal(None))), *cases)), bound)
        declared = _rest_type(loop.operands[0].type, _pools_in(loop.value[1], self._pools))
        rest = self._cell(general_form(loop), declared, (key,) if key else (), is_tracked=True)
        return Node("+", loop.type, (loop, rest))

    def _cell(self, loop: Node, declared: Type, index: tuple[Node, ...], *, is_tracked: bool) -> Node:
        """Declare the loop's variable, with an unknown start, and give the expression that reads it.

        An untracked one is shared. It is chosen again after every call, so it can suit whichever conversation is next.
        """
        name = self.sums.setdefault(loop, Sum(f"\0sum {len(self.sums)}", loop, is_tracked)).name
        self.state[name] = Variable(
            id=name,
            place=self._place,
            type=declared,
            per=tuple(each.type for each in index),
            default=declared.values[0],
            overrides=FrozenMap(),
            unknown=True,
            volatile=any(each.op == "cell" and self._model.state[each.value].volatile for each in loop.walk()),
            scope="conversation" if is_tracked and self._model.depends_on_conversation(loop) else "shared",
        )
        return Node("cell", declared, index, name)


def _pools_in(declared: Type, pools: Sequence[Pool]) -> list[Pool]:
    return [pool for pool in pools if pool.is_in(declared)]


def _rest_type(term: Type, pools: Sequence[Pool]) -> Type:
    """A range that holds the sum of the terms of any of the pools' values. An open type counts as `caps.IDS` values."""
    count = sum(len(pool.members) or caps.IDS for pool in pools)
    return Type.between(min(0, term.low * count), max(0, term.high * count))
