"""The report of a backtest: what would have become of recorded conversations, in sum and one by one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from policyfuzz.base.text import count, join_words
from policyfuzz.reports import traffic, wording
from policyfuzz.reports.builders import backtest_alerts
from policyfuzz.reports.model import (
    Banner,
    Block,
    Bullets,
    Card,
    Chapter,
    Content,
    Fold,
    Group,
    Medium,
    Muted,
    Notice,
    Paragraph,
    Phrase,
    Report,
    Strong,
    Table,
    Unbroken,
    Verbatim,
)
from policyfuzz.reports.traffic import WORST_FIRST, BacktestGate, clipped, unread_text
from policyfuzz.runtime.backtests import Backtest, BacktestCall, BacktestConversation, Fate

_FEW_UNREAD, _MOST_UNREAD = 3, 50
_MOST_CALLS = 20  # of a conversation in a list; opened by itself, it shows all
_LONGEST_CALL, _LONGEST_REASON = 160, 300
_CLAIM = (
    "A backtest is about these recordings alone, and proves nothing about other calls. "
    "What follows a stopped call is judged as it was recorded."
)


class _Row(NamedTuple):
    """A rule or a tool, with the conversations that it concerns and one of its worst calls."""

    name: str
    counts: Mapping[Fate, int]
    example: BacktestCall


def of_backtest(backtest: Backtest, medium: Medium) -> Report:
    return of_gate(BacktestGate(backtest), medium)


def of_gate(gate: BacktestGate, medium: Medium) -> Report:
    backtest = gate.backtest
    return Report(
        _in_full(backtest, medium) if medium.folds else _in_brief(backtest),
        verdict(gate),
        title="policyfuzz backtest",
        about=wording.project_headline(backtest.spec),
        small_print=[Paragraph(Muted(_CLAIM))],
        is_searchable=True,
        alerts=partial(backtest_alerts.log, gate),
        tests=partial(backtest_alerts.suite, gate),
    )


def of_conversation(conversation: BacktestConversation, medium: Medium) -> Report:
    return Report([Card(_title(conversation), _calls(conversation, whole=True))], title="policyfuzz backtest")


def verdict(gate: BacktestGate) -> Banner:
    backtest, headline = gate.backtest, traffic.headline(gate.backtest)
    notices = [Notice("unread", clipped(unread_text(each), _LONGEST_REASON)) for each in backtest.unread[:_FEW_UNREAD]]
    if rest := len(backtest.unread[_FEW_UNREAD:]):
        notices.append(Notice("unread", f"{count(rest, 'more piece')}; `unread` and the JSON have them all"))
    notices += [Notice("note", note) for note in backtest.notes]
    if gate.fate is Fate.PROMPTS and gate.prompts == "undecided":
        notices.append(Notice("note", "A prompt is no pass, since a person may say no. In CI, see --prompts."))
    result = {0: "PASS", 1: "FAIL", 3: "INCONCLUSIVE"}[gate.exit_code]
    opening = [f"Result: {result}", f"{gate.fate}: {headline}"]
    return Banner(str(gate.fate), headline, notices, traffic.TONES[gate.fate], opening)


def _tallies(backtest: Backtest) -> Iterator[tuple[str, str, list[_Row]]]:
    """The title, the first header and the rows of each, with the row that stops most first."""
    by_cause = {str(cause): calls for cause, calls in traffic.stops(backtest).items()}
    for title, header, groups in (("rule", "Cause", by_cause), ("tool", "Tool", traffic.calls_by_tool(backtest))):
        rows = [
            _Row(name, traffic.tally(calls), min(calls, key=lambda call: WORST_FIRST.index(call.fate)))
            for name, calls in groups.items()
        ]
        rows.sort(key=lambda row: [-row.counts[fate] for fate in WORST_FIRST])
        if rows:
            yield f"Conversations by {title}", header, rows


def _with_fate(backtest: Backtest, fate: Fate) -> list[BacktestConversation]:
    return [each for each in backtest.conversations.values() if each.fate is fate]


def _more_rows(rest: Sequence[_Row]) -> list[Block]:
    names = join_words((row.name for row in rest), 3)
    return [Paragraph(Muted(f"... and {len(rest):,} more, which frame() and the JSON have: {names}"))] if rest else []


def _more_conversations(left_out: int, how: str) -> list[Block]:
    told = f"{count(left_out, 'more conversation')} not shown; {how} opens any one."
    return [Paragraph(Muted(told))] if left_out else []


def _in_brief(backtest: Backtest) -> Iterator[Block]:
    for fate in WORST_FIRST[:-1]:
        if members := _with_fate(backtest, fate):
            shown = traffic.sample(backtest, members, 5)
            cards = [Card(_name(each), [Paragraph(_first_stop(each))]) for each in shown]
            more = _more_conversations(len(members) - len(shown), "--conversation ID, or conversation(id) in Python,")
            yield Group([*cards, *more], f"{fate}: {count(len(members), 'conversation')}")
    for title, header, rows in _tallies(backtest):
        table = Table([header, "Conversations"], [[row.name, traffic.in_words(row.counts)] for row in rows[:20]])
        yield Group([table, *_more_rows(rows[20:])], title)


def tables(backtest: Backtest, most_rows: int) -> Iterator[Block]:
    for title, header, rows in _tallies(backtest):
        yield Chapter(title, [_table(header, rows[:most_rows]), *_more_rows(rows[most_rows:])])


def _in_full(backtest: Backtest, medium: Medium) -> Iterator[Block]:
    yield from tables(backtest, 200 if medium.standalone else 30)
    if len(backtest.unread) > _FEW_UNREAD:
        reasons = [clipped(unread_text(each), _LONGEST_REASON) for each in backtest.unread[:_MOST_UNREAD]]
        which = f"The first {len(reasons)} of " * (len(reasons) < len(backtest.unread))
        yield Fold(f"{which}{count(len(backtest.unread), 'piece')} that could not be read", [Bullets(reasons)])
    is_page = medium.standalone and medium.draws
    most = 200 if is_page else 12 if medium.standalone else 40
    how = "policyfuzz backtest --conversation ID" if medium.standalone else "backtest.conversation(id)"
    folds: list[Block] = []
    for fate in WORST_FIRST:
        if members := _with_fate(backtest, fate):
            shown = traffic.sample(backtest, members, most // 4 if fate is Fate.RUNS else most)
            listed = [Fold(_title(each), _calls(each), printed="if opened", is_item=True) for each in shown]
            blocks = [Group(listed, noun="conversation"), *_more_conversations(len(members) - len(shown), how)]
            is_open = not folds and fate is not Fate.RUNS and len(shown) <= 12
            folds.append(Fold((traffic.badge(fate), f" {count(len(members), 'conversation')}"), blocks, is_open))
    if folds:
        yield Chapter("Each conversation", folds)


def _table(header: str, rows: Sequence[_Row]) -> Table:
    fates = [fate for fate in WORST_FIRST if any(row.counts[fate] for row in rows)]
    made: list[list[Content]] = []
    for name, counts, call in rows:
        numbers = [f"{counts[fate]:,}" if counts[fate] else Muted("\u2013") for fate in fates]
        # Where a rule stops the call, the reason would only name that rule again.
        told = traffic.call_text(call, 70) if call.rules else clipped(call.reason, 120)
        example = (Unbroken(traffic.short_name(call.conversation)), Muted(f" \u00b7 {told}"))
        made.append([Unbroken(name), *numbers, "" if call else example])
    return Table([header, *(fate.capitalize() for fate in fates), "For example"], made)


def _name(conversation: BacktestConversation) -> Phrase:
    return Strong(traffic.short_name(conversation.name)), Muted(f" ({count(len(conversation.calls), 'call')})")


def _title(conversation: BacktestConversation) -> Phrase:
    call, told = conversation.deciding_call, " not read whole" if conversation.unread else ""
    if call is not None:
        rules = join_words(call.rules + call.enforced, 2)
        told = f" at call {call.number}, {call.tool}" + (rules and f": {rules}")
    return traffic.badge(conversation.fate), " ", _name(conversation), told


def _first_stop(conversation: BacktestConversation) -> list[Phrase]:
    if (call := conversation.deciding_call) is None:
        return [f"unread: {clipped(unread_text(each), _LONGEST_REASON)}" for each in conversation.unread[:1]]
    return [f"{call.number}. {traffic.call_text(call, 110)}", f"   {clipped(call.reason, _LONGEST_REASON)}"]


def _calls(conversation: BacktestConversation, whole: bool = False) -> list[Block]:
    calls = conversation.calls
    kept = range(len(calls)) if whole or len(calls) <= _MOST_CALLS else _worth_showing(conversation)
    lines: list[Phrase] = []
    for last, position in zip([-1, *kept], [*kept, len(calls)], strict=True):
        if gap := position - last - 1:
            lines.append(Muted(f"... {count(gap, 'call')} not shown"))
        if position < len(calls):
            lines += _call_lines(calls[position], whole)
    unread = conversation.unread if whole else conversation.unread[:_FEW_UNREAD]
    lines += [(wording.badge("UNREAD"), f" {unread_text(each)}") for each in unread]
    if rest := len(conversation.unread) - len(unread):
        lines.append(Muted(f"... {count(rest, 'more piece')} unread"))
    return [Paragraph(lines)]


def _worth_showing(conversation: BacktestConversation) -> list[int]:
    """The positions of the first stopped calls, and of those that lead up to the deciding one."""
    calls, deciding, half = conversation.calls, conversation.deciding_call, _MOST_CALLS // 2
    first = max(0, next((position for position, call in enumerate(calls) if call is deciding), 0) - half + 1)
    stopped = [position for position, call in enumerate(calls) if not call]
    return sorted({*range(first, first + half), *stopped[:half]})


def _call_lines(call: BacktestCall, whole: bool) -> list[Phrase]:
    text = Verbatim(traffic.call_text(call, None if whole else _LONGEST_CALL))
    ended = Muted(f" ({call.outcome})") if call.outcome in ("failed", "declined") else ""
    if call:
        return [(f"{call.number}. ", text, ended)]
    why = call.reason if whole else clipped(call.reason, _LONGEST_REASON)
    return [(f"{call.number}. ", traffic.badge(call.fate), " ", text, ended), ("\u00a0" * 3, Strong(why))]
