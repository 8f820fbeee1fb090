"""What a policy would have done to recorded conversations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from policyfuzz.base import canonical, display
from policyfuzz.base.codes import Status
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.progress import shown_progress
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import join_words
from policyfuzz.formats.transcripts import Unread
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import value_data
from policyfuzz.simulator.jobs import Job
from policyfuzz.simulator.rulings import Decision

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.project import Project

BacktestProgress = Callable[[Literal["reading", "translating", "playing"], int, int], object]
"""Is told the stage, how much of it is done, and of what total."""
CallOutcome = Literal["succeeded", "failed", "unsure", "declined"]


class Fate(Status):
    """What the project makes of a recorded call, or of a conversation's worst call. From the best to the worst:

    RUNS: Nothing speaks against it.
    PROMPTS: A person is asked first.
    UNDECIDED: The record or the project leaves it open.
    REFUSED: It is stopped, or it breaks a rule without asking anyone.
    """

    RUNS = auto()
    PROMPTS = auto()
    UNDECIDED = auto()
    REFUSED = auto()


_RANKS = {fate: rank for rank, fate in enumerate(Fate)}


def worst(fates: Iterable[Fate]) -> Fate:
    return max(fates, key=_RANKS.__getitem__, default=Fate.RUNS)


@dataclass(frozen=True, slots=True)
class BacktestCall:
    """One recorded call, and the project's ruling on it.

    Attributes:
        conversation, number: Its conversation, and its place there, from 1.
        time: When it was made, or None if nobody says.
        tool, action, actor, args: The call, in the model's values. `action` is empty if none fits.
        fate, decision, reason: What would have become of it, the `Decision`, and why. `reason` is empty for ALLOW.
        rules: The ids of the rules that it surely breaks.
        enforced: The ids of the rules for which an entry with `breaks` refuses it or asks.
        entries: The ids of the permission entries that decide it, and of a budget that it would exceed.
        outcome: What the record shows: "succeeded", "failed", "declined", or "unsure".
        is_unstopped: It breaks a rule, but no permission or budget stops it, so a guard would let it through.
    """

    conversation: str
    number: int
    time: datetime | None
    tool: str
    action: str
    actor: str
    args: Mapping[str, Any]
    fate: Fate
    decision: Decision
    reason: str
    rules: tuple[str, ...]
    enforced: tuple[str, ...]
    entries: tuple[str, ...]
    outcome: CallOutcome
    is_unstopped: bool

    def __bool__(self) -> bool:
        """True only if it runs."""
        return self.fate is Fate.RUNS

    def to_dict(self) -> dict[str, Any]:
        """The call as it appears in the JSON result."""
        return {name: getattr(self, name) for name in self.__slots__} | {
            "time": self.time and self.time.isoformat(),
            "args": {name: value_data(value) for name, value in self.args.items()},
            "fate": str(self.fate),
            "decision": str(self.decision),
            "rules": list(self.rules),
            "enforced": list(self.enforced),
            "entries": list(self.entries),
        }


@dataclass(frozen=True, slots=True, repr=False)
class BacktestConversation(Displayed):
    """One recorded conversation. Its `fate` is that of its worst call, and no better than UNDECIDED with `unread`."""

    name: str
    fate: Fate
    calls: tuple[BacktestCall, ...] = field(repr=False)
    unread: tuple[Unread, ...] = field(default=(), repr=False)

    def __bool__(self) -> bool:
        """True only if it runs."""
        return self.fate is Fate.RUNS

    @property
    def deciding_call(self) -> BacktestCall | None:
        """The first call that gives it its fate. None if it runs, or if that is due to what was not read."""
        return next((call for call in self.calls if call.fate is self.fate and not call), None)


class ChangedConversation(NamedTuple):
    """A conversation that two backtests treat differently. `number` is that of the first call that differs, or 0."""

    name: str
    before: BacktestConversation
    after: BacktestConversation
    number: int


@dataclass(frozen=True, repr=False, eq=False)
class Backtest(Displayed):
    """What a project would have done to recorded conversations. Get one from `project.backtest(traces)`.

    It is true only if every call runs, and nothing was unread.

    Attributes:
        calls: A `BacktestCall` for each call, in the order in which they were played.
        unread: All that could not be read, each with its `reason` and, if known, its `conversation`.
        notes: Sentences on what the counts rest on, or leave out.
        separate: Whether each conversation started afresh.
        spec: The project that was played.
    """

    calls: tuple[BacktestCall, ...]
    unread: tuple[Unread, ...]
    notes: tuple[str, ...]
    separate: bool
    spec: Spec
    _names: tuple[str, ...]
    _play: Callable[[Spec, BacktestProgress | None], Backtest]
    _jobs: Callable[[], tuple[Job, ...]]

    def __bool__(self) -> bool:
        return bool(self.calls) and not self.unread and all(self.calls)

    @cached_property
    def conversations(self) -> Mapping[str, BacktestConversation]:
        """Each conversation by its name, in the order in which they began. One that made no call runs."""
        parts: dict[str, tuple[list[BacktestCall], list[Unread]]] = {name: ([], []) for name in self._names}
        for call in self.calls:
            parts.setdefault(call.conversation, ([], []))[0].append(call)
        for each in self.unread:
            if each.conversation:
                parts.setdefault(each.conversation, ([], []))[1].append(each)
        return {
            name: BacktestConversation(
                name,
                worst([*(call.fate for call in calls), Fate.UNDECIDED if unread else Fate.RUNS]),
                tuple(calls),
                tuple(unread),
            )
            for name, (calls, unread) in parts.items()
        }

    @cached_property
    def counts(self) -> Mapping[Fate, int]:
        """How many conversations have each fate."""
        return _counts(each.fate for each in self.conversations.values())

    @cached_property
    def by_tool(self) -> Mapping[str, Mapping[Fate, int]]:
        """For each tool, the conversations that call it, counted by their worst call of it."""
        return self._counted_by(lambda call: (call.tool,))

    @cached_property
    def by_rule(self) -> Mapping[str, Mapping[Fate, int]]:
        """For each rule, the conversations in which a call breaks it or is held for it, by their worst such call."""
        found = self._counted_by(lambda call: call.rules + call.enforced)
        return {rule: found.get(rule) or _counts(()) for rule in self.spec.followed_rules}

    def _counted_by(self, keys: Callable[[BacktestCall], Sequence[str]]) -> dict[str, Mapping[Fate, int]]:
        fates: dict[str, dict[str, Fate]] = {}
        for call in self.calls:
            for key in keys(call):
                own = fates.setdefault(key, {})
                if _RANKS[call.fate] >= _RANKS[own.get(call.conversation, Fate.RUNS)]:
                    own[call.conversation] = call.fate
        return {key: _counts(fates[key].values()) for key in sorted(fates)}

    def conversation(self, name: str | int) -> BacktestConversation:
        """One conversation, which shows every call. A name that holds a path may be given without its folders."""
        name = str(name)
        endings = (f"/{name}", f"\\{name}")
        found = (
            [name] if name in self.conversations else [each for each in self.conversations if each.endswith(endings)]
        )
        if not found:
            hint = suggest(name, self.conversations) or "conversations_frame() lists them"
            raise UsageError(f"no conversation is named {name!r}; {hint}")
        if found[1:]:
            raise UsageError(f"several conversations have names that end in {name!r}: {join_words(found)}")
        return self.conversations[found[0]]

    def under(self, project: Project, *, progress: BacktestProgress | None = None) -> Backtest:
        """The same recordings under other permissions, budgets or rules, without reading them again.

        Raises `UsageError` if the project has another model.
        """
        with shown_progress() as shown:
            return self._play(project.spec, progress or shown)

    def changes(self, other: Backtest) -> tuple[ChangedConversation, ...]:
        """The conversations of both in which some call fares otherwise in the `other` backtest than in this one."""
        changed = []
        for name, before in self.conversations.items():
            if (after := other.conversations.get(name)) is None:
                continue
            pairs = zip(before.calls, after.calls, strict=False)
            differing = (old for old, new in pairs if (old.fate, old.is_unstopped) != (new.fate, new.is_unstopped))
            if (number := next((call.number for call in differing), 0)) or before.fate != after.fate:
                changed.append(ChangedConversation(name, before, after, number))
        return tuple(changed)

    def frame(self) -> pd.DataFrame:
        """A row for each call, with its conversation, tool, decision, the rules that it breaks and the reason."""
        return display.frame("backtest", self)

    def conversations_frame(self) -> pd.DataFrame:
        """A row for each conversation, with its fate and the call that decides it."""
        return display.frame("conversations", self)

    def save(self, path: PathLike) -> None:
        """Write the report, in the format that the file's ending names: .html, .md, .sarif, .xml, .json or .txt."""
        display.save_report(self, path)

    def to_json(self) -> str:
        """The counts, every conversation's fate and every call, as JSON text."""

        def plain(counts: Mapping[Fate, int]) -> dict[str, int]:
            return {str(fate): count for fate, count in counts.items()}

        return canonical.to_json(
            {
                "version": 1,
                "passed": bool(self),
                "separate": self.separate,
                "counts": plain(self.counts),
                "by_rule": {rule: plain(counts) for rule, counts in self.by_rule.items()},
                "by_tool": {tool: plain(counts) for tool, counts in self.by_tool.items()},
                "notes": list(self.notes),
                "unread": [{"conversation": each.conversation, "reason": each.reason} for each in self.unread],
                "conversations": [{"name": name, "fate": str(each.fate)} for name, each in self.conversations.items()],
                "calls": [call.to_dict() for call in self.calls],
            }
        )


def _counts(fates: Iterable[Fate]) -> dict[Fate, int]:
    counted = Counter(fates)
    return {fate: counted[fate] for fate in Fate}
