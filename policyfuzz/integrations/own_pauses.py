"""Charge a call once although its tool pauses by itself, so that the framework starts it again on resuming.

The frameworks require that what a tool does before such a pause is safe to repeat, so both starts are one call.
"""

from __future__ import annotations

from dataclasses import dataclass

from policyfuzz.runtime.guard.conversations import Gate
from policyfuzz.simulator.rulings import Ruling
from policyfuzz.simulator.state import State


@dataclass(frozen=True)
class OwnPause:
    """`call` is data that tells this call, with its arguments, from any other, also after a restart."""

    gate: Gate
    conversation: str
    call: tuple[object, ...]

    def begin(self, ruling: Ruling | None) -> None:
        """The tool has paused. There is no `ruling` if it was going on from an earlier pause."""
        with self.gate.guards.open(self.conversation) as guard:
            counted = guard.state
            if ruling is not None:
                guard.failed(ruling)  # it may never be resumed
            if guard.state == counted:  # otherwise only a new decision can put its effects back
                self.gate.remember(self.conversation, self.call, "paused")
                self.gate.remember(self.conversation, self.call, _grounds(counted))

    def end(self) -> bool:
        """Whether the call is paused, and may go on under its first decision. That is true once for each pause."""
        with self.gate.guards.open(self.conversation) as guard:
            # The first fact spares every other call the work of describing the state.
            return self._take("paused") and self._take(_grounds(guard.state))

    def _take(self, fact: object) -> bool:
        if is_known := self.gate.remembers(self.conversation, self.call, fact):
            self.gate.forget(self.conversation, self.call, fact)
        return is_known


def _grounds(state: State) -> list[str]:
    """All that a permission can depend on, as text that is the same in every process."""
    return sorted(
        repr((slot, sorted(map(repr, value)) if isinstance(value, frozenset) else value))
        for slot, value in state.slots.items()
        if slot[0] in ("cell", "labels")
    )
