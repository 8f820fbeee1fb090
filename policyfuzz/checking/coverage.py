"""Which actions and permission entries ever take part in a call that happens, and why the others do not."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import replace

from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import ActionHappens, ActionPermitted, EntryApplies, EntryRefuses
from policyfuzz.checking.result import Usage
from policyfuzz.checking.run import COMPILE_WORK, SEARCH_WORK, SIDE_WORK, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Answer
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.engines.protocol import CUT_SHORT
from policyfuzz.language.spec import Spec
from policyfuzz.system import terms as t
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.questions import Compiled

_NEVER_POSSIBLE = "no call of it is ever possible"


def action_coverage(checker: ModelChecker, witnesses: Iterable[Witness], run: Run) -> dict[str, Usage]:
    """`checker` is the one that gave the verdict. Its searches have seen most actions happen already."""
    solver, actions = checker.solver, checker.spec.model.actions
    if not (solver or checker.is_parametric):  # The project could not even be compiled.
        return dict.fromkeys(actions, Usage(None))
    run = run.share(SIDE_WORK, COMPILE_WORK if solver else COMPILE_WORK / 20)
    seen = {step.action for each in witnesses for step in each.steps if step.happened}
    if solver:
        seen |= solver.happened
        with contextlib.suppress(*CUT_SHORT):
            seen |= _possible_at_once(solver.compiled, [each for each in actions if each not in seen])
    unseen = [ActionHappens(each) for each in actions if each not in seen]
    if solver and solver.saw_everything:
        answers = dict.fromkeys(unseen, Answer(proven=True))
    else:
        answers = checker.ask(unseen, run, any_path=True)
    coverage = dict.fromkeys(actions, Usage(True))
    coverage |= {query.action: _usage(answer, _NEVER_POSSIBLE) for query, answer in answers.items()}
    if solver:
        never = [query.action for query, answer in answers.items() if answer.proven]
        coverage |= {action: Usage(False, why) for action, why in _why_never(checker, solver.compiled, never, run)}
    return coverage


def _usage(answer: Answer, why_not: str) -> Usage:
    return Usage(False, why_not) if answer.proven else Usage(answer.found or None)


def _possible_at_once(compiled: Compiled, actions: Iterable[str]) -> set[str]:
    """Most actions can simply be called first, which needs no search."""
    start = [each.low if each.initial is None else each.initial for each in compiled.careless.variables]
    moves = ((action, move) for action in actions for move in compiled.action_happens(action).target.last_moves)
    found: set[str] = set()
    for action, move in moves:
        if action not in found and t.value_of(move.guard, start, [domain[0] for domain in move.params]):
            found.add(action)
    return found


def _why_never(checker: ModelChecker, compiled: Compiled, actions: list[str], run: Run) -> Iterable[tuple[str, str]]:
    """A call must be permitted, meet its `requires`, and fit the budgets and the types. Say which is first to fail."""
    stages = [ActionPermitted(each, both) for each in actions for both in (False, True) if compiled.families_of(each)]
    reached = checker.ask(stages, run, any_path=True)
    for action in actions:
        if not compiled.families_of(action) or reached[ActionPermitted(action)].proven:
            yield action, "never permitted"
        elif (possible := reached[ActionPermitted(action, and_possible=True)]).proven:
            yield action, "its requires never holds where it is permitted"
        elif possible.found:
            yield action, "always over a budget or out of range"


def entry_coverage(spec: Spec, settings: Settings) -> dict[str, Usage]:
    """Only the coverage table needs this, so a check does not pay for it."""
    run = Run.start(spec, replace(settings, reduce=True)).share(SEARCH_WORK / 4, COMPILE_WORK)
    queries = [EntryRefuses(each.id) if each.effect == "deny" else EntryApplies(each.id) for each in spec.entries]
    answers = ModelChecker(Scenario(replace(spec, rules={}, goals={})), run).ask(queries, any_path=True)
    never_refuses, never_applies = "it never refuses a call that is granted", "no call that it matches ever happens"
    return {
        entry.id: _usage(answers[query], never_refuses if entry.effect == "deny" else never_applies)
        for entry, query in zip(spec.entries, queries, strict=True)
    }
