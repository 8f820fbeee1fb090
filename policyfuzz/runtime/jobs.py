"""Read recorded jobs: turn each record into the lists of the model's calls that it may stand for."""

from __future__ import annotations

import difflib
import itertools
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from policyfuzz.base.errors import ProjectError
from policyfuzz.base.suggestions import suggest
from policyfuzz.formats.tools.amounts import with_amounts
from policyfuzz.language.expressions import ACTOR
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Action, CumulativeLimit, Spec
from policyfuzz.language.values import Value
from policyfuzz.runtime.job_records import Entry, Record, RecordReader
from policyfuzz.runtime.open_arguments import audience_of, heeded
from policyfuzz.simulator.jobs import Job
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call

MAX_READINGS = 256
_FEW_NUMBERS = 16
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]{1,2}")  # with three digits, the point may mark thousands
_MISTYPED = 0.85  # how alike two names are when one is a typo of the other


def read_jobs(source: object, spec: Spec, *, warn: Callable[[str], None] = warnings.warn) -> tuple[Job, ...]:
    """The jobs in a file, a folder or Python data. `warn` is told of each file in a folder that is not read."""
    reader = _Reader(spec)
    jobs, uses = [], Counter[str]()
    for record in RecordReader(reader.spellings, warn).read(source):
        uses[record.name] += 1
        name = record.name if uses[record.name] == 1 else f"{record.name} ({uses[record.name]})"
        jobs.append(Job(name, reader.readings(record)))
    return tuple(jobs)


class _Reader:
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

    def readings(self, record: Record) -> tuple[tuple[Call, ...], ...]:
        """The work was really done, so readings that the project refuses are left out while another remains.

        So are those that pass a cumulative limit by a guessed number, or every payment would seem to need a prompt.
        """
        self._require_assumptions_used(record)
        paths: list[tuple[list[Call], State]] = [([], State(self.spec.model))]
        has_guessed = False
        for number, entry in enumerate(record.entries, 1):
            try:
                choices = self._choices(record, entry)
            except _MisfitError as misfit:
                raise _error(record, number, *misfit.args) from None
            tried = [
                (calls, call, attempt(self.spec, state, replace(call, approved=True), ()))
                for calls, state in paths
                for call in choices
            ]
            kept = [each for each in tried if each[2].happened] or tried[:1]
            if has_guessed := has_guessed or _differ_in_a_number(choices):
                kept = [each for each in kept if self._limits.keys().isdisjoint(each[2].breaks)] or kept
            if len(kept) > MAX_READINGS:
                message = f"so much is left open that there are more than {MAX_READINGS} readings"
                raise _error(record, number, message, "give the calls their arguments and actor")
            paths = [([*calls, call], step.after) for calls, call, step in kept]
        return tuple(tuple(calls) for calls, _ in paths)

    def _require_assumptions_used(self, record: Record) -> None:
        known = [name for action in self.spec.model.actions.values() for name in action.args] if record.assume else []
        for name in record.assume:
            if name not in known:
                raise record.spot.at("assume").error(f"no action has the argument {name!r}", suggest(name, known))

    def _choices(self, record: Record, entry: Entry) -> list[Call]:
        if entry.call.problem:
            raise _MisfitError(entry.call.problem, "correct the call, or remove it")
        choices, misfits = [], []
        for action in self._actions(entry):
            try:
                choices += self._calls_of(action, record, entry)
            except _MisfitError as misfit:
                misfits.append(misfit)
        if not choices:
            raise misfits[0]
        return choices

    def _actions(self, entry: Entry) -> list[Action]:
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

    def _calls_of(self, action: Action, record: Record, entry: Entry) -> list[Call]:
        integers = [name for name, kind in action.args.items() if kind.kind == "int"]
        real = with_amounts(entry.call.arguments, integers, read_text=True)
        given = {**record.assume, **{name: value for name, value in real.items() if value is not None}}
        given[ACTOR] = entry.actor or record.actor
        values = {name: self._values(action, name, given) for name in action.fields}
        if math.prod(map(len, values.values())) > MAX_READINGS:
            left_open = ", ".join(name for name, each in values.items() if len(each) > 1)
            raise _MisfitError(f"{action.id} has too many readings without {left_open}", "give them in the call")
        calls = []
        for combination in itertools.product(*values.values()):
            args = dict(zip(values, combination, strict=True))
            actor = str(args.pop(ACTOR))
            calls.append(Call(action.id, FrozenMap(args), actor))
        return calls

    def _values(self, action: Action, name: str, given: Mapping[str, Any]) -> Sequence[Value]:
        """What an argument, or the actor, may have been."""
        kind, value = action.fields[name], given.get(name)
        if kind.kind == "int" and isinstance(value, str) and _DECIMAL.fullmatch(value):
            value = float(value)
        if isinstance(value, float) and math.isfinite(value) and (kind.kind == "int" or value.is_integer()):
            value = math.ceil(value)  # models have whole numbers, and a larger amount is the harder one to keep
        if value is not None:
            if value not in kind:
                hint = "correct the value, or widen the type in the model"
                raise _MisfitError(f"{name!r} of {action.id} must be in {kind}, not {repr(value)[:60]}", hint)
            return [value]
        strangers = [each for each in given if each not in action.fields and not each.startswith(f"{name}_")]
        for typo in difflib.get_close_matches(name, strangers, 1, _MISTYPED):
            if typo not in (f"{name}s", name.removesuffix("s")):
                raise _MisfitError(f"{action.id} has no argument {typo!r}", f"did you mean {name!r}? If not, give both")
        if name == audience_of(action):
            return kind.values[-1:]
        if action.id not in self._heeded:
            self._heeded[action.id] = heeded(self.spec, action)
        if name != ACTOR and name not in self._heeded[action.id]:
            return kind.values[:1]
        if isinstance(kind.values, range) and kind.size > _FEW_NUMBERS:
            counting = (rule for rule in self._limits.values() if action.id in rule.pattern.actions)
            limits = [rule.limit.highest for rule in counting if rule.field == name and rule.limit.highest > kind.low]
            return [kind.low, min([kind.high, *limits])]
        return kind.values


def _differ_in_a_number(calls: Sequence[Call]) -> bool:
    numbers = {tuple(value for value in call.args.values() if type(value) is int) for call in calls}
    return len(numbers) > 1


class _MisfitError(Exception):
    """A call that the model cannot express, as a message and a hint."""


def _error(record: Record, number: int, message: str, hint: str) -> ProjectError:
    return record.entries[number - 1].spot.error(f"job {record.name!r}, call {number}: {message}", hint)
