"""Which actions and permission entries ever take part in a call that happens, and why the others do not."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from policyfuzz.checking.parametric import Scaler, ask
from policyfuzz.checking.result import Usage
from policyfuzz.checking.run import Clock, Meter
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, SIDE_WORK, Allowance, Memo, Solver
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.engines.protocol import CUT_SHORT
from policyfuzz.language.spec import Spec
from policyfuzz.system import terms as t
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.questions import Compiled, Question


def _possible_at_once(start: list[int], question: Question) -> bool:
    """Most actions can simply be called first, which needs no search."""
    return any(
        t.value_of(move.guard, start, [domain[0] for domain in move.params]) for move in question.target.last_moves
    )


def action_coverage(solver: Solver, witnesses: Iterable[Witness], allowance: Allowance) -> dict[str, Usage]:
    seen = solver.happened | {step.action for each in witnesses for step in each.steps if step.happened}
    coverage = {action: Usage(True if action in seen else None) for action in solver.compiled.spec.model.actions}
    with contextlib.suppress(*CUT_SHORT):  # the rest then stay unknown
        _decide_the_rest(coverage, solver, allowance)
    return coverage


def _decide_the_rest(coverage: dict[str, Usage], solver: Solver, allowance: Allowance) -> None:
    compiled = solver.compiled
    unseen = [action for action, usage in coverage.items() if not usage.enabled]
    questions = {action: compiled.action_happens(action).by_any_path() for action in unseen}
    start = [each.low if each.initial is None else each.initial for each in compiled.careless.variables]
    at_once = [action for action, question in questions.items() if _possible_at_once(start, question)]
    for action in at_once:
        coverage[action] = Usage(True)
        del questions[action]
    never = list(questions)
    if not solver.saw_everything:
        answers = solver.answer(questions, allowance)
        coverage |= {action: Usage(True) for action, answer in answers.items() if answer.found}
        never = [action for action, answer in answers.items() if answer.proven]
    stages = {
        (action, possible): compiled.action_permitted(action, and_possible=possible).by_any_path()
        for action in never
        for possible in (False, True)
        if compiled.families_of(action)
    }
    reached = solver.answer(stages, allowance)
    for action in never:
        if not compiled.families_of(action) or reached[action, False].proven:
            why = "never permitted"
        elif reached[action, True].proven:
            why = "its requires never holds where it is permitted"
        elif reached[action, True].found:
            why = "always over a budget or out of range"
        else:
            why = "no call of it is ever possible"
        coverage[action] = Usage(False, why)


def entry_coverage(spec: Spec, settings: Settings) -> dict[str, Usage]:
    """Only the coverage table needs this, so a check does not pay for it."""
    clock, entries = Clock(settings.timeout), {entry.id: entry for entry in spec.entries}

    def asking(key: str, compiled: Compiled) -> Question:
        return (compiled.entry_refuses if entries[key].effect == "deny" else compiled.entry_applies)(key).by_any_path()

    askings, context = {key: partial(asking, key) for key in entries}, (replace(settings, reduce=True), clock, Memo())
    scenario, allowance = Scenario(replace(spec, rules={}, goals={})), Allowance(RUN_WORK / 4 * settings.effort)
    coverage = {}
    for key, answer in ask(scenario, askings, context, Meter(clock, settings.effort), allowance).items():
        why = (
            "it never refuses a call that is granted"
            if entries[key].effect == "deny"
            else "no call that it matches ever happens"
        )
        coverage[key] = Usage(False, why) if answer.proven else Usage(answer.found or None)
    return coverage


def scaled_coverage(
    spec: Spec, witnesses: Iterable[Witness], settings: Settings, clock: Clock, memo: Memo
) -> dict[str, Usage]:
    """`action_coverage` for a project that is never compiled whole."""
    seen = {step.action for each in witnesses for step in each.steps if step.happened}
    askings = {action: partial(_happens, action) for action in spec.model.actions if action not in seen}
    scenario, meter = Scenario(replace(spec, rules={}, goals={})), Meter(clock, settings.effort / 20)
    scaler = Scaler(scenario, askings, (settings, clock, memo), meter)
    coverage = dict.fromkeys(spec.model.actions, Usage(True))
    for action, answer in scaler.answers(Allowance(SIDE_WORK * settings.effort), expects_paths=True).items():
        coverage[action] = (
            Usage(False, "no call of it is ever possible") if answer.proven else Usage(answer.found or None)
        )
    return coverage


def _happens(action: str, compiled: Compiled) -> Question:
    return compiled.action_happens(action).by_any_path()
