"""One repair from beginning to end: search under the chosen ranking, confirm the best fix, then list alternatives.

Each status is backed as follows.

- FOUND: the text of the new permissions file is parsed again and given a full check, which says VERIFIED. So a mistake
  in a search, or in writing the file, cannot lead to a false FOUND.
- EXHAUSTED: the facts in `hitting_set.py`, each true of every repair, contradict one another. The greedy search of
  `least_loss.py` proves nothing by failing, so the search for the fewest edits always runs before this is said.
- INCONCLUSIVE: anything else, such as a limit that was reached or a check that was undecided.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.check import check_verdict
from policyfuzz.checking.queries import ANY_CALL, OUT_OF_RANGE, UNREVIEWED, Property
from policyfuzz.checking.result import Result
from policyfuzz.checking.run import Run
from policyfuzz.documents.reader import parse_text
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language.enforcement import enforcement_data
from policyfuzz.language.resolve.project import require_rules, with_enforcement
from policyfuzz.language.spec import Spec
from policyfuzz.repair.fewest_edits import FewestEdits
from policyfuzz.repair.least_loss import LeastLoss, Ranker
from policyfuzz.repair.options import RepairOptions
from policyfuzz.repair.outcome import Fix, Repair, RepairStatus
from policyfuzz.repair.trials import Trial, Trials
from policyfuzz.simulator.jobs import steps_of
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.steps import Step

_WHAT_RAN_OUT = {
    Code.MAX_CANDIDATES: "the limit on candidates was reached; raise --max-candidates",
    Code.TRANSITION_BUDGET: "the limit on calls examined was reached; raise --transition-budget",
    Code.MAX_WORK: "the limit on work was reached; raise --effort",
    Code.TIMEOUT: "the time ran out; raise --timeout",
    Code.INTERRUPTED: "the run was interrupted",
}


def repair(
    spec: Spec,
    options: RepairOptions,
    run: Run,
    on_best: Callable[[Repair], None] = lambda _: None,
) -> Repair:
    """Repair the project. `on_best` gets the outcome as soon as it is known, before any time goes into alternatives."""
    require_rules(spec)
    with run.clock.catching_interrupts():
        search = _RepairSearch(Trials(spec, options.over(spec), run))
        outcome = search.best()
        on_best(outcome)
        return search.with_others(outcome)


class _RepairSearch:
    def __init__(self, trials: Trials) -> None:
        self.trials, self.options, self.ranker = trials, trials.options, Ranker(trials)

    @cached_property
    def fewest(self) -> FewestEdits:
        return FewestEdits(self.trials)

    def best(self) -> Repair:
        """The outcome with its best fix, and no alternatives yet."""
        try:
            found = self._least_loss() if self.options.keep == "work" else None
            found = found or self._fewest_edits()
            conflict = None if found else self.fewest.sets.conflict()
        except StoppedError as stop:
            message = f"no repair was found before {_WHAT_RAN_OUT[stop.reason]}"
            return self._outcome(status=RepairStatus.INCONCLUSIVE, message=message, reasons=(stop.reason,))
        if found:
            return self._confirmed(*found)
        if conflict:
            return self._outcome(status=RepairStatus.EXHAUSTED, **self._exhausted(*conflict))
        reasons = tuple(sorted(set[Code]().union(*self.fewest.undecided)))
        message = f"no repair was found, and some checks were undecided ({', '.join(reasons)})"
        if Code.MANY_CONVERSATIONS in reasons:
            message += "; a fix must be proven for any number of conversations, so raise --effort"
        elif Code.OPEN_TYPE in reasons:
            message += "; a fix must be proven for any number of ids, so raise --effort, or list the values"
        return self._outcome(status=RepairStatus.INCONCLUSIVE, message=message, reasons=reasons)

    def _least_loss(self) -> tuple[Fix, bool] | None:
        """The fix that loses least, and whether it is minimal: nothing is lost, and no edit can be left out."""
        search = LeastLoss(self.trials, self.ranker)
        if (trial := search.best()) is None:
            return None
        fix = self.trials.fix(trial)
        is_broken = any(self.trials.before.rules[rule.id].witness for rule in self.trials.open_rules)
        # A lone edit is needed exactly if the project has a witness without it. An undecided rule is not enough.
        is_irredundant = is_broken if len(fix.edits) == 1 else search.is_irredundant
        return fix, is_irredundant and self.ranker.is_lossless(fix)

    def _fewest_edits(self) -> tuple[Fix, bool] | None:
        """Of the fixes with the fewest edits the one that loses least, and whether it is minimal.

        If every smaller set is proven to fail, no edit can be left out. Under `keep="work"`, minimal also needs the
        proof that nothing is lost.
        """
        if (trial := self.fewest.next_fix()) is None:
            return None
        minimal, tied = self.fewest.sets.is_minimal(trial.edits), [self.trials.fix(trial)]
        with self.trials.side_search():
            ties = self.fewest.ties(trial)
            while not self.ranker.is_lossless(tied[-1]) and (tie := next(ties, None)):
                tied.append(self.trials.fix(tie))
        best = min(tied, key=self.ranker.rank) if len(tied) > 1 else tied[0]
        return best, minimal and (self.options.keep == "edits" or self.ranker.is_lossless(best))

    def _confirmed(self, best: Fix, minimal: bool) -> Repair:
        """The outcome for the best fix, after a full check of the permissions file that it writes."""
        trials = self.trials
        # The verdict is on the very text that is handed over.
        written = with_enforcement(trials.original, parse_text(best.to_yaml(), "permissions.yaml"))
        result = check_verdict(written, trials.run)
        verdict = result._verdict_beyond_baseline
        # The search only closes routes, so it cannot know that an accepted one still counts as wider afterwards.
        if verdict in ("COUNTEREXAMPLE", "GOAL_BLOCKED") and not _widened(result):
            raise InternalError(f"the full check of a repair says {verdict}")
        status = RepairStatus.FOUND if verdict == "VERIFIED" else RepairStatus.INCONCLUSIVE
        message = _achieved(result, len(best.edits)) if verdict == "VERIFIED" else _undecided(result)
        return self._outcome(
            status=status, message=message, best=best, _result=result, minimal=minimal, reasons=tuple(result.reasons)
        )

    def _outcome(self, **fields: Any) -> Repair:
        trials, jobs = self.trials, FrozenMap(self.ranker.jobs_before)
        known: dict[str, Any] = {
            "spec": trials.original,
            "_before": trials.before,
            "candidates": tuple(trials.candidates),
        }
        return Repair(kinds=self.options.kinds, keep=self.options.keep or "work", _jobs_before=jobs, **known | fields)

    def with_others(self, outcome: Repair) -> Repair:
        if not (outcome.best and outcome.best.edits and self.options.alternatives):
            return outcome
        alternatives = tuple(self._alternatives(outcome, outcome.best))
        return replace(outcome, alternatives=alternatives, candidates=tuple(self.trials.candidates))

    def _alternatives(self, outcome: Repair, best: Fix) -> list[Fix]:
        """Other fixes, each shown to behave differently from all before it. The search may stop early."""
        found: list[Fix] = []
        known = [_entries_of(best.spec)]  # two kinds of edit can write the very same entries
        with self.trials.side_search():
            for trial in self.fewest.others(best.edits):
                assert trial.spec
                if (entries := _entries_of(trial.spec)) in known or not self._keeps_the_verdict(trial, outcome):
                    continue
                known.append(entries)
                fix = self.trials.fix(trial)
                if self.options.keep == "work" and _refuses_a_job_that_runs(fix, best):
                    continue
                if all(_is_shown_to_differ(fix, other, self.trials) for other in (best, *found)):
                    found.append(fix)
                if len(found) == self.options.alternatives:
                    break
        if self.options.keep == "work":
            found.sort(key=lambda fix: (self.ranker.refused_jobs(fix), fix.cost.loses_work is not False))
        return found

    def _keeps_the_verdict(self, trial: Trial, outcome: Repair) -> bool:
        """Whether another fix may be listed. If the best is VERIFIED, none may leave an unreviewed action permitted."""
        assert trial.spec
        if outcome.status != RepairStatus.FOUND or all(
            each.reviewed for each in self.trials.spec.model.actions.values()
        ):
            return True
        return self.trials.decide(trial.spec, [UNREVIEWED])[UNREVIEWED].proven

    def _exhausted(self, properties: list[Property], only_by_size: bool) -> dict[str, object]:
        """The message and the `conflict` of an EXHAUSTED repair, from the rules and goals that rule out every fix."""
        rules, goals = (tuple(each.name for each in properties if each.kind == wanted) for wanted in ("rule", "goal"))
        harm = join_words(
            [*(f"rule {name}" for name in rules), *([Code.OUT_OF_RANGE] if OUT_OF_RANGE in properties else [])]
        )
        work = join_words(
            [*(f"goal {name}" for name in goals), *(["any call at all"] if ANY_CALL in properties else [])]
        )
        size = f"at most {self.options.max_edits} " if only_by_size else ""
        edits = f"no set of {size}{join_words(self.options.kinds).replace(' and ', ' or ')} edits"
        if harm:
            message = f"{edits} closes {harm}" + (f" and still allows {work}" if work else "")
        else:
            message = f"the permissions already block {work}, and a repair never grants a call"
        return {"message": message, "conflict": FrozenMap({"rules": rules, "goals": goals})}


def _refuses_a_job_that_runs(fix: Fix, best: Fix) -> bool:
    return any(run.outcome == "refused" and best.jobs[name].outcome == "runs" for name, run in fix.jobs.items())


def _achieved(result: Result, edits: int) -> str:
    if result.verdict == "VERIFIED":
        return f"the project is VERIFIED after {count(edits, 'edit')}" if edits else "the project is already VERIFIED"
    assert result.baseline is not None
    accepted = count(len(result.baseline.accepted), "accepted route")
    left = f"the verdict stays {result.verdict} for {accepted}, and there is no other"
    return f"{left} after {count(edits, 'edit')}" if edits else left


def _widened(result: Result) -> list[str]:
    """How accepted routes have widened, if the check found nothing else that is new."""
    new = result.baseline.new if result.baseline is not None else ()
    return [each for route in new for each in route.widened] if all(route.widened for route in new) else []


def _undecided(result: Result) -> str:
    if widened := _widened(result):
        return f"these edits close every new route, but an accepted one is wider than it was: {widened[0]}"
    return "these edits close every witness, but " + "; ".join(each.message for each in result.details)


def _is_shown_to_differ(one: Fix, other: Fix, trials: Trials) -> bool:
    """Whether some sequence of calls is refused or prompted under just one of them."""
    # With no rules every call counts as work, so asking before a harmful call differs from denying it.
    first, second = (replace(fix.spec, rules={}, goals={}) for fix in (one, other))
    likely = [
        *(finding.witness.steps for finding in trials.before.findings),
        *(lost for fix in (one, other) for lost in (fix.cost.refused, fix.cost.prompted)),
    ]
    if any(_decisions(first, steps) != _decisions(second, steps) for steps in likely):
        return True
    return bool(trials.cost(first, second).loses_work or trials.cost(second, first).loses_work)


def _decisions(spec: Spec, steps: Sequence[Step]) -> list[str]:
    spec = started(spec, steps[0].before._model.start) if steps else spec
    now = steps_of(spec, [step.bare_call for step in steps])
    return ["refused" if not step.happened else "prompts" if step.asked else "runs" for step in now]


def _entries_of(spec: Spec) -> set[str]:
    """What is enforced, whatever the entries are called."""
    data = enforcement_data(spec)
    return {
        canonical.to_json(entry | {"id": section}) for section in ("permissions", "budgets") for entry in data[section]
    }
