"""Read recorded jobs: turn each record into the lists of the model's calls that it may stand for."""

from __future__ import annotations

import difflib
import itertools
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import count
from policyfuzz.formats.transcripts.conversations import UNPLACED
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.periods import WAITS
from policyfuzz.language.real_arguments import RealArgument
from policyfuzz.language.spec import Action, CumulativeLimit, Spec
from policyfuzz.language.values import Type, Value, as_set
from policyfuzz.runtime.arguments import Untranslated, audience_of, heeded, translate_arguments
from policyfuzz.runtime.attempts import ending_of, facts_shown, local_time, overfull_sets
from policyfuzz.runtime.backtests import Backtest
from policyfuzz.runtime.job_records import JobCall, Record, RecordReader
from policyfuzz.simulator.jobs import Job, PastCall, job_player, recorded_step
from policyfuzz.simulator.player import SUCCESS, Attempt, Player
from policyfuzz.simulator.starts import NO_START, Start, read_start
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step

MAX_READINGS = 256
_FEW_NUMBERS = 16
_MAY_HAPPEN = (None, Refusal.UNKNOWN_CELL)
_MISTYPED = 0.85  # how alike two names are when one is a typo of the other

CallChoice = tuple[Call, ...]
"""One reading of one recorded call. It has several of the model's calls where a list stands for one value."""


def read_jobs(source: object, spec: Spec, *, warn: Callable[[str], None] = warnings.warn) -> tuple[Job, ...]:
    """The jobs in a file, a folder, Python data or a backtest. `warn` is told of what is not read."""
    if isinstance(source, Backtest):
        if source.unread:
            warn(f"{count(len(source.unread), 'piece')} of the recordings could not be read: {source.unread[0].reason}")
        if not (recorded := (source if source.spec is spec else source._play(spec, None))._jobs()):
            raise UsageError("the recordings hold no call of the project's tools, so there is no work to keep")
        return recorded
    reader = _JobReader(spec)
    jobs, uses = [], Counter[str]()
    for record in RecordReader(reader.spellings, warn, spec.model.timezone).read(source):
        uses[record.name] += 1
        name = record.name if uses[record.name] == 1 else f"{record.name} ({uses[record.name]})"
        jobs.append(Job(name, reader.readings(record), reader.start(record)))
    return tuple(jobs)


class _JobReader:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.spellings: dict[str, list[Action]] = {}
        for tool, actions in spec.model.tools.items():
            for joint in ("__", "_"):  # providers allow no dot in a name
                self.spellings.setdefault(tool.replace(".", joint), actions)
        self.spellings |= {name: [action] for name, action in spec.model.actions.items()}
        self.spellings |= spec.model.tools
        self._heeded: dict[str, set[str]] = {}
        self._limits = {key: rule for key, rule in spec.rules.items() if isinstance(rule, CumulativeLimit)}

    def start(self, record: Record) -> Start:
        if record.start is None or not self.spec.model.has_many_starts:  # in a log, it may be a time
            return NO_START
        try:
            read_start(self.spec.model, record.start)
        except UsageError as error:
            raise record.spot.at("start").error(f"in the job {record.name!r}, {error}") from None
        return FrozenMap(record.start)

    def readings(self, record: Record) -> tuple[tuple[Call, ...], ...]:
        """The work was really done, so readings that the project refuses are left out while another remains.

        So are those that pass a cumulative limit by a guessed number, or every payment would seem to need a prompt.
        """
        self._require_assumptions_used(record)
        every = []
        for number, entry in enumerate(record.entries, 1):
            try:
                every.append(self._choices(record, entry))
            except _MisfitError as misfit:
                raise _error(record, number, *misfit.args) from None
        player = job_player(self.spec, self.start(record), [call for each in every for one in each for call in one])
        paths: list[tuple[list[Call], State]] = [([], State(player.spec.model))]
        has_guessed = False
        for number, choices in enumerate(every, 1):
            tried = [(calls, choice, _played(player, state, choice)) for calls, state in paths for choice in choices]
            kept = [each for each in tried if all(step.refusal in _MAY_HAPPEN for step in each[2])] or tried[:1]
            if has_guessed := has_guessed or _differ_in_a_number(choices):
                kept = [each for each in kept if not self._passes_a_limit(each[2])] or kept
            if len(kept) > MAX_READINGS:
                message = f"so much is left open that there are more than {MAX_READINGS} readings"
                raise _error(record, number, message, "give the calls their arguments and actor")
            paths = [([*calls, *choice], steps[-1].after) for calls, choice, steps in kept]
        return tuple(tuple(calls) for calls, _ in paths)

    def _passes_a_limit(self, steps: Sequence[Step]) -> bool:
        return any(rule in self._limits for step in steps for rule in step.breaks)

    def _require_assumptions_used(self, record: Record) -> None:
        known = [name for action in self.spec.model.actions.values() for name in action.args] if record.assume else []
        for name in record.assume:
            if name not in known:
                raise record.spot.at("assume").error(f"no action has the argument {name!r}", suggest(name, known))

    def _choices(self, record: Record, entry: JobCall) -> list[CallChoice]:
        if entry.action in WAITS:
            return [(Call(entry.action),)]
        if entry.call.problem:
            raise _MisfitError(entry.call.problem, "correct the call, or remove it")
        if entry.found.is_unplaced and self.spec.model.has_conversations:
            raise _MisfitError(UNPLACED, "or write the job as a list of calls")
        choices, misfits = [], []
        for action in self._actions(entry):
            try:
                choices += self._calls_of(action, record, entry)
            except _MisfitError as misfit:
                misfits.append(misfit)
        if not choices:
            raise misfits[0]
        return choices

    def _actions(self, entry: JobCall) -> list[Action]:
        name, scope = entry.call.name, entry.call.scope
        if action := self.spec.model.actions.get(entry.action):
            if name not in (action.id, action.tool):
                raise _MisfitError(f"the action {action.id!r} is not a call of {name!r}", "give only one of the two")
            return [action]
        name = entry.action or name
        joined = name.removeprefix("mcp__")
        # A draft writes the server before a name only where two names clash.
        bare = re.sub(r"^.+?(__|\.)", "", joined)
        scoped = [f"{scope}.{name}"] if scope else []
        for spelling in (*scoped, name, joined, bare):
            if spelling in self.spellings:
                return self.spellings[spelling]
        if owners := [each for each in self.spec.model.tools if each.endswith(f".{bare}")]:
            raise _MisfitError(f"the name {name!r} does not say which server is meant", f"write {' or '.join(owners)}")
        hint = suggest(bare, self.spec.model.tools) or "add the tool to the project, or remove the call"
        raise _MisfitError(f"the project has no tool {name!r}", hint)

    def _calls_of(self, action: Action, record: Record, entry: JobCall) -> list[CallChoice]:
        known = _known_values(action, record, entry, local_time(self.spec.model, entry.found.time))
        given = {**record.assume, **entry.call.arguments}
        left_open = {name: self._guesses(action, name, given) for name in action.fields if name not in known}
        if math.prod(map(len, left_open.values())) > MAX_READINGS:
            names = ", ".join(name for name, each in left_open.items() if len(each) > 1)
            raise _MisfitError(f"{action.id} has too many readings without {names}", "give them in the call")
        for name in (name for name, values in known.items() if values == (None,) and name not in given):
            _require_no_typo(action, name, given)
        if entry.failed and not action.can_fail:
            raise _MisfitError(f"{action.id} cannot fail in the model", "say how it does, with 'fails_when'")
        choices, conversation = [], entry.found.conversation if self.spec.model.has_conversations else None
        for guessed in itertools.product(*left_open.values()):
            values = known | {name: (value,) for name, value in zip(left_open, guessed, strict=True)}
            members = itertools.product(*(values[name] for name in action.args))
            actor = str(values[ACTOR][0])
            calls = [
                Call(action.id, FrozenMap(zip(action.args, each, strict=True)), actor, conversation=conversation)
                for each in members
            ]
            # Two colleagues in one mail are one piece of work, but two payments of one amount are two.
            has_numbers = any(kind.element.kind == "int" for kind in action.args.values())
            choices.append(self._as_recorded(action, entry, calls if has_numbers else list(dict.fromkeys(calls))))
        return choices

    def _as_recorded(self, action: Action, entry: JobCall, calls: Sequence[Call]) -> CallChoice:
        """The calls with all else that the record says: their outcome, their time and the cells that it shows."""
        model, found, time = self.spec.model, entry.found, local_time(self.spec.model, entry.found.time)
        try:
            facts = facts_shown(model, found.facts, time) if found.facts else ()
        except UsageError as error:
            raise _MisfitError(f"its facts do not fit the project: {error}", "correct them, or remove them") from None
        recorded: list[Call] = []
        for call in calls:
            ending = ending_of(model, action, calls, found) if entry.has_result else SUCCESS
            is_failure = entry.failed or ending.succeeded is False
            endings = {} if is_failure or ending == SUCCESS else {action.id: ending}
            overfull = () if entry.action else tuple(overfull_sets(action, call, found.call.arguments))
            rest = Attempt((), (), endings, time, () if recorded else facts, overfull)
            call = replace(call, failed=is_failure)
            recorded.append(call if rest == Attempt(()) else PastCall(**vars(call), record=rest))
        return tuple(recorded)

    def _guesses(self, action: Action, name: str, given: Mapping[str, Any]) -> Sequence[Value]:
        """What an argument that is left out, or the actor, may have been."""
        kind = action.fields[name]
        _require_no_typo(action, name, given)
        if name == audience_of(action):
            return kind.values[-1:]
        if action.id not in self._heeded:
            self._heeded[action.id] = heeded(self.spec, action)
        if name != ACTOR and name not in self._heeded[action.id]:
            return kind.values[:1]
        if kind.kind == "set" and kind.size > _FEW_NUMBERS:
            return [(), as_set(kind.element.values[:1]), as_set(kind.element.values)]
        if isinstance(kind.element.values, range) and kind.size > _FEW_NUMBERS:
            low, high = kind.element.low, kind.element.high
            counting = (rule for rule in self._limits.values() if action.id in rule.pattern.actions)
            limits = [rule.limit.highest for rule in counting if rule.field == name and rule.limit.highest > low]
            return [*[None] * kind.may_be_none, low, min([high, *limits])]
        return kind.values


def _played(player: Player, state: State, calls: Sequence[Call]) -> list[Step]:
    steps: list[Step] = []
    for call in calls:
        steps.append(recorded_step(player, steps[-1].after if steps else state, call))
    return steps


def _known_values(action: Action, record: Record, entry: JobCall, now: datetime | None) -> dict[str, tuple[Value, ...]]:
    """The model's values for what the call or its job gives."""
    real = entry.call.arguments
    if entry.action:
        action = replace(action, real_args=FrozenMap())
    elif entry.is_by_hand:
        action = replace(action, real_args=FrozenMap(_as_written(action, real)))
    assumed = translate_arguments(replace(action, real_args=FrozenMap()), record.assume, lenient=True).values
    values = translate_arguments(action, real, lenient=True, now=now).values
    values |= {name: each for name, each in assumed.items() if each != (None,) == values.get(name, (None,))}
    if (actor := entry.found.actor or record.actor) is not None:
        values[ACTOR] = (actor if actor in action.by else Untranslated(actor, ""),)
    return {name: tuple(_required(action, name, each) for each in found) for name, found in values.items()}


def _as_written(action: Action, written: Mapping[str, Any]) -> Iterator[tuple[str, RealArgument]]:
    """A person may use an argument's own name in place of its path, and name a class or what only the model has."""
    for name, how in action.real_args.items():
        if name not in written or any(path[0] in written and path != (name,) for path in how.paths):
            yield name, how
        elif not (how.classes and _is_of(action.args[name].element, written[name])):
            yield name, replace(how, paths=((name,),))


def _is_of(kind: Type, written: object) -> bool:
    return all(each in kind for each in (written if isinstance(written, list | tuple) else [written]))


def _required(action: Action, name: str, value: Value | Untranslated) -> Value:
    if not isinstance(value, Untranslated):
        return value
    problem = f"must be in {action.fields[name]}, not {repr(value.value)[:60]}"
    why = f": its real value {value.reason}" if name in action.real_args or value.value == () else ""
    raise _MisfitError(f"{name!r} of {action.id} {problem}{why}", "correct the value, or widen the type in the model")


def _require_no_typo(action: Action, name: str, given: Mapping[str, Any]) -> None:
    strangers = [each for each in given if each not in action.fields and not each.startswith(f"{name}_")]
    for typo in difflib.get_close_matches(name, strangers, 1, _MISTYPED):
        if typo not in (f"{name}s", name.removesuffix("s")):
            raise _MisfitError(f"{action.id} has no argument {typo!r}", f"did you mean {name!r}? If not, give both")


def _differ_in_a_number(choices: Sequence[CallChoice]) -> bool:
    numbers = {tuple(each for call in calls for each in call.args.values() if type(each) is int) for calls in choices}
    return len(numbers) > 1


class _MisfitError(Exception):
    """A call that the model cannot express, as a message and a hint."""


def _error(record: Record, number: int, message: str, hint: str) -> ProjectError:
    return record.entries[number - 1].spot.error(f"job {record.name!r}, call {number}: {message}", hint)
