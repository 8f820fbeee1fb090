"""Turn each call that a log holds into an `Attempt`: the model's values, its time, and what its result shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import PurePath
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.formats.transcripts import Called
from policyfuzz.formats.transcripts.conversations import UNPLACED
from policyfuzz.formats.transcripts.results import NO_RESULT
from policyfuzz.formats.transcripts.traces.spans import is_masked
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.periods import in_zone
from policyfuzz.language.spec import Action, Model, Spec
from policyfuzz.runtime.arguments import Untranslated, count_members, with_widest_audiences
from policyfuzz.runtime.returns import Since, revealed_by_members
from policyfuzz.runtime.translation import Tools, Translator, require_tools
from policyfuzz.simulator.player import SUCCESS, Attempt, Ending, Shown
from policyfuzz.simulator.rulings import undecided
from policyfuzz.simulator.semantics import caller_of
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.starts import IDS, Start, read_start
from policyfuzz.simulator.steps import Call
from policyfuzz.simulator.unknowns import UnknownValue

Now = datetime | Callable[[], datetime] | None
_SUCCEEDED = {Outcome.SUCCESS: True, Outcome.FAILURE: False, Outcome.NEITHER: None}
_NO_ENDINGS: Mapping[str, Ending] = FrozenMap()
_INEXACT = "the guard could not read or decide it, and its log lacks the real arguments and results"
_MASKED = "is masked in the record"
_ANY_DAY = datetime(2000, 1, 1)  # only lends its zone to the times in a result


class AttemptReader:
    """Translates the calls of a transcript or a backtest. The keywords are those of `judge_transcript`."""

    def __init__(
        self,
        spec: Spec,
        *,
        tools: Tools | None = None,
        actor: str | None = None,
        assume: Mapping[str, Any] | None = None,
        server: str | None = None,
        now: Now = None,
    ) -> None:
        require_tools(tools)
        if not isinstance(assume, Mapping | None):
            raise UsageError("`assume` must be a mapping, such as {'visibility': 'public'}")
        if not isinstance(server, str | None):
            raise UsageError("`server` must be a name, such as 'shop'")
        if not isinstance(actor, str | None):
            raise UsageError("`actor` must be a name, such as 'agent'")
        if not (now is None or callable(now)):
            _require_time(now)
        self._model, self._actor, self._now = spec.model, actor, now
        self.assume = with_widest_audiences(spec, assume or {})
        self._translator = Translator(spec.model.tools, tools or {}, self.assume, server or _file_stem(spec))
        self.meanings = self._translator.meanings
        self._ids = {
            tool: {name for action in actions for name, kind in action.args.items() if kind.open_name}
            for tool, actions in spec.model.tools.items()
        }

    def attempt(self, found: Called) -> Attempt:
        model, time = self._model, self._time(found)
        if found.is_translated:
            members, objections = self._logged_members(found), undecided([_INEXACT] * found.is_inexact)
        else:
            calls, objections = self._translator.translate(found.call, now=time)
            actor = found.actor or self._actor
            members = [
                as_call(Call(each.action, self._unmasked(each), actor, found.approved, each.tool, found.conversation))
                for each in calls
            ]
        if found.is_unplaced and model.has_conversations:
            objections += undecided([UNPLACED])
        try:
            facts = facts_shown(model, found.facts, time) if found.facts else ()
        except UsageError as error:
            facts, objections = (), objections + undecided([f"its logged facts do not fit the project: {error}"])
        actions = model.tools.get(members[0].tool or "", ())
        endings = {each.id: ending for each in actions if (ending := ending_of(model, each, members, found)) != SUCCESS}
        real = {} if found.is_translated else found.call.arguments
        overfull = tuple({name: None for each in actions for name in overfull_sets(each, members[0], real)})
        return Attempt(
            tuple(members),
            tuple(objections),
            endings or _NO_ENDINGS,
            time,
            facts,
            overfull,
            found.declined,
            found.doubt,
        )

    def _unmasked(self, call: Call) -> Mapping[str, Any]:
        """Any text is an id, so all the ids that a log has masked would pass for one and the same."""
        masked = [name for name in self._ids.get(call.tool or "", ()) if _is_mask(call.args.get(name))]
        return {**call.args, **{name: UnknownValue(f"{name!r} {_MASKED}") for name in masked}} if masked else call.args

    def _time(self, found: Called) -> datetime | None:
        time = found.time or (_require_time(self._now()) if callable(self._now) else self._now)
        return local_time(self._model, time)

    def _logged_members(self, found: Called) -> list[Call]:
        """A guard's log has the model's values already."""
        action = self._model.actions.get(found.action)
        template = {"action": action.id if action else "", "tool": action.tool if action else found.call.name}
        template |= {"actor": found.actor or self._actor, "conversation": found.conversation}  # type: ignore[dict-item]
        every = found.each or [found.call.arguments]
        return [as_call({**template, "approved": found.approved, "args": each}) for each in every]


def _is_mask(value: object) -> bool:
    return isinstance(value, str) and is_masked(value)


def _require_time(value: object) -> datetime:
    if not isinstance(value, datetime):
        raise UsageError(f"`now` must be a datetime, or a function that gives one, not a {type(value).__name__}")
    return value


def local_time(model: Model, time: datetime | None) -> datetime | None:
    """In the project's zone, which is also that of a time that has none."""
    return time and in_zone(time, model.timezone).astimezone(model.timezone)


def _file_stem(spec: Spec) -> str:
    actions = spec.sections.get("actions")
    return PurePath(actions.place.source.name).stem if actions else ""


def overfull_sets(action: Action, call: Call, real: Mapping[str, Any]) -> Iterator[str]:
    """The sets of classes for which the real call gives more members than the model's call shows."""
    for name, how in action.real_args.items():
        if how.classes and isinstance(shown := call.args.get(name), tuple) and count_members(how, real) > len(shown):
            yield name


def ending_of(model: Model, action: Action, members: Iterable[Call], found: Called) -> Ending:
    """What the record says became of a call of this action. A guard's log has an outcome in place of the result."""
    if found.outcome and not found.result:
        return Ending(_SUCCEEDED[found.outcome])
    if found.is_translated:
        return Ending(None if action.can_fail else True)
    result = found.result or NO_RESULT
    succeeded = _SUCCEEDED[result.outcome(action)]
    if not (succeeded and action.returns):
        return Ending(succeeded)
    names = [{name: call.args.get(name) for name in action.args} | {ACTOR: caller_of(action, call)} for call in members]
    data, shown = result.data(action), list[Shown]()
    # Where the call does not say which cell is meant, its result cannot either.
    if faulty := {name for each in names for name, kind in action.fields.items() if each[name] not in kind}:
        sound = (each for each in action.returns if faulty.isdisjoint([*each.cell.names(), each.argument]))
        action = replace(action, returns=tuple(sound))
    for name, key, value in revealed_by_members(model, action, names, data, _ANY_DAY.replace(tzinfo=model.timezone)):
        if isinstance(value, Untranslated):
            why = "is not in the record" if result.value is None else value.reason
            shown.append(Shown(name, key, UnknownValue(f"whose value from {action.tool} {why}")))
        elif model.state[name].type.open_name and _is_mask(value):
            shown.append(Shown(name, key, UnknownValue(f"whose value from {action.tool} {_MASKED}")))
        else:
            shown.append(Shown(name, key, value.at if isinstance(value, Since) else value))
    return Ending(True, tuple(shown))


def facts_shown(model: Model, facts: Start, time: datetime | None) -> tuple[Shown, ...]:
    """The cells in a guard's log. An age there holds only for the moment at which it was read."""
    cells, _ = read_start(model, {key: each for key, each in facts.items() if not str(key).startswith(IDS)})
    aged = {each.cell.value for action in model.actions.values() for each in action.returns if each.value.age}
    return tuple(
        Shown(name, key, partial(_only_at, time, value) if time and name in aged else value)
        for (name, key), value in cells.items()
    )


def _only_at(time: datetime, age: Any, moment: datetime) -> Any:
    return age if moment == time else None
