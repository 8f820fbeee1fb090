"""Turn a real call into the model's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.formats.tools.amounts import uncounted, with_amounts
from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.providers import FORMATS, wire_name
from policyfuzz.formats.tools.validation import check_tool_arguments
from policyfuzz.language.spec import Action
from policyfuzz.simulator.judging import Decision, Objection
from policyfuzz.simulator.steps import Call

Tools = Mapping[str, Tool]


def require_tools(tools: object) -> None:
    if tools is not None and not (
        isinstance(tools, Mapping) and all(isinstance(each, Tool) for each in tools.values())
    ):
        raise UsageError("`tools` must map names to definitions: {tool.name: tool for tool in read_tools(...).tools}")


class Translator:
    """Turns a real call into the model's, with the objections that the simulator cannot see."""

    def __init__(
        self, actions: Mapping[str, list[Action]], tools: Tools, assume: Mapping[str, Any], server: str
    ) -> None:
        self.actions, self.tools, self.assume, self.server = actions, tools, assume, server
        self.meanings: dict[str, list[str]] = {}
        for name in dict.fromkeys([*actions, *tools]):
            spellings = {name}
            if tool := tools.get(name):
                spellings |= {tool.name, *(wire_name(tool, format) for format in FORMATS.values())}
                if name.endswith(f".{tool.name}"):
                    joined = f"{name.removesuffix(f'.{tool.name}')}__{tool.name}"
                    spellings |= {joined, f"mcp__{joined}"}
            for spelling in spellings:
                self.meanings.setdefault(spelling, []).append(name)

    def translate(self, recorded: RecordedCall) -> tuple[Call, list[Objection]]:
        name, objections = self._name(recorded)
        tool = self.tools.get(name)
        if recorded.problem:
            objections.append((Decision.ERROR, recorded.problem))
        elif tool and tool.problem:
            objections.append((Decision.INCONCLUSIVE, f"the call cannot be checked: {tool.problem}"))
        elif tool:
            objections += [(Decision.ERROR, problem) for problem in check_tool_arguments(tool, recorded.arguments)]
        if not tool:
            objections += self._contradictions(name, recorded.arguments)
        if unseen := uncounted(tool, recorded.arguments, self._integers(name)):
            objections.append((Decision.INCONCLUSIVE, f"the model does not count what {', '.join(unseen)} may add"))
        shown = name if name in self.actions else redact(name) or "(no name)"
        return Call("", self._arguments(name, recorded.arguments), tool=shown), objections

    def _name(self, recorded: RecordedCall) -> tuple[str, list[Objection]]:
        name, scope = recorded.name, recorded.scope
        found, objections = self.meanings.get(name, []), []
        if scope:
            scoped = self.meanings.get(f"{scope}.{name}") or [
                each for each in found if each in self.tools and self.tools[each].namespace == scope
            ]
            if found and not scoped and scope != self.server:
                reason = (
                    f"the call names {redact(scope)!r}, and nothing shows that the project's {name!r} belongs to it"
                    "; if it does, pass that name as `server`"
                )
                objections.append((Decision.INCONCLUSIVE, reason))
            found = scoped or found
        elif len(found) > 1:
            found = [each for each in found if each not in self.tools or not self.tools[each].namespace] or found
        if len(found) > 1:
            return name, [(Decision.ERROR, f"the name {name!r} could mean any of {', '.join(found)}")]
        return found[0] if found else name, objections

    def _assumed(self, name: str) -> dict[str, Any]:
        own = self.assume.get(name)
        shared = {key: value for key, value in self.assume.items() if not isinstance(value, Mapping)}
        return {**shared, **own} if isinstance(own, Mapping) else shared

    def _contradictions(self, name: str, real: Mapping[str, Any]) -> list[Objection]:
        """Without a definition, nothing shows whether the real tool heeds an argument or the agent only claims it."""
        modelled = {key for action in self.actions.get(name, []) for key in action.args}
        return [
            (Decision.INCONCLUSIVE, f"the call and `assume` differ on {key!r}; pass `tools` to show which holds")
            for key, assumed in self._assumed(name).items()
            if key in modelled and real.get(key) not in (None, assumed)
        ]

    def _integers(self, name: str) -> list[str]:
        actions = self.actions.get(name, [])
        return [key for action in actions for key, declared in action.args.items() if declared.kind == "int"]

    def _arguments(self, name: str, real: Mapping[str, Any]) -> dict[str, Any]:
        if tool := self.tools.get(name):
            # The agent must not get to claim an argument, such as `visibility`, that the real tool would ignore.
            declared = (tool.input_schema or {}).get("properties", {})
            defaults = {key: each.get("default") for key, each in declared.items() if isinstance(each, Mapping)}
            real = {each.name: real.get(each.name, defaults.get(each.name)) for each in tool.parameters}
        real = with_amounts(real, self._integers(name), read_text=tool is not None)
        known = self._assumed(name) | {key: value for key, value in real.items() if value is not None}
        actions = self.actions.get(name, [])
        complete = [action for action in actions if action.args.keys() <= known.keys()]
        return {
            key: redact(known[key]) if isinstance(known[key], str) and known[key] not in kind else known[key]
            for action in complete or actions
            for key, kind in action.args.items()
            if key in known
        }
