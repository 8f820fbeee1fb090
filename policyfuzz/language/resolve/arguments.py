"""Resolve an action's argument: its type, and where a real call has its value."""

from __future__ import annotations

import re
from typing import Any

from policyfuzz.base import caps
from policyfuzz.base.suggestions import suggest
from policyfuzz.language import schema
from policyfuzz.language.real_arguments import (
    EACH,
    Path,
    RealArgument,
    ValuePattern,
    is_in_list,
    parse_pattern,
    path_text,
    steps_of,
)
from policyfuzz.language.resolve.resolver import Resolver, Site
from policyfuzz.language.resolve.types import TypeResolver
from policyfuzz.language.schema import ShapeError
from policyfuzz.language.values import Type, Value, value_text

_MEMBER = r"\[(?:-?[0-9]{1,4})?\]"
_KEY = rf"[^.\[\]\s](?:[^.\[\]]*[^.\[\]\s])?(?:{_MEMBER})*"
_PATH = re.compile(rf"(?!\$\.|/)(?:{_KEY}|(?:{_MEMBER})+)(?:\.{_KEY})*")
_PATH_HINT = (
    "join keys with dots, as in amount_money.amount; items[].amount is in every member of a list, items[0] the first"
)
_CLASSES_HINT = 'write classes: {colleague: ["*@acme.example"]}'
_REGEX = re.compile(r"^\^|\\[.dw]|^\.[*+]@|\.[*+]\$$")
_REAL_KEYS = ("from", "scale", "classes", "otherwise", "count", "matching", "age", "fields")
_CONVERSIONS = ("classes", "scale", "count", "age", "fields")  # a value has at most one


def is_path(text: str) -> bool:
    return bool(_PATH.fullmatch(text))


class ArgumentResolver:
    def __init__(self, resolver: Resolver, types: TypeResolver) -> None:
        self.resolver, self.types = resolver, types

    def argument(self, name: str, written: object, site: Site) -> tuple[Type | None, RealArgument | None]:
        """The type is None after an error, and the other where nothing is said of real values."""
        if not isinstance(written, dict) or written.keys() & {"list", "array"}:
            return self.types.type(written, site), None
        shape = self.resolver.shape(schema.ArgumentShape, written, site)
        kind = self._type(shape, site) if shape else None
        if shape is None or kind is None or written.keys().isdisjoint(_REAL_KEYS):
            return kind, None
        how = self.real_value(written, shape, kind, site, _own_path(name, kind))
        if any(is_in_list(path[0]) for path in how.paths):
            self._error(site.at("from"), "starts its path with a list, but a call's arguments have names", _PATH_HINT)
        return kind, how

    def real_value(
        self, written: dict[str, Any], shape: schema.RealValueShape, kind: Type, site: Site, default: tuple[Path, ...]
    ) -> RealArgument:
        """Where a value of this type is, and how it is converted. `default` serves where there is no `from`."""
        self._check_keys(written, kind, site)
        paths = self._paths(written["from"], site.at("from")) if "from" in written else default
        if "classes" not in written or not _can_have_classes(kind):
            fields = self._paths(list(shape.fields), site.at("fields")) if shape.fields else ()
            if listed := next((path for path in fields if EACH in path), None):
                message = f"has {path_text(listed)!r} under 'fields', each of which must be one value"
                self._error(site.at("fields"), message, "put the list under 'from', and its members' keys here")
            if pattern := next(filter(_REGEX.search, shape.matching), None):
                self._error(site.at("matching"), f"has {pattern!r}, like a regular expression", "only * is special")
            return RealArgument(paths, shape.scale, (), None, shape.count, shape.matching, shape.age, fields)
        classes = self._classes(written["classes"], kind.element, site.at("classes"))
        has_otherwise = "otherwise" in written
        otherwise = self._member(written["otherwise"], kind.element, site.at("otherwise")) if has_otherwise else None
        return RealArgument(paths, None, classes, otherwise)

    def _type(self, shape: schema.ArgumentShape, site: Site) -> Type | None:
        if (shape.type is None) == (shape.set is None):
            self._error(site, "needs either 'type' or 'set', and not both", "write {type: a_type} or {set: a_type}")
            return None
        if shape.set is None:
            return self.types.type(shape.type, site.at("type"))
        return self.types.type({"set": shape.set}, site)

    def _error(self, site: Site, problem: str, hint: str, *, key: bool = False) -> None:
        self.resolver.problems.error(site.place, f"{site.owner} {problem}", hint, key=key)

    def _check_keys(self, written: dict[str, Any], kind: Type, site: Site) -> None:
        def refuse(key: str, problem: str, hint: str) -> None:
            if key in written:
                self._error(site.at(key), f"has {key!r}, {problem}", hint, key=True)

        if written.get("from", "") is None:
            for key in _REAL_KEYS[1:]:
                refuse(key, "but its empty 'from' says that no real call has it", "remove one of the two")
            return
        given = [key for key in _CONVERSIONS if written.get(key, False) is not False]
        if given[1:] and given != ["classes", "scale"]:
            refuse(given[1], f"and {given[0]!r} too", "keep one of the two")
        if "count" not in given:
            refuse("matching", "but no 'count'", "add count: true to count the members that match")
        if kind.kind == "set" or kind.element.kind != "int":
            for key in {"count", "age"}.intersection(given):
                refuse(key, "but is not a number", "give it a range, such as 0..1000")
        if not kind.open_name:
            refuse("fields", "but is not an id", "give it a type that is 'any'")
        if "classes" not in written:
            refuse("otherwise", "but no 'classes'", _CLASSES_HINT)
            if kind.element.kind != "int":
                refuse("scale", "but is not a number", "give it a range in minor units, such as 0..100000")
        elif kind.open_name:
            refuse("classes", "but its type is 'any', whose ids cannot be named", "remove it, or list the classes")
        elif _can_have_classes(kind):
            refuse("scale", "and 'classes' too", "keep 'scale' for an amount, or 'classes' for text")
        else:
            refuse("classes", "but too many values to be their names", "list them, as in type: [small, large]")

    def _paths(self, written: object, site: Site) -> tuple[Path, ...]:
        texts = schema.as_list(written)
        if written == []:
            self._error(site, "has an empty list under 'from'", "write from: null if no real call has it")
        for text in texts:
            if not isinstance(text, str) or not is_path(text) or schema.in_curly_quotes(text):
                self._error(site, f"has {schema.describe(text)} under 'from', which is not a path", _PATH_HINT)
            elif text in ("none", "None"):  # read as a key, it would let the agent supply the value
                self._error(site, f"has {text!r} under 'from'", "write from: null if no real call has it")
        return tuple(dict.fromkeys(steps_of(text) for text in texts if isinstance(text, str)))

    def _classes(self, written: object, names: Type, site: Site) -> tuple[tuple[Value, tuple[ValuePattern, ...]], ...]:
        if not isinstance(written, dict) or not written:
            self._error(site, "needs a mapping from values to patterns under 'classes'", _CLASSES_HINT)
            return ()
        owners: dict[str, str] = {}
        classes = []
        for name, texts in written.items():
            if not schema.as_list(texts) and texts != []:  # a guard can be given the members of an empty class
                self._error(site.at(name), f"has no pattern for the class {name!r}", _CLASSES_HINT, key=True)
            patterns = []
            for position, text in enumerate(schema.as_list(texts)):
                spot = site.at(name, position) if isinstance(texts, list) else site.at(name)
                try:
                    patterns.append(pattern := class_pattern(text))
                    if (first := owners.setdefault(pattern.text, name)) != name:
                        raise ShapeError(f"{first!r} has too", "the first class that matches wins, so remove one")
                except ShapeError as error:
                    self._error(spot, f"has a pattern for {name!r} that {error}", error.hint)
            classes.append((self._member(name, names, site.at(name), key=True), tuple(patterns)))
        return tuple(classes)

    def _member(self, written: Any, names: Type, site: Site, *, key: bool = False) -> Value:
        if (position := names.positions.get(value_text(written))) is None:
            hint = suggest(value_text(written), names.positions) or "add it to the type"
            self._error(site, f"names the class {schema.describe(written)}, which is not in {names}", hint, key=key)
            return None
        member: Value = names.values[position]
        return member


def _own_path(name: str, kind: Type) -> tuple[Path, ...]:
    """A number may be named by its path, as drafts name a nested amount."""
    is_nested = kind.kind == "int" and is_path(name) and ("." in name or EACH in name)
    return (steps_of(name) if is_nested else (name,),)


def _can_have_classes(kind: Type) -> bool:
    if kind.open_name:
        return False
    return not isinstance(kind.element.values, range) or kind.element.size <= caps.SET_MEMBERS


def class_pattern(written: object) -> ValuePattern:
    text = schema.as_name(written)
    if _REGEX.search(text) and not re.match(r"[A-Za-z]:\\", text):
        raise ShapeError("looks like a regular expression", "only * is special, as in *@acme.example")
    if re.search(r"[@/]\S*[,;] ?\S*[@*]|^\s|\s$", text):
        raise ShapeError("is not one whole value", "put brackets around a list, and no space around a pattern")
    if pattern := parse_pattern(text):
        return pattern
    raise ShapeError("is not a plain URL", "write it like https://*.acme.example/*, with no user and an ASCII host")
