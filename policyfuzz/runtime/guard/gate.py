"""The protocol on which `wrap`, `admit` and every adapter rest. The package's docstring shows how to use it."""

from __future__ import annotations

import copy
import os
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import StoreError, UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.outcomes import Outcome, outcome_of
from policyfuzz.language.spec import Action
from policyfuzz.runtime.arguments import Untranslated
from policyfuzz.runtime.guard import flights, records
from policyfuzz.runtime.guard.admission import Admission, Blocked, HostWanted, Purpose, count_as_admitted
from policyfuzz.runtime.guard.arguments import Arguments, plain_arguments, plain_data, real_call
from policyfuzz.runtime.guard.conversations import Approval, ApprovalRecord, ConversationRow, require_conversation
from policyfuzz.runtime.guard.databases import UNREACHABLE
from policyfuzz.runtime.guard.heartbeat import Heartbeat
from policyfuzz.runtime.guard.layout import Layout, opened
from policyfuzz.runtime.guard.operations import CallOut, IsAwaited, Operation, Sleep, Steps, Transact
from policyfuzz.runtime.guard.refusals import BY_A_PERSON, GuardRuling, Refused, outright
from policyfuzz.runtime.guard.revealed_cells import CellRows, keeping_revealed
from policyfuzz.runtime.guard.setup import Setup
from policyfuzz.runtime.guard.store import RowStore, Transaction
from policyfuzz.runtime.returns import Revealed
from policyfuzz.simulator.rulings import Decision
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call

T = TypeVar("T")
WAIT = 15.0  # seconds for which a call waits, by default, for those that it conflicts with
_FIRST_POLL, _LONGEST_POLL, _RETRY = 0.001, 0.03, 1.0
_NO_QUESTION = ApprovalRecord("")
_MACHINE = uuid.uuid4().hex[:12]  # with the ids of a process and a thread, this names that thread in any store


@dataclass(frozen=True)
class ToolRequest:
    """A real call. `arguments` are those that the tool will run with, as a mapping or as JSON text."""

    conversation: str
    tool: str
    arguments: Mapping[str, Any] | str
    actor: str | None = None
    call_id: str | None = None


class CallResult(NamedTuple):
    """What a guard has read in a tool's result. `rows` holds the revealed cells as the store keeps them."""

    outcome: Outcome
    revealed: Sequence[Revealed] = ()
    rows: CellRows = FrozenMap()


NO_RESULT = CallResult(Outcome.NEITHER)


class Gate:
    """One project's guard over one store, for any number of conversations, threads and tasks."""

    def __init__(
        self,
        setup: Setup,
        store: RowStore,
        *,
        now: Callable[[], datetime] | None = None,
        on_ruling: Callable[[dict[str, Any]], object] | None = None,
        on_outcome: Callable[[dict[str, Any]], object] | None = None,
        wait: float = WAIT,
        discard: Collection[str] = (),
    ) -> None:
        self.setup, self.spec, self.store = setup, setup.spec, store
        self.only_watches = setup.folder is not None
        wider = next((each for each in self.spec.warnings if each.reason == Code.NOT_TRANSLATED), None)
        if wider and not self.only_watches:
            advice = "rewrite the entry in a permissions file of your own, without 'untranslated'"
            raise UsageError(f"a guard could allow what the policy refuses, since {wider.message}; {advice}")
        self._now, self._on_ruling, self._on_outcome, self._wait = now, on_ruling, on_outcome, wait
        self._heartbeat = Heartbeat(store)
        self._layout = store.run(lambda rows: opened(rows, self.spec, discard))

    def preview(self, request: ToolRequest) -> Operation[GuardRuling]:
        """What `begin` would say as things stand. Nothing waits, and nothing is counted or logged."""
        return Operation(self._ruled(request, "preview", None))

    def begin(self, request: ToolRequest, *, approved: bool | None = None) -> Operation[RunningCall]:
        """Wait for any call that it conflicts with, and decide. Raises `Refused` unless the tool may run.

        `approved` is only for an answer that cannot be replayed, since it came from a function called just now.
        """

        def steps() -> Steps[RunningCall]:
            parent, fixed = current_call(), self.fixed(request)
            if not (ruling := (yield from self._ruled(fixed, "begin", approved))):
                raise Refused(ruling)
            return RunningCall(self, fixed, ruling, parent)

        return Operation(steps())

    def admit(self, request: ToolRequest, *, approved: bool | None = None) -> Operation[GuardRuling]:
        """Begin a call and count it as made, as `Guard.admit` does."""
        return Operation(self._ruled(request, "admit", approved))

    def ask(self, request: ToolRequest, note: object = None) -> Operation[ApprovalRecord]:
        """Note that a person is being shown this call. A question that was put before stays as it is."""

        def ask(rows: Transaction, approval: Approval) -> ApprovalRecord:
            if not approval.status:
                approval.ask(note)
            return ApprovalRecord(approval.status, approval.data.get("note"))

        return self._on_approval(request, ask)

    def question(self, request: ToolRequest) -> Operation[ApprovalRecord]:
        return self._on_approval(request, lambda _, each: ApprovalRecord(each.status, each.data.get("note")))

    def answer(
        self, request: ToolRequest, approved: object, *, instead: ToolRequest | None = None, unasked: bool = False
    ) -> Operation[bool]:
        """Record a person's answer. Only `True` approves. The result says whether this has given an approval.

        Args:
            instead: The call as the person changed it. The approval is then for that one alone.
            unasked: The framework put the question where no adapter could call `ask`, and vouches for the arguments.
        """

        def answer(rows: Transaction, approval: Approval) -> bool:
            if (is_given := approval.answer(approved is True, unasked=unasked)) and instead is not None:
                approval.update(status="spent")
                self._approval(rows, self.fixed(instead)).update(status="approved")
            return is_given

        return self._on_approval(request, answer, False)

    def join(self, conversation: str, *, has_earlier_calls: bool) -> Operation[None]:
        """For the start of a run. Raises `UsageError` where the store cannot know what the agent has read and spent."""

        def join(rows: Transaction) -> None:
            row = ConversationRow(rows, require_conversation(conversation))
            if row.data.get("expired") and not self.only_watches:
                raise UsageError(f"the conversation {conversation!r} has expired; start a new one")
            is_new = not row.data or (row.data.get("only_labelled") and "last" not in row.data)
            if has_earlier_calls and is_new and not self.only_watches:
                raise UsageError(
                    f"the conversation {conversation!r} has earlier tool calls, but its guard's state is gone; "
                    "keep it in a store that lasts, as in pf.Guards(project, store='guard.db')"
                )
            row.data.pop("only_labelled", None)
            row.update(time=self.now().timestamp())

        return self._bookkeeping(join, None)

    def now(self) -> datetime:
        if not self._now:
            return datetime.now(UTC)
        moment = self._now()
        if not isinstance(moment, datetime) or moment.utcoffset() is None:
            raise UsageError("`now` must give a datetime with a time zone, as datetime.now(UTC) does")
        return moment

    def close(self) -> None:
        """Refuse every further call. Those in flight go on holding others back, and their outcomes are recorded."""
        self._heartbeat.close(has_running_calls=any(each.gate is self for each in running_calls()))

    def layout(self, rows: Transaction) -> Layout:
        if self._heartbeat.is_closing:
            raise StoreError(UNREACHABLE, "it was closed")
        self._layout.require_current(rows)
        return self._layout

    def state(self, conversation: str) -> State:
        def state(rows: Transaction) -> State:
            flights.end_lost(rows, flights.in_flight(rows))
            return self.layout(rows).state(rows, conversation, now)

        now = self.now()
        found = self.store.run(state)
        return found.at(now) if self.spec.periodic else found

    def read_result(self, ruling: GuardRuling, result: object) -> CallResult:
        """For a call that was allowed."""
        outcome = _outcome_with_warning(self.spec.model.actions[ruling.step.action], result)
        if ruling.awaited is None or outcome is not Outcome.SUCCESS:
            return CallResult(outcome)
        revealed = ruling.awaited.revealed(self._layout, result)
        for name, _, value in revealed:
            if isinstance(value, Untranslated):
                records.LOG.warning(
                    "a result of %r leaves %s unknown, since it %s", ruling.step.action, name, value.reason
                )
        return CallResult(outcome, revealed, ruling.awaited.rows_for(self._layout, revealed))

    def outcome_logged(self, ruling: GuardRuling, result: CallResult) -> Steps[None]:
        """The tool has run, so a log that fails now must not take its result away."""
        if (logged := ruling.logged) is None:
            return
        try:
            logged.write_outcome(result.outcome)
            if self._on_outcome:
                yield CallOut(self._on_outcome, (logged.with_outcome(result.outcome, result.revealed),))
        except Exception:
            records.LOG.exception("an outcome could not be recorded")

    def label_logged(self, conversation: str, label: str, call: Call, moment: datetime, job: str) -> Steps[None]:
        """Log the read that stands for the host's word about a label, or a backtest would take the text as unread."""
        record = records.label_record(self.setup, conversation, label, call, moment)
        try:
            if self.setup.folder:
                records.log_label(self.setup.folder / job, record, is_timed=bool(self.spec.periodic))
            if tracer := records.tracer():
                records.emit_span(tracer, record)
            if self._on_ruling:
                yield CallOut(self._on_ruling, (record,))
        except Exception:
            if not self.only_watches:
                raise
            records.LOG.exception("a label could not be recorded")

    def fixed(self, request: ToolRequest) -> ToolRequest:
        """With a copy of the arguments that nobody can change. If they cannot be read, deciding will say so."""
        if isinstance(request.arguments, Arguments) or not isinstance(request.arguments, Mapping):
            return request
        try:
            return replace(request, arguments=self._plain(request))
        except Exception:
            return request

    def _plain(self, request: ToolRequest) -> Any:
        given = request.arguments
        if isinstance(given, Arguments) or not isinstance(given, Mapping):
            return given
        return plain_arguments(given, self.setup.actions_of(str(request.tool)))

    def _approval(self, rows: Transaction, request: ToolRequest) -> Approval:
        if request.call_id is None:
            raise UsageError("a call needs a `call_id` to be asked about or paused")
        real, moment = real_call(request.tool, request.arguments), self.now().timestamp()
        ConversationRow(rows, require_conversation(request.conversation)).update(time=moment)
        return Approval(rows, request.conversation, request.call_id, real, request.actor, moment)

    def _on_approval(
        self, request: ToolRequest, work: Callable[[Transaction, Approval], T], otherwise: object = _NO_QUESTION
    ) -> Operation[T]:
        fixed = self.fixed(request)
        return self._bookkeeping(lambda rows: work(rows, self._approval(rows, fixed)), otherwise)

    def _bookkeeping(self, work: Callable[[Transaction], T], otherwise: Any) -> Operation[T]:
        """A guard that only watches gives `otherwise` if the store fails, since it must not stop the agent."""

        def steps() -> Steps[Any]:
            try:
                return (yield Transact(self.store, work))
            except StoreError:
                if not self.only_watches:
                    raise
                return otherwise

        return Operation(steps())

    def _ruled(self, request: ToolRequest, purpose: Purpose, approved: bool | None) -> Steps[GuardRuling]:
        """Whatever goes wrong in deciding is a ruling other than ALLOW."""
        admission, arguments, moment = None, None, None
        try:
            moment, arguments = self.now(), self._plain(request)
            admission = self._admission(request, real_call(request.tool, arguments), purpose, approved, moment)
            ruling = yield from self._decided(admission)
        except BaseException as error:
            # The transaction may have committed, or may yet do so if a task was cancelled, but the tool will not run.
            if admission and (admission.may_be_in_flight or not isinstance(error, Exception)):
                self.end_later(partial(_end, token=admission.token, outcome=Outcome.FAILURE))
            if not isinstance(error, Exception):
                raise
            ruling = self._failure(request, error)
        ruling = self._shown(ruling, arguments, admission)
        if purpose == "preview":
            return ruling
        try:
            if logged := (yield from self._logged(request, ruling, arguments, admission, moment, purpose)):
                ruling = replace(ruling, logged=logged)
        except BaseException as error:
            if self.only_watches and isinstance(error, Exception):
                records.LOG.exception("a ruling could not be recorded")
            else:
                # A call that is missing from the log does not run, so its charge is given back.
                if ruling.stakes is not None:
                    undo = partial(_end, token=ruling.token, outcome=Outcome.FAILURE)
                    (yield from self.ended(undo)) if isinstance(error, Exception) else self.end_later(undo)
                if not isinstance(error, Exception):
                    raise
                records.LOG.exception("a ruling could not be recorded")
                return self._failure(request, error, "the guard could not record its ruling") if ruling else ruling
        if purpose == "admit" and admission and admission.may_be_in_flight and ruling.stakes is not None:
            action = self.spec.model.actions[ruling.step.action]
            yield from self.ended(partial(_count, token=ruling.token, action=action, moment=admission.time))
        return ruling

    def _admission(
        self, request: ToolRequest, real: RecordedCall, purpose: Purpose, approved: bool | None, moment: datetime
    ) -> Admission:
        conversation, actor = require_conversation(request.conversation), request.actor
        is_typed = (actor is None or isinstance(actor, str)) and (approved is None or isinstance(approved, bool))
        if not (is_typed and isinstance(request.tool, str)):
            raise UsageError("`tool` and `actor` must be text, and `approved` True, False or None")
        ancestors, parent = [], _CURRENT.get()
        while parent:
            ancestors.append(parent.ruling.token)
            parent = parent.parent
        # An id that a provider left empty tells no call from another.
        call_id = None if purpose == "admit" and request.call_id == "" else request.call_id
        return Admission(
            self.setup,
            conversation,
            real,
            actor,
            call_id,
            purpose,
            approved,
            token=os.urandom(12).hex(),
            moment=moment,
            whole_state=partial(self.state, conversation),
            # A connection that is lost in a commit must not leave the effects of a call that is then refused.
            is_counted_at_once=purpose == "admit" and not (self._on_ruling or self.store.database.may_lose_its_lock),
            ancestors=ancestors,
            loop=f"{_MACHINE}/{os.getpid()}/{threading.get_ident()}",
        )

    def _decided(self, admission: Admission) -> Steps[GuardRuling]:
        real, deadline = admission.real, time.monotonic() + self._wait
        admission.is_awaited = yield IsAwaited()
        translator = yield from self.setup.translator(real.name, admission.actor, real.arguments)

        for slot in admission.foreseen_cells(translator):
            admission.answers[slot] = None, (yield from self.setup.host.asked(slot, admission.conversation))

        def attempt(rows: Transaction) -> GuardRuling | Blocked | HostWanted:
            result = admission.attempt(rows, self.layout(rows), translator)
            if admission.may_be_in_flight and rows.database.may_lose_its_lock:
                self._heartbeat.start()
            return result

        while True:
            result = yield Transact(self.store, attempt)
            if isinstance(result, HostWanted):
                for slot, data in result.cells.items():
                    admission.answers[slot] = data, (yield from self.setup.host.asked(slot, admission.conversation))
            elif isinstance(result, Blocked):
                yield from self._waited(result.tokens, deadline)
                admission.is_out_of_time = time.monotonic() >= deadline
                admission.move_to(self.now())
                admission.answers = {}  # what the host said may have changed meanwhile
                translator = yield from self.setup.translator(real.name, admission.actor, real.arguments)
            else:
                return result  # type: ignore[no-any-return]

    def _waited(self, tokens: list[str], deadline: float) -> Steps[None]:
        """Until one of these calls has ended, or the time is up."""

        def has_one_ended(rows: Transaction) -> bool:
            awaited = [each for token in tokens if (each := flights.find(rows, token))]
            return len(awaited) < len(tokens) or flights.end_lost(rows, awaited)

        pause = _FIRST_POLL
        while (left := deadline - time.monotonic()) > 0:
            yield Sleep(min(pause, left))
            if (yield Transact(self.store, has_one_ended)):
                return
            pause = min(2 * pause, _LONGEST_POLL)

    def _failure(self, request: ToolRequest, error: Exception, told: str = "the guard failed") -> GuardRuling:
        more = redact(f": {error!r}")
        if isinstance(error, StoreError):
            told, more = f"the guard's store {error.problem}", f" ({error.detail})"
        return outright(State(self.spec.model), request.tool, request.actor, Decision.ERROR, told, more)

    def _shown(self, ruling: GuardRuling, arguments: object, admission: Admission | None) -> GuardRuling:
        if admission and ruling.decision == Decision.REQUIRE_APPROVAL:
            real = arguments if isinstance(arguments, Arguments) else Arguments(admission.real.arguments)
            ruling = replace(ruling, arguments=real.shown())
        if isinstance(arguments, Arguments) and arguments.secrets:
            ruling = ruling.without_secrets(arguments)
        if self.only_watches and not ruling and ruling.told != BY_A_PERSON:
            note = f"the guard only watches; otherwise this would be {ruling.decision}"
            return replace(ruling, decision=Decision.ALLOW, reasons=(note, *ruling.reasons))
        return ruling

    def _logged(
        self,
        request: ToolRequest,
        ruling: GuardRuling,
        arguments: object,
        admission: Admission | None,
        moment: datetime | None,
        purpose: Purpose,
    ) -> Steps[records.LoggedCall | None]:
        """Gives where the call's outcome is to follow, if anywhere."""
        secrets = arguments if isinstance(arguments, Arguments) else Arguments()
        file, offsets, kept = None, list[int](), None
        if self.setup.folder and admission and admission.job and admission.reader:
            offsets = records.log_call(file := self.setup.folder / admission.job, admission, ruling.step, secrets)
        if purpose == "begin":  # `admit` hands its ruling to the host, but here only the agent may hear of it
            records.log_ruling(request.conversation, request.tool, ruling)
        tracer = records.tracer()
        if self._on_ruling or self._on_outcome or tracer:
            moment = admission.moment if admission else moment or datetime.now(UTC)
            record = records.record_of(self.setup, request.conversation, request.call_id, ruling, moment)
            records.add_members(record, admission.members if admission else (), secrets)
            if admission and admission.is_inexact:
                record["inexact"] = True
            if admission and admission.reader and (facts := records.facts_read(admission.reader, secrets)):
                record["facts"] = facts
            if self._on_outcome:
                record["ruling_id"] = admission.token if admission else os.urandom(12).hex()
                kept = copy.deepcopy(record)  # `on_ruling` may change its own
            if tracer:
                records.emit_span(tracer, record)
            if self._on_ruling:
                yield CallOut(self._on_ruling, (record,))
        return records.LoggedCall(secrets, kept, file, offsets) if (kept or offsets) and ruling else None

    def ended(self, end: Callable[[Transaction], object]) -> Steps[None]:
        """The tool has run, so a store that fails now must not take its result away."""
        try:
            yield Transact(self.store, end)
        except BaseException as error:
            self.end_later(end)
            if not isinstance(error, StoreError):
                raise
            records.LOG.warning("the end of a call will be recorded later, since %s", error)

    def record_end(self, end: Callable[[Transaction], object]) -> None:
        Operation(self.ended(end)).run()

    def end_later(self, end: Callable[[Transaction], object]) -> None:
        """Keep trying in the background. Until it works, the call holds back those that it conflicts with."""

        def attempt() -> None:
            try:
                self.store.run(end)
            except StoreError:
                if not self.store.is_closed:
                    timer = threading.Timer(_RETRY, attempt)
                    timer.daemon = True
                    timer.start()

        self.store.executor.submit(attempt)


def _outcome_with_warning(action: Action, result: object) -> Outcome:
    """The developer must hear of a test that does not fit its tool. The result is left out, since it may be private."""
    outcome = outcome_of(action, result, plain_data)
    if outcome is Outcome.NEITHER and action.can_fail:
        records.LOG.warning(
            "a result of %r shows neither success nor failure, so its charges stay and its cells are unsure; "
            "see whether its `succeeds_when` or `fails_when` fits what the tool returns",
            action.id,
        )
    return outcome


def _end(rows: Transaction, token: str, outcome: Outcome) -> None:
    if flight := flights.find(rows, token):
        flight.end(rows, outcome)


def _count(rows: Transaction, token: str, action: Action, moment: float) -> None:
    if flight := flights.find(rows, token):
        rows.delete(flights.flight_address(token))
        count_as_admitted(rows, token, flight.stakes, action, moment)


class RunningCall:
    """A call in flight. Run its tool in a `with` or an `async with` block, which ends the call however it is left."""

    def __init__(self, gate: Gate, request: ToolRequest, ruling: GuardRuling, parent: RunningCall | None) -> None:
        self.gate, self.request, self.ruling, self.parent = gate, request, ruling, parent
        self.has_ended = self._was_found = False
        self.has_reached_wrapper = False  # a tool under `wrap` may take an adapter's call for its own, once
        self._result, self._is_paused, self._process = NO_RESULT, False, os.getpid()
        _RUNNING[id(self)] = self

    def returned(self, result: T) -> T:
        """Note the tool's result, and give it back. Do not call this for a framework's report of an error."""
        if self.ruling.stakes is not None:
            self._result = self.gate.read_result(self.ruling, result)
        return result

    def paused(self) -> None:
        """Note that the tool has paused by itself, before acting, and that the framework will start it again.

        Both starts are one call, with one charge and one approval. If it never starts again, it had neither outcome.
        """
        if self.request.call_id is None:
            raise UsageError("a call needs a `call_id` to be asked about or paused")
        self._is_paused = True

    def end(self) -> Operation[None]:
        """Apply the outcome. Only the first end counts."""

        def steps() -> Steps[None]:
            if self._take_end():
                yield from self.gate.ended(self._record_end)
                if self.ruling.logged:  # a tool that has paused has not acted, and its next start is charged instead
                    yield from self.gate.outcome_logged(
                        self.ruling, CallResult(Outcome.FAILURE) if self._is_paused and self._can_fail else self._result
                    )

        return Operation(steps())

    @property
    def _can_fail(self) -> bool:
        return self.gate.spec.model.actions[self.ruling.step.action].can_fail

    def abandon(self) -> None:
        """End it in the background, where nothing may block or be awaited."""
        if self._take_end():
            self.gate.end_later(self._record_end)

    def _take_end(self) -> bool:
        """Whether the store has yet to be told. A child process must leave that to the one that began the call."""
        self.has_ended = True
        is_first = _RUNNING.pop(id(self), None) is not None
        return is_first and self.ruling.stakes is not None and self._process == os.getpid()

    def _record_end(self, rows: Transaction) -> None:
        token, stakes = self.ruling.token, self.ruling.stakes
        assert stakes is not None
        if (flight := flights.find(rows, token)) is None:
            # This worker lost its connection and was taken for dead, so other calls may have overlapped with this one.
            if self._result.outcome is not Outcome.FAILURE and not self._was_found:
                overlapped = flights.Stakes(unsure=list(stakes.cells), stamped=stakes.stamped)
                overlapped.settle(rows, Outcome.NEITHER, f"after {token}")
            return
        self._was_found = True  # so that a second try, as after a cancellation, does not take its own work for that
        if self._is_paused:
            rows.delete(flights.flight_address(token))
            flights.make_pending(rows, token, stakes, self.gate.now().timestamp(), may_be_running=False)
            approval = self.gate._approval(rows, self.request)
            approval.update(paused=token, status="approved" if approval.status == "spent" else approval.status)
        elif not self._result.rows:
            flight.end(rows, self._result.outcome)
        else:
            with keeping_revealed(rows, self.ruling.awaited, token, self._result.rows):
                flight.end(rows, self._result.outcome)

    def __enter__(self) -> RunningCall:
        self._outer = _CURRENT.get()
        _CURRENT.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        self.leave()
        self.end().run()

    async def __aenter__(self) -> RunningCall:
        return self.__enter__()

    async def __aexit__(self, kind: object, *error: object) -> None:
        self.leave()
        if kind is GeneratorExit:  # the coroutine is being destroyed, and can await nothing
            self.abandon()
        else:
            await self.end()

    def leave(self) -> None:
        """Stop being the `current_call`, without ending."""
        if _CURRENT.get() is self:
            _CURRENT.set(self._outer)


_CURRENT: ContextVar[RunningCall | None] = ContextVar("policyfuzz_call", default=None)
_RUNNING: dict[int, RunningCall] = {}


def current_call() -> RunningCall | None:
    """The innermost guarded call that this code runs inside. A task inherits it, and a thread only with the context."""
    call = _CURRENT.get()
    while call and call.has_ended:  # a task can outlive the tool that started it
        call = call.parent
    return call


@contextmanager
def inside(call: RunningCall | None) -> Iterator[None]:
    """Make this the current call, for a thread that works for it but did not inherit it. None changes nothing."""
    token = _CURRENT.set(call or _CURRENT.get())
    try:
        yield
    finally:
        _CURRENT.reset(token)


def running_calls() -> list[RunningCall]:
    """All the calls in flight in this process."""
    return [each for each in list(_RUNNING.values()) if each._process == os.getpid()]
