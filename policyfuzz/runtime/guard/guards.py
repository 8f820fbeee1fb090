"""The guard of a deployment: many conversations and workers, on one store."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from policyfuzz.base.errors import StoreError, UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.language import readiness
from policyfuzz.language.spec import Spec
from policyfuzz.runtime.guard.conversations import expire_calls, expire_conversations, require_conversation
from policyfuzz.runtime.guard.databases import MEMORY
from policyfuzz.runtime.guard.gate import WAIT, Gate
from policyfuzz.runtime.guard.guard import Guard
from policyfuzz.runtime.guard.host import GuardKeywords
from policyfuzz.runtime.guard.period_totals import expire_periods
from policyfuzz.runtime.guard.records import LOG
from policyfuzz.runtime.guard.refusals import Refused
from policyfuzz.runtime.guard.saved import Importer, read_saved
from policyfuzz.runtime.guard.setup import Setup, fingerprints_that_fit
from policyfuzz.runtime.guard.store import RowStore, Transaction
from policyfuzz.runtime.guard.wrapper import WrapOptions, wrapped

if TYPE_CHECKING:
    from policyfuzz.project import Project

ToolFunction = TypeVar("ToolFunction", bound=Callable[..., Any])
_LEAST_PATIENCE, _MOST_PATIENCE = 1.0, 10.0  # seconds for which a transaction waits for its turn


class Guards:
    """Applies a project's permissions and budgets to any number of conversations, in any number of processes.

    Args:
        store: The path of an SQLite file, a `postgresql://` URL, or ":memory:". It is required where the permissions
            or budgets remember anything, or results reveal cells.
        on_ruling: Gets the record of each decision, before the tool runs. If it raises, the call is refused.
        on_outcome: Gets the record of an allowed call again when it has ended, with its `outcome` and what it revealed.
        now: Gives the time, with its zone.
        wait: The most seconds for which a call waits for those that it conflicts with.
        discard: What the store may lose to an edit of the project, as the error about that edit names it.
        options: `start`, `assume` and `watch`, as for `project.guard`.
    """

    def __init__(
        self,
        project: Project,
        store: PathLike | None = None,
        *,
        on_ruling: Callable[[dict[str, Any]], object] | None = None,
        on_outcome: Callable[[dict[str, Any]], object] | None = None,
        now: Callable[[], datetime] | None = None,
        wait: float = WAIT,
        discard: Collection[str] = (),
        **options: Unpack[GuardKeywords],
    ) -> None:
        setup = Setup(_spec_of(project), **options)
        if not all(each is None or callable(each) for each in (on_ruling, on_outcome, now)):
            raise UsageError("`on_ruling`, `on_outcome` and `now` are functions")
        if isinstance(wait, bool) or not isinstance(wait, int | float) or not 0 <= wait < math.inf:
            raise UsageError(f"`wait` is a number of seconds, not {wait!r}")
        if hasattr(store, "__setitem__") or isinstance(store, Mapping):
            raise UsageError(
                "a mapping or a shelf cannot keep totals right across workers, so `store` is now a file or a URL. "
                "Write guards = pf.Guards(project, 'guard.db'), and move what the old one holds once, with "
                "guards.import_saved(old_store)"
            )
        remembers = not setup.folder and readiness.remembers(setup.spec)
        if not setup.folder:
            readiness.require_covered(setup.spec)
        if store is None and remembers:
            raise UsageError(
                "the permissions or budgets depend on earlier calls, so say where those are kept: "
                f"pf.Guards(project, store='guard.db'), a postgresql:// URL for many hosts, or {MEMORY!r} for a test"
            )
        patience = min(max(wait, _LEAST_PATIENCE), _MOST_PATIENCE)
        gate = partial(Gate, setup, now=now, on_ruling=on_ruling, on_outcome=on_outcome, wait=wait)
        rows = RowStore(MEMORY if store is None else store, patience)
        rows.is_lost_by_forking = remembers and rows.database.is_in_memory
        try:
            self._gate = gate(rows, discard=[discard] if isinstance(discard, str) else discard)
        except (StoreError, UsageError) as error:
            rows.close()
            if not setup.folder:
                raise
            LOG.warning("a guard that only watches goes on in memory, since %s", error)
            self._gate = gate(RowStore(MEMORY, patience))
        self._gate.now()

    def wrap(
        self,
        function: ToolFunction,
        *,
        conversation: str | Callable[..., Any],
        tool: str | None = None,
        actor: str | None = None,
        approver: Callable[..., Any] | None = None,
        call_id: Callable[..., Any] | None = None,
        on_refusal: Callable[[Refused], Any] | None = None,
    ) -> ToolFunction:
        """A function with the same signature, which runs this one only if the guard allows it, or raises `Refused`.

        The functions given as `conversation`, `approver` and `call_id` get the context that a framework passes to the
        tool, if they have a parameter of the same name.

        Args:
            function: A plain or async function or method.
            conversation: The conversation's id, or a function that gives it for each call.
            tool: The tool's name in the project, by default the function's.
            actor: Who calls. It may be left out if only one actor has the tool.
            approver: A plain or async function that gets the ruling on a call that needs a person, with the real
                arguments in `ruling.arguments`. Only `True` approves. Without one, such a call is refused.
            call_id: For an approver that pauses the run, by raising or by returning None. It gives an id that is the
                same when the call is resumed. Only the answer to an earlier question about that very call then counts.
            on_refusal: Gets the `Refused`, and gives what to return in place of raising it, as `str` does.
        """
        options = WrapOptions(conversation, tool, actor, approver, call_id, on_refusal)
        return cast(ToolFunction, wrapped(self._gate, function, options))

    @contextmanager
    def open(self, conversation: str) -> Iterator[Guard]:
        """That conversation's guard, for a `with` block. Each thing that it counts is stored at once."""
        yield Guard(self._gate, require_conversation(conversation))

    def add_label(self, conversation: str, label: str, *, actor: str | None = None) -> None:
        """Say that a conversation has read text with this label from outside any tool. See `Guard.add_label`."""
        Guard(self._gate, require_conversation(conversation)).add_label(label, actor=actor)

    def expire(self, older_than: timedelta) -> int:
        """Delete the conversations and approvals that have not been used for so long, and count the conversations.

        What is shared stays, but for the totals of periods that ended so long ago. An expired conversation is refused
        every call, since nobody knows what it has read.
        """
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise UsageError(f"`older_than` is a length of time, such as timedelta(days=90), not {older_than!r}")
        store, before = self._gate.store, self._gate.now().timestamp() - older_than.total_seconds()
        store.run(partial(expire_calls, before=before))
        total, after = 0, ""
        while True:
            expired, after = store.run(partial(expire_conversations, before=before, after=after))
            total += expired
            if not after:
                break
        # No period can have ended before 1970, and a datetime cannot hold every earlier time.
        expire_periods(store, store.run(self._gate.layout), datetime.fromtimestamp(max(before, 0), UTC))
        return total

    def import_saved(self, saved: Mapping[str, str | bytes], *, saved_under: Project | None = None) -> int:
        """Move saved guards into the store, all or none, and count those that were not there yet.

        What the conversations now share is put together, so their totals are summed.

        Args:
            saved: Each conversation's `dumps()`, as in the mapping or shelf that was the store of release 0.2.0.
            saved_under: The project as it was then, if it has been edited since.
        """
        gate = self._gate
        old = gate.spec if saved_under is None else _spec_of(saved_under)
        if not hasattr(saved, "keys"):
            raise UsageError(f"`saved` maps conversations to their saved guards, and is not a {type(saved).__name__}")
        guards = {}
        fitting = fingerprints_that_fit(old)
        for key in list(saved.keys()):
            conversation = require_conversation(key.decode() if isinstance(key, bytes) else key)
            try:
                guards[conversation] = read_saved(saved[key])
            except UsageError as error:
                raise UsageError(f"in the conversation {conversation!r}, {error}") from None
            if guards[conversation]["project"] not in fitting:
                raise UsageError(
                    f"the conversation {conversation!r} was saved under a different project; "
                    "load that as it was then, and pass it as `saved_under`"
                )
        time = gate.now().timestamp()

        def add(rows: Transaction) -> int:
            importer = Importer(rows, gate.setup, gate.layout(rows), old, time)
            return sum(importer.add(*each) for each in guards.items())

        return gate.store.run(add)

    def close(self) -> None:
        """Refuse every further call, and let go of the store once those in flight have ended.

        Dropping the last reference lets go of it too.
        """
        self._gate.close()


def _spec_of(project: object) -> Spec:
    if not isinstance(spec := getattr(project, "spec", None), Spec):
        raise UsageError(f"a guard needs a Project, such as `repair.project`, not a {type(project).__name__}")
    return spec


def gate_of(guards: Project | Guards) -> Gate:
    """For an adapter, which takes a project in place of `Guards` where that needs no store."""
    return (guards if isinstance(guards, Guards) else Guards(guards))._gate
