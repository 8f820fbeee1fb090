"""Amounts of money in a tool's arguments: find them in a schema, and tell which a real call has and the model lacks.

A model's arguments are flat, so a nested amount is named by its path: `amount_money.amount`, or `items[].amount` for
the sum over a list.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.parameters import SchemaSummarizer, SchemaSummary, bound, kinds_of, words_of
from policyfuzz.formats.tools.schemas import SchemaError
from policyfuzz.language.real_arguments import EACH, steps_of

_WHOLE_SUMS = ("amount", "amounts", "notional", "total", "sum", "cents", "money", "dollars", "usd")
_AMOUNTS = (*_WHOLE_SUMS, "price", "cost", "value", "fee", "tip", "subtotal", "budget", "stake")  # best first
_SAID_TO_BE_MONEY = re.compile(r"\b(dollar|monetary|cash) (amount|value)|\b(amount|sum) of money", re.IGNORECASE)
_OFTEN_OTHER_TEXT = {"price", "value", "tip", "budget", "stake"}  # as text, `price` is usually an id
_NOT_AMOUNTS = {"id", "ids", "type", "currency", "code", "description", "name", "date", "format", "count"}
_QUANTITIES = {"quantity", "qty"}
_WHOLE_TEXT = re.compile(r"([0-9]{1,30})(\.0{1,2})?")  # "1.000" is a thousand in much of the world
_IN_WHOLE_UNITS = re.compile(r"\bin (cents|pence)\b|\b(minor|smallest)( \w+)? unit|\bpositive integer\b", re.IGNORECASE)
_ONLY_DIGITS = re.compile(r"\^(\[[01]-9\]|\\d|[+*]|\{[0-9,]+\})+\$")
HUNDREDTHS = 100
_NUMBER: SchemaSummary = {"type": "number"}
_DEPTH = 8
_FIELDS = 5000


@dataclass(frozen=True)
class Amount:
    """The argument of a tool that says how much money a call moves.

    `others` names the further amounts and the quantities, which may add to what a call pays. `scale` is what makes a
    whole number of a real value. The bounds are those of the real value.
    """

    name: str
    minimum: float | None
    maximum: float | None
    others: tuple[str, ...]
    scale: int = 1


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
    shapes = amounts[best]
    scale = 1 if _is_whole(best, shapes) else HUNDREDTHS
    if EACH in best:  # the bounds of one item say nothing about the sum
        return Amount(best, None, None, others, scale)
    kind = "integer" if all(kinds_of(each) <= {"integer", "null"} for each in shapes) else "number"
    return Amount(best, bound(shapes, kind, "minimum", 1), bound(shapes, kind, "maximum", -1), others, scale)


def _is_whole(name: str, shapes: Sequence[SchemaSummary]) -> bool:
    """Whether the tool takes no fraction, as when it counts in cents itself."""
    return not {"cents", "pence", "minor"}.isdisjoint(words_of(name)) or all(
        kinds_of(each) <= {"integer", "null"}
        or each.get("multipleOf") == 1
        or _ONLY_DIGITS.fullmatch(str(each.get("pattern", "")))
        or _IN_WHOLE_UNITS.search(str(each.get("description", "")))
        for each in shapes
    )


def _fields(schema: Mapping[str, Any]) -> Iterator[tuple[str, list[SchemaSummary]]]:
    """Each argument and each member of one, outermost first, with the shapes that it may have."""
    reader = SchemaSummarizer(schema)
    waiting = deque([("", reader.shapes(schema), 0)])
    for _ in range(_FIELDS):
        if not waiting:
            return
        name, shapes, depth = waiting.popleft()
        yield name, [each for each in shapes if kinds_of(each) != {"null"}]
        inner: dict[str, list[SchemaSummary]] = {}
        for shape in shapes if depth < _DEPTH else ():
            for key, member in shape.get("properties", {}).items():
                inner.setdefault(f"{name}.{key}" if name else key, []).extend(reader.shapes(member))
            if isinstance(shape.get("items"), Mapping):
                inner.setdefault(name + EACH, []).extend(reader.shapes(shape["items"]))
        waiting.extend((key, members, depth + 1) for key, members in inner.items())


def _is_amount(name: str, shapes: Sequence[SchemaSummary]) -> bool:
    parent, _, key = name.rpartition(".")
    words = words_of(key)
    named = set(words).intersection(_AMOUNTS)
    is_described = any(_SAID_TO_BE_MONEY.search(str(each.get("description", ""))) for each in shapes)
    if not words or not (named or is_described) or words[-1] in _NOT_AMOUNTS:
        return False
    kinds = {kind for each in shapes for kind in kinds_of(each)}
    if kinds & {"integer", "number"}:
        return True
    in_an_amount = not set(words_of(parent)).isdisjoint(_AMOUNTS)
    has_digits = any(re.search(r"^\^?[-?(]*(\[0-9\]|\\d)", str(each.get("pattern", ""))) for each in shapes)
    is_decimal = has_digits or any(each.get("format") == "decimal" for each in shapes)
    is_a_bound = words[0] in ("limit", "max", "maximum", "unit", "bid")  # `limit_price` is never an id
    is_money = in_an_amount or is_decimal or is_described or is_a_bound or not named <= _OFTEN_OTHER_TEXT
    return bool(kinds & {"string", "any"}) and is_money


def _is_quantity(name: str) -> bool:
    return not _QUANTITIES.isdisjoint(words_of(name))


def _rank(name: str) -> tuple[int, int, int]:
    words = words_of(name)
    place = min((_AMOUNTS.index(word) for word in words if word in _AMOUNTS), default=len(_WHOLE_SUMS) - 1)
    return name.count(".") + name.count(EACH), place, len(words)


def _values(value: Any, steps: Sequence[str]) -> list[Any]:
    """What lies at the end of these steps, with None for each way that is cut short."""
    if not steps:
        return [value]
    if steps[0] == EACH:
        return [found for item in value for found in _values(item, steps[1:])] if isinstance(value, list) else [None]
    return _values(value.get(steps[0]), steps[1:]) if isinstance(value, Mapping) else [None]


def _whole(value: Any) -> Any:
    """The integer that a value plainly spells. Anything else stays as it is."""
    if isinstance(value, str) and (found := _WHOLE_TEXT.fullmatch(value)):
        return int(found[1])
    return int(value) if isinstance(value, float) and value.is_integer() else value


def uncounted(tool: Tool | None, arguments: Mapping[str, Any], modelled: Collection[str]) -> list[str]:
    """The arguments of a call that may add to its modelled amount, and that the model does not see."""
    others: Iterable[str] = ()
    if tool and modelled and (amount := find_amount(tool)):
        # The model may count another amount than today's best guess, by the user's choice or an earlier release's.
        every = (amount.name, *amount.others)
        others = every if any(name in modelled and not _is_quantity(name) for name in every) else ()
    elif tool is None and any(map(_is_nested_amount, modelled)):
        others = (name for name in _numbers(arguments, "", _DEPTH) if _is_amount(name, [_NUMBER]) or _is_quantity(name))
    found = []
    for name in dict.fromkeys(others):
        neutral = 1 if _is_quantity(name) else 0
        given = [_whole(each) for each in _values(arguments, steps_of(name))]
        if name not in modelled and any(each not in (None, neutral) for each in given):
            found.append(name)
    return found


@lru_cache(1024)
def _is_nested_amount(name: str) -> bool:
    return len(steps_of(name)) > 1 and _is_amount(name, [_NUMBER])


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
