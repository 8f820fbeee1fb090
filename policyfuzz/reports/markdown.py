"""The report as Markdown that fits in a pull request comment."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.repair.outcome import Fix, Repair
from policyfuzz.reports import harms, markdown_scope, meanings, routes, starts, wording
from policyfuzz.reports import markdown_syntax as md
from policyfuzz.reports.harms import Harm
from policyfuzz.reports.markdown_room import Room, badness, status
from policyfuzz.reports.routes import Standing
from policyfuzz.simulator.steps import Step

MAX_BYTES = 60_000  # a comment on GitHub holds 65,536 characters; the rest is for whoever posts it
# The most rows in a list and characters in a text, tried in turn until the report fits.
_SIZES = ((400, 4000), (60, 1000), (24, 500), (12, 300), (6, 200), (2, 80))


def document(
    result: Result,
    *,
    comparison: Comparison | None = None,
    repair: Repair | None = None,
    provenance: Sequence[wording.Notice] = (),
) -> str:
    """The verdict and notices first, and the details folded. Whatever is left out for size is counted."""
    for rows, width in _SIZES:
        page = "\n\n".join(filter(None, _Page(rows, width).blocks(result, comparison, repair, provenance))) + "\n"
        if len(page.encode()) <= MAX_BYTES:
            break
    return page


class _Page(Room):
    def blocks(
        self, result: Result, comparison: Comparison | None, repair: Repair | None, provenance: Sequence[wording.Notice]
    ) -> Iterator[str]:
        yield f"## {self.text(wording.report_title(result, comparison, repair))}"
        is_repaired = repair is not None and bool(repair.edits) and repair.result is not None
        if repair is not None:
            headline = self.text(wording.repair_headline(repair))
            yield f"**{status(repair.status, wording.repair_tone(repair))}**: {headline}"
            yield self.notices(wording.repair_notices(repair))
        notices = wording.notices(result) if comparison is None else wording.comparison_notices(comparison)
        notices = [*notices, *provenance]
        if not is_repaired:
            yield from self.verdict(result, notices)
        yield self.text(wording.project_headline(result.spec))
        yield f"<sub>{' '.join(wording.CLAIM)}</sub>"
        if repair is not None and is_repaired:
            yield from self.harms("What was broken before", harms.to_close(repair.before), result)
            yield from self.repair(repair)
            yield "### The project after the best edits"
            yield from self.verdict(result, notices)
        yield from self.harms("What is broken", harms.harms(result))
        if comparison is not None:
            yield from self.harms("What was broken before", harms.gone(comparison.before, result), result)
            yield from self.comparison(comparison)
        if repair is None:
            yield from self.next_steps(result)
        elif not is_repaired:
            yield from self.repair(repair)
        yield from self.exposure(result)
        yield "### Rules and goals"
        yield from self.statuses(result)
        yield from markdown_scope.blocks(self, result)
        if self.shortened:
            yield "*This report was shortened to fit in a comment. The JSON result leaves nothing out.*"

    def verdict(self, result: Result, notices: Sequence[wording.Notice]) -> Iterator[str]:
        words = status(wording.verdict_words(result), wording.verdict_tone(result))
        yield f"**{words}**: {self.text(wording.headline(result))}"
        yield self.notices(notices)

    def harms(self, heading: str, found: Sequence[Harm], after: Result | None = None) -> Iterator[str]:
        if found:
            yield f"### {heading}"
        for position, harm in enumerate(found[: self.rows]):
            finding, witness = harm.finding, harm.witness
            later = "" if after is None else f" \u2192 now {status(harms.since(harm, after))}"
            title = f"{finding.id} · {self.code(finding.rule)} · {finding.severity} severity"
            yield f"**{status(harm.label)}** {title}{later}"
            facts = {
                "Rule": f"{harm.rule.description} {meanings.meaning(harm.rule, 3)}.",
                "New route": routes.ends(harm.new[0]) if harm.new else "",
                "Cause": wording.sentence(witness.explanation),
                "Exposure" if after is None else "Exposure before": harm.exposure if harm.routes else "",
            }
            yield "\n".join(f"- **{label}**: {self.text(fact)}" for label, fact in facts.items() if fact)
            opened = position == 0 and len(witness) <= 12 and not harm.is_accepted
            yield md.fold(f"Witness: {wording.length(witness)}", [self.steps(witness)], opened=opened)
        yield self.left_out(len(found), "finding")

    def next_steps(self, result: Result) -> Iterator[str]:
        if steps := harms.next_steps(result):
            yield "### How to get a fix"
            yield "\n".join(f"- {self.text(advice)} {md.code(command)}".rstrip() for advice, command in steps)

    def exposure(self, result: Result) -> Iterator[str]:
        if result.routes and (result.baseline is not None or routes.says_more_than_the_witnesses(result)):
            yield "### Exposure"
            yield f"{routes.tally(result.routes, result)}."
            yield routes.about_undecided(result.routes)
            rows = [
                [
                    f"{group.size:,} {group.standing.words}",
                    self.code(group.rule),
                    self.text(join_words(group.sources, 16)),
                    self.lines(list(group.ends(20 if group.standing is Standing.NEW else 3))),
                    self.text(join_words(group.permissions)),
                    self.text(group.reason or ""),
                ]
                for group in routes.groups(result.routes, result)
            ]
            headers = ["Routes", "Rule", "From", "How", "Permitted by", "Accepted because"]
            yield self.table(*md.without_empty_columns(headers, rows))
        if result.baseline is not None and result.baseline.stale:
            yield self.table(
                ["Baseline entries that no longer match"], [[self.text(each)] for each in result.baseline.stale]
            )

    def statuses(self, result: Result) -> Iterator[str]:
        accepted = {harm.finding.rule for harm in harms.harms(result) if harm.is_accepted}
        rows = [
            [
                status(check.status, "accepted" if kind == "rule" and check.id in accepted else None),
                f"{kind} {self.code(check.id)}",
                self.text(wording.detail(result, check)),
            ]
            for kind, check in harms.worst_first(result)
            if check.status != "REACHABLE"
        ]
        yield self.table(["Status", "Rule or goal", "Detail"], rows) if rows else ""
        for witness in (each for each in result.witnesses if each.kind == "project"):
            told = [self.text(wording.sentence(witness.explanation)), self.steps(witness)]
            yield md.fold(f"{wording.title(witness)} · {wording.length(witness)}", told)
        if reached := [check.witness for check in result.goals.values() if check.witness]:
            paths = [[each.id, "; ".join(wording.calls_in_brief(each))] for each in reached]
            summary = f"{status('REACHABLE')}: {count(len(reached), 'goal')}"
            yield md.fold(summary, [self.filled_table(["Goal", "Reached by"], paths, background=True)])

    def steps(self, witness: Witness) -> str:
        numbered, half = list(enumerate(witness.steps, 1)), self.rows // 2
        gap = self.left_out(len(numbered), "step")
        shown = numbered[:half] + numbered[-half:] if gap else numbered  # the harm is in the last step
        rows = [[str(number), *self.step(step)] for number, step in shown]
        if gap:
            rows.insert(half, ["\u2026", "", gap, "", "", ""])
        headers = ["Step", "Actor", "Call", "Permitted by", "Before \u2192 after", "Budgets and totals"]
        start = f"**Start**: {self.text(told)}" if (told := starts.of(witness)) else ""
        return "\n\n".join(filter(None, [start, md.table(*md.without_empty_columns(headers, rows)) if rows else ""]))

    def step(self, step: Step) -> list[str]:
        call = self.code(str(step.call))
        if step.breaks:
            call += f"<br>**breaks** {self.text(join_words(step.breaks))}"
        elif not step.happened:
            call += f"<br>**{step.refusal}** {self.text(step.reason)}"
        totals = wording.arrows(step.budgets, "budget ") + wording.arrows(step.totals, "total ")
        return [
            self.text(step.actor),
            call,
            self.text(wording.permitted_by(step)) if step.happened else "",
            self.text("; ".join(wording.arrows(step.changes))),
            self.text("; ".join(totals)),
        ]

    def comparison(self, comparison: Comparison) -> Iterator[str]:
        def side(check: Check | None) -> str:
            return "absent" if check is None else status(check.status)

        yield "### What changed"
        yield f"The verdict was {status(comparison.before.verdict)} and is {status(comparison.after.verdict)}."
        yield wording.routes_before_and_after(comparison)
        changes = sorted(comparison.changes, key=lambda each: badness("" if each.after is None else each.after.status))
        rows = [[f"{each.kind} {self.code(each.id)}", side(each.before), side(each.after)] for each in changes]
        yield self.table(["Rule or goal", "Before", "After"], rows) if rows else "No rule or goal changed its status."
        diff = comparison.diff
        if diff:
            yield md.fold("The change to the permissions", [self.diff(diff)], opened=diff.count("\n") < 20)
        else:
            yield "The permissions are the same."

    def repair(self, repair: Repair) -> Iterator[str]:
        if repair.best is not None and repair.edits:
            yield "### The fix"
            yield from self.fix(repair.best)
        others = wording.fixes_beside_the_best(repair)
        for heading, fix in others[: self.rows]:
            yield md.fold(heading, self.fix(fix))
        yield self.left_out(len(others), "alternative")
        rows = [
            [status(each.outcome), self.text(" ".join(map(str, each.edits))), self.text(each.why)]
            for each in repair.candidates
        ]
        if rows:
            tried = f"{count(len(rows), 'candidate')} tried"
            yield md.fold(tried, [self.table(["Outcome", "Edits", "Why"], rows)])

    def fix(self, fix: Fix) -> Iterator[str]:
        yield self.notices([wording.Notice(edit.kind, edit.sentence) for edit in fix.edits])
        yield f"Takes away: {self.text('; '.join(fix.takes_away))}"
        yield f"Cost: {self.text(fix.cost.sentence)}"
        if fix.jobs:
            yield f"Jobs: {self.text(wording.jobs(fix))}"
        yield f"Prompts added: {self.text(wording.prompts(fix))}"
        yield self.diff(fix.diff)
