"""The arguments of a schema, summed up. A summary may allow more than the schema does, never less."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from policyfuzz.formats.tools.definitions import Parameter
from policyfuzz.formats.tools.schemas import SchemaError, make_bounds_numeric, plain_part, resolve, types_of
from policyfuzz.formats.tools.sources import text_of

SchemaSummary = dict[str, Any]
_LEVELS = 3
_DEPTH = 24
_VISITS = 50_000
_SHAPES = 64
_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


def parameters(root: Mapping[str, Any]) -> tuple[Parameter, ...]:
    reader = SchemaSummarizer(root)
    return reader.fields(reader.shapes(root), _LEVELS)


def words_of(name: str) -> list[str]:
    """The lower-case words of a name in any style, such as `HTTPDelete` or `amount_off`."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name).lower())


class SchemaSummarizer:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self.root = root
        self.visits = 0
        self.targets: dict[str, Any] = {}

    def shapes(self, node: Any, inside: tuple[int, ...] = ()) -> list[SchemaSummary]:
        """The alternatives that a schema allows, each with its references and `allOf` merged in."""
        self.visits += 1
        if node is False:
            return []
        if node is True or id(node) in inside or len(inside) > _DEPTH:
            return [{}]
        if self.visits > _VISITS:
            raise SchemaError("its references expand too far")
        inside = (*inside, id(node))
        parts = [self.shapes(each, inside) for each in node.get("allOf", ())]
        if "$ref" in node:
            parts.append(self.shapes(self._target(node["$ref"]), inside))
        for key in ("anyOf", "oneOf"):
            if key in node:
                parts.append([shape for each in node[key] for shape in self.shapes(each, inside)])
        shapes = [make_bounds_numeric(dict(node))]
        for part in parts:
            if len(shapes) == 1 or len(shapes) * len(part) <= _SHAPES:
                shapes = [_merged(own, other) for own in shapes for other in part]
        return shapes

    def _target(self, reference: str) -> Any:
        if reference not in self.targets:
            # In a stored draft, a target under an unknown keyword such as `components` may not have been checked.
            target = resolve(self.root, reference)
            self.targets[reference] = target if isinstance(target, bool) else plain_part(target)
        return self.targets[reference]

    def fields(self, shapes: list[SchemaSummary], levels: int) -> tuple[Parameter, ...]:
        names = dict.fromkeys(
            name for each in shapes for key in ("properties", "required") for name in each.get(key, ())
        )
        found = []
        for name in names:
            declared = [each["properties"][name] for each in shapes if name in each.get("properties", ())] or [True]
            options = [shape for each in declared for shape in self.shapes(each)]
            required = all(name in each.get("required", ()) for each in shapes)
            if options:
                found.append(self._parameter(name, options, required, levels))
        return tuple(found)

    def _parameter(self, name: str, options: list[SchemaSummary], required: bool, levels: int) -> Parameter:
        description = text_of(options[0].get("description"))
        options = [each for each in options if kinds_of(each) != {"null"}] or options
        kinds = {kind for each in options for kind in kinds_of(each)} - {"null"}
        kind = "number" if kinds == {"integer", "number"} else kinds.pop() if len(kinds) == 1 else "any"
        values = [value for each in options for value in values_of(each) if value is not None]
        listed = all(map(values_of, options)) and all(type(value) in (str, int) for value in values)
        choices = tuple(dict.fromkeys(values)) if listed else ()
        low, high = bound(options, kind, "minimum", 1), bound(options, kind, "maximum", -1)
        fields = self.fields(options, levels - 1) if kind == "object" and levels > 1 else ()
        return Parameter(name, kind, required, choices, low, high, description, fields)


def _merged(own: SchemaSummary, other: SchemaSummary) -> SchemaSummary:
    properties = {**other.get("properties", {}), **own.get("properties", {})}
    for name in own.get("properties", {}).keys() & other.get("properties", {}).keys():
        properties[name] = {"allOf": [own["properties"][name], other["properties"][name]]}
    required = [*own.get("required", ()), *other.get("required", ())]
    return other | own | {"properties": properties, "required": required}


def values_of(shape: SchemaSummary) -> list[Any]:
    return [shape["const"]] if "const" in shape else list(shape.get("enum", ()))


def kinds_of(shape: SchemaSummary) -> set[str]:
    implied = {_KINDS.get(type(value), "null") for value in values_of(shape)}
    return set(types_of(shape)) or implied or {"object" if shape.get("properties") else "any"}


def bound(options: list[SchemaSummary], kind: str, key: str, sign: int) -> float | None:
    """The loosest bound of any alternative. `sign` turns an upper bound into a lower one."""
    if kind not in ("integer", "number"):
        return None
    loosest = []
    for shape in options:
        closed, opened = shape.get(key), shape.get(f"exclusive{key.title()}")
        bounds = [sign * closed] if closed is not None else []
        if opened is not None:
            edge = sign * opened
            bounds.append(math.floor(edge) + 1 if kind == "integer" else edge)
        if not bounds:
            return None
        loosest.append(math.ceil(max(bounds)) if kind == "integer" else max(bounds))
    bound: float = sign * min(loosest)
    return bound
