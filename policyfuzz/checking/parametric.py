"""Parametric verification: answer queries about a project with pools of values, without ever listing a pool.

`system/parametric` builds two kinds of stand-in for such a project, and this module decides which to search, in which
order.

- A *sample* has a few values of each pool. It is an under-approximation: each of its paths is a path of the project.
- An *abstraction* follows a few values exactly, and lets the environment do whatever the other values could. It is an
  over-approximation: for each real path it has one that is no longer.

So witnesses come only from samples, and proofs only from abstractions, or from the project's text where that is enough
(`Query.is_ruled_out`). An abstraction's shortest path is a lower bound on the length of a real one, and a witness that
meets the bound is the shortest. Nothing else in the order of the steps affects what is claimed.

The method is that of Chou, Mannava and Park, "A Simple Method for Parameterized Verification of Cache Coherence
Protocols" (FMCAD 2004): keep a few of the symmetric parts, abstract the rest, and constrain those with what is proven.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Generic

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.queries import UNREVIEWED, GoalReached, Property, Q, Query, RuleBroken
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Answer, Exploration, PathSolver, Solver
from policyfuzz.engines.protocol import CUT_SHORT, GaveUp, Stats, gave_up
from policyfuzz.language.expressions.tree import Expression, Node
from policyfuzz.language.spec import Model, forbidden_condition
from policyfuzz.language.values import BOOL, Type, Value
from policyfuzz.simulator.starts import Cells, Start, read_start, start_data
from policyfuzz.simulator.state import without_conversation
from policyfuzz.simulator.steps import Call
from policyfuzz.system import terms as t
from policyfuzz.system.parametric.abstraction import (
    NO_INVARIANT,
    Abstraction,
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
from policyfuzz.system.questions import Compiled, Question
from policyfuzz.system.transitions import Domain, Target, size_of

_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)
_LARGEST_FIRST = 4  # values of each pool in the first sample
_LARGEST_GUESS = 8  # a larger world is searched only where a path is known to be long
_LARGEST_UNEVEN, _MOST_UNEVEN = 4, 27  # ids of a type, and worlds, where the types differ in size
_MOST_CALLS = 3000  # in a sample
_NEVER = 10**9  # as the least length of a path


def search_stand_ins(scenario: Scenario, queries: Collection[Q], run: Run, *, any_path: bool) -> dict[Q, Answer]:
    """Each property gets stand-ins of its own, which are smaller. All the other queries share theirs."""
    answers: dict[Q, Answer] = {}
    if others := [each for each in queries if not isinstance(each, Property)]:
        bare = replace(scenario, spec=replace(scenario.spec, rules={}, goals={}))
        shared = scenario if any(each.needs_rules for each in others) else bare
        answers |= ParametricSearch(shared, others, run, any_path=any_path).answers()
    # Rules about states go first, since one that is proven may be what the proof of another property needs.
    rules = scenario.spec.rules
    forbidden: dict[Query, Expression | None] = {
        each: forbidden_condition(rules[each.name]) for each in queries if isinstance(each, RuleBroken)
    }
    properties = sorted((each for each in queries if each not in answers), key=lambda each: not forbidden.get(each))
    never_true: list[Expression] = []
    for position, each in enumerate(properties):
        if (each == UNREVIEWED or run.settings.engine == "auto") and each.is_ruled_out(scenario):
            answers[each] = Answer(proven=True)
            continue
        alone = each.narrowed(scenario) if isinstance(each, Property) else scenario
        share = run.share_for_one_of(len(properties) - position)
        answers |= ParametricSearch(alone, [each], share, any_path=any_path, never_true=tuple(never_true)).answers()
        # With an approver, a rule is proven only for the calls that they let through while minding that very rule. Its
        # condition may still come true while they mind another, so it must not be assumed false there.
        if answers[each].proven and not alone.spec.may_ask and (condition := forbidden.get(each)):
            never_true.append(condition)
    return answers


def pools_of(scenario: Scenario, settings: Settings) -> list[Pool]:
    """An open type has no list of values to search. Long lists are pooled only for speed, if the settings allow."""
    has_limits = settings.max_states or settings.max_transitions or settings.seed is not None or settings.priority
    is_free = settings.engine == "auto" and settings.reduce and not has_limits
    return find_pools(scenario) if is_free else [Pool(name) for name in scenario.model.open_types]


def may_give_proofs(scenario: Scenario, settings: Settings) -> bool:
    """False if the project has open types and no abstraction. A search without a path then uses up all its work."""
    if not scenario.model.open_types:
        return True
    try:
        whole = ParametricProject(scenario, pools_of(scenario, settings))
        return bool(next(covering(whole, whole.for_all_paths())))
    except NoAbstractionError:
        return False


class ParametricSearch(Generic[Q]):
    """For queries that share their stand-ins. `never_true` are conditions that are proven of no reachable state."""

    def __init__(
        self,
        scenario: Scenario,
        queries: Sequence[Q],
        run: Run,
        *,
        any_path: bool = False,
        never_true: Sequence[Expression] = (),
    ) -> None:
        self.scenario, self.queries, self.run, self.spend = scenario, queries, run, run.compiling.spend
        self.any_path, self.never_true = any_path, never_true
        self.pools = pools_of(scenario, run.settings)  # With fewer rules, fewer values are singled out.
        self._least = {key: key.fewest_calls(scenario.spec) for key in queries}  # No real path is shorter than this.
        self._found: dict[Q, Answer] = {}
        # For numbers of ids of the looped types, up to how many of the other types there is no path.
        self._held: dict[Q, Counter[tuple[int, ...]]] = {key: Counter() for key in queries}
        self._stops: dict[Q, tuple[GaveUp, ...]] = dict.fromkeys(queries, ())
        self._any_path: set[Q] = set()
        self._searched: set[int] = set()

    def answers(self) -> dict[Q, Answer]:
        """The cheap steps come first, and each later one sees only the queries that are still open."""
        are_goals = all(isinstance(each, GoalReached) for each in self.queries)
        cut: tuple[GaveUp, ...] = ()
        try:
            if all(each.expects_path for each in self.queries):
                self._search(self._first_size)
            # Any path will do for a goal, but reports say whether it is the shortest. Long lists are pooled only for
            # speed, so there that is not worth the time.
            if are_goals and self.scenario.model.open_types:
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
        return {key: self._answer(key, cut) for key in self.queries}

    @property
    def _open(self) -> list[Q]:
        return [key for key, least in self._least.items() if least < _NEVER and key not in self._found]

    def _answer(self, key: Q, cut: tuple[GaveUp, ...]) -> Answer:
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

    def _holds_up_to(self, key: Q, size: int) -> bool:
        return all(self._held[key][counts] >= size for counts in self._counts_up_to(size))

    def _question(self, query: Q, compiled: Compiled) -> Question:
        compiled.spend(1)
        question = query.question(compiled)
        return question.by_any_path() if self.any_path else question

    def _solve(self, solver: PathSolver, questions: Mapping[Q, Question], settings: Settings) -> dict[Q, Answer]:
        """One step gets a third of the work that is left, since a later one may succeed where it fails."""
        budget = self.run.searching
        answers = solver.answer(questions, replace(self.run, settings=settings, searching=budget.part(budget.left / 3)))
        self.run.clock.checkpoint()
        return answers

    # Samples, which give witnesses.

    @cached_property
    def _looped(self) -> list[Pool]:
        return looped_pools(self.scenario, self.pools)

    @cached_property
    def _looped_types(self) -> list[str]:
        """The open types that some expression loops over, so that one more id can also take a path away.

        More ids of any other type only add paths. A sample without a path then speaks for the smaller ones too.
        """
        return [pool.open_name for pool in self._looped if pool.open_name]

    def _counts_up_to(self, size: int) -> Iterator[tuple[int, ...]]:
        return itertools.product(range(1, size + 1), repeat=len(self._looped_types))

    @cached_property
    def _first_size(self) -> int:
        """As many values as a target can involve. Where that is very many, a path seldom needs them all to differ."""
        most = max(self._whole.per_target.values(), default=1) if self._whole else 1
        return most if most <= _LARGEST_FIRST else 1

    def _sizes(self) -> Iterator[int]:
        """Sample sizes to try, starting with those large enough to hold the shortest possible witness."""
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

    def _search(self, size: int, keys: Sequence[Q] = (), counts: tuple[int, ...] = ()) -> None:
        """Search the sample with `size` values of each pool. If `counts` are given, the looped types have those."""
        keys = keys or self._open
        if not keys or (size in self._searched and not counts) or self.run.searching.left <= 0:
            return
        self._searched.add(size)
        open_names, listed = self.scenario.model.open_types, [pool for pool in self.pools if pool.members]
        looped = dict(zip(self._looped_types, counts or itertools.repeat(size), strict=False))
        world = with_ids(self.scenario, dict.fromkeys(open_names, size) | looped)
        world = with_calls_only_of(world, sample(world.model, listed, size)) if listed else world
        if size > self._first_size and calls_over_long_lists(world.model) > _MOST_CALLS:
            return
        compiled = world.compiled(self.spend)
        asked = {key: self._question(key, compiled) for key in keys}
        self._any_path.update(key for key, each in asked.items() if each.target.any_path)
        # A sample must give only real paths. A proof of an under-approximation says nothing, and is not recorded below.
        questions = {
            key: each.under_approximation() if each.under_approximation else each for key, each in asked.items()
        }
        ids = {name: ids_of(name, count) for name, count in looped.items()}
        for key, answer in self._solve(Solver(compiled), questions, self.run.settings).items():
            if answer.found and (key not in self._found or _length(answer) < _length(self._found[key])):
                self._found[key] = renumbered(replace(answer, ids=ids), self.scenario.model)
            elif answer.proven and open_names and not listed and not asked[key].under_approximation:
                self._held[key] |= Counter({tuple(looped.values()): size if len(ids) < len(open_names) else _NEVER})
            self._stops[key] += tuple(stop for stop in answer.stops if stop.reason != Code.MAX_WORK)

    # Abstractions, which give proofs and lower bounds.

    @cached_property
    def _whole(self) -> ParametricProject | None:
        """Only `auto` abstracts: an engine that is asked for by name is asked to search listed values."""
        with contextlib.suppress(NoAbstractionError):
            return ParametricProject(self.scenario, self.pools) if self.run.settings.engine == "auto" else None
        return None

    def _bound(self, keys: Sequence[Q], *, informed: bool = False, calls: int | None = None) -> None:
        """Raise the lower bounds on the length of a path, as far as the abstractions allow.

        Between them, the abstractions of the covering have every real path, so the bound is the least of their own.
        If `informed`, the environment is held to an invariant that is learned first. With `calls`, the abstraction
        follows every value that so many calls can involve. It has only the real paths up to that length, so the most
        that it can show is that a path needs one call more.
        """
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

    def _prove_given_invariants(self, keys: Sequence[Q]) -> None:
        """Bound the lengths again, with each call requiring that no condition of `never_true` holds.

        That is so in every reachable state, so the project keeps all its paths. Its abstraction may lose some that are
        not real, because the requirement now constrains the environment too.
        """
        facts = tuple(Expression("", Node("not", BOOL, (each.root,))) for each in self.never_true)
        actions = self.scenario.model.actions
        scenario = self.scenario.with_model(
            actions={name: replace(each, requires=(*each.requires, *facts)) for name, each in actions.items()}
        )
        informed = ParametricSearch(scenario, self.queries, self.run, any_path=self.any_path)
        informed._bound(keys, informed=True)
        self._least |= {key: max(self._least[key], informed._least[key]) for key in keys}

    def _lengths(self, abstraction: Abstraction, keys: Sequence[Q], informed: bool, calls: int | None) -> dict[Q, int]:
        """For each query, a lower bound on the paths of this abstraction. It is 0 wherever a search is undecided."""
        settings = Settings(max_depth=None if calls is None else calls + abstraction.extra_moves)

        def solve(questions: Mapping[Q, Question]) -> dict[Q, Answer]:
            answers: dict[Q, Answer] = {}
            for _, group in itertools.groupby(questions.items(), key=lambda pair: id(pair[1].system)):
                alike = dict(group)
                system = next(iter(alike.values())).system
                answers |= self._solve(PathSolver(system, self.spend), alike, settings)
            return answers

        known = environment_invariant(abstraction, solve) if informed else NO_INVARIANT
        lengths = {}
        for key, answer in solve(
            {key: abstraction.question(partial(self._question, key), known) for key in keys}
        ).items():
            is_too_deep = answer.stops and all(stop.reason == Code.MAX_DEPTH for stop in answer.stops)
            if answer.path is not None:
                lengths[key] = len(answer.path) - abstraction.extra_moves if answer.shortest else 0
            else:
                lengths[key] = _NEVER if answer.proven or is_too_deep else 0
        return lengths

    def _show_shortest(self) -> None:
        """Close the gap between each witness and its bound, by raising the bound or by finding a shorter witness."""
        for key in [key for key in self._found if key not in self._any_path]:
            for is_first in (True, False):
                if (length := _length(self._found[key])) > self._least[key]:
                    with self.run.compiling.share(1 / 2):  # The verdicts of later queries matter more.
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


_FEW_VALUES = 16
_MOST_ROUNDS = 16


def environment_invariant(
    abstraction: Abstraction, solve: Callable[[Mapping[Any, Question]], Mapping[Any, Answer]]
) -> EnvironmentInvariant:
    """Learn which values the environment's cells can hold, by assume-guarantee reasoning.

    Assume that every cell of the environment has so far stayed within some set of values. Suppose that the engines then
    prove that the same cell of a followed value stays within that set too. All values of a pool are alike, so any of
    them could have been the followed one. No cell can therefore be the first to leave its set, and by induction on the
    number of calls none ever does.

    The sets start as the initial values alone, and gain every part that is not proven unreachable, until a round adds
    nothing. If that takes too many rounds, nothing is assumed of the cells.
    """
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


def renumbered(answer: Answer, model: Model) -> Answer:
    """Number the ids in the order of their first use. All ids of a type are alike, so the path stays a real one."""
    new: dict[str, dict[Value, str]] = {name: {} for name in model.open_types}

    def renamed(declared: Type, value: Value) -> Value:
        if not (name := declared.open_name) or value is None:
            return value
        return new[name].setdefault(value, f"{name}_{len(new[name]) + 1}")

    def in_arguments(call: Call) -> Call:
        args = {key: renamed(model.actions[call.action].args[key], each) for key, each in call.args.items()}
        return replace(call, args=FrozenMap(args))

    def in_cells(old: Cells) -> Cells:
        cells = {}
        for (name, key), value in old.items():
            variable, index = model.state[name], without_conversation(key)
            conversation = key[: len(key) - len(index)]
            new_index = tuple(map(renamed, variable.per, index))
            cells[name, conversation + new_index] = renamed(variable.type, value)
        return cells

    def in_facts(old: Start) -> Start:
        return start_data(in_cells(read_start(model, old)[0])) if old else old

    calls = [in_arguments(call) for call in answer.calls or ()]
    calls = [replace(call, facts=in_facts(call.facts), facts_after=in_facts(call.facts_after)) for call in calls]
    return replace(answer, calls=tuple(calls), cells=in_cells(answer.cells))
