"""What a fix costs. *Harmless work* is any sequence of calls that was permitted and breaks no rule."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.parametric import Context, Scaler, pools_to_use
from policyfuzz.checking.run import Clock, Meter
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Allowance, Answer, Memo, Solver
from policyfuzz.checking.witnesses.plainest import rounder_values
from policyfuzz.engines.arithmetic.satisfiability import may_be_enabled
from policyfuzz.engines.protocol import CUT_SHORT, StoppedError
from policyfuzz.language.spec import CumulativeLimit, Spec
from policyfuzz.repair.candidates import mirrors
from policyfuzz.simulator.jobs import steps_of
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.steps import Call, Step
from policyfuzz.system.parametric.abstraction import Asking
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.questions import Question
from policyfuzz.system.transitions import Move

_SHOWN_CALLS = 6
_QUERY_EFFORT = 0.1


@dataclass(frozen=True)
class Cost:
    """The harmless work that a fix loses: sequences that were permitted and break no rule.

    `refused` is the shortest one that is now refused, and `prompted` the shortest that meets a new prompt, each at its
    last call. They are empty if none was found. `is_decided` says that there then is none.
    """

    refused: tuple[Step, ...] = ()
    prompted: tuple[Step, ...] = ()
    is_decided: bool = False

    @property
    def loses_work(self) -> bool | None:
        """False only if it is proven that nothing is lost. None if that could not be decided."""
        if self.refused or self.prompted:
            return True
        return False if self.is_decided else None

    @property
    def sentence(self) -> str:
        """The cost in words."""
        if not self.loses_work:
            return "loses no harmless work" if self.is_decided else "undecided whether it loses harmless work"
        losses = (("is refused", self.refused), ("meets a new prompt", self.prompted))
        return "loses harmless work: " + "; and ".join(_told(steps, fate) for fate, steps in losses if steps)

    def to_dict(self) -> dict[str, Any]:
        """JSON data, with the lost sequences as steps under the old permissions."""
        lost = {
            "refused": [each.to_dict() for each in self.refused],
            "prompted": [each.to_dict() for each in self.prompted],
        }
        return {"loses_work": self.loses_work, "sentence": self.sentence} | lost


def _told(steps: Sequence[Step], fate: str) -> str:
    *earlier, last = (str(step.call) for step in steps)
    if len(earlier) > _SHOWN_CALLS:
        earlier[2:-1] = [f"{len(earlier) - 3:,} more calls"]
    who = f" by {steps[-1].actor}" if len(steps[-1].before._model.actors) > 1 else ""
    return f"{last}{who} {fate}" + (f" after {', then '.join(earlier)}" if earlier else "")


def cost_of(before: Spec, after: Spec, work: float, clock: Clock, memo: Memo) -> tuple[Cost, int]:
    """The cost, found by search, and the work that took."""
    totals = [rule for rule in before.rules.values() if isinstance(rule, CumulativeLimit)]
    # A budget that was there already refuses nothing new, and one that mirrors a rule refuses nothing harmless.
    changed = tuple(
        each for each in after.budgets if each not in before.budgets and not any(mirrors(each, rule) for rule in totals)
    )
    rival = replace(after, budgets=changed, rules={}, goals={})
    scenario, meter = Scenario(replace(before, goals={}), rival, looks_after_calls=True), Meter(clock, 1)
    try:
        answers, spent = _search(scenario, meter, Allowance(work), (Settings(), clock, memo))
    except CUT_SHORT:
        return Cost(), 0
    lost = []
    for answer in answers:
        old, new = (started(each, answer.start, answer.calls or ()) for each in (before, after))
        lost.append(_with_round_numbers(old, new, _confirmed(old, new, answer.calls or ())))
    return Cost(lost[0], lost[1], all(answer.proven for answer in answers)), spent + meter.work


def _search(scenario: Scenario, meter: Meter, allowance: Allowance, context: Context) -> tuple[list[Answer], int]:
    """For work that is refused and for work that is prompted, and how much searching that took."""
    if pools_to_use(scenario, context[0]):
        askings: dict[int, Asking] = {0: lambda each: each.lost_work()[0], 1: lambda each: each.lost_work()[1]}
        given = allowance.left
        answers = Scaler(scenario, askings, context, meter).answers(allowance, expects_paths=True)
        return list(answers.values()), given - allowance.left
    solver = Solver(scenario.compiled(meter), *context)
    questions = dict(enumerate(_without_impossible(each, solver) for each in solver.compiled.lost_work()))
    return list(solver.answer(questions, allowance).values()), solver.work


def _without_impossible(question: Question, solver: Solver) -> Question:
    """Drop the last moves that are enabled in no state. For an exact edit that is all, so nothing is searched."""
    if not question.target.last_moves:
        return question
    simplify, spend = solver.slicer(question.system).simplify, Meter(solver.clock, _QUERY_EFFORT)
    moves = [Move(move.params, simplify(move.guard)) for move in question.target.last_moves]
    impossible = set()
    with contextlib.suppress(StoppedError):  # the search decides the rest, and hears a timeout too
        for move in dict.fromkeys(moves):
            if may_be_enabled(move, question.system.variables, spend, solver.clock.should_stop):
                break  # there will be a search anyway
            impossible.add(move)
    kept = [index for index, move in enumerate(moves) if move not in impossible]
    target = replace(question.target, last_moves=tuple(moves[index] for index in kept))
    return replace(question, target=target, last_calls=tuple(question.last_calls[index] for index in kept))


def _confirmed(before: Spec, after: Spec, calls: Sequence[Call]) -> tuple[Step, ...]:
    """The steps of a lost sequence, if the simulator agrees that it is harmless and lost."""
    steps = steps_of(before, calls)
    is_harmless = all(step.happened and not step.breaks for step in steps)
    if is_harmless and is_lost(steps, after):
        return tuple(replace(step, approved=None) for step in steps)
    return ()


def _with_round_numbers(before: Spec, after: Spec, lost: tuple[Step, ...]) -> tuple[Step, ...]:
    """A sequence that is lost in the same way, with 30000 where an engine chose 32767."""

    def fates(steps: Sequence[Step]) -> list[tuple[bool, bool]]:
        return [(step.happened, step.asked) for step in steps_of(after, [step.call for step in steps])]

    for position, step in enumerate(lost if len(lost) <= _SHOWN_CALLS else ()):
        for name, kind in before.model.actions[step.action].args.items():
            for value in rounder_values(step.args[name], kind):
                calls = [each.call for each in lost]
                calls[position] = replace(calls[position], args=FrozenMap({**calls[position].args, name: value}))
                if (rounder := _confirmed(before, after, calls)) and fates(rounder) == fates(lost):
                    lost = rounder
                    break
    return lost


def is_lost(steps: Sequence[Step], after: Spec) -> bool:
    """Whether steps that happened under the old permissions are now refused, or meet a new prompt."""
    after = started(after, steps[0].before._model.start) if steps else after
    now = steps_of(after, [Call(step.action, step.args, step.actor) for step in steps])
    return any(not new.happened or new.asked > old.asked for old, new in zip(steps, now, strict=False))
