"""Check choices of edits, within the limits of one repair, and keep the record."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import ProjectError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.check import check
from policyfuzz.checking.queries import ANY_CALL, OUT_OF_RANGE, UNREVIEWED, Survey, Topic, survey, topics_of
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import calls_of
from policyfuzz.checking.routes.search import RouteSearch, RouteWork
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, Answer, Memo
from policyfuzz.checking.witnesses.witness import Witness, confirm
from policyfuzz.engines.protocol import SECOND, StoppedError
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.enforcement import enforce, with_allowing_entry
from policyfuzz.language.spec import Rule, Spec
from policyfuzz.repair.application import apply_edits, denial
from policyfuzz.repair.cost import Cost, cost_of
from policyfuzz.repair.edits import AnyEdit, AskWhen, DenyWhen, EntryEdit, Exclude
from policyfuzz.repair.hitting_set import EditSet
from policyfuzz.repair.options import RepairOptions
from policyfuzz.repair.outcome import Candidate, Fix
from policyfuzz.repair.preconditions.rules import RuleConditions
from policyfuzz.simulator.jobs import run_job
from policyfuzz.simulator.starts import Start, started
from policyfuzz.simulator.steps import Call

_CHECKS_OF_WORK = 3  # a repair may do the work of this many hopeless checks
_PATHS_PER_GOAL = 16
_WORK_PER_ACTION = 300_000  # to apply edits and to replay the goals, which no engine counts


class Trial(NamedTuple):
    """`harms` can still happen, `blocked` goals cannot, and `stops` left a question open."""

    edits: EditSet
    found: Survey | None
    harms: list[Topic]
    blocked: list[Topic]
    stops: set[Code]

    @property
    def passes(self) -> bool:
        return not (self.harms or self.blocked or self.stops)


class Trials:
    def __init__(self, spec: Spec, options: RepairOptions, settings: Settings, clock: Clock, memo: Memo) -> None:
        self.original, self.options, self.clock, self.memo = spec, options, clock, memo
        self.spec = replace(with_allowing_entry(spec), baseline=None)
        limits = filter(None, (settings.max_transitions, options.transition_budget))
        self.settings = replace(settings, max_transitions=min(limits, default=None))
        self.topics = [topic for topic in topics_of(spec) if topic != UNREVIEWED]
        self.candidates: list[Candidate] = []
        self._search_left, self._examined = _CHECKS_OF_WORK * RUN_WORK * settings.effort, 0
        self._spent, self._share_end = 0, math.inf  # these count compiling too
        self._conditions: dict[str, list[DenyWhen | AskWhen]] = {}
        self._fixes: dict[frozenset[AnyEdit], Fix] = {}
        self._goal_paths: dict[str, deque[tuple[Start, Sequence[Call]]]] = defaultdict(
            lambda: deque(maxlen=_PATHS_PER_GOAL)
        )
        self.before = check(spec, self.settings, clock, memo)
        self.unaccepted = unaccepted_routes(self.before)
        self._reader = RuleConditions(self.spec, clock, self.unaccepted)

    @property
    def open_rules(self) -> list[Rule]:
        """Those that are broken, or whose search was cut off, unless all their routes are accepted."""
        doubtful = (key for key, each in self.before.rules.items() if each.witness or each.method.stopped)
        return [self.spec.rules[key] for key in doubtful if self.unaccepted.get(key) != []]

    def conditions(self, rule: Rule) -> list[DenyWhen | AskWhen]:
        """The edits read off the rule that are of the kinds asked for, and that can be written."""
        if rule.id not in self._conditions:
            wanted = {"deny", "ask"}.intersection(self.options.kinds)
            read = self._reader.edits(rule) if wanted else ()
            self._conditions[rule.id] = [edit for edit in read if edit.kind in wanted and self._is_writable(edit)]
        return self._conditions[rule.id]

    def _is_writable(self, edit: DenyWhen | AskWhen) -> bool:
        """A condition may name an argument that another action of its tool lacks, or be past a size cap."""
        try:
            enforce(self.spec, {"version": 1, "permissions": list(map(denial, edit.clauses))})
        except ProjectError:
            return False
        return True

    @contextlib.contextmanager
    def side_search(self, least: float = 2 * SECOND) -> Iterator[None]:
        """Let a search that the answer does not need do a quarter of the work so far, and go on without it then."""
        outer = self._share_end, self._search_left
        share = max(least * self.settings.effort, self._spent / 4)
        self._share_end, self._search_left = self._spent + share, share
        try:
            with contextlib.suppress(StoppedError):
                yield
        finally:
            self._share_end, self._search_left = outer

    def survey(self, spec: Spec, topics: list[Topic]) -> Survey:
        if self._search_left < 0 or self._spent >= self._share_end:
            raise StoppedError(Code.MAX_WORK)
        by_route = [name for kind, name in topics if kind == "rule" and name in self.unaccepted]
        whole = [topic for topic in topics if topic[0] != "rule" or topic[1] not in by_route]
        found = survey(spec, self.settings, self.clock, self.memo, whole, most_work=self._share_end - self._spent)
        self._survey_routes(found, by_route)
        self.clock.checkpoint()
        self._spent += found.work + _WORK_PER_ACTION * len(spec.model.actions)
        if found.solver:
            self._search_left -= found.solver.work
            self._examined += found.solver.examined
        budget = self.options.transition_budget
        limited = any(stop.limit == budget for answer in found.answers.values() for stop in answer.stops)
        if budget is not None and (self._examined > budget or limited):
            raise StoppedError(Code.TRANSITION_BUDGET)
        return found

    def _survey_routes(self, found: Survey, rule_ids: list[str]) -> None:
        work = RouteWork(self.settings, 1, self.clock, self.memo)
        for key in rule_ids:
            add_answer(found, key, self.unaccepted[key], work)
        self._spent += work.searched + work.meter.work
        self._search_left -= work.searched

    def judge(self, edits: EditSet, topics: list[Topic]) -> Trial:
        try:
            found = self.survey(apply_edits(self.spec, edits), topics)
        except ProjectError:  # a condition that was valid for several tools together, but is not for one
            return Trial(edits, None, [], [], {Code.UNWRITABLE_EDIT})
        harms = [topic for topic in found.witnesses if topic[0] == "rule" or topic == OUT_OF_RANGE]
        blocked = [t for t, answer in found.answers.items() if answer.proven and (t[0] == "goal" or t == ANY_CALL)]
        stops = {stop.reason for answer in found.answers.values() if not answer.found for stop in answer.stops}
        for (kind, name), witness in found.witnesses.items():
            if kind == "goal" and (witness.start, witness.calls) not in self._goal_paths[name]:
                self._goal_paths[name].append((witness.start, witness.calls))
        return Trial(edits, found, harms, blocked, stops)

    def blocks(self, edits: EditSet, topic: Topic) -> bool:
        """Whether that is proven. A path to a goal that was seen before often still works, which saves a search."""
        kind, name = topic
        with contextlib.suppress(ProjectError):
            edited = apply_edits(self.spec, edits)
            paths = self._goal_paths[name] if kind == "goal" else ()
            if any(confirm(started(edited, start), "goal", name, calls, shortest=False) for start, calls in paths):
                return False
        return bool(self.judge(edits, [topic]).blocked)

    def candidate(self, edits: EditSet) -> Trial:
        """Judge the edits on every topic, and record that."""
        if len(self.candidates) >= self.options.max_candidates:
            raise StoppedError(Code.MAX_CANDIDATES)
        self.clock.report(f"candidate {len(self.candidates) + 1}, of {count(len(edits), 'edit')}")
        trial = self.judge(edits, self.topics)
        if edits:
            self.candidates.append(Candidate(self._with_who(edits), *_outcome(trial)))
        return trial

    def fix(self, trial: Trial) -> Fix:
        """The edits of a trial that passed, with their cost."""
        assert trial.found
        if (key := frozenset(trial.edits)) not in self._fixes:
            spec = trial.found.spec
            cost = self.cost(self.spec, spec) if trial.edits else Cost(is_decided=True)
            jobs = FrozenMap({job.name: run_job(spec, job) for job in self.options.jobs})
            prompts = self._added_prompts(trial.found)
            self._fixes[key] = Fix(self._with_who(trial.edits), prompts, spec, self.original, cost, jobs)
        return self._fixes[key]

    def cost(self, before: Spec, after: Spec) -> Cost:
        work = min(RUN_WORK / 4 * self.settings.effort, self._share_end - self._spent)
        cost, spent = cost_of(before, after, work, self.clock, self.memo)
        self._spent += spent
        return cost

    def _added_prompts(self, after: Survey) -> FrozenMap[str, int]:
        def prompts(witness: Witness | None) -> int:
            return sum(step.asked for step in witness.steps) if witness else 0

        added = {
            key: prompts(after.witnesses.get(("goal", key))) - prompts(before.witness)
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
    if trial.found is None:
        return "UNDECIDED", "an entry would be left with a condition that is not valid for its tools"
    if trial.harms:
        explanation = trial.found.witnesses[trial.harms[0]].explanation
        return "STILL_HARMFUL", f"{join_words(name for _, name in trial.harms)} can still happen: {explanation}"
    if trial.blocked:
        goals = join_words(name for _, name in trial.blocked)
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


def add_answer(found: Survey, rule_id: str, keys: Sequence[RouteKey], work: RouteWork) -> None:
    """Answer for the rule as if these were its only routes."""
    search = RouteSearch(found.spec, found.spec.rules[rule_id])
    topic: Topic = ("rule", rule_id)
    answers = search.decide(keys, work)
    paths = {key: answer.calls for key, answer in answers.items() if answer.calls is not None}
    if paths:
        key = min(paths, key=lambda each: len(paths[each]))
        found.answers[topic] = answers[key]
        found.witnesses[topic] = search.for_run(answers[key].start, paths[key]).witness(
            key, paths[key], answers[key].shortest
        )
    else:
        stops = tuple(dict.fromkeys(stop for answer in answers.values() for stop in answer.stops))
        found.answers[topic] = Answer(proven=all(answer.proven for answer in answers.values()), stops=stops)


def accepted_witnesses_stopped(before: Result, after: Spec) -> int:
    """How many accepted routes no longer work the way they did. A replay is quick, and it only orders fixes."""
    accepted = before.baseline.accepted if before.baseline is not None else ()
    searches = {key: RouteSearch(after, after.rules[key]) for key in {route.rule for route in accepted}}
    paths = ((route, calls) for route in accepted if (calls := calls_of(route)) is not None)
    runs = ((searches[route.rule].for_run(route._answer.start, calls), route, calls) for route, calls in paths)
    return sum(not search.takes(route._key, calls) for search, route, calls in runs)
