"""The workbench's HTML. It is made of the reports' blocks, and speaks of controls where they speak of flags."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from policyfuzz.base.errors import ProjectError
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.routes.routes import Route
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.language.spec import Goal, Rule
from policyfuzz.notebook.revision import Revision
from policyfuzz.notebook.traces import Replayed
from policyfuzz.notebook.walk import Walk
from policyfuzz.repair.outcome import Repair
from policyfuzz.reports import meanings, routes, starts, traffic, wording
from policyfuzz.reports.builders import backtests, changes, exposure, witnesses
from policyfuzz.reports.model import (
    NOTEBOOK,
    Badge,
    Banner,
    Block,
    Content,
    Diff,
    Facts,
    Fold,
    Group,
    Muted,
    Notice,
    Paragraph,
    Phrase,
    Strong,
    Table,
    Tone,
    Unbroken,
    Verbatim,
)
from policyfuzz.reports.writers import html
from policyfuzz.runtime.backtests import ChangedConversation
from policyfuzz.simulator.steps import Step

_MOST_ROWS, _MOST_CHANGED = 12, 30
_OPEN_ONE = "The workbench's `backtest` has the whole report, and backtest.conversation(id) opens any one."
_OFF = Badge("OFF", "plain")
NO_RULES = Banner("NO RULES", "nothing is checked; the tab Loopholes needs none, and proposes some", (), "doubt")
# The label of each setting's control, on the tab "Limits".
SETTINGS = {
    "max_depth": "Most calls in a row",
    "max_states": "Most states",
    "max_transitions": "Most calls examined",
    "timeout": "Seconds",
    "effort": "Effort",
    "engine": "Engine",
}
_ADVICE = {
    **{
        f"raise --{name.replace('_', '-')}": f"raise \u201c{label}\u201d under Limits"
        for name, label in SETTINGS.items()
    },
    "let --engine auto try": "set \u201cEngine\u201d to auto to try",
    "only --engine auto can": "only \u201cEngine\u201d auto, under Limits, can",
    "use --engine auto": "set \u201cEngine\u201d under Limits to auto",
    "raise --max-candidates": "make some of the edits yourself, then repair again",
    "raise --transition-budget": "make some of the edits yourself, then repair again",
    "--fail-on-inconclusive": "fail_on_inconclusive=True",
    "check it, then set 'reviewed: true'": "confirm it in the draft's review_table()",
}
_ESCAPED_ADVICE = {html.escaped(old): html.escaped(new) for old, new in _ADVICE.items()}
_FOR_A_TERMINAL = re.compile("|".join(map(re.escape, _ESCAPED_ADVICE)))


def shown(*blocks: Block) -> str:
    """Blocks of a report as one piece of output, with any advice about flags turned into advice about controls."""
    return _for_controls(html.fragment(*blocks))


def _for_controls(markup: str) -> str:
    return _FOR_A_TERMINAL.sub(lambda found: _ESCAPED_ADVICE[found[0]], markup)


def problem(text: str) -> str:
    """An error. It keeps its spaces, since it may point into a quoted line."""
    box = f"border:1px solid {html.TONES['bad'][0]};border-radius:4px;padding:6px 10px;margin:0 0 8px 0"
    message = f'<div style="{html.MONO};white-space:pre-wrap;overflow-wrap:anywhere">{html.escaped(text)}</div>'
    inside = html.HtmlWriter().phrase(Badge("Error", "bad")) + message
    return html.framed(f'<div role="alert" style="{box};display:flex;align-items:baseline;gap:10px">{inside}</div>')


def message(word: str, text: str, tone: Tone) -> str:
    return html.fragment(Banner(word, text, (), tone))


def saved(text: str, remarks: Sequence[Notice]) -> str:
    return f'<div role="status">{shown(Banner("Saved", text, remarks))}</div>'


def checking(notices: int) -> str:
    """As tall as the verdict that it replaces, so that the controls below do not jump."""
    return shown(Banner("Checking", "there is no verdict for these settings yet", [Notice("", "\u00a0")] * notices))


def still(verdict: Banner | None) -> str:
    """What stands in for the workbench where there is no kernel."""
    if verdict is None:
        return shown(Paragraph(Muted("Run this cell to use the workbench.")))
    remark = "This was the verdict when the workbench opened. Run this cell to use the workbench."
    return shown(verdict, Paragraph(Muted(remark)))


def banner(result: Result, revision: Revision) -> Banner:
    """The verdict. With anything switched off, it is never green and never says VERIFIED."""
    word, headline, tone = wording.verdict_words(result), wording.headline(result), wording.verdict_tone(result)
    notices, shares = [], []
    for kind, among, doubt in (
        ("rule", revision.spec.rules, "not checked, and may be broken"),
        ("goal", revision.spec.goals, "not checked, and this work may be impossible"),
    ):
        if off := revision.off(kind):
            notices.append(Notice(f"{kind}s off", f"{join_words(off, 12)}: {doubt}"))
            shares.append(f"{len(off):,} of {count(len(among), kind)}")
    if shares:
        less = f"with {join_words(shares)} switched off"
        if result.verdict == "VERIFIED":
            word, headline, tone = "PARTLY CHECKED", f"{less}, the rest hold; the project is not proven", "doubt"
        else:
            word, headline, tone = result.verdict, f"{less}, {headline}", tone if tone == "bad" else "doubt"
    return Banner(word, headline, notices + wording.notices(result), tone)


def recorded(replayed: Replayed | None, edits: int, is_paused: bool) -> str:
    """What becomes of the recorded conversations. It is as tall while they are played, so that no control jumps."""
    titles = ["The last edit", "All edits since the start"][:edits]
    if replayed is None:
        doing = "not played under these settings; press Check again" if is_paused else "being played \u2026"
        lines: list[Block] = [Fold(Muted(title), []) for title in titles]
        return shown(Fold((Strong("Recorded conversations"), Muted(f" {doing}")), []), *lines)
    backtest = replayed.backtest
    verdict = backtests.verdict(traffic.BacktestGate(backtest, "pass"))
    summary = (Strong("Recorded conversations "), Badge(verdict.word, verdict.tone), f" {verdict.headline}")
    details = [Facts(verdict.notices), *replayed.tables, Paragraph(Muted(_OPEN_ONE))]
    changed = zip(titles, (replayed.by_last_edit, replayed.since_start), strict=False)
    return shown(Fold(summary, details), *(_changed_conversations(*each) for each in changed))


def _changed_conversations(title: str, changed: Sequence[ChangedConversation]) -> Block:
    if not changed:
        return Fold((Strong(title), ": no conversation changes"), [Paragraph("Every recorded call fares as it did.")])
    changed = sorted(changed, key=lambda each: each.before.fate is each.after.fate)
    moves = Counter((each.before.fate, each.after.fate) for each in changed)
    told = "; ".join(
        f"{number:,} " + (f"still {new}, with another call changed" if old is new else f"{old} \u2192 {new}")
        for (old, new), number in moves.items()
    )
    listed = changed[:_MOST_CHANGED]
    rows: list[list[Content]] = []
    for name, before, after, number in listed:
        old, new = (each.calls[number - 1] if number else None for each in (before, after))
        call = "" if new is None else Verbatim(f"{number}.\u00a0{traffic.call_text(new, 90)}")
        why = "" if old is None or new is None else traffic.clipped(new.reason or f"it runs; before, {old.reason}", 200)
        rows.append(
            [Unbroken(traffic.short_name(name)), traffic.badge(before.fate), traffic.badge(after.fate), call, why]
        )
    blocks: list[Block] = [Table(["Conversation", "Before", "Now", "First call that changes", "Why"], rows)]
    if rest := len(changed) - len(listed):
        blocks.append(Paragraph(Muted(f"{rest:,} more are not shown; changes() of a backtest lists them all.")))
    names = ", ".join(traffic.short_name(each.name) for each in listed[:2]) + ", \u2026" * (len(changed) > 2)
    return Fold((Strong(title), f": {told} ", Muted(f"({names})")), blocks)


def repair_verdict(repair: Repair, blocked_goals: object) -> str:
    verdict = changes.repair_verdict(repair)
    if blocked_goals and not repair.edits:
        advice = Notice("next", "If you can do without that work, switch off the blocked goals and repair again.")
        verdict = replace(verdict, notices=[advice, *verdict.notices])
    return shown(verdict)


def _folded_if_long(table: Table, summary: str) -> Block:
    return Fold(summary, [table]) if len(table.rows) > _MOST_ROWS else table


def _tally(checks: Iterable[tuple[str, Check]]) -> str:
    counts = Counter((kind, check.status) for kind, check in checks)
    return ", ".join(f"{count(number, kind)} {status}" for (kind, status), number in counts.items())


def since_the_start(comparison: Comparison | None, others: Sequence[Notice], diff: str, had_rules: bool) -> str:
    """There is no `comparison` until the start has been checked to its end."""
    unfinished = "The check of the start has not finished, so there are no statuses to compare with yet."
    unfinished = unfinished if had_rules else "The start had no rules, so there are no statuses to compare with."
    statuses: Block = (
        Paragraph(Muted(unfinished)) if comparison is None else changes.changed_statuses(comparison, NOTEBOOK, _OFF)
    )
    if isinstance(statuses, Table):
        statuses = _folded_if_long(statuses, f"{len(statuses.rows)} rules and goals changed their status")
    return shown(Group([statuses, Facts(others), Diff(diff.split("\n") if diff else [])], "Changed since the start"))


def details(result: Result, off: Iterable[tuple[str, str]]) -> str:
    """The statuses and the witnesses. The routes are left out, since they take far longer than the verdict."""
    checks = wording.checks(result)
    is_long = len(checks) > _MOST_ROWS
    rows = [[_OFF, wording.subject(kind, key), "not checked"] for kind, key in off]
    rows += [
        [wording.badge(check.status), wording.subject(kind, check.id), wording.summary(check)]
        for kind, check in checks
        if not (is_long and check)
    ]
    blocks = [_folded_if_long(Table(["Status", "Rule or goal", "Detail"], rows), _tally(checks))]
    if is_long and (held := [(kind, check) for kind, check in checks if check]):
        blocks.append(Paragraph(Muted(f"The tab Checks also lists {_tally(held)}.")))
    harmful = [witness for witness in result.witnesses if witness.kind != "goal"]
    for place, witness in enumerate(harmful[: witnesses.MOST_IN_A_NOTEBOOK]):
        is_open = place < witnesses.OPENED and witness.id != "UNREVIEWED_ACTIONS"
        path = witnesses.path(witness, NOTEBOOK, pictured=is_open)
        blocks.append(Fold(witnesses.title(witness, NOTEBOOK), path, is_open, is_item=True))
    return shown(*blocks)


def _line(phrase: Phrase) -> str:
    return _for_controls(html.framed(html.HtmlWriter().phrase(phrase)))


def says(kind: str, entry: Rule | Goal) -> str:
    return _line((Strong(entry.id), Muted(f" {kind} \u00b7 {meanings.meaning(entry, 3)}")))


def check_status(check: Check | None, is_on: bool) -> str:
    return _line(wording.badge(check.status) if check is not None else Muted("\u2026") if is_on else _OFF)


def one_route(route: Route, result: Result) -> str:
    steps = "" if route.steps is None else Muted(f" \u00b7\u00a0{count(route.steps, 'step')}")
    head = (exposure.badge(routes.standing(route, result)), " ", Strong(route.rule), f" {routes.ends(route)}", steps)
    reason = [] if route.accepted is None else [Paragraph((Muted("Reason:"), f" {route.accepted}"))]
    return shown(Paragraph(head), *reason)


def route_map(result: Result) -> str:
    """Every route in one heat map, whose rows open into the tools."""
    return html.fragment(*exposure.overview(result, NOTEBOOK))


def all_routes(result: Result) -> str:
    if not result.routes:
        return _line("No route was found among the rules that are on.")
    tally = routes.tally(result.routes, result)
    if len(result.routes) > _MOST_ROWS:
        return shown(Fold(tally, exposure.overview(result, NOTEBOOK)))
    return _line((f"{tally}. ", Muted("A route is one distinct way to break a rule.")))


def walked(walk: Walk, about: str) -> str:
    """The calls around the present one, and the state after it."""
    first = max(0, min(walk.position - 4, len(walk.steps) - 7))
    callers, start = wording.callers(walk.steps), (Strong("Start"), " ", starts.in_words(walk.start))
    calls = {
        number: _call(number, walk.steps[number - 1], callers[number - 1]) if number else start
        for number in range(first, min(first + 7, len(walk.steps)) + 1)
    }
    if walk.pending:
        about += f" The next call will find that {starts.in_words(walk.pending)}."
    template = html.environment("policyfuzz.notebook").get_template("walk.html")
    broken, reached = join_words(walk.broken), join_words(walk.reached)
    markup = template.render(w=html.HtmlWriter(), walk=walk, about=about, calls=calls, broken=broken, reached=reached)
    return _for_controls(html.framed(markup))


def _call(number: int, step: Step, caller: str) -> Phrase:
    failed = (Badge("failed", "plain"), " ") if step.failed else ""
    met = Muted(f"({wording.meanwhile(step)}) ") if step.facts else ""
    if step.period:
        return Strong(number), f" {wording.event(step)} ", met, Muted("; ".join(wording.restarts(step)))
    head = (Strong(number), f" {caller} ", Verbatim(step.call), " ", met, failed)
    if not step.happened:
        return head, Badge("refused", "doubt"), f" {step.reason}"
    breaks = (" ", Badge(f"breaks {join_words(step.breaks)}", "bad")) if step.breaks else ""
    return head, Muted(f"by {wording.permitted_by(step)}"), breaks


def setting_text(value: object) -> str:
    return "" if value is None else str(value)


def other_changes(first: Revision, now: Revision) -> list[Notice]:
    """All that differs from the start besides the permissions, budgets and approver."""
    found = [Notice(f"{kind}s off", ", ".join(now.off(kind))) for kind in ("rule", "goal") if now.off(kind)]
    if added := [key for key in now.spec.rules if key not in first.spec.rules]:
        found.append(Notice("rules added", ", ".join(added)))
    for name, label in SETTINGS.items():
        old, new = (setting_text(getattr(each.settings, name)) or "not set" for each in (first, now))
        if old != new:
            found.append(Notice(label, f"{old} \u2192 {new}"))
    if now.loaded is not first.loaded and now.loaded and now.loaded.source:
        found.append(Notice("baseline", f"{now.loaded.source.name}, with {count(len(now.loaded.reasons), 'route')}"))
    for reason in dict.fromkeys(each.reason for each in now.accepted.values()):
        routes = [str(key) for key, each in now.accepted.items() if each.reason == reason]
        found.append(Notice(f"{count(len(routes), 'route')} accepted", f"{join_words(routes, 3)}. Reason: {reason}"))
    return found


def plain_words(error: Exception) -> str:
    """With no error number, and no place in a file that the user never saw."""
    if isinstance(error, ProjectError):
        faults = [each for each in error.diagnostics if each.severity == "error"]
        if all(each.where is None or each.where.file.startswith("<") for each in faults):
            return "\n".join(each.message + (f" ({each.hint})" if each.hint else "") for each in faults)
    if isinstance(error, NotADirectoryError | FileExistsError):
        return "a part of that path is a file, not a folder"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return str(error)
