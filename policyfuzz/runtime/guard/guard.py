"""The guard of one conversation, for a host that runs its tools itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Unpack

from policyfuzz.base.errors import UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import count, join_words, printable
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.language.spec import Spec
from policyfuzz.runtime.guard import flights
from policyfuzz.runtime.guard.conversations import ConversationRow, member_address
from policyfuzz.runtime.guard.databases import MEMORY
from policyfuzz.runtime.guard.flights import Stakes
from policyfuzz.runtime.guard.gate import NO_RESULT, WAIT, Gate, ToolRequest
from policyfuzz.runtime.guard.host import GuardKeywords
from policyfuzz.runtime.guard.operations import Operation
from policyfuzz.runtime.guard.outside_text import outside_reads
from policyfuzz.runtime.guard.refusals import GuardRuling
from policyfuzz.runtime.guard.revealed_cells import doubt_overtaken, keeping_revealed
from policyfuzz.runtime.guard.saved import Importer, read_saved, saved_text
from policyfuzz.runtime.guard.setup import Setup, fingerprints_that_fit
from policyfuzz.runtime.guard.store import RowStore, Transaction
from policyfuzz.simulator.rulings import Ruling
from policyfuzz.simulator.state import FIRST_CONVERSATION, State

_NO_ARGUMENTS: Mapping[str, Any] = FrozenMap()


class Guard:
    """Applies a project's permissions and budgets to the real calls of one conversation.

    Get one from `project.guard` or `guards.open`. It is a check inside your own process: run a tool only if `admit`
    allows the call. Threads and tasks may share it.
    """

    def __init__(self, gate: Gate, conversation: str) -> None:
        self._gate, self._conversation = gate, conversation

    @property
    def state(self) -> State:
        """The cells and the labels, after all the calls that were admitted. It is read from the store each time."""
        return self._gate.state(self._conversation)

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
        in `ruling.step.breaks`. If the action has a test by which it can fail, its effects wait for `finished`.

        Args:
            tool: The tool's name.
            arguments: The arguments that the tool will run with, defaults included, as a mapping or as JSON text.
            actor: Who calls. It may be left out if only one actor has the tool.
            call_id: With it, an approval is bound to these arguments and spent once, and a refusal is final.
            approved: A person's answer, after REQUIRE_APPROVAL.
        """
        request = ToolRequest(self._conversation, tool, arguments, actor, call_id)
        return self._gate.admit(request, approved=approved).run()

    def finished(self, ruling: Ruling, result: object) -> None:
        """Give the result of the tool that this ruling allowed, for its action's `succeeds_when` or `fails_when`.

        On success its effects apply and the cells under `returns` are revealed, and on failure its charges are given
        back. A result that cannot be read counts as `failed` does.
        """
        token, stakes = _stakes_of(ruling, "finished")
        if stakes is None:
            return
        action = self._gate.spec.model.actions[ruling.step.action]
        assert isinstance(ruling, GuardRuling)
        read = self._gate.read_result(ruling, result)
        outcome, revealed = read.outcome, read.rows

        def finish(rows: Transaction) -> None:
            if flights.may_be_running(rows, token):
                is_last = ConversationRow(rows, self._conversation).data.get("last") == token
                with keeping_revealed(rows, ruling.awaited, token, revealed):
                    flights.end_pending(rows, token, outcome, may_forget=is_last)

        def confirm(rows: Transaction) -> None:
            with keeping_revealed(rows, ruling.awaited, token, revealed):
                doubt_overtaken(rows, token, stakes)

        if action.can_fail:
            self._gate.record_end(finish)
        elif outcome is Outcome.NEITHER:
            self.failed(ruling)
            return
        elif revealed or stakes.stamped:
            self._gate.record_end(confirm)
        Operation(self._gate.outcome_logged(ruling, read)).run()

    def failed(self, ruling: Ruling) -> None:
        """Say that the tool raised after this ruling allowed it, so that it may or may not have acted.

        Its charges and labels stay. The cells that it was to change become unsure, and a call that depends on one is
        INCONCLUSIVE until another call sets it, or its function in `start` gives it. A retry is a new call.
        """
        token, stakes = _stakes_of(ruling, "failed")

        def fail(rows: Transaction) -> None:
            if stakes is not None and not flights.end_pending(rows, token, Outcome.NEITHER):
                stakes.take_back(rows, token)

        self._gate.record_end(fail)
        assert isinstance(ruling, GuardRuling)
        Operation(self._gate.outcome_logged(ruling, NO_RESULT)).run()

    def add_members(self, name: str, values: Iterable[str] | str) -> None:
        """Put exact values in the class with this name, such as the recipients that the user's own request names."""
        classes = self._gate.setup.classes
        if name not in classes:
            raise UsageError(f"no argument has the class {name!r}. {suggest(str(name), classes)}".strip())
        members = list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]
        if not all(isinstance(each, str) or type(each) is int for each in members):
            raise UsageError("the members of a class are texts")
        time = self._gate.now().timestamp()

        def add(rows: Transaction) -> None:
            ConversationRow(rows, self._conversation).note_hosts_word(time)
            for each in members:
                rows.put(member_address(self._conversation, classes[name], str(each)), True)

        self._gate.store.run(add)

    def add_label(self, label: str, *, actor: str | None = None) -> None:
        """Say that the conversation has read text with this label from outside any tool, such as an attachment.

        It counts as a call of the model that only reads such text, so the proof covers it. If the model has no such
        call, this raises `UsageError` and says what to add. Without `actor`, every agent has read it.
        """
        gate = self._gate
        reads, moment = outside_reads(gate.spec, label, actor), gate.now()

        def add(rows: Transaction) -> str:
            row = ConversationRow(rows, self._conversation)
            row.note_hosts_word(moment.timestamp())
            for each in reads:
                each.apply(rows, gate.layout(rows), self._conversation)
            return row.job_file() if gate.only_watches and reads else ""

        job = gate.store.run(add)
        for each in reads:
            Operation(gate.label_logged(self._conversation, label, each.call, moment, job)).run()

    def dumps(self) -> str:
        """All that it remembers, as text for `project.guard(saved)`."""
        gate = self._gate
        return gate.store.run(lambda rows: saved_text(rows, gate.setup, gate.layout(rows), self._conversation))

    def __repr__(self) -> str:
        facts = ["only watches"] * self._gate.only_watches
        if not self._gate.store.database.is_in_memory:  # the store may be large, or out of reach
            return printable(f"<Guard: {'; '.join([*facts, f'conversation {self._conversation!r}'])}>")
        state, model = self.state, self._gate.spec.model
        held = [f"{name} holds {join_words(sorted(state.labels(name)))}" for name in model.actors if state.labels(name)]
        totals = sum(kind == "spent" for kind, _, _ in state.slots)
        return printable(f"<Guard: {'; '.join([*facts, *held, count(totals, 'budget total')])} above zero>")


def _stakes_of(ruling: Ruling, method: str) -> tuple[str, Stakes | None]:
    if not isinstance(ruling, GuardRuling):
        raise UsageError(f"`{method}` takes the ruling that `admit` gave, not a {type(ruling).__name__}")
    return ruling.token, ruling.stakes


def lone_guard(
    spec: Spec, saved: str | bytes | None, now: Callable[[], datetime] | None = None, **options: Unpack[GuardKeywords]
) -> Guard:
    """A guard with a store of its own, in memory."""
    if not (now is None or callable(now)):
        raise UsageError("`now` is a function that gives the time, such as lambda: datetime.now(UTC)")
    gate = Gate(setup := Setup(spec, **options), RowStore(MEMORY, WAIT), now=now)
    time = gate.now().timestamp()
    if saved is not None:
        if (data := read_saved(saved))["project"] not in fingerprints_that_fit(setup.spec):
            raise UsageError(
                "this guard state was saved under a different project, and means nothing in this one; "
                "`pf.Guards.import_saved` carries it over to an edited one"
            )
        gate.store.run(lambda rows: Importer(rows, setup, gate.layout(rows), spec, time).add(FIRST_CONVERSATION, data))
    return Guard(gate, FIRST_CONVERSATION)
