"""`ModelChecker.ask`, the one way from a query to the engines.

The check, its caveats, the coverage, the routes and repair all come through here. This is the only place that chooses
between searching the whole project (`solver.py`) and searching small stand-ins for it (`parametric.py`).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NoReturn

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.checking.parametric import pools_of, search_stand_ins
from policyfuzz.checking.queries import Property, Q, RuleBroken, UnderApproximated
from policyfuzz.checking.run import COMPILE_WORK, SEARCH_WORK, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Answer, Solver
from policyfuzz.checking.witnesses.preference import Preference
from policyfuzz.checking.witnesses.witness import confirm, without_idle_facts
from policyfuzz.engines.protocol import CUT_SHORT, GaveUp, gave_up
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.starts import started
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.parametric.symmetry import calls_over_long_lists
from policyfuzz.system.questions import Compiled

_MOST_CALLS_FOR_A_SHORTER_PATH = 20_000
_WIDE = GaveUp(Code.WIDE_APPROVAL)


class ModelChecker:
    """Answers queries about one project, which it compiles at most once for all of them.

    A `patient` compiler keeps a history for as many values of a rule's keys as it can, where it would otherwise watch
    one. That costs more, and gives exact questions where the other gives over-approximations.
    """

    def __init__(self, scenario: Scenario, run: Run, *, patient: bool = True) -> None:
        self.spec = scenario.spec  # The project as it was given, in which the simulator replays paths.
        # Nothing but `_scenario` is ever compiled, whole or as stand-ins. So this line is the place to rewrite a
        # project before it is compiled, and the end of `ask` is the place to map the calls of each answer back.
        self._scenario = scenario
        self.is_parametric = bool(pools_of(self._scenario, run.settings))  # Whether it is searched through stand-ins.
        self._run, self._patient = run, patient
        self._preference, self._lean = Preference(Settings()), True
        self._paying = run.compiling  # The compiled project outlives an `ask`, and each one pays for its own terms.
        self._solver: Solver | GaveUp | None = None

    @classmethod
    def for_verdict(cls, spec: Spec, run: Run, *, patient: bool = False) -> ModelChecker:
        """A checker for the searches that users see, so it compiles as `seed`, `priority` and `reduce` ask."""
        checker = cls(Scenario(spec), run, patient=patient)
        checker._preference, checker._lean = Preference(run.settings), run.settings.reduce
        return checker

    def ask(self, queries: Iterable[Q], run: Run | None = None, *, any_path: bool = False) -> dict[Q, Answer]:
        """For each query, a shortest path, a proof that there is none, or what ran out.

        `run` pays for the work, and is by default the one that this checker was made with. A proof can always be
        trusted. A path may come from an over-approximation, so the simulator must replay it before it is shown.
        """
        run, asked = run or self._run, list(queries)
        if self.is_parametric:
            answers = search_stand_ins(self._scenario, asked, run, any_path=any_path)
        else:
            answers = self._search_whole(asked, run, any_path=any_path)
        return {each: answers[each] for each in asked}

    @property
    def solver(self) -> Solver | None:
        """The whole compiled project and what its searches have seen, if it has been compiled."""
        return self._solver if isinstance(self._solver, Solver) else None

    @property
    def is_reusable(self) -> bool:
        """Whether the project is compiled already, and just as a new patient checker would compile it."""
        if not self.solver or self._preference or not self._lean:
            return False
        return self._patient or not any(call.watched for call in self.solver.compiled.calls)

    def _search_whole(self, queries: Collection[Q], run: Run, *, any_path: bool) -> dict[Q, Answer]:
        self._paying = run.compiling
        if isinstance(solver := self._compiled_once(), GaveUp):
            return dict.fromkeys(queries, Answer(stops=(solver,)))
        questions = {}
        try:
            for query in queries:
                self._spend(1)
                question = query.question(solver.compiled)
                question = solver.without_impossible(question, run) if query.is_often_impossible else question
                questions[query] = question.by_any_path() if any_path else question
        except CUT_SHORT as error:
            return dict.fromkeys(queries, Answer(stops=(gave_up(error),)))
        return solver.answer(questions, run)

    def _compiled_once(self) -> Solver | GaveUp:
        if self._solver is None:
            scenario, rank = self._scenario, self._preference.family_rank if self._preference else None
            try:
                compiled = Compiled(
                    scenario.spec,
                    self._spend,
                    enforced=scenario.enforced,
                    rival=scenario.rival,
                    patient=self._patient,
                    lean=self._lean,
                    rank=rank,
                )
                self._solver = Solver(compiled)
            except CUT_SHORT as error:
                self._solver = gave_up(error)
        return self._solver

    def _spend(self, terms: int) -> None:
        self._paying.spend(terms)

    # Deciding the properties, by asking in rounds until each path is one that the simulator confirms.

    def decide(self, properties: Collection[Property], *, any_path: bool = False) -> dict[Property, Answer]:
        """As `ask`, but every path comes with its `Answer.witness`, and each round gets the work of a whole check."""
        decide = self._decide_by_stand_ins if self.is_parametric else self._decide_whole
        return decide(properties, any_path=any_path)

    def _decide_by_stand_ins(self, properties: Collection[Property], *, any_path: bool) -> dict[Property, Answer]:
        """If all the values are listed, what the stand-ins leave open is then searched on the whole project."""
        answers = self._first_round(properties, self._run.share(SEARCH_WORK / 2, COMPILE_WORK), any_path=any_path)
        for each, answer in answers.items():
            if answer.found and not answer.witness:  # Paths come from samples, which have only real ones.
                _rejected(each, answer)
        wants_shorter = not any_path and calls_over_long_lists(self.spec.model) <= _MOST_CALLS_FOR_A_SHORTER_PATH
        left = [
            each
            for each, answer in answers.items()
            if not answer.proven
            and (not answer.found or (isinstance(each, RuleBroken) and not answer.shortest and wants_shorter))
        ]
        if left and not self.spec.model.open_types and not self._run.clock.stopped:
            whole = self.for_whole_project(patient=False).decide(left, any_path=any_path)
            answers |= {each: answer for each, answer in whole.items() if answer.found or not answers[each].found}
        return answers

    def _decide_whole(self, properties: Collection[Property], *, any_path: bool) -> dict[Property, Answer]:
        """Up to three rounds, of which the last two are needed only where the approver minds a watched rule.

        The first question is an over-approximation. It has every real path, so its proof stands, and so does a path
        that the simulator confirms. If the simulator rejects the path, the under-approximation is asked. That has only
        real paths, so a proof of it says nothing, and its path is known to be shortest only if it is as short as the
        first one. What is still open is asked of a patient compiler, which may list the rule's keys and so be exact.
        """
        settings = self._run.settings
        run = self._run.share(SEARCH_WORK, COMPILE_WORK)
        if settings.max_transitions and settings.engine == "explicit":  # The user's limit replaces the one on work.
            run = replace(run, searching=self._run.searching)
        # Overtime goes past the budget, so there is none where the caller has set a tighter one.
        run = replace(run, overtime=SEARCH_WORK * settings.effort <= self._run.searching.left)
        answers = self._first_round(properties, replace(run, to_end=not settings.reduce), any_path=any_path)
        unreal = [each for each, answer in answers.items() if answer.found and not answer.witness]
        for query, answer in self.ask(map(UnderApproximated, unreal), run, any_path=any_path).items() if unreal else ():
            each, first = query.of, answers[query.of]
            if answer.calls is None:
                answers[each] = replace(first, calls=None, stops=answer.stops or (_WIDE,))
                continue
            is_shortest = first.shortest and len(answer.calls) == len(first.calls or ())
            answers[each] = self._with_witness(each, replace(answer, shortest=is_shortest))
            if not answers[each].witness:
                _rejected(each, answer)
        if not self._patient and (left := [each for each in unreal if _WIDE in answers[each].stops]):
            answers |= self.for_whole_project(patient=True).decide(left, any_path=any_path)
        return {each: self._preferred(answer) for each, answer in answers.items()}

    def _first_round(self, properties: Collection[Property], run: Run, *, any_path: bool) -> dict[Property, Answer]:
        answers = self.ask(properties, run, any_path=any_path)
        if run.settings.engine == "fuzz":
            answers = {each: _as_fuzzed(each, answer) for each, answer in answers.items()}
        return {each: self._with_witness(each, answer) for each, answer in answers.items()}

    def for_whole_project(self, *, patient: bool) -> ModelChecker:
        checker = ModelChecker.for_verdict(self.spec, self._run, patient=patient)
        checker.is_parametric = False
        return checker

    def _with_witness(self, asked: Property, answer: Answer) -> Answer:
        """The witness stays None if the simulator rejects the path."""
        if answer.calls is None:
            return answer
        spec = started(self.spec, answer.start)
        witness = confirm(spec, asked.kind, asked.name, answer.calls, answer.shortest)
        return replace(answer, witness=witness and without_idle_facts(witness))

    def _preferred(self, answer: Answer) -> Answer:
        witness = answer.witness
        if not (self._preference and self.solver and witness and witness.shortest and witness.kind != "project"):
            return answer
        return replace(answer, witness=self._preference.improve(witness, self.solver.compiled.calls))


def _as_fuzzed(asked: Property, answer: Answer) -> Answer:
    """Slicing settles some questions by itself, but a run that only fuzzes claims no proof."""
    if answer.proven and asked.kind != "project":
        return replace(answer, proven=False, stops=(GaveUp(Code.FUZZ_ONLY),))
    return replace(answer, shortest=False)


def _rejected(asked: Property, answer: Answer) -> NoReturn:
    calls = ", ".join(f"{call.actor}: {call}" for call in (answer.calls or ())[:50])
    raise InternalError(f"the simulator rejects the engine's path for {asked.kind} {asked.name!r}: {calls}")
