"""What a verified rule rests on, found by checking it again with less enforcement."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from policyfuzz.base.codes import Code
from policyfuzz.checking.parametric import pools_to_use
from policyfuzz.checking.queries import OUT_OF_RANGE, UNREVIEWED, Survey, Topic, question_about, scaled_answers
from policyfuzz.checking.run import Clock, Meter
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, SIDE_WORK, Allowance, Answer, Memo, Solver
from policyfuzz.checking.witnesses.witness import confirm
from policyfuzz.engines.protocol import CUT_SHORT, gave_up
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.starts import started
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.questions import Compiled

_APPROVER_WORK = 5 * SIDE_WORK
# With every call allowed to every actor, a large project has far more calls to compile, and is given up on early.
_UNENFORCED_WORK, _UNENFORCED_COMPILING = 3 * SIDE_WORK, SIDE_WORK


def caveats(found: Survey, verified: list[str], settings: Settings, clock: Clock, memo: Memo) -> dict[str, Code]:
    """The caveat of each verified rule that has one."""
    spec, again = found.spec, _Recheck(settings, clock, memo)
    known: dict[str, Code] = {}
    if verified and spec.may_ask:
        careless = replace(spec, attentive=False)
        if found.solver:
            answers = _without_approver(found.solver, _rules(verified), _APPROVER_WORK * settings.effort)
        else:
            answers = again.answers(careless, _rules(verified), enforced=True)
        for (_, key), answer in answers.items():
            if answer.calls is not None and confirm(
                started(careless, answer.start), "rule", key, answer.calls, shortest=False
            ):
                known[key] = Code.RESTS_ON_APPROVER
            elif not answer.proven:
                known[key] = Code.APPROVER_UNDECIDED
    unaided = [key for key in verified if key not in known]
    if unaided and not (found.solver and found.solver.compiled.allows_everything):
        # Calls that were refused may now overflow a cell or be guesses, and then the model proves nothing.
        needed = replace(spec, rules={key: spec.rules[key] for key in unaided}, goals={})
        answers = again.answers(needed, [OUT_OF_RANGE, UNREVIEWED, *_rules(unaided)], enforced=False)
        is_trusted = answers[OUT_OF_RANGE].proven and answers[UNREVIEWED].proven
        unaided = [key for key in unaided if is_trusted and answers["rule", key].proven]
    return known | dict.fromkeys(unaided, Code.HOLDS_BY_MODEL)


def _without_approver(solver: Solver, topics: list[Topic], work: float) -> Mapping[Topic, Answer]:
    """Asked of the system that the check has already compiled and sliced."""
    compiled, rules = solver.compiled, solver.compiled.spec.rules
    try:
        questions = {topic: compiled.rule_without_approver(rules[topic[1]]).by_any_path() for topic in topics}
    except CUT_SHORT as error:
        return dict.fromkeys(topics, Answer(stops=(gave_up(error),)))
    return solver.answer(questions, Allowance(work))


def _rules(ids: list[str]) -> list[Topic]:
    return [("rule", key) for key in ids]


@dataclass(frozen=True)
class _Recheck:
    settings: Settings
    clock: Clock
    memo: Memo

    def answers(self, spec: Spec, topics: list[Topic], *, enforced: bool) -> Mapping[Topic, Answer]:
        work, compiling = (_APPROVER_WORK, _APPROVER_WORK) if enforced else (_UNENFORCED_WORK, _UNENFORCED_COMPILING)
        allowance = Allowance(work * self.settings.effort)
        meter = Meter(self.clock, compiling * self.settings.effort / (RUN_WORK / 4))
        if pools_to_use(scenario := Scenario(spec, enforced=enforced), self.settings):
            context = (self.settings, self.clock, self.memo)
            return scaled_answers(scenario, topics, context, meter, allowance, any_path=True)
        try:
            compiled = Compiled(spec, meter, enforced=enforced)
            questions = {topic: question_about(compiled, topic).by_any_path() for topic in topics}
        except CUT_SHORT as error:
            return dict.fromkeys(topics, Answer(stops=(gave_up(error),)))
        return Solver(compiled, self.settings, self.clock, self.memo).answer(questions, allowance)
