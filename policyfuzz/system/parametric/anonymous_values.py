"""Rewrite a project for the abstraction: give each pool a few anonymous values, and confine calls and loops to some.

These are the two rewritings behind the data type reduction in `abstraction.py`. Both give an ordinary project, which
goes through the same compiler as any other.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import LOOPS, Expression, Node, literal
from policyfuzz.language.spec import Action, Actor, Budget, ForbiddenState, Permission, Spec, Variable
from policyfuzz.language.values import BOOL, Type, Value
from policyfuzz.system.parametric.demand import Involved, free_names
from policyfuzz.system.parametric.scenario import Retyping, Scenario, with_values
from policyfuzz.system.parametric.symmetry import Pool

_MOST_PROFILES = 64
Profile = Mapping[str, Value]
"""How one value's cells start, by variable."""


def anonymous(scenario: Scenario, names: Mapping[Pool, Sequence[str]]) -> tuple[Scenario, dict[Pool, list[Profile]]]:
    """The project in which each pool has just these names, and the ways in which a member of each can start."""
    pool_of = {member: pool for pool in names for member in pool.members}

    def renamed(values: Iterable[Value]) -> list[Value]:
        return list(dict.fromkeys(new for old in values for new in (names[pool_of[old]] if old in pool_of else [old])))

    def values(declared: Type) -> Type:
        own = [pool for pool in names if pool.is_in(declared)]
        return declared if not own else Type.of(names[own[0]] if declared.open_name else renamed(declared.values))

    def with_actors(spec: Spec) -> Spec:
        def changed(entry: Permission | Budget) -> Permission | Budget:
            return replace(entry, actors=frozenset(map(str, renamed(entry.actors))))

        permissions = None if spec.permissions is None else tuple(map(changed, spec.permissions))
        parts = {"default": spec.default and changed(spec.default), "budgets": tuple(map(changed, spec.budgets))}
        return replace(spec, permissions=permissions, **parts)  # type: ignore[arg-type]

    def in_lists(node: Node) -> Node:
        value = tuple(renamed(node.value)) if node.op == "in" else node.value
        return Node(node.op, node.type, tuple(map(in_lists, node.operands)), value)

    state, profiles = _without_members(scenario.model.state, pool_of, list(names))
    actors = {
        str(new): replace(old, id=str(new)) for old in _one_of_each(scenario, pool_of) for new in renamed([old.id])
    }
    changed = Retyping(values).scenario(scenario.with_model(state=state, actors=actors))
    return changed.rewritten(in_lists).with_specs(with_actors), profiles


def _one_of_each(scenario: Scenario, pool_of: Mapping[str, Pool]) -> list[Actor]:
    """The actors, with only one from each pool."""
    return list({pool_of.get(name, name): actor for name, actor in scenario.model.actors.items()}.values())


def _without_members(
    state: Mapping[str, Variable], pool_of: Mapping[str, Pool], pools: Sequence[Pool]
) -> tuple[dict[str, Variable], dict[Pool, list[Profile]]]:
    """The state without any mention of the pools' members, and the *profiles*: the ways in which a member can start.

    A table with one index goes into the profiles, which keep a member's cells together. A table becomes unknown instead
    if it has several indexes, starts with members as its values, or makes the profiles too many. An unknown table may
    start at any values, among them the real ones, so that only adds paths.
    """
    tables = [each for each in state.values() if any(part in pool_of for index in each.overrides for part in index)]
    unknown = {each.id for each in state.values() if any(value in pool_of for value in each.overrides.values())}
    unknown |= {each.id for each in tables if len(each.per) > 1}
    plain = sorted(
        (each for each in tables if each.id not in unknown), key=lambda each: len({*each.overrides.values()})
    )
    while True:
        profiles = {pool: _profiles(pool, plain) for pool in pools}
        if all(len(each) <= _MOST_PROFILES for each in profiles.values()):
            break
        unknown.add(plain.pop().id)
    changed = {}
    for name, variable in state.items():
        kept = {index: value for index, value in variable.overrides.items() if pool_of.keys().isdisjoint(index)}
        is_unknown = variable.unknown or name in unknown
        changed[name] = replace(variable, unknown=is_unknown, overrides=FrozenMap({} if is_unknown else kept))
    return changed, profiles


def _profiles(pool: Pool, tables: Sequence[Variable]) -> list[Profile]:
    own = [each for each in tables if not each.unknown and pool.is_in(each.per[0])]
    found = (FrozenMap({each.id: each.initial((member,)) for each in own}) for member in pool.members)
    return list(dict.fromkeys(found)) or [{}]


def _cells_of(variable: str, node: Node, inner: frozenset[str] = frozenset()) -> Iterator[Node]:
    """The cells whose index names this loop variable, and none of a loop further in, which may reuse its name."""
    if node.op == "cell" and variable in free_names(node) and inner.isdisjoint(free_names(node)):
        yield node
    for operand in node.operands:
        yield from _cells_of(variable, operand, inner | {node.value[0]} if node.op in LOOPS else inner)


def confined(scenario: Scenario, pools: Sequence[Pool], outside: Collection[str]) -> Scenario:
    """The project in which no call and no loop involves one of the `outside` values. `pools` hold the anonymous names.

    Actors, arguments and loops range over the other values only. Each call and each condition also requires that the
    pointers that it reads lead to one of those. This loses no real path, because the demand counts all of these values,
    so the abstraction has room to keep them inside. It matters because one outside value stands for many real ones: two
    pointers that both hold it need not be equal.
    """

    def inside(declared: Type) -> Type:
        return with_values(declared, lambda plain: Type.of(each for each in plain.values if each not in outside))

    def stays_inside(pointers: Iterable[Node]) -> list[Node]:
        tests = (Node("in", BOOL, (each,), tuple(out for out in outside if out in each.type)) for each in pointers)
        return [Node("not", BOOL, (test,)) for test in tests]

    def is_pooled(declared: Type) -> bool:
        return any(pool.is_in(declared) for pool in pools)

    def in_loops(node: Node) -> Node:
        operands = tuple(map(in_loops, node.operands))
        if node.op not in LOOPS or not is_pooled(node.value[1]):
            return replace(node, operands=operands)
        variable, (body,) = node.value[0], operands
        own = dict.fromkeys(each for each in _cells_of(variable, body) if is_pooled(each.type))
        # A round whose own pointers lead outside cannot be evaluated, so it is skipped. The round that decides an `any`
        # or an `all` is never skipped, since the demand counts its pointers too. A tracked sum only compares a pointer
        # with a value in play, which needs no skipping.
        if own and node.op != "sum":
            body = Node("if", BOOL, (Node("and", BOOL, tuple(stays_inside(own))), body, literal(node.op == "all")))
        return Node(node.op, node.type, (body,), (variable, inside(node.value[1])))

    def action(old: Action) -> Action:
        tests = stays_inside(Involved.in_call(scenario, old, pools).pointers)
        return replace(old, requires=(*old.requires, *(Expression("", test) for test in tests)))

    def condition(old: Expression) -> Expression:
        tests = stays_inside(Involved.in_condition(old.root, pools).pointers)
        return replace(old, root=Node("and", BOOL, (*tests, old.root)))

    scenario = scenario.with_enforced_conditions(condition)
    spec = scenario.spec
    rules = {
        key: replace(rule, when=condition(rule.when)) if isinstance(rule, ForbiddenState) else rule
        for key, rule in spec.rules.items()
    }
    goals = {key: replace(goal, reach=goal.reach and condition(goal.reach)) for key, goal in spec.goals.items()}
    actions = {name: action(each) for name, each in scenario.model.actions.items()}
    required = replace(scenario, spec=replace(spec, rules=rules, goals=goals)).with_model(actions=actions)
    return required.rewritten(in_loops, inside)
