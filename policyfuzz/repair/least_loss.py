"""The default search, for the fix that loses the least harmless work, and the order in which fixes are ranked.

The search is greedy. It picks for each broken rule the edit that loses least, and then drops each edit that the others
make needless. Choosing rule by rule is reasonable because a lost call is refused by one edit or another, and never only
by their combination. Where some rule has no good edit of its own, `fewest_edits.py` adds edits of other kinds.

Nothing that the user is told rests on these heuristics. The chosen edits are checked together like any others, and
"loses no harmless work" is said only when the search in `cost.py` has proven, over all sequences of calls, that none is
newly refused or prompted. Such a fix cannot be beaten, since none loses less than nothing. *How much* a fix loses is
only estimated, from a sample, so a fix that loses anything is never called `minimal`.
"""

from __future__ import annotations

import itertools
import random
from dataclasses import replace
from functools import cached_property

from policyfuzz.base.errors import ProjectError
from policyfuzz.checking.queries import GoalReached, RuleBroken
from policyfuzz.checking.witnesses.witness import confirm
from policyfuzz.language.readiness import missing_lines
from policyfuzz.language.spec import CumulativeLimit, ForbiddenState, Rule, Spec
from policyfuzz.language.values import Type, Value
from policyfuzz.repair.application import apply_edits
from policyfuzz.repair.candidates import CandidateEdits, mirrors
from policyfuzz.repair.cost import is_lost
from policyfuzz.repair.edits import AnyEdit, BreaksEdit, Cap, ConditionEdit, Exclude
from policyfuzz.repair.fewest_edits import FewestEdits
from policyfuzz.repair.hitting_set import EditSet
from policyfuzz.repair.outcome import Fix
from policyfuzz.repair.trials import Trial, Trials, accepted_witnesses_stopped
from policyfuzz.simulator.jobs import JobRun, run_job
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import start_data, started, with_example_ids
from policyfuzz.simulator.state import State, indexes
from policyfuzz.simulator.steps import Call, Step

_FALLBACKS = 3  # fixes with other kinds of edit, to compare with one that loses work
_WALKS, _CALLS_PER_WALK, _TRIES_PER_WALK = 120, 8, 24  # the sample of harmless work
_CONVERSATIONS = ("conversation_1", "conversation_1", "conversation_2")  # most work takes only one
_DRAWN_CELLS = 100  # of each unknown variable
_WALKS_FOR_GOALS = 40  # what all the goals together count for: random calls seldom get as far as real work does


class LeastLoss:
    """One run of the search.

    After `best`, `is_irredundant` says that each rule's edits were shown to be needed beside the other rules' edits.
    """

    def __init__(self, trials: Trials, ranker: Ranker) -> None:
        self.trials, self.ranker = trials, ranker
        self.is_irredundant = True

    def best(self) -> Trial | None:
        """The trial of the best fix, or None if this search finds none. That is no proof that there is none."""
        trials = self.trials
        chosen = {rule.id: found for rule in trials.open_rules if (found := self._for_rule(rule))}
        lossless = tuple(edit for edits, is_lossless in chosen.values() if is_lossless for edit in edits)
        fixes = []
        if len(chosen) == len(trials.open_rules):
            trial = trials.candidate(self._without_needless(chosen))
            if trial.passes and self._fits(trial.edits):
                fixes.append(trial)
        if not fixes:
            self.is_irredundant = False
            return FewestEdits(trials, lossless).next_fix() if lossless and self._fits(lossless) else None
        if not self.ranker.is_lossless(trials.fix(fixes[0])):  # an edit of another kind may lose less
            with trials.side_search():
                search = FewestEdits(trials, lossless)
                if first := search.next_fix():
                    fixes.append(first)
                    for other in itertools.islice(search.others(first.edits), _FALLBACKS - 1):
                        fixes.append(other)  # one by one, since the search may be cut off
        best = min(fixes, key=lambda each: self.ranker.rank(trials.fix(each)))
        self.is_irredundant &= best is fixes[0]
        return best

    def _fits(self, edits: EditSet) -> bool:
        return self.trials.options.max_edits is None or len(edits) <= self.trials.options.max_edits

    def _for_rule(self, rule: Rule) -> tuple[EditSet, bool] | None:
        """The edits that close this rule and lose least, and whether they lose nothing. None if no option closes it."""
        trials, costly = self.trials, []
        properties = [RuleBroken(rule.id), *map(GoalReached, trials.spec.goals)]
        for edits in self._options(rule):
            if self._is_exact(rule, edits):
                return edits, True
            if (trial := trials.judge(edits, properties)).passes:
                if self.ranker.is_lossless(trials.fix(trial)):
                    return edits, True
                costly.append(trial)
        return (min(costly, key=lambda each: self.ranker.rank(trials.fix(each))).edits, False) if costly else None

    def _options(self, rule: Rule) -> list[EditSet]:
        """The budgets and entries that could close the rule, in the order in which to try them."""
        caps = self._candidates.caps_for(rule.id) if "cap" in self.trials.options.kinds else []
        conditions = self.trials.rule_edits.ways(rule)
        if self.trials.options.prefers_asking and any(edits[0].kind == "ask" for edits in conditions):
            # No approver foresees a failure, so only a denial keeps a call from entering a forbidden state by failing.
            can_fail = any(action.can_fail for action in self.trials.spec.model.actions.values())
            kinds = ("ask", "deny", "enforce") if can_fail and isinstance(rule, ForbiddenState) else ("ask",)
            conditions = [edits for kind in kinds for edits in conditions if edits[0].kind == kind]
        # The sort is stable. An exact condition reads only what its rule does, so no other way could need less.
        by_need = sorted(
            conditions, key=lambda edits: not _is_an_exact_condition(edits[0]) and self._needs_lines(edits)
        )
        return [*caps, *by_need]

    def _needs_lines(self, edits: EditSet) -> bool:
        """Whether `pf.Guards` takes this model of many conversations, and would want more of it after the edits."""
        spec = self.trials.spec
        if not spec.model.has_conversations or any(missing_lines(spec)):
            return False
        try:
            return any(missing_lines(apply_edits(spec, edits)))
        except ProjectError:
            return False

    @cached_property
    def _candidates(self) -> CandidateEdits:
        return CandidateEdits(self.trials.spec, self.trials.options.kinds)

    def _is_exact(self, rule: Rule, edits: EditSet) -> bool:
        """Whether the edits were built to stop just the calls that break the rule, and refuse no recorded job.

        This saves a search for each rule. The whole fix is still checked, and its cost still searched for.
        """
        first, trials = edits[0], self.trials
        adds_budget = isinstance(first, Cap) and first.change == "add"
        if not adds_budget and not _is_an_exact_condition(first):
            return False
        try:
            edited = apply_edits(trials.spec, edits)
        except ProjectError:
            return False
        if isinstance(rule, CumulativeLimit) and not mirrors(edited.budgets[-1], rule):
            return False
        running = (job for job in trials.options.jobs if self.ranker.jobs_before[job.name].outcome != "refused")
        return all(run_job(edited, job).outcome != "refused" for job in running)

    def _without_needless(self, chosen: dict[str, tuple[EditSet, bool]]) -> EditSet:
        """Drop each rule's edits if the rest hold that rule, and every rule whose edits were dropped before.

        Edits that lose work are tried first, then those that need our guard, then the longest to read. One pass is
        enough: edits stay because a rule can be broken without them, and by monotonicity it still can once others have
        been dropped.
        """
        kept = {key: edits for key, (edits, _) in chosen.items()}
        dropped: list[str] = []
        for key in sorted(
            chosen, key=lambda key: (chosen[key][1], not isinstance(kept[key][0], BreaksEdit), -len(str(kept[key])))
        ):
            rest = tuple(edit for other, edits in kept.items() if other != key for edit in edits)
            asked = {each for each in (key, *dropped) if chosen[each][0][0].kind == "ask"}
            if rest and all(self._holds(each, rest, may_ask=each in asked) for each in (key, *dropped)):
                dropped.append(key)
                del kept[key]
        return tuple(edit for edits in kept.values() for edit in edits)

    def _holds(self, rule_id: str, edits: EditSet, *, may_ask: bool) -> bool:
        """Whether the rule is proven to hold under these edits. An undecided search withdraws `is_irredundant`.

        Unless `may_ask`, the approver is taken to be careless, so that a denial is never dropped in favour of a person
        who is asked about something else.
        """
        try:
            edited = apply_edits(self.trials.spec, edits)
        except ProjectError:
            return False
        edited = edited if may_ask else replace(edited, attentive=False)
        witness = None if rule_id in self.trials.unaccepted else self.trials.before.rules[rule_id].witness
        if witness and confirm(started(edited, witness.start), "rule", rule_id, witness.calls, shortest=False):
            return False
        answer = self.trials.decide(edited, [RuleBroken(rule_id)], any_path=True)[RuleBroken(rule_id)]
        self.is_irredundant &= answer.found or answer.proven
        return answer.proven


class Ranker:
    """Orders fixes by the recorded jobs and the harmless work that they keep."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self._lost: dict[Fix, int] = {}

    def rank(self, fix: Fix) -> tuple[int, ...]:
        """A key that sorts the best fix first. Where the project prefers prompts, a refusal is worse than a prompt."""
        refuses, may_lose = bool(fix.cost.refused), fix.cost.loses_work is not False
        return (
            self.refused_jobs(fix),
            may_lose,
            may_lose and any(map(_singles_out, fix.edits)),
            refuses and self.trials.options.prefers_asking,
            self._lost_walks(fix) + _prompted_goals(fix) if may_lose else 0,
            refuses,
            accepted_witnesses_stopped(self.trials.before, fix.spec),
            sum(run.prompts for run in fix.jobs.values()),
            len(fix.edits),
        )

    def is_lossless(self, fix: Fix) -> bool:
        """Whether the fix is proven to lose no harmless work, and refuses no recorded job."""
        return fix.cost.loses_work is False and not self.refused_jobs(fix)

    def refused_jobs(self, fix: Fix) -> int:
        """How many recorded jobs the fix refuses that the old permissions did not."""
        return sum(run.outcome == "refused" != self.jobs_before[name].outcome for name, run in fix.jobs.items())

    @cached_property
    def jobs_before(self) -> dict[str, JobRun]:
        return {job.name: run_job(self.trials.spec, job) for job in self.trials.options.jobs}

    def _lost_walks(self, fix: Fix) -> int:
        if fix not in self._lost:
            self._lost[fix] = sum(
                is_lost(walk, fix.spec) for walk in self._walks if not self.trials.clock.should_stop()
            )
        return self._lost[fix]

    @cached_property
    def _walks(self) -> list[list[Step]]:
        """Random harmless sequences of calls. The seed is fixed, so the same project always gets the same repair."""
        rng, spec = random.Random(0), with_example_ids(replace(self.trials.spec, goals={}))
        return [
            _walk(_from_a_random_start(spec, rng), rng) for _ in range(_WALKS) if not self.trials.clock.should_stop()
        ]


def _from_a_random_start(spec: Spec, rng: random.Random) -> Spec:
    model = spec.model
    cells = {
        (name, index): _value(model.state[name].type, rng)
        for name in model.unknowns
        for index in itertools.islice(indexes(model, model.state[name]), _DRAWN_CELLS)
    }
    return started(spec, start_data(cells, model.ids))


def _walk(spec: Spec, rng: random.Random) -> list[Step]:
    steps: list[Step] = []
    actions, length = list(spec.model.actions.values()), rng.randint(1, _CALLS_PER_WALK)
    for _ in range(_TRIES_PER_WALK):
        action = rng.choice(actions)
        arguments = {name: _value(declared, rng) for name, declared in action.args.items()}
        call = Call(action.id, arguments, str(_value(action.by, rng)), approved=True)
        if spec.model.has_conversations:
            call = replace(call, conversation=rng.choice(_CONVERSATIONS))
        step = attempt(spec, steps[-1].after if steps else State(spec.model), call, ())
        if step.happened and not step.breaks:
            steps.append(step)
            if len(steps) == length:
                break
    return steps


def _value(declared: Type, rng: random.Random) -> Value:
    """A random value. In a wide range all magnitudes are equally likely, since permissions mostly allow the low end."""
    among = (
        min(declared.size, 2 << rng.randrange(declared.size.bit_length()))
        if isinstance(declared.values, range)
        else declared.size
    )
    value: Value = declared.values[rng.randrange(among)]
    return value


def _prompted_goals(fix: Fix) -> int:
    """The share of the goals whose path meets a new prompt, counted as so many lost sequences of the sample."""
    return _WALKS_FOR_GOALS * sum(map(bool, fix.prompts.values())) // max(1, len(fix.prompts))


def _is_an_exact_condition(edit: AnyEdit) -> bool:
    return isinstance(edit, ConditionEdit) and edit.fit == "exact"


def _singles_out(edit: AnyEdit) -> bool:
    """Whether the edit bans one value, such as one customer. That loses little in a model, but no team means it."""
    return isinstance(edit, Exclude) and edit.part in ("argument", "resource") and not edit.is_flag
