"""A sum over a pool involves every value, so a variable of its own stands for the share of all the others.

Where each term reads only the cells of its own value, that *rest* is *tracked*: a call changes it by just what it does
to the passers-by. Any other sum is *loose*, and may be anything at each call. So may an `any` or an `all` that no few
values decide.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from policyfuzz.language import caps
from policyfuzz.language.expressions import Node
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Variable
from policyfuzz.language.values import Type
from policyfuzz.system.worlds.demand import Involved, NoAbstractionError, free_names, state_conditions
from policyfuzz.system.worlds.pools import Pool
from policyfuzz.system.worlds.scenario import LOOPS, Scenario


@dataclass(frozen=True)
class Sum:
    """`name` is that of its variable, and `loop` the sum as it was written."""

    name: str
    loop: Node
    is_tracked: bool


def with_sum_variables(scenario: Scenario, pools: Sequence[Pool]) -> tuple[Scenario, list[Sum]]:
    model = scenario.model
    sums: dict[Node, Sum] = {}
    state = dict(model.state)
    effects = [effect for action in model.actions.values() for effect in action.effects]
    # The cells of all the others change too where an effect loops over a pool.
    swept = {each.target.value for each in effects if any(_pools_in(over, pools) for _, over in each.loops)}

    def replaced(node: Node, bound: frozenset[str]) -> Node:
        own = _pools_in(node.value[1], pools) if node.op in LOOPS else []
        if not own or (node.op != "sum" and (free_names(node) & bound or _is_decided_by_few(node, pools))):
            inner = bound | {node.value[0]} if node.op in LOOPS else bound
            return replace(node, operands=tuple(replaced(each, inner) for each in node.operands))
        if free_names(node) & bound:
            raise NoAbstractionError  # it would need a variable for each round of the outer loop
        if node not in sums:
            is_tracked = node.op == "sum" and _is_local(node.operands[0], node.value[0], swept, pools)
            sums[node] = Sum(f"\0sum {len(sums)}", node, is_tracked)
            declared = _rest_type(node.operands[0].type, own) if is_tracked else node.type
            state[sums[node].name] = _unknown(sums[node].name, declared, scenario)
        cell = Node("cell", state[sums[node].name].type, value=sums[node].name)
        return Node("+", node.type, (node, cell)) if sums[node].is_tracked else cell

    in_effect_loops = frozenset(name for effect in effects for name, _ in effect.loops)
    changed = scenario.rewritten(lambda root: replaced(root, in_effect_loops))
    loose = {each.loop for each in sums.values() if not each.is_tracked}
    if scenario.looks_after_calls and any(part in loose for root in state_conditions(scenario) for part in root.walk()):
        raise NoAbstractionError  # one variable cannot hold the sum both before the call and after it
    return changed.with_model(state=state), list(sums.values())


def _pools_in(declared: Type, pools: Sequence[Pool]) -> list[Pool]:
    return [pool for pool in pools if pool.is_in(declared)]


def _is_decided_by_few(loop: Node, pools: Sequence[Pool]) -> bool:
    try:
        Involved.in_condition(loop, pools)
    except NoAbstractionError:
        return False
    sums = (each for each in loop.walk() if each.op == "sum" and _pools_in(each.value[1], pools))
    return not any(loop.value[0] in free_names(each) for each in sums)


def _is_local(node: Node, variable: str, swept: set[str], pools: Sequence[Pool]) -> bool:
    """Whether a term depends on nothing but the cells of its own value."""
    if node.op == "cell":
        indexes = {each.value if each.op == "name" else each.op for each in node.operands}
        is_own = indexes - {"literal"} == {variable} and all(each.op in ("name", "literal") for each in node.operands)
        return is_own and node.value not in swept and not _pools_in(node.type, pools)
    if node.op in (*LOOPS, "holds", "has") or (node.op == "name" and node.value != variable):
        return False
    return all(_is_local(each, variable, swept, pools) for each in node.operands)


def _rest_type(term: Type, pools: Sequence[Pool]) -> Type:
    count = sum(len(pool.members) or caps.IDS for pool in pools)
    return Type.between(min(0, term.low * count), max(0, term.high * count))


def _unknown(name: str, declared: Type, scenario: Scenario) -> Variable:
    place = next(iter(scenario.model.actors.values())).place  # any will do, and there may be no action
    return Variable(
        id=name, place=place, type=declared, per=(), default=declared.values[0], overrides=FrozenMap(), unknown=True
    )
