"""The guard as one agent meets it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agents import RunContextWrapper

from policyfuzz.integrations.openai_agents.runs import Runs
from policyfuzz.language.spec import Permission
from policyfuzz.runtime.guard.conversations import Gate
from policyfuzz.simulator.rulings import Ruling


@dataclass(frozen=True)
class Post:
    gate: Gate
    runs: Runs
    actor: str | None

    def conversation(self, context: RunContextWrapper[Any]) -> str:
        return self.runs.conversation(context, self.actor)

    def admit(
        self, conversation: str, tool: str, arguments: Mapping[str, Any] | str, approved: bool | None = None
    ) -> Ruling:
        return self.gate.admit(conversation, tool, arguments, self.actor, approved)

    def entries(self, tool: str) -> list[Permission]:
        """The permissions that can hold back this agent's calls of the tool."""
        spec = self.gate.spec
        actions = [each.id for each in spec.model.tools.get(tool, ())] or [tool]
        covering = (entry for action in actions for entry in spec.permissions_by_action.get(action, ()))
        return [each for each in covering if not self.gate.only_watches and self.actor in (None, *each.actors)]
