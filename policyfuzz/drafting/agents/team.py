"""From the sketches of a team to drafted tools, each of which knows who has it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from policyfuzz.base import canonical
from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.drafting.agents.sketch import NEW_RUN, AgentSketch, ServerSketch, ToolSketch, defined, opaque
from policyfuzz.drafting.guesses import Guess
from policyfuzz.drafting.id_arguments import id_type
from policyfuzz.drafting.model_entries import GuessedTool, server_name
from policyfuzz.formats.tools.definitions import Parameter, Tool, ToolList
from policyfuzz.formats.tools.parameters import SchemaSummarizer, kinds_of
from policyfuzz.language.enforcement import Data
from policyfuzz.language.schema import one_or_many

OWN_SERVER = "tools"  # of the tools that are the agent's own code
ONLY_ACTOR = "agent"


def actor_name(agent_name: str) -> str:
    return server_name(agent_name)


@dataclass(frozen=True)
class TeamTool(GuessedTool):
    """`is_known` if what it does is no guess. `by` is empty where the project has only one actor."""

    by: tuple[str, ...] = ()
    is_known: bool = False

    @property
    def fingerprint(self) -> str:
        """A review no longer holds once another agent has the tool, or something else about it is unread."""
        return canonical.digest([asdict(self.tool), self.by, self.in_agent.get("unread", "")])[:16]

    @cached_property
    def _shapes(self) -> dict[str, list[Data]]:
        """For each argument, the alternatives that its schema allows."""
        schema = {} if self.tool.problem else self.tool.input_schema or {}
        reader = SchemaSummarizer(schema)
        return {name: reader.shapes(each) for name, each in schema.get("properties", {}).items()}

    def _may_be_none(self, parameter: Parameter) -> bool:
        """A strict schema requires every argument, and lets the optional ones be null."""
        return not parameter.required or any("null" in kinds_of(each) for each in self._shapes.get(parameter.name, ()))

    @property
    def ids(self) -> dict[str, str]:
        """For each argument that holds an id, its type as it is written. The empty text, a common default, is no id."""
        others = {name for name, shapes in self._shapes.items() if any(each.get("default") == "" for each in shapes)}
        others |= super().action().get("args", {}).keys()
        found = ((each, id_type(each)) for each in self.tool.parameters if each.name not in others)
        return {each.name: name + "?" * self._may_be_none(each) for each, name in found if name}

    def action(self) -> Data:
        action = super().action()
        given = {each.name: each for each in self.tool.parameters if not self._may_be_none(each)}
        flags = {name: "bool" for name, each in given.items() if each.kind == "boolean" and name != "actor"}
        # A guard would refuse a null for a list of choices. What a rule or a store depends on has to stay.
        needed = {*given, self.switch, self.guess.money and self.guess.money.name}
        args = {name: kind for name, kind in action.pop("args", {}).items() if name in needed}
        own = {
            "tool": self.tool.name if self.name != self.tool.name else "",
            "by": self.by and one_or_many(list(self.by)),
            "args": self.ids | flags | args,
        }
        return {key: value for key, value in own.items() if value} | action | {"reviewed": self.is_known}


class Team:
    """The first sketch is of the agent that the user gave. `listed` has the known tools of its servers."""

    def __init__(self, sketches: Sequence[AgentSketch], listed: Mapping[str, ToolList], *, is_named: bool) -> None:
        self.listed, self.is_named = listed, is_named or len(sketches) > 1
        servers = [server.name for sketch in sketches for server in sketch.servers]
        for name in listed.keys() - set(servers):
            raise UsageError(f"the agent has no server named {name!r}. {suggest(name, servers)}".strip())
        named = [(actor_name(each.name) if self.is_named else ONLY_ACTOR, each) for each in sketches]
        self.actors = list(dict.fromkeys(actor for actor, _ in named))
        # Agents that have the very same tool share its action.
        self._held: dict[tuple[str, str], list[tuple[str, AgentSketch, ToolSketch]]] = {}
        self._by_name: dict[str, list[tuple[str, AgentSketch, ToolSketch]]] = {}
        for actor, sketch in named:
            for server, tool in self._tools_of(sketch):
                self._held.setdefault(_identity(server, tool.definition), []).append((actor, sketch, tool))
                self._by_name.setdefault(tool.definition.name, []).append((actor, sketch, tool))
        if not self._held:
            raise UsageError("the agent has no tools, so there is nothing to check")

    def _tools_of(self, sketch: AgentSketch) -> Iterator[tuple[str, ToolSketch]]:
        yield from ((OWN_SERVER, tool) for tool in sketch.tools)
        for server in sketch.servers:
            yield from ((server.name, tool) for tool in self._served(server))
        if any(each.per_run for each in sketch.limits):
            yield OWN_SERVER, ToolSketch(defined(NEW_RUN, "", {"type": "object"}))

    def _served(self, server: ServerSketch) -> Iterator[ToolSketch]:
        listed = self.listed.get(server.name)
        for tool in listed.tools if listed else ():
            asks = server.asks if isinstance(server.asks, bool) else tool.name in server.asks
            yield ToolSketch(replace(tool, name=server.prefix + tool.name), asks, server.unread)
        if not (listed and listed.complete and listed.tools):
            why = f"it stands for the tools of {server.name}, whose whole list was not given under `servers`"
            yield opaque(re.sub(r"\W+", "_", server.name) + "_tools", why)

    @property
    def lists(self) -> list[ToolList]:
        tools: dict[str, list[Tool]] = {}
        for (server, _), [(_, _, first), *_] in self._held.items():
            tools.setdefault(server, []).append(first.definition)
        return [ToolList(server, "agent", tuple(each)) for server, each in tools.items()]

    def with_agent_facts(self, drafted: GuessedTool) -> TeamTool:
        """The tool with what the agents add to its definition: who has it, who asks first, and their limits on it."""
        held = self._held[_identity(drafted.server, drafted.tool)]
        actors = list(dict.fromkeys(actor for actor, _, _ in held))
        unread = "; ".join(dict.fromkeys(tool.unread for _, _, tool in held if tool.unread))
        # An entry names a tool, so it covers all that have this name.
        namesakes = self._by_name[drafted.tool.name]
        in_agent: Data = {
            "actors": actors,
            # Two agents of one name are one actor, which is held back only by what holds both back.
            "asks": [each for each in actors if all(tool.asks for actor, _, tool in namesakes if actor == each)],
            "limits": [
                asdict(limit) | {"actor": actor}
                for actor, sketch, _ in held
                for limit in sketch.limits
                if limit.tool in (None, drafted.tool.name) and drafted.tool.name != NEW_RUN and len(actors) == len(held)
            ],
            "unread": unread,
        }
        if ONLY_ACTOR in in_agent["asks"] and any(actor != ONLY_ACTOR for actor, _, _ in namesakes):
            in_agent["among_others"] = True
        why = _why_it_does_nothing(drafted.tool, [tool for _, _, tool in held])
        guess = Guess(frozenset(), why) if why else drafted.guess
        if any(tool.is_handoff for _, _, tool in held):
            in_agent["is_handoff"] = True
            guess = replace(guess, warning="")  # what its name says that it transfers is the conversation, not money
        fields: Data = vars(drafted) | {"guess": guess, "in_agent": in_agent}
        return TeamTool(**fields, by=tuple(actors) if self.is_named else (), is_known=bool(why) and not unread)


def _identity(server: str, tool: Tool) -> tuple[str, str]:
    return server, repr(tool)


def _why_it_does_nothing(tool: Tool, sketches: Sequence[ToolSketch]) -> str:
    if tool.name == NEW_RUN:
        return "stands for the user's next message, with which the limits for one run start again"
    if all(each.reaches for each in sketches):
        return f"only passes the conversation to {sketches[0].reaches}, which shares its context"
    return ""
