"""The Python values that a tool is about to get, as plain data for the guard.

Fields are read and never dumped, because a serializer may round, mask or leave out what the tool gets. An object of an
unknown kind stays as it is. No type of a project contains one, so a call is refused if the project reads it.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import inspect
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Set, ValuesView
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from policyfuzz.formats.tools.calls import RecordedCall, read_call
from policyfuzz.formats.tools.credentials import REDACTED, redact
from policyfuzz.language.real_arguments import EACH, Path, position_of, steps_of
from policyfuzz.language.spec import Action
from policyfuzz.runtime.arguments import Untranslated
from policyfuzz.runtime.guard.schemas import Alias, Field, Schemas, schema_of

_AMBIGUOUS = Untranslated((), "has the same name as another")
_CIRCULAR = Untranslated((), "contains itself")
_UNREPEATABLE = Untranslated((), "changes each time the arguments are validated")
_PLAIN = (str, int, bool, float, type(None))
_SHORTEST_QUOTE = 50  # messages cut a long value off, but not before this many characters


class Arguments(dict[str, Any]):
    """A call's arguments as plain data. `secrets` has each text that was in a `SecretStr` or the like."""

    secrets: frozenset[str] = frozenset()

    def masked(self, text: str) -> str:
        """The text without the secrets, whether it quotes them whole, escaped or cut off."""
        forms = {form for each in self.secrets for form in (each, repr(each)[1:-1], repr(redact(each))[1:-1])}
        for form in sorted(forms, key=len, reverse=True):
            if len(form) <= _SHORTEST_QUOTE:
                text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", REDACTED, text)
            elif (start := text.find(form[:_SHORTEST_QUOTE])) >= 0:
                text = text.replace(form, REDACTED) if form in text else text[:start] + REDACTED
        return text

    def with_pseudonyms(self, translated: Mapping[str, Any]) -> dict[str, Any]:
        """The model's arguments with a digest for each secret, so that a record shows which calls had the same one."""

        def pseudonym(value: Any) -> Any:
            is_secret = self.masked(text := str(value)) != text
            return f"secret-{hashlib.sha256(ascii(text).encode()).hexdigest()[:12]}" if is_secret else value

        return {name: pseudonym(value) for name, value in translated.items()}

    def shown(self) -> Any:
        """JSON data for a person, without the secrets."""

        def show(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: show(each) for key, each in value.items()}
            if isinstance(value, list):
                return [show(each) for each in value]
            if str(value) in self.secrets:
                return REDACTED
            return value if isinstance(value, str | int | float | None) else str(value)

        return show(self)


def plain_arguments(given: object, actions: Collection[Action] = (), schema: object = None) -> Arguments:
    """Convert the arguments of one call. They are a mapping, or an object whose fields are the arguments.

    A field with aliases goes under whichever of its names the tool's `actions` read. A `TypedDict` or a plain dataclass
    does not know its aliases, so give the pydantic model or core `schema` that validated the arguments, if any did.
    """
    if type(given) is dict and schema is None and all(type(k) is str and type(v) in _PLAIN for k, v in given.items()):
        return Arguments(given)
    if isinstance(given, Mapping) and not all(isinstance(name, str) for name in given):
        raise ValueError("the name of an argument must be text")
    converter = _Converter()
    data = converter.convert(given, paths_read_by(actions), [schema_of(schema) if isinstance(schema, type) else schema])
    if not isinstance(data, dict):
        raise ValueError(f"the arguments have no names, since they are a {type(given).__name__}")
    arguments = Arguments(data)
    # A value that the project lists is no secret from those who read its messages.
    listed = [kind.element for action in actions for kind in action.args.values() if not kind.open_name]
    hidden = (each for each in converter.secrets if not any(each in kind for kind in listed))
    arguments.secrets = frozenset(filter(None, map(str, hidden)))
    return arguments


def repeatable_arguments(validate: Callable[[], Arguments]) -> Arguments:
    """For a framework that validates again before it runs the tool. A value that differs each time cannot be judged."""
    first, second = validate(), validate()
    arguments = Arguments(_common(first, second))
    arguments.secrets = first.secrets | second.secrets
    return arguments


def plain_data(value: object, read: Collection[Path] = ()) -> Any:
    """A copy of any value that nobody else can change, as JSON would hold it. `read` chooses among aliases."""
    return _Converter().convert(value, read, [])


def real_call(tool: str, arguments: object) -> RecordedCall:
    """The name stays as it was given, whatever the arguments are."""
    if isinstance(arguments, Arguments):
        return RecordedCall(tool, arguments)
    return dataclasses.replace(read_call({"name": "tool", "arguments": arguments}), name=tool)


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    """What the function gets for the arguments that nobody passes."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return {}
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def paths_read_by(actions: Collection[Action]) -> set[Path]:
    """Without their steps into lists."""
    return {
        tuple(step for step in (*path, *field) if step != EACH and position_of(step) is None)
        for action in actions
        for name in action.args
        for path in (action.real_args[name].paths if name in action.real_args else [(name,), steps_of(name)])
        for field in (name in action.real_args and action.real_args[name].fields) or [()]
    }


class _Converter:
    """Converts one value, and collects the secrets in it.

    Each method takes the paths that the project will `read` from there on, and the value's possible `schemas`.
    """

    def __init__(self) -> None:
        self.secrets: list[object] = []
        self._schemas = Schemas()
        self._ancestors: set[int] = set()

    def convert(self, value: Any, read: Collection[Path], schemas: list[Any]) -> Any:
        if value is None or type(value) in (str, int, bool, float) or isinstance(value, Untranslated | type):
            return value
        if id(value) in self._ancestors:
            return _CIRCULAR
        self._ancestors.add(id(value))
        data = self._object(value, read, schemas)
        self._ancestors.remove(id(value))
        return data

    def _object(self, value: Any, read: Collection[Path], schemas: list[Any]) -> Any:
        if isinstance(value, Enum):
            return self.convert(value.value, read, [])
        if hasattr(type(value), "get_secret_value"):
            data = self.convert(value.get_secret_value(), read, schemas)
            self.secrets += _leaves(data)
            return data
        if own := schema_of(type(value)):
            schemas = [own]
        if isinstance(value, RootModel):
            return self.convert(value.root, read, schemas)
        if own or dataclasses.is_dataclass(value):
            return self._record(value, read, schemas)
        if isinstance(value, Mapping):
            entries = [(str(self.convert(key, (), [])), each) for key, each in value.items()]
            return self._named(entries, read, schemas)
        if isinstance(value, list | tuple | deque | Set | ValuesView):
            inner = self._schemas.members(schemas)
            members = [self.convert(each, read, inner) for each in value]
            return sorted(members, key=repr) if isinstance(value, Set) else members
        return _scalar(value)

    def _record(self, value: Any, read: Collection[Path], schemas: list[Any]) -> Any:
        """A pydantic model or a dataclass."""
        fields = self._schemas.fields(schemas)
        if dataclasses.is_dataclass(value):
            names = [each.name for each in dataclasses.fields(value)]
        else:
            names = list(type(value).model_fields if isinstance(value, BaseModel) else vars(value))
        if names == ["__root__"]:  # pydantic 1's form of a RootModel
            return self.convert(value.__root__, read, [])
        entries = [(name, getattr(value, name)) for name in names if hasattr(value, name)]
        data = self._named(entries, read, schemas)
        for name, extra in ((value.model_extra or {}) if isinstance(value, BaseModel) else {}).items():
            _put(data, (name,), self.convert(extra, _beneath(read, [(name,)]), []))
        for name in {path[0] for path in read if path} - {*data, *fields}:  # the project may read a computed field
            if (computed := getattr(value, name, None)) is not None and not callable(computed):
                data[name] = self.convert(computed, _beneath(read, [(name,)]), [])
        return data

    def _named(self, entries: list[tuple[str, Any]], read: Collection[Path], schemas: list[Any]) -> dict[str, Any]:
        """Where one field's name in the schema is another's name in Python, it means the first."""
        fields, data = self._schemas.fields(schemas), dict[str, Any]()
        owners = {field.name_in_schema: name for name, field in fields.items()}
        members = self._schemas.members(schemas)
        for name, value in entries:
            field = fields.get(name) or Field(name, [(name,)], members)
            own = [alias for alias in field.aliases if alias[1:] or owners.get(str(alias[0]), name) == name]
            places = [alias for alias in own if _beneath(read, [alias])] or [(field.name_in_schema,)]
            converted = self.convert(value, _beneath(read, places), field.schemas)
            for place in places:
                _put(data, place, converted)
        return data


def _scalar(value: Any) -> Any:
    """A subclass counts as the text or number that it holds, whatever its methods say."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, Decimal):  # it stays a number, where JSON would make it text
        return Decimal(value)
    if isinstance(value, Iterator):  # reading it would leave nothing for the tool
        return value
    try:
        return to_jsonable_python(value)  # dates, URLs, paths, UUIDs, addresses, and bytes that are UTF-8
    except ValueError:
        return value


def _beneath(read: Collection[Path], aliases: list[Alias]) -> set[Path]:
    """The rest of each path that leads through one of these places."""
    starts = [tuple(step for step in alias if isinstance(step, str)) for alias in aliases]
    return {path[len(start) :] for start in starts for path in read if path[: len(start)] == start}


def _put(data: dict[str, Any], place: Alias, value: Any) -> None:
    for step in reversed(place[1:]):
        value = {step: value} if isinstance(step, str) else [value]
    key = str(place[0])
    data[key] = _joined(data[key], value) if key in data else value


def _joined(one: Any, other: Any) -> Any:
    if isinstance(one, dict) and isinstance(other, dict):
        return one | other | {key: _joined(one[key], other[key]) for key in one.keys() & other.keys()}
    if isinstance(one, list) and isinstance(other, list):
        return one + other
    return _AMBIGUOUS


def with_defaults(value: Any, schema: object, root: object = None) -> Any:
    """Fill in the defaults of a JSON Schema, at any depth. This is for a tool of which nothing else is known."""
    if not isinstance(schema, Mapping):
        return value
    root = root or schema
    if (reference := str(schema.get("$ref", ""))).startswith("#/"):
        target = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, Mapping) else None
        value = with_defaults(value, target, root)
    for part in schema.get("allOf", ()):
        value = with_defaults(value, part, root)
    # Only the tool knows which branch of a union it will take, so a default counts only if they all agree on it.
    branches = [each for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ())) if _may_hold_fields(each)]
    if branches:
        value = functools.reduce(_common, (with_defaults(value, each, root) for each in branches))
    if isinstance(value, list):
        return [with_defaults(each, schema.get("items"), root) for each in value]
    if not isinstance(value, dict):
        return value
    known = schema.get("properties", {})
    defaults = {name: each["default"] for name, each in known.items() if isinstance(each, dict) and "default" in each}
    return {name: with_defaults(each, known.get(name), root) for name, each in (defaults | value).items()}


def _may_hold_fields(schema: object) -> bool:
    return isinstance(schema, Mapping) and schema.get("type") not in ("null", "string", "number", "integer", "boolean")


def _common(one: Any, other: Any) -> Any:
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _common(one.get(key, _UNREPEATABLE), other.get(key, _UNREPEATABLE)) for key in one | other}
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return list(map(_common, one, other))
    is_plain = isinstance(one, str | int | float | Decimal | Untranslated | None)
    return one if one is other or (is_plain and type(one) is type(other) and one == other) else _UNREPEATABLE


def _leaves(data: Any) -> list[object]:
    if isinstance(data, dict | list):
        return [leaf for each in (data.values() if isinstance(data, dict) else data) for leaf in _leaves(each)]
    return [] if data is None else [data]
