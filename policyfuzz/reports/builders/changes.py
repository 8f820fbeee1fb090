"""The reports of a change to the permissions: one that a repair proposes, or one that a comparison finds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from policyfuzz.base.codes import STOPPED
from policyfuzz.base.text import count
from policyfuzz.checking.result import Check, Result
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.repair.outcome import Fix, Repair
from policyfuzz.reports import harms, routes, wording
from policyfuzz.reports.builders import check, exposure, witnesses
from policyfuzz.reports.model import (
    Badge,
    Banner,
    Block,
    Chapter,
    Content,
    Diff,
    Facts,
    Fold,
    Group,
    Medium,
    Paragraph,
    Phrase,
    Report,
    Table,
)

_MOST_REJECTED = 5


def of_fix(fix: Fix, medium: Medium) -> Report:
    return Report([_fix(fix, medium)])


def _fix(fix: Fix, medium: Medium) -> Block:
    if not fix.edits:
        return Group([])
    costs: list[tuple[str, Content]] = [("takes away", loss) for loss in fix.takes_away]
    costs += [("cost", fix.cost.sentence), *([("jobs", wording.jobs(fix))] if fix.jobs else [])]
    costs += [("prompts added", wording.prompts(fix))]
    edits: Block = Facts([(edit.kind, edit.sentence) for edit in fix.edits])
    if medium.folds:
        costs = [(label.capitalize(), text) for label, text in costs]
    if medium.draws:
        edits = Paragraph([(Badge(edit.kind, "plain"), f" {edit.sentence}") for edit in fix.edits])
    diff = Group([Diff(fix.diff.splitlines())], indented=True)
    return Group([edits, Group([Facts(costs), diff], indented=True)])


def repair_verdict(repair: Repair) -> Banner:
    headline, notices = wording.repair_headline(repair), wording.repair_notices(repair)
    opening = [f"Repair: {repair.status}", headline]
    return Banner(f"Repair {repair.status}", headline, notices, wording.repair_tone(repair), opening)


def of_repair(repair: Repair, medium: Medium) -> Report:
    if not medium.standalone:
        return Report([*up_to_the_best_fix(repair, medium), *after_the_best_fix(repair, medium)])
    result = repair.before if repair.result is None else repair.result
    pictures = STOPPED.isdisjoint([*result.reasons, *repair.reasons])
    fixes = [*_best_fix(repair, medium), *after_the_best_fix(repair, medium)]
    broken = [block for each in check.what_is_broken(result, medium, pictures) for block in each.blocks]
    state = [check.verdict(result), *broken]
    if is_repaired := bool(repair.edits) and repair.result is not None:
        chapters = list(_what_was_broken(repair.before, harms.to_close(repair.before), result, medium, pictures))
        chapters += [Chapter("The fix", fixes), Chapter("The project after the best edits", state)]
    else:
        chapters = [
            Chapter("The project as it is", state),
            *([Chapter("The search for a fix", fixes)] if fixes else []),
        ]
    return check.standalone("repair", result, repair_verdict(repair), chapters, medium, pictures, is_repaired)


def up_to_the_best_fix(repair: Repair, medium: Medium) -> list[Block]:
    """The command line prints this much as soon as it is known, while the search for alternatives goes on."""
    harmful = harms.to_close(repair._before)  # This summary shows no routes, so it does not wait for them.
    before = list(witnesses.recalled("Broken before the repair", harmful, medium))
    start = [repair_verdict(repair), *before] if medium.folds else [*before, repair_verdict(repair)]
    return [*start, *_best_fix(repair, medium)]


def _best_fix(repair: Repair, medium: Medium) -> Iterator[Block]:
    if repair.best is not None and repair.edits:
        yield Group([_fix(repair.best, medium)], "Best", is_item=True)


def after_the_best_fix(repair: Repair, medium: Medium) -> Iterator[Block]:
    """The alternatives, and the candidates that were tried."""
    folds = []
    for number, fix in enumerate(repair.alternatives, 1):
        if medium.standalone:
            edits = fix.edits[0].sentence if len(fix.edits) == 1 else count(len(fix.edits), "edit")
            folds.append(Fold(f"Alternative {number}: {edits}", [_fix(fix, medium)], is_item=True))
        else:
            yield Group([_fix(fix, medium)], f"Alternative {number}")
    if folds:
        yield Group(folds, noun="alternative")
    if medium.folds and repair.candidates:
        rows: list[list[Content]] = [
            [wording.badge(each.outcome), [*map(str, each.edits)], each.why] for each in repair.candidates
        ]
        table = Table(["Outcome", "Edits", "Why"], rows)
        yield Fold(f"{count(len(rows), 'candidate')} tried", [table], printed="never" if repair.edits else "always")
    elif rejected := [each for each in repair.candidates if each.outcome != "REPAIRS"]:
        shown = [] if repair.best else rejected[:_MOST_REJECTED]
        reasons = [Group([Paragraph(each.why)], " ".join(map(str, each.edits))) for each in shown]
        yield Group(reasons, f"Tried and rejected: {count(len(rejected), 'candidate')}")


def _what_was_broken(
    before: Result, found: Sequence[harms.Harm], after: Result, medium: Medium, pictures: bool
) -> Iterator[Chapter]:
    if found:
        blocks = list(witnesses.cards(found, medium, pictures=pictures, after=after))
        if medium.draws and routes.says_more_than_the_witnesses(before):
            blocks.append(Group(exposure.overview(before, medium), "The exposure before"))
        yield Chapter("What was broken before", blocks)


def of_comparison(comparison: Comparison, medium: Medium) -> Report:
    before, after = comparison.before, comparison.after
    verdict = check.verdict(after, wording.comparison_headline(comparison), wording.comparison_notices(comparison))
    diff = Diff(comparison.diff.split("\n")) if comparison.diff else Paragraph("The permissions are the same.")
    changes, gone = Group([changed_statuses(comparison, medium), diff]), harms.gone(before, after)
    if medium.standalone:
        pictures = STOPPED.isdisjoint(after.reasons)
        verdicts = ("The verdict was ", wording.badge(before.verdict), " and is ", wording.badge(after.verdict))
        chapters = [
            *check.what_is_broken(after, medium, pictures),
            *_what_was_broken(before, gone, after, medium, pictures),
            Chapter(
                "What changed", [Paragraph(verdicts), Paragraph(wording.routes_before_and_after(comparison)), changes]
            ),
            *check.how_to_fix(after),
        ]
        return check.standalone("comparison", after, verdict, chapters, medium, pictures, is_changed=True)
    new = [
        Fold(
            ("New: ", witnesses.title(witness, medium)),
            witnesses.path(witness, medium, place < witnesses.PICTURED),
            witness.kind == "rule" and place < witnesses.OPENED,
            is_item=True,
        )
        for place, witness in enumerate(
            comparison.new_witnesses[: witnesses.MOST_IN_A_NOTEBOOK if medium.folds else None]
        )
    ]
    recalled = list(witnesses.recalled("Broken before the change", gone, medium))
    # What changed stands next to the verdict, which a terminal shows last.
    return Report([changes, *recalled, *new] if medium.folds else [*new, *recalled, changes], verdict)


def changed_statuses(comparison: Comparison, medium: Medium, missing: str | Badge = "absent") -> Table | Paragraph:
    """`missing` stands for a rule or goal that one side does not have."""

    def side(found: Check | None) -> Phrase:
        return missing if found is None else wording.badge(found.status)

    if not (changes := comparison.changes):
        return Paragraph("No rule or goal changed its status.")
    rows: list[list[Content]]
    if not medium.folds:
        rows = [[each.kind, each.id, (side(each.before), " -> ", side(each.after))] for each in changes]
        return Table(["Kind", "Id", "Change"], rows)
    worst_first = ("bad", "doubt", "accepted", "good")  # so that a table that is cut keeps what got worse
    changes = sorted(
        changes, key=lambda each: worst_first.index(wording.tone("" if each.after is None else each.after.status))
    )
    rows = [[wording.subject(each.kind, each.id), side(each.before), "\u2192", side(each.after)] for each in changes]
    return Table(["Rule or goal", "Before", "", "After"], rows)
