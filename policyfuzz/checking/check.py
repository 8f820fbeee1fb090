"""Check a project: from the engines' answers to statuses, caveats and a verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from policyfuzz.checking.clock import Clock, Meter
from policyfuzz.checking.coverage import action_coverage
from policyfuzz.checking.explain import join_words
from policyfuzz.checking.result import Check, GoalStatus, Method, Reason, Result, RuleStatus, Usage
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, Allowance, Memo, Solver
from policyfuzz.checking.survey import ANY_CALL, OUT_OF_RANGE, UNREVIEWED, Survey, Topic, survey
from policyfuzz.engines.protocol import GaveUp, StoppedError
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Spec
from policyfuzz.system.questions import Compiled

_STOPS = {
    "MAX_DEPTH": "the search reached the limit of {limit:,} calls in a row; raise --max-depth, or leave it unset",
    "MAX_STATES": "the search reached the limit of {limit:,} states; raise --max-states",
    "MAX_TRANSITIONS": "the search reached the limit of {limit:,} calls examined; raise --max-transitions",
    "MAX_WORK": "the search reached the limit on work; raise --effort (1 is about a minute)",
    "MAX_NODES": "the sets of states grew too large; raise --effort, or let --engine auto try the other engines",
    "FUZZ_ONLY": "random walks found nothing, which proves nothing; use --engine auto for a proof",
    "TIMEOUT": "the time ran out; raise --timeout",
    "INTERRUPTED": "the run was interrupted",
    "WIDE_APPROVAL": "the approver must mind a rule with too many key values to follow at once; narrow their types",
}
_WHOLE_PROJECT = {
    OUT_OF_RANGE[1]: "whether values stay in range",
    UNREVIEWED[1]: "whether an unreviewed action is permitted",
    ANY_CALL[1]: "whether any call can happen",
}
_SIDE_WORK = RUN_WORK // 20  # for each of: the two caveats, and coverage


def check(spec: Spec, settings: Settings, clock: Clock | None = None, memo: Memo | None = None) -> Result:
    settings = settings.over(spec.limits)
    is_fresh = memo is None
    clock, memo = clock or Clock(settings.timeout), memo or Memo()
    with clock.catching_interrupts():
        found = survey(spec, settings, clock, memo)
        withheld = _codes(found, OUT_OF_RANGE) + _codes(found, UNREVIEWED)
        rules = {key: _check(found, ("rule", key), withheld) for key in spec.rules}
        verified = [key for key, each in rules.items() if each.status == RuleStatus.VERIFIED]
        caveats = _caveats(found, verified, settings, clock, memo)
        coverage = dict.fromkeys(spec.model.actions, Usage(None))
        if found.solver:
            coverage = action_coverage(found.solver, found.witnesses.values(), Allowance(_SIDE_WORK * settings.effort))
    explorations = {id(each): each for answer in found.answers.values() for each in answer.explorations}
    return Result(
        rules=FrozenMap({key: replace(each, caveats=caveats.get(key, ())) for key, each in rules.items()}),
        goals=FrozenMap({key: _check(found, ("goal", key), withheld) for key in spec.goals}),
        details=tuple(_reasons(found, clock)),
        coverage=FrozenMap(coverage),
        settings=settings,
        spec=spec,
        _stopped=(clock.stopped, clock.ticks) if clock.stopped and is_fresh else None,
        _explorations=tuple(explorations.values()),
    )


def _codes(found: Survey, topic: Topic) -> tuple[str, ...]:
    """What stands in the way of VERIFIED in a question about the whole project."""
    answer = found.answers[topic]
    return (topic[1],) if answer.found else tuple(stop.reason for stop in answer.stops)


def _check(found: Survey, topic: Topic, withheld: tuple[str, ...]) -> Check:
    answer, witness = found.answers[topic], found.witnesses.get(topic)
    reasons = () if witness else tuple(sorted({*withheld, *(stop.reason for stop in answer.stops)}))
    status: RuleStatus | GoalStatus
    if topic[0] == "rule":
        status = RuleStatus.COUNTEREXAMPLE if witness else RuleStatus.INCONCLUSIVE if reasons else RuleStatus.VERIFIED
    else:
        status = GoalStatus.REACHABLE if witness else GoalStatus.UNKNOWN if reasons else GoalStatus.UNREACHABLE
    return Check(topic[1], status, witness, reasons, Method(answer.explorations, bool(answer.stops)))


def _reasons(found: Survey, clock: Clock) -> Iterator[Reason]:
    if witness := found.witnesses.get(OUT_OF_RANGE):
        advice = "widen the type, or add a 'requires' that stops the call"
        yield Reason(witness.id, f"the model is incomplete: {witness.explanation}; {advice}", witness)
    if witness := found.witnesses.get(UNREVIEWED):
        guesses = sum(not action.reviewed for action in found.spec.model.actions.values())
        advice = f"check it, then set 'reviewed: true' ({guesses} unreviewed in all)"
        yield Reason(witness.id, f"{witness.explanation}; {advice}", witness)
    if found.answers[ANY_CALL].proven:
        yield Reason(ANY_CALL[1], "no call can ever happen, so nothing was put to the test; check the permissions")
    stopped: dict[GaveUp, list[str]] = {}
    for (kind, name), answer in found.answers.items():
        for stop in () if answer.found else answer.stops:
            stopped.setdefault(stop, []).append(_WHOLE_PROJECT[name] if kind == "project" else f"{kind} {name}")
    for stop, names in stopped.items():
        yield Reason(stop.reason, f"{_STOPS[stop.reason].format(limit=stop.limit)} (undecided: {join_words(names)})")
    # A stop during the caveats or coverage leaves the statuses whole, but the report is not.
    if clock.stopped and GaveUp(clock.stopped) not in stopped:
        yield Reason(clock.stopped, _STOPS[clock.stopped])


def _caveats(
    found: Survey, verified: list[str], settings: Settings, clock: Clock, memo: Memo
) -> dict[str, tuple[str, ...]]:
    spec = found.spec

    def holding(variant: Spec, rule_ids: list[str], enforced: bool, work: float) -> list[str]:
        if not rule_ids:
            return []
        try:
            compiled = Compiled(variant, Meter(clock, settings.effort * work / (RUN_WORK / 4)), enforced=enforced)
            questions = {key: compiled.rule(spec.rules[key]).by_any_path() for key in rule_ids}
        except StoppedError:
            return []
        answers = Solver(compiled, settings, clock, memo).answer(questions, Allowance(work * settings.effort))
        return [key for key, answer in answers.items() if answer.proven]

    unaided = verified
    if spec.attentive and any(entry.effect == "ask" for entry in spec.permissions or ()):
        unaided = holding(replace(spec, attentive=False), verified, True, 5 * _SIDE_WORK)
    by_model = unaided
    if not (found.solver and found.solver.compiled.allows_everything):
        by_model = holding(spec, unaided, False, _SIDE_WORK)
    caveats: dict[str, tuple[str, ...]] = dict.fromkeys(verified, ("RESTS_ON_APPROVER",))
    return caveats | dict.fromkeys(unaided, ()) | dict.fromkeys(by_model, ("HOLDS_BY_MODEL",))
