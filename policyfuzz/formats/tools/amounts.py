"""Amounts of money in a tool's arguments: find them in a schema, and read them from a real call.

A model's arguments are flat, so a nested amount is named by its path: `amount_money.amount`, or `items[].amount` for
the sum over a list.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.parameters import Shape, ShapeReader, bound, kinds_of, words_of
from policyfuzz.formats.tools.schemas import SchemaError

EACH = "[]"
_AMOUNTS = ("amount", "amounts", "total", "sum", "cents", "money", "price", "cost", "value", "fee", "tip")  # best first
_OFTEN_OTHER_TEXT = {"price", "value", "tip"}  # as text, `price` is usually an id
_NOT_AMOUNTS = {"id", "ids", "type", "currency", "code", "description", "name", "date", "format", "count"}
_QUANTITIES = {"quantity", "qty"}
_WHOLE_TEXT = re.compile(r"([0-9]{1,30})(\.0{1,2})?")  # "1.000" is a thousand in much of the world
_NUMBER: Shape = {"type": "number"}
_DEPTH = 8
_FIELDS = 5000


@dataclass(frozen=True)
class Amount:
    """`others` names the further amounts and the quantities, which may add to what a call pays."""

    name: str
    minimum: float | None
    maximum: float | None
    others: tuple[str, ...]


def find_amount(tool: Tool, preferred: str = "") -> Amount | None:
    """The argument that is most likely the money paid."""
    try:
        fields = list(_fields(tool.input_schema or {})) if not tool.problem else []
    except SchemaError:
        return None
    amounts = {name: shapes for name, shapes in fields if _is_amount(name, shapes)}
    if not amounts:
        return None
    best = preferred if preferred in amounts else min(amounts, key=_rank)
    quantities = [name for name, _ in fields if _is_quantity(name)]
    others = tuple(name for name in dict.fromkeys([*amounts, *quantities]) if name != best)
    if EACH in best:  # the bounds of one item say nothing about the sum
        return Amount(best, None, None, others)
    shapes = amounts[best]
    kind = "integer" if all(kinds_of(each) <= {"integer", "null"} for each in shapes) else "number"
    return Amount(best, bound(shapes, kind, "minimum", 1), bound(shapes, kind, "maximum", -1), others)


def _fields(schema: Mapping[str, Any]) -> Iterator[tuple[str, list[Shape]]]:
    """Each argument and each member of one, outermost first, with the shapes that it may have."""
    reader = ShapeReader(schema)
    waiting = deque([("", reader.shapes(schema), 0)])
    for _ in range(_FIELDS):
        if not waiting:
            return
        name, shapes, depth = waiting.popleft()
        yield name, [each for each in shapes if kinds_of(each) != {"null"}]
        inner: dict[str, list[Shape]] = {}
        for shape in shapes if depth < _DEPTH else ():
            for key, member in shape.get("properties", {}).items():
                inner.setdefault(f"{name}.{key}" if name else key, []).extend(reader.shapes(member))
            if isinstance(shape.get("items"), Mapping):
                inner.setdefault(name + EACH, []).extend(reader.shapes(shape["items"]))
        waiting.extend((key, members, depth + 1) for key, members in inner.items())


def _is_amount(name: str, shapes: Sequence[Shape]) -> bool:
    parent, _, key = name.rpartition(".")
    words = words_of(key)
    named = set(words).intersection(_AMOUNTS)
    if not named or words[-1] in _NOT_AMOUNTS:
        return False
    kinds = {kind for each in shapes for kind in kinds_of(each)}
    if kinds & {"integer", "number"}:
        return True
    in_an_amount = not set(words_of(parent)).isdisjoint(_AMOUNTS)
    has_digits = any(re.search(r"^\^?[-?(]*(\[0-9\]|\\d)", str(each.get("pattern", ""))) for each in shapes)
    is_decimal = has_digits or any(each.get("format") == "decimal" for each in shapes)
    return bool(kinds & {"string", "any"}) and (in_an_amount or is_decimal or not named <= _OFTEN_OTHER_TEXT)


def _is_quantity(name: str) -> bool:
    return not _QUANTITIES.isdisjoint(words_of(name))


def _rank(name: str) -> tuple[int, int, int]:
    words = words_of(name)
    return name.count(".") + name.count(EACH), min(_AMOUNTS.index(w) for w in words if w in _AMOUNTS), len(words)


def steps_of(name: str) -> list[str]:
    """The keys on the way to an argument, with `EACH` for a list."""
    return name.replace(EACH, f".{EACH}").split(".")


def _values(value: Any, steps: Sequence[str]) -> list[Any]:
    """What lies at the end of these steps, with None for each way that is cut short."""
    if not steps:
        return [value]
    if steps[0] == EACH:
        return [found for item in value for found in _values(item, steps[1:])] if isinstance(value, list) else [None]
    return _values(value.get(steps[0]), steps[1:]) if isinstance(value, Mapping) else [None]


def _whole(value: Any) -> Any:
    """The integer that a value plainly spells. Anything else stays as it is, for the judge to refuse."""
    if isinstance(value, str) and (found := _WHOLE_TEXT.fullmatch(value)):
        return int(found[1])
    return int(value) if isinstance(value, float) and value.is_integer() else value


def with_amounts(arguments: Mapping[str, Any], integers: Collection[str], *, read_text: bool) -> dict[str, Any]:
    """A real call's arguments, with a value for each of the model's `integers` that is a path into them.

    `read_text` also turns a top-level "400.00" into 400, for a call that is checked against its schema.
    """
    found = dict(arguments)
    for name in integers:
        steps = steps_of(name)
        if len(steps) > 1 and steps[0] in arguments:  # a key that only spells the path cannot stand in for it
            values = [_whole(each) for each in _values(arguments, steps)]
            unusable = [each for each in values if type(each) is not int or (each < 0 and EACH in steps)]
            found[name] = unusable[0] if unusable else sum(values)
        elif read_text and isinstance(arguments.get(name), str):
            found[name] = _whole(arguments[name])
    return found


def uncounted(tool: Tool | None, arguments: Mapping[str, Any], modelled: Collection[str]) -> list[str]:
    """The arguments of a call that may add to its modelled amount, and that the model does not see."""
    others: Iterable[str] = ()
    if tool and modelled and (amount := find_amount(tool)) and amount.name in modelled:
        others = amount.others
    elif tool is None and any(len(steps_of(name)) > 1 and _is_amount(name, [_NUMBER]) for name in modelled):
        others = (name for name in _numbers(arguments, "", _DEPTH) if _is_amount(name, [_NUMBER]) or _is_quantity(name))
    found = []
    for name in dict.fromkeys(others):
        neutral = 1 if _is_quantity(name) else 0
        given = [_whole(each) for each in _values(arguments, steps_of(name))]
        if name not in modelled and any(each not in (None, neutral) for each in given):
            found.append(name)
    return found


def _numbers(value: Any, name: str, depth: int) -> Iterator[str]:
    """The paths to the numbers in a call, those written as text included."""
    if isinstance(value, Mapping) and depth:
        for key, member in value.items():
            yield from _numbers(member, f"{name}.{key}" if name else str(key), depth - 1)
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _numbers(item, name + EACH, depth - 1)
    elif type(value) in (int, float) or (isinstance(value, str) and value[:1].isdigit()):
        yield name
