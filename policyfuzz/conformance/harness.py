"""Run calls on real code and on the model in step, and compare the state that the observer reports with the model's.

The same code serves plain and async callers, so it is written as coroutines. Without `awaiting` they never suspend, and
`finish` runs them with no event loop.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, TypeVar, cast

from policyfuzz.base.errors import InternalError, UsageError
from policyfuzz.base.text import join_words
from policyfuzz.conformance.outcome import Execution, ExecutionStatus, Mismatch, Seen
from policyfuzz.formats.tools.outcomes import Outcome, outcome_of, result_data
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.periods import Period
from policyfuzz.language.spec import Budget, CumulativeLimit, Rule, Spec
from policyfuzz.language.values import Plain, Value, as_id, kind_of
from policyfuzz.runtime.arguments import Untranslated
from policyfuzz.runtime.returns import Since, revealed_by
from policyfuzz.simulator.semantics import attempt, with_facts_of
from policyfuzz.simulator.starts import Start, read_start, start_data, whole_start
from policyfuzz.simulator.state import Key, State, cell_name, indexes, without_conversation
from policyfuzz.simulator.steps import Call, Refusal, Step

T = TypeVar("T")

Observer = Callable[[], object] | Callable[[str], object]
Reset = Callable[[], object] | Callable[[dict[str, Any]], object]
PassTime = Callable[[Period], object]
SetFacts = Callable[[dict[str, Any]], object]
Refusals = type[Exception] | tuple[type[Exception], ...]
_REFUSED = object()
_TAKE_THE_CONVERSATION = "give observe_state a parameter named conversation, and report the state as that one sees it"


@dataclass(frozen=True)
class CallContext:
    """What a binding is given. `approved` is what a person would answer if the code asked about this call.

    `conversation` is None in a project that describes only one. `should_fail` asks a test double to let the call fail.
    """

    actor: str
    action: str
    tool: str
    resource: str
    arguments: Mapping[str, Value]
    cost: int
    approved: bool
    conversation: str | None = None
    should_fail: bool = False


ActionBindings = Mapping[str, Callable[[CallContext], object]]


class _StopError(Exception):
    def __init__(
        self, status: ExecutionStatus, message: str, mismatches: tuple[Mismatch, ...] = (), error: str | None = None
    ) -> None:
        self.status, self.message, self.mismatches, self.error = status, message, mismatches, error


class Harness:
    """With `follows_outcomes` the model takes a call to fail whenever the code's result says so, and only then."""

    def __init__(
        self,
        spec: Spec,
        bindings: ActionBindings,
        reset: Reset,
        observe_state: Observer,
        pass_time: PassTime | None = None,
        set_facts: SetFacts | None = None,
        *,
        awaiting: bool = False,
        refusal: Refusals = (),
        follows_outcomes: bool = False,
    ) -> None:
        if not isinstance(bindings, Mapping):
            raise UsageError(f"bindings must map action names to functions, not be a {type(bindings).__name__}")
        optional = [each for each in (("pass_time", pass_time), ("set_facts", set_facts)) if each[1] is not None]
        for name, hook in (("reset", reset), ("observe_state", observe_state), *optional):
            if not callable(hook):
                raise UsageError(f"{name} must be a function, not a {type(hook).__name__}")
        named = {key: bindings.get(key, bindings.get(action.tool)) for key, action in spec.model.actions.items()}
        self._bindings = {key: binding for key, binding in named.items() if callable(binding)}
        self._spec, self._reset, self._observe_state = spec, reset, observe_state
        self._pass_time, self._set_facts = pass_time, set_facts
        self._awaiting, self._refusal = awaiting, refusal
        self._gives_start = spec.model.has_many_starts and _takes_an_argument(reset)
        self._follows_outcomes = follows_outcomes
        self.tells_conversations_apart = spec.model.has_conversations and _takes_the_conversation(observe_state)
        self.watch = Watch(spec)

    def unbound(self, actions: Iterable[str], *, has_waits: bool, changing: Iterable[str]) -> str:
        """Which function is missing, if any, for a run with these actions and these volatile variables."""
        if has_waits and self._pass_time is None:
            return "nothing was run: time has to pass; give pass_time, which moves the code's clock to the next period"
        if self._set_facts is None and (names := join_words(dict.fromkeys(changing))):
            return f"nothing was run: give set_facts, which sets {names} in the code between two calls"
        if (unknown := self._spec.model.unknowns) and not self._gives_start:
            return f"nothing was run: reset must take the start as its argument, and set {join_words(unknown)} from it"
        missing = [action for action in dict.fromkeys(actions) if action not in self._bindings]
        return f"nothing was run: no function is bound to {join_words(missing, 12)}" if missing else ""

    async def run(self, spec: Spec, calls: Sequence[Call]) -> Execution:
        """`spec` is the project as started for this run."""
        conversations = list(dict.fromkeys(call.conversation for call in calls)) or [None]
        start = whole_start(spec.model, conversations)
        for_reset = [copy.deepcopy(start)] * self._gives_start
        return replace(await self._run(spec, calls, conversations, for_reset), start=start)

    async def _run(
        self, spec: Spec, calls: Sequence[Call], conversations: Sequence[str | None], for_reset: Sequence[object]
    ) -> Execution:
        steps: list[Step] = []
        state = State(spec.model)
        try:
            self._require_comparable(conversations)
            await self._invoke("reset", self._reset, *for_reset)
            await self._observe(state, conversations, "after reset")
            for number, call in enumerate(calls, 1):
                bare = replace(call, facts_after={})  # the call's result and its effects are compared without those
                step = attempt(spec, state, bare, ())
                if step.refusal is Refusal.OUT_OF_RANGE:
                    raise _StopError(ExecutionStatus.INCONCLUSIVE, f"the model is incomplete: {step.reason}")
                if steps:  # the code may have moved on since it was last seen
                    await self._observe(state, conversations, f"before call {number}")
                steps.append(step)
                if step.facts:
                    await self._change_facts(step.facts, step.before, conversations, f"before call {number}")
                if step.period:
                    await self._invoke(f"pass_time, at step {number},", cast(PassTime, self._pass_time), step.period)
                elif await self._call(number, step, call.approved is not False) != step.failed:
                    steps[-1] = attempt(spec, state, replace(bare, failed=not step.failed), ())
                when = f"after {'step' if step.period else 'call'} {number}"
                await self._observe(steps[-1].after, conversations, when)
                if call.facts_after:
                    steps[-1] = with_facts_of(spec, call, steps[-1])
                    await self._change_facts(call.facts_after, steps[-1].after, conversations, when)
                state = steps[-1].after
        except _StopError as stop:
            return Execution(stop.status, stop.message, tuple(steps), self.watch.observed, stop.mismatches, stop.error)
        message = "the code did what the model says at every step"
        return Execution(ExecutionStatus.MATCHED, message, tuple(steps), self.watch.observed)

    async def _change_facts(self, facts: Start, then: State, conversations: Sequence[str | None], when: str) -> None:
        """`then` has the new values. The code is told whose each cell is, which a step leaves unsaid for its own."""
        cells = {
            (then._cell_slot(name, index)[1:] if index == without_conversation(index) else (name, index)): value
            for (name, index), value in read_start(then._model, facts)[0].items()
        }
        await self._invoke(f"set_facts, {when},", cast(SetFacts, self._set_facts), start_data(cells))
        await self._observe(then, conversations, f"after set_facts, {when}")

    async def _call(self, number: int, step: Step, approved: bool) -> bool:
        """Make the call, and say whether it failed."""
        facts = step.actor, step.action, step.tool, step.resource, step.args, step.cost
        context = CallContext(*facts, approved, step.conversation, step.failed)
        result = await self._invoke(f"call {number}", self._bindings[step.action], context, refusal=self._refusal)
        action = self._spec.model.actions[step.action]
        # A binding that returns nothing is taken to have succeeded, which the observer then has to bear out.
        has_result = result is not None and result is not _REFUSED
        outcome = outcome_of(action, result) if action.can_fail and has_result else Outcome.SUCCESS
        failed = outcome is Outcome.FAILURE
        # A tool often reports an unmet precondition in its result.
        refused = result is _REFUSED or (failed and step.refusal is Refusal.REQUIRES)
        if refused == step.happened:
            did, does = ("refused", "allows") if refused else ("accepted", "refuses")
            raise _StopError(ExecutionStatus.MODEL_MISMATCH, f"the code {did} call {number}, which the model {does}")
        if step.happened and outcome is Outcome.NEITHER:
            message = f"the result of call {number} is neither a success nor a failure, by the test of {action.id}"
            raise _StopError(ExecutionStatus.INCONCLUSIVE, message)
        if step.happened and failed != step.failed and not self._follows_outcomes:
            message = f"the result of call {number} shows that it failed, and the witness needs it to succeed"
            if step.failed:
                message = f"the witness needs call {number} to fail; when `should_fail`, return a result that shows it"
            raise _StopError(ExecutionStatus.INCONCLUSIVE, message)
        if step.happened and not failed and not step.failed and has_result and (wrong := _misreported(step, result)):
            message = f"the result of call {number} does not show the state, by the 'returns' of {action.id}"
            raise _StopError(ExecutionStatus.MODEL_MISMATCH, message, wrong)
        return step.happened and failed

    def _require_comparable(self, conversations: Sequence[str | None]) -> None:
        """One report cannot stand for several conversations where each has its own."""
        if conversations[1:] and not self.tells_conversations_apart and (own := self.watch.per_conversation):
            message = f"the calls span {len(conversations)} conversations, and each has its own {join_words(own)}"
            raise _StopError(ExecutionStatus.INCONCLUSIVE, f"{message}; {_TAKE_THE_CONVERSATION}")

    async def _observe(self, state: State, conversations: Sequence[str | None], when: str) -> None:
        """Every conversation is looked at, since a call may wrongly change another's cells."""
        for name in conversations if self.tells_conversations_apart else conversations[:1]:
            view, observer = state.within(name), cast(Callable[..., object], self._observe_state)
            if self.tells_conversations_apart:
                observer = partial(observer, conversation=view._conversation)
            where = f"{when}, in {name}" if self.tells_conversations_apart and conversations[1:] else when
            await self._compare(view, observer, conversations, where)

    async def _compare(
        self, state: State, observer: Callable[[], object], conversations: Sequence[str | None], when: str
    ) -> None:
        who = f"observe_state, {when},"
        report = await self._invoke(who, observer)
        if not isinstance(report, Mapping):
            raise _error(f"{who} must return a mapping, but returned", report)
        try:
            mismatches = self.watch.compare(state, report)
        except Exception as error:  # a lazy mapping runs the caller's code as it is read
            raise _error(f"reading the report of {who} raised", error) from None
        self._require_comparable(conversations)  # the report may have brought in a total or a set of labels
        if mismatches:
            raise _StopError(ExecutionStatus.MODEL_MISMATCH, f"{when}, the state is not the model's", mismatches)
        if self.watch.saw_nothing:
            lacks = "only ghosts and constants" if self._spec.model.state else "no cells"
            message = f"nothing was observed: the model has {lacks}, so report a 'total:', 'budget:' or 'labels:' key"
            raise _StopError(ExecutionStatus.INCONCLUSIVE, message)

    async def _invoke(self, who: str, function: Callable[..., object], *args: object, refusal: Refusals = ()) -> object:
        try:
            value = function(*args)
            while self._awaiting and inspect.isawaitable(value):
                value = await value
        except Exception as error:
            # An errno comes from the operating system: a file that cannot be opened is no decision of the code's.
            if isinstance(error, refusal) and not (isinstance(error, OSError) and error.errno is not None):
                return _REFUSED
            raise _error(f"{who} raised", error) from None
        if inspect.iscoroutine(value):
            value.close()  # it will never be awaited, and would warn
        if inspect.isawaitable(value):
            raise _error(f"{who} needs awaiting, so use execute_witness_async or conform_async: it returned", value)
        if inspect.isgenerator(value) or inspect.isasyncgen(value) or isinstance(value, Future):
            raise _error(f"{who} put off its work: it returned", value)
        return value


def _misreported(step: Step, result: object) -> tuple[Mismatch, ...]:
    """The cells that a guard would read wrongly from this result. An age only has to be readable."""
    model = step.after._model
    action, found = model.actions[step.action], []
    if not action.returns:
        return ()
    of_records = {each.cell.value for each in action.returns if each.value.fields}
    names, any_moment = {**step.args, ACTOR: step.actor}, datetime(2000, 1, 1, tzinfo=model.timezone)
    for name, key, value in revealed_by(model, action, names, result_data(action, result), any_moment):
        variable = model.state[name]
        ids = ((each, over.open_name) for each, over in zip(key, variable.per, strict=True) if over.open_name)
        if isinstance(value, Since) or variable.ghost or any(each not in model.known_ids[kind] for each, kind in ids):
            continue
        if name in of_records and not isinstance(value, Untranslated):  # a run's ids are not the text of any record
            continue
        expected = step.after.cell(name, key)
        seen = f"<{value.reason}>" if isinstance(value, Untranslated) else value
        if seen != expected:
            none: Literal["expected", "seen"] | None = "expected" if expected is None else None
            found.append(Mismatch(cell_name(name, key), expected, seen, "seen" if seen is None else none))
    return tuple(found)


def _takes_an_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind({})
    except (TypeError, ValueError):
        return False
    return True


def _takes_the_conversation(observer: Callable[..., object]) -> bool:
    """It goes by the name, since an observer may have other parameters, with defaults."""
    try:
        return "conversation" in inspect.signature(observer).parameters
    except (TypeError, ValueError):
        return False


def _error(message: str, culprit: object) -> _StopError:
    name = type(culprit).__name__
    return _StopError(ExecutionStatus.EXECUTION_ERROR, f"{message} {name}", error=name)


def finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as done:
        value: T = done.value
        return value
    raise InternalError("a run that awaits nothing was suspended")


class Watch:
    """Every cell must be reported, except that a constant may be and a ghost is ignored. Real code often has no
    entry for an id until something happens to it, so such a cell may be left out while it is at its `initial`.

    A total or a set of labels must be from the first time that it is. `saw_nothing` is about the latest report.
    """

    def __init__(self, spec: Spec) -> None:
        self._model = model = spec.model
        self._optional = {
            **{f"budget:{each.id}": ("spent", each.id) for each in spec.budgets},
            **{f"total:{key}": ("total", key) for key, rule in spec.rules.items() if isinstance(rule, CumulativeLimit)},
            **{f"labels:{name}": ("labels", name) for name in (*model.actors, *model.stores)},
        }
        self._owners: dict[tuple[str, str], Budget | Rule] = {
            **{("spent", each.id): each for each in spec.budgets},
            **{("total", key): rule for key, rule in spec.rules.items()},
        }
        self._cells = {
            cell_name(name, index): (variable, index)
            for name, variable in model.state.items()
            if not variable.ghost
            for index in indexes(model, variable)
        }
        self._needed = [name for name, (variable, _) in self._cells.items() if not variable.constant]
        self._lazy = {
            name
            for name, (variable, _) in self._cells.items()
            if not variable.unknown and any(each.open_name for each in variable.per)
        }
        self._ghosts = {name for name, variable in model.state.items() if variable.ghost}
        self._compared = {self._cells[name][0].id for name in self._needed}
        self._reported: set[str] = set()
        self.saw_nothing = True

    @property
    def observed(self) -> tuple[str, ...]:
        return (*(name for name in self._model.state if name in self._compared), *sorted(self._reported))

    @property
    def per_conversation(self) -> list[str]:
        """Those of the names to compare of which each conversation has its own."""
        model = self._model

        def is_own(name: str) -> bool:
            if name not in self._reported:
                return model.is_per_conversation(model.state[name])
            kind, owner = key = self._optional[name]
            return (
                model.holds_per_conversation(owner)
                if kind == "labels"
                else model.is_per_conversation(self._owners[key])
            )

        return list(filter(is_own, self.observed))

    def compare(self, state: State, report: Mapping[Any, Any]) -> tuple[Mismatch, ...]:
        present = {family for name in report if (family := self._family(str(name)))}
        self._reported |= present
        seen = [pair for name, value in report.items() for pair in _flatten(str(name), (), value)]
        seen = [(name, value) for name, value in seen if not self._is_ghost(name)]
        seen = [(name, self._as_held(name, value)) for name, value in seen]
        expected: dict[str, Seen] = {}
        for name in {*self._needed, *(name for name, _ in seen if name in self._cells)}:
            variable, index = self._cells[name]
            expected[name] = state.cell(variable.id, index)
            self._compared.add(variable.id)
        self.saw_nothing = not expected and not self._reported
        for family in self._reported:
            expected |= self._expected(state, family)
        for name, _ in seen:
            if (family := self._family(name)) and not family.startswith("labels:"):
                expected.setdefault(name, 0)  # a state holds no total that is still 0
        found = [self._mismatch(expected, name, value) for name, value in seen if not _same(expected, name, value)]
        for name in expected.keys() - dict(seen).keys():
            if name in self._lazy and expected[name] == self._cells[name][0].default:
                continue
            found.append(Mismatch(name, expected[name], None, "expected" if expected[name] is None else None))
        return tuple(sorted(found, key=lambda each: each.cell))

    def _as_held(self, name: str, seen: Seen) -> Seen:
        return as_id(seen, self._cells[name][0].type) if name in self._cells else seen

    def _is_ghost(self, name: str) -> bool:
        is_other = name in self._cells or self._family(name) is not None
        return not is_other and any(name == ghost or name.startswith(f"{ghost}[") for ghost in self._ghosts)

    def _mismatch(self, expected: Mapping[str, Seen], name: str, seen: Seen) -> Mismatch:
        if name not in self._cells or not self._cells[name][0].type.may_be_none:
            return Mismatch(name, expected.get(name), "<NoneType>" if seen is None else seen)  # a wrong type like any
        if seen is None:
            return Mismatch(name, expected[name], None, "seen")
        return Mismatch(name, expected[name], seen, "expected" if expected[name] is None else None)

    def _family(self, name: str) -> str | None:
        return next((each for each in (name, name.partition("[")[0]) if each in self._optional), None)

    def _expected(self, state: State, family: str) -> dict[str, Seen]:
        kind, name = self._optional[family]
        if kind == "labels":
            return {family: tuple(sorted(state.labels(name)))}
        owner = self._owners[kind, name]
        totals = ((slot[2], value) for slot, value in state.slots.items() if slot[:2] == (kind, name))
        return {
            cell_name(family, key): total
            for key, total in totals
            if key == state._key(owner, without_conversation(key))
        }


def _same(expected: Mapping[str, Seen], name: str, seen: Seen) -> bool:
    return name in expected and kind_of(expected[name]) == kind_of(seen) and expected[name] == seen


def _flatten(name: str, index: Key, value: object) -> Iterator[tuple[str, Seen]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flatten(name, index + (key if isinstance(key, tuple) else (key,)), inner)
    else:
        yield cell_name(name, index), _plain(value)


def _plain(value: object) -> Seen:
    if isinstance(value, Plain | None):
        return value
    if isinstance(value, set | frozenset | list | tuple) and all(isinstance(each, str) for each in value):
        return tuple(sorted(set(value)))
    return f"<{type(value).__name__}>"
