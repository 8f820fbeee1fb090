"""Search a project for loopholes: list the leads, ask the engines, and have the simulator confirm each path."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.loopholes.candidates import path_of, plainest_loophole, simplest_calls
from policyfuzz.checking.loopholes.definition import LoopholePath, confirm_loophole
from policyfuzz.checking.loopholes.leads import Lead, Leads, LoopholeKind
from policyfuzz.checking.loopholes.outcome import Loophole, LoopholeCase, Loopholes
from policyfuzz.checking.loopholes.stages import GotRound
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.parametric import may_give_proofs, renumbered
from policyfuzz.checking.queries import ANY_CALL, OUT_OF_RANGE, UNREVIEWED, Property
from policyfuzz.checking.reasons import from_warnings, reasons_of, why_unproven, withholding_codes
from policyfuzz.checking.run import COMPILE_WORK, SEARCH_WORK, Clock, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Answer
from policyfuzz.engines.protocol import GaveUp
from policyfuzz.language.spec import Spec, forbidden_condition
from policyfuzz.simulator.starts import looped_types
from policyfuzz.simulator.steps import Call
from policyfuzz.system.parametric.instances import ids_of, with_ids
from policyfuzz.system.parametric.scenario import Scenario

# Parts of a check's work.
_FIRST_LOOK, _SHORT_PATHS, _AFTER_A_FIND, _LEAST_TO_COMPILE = 1 / 40, 1 / 2, 1 / 8, 1 / 20
_FEW_MOVES = 4


def find_loopholes(spec: Spec, settings: Settings, clock: Clock | None = None) -> Loopholes:
    run, leads = Run.start(spec, settings, clock), Leads(spec)
    with run.clock.catching_interrupts():
        every = list(leads)
        search = _LoopholeSearch(spec, run)
        search.decide([lead for lead in every if leads.needs_search(lead)])
        trust = search.about_project()
    warned = list(from_warnings(spec))
    withheld = {*withholding_codes(trust, OUT_OF_RANGE), *withholding_codes(trust, UNREVIEWED)}
    withheld.update(each.code for each in warned)
    cases: dict[tuple[LoopholeKind, str, str], list[Lead]] = {}
    for lead in every:
        cases.setdefault((lead.kind, lead.entry, spec.model.actions[lead.action].tool), []).append(lead)
    found, others = [], []
    for key, own in cases.items():
        if loophole := search.shortest_of(own):
            found.append(loophole)
        else:
            others.append(LoopholeCase(*key, tuple(sorted(withheld | search.why_undecided(own)))))
    return Loopholes(
        found=tuple(found),
        undecided=tuple(each for each in others if each.reasons),
        absent=tuple(each for each in others if not each.reasons),
        details=(*warned, *reasons_of(spec, {**trust, **search.unsettled()}, run)),
        settings=run.settings,
        spec=spec,
    )


def _main_stops(stops: tuple[GaveUp, ...]) -> tuple[GaveUp, ...]:
    """That a search which ran into a limit has no proof for any number of ids goes without saying."""
    return tuple(each for each in stops if each.reason not in (Code.OPEN_TYPE, Code.MANY_CONVERSATIONS)) or stops


class _LoopholeSearch:
    """The answers so far. Rules and goals have no say in them, apart from the rules that an entry enforces."""

    def __init__(self, spec: Spec, run: Run) -> None:
        self._spec, self._run = spec, run
        self._bare = replace(spec, rules=FrozenMap(), goals=FrozenMap())
        self._answers: dict[Lead, Answer] = {}
        self._found: dict[Lead, LoopholePath] = {}  # Each has been confirmed.
        self._settled: set[Lead] = set()  # Their paths are the shortest.

    def decide(self, leads: Sequence[Lead]) -> None:
        """Cheap searches come first. A whole check's work is spent only if they find no loophole to report.

        Where no proof can come, a search that finds nothing always uses up its work, so it then gets little.
        """
        if not leads:
            return
        settings = self._run.settings
        may_prove = may_give_proofs(Scenario(self._bare), settings)
        if may_prove and not self._spec.model.unknowns:  # With unknown cells, unrolling is the cheaper look.
            self._search(leads, _FIRST_LOOK)
        if settings.engine == "auto":
            self._try_short_paths([lead for lead in self._open(leads) if lead not in self._found])
        self._search(leads, 1 if not self._found else _AFTER_A_FIND if may_prove else _FIRST_LOOK)

    def _share(self, part: float) -> Run:
        run = self._run.share(part * SEARCH_WORK, max(part, _LEAST_TO_COMPILE) * COMPILE_WORK)
        depth = run.settings.max_depth  # The stopped call is a move, but no step.
        return run if depth is None else run.with_settings(replace(run.settings, max_depth=depth + 1))

    def _search(self, leads: Sequence[Lead], part: float) -> None:
        if leads := self._open(leads):
            checker = ModelChecker(Scenario(self._bare), run := self._share(part))
            self._ask(checker, leads, run)
            if checker.is_parametric and not self._spec.model.open_types and (left := self._open(leads)):
                self._ask(checker.for_whole_project(patient=True), left, self._share(part))

    def _try_short_paths(self, leads: Sequence[Lead]) -> None:
        """Look for a few calls in one conversation, with very few ids, on Z3. That can find a loophole, and no proof.

        Most loopholes are that small, and Z3 is not slowed by the many unknown values of a business model. A second id
        costs little where it indexes no cell, so only those types get one.
        """
        if not leads:
            return
        model = self._spec.model
        indexing = {each.open_name for variable in model.state.values() for each in variable.per}
        counts = {name: 1 if name in indexing else 2 for name in model.open_types}
        alone = replace(self._bare, model=replace(model, has_conversations=False))
        run = self._share(_SHORT_PATHS)
        depth = min(_FEW_MOVES, run.settings.max_depth or _FEW_MOVES)
        run = replace(run, settings=replace(run.settings, engine="arithmetic", max_depth=depth), paths_only=True)
        ids = {name: ids_of(name, count) for name, count in counts.items() if name in looped_types(self._bare)}
        checker = ModelChecker(with_ids(Scenario(alone), counts), run)
        is_whole = not counts and not model.has_conversations
        for position, lead in enumerate(leads):
            if self._open([lead]):
                (answer,) = checker.ask([GotRound(lead)], run.share_for_one_of(len(leads) - position)).values()
                if answer.found:
                    self._keep(lead, renumbered(replace(answer, ids=ids, shortest=answer.shortest and is_whole), model))

    def _keep(self, lead: Lead, answer: Answer) -> bool:
        """Note the path if it is the best so far. False if the simulator rejects it."""
        path, known = path_of(self._spec, lead, answer), self._found.get(lead)
        if confirm_loophole(self._spec, path) is None:
            return False
        if not known or path.shortest or len(path.calls) < len(known.calls):
            self._found[lead] = path
        if path.shortest:
            self._settled.add(replace(lead, amount="") if path.is_as_short_as_any else lead)
        return True

    def _open(self, leads: Sequence[Lead]) -> list[Lead]:
        """Those that may have a loophole, or a shorter one. A split of two calls speaks for all the call's amounts."""
        unproven = (lead for lead in leads if not (lead in self._answers and self._answers[lead].proven))
        return [lead for lead in unproven if self._settled.isdisjoint((lead, replace(lead, amount="")))]

    def _ask(self, checker: ModelChecker, leads: Sequence[Lead], run: Run) -> None:
        is_fuzzed = run.settings.engine == "fuzz"
        for query, answer in checker.ask(map(GotRound, leads), run).items():
            stops = (
                replace(each, limit=self._run.settings.max_depth) if each.reason == Code.MAX_DEPTH else each
                for each in answer.stops
            )
            answer = replace(answer, stops=_main_stops(tuple(stops)), shortest=answer.shortest and not is_fuzzed)
            if answer.proven and is_fuzzed:
                answer = Answer(stops=(GaveUp(Code.FUZZ_ONLY),))
            elif answer.proven and checker.is_parametric and self._may_be_stopped_elsewhere(query.lead):
                answer = Answer(stops=(GaveUp(Code.MANY_CONVERSATIONS),))
            elif answer.found and not self._keep(query.lead, answer):
                answer = self._rejected(query, answer)
            self._answers[query.lead] = answer

    def _may_be_stopped_elsewhere(self, lead: Lead) -> bool:
        """Whether the lead's rule is about states, and may be broken in another conversation than the caller's.

        An abstraction of the ids may test the caller's alone. That only lets more calls through, which suits a check.
        But it then misses calls that are stopped, so its proof does not count here.
        """
        condition = forbidden_condition(self._spec.enforced_rules[lead.rule]) if lead.rule else None
        return condition is not None and self._spec.model.depends_on_conversation(condition.root)

    def _rejected(self, query: GotRound, answer: Answer) -> Answer:
        """A call only guesses whether a rule about states is broken in another conversation. All else is exact."""
        conditions = filter(None, map(forbidden_condition, self._spec.enforced_rules.values()))
        if any(self._spec.model.depends_on_conversation(each.root) for each in conditions):
            return Answer(stops=(GaveUp(Code.MANY_CONVERSATIONS),))
        calls = ", ".join(f"{call.actor}: {call}" for call in (answer.calls or ())[:50])
        raise InternalError(f"the simulator rejects the engine's path for the {query}: {calls}")

    def about_project(self) -> Mapping[Property, Answer]:
        """Whether the model can be trusted with a proof, as for a check."""
        scenario = Scenario(self._bare)
        answers: dict[Property, Answer] = {
            each: Answer(proven=True) for each in (OUT_OF_RANGE, UNREVIEWED) if each.is_ruled_out(scenario)
        }
        if self._found:  # Its witness has a call.
            answers[ANY_CALL] = Answer(calls=())
        left = [each for each in (OUT_OF_RANGE, UNREVIEWED, ANY_CALL) if each not in answers]
        return answers | (ModelChecker.for_verdict(self._bare, self._run).decide(left) if left else {})

    def why_undecided(self, leads: Sequence[Lead]) -> set[Code]:
        searched = (lead for lead in self._open(leads) if lead in self._answers and lead not in self._found)
        return {code for lead in searched for code in why_unproven(GotRound(lead), self._answers[lead])}

    def unsettled(self) -> dict[GotRound, Answer]:
        """The answers that are neither a loophole nor a proof."""
        leads = (lead for lead in self._open(list(self._answers)) if lead not in self._found)
        return {GotRound(replace(lead, amount="", with_others=False)): self._answers[lead] for lead in leads}

    @cached_property
    def _simple_calls(self) -> list[Call]:
        return simplest_calls(self._found.values())

    def _rests_on_others(self, path: LoopholePath) -> bool:
        """Whether it is a reset of what another actor spent. One of the actor's own spending says more."""
        others = {call.action for call in path.calls if call.actor != path.stopped.actor}
        budget = path.lead.stopper(self._spec)
        return path.lead.with_others and budget is not None and not others.isdisjoint(budget.actions)

    def shortest_of(self, leads: Sequence[Lead]) -> Loophole | None:
        """The loophole of one entry, tool and kind, with those for the entry's other rules."""
        found = (self._found[lead] for lead in leads if lead in self._found)
        paths = sorted(found, key=lambda each: (self._rests_on_others(each), len(each.calls)))
        if not paths:
            return None
        by_rule: dict[str, LoopholePath] = {}
        for each in paths:
            by_rule.setdefault(each.lead.rule, each)
        first, *others = by_rule.values()
        is_least = all(each.shortest and len(each.calls) >= len(first.calls) for each in paths)
        is_exact = is_least and not self.why_undecided(leads)
        first = replace(first, shortest=is_exact or first.is_as_short_as_any)
        best, *rest = (plainest_loophole(self._spec, each, self._simple_calls) for each in (first, *others))
        return replace(best, others=tuple(rest))
