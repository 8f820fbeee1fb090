"""Resolve the model: its actors, its stores and its actions, with their effects.

The resource and the stores of an action are templates, whose braces hold an argument, the actor or a cell.
"""

from __future__ import annotations

import ast
import unicodedata
import zoneinfo
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import cache, partial
from typing import Any

from policyfuzz.base import caps
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents.reader import SMART_QUOTE_HINT
from policyfuzz.documents.source import Place, Source
from policyfuzz.language import schema
from policyfuzz.language.expressions.bounds import negated, summed
from policyfuzz.language.expressions.optionals import present_if
from policyfuzz.language.expressions.parser import ExpressionError
from policyfuzz.language.expressions.scope import Scope, parse
from policyfuzz.language.expressions.tree import ACTOR, ALWAYS, Effect, Node
from policyfuzz.language.expressions.typecheck import Checker
from policyfuzz.language.load_steps import TERM
from policyfuzz.language.periods import WAITS
from policyfuzz.language.resolve.arguments import ArgumentResolver
from policyfuzz.language.resolve.outcomes import resolve_outcome
from policyfuzz.language.resolve.resolver import Resolver, Site
from policyfuzz.language.resolve.returns import resolve_returns
from policyfuzz.language.resolve.state import SCOPE_HINT, StateResolver, unscoped_variables
from policyfuzz.language.resolve.types import TypeResolver
from policyfuzz.language.spec import Action, Actor, Model, Store
from policyfuzz.language.templates import Template
from policyfuzz.language.values import BOOL, Type

_DEFAULT_ACTOR = Actor(id="agent", roles=("agent",), context=frozenset(), place=Place(Source("<default>", spans={})))

Sound = set[tuple[Template | Type, ...]]
"""Templates, each with the types of its fields, that are known to name only declared stores."""
_ZONE_HINT = "name a place, such as America/New_York, so that summer time is followed; or write UTC"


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
            self.stores[name] = Store(
                labels=labels, external=shape.external, scope=shape.scope, **_entry(name, shape, site)
            )
        variables = StateResolver(resolver, self.types)
        state = {name: variables.variable(name, data, site) for name, data, site in resolver.named("state", "state")}
        model = Model(
            types=FrozenMap({name: each for name, each in self.types.named.items() if each}),
            actors=FrozenMap(actors),
            state=FrozenMap({name: each for name, each in state.items() if each}),
            stores=FrozenMap(self.stores),
            actions=FrozenMap(),
            has_conversations=self._has_conversations(),
            timezone=self._timezone(),
        )
        holders = dict.fromkeys([*actors, *self.stores])
        resolver.scope = Scope(self.types.named, state, dict.fromkeys(model.labels), holders, work=resolver.work)
        for name, data, site in resolver.named("actions", "action"):
            if action := self._action(name, data, site):
                resolver.actions[name] = action
            else:
                resolver.excuse(data)
                resolver.faulty_actions[name] = str(data.get("tool", name)) if isinstance(data, dict) else name
        model = replace(model, actions=FrozenMap(resolver.actions))
        for variable, why in unscoped_variables(model, resolver.sections) if model.has_conversations else ():
            message = f"state {variable.id!r} {why}, so with 'conversations: any' it needs a 'scope'"
            self.problems.error(variable.place, message, SCOPE_HINT, key=True)
        return model

    def _has_conversations(self) -> bool:
        section = self.resolver.sections.get("conversations")
        if section and section.data != "any":
            message = f"'conversations' must be any, not {schema.describe(section.data)}"
            self.problems.error(section.place, message, "write 'conversations: any', or leave it out for just one")
        return section is not None

    def _timezone(self) -> tzinfo:
        section = self.resolver.sections.get("timezone")
        if section is None or section.data == "UTC":
            return UTC
        # The list is asked, since a lookup by name would also open any file.
        if str(section.data) in (known := _zone_names()):
            return zoneinfo.ZoneInfo(section.data)
        hint = suggest(str(section.data), known) if "/" in str(section.data) else ""
        message = f"'timezone' cannot be {schema.describe(section.data)}"
        self.problems.error(section.place, message, hint or _ZONE_HINT)
        return UTC

    def _actor(self, name: str, data: object, site: Site) -> Actor:
        shape = self.resolver.shape(schema.ActorShape, data, site)
        if shape is None:
            return replace(_DEFAULT_ACTOR, id=name, roles=())
        if not shape.roles and not self.resolver.conventions.has_free_roles:
            self.problems.error(site.place.at("roles"), f"'roles' of {site.owner} must not be empty")
        if not self.resolver.conventions.has_free_roles:
            self._no_final_star(site.at("roles"), "role", *shape.roles)
        return Actor(
            roles=shape.roles,
            context=frozenset([*shape.context, *shape.prompt]),
            prompt=frozenset(shape.prompt),
            shares_context=shape.shares_context or "",
            **_entry(name, shape, site),
        )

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
            key = "prompt" if actor.prompt else "context"
            message = f"{site.owner} has both {key!r} and 'shares_context'"
            self.problems.error(site.place.at(key), message, f"give those labels to {other!r}")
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
        if name in WAITS:
            self.problems.error(site.place, f"{name!r} stands for time passing in a witness", "rename it", key=True)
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
            outcome=resolve_outcome(resolver, shape, site),
            returns=resolve_returns(self.arguments, shape.returns, scope, site),
            lookups=FrozenMap(templates.lookups),  # last, when every template has been read
            **_entry(name, shape, site),
        )

    def _count_callers(self, callers: Type, site: Site) -> None:
        if self.callers <= caps.CALLERS < self.callers + callers.size:
            message = f"the model has more than the limit of {caps.CALLERS:,} pairs of an actor and an action"
            self.problems.error(site.place, message, "use 'by' to say who has which action", key=True)
        self.callers += callers.size


@cache
def _zone_names() -> list[str]:
    """Only names of places. EST, for one, is in the database, but never goes over to summer time as New York does."""
    return sorted(name for name in zoneinfo.available_timezones() if "/" in name)


def _entry(name: str, shape: schema.Described, site: Site) -> dict[str, Any]:
    return {"id": name, "description": shape.description, "place": site.place}


def check_effect(text: str, scope: Scope, warn: Callable[[str], None]) -> Effect:
    syntax = parse(text, scope)
    statement, checker = syntax.statement, Checker(syntax, scope, warn)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        written, operator = statement.targets[0], None
    elif isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub):
        written, operator = statement.target, statement.op
    else:
        raise ExpressionError(f"{text!r} is not an assignment", hint="write one of x = ..., x += ..., x -= ...")
    given, loops, filters = statement.value, [], []
    if isinstance(given, ast.GeneratorExp):
        for loop in given.generators:
            variable, over, tests = checker.enter(loop)
            loops.append((variable, over))
            filters += tests
        given = given.elt
    target = _target(checker, written)
    for position, (variable, _) in enumerate(loops):
        if variable in dict(loops[:position]):
            raise ExpressionError(f"two loops are both over {variable!r}", variable, "give each its own name")
        _require_own_cells(checker, written, target, variable, adds=operator is not None)
    value = _value(checker, written, target, operator, given)
    return Effect(text, target, value, tuple(loops), Node("and", BOOL, tuple(filters)) if filters else ALWAYS.root)


def _target(checker: Checker, written: ast.expr) -> Node:
    target = checker.check(written)
    if target.op != "cell":
        checker.fail(written, "is not a state variable, so it cannot be assigned")
    variable = checker.scope.state[target.value]
    if variable and variable.constant:
        checker.fail(written, "is a constant, so it cannot be assigned", "remove the effect, or its 'constant: true'")
    return target


def _require_own_cells(checker: Checker, written: ast.expr, target: Node, variable: str, *, adds: bool) -> None:
    """Effects are simultaneous, so rounds that pick the same cell do not add up."""
    hint = f"to add up over a loop, write x += sum(... for {variable} in ...)"
    if variable not in target.names():
        checker.fail(written, f"does not use {variable!r} in its index, so each round would overwrite the last", hint)
    if adds and not any((index.op, index.value) == ("name", variable) for index in target.operands):
        checker.warn(f"where two values of {variable!r} pick the same cell, only the last one counts; {hint}")


def _value(checker: Checker, written: ast.expr, target: Node, operator: ast.operator | None, given: ast.expr) -> Node:
    if operator is not None:
        old, change = checker.expect(written, "int"), checker.expect(given, "int")
        return summed([old, change if isinstance(operator, ast.Add) else negated(change)])
    if target.type.may_be_none:
        value = checker.comparable(given, target.type)
    else:
        value = checker.expect(given, target.type.kind)
        checker.require_same_ids(given, value.type, target.type)
    if target.type.element.kind == "name":
        checker.require_member(value, target.type, checker.syntax.text_of(written))
    return value


class TemplateResolver:
    """For one action. `lookups` collects the cells that its templates name."""

    def __init__(
        self, resolver: Resolver, scope: Scope, fields: Mapping[str, Type], stores: Collection[str], sound: Sound
    ) -> None:
        self.resolver, self.problems, self.scope = resolver, resolver.problems, scope
        self.call_fields, self.fields, self.stores, self.sound = fields, dict(fields), stores, sound
        self.lookups: dict[str, Node] = {}

    def template(self, text: str, site: Site) -> Template:
        template = Template.parse(text, self.call_fields)
        if schema.in_curly_quotes(text):
            self.problems.error(site.place, f"{site.owner} has curly quotes: {text}", SMART_QUOTE_HINT)
        elif len(template.parts) // 2 > caps.TEMPLATE_FIELDS:
            self.problems.error(site.place, f"{site.owner}: more than {caps.TEMPLATE_FIELDS} fields in one name")
        elif sum(self._is_usable(name, site) for name in template.fields) == len(template.fields):
            return template
        self.resolver.excuse(text)
        return Template((text,))

    def _is_usable(self, name: str, site: Site) -> bool:
        if name not in self.fields and self.resolver.is_lookup(name, self.scope):
            if (cell := self.resolver.lookup(site, name, self.scope)) is None:
                return False
            self.lookups[name], self.fields[name] = cell, cell.type
        if not self.resolver.known(site, "argument", [name], self.fields):
            return False
        declared = self.fields[name]
        if declared.kind == "set" or (declared.kind == "optional" and declared.size > caps.SET_MEMBERS):
            hint = "test it in a permission's 'when' instead"
            self.problems.error(site.place, f"{site.owner}: {name!r} is {declared.words}, so no name can hold it", hint)
            return False
        return True

    def store(self, text: str, site: Site) -> Template:
        template = Template((text,)) if text in self.stores else self.template(text, site)
        if ids := next((name for name in template.fields if self.fields[name].open_name), None):
            message = f"{site.owner}: {ids!r} can be any text, so it cannot pick one of the declared stores"
            self.problems.error(site.place, message, "use one store for all, or list the type's values")
            return Template((text,))
        if template.count(self.fields) > caps.CELLS:
            self.problems.error(site.place, f"{site.owner}: {text!r} names more than {caps.CELLS:,} stores")
            return Template((text,))
        key: tuple[Template | Type, ...] = (template, *(self.fields[name] for name in template.fields))
        if key in self.sound:
            return template
        self.resolver.work.spend(TERM * template.count(self.fields))
        missing = next((store for _, store in template.expansions(self.fields) if store not in self.stores), None)
        if missing is None:
            self.sound.add(key)
        elif (optional := self._none_in(template, missing)) is not None:
            hint = f"rule that out with 'requires: {optional} != none'" if optional in self.lookups else "drop its ?"
            message = f"{site.owner} names unknown store {missing!r} where {optional} is none"
            self.problems.error(site.place, message, f"{hint}, or declare that store")
        else:
            self.resolver.known(site, "store", [missing], self.stores)
        return template

    def _none_in(self, template: Template, store: str) -> str | None:
        """A field that is none where the template gives this store."""
        values = next(values for values, each in template.expansions(self.fields) if each == store)
        return next((name for name, value in values.items() if value is None), None)
