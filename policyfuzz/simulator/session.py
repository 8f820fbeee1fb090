"""The simulator as users hold it: step, replay and judge, within limits."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypedDict, TypeVar

from policyfuzz.base import canonical
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import LimitError, UsageError, require_count
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import closest, suggest
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import as_set
from policyfuzz.simulator.history import broken_at_start, goal_reached
from policyfuzz.simulator.ids import recorded_id_doubts
from policyfuzz.simulator.rulings import Decision, Ruling, judge_call, strongest, undecided, with_objections
from policyfuzz.simulator.semantics import attempt, with_facts_of
from policyfuzz.simulator.starts import Start, looped_types, new_ids, start_data, started, with_text_ids
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Step
from policyfuzz.simulator.unknowns import unknown_cells_read

CallLike = Call | Step | Mapping[str, Any] | str
T = TypeVar("T")
_CALL_KEYS = {"name", "arguments", *(each.name for each in fields(Call))}


def as_call(call: CallLike) -> Call:
    """Read a `Call`, a step, an action's name, or a mapping such as a step of a finding."""
    if isinstance(call, Step):
        return call.call
    if isinstance(call, str):
        return Call(call)
    data = vars(call) if isinstance(call, Call) else call
    if not isinstance(data, Mapping):
        raise UsageError(f"a call is a Call, a name or a mapping, not a {type(data).__name__}")
    action, tool = data.get("action") or "", data.get("tool") or data.get("name") or None
    name = action or tool
    args, actor, approved = data.get("args", data.get("arguments")), data.get("actor"), data.get("approved")
    args = {} if args is None else args
    texts = isinstance(name, str) and isinstance(tool, str | None) and isinstance(actor, str | None)
    if not texts or not isinstance(approved, bool | None):
        raise UsageError("a call needs the text 'action' or 'tool'; 'actor' is text and 'approved' is true or false")
    if not isinstance(args, Mapping):
        raise UsageError(f"the arguments of {name!r} must be a mapping, not a {type(args).__name__}")
    for key in map(str, data.keys() - _CALL_KEYS):
        if closest(key, sorted(_CALL_KEYS)) and key not in ("totals", "reason", "reasons"):
            raise UsageError(f"the call of {name!r} has the unknown key {key!r}; {suggest(key, sorted(_CALL_KEYS))}")
    conversation, failed = data.get("conversation"), data.get("failed", False)
    if conversation == "" or not isinstance(conversation, str | None) or not isinstance(failed, bool):
        raise UsageError(f"in the call of {name!r}, 'conversation' must be a name, and 'failed' true or false")
    facts = {key: data.get(key) or FrozenMap() for key in ("facts", "facts_after")}
    for key in (key for key, given in facts.items() if not isinstance(given, Mapping)):
        raise UsageError(f"in the call of {name!r}, {key!r} must map volatile variables to values or tables")
    values = FrozenMap({str(key): _plain(value) for key, value in args.items()})
    return Call(action, values, actor, approved, tool, conversation, failed, **facts)


def _plain(value: object) -> object:
    if isinstance(value, list | tuple | set | frozenset):
        return as_set(each if isinstance(each, list | tuple) else _plain(each) for each in value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.item() if type(value).__module__ == "numpy" and hasattr(value, "item") else value


def _attempting(spec: Spec, minded: Collection[str]) -> Callable[[State, Call], Step]:
    return lambda state, call: attempt(spec, state, call, minded)


def _judged(spec: Spec, state: State, call: Call) -> Ruling:
    """As `judge_call`, with the facts that a witness may have after a call."""
    ruling = judge_call(spec, state, call)
    step = with_facts_of(spec, call, ruling.step)
    later = [
        (Decision.DENY, f"after it, the facts break the rule {key}")
        for key in step.breaks
        if key not in ruling.step.breaks
    ]
    return with_objections(replace(ruling, step=step), later)


def _bounded_json(head: dict[str, Any], steps: Iterable[Step | Ruling], max_bytes: int) -> str:
    """Measures one step at a time, and builds the text only once it is known to fit."""
    size = len(canonical.to_json(head | {"steps": []}))
    kept: list[dict[str, Any]] = []
    for step in steps:
        if size > max_bytes:
            break
        kept.append(step.to_dict())
        text = json.dumps(kept[-1], indent=2)
        size += len(text) + 4 * (text.count("\n") + 1) + (2 if len(kept) > 1 else 4)
    if size > max_bytes:
        raise LimitError(f"the JSON would be larger than max_output_bytes ({max_bytes:,})")
    return canonical.to_json(head | {"steps": kept})


@dataclass(frozen=True, repr=False)
class Trace(Displayed):
    """Calls that were played in the simulator.

    Attributes:
        steps: A `Step` for each call in order, refused ones included.
        state: The state after the last.
        broken: The ids of the rules that were broken on the way.
        reached: The ids of the goals that were achieved on the way.
        assumed: The unknown cells that the calls read and `start` left out, with the values that they were given.
    """

    steps: tuple[Step, ...]
    state: State
    broken: tuple[str, ...]
    reached: tuple[str, ...]
    _max_output_bytes: int = field(compare=False)
    assumed: Start = field(default_factory=FrozenMap, compare=False)

    def __bool__(self) -> bool:
        """True only if every call happened and no rule was broken, with no unknown cell merely assumed."""
        return not self.broken and not self.assumed and all(self.steps)

    def to_json(self) -> str:
        """The same JSON text for the same calls. Raises `LimitError` if it would pass `max_output_bytes`."""
        head = {"version": 1, "broken": list(self.broken), "reached": list(self.reached)}
        head |= {"assumed": self.assumed} if self.assumed else {}
        return _bounded_json(head, self.steps, self._max_output_bytes)


@dataclass(frozen=True, repr=False)
class Judgement(Displayed):
    """Recorded calls, held against a project. `rulings` has a `Ruling` for each, and `decision` sums them up."""

    rulings: tuple[Ruling, ...]
    _max_output_bytes: int = field(compare=False)

    @property
    def decisions(self) -> list[Decision]:
        """The decision on each call, in order."""
        return [ruling.decision for ruling in self.rulings]

    @property
    def decision(self) -> Decision:
        """The strongest of the decisions. It is ALLOW only if no call got any other."""
        return strongest(self.decisions)

    def __bool__(self) -> bool:
        """True only for ALLOW, so that `assert judge_transcript(...)` cannot hide a refused call."""
        return bool(self.decision)

    def to_json(self) -> str:
        """Every ruling as JSON text. Raises `LimitError` if it would pass `max_output_bytes`."""
        return _bounded_json({"version": 1, "decision": str(self.decision)}, self.rulings, self._max_output_bytes)


class SimulatorKeywords(TypedDict, total=False):
    """The limits of a `Simulator`, for editors and type checkers."""

    start: Start | None
    max_steps: int
    max_calls: int
    timeout: float | None
    max_output_bytes: int


class Simulator:
    """Plays calls against a project. Get one from `project.simulator()`.

    `max_steps` counts calls that happen and `max_calls` all that are tried. `timeout` is in seconds, for each `replay`
    or `judge`. Reaching a limit raises `LimitError`, so a cut-off trace never passes for a whole one.

    The ids of an open type are those that `start` and the calls name, and all exist from the start of the run. An
    unknown cell that `start` leaves out has its type's first value, except that `judge` decides nothing by it.
    Nor does `judge` assume that there are no other ids, unless `start` lists them.
    """

    def __init__(
        self,
        spec: Spec,
        *,
        start: Start | None = None,
        max_steps: int = 100_000,
        max_calls: int = 1_000_000,
        timeout: float | None = None,
        max_output_bytes: int = 64 * 2**20,
    ) -> None:
        for name, limit in (("max_steps", max_steps), ("max_calls", max_calls), ("max_output_bytes", max_output_bytes)):
            require_count(name, limit, 0)
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise UsageError(f"timeout must be a number of seconds, not {timeout!r}")
        self._spec = started(getattr(spec, "spec", spec), start)
        self._max_steps, self._max_calls = max_steps, max_calls
        self._timeout, self._max_output_bytes = timeout, max_output_bytes
        self.reset()

    def reset(self) -> None:
        """Go back to the initial state."""
        self._steps: list[Step] = []
        self._calls: list[Call] = []
        self._happened, self._stepped = 0, self._spec

    @property
    def state(self) -> State:
        """The state after the calls tried with `step`."""
        return self._steps[-1].after if self._steps else State(self._stepped.model)

    @property
    def trace(self) -> Trace:
        """The calls tried with `step` since the last `reset`."""
        return self._trace(self._stepped, tuple(self._steps))

    def step(
        self,
        call: CallLike,
        args: Mapping[str, Any] | None = None,
        *,
        actor: str | None = None,
        approved: bool | None = None,
        conversation: str | None = None,
        failed: bool | None = None,
    ) -> Step:
        """Try one call. Unless `approved` answers for them, an attentive approver refuses what breaks any rule.

        If it names a new id of a type that the project loops over, the earlier calls are played again with that id.
        """
        given = {"args": args, "actor": actor, "approved": approved, "conversation": conversation, "failed": failed}
        whole = as_call(vars(as_call(call)) | {name: value for name, value in given.items() if value is not None})
        whole = with_text_ids(self._spec.model, whole)
        if self._changes_the_past(whole):
            self._check_counts(len(self._steps) + 1, self._happened)
            self._stepped = spec = started(self._spec, calls=[*self._calls, whole])
            self._steps = list(self._play(spec, self._calls, _attempting(spec, spec.rules), lambda step: step))
            self._happened = sum(step.happened for step in self._steps)
        step = attempt(self._stepped, self.state, whole, self._spec.rules)
        self._check_counts(len(self._steps) + 1, self._happened + step.happened)
        self._steps.append(step)
        self._calls.append(whole)
        self._happened += step.happened
        return step

    def _changes_the_past(self, call: Call) -> bool:
        """Whether a new id in this call could alter the earlier steps, so that they must be played again.

        A loop would have gone over that id. Also, the first id of a type replaces the placeholder that stood for it.
        """
        model = self._stepped.model
        new = new_ids(model, call) if model.open_types else ()
        return any(name not in model.ids or name in self._looped for name in new)

    @cached_property
    def _looped(self) -> frozenset[str]:
        return looped_types(self._spec)

    def replay(self, calls: Iterable[CallLike], *, rule: str | None = None) -> Trace:
        """Play calls from the initial state. With `rule`, the approver minds that rule alone, as for its witness."""
        if rule is not None and rule not in self._spec.rules:
            raise UsageError(f"unknown rule {rule!r}. {suggest(rule, self._spec.rules)}")
        minded = self._spec.rules if rule is None else (rule,)
        spec, read = self._run_of(calls)
        return self._trace(spec, tuple(self._play(spec, read, _attempting(spec, minded), lambda step: step)))

    def judge(self, calls: Iterable[CallLike]) -> Judgement:
        """Decide on each call of a recording, from the initial state."""
        spec, read = self._run_of(calls)
        rulings = self._play(spec, read, lambda state, call: _judged(spec, state, call), lambda each: each.step)
        if spec.model.open_types:
            doubts = recorded_id_doubts(spec, ([call] for call in read))
            rulings = (with_objections(each, undecided(why)) for each, why in zip(rulings, doubts, strict=True))
        return Judgement(tuple(rulings), self._max_output_bytes)

    def _run_of(self, calls: Iterable[CallLike]) -> tuple[Spec, Iterable[Call]]:
        """The project in which the ids of these calls exist."""
        if isinstance(calls, str | Mapping) or not isinstance(calls, Iterable):
            raise UsageError("expected a list of calls")
        if not self._spec.model.open_types:
            return self._spec, map(as_call, calls)
        listed = [
            with_text_ids(self._spec.model, as_call(each)) for each in itertools.islice(calls, self._max_calls + 1)
        ]
        return started(self._spec, calls=listed), listed

    def _play(
        self, spec: Spec, calls: Iterable[Call], play: Callable[[State, Call], T], step_of: Callable[[T], Step]
    ) -> Iterator[T]:
        began, state, happened = time.monotonic(), State(spec.model), 0
        for count, call in enumerate(calls, 1):
            if self._timeout is not None and time.monotonic() - began >= self._timeout:
                raise LimitError(f"the timeout of {self._timeout} s ended the run at call {count}")
            played = play(state, call)
            state = step_of(played).after
            happened += step_of(played).happened
            self._check_counts(count, happened)
            yield played

    def _check_counts(self, calls: int, steps: int) -> None:
        if calls > self._max_calls:
            raise LimitError(f"more calls were tried than max_calls ({self._max_calls:,})")
        if steps > self._max_steps:
            raise LimitError(f"more calls happened than max_steps ({self._max_steps:,})")

    def _trace(self, spec: Spec, steps: tuple[Step, ...]) -> Trace:
        states = [State(spec.model), *(step.after for step in steps)]
        hit = {rule for step in steps for rule in step.breaks}
        broken = tuple(rule.id for rule in spec.rules.values() if rule.id in hit or broken_at_start(rule, states[0]))
        reached = tuple(goal.id for goal in spec.goals.values() if any(goal_reached(goal, each) for each in states))
        played = (replace(step.call, approved=step.happened) for step in steps)  # as the approver answered
        assumed = start_data(unknown_cells_read(spec, played))
        return Trace(steps, states[-1], broken, reached, self._max_output_bytes, assumed)

    def __repr__(self) -> str:
        return f"<Simulator after {self._happened} of {len(self._steps)} calls tried: {self.state!r}>"
