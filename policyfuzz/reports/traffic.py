"""A backtest in words and counts, which its report, its alerts and the workbench share.

A *cause* is what keeps a call from running: a rule, or else a permission entry or a budget, or else its decision.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from policyfuzz.base.text import count, join_words
from policyfuzz.formats.transcripts import Unread
from policyfuzz.reports import positions
from policyfuzz.reports.model import Badge, Tone
from policyfuzz.runtime.backtests import Backtest, BacktestCall, BacktestConversation, Fate, worst
from policyfuzz.simulator.rulings import Decision
from policyfuzz.simulator.steps import Call

PromptPolicy = Literal["undecided", "pass", "fail"]
WORST_FIRST = tuple(reversed(Fate))
TONES: dict[Fate, Tone] = {Fate.REFUSED: "bad", Fate.UNDECIDED: "doubt", Fate.PROMPTS: "accepted", Fate.RUNS: "good"}
_WOULD = {Fate.REFUSED: "be refused", Fate.UNDECIDED: "be undecided", Fate.PROMPTS: "prompt", Fate.RUNS: "run"}
_LONGEST_NAME = 40
_BY_FATE = {
    Fate.REFUSED: "a fact that no result has revealed",
    Fate.UNDECIDED: "something that is not known",
    Fate.PROMPTS: "a missing approval",
}
_BY_DECISION = {
    Decision.DENY: "no entry permits it",
    Decision.ERROR: "a call that is malformed or cannot work",
    Decision.UNKNOWN: "a tool that the project lacks",
}


@dataclass(frozen=True)
class BacktestGate:
    """A backtest as a step of CI. Nobody knows how a person would answer, so `prompts` says how those count."""

    backtest: Backtest
    prompts: PromptPolicy = "undecided"

    @property
    def fate(self) -> Fate:
        """That of the worst conversation. Something unread may belong to none, and still leaves the whole undecided."""
        is_whole = self.backtest.calls and not self.backtest.unread
        found = [fate for fate, number in self.backtest.counts.items() if number]
        return worst([*found, Fate.RUNS if is_whole else Fate.UNDECIDED])

    def code_of(self, fate: Fate) -> int:
        prompt = {"pass": 0, "fail": 1, "undecided": 3}[self.prompts]
        return {Fate.RUNS: 0, Fate.PROMPTS: prompt, Fate.UNDECIDED: 3, Fate.REFUSED: 1}[fate]

    @property
    def exit_code(self) -> int:
        """A failure outranks what is undecided, as it does in a check."""
        fates = {self.fate, *(call.fate for call in self.backtest.calls)}
        return max(map(self.code_of, fates), key=(0, 3, 1).index)

    def to_json(self) -> str:
        return self.backtest.to_json()


class StopCause(NamedTuple):
    """`kind` is rule, permission or budget, with its id as the `name`. Any other cause has only words as its name."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()


def causes(backtest: Backtest, call: BacktestCall) -> list[StopCause]:
    if call:
        return []
    if rules := dict.fromkeys(call.rules + call.enforced):
        found = [StopCause("rule", rule) for rule in rules]
    else:
        effect = {Fate.REFUSED: "deny", Fate.PROMPTS: "ask"}.get(call.fate)
        covering = backtest.spec.permissions_by_action.get(call.action, ())
        found = [
            StopCause("permission", each.id) for each in covering if each.effect == effect and each.id in call.entries
        ]
    if call.fate is Fate.REFUSED:
        charged = backtest.spec.budgets_by_action.get(call.action, ())
        found += [StopCause("budget", each.id) for each in charged if each.id in call.entries]
    return found or [StopCause("", _BY_DECISION.get(call.decision) or _BY_FATE[call.fate])]


def stops(backtest: Backtest) -> dict[StopCause, list[BacktestCall]]:
    """The calls that each cause keeps from running."""
    found: dict[StopCause, list[BacktestCall]] = {}
    for call in backtest.calls:
        for cause in causes(backtest, call):
            found.setdefault(cause, []).append(call)
    return found


def calls_by_tool(backtest: Backtest) -> dict[str, list[BacktestCall]]:
    found: dict[str, list[BacktestCall]] = {}
    for call in backtest.calls:
        found.setdefault(call.tool, []).append(call)
    return dict(sorted(found.items()))


def tally(calls: Iterable[BacktestCall]) -> Mapping[Fate, int]:
    """How many conversations have each fate, going by the worst of these calls in each."""
    seen, counts = set[str](), Counter[Fate]()
    listed = list(calls)
    for fate in WORST_FIRST:
        names = {call.conversation for call in listed if call.fate is fate} - seen
        counts[fate] = len(names)
        seen |= names
    return counts


def sample(backtest: Backtest, conversations: Sequence[BacktestConversation], most: int) -> list[BacktestConversation]:
    """Up to `most`, taken from each cause in turn, so that a common cause cannot hide a rare one."""
    if len(conversations) <= most:
        return list(conversations)
    alike: dict[object, list[BacktestConversation]] = {}
    for each in conversations:
        call = each.deciding_call
        alike.setdefault(None if call is None else (call.tool, *causes(backtest, call)), []).append(each)
    in_turn = (each for row in itertools.zip_longest(*alike.values()) for each in row if each is not None)
    chosen = {each.name for each in itertools.islice(in_turn, most)}
    return [each for each in conversations if each.name in chosen]


def badge(fate: Fate) -> Badge:
    return Badge(str(fate), TONES[fate])


def in_words(counts: Mapping[Fate, int]) -> str:
    return join_words(f"{counts[fate]:,} would {_WOULD[fate]}" for fate in WORST_FIRST if counts[fate])


def headline(backtest: Backtest) -> str:
    total, unread = len(backtest.conversations), len(backtest.unread)
    told = f"of {count(total, 'conversation')}, {in_words(backtest.counts)}" if total else "no conversation was read"
    return told + (f"; {count(unread, 'piece')} of the recordings could not be read" if unread else "")


def call_text(call: BacktestCall, most: int | None = None) -> str:
    text = str(Call(call.action or call.tool, call.args))
    return text if most is None else clipped(text, most)


def short_name(name: str) -> str:
    """A conversation with no id is named after its file. `Backtest.conversation` also takes the end of such a name."""
    return name if len(name) <= _LONGEST_NAME else name.replace("\\", "/").rpartition("/")[2] or name


def unread_text(piece: Unread) -> str:
    """With no absolute path, since reports are passed on."""
    return piece.reason.replace(piece.file, positions.relative_path(piece.file), 1) if piece.file else piece.reason


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
