"""Search a project for loopholes: list the leads, ask the engines, and have the simulator confirm each path."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.loopholes.definition import confirm_loophole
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
from policyfuzz.simulator.starts import looped_types, read_start, start_data
from policyfuzz.system.parametric.instances import ids_of, with_ids
from policyfuzz.system.parametric.scenario import Scenario

# Parts of a check's work.
_FIRST_LOOK, _SHORT_PATHS, _AFTER_A_FIND, _LEAST_TO_COMPILE = 1 / 40, 1 / 2, 1 / 4, 1 / 20
_FEW_MOVES = 4


def find_loopholes(spec: Spec, settings: Settings, clock: Clock | None = None) -> Loopholes:
    run, leads = Run.start(spec, settings, clock), Leads(spec)
    with run.clock.catching_interrupts():
        every = list(leads)
        search = _Search(spec, run)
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
        details=(*warned, *reasons_of(spec, {**trust, **search.unsettled(cases.values())}, run)),
        settings=run.settings,
        spec=spec,
    )


class _Search:
    """The answers so far. Rules and goals have no say in them, apart from the rules that an entry enforces."""

    def __init__(self, spec: Spec, run: Run) -> None:
        self._spec, self._run = spec, run
        self._bare = replace(spec, rules=FrozenMap(), goals=FrozenMap())
        self._answers: dict[Lead, Answer] = {}
        self._found: dict[Lead, Loophole] = {}

    def decide(self, leads: Sequence[Lead]) -> None:
        """Cheap searches come first. A whole check's work is spent only if they find no loophole to report."""
        self._search(leads, _FIRST_LOOK)
        if self._run.settings.engine == "auto":
            self._try_short_paths(self._open(leads))
        if not self._found:
            self._search(leads, 1)
        elif self._open(leads) and may_give_proofs(Scenario(self._bare), self._run.settings):
            self._search(leads, _AFTER_A_FIND)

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
        run = run.with_settings(replace(run.settings, engine="arithmetic", max_depth=depth))
        ids = {name: ids_of(name, count) for name, count in counts.items() if name in looped_types(self._bare)}
        for query, answer in ModelChecker(with_ids(Scenario(alone), counts), run).ask(map(GotRound, leads)).items():
            is_whole = not counts and not model.has_conversations
            answer = renumbered(replace(answer, ids=ids, shortest=answer.shortest and is_whole), model)
            if answer.calls and (loophole := self._confirmed(query.lead, answer)):
                self._found[query.lead] = loophole

    def _open(self, leads: Sequence[Lead]) -> list[Lead]:
        unproven = (lead for lead in leads if not self._answers.get(lead, Answer()).proven)
        return [lead for lead in unproven if lead not in self._found]

    def _ask(self, checker: ModelChecker, leads: Sequence[Lead], run: Run) -> None:
        is_fuzzed = run.settings.engine == "fuzz"
        for query, answer in checker.ask(map(GotRound, leads), run).items():
            stops = (
                replace(each, limit=self._run.settings.max_depth) if each.reason == Code.MAX_DEPTH else each
                for each in answer.stops
            )
            answer = replace(answer, stops=tuple(stops), shortest=answer.shortest and not is_fuzzed)
            if answer.proven and is_fuzzed:
                answer = Answer(stops=(GaveUp(Code.FUZZ_ONLY),))
            elif answer.found and (loophole := self._confirmed(query.lead, answer)):
                self._found[query.lead] = loophole
            elif answer.found:
                answer = self._rejected(query, answer)
            self._answers[query.lead] = answer

    def _rejected(self, query: GotRound, answer: Answer) -> Answer:
        """A call only guesses whether a rule about states is broken in another conversation. All else is exact."""
        conditions = filter(None, map(forbidden_condition, self._spec.enforced_rules.values()))
        if any(self._spec.model.depends_on_conversation(each.root) for each in conditions):
            return Answer(stops=(GaveUp(Code.MANY_CONVERSATIONS),))
        calls = ", ".join(f"{call.actor}: {call}" for call in (answer.calls or ())[:50])
        raise InternalError(f"the simulator rejects the engine's path for the {query}: {calls}")

    def _confirmed(self, lead: Lead, answer: Answer) -> Loophole | None:
        """Take the stopped call out of the path, and put the values of the volatile cells where they begin to hold."""
        calls = list(answer.calls or ())
        still, calls[-1] = calls[-1].facts_after, replace(calls[-1], facts_after=FrozenMap())
        moment = next(position for position, call in enumerate(calls) if call.approved is False)
        stopped, start = replace(calls.pop(moment), approved=None), answer.start
        if lead.kind in ("unlock", "reset"):
            stopped = calls[-1]
        elif lead.kind == "split":
            stopped = replace(stopped, conversation=calls[moment].conversation)
        if any(call.facts for call in calls) or any(self._assigns_volatile(call.action) for call in calls[:moment]):
            calls[moment] = replace(calls[moment], facts=still)
        else:
            start = start_data({**answer.cells, **read_start(self._spec.model, still)[0]}, answer.ids)

        def confirmed() -> Loophole | None:
            return confirm_loophole(self._spec, lead, start, calls, moment, stopped, shortest=answer.shortest)

        loophole = confirmed()
        for position, call in enumerate(calls):  # A call is shown to fail only if its success would not do.
            if loophole and call.failed:
                calls[position] = replace(call, failed=False)
                plainer = confirmed()
                loophole, calls[position] = (plainer, calls[position]) if plainer else (loophole, call)
        return loophole

    def _assigns_volatile(self, name: str) -> bool:
        model = self._spec.model
        effects = model.actions[name].effects if name in model.actions else ()
        return any(model.state[effect.target.value].volatile for effect in effects)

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
        searched = (lead for lead in leads if lead in self._answers and lead not in self._found)
        return {code for lead in searched for code in why_unproven(GotRound(lead), self._answers[lead])}

    def unsettled(self, cases: Iterable[Sequence[Lead]]) -> dict[GotRound, Answer]:
        """The answers for the cases in which nothing was found, with one for the leads that read alike."""
        leads = (lead for own in cases if self._found.keys().isdisjoint(own) for lead in own if lead in self._answers)
        return {
            GotRound(replace(lead, rule="", amount="")): answer
            for lead in leads
            if (answer := self._answers[lead]).stops
        }

    def shortest_of(self, leads: Sequence[Lead]) -> Loophole | None:
        """The loophole of one entry, tool and kind, with those for the entry's other rules."""
        found = sorted((self._found[lead] for lead in leads if lead in self._found), key=lambda each: len(each.witness))
        by_rule: dict[str, Loophole] = {}
        for each in found:
            by_rule.setdefault(each.enforced, each)
        if not found:
            return None
        first, *others = by_rule.values()
        fewest = 1 if first.kind == "detour" else 2
        is_exact = not self.why_undecided(leads) and all(each.witness.shortest for each in found)
        witness = replace(first.witness, shortest=is_exact or len(first.witness) == fewest)
        return replace(first, witness=witness, others=tuple(others))
