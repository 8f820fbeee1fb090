"""Answer questions about a compiled project: slice each, search the slices, and put the outcomes together.

Slices that come out identical share one search. The smallest go first, and each gets a part of the work that is left.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from policyfuzz.base.codes import Code
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.run import Run
from policyfuzz.checking.witnesses.unknown_values import conversation_names, values_on
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.engines import conversations
from policyfuzz.engines.budget import WorkBudget
from policyfuzz.engines.protocol import (
    CUT_SHORT,
    SECOND,
    Effort,
    Found,
    GaveUp,
    Outcome,
    Proof,
    Search,
    Stats,
    StoppedError,
    gave_up,
)
from policyfuzz.language.periods import wait_for
from policyfuzz.simulator.starts import Cells, Start, start_data
from policyfuzz.simulator.steps import Call
from policyfuzz.system import terms as t
from policyfuzz.system.calls import CallFamily
from policyfuzz.system.questions import Compiled, Question
from policyfuzz.system.slicing import Slice, SlicePlan, Slicer, constants, unsliced
from policyfuzz.system.transitions import Move, MovePath, Spend, System, Target

K = TypeVar("K", bound=Hashable)
_WORK_TO_RULE_OUT = 3 * SECOND // 2
_FUZZ_SHARE = 8  # random walks never finish by themselves, so on their own they get less
_TRIVIAL = Stats("reduction")


@dataclass(frozen=True)
class Exploration:
    """One search of one slice."""

    variables: int
    bits: int
    moves: int
    stats: Stats


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A path, a proof, or neither. `stops` says what ran out; beside a path, it is why that may not be the shortest."""

    proven: bool = False
    path: MovePath | None = None
    calls: tuple[Call, ...] | None = None  # The path in the project's words.
    cells: Cells = field(default_factory=FrozenMap)  # The unknown cells that it starts from.
    ids: Mapping[str, Sequence[str]] = field(default_factory=FrozenMap)  # Those of open types whose number matters.
    witness: Witness | None = None  # The path as the simulator replayed it. Only `ModelChecker.decide` gives one.
    shortest: bool = False
    stops: tuple[GaveUp, ...] = ()
    explorations: tuple[Exploration, ...] = ()

    @property
    def found(self) -> bool:
        return self.calls is not None

    @property
    def start(self) -> Start:
        return start_data(self.cells, self.ids)


class PathSolver:
    """Slices and searches questions, and gives paths as moves. `Solver` also turns those into calls.

    `widest` is a system that has every path of every question's system. A variable that never changes in it therefore
    never changes in any of them, so the constants are worked out only once.
    """

    def __init__(self, widest: System, spend: Spend) -> None:
        self.widest, self.spend = widest, spend
        self._fixed: dict[int, t.Term] | None = None
        self._slicers: dict[int, Slicer] = {}

    def slicer(self, system: System) -> Slicer:
        if id(system) not in self._slicers:
            if self._fixed is None:
                self._fixed = constants(self.widest, self.spend)
            sibling = next(iter(self._slicers.values()), None)
            self._slicers[id(system)] = Slicer(system, self._fixed, self.spend, sibling)
        return self._slicers[id(system)]

    def _plan(self, question: Question, run: Run) -> SlicePlan:
        run.clock.checkpoint()
        if not run.settings.reduce:
            return unsliced(question.system, question.target)
        slicer = self.slicer(question.system)
        plan = slicer.first_call_plan(question.target) if question.first_call else slicer.plan(question.target)
        if not question.target.any_path:
            return plan
        return SlicePlan(
            plan.needs, tuple(replace(each, target=replace(each.target, any_path=True)) for each in plan.slices)
        )

    def answer(self, questions: Mapping[K, Question], run: Run) -> dict[K, Answer]:
        try:
            plans = {key: self._plan(question, run) for key, question in questions.items()}
        except CUT_SHORT as error:
            self._slicers.clear()  # One was stopped halfway, and later questions must not build on that.
            return dict.fromkeys(questions, Answer(stops=(gave_up(error),)))
        groups: dict[System, dict[Target, tuple[Outcome, Exploration] | None]] = defaultdict(dict)
        distinct = {id(plan): plan for plan in plans.values()}  # Equal questions were given the very same plan.
        for each in (each for plan in distinct.values() for each in plan.slices):
            groups[each.system][each.target] = None if run.to_end else _at_once(each)
        open_groups = [(system, targets) for system, targets in groups.items() if None in targets.values()]
        open_groups.sort(key=lambda group: group[0].bits)
        for position, (system, targets) in enumerate(open_groups):
            pending = tuple(target for target, known in targets.items() if known is None)
            search = _search(system, pending, run.share_for_one_of(len(open_groups) - position))
            sized: dict[int, Exploration] = {}
            for target, (outcome, stats) in zip(pending, search.outcomes, strict=True):
                size = (len(system.variables), system.bits, len(system.moves))
                targets[target] = outcome, sized.setdefault(id(stats), Exploration(*size, stats))
        answers = {}
        for key, plan in distinct.items():
            results = [result for each in plan.slices if (result := groups[each.system][each.target])]
            answers[key] = self._combine(plan, results, run)
        return {key: self._completed(questions[key], answers[id(plan)], run) for key, plan in plans.items()}

    def _combine(self, plan: SlicePlan, results: list[tuple[Outcome, Exploration]], run: Run) -> Answer:
        found: list[tuple[MovePath, bool]] = []
        for each, (outcome, exploration) in zip(plan.slices, results, strict=True):
            self._note_enabled(each, exploration.stats)
            if isinstance(outcome, Found):
                found.append((each.restore(outcome.path), outcome.shortest))
        stops = tuple(dict.fromkeys(outcome for outcome, _ in results if isinstance(outcome, GaveUp)))
        explorations = tuple(exploration for _, exploration in results)
        shortest = all(is_shortest for _, is_shortest in found)
        proofs = sum(isinstance(outcome, Proof) for outcome, _ in results)
        # A target that needs all of its slices is out of reach as soon as one of them is. A target that needs any one
        # of them is out of reach only if each is.
        if proofs >= (1 if plan.needs == "all" else len(plan.slices)):
            return Answer(proven=True, explorations=explorations)
        if plan.needs == "all":
            # Such slices share no variable and no move, so their paths can be played one after the other.
            path = MovePath(tuple(firing for part, _ in found for firing in part.moves))
            if (depth := run.settings.max_depth) is not None and len(path) > depth:
                # Depth as the only reason says that no path fits, which only shortest parts can show.
                stops = (*stops, GaveUp(Code.MAX_DEPTH, depth), *([] if shortest else [GaveUp(Code.MAX_WORK)]))
            found = [] if stops else [(path, shortest)]
        if not found:
            return Answer(stops=stops, explorations=explorations)
        path = min((each for each, _ in found), key=lambda each: each.cost)
        # A slice whose search was cut off might have a shorter path, unless it had finished every depth below this one.
        for outcome, exploration in results:
            if isinstance(outcome, GaveUp) and outcome.reason != Code.MAX_DEPTH:
                shortest &= len(path) < len(exploration.stats.levels) - 1 or len(path) == 0
        return Answer(path=path, shortest=shortest, stops=() if shortest else stops, explorations=explorations)

    def _note_enabled(self, each: Slice, stats: Stats) -> None:
        """A chance to learn from a search which moves can be made."""

    def _completed(self, question: Question, answer: Answer, run: Run) -> Answer:
        """A chance to add what the path means for this question."""
        return answer


class Solver(PathSolver):
    """Answers questions about a compiled project, with calls."""

    def __init__(self, compiled: Compiled) -> None:
        super().__init__(compiled.careless, compiled.spend)
        self.compiled = compiled
        self.happened: set[str] = set()  # actions that some search saw enabled
        self.saw_everything = False  # whether a search listed every state, so that no other action can happen
        self._noted: dict[tuple[int, int], object] = {}  # holds the objects, so that their ids stay taken
        self._made: dict[tuple[int, tuple[int, ...], str | None], Call] = {}  # by the id of a compiled family

    def _completed(self, question: Question, answer: Answer, run: Run) -> Answer:
        if answer.path is None:
            return answer
        calls = self._calls(question, answer.path)
        if not self.compiled.spec.model.unknowns:
            return replace(answer, calls=calls)
        try:
            values = values_on(self.compiled, question, answer.path, run.clock)
        except CUT_SHORT as error:
            return Answer(stops=(gave_up(error),), explorations=answer.explorations)
        return replace(answer, calls=values.given_to(calls), cells=values.start)

    def _note_enabled(self, each: Slice, stats: Stats) -> None:
        if (id(each.moves), id(stats)) not in self._noted:
            self._noted[id(each.moves), id(stats)] = (each.moves, stats)
            fired = (each.moves[move][0] for move in stats.fired or () if not each.system.moves[move].is_wait)
            calls = self.compiled.calls
            self.happened.update(calls[index].action.id for index in fired if index < len(calls))
        self.saw_everything |= stats.complete and stats.fired is not None and each.system is self.compiled.careless

    def without_impossible(self, question: Question, run: Run) -> Question:
        """Drop the last moves that are enabled in no state at all. They end no path, so the answer is the same."""
        if not question.target.last_moves:
            return question
        from policyfuzz.engines.arithmetic.satisfiability import may_be_enabled

        simplify, budget = self.slicer(question.system).simplify, WorkBudget(_WORK_TO_RULE_OUT, run.clock.checkpoint)
        moves = [Move(move.params, simplify(move.guard)) for move in question.target.last_moves]
        impossible = set()
        with contextlib.suppress(StoppedError):  # The search decides the rest, and hears of a timeout too.
            for move in dict.fromkeys(moves):
                if may_be_enabled(move, question.system.variables, budget.spend, run.clock.should_stop):
                    break  # There will be a search anyway.
                impossible.add(move)
        kept = [index for index, move in enumerate(moves) if move not in impossible]
        target = replace(question.target, last_moves=tuple(moves[index] for index in kept))
        return replace(question, target=target, last_calls=tuple(question.last_calls[index] for index in kept))

    def _calls(self, question: Question, path: MovePath) -> tuple[Call, ...]:
        names = conversation_names(question, path) if self.compiled.spec.model.has_conversations else {}
        return tuple(
            self._call(source, firing.params, names.get(firing.conversation))
            if isinstance(source, CallFamily)
            else Call(wait_for(source))
            for source, firing in zip(self.compiled.sources_of(question, path), path.firings, strict=True)
        )

    def _call(self, family: CallFamily, params: tuple[int, ...], conversation: str | None) -> Call:
        """Made once, since thousands of paths may share a few calls."""
        if family.has_still_facts:  # It lasts only as long as its question, so its id may be used again.
            return _call_of(family, params, conversation)
        if (key := (id(family), params, conversation)) not in self._made:
            self._made[key] = _call_of(family, params, conversation)
        return self._made[key]


def _call_of(family: CallFamily, params: tuple[int, ...], conversation: str | None) -> Call:
    args, approved = FrozenMap(family.arguments(params)), False if family.is_stopped else None
    return Call(family.action.id, args, family.actor, approved, conversation=conversation, failed=bool(family.success))


def _search(system: System, targets: tuple[Target, ...], run: Run) -> Search:
    """Search one slice, unless the run remembers having done so."""
    settings, clock = run.settings, run.clock
    key = (system, targets, run.to_end, replace(settings, timeout=None, fail_on_inconclusive=False))
    if (search := run.memo.get(key)) is not None:
        # It is charged all the same, so that the searches after it get the work that they would get in a fresh run.
        run.searching.charge(search.work, remembered=True)
        return search
    effort = Effort(
        work=run.searching.left // (_FUZZ_SHARE if settings.engine == "fuzz" else 1),
        checkpoint=clock.checkpoint,
        max_depth=settings.max_depth,
        max_states=settings.max_states,
        max_transitions=settings.max_transitions,
        run_to_end=run.to_end,
        overtime=run.overtime,
        paths_only=run.paths_only,
        seed=settings.seed or 0,
        minimize=settings.minimize,
        ranked=settings.priority is not None,
        should_stop=clock.should_stop,
        after_blocking=clock.after_blocking,
        progress=clock.report,
    )
    search = conversations.search_any_number(settings.engine, system, targets, effort)
    run.memo.keep(key, search)
    run.searching.charge(search.work)
    return search


def _at_once(each: Slice) -> tuple[Outcome, Exploration] | None:
    """The outcome of a slice that leaves nothing to search."""
    target, nothing = each.target, Exploration(0, 0, 0, _TRIVIAL)
    if target.condition == t.TRUE:
        return Found(MovePath(()), shortest=True), nothing
    if target.condition == t.FALSE and not target.last_moves:
        return Proof(), nothing
    return None
