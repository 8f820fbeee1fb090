"""Stand-ins for the required arguments that a model leaves out."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from policyfuzz.formats.tools.parameters import SchemaSummarizer, SchemaSummary, bound, kinds_of, values_of
from policyfuzz.formats.tools.schemas import SchemaError

_DEPTH = 8
_VALUES = 1000
_TEXTS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-0000-0000-000000000000",
}


class AnyId(str):
    """An id of an open type. Where a tool takes a number, `order_2` is 2."""


def with_placeholders(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """These arguments and a value for each other required one. A `pattern` is not followed.

    A number becomes text, and a single value a list, where the schema wants that.
    """
    reader = SchemaSummarizer(schema)
    budget = _VALUES

    def filled(shape: SchemaSummary, given: Mapping[str, Any], depth: int) -> dict[str, Any]:
        missing = [name for name in shape.get("required", ()) if name not in given]
        return {**given, **{name: value(shape.get("properties", {}).get(name, True), depth + 1) for name in missing}}

    def value(node: Any, depth: int) -> Any:
        nonlocal budget
        budget -= 1
        try:
            shapes = reader.shapes(node) if depth < _DEPTH and budget > 0 else []
        except SchemaError:
            return None
        if not shapes:
            return None
        shape = shapes[0]
        if listed := values_of(shape):
            return listed[0]
        kind = min(kinds_of(shape) - {"null"}, default="null")
        if kind == "object":
            return filled(shape, {}, depth)
        if kind == "array":
            items = shape.get("items", True)
            fixed = shape.get("prefixItems", items if isinstance(items, list) else [])
            rest = True if isinstance(items, list) else items
            count = min(int(shape.get("minItems", 0)), budget)
            return [value(fixed[index] if index < len(fixed) else rest, depth + 1) for index in range(count)]
        if kind in ("integer", "number"):
            return _number(shape, kind)
        return {"boolean": False, "null": None}.get(kind, _text(shape))

    def fitted(node: Any, given: Any, depth: int) -> Any:
        shapes = reader.shapes(node)
        kinds = {kind for each in shapes for kind in kinds_of(each)} - {"null"}
        if isinstance(given, dict):
            fitting = [each for each in shapes if given.keys() <= each.get("properties", {}).keys()]
            shape = next(iter(fitting or shapes), {})
            declared = {key: each for one in reversed(shapes) for key, each in one.get("properties", {}).items()}
            members = {key: fitted(declared.get(key, True), each, depth + 1) for key, each in given.items()}
            return filled(shape, _without_nulls(members, shape), depth)
        if isinstance(given, list) or (kinds == {"array"} and given is not None):
            items = next((each["items"] for each in shapes if isinstance(each.get("items"), Mapping)), True)
            return [fitted(items, each, depth + 1) for each in (given if isinstance(given, list) else [given])]
        if isinstance(given, AnyId):
            number = re.fullmatch(r"(?:.*_)?([0-9]{1,30})", given)
            return int(number[1]) if number and kinds and kinds <= {"integer", "number"} else str(given)
        if type(given) not in (int, Decimal):
            return given
        return _spelled(Decimal(given), shapes[0]) if kinds == {"string"} else json_number(Decimal(given))

    found: dict[str, Any] = fitted(schema, dict(arguments), 0)
    return found


def _without_nulls(members: Mapping[str, Any], shape: SchemaSummary) -> dict[str, Any]:
    """None is left out, unless the tool insists on the key."""
    return {key: each for key, each in members.items() if each is not None or key in shape.get("required", ())}


def json_number(number: Decimal) -> int | float | str:
    """Text only where a float would lose digits."""
    if number == int(number):
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else f"{number:f}"


def _spelled(number: Decimal, shape: SchemaSummary) -> str:
    # The pattern is the server's, so it is only looked at, never run.
    wants_a_point = number != int(number) or re.search(r"\\\.|\[\.\]", str(shape.get("pattern", "")))
    whole, _, fraction = f"{number:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}" if wants_a_point else whole


def _number(shape: SchemaSummary, kind: str) -> float:
    low, high = bound([shape], "integer", "minimum", 1), bound([shape], "integer", "maximum", -1)
    if kind == "number" and low is not None and high is not None and low > high:  # no whole number fits
        return ((bound([shape], kind, "minimum", 1) or 0) + (bound([shape], kind, "maximum", -1) or 0)) / 2
    return min(max(1, -math.inf if low is None else low), math.inf if high is None else high)


def _text(shape: SchemaSummary) -> str:
    text = _TEXTS.get(str(shape.get("format")), "example")
    return text.ljust(min(int(shape.get("minLength", 0)), _VALUES), "x")[: int(shape.get("maxLength", _VALUES))]
