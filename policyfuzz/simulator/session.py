"""The simulator as users hold it: step, replay and judge, within limits."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar

from policyfuzz.base import canonical
from policyfuzz.base.arguments import require_count
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import LimitError, UsageError
from policyfuzz.base.suggestions import closest, suggest
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import as_set
from policyfuzz.simulator.history import broken_at_start, goal_reached
from policyfuzz.simulator.judging import Decision, Ruling, judge_call, strongest
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import Start, started
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Step

CallLike = Call | Step | Mapping[str, Any] | str
T = TypeVar("T")
_CALL_KEYS = {"action", "tool", "name", "args", "arguments", "actor", "approved"}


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
    return Call(action, FrozenMap({str(key): _plain(value) for key, value in args.items()}), actor, approved, tool)


def _plain(value: object) -> object:
    if isinstance(value, list | tuple | set | frozenset):
        return as_set(each if isinstance(each, list | tuple) else _plain(each) for each in value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.item() if type(value).__module__ == "numpy" and hasattr(value, "item") else value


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
    """

    steps: tuple[Step, ...]
    state: State
    broken: tuple[str, ...]
    reached: tuple[str, ...]
    _max_output_bytes: int = field(compare=False)

    def to_json(self) -> str:
        """The same JSON text for the same calls. Raises `LimitError` if it would pass `max_output_bytes`."""
        head = {"version": 1, "broken": list(self.broken), "reached": list(self.reached)}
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
        self._happened = 0

    @property
    def state(self) -> State:
        """The state after the calls tried with `step`."""
        return self._steps[-1].after if self._steps else State(self._spec.model)

    @property
    def trace(self) -> Trace:
        """The calls tried with `step` since the last `reset`."""
        return self._trace(tuple(self._steps))

    def step(
        self,
        call: CallLike,
        args: Mapping[str, Any] | None = None,
        *,
        actor: str | None = None,
        approved: bool | None = None,
    ) -> Step:
        """Try one call. Unless `approved` answers for them, an attentive approver refuses what breaks any rule."""
        given = {"args": args, "actor": actor, "approved": approved}
        whole = as_call(vars(as_call(call)) | {name: value for name, value in given.items() if value is not None})
        step = attempt(self._spec, self.state, whole, self._spec.rules)
        self._check_counts(len(self._steps) + 1, self._happened + step.happened)
        self._steps.append(step)
        self._happened += step.happened
        return step

    def replay(self, calls: Iterable[CallLike], *, rule: str | None = None) -> Trace:
        """Play calls from the initial state. With `rule`, the approver minds that rule alone, as for its witness."""
        if rule is not None and rule not in self._spec.rules:
            raise UsageError(f"unknown rule {rule!r}. {suggest(rule, self._spec.rules)}")
        minded = self._spec.rules if rule is None else (rule,)
        steps = self._play(calls, lambda state, call: attempt(self._spec, state, call, minded), lambda step: step)
        return self._trace(tuple(steps))

    def judge(self, calls: Iterable[CallLike]) -> Judgement:
        """Decide on each call of a recording, from the initial state."""
        rulings = self._play(calls, lambda state, call: judge_call(self._spec, state, call), lambda each: each.step)
        return Judgement(tuple(rulings), self._max_output_bytes)

    def _play(
        self, calls: Iterable[CallLike], play: Callable[[State, Call], T], step_of: Callable[[T], Step]
    ) -> Iterator[T]:
        if isinstance(calls, str | Mapping) or not isinstance(calls, Iterable):
            raise UsageError("expected a list of calls")
        began, state, happened = time.monotonic(), State(self._spec.model), 0
        for count, call in enumerate(calls, 1):
            if self._timeout is not None and time.monotonic() - began >= self._timeout:
                raise LimitError(f"the timeout of {self._timeout} s ended the run at call {count}")
            played = play(state, as_call(call))
            state = step_of(played).after
            happened += step_of(played).happened
            self._check_counts(count, happened)
            yield played

    def _check_counts(self, calls: int, steps: int) -> None:
        if calls > self._max_calls:
            raise LimitError(f"more calls were tried than max_calls ({self._max_calls:,})")
        if steps > self._max_steps:
            raise LimitError(f"more calls happened than max_steps ({self._max_steps:,})")

    def _trace(self, steps: tuple[Step, ...]) -> Trace:
        spec = self._spec
        states = [State(spec.model), *(step.after for step in steps)]
        hit = {rule for step in steps for rule in step.breaks}
        broken = tuple(rule.id for rule in spec.rules.values() if rule.id in hit or broken_at_start(rule, states[0]))
        reached = tuple(goal.id for goal in spec.goals.values() if any(goal_reached(goal, each) for each in states))
        return Trace(steps, states[-1], broken, reached, self._max_output_bytes)

    def __repr__(self) -> str:
        return f"<Simulator after {self._happened} of {len(self._steps)} calls tried: {self.state!r}>"
