"""Recorded jobs: calls of real work, which a repair should leave possible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.rulings import sure_refusals
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import Start, started
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step
from policyfuzz.simulator.unknowns import Watched, may_lack, unwatched, why_unsure, with_neither_outcome

_OUTCOMES = ("runs", "prompts", "inconclusive", "refused")


class UnsettledCall(Call):
    """A recorded call that has neither outcome, as after an exception."""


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


def recorded_step(spec: Spec, state: State, call: Call) -> Step:
    """The step of one call of a job, with its prompt approved.

    If its outcome depends on an unknown cell that the start does not give, it is refused as UNKNOWN_CELL.
    """
    step = _certain_step(spec, state.within(call.conversation), call)
    return with_neither_outcome(step) if isinstance(call, UnsettledCall) else step


def _certain_step(spec: Spec, state: State, call: Call) -> Step:
    if not spec.model.unknowns and not may_lack(state):
        return attempt(spec, state, replace(call, approved=True), ())
    watched = Watched.of(state)
    step = unwatched(attempt(spec, watched, replace(call, approved=True), ()), state)
    if watched.missing and not sure_refusals(
        spec, state, spec.model.actions[step.action], {**step.args, ACTOR: step.actor}
    ):
        return step._with(refusal=Refusal.UNKNOWN_CELL, reason=why_unsure(watched.missing))
    return step


def run_job(spec: Spec, job: Job) -> JobRun:
    """How the worst reading of the job fares. Prompts are counted even if the approver is careless."""
    # A rule refuses nothing here, so the cells that only it reads are not needed.
    prompting = replace(spec, attentive=True, rules={}, goals={})
    runs = [_run(started(prompting, job.start, calls), calls) for calls in job.readings]
    return max(runs, key=lambda run: (_OUTCOMES.index(run.outcome), run.prompts))


def _run(spec: Spec, calls: Sequence[Call]) -> JobRun:
    steps: list[Step] = []
    for call in calls:
        steps.append(recorded_step(spec, steps[-1].after if steps else State(spec.model), call))
        if not steps[-1].happened:
            break
    asked = [f"call {number}, {step.action}" for number, step in enumerate(steps, 1) if step.asked and step.happened]
    if steps and not steps[-1].happened:
        why = f"call {len(steps)}, {steps[-1].action}: {steps[-1].reason}"
        return JobRun("inconclusive" if steps[-1].refusal is Refusal.UNKNOWN_CELL else "refused", len(asked), why)
    return JobRun("prompts", len(asked), "; ".join(asked)) if asked else JobRun("runs", 0, "")
