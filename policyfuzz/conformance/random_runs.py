"""Drive generated sequences through real code, and shrink the first disagreement.

Shrinking tries fewer calls, smaller sets and numbers nearer to zero, and keeps each change that still disagrees.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from policyfuzz.base.delta_debugging import Proposals, next_proposal, without_items
from policyfuzz.base.errors import UsageError, require_count
from policyfuzz.base.text import join_words
from policyfuzz.conformance.generator import Sequences
from policyfuzz.conformance.harness import (
    ActionBindings,
    Harness,
    Observer,
    PassTime,
    Refusals,
    Reset,
    SetFacts,
    finish,
)
from policyfuzz.conformance.outcome import Conformance, Execution, ExecutionStatus
from policyfuzz.language.spec import Model, Spec
from policyfuzz.language.values import Type
from policyfuzz.simulator.starts import with_example_ids
from policyfuzz.simulator.steps import Call

_DISAGREES = (ExecutionStatus.MODEL_MISMATCH, ExecutionStatus.EXECUTION_ERROR)

_CONVERSATIONS = ("conversation_1", "conversation_2", "conversation_3")
_ROUNDS = 8  # two numbers that must stay one apart would otherwise creep down a wide range for ever


class _HasSpec(Protocol):
    @property
    def spec(self) -> Spec: ...


def conform(
    project: _HasSpec,
    *,
    bindings: ActionBindings,
    reset: Reset,
    observe_state: Observer,
    runs: int = 100,
    seed: int = 0,
    max_steps: int = 30,
    refusal: Refusals = PermissionError,
    pass_time: PassTime | None = None,
    set_facts: SetFacts | None = None,
) -> Conformance:
    """Test that real code accepts, refuses and changes what the model says, on `runs` sequences of `max_steps` calls.

    A binding refuses a call by raising `refusal`. The other arguments are those of `execute_witness`. An open
    type has three ids, and unknown variables get random values for each run. Where the project has many
    conversations and `observe_state` has a parameter `conversation`, three are interleaved. A project with periods
    needs `pass_time`, and one with volatile variables `set_facts`.
    """
    hooks = reset, observe_state, pass_time, set_facts
    return finish(_conform(project, bindings, *hooks, runs, seed, max_steps, refusal, awaiting=False))


async def conform_async(
    project: _HasSpec,
    *,
    bindings: ActionBindings,
    reset: Reset,
    observe_state: Observer,
    runs: int = 100,
    seed: int = 0,
    max_steps: int = 30,
    refusal: Refusals = PermissionError,
    pass_time: PassTime | None = None,
    set_facts: SetFacts | None = None,
) -> Conformance:
    """`conform`, where any of the functions may be async."""
    hooks = reset, observe_state, pass_time, set_facts
    return await _conform(project, bindings, *hooks, runs, seed, max_steps, refusal, awaiting=True)


async def _conform(
    project: _HasSpec,
    bindings: ActionBindings,
    reset: Reset,
    observe_state: Observer,
    pass_time: PassTime | None,
    set_facts: SetFacts | None,
    runs: int,
    seed: int,
    max_steps: int,
    refusal: Refusals,
    *,
    awaiting: bool,
) -> Conformance:
    spec = getattr(project, "spec", None)
    if not isinstance(spec, Spec):
        raise UsageError(f"conform takes a project, not a {type(project).__name__}")
    for name, value, least in (("runs", runs, 1), ("seed", seed, 0), ("max_steps", max_steps, 1)):
        require_count(name, value, least)
    kinds = refusal if isinstance(refusal, tuple) else (refusal,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise UsageError("refusal must be an exception class or a tuple of them")
    spec = with_example_ids(spec)
    harness = Harness(
        spec,
        bindings,
        reset,
        observe_state,
        pass_time,
        set_facts,
        awaiting=awaiting,
        refusal=refusal,
        follows_outcomes=True,
    )
    changing = (name for name, variable in spec.model.state.items() if variable.volatile)
    if problem := harness.unbound(spec.model.actions, has_waits=bool(spec.periods), changing=changing):
        return Conformance(ExecutionStatus.INCONCLUSIVE, problem, seed)
    return await _explore(spec, harness, runs, seed, max_steps)


async def _explore(spec: Spec, harness: Harness, runs: int, seed: int, length: int) -> Conformance:
    sequences = Sequences(spec, seed, _CONVERSATIONS if harness.tells_conversations_apart else ())
    tried: list[tuple[str, bool]] = []
    failures: list[str] = []  # the action of each call that failed

    def outcome(status: ExecutionStatus, message: str, done: int, found: Execution | None = None) -> Conformance:
        happened = [action for action, succeeded in tried if succeeded]
        never = () if found is not None else tuple(sorted(spec.model.actions.keys() - happened))
        refused = len(tried) - len(happened) - len(failures)
        return Conformance(status, message, seed, done, len(tried), refused, harness.watch.observed, never, found)

    for number in range(1, runs + 1):
        run = sequences.begin()
        calls = sequences.draw(length)
        execution = await harness.run(run, calls)
        tried += [(step.action, step.happened and not step.failed) for step in execution.steps if not step.period]
        failures += [step.action for step in execution.steps if step.failed]
        if execution.status in _DISAGREES:
            execution = await _shrunk(run, harness, calls, execution)
            return outcome(execution.status, execution.message, number, execution)
        if not execution:
            return outcome(execution.status, execution.message, number)
    if doubt := _doubt(spec, sequences, tried, failures):
        return outcome(ExecutionStatus.INCONCLUSIVE, f"no disagreement was found, but {doubt}", runs)
    message = "no disagreement was found; this is a sample, not a proof"
    if spec.model.has_conversations and not harness.tells_conversations_apart:
        message += "; only one conversation was tried, as observe_state has no parameter named conversation"
    if unfailing := [key for key, action in spec.model.actions.items() if action.can_fail and key not in failures]:
        message += f"; no call of {join_words(unfailing)} failed"
    return outcome(ExecutionStatus.MATCHED, message, runs)


def _doubt(spec: Spec, sequences: Sequences, tried: Sequence[tuple[str, bool]], failures: Sequence[str]) -> str:
    if sequences.incomplete:
        return f"the model is incomplete: {sequences.incomplete}"
    if untried := sorted(spec.model.actions.keys() - {action for action, _ in tried}):
        return f"no call of {join_words(untried, 12)} was tried; raise runs"
    if failing := sorted({*failures} - {action for action, succeeded in tried if succeeded}):
        return f"no call of {join_words(failing, 12)} succeeded"
    return "" if any(happened for _, happened in tried) else "every call was refused"


async def _shrunk(spec: Spec, harness: Harness, calls: list[Call], found: Execution) -> Execution:
    calls = calls[: len(found.steps)]
    if (await harness.run(spec, calls)).status not in _DISAGREES:
        return replace(found, message=f"{found.message}; it did not happen again, so the calls were not shrunk")
    proposals, needed = simpler(spec.model, calls), None
    while (proposed := next_proposal(proposals, needed)) is not None:
        execution, needed = await harness.run(spec, proposed), None
        # A crash on 0, say, must not take the place of the mismatch that was found.
        if execution.status == found.status:
            found, needed = execution, proposed[: len(execution.steps)]
    return found


class _Use(NamedTuple):
    """A number, or one member of a set, and the arguments that hold it: each a call's position and a name."""

    type: Type
    value: Any
    places: tuple[tuple[int, str], ...]


def simpler(model: Model, calls: Sequence[Call]) -> Proposals[Call]:
    calls = yield from without_items(calls)
    for _ in range(_ROUNDS):
        before = calls
        for use in list(_uses(model, calls)):
            if _is_current(use, calls):
                calls = yield from (_without_member if use.type.kind == "set" else _nearer_zero)(use, calls)
        if calls is before:
            break
        calls = yield from without_items(calls)
    return calls


def _uses(model: Model, calls: Sequence[Call]) -> Iterator[_Use]:
    """Equal values first go together, since a fault may need them equal, as with an approval and its payment."""
    found: dict[tuple[Type, Any], list[tuple[int, str]]] = {}
    for position, call in enumerate(calls):
        for name, declared in () if call.period else model.actions[call.action].args.items():
            if declared.kind == "set":
                for member in call.args[name]:
                    found.setdefault((declared, member), []).append((position, name))
            elif declared.element.kind == "int" and call.args[name] is not None:
                found.setdefault((declared.element, call.args[name]), []).append((position, name))
    yield from (_Use(*key, tuple(places)) for key, places in found.items() if places[1:])
    yield from (_Use(*key, (place,)) for key, places in found.items() for place in places)


def _is_current(use: _Use, calls: Sequence[Call]) -> bool:
    """An earlier change may have altered the value, or made the disagreement come before its call."""
    if use.places[-1][0] >= len(calls):
        return False
    held = [calls[position].args[name] for position, name in use.places]
    return all(use.value in each if use.type.kind == "set" else use.value == each for each in held)


def _changed(use: _Use, calls: Sequence[Call], number: int | None = None) -> tuple[Call, ...]:
    """The calls with `number` in place of this value or, given none, with this member taken out of its set."""
    changed = list(calls)
    for position, name in use.places:
        args = changed[position].args
        value = tuple(each for each in args[name] if each != use.value) if number is None else number
        changed[position] = replace(changed[position], args={**args, name: value})
    return tuple(changed)


def _without_member(use: _Use, calls: Sequence[Call]) -> Proposals[Call]:
    return (yield _changed(use, calls)) or calls


def _nearer_zero(use: _Use, calls: Sequence[Call]) -> Proposals[Call]:
    """Try the simplest number, then bisect between it and the one in use."""
    if isinstance(use.type.values, range):
        simplest = min(max(0, use.type.low), use.type.high)
        ladder: Sequence[int] = range(simplest, use.value, 1 if use.value > simplest else -1)
        failing = abs(use.value - simplest)  # len() cannot count a very wide range
    else:
        ladder = sorted(use.type.values, key=abs)
        failing = ladder.index(use.value)
    best, passing, rung = calls, -1, 0
    while rung < failing and rung > passing:
        if kept := (yield _changed(use, calls, ladder[rung])):
            best, failing = kept, rung
        else:
            passing = rung
        rung = (passing + failing) // 2
    return best
