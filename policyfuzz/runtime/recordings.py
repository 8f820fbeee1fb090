"""Read and translate recorded conversations once, and play them under any permissions for the same model."""

from __future__ import annotations

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import count, join_words
from policyfuzz.formats.transcripts import Called, Unread, read_recordings
from policyfuzz.language.spec import ApprovalRequired, SequenceRestriction, Spec
from policyfuzz.runtime.arguments import audience_of
from policyfuzz.runtime.attempts import AttemptReader
from policyfuzz.runtime.backtests import Backtest, BacktestCall, BacktestProgress, CallOutcome, Fate
from policyfuzz.runtime.conversation_starts import with_own_cells
from policyfuzz.runtime.guard.refusals import exceeded_budget
from policyfuzz.simulator.jobs import Job, PastCall
from policyfuzz.simulator.player import SUCCESS, Attempt, play_all
from policyfuzz.simulator.rulings import ASKS_FIRST, Decision, Ruling
from policyfuzz.simulator.starts import NO_START, Start, started
from policyfuzz.simulator.steps import Call, Refusal

_CALLS_PER_REPORT = 50  # few, since the workbench cancels a backtest at a report
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_OUTCOMES: dict[bool | None, CallOutcome] = {True: "succeeded", False: "failed", None: "unsure"}
_MODEL_KEYS = ("types", "actors", "state", "stores", "actions", "timezone", "conversations")
_SAY_SCOPES = "add 'conversations: any' to the project, and give each variable its 'scope'"


@contextmanager
def _few_collections() -> Iterator[None]:
    """A long backtest keeps millions of objects and makes few cycles, so looking for those often only takes time."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _OBJECTS_BETWEEN_COLLECTIONS), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class Recording:
    """The calls of some traces, translated for one model. `options` are the keywords of `AttemptReader`."""

    @_few_collections()
    def __init__(
        self,
        spec: Spec,
        traces: object,
        options: Mapping[str, Any],
        *,
        separate: bool,
        start: Start | None,
        progress: BacktestProgress | None,
    ) -> None:
        if not isinstance(separate, bool):
            raise UsageError("`separate` must be True or False")
        started(spec, start)  # so that a wrong start is refused before the long read
        self._spec, self._options, self._separate, self._start = spec, options, separate, start
        reader = AttemptReader(_with_conversations(spec), **options)
        found = read_recordings(
            traces, reader.meanings, progress and partial(progress, "reading"), zone=spec.model.timezone
        )
        self._unread = tuple(each for each in found if isinstance(each, Unread))
        self._names = tuple({each.conversation: None for each in found if each.conversation})
        self._assume = reader.assume
        self._attempts: list[Attempt] = []
        # What stands in for an audience depends on the permissions, so such calls may have to be translated again.
        self._with_audience: dict[int, Called] = {}
        open_tools = {tool for tool, actions in spec.model.tools.items() if audience_of(actions[0])}
        found.reverse()
        for _ in _reported(range(len(found)), "translating", progress):
            if isinstance(each := found.pop(), Called):  # which frees its result
                self._attempts.append(attempt := reader.attempt(each))
                if attempt.members[0].tool in open_tools:
                    self._with_audience[len(self._attempts) - 1] = replace(each, time=attempt.time)
        self._start, self._unsigned = with_own_cells(spec.model, start, self._attempts)

    @_few_collections()
    def play(self, spec: Spec, progress: BacktestProgress | None = None) -> Backtest:
        attempts = self._attempts_for(spec)
        calls = self._calls(spec, attempts, self._separate, progress)
        notes = [
            f"No sign-in was checked in {count(number, 'conversation')}: `start` does not give {name}, so it is taken "
            "to be the first one named there. That shows a change of id, but not someone who names another's from the "
            "outset. A guard needs it from the host."
            for name, number in self._unsigned.items()
        ]
        if not (spec.model.has_conversations or self._separate) and len({each.conversation for each in calls}) > 1:
            notes.append(
                "The project describes one conversation. Each was given its own contexts, and shared the rest with the "
                f"others; {_SAY_SCOPES}."
            )
            if _may_help_another(spec):
                calls = list(map(_on_its_own_too, calls, self._calls(spec, attempts, True, progress)))
        if unstopped := {rule: None for call in calls if call.is_unstopped for rule in call.rules}:
            notes.append(
                f"No permission stops some of the calls that break {join_words(unstopped)}. They count as refused, "
                "but a guard would let them through; add an entry with 'breaks'."
            )
        if any(each.conversation is None for each in self._unread):
            notes.append("Something that was not read may belong to any conversation, so the counts may be too good.")
        active = {each.conversation for each in calls} | {each.conversation for each in self._unread}
        if idle := sum(name not in active for name in self._names):
            notes.append(f"The record of {count(idle, 'conversation')} shows no call, so nothing there is stopped.")
        played = tuple(calls)
        jobs = partial(self._jobs, attempts, played)
        return Backtest(played, self._unread, tuple(notes), self._separate, spec, self._names, self.play, jobs)

    def _jobs(self, attempts: Sequence[Attempt], played: Sequence[BacktestCall]) -> tuple[Job, ...]:
        """A job for each conversation. A call that never ran, or fits no action, is no work that an edit could stop.

        A job ends before its first call that breaks a rule, since stopping that call is what a repair is for.
        """
        model, work = self._spec.model, defaultdict[str, list[Call]](list)
        ended: set[str] = set()
        for attempt, call in zip(attempts, played, strict=True):
            if call.conversation in ended or (call.rules and call.fate is Fate.REFUSED and not attempt.is_declined):
                ended.add(call.conversation)
                continue
            if attempt.is_declined or (action := model.actions.get(call.action)) is None:
                continue
            conversation = call.conversation if model.has_conversations else None
            members = [Call(action.id, each.args, call.actor, conversation=conversation) for each in attempt.members]
            if all(
                name in each.args and each.args[name] in kind for each in members for name, kind in action.args.items()
            ):
                work[call.conversation] += (PastCall(**vars(each), record=attempt) for each in members)
        return tuple(Job(name, (tuple(calls),), self._start or NO_START) for name, calls in work.items())

    def _attempts_for(self, spec: Spec) -> Sequence[Attempt]:
        if spec is self._spec:
            return self._attempts
        if spec.model is not self._spec.model and _model_data(spec) != _model_data(self._spec):
            raise UsageError("this project has another model, so it reads the calls otherwise; use its own backtest()")
        reader = AttemptReader(_with_conversations(spec), **self._options)
        attempts = list(self._attempts)
        for index, found in self._with_audience.items() if reader.assume != self._assume else ():
            attempts[index] = reader.attempt(found)
        return attempts

    def _calls(
        self, spec: Spec, attempts: Sequence[Attempt], separate: bool, progress: BacktestProgress | None
    ) -> list[BacktestCall]:
        rulings = play_all(_with_conversations(spec), attempts, self._start, refusals_hold=False, separate=separate)
        records, numbers = _CallRecords(spec), Counter[str]()
        calls = []
        for index, ruling in zip(_reported(range(len(attempts)), "playing", progress), rulings, strict=True):
            numbers[name := attempts[index].members[0].conversation or ""] += 1
            calls.append(records.of(attempts[index], ruling, name, numbers[name]))
        return calls


def _reported(numbers: range, stage: Any, progress: BacktestProgress | None) -> Iterator[int]:
    for number in numbers:
        if progress and number % _CALLS_PER_REPORT == 0:
            progress(stage, number, len(numbers))
        yield number
    if progress:
        progress(stage, len(numbers), len(numbers))


def _model_data(spec: Spec) -> list[object]:
    return [spec.sections[key].data for key in (*_MODEL_KEYS, "policy_lab") if key in spec.sections]


def _with_conversations(spec: Spec) -> Spec:
    """Whatever the project says, what an agent has read in one conversation is not in the context of another."""
    return spec if spec.model.has_conversations else replace(spec, model=replace(spec.model, has_conversations=True))


def _may_help_another(spec: Spec) -> bool:
    """Whether a call of one conversation could make one of another permitted, as a shared "signed in" would."""
    return (
        any(action.effects or action.returns for action in spec.model.actions.values())
        or any(budget.reset_by for budget in spec.budgets)
        or any(isinstance(rule, ApprovalRequired | SequenceRestriction) for rule in spec.followed_rules.values())
    )


def _on_its_own_too(shared: BacktestCall, alone: BacktestCall) -> BacktestCall:
    """Nothing says what the conversations share, so a call is undecided if it fares worse when they share nothing."""
    if shared.fate not in (Fate.RUNS, Fate.PROMPTS) or alone.fate in (Fate.RUNS, shared.fate):
        return shared
    reason = f"it depends on what another conversation did, since by itself {alone.reason}; {_SAY_SCOPES}"
    return replace(shared, fate=Fate.UNDECIDED, decision=Decision.INCONCLUSIVE, reason=reason)


class _CallRecords:
    """Makes the compact record of each ruling. It keeps no state of the run, and equal texts are stored once."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._asking = {entry.id for entry in spec.entries if entry.effect == "ask"}
        self._stored: dict[Any, Any] = {}

    def of(self, attempt: Attempt, ruling: Ruling, conversation: str, number: int) -> BacktestCall:
        step, call, once = ruling.step, attempt.members[0], self._stored.setdefault
        is_let_through = step.refusal in (None, Refusal.NOT_APPROVED) and not attempt.objections
        is_unstopped = bool(step.breaks) and is_let_through and not step.asked
        reason = "; ".join([*dict.fromkeys(ruling.reasons), *["no permission stops it"] * is_unstopped])
        budget = exceeded_budget(self._spec, step) if step.refusal is Refusal.OVER_BUDGET else None
        entries = (*step.permissions, budget.id) if budget else step.permissions
        return BacktestCall(
            conversation,
            number,
            attempt.time,
            step.tool or call.tool or "",
            step.action,
            step.actor,
            call.args if len(attempt.members) == 1 and step.refusal is not Refusal.INVALID_CALL else step.args,
            self._fate(ruling),
            ruling.decision,
            once(reason, reason),
            once(step.breaks, step.breaks),
            once(step.enforced, step.enforced),
            once(entries, entries),
            "declined" if attempt.is_declined else _OUTCOMES[attempt.endings.get(step.action, SUCCESS).succeeded],
            is_unstopped,
        )

    def _fate(self, ruling: Ruling) -> Fate:
        step, decision = ruling.step, ruling.decision
        if decision is Decision.ALLOW:
            return Fate.RUNS if self._asking.isdisjoint(step.permissions) else Fate.PROMPTS
        # A call that breaks a rule prompts too, if an entry puts it to a person who pays attention.
        if step.asked and step.refusal in (None, Refusal.NOT_APPROVED) and decision is not Decision.ERROR:
            is_sure = all(
                ASKS_FIRST in each or any(rule in each.split() for rule in step.breaks) for each in ruling.reasons
            )
            return Fate.PROMPTS if is_sure else Fate.REFUSED if decision is Decision.DENY else Fate.UNDECIDED
        if decision is not Decision.INCONCLUSIVE:
            return Fate.REFUSED
        # A guard knows no more than the results show, so it refuses such a call too.
        lacks_a_result = any(self._spec.model.revealers(name) for name, _ in ruling.missing)
        return Fate.REFUSED if lacks_a_result and step.refusal is Refusal.UNKNOWN_CELL else Fate.UNDECIDED
