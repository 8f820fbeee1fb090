"""Resolve what can happen: types, actors, state, stores and actions."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from policyfuzz.base.suggestions import closest, suggest
from policyfuzz.language import caps, schema
from policyfuzz.language.expressions import ACTOR
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.reading import SMART_QUOTE_HINT
from policyfuzz.language.resolver import Resolver, Site
from policyfuzz.language.schema import ShapeError, as_list, read_shape
from policyfuzz.language.source import Place, Source
from policyfuzz.language.spec import Action, Actor, Model, Store, Variable
from policyfuzz.language.templates import Template
from policyfuzz.language.typecheck import Scope, check_effect
from policyfuzz.language.values import BOOL, Type, Value, kind_of, value_text
from policyfuzz.language.work import TERM

_NUMBER = r"\s*([-+]?[0-9](?:_?[0-9]){0,40})(\.[0-9]+)?\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}")
_TYPE_HINT = "a type is bool, a range such as 1..500, a list of values, actor, or a name under 'types'"
_DEFAULT_ACTOR = Actor(id="agent", roles=("agent",), context=frozenset(), place=Place(Source("<default>", spans={})))


class ModelResolver:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver, self.problems = resolver, resolver.problems
        self.types: dict[str, Type | None] = {"bool": BOOL}
        self.declared_types = {name: (data, site) for name, data, site in resolver.named("types", "type")}
        self.stores: dict[str, Store] = {}
        self.cells = self.callers = 0
        self.sound_templates: set[tuple[Template | Type, ...]] = set()

    def resolve(self) -> Model:
        resolver = self.resolver
        actors = {name: self._actor(name, data, site) for name, data, site in resolver.named("actors", "actor")}
        if not actors and "actors" in resolver.sections and resolver.sections["actors"].data is not None:
            self.problems.error(resolver.sections["actors"].place, "'actors' declares no actor", "remove the section")
        actors = actors or {_DEFAULT_ACTOR.id: _DEFAULT_ACTOR}
        self.types[ACTOR] = self.everyone = Type.of(actors)
        for name, (_, site) in self.declared_types.items():
            if name in ("bool", ACTOR):
                self.problems.error(site.place, f"{name!r} is a built-in type", "choose another name", key=True)
            self._type(name, site)
        for name, data, site in resolver.named("stores", "store"):
            if name in actors:
                self.problems.error(site.place, f"{name!r} is both an actor and a store", "rename one", key=True)
            shape = self._shape(schema.StoreShape, data, site) or schema.StoreShape()
            labels = frozenset(shape.labels)
            self.stores[name] = Store(labels=labels, external=shape.external, **_entry(name, shape, site))
        state = {name: self._variable(name, data, site) for name, data, site in resolver.named("state", "state")}
        model = Model(
            types=FrozenMap({name: each for name, each in self.types.items() if each}),
            actors=FrozenMap(actors),
            state=FrozenMap({name: each for name, each in state.items() if each}),
            stores=FrozenMap(self.stores),
            actions=FrozenMap(),
        )
        holders = dict.fromkeys([*actors, *self.stores])
        resolver.scope = Scope(self.types, state, dict.fromkeys(model.labels), holders, work=resolver.work)
        for name, data, site in resolver.named("actions", "action"):
            if action := self._action(name, data, site):
                resolver.actions[name] = action
            else:
                resolver.excuse(data)
                resolver.faulty_actions[name] = str(data.get("tool", name)) if isinstance(data, dict) else name
        return replace(model, actions=FrozenMap(resolver.actions))

    def _shape(self, shape: type[schema.S], data: object, site: Site) -> schema.S | None:
        result = read_shape(shape, data, site.place, site.owner, self.problems)
        if result is None:
            self.resolver.excuse(data)
        return result

    def _actor(self, name: str, data: object, site: Site) -> Actor:
        shape = self._shape(schema.ActorShape, data, site)
        if shape is None:
            return replace(_DEFAULT_ACTOR, id=name, roles=())
        if not shape.roles and not self.resolver.conventions.has_free_roles:
            self.problems.error(site.place.at("roles"), f"'roles' of {site.owner} must not be empty")
        if not self.resolver.conventions.has_free_roles:
            self._no_final_star(site.at("roles"), "role", *shape.roles)
        return Actor(roles=shape.roles, context=frozenset(shape.context), **_entry(name, shape, site))

    def _no_final_star(self, site: Site, what: str, *names: str) -> None:
        for name in names:
            if name.endswith("*"):
                self.problems.error(site.place, f"the {what} {name!r} ends in *, which is for permissions", name=name)

    def _type(self, data: object, site: Site, trail: tuple[str, ...] = ()) -> Type | None:
        try:
            if isinstance(data, list):
                return _listed_type(data)
            if not isinstance(data, str):
                raise ShapeError(f"must be a type, not {schema.describe(data)}", _TYPE_HINT)
            if data not in self.types and data in self.declared_types:
                if data in trail:
                    raise ShapeError("is defined by itself")
                if len(trail) > caps.NESTING:
                    raise ShapeError(f"is defined through more than the limit of {caps.NESTING} other types")
                self.types[data] = self._type(*self.declared_types[data], (*trail, data))
            known = itertools.chain(self.types, self.declared_types)
            return self.types[data] if data in self.types else _range_type(data, known)
        except ShapeError as error:
            self.problems.error(site.place, f"{site.owner} {error}", error.hint)
            return None

    def _variable(self, name: str, data: object, site: Site) -> Variable | None:
        if name == ACTOR and not self.resolver.conventions.has_plain_names:
            self.problems.error(site.place, "a state variable cannot be called 'actor'", key=True)
        shape = self._shape(schema.VariableShape, data if isinstance(data, dict) else {"type": data}, site)
        if shape is None:
            return None
        if len(as_list(shape.per)) > caps.INDEXES:
            self.problems.error(site.place.at("per"), f"{site.owner} has more than the limit of {caps.INDEXES} indexes")
            return None
        cell_type = self._type(shape.type, site.at("type"))
        indexes = [self._type(each, site.at("per", i)) for i, each in enumerate(as_list(shape.per))]
        per = tuple(filter(None, indexes))
        if cell_type is None or len(per) < len(indexes):
            return None
        count = math.prod(each.size for each in per)
        if self.cells + count > caps.CELLS:
            self.problems.error(site.place, f"{site.owner} takes the state past the limit of {caps.CELLS:,} cells")
            return None
        self.cells += count
        default, overrides = cell_type.values[0], {}
        if isinstance(shape.initial, dict):
            overrides = self._initial_cells(shape.initial, cell_type, per, site.at("initial"))
        elif shape.initial is not None:
            default = self._initial(shape.initial, cell_type, site.at("initial"))
        return Variable(
            type=cell_type, per=per, default=default, overrides=FrozenMap(overrides), **_entry(name, shape, site)
        )

    def _initial_cells(
        self, given: dict[str, Any], cell_type: Type, per: tuple[Type, ...], site: Site
    ) -> dict[tuple[Value, ...], Value]:
        if len(per) != 1:
            self.problems.error(site.place, f"'initial' of {site.owner} can be a mapping only with a single 'per'")
            return {}
        indexes = {value_text(value): value for value in per[0].values}
        keys = {key.lower() if per[0] == BOOL else key: key for key in given}
        return {
            (indexes[key],): self._initial(given[keys[key]], cell_type, site.at(keys[key]))
            for key in self.resolver.known(site, "index", list(keys), indexes)
        }

    def _initial(self, data: object, cell_type: Type, site: Site) -> Any:
        convert = {"bool": schema.as_flag, "int": schema.as_integer, "name": schema.as_text}[cell_type.kind]
        try:
            if (value := convert(data)) not in cell_type:
                hint = suggest(value, map(str, cell_type.values)) if isinstance(value, str) else ""
                raise ShapeError(f"is {value!r}, which is outside {cell_type}", hint)
        except ShapeError as error:
            self.problems.error(site.place, f"'initial' of {site.owner} {error}", error.hint)
            return cell_type.values[0]
        return value

    def _action(self, name: str, data: object, site: Site) -> Action | None:
        resolver = self.resolver
        shape = self._shape(schema.ActionShape, data, site)
        if shape is None:
            return None
        self._no_final_star(site.at("tool"), "tool", shape.tool or name)
        args = {
            arg: self._type(written, Site(site.place.at("args", arg), f"argument {arg!r} of {site.owner}"))
            for arg, written in shape.args.items()
        }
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
        requires = [resolver.condition(site.at("requires", i), text, scope) for i, text in enumerate(shape.requires)]
        effects = [
            resolver.attempt(site.at("effects", i), partial(check_effect, text, scope))
            for i, text in enumerate(shape.effects)
        ]
        cost = resolver.amount(site.at("cost"), shape.cost, scope)
        redacts = resolver.known(site.at("redacts"), "label", shape.redacts, scope.labels)
        typed = {arg: each for arg, each in args.items() if each}
        if len(typed) < len(args):
            return None
        fields = {**typed, ACTOR: callers}
        store = partial(self._store_template, fields)
        plain_resource = resolver.conventions.has_plain_names or not shape.resource
        return Action(
            tool=shape.tool or name,
            by=callers,
            args=FrozenMap(typed),
            resource=Template((shape.resource,))
            if plain_resource
            else self._template(fields, shape.resource, site.at("resource")),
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
            **_entry(name, shape, site),
        )

    def _count_callers(self, callers: Type, site: Site) -> None:
        if self.callers <= caps.CALLERS < self.callers + callers.size:
            message = f"the model has more than the limit of {caps.CALLERS:,} pairs of an actor and an action"
            self.problems.error(site.place, message, "use 'by' to say who has which action", key=True)
        self.callers += callers.size

    def _template(self, fields: Mapping[str, Type], text: str, site: Site) -> Template:
        template = Template.parse(text, fields)
        if schema.in_curly_quotes(text):
            self.problems.error(site.place, f"{site.owner} has curly quotes: {text}", SMART_QUOTE_HINT)
        elif len(template.parts) // 2 > caps.TEMPLATE_FIELDS:
            self.problems.error(site.place, f"{site.owner}: more than {caps.TEMPLATE_FIELDS} fields in one name")
        elif len(self.resolver.known(site, "argument", template.fields, fields)) == len(template.fields):
            return template
        self.resolver.excuse(text)
        return Template((text,))

    def _store_template(self, fields: Mapping[str, Type], text: str, site: Site) -> Template:
        template = Template((text,)) if text in self.stores else self._template(fields, text, site)
        if template.count(fields) > caps.CELLS:
            self.problems.error(site.place, f"{site.owner}: {text!r} names more than {caps.CELLS:,} stores")
            return Template((text,))
        key: tuple[Template | Type, ...] = (template, *(fields[name] for name in template.fields))
        if key in self.sound_templates:
            return template
        self.resolver.work.spend(TERM * template.count(fields))
        missing = next((store for _, store in template.expansions(fields) if store not in self.stores), None)
        if missing is None:
            self.sound_templates.add(key)
        else:
            self.resolver.known(site, "store", [missing], self.stores)
        return template


def _entry(name: str, shape: schema.Described, site: Site) -> dict[str, Any]:
    return {"id": name, "description": shape.description, "place": site.place}


def _listed_type(data: list[Any]) -> Type:
    if not data:
        raise ShapeError("has no values")
    if any(isinstance(each, bool) for each in data):
        raise ShapeError("lists true or false", "use the type bool, or put quotes around the names")
    values = [schema.as_integer(each) if isinstance(each, int | float) else schema.as_name(each) for each in data]
    if len({kind_of(each) for each in values}) > 1:
        raise ShapeError("mixes names and numbers", "put quotes around numbers that are meant as names")
    listed = Type.of(values)
    if listed.size < len(values):
        repeated = next(a for a, b in zip(values, [*listed.values, None], strict=False) if a != b)
        raise ShapeError(f"lists {repeated!r} twice")
    if len(values) == 1 and isinstance(values[0], str) and _RANGE.fullmatch(values[0]):
        raise ShapeError(f"is a list of the one name {values[0]!r}", "write a range without brackets")
    return listed


def _range_type(text: str, known: Iterable[str]) -> Type:
    found = _RANGE.fullmatch(text)
    if not found:
        schema.refuse_curly_quotes(text)
        names = list(known)
        raise ShapeError(f"has unknown type {text!r}", suggest(text, names) if closest(text, names) else _TYPE_HINT)
    if any(fraction and fraction.strip(".0") for fraction in (found[2], found[4])):
        raise ShapeError(f"must have whole numbers, not {text}", "use minor units, such as cents")
    low, high = schema.as_integer(int(found[1])), schema.as_integer(int(found[3]))
    if low > high:
        raise ShapeError(f"has the empty range {text}", f"did you mean {high}..{low}?")
    return Type.between(low, high)
