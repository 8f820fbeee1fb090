"""A small system that has every path of a project with many values.

The method is data type reduction (McMillan, "Verification of infinite state systems by compositional model checking",
1999), with the environment constrained by invariants as in the CMP method (Chou, Mannava and Park, "A simple method for
parameterized verification of cache coherence protocols", 2004).

Each pool is given a few anonymous values: some that are *followed*, some *environment values*, and one that stands for
everything *outside*. The moves are compiled among the followed and the environment values, and the target among the
followed alone. The cells of the environment values then become parameters of each move.

The claim is that for every real path to a target, the abstraction has a path of as many calls. So if the abstraction
has no path, there is none. To see why, take any real path, and build the abstract one call by call. The aim is that
after each call, the cells of the followed values and all that belongs to no pool are as they really are.

1. Symmetry. Nothing in the project tells the values of a pool apart, except how their cells start (`symmetry.py`). So
   we may choose which real values the followed ones stand for. Each followed value may start in any way that a member
   of its pool does (`_starting_values`).

2. Followed values. Choose those that the last call involves, or the condition that is reached. `demand.py` bounds how
   many they are, and shows that among them the target comes out as it does among all values.

3. The environment. An earlier call may involve values that are not followed, though no more than its demand. Let the
   environment values play those, for this call only. Their cells are parameters, so choose for each what the real cell
   holds. The call then reads what it really reads, so its guard holds, and it does to the followed cells what it really
   does. What it writes to the environment's cells is dropped, since the next call chooses them afresh.

4. Pointers. A followed cell may point to a value that is not followed. Which environment value plays that one, if any,
   changes from call to call. So the stored pointer means only "not a followed value", and each move that reads it
   chooses again among the environment values and the outside one (`_move`). What a call reads through a pointer counts
   towards its demand, so the right choice is always there. The outside value stands for many real ones, so it would be
   wrong to read its cells or to compare it with itself. `anonymous_values.confined` sees to it that no answer depends
   on either.

5. Loops. An `any` or an `all` runs over the values in play only. That gives the real answer, because the value that
   decides the loop counts towards the demand and so is in play. A loop that no few values decide is replaced by a
   variable that takes any value before each call, and so can take the real one (`sums.py`). An effect that loops over a
   pool may assign only the cells of the round's own value, so the rounds that are left out change no followed cell.

6. Sums. A sum involves every value. It is the sum over the values in play plus a variable, the *rest*, for the others.
   If each term reads only its own value's cells, a call changes the rest by just what it does to the terms of the
   environment values (`_with_rests`), so the rest stays exact. Any other sum is treated like a loop that no few values
   decide.

7. Small sizes. A loop sees every value in play, even one that the call does not need, so each must stand for a
   different real value. That takes at least as many real values as the abstraction has. Smaller numbers get
   abstractions of their own (`covering`). A pool that nothing loops over needs no such care, since a value that no call
   involves then has no effect.

8. Assumed invariants. The environment's cells may be limited to what holds of every real value in every real state,
   since step 3 only ever chooses what a real cell holds. `EnvironmentInvariant` says how that is shown without arguing
   in a circle.

9. Least lengths. The abstract path has one move for each real call, after `Abstraction.extra_moves` that set up the
   start. So no real path is shorter than the abstraction's shortest, less those. A witness of that length is a shortest
   one. `ParametricProject.for_paths_of` gives a tighter bound where this one is too low.

10. Conversations. None of this depends on which conversation makes a call, so the abstraction is a system with own and
    shared variables like any other, and is then searched for any number of conversations. The same values are followed
    in all of them. The one exception is a test that a condition is false in every conversation, since each may need
    other values to show it. Such a test is made of the caller's conversation alone, which only adds paths.

11. Time and volatile cells. A wait clears the followed totals as it really does, and the environment's are chosen
    afresh anyway. Each move already has parameters for the volatile cells, whose start is unknown, so nothing is
    assumed of them. A sum over them is not tracked.

The converse is false: the environment can do what no real values could. A path of the abstraction is therefore never
reported. A project for which a step above would fail raises `NoAbstractionError`, and gets no proof from here.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import LOOPS, Node, World, evaluate
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Value
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Typed
from policyfuzz.system.parametric.anonymous_values import anonymous, confined
from policyfuzz.system.parametric.demand import (
    Demand,
    Involved,
    NoAbstractionError,
    enforced_conditions,
    state_conditions,
)
from policyfuzz.system.parametric.instances import with_ids
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.parametric.sums import KEY, OWN, Sum, general_form, key_of, with_sum_variables
from policyfuzz.system.parametric.symmetry import Pool
from policyfuzz.system.questions import Compiled, Question
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Domain, Move, Spend, System, Target

Asking = Callable[[Compiled], Question]
_MOST_ABSTRACTIONS = 40  # to cover the small sizes
_MOST_VALUES = 12  # of one pool, in one abstraction

CellKind = tuple[Hashable, ...]
"""The key of a variable that belongs to one value, with the value's pool in its place."""


@dataclass(frozen=True)
class AbstractionSize:
    """How many values of each pool are followed, and how many play the environment."""

    followed: Demand
    environment: Demand

    def in_play(self, pool: Pool) -> int:
        return self.followed[pool] + self.environment[pool]


class ParametricProject:
    """A project made ready for abstraction, with its demands. Raises `NoAbstractionError` if it cannot be.

    `per_call` is the most values of each pool that a call can involve, and `per_condition` the most that a condition on
    states can. `per_target` covers whatever a target can involve. It has at least one value of each pool, so that there
    is always a followed value to prove invariants of.
    """

    def __init__(self, scenario: Scenario, pools: Sequence[Pool]) -> None:
        self.original, self.pools = scenario, pools
        self.scenario, self.sums = with_sum_variables(scenario, pools)
        personal = (
            root
            for root in (*state_conditions(scenario), *enforced_conditions(scenario))
            if scenario.model.depends_on_conversation(root)
        )
        types = [node.value[1] if node.op in LOOPS else node.type for root in personal for node in root.walk()]
        if any(pool.is_in(each) for pool in pools for each in types):  # step 10
            self.scenario = replace(self.scenario, sees_others=False)
        self.per_condition = _most(Involved.in_condition(root, pools) for root in state_conditions(self.scenario))
        self.per_call = _most(
            Involved.in_call(self.scenario, each, pools) for each in self.scenario.model.actions.values()
        )
        if scenario.looks_after_calls:  # each rule, before the call and after it
            for root in 2 * state_conditions(self.scenario):
                self.per_call += Involved.in_condition(root, pools).demand
        for root in enforced_conditions(self.scenario, unless_existential=pools):
            self.per_call += Involved.in_condition(root, pools).demand
        last = self.per_condition if scenario.is_about_states else self.per_call | self.per_condition
        self.per_target = last | Counter(pools)

    def for_all_paths(self, *, knows_unbroken: bool = False) -> AbstractionSize:
        """The size of an abstraction that has the real paths of every length.

        With `knows_unbroken`, each call will assume that the target's condition is still false. The values that show it
        to be false must then be in play as well.
        """
        return AbstractionSize(self.per_target, self.per_call + (self.per_condition if knows_unbroken else Counter()))

    def for_paths_of(self, calls: int) -> AbstractionSize:
        """The size of an abstraction that has the real paths of at most so many calls, and says nothing of longer ones.

        It follows every value that those calls and the target can involve, so it needs no environment, and has few
        paths that are not real. If it has no path of that length, no real path is as short.
        """
        return AbstractionSize(
            Counter({pool: self.per_target[pool] + calls * self.per_call[pool] for pool in self.pools}), Counter()
        )


def looped_pools(scenario: Scenario, pools: Sequence[Pool]) -> list[Pool]:
    """The pools that something loops over. Only in these can a value that no call involves make a difference."""
    types = [node.value[1] for root in scenario.roots() for node in root.walk() if node.op in LOOPS]
    types += [over for action in scenario.model.actions.values() for each in action.effects for _, over in each.loops]
    return [pool for pool in pools if any(map(pool.is_in, types))]


def _most(each: Iterator[Involved]) -> Demand:
    most: Demand = Counter()
    for involved in each:
        most |= involved.demand
    return most


class OwnCell(NamedTuple):
    """A cell of a followed value, about which an invariant may be proven.

    `domain` is the values of its type, and `start` is one that it can start at. Of a pointer, only whether it is none
    carries over to other values' cells, since the value that it points to may be a different one for each.
    """

    kind: CellKind
    term: Term
    domain: Domain
    start: int
    is_pointer: bool


@dataclass(frozen=True)
class EnvironmentInvariant:
    """What may be assumed of the environment, because it has been shown of a followed value.

    `cells` holds the values that each kind of cell can have. `checking/parametric.py` shows that a followed cell keeps
    to them while assuming that the environment's cells do. That is induction, and not a circle. Take the first real
    state in which any value's cell leaves them, and follow that value. Every call up to that state read only cells that
    kept to them, so the abstraction has the path, in spite of the assumption.

    With `is_unbroken`, each move assumes that the target's condition is false before it. That holds along a path up to
    the first state that meets the target, and no later state matters.
    """

    cells: Mapping[CellKind, Domain] = FrozenMap()
    is_unbroken: bool = False


NO_INVARIANT = EnvironmentInvariant()


class Abstraction:
    """The abstraction of one size, from which a system and a target can be had for each question.

    Of each pool that something loops over, it stands for any number of values from `size.in_play(pool)` up. Its paths
    are longer by `extra_moves` than those that they stand for: where the start has to be chosen, a first move does so.
    """

    def __init__(self, project: ParametricProject, size: AbstractionSize, spend: Spend) -> None:
        self._project, self._spend = project, spend
        # Each pool has its followed values, then its environment values, and last the one for all that is outside. No
        # project can have a name that starts with a null character.
        names = {pool: [f"\0{n}.{i}" for i in range(size.in_play(pool) + 1)] for n, pool in enumerate(project.pools)}
        self._pool_of = {name: pool for pool, own in names.items() for name in own}
        self._followed = {pool: own[: size.followed[pool]] for pool, own in names.items()}
        self._environment = [name for pool, own in names.items() for name in own[size.followed[pool] : -1]]
        self._unfollowed = dict.fromkeys([*self._environment, *(own[-1] for own in names.values())])
        scenario, self._profiles = anonymous(project.scenario, names)
        pools = [Pool(members=tuple(own)) for own in names.values()]
        self._moves = self._lasts = confined(scenario, pools, [own[-1] for own in names.values()]).compiled(spend)
        self._encoding = encoding = self._moves.encoding
        # A target involves only followed values, so it is compiled a second time, over the same variables.
        if self._environment:
            self._lasts = confined(scenario, pools, self._unfollowed).compiled(spend, encoding)
        self._untracked = [encoding.cell(each.name, ()) for each in project.sums if not each.is_tracked]
        self._tracked = dict(self._terms_of_tracked_sums(scenario))
        # For each rest, the part of it that belongs to the environment values.
        self._shares = {
            number: t.add(*(terms[each] for each in self._environment if each in terms))
            for number, terms in self._tracked.items()
        }
        self._start, self._start_domains = self._starting_values()
        # The move that chooses the start is made once, so it cannot set what every conversation has for itself. Such a
        # variable may start at any value instead.
        self._unset = {n for n, value in self._start.items() if n in encoding.own and not isinstance(value, int)}
        self._start = {number: value for number, value in self._start.items() if number not in self._unset}
        self._started = encoding.number(("started",), 0, 1, 0, own=False)
        self._sorted_out: list[bool] = []
        self.extra_moves = int(any(not isinstance(value, int) for value in self._start.values()))
        self._systems: dict[Hashable, tuple[System, System]] = {}

    @property
    def _is_unfollowed(self) -> list[bool]:
        """For each variable, whether it belongs to a value that is not followed. A question may add variables."""
        if new := self._encoding.keys[len(self._sorted_out) :]:
            self._sorted_out += [any(value in self._unfollowed for value in _flat(key)) for key in new]
        return self._sorted_out

    def _terms_of_tracked_sums(self, scenario: Scenario) -> Iterator[tuple[int, dict[Value, Term]]]:
        """The variable of each rest that is kept exactly, with the term that each value adds to its sum.

        A rest whose key is not followed is a cell of the environment like any other, and may hold anything.
        """
        encoding = self._encoding
        for name, loop in _tracked_loops(scenario, self._project.sums).items():
            (term,), over, per = general_form(loop).operands, loop.value[1], scenario.model.state[name].per
            for index in itertools.product(*(each.values for each in per)):
                if self._unfollowed.keys().isdisjoint(index):
                    key = {KEY: Typed(encoding.code(index[0]), per[0])} if index else {}
                    names = {each: key | {OWN: Typed(encoding.code(each), over)} for each in over.values}
                    yield encoding.cell(name, index), {each: encoding.expression(term, names[each]) for each in names}

    def _starting_values(self) -> tuple[dict[int, Term], tuple[Domain, ...]]:
        """The starting values that the compiled project does not give, and the domains of the parameters in them.

        Each followed value starts by any one of its pool's profiles. A rest starts at 0 if every term does, or else as
        the whole sum less the terms that are counted apart. If neither is known, it stays unknown, which covers the
        real value.
        """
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
                share = t.add(*(term for value, term in terms.items() if value not in self._unfollowed))
                start[number] = t.subtract(whole, t.Substitution(known | start)(share))
        return start, tuple(domains)

    def _kind(self, number: int) -> CellKind | None:
        """The kind of a variable that belongs to exactly one value of a pool, and None for any other."""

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
        return tuple(sorted(self._encoding.code(each) for each in self._unfollowed if each in declared))

    def own_cells(self) -> Iterator[OwnCell]:
        """The cells of the first followed value of each pool, apart from those whose start is unknown."""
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
        """The abstraction with every asked call approved. It has the paths of every question, so its invariants hold
        for all of them.
        """
        return self._system(self._moves.careless, t.TRUE, known.cells)

    def question(self, asking: Asking, known: EnvironmentInvariant = NO_INVARIANT) -> Question:
        """The abstraction of one question: its system with an environment, and its target among the followed values."""
        whole, last = asking(self._moves), asking(self._lasts)
        unbroken = t.not_(whole.target.condition) if known.is_unbroken and not whole.target.last_moves else t.TRUE
        key = (id(whole.system), unbroken, known)
        if key not in self._systems:  # the first of the pair is kept so that its id stays taken
            self._systems[key] = whole.system, self._system(whole.system, unbroken, known.cells)
        system = self._systems[key][1]
        # The target may still mention cells of values that are not followed, such as in the other branches of a lookup
        # through a pointer. Along a real path, all that decides the target is followed, so those branches are not
        # taken. Approvals by such values are read too, and the lowest value says that there are none. That is safe,
        # since an approval that the call does rest on is counted in its demand, and so is by a followed value.
        unread = t.Substitution({n: each.low for n, each in enumerate(system.variables) if self._is_unfollowed[n]})
        lasts = (Move(move.params, self.once_started(unread(move.guard))) for move in last.target.last_moves)
        condition = self.once_started(unread(last.target.condition))
        return Question(system, Target(condition, tuple(lasts), last.target.any_path))

    def once_started(self, term: Term) -> Term:
        return t.and_(self._has_started, term)

    @property
    def _has_started(self) -> Term:
        return self._encoding.read(self._started) if self.extra_moves else t.TRUE

    def _system(self, whole: System, assumed: Term, cells: Mapping[CellKind, Domain]) -> System:
        """Abstract each move, with `assumed` added to its guard, and add the move that chooses the start if one is
        needed.
        """
        variables = list(self._encoding.variables)
        informed = (move if move.is_wait else move._replace(guard=t.and_(move.guard, assumed)) for move in whole.moves)
        moves = [self._move(move, cells) for move in informed]
        for number, value in self._start.items():
            variables[number] = variables[number]._replace(
                initial=value if isinstance(value, int) else variables[number].low
            )
        for number in self._unset:
            variables[number] = variables[number]._replace(initial=None)
        if self.extra_moves:
            fits = (t.between(value, variables[n].low, variables[n].high) for n, value in self._start.items())
            shared = ((number, value) for number, value in self._start.items() if number not in self._encoding.own)
            updates = (*shared, (self._started, t.TRUE))
            moves.append(Move(self._start_domains, t.and_(t.not_(self._has_started), *fits), updates))
        return System(tuple(variables), tuple(moves), self._encoding.scopes)

    def _move(self, move: Move, cells: Mapping[CellKind, Domain]) -> Move:
        """The move with the environment's cells as parameters, and without its writes to them (steps 3 to 5 above)."""
        self._spend(2 * move.size)
        move, encoding, params = self._with_rests(move), self._encoding, list(move.params)

        def chosen(domain: Domain) -> Term:
            params.append(domain)
            return t.param(len(params) - 1, domain[0], domain[-1])

        updates = [(number, value) for number, value in move.updates if not self._is_unfollowed[number]]
        anew: dict[int, Term] = {}
        for number in sorted(t.variables_of(move.guard).union(*(t.variables_of(value) for _, value in updates))):
            if self._is_unfollowed[number]:
                anew[number] = chosen(cells.get(self._kind(number) or ()) or self._domain(number))
            elif len(codes := self._pointer_codes(number)) > 1:
                # The environment values may now play other real values than when this pointer was written.
                held = t.var(number, *encoding.variables[number][:2])
                anew[number] = t.ite(t.one_of(held, codes), chosen(codes), held)
        substitute = t.Substitution(anew)
        updates = [(number, substitute(value)) for number, value in updates]
        updates += [(number, chosen(self._domain(number))) for number in self._untracked]
        return Move(tuple(params), self.once_started(substitute(move.guard)), tuple(updates), move.is_wait)

    def _with_rests(self, move: Move) -> Move:
        """The move with the rests of sums kept up to date (step 6 above).

        Between calls, a rest counts all values that are not followed. During a call, the loop itself counts the
        environment values, so their share is taken out of the rest first. Their share after the call is then put back.
        No other term changes, since it reads only the cells of a value that the call does not involve.

        The guard also requires that each rest stays within its bounds. A real rest always does, so no real path is
        lost.
        """
        touched = move.touched
        shares = {n: share for n, share in self._shares.items() if touched & (t.variables_of(share) | {n})}
        rests = {number: t.subtract(self._encoding.read(number), share) for number, share in shares.items()}
        during = t.Substitution(rests)
        updates = {number: during(value) for number, value in move.updates}
        after = {number: t.add(rests[number], t.Substitution(updates)(share)) for number, share in shares.items()}
        bounds = self._encoding.variables
        fits = (t.between(value, bounds[n].low, bounds[n].high) for n, value in (*rests.items(), *after.items()))
        return Move(move.params, t.and_(during(move.guard), *fits), tuple((updates | after).items()), move.is_wait)


def _flat(key: tuple[Any, ...]) -> list[Any]:
    return [part for each in key for part in (_flat(each) if isinstance(each, tuple) else [each])]


def _tracked_loops(scenario: Scenario, sums: Sequence[Sum]) -> dict[str, Node]:
    """By the name of its rest, each tracked sum as it now stands in the project."""
    names = {each.name for each in sums if each.is_tracked}
    pairs = (node.operands for root in scenario.roots() for node in root.walk() if node.op == "+")
    return {pair[-1].value: pair[0] for pair in pairs if pair[-1].op == "cell" and pair[-1].value in names}


def _sum_at_start(loop: Node, model: Model) -> int | None:
    """The value of a sum at the start, or None if it depends on an unknown cell, a key, or the number of values."""
    is_unknown = any(node.op == "cell" and model.state[node.value].unknown for node in loop.walk())
    if is_unknown or key_of(loop) or loop.value[1].open_name:
        return None
    return int(evaluate(loop, {}, _InitialWorld(model)))


@dataclass(frozen=True)
class _InitialWorld(World):
    """The starting state, as far as evaluating a sum needs it."""

    model: Model

    def cell(self, name: str, index: tuple[Value, ...]) -> Value:
        return self.model.state[name].initial(index)

    def labels(self, holder: str) -> frozenset[str]:
        return self.model.initial_labels(holder)

    def _ids(self, type_name: str) -> Sequence[str]:
        return [type_name]


def covering(project: ParametricProject, size: AbstractionSize) -> Iterator[tuple[ParametricProject, AbstractionSize]]:
    """The abstractions that together stand for every number of values (step 7 above).

    A loop can tell few values from many: "all orders are paid" is easier to meet with one order than with three. So for
    each open type that is looped over, every number of ids below `size.in_play` is a case of its own, and one more case
    stands for all larger numbers. There is an abstraction for each combination of cases. A proof must hold in all of
    them, and a least length is the least of theirs.

    In a small case, all the ids of the type are followed and none is left for the environment. Making it a listed type
    instead would change what a call demands of the other pools.
    """
    looped = looped_pools(project.original, project.pools)
    sizes = {pool: range(size.in_play(pool)) for pool in looped if pool.open_name}  # 0 means "that many or more"
    if (
        any(len(pool.members) < size.in_play(pool) for pool in looped if pool.members)
        or any(size.in_play(pool) > _MOST_VALUES for pool in project.pools)
        or math.prod(map(len, sizes.values())) > _MOST_ABSTRACTIONS
    ):
        raise NoAbstractionError
    for choice in itertools.product(*sizes.values()):
        small = {pool: count for pool, count in zip(sizes, choice, strict=True) if count}
        if small and len(small) == len(project.pools):  # with no other pool, it can be exact
            counts = {pool.open_name: count for pool, count in small.items()}
            yield ParametricProject(with_ids(project.original, counts), []), AbstractionSize(Counter(), Counter())
        else:
            environment = Counter({pool: count for pool, count in size.environment.items() if pool not in small})
            yield project, AbstractionSize(Counter({**size.followed, **small}), environment)
