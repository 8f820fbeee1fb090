"""A backtest for CI systems: an alert for each thing that stops calls, and a test for each tool.

Neither grows with the number of conversations. Each names a few, and counts the rest.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from policyfuzz.base import canonical
from policyfuzz.base.text import count, join_words
from policyfuzz.formats.transcripts import Unread
from policyfuzz.language.spec import Entry, Spec
from policyfuzz.reports import positions, traffic
from policyfuzz.reports.model import Alert, AlertKind, AlertLog, Setback, Suite, SuiteCase
from policyfuzz.reports.traffic import WORST_FIRST, BacktestGate, StopCause
from policyfuzz.runtime.backtests import BacktestCall, Fate, worst

_MOST_EXAMPLES, _MOST_UNREAD = 20, 100
_ADVICE = {
    Fate.REFUSED: "Read them with 'policyfuzz backtest --conversation ID'. If the work is right, allow it.",
    Fate.UNDECIDED: "This is no pass. Give what is missing with --start, --assume or --now, or in the project.",
    Fate.PROMPTS: "A person would be asked. Use --prompts to say whether that passes or fails.",
}
_UNREAD = AlertKind(
    "backtest/UNREAD",
    "A part of the recordings could not be read",
    "It may hold calls, so the backtest cannot pass.",
    "Correct the recording, or leave it out.",
    tags=["policyfuzz"],
)


def _line(call: BacktestCall) -> str:
    where = f"conversation {traffic.short_name(call.conversation)}, call {call.number}"
    return f"{where}, {traffic.call_text(call, 160)}: {call.fate}: {traffic.clipped(call.reason, 300)}"


def _position(spec: Spec, cause: StopCause, call: BacktestCall) -> positions.Position:
    """The rule, the entry or the budget; or else the action; or else where the action would have to be added."""
    listed: dict[str, Sequence[Entry]] = {"permission": spec.entries, "budget": spec.budgets}
    listed["rule"] = list(spec.followed_rules.values())
    named = (each for each in listed.get(cause.kind, ()) if each.id == cause.name)
    if entry := next(named, spec.model.actions.get(call.action)):
        return positions.of_place(entry.place)
    return positions.of_location(spec.sections["actions"].place.location(key=True))


def _of_stops(gate: BacktestGate) -> Iterator[Alert]:
    for cause, stopped in traffic.stops(gate.backtest).items():
        for fate in WORST_FIRST:
            if not (calls := [call for call in stopped if call.fate is fate]):
                continue
            # Each cause and fate has its own id, so that dismissing a prompt cannot dismiss a later refusal.
            digest = canonical.digest([str(fate), *cause])[:16]
            title = f"Recorded calls are {fate} because of: {cause}"
            kind = AlertKind(f"backtest/{fate}/{digest}", title, title, _ADVICE[fate], cause.name, ["policyfuzz"])
            names = list(dict.fromkeys(call.conversation for call in calls))
            message = f"{fate}: {count(len(calls), 'call')} in {count(len(names), 'conversation')} "
            message += f"({join_words(map(traffic.short_name, names))}), because of: {cause}. "
            message += f"The first is in {_line(calls[0])}"
            level: Literal["error", "note"] = "error" if gate.code_of(fate) else "note"
            yield Alert(kind, level, message, _position(gate.backtest.spec, cause, calls[0]), digest, str(fate))


def _of_unread(unread: Sequence[Unread]) -> Iterator[Alert]:
    for number, each in enumerate(unread[:_MOST_UNREAD], 1):
        path, line = positions.relative_path(each.file or "<recordings>"), each.line or 1
        message = traffic.unread_text(each)
        if number == _MOST_UNREAD < len(unread):
            message += f" (and {count(len(unread) - number, 'more piece')}, which the JSON has)"
        fingerprint = f"{canonical.digest(message)[:16]}:{number}"
        yield Alert(_UNREAD, "error", message, positions.Position(path, line, 1, line), fingerprint, "UNREAD")


def log(gate: BacktestGate) -> AlertLog:
    backtest = gate.backtest
    alerts = [*_of_stops(gate), *_of_unread(backtest.unread)]
    notes = [f"{gate.fate}: {traffic.headline(backtest)}", *backtest.notes]
    return AlertLog(str(gate.fate), gate.exit_code, ["UNREAD"] * bool(backtest.unread), alerts, notes)


def _first(lines: Sequence[str], total: int, noun: str) -> list[str]:
    return [*lines, *[f"... and {count(total - len(lines), f'more {noun}')}"] * (total > len(lines))]


def _case(gate: BacktestGate, group: str, name: str, calls: Sequence[BacktestCall]) -> SuiteCase:
    stopped = sorted((call for call in calls if not call), key=lambda call: WORST_FIRST.index(call.fate))
    lines = _first([_line(call) for call in stopped[:_MOST_EXAMPLES]], len(stopped), "call")
    summary = f"Of the conversations concerned, {traffic.in_words(traffic.tally(calls))}."
    fates = {call.fate for call in stopped}
    if not (codes := set(map(gate.code_of, fates)) - {0}):
        return SuiteCase(group, name, None, [summary, *lines])
    return SuiteCase(group, name, Setback("failure" if 1 in codes else "error", str(worst(fates)), summary, lines), [])


def suite(gate: BacktestGate) -> Suite:
    """A rule that stopped nothing has no test: these calls may never have put it to one."""
    backtest, setback = gate.backtest, None
    cases = [_case(gate, "causes", str(cause), calls) for cause, calls in traffic.stops(backtest).items()]
    cases += [_case(gate, "tools", tool, calls) for tool, calls in traffic.calls_by_tool(backtest).items()]
    if backtest.unread or not backtest.calls:
        reasons = [alert.message for alert in _of_unread(backtest.unread[:_MOST_EXAMPLES])]
        setback = Setback("error", "UNREAD", _UNREAD.title, _first(reasons, len(backtest.unread), "piece"))
    output = [f"{gate.fate}: {traffic.headline(backtest)}", *backtest.notes]
    cases.append(SuiteCase("run", "the recordings are read whole", setback, output))
    properties = {"verdict": str(gate.fate), "exit_code": str(gate.exit_code)}
    return Suite(".".join(filter(None, ["policyfuzz", backtest.spec.id, "backtest"])), cases, properties)
