"""Check a project: from the engines' answers to statuses, caveats and a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from policyfuzz.base.codes import STOPPED, Code
from policyfuzz.base.errors import InternalError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import count, join_words, with_file_names_decoded
from policyfuzz.checking.caveats.causes import Ground, grounds
from policyfuzz.checking.caveats.enforcement import caveats
from policyfuzz.checking.caveats.vacuity import Vacuity
from policyfuzz.checking.coverage import action_coverage, scaled_coverage
from policyfuzz.checking.parametric import pools_to_use
from policyfuzz.checking.queries import ANY_CALL, OUT_OF_RANGE, UNREVIEWED, Survey, Topic, survey
from policyfuzz.checking.result import Check, GoalStatus, Method, Reason, Result, RuleStatus, Usage
from policyfuzz.checking.routes.baseline import BaselineCheck, against_baseline
from policyfuzz.checking.routes.exposure import exposures
from policyfuzz.checking.routes.routes import Route, find_routes, stops_of
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import SIDE_WORK, Allowance, Memo
from policyfuzz.checking.witnesses.plainest import most_telling
from policyfuzz.checking.witnesses.preference import Preference
from policyfuzz.checking.witnesses.witness import without_idle_ids
from policyfuzz.engines.protocol import CUT_SHORT, GaveUp, gave_up
from policyfuzz.language.spec import SensitiveDataFlow, Spec
from policyfuzz.system.parametric.scenario import Scenario

_STOPS = {
    Code.MAX_DEPTH: "the search reached the limit of {limit:,} calls in a row; raise --max-depth, or leave it unset",
    Code.MAX_STATES: "the search reached the limit of {limit:,} states; raise --max-states",
    Code.MAX_TRANSITIONS: "the search reached the limit of {limit:,} calls examined; raise --max-transitions",
    Code.MAX_WORK: "the search reached the limit on work; raise --effort (1 is about a minute)",
    Code.MAX_NODES: "the sets of states grew too large; raise --effort, or let --engine auto try the other engines",
    Code.FUZZ_ONLY: "random walks found nothing, which proves nothing; use --engine auto for a proof",
    Code.TIMEOUT: "the time ran out; raise --timeout",
    Code.INTERRUPTED: "the run was interrupted",
    Code.TOO_DEEP: "a condition or an effect is nested too deeply to follow; keep part of it in a state variable",
    Code.OUT_OF_MEMORY: "the memory ran out; give the process more, or narrow the types",
    Code.OPEN_TYPE: "{held}, but there is no proof for any number; {remedy}",
    Code.WIDE_APPROVAL: "the approver must mind a rule with too many key values to follow at once; narrow their types",
}
_WARNED = {
    Code.NOT_READ: "part of the project was not read, so it was not checked",
    Code.LIKELY_MISTAKE: "the project probably does not say what was meant",
}
_MEND_VACUOUS = "correct the rule or the model, or give the rule 'allow_vacuous: true' if it is only a precaution"
_WHOLE_PROJECT = {
    OUT_OF_RANGE[1]: "whether values stay in range",
    UNREVIEWED[1]: "whether an unreviewed action is permitted",
    ANY_CALL[1]: "whether any call can happen",
}


def check(spec: Spec, settings: Settings, clock: Clock | None = None, memo: Memo | None = None) -> Result:
    settings = settings.over(spec.limits)
    is_fresh = memo is None
    clock, memo = clock or Clock(settings.timeout), memo or Memo()
    with clock.catching_interrupts():
        found = survey(spec, settings, clock, memo)
        if not Preference(settings):
            found = replace(found, witnesses=most_telling(found.witnesses))
        found = replace(found, witnesses={topic: without_idle_ids(each) for topic, each in found.witnesses.items()})
        withheld = _codes(found, OUT_OF_RANGE) + _codes(found, UNREVIEWED)
        rules = {key: _check(found, ("rule", key), withheld) for key in spec.rules}
        vacuity = Vacuity(spec.model, clock, settings.effort)
        about_rules = _withhold_vacuous(rules, spec, vacuity)
        verified = [key for key, each in rules.items() if each.status == RuleStatus.VERIFIED]
        for key, caveat in caveats(found, verified, settings, clock, memo).items():
            rules[key] = replace(rules[key], caveats=(caveat,))
        coverage = dict.fromkeys(spec.model.actions, Usage(None))
        if found.solver:
            coverage = action_coverage(found.solver, found.witnesses.values(), Allowance(SIDE_WORK * settings.effort))
        elif pools_to_use(Scenario(spec), settings):
            coverage = scaled_coverage(spec, found.witnesses.values(), settings, clock, memo)
        unaided = [key for key in verified if Code.HOLDS_BY_MODEL in rules[key].caveats]
        enabled = {action for action, usage in coverage.items() if usage.enabled}
        for key, ground in grounds(spec, unaided, enabled, vacuity, settings, clock, memo).items():
            rules[key] = replace(rules[key], holds_because=ground)
        # Otherwise left until it is asked for, which would be after the time limit or the interrupt.
        is_timed = settings.timeout is not None or clock.stopped
        exposure = exposures(found.witnesses.values(), settings, clock) if is_timed else None
        routes = find_routes(spec, rules, settings, clock) if is_timed or spec.baseline else None
        routes, baseline = against_baseline(spec, routes or (), clock) if spec.baseline else (routes, None)
    explorations = {id(each): each for answer in found.answers.values() for each in answer.explorations}
    return Result(
        rules=FrozenMap(rules),
        goals=FrozenMap({key: _check(found, ("goal", key), withheld) for key in spec.goals}),
        details=(
            *_from_warnings(spec),
            *about_rules,
            *_reasons(found, settings, clock, baseline.undecided if baseline is not None else ()),
            *_outdated(baseline),
        ),
        baseline=baseline,
        coverage=FrozenMap(coverage),
        settings=settings,
        spec=spec,
        _stopped=(clock.stopped, clock.ticks) if clock.stopped and is_fresh else None,
        _exposure=exposure,
        _routes=routes,
        _explorations=tuple(explorations.values()),
    )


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
                reasons.append(Reason(code, f"{_STOPS[code]} (undecided: whether rule {key} can ever apply)"))
            continue
        if found:
            ground, code = Ground(*found), Code.VACUOUS_RULE
            rules[key] = replace(rules[key], status=RuleStatus.INCONCLUSIVE, reasons=(code,), holds_because=ground)
            advice = "mark a store 'external: true', or name the stores in 'to'" if has_no_sink else _MEND_VACUOUS
            reasons.append(Reason(code, f"rule {key} can never apply: {ground.message}; {advice}"))
    return reasons


def _from_warnings(spec: Spec) -> Iterator[Reason]:
    """One reason for each code, which names the places. The warnings themselves say the rest."""
    places: dict[Code, dict[str, None]] = {}
    for warning in spec.warnings:
        if warning.reason and (where := warning.where):
            name = with_file_names_decoded(PurePath(where.file).name)
            places.setdefault(warning.reason, {})[f"{name}:{where.line}" if where.line else name] = None
    for code, names in places.items():
        yield Reason(code, f"{_WARNED[code]}; settle the warning about {join_words(names)}")


def _outdated(baseline: BaselineCheck | None) -> Iterator[Reason]:
    if baseline is not None and baseline._unrecorded:
        routes = count(len(baseline._unrecorded), "accepted route")
        yield Reason(
            Code.BASELINE_OUTDATED,
            f"the baseline does not say what stood behind {routes}, so it cannot tell what has widened; "
            "review them, then renew it, keeping its reasons: policyfuzz accept PATH --output FILE",
        )


def _codes(found: Survey, topic: Topic) -> tuple[Code, ...]:
    """What stands in the way of VERIFIED in a question about the whole project."""
    return (Code(topic[1]),) if found.answers[topic].found else _why_unproven(found, topic)


def _why_unproven(found: Survey, topic: Topic) -> tuple[Code, ...]:
    """For a question with no witness. Empty only if it was proven to have none."""
    answer = found.answers[topic]
    if not answer.proven and not answer.stops:
        raise InternalError(f"the search for {topic[0]} {topic[1]!r} ended with neither an answer nor a reason")
    return tuple(stop.reason for stop in answer.stops)


def _check(found: Survey, topic: Topic, withheld: tuple[Code, ...]) -> Check:
    answer, witness = found.answers[topic], found.witnesses.get(topic)
    reasons = () if witness else tuple(sorted({*withheld, *_why_unproven(found, topic)}))
    status: RuleStatus | GoalStatus
    if topic[0] == "rule":
        status = RuleStatus.COUNTEREXAMPLE if witness else RuleStatus.INCONCLUSIVE if reasons else RuleStatus.VERIFIED
    else:
        status = GoalStatus.REACHABLE if witness else GoalStatus.UNKNOWN if reasons else GoalStatus.UNREACHABLE
    return Check(topic[1], status, witness, reasons, Method(answer.explorations, bool(answer.stops)))


def _about_open_types(spec: Spec, settings: Settings, held: int | None) -> dict[str, str]:
    types = spec.model.open_types
    sizes = f"{count(held or 0, 'id')} {'of' if len(types) == 1 else 'each of'} {join_words(types)}"
    remedy = "raise --effort, or list the values to prove it for those"
    return {
        "held": f"no witness exists with up to {sizes}" if held else "no witness was found",
        "remedy": remedy if settings.engine == "auto" else "only --engine auto can give one",
    }


def _reasons(found: Survey, settings: Settings, clock: Clock, undecided: Sequence[Route]) -> Iterator[Reason]:
    if witness := found.witnesses.get(OUT_OF_RANGE):
        advice = "widen the type, or add a 'requires' that stops the call"
        yield Reason(Code.OUT_OF_RANGE, f"the model is incomplete: {witness.explanation}; {advice}", witness)
    if witness := found.witnesses.get(UNREVIEWED):
        guesses = sum(not action.reviewed for action in found.spec.model.actions.values())
        advice = f"check it, then set 'reviewed: true' ({guesses} unreviewed in all)"
        yield Reason(Code.UNREVIEWED_ACTIONS, f"{witness.explanation}; {advice}", witness)
    if found.answers[ANY_CALL].proven:
        yield Reason(
            Code.NO_ENABLED_TRANSITIONS,
            "no call can ever happen, so nothing was put to the test; check the permissions",
        )
    stopped: dict[GaveUp, list[str]] = {}
    for (kind, name), answer in found.answers.items():
        for stop in () if answer.found else answer.stops:
            stopped.setdefault(stop, []).append(_WHOLE_PROJECT[name] if kind == "project" else f"{kind} {name}")
    for route in undecided:
        for stop in stops_of(route):
            stopped.setdefault(stop, []).append(f"routes of rule {route.rule}")
    for stop, names in stopped.items():
        message = _STOPS[stop.reason].format(limit=stop.limit, **_about_open_types(found.spec, settings, stop.limit))
        yield Reason(stop.reason, f"{message} (undecided: {join_words(names)})")
    # A stop during the caveats or coverage leaves the statuses whole, but the report is not.
    if clock.stopped and GaveUp(clock.stopped) not in stopped:
        yield Reason(clock.stopped, _STOPS[clock.stopped])
