"""Resolve types as they are written: by name, as a range or a list, optional, or as sets."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import Any

from policyfuzz.base import caps
from policyfuzz.base.suggestions import closest, suggest
from policyfuzz.documents import hints
from policyfuzz.language import schema
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.resolve.resolver import Resolver, Site
from policyfuzz.language.schema import ShapeError
from policyfuzz.language.values import BOOL, Type, kind_of

_NUMBER = r"\s*([-+]?[0-9](?:_?[0-9]){0,40})(\.[0-9]+)?\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}")
_TYPE_HINT = "a type is bool, a range such as 1..500, a list of values, actor, or a name under 'types'"


class TypeResolver:
    """`named` holds every type that has a name, with None for a faulty one."""

    def __init__(self, resolver: Resolver, actors: Type) -> None:
        self.problems = resolver.problems
        self.named: dict[str, Type | None] = {"bool": BOOL, ACTOR: actors}
        self._declared = {name: (data, site) for name, data, site in resolver.named("types", "type")}
        for name, (_, site) in self._declared.items():
            if name in ("bool", ACTOR):
                self.problems.error(site.place, f"{name!r} is a built-in type", "choose another name", key=True)
            self.type(name, site)

    def type(self, data: object, site: Site, trail: tuple[str, ...] = ()) -> Type | None:
        """None after an error. `trail` holds the names that are being defined."""
        try:
            if isinstance(data, list):
                self._warn_if_meant_as_set(data, site)
                return _listed_type(data)
            if isinstance(data, dict) and list(data) == ["set"]:
                element = self.type(data["set"], site.at("set"), trail)
                return element and _sets_of(element)
            if isinstance(data, dict) and len(data) == 1 and hints.is_collection(next(iter(data))):
                raise ShapeError(f"has unknown key {next(iter(data))!r}", hints.SET)
            if not isinstance(data, str):
                hint = f"{_TYPE_HINT}; {hints.CONSTANT}" if isinstance(data, int | float) else _TYPE_HINT
                raise ShapeError(f"must be a type, not {schema.describe(data)}", hint)
            return self._by_text(data, site, trail)
        except ShapeError as error:
            self.problems.error(site.place, f"{site.owner} {error}", error.hint)
            return None

    def _warn_if_meant_as_set(self, data: list[Any], site: Site) -> None:
        """`[item]` has always been the one name 'item', and a rule about several items would hold of it trivially."""
        name = data[0] if len(data) == 1 and "args" in site.place.path else None
        listed = self._declared[name][0] if isinstance(name, str) and name in self._declared else None
        if isinstance(listed, list) and name not in listed:
            message = f"{site.owner} can only be the name {name!r}, and not a value of that type"
            self.problems.warn(site.place, message, f"for several of its values, write {{set: {name}}}")

    def _by_text(self, text: str, site: Site, trail: tuple[str, ...]) -> Type | None:
        if text not in self.named and text in self._declared:
            if text in trail:
                raise ShapeError("is defined by itself")
            if len(trail) > caps.NESTING:
                raise ShapeError(f"is defined through more than the limit of {caps.NESTING} other types")
            data, where = self._declared[text]
            is_open = data == "any" and "any" not in self._declared
            self.named[text] = Type.open(text) if is_open else self.type(data, where, (*trail, text))
        if text in self.named:
            return self.named[text]
        if text == "any":
            raise ShapeError("cannot be 'any' by itself", "name the type under 'types', as in customer: any")
        if text.endswith("?") and not text.endswith("??"):
            element = self.type(text[:-1].rstrip(), site, trail)
            return element and _optional(element)
        return _range_type(text, itertools.chain(self.named, self._declared))


def _sets_of(element: Type) -> Type:
    if element.element is not element or element.open_name:
        raise ShapeError(f"cannot be a set of {element}", "the members of a set have a plain, listed type")
    if element.size > caps.SET_MEMBERS:
        raise ShapeError(f"is a set of more than the limit of {caps.SET_MEMBERS:,} values", "list fewer values")
    return element.subsets()


def _optional(element: Type) -> Type:
    if element.kind == "set":
        raise ShapeError("cannot be an optional set", "leave out the ?, since a set can be empty")
    if element.kind == "name" and "none" in element:
        raise ShapeError("would have both none and the name 'none'", "leave out the ?, or rename that value")
    return element.or_none()


def _type_hint(text: str, names: list[str]) -> str:
    return hints.for_type(text, names) or (suggest(text, names) if closest(text, names) else _TYPE_HINT)


def _listed_type(data: list[Any]) -> Type:
    if not data:
        raise ShapeError("has no values")
    if None in data:
        raise ShapeError("lists null", hints.OPTIONAL)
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
        raise ShapeError(f"has unknown type {text!r}", _type_hint(text, list(known)))
    if any(fraction and fraction.strip(".0") for fraction in (found[2], found[4])):
        raise ShapeError(f"must have whole numbers, not {text}", "use minor units, such as cents")
    low, high = schema.as_integer(int(found[1])), schema.as_integer(int(found[3]))
    if low > high:
        raise ShapeError(f"has the empty range {text}", f"did you mean {high}..{low}?")
    return Type.between(low, high)
