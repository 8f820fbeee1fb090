"""Check a project: from the engines' answers to statuses, caveats and a verdict.

`_check` is the whole of one check, a stage after another. Read it first.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from policyfuzz.base.codes import STOPPED, Code
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import count
from policyfuzz.checking.caveats.causes import Ground, causes
from policyfuzz.checking.caveats.enforcement import caveats
from policyfuzz.checking.caveats.vacuity import Vacuity
from policyfuzz.checking.coverage import action_coverage
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import (
    OUT_OF_RANGE,
    UNREVIEWED,
    GoalReached,
    Property,
    RuleBroken,
    properties_of,
)
from policyfuzz.checking.reasons import STOPS, from_warnings, reasons_of, why_unproven, withholding_codes
from policyfuzz.checking.result import Check, GoalStatus, Method, Reason, Result, RuleStatus
from policyfuzz.checking.routes.baseline import BaselineCheck, against_baseline
from policyfuzz.checking.routes.exposure import exposures
from policyfuzz.checking.routes.routes import FoundRoutes, Route, find_routes
from policyfuzz.checking.run import Clock, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Answer
from policyfuzz.checking.witnesses.plainest import plainest
from policyfuzz.checking.witnesses.preference import Preference
from policyfuzz.checking.witnesses.witness import without_idle_ids, without_needless_failures
from policyfuzz.engines.protocol import CUT_SHORT, gave_up
from policyfuzz.language.resolve.project import require_rules
from policyfuzz.language.spec import SensitiveDataFlow, Spec

_MEND_VACUOUS = "correct the rule or the model, or give the rule 'allow_vacuous: true' if it is only a precaution"


def check(spec: Spec, settings: Settings, clock: Clock | None = None) -> Result:
    """The whole result, with its routes and its exposure. Nothing is searched after this returns."""
    run = Run.start(spec, settings, clock)
    result = _check(spec, run, finds_routes=True)
    # This run began with an empty memo, so a replay passes the same checkpoints and can be stopped at the same one.
    return replace(result, _stopped=(run.clock.stopped, run.clock.ticks)) if run.clock.stopped else result


def check_verdict(spec: Spec, run: Run) -> Result:
    """A check without routes, for callers that check again after every edit. `with_routes` adds them later.

    Routes take longer than a verdict. They are still found at once if there is a baseline, since the verdict then needs
    them, or a timeout, since a later search would run past it.
    """
    return _check(spec, run, finds_routes=bool(spec.baseline) or run.settings.timeout is not None)


def _check(spec: Spec, run: Run, *, finds_routes: bool) -> Result:
    require_rules(spec)
    with run.clock.catching_interrupts():
        checker = ModelChecker.for_verdict(spec, run)
        answers = {each: _made_plain(answer, run) for each, answer in checker.decide(properties_of(spec)).items()}
        witnesses = [answer.witness for answer in answers.values() if answer.witness]
        # A call that overflows is left out of the search, and an unreviewed action is only a guess. If either can
        # happen, the model may lack paths that the real tools have, so no proof about it is passed on.
        withheld = withholding_codes(answers, OUT_OF_RANGE) + withholding_codes(answers, UNREVIEWED)
        rules = {key: _status(answers, RuleBroken(key), withheld) for key in spec.rules}
        vacuity = Vacuity(spec.model, run)
        about_rules = _withhold_vacuous(rules, spec, vacuity)

        verified = [key for key, each in rules.items() if each.status == RuleStatus.VERIFIED]
        for key, caveat in caveats(checker, verified, run).items():
            rules[key] = replace(rules[key], caveats=(caveat,))
        coverage = action_coverage(checker, witnesses, run)
        unaided = [key for key in verified if Code.HOLDS_BY_MODEL in rules[key].caveats]
        enabled = {action for action, usage in coverage.items() if usage.enabled}
        for key, cause in causes(spec, unaided, enabled, vacuity, run).items():
            rules[key] = replace(rules[key], holds_because=cause)

        routes: FoundRoutes | tuple[Route, ...] | None = None
        exposure = baseline = None
        if finds_routes or run.clock.stopped:  # A run that was stopped must not go on searching later.
            routes = find_routes(spec, rules, run, checker)
            exposure = exposures(witnesses, routes, run)
            if spec.baseline:
                routes, baseline = against_baseline(spec, routes.confirmed, run.clock)
    explorations = {id(each): each for answer in answers.values() for each in answer.explorations}
    result = Result(
        rules=FrozenMap(rules),
        goals=FrozenMap({key: _status(answers, GoalReached(key), withheld) for key in spec.goals}),
        details=(
            *from_warnings(spec),
            *about_rules,
            *reasons_of(spec, answers, run, baseline.undecided if baseline is not None else ()),
            *_outdated(baseline),
        ),
        baseline=baseline,
        coverage=FrozenMap(coverage),
        settings=run.settings,
        spec=spec,
        _stopped=None,
        _exposure=exposure,
        _routes=routes,
        _explorations=tuple(explorations.values()),
    )
    return result if baseline is None else replace(result, baseline=replace(baseline, _is_a_pass=bool(result)))


def with_routes(result: Result, run: Run | None = None) -> Result:
    """A result of `check_verdict`, made whole."""
    if result._routes is not None:
        return result
    run = run or Run.start(result.spec, result.settings)
    routes = find_routes(result.spec, result.rules, run)
    return replace(result, _routes=routes, _exposure=exposures(result.witnesses, routes, run))


def _made_plain(answer: Answer, run: Run) -> Answer:
    """The answer with a witness that is easier to read. One that a `seed` or a `priority` chose keeps its calls."""
    if not (witness := answer.witness):
        return answer
    witness = without_needless_failures(witness)
    return replace(answer, witness=without_idle_ids(witness if Preference(run.settings) else plainest(witness)))


def _withhold_vacuous(rules: dict[str, Check], spec: Spec, vacuity: Vacuity) -> list[Reason]:
    """Take VERIFIED from each rule that can never apply, or of which there was no time to tell, and say why."""
    reasons = []
    for key, rule in spec.rules.items():
        has_no_sink = isinstance(rule, SensitiveDataFlow) and not rule.to
        if rules[key].status != RuleStatus.VERIFIED or (rule.allow_vacuous and not has_no_sink):
            continue
        try:
            found = vacuity.of(rule)
        except CUT_SHORT as error:
            code = gave_up(error).reason
            rules[key] = replace(rules[key], status=RuleStatus.INCONCLUSIVE, reasons=(code,))
            if code not in STOPPED:  # those are reported once for the whole run
                reasons.append(Reason(code, f"{STOPS[code]} (undecided: whether rule {key} can ever apply)"))
            continue
        if found:
            ground, code = Ground(*found), Code.VACUOUS_RULE
            rules[key] = replace(rules[key], status=RuleStatus.INCONCLUSIVE, reasons=(code,), holds_because=ground)
            advice = "mark a store 'external: true', or name the stores in 'to'" if has_no_sink else _MEND_VACUOUS
            reasons.append(Reason(code, f"rule {key} can never apply: {ground.message}; {advice}"))
    return reasons


def _outdated(baseline: BaselineCheck | None) -> Iterator[Reason]:
    if baseline is not None and baseline._unrecorded:
        routes = count(len(baseline._unrecorded), "accepted route")
        yield Reason(
            Code.BASELINE_OUTDATED,
            f"the baseline does not say what stood behind {routes}, so it cannot tell what has widened; "
            "review them, then renew it, keeping its reasons: policyfuzz accept PATH --output FILE",
        )


def _status(answers: Mapping[Property, Answer], asked: Property, withheld: tuple[Code, ...]) -> Check:
    answer, witness = answers[asked], answers[asked].witness
    reasons = () if witness else tuple(sorted({*withheld, *why_unproven(asked, answer)}))
    status: RuleStatus | GoalStatus
    if isinstance(asked, RuleBroken):
        status = RuleStatus.COUNTEREXAMPLE if witness else RuleStatus.INCONCLUSIVE if reasons else RuleStatus.VERIFIED
    else:
        status = GoalStatus.REACHABLE if witness else GoalStatus.UNKNOWN if reasons else GoalStatus.UNREACHABLE
    return Check(asked.name, status, witness, reasons, Method(answer.explorations, bool(answer.stops)))
