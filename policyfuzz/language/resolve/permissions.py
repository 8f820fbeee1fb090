"""Resolve what is enforced: permissions, budgets and the approver."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Literal

from policyfuzz.base import caps
from policyfuzz.base.codes import Code
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents import hints
from policyfuzz.language.expressions.tree import ALWAYS
from policyfuzz.language.lints.overruled_entries import warn_of_overruled
from policyfuzz.language.lints.server_patterns import Servers
from policyfuzz.language.load_steps import TERM
from policyfuzz.language.resolve.resolver import Resolver, Site
from policyfuzz.language.schema import BudgetShape, PermissionShape, describe, read_shape
from policyfuzz.language.spec import (
    UNLOCKED_BY,
    Action,
    Budget,
    Model,
    Permission,
    Rule,
    actions_that_can_break,
    keys_of,
)
from policyfuzz.language.templates import NameIndex, matching
from policyfuzz.language.values import more_combinations_than

_FEW = 16


class EnforcementResolver:
    def __init__(self, resolver: Resolver, model: Model, rules: Mapping[str, Rule]) -> None:
        self.resolver, self.problems, self.model, self.rules = resolver, resolver.problems, model, rules
        self.tools = {tool: [action.id for action in actions] for tool, actions in model.tools.items()}
        for name, tool in resolver.faulty_actions.items():
            self.tools.setdefault(tool, []).append(name)
        self.holders: dict[str, list[str]] = {}
        for actor in model.actors.values():
            for role in actor.roles:
                self.holders.setdefault(role, []).append(actor.id)
        # Indexed, so that thousands of entries on fixed resources load in linear time.
        self.by_resource: dict[str, list[Action]] = {}
        self.templated: dict[str, list[Action]] = {}  # by the text before the first field
        for action in model.actions.values():
            if action.resource.fields:
                self.templated.setdefault(action.resource.parts[0], []).append(action)
            else:
                self.by_resource.setdefault(action.resource.parts[0], []).append(action)
        self.indexes = {"role": NameIndex(self.holders), "tool": NameIndex(self.tools)}
        self.server_names = dict.fromkeys(action.server for action in model.actions.values() if action.server)
        self.indexes["server"] = NameIndex(self.server_names)
        self.resources, self.heads = NameIndex(self.by_resource), NameIndex(self.templated)
        self.head_lengths = sorted(set(map(len, self.templated)))
        self.actor_sets: dict[frozenset[str], frozenset[str]] = {}
        self.everyone = frozenset(model.actors)
        self.spend = resolver.work.spend
        self.servers = Servers(model, self.problems)

    def permissions(self) -> tuple[Permission, ...] | None:
        if self.resolver.sections.keys().isdisjoint({"permissions", "default"}):
            return None
        entries, written = [], []
        for entry_id, data, site in self.resolver.listed("permissions", "permission", "p"):
            if shape := read_shape(PermissionShape, data, site.place, site.owner, self.problems):
                entries.append(self._permission(entry_id, shape, site))
                written.append(data)
        if not self.problems.errors:  # a faulty entry or action would be misread
            warn_of_overruled(entries, written, self.model, self.problems)
        return tuple(entries)

    def default(self, permissions: Collection[Permission]) -> Permission | None:
        section = self.resolver.sections.get("default")
        if section is None or section.data in (None, "deny"):
            return None
        if section.data not in ("ask", "allow"):
            hint = suggest(str(section.data), ["deny", "ask", "allow"])
            self.problems.error(section.place, f"'default' cannot be {describe(section.data)}", hint)
            return None
        name, taken = "default", {entry.id for entry in permissions}
        while name in taken:
            name = f"({name})"
        return Permission(
            id=name,
            description="Any call that no entry matches",
            place=section.place,
            roles=("*",),
            tools=("*",),
            servers=(),
            resource="*",
            when=ALWAYS,
            effect=section.data,
            actors=self.everyone,
            actions=tuple(self.model.actions),
        )

    def budgets(self) -> tuple[Budget, ...]:
        return tuple(
            self._budget(entry_id, shape, site)
            for entry_id, data, site in self.resolver.listed("budgets", "budget", "b")
            if (shape := read_shape(BudgetShape, data, site.place, site.owner, self.problems))
        )

    def attentive(self) -> bool:
        section = self.resolver.sections.get("approver")
        if section and section.data not in (None, "attentive", "careless"):
            hint = suggest(str(section.data), ["attentive", "careless"])
            self.problems.error(section.place, f"'approver' cannot be {describe(section.data)}", hint)
        return section is None or section.data != "careless"

    def _expand(
        self,
        site: Site,
        what: str,
        patterns: tuple[str, ...],
        names: Collection[str],
        severity: Literal["error", "warning"] = "error",
    ) -> dict[str, None]:
        found: dict[str, None] = {}
        for pattern in patterns:
            matched = self.indexes[what].matching(pattern)
            self.spend(len(matched) or len(self.resolver.faulty_names))
            if not matched and pattern != "*" and not matching(pattern, self.resolver.faulty_names):
                if what == "tool" and (action := self.model.actions.get(pattern)) and severity == "error":
                    message = f"{site.owner} names unknown tool {pattern!r}"
                    self.problems.error(site.place, message, f"that action's tool is {action.tool!r}", name=pattern)
                elif what == "tool" and severity == "error" and (hint := self._hint_for_tool(pattern)):
                    self.problems.error(site.place, f"{site.owner} names unknown tool {pattern!r}", hint, name=pattern)
                else:
                    self.problems.unknown(site.place, site.owner, what, pattern, names, severity)
            found |= dict.fromkeys(matched)
        return found

    def _hint_for_tool(self, pattern: str) -> str:
        server, _, tool = pattern.partition(".")
        if server in self.server_names and (tool in ("", "*") or tool in self.tools):
            return f"write 'server: {server}'" + (f" and 'tool: {tool}'" if tool in self.tools else " in its place")
        return hints.DEFAULT if pattern == "default" else self.servers.hint_for(pattern)

    def _on_servers(self, site: Site, patterns: tuple[str, ...], actions: list[str]) -> list[str]:
        """Those of the actions that are on one of these servers. As for tools, `*` leaves none out."""
        servers = self._expand(site.at("server"), "server", patterns, self.server_names)
        if not patterns or "*" in patterns:
            return actions
        known = self.model.actions
        return [name for name in actions if name not in known or known[name].server in servers]

    def _with_resource(self, pattern: str) -> Iterator[Action]:
        for resource in self.resources.matching(pattern):
            self.spend(len(self.by_resource[resource]))
            yield from self.by_resource[resource]
        heads = [pattern[:length] for length in self.head_lengths if length <= len(pattern)]
        self.spend(len(self.head_lengths))
        for head in dict.fromkeys(heads + self.heads.matching(pattern)):
            yield from (action for action in self.templated.get(head, ()) if self._could_have(action, pattern))

    def _could_have(self, action: Action, pattern: str) -> bool:
        self.spend(TERM)
        return action.resource.could_match(pattern, action.template_fields, self.spend)

    def _actions_of(self, tools: Collection[str]) -> list[str]:
        actions = [name for tool in tools for name in self.tools[tool]]
        self.spend(len(actions) - len(tools))  # the tools were counted as they matched
        return actions

    def _covered(self, tools: Collection[str], pattern: str) -> list[str]:
        """The actions of these tools that could have this resource, looked up from the side that has fewer."""
        if pattern == "*":
            return self._actions_of(tools)
        if len(tools) <= _FEW and sum(len(self.tools[tool]) for tool in tools) <= _FEW:
            actions = filter(None, map(self.model.actions.get, self._actions_of(tools)))
            covered = [action.id for action in actions if self._could_have(action, pattern)]
        else:
            covered = [action.id for action in self._with_resource(pattern) if action.tool in tools]
        return covered + [name for name, tool in self.resolver.faulty_actions.items() if tool in tools]

    def _shared(self, actors: frozenset[str]) -> frozenset[str]:
        """One copy of each set, because many entries cover the same many actors."""
        if actors not in self.actor_sets:
            self.spend(TERM * len(actors))
        return self.actor_sets.setdefault(actors, actors)

    def _can_call(self, actors: frozenset[str], name: str) -> bool:
        if (action := self.model.actions.get(name)) is None:
            return True
        apart = actors.isdisjoint(action.by.values)
        self.spend(action.by.size * apart)
        return not apart

    def _some_resources(self) -> Iterator[str]:
        yield from filter(None, self.by_resource)
        for action in itertools.islice(itertools.chain(*self.templated.values()), 100):
            if action.resource.count(action.template_fields) <= caps.CELLS:
                yield from (
                    text for _, text in itertools.islice(action.resource.expansions(action.template_fields), 50)
                )

    def _require_server_has_tool(
        self, site: Site, shape: PermissionShape | BudgetShape, of_tools: list[str], covered: list[str], reported: int
    ) -> None:
        """A deny entry or a budget that matches nothing would look like protection."""
        if of_tools and not covered and len(self.problems.found) == reported:
            message = f"{site.owner} matches nothing: none of its tools is on {' or '.join(map(repr, shape.server))}"
            self.problems.error(site.place.at("server"), message, "'server' and 'tool' must both match")

    def _require_ids_unnamed(self, site: Site, pattern: str, covered: list[str]) -> None:
        """A proof for any number of ids treats them all alike, so no entry may single one out."""
        for action in filter(None, map(self.model.actions.get, covered if self.model.open_types else ())):
            ways = action.resource.ways_to_match(pattern, action.template_fields, self.spend)
            if name := next((name for way in ways for name, values in way.items() if values.open_name), None):
                message = f"{site.owner}: {pattern!r} looks into {name!r} of {action.id!r}, which can be any text"
                hint = "end the pattern with * before it, or list the type's values"
                self.problems.error(site.place.at("resource"), message, hint)
                return

    def _enforced(self, shape: PermissionShape, site: Site) -> tuple[Rule, ...]:
        """The rules under `breaks`."""
        if shape.effect == "allow":
            message = f"{site.owner} would allow the calls that break a rule"
            self.problems.error(site.place.at("breaks"), message, "give it 'effect: deny' or 'effect: ask'", key=True)
        section = self.resolver.sections.get("rules")
        listed = section.data if section and isinstance(section.data, list) else []
        declared = [str(each.get("id")) for each in listed if isinstance(each, dict)]  # a faulty rule is not unknown
        declared += self.rules  # a copy of the project that no longer checks a rule may still enforce it
        named = self.resolver.known(site.at("breaks"), "rule", [each for each in shape.breaks if each != "*"], declared)
        rules = tuple(rule for rule in self.rules.values() if rule.id in named or "*" in shape.breaks)
        for rule in rules:
            if more_combinations_than(caps.CELLS, (key.type for key in keys_of(rule).values())):
                message = f"{site.owner} enforces {rule.id!r}, which keeps more than {caps.CELLS:,} histories"
                self.problems.error(site.place.at("breaks"), message, "give its keys a type that is 'any'")
        return rules

    def _breaking(self, site: Site, rules: Collection[Rule], covered: list[str], reported: int) -> list[str]:
        """Those of the covered actions that can break one of the rules."""
        breaking = {name for rule in rules for name in actions_that_can_break(rule, self.model)}
        self.spend(len(rules) * len(self.model.actions) // _FEW)
        kept = [name for name in covered if name in breaking]
        if breaking and covered and not kept and len(self.problems.found) == reported:
            message = f"{site.owner} can never apply: none of its tools can break its rules"
            self.problems.warn(site.place, message, "leave out 'tool', and it covers every tool that can")
        return kept

    @cached_property
    def _meant_elsewhere(self) -> dict[str, tuple[str, ...]]:
        """The top-level `unlocked_by`, by entry. It is for entries that are read from another program's file."""
        meant = {}
        for entry_id, names, site in self.resolver.named(UNLOCKED_BY, "entry"):
            if shape := read_shape(PermissionShape, {UNLOCKED_BY: names}, site.place, site.owner, self.problems):
                meant[entry_id] = self.resolver.unlocking(site, shape.unlocked_by)
        return meant

    def warn_of_unknown_entries(self, ids: Collection[str]) -> None:
        """This is no error, since a repair may remove the entry. It can only lead to more loopholes being reported."""
        for name in (name for name in self._meant_elsewhere if name not in ids):
            place, message = self.resolver.sections[UNLOCKED_BY].place.at(name), f"no entry has the id {name!r}"
            self.problems.warn(place, f"'unlocked_by' has no effect: {message}", suggest(name, ids), reason=None)

    def _meant(self, entry_id: str, site: Site, names: tuple[str, ...]) -> tuple[str, ...]:
        own = self.resolver.unlocking(site.at(UNLOCKED_BY), names)
        return tuple(dict.fromkeys([*own, *self._meant_elsewhere.get(entry_id, ())]))

    def _permission(self, entry_id: str, shape: PermissionShape, site: Site) -> Permission:
        resolver = self.resolver
        severity: Literal["error", "warning"] = "warning" if resolver.conventions.allows_idle_entries else "error"
        reported = len(self.problems.found)
        roles = self._expand(site.at("role"), "role", shape.role, self.holders, severity)
        tools = self._expand(site.at("tool"), "tool", shape.tool, self.tools, severity)
        self.servers.warn_of_misses(site.at("tool"), shape.tool, tools)
        of_tools = self._covered(tools, shape.resource)
        covered = self._on_servers(site, shape.server, of_tools)
        self._require_server_has_tool(site, shape, of_tools, covered, reported)
        self._require_ids_unnamed(site, shape.resource, covered)
        is_known = of_tools or shape.resource == "*" or resolver.faulty_actions
        if not is_known and not any(self._with_resource(shape.resource)):
            place = site.place.at("resource")
            self.problems.unknown(place, site.owner, "resource", shape.resource, self._some_resources(), severity)
        self.spend(sum(len(self.holders[role]) for role in roles))
        actors = self._shared(frozenset(actor for role in roles for actor in self.holders[role]))
        applies = any(self._can_call(actors, name) for name in covered)
        if not applies and len(self.problems.found) == reported and not resolver.faulty_names:
            why = "no actor with its role has its tool" if covered else "its tool never has that resource"
            # A call that no actor has needs no entry, but a wrong resource leaves the calls that were meant unmatched.
            reason = None if covered or resolver.conventions.allows_idle_entries else Code.LIKELY_MISTAKE
            self.problems.warn(site.place, f"{site.owner} can never apply: {why}", reason=reason)
        if shape.untranslated:
            message = f"{site.owner} is not translated exactly: {shape.untranslated}"
            self.problems.warn(site.place, message, reason=Code.NOT_TRANSLATED)
        rules = self._enforced(shape, site) if shape.breaks else ()
        covered = self._breaking(site, rules, covered, reported) if shape.breaks else covered
        scope = None if shape.when == "true" else resolver.call_scope(covered)
        if not covered and shape.when != "true":  # a typo in it is still an error
            scope = resolver.call_scope(self._actions_of(tools)[:1])
        return Permission(
            id=entry_id,
            description=shape.description,
            place=site.place,
            roles=shape.role,
            tools=shape.tool,
            servers=shape.server,
            resource=shape.resource,
            when=resolver.condition(site.at("when"), shape.when, scope),
            effect=shape.effect,
            actors=actors,
            actions=tuple(covered),
            breaks=rules,
            message=shape.message,
            unlocked_by=self._meant(entry_id, site, shape.unlocked_by),
        )

    def _budget(self, entry_id: str, shape: BudgetShape, site: Site) -> Budget:
        resolver = self.resolver
        tools = self._expand(site.at("tool"), "tool", shape.tool, self.tools)
        self.servers.warn_of_misses(site.at("tool"), shape.tool, tools)
        reported, of_tools = len(self.problems.found), self._actions_of(tools)
        covered = self._on_servers(site, shape.server, of_tools)
        self._require_server_has_tool(site, shape, of_tools, covered, reported)
        scope = resolver.call_scope(covered)
        per = resolver.keys(site.at("per"), shape.per, scope)
        if any(key.type.kind == "set" for key in per.values()):
            hint = "count its members in a state variable: n[i] += 1 for i in items"
            self.problems.error(site.place.at("per"), f"{site.owner} cannot keep a total for each set", hint)
        elif more_combinations_than(caps.CELLS, (key.type for key in per.values())):
            self.problems.error(site.place.at("per"), f"{site.owner} keeps more than {caps.CELLS:,} totals")
        has_charge = "charge" in shape.model_fields_set
        free = scope and all(resolver.actions[name].cost.root.type.high == 0 for name in covered)
        if free and not has_charge and not resolver.conventions.allows_idle_entries:
            self.problems.warn(site.place, f"{site.owner} never charges anything", "give it a 'charge', such as 1")
        return Budget(
            id=entry_id,
            description=shape.description,
            place=site.place,
            limit=resolver.limit(site.at("limit"), shape.limit, scope),
            tools=shape.tool,
            servers=shape.server,
            actors=frozenset(resolver.known(site.at("actor"), "actor", shape.actor, self.model.actors))
            or self.everyone,
            actions=tuple(covered),
            per=per,
            charge=resolver.amount(site.at("charge"), shape.charge, scope) if has_charge else None,
            reset_by=resolver.clearing_pattern(site.at("reset_by"), shape.reset_by, per),
            period=shape.period,
            message=shape.message,
            scope=shape.scope,
            unlocked_by=self._meant(entry_id, site, shape.unlocked_by),
        )
