"""Resolve what can happen: types, actors, state, stores and actions."""

from __future__ import annotations

import unicodedata
from dataclasses import replace
from functools import partial
from typing import Any

from policyfuzz.language import caps, schema
from policyfuzz.language.effects import check_effect
from policyfuzz.language.expressions import ACTOR
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.optionals import present_if
from policyfuzz.language.resolve_arguments import ArgumentResolver
from policyfuzz.language.resolve_state import StateResolver
from policyfuzz.language.resolve_templates import Sound, TemplateResolver
from policyfuzz.language.resolve_types import TypeResolver
from policyfuzz.language.resolver import Resolver, Site
from policyfuzz.language.scope import Scope
from policyfuzz.language.source import Place, Source
from policyfuzz.language.spec import Action, Actor, Model, Store
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type

_DEFAULT_ACTOR = Actor(id="agent", roles=("agent",), context=frozenset(), place=Place(Source("<default>", spans={})))


class ModelResolver:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver, self.problems = resolver, resolver.problems
        self.stores: dict[str, Store] = {}
        self.callers = 0
        self.servers: dict[str, str] = {}  # as first spelt, by how they read
        self.sound_templates: Sound = set()

    def resolve(self) -> Model:
        resolver = self.resolver
        written = list(resolver.named("actors", "actor"))
        actors = {name: self._actor(name, data, site) for name, data, site in written}
        actors = {name: self._sharing(actors[name], actors, site) for name, _, site in written}
        if not actors and "actors" in resolver.sections and resolver.sections["actors"].data is not None:
            self.problems.error(resolver.sections["actors"].place, "'actors' declares no actor", "remove the section")
        actors = actors or {_DEFAULT_ACTOR.id: _DEFAULT_ACTOR}
        self.everyone = Type.of(actors)
        self.types = TypeResolver(resolver, self.everyone)
        self.arguments = ArgumentResolver(resolver, self.types)
        for name, data, site in resolver.named("stores", "store"):
            if name in actors:
                self.problems.error(site.place, f"{name!r} is both an actor and a store", "rename one", key=True)
            shape = self.resolver.shape(schema.StoreShape, data, site) or schema.StoreShape()
            labels = frozenset(shape.labels)
            self.stores[name] = Store(labels=labels, external=shape.external, **_entry(name, shape, site))
        variables = StateResolver(resolver, self.types)
        state = {name: variables.variable(name, data, site) for name, data, site in resolver.named("state", "state")}
        model = Model(
            types=FrozenMap({name: each for name, each in self.types.named.items() if each}),
            actors=FrozenMap(actors),
            state=FrozenMap({name: each for name, each in state.items() if each}),
            stores=FrozenMap(self.stores),
            actions=FrozenMap(),
        )
        holders = dict.fromkeys([*actors, *self.stores])
        resolver.scope = Scope(self.types.named, state, dict.fromkeys(model.labels), holders, work=resolver.work)
        for name, data, site in resolver.named("actions", "action"):
            if action := self._action(name, data, site):
                resolver.actions[name] = action
            else:
                resolver.excuse(data)
                resolver.faulty_actions[name] = str(data.get("tool", name)) if isinstance(data, dict) else name
        return replace(model, actions=FrozenMap(resolver.actions))

    def _actor(self, name: str, data: object, site: Site) -> Actor:
        shape = self.resolver.shape(schema.ActorShape, data, site)
        if shape is None:
            return replace(_DEFAULT_ACTOR, id=name, roles=())
        if not shape.roles and not self.resolver.conventions.has_free_roles:
            self.problems.error(site.place.at("roles"), f"'roles' of {site.owner} must not be empty")
        if not self.resolver.conventions.has_free_roles:
            self._no_final_star(site.at("roles"), "role", *shape.roles)
        context, shared = frozenset(shape.context), shape.shares_context or ""
        return Actor(roles=shape.roles, context=context, shares_context=shared, **_entry(name, shape, site))

    def _sharing(self, actor: Actor, actors: dict[str, Actor], site: Site) -> Actor:
        """The actor, with no `shares_context` if that is faulty."""
        if not (other := actor.shares_context):
            return actor
        if other not in actors:
            self.resolver.known(site.at("shares_context"), "actor", [other], actors)
        elif actors[other].shares_context:
            message = f"{site.owner} shares the context of {other!r}, which has none of its own"
            self.problems.error(site.place.at("shares_context"), message, "let all of them name the same one actor")
        elif actor.context:
            message = f"{site.owner} has both 'context' and 'shares_context'"
            self.problems.error(site.place.at("context"), message, f"give those labels to {other!r}")
        else:
            return actor
        return replace(actor, shares_context="")

    def _no_final_star(self, site: Site, what: str, *names: str) -> None:
        for name in names:
            if name.endswith("*"):
                self.problems.error(site.place, f"the {what} {name!r} ends in *, which is for permissions", name=name)

    def _warn_of_near_twin(self, site: Site, server: str) -> None:
        """Servers are not declared, so a slip in one action would quietly take it out of the server's entries."""
        seen = unicodedata.normalize("NFKC", server).casefold().strip(" .,")
        if server and (first := self.servers.setdefault(seen, server)) != server:
            message = f"{site.owner} is on {server!r}, which is another server than {first!r}"
            self.problems.warn(site.place, message, "if they are one, spell them alike")

    def _action(self, name: str, data: object, site: Site) -> Action | None:
        resolver = self.resolver
        shape = self.resolver.shape(schema.ActionShape, data, site)
        if shape is None:
            return None
        self._no_final_star(site.at("tool"), "tool", shape.tool or name)
        self._no_final_star(site.at("server"), "server", shape.server)
        self._warn_of_near_twin(site.at("server"), shape.server)
        arguments = {
            arg: self.arguments.argument(
                arg, data, Site(site.place.at("args", arg), f"argument {arg!r} of {site.owner}")
            )
            for arg, data in shape.args.items()
        }
        args = {arg: kind for arg, (kind, _) in arguments.items()}
        for arg in args:
            if arg == ACTOR or arg in resolver.scope.state:
                other = "the caller" if arg == ACTOR else "a state variable"
                message = f"argument {arg!r} of {site.owner} has the same name as {other}"
                self.problems.error(site.place.at("args", arg), message, "rename one of them", key=True)
        by = resolver.known(site.at("by"), "actor", shape.by, self.everyone.positions)
        callers = Type.of(by) if by else self.everyone
        self._count_callers(callers, site)
        # A Policy Lab fact may be called "actor", and its conditions never speak of the caller.
        caller = {} if ACTOR in resolver.scope.state else {ACTOR: self.everyone}
        scope = replace(resolver.scope, names={**args, **caller})
        requires = []
        for position, text in enumerate(shape.requires):  # each may rely on those before it, and all the rest on all
            requires.append(resolver.condition(site.at("requires", position), text, scope))
            scope = replace(scope, present=scope.present | present_if(requires[-1].root, True))
        effects = [
            resolver.attempt(site.at("effects", i), partial(check_effect, text, scope))
            for i, text in enumerate(shape.effects)
        ]
        cost = resolver.amount(site.at("cost"), shape.cost, scope)
        redacts = resolver.known(site.at("redacts"), "label", shape.redacts, scope.labels)
        typed = {arg: each for arg, each in args.items() if each}
        if len(typed) < len(args):
            return None
        templates = TemplateResolver(resolver, scope, {**typed, ACTOR: callers}, self.stores, self.sound_templates)
        store = templates.store
        plain_resource = resolver.conventions.has_plain_names or not shape.resource
        return Action(
            tool=shape.tool or name,
            server=shape.server,
            by=callers,
            args=FrozenMap(typed),
            real_args=FrozenMap({arg: real for arg, (_, real) in arguments.items() if real}),
            resource=Template((shape.resource,))
            if plain_resource
            else templates.template(shape.resource, site.at("resource")),
            requires=tuple(requires),
            effects=tuple(filter(None, effects)),
            cost=cost,
            capabilities=shape.capabilities,
            reads=tuple(store(text, site.at("reads", i)) for i, text in enumerate(shape.reads)),
            writes=tuple(store(text, site.at("writes", i)) for i, text in enumerate(shape.writes)),
            copies=tuple((store(a, site.at("copies")), store(b, site.at("copies"))) for a, b in shape.copies),
            redacts=frozenset(redacts),
            forgets=shape.forgets,
            reviewed=shape.reviewed,
            lookups=FrozenMap(templates.lookups),  # last, when every template has been read
            **_entry(name, shape, site),
        )

    def _count_callers(self, callers: Type, site: Site) -> None:
        if self.callers <= caps.CALLERS < self.callers + callers.size:
            message = f"the model has more than the limit of {caps.CALLERS:,} pairs of an actor and an action"
            self.problems.error(site.place, message, "use 'by' to say who has which action", key=True)
        self.callers += callers.size


def _entry(name: str, shape: schema.Described, site: Site) -> dict[str, Any]:
    return {"id": name, "description": shape.description, "place": site.place}
