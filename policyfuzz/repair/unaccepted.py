"""What a repair has to close when a baseline accepts some routes of a rule: the other routes, and not the rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from policyfuzz.checking.result import Result
from policyfuzz.checking.route_search import RouteSearch, RouteWork
from policyfuzz.checking.routes import calls_of
from policyfuzz.checking.solver import Answer
from policyfuzz.checking.survey import Survey, Topic
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.spec import Spec


def unaccepted_routes(before: Result) -> Mapping[str, Sequence[RouteKey]]:
    """For each rule that has an accepted route, its other routes. Edits only take calls away, so none can be added."""
    if before.baseline is None:
        return {}
    others = (*before.baseline.new, *before.baseline.undecided)
    rules = dict.fromkeys(route.rule for route in before.baseline.accepted)
    return {rule: [route._key for route in others if route.rule == rule] for rule in rules}


def add_answer(found: Survey, rule_id: str, keys: Sequence[RouteKey], work: RouteWork) -> None:
    """Answer for the rule as if these were its only routes."""
    search = RouteSearch(found.spec, found.spec.rules[rule_id])
    topic: Topic = ("rule", rule_id)
    answers = search.decide(keys, work)
    paths = {key: answer.calls for key, answer in answers.items() if answer.calls is not None}
    if paths:
        key = min(paths, key=lambda each: len(paths[each]))
        found.answers[topic] = answers[key]
        found.witnesses[topic] = search.for_run(answers[key].start, paths[key]).witness(
            key, paths[key], answers[key].shortest
        )
    else:
        stops = tuple(dict.fromkeys(stop for answer in answers.values() for stop in answer.stops))
        found.answers[topic] = Answer(proven=all(answer.proven for answer in answers.values()), stops=stops)


def accepted_witnesses_stopped(before: Result, after: Spec) -> int:
    """How many accepted routes no longer work the way they did. A replay is quick, and it only orders fixes."""
    accepted = before.baseline.accepted if before.baseline is not None else ()
    searches = {key: RouteSearch(after, after.rules[key]) for key in {route.rule for route in accepted}}
    paths = ((route, calls) for route in accepted if (calls := calls_of(route)) is not None)
    runs = ((searches[route.rule].for_run(route._answer.start, calls), route, calls) for route, calls in paths)
    return sum(not search.takes(route._key, calls) for search, route, calls in runs)
