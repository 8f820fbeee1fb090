"""Answer questions: slice each, share searches between alike slices, and share the work among the searches."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from policyfuzz.base.codes import Code
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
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
from policyfuzz.engines.registry import engine_named
from policyfuzz.language.values import Value
from policyfuzz.simulator.starts import Cells, Start, start_data
from policyfuzz.simulator.steps import Call
from policyfuzz.system import terms as t
from policyfuzz.system.questions import Compiled, Question
from policyfuzz.system.slicing import Slice, SlicePlan, Slicer, constants, unsliced
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import MovePath, Spend, System, Target

K = TypeVar("K", bound=Hashable)
RUN_WORK = 40 * SECOND
SIDE_WORK = RUN_WORK // 20  # for a question that the verdict does not depend on
_LEAST_WORK = SECOND // 200
_FUZZ_SHARE = 8  # random walks never finish by themselves, so on their own they get less
_REMEMBERED = 4096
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
    calls: tuple[Call, ...] | None = None  # the path in the project's words
    cells: Cells = field(default_factory=FrozenMap)  # the unknown cells that it starts from
    ids: Mapping[str, Sequence[str]] = field(
        default_factory=FrozenMap
    )  # the values of open types, where their number matters
    shortest: bool = False
    stops: tuple[GaveUp, ...] = ()
    explorations: tuple[Exploration, ...] = ()

    @property
    def found(self) -> bool:
        return self.calls is not None

    @property
    def start(self) -> Start:
        return start_data(self.cells, self.ids)


class Memo:
    """Searches that decided all their targets, kept so that an edit re-checks only the slices it touches."""

    def __init__(self) -> None:
        self._searches: OrderedDict[Hashable, Search] = OrderedDict()

    def get(self, key: Hashable) -> Search | None:
        if key in self._searches:
            self._searches.move_to_end(key)
        return self._searches.get(key)

    def keep(self, key: Hashable, search: Search) -> None:
        if not any(isinstance(outcome, GaveUp) for outcome, _ in search.outcomes):
            self._searches[key] = search
            if len(self._searches) > _REMEMBERED:
                self._searches.popitem(last=False)


class Allowance:
    """The work left for a group of searches. A hopeless one takes at most a share, so those after it get their turn."""

    def __init__(self, work: float, *, overtime: bool = False) -> None:
        self.left, self.overtime = int(work), overtime

    def share(self, searches_left: int) -> int:
        return max(self.left // min(searches_left, 4), _LEAST_WORK if self.left > -SECOND else 0)


class PathSolver:
    """Answers with bare paths. `widest` has every path of every question's system, so its constants hold in all."""

    def __init__(self, widest: System, spend: Spend, settings: Settings, clock: Clock, memo: Memo) -> None:
        self.widest, self.spend, self.settings, self.clock, self.memo = widest, spend, settings, clock, memo
        self.examined = 0
        self.work = 0  # really done, so without the searches that were remembered
        self._fixed: dict[int, t.Term] | None = None
        self._slicers: dict[int, Slicer] = {}

    def slicer(self, system: System) -> Slicer:
        if id(system) not in self._slicers:
            if self._fixed is None:
                self._fixed = constants(self.widest, self.spend)
            sibling = next(iter(self._slicers.values()), None)
            self._slicers[id(system)] = Slicer(system, self._fixed, self.spend, sibling)
        return self._slicers[id(system)]

    def _plan(self, question: Question) -> SlicePlan:
        self.clock.checkpoint()
        if not self.settings.reduce:
            return unsliced(question.system, question.target)
        slicer = self.slicer(question.system)
        plan = slicer.first_call_plan(question.target) if question.first_call else slicer.plan(question.target)
        if not question.target.any_path:
            return plan
        return SlicePlan(
            plan.needs, tuple(replace(each, target=replace(each.target, any_path=True)) for each in plan.slices)
        )

    def answer(self, questions: Mapping[K, Question], allowance: Allowance, *, to_end: bool = False) -> dict[K, Answer]:
        try:
            plans = {key: self._plan(question) for key, question in questions.items()}
        except CUT_SHORT as error:
            return dict.fromkeys(questions, Answer(stops=(gave_up(error),)))
        groups: dict[System, dict[Target, tuple[Outcome, Exploration] | None]] = defaultdict(dict)
        slices = [each for plan in plans.values() for each in plan.slices]
        for each in slices:
            groups[each.system][each.target] = None if to_end else _at_once(each)
        open_groups = [(system, targets) for system, targets in groups.items() if None in targets.values()]
        open_groups.sort(key=lambda group: group[0].bits)
        for position, (system, targets) in enumerate(open_groups):
            pending = tuple(target for target, known in targets.items() if known is None)
            work = allowance.share(len(open_groups) - position)
            search = self._search(system, pending, work, to_end, allowance.overtime)
            allowance.left -= search.work
            sized: dict[int, Exploration] = {}
            for target, (outcome, stats) in zip(pending, search.outcomes, strict=True):
                size = (len(system.variables), system.bits, len(system.moves))
                targets[target] = outcome, sized.setdefault(id(stats), Exploration(*size, stats))
        answers = {}
        for key, plan in plans.items():
            results = [result for each in plan.slices if (result := groups[each.system][each.target])]
            answers[key] = self._combine(questions[key], plan, results)
        return answers

    def _search(self, system: System, targets: tuple[Target, ...], work: int, to_end: bool, overtime: bool) -> Search:
        settings = self.settings
        key = (system, targets, to_end, replace(settings, timeout=None, fail_on_inconclusive=False))
        search = self.memo.get(key)
        if search is None:
            effort = Effort(
                work=work // _FUZZ_SHARE if settings.engine == "fuzz" else work,
                checkpoint=self.clock.checkpoint,
                max_depth=settings.max_depth,
                max_states=settings.max_states,
                max_transitions=settings.max_transitions,
                run_to_end=to_end,
                overtime=overtime,
                seed=settings.seed or 0,
                minimize=settings.minimize,
                ranked=settings.priority is not None,
                should_stop=self.clock.should_stop,
                after_blocking=self.clock.after_blocking,
                progress=self.clock.report,
            )
            search = engine_named(settings.engine)(system, targets, effort)
            self.memo.keep(key, search)
            self.work += search.work
        self.examined += sum({id(stats): stats.examined or 0 for _, stats in search.outcomes}.values())
        return search

    def _combine(self, question: Question, plan: SlicePlan, results: list[tuple[Outcome, Exploration]]) -> Answer:
        found: list[tuple[MovePath, bool]] = []
        for each, (outcome, exploration) in zip(plan.slices, results, strict=True):
            self._note_enabled(question, each, exploration.stats)
            if isinstance(outcome, Found):
                found.append((each.restore(outcome.path), outcome.shortest))
        stops = tuple(dict.fromkeys(outcome for outcome, _ in results if isinstance(outcome, GaveUp)))
        explorations = tuple(exploration for _, exploration in results)
        shortest = all(is_shortest for _, is_shortest in found)
        proofs = sum(isinstance(outcome, Proof) for outcome, _ in results)
        # What needs all slices is out of reach if one is. What needs any is out of reach only if each is.
        if proofs >= (1 if plan.needs == "all" else len(plan.slices)):
            return Answer(proven=True, explorations=explorations)
        if plan.needs == "all":
            path = MovePath(tuple(firing for part, _ in found for firing in part.moves))
            if (depth := self.settings.max_depth) is not None and len(path) > depth:
                # Depth as the only reason says that no path fits, which only shortest parts can show.
                stops = (*stops, GaveUp(Code.MAX_DEPTH, depth), *([] if shortest else [GaveUp(Code.MAX_WORK)]))
            found = [] if stops else [(path, shortest)]
        if not found:
            return Answer(stops=stops, explorations=explorations)
        path = min((each for each, _ in found), key=len)
        for outcome, exploration in results:  # a search that was cut off still rules out the depths it finished
            if isinstance(outcome, GaveUp) and outcome.reason != Code.MAX_DEPTH:
                shortest &= len(path) < len(exploration.stats.levels) - 1 or len(path) == 0
        return Answer(path=path, shortest=shortest, stops=() if shortest else stops, explorations=explorations)

    def _note_enabled(self, question: Question, each: Slice, stats: Stats) -> None:
        """A chance to learn from a search which moves can be made."""


class Solver(PathSolver):
    """Answers questions about a compiled project, with calls."""

    def __init__(self, compiled: Compiled, settings: Settings, clock: Clock, memo: Memo) -> None:
        super().__init__(compiled.careless, compiled.spend, settings, clock, memo)
        self.compiled = compiled
        self.happened: set[str] = set()  # actions that some search saw enabled
        self.saw_everything = False
        self._noted: dict[tuple[int, int], object] = {}  # holds the objects, so that their ids stay taken

    def _combine(self, question: Question, plan: SlicePlan, results: list[tuple[Outcome, Exploration]]) -> Answer:
        answer = super()._combine(question, plan, results)
        if answer.path is None:
            return answer
        if self.compiled.spec.model.unknowns:
            try:
                answer = replace(answer, cells=starting_cells(self.compiled, question, answer.path, self.clock))
            except CUT_SHORT as error:
                return Answer(stops=(gave_up(error),), explorations=answer.explorations)
        assert answer.path is not None
        return replace(answer, calls=self._calls(question, answer.path))

    def _note_enabled(self, question: Question, each: Slice, stats: Stats) -> None:
        if (id(each.moves), id(stats)) not in self._noted:
            self._noted[id(each.moves), id(stats)] = (each.moves, stats)
            self.happened.update(self.compiled.calls[each.moves[move][0]].action.id for move in stats.fired or ())
        self.saw_everything |= stats.complete and stats.fired is not None and each.system is self.compiled.careless

    def _calls(self, question: Question, path: MovePath) -> tuple[Call, ...]:
        made = [(self.compiled.calls[firing.move], firing) for firing in path.moves]
        made += [(question.last_calls[path.last.move], path.last)] if path.last else []
        return tuple(Call(family.action.id, family.arguments(firing.params), family.actor) for family, firing in made)


def _at_once(each: Slice) -> tuple[Outcome, Exploration] | None:
    """The outcome of a slice that leaves nothing to search."""
    target, nothing = each.target, Exploration(0, 0, 0, _TRIVIAL)
    if target.condition == t.TRUE:
        return Found(MovePath(()), shortest=True), nothing
    if target.condition == t.FALSE and not target.last_moves:
        return Proof(), nothing
    return None


# Engines give a path's moves only. Where cells are unknown, find a start from which those moves meet the target.


def starting_cells(compiled: Compiled, question: Question, path: MovePath, clock: Clock) -> Cells:
    """Those unknown cells that the path depends on."""
    from policyfuzz.engines.arithmetic.satisfiability import state_where

    encoding, variables = compiled.encoding, question.system.variables
    found = state_where(_needed_of_the_start(question, path), variables, compiled.spend, clock.should_stop)
    clock.after_blocking()
    if found is None:
        raise StoppedError(Code.MAX_WORK)
    cells: dict[tuple[str, tuple[Value, ...]], Value] = {}
    for number in found:
        match encoding.keys[number]:
            case ("cell", str(name), tuple(index)):
                code = t.value_of(encoding.read(number), found, ())
                cells[name, index] = encoding.decode(code, encoding.model.state[name].type)
    return cells


def _needed_of_the_start(question: Question, path: MovePath) -> Term:
    system, target = question.system, question.target
    state: dict[int, Term] = {n: each.initial for n, each in enumerate(system.variables) if each.initial is not None}
    tests = []
    for firing in path.moves:
        move, now = system.moves[firing.move], t.Substitution(state, dict(enumerate(firing.params)))
        tests.append(now(move.guard))
        state = state | {number: now(value) for number, value in move.updates}
    if path.last is None:
        return t.and_(*tests, t.Substitution(state)(target.condition))
    now = t.Substitution(state, dict(enumerate(path.last.params)))
    return t.and_(*tests, now(target.last_moves[path.last.move].guard))
