"""Ask every question that the verdict depends on, and have the simulator confirm every path."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.checking.clock import Clock, Meter
from policyfuzz.checking.preference import Preference
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, Allowance, Answer, Memo, Solver
from policyfuzz.checking.witness import Subject, Witness, confirm
from policyfuzz.engines.protocol import CUT_SHORT, GaveUp, gave_up
from policyfuzz.language.spec import Spec
from policyfuzz.system.questions import Compiled, Question

Topic = tuple[Subject, str]
OUT_OF_RANGE: Topic = ("project", Code.OUT_OF_RANGE)
UNREVIEWED: Topic = ("project", Code.UNREVIEWED_ACTIONS)
ANY_CALL: Topic = ("project", Code.NO_ENABLED_TRANSITIONS)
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

    @property
    def work(self) -> int:
        """Of compiling, slicing and searching."""
        return self.meter.work + (self.solver.work if self.solver else 0)


def survey(
    spec: Spec,
    settings: Settings,
    clock: Clock,
    memo: Memo,
    topics: Collection[Topic] | None = None,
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
    topics = topics_of(spec) if topics is None else topics
    preference, meter = Preference(settings), Meter(clock, settings.effort)
    try:
        compiled = Compiled(spec, meter, patient=patient, rank=preference.family_rank if preference else None)
        questions = {topic: question_about(compiled, topic) for topic in topics}
    except CUT_SHORT as error:
        return Survey(spec, meter, None, dict.fromkeys(topics, Answer(stops=(gave_up(error),))))
    lifted = settings.max_transitions and settings.engine == "explicit"  # the user's limit replaces the default one
    work = _UNLIMITED if lifted else RUN_WORK * settings.effort
    allowance, solver = Allowance(min(work, most_work)), Solver(compiled, settings, clock, memo)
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
        listed = survey(spec, settings, clock, memo, open_topics, patient=True)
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
        if witness := confirm(result.spec, *topic, answer.calls, answer.shortest):
            result.witnesses[topic] = witness
        elif question.strict:
            try:
                again[topic] = question.strict()
            except CUT_SHORT as error:
                result.answers[topic] = Answer(stops=(gave_up(error),))
        else:
            calls = ", ".join(f"{call.actor}: {call}" for call in answer.calls[:50])
            raise InternalError(f"the simulator rejects the engine's path for {topic[0]} {topic[1]!r}: {calls}")
    return again
