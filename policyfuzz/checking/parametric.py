"""Answer questions about a project with pools of values, without ever listing a pool. See `system/worlds`.

Proofs come only from abstractions, and witnesses only from small worlds. A witness is the shortest if an abstraction
has no shorter path.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Allowance, Answer, Exploration, Memo, PathSolver, Solver
from policyfuzz.engines.protocol import CUT_SHORT, GaveUp, Stats, gave_up
from policyfuzz.language.expressions.tree import Expression, Node
from policyfuzz.language.spec import Model
from policyfuzz.language.values import BOOL, Type, Value
from policyfuzz.system import terms as t
from policyfuzz.system.parametric.abstraction import (
    NO_INVARIANT,
    Abstraction,
    Asking,
    EnvironmentInvariant,
    OwnCell,
    ParametricProject,
    covering,
    looped_pools,
)
from policyfuzz.system.parametric.demand import NoAbstractionError
from policyfuzz.system.parametric.instances import ids_of, sample, with_calls_only_of, with_ids
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.parametric.symmetry import Pool, calls_over_long_lists, find_pools
from policyfuzz.system.questions import Question
from policyfuzz.system.transitions import Domain, Spend, Target, size_of

K = TypeVar("K", bound=Hashable)
Context = tuple[Settings, Clock, Memo]
_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)
_LARGEST_GUESS = 8  # a larger world is searched only where a path is known to be long
_LARGEST_UNEVEN, _MOST_UNEVEN = 4, 27  # ids of a type, and worlds, where the types differ in size
_MOST_CALLS = 3000  # in a small world
_NEVER = 10**9  # as the least length of a path


def pools_to_use(scenario: Scenario, settings: Settings) -> list[Pool]:
    """None where the project is better searched whole, or the settings ask for that."""
    has_limits = settings.max_states or settings.max_transitions or settings.seed is not None or settings.priority
    is_free = settings.engine == "auto" and settings.reduce and not has_limits
    return find_pools(scenario) if is_free else [Pool(name) for name in scenario.model.open_types]


def ask(
    scenario: Scenario, askings: Mapping[K, Asking], context: Context, spend: Spend, allowance: Allowance
) -> dict[K, Answer]:
    """Answer side questions in the way that suits the project. The path of a loose one must still be replayed."""
    if pools_to_use(scenario, context[0]):
        return Scaler(scenario, askings, context, spend).answers(allowance)
    try:
        compiled = scenario.compiled(spend)
        questions = {key: asking(compiled) for key, asking in askings.items()}
    except CUT_SHORT as error:
        return dict.fromkeys(askings, Answer(stops=(gave_up(error),)))
    return Solver(compiled, *context).answer(questions, allowance)


class Scaler(Generic[K]):
    """For one batch of questions. `never_true` are conditions that are proven of no reachable state."""

    def __init__(
        self,
        scenario: Scenario,
        askings: Mapping[K, Asking],
        context: Context,
        spend: Spend,
        never_true: Sequence[Expression] = (),
    ) -> None:
        self.scenario, self.askings, self.spend, self.never_true = scenario, askings, spend, never_true
        self.settings, self.clock, self.memo = context
        self.pools = pools_to_use(scenario, self.settings)
        self._least = dict.fromkeys(askings, 0)  # no real path is shorter
        self._found: dict[K, Answer] = {}
        # For numbers of ids of the looped types, up to how many of the other types there is no path.
        self._held: dict[K, Counter[tuple[int, ...]]] = {key: Counter() for key in askings}
        self._stops: dict[K, tuple[GaveUp, ...]] = dict.fromkeys(askings, ())
        self._any_path: set[K] = set()
        self._searched: set[int] = set()

    def answers(self, allowance: Allowance, *, expects_paths: bool = False, are_goals: bool = False) -> dict[K, Answer]:
        """`expects_paths` only says what to try first. Any path will do for a goal, but its length is shown."""
        self._allowance = allowance
        cut: tuple[GaveUp, ...] = ()
        try:
            if expects_paths:
                self._search(self._first_size)
            if are_goals and self.scenario.model.open_types:  # not for long lists, which are about speed
                self._bound([key for key, answer in self._found.items() if _length(answer)])
            self._bound(self._open, informed=False)
            self._search(self._first_size)
            self._bound(self._open, informed=True)
            if self.never_true and (keys := self._open):
                self._prove_given_invariants(keys)
            for size in self._sizes():
                self._search(size)
            self._search_uneven()
            self._show_shortest()
        except CUT_SHORT as error:
            cut = (gave_up(error),)
        return {key: self._answer(key, cut) for key in self.askings}

    @property
    def _open(self) -> list[K]:
        return [key for key, least in self._least.items() if least < _NEVER and key not in self._found]

    def _answer(self, key: K, cut: tuple[GaveUp, ...]) -> Answer:
        if self._least[key] == _NEVER:
            if key in self._found:
                raise InternalError(f"the abstraction rules out {key!r}, to which a sample has a path")
            return Answer(proven=True, explorations=(Exploration(0, 0, 0, Stats("abstraction")),))
        held = GaveUp(Code.OPEN_TYPE, next(n for n in itertools.count() if not self._holds_up_to(key, n + 1)) or None)
        why = held if self.scenario.model.open_types else GaveUp(Code.MAX_WORK)
        stops = tuple(dict.fromkeys([why, *self._stops[key], *cut]))
        if key not in self._found:
            return Answer(stops=stops)
        shortest = _length(self._found[key]) <= self._least[key]
        explorations = (Exploration(0, 0, 0, Stats("sample")),)
        return replace(self._found[key], shortest=shortest, stops=() if shortest else stops, explorations=explorations)

    def _holds_up_to(self, key: K, size: int) -> bool:
        return all(self._held[key][counts] >= size for counts in self._counts_up_to(size))

    def _solve(self, solver: PathSolver, questions: Mapping[K, Question]) -> dict[K, Answer]:
        """One stage gets a share of the work, since a later one may succeed where it fails."""
        share = Allowance(self._allowance.left / 3)
        given = share.left
        answers = solver.answer(questions, share)
        self._allowance.left -= given - share.left
        self.clock.checkpoint()
        return answers

    # Small worlds

    @cached_property
    def _looped(self) -> list[Pool]:
        return looped_pools(self.scenario, self.pools)

    @cached_property
    def _looped_types(self) -> list[str]:
        """Of any other open type, more ids only add paths."""
        return [pool.open_name for pool in self._looped if pool.open_name]

    def _counts_up_to(self, size: int) -> Iterator[tuple[int, ...]]:
        return itertools.product(range(1, size + 1), repeat=len(self._looped_types))

    @cached_property
    def _first_size(self) -> int:
        return max(self._whole.per_target.values(), default=1) if self._whole else 1

    def _sizes(self) -> Iterator[int]:
        """Those first that leave room for a path as long as the least that is possible."""
        needed = max((self._least[key] for key in self._open), default=0)
        if self._looped_types:  # a path may then need few values
            yield from range(1, 7)
        sizes = [size for size in _SIZES if size <= max(_LARGEST_GUESS, 2 * needed)]
        yield from sorted(sizes, key=lambda size: size < min(needed, _SIZES[-1]))

    def _search_uneven(self) -> None:
        """Harm may need few ids of one type and many of another."""
        if self._looped_types and len(self.scenario.model.open_types) > 1:
            size = max(n for n in range(1, _LARGEST_UNEVEN + 1) if n ** len(self._looped_types) <= _MOST_UNEVEN)
            for counts in sorted(self._counts_up_to(size), key=sum):
                if keys := [key for key in self._open if self._held[key][counts] < size]:
                    self._search(size, keys, counts)

    def _search(self, size: int, keys: Sequence[K] = (), counts: tuple[int, ...] = ()) -> None:
        """`counts` are sizes of their own for the looped types."""
        keys = keys or self._open
        if not keys or (size in self._searched and not counts) or self._allowance.left <= 0:
            return
        self._searched.add(size)
        open_names, listed = self.scenario.model.open_types, [pool for pool in self.pools if pool.members]
        looped = dict(zip(self._looped_types, counts or itertools.repeat(size), strict=False))
        world = with_ids(self.scenario, dict.fromkeys(open_names, size) | looped)
        world = with_calls_only_of(world, sample(world.model, listed, size)) if listed else world
        if size > self._first_size and calls_over_long_lists(world.model) > _MOST_CALLS:
            return
        compiled = world.compiled(self.spend)
        asked = {key: self.askings[key](compiled) for key in keys}
        self._any_path.update(key for key, each in asked.items() if each.target.any_path)
        questions = {key: each.strict() if each.strict else each for key, each in asked.items()}
        ids = {name: ids_of(name, count) for name, count in looped.items()}
        for key, answer in self._solve(Solver(compiled, self.settings, self.clock, self.memo), questions).items():
            if answer.found and (key not in self._found or _length(answer) < _length(self._found[key])):
                self._found[key] = renumbered(replace(answer, ids=ids), self.scenario.model)
            elif answer.proven and open_names and not listed and not asked[key].strict:
                self._held[key] |= Counter({tuple(looped.values()): size if len(ids) < len(open_names) else _NEVER})
            self._stops[key] += tuple(stop for stop in answer.stops if stop.reason != Code.MAX_WORK)

    # Abstractions

    @cached_property
    def _whole(self) -> ParametricProject | None:
        """Only `auto` abstracts: an engine that is asked for by name is asked to search listed values."""
        with contextlib.suppress(NoAbstractionError):
            return ParametricProject(self.scenario, self.pools) if self.settings.engine == "auto" else None
        return None

    def _bound(self, keys: Sequence[K], *, informed: bool = False, calls: int | None = None) -> None:
        """Raise the least length of a path. With `calls`, look only at paths of at most so many."""
        if not keys or not self._whole:
            return
        whole = self._whole
        largest = whole.for_all_paths(knows_unbroken=informed) if calls is None else whole.for_paths_of(calls)
        least = dict.fromkeys(keys, _NEVER if calls is None else calls + 1)
        try:
            for world, cast in covering(whole, largest):
                if hopeful := [key for key in keys if least[key] > self._least[key]]:
                    lengths = self._lengths(Abstraction(world, cast, self.spend), hopeful, informed, calls)
                    least |= {key: min(least[key], length) for key, length in lengths.items()}
        except NoAbstractionError:
            return
        self._least |= {key: max(self._least[key], length) for key, length in least.items()}

    def _prove_given_invariants(self, keys: Sequence[K]) -> None:
        """Requiring of each call what is always true changes no real path, but rules out some that are not real."""
        facts = tuple(Expression("", Node("not", BOOL, (each.root,))) for each in self.never_true)
        actions = self.scenario.model.actions
        scenario = self.scenario.with_model(
            actions={name: replace(each, requires=(*each.requires, *facts)) for name, each in actions.items()}
        )
        informed = Scaler(scenario, self.askings, (self.settings, self.clock, self.memo), self.spend)
        informed._allowance = self._allowance
        informed._bound(keys, informed=True)
        self._least |= {key: max(self._least[key], informed._least[key]) for key in keys}

    def _lengths(self, abstraction: Abstraction, keys: Sequence[K], informed: bool, calls: int | None) -> dict[K, int]:
        """For each, a length that no path of the abstraction is below."""
        settings = Settings(max_depth=None if calls is None else calls + abstraction.extra_moves)

        def solve(questions: Mapping[K, Question]) -> dict[K, Answer]:
            answers: dict[K, Answer] = {}
            for _, group in itertools.groupby(questions.items(), key=lambda pair: id(pair[1].system)):
                alike = dict(group)
                system = next(iter(alike.values())).system
                answers |= self._solve(PathSolver(system, self.spend, settings, self.clock, self.memo), alike)
            return answers

        known = what_is_known(abstraction, solve) if informed else NO_INVARIANT
        lengths = {}
        for key, answer in solve({key: abstraction.question(self.askings[key], known) for key in keys}).items():
            is_too_deep = answer.stops and all(stop.reason == Code.MAX_DEPTH for stop in answer.stops)
            if answer.path is not None:
                lengths[key] = len(answer.path) - abstraction.extra_moves if answer.shortest else 0
            else:
                lengths[key] = _NEVER if answer.proven or is_too_deep else 0
        return lengths

    def _show_shortest(self) -> None:
        for key in [key for key in self._found if key not in self._any_path]:
            for is_first in (True, False):
                if (length := _length(self._found[key])) > self._least[key]:
                    self._bound([key], calls=length - 1)
                if not is_first or not self._whole or _length(self._found[key]) <= self._least[key]:
                    break
                # A shorter path may need other values, or more.
                most = max(self._whole.for_paths_of(length - 1).followed.values())
                for size in range(1, min(most, _LARGEST_GUESS) + 1):
                    if _length(self._found[key]) > self._least[key]:
                        self._searched.discard(size)
                        self._search(size, [key])
                if _length(self._found[key]) == length:
                    break


def _length(answer: Answer) -> int:
    return len(answer.calls or ())


# Learn which values the cells of the passers-by can hold. Suppose that every value's cell has so far kept to some of
# its values, and that a followed cell then always does. Any value could be the followed one, so by induction on the
# calls all cells always do. Here the supposed values start as few as possible, and grow until that is so.

_FEW_VALUES = 16
_MOST_ROUNDS = 16


def what_is_known(
    abstraction: Abstraction, solve: Callable[[Mapping[Any, Question]], Mapping[Any, Answer]]
) -> EnvironmentInvariant:
    cells = list(abstraction.own_cells())
    possible = {cell.kind: [range(cell.start, cell.start + 1)] for cell in cells}
    for _ in range(_MOST_ROUNDS):
        known = FrozenMap({cell.kind: _joined(cell.domain, possible[cell.kind]) for cell in cells})
        system = abstraction.careless_system(EnvironmentInvariant(known))
        questions = {
            (cell.kind, part): Question(system, Target(abstraction.once_started(t.one_of(cell.term, part)), (), True))
            for cell in cells
            for part in _stretches(cell)
            if part not in possible[cell.kind]
        }
        more = [key for key, answer in solve(questions).items() if not answer.proven]
        if not more:
            return EnvironmentInvariant(known, is_unbroken=True)
        for kind, part in more:
            possible[kind].append(part)
    return EnvironmentInvariant(is_unbroken=True)


def _stretches(cell: OwnCell) -> list[range]:
    """The parts that are asked about: each value of a few, or else what lies on either side of the start."""
    if size_of(cell.domain) <= _FEW_VALUES and not cell.is_pointer:
        return [range(each, each + 1) for each in cell.domain]
    return list(filter(None, [range(cell.domain[0], cell.start), range(cell.start + 1, cell.domain[-1] + 1)]))


def _joined(domain: Domain, parts: list[range]) -> Domain:
    if isinstance(domain, range) and size_of(domain) > _FEW_VALUES:  # the start lies between the other two parts
        return range(min(part.start for part in parts), max(part.stop for part in parts))
    return tuple(value for value in domain if any(value in part for part in parts))


# Number the ids of a witness in the order in which it first uses them.


def renumbered(answer: Answer, model: Model) -> Answer:
    """All ids of an open type are alike, so swapping them keeps a witness one."""
    new: dict[str, dict[Value, str]] = {name: {} for name in model.open_types}

    def renamed(declared: Type, value: Value) -> Value:
        if not (name := declared.open_name) or value is None:
            return value
        return new[name].setdefault(value, f"{name}_{len(new[name]) + 1}")

    calls = []
    for call in answer.calls or ():
        types = model.actions[call.action].args
        calls.append(replace(call, args=FrozenMap({key: renamed(types[key], each) for key, each in call.args.items()})))
    cells = {
        (name, tuple(map(renamed, model.state[name].per, index))): renamed(model.state[name].type, value)
        for (name, index), value in answer.cells.items()
    }
    return replace(answer, calls=tuple(calls), cells=cells)
