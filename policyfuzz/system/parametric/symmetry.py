"""Find the pools: sets of values that a project treats alike.

Values are symmetric if swapping any two of them, in the state and in every call, turns each path into another path and
keeps each target. The ids of an open type are so by construction: a project cannot write one down, order them or do
arithmetic on them. Such a type is a scalarset (Ip and Dill, "Better verification through symmetry", 1996).

Listed names are symmetric if nothing in the project's text tells them apart. An expression can only compare names, test
whether one is in a list, index a table with one, or loop over a type. So it is enough that they are in the same types
and lists, where a literal is a list of one. Outside expressions, a name matters as an actor, by its roles, budgets and
context, and as text in a store or a resource pattern. `listed_pools` checks each of these.

The starting state need not be symmetric. The abstraction lets each followed value start as any member does.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from policyfuzz.language.expressions.tree import LOOPS
from policyfuzz.language.spec import Action, Model
from policyfuzz.language.values import Type, Value
from policyfuzz.system.parametric.scenario import Scenario

LEAST_POOL = 8
LEAST_CALLS = 300  # with fewer ways to choose among pooled values, the whole project is as quick to search
LEAST_BITS = 300  # but few calls can still change this much state, such as an amount for each of 20 invoices


@dataclass(frozen=True, eq=False)
class Pool:
    """All values of the open type `open_name`, or else the listed `members`.

    Members may start with different values in their cells. They differ in nothing else.
    """

    open_name: str = ""
    members: tuple[str, ...] = ()

    def is_in(self, declared: Type) -> bool:
        """Whether the type has this pool's values. A type has all of a pool or none of it, so one member tells."""
        if self.open_name or declared.open_name:
            return declared.open_name == self.open_name
        return declared.kind != "set" and self.members[0] in declared


def calls_over_long_lists(model: Model) -> int:
    """How many ways there are to choose the actors and arguments that have many names."""

    def choices(action: Action) -> int:
        names = (each.element.size for each in action.fields.values() if each.element.kind == "name")
        return math.prod(size for size in names if size >= LEAST_POOL)

    return sum(count for action in model.actions.values() if (count := choices(action)) > 1)


def _bits_over_long_lists(model: Model) -> int:
    tables = (each for each in model.state.values() if not each.constant)
    return sum(
        (table.type.size - 1).bit_length() * index.size
        for table in tables
        for index in table.per
        if index.kind == "name" and index.size >= LEAST_POOL
    )


def find_pools(scenario: Scenario) -> list[Pool]:
    """The pool of each open type, and those of listed names if searching the whole project would be slow."""
    pools = [Pool(name) for name in scenario.model.open_types]
    is_large = (
        calls_over_long_lists(scenario.model) >= LEAST_CALLS or _bits_over_long_lists(scenario.model) >= LEAST_BITS
    )
    return pools + (listed_pools(scenario) if is_large else [])


def listed_pools(scenario: Scenario) -> list[Pool]:
    """The large sets of listed names that are symmetric.

    Each name gets a mark for everything that could tell it from another, and names with the same marks form a pool.
    """
    marks: dict[Value, list[Hashable]] = defaultdict(list)
    for number, group in enumerate(_groups(scenario)):
        for value in group:
            marks[value].append(number)
    for value in _singled_out(scenario):
        marks[value].append(value)
    for actor in scenario.model.actors.values():
        marks[actor.id] += [frozenset(actor.roles), actor.context, actor.prompt]
        if actor.shares_context:  # neither acts on a context of its own alone, as the members of a pool must
            marks[actor.id].append(actor.id)
            marks[actor.shares_context].append(actor.shares_context)
    alike: dict[Hashable, list[str]] = defaultdict(list)
    for value, own in marks.items():
        if isinstance(value, str):
            alike[tuple(own)].append(value)
    return [Pool(members=tuple(each)) for each in alike.values() if len(each) >= LEAST_POOL]


def _groups(scenario: Scenario) -> list[tuple[Value, ...]]:
    """Every list of names in the project. A literal is a list of one."""
    model = scenario.model
    types = [each for action in model.actions.values() for each in action.fields.values()]
    types += [each for variable in model.state.values() for each in (variable.type, *variable.per)]
    types += [over for action in model.actions.values() for effect in action.effects for _, over in effect.loops]
    lists = [tuple(sorted(budget.actors)) for spec in scenario.specs for budget in spec.budgets]
    for node in (node for root in scenario.roots() for node in root.walk()):
        types += [node.type, *([node.value[1]] if node.op in LOOPS else [])]
        lists += [node.value] if node.op == "in" else []
    distinct = {id(each.element): each.element for each in types if each.element.kind == "name"}
    return list(dict.fromkeys([*(tuple(each.values) for each in distinct.values()), *lists]))


def _singled_out(scenario: Scenario) -> Iterator[Value]:
    """The names that are in no pool: those whose very text matters, members of sets, and variables' defaults."""
    model = scenario.model
    yield from (*model.stores, *model.labels, *(variable.default for variable in model.state.values()))
    for action in model.actions.values():
        fields = action.template_fields
        stores = (*action.reads, *action.writes, *itertools.chain(*action.copies))
        types = [fields[name] for each in stores for name in each.fields]
        types += [each for each in fields.values() if each.kind == "set"]
        for entry in (entry for spec in scenario.specs for entry in spec.permissions_by_action[action.id]):
            types += [each for way in action.resource.ways_to_match(entry.resource, fields) for each in way.values()]
        yield from (value for each in types if each.element.kind == "name" for value in each.element.values)
