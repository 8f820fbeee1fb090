"""Recorded jobs: calls of real work, which a repair should leave possible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.player import Attempt, Player, started_for
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.set_sizes import MISCOUNT
from policyfuzz.simulator.starts import Start, started
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step

_OUTCOMES = ("runs", "prompts", "inconclusive", "refused")


@dataclass(frozen=True)
class PastCall(Call):
    """A call of a job, of which the record says more than a `Call` holds, such as its time or its result.

    That is in `record`, whose `members` do not count.
    """

    record: Attempt = field(default=Attempt(()), hash=False)


@dataclass(frozen=True)
class Job:
    """The calls of one piece of real work.

    Each of its `readings` is a list of valid calls. There are several where the record leaves an argument open.
    """

    name: str
    readings: tuple[tuple[Call, ...], ...]
    start: Start = field(default_factory=FrozenMap, hash=False)


class JobRun(NamedTuple):
    """How a job fares when a person approves every prompt. `why` says what refused it, or where it prompts.

    It is "inconclusive" if that depends on an unknown cell that the job's start does not give, or on a call
    that has neither outcome.
    """

    outcome: Literal["runs", "prompts", "inconclusive", "refused"]
    prompts: int
    why: str

    def __bool__(self) -> bool:
        """True only if the job is known to get done, with or without prompts."""
        return self.outcome in ("runs", "prompts")


def steps_of(spec: Spec, calls: Sequence[Call]) -> list[Step]:
    """The steps of these calls, up to and including the first refused one. A person approves every prompt."""
    spec, steps = started(spec, calls=calls), list[Step]()
    for call in calls:
        steps.append(attempt(spec, steps[-1].after if steps else State(spec.model), replace(call, approved=True), ()))
        if not steps[-1].happened:
            break
    return steps


def job_player(spec: Spec, start: Start, calls: Sequence[Call]) -> Player:
    """For one job, whose readings have these calls between them. If none has a time, all are in one period."""
    attempts = [_attempt(call) for call in calls]
    needs_times = any(each.time for each in attempts)
    return Player(started_for(spec, attempts, start), refusals_hold=True, needs_times=needs_times)


def _attempt(call: Call) -> Attempt:
    approved = (replace(call, approved=True),)
    return replace(call.record, members=approved) if isinstance(call, PastCall) else Attempt(approved)


def recorded_step(player: Player, state: State, call: Call) -> Step:
    """The step of one call of a job, with its prompt approved.

    If its outcome depends on something that the record does not give, it is refused as UNKNOWN_CELL.
    """
    step = player.play(state, attempt := _attempt(call)).step
    if miscounted := player.miscounted(attempt, step):
        return step._with(
            refusal=step.refusal or Refusal.UNKNOWN_CELL, reason=step.reason or MISCOUNT.format(miscounted[0])
        )
    return step


def run_job(spec: Spec, job: Job) -> JobRun:
    """How the worst reading of the job fares. Prompts are counted even if the approver is careless."""
    # A rule that no entry enforces refuses nothing here, so the cells that only it reads are not needed.
    prompting = replace(spec, attentive=True, rules={}, goals={})
    runs = [_run(job_player(prompting, job.start, calls), calls) for calls in job.readings]
    return max(runs, key=lambda run: (_OUTCOMES.index(run.outcome), run.prompts))


def _run(player: Player, calls: Sequence[Call]) -> JobRun:
    steps: list[Step] = []
    for call in calls:
        steps.append(recorded_step(player, steps[-1].after if steps else State(player.spec.model), call))
        if not steps[-1].happened:
            break
    asked = [f"call {number}, {step.action}" for number, step in enumerate(steps, 1) if step.asked and step.happened]
    if steps and not steps[-1].happened:
        why = f"call {len(steps)}, {steps[-1].action}: {steps[-1].reason}"
        return JobRun("inconclusive" if steps[-1].refusal is Refusal.UNKNOWN_CELL else "refused", len(asked), why)
    return JobRun("prompts", len(asked), "; ".join(asked)) if asked else JobRun("runs", 0, "")
