"""Run one witness on real code, once the evidence for it has been checked."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from policyfuzz.base.errors import EvidenceError, ProjectError, UsageError, require_count
from policyfuzz.base.files import PathLike
from policyfuzz.checking.result import Result
from policyfuzz.checking.witnesses.witness import Witness, confirm
from policyfuzz.conformance.harness import ActionBindings, Harness, Observer, PassTime, Reset, SetFacts, finish
from policyfuzz.conformance.outcome import Execution, ExecutionStatus
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.evidence.replay import replay_file, replay_text
from policyfuzz.simulator.starts import read_start, started

Evidence = Result | Bundle | PathLike


def execute_witness(
    result_or_bundle: Evidence,
    witness: Witness | str,
    *,
    bindings: ActionBindings,
    reset: Reset,
    observe_state: Observer,
    max_steps: int = 1000,
    pass_time: PassTime | None = None,
    set_facts: SetFacts | None = None,
) -> Execution:
    """Make a witness's calls on real code, and compare its state with the model's before and after each.

    `bindings` maps an action or tool to a function of a `CallContext`. `reset` puts the code in its initial state, and
    `observe_state` returns that state's cells. The calls really happen, harmful ones included: bind a test double.
    If the project has unknown variables, `reset` takes the start as its argument. If `observe_state` has a parameter
    `conversation`, it is asked about each of the witness's conversations. Where time passes, `pass_time` gets "hour",
    "day" or "month". Where volatile cells change, `set_facts` gets their new values, in the form of a start.
    """
    hooks = reset, observe_state, pass_time, set_facts
    return finish(_execute(result_or_bundle, witness, bindings, *hooks, max_steps, awaiting=False))


async def execute_witness_async(
    result_or_bundle: Evidence,
    witness: Witness | str,
    *,
    bindings: ActionBindings,
    reset: Reset,
    observe_state: Observer,
    max_steps: int = 1000,
    pass_time: PassTime | None = None,
    set_facts: SetFacts | None = None,
) -> Execution:
    """`execute_witness`, where any of the functions may be async."""
    hooks = reset, observe_state, pass_time, set_facts
    return await _execute(result_or_bundle, witness, bindings, *hooks, max_steps, awaiting=True)


async def _execute(
    evidence: Evidence,
    wanted: Witness | str,
    bindings: ActionBindings,
    reset: Reset,
    observe_state: Observer,
    pass_time: PassTime | None,
    set_facts: SetFacts | None,
    max_steps: int,
    *,
    awaiting: bool,
) -> Execution:
    require_count("max_steps", max_steps, 0)
    if not isinstance(wanted, Witness | str):
        raise UsageError(f"witness must be a Witness or an id, not a {type(wanted).__name__}")
    try:
        result = _result(evidence)
        witness = _confirmed(result, wanted)
    except (EvidenceError, ProjectError) as error:
        return Execution(ExecutionStatus.INCONCLUSIVE, f"nothing was run: {error}")
    harness = Harness(witness._spec, bindings, reset, observe_state, pass_time, set_facts, awaiting=awaiting)
    if len(witness) > max_steps:
        message = f"nothing was run: the witness is longer than max_steps ({len(witness):,} > {max_steps:,})"
        return Execution(ExecutionStatus.INCONCLUSIVE, message)
    actions = [step.action for step in witness.steps if not step.period]
    facts = (each for step in witness.steps for each in (step.facts, step.facts_after))
    changing = (name for each in facts for name, _ in read_start(witness._spec.model, each)[0])
    if problem := harness.unbound(actions, has_waits=len(actions) < len(witness), changing=changing):
        return Execution(ExecutionStatus.INCONCLUSIVE, problem)
    execution = await harness.run(witness._spec, witness.calls)
    if not execution:
        return execution
    # Beside MATCHED, it must be plain whether harm or work was reproduced.
    shown = f"breaks the rule {witness.id}" if witness.kind == "rule" else f"reaches the goal {witness.id}"
    return replace(execution, message=f"the code follows the model along a path that {shown}")


def _result(evidence: Evidence) -> Result:
    if isinstance(evidence, Result):
        return evidence
    if isinstance(evidence, Bundle):
        return replay_text(evidence.to_json()).result
    if isinstance(evidence, str | os.PathLike):
        return replay_file(Path(evidence)).result
    raise UsageError(f"expected a result, a bundle or a bundle's path, not a {type(evidence).__name__}")


def _confirmed(result: Result, wanted: Witness | str) -> Witness:
    try:
        witness = result.witness(wanted) if isinstance(wanted, str) else wanted
    except UsageError as error:
        raise EvidenceError(str(error)) from None
    if witness.id not in {"rule": result.rules, "goal": result.goals}.get(witness.kind, ()):
        raise EvidenceError(f"{witness.id!r} is not a rule or goal of this project")
    try:
        spec = started(result.spec, witness.start)
    except UsageError as error:
        raise EvidenceError(f"this witness is of another project: {error}") from None
    confirmed = confirm(spec, witness.kind, witness.id, witness.calls, False)
    if confirmed is None or len(confirmed) != len(witness):
        raise EvidenceError(f"these calls are not a witness for {witness.id!r} in this project")
    return confirmed
