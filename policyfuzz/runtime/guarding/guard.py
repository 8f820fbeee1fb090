"""The guard of one conversation."""

from __future__ import annotations

import hashlib
import json
import threading
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from policyfuzz.base import canonical
from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import count, join_words, printable
from policyfuzz.formats.tools.calls import RecordedCall, read_call
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.language.enforcement import enforcement_data
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import Value, value_text
from policyfuzz.runtime.guarding.deciding import OPEN, Decider
from policyfuzz.runtime.guarding.host import GuardKeywords, Host, checked_assumptions
from policyfuzz.runtime.guarding.live import UNSURE
from policyfuzz.runtime.guarding.memory import Memory
from policyfuzz.runtime.guarding.watching import log_call
from policyfuzz.runtime.judging import with_objections
from policyfuzz.runtime.translating import Translator
from policyfuzz.simulator.judging import Decision, Ruling
from policyfuzz.simulator.semantics import invalid_step, undone
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.state import Slot, State
from policyfuzz.simulator.steps import Call, Refusal, Step

_NO_ARGUMENTS: Mapping[str, Any] = FrozenMap()
_REFUSED = "a person refused this call"


class _Admission(Ruling):
    """So that `if guard.admit(...)` cannot let a refused call through."""

    def __bool__(self) -> bool:
        return self.decision == Decision.ALLOW


class Setup:
    """A project with the host's options, checked once for any number of guards."""

    def __init__(self, spec: Spec, **options: Unpack[GuardKeywords]) -> None:
        for name in options.keys() - (known := GuardKeywords.__annotations__).keys():
            raise UsageError(f"a guard has no option {name!r}; {suggest(name, known)}")
        self.spec, self.decider, self.host = spec, Decider(spec), Host(spec.model, options.get("start"))
        assume = checked_assumptions(spec.model, options.get("assume"))
        for tool, name in self.decider.open_audiences.items():
            if name not in assume:
                assume[tool] = {name: OPEN, **assume.get(tool, {})}
        self.by_action = {name: [each] for name, each in spec.model.actions.items() if name not in spec.model.tools}
        self.translator = Translator({**self.by_action, **spec.model.tools}, {}, assume, "")
        self.folder = None if (watch := options.get("watch")) is None else _made_folder(watch)

    @cached_property
    def fingerprint(self) -> str:
        return canonical.digest(json.dumps(self.spec.to_dict() | enforcement_data(self.spec), sort_keys=True))

    @cached_property
    def classes(self) -> dict[str, Value]:
        arguments = (how for action in self.spec.model.actions.values() for how in action.real_args.values())
        return {value_text(name): name for how in arguments for name, _ in how.classes}


def _made_folder(watch: Any) -> Path:
    try:
        Path(watch).mkdir(parents=True, exist_ok=True)
    except (TypeError, OSError) as error:
        raise UsageError(f"`watch` is the folder for the recorded jobs: {error}") from None
    return Path(watch).absolute()


class Guard:
    """Applies a project's permissions and budgets to the real calls of one conversation. Get one from `project.guard`.

    It is a check inside your own process: run a tool only if `admit` allows the call. Threads and tasks may share it.
    """

    def __init__(self, setup: Setup, saved: str | bytes | None = None) -> None:
        model = setup.spec.model
        self._setup, self._lock = setup, threading.RLock()
        self._memory = Memory(State(model)) if saved is None else Memory.read(saved, setup.fingerprint, model)

    @property
    def state(self) -> State:
        """The cells and the labels, after all the calls that were admitted."""
        return self._memory.state

    def admit(
        self,
        tool: str,
        arguments: Mapping[str, Any] | str = _NO_ARGUMENTS,
        *,
        actor: str | None = None,
        call_id: str | None = None,
        approved: bool | None = None,
    ) -> Ruling:
        """Decide on a real call and, if the decision is ALLOW, count it as made. Only then is the ruling truthy.

        It never raises: whatever goes wrong is a ruling other than ALLOW. A rule that an allowed call breaks is listed
        in `ruling.step.breaks`.

        Args:
            tool: The tool's name.
            arguments: The arguments that the tool will run with, as a mapping or as JSON text.
            actor: Who calls. It may be left out if only one actor has the tool.
            call_id: With it, the same call is counted once however often it is admitted, and a refusal is final.
            approved: A person's answer, after REQUIRE_APPROVAL.
        """
        with self._lock:
            try:
                ruling = self._admit(tool, arguments, actor, call_id, approved)
            except Exception as error:
                ruling = self._without_effect(tool, actor, Decision.ERROR, redact(f"the guard failed: {error!r}"))
        if self._setup.folder and ruling.decision != Decision.ALLOW and ruling.reasons != (_REFUSED,):
            note = f"the guard only watches; otherwise this would be {ruling.decision}"
            return _Admission(Decision.ALLOW, (note, *ruling.reasons), ruling.step)
        return _Admission(ruling.decision, ruling.reasons, ruling.step)

    def _admit(self, tool: str, arguments: Any, actor: str | None, call_id: object, approved: bool | None) -> Ruling:
        memory, folder = self._memory, self._setup.folder
        if not (isinstance(tool, str) and isinstance(actor, str | None) and isinstance(approved, bool | None)):
            reason = "`tool` and `actor` must be text, and `approved` True, False or None"
            return self._without_effect(tool, actor, Decision.ERROR, reason)
        real = _read(tool, arguments)
        mark = None if call_id is None else _mark([call_id, tool, actor, real.arguments])
        if approved is False or mark in memory.refused:
            if mark:
                memory.refused.add(mark)
            return self._without_effect(tool, actor, Decision.DENY, _REFUSED, Refusal.NOT_APPROVED)
        if mark in memory.admitted:
            return self._without_effect(tool, actor, Decision.ALLOW, "this call was admitted and counted before", None)
        calls, objections = self._setup.translator.translate(real, memory.members)
        if tool in self._setup.by_action:
            calls = [Call(tool, call.args) for call in calls]
        members = [as_call(replace(call, actor=actor, approved=approved)) for call in calls]
        ruling = self._setup.decider.decide(memory.state, members, self._setup.host, watching=bool(folder))
        ruling = with_objections(ruling, objections)
        if folder:
            memory.job = memory.job or f"job-{uuid.uuid4().hex[:12]}.jsonl"
            log_call(folder / memory.job, self._setup.spec, members, ruling.step)
        if ruling.decision != Decision.ALLOW and not (folder and ruling.step.happened):
            return replace(ruling, step=_not_made(ruling))
        memory.state = ruling.step.after
        if mark:
            memory.admitted.add(mark)
        return ruling

    def _preview(self, tool: str, arguments: Mapping[str, Any] | str, actor: str | None) -> Ruling:
        twin = Guard(self._setup)
        twin._memory = replace(self._memory)
        return twin.admit(tool, arguments, actor=actor)

    def _without_effect(
        self,
        tool: object,
        actor: object,
        decision: Decision,
        reason: str,
        refusal: Refusal | None = Refusal.INVALID_CALL,
    ) -> Ruling:
        step = invalid_step(self.state, Call("", tool=redact(str(tool))), str(actor or ""), reason if refusal else "")
        return Ruling(decision, (reason,), replace(step, refusal=refusal))

    def failed(self, ruling: Ruling) -> None:
        """Say that the tool failed after this ruling allowed it, so that it may or may not have acted.

        Its charges and labels stay. The cells that it was to change become unsure, and a call that depends on one is
        INCONCLUSIVE until another call sets it, or its function in `start` gives it.
        """
        before, after = ruling.step.before, ruling.step.after
        with self._lock:
            now, changes = self.state, dict[Slot, Any]()
            for slot in {*before._differences(after), *(after.slots.keys() - before.slots.keys())}:
                if slot[0] == "cell":
                    changes[slot] = UNSURE
                elif slot[0] == "labels":  # it may not have forgotten them
                    changes[slot] = now[slot] | before[slot]
                elif slot[0] == "spent":  # nor have reset a budget
                    changes[slot] = now[slot] + max(0, before[slot] - after[slot])
            self._memory.state = now.updated(changes)

    def add_members(self, name: str, values: Iterable[str] | str) -> None:
        """Put exact values in the class with this name, such as the recipients that the user's own request names."""
        classes = self._setup.classes
        if name not in classes:
            raise UsageError(f"no argument has the class {name!r}. {suggest(str(name), classes)}".strip())
        members = [values] if isinstance(values, str) else list(values)
        if not all(isinstance(each, str) or type(each) is int for each in members):
            raise UsageError("the members of a class are texts")
        with self._lock:
            self._memory.members.setdefault(classes[name], set()).update(map(str, members))

    def dumps(self) -> str:
        """All that it remembers, as text for `project.guard(saved)`."""
        with self._lock:
            return self._memory.text(self._setup.fingerprint)

    def __repr__(self) -> str:
        state, model = self.state, self._setup.spec.model
        held = [f"{name} holds {join_words(sorted(state.labels(name)))}" for name in model.actors if state.labels(name)]
        totals = sum(kind == "spent" for kind, _, _ in state.slots)
        facts = [*["only watches"] * bool(self._setup.folder), *held, f"{count(totals, 'budget total')} above zero"]
        return printable(f"<Guard: {'; '.join(facts)}>")


def _read(tool: str, arguments: object) -> RecordedCall:
    """The name stays as it was given, whatever the arguments are."""
    if isinstance(arguments, Mapping):
        return RecordedCall(tool, arguments)
    return replace(read_call({"name": "tool", "arguments": arguments}), name=tool)


def _mark(call: list[Any]) -> str:
    def as_data(value: object) -> object:
        return dict(value) if isinstance(value, Mapping) else repr(value)

    return hashlib.sha256(json.dumps(call, sort_keys=True, default=as_data).encode()).hexdigest()[:24]


def _not_made(ruling: Ruling) -> Step:
    step = ruling.step
    if step.happened:
        refusal = Refusal.NOT_APPROVED if ruling.decision == Decision.REQUIRE_APPROVAL else Refusal.INVALID_CALL
        step = replace(step, refusal=refusal, reason=ruling.reasons[0])
    return undone(step)
