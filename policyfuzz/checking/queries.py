"""Ask every question that the verdict depends on, and have the simulator confirm every path."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.checking.parametric import Context, Scaler, pools_to_use
from policyfuzz.checking.run import Clock, Meter
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, Allowance, Answer, Memo, Solver
from policyfuzz.checking.witnesses.preference import Preference
from policyfuzz.checking.witnesses.witness import Subject, Witness, confirm
from policyfuzz.engines.protocol import CUT_SHORT, GaveUp, gave_up
from policyfuzz.language.spec import Spec, forbidden_condition
from policyfuzz.simulator.starts import started
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.parametric.symmetry import calls_over_long_lists
from policyfuzz.system.questions import Compiled, Question

Topic = tuple[Subject, str]
OUT_OF_RANGE: Topic = ("project", Code.OUT_OF_RANGE)
UNREVIEWED: Topic = ("project", Code.UNREVIEWED_ACTIONS)
ANY_CALL: Topic = ("project", Code.NO_ENABLED_TRANSITIONS)
_MOST_CALLS_FOR_A_SHORTER_PATH = 20_000
_UNLIMITED = 10**30
_WIDE = GaveUp(Code.WIDE_APPROVAL)


def topics_of(spec: Spec) -> list[Topic]:
    rules: list[Topic] = [("rule", key) for key in spec.rules]
    return [OUT_OF_RANGE, UNREVIEWED, ANY_CALL, *rules, *(("goal", key) for key in spec.goals)]


@dataclass
class Survey:
    """The answers as the engines gave them, before any status is withheld."""

    spec: Spec
    meter: Meter
    solver: Solver | None
    answers: dict[Topic, Answer]
    witnesses: dict[Topic, Witness] = field(default_factory=dict)
    scaling_work: int = 0

    @property
    def work(self) -> int:
        """Of compiling, slicing and searching."""
        return self.meter.work + self.scaling_work + (self.solver.work if self.solver else 0)


def survey(
    spec: Spec,
    settings: Settings,
    clock: Clock,
    memo: Memo,
    topics: Collection[Topic] | None = None,
    *,
    most_work: float = math.inf,
) -> Survey:
    """Answer each topic without listing many values where that can be done, and what is left on the whole project."""
    topics = topics_of(spec) if topics is None else topics
    if not pools_to_use(Scenario(spec), settings):
        return _survey_whole(spec, settings, clock, memo, topics, most_work=most_work)
    meter, allowance = Meter(clock, settings.effort), Allowance(min(RUN_WORK * settings.effort / 2, most_work))
    given = allowance.left
    answers = scaled_answers(Scenario(spec), topics, (settings, clock, memo), meter, allowance)
    if settings.engine == "fuzz":
        answers = {topic: _fuzzed(topic, answer) for topic, answer in answers.items()}
    result = Survey(spec, meter, None, answers, scaling_work=given - allowance.left)
    for topic, answer in answers.items():
        if answer.calls is not None:
            result.witnesses[topic] = _witness(spec, topic, answer) or _rejected(topic, answer)
    is_affordable = calls_over_long_lists(spec.model) <= _MOST_CALLS_FOR_A_SHORTER_PATH
    left = [
        topic
        for topic, answer in answers.items()
        if not answer.proven and (not answer.found or (topic[0] == "rule" and not answer.shortest and is_affordable))
    ]
    if left and not spec.model.open_types and not clock.stopped:
        whole = _survey_whole(spec, settings, clock, memo, left, most_work=most_work)
        better = [topic for topic in left if whole.answers[topic].found or not answers[topic].found]
        result.answers |= {topic: whole.answers[topic] for topic in better}
        result.witnesses |= whole.witnesses
        result.scaling_work += whole.work
    return result


def scaled_answers(
    scenario: Scenario,
    topics: Collection[Topic],
    context: Context,
    meter: Meter,
    allowance: Allowance,
    *,
    any_path: bool = False,
) -> dict[Topic, Answer]:
    """Rules about states go first, since one that is proven may be what another answer rests on."""
    spec, answers = scenario.spec, dict[Topic, Answer]()
    never = {("rule", key): when for key, rule in spec.rules.items() if (when := forbidden_condition(rule))}
    for position, topic in enumerate(sorted(topics, key=lambda each: each not in never)):
        if topic == UNREVIEWED and all(action.reviewed for action in spec.model.actions.values()):
            answers[topic] = Answer(proven=True)
            continue
        share = Allowance(allowance.share(len(topics) - position))
        given, askings = share.left, {topic: partial(_asking, topic, any_path)}
        # With an approver, a rule is proven only for the calls that they let through while minding that rule.
        proven = [never[each] for each in never if each in answers and answers[each].proven and not spec.may_ask]
        scaler = Scaler(_alone(scenario, topic), askings, context, meter, never_true=proven)
        is_goal = topic[0] == "goal"
        answers |= scaler.answers(share, expects_paths=is_goal or topic == ANY_CALL, are_goals=is_goal)
        allowance.left -= given - share.left
    return {topic: answers[topic] for topic in topics}


def _asking(topic: Topic, any_path: bool, compiled: Compiled) -> Question:
    question = question_about(compiled, topic)
    return question.by_any_path() if any_path else question


def _alone(scenario: Scenario, topic: Topic) -> Scenario:
    """With only the rules that bear on the topic, since each may need more values followed."""
    spec, (kind, name) = scenario.spec, topic
    rules = {name: spec.rules[name]} if kind == "rule" else spec.rules if kind == "goal" and spec.may_ask else {}
    goals = {name: spec.goals[name]} if kind == "goal" else {}
    condition = spec.goals[name].reach if kind == "goal" else kind == "rule" and forbidden_condition(rules[name])
    alone = replace(spec, rules=rules, goals=goals)
    return replace(scenario, spec=alone, is_about_states=bool(condition), looks_after_calls=spec.may_ask)


def _survey_whole(
    spec: Spec,
    settings: Settings,
    clock: Clock,
    memo: Memo,
    topics: Collection[Topic],
    *,
    patient: bool = False,
    most_work: float = math.inf,
) -> Survey:
    """Answer each topic, in up to three rounds.

    A loose question has every real path, so its proof stands, and so does a path that the simulator confirms. If the
    simulator rejects the path, the strict question is asked. It has only real paths, so a proof of it says nothing,
    and its path is known to be shortest only if it is as short as the loose one. What is still open then is asked once
    more of a patient compiler, which may list the rule's keys and so need neither variant.
    """
    preference, meter = Preference(settings), Meter(clock, settings.effort)
    try:
        rank = preference.family_rank if preference else None
        compiled = Compiled(spec, meter, patient=patient, lean=settings.reduce, rank=rank)
        questions = {topic: question_about(compiled, topic) for topic in topics}
    except CUT_SHORT as error:
        return Survey(spec, meter, None, dict.fromkeys(topics, Answer(stops=(gave_up(error),))))
    lifted = settings.max_transitions and settings.engine == "explicit"  # the user's limit replaces the default one
    work = _UNLIMITED if lifted else RUN_WORK * settings.effort
    allowance = Allowance(min(work, most_work), overtime=work <= most_work)  # a caller's tighter bound is kept
    solver = Solver(compiled, settings, clock, memo)
    result = Survey(spec, meter, solver, solver.answer(questions, allowance, to_end=not settings.reduce))
    if settings.engine == "fuzz":
        result.answers = {topic: _fuzzed(topic, answer) for topic, answer in result.answers.items()}
    strict = _confirm_paths(result, questions)
    for topic, answer in solver.answer(strict, allowance).items():
        loose = result.answers[topic]
        if answer.calls is None:
            result.answers[topic] = replace(loose, calls=None, stops=answer.stops or (_WIDE,))
        else:
            result.answers[topic] = replace(
                answer, shortest=loose.shortest and len(answer.calls) == len(loose.calls or ())
            )
    _confirm_paths(result, strict)
    if not patient and (open_topics := [topic for topic in strict if _WIDE in result.answers[topic].stops]):
        listed = _survey_whole(spec, settings, clock, memo, open_topics, patient=True)
        result.answers |= listed.answers
        result.witnesses |= listed.witnesses
    for topic, witness in result.witnesses.items() if preference else ():
        if topic[0] != "project" and witness.shortest:
            result.witnesses[topic] = preference.improve(witness, compiled.calls)
    return result


def _fuzzed(topic: Topic, answer: Answer) -> Answer:
    """Slicing settles some questions by itself, but a run that only fuzzes claims no proof."""
    if answer.proven and topic[0] != "project":
        return replace(answer, proven=False, stops=(GaveUp(Code.FUZZ_ONLY),))
    return replace(answer, shortest=False)


def question_about(compiled: Compiled, topic: Topic) -> Question:
    compiled.spend(1)
    kind, name = topic
    if kind == "rule":
        return compiled.rule(compiled.spec.rules[name])
    if kind == "goal":
        return compiled.goal(compiled.spec.goals[name])
    about = {OUT_OF_RANGE: compiled.out_of_range, UNREVIEWED: compiled.unreviewed, ANY_CALL: compiled.any_call}
    return about[topic]().by_any_path()


def _confirm_paths(result: Survey, questions: Mapping[Topic, Question]) -> dict[Topic, Question]:
    """Keep a witness for each path, and give the strict variant of each loose question whose path is not real."""
    again = {}
    for topic, question in questions.items():
        answer = result.answers[topic]
        if answer.calls is None:
            continue
        if witness := _witness(result.spec, topic, answer):
            result.witnesses[topic] = witness
        elif question.strict:
            try:
                again[topic] = question.strict()
            except CUT_SHORT as error:
                result.answers[topic] = Answer(stops=(gave_up(error),))
        else:
            _rejected(topic, answer)
    return again


def _witness(spec: Spec, topic: Topic, answer: Answer) -> Witness | None:
    return confirm(started(spec, answer.start), *topic, answer.calls or (), answer.shortest)


def _rejected(topic: Topic, answer: Answer) -> NoReturn:
    calls = ", ".join(f"{call.actor}: {call}" for call in (answer.calls or ())[:50])
    raise InternalError(f"the simulator rejects the engine's path for {topic[0]} {topic[1]!r}: {calls}")
