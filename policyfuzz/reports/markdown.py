"""The report as Markdown that fits in a pull request comment."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from policyfuzz.base.text import count, join_words, printable
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.witness import Witness
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.language.spec import Spec
from policyfuzz.repair.outcome import Fix, Repair
from policyfuzz.reports import markdown_syntax as md
from policyfuzz.reports import wording
from policyfuzz.simulator.steps import Step

MAX_BYTES = 60_000  # a comment on GitHub holds 65,536 characters; the rest is for whoever posts it
_SIGNS = {"bad": "\u274c", "doubt": "\u26a0\ufe0f", "good": "\u2705"}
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


def _status(status: str) -> str:
    return f"{_SIGNS[wording.tone(status)]} {status}"


def _worst_first(status: str) -> int:
    return list(_SIGNS).index(wording.tone(status))


@dataclass
class _Page:
    rows: int
    width: int
    shortened: bool = False

    def clip(self, value: str) -> str:
        value = printable(value)
        if len(value) <= self.width:
            return value
        self.shortened = True
        return value[: self.width] + "\u2026"

    def text(self, value: str) -> str:
        return md.text(self.clip(value))

    def code(self, value: str) -> str:
        return md.code(self.clip(value))

    def left_out(self, total: int, noun: str) -> str:
        if total <= self.rows:
            return ""
        self.shortened = True
        return f"*{count(total - self.rows, f'more {noun}')} not shown.*"

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        return f"{md.table(headers, rows[: self.rows])}\n\n{self.left_out(len(rows), 'row')}".rstrip()

    def notices(self, notices: Sequence[wording.Notice]) -> str:
        lines = [f"- **{self.text(label)}**: {self.text(said)}" for label, said in notices[: self.rows]]
        if rest := dict.fromkeys(notice.label for notice in notices[self.rows :]):
            lines.append(f"- {self.left_out(len(notices), 'notice')} {md.text(', '.join(rest))}")
        return "\n".join(lines)

    def diff(self, diff: str) -> str:
        lines = diff.split("\n")
        shown = md.fenced("\n".join(map(self.clip, lines[: self.rows])), "diff")
        return f"{shown}\n\n{self.left_out(len(lines), 'line')}".rstrip()

    def blocks(
        self, result: Result, comparison: Comparison | None, repair: Repair | None, provenance: Sequence[wording.Notice]
    ) -> Iterator[str]:
        yield f"## {self.text(wording.report_title(result, comparison, repair))}"
        if repair is not None:
            yield f"**{_status(repair.status)}**: {self.text(wording.repair_headline(repair))}"
            yield self.notices(wording.repair_notices(repair))
            yield from self.repair(repair)
            yield "### The project " + (
                "after the best edits" if repair.edits and repair.result is not None else "as it is"
            )
        yield f"**{_status(result.verdict)}**: {self.text(wording.headline(result))}"
        notices = wording.comparison_notices(comparison) if comparison else wording.notices(result)
        yield self.notices([*notices, *provenance])
        if comparison:
            yield from self.comparison(comparison)
        yield "### Rules and goals"
        yield self.statuses(result)
        yield from self.witnesses(result)
        yield "### Scope"
        entries = [*result.spec.rules.values(), *result.spec.goals.values()]
        meanings = [[self.code(entry.id), self.text(wording.meaning(entry))] for entry in entries]
        yield md.fold("What each rule and goal says", [self.table(["Rule or goal", "Says"], meanings)])
        yield md.fold("What is enforced", self.enforcement(result.spec))
        searches = [[self.text(cell) for cell in row] for row in wording.search_rows(result)]
        searched = [self.table(wording.SEARCH_HEADERS, searches), self.frontier(result)]
        yield md.fold("What was searched", [*searched, wording.coverage(result), wording.settings(result)])
        yield md.fold("What this does and does not claim", ["\n".join(f"- {line}" for line in wording.CLAIM)])
        if self.shortened:
            yield "*This report was shortened to fit in a comment. The JSON result leaves nothing out.*"

    def statuses(self, result: Result) -> str:
        checks = sorted(wording.checks(result), key=lambda pair: _worst_first(pair[1].status))
        rows = [
            [_status(check.status), f"{kind} {self.code(check.id)}", self.text(wording.summary(check))]
            for kind, check in checks
        ]
        listing = self.table(["Status", "Rule or goal", "Detail"], rows)
        return listing if len(rows) <= min(14, self.rows) else md.fold(wording.tally(result), [listing])

    def witnesses(self, result: Result) -> Iterator[str]:
        titled = [(f"{each.id} · {each.rule} · {each.severity} severity", each.witness) for each in result.findings]
        titled += [(wording.title(witness), witness) for witness in result.witnesses if witness.kind != "rule"]
        if titled:
            yield "### Witnesses"
        for position, (title, witness) in enumerate(titled[: self.rows]):
            opened = position == 0 and witness.kind != "goal" and len(witness) <= 12
            summary = f"{self.clip(title)} · {wording.length(witness)}"
            yield md.fold(
                summary, [self.text(wording.sentence(witness.explanation)), self.steps(witness)], opened=opened
            )
        yield self.left_out(len(titled), "path")

    def steps(self, witness: Witness) -> str:
        numbered, half = list(enumerate(witness.steps, 1)), self.rows // 2
        gap = self.left_out(len(numbered), "step")
        shown = numbered[:half] + numbered[-half:] if gap else numbered  # the harm is in the last step
        rows = [[str(number), *self.step(step)] for number, step in shown]
        if gap:
            rows.insert(half, ["\u2026", "", gap, "", "", ""])
        headers = ["Step", "Actor", "Call", "Permitted by", "Before \u2192 after", "Budgets and totals"]
        used = [column for column in range(len(headers)) if any(row[column] for row in rows)]
        return md.table([headers[i] for i in used], [[row[i] for i in used] for row in rows]) if rows else ""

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

    def enforcement(self, spec: Spec) -> Iterator[str]:
        permissions = [
            [
                self.code(entry.id),
                entry.effect,
                *(self.text(join_words(names)) for names in (entry.roles, entry.tools, [entry.resource])),
                "" if entry.when.text == "true" else self.code(entry.when.text),
            ]
            for entry in spec.permissions or ()
        ]
        if permissions:
            yield self.table(["Permission", "Effect", "Role", "Tool", "Resource", "When"], permissions)
        else:
            yield "Every call is allowed." if spec.permissions is None else "No call is allowed."
        if not spec.attentive:
            yield "The approver is careless: `ask` is the same as `allow`."
        budgets = [
            [
                self.code(budget.id),
                str(budget.limit),
                self.text(join_words(budget.tools)),
                self.code(budget.charge.text) if budget.charge else "the action's cost",
                self.text(join_words(budget.per)),
                self.text(join_words(budget.reset_by.actions)) if budget.reset_by else "",
            ]
            for budget in spec.budgets
        ]
        if budgets:
            yield self.table(["Budget", "Limit", "Tool", "Charge", "Per", "Reset by"], budgets)

    def frontier(self, result: Result) -> str:
        counts = ["not counted" if n is None else wording.brief(n) for n in result.stats["states_per_depth"]]
        return f"New states at each depth, from 0: {self.text(', '.join(counts))}." if len(counts) > 1 else ""

    def comparison(self, comparison: Comparison) -> Iterator[str]:
        def status(check: Check | None) -> str:
            return _status(check.status) if check else "absent"

        yield "### What changed"
        yield f"The verdict was {_status(comparison.before.verdict)} and is {_status(comparison.after.verdict)}."
        changes = sorted(comparison.changes, key=lambda each: _worst_first(each.after.status if each.after else ""))
        rows = [[f"{each.kind} {self.code(each.id)}", status(each.before), status(each.after)] for each in changes]
        yield self.table(["Rule or goal", "Before", "After"], rows) if rows else "No rule or goal changed its status."
        diff = comparison.diff
        if diff:
            yield md.fold("The change to the permissions", [self.diff(diff)], opened=diff.count("\n") < 20)
        else:
            yield "The permissions are the same."

    def repair(self, repair: Repair) -> Iterator[str]:
        if repair.best is not None and repair.edits:
            yield "### Best"
            yield from self.fix(repair.best)
        others = wording.fixes_beside_the_best(repair)
        for heading, fix in others[: self.rows]:
            yield md.fold(heading, self.fix(fix))
        yield self.left_out(len(others), "alternative")
        rows = [
            [_status(each.outcome), self.text(" ".join(map(str, each.edits))), self.text(each.why)]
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
