"""How AgentCore, Strands and ToolHive put a tool call to Cedar, and what of that request the model knows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from policyfuzz.formats.permissions.cedar.formulas import Atom, Formula, Gap, Truth, all_of, any_of
from policyfuzz.formats.permissions.cedar.policies import CedarPolicy, chain_of, parts_of
from policyfuzz.formats.permissions.cedar.values import (
    ANY_TEXT,
    CALL_COUNT,
    DECIMAL_SCALE,
    Cases,
    CedarEntity,
    CedarNumber,
    CedarValue,
    NumberKind,
    RequestPart,
    SetArgument,
    TextArgument,
    one_of,
)
from policyfuzz.language.expressions.parser import name_source
from policyfuzz.language.real_arguments import EACH, Path, RealArgument, path_text
from policyfuzz.language.spec import Action
from policyfuzz.language.values import Type

Runtime = Literal["AgentCore", "Strands", "ToolHive"]
Mismatch = Literal["missing", "text", "long", "decimal"]
"""A way in which a real argument can differ from what the model says of it."""

_ALL_TOOLS = ("CallTool", "Mcp")  # AgentCore's groups of actions
_NOT_CALLS = ("get_prompt", "read_resource", "list_tools", "list_prompts", "list_resources")  # ToolHive's other actions
_GATEWAY = "AgentCore::Gateway"


class CedarNames:
    """Matches the entities that a file names to the model's tools and actors.

    `servers` has the server of each tool, and `roles` the roles of each actor.
    """

    def __init__(
        self, policies: Sequence[CedarPolicy], servers: Mapping[str, str], roles: Mapping[str, Collection[str]]
    ) -> None:
        self.policies, self.servers, self.roles = policies, servers, roles
        parts = [part for policy in policies for test in policy.tests for part in parts_of(test)]
        self.entities = list(dict.fromkeys(entities_in(parts)))
        types = {each.type for each in self.entities} | {body["entity_type"] for name, body in parts if name == "is"}
        self.action_types = {each.type for each in self.entities if _is_action(each.type)}
        self.gateways = {each for each in self.entities if each.type == _GATEWAY}
        self.namespaces = {each.rpartition("::")[0] for each in types if _is_action(each) or each.endswith("Resource")}
        has_arg = any(
            name in (".", "has") and "Var" in body["left"] and str(body["attr"]).startswith("arg_")
            for name, body in parts
        )
        actions = {each.id for each in self.entities if each.type == "Action"}.difference(servers)
        self.runtime: Runtime = "Strands"
        if any(each.startswith("AgentCore::") for each in types):
            self.runtime = "AgentCore"
        elif has_arg or "Tool" in types or actions.intersection(("call_tool", *_NOT_CALLS)):
            self.runtime = "ToolHive"

    def real_name(self, tool: str) -> str:
        """A draft puts the server before a name that two servers have."""
        return tool.removeprefix(f"{self.servers[tool]}.")

    def names_a_tool(self, entity: CedarEntity) -> bool:
        if self.runtime == "ToolHive":
            is_other_action = _is_action(entity.type) and entity.id not in ("call_tool", *_NOT_CALLS)
            return entity.type == "Tool" or is_other_action
        return _is_action(entity.type) and not self.is_every_tool(entity)

    def is_every_tool(self, entity: CedarEntity) -> bool:
        return entity.type == "AgentCore::Action" and entity.id in _ALL_TOOLS

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for tool in self.servers:
            for name in {tool, self.real_name(tool)}:
                by_name.setdefault(name, []).append(tool)
        return by_name

    @cached_property
    def tools(self) -> dict[CedarEntity, dict[str, bool | Gap]]:
        """For each entity that names a tool, the model's tools that it is, or may be."""
        by_name = self._by_name
        found: dict[CedarEntity, dict[str, bool | Gap]] = {}
        guessed: set[CedarEntity] = set()
        for entity in filter(self.names_a_tool, self.entities):
            target, _, name = entity.id.partition("___")
            tools = by_name.get(entity.id, [])
            if self.runtime == "ToolHive" and entity.type != "Tool":
                tools = []
            elif self.runtime == "AgentCore" and not tools:
                tools = [each for each in by_name.get(name, []) if self.servers[each] == target]
                if not tools and target not in self.servers.values():
                    tools = by_name.get(name, [])
                    guessed.add(entity)
            found[entity] = dict.fromkeys(tools, True)
        claims: dict[str, list[CedarEntity]] = {}
        for entity, matched in found.items():
            for tool in matched:
                claims.setdefault(tool, []).append(entity)
        for entity, matched in found.items():
            for tool in matched:
                if entity in guessed and (len(claims[tool]) > 1 or len(matched) > 1):
                    matched[tool] = Gap(f"{entity.id!r} may be {tool!r}; give each action its target as its 'server'")
                elif self.runtime != "ToolHive" and len(self.action_types) > 1:
                    matched[tool] = Gap("the file names actions in several namespaces, and only one is in use")
        return found

    def may_be_a_group(self, entity: CedarEntity) -> bool:
        return _is_action(entity.type) and self.tools.get(entity) == {} and "___" not in entity.id

    def candidates(self, policy: CedarPolicy) -> Iterable[str]:
        """The tools that no test which the policy requires rules out at a glance. The rest need no evaluation."""
        variable = {"Var": "resource" if self.runtime == "ToolHive" else "action"}
        for test in (part for each in policy.tests for part in chain_of("&&", each)):
            ((operator, body),) = test.items()
            if operator not in ("==", "in"):
                continue
            members = body["right"].get("Set", [body["right"]])
            named = list(entities_in(part for each in members for part in each.items()))
            are_tools = len(named) == len(members) and all(each in self.tools for each in named)
            is_group = operator == "in" and len(named) == 1 and self.may_be_a_group(named[0])
            if body["left"] == variable and are_tools and not is_group:
                return dict.fromkeys(tool for each in named for tool in self.tools[each])
            is_name = self.runtime == "ToolHive" and body["left"] == {".": {"left": variable, "attr": "name"}}
            if is_name and isinstance(name := body["right"].get("Value"), str):
                return self._by_name.get(name, [])
        return self.servers

    @cached_property
    def principal_type(self) -> str:
        """The type of every principal that is allowed anything, if that is known."""
        if self.runtime == "ToolHive":
            return "Client"
        scopes = [each.data["principal"] for each in self.policies if each.permits]
        types = {
            each["entity"]["type"] if each["op"] == "==" and "entity" in each else each.get("entity_type", "")
            for each in scopes
        }
        if (
            self.runtime == "AgentCore"
        ):  # all of a gateway's principals are of the type that its way of signing in gives
            types.discard("")
        return types.pop() if len(types) == 1 else ""

    def principal_is(self, entity: CedarEntity, or_is_in: bool) -> bool | Atom | Gap:
        """An entity is the actor that has its id as a name, and holds the actors that have its id as a role."""
        actors = [name for name, roles in self.roles.items() if name == entity.id or (or_is_in and entity.id in roles)]
        if not actors:
            return Gap(f"the model has no actor {'or role ' * or_is_in}{entity.id!r}")
        if not or_is_in and self.principal_type not in ("", entity.type):
            return False
        if self._types_by_id[entity.id] != {entity.type}:
            return Gap(f"the file names several types of entity {entity.id!r}")
        return one_of("actor", actors, Type.of(self.roles))

    @cached_property
    def _types_by_id(self) -> dict[str, set[str]]:
        types: dict[str, set[str]] = {}
        for each in self.entities:
            if not self.names_a_tool(each) and not each.type.endswith("Resource"):
                types.setdefault(each.id, set()).add(each.type)
        return {each.id: types.get(each.id, set()) for each in self.entities}


def entities_in(parts: Iterable[tuple[str, object]]) -> Iterable[CedarEntity]:
    return (CedarEntity(**body["__entity"]) for name, body in parts if name == "Value" and isinstance(body, dict))


def _is_action(entity_type: str) -> bool:
    return entity_type.rpartition("::")[2] == "Action"


@dataclass(frozen=True)
class ModelledArgument:
    name: str
    type: Type
    how: RealArgument


def arguments_of(actions: Sequence[Action]) -> dict[Path, ModelledArgument]:
    """By their paths in a real call, the arguments that all of a tool's actions have and that hold one real value."""
    found: dict[Path, ModelledArgument] = {}
    first = actions[0]
    for name, kind in first.args.items():
        how = first.real_args.get(name) or RealArgument((tuple(name.split(".")) if kind.kind == "int" else (name,),))
        if any(name not in each.args or each.args[name].words != kind.words for each in actions):
            continue
        if any(each.real_args.get(name) != first.real_args.get(name) for each in actions):
            continue
        for each in actions:
            kind = kind.union(each.args[name])
        is_derived = how.count or how.age or how.fields or (how.classes and kind.element.kind != "name")
        if len(how.paths) == 1 and not is_derived and not (kind.kind == "set" and how.scale):
            path = how.paths[0][:-1] if kind.kind == "set" and how.paths[0][-1] == EACH else how.paths[0]
            found.setdefault(path, ModelledArgument(name, kind, how))
    return found


@dataclass
class CedarRequest:
    """Any call of one tool.

    With `mismatch`, one argument differs from what the model says, and those in `may_lack` are taken as optional.
    `read` collects the paths of the arguments that were looked at, and `tested` those that `has` asked about.
    """

    names: CedarNames
    tool: str
    arguments: Mapping[Path, ModelledArgument]
    mismatch: tuple[Path, Mismatch] | None = None
    may_lack: Collection[Path] = ()
    read: dict[Path, None] = field(default_factory=dict)
    tested: set[Path] = field(default_factory=set)

    def entity_is(self, variable: str, entity: CedarEntity, or_is_in: bool) -> bool | Atom | Gap:
        names = self.names
        hierarchy = Gap(f'what is in {entity.type}::"{entity.id}" depends on entities that are not in the file')
        if variable == "principal":
            return names.principal_is(entity, or_is_in)
        if variable == "action" and names.runtime == "ToolHive":
            return entity == CedarEntity("Action", "call_tool")
        if variable == "action":
            is_group = or_is_in and names.is_every_tool(entity)
            return is_group or names.tools.get(entity, {}).get(self.tool, False)
        if names.runtime == "ToolHive":
            return names.tools[entity].get(self.tool, False) if entity.type == "Tool" else or_is_in and hierarchy
        if names.runtime == "AgentCore":
            several = Gap("the file names several gateways, and the model does not say which one it describes")
            return entity in names.gateways and (len(names.gateways) == 1 or several)
        if entity.type.rpartition("::")[2] != "Resource":
            return or_is_in and hierarchy
        return entity.id == ("default" if "::" in entity.type else "agent") and self.has_type(variable, entity.type)

    def has_type(self, variable: str, entity_type: str) -> bool | Gap:
        names = self.names
        if variable == "principal":
            unknown = Gap(f"the model does not say whether the principal is a {entity_type}")
            return entity_type == names.principal_type if names.principal_type else unknown
        if names.runtime != "Strands":
            own = {"AgentCore": ("AgentCore::Action", _GATEWAY), "ToolHive": ("Action", "Tool")}[names.runtime]
            return entity_type == own[variable == "resource"]
        is_own = entity_type.rpartition("::")[2] == variable.title()
        return is_own and (len(names.namespaces) == 1 or Gap("the file has several namespaces, and only one is in use"))

    def argument_path(self, path: Path) -> Path | None:
        """Where in a real call's arguments this part of the request is, if it is there."""
        if self.names.runtime != "ToolHive":
            return path[2:] if path[:2] == ("context", "input") and path[2:] else None
        is_argument = len(path) == 2 and path[0] in ("context", "resource") and path[1].startswith("arg_")
        return (path[1].removeprefix("arg_"),) if is_argument else None

    def _fixed(self, path: Path) -> CedarValue | None:
        """A part that every request has."""
        if self.names.runtime == "ToolHive":
            known = {"name": self.names.real_name(self.tool), "operation": "call", "feature": "tool"}
            return known.get(path[1]) if path[0] == "resource" else None
        is_session = self.names.runtime == "Strands" and path in (CALL_COUNT.path[:2], CALL_COUNT.path)
        return RequestPart(path) if is_session or path == ("context", "input") else None

    def attribute(self, path: Path) -> Cases:
        if (fixed := self._fixed(path)) is not None:
            return [(True, fixed)]
        if (inner := self.argument_path(path)) is None:
            return [(True, Gap(f"the model knows nothing of {'.'.join(path)}"))]
        self.read[inner] = None
        if inner in self.arguments:
            return [(self._is_given(inner), self._value(inner))]
        if self._below(inner) and self.names.runtime != "ToolHive":
            return [(True, RequestPart(path))]  # were it missing, so would be whatever is then read from it
        return [(True, Gap(f"the model has no argument that holds {path_text(inner)!r} as it is"))]

    def has(self, path: Path) -> Truth:
        ((_, value),) = self.attribute(path)
        if isinstance(value, Gap):
            return Truth.of(value)
        if (inner := self.argument_path(path)) is None:
            return Truth.of(True)
        self.tested.add(inner)
        own = Truth.of(self._is_given(inner)) if inner in self.arguments else self._has_record(inner)
        outer = self._has_record(inner[:-1]).true if inner[:-1] else True
        return Truth(own.true, all_of(own.false, outer), outer)

    def _below(self, path: Path) -> list[Path]:
        return [each for each in self.arguments if each[: len(path)] == path and EACH not in each]

    def _has_record(self, path: Path) -> Truth:
        members = [Truth.of(self._is_given(each)) for each in self._below(path)]
        gap = Gap(f"the model does not say whether a call has {path_text(path)!r}")
        true: Formula = any_of(*(each.true for each in members), gap)
        return Truth(true, all_of(*(each.false for each in members), gap))

    def _is_given(self, path: Path) -> bool | Atom:
        argument = self.arguments[path]
        is_hidden = self.names.runtime == "ToolHive" and argument.type.kind == "set"  # it passes no lists
        if is_hidden or self.mismatch == (path, "missing"):
            return False
        source = name_source(argument.name)
        is_optional = argument.type.may_be_none or path in self.may_lack
        return not is_optional or Atom(f"{source} != none", f"{source} == none")

    def _value(self, path: Path) -> CedarValue:
        argument = self.arguments[path]
        source, kind, how = name_source(argument.name), argument.type.element, argument.how
        mismatch = self.mismatch[1] if self.mismatch and self.mismatch[0] == path else None
        if mismatch == "text":
            return TextArgument(source, Type.open(ANY_TEXT), how)
        if argument.type.kind == "set":
            return SetArgument(source, kind, how)
        if kind.kind == "bool":
            return Truth.of(Atom(f"{source} == true", f"{source} == false"))
        if kind.kind != "int":
            return TextArgument(source, kind, how)
        if DECIMAL_SCALE % (how.scale or 1):
            return Gap(f"the scale of {source} does not fit the four places of Cedar's decimals")
        kinds: tuple[NumberKind, ...] = ("long",) if self.names.runtime == "Strands" else ("long", "decimal")
        if mismatch == "long" or mismatch == "decimal":
            kinds = (mismatch,)
        return CedarNumber(source, kind, how.scale or 1, kinds, may_be_text=how.scale is not None)

    def mismatches(self, path: Path) -> list[Mismatch]:
        """The ways in which an argument that was read may reach Cedar other than as the model has it."""
        argument, runtime = self.arguments[path], self.names.runtime
        found: list[Mismatch] = []
        # AgentCore validates policies against the tools' schemas, so one must ask `has` of whatever is optional.
        may_be_optional = runtime != "AgentCore" or any(path[: len(each)] == each for each in self.tested)
        if may_be_optional and not argument.type.may_be_none:
            found.append("missing")
        if runtime != "AgentCore" and argument.type.kind != "set" and argument.type.element.kind in ("int", "bool"):
            found.append("text")
        if runtime != "Strands" and argument.type.kind != "set" and argument.type.element.kind == "int":
            found.append("decimal" if runtime == "ToolHive" or (argument.how.scale or 1) > 1 else "long")
        return found
