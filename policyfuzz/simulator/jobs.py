"""Recorded jobs: calls of real work, which a repair should leave possible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from policyfuzz.language.spec import Spec
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Step


@dataclass(frozen=True)
class Job:
    """Each reading is a list of valid calls. There are several where the record leaves an argument open."""

    name: str
    readings: tuple[tuple[Call, ...], ...]


class JobRun(NamedTuple):
    """How a job fares when a person approves every prompt. `why` says what refused it, or where it prompts."""

    outcome: Literal["runs", "prompts", "refused"]
    prompts: int
    why: str


def steps_of(spec: Spec, calls: Sequence[Call]) -> list[Step]:
    """Up to the first refused call."""
    spec, steps = started(spec, calls=calls), list[Step]()
    for call in calls:
        steps.append(attempt(spec, steps[-1].after if steps else State(spec.model), replace(call, approved=True), ()))
        if not steps[-1].happened:
            break
    return steps


def run_job(spec: Spec, job: Job) -> JobRun:
    """Its worst reading. A prompt is one whether or not the person attends to it."""
    prompting = replace(spec, attentive=True)
    runs = [_run(steps_of(prompting, calls)) for calls in job.readings]
    return max(runs, key=lambda run: (run.outcome == "refused", run.prompts))


def _run(steps: list[Step]) -> JobRun:
    asked = [f"call {number}, {step.action}" for number, step in enumerate(steps, 1) if step.asked and step.happened]
    if steps and not steps[-1].happened:
        return JobRun("refused", len(asked), f"call {len(steps)}, {steps[-1].action}: {steps[-1].reason}")
    return JobRun("prompts", len(asked), "; ".join(asked)) if asked else JobRun("runs", 0, "")
