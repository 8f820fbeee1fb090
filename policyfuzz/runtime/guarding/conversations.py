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
from policyfuzz.runtime.guarding.guard import Guard, Setup, _mark
from policyfuzz.runtime.guarding.host import GuardKeywords
from policyfuzz.simulator.judging import Ruling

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
        self._store = {} if store is None else store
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
            # It is read each time, because another process may have served the conversation since.
            saved = self._store.get(conversation)
            self._opened[conversation] = guard = Guard(self._setup, saved)
            try:
                yield guard
            finally:
                del self._opened[conversation]
                if (text := guard.dumps()) != saved:
                    self._store[conversation] = text


class Gate:
    """What every framework's hook does with its `Guards`."""

    def __init__(self, guards: Project | Guards) -> None:
        self.guards = guards if isinstance(guards, Guards) else Guards(guards)
        self.spec = self.guards._setup.spec
        self.only_watches = self.guards._setup.folder is not None

    def begin(self, conversation: str, *, has_earlier_calls: bool) -> None:
        """A new guard in an old conversation would know nothing of what the agent has read and spent."""
        with self.guards._lock:
            if has_earlier_calls and not self.only_watches and conversation not in self.guards._store:
                raise UsageError(
                    f"the conversation {conversation!r} has earlier tool calls, but its guard's state is gone; "
                    "keep it in a store that lasts, as in pf.Guards(project, shelve.open('guards'))"
                )
            with self.guards.open(conversation):
                pass

    def admit(
        self, conversation: str, tool: str, arguments: Mapping[str, Any] | str, actor: str | None, approved: bool | None
    ) -> Ruling:
        """For a call that runs once if it is allowed. It takes no id: a model can repeat one, and a retry does."""
        with self.guards.open(conversation) as guard:
            ruling = guard.admit(tool, arguments, actor=actor, approved=approved)
        level = logging.WARNING if ruling.step.breaks else logging.INFO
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

    def remember(self, conversation: str, *fact: object) -> None:
        """Keep a digest of a fact about a question, for a framework that forgets having asked."""
        with self.guards.open(conversation) as guard:
            guard._memory.questions.add(_mark(list(fact)))

    def remembers(self, conversation: str, *fact: object) -> bool:
        with self.guards.open(conversation) as guard:
            return _mark(list(fact)) in guard._memory.questions

    def forget(self, conversation: str, *fact: object) -> None:
        with self.guards.open(conversation) as guard:
            guard._memory.questions.discard(_mark(list(fact)))


def refusal_text(ruling: Ruling) -> str:
    """What the agent is told in place of the tool's result."""
    return f"This call was not made: {ruling.step.reason or ruling.reasons[0]}."
