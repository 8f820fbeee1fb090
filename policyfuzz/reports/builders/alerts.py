"""A check for CI systems: an alert for everything that is not a plain pass, and a test for each rule and goal."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from policyfuzz.base import canonical
from policyfuzz.base.codes import DOUBTS, Code
from policyfuzz.base.text import count, join_words, percent_encoded, printable
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.routes.routes import Route
from policyfuzz.checking.routes.search import has_one_route_at_most
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.documents.source import Place
from policyfuzz.language.spec import Entry, Rule, Spec
from policyfuzz.reports import meanings, positions, starts, wording
from policyfuzz.reports.model import Alert, AlertKind, AlertLog, Pointer, Setback, Suite, SuiteCase
from policyfuzz.reports.routes import widenings
from policyfuzz.simulator.steps import Step

_ROUTE_ALERTS = 4000  # GitHub shows 5,000 results of a run, and refuses a file of more than 10 MB
_ROUTE_WITNESSES = 200
_PATH_LENGTH = 1000  # GitHub drops the rest, and the last step is the one that matters
_ADVICE = {
    "COUNTEREXAMPLE": "Narrow the permissions in the code flow, or add a budget. 'policyfuzz repair' proposes edits.",
    "ROUTE": "Close it with 'policyfuzz repair', or record why it is acceptable with 'policyfuzz accept'.",
    "UNREACHABLE": "The permissions, the budgets or the model make this work impossible. Allow the calls it needs.",
    Code.APPROVER_UNDECIDED: "Raise --effort, to learn whether the rule needs an attentive approver.",
    Code.RESTS_ON_APPROVER: "Deny the harmful call, or cap it with a budget, so that nobody has to notice it.",
    Code.HOLDS_BY_MODEL: "Check that the model can express the harm that this rule is about.",
    "WARNING": "The project loads, but may not say what was meant.",
}
_SETTLE = "Nothing that is undecided is proven safe. Settle the reason that the run gives, then check again."


@dataclass(frozen=True)
class _Concern:
    """One thing that is not a plain pass. It becomes an alert, and a part of a test.

    Attributes:
        subject: The id of the rule or goal. For the run as a whole, it is a code.
        outcome: Only a remark goes with exit code 0.
        routes: The routes of the rule that it is about, if it is about some and not about the rule.
        accepted: The baseline's reason, for a breach that does not fail the run.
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


def _concerns(result: Result) -> list[_Concern]:
    return [*_of_rules(result), *_of_goals(result), *_of_run(result), *_of_routes(result)]


def _doubt(result: Result) -> Literal["undecided", "remark"]:
    return "undecided" if result.settings.fail_on_inconclusive else "remark"


def _undecided(about: Literal["rule", "goal"], check: Check, entry: Entry) -> _Concern:
    why = f" ({', '.join(check.reasons)})" if check.reasons else ""
    message = f"The {about} {check.id} is undecided{why}. This is not a pass."
    return _Concern(about, check.id, str(check.status), "undecided", message, positions.of_place(entry.place))


def _of_rules(result: Result) -> Iterator[_Concern]:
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
            yield _Concern("rule", key, caveat, outcome, message, positions.of_place(rule.place))


def _broken(result: Result, rule: Rule, witness: Witness) -> _Concern:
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
    return _Concern("rule", rule.id, "COUNTEREXAMPLE", outcome, message, position, witness, accepted=reasons)


def _of_routes(result: Result) -> Iterator[_Concern]:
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
        yield _Concern("rule", route.rule, "ROUTE", "failed", message, positions.of_place(place), witness, (route,))
    yield from _grouped(spec, opened[_ROUTE_ALERTS:], "ROUTE", "failed", "more open")
    undecided = [route for route in routes if route.status == "UNDECIDED"]
    yield from _grouped(spec, undecided, "ROUTE_UNDECIDED", "undecided", "undecided")


def _grouped(
    spec: Spec, routes: list[Route], code: str, outcome: Literal["failed", "undecided"], adjective: str
) -> Iterator[_Concern]:
    for key in dict.fromkeys(route.rule for route in routes):
        own = tuple(route for route in routes if route.rule == key)
        message = f"The rule {key} has {count(len(own), f'{adjective} route')}: {join_words(map(str, own), 3)}."
        yield _Concern("rule", key, code, outcome, message, positions.of_place(spec.rules[key].place), routes=own)


def _of_goals(result: Result) -> Iterator[_Concern]:
    for key, check in result.goals.items():
        goal = result.spec.goals[key]
        if check.status == "UNREACHABLE":
            message = f"The goal {key} is blocked. No sequence of permitted calls reaches it."
            yield _Concern("goal", key, str(check.status), "failed", message, positions.of_place(goal.place))
        elif check.status != "REACHABLE":
            yield _undecided("goal", check, goal)


def _section(spec: Spec, *names: str) -> positions.Position:
    place = next(spec.sections[name].place for name in (*names, "rules") if name in spec.sections)
    where = place.location(key=True)
    return positions.of_location(where) if where.line else positions.of_place(place)


def _origin(spec: Spec, step: Step) -> Place:
    """The action of a call. Time passing has none, so it points at a total with that period, or else with any."""
    if not step.period:
        return spec.model.actions[step.action].place
    return min(spec.periodic, key=lambda each: each.period != step.period).place


def _of_run(result: Result) -> Iterator[_Concern]:
    spec = result.spec
    for reason in result.details:
        if reason.witness and reason.witness.steps:
            position = positions.of_place(_origin(spec, reason.witness.steps[-1]))
        else:
            position = _section(spec, "permissions" if reason.code == Code.NO_ENABLED_TRANSITIONS else "limits")
        message = f"{reason.code}: {reason.message}."
        yield _Concern("run", reason.code, reason.code, "undecided", message, position, reason.witness)
    for warning in result.warnings:
        message = warning.message + (f" ({warning.hint})" if warning.hint else "")
        position = positions.of_location(warning.where) if warning.where else _section(spec)
        yield _Concern("run", "WARNING", "WARNING", _doubt(result), message, position)


def _notes(result: Result) -> list[str]:
    """The notices that no alert carries."""
    found = [
        f"{label}: {text}"
        for label, text in wording.notices(result)
        if label in ("note", "prompt", "never enabled", "proven")
    ]
    return found + [f"baseline: {each}" for each in (result.baseline.stale if result.baseline is not None else ())]


def _step_lines(steps: Sequence[Step]) -> list[str]:
    return list(map(_step_line, itertools.count(1), steps, wording.callers(steps)))


def _step_line(number: int, step: Step, caller: str) -> str:
    met = [wording.meanwhile(step)] if step.facts else []
    if step.period:
        return "; ".join([f"{number}. {wording.event(step)}", *met, *wording.restarts(step)])
    parts = [f"{number}. {caller} calls {step.call}", *met]
    parts.append(f"permitted by {wording.permitted_by(step)}" if step.happened else f"{step.refusal}: {step.reason}")
    parts += [f"the call failed: {wording.FAILURE}"] if step.failed else []
    parts += wording.arrows(step.changes) + wording.arrows(step.budgets, "budget ")
    parts += wording.arrows(step.totals, "total ") + [f"breaks {rule}" for rule in step.breaks]
    return "; ".join(parts)


# As alerts.


def log(result: Result) -> AlertLog:
    spec, alerts = result.spec, []
    fingerprints = {finding.rule: finding.fingerprint for finding in result.findings}
    seen: Counter[str] = Counter()
    for each in _concerns(result):
        kind = _kind_of(each, spec)
        identity = [kind.id, each.message] if each.code == "WARNING" else [kind.id]
        is_breach = each.code == "COUNTEREXAMPLE" and not each.accepted
        digest = fingerprints[each.subject] if is_breach else canonical.digest(identity)[:16]
        seen[digest] += 1
        alert = Alert(
            kind, _level(each), each.message, each.position, f"{digest}:{seen[digest]}", each.code, each.accepted
        )
        alerts.append(_with_path(alert, each.witness, spec) if each.witness and each.witness.steps else alert)
    # Rules that hold are listed too, so that the log says what was checked.
    checked = [_kind(spec, "rule", key, "COUNTEREXAMPLE") for key in spec.rules]
    # A log has no headline, which is where the other formats say what a proof covers.
    proven = [f"proven: {wording.headline(result)}"] if result.verdict == "VERIFIED" and result.covers else []
    return AlertLog(str(result.verdict), result.exit_code, result.reasons, alerts, proven + _notes(result), checked)


def _level(concern: _Concern) -> Literal["error", "warning", "note"]:
    if concern.code == Code.HOLDS_BY_MODEL or concern.accepted:
        return "note"
    return "warning" if concern.outcome == "remark" else "error"


def _kind_id(about: str, subject: str, code: str) -> str:
    """Each status has its own id, so that dismissing an undecided rule cannot dismiss its later breach."""
    # Different names stay different, however they are escaped or cut.
    name = percent_encoded(printable(subject.replace("\\", "\\\\")), r"[^\w.-]")
    name = name if len(name) <= 200 else f"{name[:180]}~{canonical.digest(name)[:16]}"
    if code == "COUNTEREXAMPLE":
        return name
    return f"run/{code}" if about == "run" else f"{about}/{code}/{name}"


def _kind(spec: Spec, about: str, subject: str, code: str) -> AlertKind:
    advice = _ADVICE.get(code, _SETTLE)
    if about == "run":
        title = "The project has a warning" if code == "WARNING" else f"The check is not whole: {code}"
        meaning = advice
    else:
        entry = spec.rules[subject] if about == "rule" else spec.goals[subject]
        says = {"COUNTEREXAMPLE": "can be broken", "UNREACHABLE": "is blocked"}.get(code, "is undecided")
        title = f"The {about} {subject} " + (f"has the caveat {code}" if code in wording.CAVEATS else says)
        meaning = f"{entry.description} {meanings.meaning(entry)}.".strip()
    severity = spec.rules[subject].severity if code in ("COUNTEREXAMPLE", "ROUTE") else ""
    tags = ["policyfuzz", "security"] if severity else ["policyfuzz"]
    return AlertKind(_kind_id(about, subject, code), title, meaning, advice, subject, tags, severity, "very-high")


def _kind_of(concern: _Concern, spec: Spec) -> AlertKind:
    kind = _kind(spec, concern.about, concern.subject, concern.code)
    if concern.routes:
        # GitHub tells alerts apart by their kind and by the text at their place, which two routes can share. With the
        # routes in the id, dismissing this alert cannot hide other routes.
        prints = sorted(route.fingerprint for route in concern.routes)
        ending = canonical.digest(prints)[:16] if len(prints) > 1 else prints[0]
        return replace(kind, id=f"{kind.id}/{ending}", title=concern.message)
    if concern.accepted:
        # GitHub ignores suppressions, so people dismiss this note by hand. That must not dismiss a later breach. It
        # has no severity, because GitHub ranks by that and not by the level.
        own_id, title = _kind_id("rule", concern.subject, "ACCEPTED"), f"the rule {concern.subject} can be broken"
        return replace(kind, id=own_id, title=f"Accepted risk: {title}", advice=wording.ACCEPTED_ADVICE, severity="")
    return kind


def _with_path(alert: Alert, witness: Witness, spec: Spec) -> Alert:
    """Each call points at every permission entry that let it through, or at its action if there are no entries."""
    entries = {entry.id: entry.place for entry in spec.entries}
    visits = [
        (line, place)
        for line, step in zip(_step_lines(witness.steps), witness.steps, strict=True)
        for place in [entries[key] for key in step.permissions] or [_origin(spec, step)]
    ]
    title = f"{wording.title(witness)}: {wording.length(witness)}"
    if start := starts.of(witness):
        title += f"; at the start, {start}"
    if len(visits) > _PATH_LENGTH:
        visits = visits[: _PATH_LENGTH // 2] + visits[-_PATH_LENGTH // 2 :]
        title += "; the middle is not shown"
    located = {place: positions.of_place(place) for place in {place for _, place in visits}}
    path = [Pointer(located[place], line, order) for order, (line, place) in enumerate(visits, 1)]
    return replace(alert, path=path, path_title=title)


# As tests.


def suite(result: Result) -> Suite:
    """A test for each rule and goal, and one for the run as a whole."""
    spec, cases = result.spec, []
    found: defaultdict[tuple[str, str], list[_Concern]] = defaultdict(list)
    for concern in _concerns(result):
        found[concern.about, "" if concern.about == "run" else concern.subject].append(concern)
    for kind, check in wording.checks(result):
        where = positions.of_place((spec.rules[check.id] if kind == "rule" else spec.goals[check.id]).place)
        output = [f"{check.status}: {wording.summary(check)}", f"defined at {where.path}:{where.line}"]
        cases.append(_case(f"{kind}s", check.id, found[kind, check.id], output))
    output = [f"{result.verdict}: {wording.headline(result)}", *_notes(result)]
    cases.append(_case("run", "the check is whole", found["run", ""], output))
    properties = {"verdict": str(result.verdict), "exit_code": str(result.exit_code)}
    return Suite(f"policyfuzz.{spec.id}" if spec.id else "policyfuzz", cases, properties)


def _case(group: str, name: str, found: list[_Concern], output: list[str]) -> SuiteCase:
    setback = None
    if serious := [each for each in found if each.outcome != "remark"]:
        first, lines = serious[0], [line for each in serious for line in _lines(each)]
        setback = Setback("failure" if first.outcome == "failed" else "error", first.code, first.message, lines)
    remarks = [line for each in found if each.outcome == "remark" for line in _lines(each)]
    return SuiteCase(group, name, setback, output + remarks)


def _lines(concern: _Concern) -> list[str]:
    steps = concern.witness.steps if concern.witness and not concern.routes else ()
    where = f"{concern.position.path}:{concern.position.line}"
    return [f"{where}: {concern.message}", *_step_lines(steps)]
