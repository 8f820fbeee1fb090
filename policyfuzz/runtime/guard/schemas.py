"""What a tool's schema says about its arguments and their values do not: their other names.

The names come from pydantic's core schema, the one place that has them for models, dataclasses and `TypedDict`s alike,
with any alias generator applied.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Alias = tuple[str | int, ...]  # a name, or the steps of an `AliasPath`

# The keys under which a core schema holds another for the same value, as a default, a validator or a union does.
_WRAPPED = ("schema", "choices", "steps", "lax_schema", "strict_schema", "json_schema", "python_schema")
_CONTAINED = ("items_schema", "values_schema")


@dataclass
class Field:
    """`aliases` has all its names, and `schemas` what may describe its value."""

    name_in_schema: str
    aliases: list[Alias]
    schemas: list[Any]


def schema_of(kind: type) -> Any:
    """The core schema of a pydantic model or dataclass, and None for any other class."""
    old = sys.modules.get("pydantic.v1")  # it is slow to import, and no class can derive from it until then
    if old and issubclass(kind, old.BaseModel):
        fields = kind.__fields__  # type: ignore[attr-defined]
        return {"type": "model-fields", "fields": {name: {"validation_alias": fields[name].alias} for name in fields}}
    return getattr(kind, "__pydantic_core_schema__", None) if hasattr(kind, "__pydantic_fields__") else None


class Schemas:
    """Looks into core schemas, and remembers the definitions that those further in refer to."""

    def __init__(self) -> None:
        self._definitions: dict[str, Any] = {}

    def fields(self, schemas: list[Any]) -> dict[str, Field]:
        """By their names in Python. A field has the aliases that any member of a union gives it."""
        found: dict[str, Field] = {}
        for node in self._unwrapped(schemas, set()):
            for name, each in _fields_of(node).items():
                aliases = [*_aliases(each.get("validation_alias")), (name,)]
                shown = next(str(alias[0]) for alias in aliases if len(alias) == 1)
                field = found.setdefault(name, Field(shown, [], []))
                field.aliases = [*dict.fromkeys([*field.aliases, *aliases, *_aliases(each.get("serialization_alias"))])]
                field.schemas.append(each.get("schema"))
        return found

    def members(self, schemas: list[Any]) -> list[Any]:
        """What may describe the members of a list, or the values of a mapping."""
        return [node[key] for node in self._unwrapped(schemas, set()) for key in _CONTAINED if key in node]

    def _unwrapped(self, schema: Any, seen: set[int]) -> Iterator[Mapping[str, Any]]:
        if id(schema) in seen:
            return
        if isinstance(schema, list | tuple):
            for each in schema:
                yield from self._unwrapped(each, seen)
        elif isinstance(schema, Mapping):
            seen.add(id(schema))
            self._definitions |= {each["ref"]: each for each in schema.get("definitions", ())}
            yield schema
            inner = [self._definitions.get(schema.get("schema_ref", "")), *map(schema.get, _WRAPPED)]
            if schema.get("type") == "tagged-union":
                inner = list(schema["choices"].values())
            for each in inner:
                yield from self._unwrapped(each, seen)


def _fields_of(node: Mapping[str, Any]) -> Mapping[str, Any]:
    if node.get("type") == "dataclass-args":
        return {each["name"]: each for each in node["fields"]}
    return node["fields"] if node.get("type") in ("model-fields", "typed-dict") else {}


def _aliases(given: Any) -> list[Alias]:
    """A core schema has a name, a path, or a list of paths to choose from."""
    if not given:
        return []
    if isinstance(given, str):
        return [(given,)]
    return [tuple(each) for each in given] if isinstance(given[0], list) else [tuple(given)]
