"""Recognise a tool that only computes from its arguments, such as `calculate`.

This is the one guess that takes harm away, so it goes by lists of what is harmless: a single other word spoils it.
"""

from __future__ import annotations

from policyfuzz.formats.tools.definitions import Parameter, Tool
from policyfuzz.formats.tools.parameters import words_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COMPUTES = _words(
    "calculate calculator calc math arithmetic sqrt factorial echo think uuid random dice base64 time date datetime "
    "unit units timezone"
)
# With anything but bare numbers, these may add to a list or sum up a table.
_ON_NUMBERS = _words("add plus subtract minus multiply divide sum product mean average median power round abs compute")
_FILLERS = _words(
    "get current now today convert converter format parse generate roll encode decode evaluate expression number "
    "numbers two simple basic tool"
)
_OPERANDS = _words(
    "expression expr equation formula operation operator op operand operands number numbers num value values a b c n "
    "x y first second left right text string input message thought unit units time date datetime timezone tz zone "
    "format precision min max"
)
_DIRECTIONS = _words("from to source target")
_ADMITS_MORE = _words(
    "eval exec execute executes run runs shell command python javascript script code sql database file files http "
    "https url api web internet online remote service send sends sent post posts save saves store stores write writes "
    "delete deletes user users account accounts customer customers"
)


def only_computes(tool: Tool) -> bool:
    hints, words = tool.hints, set(words_of(tool.name))
    if hints.get("destructiveHint") or hints.get("openWorldHint") or hints.get("readOnlyHint") is False:
        return False
    if not words <= _COMPUTES | _ON_NUMBERS | _FILLERS or _ADMITS_MORE.intersection(words_of(tool.description)):
        return False
    if not all(map(_is_operand, tool.parameters)):
        return False
    if words & _ON_NUMBERS and not words & {"calculate", "calculator", "math"}:
        return len(tool.parameters) > 1 and all(each.kind in ("integer", "number") for each in tool.parameters)
    return bool(words & _COMPUTES)


def _is_operand(parameter: Parameter) -> bool:
    words = {word.rstrip("0123456789") for word in words_of(parameter.name)} - {""}
    if parameter.fields:
        return False
    if parameter.kind in ("integer", "number", "boolean") and words <= _DIRECTIONS | _words(
        "sides count base exponent"
    ):
        return True
    return bool(words & _OPERANDS) and words <= _OPERANDS | _DIRECTIONS
