"""A small system that has every path of a project with many values.

Take any real path to a target. Let the followed values be those that its last call, or the condition that it reaches,
involves. In each earlier call, let passers-by play the other values that the call involves, with the cells that those
really have. The followed cells and all that belongs to no pool then change exactly as they really do.

So the moves are compiled among the followed values and the passers-by, and the target among the followed alone. The
passers-by's cells become parameters. Each pool has one more value, which no call involves: a pointer holds it for any
value that is not in play.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import Node, World, evaluate
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Value
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Typed
from policyfuzz.system.parametric.anonymous_values import anonymous, confined
from policyfuzz.system.parametric.demand import Demand, Involved, NoAbstractionError, state_conditions
from policyfuzz.system.parametric.instances import with_ids
from policyfuzz.system.parametric.scenario import LOOPS, Scenario
from policyfuzz.system.parametric.sums import KEY, OWN, Sum, general_form, key_of, with_sum_variables
from policyfuzz.system.parametric.symmetry import Pool
from policyfuzz.system.questions import Compiled, Question
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Domain, IntVariable, Move, Spend, System, Target

Asking = Callable[[Compiled], Question]
CellKind = tuple[Hashable, ...]
"""The key of a variable that belongs to one value, with the value's pool in its place."""


@dataclass(frozen=True)
class AbstractionSize:
    """How many values of each pool are followed, and how many pass by."""

    followed: Demand
    passing: Demand

    def size(self, pool: Pool) -> int:
        return self.followed[pool] + self.passing[pool]


class ParametricProject:
    """A project that has abstractions. Raises `NoAbstractionError` for one that has none."""

    def __init__(self, scenario: Scenario, pools: Sequence[Pool]) -> None:
        self.original, self.pools = scenario, pools
        self.scenario, self.sums = with_sum_variables(scenario, pools)
        self.per_condition = _most(Involved.in_condition(root, pools) for root in state_conditions(self.scenario))
        self.per_call = _most(
            Involved.in_call(self.scenario, each, pools) for each in self.scenario.model.actions.values()
        )
        if scenario.looks_after_calls:  # each rule, before the call and after it
            for root in 2 * state_conditions(self.scenario):
                self.per_call += Involved.in_condition(root, pools).demand
        last = self.per_condition if scenario.is_about_states else self.per_call | self.per_condition
        self.per_target = last | Counter(pools)

    def for_all_paths(self, *, knows_unbroken: bool = False) -> AbstractionSize:
        """With `knows_unbroken`, each call also involves the values that show the target's condition to be false."""
        return AbstractionSize(self.per_target, self.per_call + (self.per_condition if knows_unbroken else Counter()))

    def for_paths_of(self, calls: int) -> AbstractionSize:
        """Follows every value that so many calls can involve, and so has few paths that are not real."""
        return AbstractionSize(
            Counter({pool: self.per_target[pool] + calls * self.per_call[pool] for pool in self.pools}), Counter()
        )


def looped_pools(scenario: Scenario, pools: Sequence[Pool]) -> list[Pool]:
    """Only with these can a value that takes part in no call make a difference."""
    types = [node.value[1] for root in scenario.roots() for node in root.walk() if node.op in LOOPS]
    types += [over for action in scenario.model.actions.values() for each in action.effects for _, over in each.loops]
    return [pool for pool in pools if any(map(pool.is_in, types))]


def _most(each: Iterator[Involved]) -> Demand:
    most: Demand = Counter()
    for involved in each:
        most |= involved.demand
    return most


class OwnCell(NamedTuple):
    """A cell of a followed value, the values of its type, and one that it can start at.

    Of a pointer, only whether it is none says anything about another value's cell.
    """

    kind: CellKind
    term: Term
    domain: Domain
    start: int
    is_pointer: bool


@dataclass(frozen=True)
class EnvironmentInvariant:
    """What may be assumed of the passers-by, since it has been shown of any value that is followed.

    `cells` holds the values that each kind of cell can have. `is_unbroken` is true up to the first state that meets a
    target, and no later one matters.
    """

    cells: Mapping[CellKind, Domain] = FrozenMap()
    is_unbroken: bool = False


NO_INVARIANT = EnvironmentInvariant()


class Abstraction:
    """It stands for worlds that have at least as many values as the cast, of each pool that something loops over.

    Its paths are longer by `extra_moves` than those that they stand for.
    """

    def __init__(self, project: ParametricProject, cast: AbstractionSize, spend: Spend) -> None:
        self._project, self._spend = project, spend
        names = {pool: [f"\0{n}.{i}" for i in range(cast.size(pool) + 1)] for n, pool in enumerate(project.pools)}
        self._pool_of = {name: pool for pool, own in names.items() for name in own}
        self._followed = {pool: own[: cast.followed[pool]] for pool, own in names.items()}
        self._passing = [name for pool, own in names.items() for name in own[cast.followed[pool] : -1]]
        self._others = dict.fromkeys([*self._passing, *(own[-1] for own in names.values())])
        scenario, self._profiles = anonymous(project.scenario, names)
        pools = [Pool(members=tuple(own)) for own in names.values()]
        self._moves = self._lasts = confined(scenario, pools, [own[-1] for own in names.values()]).compiled(spend)
        self._encoding = encoding = self._moves.encoding
        if self._passing:
            self._lasts = confined(scenario, pools, self._others).compiled(spend, encoding)
        self._loose = [encoding.cell(each.name, ()) for each in project.sums if not each.is_tracked]
        self._tracked = dict(self._terms_of_tracked_sums(scenario))
        self._shares = {
            number: t.add(*(terms[each] for each in self._passing if each in terms))
            for number, terms in self._tracked.items()
        }
        self._start, self._start_domains = self._starting_values()
        self._is_passing = [any(value in self._others for value in _flat(key)) for key in encoding.keys]
        self.extra_moves = int(any(not isinstance(value, int) for value in self._start.values()))
        self._systems: dict[Hashable, tuple[System, System]] = {}

    def _terms_of_tracked_sums(self, scenario: Scenario) -> Iterator[tuple[int, dict[Value, Term]]]:
        """Each rest that is kept, with what each value adds to its sum. One whose key passes by may be anything."""
        encoding = self._encoding
        for name, loop in _tracked_loops(scenario, self._project.sums).items():
            (term,), over, per = general_form(loop).operands, loop.value[1], scenario.model.state[name].per
            for index in itertools.product(*(each.values for each in per)):
                if self._others.keys().isdisjoint(index):
                    key = {KEY: Typed(encoding.code(index[0]), per[0])} if index else {}
                    names = {each: key | {OWN: Typed(encoding.code(each), over)} for each in over.values}
                    yield encoding.cell(name, index), {each: encoding.expression(term, names[each]) for each in names}

    def _starting_values(self) -> tuple[dict[int, Term], tuple[Domain, ...]]:
        """Each followed value starts by one of its pool's profiles, and a rest as what is left of the whole sum."""
        encoding, start, domains = self._encoding, dict[int, Term](), list[Domain]()
        for pool, profiles in self._profiles.items():
            for value in self._followed[pool] if profiles[0] else ():
                chosen = t.param(len(domains), 0, len(profiles) - 1)
                domains.append(range(len(profiles)))
                for name in profiles[0]:
                    codes = [encoding.code(each[name], encoding.model.state[name].type) for each in profiles]
                    start[encoding.cell(name, (value,))] = t.select(chosen, dict(enumerate(codes)))
        model, keys = self._project.original.model, encoding.keys
        known = {n: each.initial for n, each in enumerate(encoding.variables) if each.initial is not None}
        alike = {n: known[n] for n in known if keys[n][0] == "cell" and not model.state[str(keys[n][1])].overrides}
        for number, terms in self._tracked.items():
            general = next(each.loop for each in self._project.sums if each.name == keys[number][1])
            if all(t.Substitution(alike)(term) == 0 for term in terms.values()):
                start[number] = 0
            elif (whole := _sum_at_start(general, model)) is not None:
                share = t.add(*(term for value, term in terms.items() if value not in self._others))
                start[number] = t.subtract(whole, t.Substitution(known | start)(share))
        return start, tuple(domains)

    def _kind(self, number: int) -> CellKind | None:
        def pooled(key: tuple[Any, ...]) -> CellKind:
            return tuple(pooled(part) if isinstance(part, tuple) else self._pool_of.get(part, part) for part in key)

        key = self._encoding.keys[number]
        return pooled(key) if sum(part in self._pool_of for part in _flat(key)) == 1 else None

    def _domain(self, number: int) -> Domain:
        key, variable = self._encoding.keys[number], self._encoding.variables[number]
        if key[0] == "cell":
            return self._encoding.domain(self._encoding.model.state[str(key[1])].type)
        return range(variable.low, variable.high + 1)

    def _pointer_codes(self, number: int) -> tuple[int, ...]:
        """The codes of the values that are not followed, if the variable is a pointer."""
        key = self._encoding.keys[number]
        declared = self._encoding.model.state[str(key[1])].type if key[0] == "cell" else ()
        return tuple(sorted(self._encoding.code(each) for each in self._others if each in declared))

    def own_cells(self) -> Iterator[OwnCell]:
        """One of each kind whose start is known."""
        firsts, encoding = {own[0] for own in self._followed.values()}, self._encoding
        for number, variable in enumerate(encoding.variables):
            kind, domain = self._kind(number), self._domain(number)
            if kind and variable.initial is not None and not firsts.isdisjoint(_flat(encoding.keys[number])):
                start = t.value_of(self._start.get(number, variable.initial), (), [0] * len(self._start_domains))
                if not self._pointer_codes(number):
                    yield OwnCell(kind, encoding.read(number), domain, start, is_pointer=False)
                elif encoding.decode(start, encoding.model.state[str(kind[1])].type) is None:
                    yield OwnCell(kind, encoding.read(number), domain, start, is_pointer=True)

    def careless_system(self, known: EnvironmentInvariant) -> System:
        return self._system(self._moves.careless, t.TRUE, known.cells)

    def question(self, asking: Asking, known: EnvironmentInvariant = NO_INVARIANT) -> Question:
        whole, last = asking(self._moves), asking(self._lasts)
        unbroken = t.not_(whole.target.condition) if known.is_unbroken and not whole.target.last_moves else t.TRUE
        key = (id(whole.system), unbroken, known)
        if key not in self._systems:  # the first of the pair is kept so that its id stays taken
            self._systems[key] = whole.system, self._system(whole.system, unbroken, known.cells)
        system = self._systems[key][1]
        # Where the path is real, these are read only in branches that are not taken.
        unread = t.Substitution({n: each.low for n, each in enumerate(system.variables[:-1]) if self._is_passing[n]})
        lasts = (Move(move.params, self.once_started(unread(move.guard))) for move in last.target.last_moves)
        condition = self.once_started(unread(last.target.condition))
        return Question(system, Target(condition, tuple(lasts), last.target.any_path))

    def once_started(self, term: Term) -> Term:
        return t.and_(self._has_started, term)

    @property
    def _has_started(self) -> Term:
        return t.var(len(self._is_passing), 0, 1) if self.extra_moves else t.TRUE

    def _system(self, whole: System, assumed: Term, cells: Mapping[CellKind, Domain]) -> System:
        variables = list(self._encoding.variables[: len(self._is_passing)])
        moves = [self._move(move._replace(guard=t.and_(move.guard, assumed)), cells) for move in whole.moves]
        for number, value in self._start.items():
            variables[number] = variables[number]._replace(
                initial=value if isinstance(value, int) else variables[number].low
            )
        if self.extra_moves:
            fits = (t.between(value, variables[n].low, variables[n].high) for n, value in self._start.items())
            updates = (*self._start.items(), (len(variables), t.TRUE))
            moves.append(Move(self._start_domains, t.and_(t.not_(self._has_started), *fits), updates))
        return System((*variables, IntVariable(0, 1, 0)), tuple(moves))

    def _move(self, move: Move, cells: Mapping[CellKind, Domain]) -> Move:
        self._spend(2 * move.size)
        move, encoding, params = self._with_rests(move), self._encoding, list(move.params)

        def chosen(domain: Domain) -> Term:
            params.append(domain)
            return t.param(len(params) - 1, domain[0], domain[-1])

        updates = [(number, value) for number, value in move.updates if not self._is_passing[number]]
        anew: dict[int, Term] = {}
        for number in sorted(t.variables_of(move.guard).union(*(t.variables_of(value) for _, value in updates))):
            if self._is_passing[number]:
                anew[number] = chosen(cells.get(self._kind(number) or ()) or self._domain(number))
            elif len(codes := self._pointer_codes(number)) > 1:  # the passers-by of the last call are gone
                held = t.var(number, *encoding.variables[number][:2])
                anew[number] = t.ite(t.one_of(held, codes), chosen(codes), held)
        substitute = t.Substitution(anew)
        updates = [(number, substitute(value)) for number, value in updates]
        updates += [(number, chosen(self._domain(number))) for number in self._loose]
        return Move(tuple(params), self.once_started(substitute(move.guard)), tuple(updates))

    def _with_rests(self, move: Move) -> Move:
        """Between calls a rest counts all values that are not followed. During one, the passers-by count themselves."""
        touched = t.variables_of(move.guard).union(*(t.variables_of(value) | {n} for n, value in move.updates))
        shares = {n: share for n, share in self._shares.items() if touched & (t.variables_of(share) | {n})}
        rests = {number: t.subtract(self._encoding.read(number), share) for number, share in shares.items()}
        during = t.Substitution(rests)
        updates = {number: during(value) for number, value in move.updates}
        after = {number: t.add(rests[number], t.Substitution(updates)(share)) for number, share in shares.items()}
        bounds = self._encoding.variables
        fits = (t.between(value, bounds[n].low, bounds[n].high) for n, value in (*rests.items(), *after.items()))
        return Move(move.params, t.and_(during(move.guard), *fits), tuple((updates | after).items()))


def _flat(key: tuple[Any, ...]) -> list[Any]:
    return [part for each in key for part in (_flat(each) if isinstance(each, tuple) else [each])]


def _tracked_loops(scenario: Scenario, sums: Sequence[Sum]) -> dict[str, Node]:
    """By the name of its rest, each tracked sum as it now stands in the project."""
    names = {each.name for each in sums if each.is_tracked}
    pairs = (node.operands for root in scenario.roots() for node in root.walk() if node.op == "+")
    return {pair[-1].value: pair[0] for pair in pairs if pair[-1].op == "cell" and pair[-1].value in names}


def _sum_at_start(loop: Node, model: Model) -> int | None:
    """None where it depends on an unknown start, on a key, or on how many values there are."""
    is_unknown = any(node.op == "cell" and model.state[node.value].unknown for node in loop.walk())
    if is_unknown or key_of(loop) or loop.value[1].open_name:
        return None
    return int(evaluate(loop, {}, _InitialWorld(model)))


@dataclass(frozen=True)
class _InitialWorld(World):
    model: Model

    def cell(self, name: str, index: tuple[Value, ...]) -> Value:
        return self.model.state[name].initial(index)

    def labels(self, holder: str) -> frozenset[str]:
        return self.model.initial_labels(holder)

    def _ids(self, type_name: str) -> Sequence[str]:
        return [type_name]


# The abstractions that together stand for every number of values. A loop can tell a world that is smaller than a cast
# from a larger one, so the smaller ones come one by one. All the ids of a small type are then followed. Listing them
# instead would change what a call demands of the other pools.

_MOST_WORLDS = 40
_MOST_VALUES = 12  # of one pool


def covering(project: ParametricProject, cast: AbstractionSize) -> Iterator[tuple[ParametricProject, AbstractionSize]]:
    looped = looped_pools(project.original, project.pools)
    sizes = {pool: range(cast.size(pool)) for pool in looped if pool.open_name}  # 0 is for the cast's size and more
    if (
        any(len(pool.members) < cast.size(pool) for pool in looped if pool.members)
        or any(cast.size(pool) > _MOST_VALUES for pool in project.pools)
        or math.prod(map(len, sizes.values())) > _MOST_WORLDS
    ):
        raise NoAbstractionError
    for choice in itertools.product(*sizes.values()):
        small = {pool: size for pool, size in zip(sizes, choice, strict=True) if size}
        if small and len(small) == len(project.pools):  # with no other pool, it can be exact
            counts = {pool.open_name: size for pool, size in small.items()}
            yield ParametricProject(with_ids(project.original, counts), []), AbstractionSize(Counter(), Counter())
        else:
            passing = Counter({pool: count for pool, count in cast.passing.items() if pool not in small})
            yield project, AbstractionSize(Counter({**cast.followed, **small}), passing)
