"""Cut a system down to what one target depends on, by cone of influence reduction.

See Clarke, Grumberg and Peled, "Model Checking", 1999. Every reduction here keeps both the answer and the length of the
shortest path, and a path in a slice is a path in the whole system.

The *cone of influence* of a target is the least set of variables that holds those that the target reads and is closed
in this sense: if a move writes to the cone, then the cone holds whatever is read by that move's guard and by the value
written. The slice has those variables, and the moves that write to them.

- A path of the slice is a path of the whole system. Each of its moves has a guard that reads only the cone, so it can
  be made in the whole system too, and does the same to the cone.
- A path of the whole system gives a path of the slice that is no longer. Any move that is not in the slice leaves the
  cone as it was, so taking it out changes neither the guards of the moves that stay nor the target.

Both arguments hold as they stand for any number of conversations. Each has the same moves, so the cone is the same for
all of them, and a guard that reads another conversation's variable brings that variable into the cone.

Four more steps make slices smaller, and each has its argument where it is done. `constants` finds variables that never
change. `merged` joins last moves that are nearly the same. `Slicer.plan` splits a target into parts. `parameters.py`
drops values of parameters.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from policyfuzz.system import terms as t
from policyfuzz.system.parameters import Narrowed, narrow
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import Domain, Firing, Move, MovePath, Spend, System, Target, paced

LEAST_MERGED = 64  # fewer last moves than this are not worth merging

Origins = tuple[tuple[int, Narrowed], ...]
"""For each move of a slice, its position in the whole system and the way back to its parameters there."""


@dataclass(frozen=True)
class Slice:
    """A small system, numbered from zero so that alike slices are equal, and the way back to the whole one."""

    system: System
    target: Target
    variables: tuple[int, ...]
    moves: Origins
    last_moves: Origins
    whole: System | None = None  # needed only to tell merged last moves apart
    mergers: Mapping[int, Merger] = field(default_factory=dict)

    def restore(self, path: MovePath) -> MovePath:
        """The same path in terms of the whole system's moves and parameters."""

        def original(firing: Firing, origins: Origins) -> Firing:
            index, narrowed = origins[firing.move]
            return Firing(index, narrowed.original_params(firing.params), firing.conversation)

        moves = tuple(original(firing, self.moves) for firing in path.moves)
        last = original(path.last, self.last_moves) if path.last else None
        if last and self.whole and (merger := self.mergers.get(last.move)):
            last = Firing(merger.positions[self.whole.state_after(moves)[merger.variable]], last.params)
        return MovePath(moves, last)


@dataclass(frozen=True)
class SlicePlan:
    """The slices to search for one target.

    The target is met when `any` one slice's target is, or when `all` are. Slices that are all needed share no variable
    and no move.
    """

    needs: Literal["any", "all"]
    slices: tuple[Slice, ...]


def unsliced(system: System, target: Target) -> SlicePlan:
    """The plan that searches the whole system as it is."""

    def origins(moves: Iterable[Move]) -> Origins:
        return tuple(
            (index, Narrowed(move, tuple(range(len(move.params))), (0,) * len(move.params)))
            for index, move in enumerate(moves)
        )

    variables = tuple(range(len(system.variables)))
    return SlicePlan("any", (Slice(system, target, variables, origins(system.moves), origins(target.last_moves)),))


def constants(system: System, spend: Spend) -> dict[int, Term]:
    """The variables that keep their initial value in every reachable state, with those values.

    This is constant propagation. It assumes that every variable is constant, and releases each that some move could
    change. A move is looked at again whenever something that it reads is released. So at the end, no move changes a
    remaining variable while all of those have their initial values, and by induction they always have them.
    """
    fixed: dict[int, Term] = {n: each.initial for n, each in enumerate(system.variables) if each.initial is not None}
    readers, moves = defaultdict(list), list(dict.fromkeys(system.moves))
    for index, move in enumerate(moves):
        for number in t.variables_of(move.guard).union(*(t.variables_of(value) for _, value in move.updates)):
            readers[number].append(index)
    pending, queued = deque(range(len(moves))), set(range(len(moves)))
    known = t.Substitution(fixed)
    while pending:
        move = moves[index := pending.popleft()]
        spend(move.size)
        queued.remove(index)
        updates = paced(move.updates, spend)
        changed = [number for number, value in updates if number in fixed and known(value) != fixed[number]]
        if changed and known(move.guard) != t.FALSE:
            for number in changed:
                del fixed[number]
                pending.extend(reader for reader in readers[number] if reader not in queued)
                queued.update(readers[number])
            known = t.Substitution(fixed)  # what the old one worked out is no longer true
    return fixed


class Slicer:
    """Slices one system for any number of targets.

    `fixed` is what `constants` gave for this system, or for any that has all of this one's paths. A `sibling` has the
    same `fixed` and mostly the same moves, so what it has worked out about them is shared.
    """

    def __init__(self, system: System, fixed: dict[int, Term], spend: Spend, sibling: Slicer | None = None) -> None:
        self.system, self.spend = system, spend
        self.simplify: t.Substitution = sibling.simplify if sibling else t.Substitution(fixed)
        simplify = self.simplify
        self.initial = t.Substitution(
            {number: each.initial for number, each in enumerate(system.variables) if each.initial is not None}
        )
        # One move is in many cones and many targets.
        self._narrow: Callable[[Move], Narrowed | None] = sibling._narrow if sibling else functools.cache(narrow)
        # The moves of a path do not say by themselves what these hold at its end.
        self._untraceable = {n for n, each in enumerate(system.variables) if each.initial is None} | system.scopes.own
        self.moves: dict[int, Move] = {}
        self.writers: dict[int, list[int]] = defaultdict(list)
        self.depends: dict[int, set[int]] = defaultdict(set)
        for peer in system.scopes.peers:
            self.depends[peer.number].update(() if peer.of is None else [peer.of])
        first: dict[Move, int] = {}
        for index, move in enumerate(system.moves):
            if first.setdefault(move, index) != index:  # of equal moves, one is enough
                continue
            spend(move.size)
            guard = simplify(move.guard)
            if guard == t.FALSE or (move.params and self._narrow(Move(move.params, guard)) is None):
                continue
            updates = ((number, simplify(value)) for number, value in paced(move.updates, spend) if number not in fixed)
            changes = tuple((number, value) for number, value in updates if value != self._read(number))
            self.moves[index] = move._replace(guard=guard, updates=changes)
            for number, value in paced(changes, spend):
                self.writers[number].append(index)
                self.depends[number].update(t.variables_of(guard), t.variables_of(value))
        self._cones: dict[int, frozenset[int]] = {}
        self._plans: dict[Target, SlicePlan] = {}
        self._cuts: dict[frozenset[int], tuple[System, tuple[int, ...], Origins, t.Substitution]] = {}

    def _read(self, number: int, renumbered: int | None = None) -> Term:
        variable = self.system.variables[number]
        return t.var(number if renumbered is None else renumbered, variable.low, variable.high)

    def _cone_of(self, number: int) -> frozenset[int]:
        if number not in self._cones:
            cone, pending = {number}, [number]
            while pending:
                for other in self.depends[pending.pop()] - cone:
                    known = self._cones.get(other)
                    if known is None:
                        cone.add(other)
                        pending.append(other)
                    elif number in known:  # each depends on the other, so their cones are the same
                        self._cones[number] = known
                        return known
                    elif other not in cone:
                        cone |= known
            self.spend(len(cone) // 16)
            self._cones[number] = frozenset(cone)
        return self._cones[number]

    def cone(self, term: Term) -> frozenset[int]:
        """The variables that can ever influence the term."""
        cone: frozenset[int] = frozenset()
        for number in t.variables_of(term):
            if number not in cone:
                cone = cone | self._cone_of(number) if cone else self._cone_of(number)
        return cone

    def plan(self, target: Target) -> SlicePlan:
        """Slice for the target, and split it where that makes the searches smaller.

        An `and` is split only into parts whose cones share no variable and are written by no common move. Such parts
        cannot help or hinder each other, and no move serves two. So their shortest paths, one after the other, are a
        shortest path to all, and if one part has no path then neither has the whole. Each path ends with its part true
        in conversation 0, so they are all true in the same one.

        An `or` is first met when one of its parts is, so its shortest path is the shortest of theirs. Its parts need
        not be independent, and whether to split it is a matter of speed alone.
        """
        moves, mergers = merged(target.last_moves, lambda variable: self._untraceable.isdisjoint(self.cone(variable)))
        self.spend(len(target.last_moves) // 4 + sum(move.size for move in moves.values()) // 2)
        # A plan depends on nothing but the target, and the routes by tools that are alike have equal ones.
        if (plan := self._plans.get(target)) is None:
            lasts = [
                (index, narrowed)
                for index, move in moves.items()
                if (narrowed := self._narrow(Move(move.params, self.simplify(move.guard))))
            ]
            plan = self._split(self.simplify(target.condition), lasts)
            if mergers:
                slices = (replace(each, whole=self.system, mergers=mergers) for each in plan.slices)
                plan = SlicePlan(plan.needs, tuple(slices))
            self._plans[target] = plan
        return plan

    def _split(self, condition: Term, lasts: Sequence[tuple[int, Narrowed]]) -> SlicePlan:
        if not lasts and len(groups := self._independent(t.conjuncts(condition))) > 1:
            return SlicePlan("all", tuple(self._slice(self.cone(group), group, ()) for group in groups))
        ways: dict[frozenset[int], tuple[list[Term], list[tuple[int, Narrowed]]]] = defaultdict(lambda: ([], []))
        for way in t.disjuncts(condition):
            ways[self.cone(way)][0].append(way)
        for last in lasts:
            ways[self.cone(last[1].move.guard)][1].append(last)
        whole = frozenset[int]().union(*ways)
        if len(ways) > 1 and 3 * max(map(self._bits, ways)) > 2 * self._bits(whole):  # apart, they would repeat work
            return SlicePlan("any", (self._slice(whole, condition, lasts),))
        return SlicePlan("any", tuple(self._slice(cone, t.any_of(way[0]), way[1]) for cone, way in ways.items()))

    def first_call_plan(self, target: Target) -> SlicePlan:
        """The plan for a target that only the very first call can meet."""
        lasts = []
        for index, move in enumerate(target.last_moves):
            if t.variables_of(guard := self.initial(move.guard)):  # it depends on an unknown start
                return self.plan(target)
            if narrowed := narrow(Move(move.params, guard)):
                lasts.append((index, narrowed))
                if narrowed.move.guard == t.TRUE:
                    return SlicePlan("any", (self._slice(frozenset(), t.FALSE, lasts[-1:]),))
        return SlicePlan("any", (self._slice(frozenset(), t.FALSE, lasts),) if lasts else ())

    def _bits(self, cone: frozenset[int]) -> int:
        return sum(self.system.variables[number].bits for number in cone)

    def _independent(self, tests: Sequence[Term]) -> list[Term]:
        """Group tests so that no variable matters to two groups and no move changes what matters to two."""
        if len(tests) < 2:
            return list(tests)
        leader = list(range(len(tests)))

        def find(member: int) -> int:
            while leader[member] != member:
                leader[member] = leader[leader[member]]
                member = leader[member]
            return member

        owners: dict[object, int] = {}
        for position, test in enumerate(tests):
            cone = self.cone(test)
            claims: list[object] = [cone]
            if cone not in owners:
                claims += [*cone, *(("move", index) for number in cone for index in self.writers[number])]
            for claim in claims:
                leader[find(owners.setdefault(claim, position))] = find(position)
        groups = defaultdict(list)
        for position, test in enumerate(tests):
            groups[find(position)].append(test)
        return [t.all_of(group) for group in groups.values()]

    def _slice(self, cone: frozenset[int], condition: Term, lasts: Iterable[tuple[int, Narrowed]]) -> Slice:
        if cone not in self._cuts:
            self._cuts[cone] = self._cut(cone)
        system, variables, origins, rename = self._cuts[cone]
        distinct: dict[Move, tuple[int, Narrowed]] = {}
        for index, narrowed in lasts:
            distinct.setdefault(Move(narrowed.move.params, rename(narrowed.move.guard)), (index, narrowed))
        return Slice(system, Target(rename(condition), tuple(distinct)), variables, origins, tuple(distinct.values()))

    def _cut(self, cone: frozenset[int]) -> tuple[System, tuple[int, ...], Origins, t.Substitution]:
        """The system over one cone, its variables' old numbers, its moves' origins, and the renumbering of terms."""
        indexes = sorted({index for number in cone for index in self.writers[number]})
        written = (number for index in indexes for number, _ in self.moves[index].updates if number in cone)
        position = {number: new for new, number in enumerate(dict.fromkeys([*written, *sorted(cone)]))}
        rename = t.Substitution({number: self._read(number, new) for number, new in position.items()})
        distinct: dict[Move, tuple[int, Narrowed]] = {}  # of moves that do the same to the cone, one is enough
        for index in indexes:
            move = self.moves[index]
            kept = move._replace(updates=tuple(each for each in move.updates if each[0] in cone))
            self.spend(kept.size + len(move.updates) // 32)
            updates = tuple((position[number], rename(value)) for number, value in kept.updates)
            if narrowed := self._narrow(move._replace(guard=rename(move.guard), updates=updates)):
                distinct.setdefault(narrowed.move, (index, narrowed))
        variables = tuple(self.system.variables[number] for number in position)
        system = System(variables, tuple(distinct), self.system.scopes.renumbered(position))
        return system, tuple(position), tuple(distinct.values()), rename


class Merger(NamedTuple):
    """What a merged move was made from: the position of the original move for each value of the variable."""

    variable: int
    positions: dict[int, int]


def merged(moves: Sequence[Move], is_traceable: Callable[[Term], bool]) -> tuple[dict[int, Move], dict[int, Merger]]:
    """Join many last moves that differ only in the value that they need of one variable.

    A rule about all tenants but one has a last move for each, guarded by `current == tenant`. An engine pays for every
    move at every depth. One move that tests `current` against all those values can be made exactly when one of the
    originals can, and last moves have no updates, so nothing else could differ.

    The result is the moves by position, where a merged one stands at that of its first, and a `Merger` for each merged
    one. Finding the original move again takes the variable's value at the end of a path. `is_traceable` must therefore
    say that the path alone decides that value, whatever the unknown starting values are.
    """
    kept, mergers = dict(enumerate(moves)), {}
    groups: dict[tuple[Op, tuple[Domain, ...], tuple[Term, ...]], dict[int, int]] = defaultdict(dict)
    for position, move in enumerate(moves) if len(moves) >= LEAST_MERGED else ():
        tests = t.conjuncts(move.guard)
        for at, test in enumerate(tests):
            if (
                isinstance(test, Op)
                and test.kind == "eq"
                and isinstance(side := test.args[0], Op)
                and side.kind == "var"
            ):
                groups[side, move.params, tests[:at] + tests[at + 1 :]].setdefault(test.data, position)
                break
    for (variable, params, others), positions in groups.items():
        if len(positions) >= LEAST_MERGED and is_traceable(variable):
            first, *rest = positions.values()
            for position in rest:
                del kept[position]
            kept[first] = Move(params, t.and_(t.one_of(variable, list(positions)), *others))
            mergers[first] = Merger(variable.data, positions)
    return kept, mergers
