"""A guard for each conversation, kept as text in a store that may outlive the process."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Unpack

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import printable
from policyfuzz.language.spec import Spec
from policyfuzz.runtime.guard.guard import Guard, _mark
from policyfuzz.runtime.guard.host import GuardKeywords
from policyfuzz.runtime.guard.memory import REMEMBERED_CALLS, Memory, keep_latest
from policyfuzz.runtime.guard.setup import Setup
from policyfuzz.simulator.rulings import Decision, Ruling

if TYPE_CHECKING:
    from policyfuzz.project import Project

_LOG = logging.getLogger("policyfuzz.guard")


class Guards:
    """The guards of many conversations, to attach to an agent framework.

    `store` maps each conversation's id to its guard's saved text. Give a `shelve` or another lasting mapping, and
    conversations survive a restart. The other keywords are those of `project.guard`.
    """

    def __init__(
        self, project: Project, store: MutableMapping[str, str] | None = None, **options: Unpack[GuardKeywords]
    ) -> None:
        if not isinstance(getattr(project, "spec", None), Spec):
            raise UsageError(f"a guard needs a Project, such as `repair.project`, not a {type(project).__name__}")
        self._setup, self._lock = Setup(project.spec, **options), threading.RLock()
        if not (store is None or hasattr(store, "__setitem__")):
            raise UsageError(f"`store` is a mapping, such as a dict or a shelf, not a {type(store).__name__}")
        self._store = store
        self._kept: dict[str, Memory] = {}  # without a store, nothing needs to be written out for each call
        self._opened: dict[str, Guard] = {}

    @contextmanager
    def open(self, conversation: str) -> Iterator[Guard]:
        """That conversation's guard, or a new one, for a `with` block. It is stored when the block ends.

        Other threads wait meanwhile, so do not run the agent or `await` inside the block.
        """
        if not isinstance(conversation, str) or not conversation:
            raise UsageError(f"a conversation's id is text that is not empty, not {conversation!r}")
        with self._lock:
            if conversation in self._opened:  # a second copy would undo what the first one counts
                yield self._opened[conversation]
                return
            # A store is read each time, because another process may have served the conversation since.
            saved = self._kept.get(conversation) if self._store is None else self._store.get(conversation)
            self._opened[conversation] = guard = Guard(self._setup, saved)
            try:
                yield guard
            finally:
                del self._opened[conversation]
                with guard._lock:
                    guard._why_unusable = "this guard's `with` block has ended, so what it counted would be lost"
                if self._store is None:
                    self._kept[conversation] = guard._memory
                elif (text := guard.dumps()) != saved:
                    self._store[conversation] = text
                    if hasattr(self._store, "sync"):  # a shelf would otherwise lose it if the process is killed
                        self._store.sync()

    def _knows(self, conversation: str) -> bool:
        return conversation in (self._kept if self._store is None else self._store)


class Gate:
    """What every framework's hook does with its `Guards`."""

    def __init__(self, guards: Project | Guards) -> None:
        self.guards = guards if isinstance(guards, Guards) else Guards(guards)
        self.spec = self.guards._setup.spec
        self.only_watches = self.guards._setup.folder is not None

    def begin(self, conversation: str, *, has_earlier_calls: bool) -> None:
        """A new guard in an old conversation would know nothing of what the agent has read and spent."""
        with self.guards._lock:
            if has_earlier_calls and not self.only_watches and not self.guards._knows(conversation):
                raise UsageError(
                    f"the conversation {conversation!r} has earlier tool calls, but its guard's state is gone; "
                    "keep it in a store that lasts, as in pf.Guards(project, shelve.Shelf(dbm.dumb.open('guards')))"
                )
            with self.guards.open(conversation):
                pass

    def admit(
        self, conversation: str, tool: str, arguments: Mapping[str, Any] | str, actor: str | None, approved: bool | None
    ) -> Ruling:
        """For a call that runs once if it is allowed. It takes no id: a model can repeat one, and a retry does."""
        with self.guards.open(conversation) as guard:
            ruling = guard.admit(tool, arguments, actor=actor, approved=approved)
        # Anything but these three says that the project does not fit the agent, which its developer must hear of.
        is_expected = ruling.decision in (Decision.ALLOW, Decision.REQUIRE_APPROVAL, Decision.DENY)
        level = logging.INFO if is_expected and not ruling.step.breaks else logging.WARNING
        if _LOG.isEnabledFor(level):
            _LOG.log(level, "%s", printable(f"{conversation}: {tool}: {'; '.join([ruling.decision, *ruling.reasons])}"))
        return ruling

    def preview(self, conversation: str, tool: str, arguments: Mapping[str, Any] | str, actor: str | None) -> Ruling:
        """What `admit` would say with no answer from a person. Nothing is counted or logged."""
        with self.guards.open(conversation) as guard:
            return guard._preview(tool, arguments, actor)

    def failed(self, conversation: str, ruling: Ruling) -> None:
        with self.guards.open(conversation) as guard:
            guard.failed(ruling)

    def remember(self, conversation: str, question: object, *fact: object) -> None:
        """Keep a digest of a fact about a question, for a framework that forgets having asked."""
        with self.guards.open(conversation) as guard:
            memory, mark = guard._memory, _mark([question])
            if mark not in memory.waiting and mark not in memory.questions:
                keep_latest(memory.questions, mark, [])
            if (digest := _mark(list(fact))) not in (facts := _facts(memory, question)):
                facts.append(digest)

    def remembers(self, conversation: str, question: object, *fact: object) -> bool:
        with self.guards.open(conversation) as guard:
            return _mark(list(fact)) in _facts(guard._memory, question)

    def forget(self, conversation: str, question: object, *fact: object) -> None:
        with self.guards.open(conversation) as guard:
            if (digest := _mark(list(fact))) in (facts := _facts(guard._memory, question)):
                facts.remove(digest)

    def set_waiting(self, conversation: str, question: object, *, is_waiting: bool) -> None:
        """While a question waits, its facts are kept however many others come and go."""
        with self.guards.open(conversation) as guard:
            memory, mark = guard._memory, _mark([question])
            if is_waiting and mark not in memory.waiting:
                memory.waiting[mark] = memory.questions.pop(mark, [])
            elif not is_waiting and mark in memory.waiting:
                keep_latest(memory.questions, mark, memory.waiting.pop(mark))

    def has_room_to_ask(self, conversation: str) -> bool:
        """If not, refuse the call: forgetting an earlier question could lose its rejection."""
        with self.guards.open(conversation) as guard:
            return len(guard._memory.waiting) < REMEMBERED_CALLS


def _facts(memory: Memory, question: object) -> list[str]:
    mark = _mark([question])
    return memory.waiting.get(mark, memory.questions.get(mark, []))


def refusal_text(ruling: Ruling) -> str:
    """What the agent is told in place of the tool's result."""
    return f"This call was not made: {ruling.step.reason or ruling.reasons[0]}."
