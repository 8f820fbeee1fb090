"""Check choices of edits, within the limits of one repair, and keep the record.

A *trial* applies some edits and decides the project's properties again. It asks for no caveats, coverage or routes, and
the run's memo spares it every slice that the edits leave as it was.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import ProjectError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.check import check_verdict
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import (
    ANY_CALL,
    OUT_OF_RANGE,
    UNREVIEWED,
    GoalReached,
    Property,
    RuleBroken,
    properties_of,
)
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import calls_of
from policyfuzz.checking.routes.search import RouteSearch, share_for_routes
from policyfuzz.checking.run import COMPILE_WORK, SEARCH_WORK, Run
from policyfuzz.checking.solver import Answer
from policyfuzz.checking.witnesses.witness import Witness, confirm
from policyfuzz.engines.budget import WorkBudget
from policyfuzz.engines.protocol import SECOND, StoppedError
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.enforcement import with_allowing_entry
from policyfuzz.language.spec import Rule, Spec
from policyfuzz.repair.application import apply_edits
from policyfuzz.repair.cost import Cost, cost_of
from policyfuzz.repair.edits import AnyEdit, EntryEdit, Exclude
from policyfuzz.repair.hitting_set import EditSet
from policyfuzz.repair.options import RepairOptions
from policyfuzz.repair.outcome import Candidate, Fix
from policyfuzz.repair.rule_edits import RuleEdits
from policyfuzz.simulator.jobs import run_job
from policyfuzz.simulator.starts import Start, started
from policyfuzz.simulator.steps import Call

_CHECKS_OF_WORK = 3  # a repair may do the work of this many hopeless checks
_PATHS_PER_GOAL = 16
_WORK_PER_ACTION = 300_000  # to apply edits and to replay the goals, which no engine counts


class Trial(NamedTuple):
    """What the check of one set of edits found.

    `harms` are the properties that can still go wrong, and `blocked` the goals that are proven unreachable. `stops`
    says what ran out, if some question was left undecided.
    """

    edits: EditSet
    spec: Spec | None  # The project with the edits, or None if they cannot be written.
    witnesses: Mapping[Property, Witness]
    harms: Sequence[Property]
    blocked: Sequence[Property]
    stops: set[Code]

    @property
    def passes(self) -> bool:
        return not (self.harms or self.blocked or self.stops)


class Trials:
    """Runs all the trials of one repair, and counts their work. Making one checks the project as it is: `before`."""

    def __init__(self, spec: Spec, options: RepairOptions, run: Run) -> None:
        self.original, self.options, self.clock = spec, options, run.clock
        self.spec = replace(with_allowing_entry(spec), baseline=None)
        limits = filter(None, (run.settings.max_transitions, options.transition_budget))
        self.run = run.with_settings(replace(run.settings, max_transitions=min(limits, default=None)))
        self.properties = [each for each in properties_of(spec) if each != UNREVIEWED]
        self.candidates: list[Candidate] = []
        self._work = WorkBudget()  # Everything, compiling included. A side search gets a limited part of it.
        self._main_searches = WorkBudget(_CHECKS_OF_WORK * SEARCH_WORK * run.settings.effort)
        self._is_aside, self._examined = False, 0
        self._is_parametric = ModelChecker.for_verdict(self.spec, self.run).is_parametric
        self._fixes: dict[frozenset[AnyEdit], Fix] = {}
        self._goal_paths: dict[str, deque[tuple[Start, Sequence[Call]]]] = defaultdict(
            lambda: deque(maxlen=_PATHS_PER_GOAL)
        )
        self.before = check_verdict(spec, self.run)
        self.unaccepted = unaccepted_routes(self.before)
        self.rule_edits = RuleEdits(self.spec, options.kinds, self.clock, self.unaccepted)

    @property
    def open_rules(self) -> list[Rule]:
        """The rules to repair: those that are broken or whose search was cut off, unless all routes are accepted."""
        doubtful = (key for key, each in self.before.rules.items() if each.witness or each.method.stopped)
        return [self.spec.rules[key] for key in doubtful if self.unaccepted.get(key) != []]

    @contextlib.contextmanager
    def side_search(self) -> Iterator[None]:
        """Limit the work of a search that the repair can do without, such as one for alternatives.

        The block gets a quarter of the work done so far, but at least two seconds' worth. When that runs out, the
        block ends quietly and the repair goes on.
        """
        outer = self._work, self._is_aside
        least = 2 * SECOND * self.run.settings.effort
        self._work, self._is_aside = self._work.part(max(least, self._work.spent / 4)), True
        try:
            with contextlib.suppress(StoppedError):
                yield
        finally:
            self._work, self._is_aside = outer

    @contextlib.contextmanager
    def _charged(self) -> Iterator[Run]:
        """A run for one trial. The repair does not pay for a search of the whole project that is remembered.

        Stand-ins are built anew for every trial, at more cost than is counted, so their searches are paid in full.
        """
        searching, compiling = WorkBudget(self._work.left), WorkBudget(checkpoint=self.clock.checkpoint)
        yield replace(self.run, searching=searching, compiling=compiling)
        self._work.charge((searching.spent if self._is_parametric else searching.done) + compiling.spent)

    def decide(self, spec: Spec, properties: Sequence[Property], *, any_path: bool = False) -> dict[Property, Answer]:
        """Decide the properties of an edited project, and charge the work to the repair.

        A rule that has accepted routes counts as broken only by its other routes. `any_path` is for a caller that asks
        only whether there is a witness, and saves the proof that it is the shortest.
        """
        if self._work.left <= 0 or (self._main_searches.left < 0 and not self._is_aside):
            raise StoppedError(Code.MAX_WORK)
        by_route = [each for each in properties if isinstance(each, RuleBroken) and each.name in self.unaccepted]
        with self._charged() as run:
            checker = ModelChecker.for_verdict(spec, run)
            answers = checker.decide([each for each in properties if each not in by_route], any_path=any_path)
            # Slices that are alike share one search, and so one set of statistics.
            searches = {id(each.stats): each.stats for answer in answers.values() for each in answer.explorations}
            for_routes = share_for_routes(run, 1)
            answers |= {
                each: _by_routes(checker, each.name, self.unaccepted[each.name], for_routes) for each in by_route
            }
        self.clock.checkpoint()
        self._work.charge(_WORK_PER_ACTION * len(spec.model.actions))
        if not self._is_aside:
            self._main_searches.charge(run.searching.done)
        self._examined += sum(stats.examined or 0 for stats in searches.values())
        budget = self.options.transition_budget
        limited = any(stop.limit == budget for answer in answers.values() for stop in answer.stops)
        if budget is not None and (self._examined > budget or limited):
            raise StoppedError(Code.TRANSITION_BUDGET)
        return answers

    def judge(self, edits: EditSet, properties: Sequence[Property]) -> Trial:
        """Apply the edits to the project, and check these properties of it."""
        try:
            edited = apply_edits(self.spec, edits)
        except ProjectError:  # A condition was valid for several tools together, but is not for one.
            return Trial(edits, None, {}, [], [], {Code.UNWRITABLE_EDIT})
        answers = self.decide(edited, properties)
        witnesses = {each: answer.witness for each, answer in answers.items() if answer.witness}
        harms = [each for each in witnesses if isinstance(each, RuleBroken) or each == OUT_OF_RANGE]
        wanted = (each for each in answers if isinstance(each, GoalReached) or each == ANY_CALL)
        blocked = [each for each in wanted if answers[each].proven]
        stops = {stop.reason for answer in answers.values() if not answer.found for stop in answer.stops}
        for each, witness in witnesses.items():
            if isinstance(each, GoalReached) and (witness.start, witness.calls) not in self._goal_paths[each.name]:
                self._goal_paths[each.name].append((witness.start, witness.calls))
        return Trial(edits, edited, witnesses, harms, blocked, stops)

    def blocks(self, edits: EditSet, wanted: Property) -> bool:
        """Whether the edits are proven to block this goal.

        A path to the goal that was seen before often still works, which saves a search.
        """
        name = wanted.name
        with contextlib.suppress(ProjectError):
            edited = apply_edits(self.spec, edits)
            paths = self._goal_paths[name] if isinstance(wanted, GoalReached) else ()
            if any(confirm(started(edited, start), "goal", name, calls, shortest=False) for start, calls in paths):
                return False
        return bool(self.judge(edits, [wanted]).blocked)

    def candidate(self, edits: EditSet) -> Trial:
        """Judge the edits on every property, and record that."""
        if len(self.candidates) >= self.options.max_candidates:
            raise StoppedError(Code.MAX_CANDIDATES)
        self.clock.report(f"candidate {len(self.candidates) + 1}, of {count(len(edits), 'edit')}")
        trial = self.judge(edits, self.properties)
        if edits:
            self.candidates.append(Candidate(self._with_who(edits), *_outcome(trial)))
        return trial

    def fix(self, trial: Trial) -> Fix:
        """The edits of a trial that passed, with their cost."""
        assert trial.spec
        if (key := frozenset(trial.edits)) not in self._fixes:
            spec = trial.spec
            cost = self.cost(self.spec, spec) if trial.edits else Cost(is_decided=True)
            jobs = FrozenMap({job.name: run_job(spec, job) for job in self.options.jobs})
            prompts = self._added_prompts(trial)
            self._fixes[key] = Fix(self._with_who(trial.edits), prompts, spec, self.original, cost, jobs)
        return self._fixes[key]

    def cost(self, before: Spec, after: Spec) -> Cost:
        with self._charged() as run:
            searching = run.share(SEARCH_WORK / 4, COMPILE_WORK).searching
            return cost_of(before, after, replace(run, searching=searching, compiling=run.compiling.part(COMPILE_WORK)))

    def _added_prompts(self, after: Trial) -> FrozenMap[str, int]:
        def prompts(witness: Witness | None) -> int:
            return sum(step.asked for step in witness.steps) if witness else 0

        added = {
            key: prompts(after.witnesses.get(GoalReached(key))) - prompts(before.witness)
            for key, before in self.before.goals.items()
        }
        return FrozenMap({key: max(0, number) for key, number in added.items()})

    def _with_who(self, edits: EditSet) -> EditSet:
        return tuple(replace(edit, who=self._losers(edit)) for edit in edits)

    def _losers(self, edit: AnyEdit) -> tuple[str, ...]:
        model, granted = self.spec.model, set[object]()
        for action in (action for tool in edit.touches for action in model.tools[tool]):
            entries = [edit.entry] if isinstance(edit, EntryEdit) else self.spec.permissions_by_action[action.id]
            granted.update(
                actor for entry in entries if entry.effect != "deny" for actor in entry.actors if actor in action.by
            )
        role = edit.value if isinstance(edit, Exclude) and edit.part == "role" else None
        return tuple(name for name, actor in model.actors.items() if name in granted and role in (None, *actor.roles))


def _outcome(trial: Trial) -> tuple[str, str]:
    if trial.spec is None:
        return "UNDECIDED", "an entry would be left with a condition that is not valid for its tools"
    if trial.harms:
        explanation = trial.witnesses[trial.harms[0]].explanation
        return "STILL_HARMFUL", f"{join_words(each.name for each in trial.harms)} can still happen: {explanation}"
    if trial.blocked:
        goals = join_words(each.name for each in trial.blocked)
        return "BLOCKS_WORK", "no call can happen" if ANY_CALL in trial.blocked else f"it blocks {goals}"
    if trial.stops:
        return "UNDECIDED", f"the check was cut off ({', '.join(sorted(trial.stops))})"
    return "REPAIRS", "no rule can be broken and every goal can be reached"


# What a repair has to close when a baseline accepts some routes of a rule: the other routes, and not the rule.


def unaccepted_routes(before: Result) -> Mapping[str, Sequence[RouteKey]]:
    """For each rule that has an accepted route, its other routes. Edits only take calls away, so none can be added."""
    if before.baseline is None:
        return {}
    others = (*before.baseline.new, *before.baseline.undecided)
    rules = dict.fromkeys(route.rule for route in before.baseline.accepted)
    return {rule: [route._key for route in others if route.rule == rule] for rule in rules}


def _by_routes(checker: ModelChecker, rule_id: str, keys: Sequence[RouteKey], run: Run) -> Answer:
    """Answer for the rule as if these were its only routes."""
    search = RouteSearch(checker.spec, checker.spec.rules[rule_id])
    answers = search.decide(keys, run, checker)
    if paths := {key: answer.calls for key, answer in answers.items() if answer.calls is not None}:
        key = min(paths, key=lambda each: len(paths[each]))
        answer, calls = answers[key], paths[key]
        return replace(answer, witness=search.for_run(answer.start, calls).witness(key, calls, answer.shortest))
    stops = tuple(dict.fromkeys(stop for answer in answers.values() for stop in answer.stops))
    return Answer(proven=all(answer.proven for answer in answers.values()), stops=stops)


def accepted_witnesses_stopped(before: Result, after: Spec) -> int:
    """How many accepted routes no longer work the way they did. A replay is quick, and it only orders fixes."""
    accepted = before.baseline.accepted if before.baseline is not None else ()
    searches = {key: RouteSearch(after, after.rules[key]) for key in {route.rule for route in accepted}}
    paths = ((route, calls) for route in accepted if (calls := calls_of(route)) is not None)
    runs = ((searches[route.rule].for_run(route._answer.start, calls), route, calls) for route, calls in paths)
    return sum(not search.takes(route._key, calls) for search, route, calls in runs)
