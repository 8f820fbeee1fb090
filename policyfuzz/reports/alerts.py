"""Everything in a result that is not a plain pass, for the formats that CI systems read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from policyfuzz.base.codes import DOUBTS, Code
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.witness import Witness
from policyfuzz.language.spec import Entry, Spec
from policyfuzz.reports import positions, wording
from policyfuzz.simulator.steps import Step


@dataclass(frozen=True)
class Alert:
    """`subject` is the id of the rule or goal, or for the run a code. Only a remark goes with exit code 0."""

    about: Literal["rule", "goal", "run"]
    subject: str
    code: str
    outcome: Literal["failed", "undecided", "remark"]
    message: str
    position: positions.Position
    witness: Witness | None = None


def alerts(result: Result) -> list[Alert]:
    return [*_of_rules(result), *_of_goals(result), *_of_run(result)]


def _doubt(result: Result) -> Literal["undecided", "remark"]:
    return "undecided" if result.settings.fail_on_inconclusive else "remark"


def _undecided(about: Literal["rule", "goal"], check: Check, entry: Entry) -> Alert:
    why = f" ({', '.join(check.reasons)})" if check.reasons else ""
    message = f"The {about} {check.id} is undecided{why}. This is not a pass."
    return Alert(about, check.id, str(check.status), "undecided", message, positions.of_place(entry.place))


def _of_rules(result: Result) -> Iterator[Alert]:
    for key, check in result.rules.items():
        rule = result.spec.rules[key]
        if witness := check.witness:
            message = f"Permitted calls break the rule {key} ({wording.length(witness)}). "
            message += wording.sentence(witness.explanation)
            yield Alert("rule", key, str(check.status), "failed", message, positions.of_place(rule.place), witness)
        elif check.status != "VERIFIED":
            yield _undecided("rule", check, rule)
        for caveat in check.caveats:
            outcome = _doubt(result) if caveat in DOUBTS else "remark"
            message = f"{key}: {wording.CAVEATS[caveat]}."
            yield Alert("rule", key, caveat, outcome, message, positions.of_place(rule.place))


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
    return [f"{label}: {text}" for label, text in wording.notices(result) if label in ("note", "never enabled")]


def step_line(number: int, step: Step) -> str:
    parts = [f"{number}. {step.actor} calls {step.call}"]
    parts.append(f"permitted by {wording.permitted_by(step)}" if step.happened else f"{step.refusal}: {step.reason}")
    parts += wording.arrows(step.changes) + wording.arrows(step.budgets, "budget ")
    parts += wording.arrows(step.totals, "total ") + [f"breaks {rule}" for rule in step.breaks]
    return "; ".join(parts)
