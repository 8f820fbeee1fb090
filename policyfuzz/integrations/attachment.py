"""What every adapter does in the same way: check the user's options, and find whose conversation a run is in.

An adapter keeps one `Attachment`, and calls the guard as `runtime/guard/__init__.py` shows:

    caller = attachment.caller(named_conversation, agent)       # when a run starts
    gate, conversation = (caller.gate, caller.request.conversation) if caller else (attachment.gate, own_id)
    ...
    with inside(caller):                                        # for each call
        call = await gate.begin(request)
    attachment.note(call, agents_in(function, Agent))
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import join_words, printable
from policyfuzz.drafting.agents.team import ONLY_ACTOR, actor_name
from policyfuzz.language import readiness
from policyfuzz.runtime.guard.gate import RunningCall, current_call, running_calls
from policyfuzz.runtime.guard.guards import Guards, gate_of
from policyfuzz.runtime.guard.records import LOG

if TYPE_CHECKING:
    from policyfuzz.project import Project


class Attachment:
    """The options that a user gave to an adapter.

    Attributes:
        remembers: Whether a decision can depend on earlier calls.
        needs_conversation: Whether it can depend on which conversation those were in.
    """

    def __init__(
        self,
        source: Project | Guards,
        *,
        conversation: str | Callable[[Any], str] | None = None,
        actor: str | None = None,
        unguarded: Iterable[str] | str = (),
    ) -> None:
        self.source, self.gate = source, gate_of(source)
        spec = self.gate.spec
        if actor is not None:
            self.require_actor(actor)
        if not (conversation is None or callable(conversation) or (isinstance(conversation, str) and conversation)):
            raise UsageError("`conversation` is text that is not empty, or a function that gives such text")
        names = [unguarded] if isinstance(unguarded, str) else list(unguarded)
        if not all(isinstance(each, str) for each in names):
            raise UsageError("`unguarded` lists the names of tools")
        self.conversation, self.actor, self.unguarded = conversation, actor, frozenset(names)
        self.remembers = readiness.remembers(spec)
        self.needs_conversation = self.remembers and spec.model.has_conversations
        self._warned_of: set[str] = set()

    def require_actor(self, actor: object) -> None:
        if not isinstance(actor, str) or actor not in self.gate.spec.model.actors:
            raise UsageError(f"the project has no actor {actor!r}; {suggest(str(actor), self.gate.spec.model.actors)}")

    def actor_for(self, agent_name: str | None, *, is_alone: bool) -> str | None:
        """An agent that `is_alone`, and so no sub-agent, may have any name if the project has one actor."""
        actors, name = self.gate.spec.model.actors, agent_name or ONLY_ACTOR
        if (actor := self.actor or actor_name(name)) in actors:
            return actor
        if len(actors) == 1 and is_alone:
            return None
        raise UsageError(
            f"the project has no actor for the agent {name!r}, only {join_words(list(actors))}; "
            "give the agent that `name=`, or its guard `actor=`"
        )

    def escapes(self, tool: str, why: str, advice: str) -> None:
        """Fail, because calls of this tool could go round the guard, unless the user has vouched for it."""
        if tool in self.unguarded or tool in self._warned_of:
            return
        message = f"{tool!r} {why}. To guard it, {advice}. If it can do no harm, pass unguarded=[{tool!r}]"
        if not self.gate.only_watches:
            raise UsageError(message)
        self._warned_of.add(tool)
        LOG.warning("%s", printable(message))

    def uses_unguarded_agent(self, tool: str) -> None:
        advice = "attach the same project or Guards object to that agent"
        self.escapes(tool, "uses another agent, whose calls this guard would not see", advice)

    def may_ask_before(self, tool: str) -> bool:
        spec = self.gate.spec
        entries = (each for action in spec.model.tools.get(tool, ()) for each in spec.permissions_by_action[action.id])
        return not self.gate.only_watches and any(each.effect == "ask" for each in entries)

    def note(self, call: RunningCall, agents: Sequence[object] = ()) -> None:
        """For each call that an adapter begins, with the other agents that its tool is known to refer to."""
        _NOTES[call] = _Note(self, agents, threading.get_ident())

    def caller(self, conversation: str | None, agent: object = None) -> RunningCall | None:
        """The guarded call in which a run starts as a sub-agent. The run must use that call's gate and conversation.

        A new thread does not inherit the current call. A run there is suspected of being a sub-agent if a running
        tool refers to its agent. It could as well be another user's, so a guess never gives it a conversation.

        Args:
            conversation: The id that the user's code gave this run, if it gave one.
            agent: The run's agent, or whatever stands for it in `note`.
        """
        if call := current_call():
            if self._shares(call):
                return call
            stop_unguarded_agent()
            return None
        suspects = [each for each in _calls_that_refer_to(agent) if self._shares(each)]
        if own := [each for each in suspects if each.request.conversation == conversation]:
            return own[-1]
        if self.needs_conversation and (conversation is None or self.conversation is None):
            for each in filter(_is_in_another_thread, suspects):
                why = "uses an agent that has started in another thread, where its conversation is unknown"
                advice = "start it with asyncio.to_thread or contextvars.copy_context().run, or give it the same id"
                _NOTES[each].attachment.escapes(each.request.tool, why, advice)
        return None

    def _shares(self, call: RunningCall) -> bool:
        """A bare project gets a gate for each attachment, but keeps no totals in it."""
        return call.gate is self.gate or (not isinstance(self.source, Guards) and call.gate.spec is self.gate.spec)


class _Note(NamedTuple):
    attachment: Attachment
    agents: Sequence[object]
    thread: int


_NOTES: WeakKeyDictionary[RunningCall, _Note] = WeakKeyDictionary()


def stop_unguarded_agent(agent: object = None) -> None:
    """For a hook that sees an agent act without the guard. Raises `UsageError` inside an adapter's call.

    With the `agent`, it also does so in a new thread, while a tool that refers to that agent is running.
    """
    current = current_call()
    for call in [current] if current else filter(_is_in_another_thread, _calls_that_refer_to(agent)):
        if note := _NOTES.get(call):
            note.attachment.uses_unguarded_agent(call.request.tool)


def _calls_that_refer_to(agent: object) -> list[RunningCall]:
    return [each for each in running_calls() if each in _NOTES and any(one is agent for one in _NOTES[each].agents)]


def _is_in_another_thread(call: RunningCall) -> bool:
    """A run that a tool starts in its own thread has the current call, so one there that lacks it is another user's."""
    return _NOTES[call].thread != threading.get_ident()
