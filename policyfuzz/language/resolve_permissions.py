"""Resolve what is enforced: permissions, budgets and the approver."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator
from typing import Literal

from policyfuzz.errors import suggest
from policyfuzz.language import caps
from policyfuzz.language.resolver import Resolver, Site
from policyfuzz.language.schema import BudgetShape, PermissionShape, describe, read_shape
from policyfuzz.language.spec import Action, Budget, Model, Permission
from policyfuzz.language.templates import matching


class EnforcementResolver:
    def __init__(self, resolver: Resolver, model: Model) -> None:
        self.resolver, self.problems, self.model = resolver, resolver.problems, model
        self.tools = {tool: [action.id for action in actions] for tool, actions in model.tools.items()}
        for name, tool in resolver.faulty_actions.items():
            self.tools.setdefault(tool, []).append(name)
        self.holders: dict[str, list[str]] = {}
        for actor in model.actors.values():
            for role in actor.roles:
                self.holders.setdefault(role, []).append(actor.id)
        # Indexed, so that thousands of entries on fixed resources load in linear time.
        self.by_resource: dict[str, list[Action]] = {}
        self.templated: list[Action] = []
        for action in model.actions.values():
            if action.resource.fields:
                self.templated.append(action)
            else:
                self.by_resource.setdefault(action.resource.parts[0], []).append(action)

    def permissions(self) -> tuple[Permission, ...] | None:
        if "permissions" not in self.resolver.sections:
            return None
        return tuple(
            self._permission(entry_id, shape, site)
            for entry_id, data, site in self.resolver.listed("permissions", "permission", "p")
            if (shape := read_shape(PermissionShape, data, site.place, site.owner, self.problems))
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
            matched = matching(pattern, names)
            if not matched and pattern != "*" and not matching(pattern, self.resolver.faulty_names):
                if what == "tool" and (action := self.model.actions.get(pattern)) and severity == "error":
                    message = f"{site.owner} names unknown tool {pattern!r}"
                    self.problems.error(site.place, message, f"that action's tool is {action.tool!r}", name=pattern)
                else:
                    self.problems.unknown(site.place, site.owner, what, pattern, names, severity)
            found |= dict.fromkeys(matched)
        return found

    def _with_resource(self, pattern: str) -> Iterator[Action]:
        for resource in matching(pattern, self.by_resource):
            yield from self.by_resource[resource]
        yield from (action for action in self.templated if action.resource.could_match(pattern, action.fields))

    def _some_resources(self) -> Iterator[str]:
        yield from filter(None, self.by_resource)
        for action in self.templated:
            if action.resource.count(action.fields) <= caps.CELLS:
                yield from (text for _, text in itertools.islice(action.resource.expansions(action.fields), 50))

    def _permission(self, entry_id: str, shape: PermissionShape, site: Site) -> Permission:
        resolver = self.resolver
        severity: Literal["error", "warning"] = "warning" if resolver.from_lab else "error"
        reported = len(self.problems.found)
        roles = self._expand(site.at("role"), "role", shape.role, self.holders, severity)
        tools = self._expand(site.at("tool"), "tool", shape.tool, self.tools, severity)
        if shape.resource == "*":
            covered = [name for tool in tools for name in self.tools[tool]]
        else:
            with_resource = list(self._with_resource(shape.resource))
            if not with_resource and not resolver.faulty_actions:
                place = site.place.at("resource")
                self.problems.unknown(place, site.owner, "resource", shape.resource, self._some_resources(), severity)
            covered = [action.id for action in with_resource if action.tool in tools]
            covered += [name for name, tool in resolver.faulty_actions.items() if tool in tools]
        actors = frozenset(actor for role in roles for actor in self.holders[role])
        callable_actions = (self.model.actions.get(name) for name in covered)
        applies = any(action is None or not actors.isdisjoint(action.by.values) for action in callable_actions)
        if not applies and len(self.problems.found) == reported and not resolver.faulty_names:
            why = "no actor with its role has its tool" if covered else "its tool never has that resource"
            self.problems.warn(site.place, f"{site.owner} can never apply: {why}")
        scope = None if shape.when == "true" else resolver.call_scope(covered)
        if not covered and shape.when != "true":  # a typo in it is still an error
            scope = resolver.call_scope([name for tool in tools for name in self.tools[tool]][:1])
        return Permission(
            id=entry_id,
            description=shape.description,
            place=site.place,
            roles=shape.role,
            tools=shape.tool,
            resource=shape.resource,
            when=resolver.condition(site.at("when"), shape.when, scope),
            effect=shape.effect,
            actors=actors,
            actions=tuple(covered),
        )

    def _budget(self, entry_id: str, shape: BudgetShape, site: Site) -> Budget:
        resolver = self.resolver
        tools = self._expand(site.at("tool"), "tool", shape.tool, self.tools)
        covered = [name for tool in tools for name in self.tools[tool]]
        scope = resolver.call_scope(covered)
        per = resolver.keys(site.at("per"), shape.per, scope, actor=True)
        if math.prod(each.size for each in per.values()) > caps.CELLS:
            self.problems.error(site.place.at("per"), f"{site.owner} keeps more than {caps.CELLS:,} totals")
        has_charge = "charge" in shape.model_fields_set
        free = scope and all(resolver.actions[name].cost.root.type.high == 0 for name in covered)
        if free and not has_charge and not resolver.from_lab:
            self.problems.warn(site.place, f"{site.owner} never charges anything", "give it a 'charge', such as 1")
        return Budget(
            id=entry_id,
            description=shape.description,
            place=site.place,
            limit=shape.limit,
            tools=shape.tool,
            actors=frozenset(
                resolver.known(site.at("actor"), "actor", shape.actor, self.model.actors) or self.model.actors
            ),
            actions=tuple(covered),
            per=per,
            charge=resolver.amount(site.at("charge"), shape.charge, scope) if has_charge else None,
            reset_by=resolver.clearing_pattern(site.at("reset_by"), shape.reset_by, per),
        )
