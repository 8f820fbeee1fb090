"""Why a search leaves something undecided: the codes, and the words that say what to do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError
from policyfuzz.base.text import count, join_words, with_file_names_decoded
from policyfuzz.checking.queries import (
    ANY_CALL,
    OUT_OF_RANGE,
    UNREVIEWED,
    Property,
    Query,
)
from policyfuzz.checking.result import Reason
from policyfuzz.checking.routes.routes import Route, stops_of
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Answer
from policyfuzz.engines.protocol import GaveUp
from policyfuzz.language.spec import Spec

STOPS = {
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
    Code.MANY_CONVERSATIONS: "{held}, but there is no proof for any number of conversations; {remedy}",
    Code.WIDE_APPROVAL: "the approver must mind a rule with too many key values to follow at once; narrow their types",
}
_LATECOMERS = (
    "Or the rule reads an unknown cell of a conversation that may begin after they have approved; "
    "enforce that one with a condition"
)
_WARNED = {
    Code.NOT_TRANSLATED: "the permissions only approximate the policy that they were read from",
    Code.NOT_READ: "part of the project was not read, so it was not checked",
    Code.LIKELY_MISTAKE: "the project probably does not say what was meant",
}


def from_warnings(spec: Spec) -> Iterator[Reason]:
    """One reason for each code, which names the places. The warnings themselves say the rest."""
    places: dict[Code, dict[str, None]] = {}
    for warning in spec.warnings:
        if warning.reason and (where := warning.where):
            name = with_file_names_decoded(PurePath(where.file).name)
            places.setdefault(warning.reason, {})[f"{name}:{where.line}" if where.line else name] = None
    for code, names in places.items():
        yield Reason(code, f"{_WARNED[code]}; settle the warning about {join_words(names)}")


def withholding_codes(answers: Mapping[Any, Answer], asked: Property) -> tuple[Code, ...]:
    """The reasons for which this question about the whole project withholds VERIFIED. Empty if it is proven."""
    return (Code(asked.name),) if answers[asked].found else why_unproven(asked, answers[asked])


def why_unproven(asked: Query, answer: Answer) -> tuple[Code, ...]:
    """For a query with no witness. Empty only if it was proven to have none."""
    if not answer.proven and not answer.stops:
        raise InternalError(f"the search for {asked} ended with neither an answer nor a reason")
    return tuple(stop.reason for stop in answer.stops)


def _about_open_types(spec: Spec, settings: Settings, held: int | None) -> dict[str, str]:
    types = spec.model.open_types
    sizes = f"{count(held or 0, 'id')} {'of' if len(types) == 1 else 'each of'} {join_words(types)}"
    remedy = "raise --effort, or list the values to prove it for those"
    return {
        "held": f"no witness exists with up to {sizes}" if held else "no witness was found",
        "remedy": remedy if settings.engine == "auto" else "only --engine auto can give one",
    }


def _about_conversations(settings: Settings, held: int | None) -> dict[str, str]:
    remedy = "raise --effort, or enforce the rule with a condition or a budget of the same scope"
    return {
        "held": f"no witness exists with up to {count(held, 'conversation')}" if held else "no witness was found",
        "remedy": remedy if settings.engine == "auto" else "only --engine auto can give one",
    }


def _in_words(stop: GaveUp, spec: Spec, settings: Settings) -> str:
    if stop.reason == Code.MANY_CONVERSATIONS:
        return STOPS[stop.reason].format(**_about_conversations(settings, stop.limit))
    model = spec.model
    if stop.reason == Code.WIDE_APPROVAL and any(model.is_per_conversation(model.state[n]) for n in model.unknowns):
        return f"{STOPS[stop.reason]}. {_LATECOMERS}"
    return STOPS[stop.reason].format(limit=stop.limit, **_about_open_types(spec, settings, stop.limit))


def reasons_of(
    spec: Spec, answers: Mapping[Any, Answer], run: Run, undecided: Sequence[Route] = ()
) -> Iterator[Reason]:
    settings, clock = run.settings, run.clock
    if witness := answers[OUT_OF_RANGE].witness:
        advice = "widen the type, or add a 'requires' that stops the call"
        yield Reason(Code.OUT_OF_RANGE, f"the model is incomplete: {witness.explanation}; {advice}", witness)
    if witness := answers[UNREVIEWED].witness:
        guesses = sum(not action.reviewed for action in spec.model.actions.values())
        advice = f"check it, then set 'reviewed: true' ({guesses} unreviewed in all)"
        yield Reason(Code.UNREVIEWED_ACTIONS, f"{witness.explanation}; {advice}", witness)
    if answers[ANY_CALL].proven:
        yield Reason(
            Code.NO_ENABLED_TRANSITIONS,
            "no call can ever happen, so nothing was put to the test; check the permissions",
        )
    stopped: dict[GaveUp, list[str]] = {}
    for asked, answer in answers.items():
        for stop in () if answer.found else answer.stops:
            stopped.setdefault(stop, []).append(str(asked))
    for route in undecided:
        for stop in stops_of(route):
            stopped.setdefault(stop, []).append(f"routes of rule {route.rule}")
    for stop, names in stopped.items():
        yield Reason(stop.reason, f"{_in_words(stop, spec, settings)} (undecided: {join_words(names)})")
    # A stop during the caveats or coverage leaves the statuses whole, but the report is not.
    if clock.stopped and GaveUp(clock.stopped) not in stopped:
        yield Reason(clock.stopped, STOPS[clock.stopped])
