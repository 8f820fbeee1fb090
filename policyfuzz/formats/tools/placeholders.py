"""Stand-ins for the required arguments that a model leaves out."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from policyfuzz.formats.tools.amounts import EACH, steps_of
from policyfuzz.formats.tools.parameters import Shape, ShapeReader, bound, kinds_of, values_of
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


def with_placeholders(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """These arguments and a value for each other required one. A `pattern` is not followed.

    An integer named by a path, such as `items[].amount`, is put where the path leads, as text if the schema wants that.
    """
    reader = ShapeReader(schema)
    budget = _VALUES

    def filled(shape: Shape, given: Mapping[str, Any], depth: int) -> dict[str, Any]:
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

    def placed(node: Any, steps: list[str], number: int, depth: int) -> Any:
        """A value for `node` that holds the number at the end of these steps."""
        shapes = reader.shapes(node)
        if not steps:
            return _spelled(number, shapes)
        if steps[0] == EACH:
            items = next((each["items"] for each in shapes if isinstance(each.get("items"), Mapping)), True)
            return [placed(items, steps[1:], number, depth + 1)]
        shape = next((each for each in shapes if steps[0] in each.get("properties", ())), {})
        member = shape.get("properties", {}).get(steps[0], True)
        return filled(shape, {steps[0]: placed(member, steps[1:], number, depth + 1)}, depth)

    roots = reader.shapes(schema)
    declared = {name: member for shape in reversed(roots) for name, member in shape.get("properties", {}).items()}
    given = {}
    for name, argument in arguments.items():
        key, *steps = [name] if name in declared else steps_of(name)
        if type(argument) is int and key in declared:
            given[key] = placed(declared[key], steps, argument, 1)
        else:
            given[name] = argument
    return filled(next(iter(roots), {}), given, 0)


def _spelled(number: int, shapes: list[Shape]) -> int | str:
    if {kind for each in shapes for kind in kinds_of(each)} - {"null"} != {"string"}:
        return number
    # The pattern is the server's, so it is only looked at, never run.
    return f"{number}.00" if re.search(r"\\\.|\[\.\]", str(shapes[0].get("pattern", ""))) else str(number)


def _number(shape: Shape, kind: str) -> float:
    low, high = bound([shape], "integer", "minimum", 1), bound([shape], "integer", "maximum", -1)
    if kind == "number" and low is not None and high is not None and low > high:  # no whole number fits
        return ((bound([shape], kind, "minimum", 1) or 0) + (bound([shape], kind, "maximum", -1) or 0)) / 2
    return min(max(1, -math.inf if low is None else low), math.inf if high is None else high)


def _text(shape: Shape) -> str:
    text = _TEXTS.get(str(shape.get("format")), "example")
    return text.ljust(min(int(shape.get("minLength", 0)), _VALUES), "x")[: int(shape.get("maxLength", _VALUES))]
