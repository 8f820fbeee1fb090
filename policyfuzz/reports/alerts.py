"""Everything in a result that is not a plain pass, for the formats that CI systems read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from policyfuzz.base.codes import DOUBTS, Code
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.routes.routes import Route
from policyfuzz.checking.routes.search import has_one_route_at_most
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.language.spec import Entry, Rule, Spec
from policyfuzz.reports import positions, starts, wording
from policyfuzz.reports.routes import widenings
from policyfuzz.simulator.steps import Step

_ROUTE_ALERTS = 4000  # GitHub shows 5,000 results of a run, and refuses a file of more than 10 MB
_ROUTE_WITNESSES = 200


@dataclass(frozen=True)
class Alert:
    """`subject` is the id of the rule or goal, or for the run a code. Only a remark goes with exit code 0.

    An alert about some `routes` of a rule is another alert as soon as they are others, so dismissing it hides no more.
    `accepted` is the baseline's reason for a breach that does not fail the run.
    """

    about: Literal["rule", "goal", "run"]
    subject: str
    code: str
    outcome: Literal["failed", "undecided", "remark"]
    message: str
    position: positions.Position
    witness: Witness | None = None
    routes: tuple[Route, ...] = ()
    accepted: str = ""


def alerts(result: Result) -> list[Alert]:
    return [*_of_rules(result), *_of_goals(result), *_of_run(result), *_of_routes(result)]


def _doubt(result: Result) -> Literal["undecided", "remark"]:
    return "undecided" if result.settings.fail_on_inconclusive else "remark"


def _undecided(about: Literal["rule", "goal"], check: Check, entry: Entry) -> Alert:
    why = f" ({', '.join(check.reasons)})" if check.reasons else ""
    message = f"The {about} {check.id} is undecided{why}. This is not a pass."
    return Alert(about, check.id, str(check.status), "undecided", message, positions.of_place(entry.place))


def _of_rules(result: Result) -> Iterator[Alert]:
    for key, check in result.rules.items():
        rule = result.spec.rules[key]
        if check.witness:
            yield _broken(result, rule, check.witness)
        elif check.status != "VERIFIED":
            yield _undecided("rule", check, rule)
        for caveat in check.caveats:
            outcome = _doubt(result) if caveat in DOUBTS else "remark"
            message = f"{key}: {wording.CAVEATS[caveat]}."
            if ground := check.holds_because:
                message += f" {wording.ground_label(ground).capitalize()}: {ground.message}."
            yield Alert("rule", key, caveat, outcome, message, positions.of_place(rule.place))


def _broken(result: Result, rule: Rule, witness: Witness) -> Alert:
    baseline, reasons = result.baseline, ""
    new = [route for route in baseline.new if route.rule == rule.id] if baseline is not None else []
    accepted = (
        [each for each in baseline.accepted if each.rule == rule.id and each.status == "OPEN"]
        if baseline is not None
        else []
    )
    witness = result.route(new[0]) if new else witness
    message = f"Permitted calls break the rule {rule.id} ({wording.length(witness)}). "
    message += wording.sentence(witness.explanation)
    if start := starts.of(witness):
        message += f" Start: {start}."
    if new:
        message += f" The baseline does not accept {count(len(new), 'route')}."
        message += "".join(f" Wider than accepted: {each}." for each in widenings(new))
    elif accepted:
        reasons = "; ".join(dict.fromkeys(route.accepted or "" for route in accepted))
        message += f" The baseline accepts {count(len(accepted), 'route')} as a known risk: {reasons}"
    outcome: Literal["remark", "failed"] = "remark" if reasons else "failed"
    position = positions.of_place(rule.place)
    return Alert("rule", rule.id, "COUNTEREXAMPLE", outcome, message, position, witness, accepted=reasons)


def _of_routes(result: Result) -> Iterator[Alert]:
    """Those that no baseline accepts and no prompt guards. A rule that can only ever have one is its own alert."""
    spec = result.spec
    live = (route for route in result.routes if not route.prompt and route.accepted is None)
    routes = [route for route in live if not has_one_route_at_most(spec.rules[route.rule])]
    opened = sorted((route for route in routes if route.status == "OPEN"), key=lambda route: route.steps or 0)
    for number, route in enumerate(opened[:_ROUTE_ALERTS]):
        place = spec.model.actions[route.action].place if route.action else spec.rules[route.rule].place
        message = f"{'A new' if result.baseline is not None else 'A'} route breaks the rule {route}."
        message += f" Wider than accepted: {join_words(route.widened, 3)}." if route.widened else ""
        witness = result.route(route) if number < _ROUTE_WITNESSES else None
        yield Alert("rule", route.rule, "ROUTE", "failed", message, positions.of_place(place), witness, (route,))
    yield from _grouped(spec, opened[_ROUTE_ALERTS:], "ROUTE", "failed", "more open")
    undecided = [route for route in routes if route.status == "UNDECIDED"]
    yield from _grouped(spec, undecided, "ROUTE_UNDECIDED", "undecided", "undecided")


def _grouped(
    spec: Spec, routes: list[Route], code: str, outcome: Literal["failed", "undecided"], adjective: str
) -> Iterator[Alert]:
    for key in dict.fromkeys(route.rule for route in routes):
        own = tuple(route for route in routes if route.rule == key)
        message = f"The rule {key} has {count(len(own), f'{adjective} route')}: {join_words(map(str, own), 3)}."
        yield Alert("rule", key, code, outcome, message, positions.of_place(spec.rules[key].place), routes=own)


def _of_goals(result: Result) -> Iterator[Alert]:
    for key, check in result.goals.items():
        goal = result.spec.goals[key]
        if check.status == "UNREACHABLE":
            message = f"The goal {key} is blocked. No sequence of permitted calls reaches it."
            yield Alert("goal", key, str(check.status), "failed", message, positions.of_place(goal.place))
        elif check.status != "REACHABLE":
            yield _undecided("goal", check, goal)


def _section(spec: Spec, *names: str) -> positions.Position:
    place = next(spec.sections[name].place for name in (*names, "rules") if name in spec.sections)
    where = place.location(key=True)
    return positions.of_location(where) if where.line else positions.of_place(place)


def _of_run(result: Result) -> Iterator[Alert]:
    spec = result.spec
    for reason in result.details:
        if reason.witness and reason.witness.steps:
            position = positions.of_place(spec.model.actions[reason.witness.steps[-1].action].place)
        else:
            position = _section(spec, "permissions" if reason.code == Code.NO_ENABLED_TRANSITIONS else "limits")
        message = f"{reason.code}: {reason.message}."
        yield Alert("run", reason.code, reason.code, "undecided", message, position, reason.witness)
    for warning in result.warnings:
        message = warning.message + (f" ({warning.hint})" if warning.hint else "")
        position = positions.of_location(warning.where) if warning.where else _section(spec)
        yield Alert("run", "WARNING", "WARNING", _doubt(result), message, position)


def notes(result: Result) -> list[str]:
    """The notices that no alert carries."""
    found = [
        f"{label}: {text}" for label, text in wording.notices(result) if label in ("note", "never enabled", "proven")
    ]
    return found + [f"baseline: {each}" for each in (result.baseline.stale if result.baseline is not None else ())]


def step_line(number: int, step: Step) -> str:
    parts = [f"{number}. {step.actor} calls {step.call}"]
    parts.append(f"permitted by {wording.permitted_by(step)}" if step.happened else f"{step.refusal}: {step.reason}")
    parts += wording.arrows(step.changes) + wording.arrows(step.budgets, "budget ")
    parts += wording.arrows(step.totals, "total ") + [f"breaks {rule}" for rule in step.breaks]
    return "; ".join(parts)
