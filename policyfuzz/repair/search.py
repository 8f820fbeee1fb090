"""Try the best set of edits, learn from its failure, repeat.

Every edit only takes calls away, so more edits never make a project less safe or a goal easier. A witness therefore
says "one of these edits is needed", and a blocked goal says "not all of these".
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError, ProjectError
from policyfuzz.base.text import join_words
from policyfuzz.checking.check import check
from policyfuzz.checking.clock import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, Memo
from policyfuzz.checking.survey import ANY_CALL, OUT_OF_RANGE, UNREVIEWED, Survey, Topic, survey, topics_of
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language.building import with_enforcement
from policyfuzz.language.enforcement import enforce, enforcement_data
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.reading import parse_text
from policyfuzz.language.spec import Spec
from policyfuzz.repair.applying import apply_edits
from policyfuzz.repair.blockers import Blockers
from policyfuzz.repair.edits import AnyEdit
from policyfuzz.repair.hitting import Choice, HittingSet
from policyfuzz.repair.needs import edits_in, unbound
from policyfuzz.repair.options import RepairOptions
from policyfuzz.repair.outcome import Candidate, Fix, Repair, RepairStatus

_CHECKS_OF_WORK = 3  # a repair may do the work of this many hopeless checks
_CHECKS_FOR_ALTERNATIVES = 40
_MOST_UNDECIDED = 8
_SPENT = {
    Code.MAX_CANDIDATES: "the limit on candidates was reached; raise --max-candidates",
    Code.TRANSITION_BUDGET: "the limit on calls examined was reached; raise --transition-budget",
    Code.MAX_WORK: "the limit on work was reached; raise --effort",
    Code.TIMEOUT: "the time ran out; raise --timeout",
    Code.INTERRUPTED: "the run was interrupted",
}


def repair(
    spec: Spec, options: RepairOptions, settings: Settings, clock: Clock | None = None, memo: Memo | None = None
) -> Repair:
    settings = settings.over(spec.limits)
    clock = clock or Clock(settings.timeout)
    with clock.catching_interrupts():
        return _Search(spec, options, settings, clock, memo or Memo()).run()


class _Search:
    def __init__(self, spec: Spec, options: RepairOptions, settings: Settings, clock: Clock, memo: Memo) -> None:
        self.original, self.options, self.clock, self.memo = spec, options, clock, memo
        self.spec = enforce(spec, enforcement_data(spec)) if spec.permissions is None else spec
        limits = filter(None, (settings.max_transitions, options.transition_budget))
        self.settings = replace(settings, max_transitions=min(limits, default=None))
        self.topics = [topic for topic in topics_of(spec) if topic != UNREVIEWED]
        self.blockers, self.sets = Blockers(self.spec, options.kinds), HittingSet(options.max_edits, clock)
        self.candidates: list[Candidate] = []
        self.work_left, self.examined = _CHECKS_OF_WORK * RUN_WORK * settings.effort, 0
        self.checks_left = math.inf
        self.tries: Counter[frozenset[AnyEdit]] = Counter()
        self.undecided: list[set[Code]] = []
        self.before: Survey | None = None
        self.baseline = check(spec, self.settings, clock, memo)

    def run(self) -> Repair:
        try:
            best = self._next_fix()
            conflict = None if best else self.sets.conflict()
            minimal = best is not None and self.sets.is_minimal(best.edits)
        except StoppedError as stop:
            message = f"no repair was found before {_SPENT[stop.reason]}"
            return self._outcome(status=RepairStatus.INCONCLUSIVE, message=message, reasons=(stop.reason,))
        if conflict:
            return self._outcome(status=RepairStatus.EXHAUSTED, **self._exhausted(*conflict))
        if best is None:
            reasons = tuple(sorted(set[Code]().union(*self.undecided)))
            message = f"no repair was found, and some checks could not be decided ({', '.join(reasons)})"
            return self._outcome(status=RepairStatus.INCONCLUSIVE, message=message, reasons=reasons)
        # The verdict is on the very text that is handed over.
        written = with_enforcement(self.original, parse_text(best.to_yaml(), "permissions.yaml"))
        result = check(written, self.settings, self.clock, self.memo)
        if result.verdict in ("COUNTEREXAMPLE", "GOAL_BLOCKED"):
            raise InternalError(f"the full check of a repair says {result.verdict}")
        verified = result.verdict == "VERIFIED"
        if not verified:
            message = "these edits close every witness, but " + "; ".join(each.message for each in result.details)
        elif best.edits:
            message = f"the project is VERIFIED after {len(best.edits)} edit{'s' * (len(best.edits) > 1)}"
        else:
            message = "the project is already VERIFIED"
        return self._outcome(
            status=RepairStatus.FOUND if verified else RepairStatus.INCONCLUSIVE,
            message=message,
            best=best,
            result=result,
            minimal=minimal,
            reasons=tuple(result.reasons),
            alternatives=tuple(self._alternatives(best, verified)),
        )

    def _outcome(self, **fields: Any) -> Repair:
        tried = tuple(candidate for candidate in self.candidates if candidate.edits)
        return Repair(kinds=self.options.kinds, spec=self.original, before=self.baseline, candidates=tried, **fields)

    def _alternatives(self, fix: Fix, must_be_reviewed: bool) -> Iterator[Fix]:
        self.checks_left, self.work_left = _CHECKS_FOR_ALTERNATIVES, min(self.work_left, RUN_WORK / 8)
        with contextlib.suppress(StoppedError):
            for _ in range(self.options.alternatives if fix.edits else 0):
                self.sets.differ_from(fix.edits)
                if (other := self._next_fix()) is None:
                    return
                fix = other
                if not must_be_reviewed or self._survey(fix.spec, [UNREVIEWED]).answers[UNREVIEWED].proven:
                    yield fix

    def _next_fix(self) -> Fix | None:
        while len(self.undecided) < _MOST_UNDECIDED and (edits := self.sets.best()) is not None:
            if fix := self._try(self._with_bounds(edits)):
                return self._with_highest_bounds(fix)
        return None

    def _with_bounds(self, edits: Choice, floor: Choice = ()) -> Choice:
        """The highest bound that the witnesses allow is often right. Every second try bisects, in case it is not."""
        self.tries[key := frozenset(map(unbound, edits))] += 1
        return self.sets.with_bounds(edits, halfway=self.tries[key] % 2 == 0, floor=floor)

    def _with_highest_bounds(self, fix: Fix) -> Fix:
        undecided = len(self.undecided)
        with contextlib.suppress(StoppedError):
            while len(self.undecided) == undecided:
                if self.sets.with_bounds(fix.edits, halfway=False, floor=fix.edits) == fix.edits:
                    break
                if (higher := self._with_bounds(fix.edits, floor=fix.edits)) != fix.edits:
                    fix = self._try(higher) or fix
        return fix

    def _survey(self, spec: Spec, topics: list[Topic]) -> Survey:
        self.checks_left -= 1
        if self.work_left < 0 or self.checks_left < 0:
            raise StoppedError(Code.MAX_WORK)
        found = survey(spec, self.settings, self.clock, self.memo, topics)
        self.clock.checkpoint()
        if found.solver:
            self.work_left -= found.solver.work
            self.examined += found.solver.examined
        budget = self.options.transition_budget
        limited = any(stop.limit == budget for answer in found.answers.values() for stop in answer.stops)
        if budget is not None and (self.examined > budget or limited):
            raise StoppedError(Code.TRANSITION_BUDGET)
        return found

    def _try(self, edits: Choice) -> Fix | None:
        if len(self.candidates) > self.options.max_candidates:  # the project as it is comes first, and does not count
            raise StoppedError(Code.MAX_CANDIDATES)
        self.clock.report(f"candidate {len(self.candidates)}, of {len(edits)} edits")
        try:
            found = self._survey(apply_edits(self.spec, edits), self.topics)
        except ProjectError as error:  # a condition that was valid for several tools together, but is not for one
            self._undecided(edits, {Code.UNWRITABLE_EDIT}, error.diagnostics[0].message)
            return None
        self.before = self.before or found
        harms = [topic for topic in found.witnesses if topic[0] == "rule" or topic == OUT_OF_RANGE]
        blocked = [t for t, answer in found.answers.items() if answer.proven and (t[0] == "goal" or t == ANY_CALL)]
        for topic in harms:
            self.sets.require(topic, self.blockers.need(found.witnesses[topic]))
        for topic in blocked[:8] if blocked != [ANY_CALL] else blocked:
            for part in self._blocking(edits, topic):
                self.sets.forbid(topic, part)
        stops = {stop.reason for answer in found.answers.values() if not answer.found for stop in answer.stops}
        if harms:
            why = f"{join_words(name for _, name in harms)} can still happen: {found.witnesses[harms[0]].explanation}"
            self.candidates.append(Candidate(edits, "STILL_HARMFUL", why))
        elif blocked:
            why = (
                "no call can happen" if ANY_CALL in blocked else f"it blocks {join_words(name for _, name in blocked)}"
            )
            self.candidates.append(Candidate(edits, "BLOCKS_WORK", why))
        elif stops:
            self._undecided(edits, stops, f"the check was cut off ({', '.join(sorted(stops))})")
        else:
            self.candidates.append(Candidate(edits, "REPAIRS", "no rule can be broken and every goal can be reached"))
            return Fix(edits, self._added_prompts(found), found.spec, self.original)
        return None

    def _undecided(self, edits: Choice, reasons: set[Code], why: str) -> None:
        self.sets.skip(edits)
        self.undecided.append(reasons)
        self.candidates.append(Candidate(edits, "UNDECIDED", why))

    def _blocking(self, edits: Choice, topic: Topic) -> list[Choice]:
        """Small parts of the edits, each proven to block the topic by itself."""

        def blocks(some: Choice) -> bool:
            with contextlib.suppress(ProjectError):
                return self._survey(apply_edits(self.spec, some), [topic]).answers[topic].proven
            return False

        if len(edits) > 1 and self.before and (path := self.before.witnesses.get(topic)):
            in_the_way = set(edits_in(self.blockers.need(path)))
            suspects = tuple(edit for edit in edits if unbound(edit) in in_the_way)
            if alone := [(edit,) for edit in suspects if blocks((edit,))]:
                return list(alone)
            edits = suspects if 1 < len(suspects) < len(edits) and blocks(suspects) else edits
        for edit in edits:
            if len(edits) > 1 and blocks(rest := tuple(each for each in edits if each != edit)):
                edits = rest
        return [edits]

    def _added_prompts(self, after: Survey) -> FrozenMap[str, int]:
        def prompts(found: Survey | None, goal: str) -> int:
            witness = found.witnesses.get(("goal", goal)) if found else None
            return sum(step.asked for step in witness.steps) if witness else 0

        return FrozenMap({goal: max(0, prompts(after, goal) - prompts(self.before, goal)) for goal in self.spec.goals})

    def _exhausted(self, topics: list[Topic], only_by_size: bool) -> dict[str, object]:
        rules, goals = (tuple(name for kind, name in topics if kind == wanted) for wanted in ("rule", "goal"))
        harm = join_words([*(f"rule {name}" for name in rules), *[Code.OUT_OF_RANGE] * (OUT_OF_RANGE in topics)])
        work = join_words([*(f"goal {name}" for name in goals), *["any call at all"] * (ANY_CALL in topics)])
        size = f"at most {self.options.max_edits} " if only_by_size else ""
        edits = f"no set of {size}{join_words(self.options.kinds).replace(' and ', ' or ')} edits"
        if harm:
            message = f"{edits} closes {harm}" + (f" and still allows {work}" if work else "")
        else:
            message = f"the permissions already block {work}, and a repair never grants a call"
        return {"message": message, "conflict": FrozenMap({"rules": rules, "goals": goals})}
