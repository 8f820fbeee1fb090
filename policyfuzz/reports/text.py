"""Plain text, for terminals and as the twin of every rich display."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import singledispatch
from typing import TYPE_CHECKING, Any

from policyfuzz.base.ci_commands import inert_text
from policyfuzz.base.codes import Code
from policyfuzz.base.text import count, join_words, printable
from policyfuzz.checking.result import Finding, Result
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.conformance.outcome import Conformance, Execution
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.evidence.reproduction import Reproduction
from policyfuzz.language.spec import Spec
from policyfuzz.repair.outcome import Fix, Repair
from policyfuzz.reports import harms, routes, starts, text_routes, wording
from policyfuzz.simulator.session import Judgement, Trace
from policyfuzz.simulator.steps import Step

if TYPE_CHECKING:
    from policyfuzz.drafting.draft import Draft

_SHOWN_STEPS, _SHOWN_GOALS, _SHOWN_HARMS = 100, 12, 8


def render(subject: object) -> str:
    return joined(lines(subject))


def joined(rows: Iterable[str]) -> str:
    return inert_text("\n".join(map(printable, rows)))


@singledispatch
def lines(subject: Any) -> Iterable[str]:
    """A graph has its description. A `Project`, which this layer may not import, shows as its spec."""
    return [subject.description] if hasattr(subject, "dot") else lines(subject.spec)


def indented(rows: Iterable[str], by: int = 2) -> Iterator[str]:
    return (" " * by + row if row else row for row in rows)


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    return ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows)


@lines.register
def _spec(spec: Spec) -> Iterator[str]:
    model = spec.model
    yield "Project" + (f" {spec.id}" if spec.id else "") + (f": {spec.description}" if spec.description else "")
    permissions = "none: every call is allowed" if spec.permissions is None else [each.id for each in spec.entries]
    parts = {"actors": model.actors, "actions": model.actions, "state": model.state, "stores": model.stores}
    listed: dict[str, Any] = parts | {"permissions": permissions, "budgets": [each.id for each in spec.budgets]}
    rows = [
        (name, names if isinstance(names, str) else join_words(names, 12) or "none")
        for name, names in listed.items()
        if names or name == "permissions"
    ]
    yield from indented(columns(rows))
    for kind, listing in (("rule", spec.rules), ("goal", spec.goals)):
        yield from (f"  {kind} {key}: {wording.meaning(entry)}" for key, entry in listing.items())
    for warning in spec.warnings:
        yield from str(warning).splitlines()


@lines.register
def _step(step: Step) -> Iterator[str]:
    yield f"{step.actor}: {step.call}" if step.actor else str(step.call)
    if not step.happened:
        rows = [("refused", f"{step.reason} ({step.refusal})")]
    else:
        rows = [("permitted by", wording.permitted_by(step))]
        rows += [("changed", str(change)) for change in step.changes]
        rows += [("budget", str(total)) for total in step.budgets]
        rows += [("total", str(total)) for total in step.totals]
        rows += [("BREAKS", ", ".join(step.breaks))] if step.breaks else []
    yield from (f"  {label:<12}  {text}" for label, text in rows)


def numbered(steps: Sequence[Step]) -> Iterator[str]:
    width, half = len(str(len(steps))), _SHOWN_STEPS // 2
    for number, step in enumerate(steps, 1):
        if half < number <= len(steps) - half:
            if number == half + 1:
                yield f"... {count(len(steps) - _SHOWN_STEPS, 'more step')}, all of them in the JSON"
            continue
        head, *rest = lines(step)
        yield f"{number:>{width}}. {head}"
        yield from indented(rest, width + 2)


def _from_its_start(witness: Witness) -> Iterator[str]:
    if start := starts.of(witness):
        yield f"Start: {start}"
    yield from numbered(witness.steps)


@lines.register
def _witness(witness: Witness) -> Iterator[str]:
    yield f"{wording.title(witness)}: {wording.length(witness)}"
    yield from indented([witness.explanation, *_from_its_start(witness)])


@lines.register
def _finding(finding: Finding) -> Iterator[str]:
    return _breach(finding, finding.witness)


def _breach(finding: Finding, witness: Witness) -> Iterator[str]:
    yield f"{finding.id}  {finding.rule}  ({finding.kind}, {finding.severity}): {wording.length(witness)}"
    yield from indented([witness.explanation, *_from_its_start(witness)])


def _statuses(result: Result) -> Iterator[str]:
    reachable = [key for key, each in result.goals.items() if each.status == "REACHABLE"]
    folds = len(reachable) > _SHOWN_GOALS
    shown = [pair for pair in harms.worst_first(result) if not (folds and pair[1].status == "REACHABLE")]
    for title, kind, checks in (("Rules", "rule", result.rules), ("Goals", "goal", result.goals)):
        if checks:
            yield title
            rows = [(each.status, each.id, wording.detail(result, each)) for of, each in shown if of == kind]
            yield from indented(columns(rows))
    if folds:
        yield f"  REACHABLE  {count(len(reachable), 'goal')}: {join_words(reachable, 3)}"


@lines.register(Result)
def result_lines(result: Result, every_route: bool = False) -> Iterator[str]:
    found = harms.harms(result)
    for harm in found:
        if harm.new:
            yield from (f"NEW ROUTE {routes.ends(harm.new[0])}", *_breach(harm.finding, harm.witness), "")
    yield from text_routes.new_routes(result)
    for harm in found:
        if not harm.new and not harm.is_accepted:
            yield from (*lines(harm.finding), "")
    yield from text_routes.other_routes(result)
    if every_route:
        yield from text_routes.every_route(result)
    for reason in result.details:
        if reason.witness and reason.code == Code.OUT_OF_RANGE:
            yield from (*lines(reason.witness), "")
    yield from _statuses(result)
    yield ""
    yield f"Result: {wording.outcome(result)}"
    yield f"  {result.verdict}: {wording.headline(result)}"
    yield from (f"  {notice.label}: {notice.text}" for notice in wording.notices(result))


@lines.register
def _reproduction(reproduction: Reproduction) -> Iterator[str]:
    yield from _from_its_start(reproduction.witness) if reproduction.witness else numbered(reproduction.steps)
    yield ""
    if reproduction.witness:
        yield f"REPRODUCED: {reproduction.finding} still breaks {reproduction.rule}"
        yield f"  {reproduction.witness.explanation}"
    else:
        yield f"NOT REPRODUCED: the calls of {reproduction.finding} no longer break {reproduction.rule}"
        yield "  Other calls still might: run 'policyfuzz test'."


@lines.register
def _trace(trace: Trace) -> Iterator[str]:
    yield from numbered(trace.steps)
    if trace.assumed:
        yield f"Assumed, as `start` does not say: {starts.in_words(trace.assumed)}"
    yield f"Rules broken: {', '.join(trace.broken) or 'none'}"
    yield f"Goals reached: {', '.join(trace.reached) or 'none'}"


@lines.register
def _judgement(judgement: Judgement) -> Iterator[str]:
    rows = [
        (f"{number}.", ruling.decision, next(iter(lines(ruling.step))), "; ".join(ruling.reasons))
        for number, ruling in enumerate(judgement.rulings, 1)
    ]
    yield from columns(rows)
    yield f"Decision: {judgement.decision}"


@lines.register
def _fix(fix: Fix) -> Iterator[str]:
    for edit in fix.edits:
        yield f"{edit.kind}: {edit.sentence}"
    yield from (f"  takes away: {loss}" for loss in fix.takes_away)
    if fix.edits:
        yield f"  cost: {fix.cost.sentence}"
        if fix.jobs:
            yield f"  jobs: {wording.jobs(fix)}"
        yield f"  prompts added: {wording.prompts(fix)}"
        yield from indented(fix.diff.splitlines(), 4)


@lines.register
def _repair(repair: Repair) -> Iterator[str]:
    yield from best_of_repair(repair)
    yield from rest_of_repair(repair)


def _earlier(title: str, found: Sequence[harms.Harm]) -> Iterator[str]:
    """Each harm in two lines, since its steps were shown when it was found."""
    if found:
        yield title
        for harm in found[:_SHOWN_HARMS]:
            yield f"  {harm.finding.rule} ({harm.finding.severity}): {wording.length(harm.witness)}"
            yield f"    {harm.witness.explanation}"
        if rest := found[_SHOWN_HARMS:]:
            yield f"  ... and {count(len(rest), 'more rule')}: {join_words(harm.finding.rule for harm in rest)}"
        yield ""


def best_of_repair(repair: Repair) -> Iterator[str]:
    yield from _earlier("Broken before the repair", harms.to_close(repair.before))
    yield f"Repair: {repair.status}"
    yield f"  {wording.repair_headline(repair)}"
    yield from (f"  {notice.label}: {notice.text}" for notice in wording.repair_notices(repair))
    if repair.edits:
        yield from ("", "Best", *indented(lines(repair.best)))


def rest_of_repair(repair: Repair) -> Iterator[str]:
    for heading, fix in wording.fixes_beside_the_best(repair):
        yield from ("", heading, *indented(lines(fix)))
    failed = [candidate for candidate in repair.candidates if candidate.outcome != "REPAIRS"]
    if failed:
        yield from ("", f"Tried and rejected: {count(len(failed), 'candidate')}")
    for candidate in failed[:5] if not repair.best else ():
        yield from (f"  {' '.join(map(str, candidate.edits))}", f"    {candidate.why}")


@lines.register
def _comparison(comparison: Comparison) -> Iterator[str]:
    for witness in comparison.new_witnesses:
        head, *rest = lines(witness)
        yield from (f"New: {head}", *rest, "")
    yield from _earlier("Broken before the change", harms.gone(comparison.before, comparison.after))
    rows = [
        (
            each.kind,
            each.id,
            " -> ".join("absent" if side is None else side.status for side in (each.before, each.after)),
        )
        for each in comparison.changes
    ]
    yield from columns(rows) if rows else ["No rule or goal changed its status."]
    yield from comparison.diff.split("\n") if comparison.diff else ["The permissions are the same."]
    yield from ("", f"Result: {wording.outcome(comparison.after)}")
    yield f"  {comparison.after.verdict}: {wording.comparison_headline(comparison)}"
    yield from (f"  {notice.label}: {notice.text}" for notice in wording.comparison_notices(comparison))


@lines.register(Bundle)
def bundle_lines(bundle: Bundle, every_route: bool = False) -> Iterator[str]:
    yield from result_lines(bundle.result, every_route)
    yield from (f"  {notice.label}: {notice.text}" for notice in wording.provenance(bundle))


def draft_lines(draft: Draft) -> Iterator[str]:
    yield f"Draft: {wording.draft_headline(draft)}"
    yield from indented(columns(wording.draft_rows(draft)))
    yield from (f"  {notice.label}: {notice.text}" for notice in wording.draft_notices(draft))


def _beside_code(
    outcome: Execution | Conformance, notices: Iterable[wording.Notice], steps: Sequence[Step]
) -> Iterator[str]:
    yield f"{outcome.status}: {outcome.message}"
    yield from (f"  {notice.label}: {notice.text}" for notice in notices)
    if steps:
        yield from ("The calls, as the model has them", *indented(numbered(steps)))


@lines.register
def _execution(execution: Execution) -> Iterator[str]:
    return _beside_code(execution, wording.execution_notices(execution), execution.steps)


@lines.register
def _conformance(outcome: Conformance) -> Iterator[str]:
    steps = () if outcome.disagreement is None else outcome.disagreement.steps
    return _beside_code(outcome, wording.conformance_notices(outcome), steps)
