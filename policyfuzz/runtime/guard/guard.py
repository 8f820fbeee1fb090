"""The guard of one conversation."""

from __future__ import annotations

import hashlib
import json
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import count, join_words, printable
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.language.spec import Spec
from policyfuzz.runtime.guard.arguments import Arguments, plain_arguments, real_call
from policyfuzz.runtime.guard.decision import OPEN
from policyfuzz.runtime.guard.failures import Stakes, after_failure, stakes_of
from policyfuzz.runtime.guard.memory import Memory, keep_latest
from policyfuzz.runtime.guard.setup import Setup
from policyfuzz.simulator.ids import id_doubts, named_ids
from policyfuzz.simulator.rulings import Decision, Objection, Ruling, undecided, with_objections
from policyfuzz.simulator.semantics import actions_for, invalid_step, undone
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step

_NO_ARGUMENTS: Mapping[str, Any] = FrozenMap()
_REFUSED = "a person refused this call"


@dataclass(frozen=True, repr=False)
class _Admission(Ruling):
    """The ruling of a guard. A call with an id has a `mark` and `stakes`."""

    mark: str | None = field(default=None, compare=False)
    stakes: Stakes | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return repr(Ruling(self.decision, self.reasons, self.step))


class Guard:
    """Applies a project's permissions and budgets to the real calls of one conversation. Get one from `project.guard`.

    It is a check inside your own process: run a tool only if `admit` allows the call. Threads and tasks may share it.
    """

    def __init__(self, setup: Setup, saved: str | bytes | Memory | None = None) -> None:
        self._setup, self._lock = setup, threading.RLock()
        self._why_unusable = ""
        if saved is None or isinstance(saved, Memory):
            self._memory = saved or Memory(State(setup.spec.model))
        else:
            self._memory = Memory.read(saved, setup.fingerprint, setup.spec.model)

    @contextmanager
    def _alone(self) -> Iterator[Memory]:
        """Other threads wait. The host's functions run in this one, and what they changed would be overwritten."""
        with self._lock:
            if self._why_unusable:
                raise UsageError(self._why_unusable)
            self._why_unusable = "a function in `start` or `assume` cannot use the guard that is calling it"
            try:
                yield self._memory
            finally:
                self._why_unusable = ""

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
            arguments: The arguments that the tool will run with, defaults included, as a mapping or as JSON text.
            actor: Who calls. It may be left out if only one actor has the tool.
            call_id: With it, the same call is counted once however often it is admitted, and a refusal is final.
            approved: A person's answer, after REQUIRE_APPROVAL.
        """
        return self._ruling(tool, arguments, actor, call_id, approved, counts=True)

    def _preview(self, tool: str, arguments: Mapping[str, Any] | str, actor: str | None) -> Ruling:
        return self._ruling(tool, arguments, actor, None, None, counts=False)

    def _ruling(
        self, tool: str, arguments: object, actor: str | None, call_id: object, approved: bool | None, *, counts: bool
    ) -> Ruling:
        try:
            if isinstance(arguments, Mapping) and not isinstance(arguments, Arguments):
                arguments = plain_arguments(arguments, self._setup.spec.model.tools.get(str(tool), ()))
            with self._alone():
                ruling = self._admit(tool, arguments, actor, call_id, approved, counts)
        except Exception as error:
            ruling = self._without_effect(tool, actor, Decision.ERROR, redact(f"the guard failed: {error!r}"))
        if isinstance(arguments, Arguments) and arguments.secrets:
            ruling = _without_secrets(ruling, arguments)
        if self._setup.folder and ruling.decision != Decision.ALLOW and ruling.reasons != (_REFUSED,):
            note = f"the guard only watches; otherwise this would be {ruling.decision}"
            return replace(ruling, decision=Decision.ALLOW, reasons=(note, *ruling.reasons))
        return ruling

    def _admit(
        self, tool: str, arguments: object, actor: str | None, call_id: object, approved: bool | None, counts: bool
    ) -> _Admission:
        memory, setup, folder = self._memory, self._setup, self._setup.folder
        if not (isinstance(tool, str) and isinstance(actor, str | None) and isinstance(approved, bool | None)):
            reason = "`tool` and `actor` must be text, and `approved` True, False or None"
            return self._without_effect(tool, actor, Decision.ERROR, reason)
        real = real_call(tool, arguments)
        mark = None if call_id is None else _mark([call_id, tool, actor, real.arguments, real.problem])
        if approved is False or mark in memory.refused:
            if mark:
                keep_latest(memory.refused, mark, None)
            return self._without_effect(tool, actor, Decision.DENY, _REFUSED, Refusal.NOT_APPROVED)
        if mark and mark in memory.admitted:
            again = self._without_effect(tool, actor, Decision.ALLOW, "this call was admitted and counted before", None)
            return replace(again, mark=mark, stakes=memory.admitted[mark])
        calls, objections = setup.translator(tool, actor).translate(real, memory.members)
        if tool not in setup.spec.model.tools and tool in setup.spec.model.actions:
            calls = [Call(tool, call.args) for call in calls]
        members = [as_call(replace(call, actor=actor, approved=approved)) for call in calls]
        named = named_ids(setup.spec, members)
        objections += undecided(id_doubts(named, setup.host.ids, memory.spellings))
        ruling = setup.decider.decide(memory.state, members, named, setup.host, watching=bool(folder))
        ruling = _settled(ruling, objections)
        if folder and counts:
            memory.job = memory.job or f"job-{uuid.uuid4().hex[:12]}.jsonl"
            if isinstance(arguments, Arguments):
                members = [replace(call, args=arguments.with_pseudonyms(call.args)) for call in members]
            log_call(folder / memory.job, setup.spec, members, ruling.step)
        if ruling.decision != Decision.ALLOW and not (folder and ruling.step.happened):
            return _Admission(ruling.decision, ruling.reasons, _not_made(ruling))
        stakes = stakes_of(ruling.step) if mark else None
        if counts:
            memory.move_to(ruling.step.after)
            for name in named.keys() & setup.counted_types:
                memory.spellings.add(name, named[name])
            if mark and stakes is not None:
                keep_latest(memory.admitted, mark, stakes)
        return _Admission(ruling.decision, ruling.reasons, ruling.step, mark, stakes)

    def _without_effect(
        self,
        tool: object,
        actor: object,
        decision: Decision,
        reason: str,
        refusal: Refusal | None = Refusal.INVALID_CALL,
    ) -> _Admission:
        step = invalid_step(self.state, Call("", tool=redact(str(tool))), str(actor or ""), reason if refusal else "")
        return _Admission(decision, (reason,), replace(step, refusal=refusal))

    def failed(self, ruling: Ruling) -> None:
        """Say that the tool failed after this ruling allowed it, so that it may or may not have acted.

        Its charges and labels stay. The cells that it was to change become unsure, and a call that depends on one is
        INCONCLUSIVE until another call sets it, or its function in `start` gives it. A retry is a new call, even
        with the same `call_id`.
        """
        if not isinstance(ruling, _Admission):
            raise UsageError(f"`failed` takes the ruling that `admit` gave, not a {type(ruling).__name__}")
        stakes = stakes_of(ruling.step) if ruling.stakes is None else ruling.stakes
        with self._alone() as memory:
            memory.move_to(after_failure(memory.state, stakes))
            memory.admitted.pop(ruling.mark or "", None)

    def add_members(self, name: str, values: Iterable[str] | str) -> None:
        """Put exact values in the class with this name, such as the recipients that the user's own request names."""
        classes = self._setup.classes
        if name not in classes:
            raise UsageError(f"no argument has the class {name!r}. {suggest(str(name), classes)}".strip())
        members = list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]
        if not all(isinstance(each, str) or type(each) is int for each in members):
            raise UsageError("the members of a class are texts")
        with self._alone() as memory:
            memory.members.setdefault(classes[name], set()).update(map(str, members))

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


def _settled(ruling: Ruling, objections: list[Objection]) -> Ruling:
    """With the objections. Nobody is asked about a call that their approval could not let through."""
    whole = with_objections(ruling, objections)
    if whole.decision != Decision.REQUIRE_APPROVAL or (ruling.step.happened and not objections):
        return whole
    reasons = [*(why for _, why in objections), *filter(None, [ruling.step.reason])]
    return Ruling(Decision.INCONCLUSIVE, tuple(reasons), ruling.step)


def _without_secrets(ruling: _Admission, arguments: Arguments) -> _Admission:
    step, masked = ruling.step, arguments.masked
    args = FrozenMap(arguments.with_pseudonyms(step.args))
    step = replace(step, args=args, reason=masked(step.reason), resource=masked(step.resource))
    return replace(ruling, reasons=tuple(map(masked, ruling.reasons)), step=step)


def _mark(call: list[Any]) -> str:
    return hashlib.sha256(json.dumps(call, sort_keys=True, default=repr).encode()).hexdigest()[:24]


def _not_made(ruling: Ruling) -> Step:
    step = ruling.step
    if step.happened:
        refusal = Refusal.NOT_APPROVED if ruling.decision == Decision.REQUIRE_APPROVAL else Refusal.INVALID_CALL
        step = replace(step, refusal=refusal, reason=ruling.reasons[0])
    return undone(step)


# The log of a guard that only watches: one job for `repair --jobs`, with a call on each line.


def log_call(file: Path, spec: Spec, members: Sequence[Call], step: Step) -> None:
    """Only the model's values are written, so the text of a message never is."""
    lines = []
    for call in members:
        actions = [each.id for each in actions_for(spec, call)]
        if step.action in actions or len(actions) == 1:
            line: dict[str, object] = {"action": step.action if step.action in actions else actions[0]}
        else:  # repair then says that the project lacks this tool, where leaving it out would hide that
            line = {"tool": call.tool}
        line["args"] = {name: value for name, value in call.args.items() if value != OPEN}
        lines.append(json.dumps(line | ({"actor": call.actor} if call.actor else {}), default=repr) + "\n")
    with file.open("a", encoding="utf-8") as log:
        log.writelines(lines)
