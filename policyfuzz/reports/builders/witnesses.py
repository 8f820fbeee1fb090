"""Witnesses and findings as blocks: the calls that do a harm, why they do it, and pictures of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Finding, Result
from policyfuzz.checking.witnesses.explanation import hops_of
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.language.spec import SensitiveDataFlow
from policyfuzz.reports import harms, meanings, route_matrix, routes, starts, wording
from policyfuzz.reports.builders import exposure
from policyfuzz.reports.harms import Harm
from policyfuzz.reports.model import (
    Badge,
    Block,
    Card,
    Content,
    Facts,
    Fold,
    Group,
    Medium,
    Muted,
    Paragraph,
    Phrase,
    Picture,
    Report,
    Strong,
    Table,
    Tone,
    Verbatim,
)
from policyfuzz.simulator.steps import Step

PICTURED, OPENED = 8, 2  # how many of the first witnesses in a list get a picture, and start unfolded
MOST_IN_A_NOTEBOOK = 50
_MOST_IN_A_TERMINAL = 8
_STEP_HEADERS = ("Step", "Actor", "Call", "Permitted by", "Before \u2192 after", "Budgets and totals")


def of_step(step: Step, medium: Medium) -> Report:
    return Report(steps([step], medium) if medium.folds else [_step_lines(step, wording.callers([step])[0], "")])


def of_witness(witness: Witness, medium: Medium) -> Report:
    return Report([Card(title(witness, medium), path(witness, medium))])


def of_finding(finding: Finding, medium: Medium) -> Report:
    return Report([short_card(finding, finding.witness, medium)])


def steps(listed: Sequence[Step], medium: Medium) -> list[Block]:
    """Calls in order. The harm is in the last one, so a long list loses its middle."""
    half = 1000 if medium.standalone else 30 if medium.folds else 50
    shown = [(n, step) for n, step in enumerate(listed, 1) if n <= half or n > len(listed) - half]
    gap = count(len(listed) - len(shown), "more step") if len(shown) < len(listed) else ""
    callers = wording.callers(listed)
    if not medium.folds:
        lines: list[Block] = [_step_lines(step, callers[n - 1], f"{n:>{len(str(len(listed)))}}. ") for n, step in shown]
        if gap:
            lines.insert(half, Paragraph(f"... {gap}, all of them in the JSON"))
        return [Group(lines)]
    rows = [_step_row(n, step, callers[n - 1]) for n, step in shown]
    if gap:
        rows.insert(half, (["\u2026", "", Muted(gap), "", "", ""], None))
    tones = {position: tone for position, (_, tone) in enumerate(rows) if tone}
    return [Table(_STEP_HEADERS, [cells for cells, _ in rows], tones, is_sequence=True)]


def call_line(step: Step, caller: str) -> str:
    return f"{caller}: {step.call}" if caller else wording.event(step)


def _step_lines(step: Step, caller: str, number: str) -> Block:
    rows = [("by now", fact) for fact in starts.met(step)]
    if step.period:
        rows += [("changed", each) for each in wording.restarts(step)]
    elif not step.happened:
        rows += [("refused", f"{step.reason} ({step.refusal})")]
    else:
        rows += [("permitted by", wording.permitted_by(step))]
        rows += [("FAILED", wording.FAILURE)] if step.failed else []
        rows += [("changed", str(change)) for change in step.changes]
        rows += [("budget", str(total)) for total in step.budgets]
        rows += [("total", str(total)) for total in step.totals]
        rows += [("BREAKS", ", ".join(step.breaks))] if step.breaks else []
    details = (f"{' ' * len(number)}  {label:<12}  {text}" for label, text in rows)
    return Paragraph([number + call_line(step, caller), *details])


def _step_row(number: int, step: Step, caller: str) -> tuple[list[Content], Tone | None]:
    met: list[Phrase] = [Muted(wording.meanwhile(step))] if step.facts else []
    if step.period:
        return [str(number), "", [Strong(wording.event(step)), *met], "", "", [*wording.restarts(step)]], "plain"
    call: list[Phrase] = [Verbatim(step.call), *met]
    if step.failed:
        call.append((Badge("failed", "plain"), f" {wording.FAILURE}"))
    if step.breaks:
        call.append(Badge(f"breaks {join_words(step.breaks)}", "bad"))
    elif not step.happened:
        call.append((Badge(str(step.refusal), "doubt"), f" {step.reason}"))
    totals = wording.arrows(step.budgets, "budget ") + wording.arrows(step.totals, "total ")
    permitted = wording.permitted_by(step) if step.happened else ""
    cells: list[Content] = [str(number), caller, call, permitted, [*wording.arrows(step.changes)], [*totals]]
    return cells, "bad" if step.breaks else None if step.happened else "doubt"


def calls(witness: Witness, medium: Medium, pictured: bool = False) -> list[Block]:
    """Where a witness starts, and its steps. Under a picture, a long table is folded."""
    start = starts.of(witness, 60 if medium.standalone else 12)
    blocks: list[Block] = [Facts([("Start", start)])] if start else []
    table = steps(witness.steps, medium)
    if not (pictured and medium.draws):
        return blocks + table
    folded = [Fold("The steps as a table", table)] if len(witness.steps) > 8 else table
    return [*blocks, Picture(witness.graph()), *folded]


def path(witness: Witness, medium: Medium, pictured: bool = True) -> list[Block]:
    explanation = wording.sentence(witness.explanation) if medium.folds else witness.explanation
    return [Paragraph(explanation), *calls(witness, medium, pictured)]


def title(witness: Witness, medium: Medium) -> Phrase:
    return Strong(wording.title(witness)), Muted((" \u00b7 " if medium.folds else ": ") + wording.length(witness))


def _finding_title(label: str, finding: Finding) -> Phrase:
    name = Strong(f"{finding.id} \u00b7 {finding.rule}")
    return wording.badge(label), " ", name, Muted(f" {finding.severity} severity")


def short_card(finding: Finding, witness: Witness, medium: Medium) -> Card:
    """A finding with its cause and its steps, and nothing else."""
    length = wording.length(witness)
    if medium.folds:
        return Card((_finding_title("COUNTEREXAMPLE", finding), Muted(f" \u00b7 {length}")), path(witness, medium))
    return Card(f"{finding.id}  {finding.rule}  ({finding.kind}, {finding.severity}): {length}", path(witness, medium))


def cards(
    found: Sequence[Harm], medium: Medium, *, pictures: bool = True, first: int = 0, after: Result | None = None
) -> Iterator[Block]:
    """Findings in full. `first` counts those that were shown before, and `after` is a later check of the same rules."""
    shown = found if medium.standalone else found[:MOST_IN_A_NOTEBOOK]
    made = [_card(harm, medium, place, pictures, after) for place, harm in enumerate(shown, first)]
    yield Group(made, noun="finding")
    if len(shown) < len(found):
        yield Paragraph(Muted("The other findings are in findings_frame()."))


def _card(harm: Harm, medium: Medium, place: int, pictures: bool, after: Result | None) -> Card:
    """The cause stands outside every fold, so that no reader and no printer can miss it."""
    rule, witness, result = harm.rule, harm.witness, harm.result
    pictured = pictures and medium.draws and place < PICTURED
    heading = _finding_title(harm.label, harm.finding)
    if after is not None:
        caveats = ", ".join(after.rules[rule.id].caveats) if rule.id in after.rules else ""
        heading = (heading, " \u2192 now ", wording.badge(harms.since(harm, after)), Muted(caveats and f" {caveats}"))
    reasons = "; ".join(dict.fromkeys(route.accepted or "" for route in harm.accepted))
    facts = {
        "Rule": f"{rule.description} {meanings.meaning(rule, 3)}.".strip(),
        "New route": routes.ends(harm.new[0]) if harm.new else "",
        "Cause": wording.sentence(witness.explanation),
        "Exposure" if after is None else "Exposure before": harm.exposure if harm.routes else "",
        "Accepted because": reasons if harm.is_accepted else "",
    }
    is_open = place < OPENED if medium.draws else place == 0 and len(witness) <= 12
    blocks: list[Block] = [
        Facts([(label, text) for label, text in facts.items() if text]),
        Fold(f"Witness: {wording.length(witness)}", calls(witness, medium, pictured), is_open and not harm.is_accepted),
    ]
    if len(harm.new) > 1 and medium.draws:  # a comment's table of routes starts with these
        blocks.append(Fold(count(len(harm.new), "new route"), exposure.listed(harm.new, result, medium, 12), True))
    if pictured and isinstance(rule, SensitiveDataFlow):
        blocks.append(Fold("Where the data goes", list(_data_flow(rule, harm, medium)), printed="never"))
    for summary, servers in route_matrix.ways_in(result, rule.id) if medium.draws else ():
        tools = Facts([(server, ", ".join(names)) for server, names in servers.items()])
        blocks.append(Fold(summary, [tools], printed="never"))
    return Card(heading, blocks, wording.tone(harm.label))


def _data_flow(rule: SensitiveDataFlow, harm: Harm, medium: Medium) -> Iterator[Block]:
    from policyfuzz.reports.graphs import flow  # Graphviz is slow to load

    witness = harm.witness
    yield Picture(flow.draw(harm.result.spec, witness))
    if medium.standalone:  # a phone has no room for the picture, and gets the same path from top to bottom
        chain: list[Phrase] = []
        for hop in hops_of(rule.label, witness.steps, rule):
            chain = chain or [Strong(hop.source)]
            chain += [f"\u2193 {hop.step}. {witness.steps[hop.step - 1].action}", Strong(hop.target)]
        yield Group([Paragraph(chain)], only=["phone"])


def recalled(heading: str, found: Sequence[Harm], medium: Medium) -> Iterator[Block]:
    """Earlier findings in brief, for a reader who saw them in full when they were found."""
    most = MOST_IN_A_NOTEBOOK if medium.folds else _MOST_IN_A_TERMINAL
    blocks: list[Block] = []
    for harm in found[:most]:
        finding, witness = harm.finding, harm.witness
        if medium.folds:
            summary = (_finding_title(harm.label, finding), f" \u00b7 {wording.sentence(witness.explanation)}")
            blocks.append(Fold(summary, calls(witness, medium)))
        else:
            name = f"{finding.rule} ({finding.severity}): {wording.length(witness)}"
            blocks.append(Card(name, [Paragraph(witness.explanation)]))
    if rest := [harm.finding.rule for harm in found[most:]]:
        blocks.append(Paragraph(f"... and {count(len(rest), 'more rule')}: {join_words(rest)}"))
    if blocks:
        yield Group(blocks, heading)


def of_reasons(result: Result, medium: Medium, pictures: bool = True) -> Iterator[Block]:
    """The paths that show why nothing can be verified. One to a value out of range is a fault, and is never hidden."""
    for witness in (each for each in result.witnesses if each.kind == "project"):
        is_fault = witness.id == "OUT_OF_RANGE"
        if is_fault or medium.folds:
            blocks = path(witness, medium, pictures)
            yield Fold(title(witness, medium), blocks, is_fault, "always" if is_fault else "never", is_item=True)
