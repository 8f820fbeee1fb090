"""Rank fixes by the work that they keep.

Whether a fix loses any work is decided by search. How much it loses only orders the fixes that do, so a sample serves.
"""

from __future__ import annotations

import itertools
import random
from dataclasses import replace
from functools import cached_property

from policyfuzz.language.spec import Spec
from policyfuzz.language.values import Type, Value
from policyfuzz.repair.cost import is_lost
from policyfuzz.repair.edits import AnyEdit, Exclude
from policyfuzz.repair.outcome import Fix
from policyfuzz.repair.trials import Trials, accepted_witnesses_stopped
from policyfuzz.simulator.jobs import JobRun, run_job
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import start_data, started, with_example_ids
from policyfuzz.simulator.state import State, indexes
from policyfuzz.simulator.steps import Call, Step

_WALKS, _CALLS_PER_WALK, _TRIES_PER_WALK = 120, 8, 24
_DRAWN_CELLS = 100  # of each unknown variable
_WALKS_FOR_GOALS = 40  # what all the goals together count for: random calls seldom get as far as real work does


class Scales:
    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self._lost: dict[Fix, int] = {}

    def rank(self, fix: Fix) -> tuple[int, ...]:
        """The lowest is the best. Where the project prefers prompts, any refusal counts for more than any prompt."""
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

    def is_free(self, fix: Fix) -> bool:
        return fix.cost.loses_work is False and not self.refused_jobs(fix)

    def refused_jobs(self, fix: Fix) -> int:
        """Those that the old permissions refused too are not the fix's doing."""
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
        """Harmless sequences. The seed is fixed, so the same project always gets the same repair."""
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
        step = attempt(spec, steps[-1].after if steps else State(spec.model), call, ())
        if step.happened and not step.breaks:
            steps.append(step)
            if len(steps) == length:
                break
    return steps


def _value(declared: Type, rng: random.Random) -> Value:
    """Of a wide range each magnitude is as likely as any other, since permissions mostly allow only its low end."""
    among = (
        min(declared.size, 2 << rng.randrange(declared.size.bit_length()))
        if isinstance(declared.values, range)
        else declared.size
    )
    value: Value = declared.values[rng.randrange(among)]
    return value


def _prompted_goals(fix: Fix) -> int:
    return _WALKS_FOR_GOALS * sum(map(bool, fix.prompts.values())) // max(1, len(fix.prompts))


def _singles_out(edit: AnyEdit) -> bool:
    """Banning one customer of several loses little of a small model, and is never what a team means."""
    return isinstance(edit, Exclude) and edit.part in ("argument", "resource") and not edit.is_flag
