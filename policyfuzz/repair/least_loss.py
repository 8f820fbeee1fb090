"""The fix that keeps the most work: an edit of its own for each rule, less those that the others make needless.

A call is lost by one edit or another, and never by their sum, so each rule's edit can be chosen by itself.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import cached_property

from policyfuzz.base.errors import ProjectError
from policyfuzz.checking.witnesses.witness import confirm
from policyfuzz.language.spec import CumulativeLimit, Rule
from policyfuzz.repair.application import apply_edits
from policyfuzz.repair.candidates import Blockers, mirrors
from policyfuzz.repair.edits import Cap, ConditionEdit
from policyfuzz.repair.fewest_edits import FewestEdits
from policyfuzz.repair.hitting_set import Choice
from policyfuzz.repair.ranking import Scales
from policyfuzz.repair.trials import Trial, Trials
from policyfuzz.simulator.jobs import run_job
from policyfuzz.simulator.starts import started

_FALLBACKS = 3


class KeepingWork:
    def __init__(self, trials: Trials, scales: Scales) -> None:
        self.trials, self.scales = trials, scales
        self.is_trimmed = True  # whether every edit that stays was shown to be needed

    def best(self) -> Trial | None:
        """None where the rules' own edits lead nowhere. The search for the fewest edits can then say why."""
        trials = self.trials
        chosen = {rule.id: found for rule in trials.open_rules if (found := self._for_rule(rule))}
        free = tuple(edit for edits, is_free in chosen.values() if is_free for edit in edits)
        fixes = []
        if len(chosen) == len(trials.open_rules):
            trial = trials.candidate(self._trimmed(chosen))
            if trial.passes and self._fits(trial.edits):
                fixes.append(trial)
        if not fixes:
            self.is_trimmed = False
            return FewestEdits(trials, free).next_fix() if free and self._fits(free) else None
        if not self.scales.is_free(trials.fix(fixes[0])):  # an edit of another kind may lose less
            with trials.side_search():
                search = FewestEdits(trials, free)
                if first := search.next_fix():
                    fixes.append(first)
                    for other in itertools.islice(search.others(first.edits), _FALLBACKS - 1):
                        fixes.append(other)  # one by one, since the search may be cut off
        best = min(fixes, key=lambda each: self.scales.rank(trials.fix(each)))
        self.is_trimmed &= best is fixes[0]
        return best

    def _fits(self, edits: Choice) -> bool:
        return self.trials.options.max_edits is None or len(edits) <= self.trials.options.max_edits

    def _for_rule(self, rule: Rule) -> tuple[Choice, bool] | None:
        """The rule's best edits, and whether they cost nothing."""
        trials, costly = self.trials, []
        topics = [("rule", rule.id), *(topic for topic in trials.topics if topic[0] == "goal")]
        for edits in self._options(rule):
            if self._is_exact(rule, edits):
                return edits, True
            if (trial := trials.judge(edits, topics)).passes:
                if self.scales.is_free(trials.fix(trial)):
                    return edits, True
                costly.append(trial)
        return (min(costly, key=lambda each: self.scales.rank(trials.fix(each))).edits, False) if costly else None

    def _options(self, rule: Rule) -> list[Choice]:
        caps = self._blockers.caps_for(rule.id) if "cap" in self.trials.options.kinds else []
        conditions = self.trials.conditions(rule)
        if self.trials.options.prefers_asking and any(edit.kind == "ask" for edit in conditions):
            conditions = [edit for edit in conditions if edit.kind == "ask"]
        return [*caps, *((edit,) for edit in conditions)]

    @cached_property
    def _blockers(self) -> Blockers:
        return Blockers(self.trials.spec, self.trials.options.kinds)

    def _is_exact(self, rule: Rule, edits: Choice) -> bool:
        """Whether the edits stop just the rule's breaches, by how they were made, and refuse no job."""
        first, trials = edits[0], self.trials
        adds_budget = isinstance(first, Cap) and first.change == "add"
        if not adds_budget and not (isinstance(first, ConditionEdit) and first.fit == "exact"):
            return False
        try:
            edited = apply_edits(trials.spec, edits)
        except ProjectError:
            return False
        if isinstance(rule, CumulativeLimit) and not mirrors(edited.budgets[-1], rule):
            return False
        running = (job for job in trials.options.jobs if self.scales.jobs_before[job.name].outcome != "refused")
        return all(run_job(edited, job).outcome != "refused" for job in running)

    def _trimmed(self, chosen: dict[str, tuple[Choice, bool]]) -> Choice:
        """Try without each rule's edits: the costly ones first, then those that are longest to read."""
        kept = {key: edits for key, (edits, _) in chosen.items()}
        dropped: list[str] = []
        for key in sorted(chosen, key=lambda key: (chosen[key][1], -len(str(kept[key])))):
            rest = tuple(edit for other, edits in kept.items() if other != key for edit in edits)
            asked = {each for each in (key, *dropped) if chosen[each][0][0].kind == "ask"}
            if rest and all(self._holds(each, rest, may_ask=each in asked) for each in (key, *dropped)):
                dropped.append(key)
                del kept[key]
        return tuple(edit for edits in kept.values() for edit in edits)

    def _holds(self, rule_id: str, edits: Choice, *, may_ask: bool) -> bool:
        """A rule that a denial would hold is not left to a person who was asked about something else."""
        try:
            edited = apply_edits(self.trials.spec, edits)
        except ProjectError:
            return False
        edited = edited if may_ask else replace(edited, attentive=False)
        witness = None if rule_id in self.trials.unaccepted else self.trials.before.rules[rule_id].witness
        if witness and confirm(started(edited, witness.start), "rule", rule_id, witness.calls, shortest=False):
            return False
        answer = self.trials.survey(edited, [("rule", rule_id)]).answers["rule", rule_id]
        self.is_trimmed &= answer.found or answer.proven
        return answer.proven
